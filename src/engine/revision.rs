//! One revision of a definition, with the facts of the cluster that it runs on.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::shared::Shared;
use crate::{
    cluster::Api,
    model::{Kind, KindName},
    program::{Program, Successor},
};

/// A change of any of these calls for a new pass over every parent.
#[derive(Clone, PartialEq)]
pub struct KindsInUse {
    pub parent: Arc<Kind>,
    /// Every kind that the revision names, or an earlier one made.
    pub named: HashMap<KindName, Option<Arc<Kind>>>,
    /// A required kind has been missing from the start, so only deleted parents are served.
    pub only_terminating: bool,
}

/// Several can be live at once: each pass keeps the one that it began with.
pub struct Revision {
    pub program: Arc<Program>,
    pub kinds: KindsInUse,
    /// For inputs and children.
    pub api: Api,
    /// Where those are watched: these namespaces, or a single `None` for all.
    pub namespaces: Vec<Option<String>>,
    /// The newer version that it runs in the place of.
    pub successor: Option<Successor>,
    is_superseded: AtomicBool,
}

/// The namespaces in which a program's inputs and children are watched.
pub fn namespaces(shared: &Shared, program: &Program) -> Vec<Option<String>> {
    if program.names_its_namespaces() {
        let literal = program.children.iter().filter_map(|child| child.metadata("namespace")?.literal_text());
        return Shared::namespaces(program.parent.namespaces.iter().map(String::as_str).chain(literal));
    }
    Shared::namespaces(shared.settings.watch_namespaces.iter().map(String::as_str))
}

impl Revision {
    pub fn new(shared: &Shared, program: &Arc<Program>, api: &Api, kinds: KindsInUse) -> Self {
        let namespaces = namespaces(shared, program);
        let (program, api) = (program.clone(), api.clone());
        Self { program, kinds, api, namespaces, successor: None, is_superseded: AtomicBool::new(false) }
    }

    pub fn standing_in_for(self, successor: Option<Successor>) -> Self {
        Self { successor, ..self }
    }

    /// The namespaces to look in for objects of this kind.
    pub fn namespaces_of(&self, kind: &Kind) -> &[Option<String>] {
        if kind.namespaced { &self.namespaces } else { &[None] }
    }

    /// The passes that still run under it remove nothing more, since its successor may want what they would remove.
    pub fn supersede(&self) {
        self.is_superseded.store(true, Ordering::Relaxed);
    }

    pub fn is_superseded(&self) -> bool {
        self.is_superseded.load(Ordering::Relaxed)
    }
}
