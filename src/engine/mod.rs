//! Runs definitions: joins the planner to the cluster through one queue.

mod anchor;
mod approvals;
mod census;
mod confirmations;
mod crd;
mod definition;
mod definitions;
mod dispatch;
mod election;
mod error;
mod events;
mod foresight;
mod former;
pub mod governor;
mod http;
pub mod ledger;
mod limiter;
mod lineup;
mod listen;
mod live;
mod loops;
pub mod members;
mod metrics;
pub mod perform;
pub mod preview;
mod pulse;
mod queue;
mod reads;
mod repeats;
mod report;
mod retry;
mod revision;
mod settings;
mod share;
mod shared;
pub mod source;
pub mod standing;
mod succession;
mod supervisor;
mod threads;
mod view;

use std::sync::Arc;

use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};

pub use self::{
    error::Error,
    listen::Listen,
    settings::{Election, Settings},
    shared::Shared,
};
use self::{governor::Origin, source::Source, threads::Aside};
use crate::{
    cluster::{
        Connection, Wake,
        tasks::{Task, open_to_faults},
    },
    plan::Provenance,
};

pub struct Engine {
    pub shared: Arc<Shared>,
    wakes: mpsc::UnboundedReceiver<Wake>,
}

impl Engine {
    pub fn new(connection: Connection, settings: Settings) -> Self {
        let (waker, wakes) = mpsc::unbounded_channel();
        Self { shared: Arc::new(Shared::new(connection, settings, waker)), wakes }
    }

    /// Runs until `stop` completes, then lets the passes in flight finish and gives up the lease.
    pub async fn run(self, source: Source, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (shared, mut tasks) = (self.shared, JoinSet::new());
        let _http = shared
            .settings
            .listen
            .map(|address| listen(address, shared.clone()).map_err(|error| Error::Listen(address, error)))
            .transpose()?;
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
        let (origin, provenance) = match source {
            Source::Cluster => (Origin::Cluster, Provenance::Cluster),
            _ => (Origin::Files, Provenance::Files),
        };
        shared.provenance.get_or_init(|| provenance);
        tasks.spawn(source.run(shared.clone(), definitions));

        let dispatcher =
            |halted| open_to_faults(Task::Dispatcher, dispatch::run(shared, origin, self.wakes, updates, halted));
        let outcome = as_task(dispatcher, stop).await;
        tasks.shutdown().await;
        if let Some((_aside, election)) = election.filter(|_| resign.send(()).is_ok()) {
            election.await.ok();
        }
        outcome
    }
}

fn listen(address: Listen, shared: Arc<Shared>) -> std::io::Result<Aside> {
    let (aside, engine) = (Aside::start()?, tokio::runtime::Handle::current());
    let listener = address.bind()?;
    listener.set_nonblocking(true)?;
    let _inside = aside.handle.enter();
    aside.handle.spawn(http::serve(listener.try_into()?, shared, engine));
    Ok(aside)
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
