//! A compiled entry of `children` or `beforeDelete`.

use std::{collections::BTreeSet, fmt};

use super::Amount;
use crate::{
    definition::{OnDelete, OnImmutable, Ownership},
    model::{GroupKind, KindName},
    template::{Expr, JsonPath, Template},
};

#[derive(Debug)]
pub struct Child {
    pub id: String,
    /// Its position in the definition.
    pub position: usize,
    pub before_delete: bool,
    pub kinds: Kinds,
    pub object: Template,
    pub for_each: Option<Template>,
    /// With `rolling`.
    pub max_unavailable: Option<Amount>,
    pub skips_errors: bool,
    pub when: Option<Expr>,
    pub delete_when: Option<Expr>,
    pub ready_when: Option<Expr>,
    pub depends_on: Vec<String>,
    pub ignore: Vec<(JsonPath, Option<Expr>)>,
    pub ownership: Ownership,
    pub adopt: bool,
    pub on_delete: OnDelete,
    pub on_immutable: OnImmutable,
    pub optional: bool,
    /// The ids of the children that it reads.
    pub reads: Vec<String>,
    /// The same, with all that those read in turn.
    pub rests_on: BTreeSet<String>,
    /// The ids of the inputs that it reads.
    pub inputs: Vec<String>,
    /// A `Patch` that names the parent in so many words.
    pub patches_parent: bool,
}

/// What an entry's objects can be.
#[derive(Debug)]
pub enum Kinds {
    Written(KindName),
    /// The template picks one for each object. No kind is here in two versions.
    Listed(Vec<KindName>),
}

impl Kinds {
    pub fn iter(&self) -> std::slice::Iter<'_, KindName> {
        match self {
            Self::Written(name) => std::slice::from_ref(name).iter(),
            Self::Listed(names) => names.iter(),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &GroupKind> {
        self.iter().map(|name| &name.id)
    }

    pub fn contains(&self, id: &GroupKind) -> bool {
        self.ids().any(|own| own == id)
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(KindName::to_string).collect::<Vec<_>>().join(" or "))
    }
}

impl Child {
    /// Whether it must be deleted by the engine, in its turn, rather than by the garbage collector.
    pub fn goes_in_order(&self) -> bool {
        !self.depends_on.is_empty() || self.max_unavailable.is_some() && self.ownership != Ownership::Patch
    }

    /// Whether its template can give a namespace, written out or in what it merges.
    pub fn may_name_namespace(&self) -> bool {
        self.metadata("namespace").is_some() || !self.has_plain_metadata()
    }

    /// Whether its name and namespace can only be those that are written.
    pub fn has_plain_metadata(&self) -> bool {
        self.object.is_written_out() && self.object.entry("metadata").is_some_and(Template::is_written_out)
    }

    /// Whether it reads an input or a child, so that what it lacks may yet arrive.
    pub fn reads_cluster(&self) -> bool {
        !self.inputs.is_empty() || !self.reads.is_empty()
    }

    pub fn metadata(&self, key: &str) -> Option<&Template> {
        self.object.written_at(&["metadata", key])
    }
}
