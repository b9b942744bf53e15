//! One shared watch: its task, its store, and handles that release it on drop.

use std::{borrow::Cow, fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Resource,
    core::{DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Query, Scope, Stats, Waker,
    arrival::Arrival,
    backoff, errors,
    readers::Fields,
    store::Store,
    tasks::{Task, restarting},
};
use crate::model::{Cause, Digest, Doubt, Failure, Footprint, Kind, Selector, names::Slug};

const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// How long lists may fail before readers are told. Shorter trouble would only flap their status.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a watch must stay open to show that it is allowed again.
const PROBATION: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    /// No object is ever read as one identity and served to another.
    pub identity: Option<Arc<str>>,
    pub resource: (crate::model::GroupKind, String, String),
    pub namespace: Option<String>,
    pub scope: Scope,
}

pub struct Watch {
    pub key: WatchKey,
    pub kind: Arc<Kind>,
    store: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    store: Mutex<Store>,
    waker: Waker,
    health: tokio::sync::watch::Sender<()>,
    stats: Stats,
    list_again: Notify,
}

fn state_label(state: &Result<(), Doubt>) -> [(&'static str, &'static str); 1] {
    [(
        "state",
        match state {
            Ok(()) => "synced",
            Err(Doubt::Pending) => "listing",
            Err(Doubt::Failed(_)) => "failing",
        },
    )]
}

impl Shared {
    fn with<T>(&self, change: impl FnOnce(&mut Store) -> T) -> T {
        let mut store = self.store.lock();
        let (before, result) = (state_label(&store.state), change(&mut store));
        if std::mem::take(&mut store.is_contradicted) {
            store.set_state(Err(Doubt::Pending));
            self.list_again.notify_one();
        }
        for wake in std::mem::take(&mut store.wakes) {
            // The engine is gone only when the process is ending.
            self.waker.send(wake).ok();
        }
        let after = state_label(&store.state);
        // A receiver may read the store while it holds the channel's lock.
        drop(store);
        if before != after {
            self.stats.watches.get_or_create(&before).dec();
            self.stats.watches.get_or_create(&after).inc();
            self.health.send_replace(());
        }
        result
    }

    async fn fill(self: Arc<Self>, objects: kube::Api<Raw>, config: watcher::Config, what: String) {
        let _unwatched = Unwatched(&self);
        let deliver = |event: Result<Event<Raw>, Doubt>| {
            self.with(|store| match event {
                Ok(Event::Init) => store.begin_list(),
                Ok(Event::InitApply(raw)) => store.stage(&raw.arrival),
                Ok(Event::InitDone) => store.end_list(),
                Ok(Event::Apply(raw)) => store.observe(&raw.arrival, false),
                Ok(Event::Delete(raw)) => store.observe(&raw.arrival, true),
                Err(doubt) => store.set_state(Err(doubt)),
            });
        };
        loop {
            tokio::select! {
                () = follow(objects.clone(), config.clone(), &what, &self.stats, deliver) => {}
                () = self.list_again.notified() => {
                    tracing::warn!(resource = what, "the server contradicts the watch; listing again");
                }
            }
        }
    }
}

/// Puts a store in doubt when its task ends, as by a panic, since nothing keeps it up to date then.
struct Unwatched<'a>(&'a Shared);

impl Drop for Unwatched<'_> {
    fn drop(&mut self) {
        self.0.with(|store| store.set_state(Err(Doubt::Pending)));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stats.watches.get_or_create(&state_label(&self.store.get_mut().state)).dec();
    }
}

impl Watch {
    pub(super) fn start(
        client: kube::Client,
        kind: &Arc<Kind>,
        key: WatchKey,
        waker: Waker,
        health: tokio::sync::watch::Sender<()>,
        stats: Stats,
    ) -> Self {
        let store = Store::new(kind.clone(), key.scope.clone());
        stats.watches.get_or_create(&state_label(&store.state)).inc();
        let shared = Arc::new(Shared { store: Mutex::new(store), waker, health, stats, list_again: Notify::new() });
        let config = match &key.scope {
            Scope::Children(selector) | Scope::Labelled(selector) => {
                watcher::Config::default().labels(&selector.to_string())
            }
            Scope::Named(name) => {
                let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
                watcher::Config::default().fields(&format!("metadata.name={escaped}"))
            }
            Scope::Parents(..) | Scope::Sieve => watcher::Config::default(),
        };
        let source = (kind.clone(), key.namespace.clone());
        let objects = kube::Api::<Raw>::all_with(client, &source);
        let (what, sink) = (kind.resource(), shared.clone());
        let start = move || sink.clone().fill(objects.clone(), config.clone(), what.clone());
        let task = tokio::spawn(restarting(Task::Watch, shared.stats.clone(), start));
        Self { key, kind: kind.clone(), store: shared, _task: AbortOnDropHandle::new(task) }
    }

    /// Reads the store, if it is in step with the server.
    pub fn read<T>(&self, read: impl FnOnce(&Store) -> T) -> Result<T, Doubt> {
        let store = self.store.store.lock();
        store.state.clone().map(|()| read(&store))
    }

    /// Also during a relist, which will announce only what changed.
    pub fn keys(&self, selector: &Selector, definition: &Slug) -> Vec<super::Key> {
        self.store.store.lock().keys(selector, definition)
    }

    /// Also during a relist, which cannot show it any more.
    pub fn saw_orphaning(&self, uid: &str) -> bool {
        self.store.store.lock().saw_orphaning(uid)
    }

    pub(super) fn with<T>(&self, change: impl FnOnce(&mut Store) -> T) -> T {
        self.store.with(change)
    }

    /// Subscribe before reading, so that no change falls between the two.
    pub fn subscribe(self: &Arc<Self>, query: Query, reader: Digest) -> Interest {
        self.with(|store| store.subscribe(&query, reader, None));
        Interest { watch: self.clone(), query, reader, fields: None }
    }
}

/// Keeps a watch running and its reader woken, until it is dropped.
pub struct Interest {
    pub watch: Arc<Watch>,
    query: Query,
    reader: Digest,
    fields: Fields,
}

impl Interest {
    /// From now on, an object that stays in the reader's sight wakes it only if one of these fields changes.
    pub fn narrow(&mut self, footprint: Arc<Footprint>) {
        let before = self.fields.replace(footprint);
        self.watch.with(|store| {
            store.subscribe(&self.query, self.reader, self.fields.clone());
            store.unsubscribe(&self.query, self.reader, &before);
        });
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.watch.with(|store| store.unsubscribe(&self.query, self.reader, &self.fields));
    }
}

/// Runs kube's watcher for ever, adding what it lacks: a deadline for lists, and a backoff that a failing list cannot
/// reset. An `Err` says that what was delivered so far no longer counts.
pub async fn follow<K>(
    api: kube::Api<K>,
    config: watcher::Config,
    what: &str,
    stats: &Stats,
    mut deliver: impl FnMut(Result<Event<K>, Doubt>),
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let start = || watcher::watcher(api.clone(), config.clone()).boxed();
    let (mut events, mut listing, mut on_probation, mut unconfirmed) = (start(), true, false, false);
    let (mut failures, mut first_failure, mut last_failure, mut logged) = (0, Instant::now(), Instant::now(), None);
    loop {
        let limit = if unconfirmed {
            PROBATION
        } else if listing {
            PAGE_DEADLINE
        } else {
            Duration::MAX
        };
        let (failure, answered) = match timeout(limit, events.next()).await {
            Err(_) if unconfirmed => {
                (unconfirmed, on_probation) = (false, false);
                deliver(Ok(Event::InitDone));
                continue;
            }
            Ok(Some(Ok(event))) => {
                if std::mem::take(&mut unconfirmed) {
                    on_probation = false;
                    deliver(Ok(Event::InitDone));
                }
                listing = matches!(event, Event::Init | Event::InitApply(_));
                unconfirmed = on_probation && matches!(event, Event::InitDone);
                if !listing && !unconfirmed && logged.take().is_some() {
                    tracing::info!(resource = what, "the watch works again");
                }
                if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                    failures = 0;
                }
                if !unconfirmed {
                    deliver(Ok(event));
                }
                continue;
            }
            Ok(Some(Err(error))) => classify(&error),
            Ok(None) | Err(_) => (Failure::new(Cause::Uncertain, "no answer before the deadline"), true),
        };
        stats.watch_errors.inc();
        if failures == 0 || last_failure.elapsed() > 4 * PATIENCE {
            (failures, first_failure) = (0, Instant::now());
        }
        (failures, last_failure, unconfirmed) = (failures + 1, Instant::now(), false);
        let is_lasting = failure.cause == Cause::Forbidden || first_failure.elapsed() > PATIENCE;
        let is_passing = !failure.needs_a_person() && failure.cause != Cause::NotServed;
        let asked = failure.retry_after();
        if is_lasting && logged.replace(failure.cause) != Some(failure.cause) {
            log_failure(what, &failure);
        }
        // A watch that only broke resumes where it was, and its objects are merely late.
        if listing
            || failures % 8 == 0
            || matches!(failure.cause, Cause::Forbidden | Cause::NotServed | Cause::Conflict)
        {
            on_probation |= !listing && failure.cause == Cause::Forbidden;
            let is_told = failure.cause == Cause::Forbidden || is_lasting && answered && listing;
            if is_told || !listing && !on_probation {
                deliver(Err(if is_told { Doubt::Failed(failure) } else { Doubt::Pending }));
            }
            (events, listing) = (start(), true);
        }
        let cap = if is_lasting && answered { 3 * PATIENCE } else { PATIENCE / 2 };
        let retry_at = Instant::now() + backoff(Duration::from_millis(100), cap, failures) + asked;
        if is_passing {
            let mut until = stats.reconnecting_until.lock();
            *until = until.max(Some(retry_at));
        }
        tokio::time::sleep_until(retry_at).await;
    }
}

/// The failure, and whether the server answered at all.
fn classify(error: &watcher::Error) -> (Failure, bool) {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            (errors::of_client(error), matches!(error, kube::Error::Api(_)))
        }
        WatchError(status) => (errors::of_status(status, None), true),
        NoResourceVersion => (Failure::new(Cause::Forbidden, "this kind cannot be watched"), true),
    }
}

fn log_failure(resource: &str, failure: &Failure) {
    match failure.cause {
        Cause::Forbidden => {
            tracing::error!(resource, error = %failure, "a right is missing: grant get, list and watch; `evenkeel rbac` prints the role")
        }
        Cause::Unauthorized => {
            tracing::error!(resource, error = %failure, "the credentials are no longer accepted: renew them")
        }
        _ => tracing::warn!(resource, error = %failure, "cannot watch; still trying"),
    }
}

/// An object that is never parsed into a tree.
#[derive(Clone, Debug)]
struct Raw {
    arrival: Arrival,
    /// Holds only the version, which is all that the watcher reads.
    meta: ObjectMeta,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        let arrival = Arrival::parse(String::from(json).into()).map_err(serde::de::Error::custom)?;
        Ok(Self {
            meta: ObjectMeta { resource_version: Some(arrival.resource_version.clone()), ..ObjectMeta::default() },
            arrival,
        })
    }
}

impl Resource for Raw {
    type DynamicType = (Arc<Kind>, Option<String>);
    type Scope = DynamicResourceScope;

    fn kind((kind, _): &Self::DynamicType) -> Cow<'_, str> {
        kind.id.kind.as_str().into()
    }

    fn group((kind, _): &Self::DynamicType) -> Cow<'_, str> {
        kind.id.group.as_str().into()
    }

    fn version((kind, _): &Self::DynamicType) -> Cow<'_, str> {
        kind.version.as_str().into()
    }

    fn plural((kind, _): &Self::DynamicType) -> Cow<'_, str> {
        kind.plural.as_str().into()
    }

    fn url_path((kind, namespace): &Self::DynamicType, _: Option<&str>) -> String {
        super::api::collection_path(kind, namespace.as_deref())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
