//! Moves fields from one entry of `managedFields` to another. Their values stay as they are.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::fields::{entries, same_item};
use crate::model::{Object, items};

/// The paths in a `fieldsV1`, in the server's own notation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct FieldSet(BTreeSet<Vec<String>>);

impl From<Value> for FieldSet {
    fn from(tree: Value) -> Self {
        fn collect(node: &Value, at: &[String], found: &mut BTreeSet<Vec<String>>) {
            for (name, inner) in node.as_object().into_iter().flatten() {
                // A dot means that the node itself is in the set, and not only what is below it.
                let path = if name == "." { at.to_vec() } else { [at, std::slice::from_ref(name)].concat() };
                collect(inner, &path, found);
                found.extend(inner.as_object().is_some_and(Map::is_empty).then_some(path));
            }
        }
        let mut found = BTreeSet::new();
        collect(&tree, &[], &mut found);
        Self(found)
    }
}

impl From<FieldSet> for Value {
    fn from(set: FieldSet) -> Self {
        let mut tree = json!({});
        // In reverse, so that a path comes after those below it.
        for path in set.0.iter().rev() {
            match path.iter().fold(&mut tree, |node, name| &mut node[name]) {
                Self::Object(below) => _ = below.insert(".".into(), json!({})),
                leaf => *leaf = json!({}),
            }
        }
        tree
    }
}

impl FieldSet {
    /// The paths that lead to something in this value.
    pub fn within(mut self, value: &Value) -> Self {
        fn step<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
            if let Some(key) = name.strip_prefix("f:") {
                return value.get(key);
            }
            let key: Value = serde_json::from_str(name.split_once(':')?.1).ok()?;
            let keys: Vec<_> = key.as_object().into_iter().flat_map(Map::keys).cloned().collect();
            items(value).iter().find(|item| same_item(&keys, item, &key))
        }
        self.0.retain(|path| path.iter().try_fold(value, |value, name| step(value, name)).is_some());
        self
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One entry of `managedFields`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Share {
    pub manager: String,
    pub operation: String,
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    #[serde(rename = "fieldsV1")]
    pub fields: FieldSet,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

impl Share {
    pub fn is_apply_of(&self, manager: &str) -> bool {
        self.manager == manager && self.operation == "Apply" && self.subresource.is_empty()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shares(pub Vec<Share>);

impl Shares {
    pub fn of(live: &Object) -> Self {
        let read = |entry: &Value| {
            let text = |key: &str| entry[key].as_str().map(str::to_owned);
            // The server leaves out what is empty.
            let [manager, operation, api_version, subresource] =
                ["manager", "operation", "apiVersion", "subresource"].map(|key| text(key).unwrap_or_default());
            let fields = entry["fieldsV1"].clone().into();
            Share { manager, operation, api_version, subresource, fields, time: text("time") }
        };
        Self(entries(live).iter().map(read).collect())
    }

    pub fn add(&mut self, share: Share) {
        let is_it = |known: &&mut Share| {
            (&known.manager, &known.operation, &known.subresource)
                == (&share.manager, &share.operation, &share.subresource)
        };
        match self.0.iter_mut().find(is_it) {
            Some(known) => known.fields.0.extend(share.fields.0),
            None => self.0.push(share),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_managed_fields(self) -> Value {
        let entries = self.0.into_iter().filter(|share| !share.fields.is_empty()).map(|share| {
            let mut entry = json!(share);
            entry["fieldsType"] = "FieldsV1".into();
            entry
        });
        // The server reads an empty list as no change, and one empty entry as none at all.
        Some(entries.collect::<Vec<_>>()).filter(|entries| !entries.is_empty()).map_or_else(|| json!([{}]), Value::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_survives_the_round_trip_and_narrows_without_claiming_what_it_only_passes_through() {
        let item = json!({".": {}, "f:image": {}, "f:name": {}});
        let tree = json!({"f:data": {"f:a": {}}, "f:list": {r#"k:{"name":"x"}"#: item, r#"v:"y""#: {}}});
        let set = FieldSet::from(tree.clone());
        assert_eq!(Value::from(set.clone()), tree);
        assert_eq!(
            Value::from(set.within(&json!({"data": {}, "list": [{"name": "x"}]}))),
            json!({"f:list": {r#"k:{"name":"x"}"#: {".": {}, "f:name": {}}}})
        );
    }
}
