use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{ObjectRef, Shape};

/// A kind without its version: the part that belongs to an object's identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    /// Whether deleting an object of this kind deletes other objects, which have no reference to it.
    pub fn holds_objects(&self) -> bool {
        self.is("", "Namespace") || self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn preferred(&self) -> KindName {
        KindName { id: self.clone(), version: None }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.kind) } else { write!(f, "{}.{}", self.kind, self.group) }
    }
}

/// A kind as a definition asks for it. Without a version it means the group's preferred one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KindName {
    pub id: GroupKind,
    pub version: Option<String>,
}

impl KindName {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        Self { id: GroupKind::new(group, kind), version: Some(version.to_owned()) }
    }

    /// Whether the group and version are safe to put in a request's path.
    pub fn is_well_formed(&self) -> bool {
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        (self.id.group.is_empty() || super::names::is_subdomain(&self.id.group))
            && self.version.as_deref().is_none_or(is_word)
            && is_word(&self.id.kind)
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{} ({version})", self.id),
            None => self.id.fmt(f),
        }
    }
}

/// What is known about a served kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub id: GroupKind,
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
    pub status_subresource: bool,
    /// The uid and generation of the kind's CRD, empty for none. A new schema can change what stored objects read as.
    pub crd_revision: String,
    pub custom: bool,
    /// Its CRD is being deleted, so the server is deleting its objects one by one.
    pub is_being_deleted: bool,
    pub shape: Arc<Shape>,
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
            plural: guess_plural(&name.id.kind),
            namespaced: true,
            status_subresource: true,
            crd_revision: String::new(),
            custom: true,
            is_being_deleted: false,
            shape: Arc::new(Shape::Any),
            frozen: vec![],
        }
    }

    pub fn name(&self) -> KindName {
        KindName { id: self.id.clone(), version: Some(self.version.clone()) }
    }

    pub fn api_version(&self) -> String {
        if self.id.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.id.group, self.version) }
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
