use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{GroupKind, Kind, KindName, Nulls, Serving, Shape, items, names};

/// The parts of a CustomResourceDefinition that the engine reads. `Schema` is `IgnoredAny` where only the names
/// matter, since schemas can run to megabytes.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "Schema: Deserialize<'de>")]
pub struct Crd<Schema = Value> {
    pub metadata: kube::core::ObjectMeta,
    spec: Spec<Schema>,
    status: Option<Status>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "Schema: Deserialize<'de>")]
struct Spec<Schema> {
    group: String,
    names: Names,
    scope: String,
    versions: Vec<Version<Schema>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "Schema: Deserialize<'de>")]
struct Version<Schema> {
    name: String,
    served: bool,
    schema: Option<Schema>,
    subresources: Option<Subresources>,
}

#[derive(Clone, Debug, Deserialize)]
struct Subresources {
    status: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl<Schema> Crd<Schema> {
    pub fn id(&self) -> GroupKind {
        GroupKind::new(&self.spec.group, &self.spec.names.kind)
    }

    pub fn revision(&self) -> String {
        format!("{}/{}", self.metadata.uid.as_deref().unwrap_or_default(), self.metadata.generation.unwrap_or_default())
    }

    pub fn is_established(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.r#type == "Established" && condition.status == "True")
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn version(&self, name: &KindName) -> Option<&Version<Schema>> {
        let served = self.spec.versions.iter().filter(|version| version.served && name.id == self.id());
        served
            .filter(|version| name.version.as_ref().is_none_or(|wanted| *wanted == version.name))
            .max_by_key(|version| kube::core::Version::parse(&version.name).priority())
    }

    pub fn serving(&self, name: &KindName) -> Serving {
        match self.version(name).filter(|_| self.is_established()) {
            Some(_) if self.is_being_deleted() => Serving::BeingDeleted,
            Some(_) => Serving::Served,
            None => Serving::NotServed,
        }
    }
}

impl Crd {
    /// The facts for `name`, if this CRD serves it.
    pub fn kind(&self, name: &KindName) -> Option<Kind> {
        let version = self.version(name)?;
        let schema = version.schema.as_ref().map(|schema| &schema["openAPIV3Schema"]);
        let kind = Kind {
            id: self.id(),
            version: version.name.clone(),
            versions: self.spec.versions.iter().map(|version| version.name.clone()).collect(),
            plural: self.spec.names.plural.clone(),
            namespaced: self.spec.scope == "Namespaced",
            status_subresource: version.subresources.as_ref().is_some_and(|offered| offered.status.is_some()),
            crd_revision: self.revision(),
            custom: true,
            is_generated: false,
            is_being_deleted: self.is_being_deleted(),
            shape: Arc::new(Shape::Any),
            nulls: Nulls::Nowhere,
            frozen: vec![],
        };
        Some(schema.into_iter().fold(kind, Kind::with_schema))
    }
}

impl Kind {
    /// With the facts that a CRD's schema gives.
    pub fn with_schema(self, schema: &Value) -> Self {
        let mut frozen = vec![];
        find_frozen(schema, &mut vec![], &mut frozen);
        let shape = Arc::new(Shape::from_schema(schema).with_object_metadata());
        // A label would not do: it can be removed, and an engine without the right to read CRDs never sees it.
        let is_generated = schema["properties"]["status"]["properties"]["conditions"] == condition_list_schema()
            && names::PREFIX.strip_suffix('/') != Some(&self.id.group);
        Self { shape, nulls: Nulls::from_schema(schema), frozen, is_generated, ..self }
    }
}

/// The conditions of a generated CRD, by which such a CRD is also recognised.
pub fn condition_list_schema() -> Value {
    json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "type": {"type": "string"},
                "status": {"type": "string"},
                "reason": {"type": "string"},
                "message": {"type": "string"},
                "observedGeneration": {"type": "integer", "format": "int64"},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
            },
        },
    })
}

/// Collects the fields that a rule such as `self == oldSelf` or `self.size == oldSelf.size` keeps from changing.
fn find_frozen<'a>(schema: &'a Value, at: &mut Vec<&'a str>, frozen: &mut Vec<Vec<String>>) {
    static EQUALITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(self|oldSelf)((?:\.[A-Za-z0-9_]+)*) *== *(self|oldSelf)((?:\.[A-Za-z0-9_]+)*)")
            .expect("the pattern is valid")
    });
    for rule in items(&schema["x-kubernetes-validations"]).iter().filter_map(|rule| rule["rule"].as_str()) {
        for (_, [left, keys, right, other_keys]) in EQUALITY.captures_iter(rule).map(|found| found.extract()) {
            if left != right && keys == other_keys {
                frozen.push(at.iter().copied().chain(keys.split('.').skip(1)).map(str::to_owned).collect());
            }
        }
    }
    let properties = schema["properties"].as_object().into_iter().flatten().map(|(key, inner)| (key.as_str(), inner));
    for (key, inner) in properties.chain(schema.get("additionalProperties").map(|inner| ("*", inner))) {
        at.push(key);
        find_frozen(inner, at, frozen);
        at.pop();
    }
    if let Some(item) = schema.get("items") {
        find_frozen(item, at, frozen);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_rule_of_equality_with_the_old_value_freezes_a_field() {
        let rule = |text: &str| json!({"x-kubernetes-validations": [{"rule": text}]});
        let mut spec = rule("!has(oldSelf.disk) || oldSelf.disk.class == self.disk.class && self.a == oldSelf.b");
        spec["properties"] = json!({
            "grows": rule("self >= oldSelf"),
            "users": {"additionalProperties": {"items": {"properties": {"id": rule("self == oldSelf")}}}},
        });
        let mut frozen = vec![];
        find_frozen(&spec, &mut vec![], &mut frozen);
        assert_eq!(frozen, [vec!["disk", "class"], vec!["users", "*", "id"]]);
    }
}
