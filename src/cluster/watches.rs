//! The registry of watches: one for each kind, identity and scope, dropped with its last user.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{Api, Key, Kinds, Scope, Stats, Waker, Watch, WatchKey, api::Answer, arrival::Arrival, store::Before};
use crate::model::{Digest, GroupKind, Kind, ObjectRef};

/// Each watch is a connection. Beyond this many by name, the objects of a kind share a sieve.
const MAX_NAMED: usize = 32;

pub struct Watches {
    by_kind: Mutex<HashMap<GroupKind, HashMap<WatchKey, Weak<Watch>>>>,
    kinds: Arc<Kinds>,
    waker: Waker,
    stats: Stats,
    /// Changes when any watch syncs or fails.
    pub health: tokio::sync::watch::Sender<()>,
}

/// The state of the caches before a request, to put its answer in the right order with the watches' events.
pub struct Ticket {
    key: Key,
    sender: Digest,
    stores: Vec<(Arc<Watch>, u64, Before)>,
}

impl Watches {
    pub fn new(kinds: Arc<Kinds>, waker: Waker, stats: Stats) -> Self {
        Self { by_kind: Mutex::default(), kinds, waker, stats, health: tokio::sync::watch::Sender::new(()) }
    }

    fn key(api: &Api, kind: &Kind, namespace: Option<&str>, scope: Scope) -> WatchKey {
        WatchKey {
            identity: api.identity.clone(),
            resource: (kind.id.clone(), kind.version.clone(), kind.crd_revision.clone()),
            namespace: namespace.filter(|_| kind.namespaced).map(str::to_owned),
            scope,
        }
    }

    pub fn open(&self, api: &Api, kind: &Arc<Kind>, namespace: Option<&str>, scope: Scope) -> Arc<Watch> {
        let (key, mut by_kind) = (Self::key(api, kind, namespace, scope), self.by_kind.lock());
        let watches = by_kind.entry(kind.id.clone()).or_default();
        watches.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            watches.retain(|_, watch| watch.strong_count() > 0);
            let (kinds, id) = (self.kinds.clone(), kind.id.clone());
            let watch = Arc::new(Watch::start(
                api.watch_client_with(Arc::new(move || kinds.note_broken_watch(&id))),
                kind,
                key.clone(),
                self.waker.clone(),
                self.health.clone(),
                self.stats.clone(),
            ));
            watches.insert(key, Arc::downgrade(&watch));
            watch
        })
    }

    /// Whether anything reads this version of the kind, in a scope that counts.
    pub fn is_open(&self, id: &GroupKind, version: &str, counts: impl Fn(&Scope) -> bool) -> bool {
        let by_kind = self.by_kind.lock();
        let mut watches = by_kind.get(id).into_iter().flatten();
        watches.any(|(key, watch)| key.resource.1 == version && counts(&key.scope) && watch.strong_count() > 0)
    }

    /// A watch that holds this one object and no other. `wide` is the namespace to watch if a sieve is needed.
    pub fn open_named(&self, api: &Api, kind: &Arc<Kind>, object: &ObjectRef, wide: Option<&str>) -> Arc<Watch> {
        let (namespace, named) = (object.namespace.as_deref(), Scope::Named(object.name.clone()));
        let has_room = self.by_kind.lock().get(&kind.id).is_none_or(|watches| {
            let is_open = |key: WatchKey| watches.get(&key).is_some_and(|watch| watch.strong_count() > 0);
            let open_by_name = watches.iter().filter(|(key, watch)| {
                matches!(key.scope, Scope::Named(_)) && key.identity == api.identity && watch.strong_count() > 0
            });
            is_open(Self::key(api, kind, namespace, named.clone()))
                || !is_open(Self::key(api, kind, wide, Scope::Sieve)) && open_by_name.count() < MAX_NAMED
        });
        if has_room { self.open(api, kind, namespace, named) } else { self.open(api, kind, wide, Scope::Sieve) }
    }

    pub fn ticket(&self, api: &Api, kind: &Kind, object: &ObjectRef, sender: Digest) -> Ticket {
        let key = Key::new(object.namespace.as_deref(), &object.name);
        let could_hold = |watch: &WatchKey| {
            watch.identity == api.identity
                && watch.resource.1 == kind.version
                && (watch.namespace.is_none() || watch.namespace == object.namespace)
                && !matches!(&watch.scope, Scope::Named(name) if *name != object.name)
        };
        let by_kind = self.by_kind.lock();
        let watches: Vec<_> = by_kind
            .get(&kind.id)
            .into_iter()
            .flatten()
            .filter(|(key, _)| could_hold(key))
            .filter_map(|(_, watch)| watch.upgrade())
            .collect();
        drop(by_kind);
        // A store that has never listed has no reader who could miss the answer.
        let stores = watches.into_iter().filter_map(|watch| {
            let (epoch, before) = watch.with(|store| {
                store.has_listed.then(|| {
                    store.start_request(&key, sender);
                    (store.epoch, store.before_request(&key))
                })
            })?;
            Some((watch, epoch, before))
        });
        Ticket { stores: stores.collect(), key, sender }
    }
}

impl Ticket {
    /// Puts the answer in every store that it belongs in. Returns false if a relist came between, which may or may not
    /// have seen the request: the object is then in doubt.
    pub fn absorb(mut self, answer: Option<&Answer>) -> bool {
        let Ok(arrival) = answer.map(Arrival::of_answer).transpose() else { return false };
        let in_order = self.stores.drain(..).map(|(watch, epoch, before)| {
            watch.with(|store| {
                let in_order = store.epoch == epoch && store.state.is_ok();
                if in_order {
                    store.absorb(&self.key, arrival.as_ref(), before, self.sender);
                }
                store.end_request(&self.key, self.sender, arrival.as_ref().filter(|_| in_order).map(Arrival::version));
                in_order
            })
        });
        in_order.filter(|in_order| !in_order).count() == 0
    }
}

/// The request failed, or its pass was cut.
impl Drop for Ticket {
    fn drop(&mut self) {
        for (watch, ..) in &self.stores {
            watch.with(|store| store.end_request(&self.key, self.sender, None));
        }
    }
}
