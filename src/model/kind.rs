use std::sync::Arc;

use super::{GroupKind, KindName, Nulls, ObjectRef, Shape};

/// What is known about a served kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub id: GroupKind,
    pub version: String,
    /// Every version that its CRD has, served or not. It is empty if no CRD is at hand.
    pub versions: Vec<String>,
    pub plural: String,
    pub namespaced: bool,
    pub status_subresource: bool,
    /// The uid and generation of the kind's CRD, empty for none. A new schema can change what stored objects read as.
    pub crd_revision: String,
    pub custom: bool,
    /// Its CRD was made from some definition's `parent.crd`.
    pub is_generated: bool,
    /// Its CRD is being deleted, so the server is deleting its objects one by one.
    pub is_being_deleted: bool,
    pub shape: Arc<Shape>,
    pub nulls: Nulls,
    /// The keys that lead to each field that its CRD's rules keep from changing. `*` stands for any key.
    pub frozen: Vec<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Serving {
    Served,
    BeingDeleted,
    NotServed,
}

impl Serving {
    pub fn of(kind: Option<&Kind>) -> Self {
        match kind {
            Some(kind) if kind.is_being_deleted => Self::BeingDeleted,
            Some(_) => Self::Served,
            None => Self::NotServed,
        }
    }
}

impl Kind {
    /// The most likely facts for a kind whose CRD is not at hand.
    pub fn guessed(name: &KindName) -> Self {
        Self {
            id: name.id.clone(),
            version: name.version.clone().unwrap_or_else(|| "v1".to_owned()),
            versions: vec![],
            plural: guess_plural(&name.id.kind),
            namespaced: true,
            status_subresource: true,
            crd_revision: String::new(),
            custom: true,
            is_generated: false,
            is_being_deleted: false,
            shape: Arc::new(Shape::Any),
            // Without its schema, any field may be one that refuses a null.
            nulls: Nulls::Nowhere,
            frozen: vec![],
        }
    }

    pub fn name(&self) -> KindName {
        KindName { id: self.id.clone(), version: Some(self.version.clone()) }
    }

    pub fn api_version(&self) -> String {
        if self.id.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.id.group, self.version) }
    }

    /// Whether the kind's CRD is known not to have this `apiVersion`.
    pub fn has_retired(&self, api_version: &str) -> bool {
        let is_listed = |version: &str| self.versions.is_empty() || self.versions.iter().any(|one| one == version);
        api_version.split_once('/').is_some_and(|(_, version)| !is_listed(version))
    }

    /// The name that RBAC rules and kubectl use, such as `deployments.apps`.
    pub fn resource(&self) -> String {
        if self.id.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.id.group) }
    }

    /// A reference to an object of this kind. A cluster-scoped kind drops the namespace.
    pub fn object(&self, namespace: Option<&str>, name: &str) -> ObjectRef {
        let namespace = namespace.filter(|_| self.namespaced).map(str::to_owned);
        ObjectRef { kind: self.id.clone(), namespace, name: name.to_owned() }
    }
}

/// English plural rules. The result names generated CRDs, so it cannot change.
pub fn guess_plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    if ["s", "x", "z", "ch", "sh"].iter().any(|ending| lower.ends_with(ending)) {
        return format!("{lower}es");
    }
    match lower.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ => format!("{lower}s"),
    }
}
