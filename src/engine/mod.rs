//! Runs definitions: joins the planner to the cluster through one queue.

mod active;
mod dispatch;
mod election;
mod events;
mod http;
pub mod ledger;
mod metrics;
mod pass;
pub mod perform;
pub mod preview;
mod queue;
mod report;
mod retry;
pub mod source;
mod supervisor;
mod threads;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::Instant,
};

pub use self::election::Election;
use self::{
    metrics::Metrics,
    source::Source,
    threads::{Aside, Planners},
};
use crate::{
    cluster::{Connection, Gate, Kinds, Wake, Watches},
    model::{Digest, Shard, names::Slug},
    plan::{Clock, Problem},
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub concurrency: usize,
    pub crd_timeout: Duration,
    pub exit_on_crd_timeout: bool,
    pub reconcile_timeout: Duration,
    /// If not empty, nothing outside these namespaces is watched.
    pub watch_namespaces: Vec<String>,
    pub require_service_account: bool,
    pub shard: Shard,
    pub election: Option<Election>,
    pub listen: Option<SocketAddr>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            // Enough to keep an API server busy, and within the seats that priority and fairness gives one account.
            concurrency: 16,
            crd_timeout: Duration::from_secs(300),
            exit_on_crd_timeout: false,
            reconcile_timeout: Duration::from_secs(300),
            watch_namespaces: vec![],
            require_service_account: false,
            shard: Shard::WHOLE,
            election: None,
            listen: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("{0}")]
    CrdTimeout(String),
    #[error("cannot start the leader election: {0}")]
    Election(String),
}

/// How a version of a definition is doing.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub digest: Digest,
    pub state: Result<String, Problem>,
}

/// `None` until the definitions are loaded. Then each has an entry, which is `None` until it has a report.
pub type Reports = Option<BTreeMap<String, Option<Report>>>;

/// What the engine is doing, for those who wait for it to go quiet.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub busy: bool,
    pub writes: u64,
    pub last_write: String,
    /// The fights that are going on, by parent.
    pub contested: BTreeMap<Digest, String>,
    /// Why parents are not reconciled.
    pub troubles: BTreeMap<Digest, String>,
}

/// What every task of one engine can reach.
pub struct Shared {
    settings: Settings,
    connection: Connection,
    pub kinds: Arc<Kinds>,
    watches: Watches,
    metrics: Metrics,
    planners: Planners,
    event_limiter: events::Limiter,
    gate: Gate,
    leading: watch::Sender<bool>,
    pub reports: watch::Sender<Reports>,
    /// The definitions of this process, running or not, and those that it has released.
    known: Mutex<BTreeMap<Slug, bool>>,
    pub activity: Mutex<Activity>,
    started: Instant,
    clock_offset: watch::Sender<Duration>,
}

impl Shared {
    fn clock(&self) -> Clock {
        let now = jiff::Timestamp::now();
        Clock { now: now.checked_add(*self.clock_offset.borrow()).unwrap_or(now), uptime: self.started.elapsed() }
    }

    /// Moves the time that templates see, for tests of definitions.
    #[cfg(feature = "sandbox")]
    pub fn set_clock_ahead(&self, by: Duration) {
        self.activity.lock().busy = true;
        self.clock_offset.send_replace(by);
    }

    #[cfg(feature = "sandbox")]
    pub fn is_reconnecting(&self) -> bool {
        self.connection.stats.reconnecting_until.lock().is_some_and(|until| Instant::now() < until)
    }

    fn is_leading(&self) -> bool {
        *self.leading.borrow() && self.gate.is_open()
    }

    /// Every definition is running, or has said why not.
    pub fn all_reported(reports: &Reports) -> bool {
        reports.as_ref().is_some_and(|reports| reports.values().all(Option::is_some))
    }

    /// The namespaces to watch one by one, or a single `None` for the whole cluster.
    fn namespaces<'a>(chosen: impl IntoIterator<Item = &'a str>) -> Vec<Option<String>> {
        let chosen: BTreeSet<_> = chosen.into_iter().collect();
        if chosen.is_empty() {
            vec![None]
        } else {
            chosen.into_iter().map(|namespace| Some(namespace.to_owned())).collect()
        }
    }
}

pub struct Engine {
    pub shared: Arc<Shared>,
    wakes: mpsc::UnboundedReceiver<Wake>,
}

impl Engine {
    pub fn new(mut connection: Connection, settings: Settings) -> Self {
        let (waker, wakes) = mpsc::unbounded_channel();
        let gate = if settings.election.is_some() { Gate::closed() } else { Gate::default() };
        connection.api = connection.api.behind(gate.clone()).within(settings.reconcile_timeout);
        let stats = connection.stats.clone();
        let shared = Shared {
            kinds: Kinds::start(
                connection.api.clone(),
                waker.clone(),
                stats.clone(),
                settings.watch_namespaces.is_empty(),
            ),
            metrics: Metrics::new(&stats),
            watches: Watches::new(waker, stats),
            planners: Planners::new(),
            event_limiter: events::Limiter::default(),
            gate,
            leading: watch::Sender::new(settings.election.is_none()),
            reports: watch::Sender::new(None),
            known: Mutex::default(),
            activity: Mutex::default(),
            started: Instant::now(),
            clock_offset: watch::Sender::new(Duration::ZERO),
            connection,
            settings,
        };
        Self { shared: Arc::new(shared), wakes }
    }

    /// Runs until `stop` completes, then lets the passes in flight finish and gives up the lease.
    pub async fn run(self, source: Source, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (shared, mut tasks) = (self.shared, JoinSet::new());
        if let Some(address) = shared.settings.listen {
            let listener =
                tokio::net::TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))?;
            tasks.spawn(http::serve(listener, shared.clone()));
        }
        let (resign, resignation) = oneshot::channel();
        let election = shared.settings.election.clone().map(|election| {
            let aside = Aside::start().map_err(|error| Error::Election(error.to_string()))?;
            let api = {
                let _inside = aside.handle.enter();
                shared.connection.another_client().map_err(|error| Error::Election(error.to_string()))?
            };
            let task = aside.handle.spawn(election.run(shared.clone(), api, resignation));
            Ok((aside, task))
        });
        let election = election.transpose()?;
        let (definitions, updates) = mpsc::unbounded_channel();
        tasks.spawn(source.run(shared.clone(), definitions));

        let outcome = as_task(|halted| dispatch::run(shared, self.wakes, updates, halted), stop).await;
        tasks.shutdown().await;
        if let Some((_aside, election)) = election.filter(|_| resign.send(()).is_ok()) {
            election.await.ok();
        }
        outcome
    }
}

/// Runs the dispatcher on the thread of its passes, so that none of them has to wake another thread as it ends.
async fn as_task<F: Future<Output = Result<(), Error>> + Send + 'static>(
    start: impl FnOnce(oneshot::Receiver<()>) -> F,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (mut task, (halt, halted)) = (JoinSet::new(), oneshot::channel());
    task.spawn(start(halted));
    tokio::select! {
        ended = task.join_next() => ended,
        () = stop => {
            drop(halt);
            task.join_next().await
        }
    }
    .map_or(Ok(()), |ended| ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
}
