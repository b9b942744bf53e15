//! What every task of one engine can reach.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::{
    approvals::{Approvals, Pending},
    confirmations::Confirmations,
    members::Members,
    metrics::Metrics,
    pulse::Pulse,
    settings::Settings,
    standing::Standing,
    threads::Planners,
};
use crate::{
    cluster::{Connection, Gate, Kinds, Waker, Watches},
    model::{Digest, names::Slug},
    plan::{Clock, Identity, Problem, Provenance, Setup},
};

/// How a revision of a definition is doing.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub digest: Digest,
    pub state: Result<String, Problem>,
    /// The spec of the last version that ran, as JSON.
    pub last_good: Option<Arc<str>>,
    /// What keeps it from running until someone approves.
    pub pending: Option<Pending>,
}

/// How a definition's parents, its rollout and its brake are doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    /// Of the version that this has taken into account.
    pub digest: Digest,
    pub standing: Standing,
    /// Why the definition is not Ready, though it runs.
    pub problem: Option<Problem>,
}

/// `None` until the definitions are loaded. Then each has an entry, which is `None` until it has a report.
pub type Reports = Option<BTreeMap<String, Option<Report>>>;

/// What the engine is doing, for those who wait for it to go quiet.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub busy: bool,
    /// The definitions whose rollout or brake has yet to act on what has happened.
    pub undecided: BTreeSet<String>,
    pub writes: u64,
    pub last_write: String,
    /// The fights that are going on, by parent.
    pub contested: BTreeMap<Digest, String>,
    /// Why parents are not reconciled.
    pub troubles: BTreeMap<Digest, String>,
}

pub struct Shared {
    pub(super) settings: Settings,
    pub(super) connection: Connection,
    pub kinds: Arc<Kinds>,
    pub(super) watches: Watches,
    pub(super) metrics: Metrics,
    pub(super) planners: Planners,
    pub(super) pulse: Pulse,
    pub(super) gate: Gate,
    pub(super) leading: watch::Sender<bool>,
    pub reports: watch::Sender<Reports>,
    pub outlooks: watch::Sender<BTreeMap<String, Outlook>>,
    pub(super) approvals: Approvals,
    /// The definitions of this process, running or not, and those that it has released.
    pub(super) known: Mutex<BTreeMap<Slug, bool>>,
    pub(super) members: watch::Sender<Members>,
    pub activity: Mutex<Activity>,
    /// Whether parents wait for their turn.
    pub(super) has_backlog: AtomicBool,
    pub(super) confirmations: Confirmations,
    /// It is set when an engine starts to run.
    pub(super) provenance: std::sync::OnceLock<Provenance>,
    started: Instant,
    pub(super) clock_offset: watch::Sender<Duration>,
}

impl Shared {
    pub(super) fn new(mut connection: Connection, settings: Settings, waker: Waker) -> Self {
        let gate = if settings.election.is_some() { Gate::closed() } else { Gate::default() };
        connection.api = connection.api.behind(gate.clone()).within(settings.reconcile_timeout);
        let stats = connection.stats.clone();
        let kinds =
            Kinds::start(connection.api.clone(), waker.clone(), stats.clone(), settings.watch_namespaces.is_empty());
        Self {
            metrics: Metrics::new(&stats),
            watches: Watches::new(kinds.clone(), waker, stats),
            kinds,
            planners: Planners::new(),
            pulse: Pulse::new(settings.reconcile_timeout),
            gate,
            leading: watch::Sender::new(settings.election.is_none()),
            reports: watch::Sender::new(None),
            outlooks: watch::Sender::default(),
            approvals: Approvals::default(),
            known: Mutex::default(),
            members: watch::Sender::default(),
            activity: Mutex::default(),
            has_backlog: AtomicBool::new(false),
            confirmations: Confirmations::default(),
            provenance: std::sync::OnceLock::new(),
            started: Instant::now(),
            clock_offset: watch::Sender::new(Duration::ZERO),
            connection,
            settings,
        }
    }

    pub(super) fn setup(&self, is_dry: bool) -> Setup<'_> {
        let Settings { require_service_account, reconcile_timeout, .. } = self.settings;
        let deletes_parents_as = if require_service_account { Identity::Definition } else { Identity::Engine };
        Setup {
            namespace: self.connection.namespace(),
            provenance: self.provenance.get().copied().unwrap_or(Provenance::Either),
            deletes_parents_as,
            timeout: reconcile_timeout,
            is_dry,
            sees_all_namespaces: self.settings.watch_namespaces.is_empty(),
        }
    }

    pub(super) fn clock(&self) -> Clock {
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

    pub(super) fn is_leading(&self) -> bool {
        *self.leading.borrow() && self.gate.is_open()
    }

    pub(super) fn report(&self, definition: &str) -> Option<Report> {
        self.reports.borrow().as_ref()?.get(definition)?.clone()
    }

    /// Every definition is running, or has said why not.
    pub fn all_reported(reports: &Reports) -> bool {
        reports.as_ref().is_some_and(|reports| reports.values().all(Option::is_some))
    }

    /// The namespaces to watch one by one, or a single `None` for the whole cluster.
    pub(super) fn namespaces<'a>(chosen: impl IntoIterator<Item = &'a str>) -> Vec<Option<String>> {
        let chosen: BTreeSet<_> = chosen.into_iter().collect();
        if chosen.is_empty() {
            vec![None]
        } else {
            chosen.into_iter().map(|namespace| Some(namespace.to_owned())).collect()
        }
    }
}
