//! A running definition: what belongs to its name rather than to one of its revisions.

use std::{collections::HashMap, sync::Arc};

use super::{
    anchor::{self, Anchor},
    revision::Revision,
    shared::Shared,
};
use crate::{
    cluster::{Interest, Key, Query, Scope, Watch},
    model::{Digest, Doubt, Failure, GroupKind, Kind, KindName, ObjectRef, Selector, names::Slug},
};

/// From the ledger: the kinds that only earlier revisions made, and that may still have children.
#[derive(Clone, Default, PartialEq)]
pub struct FormerKinds {
    pub readable: Vec<KindName>,
    /// Their server has not answered so far. Those that it refuses are in neither list, since that may be for good.
    pub unread: Vec<KindName>,
}

pub struct Definition {
    /// Its name as a reader of the parents' watch.
    pub reader: Digest,
    pub former_kinds: FormerKinds,
    /// False on a standby, which only keeps its caches warm.
    pub writable: bool,
    selector: Selector,
    slug: Slug,
    pub parents: Vec<Interest>,
    /// Of a definition without a parent, on the one shard that runs it.
    pub anchor: Option<Anchor>,
    /// One for each namespace and each version that the definition uses, since an object reads differently in each.
    pub children: HashMap<GroupKind, Vec<Arc<Watch>>>,
}

/// What a pass runs under.
#[derive(Clone)]
pub struct Running {
    pub definition: Arc<Definition>,
    pub revision: Arc<Revision>,
}

impl Running {
    /// Opens the watches that the revision needs. Those that its predecessor still holds are shared, not begun anew.
    pub fn open(shared: &Shared, revision: Revision, former_kinds: FormerKinds, writable: bool) -> Self {
        let Revision { program, kinds, api, .. } = &revision;
        let (reader, shard) = (Digest::of(&(&program.name, fastrand::u64(..))), shared.settings.shard);
        let (selector, slug) = (program.parent.selector.clone(), program.slug.clone());
        // Custom objects exist to be parents, so definitions share them all. A cluster's Secrets and Pods do not.
        let scope = Scope::Parents(if kinds.parent.custom { Selector::default() } else { selector.clone() }, shard);
        let watched = shared.settings.watch_namespaces.iter().map(String::as_str).filter(|_| kinds.parent.namespaced);
        let anchor = (!program.has_parent() && shard.is_first()).then(|| Anchor::open(shared, &slug));
        let places = Shared::namespaces(watched).into_iter().filter(|_| program.has_parent());
        let watches = places.map(|namespace| {
            shared.watches.open(&shared.connection.api, &kinds.parent, namespace.as_deref(), scope.clone())
        });
        let watches = watches.chain(anchor.as_ref().map(|anchor| anchor.watch.clone()));
        let parents = watches.map(|watch| watch.subscribe(Query::Every((selector.clone(), slug.clone())), reader));
        let (parents, mut children) = (parents.collect(), HashMap::new());
        for name in program.owned_kinds().into_iter().chain(&former_kinds.readable).filter(|_| !kinds.only_terminating)
        {
            if let Some(kind) = kinds.named.get(name).and_then(Option::as_ref) {
                let open = |namespace: &Option<String>| {
                    shared.watches.open(api, kind, namespace.as_deref(), Scope::Children(shard.children()))
                };
                let watches: &mut Vec<Arc<Watch>> = children.entry(name.id.clone()).or_default();
                if watches.iter().all(|watch| watch.kind.version != kind.version) {
                    watches.extend(revision.namespaces_of(kind).iter().map(open));
                }
            }
        }
        let definition = Definition { reader, former_kinds, writable, selector, slug, parents, anchor, children };
        Self { definition: Arc::new(definition), revision: Arc::new(revision) }
    }
}

impl Definition {
    /// The anchor, if this is the parent that it stands for.
    pub fn anchor_of(&self, object: &ObjectRef) -> Option<&Anchor> {
        self.anchor.as_ref().filter(|_| object.kind.is_whole_cluster())
    }

    pub fn parent_keys(&self) -> Vec<Key> {
        if self.anchor.is_some() {
            return vec![anchor::parent_key()];
        }
        self.parents.iter().flat_map(|interest| interest.watch.keys(&self.selector, &self.slug)).collect()
    }

    pub fn has_listed_parents(&self) -> bool {
        self.parents.iter().all(|interest| interest.watch.read(|_| ()).is_ok())
    }

    /// Why the children of this kind cannot be watched in any namespace.
    pub fn failure_to_watch(&self, id: &GroupKind) -> Option<Failure> {
        let failures = self.children.get(id)?.iter().map(|watch| match watch.read(|_| ()) {
            Err(Doubt::Failed(failure)) => Some(failure),
            Ok(()) | Err(Doubt::Pending) => None,
        });
        failures.collect::<Option<Vec<_>>>()?.pop()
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
