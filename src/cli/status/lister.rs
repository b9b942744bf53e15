//! Lists objects: straight from the server, or for `--watch` from caches that make no request at rest.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc, time::Instant};

use crate::{
    cluster::{Api, Connection, Interest, Kinds, Query, Scope, Wake, Watches},
    model::{Cause, Digest, Doubt, Failure, GroupKind, Object, Selector, names::Slug},
};

/// How long a watch may take to list.
const PATIENCE: Duration = Duration::from_secs(35);

/// A kind, a namespace or all of them, and a selector.
type List = (GroupKind, Option<String>, Selector);

pub struct Lister {
    pub connection: Connection,
    kinds: Arc<Kinds>,
    caches: Option<Caches>,
}

struct Caches {
    watches: Watches,
    wakes: mpsc::UnboundedReceiver<Wake>,
    /// Whether a wake has come while a list was awaited.
    is_outdated: bool,
    open: HashMap<List, [Interest; 2]>,
}

impl Lister {
    pub fn once(connection: Connection) -> Self {
        let kinds = Kinds::start(connection.api.clone(), mpsc::unbounded_channel().0, connection.stats.clone(), false);
        Self { connection, kinds, caches: None }
    }

    pub fn following(connection: Connection) -> Self {
        let (waker, wakes) = mpsc::unbounded_channel();
        let kinds = Kinds::start(connection.api.clone(), waker.clone(), connection.stats.clone(), false);
        let watches = Watches::new(kinds.clone(), waker, connection.stats.clone());
        Self { connection, kinds, caches: Some(Caches { watches, wakes, is_outdated: false, open: HashMap::new() }) }
    }

    /// Visits each object. A kind that is not served has none.
    pub async fn each(
        &mut self,
        id: &GroupKind,
        namespace: Option<&str>,
        selector: &Selector,
        mut visit: impl FnMut(Object),
    ) -> Result<(), Failure> {
        let (api, reader) = (&self.connection.api, Digest::default());
        // This asks for a wake when a missing kind arrives.
        self.kinds.get(&id.preferred(), Some(reader));
        let Some(kind) = self.kinds.resolve(&id.preferred()).await? else { return Ok(()) };
        let Some(caches) = &mut self.caches else {
            return api.each(&kind, namespace, selector, Api::PAGE, visit).await;
        };

        let list = (id.clone(), namespace.map(str::to_owned), selector.clone());
        let [interest, _] = caches.open.entry(list).or_insert_with(|| {
            let watch = caches.watches.open(api, &kind, namespace, Scope::Labelled(selector.clone()));
            [Query::Synced, Query::Select(None, selector.clone())].map(|query| watch.subscribe(query, reader))
        });
        let deadline = Instant::now() + PATIENCE;
        loop {
            // One at a time, since thousands of decoded objects would take much memory.
            let visited = interest.watch.read(|store| {
                let keys = store.keys(selector, &Slug::new(""));
                keys.iter()
                    .try_for_each(|key| store.get(key).known().map(|found| found.into_iter().for_each(&mut visit)))
            });
            match visited.flatten() {
                Ok(()) => return Ok(()),
                Err(Doubt::Failed(failure)) => return Err(failure),
                Err(Doubt::Pending) => caches.is_outdated = true,
            }
            if tokio::time::timeout_at(deadline, caches.wakes.recv()).await.is_err() {
                return Err(Failure::new(Cause::Uncertain, "no answer before the deadline"));
            }
        }
    }

    /// Visits each object in these namespaces, or without any in the whole cluster.
    pub async fn each_within(
        &mut self,
        id: &GroupKind,
        namespaces: &[String],
        mut visit: impl FnMut(Object),
    ) -> Result<(), Failure> {
        let is_namespaced = self.kinds.resolve(&id.preferred()).await?.is_some_and(|kind| kind.namespaced);
        if namespaces.is_empty() || !is_namespaced {
            return self.each(id, None, &Selector::default(), visit).await;
        }
        for namespace in BTreeSet::from_iter(namespaces) {
            self.each(id, Some(namespace), &Selector::default(), &mut visit).await?;
        }
        Ok(())
    }

    /// Completes when something that was listed may have changed.
    pub async fn changed(&mut self) {
        let Some(caches) = &mut self.caches else { return std::future::pending().await };
        let mut health = caches.watches.health.subscribe();
        if !std::mem::take(&mut caches.is_outdated) {
            tokio::select! {
                _ = caches.wakes.recv() => {}
                _ = health.changed() => {}
            }
        }
        while caches.wakes.try_recv().is_ok() {}
    }
}
