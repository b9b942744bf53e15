//! Where the API server stores a null as it was sent.
//!
//! Anywhere else it refuses one, prunes it and then writes on every apply, or turns it into `""` or a default.

use std::collections::BTreeMap;

use serde_json::Value;

/// The places at and below one field that can hold a null.
#[derive(Clone, Debug, PartialEq)]
pub enum Nulls {
    Nowhere,
    /// The schema could not be read yet.
    Unknown,
    /// Free-form data.
    Anywhere,
    Described {
        is_nullable: bool,
        fields: BTreeMap<String, Nulls>,
        /// For the other keys of a map, or the items of a list.
        others: Box<Nulls>,
    },
}

impl Nulls {
    /// From the structural schema of a CRD.
    pub fn from_schema(schema: &Value) -> Self {
        let is_free = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
        let others = match (&schema["items"], &schema["additionalProperties"]) {
            // Pruning takes a null out of a map, but leaves one in a list.
            (item, _) if is_free(item) && item["type"].is_null() => Self::Anywhere,
            (inner @ Value::Object(_), _) | (_, inner @ Value::Object(_)) => Self::from_schema(inner),
            (_, others) if *others == true || is_free(schema) => Self::Anywhere,
            _ => Self::Nowhere,
        };
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut fields: BTreeMap<_, _> =
            properties.map(|(key, inner)| (key.clone(), Self::from_schema(inner))).collect();
        if schema["x-kubernetes-embedded-resource"] == true {
            fields.insert("metadata".into(), Self::Nowhere);
        }
        // These rules would count a null as a member that is set.
        let counts_members =
            ["oneOf", "anyOf", "allOf", "not", "maxProperties"].iter().any(|key| !schema[key].is_null());
        for field in fields.values_mut().filter(|_| counts_members) {
            if let Self::Described { is_nullable, .. } = field {
                *is_nullable = false;
            }
        }
        fields.retain(|_, inner| *inner != others);
        match schema["nullable"] == true && schema["enum"].as_array().is_none_or(|values| values.contains(&Value::Null))
        {
            false if fields.is_empty() && others == Self::Nowhere => Self::Nowhere,
            is_nullable => Self::Described { is_nullable, fields, others: Box::new(others) },
        }
    }

    pub fn are_in(value: &Value) -> bool {
        match value {
            Value::Object(map) => map.values().any(Self::are_in),
            Value::Array(list) => list.iter().any(Self::are_in),
            other => other.is_null(),
        }
    }

    fn below(&self, key: Option<&str>) -> &Self {
        let Self::Described { fields, others, .. } = self else { return self };
        key.and_then(|key| fields.get(key)).unwrap_or(others)
    }

    /// Whether a value stays here, once the nulls inside it that would not have been removed.
    fn keeps(&self, value: &mut Value) -> bool {
        self.drop_others(value);
        !value.is_null() || matches!(self, Self::Anywhere | Self::Unknown | Self::Described { is_nullable: true, .. })
    }

    /// Removes the keys and items that are null in any other place.
    pub fn drop_others(&self, value: &mut Value) {
        match value {
            Value::Object(map) => map.retain(|key, inner| {
                // Go prints this in every pod template that it has handled. Nobody means anything by it.
                let is_noise = key == "creationTimestamp" && inner.is_null();
                !is_noise && self.below(Some(key)).keeps(inner)
            }),
            Value::Array(list) => list.retain_mut(|item| self.below(None).keeps(item)),
            _ => {}
        }
    }
}
