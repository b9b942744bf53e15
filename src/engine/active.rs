//! A definition that is ready to run: its kinds, its identity and its watches.

use std::{collections::HashMap, sync::Arc};

use super::Shared;
use crate::{
    cluster::{Api, Interest, Key, Query, Scope, Watch},
    model::{Digest, Doubt, Failure, GroupKind, Kind, KindName, Selector},
    program::Program,
};

/// What a definition runs with. A change of any of it calls for a new pass over every parent.
#[derive(Clone, PartialEq)]
pub struct Footing {
    pub parent_kind: Arc<Kind>,
    /// Every kind that the definition names, or once did.
    pub kinds: HashMap<KindName, Option<Arc<Kind>>>,
    pub former_kinds: Vec<KindName>,
    /// A required kind has been missing from the start, so only deletions are served.
    pub only_terminating: bool,
    /// False on a standby, which only keeps its caches warm.
    pub writable: bool,
}

pub struct Active {
    /// Its name as a reader of the parents' watch.
    pub id: Digest,
    pub program: Arc<Program>,
    pub footing: Footing,
    /// For inputs and children.
    pub api: Api,
    /// Where those are watched: these namespaces, or a single `None` for all.
    pub namespaces: Vec<Option<String>>,
    pub parents: Vec<Interest>,
    pub children: HashMap<GroupKind, Vec<Arc<Watch>>>,
}

/// The namespaces in which a definition's inputs and children are watched.
pub fn namespaces(shared: &Shared, program: &Program) -> Vec<Option<String>> {
    if program.service_account.is_some() && !program.parent.namespaces.is_empty() {
        let literal = program.children.iter().filter_map(|child| child.metadata("namespace")?.literal_text());
        return Shared::namespaces(program.parent.namespaces.iter().map(String::as_str).chain(literal));
    }
    Shared::namespaces(shared.settings.watch_namespaces.iter().map(String::as_str))
}

impl Active {
    pub fn new(shared: &Shared, program: &Arc<Program>, api: &Api, footing: Footing) -> Self {
        let (id, shard) = (Digest::of(&(&program.name, fastrand::u64(..))), shared.settings.shard);
        let open = |api: &Api, kind: &Arc<Kind>, namespaces: &[Option<String>], scope: Scope| {
            let namespaces = &namespaces[..if kind.namespaced { namespaces.len() } else { 1 }];
            namespaces
                .iter()
                .map(|namespace| shared.watches.open(api, kind, namespace.as_deref(), scope.clone()))
                .collect::<Vec<_>>()
        };
        // Custom objects exist to be parents, so definitions share them all. A cluster's Secrets and Pods do not.
        let kept = if footing.parent_kind.custom { Selector::default() } else { program.parent.selector.clone() };
        let everywhere = Shared::namespaces(shared.settings.watch_namespaces.iter().map(String::as_str));
        let parents = open(&shared.connection.api, &footing.parent_kind, &everywhere, Scope::Parents(kept, shard));
        let parents =
            parents.iter().map(|watch| watch.subscribe(Query::Every(program.parent.selector.clone()), id)).collect();

        let (namespaces, mut children) = (namespaces(shared, program), HashMap::new());
        for name in program.owned_kinds().into_iter().chain(&footing.former_kinds) {
            if let Some(kind) = footing.kinds.get(name).and_then(Option::as_ref).filter(|_| !footing.only_terminating) {
                children
                    .entry(name.id.clone())
                    .or_insert_with(|| open(api, kind, &namespaces, Scope::Children(shard.children())));
            }
        }
        Self { id, program: program.clone(), footing, api: api.clone(), namespaces, parents, children }
    }

    pub fn parent_keys(&self) -> Vec<Key> {
        self.parents.iter().flat_map(|interest| interest.watch.keys(&self.program.parent.selector)).collect()
    }

    /// The watches that have failed, or `None` while one is still on its way.
    pub fn failing_watches(&self) -> Option<Vec<(Arc<Kind>, Failure)>> {
        let watches = self.parents.iter().map(|interest| &interest.watch).chain(self.children.values().flatten());
        let doubts = watches.filter_map(|watch| Some((watch.kind.clone(), watch.read(|_| ()).err()?)));
        let mut failing = doubts
            .map(|(kind, doubt)| if let Doubt::Failed(failure) = doubt { Some((kind, failure)) } else { None })
            .collect::<Option<Vec<_>>>()?;
        failing.sort_by(|a, b| a.0.id.cmp(&b.0.id));
        Some(failing)
    }
}
