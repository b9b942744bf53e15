//! A compiled entry of `children` or `beforeDelete`.

use std::collections::BTreeSet;

use crate::{
    definition::{OnDelete, OnImmutable, Ownership},
    model::KindName,
    template::{Expr, JsonPath, Template},
};

#[derive(Debug)]
pub struct Child {
    pub id: String,
    /// Its position in the definition.
    pub position: usize,
    pub before_delete: bool,
    pub kind: KindName,
    pub object: Template,
    pub for_each: Option<Template>,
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

impl Child {
    /// Whether it reads an input or a child, so that what it lacks may yet arrive.
    pub fn reads_cluster(&self) -> bool {
        !self.inputs.is_empty() || !self.reads.is_empty()
    }

    pub fn metadata(&self, key: &str) -> Option<&Template> {
        self.object.entry("metadata")?.entry(key)
    }
}
