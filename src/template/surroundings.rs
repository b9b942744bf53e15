//! What the compiler knows of the calls and files around a template.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use minijinja::Value;

use super::Signature;

/// One call of a group, as its entries see it.
#[derive(Debug)]
pub struct GroupScope {
    pub name: String,
    /// Among the calls of the definition.
    pub position: usize,
    pub signature: Arc<Signature>,
    /// The ids of the children, by the names that the group has for them.
    pub children: BTreeMap<String, String>,
}

impl GroupScope {
    /// The id of the var that holds an argument. No template can write it.
    pub fn var(&self, param: &str) -> String {
        format!("({param} of {}, call {})", self.name, self.position + 1)
    }
}

/// What a message at run time calls the part that is being compiled.
pub struct Title {
    /// How many steps of a path it stands for.
    pub depth: usize,
    pub name: String,
    pub used_at: Option<String>,
}

/// What lies around the template that is being compiled.
#[derive(Default)]
pub struct Surroundings {
    pub files: Option<Value>,
    pub group: Option<Arc<GroupScope>>,
    /// The calls of templates, the innermost last, each with the params that have been read.
    pub calls: Vec<(Arc<Signature>, BTreeSet<String>)>,
    pub titles: Vec<Title>,
    pub signatures: HashMap<String, Arc<Signature>>,
}
