//! How kinds and objects are referred to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::syntax::is_subdomain;

/// The group and the kind.
pub(super) const WHOLE_CLUSTER: (&str, &str) = ("evenkeel.dev", "WholeCluster");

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

    /// Whether its `Ready` is the kubelet's, which Services and the scheduler go by.
    pub fn has_kubelets_ready(&self) -> bool {
        self.is("", "Pod") || self.is("", "Node")
    }

    /// Whether deleting an object of this kind deletes other objects, which have no reference to it.
    pub fn holds_objects(&self) -> bool {
        self.is("", "Namespace") || self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether it stands as the parent of a definition that has none. No server has this kind.
    pub fn is_whole_cluster(&self) -> bool {
        self.is(WHOLE_CLUSTER.0, WHOLE_CLUSTER.1)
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
        (self.id.group.is_empty() || is_subdomain(&self.id.group))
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

/// An object's identity.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(flatten)]
    pub kind: GroupKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    /// The namespace that its children and inputs have by default. A Namespace's is itself.
    pub fn home(&self) -> Option<&str> {
        if self.kind.is("", "Namespace") { Some(&self.name) } else { self.namespace.as_deref() }
    }

    /// `namespace/name`, or the name alone.
    pub fn qualified_name(&self) -> String {
        self.namespace.as_ref().map_or_else(|| self.name.clone(), |namespace| format!("{namespace}/{}", self.name))
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind.is_whole_cluster() {
            return f.write_str("the cluster");
        }
        write!(f, "{} {}", self.kind.kind, self.qualified_name())
    }
}
