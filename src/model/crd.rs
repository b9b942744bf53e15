use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{GroupKind, Kind, KindName, Shape};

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
}

impl Crd {
    /// The facts for `name`, if this CRD serves it.
    pub fn kind(&self, name: &KindName) -> Option<Kind> {
        let served = self.spec.versions.iter().filter(|version| version.served && name.id == self.id());
        let version = served
            .filter(|version| name.version.as_ref().is_none_or(|wanted| *wanted == version.name))
            .max_by_key(|version| kube::core::Version::parse(&version.name).priority())?;
        let schema = version.schema.as_ref().map(|schema| &schema["openAPIV3Schema"]);
        Some(Kind {
            id: self.id(),
            version: version.name.clone(),
            plural: self.spec.names.plural.clone(),
            namespaced: self.spec.scope == "Namespaced",
            status_subresource: version.subresources.as_ref().is_some_and(|offered| offered.status.is_some()),
            crd_revision: self.revision(),
            custom: true,
            shape: Arc::new(schema.map_or(Shape::Any, |schema| Shape::from_schema(schema).with_object_metadata())),
        })
    }
}
