//! All I/O with Kubernetes: the connection, kinds, shared watches with their caches, and writes.

mod api;
mod arrival;
mod backoff;
mod connect;
mod errors;
mod flights;
mod gate;
mod kinds;
mod resumption;
mod shared_reads;
mod stats;
mod store;
pub mod tasks;
mod watch;
mod watches;

pub use api::{Answer, Api, Write};
pub use arrival::Key;
pub use backoff::backoff;
pub use connect::{Connection, Target};
pub use gate::Gate;
pub use kinds::Kinds;
pub use shared_reads::SharedReads;
pub use stats::Stats;
pub use store::{Query, Scope, Store};
pub use watch::{Interest, Watch, WatchKey, follow};
pub use watches::Watches;

use crate::model::{Digest, Object};

/// Tells that something changed for a reader. It carries no state: the reader looks for itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Wake {
    /// `urgent` is false for one of many that a single change or a relist wakes.
    Reader { id: Digest, urgent: bool },
    /// For a reader of every object of a watch.
    Object { reader: Digest, key: Key, urgent: bool, writer: Option<Digest> },
    /// A child that is being deleted waits for the engine's finalizer. Its parent may be gone.
    Held(Object),
}

pub type Waker = tokio::sync::mpsc::UnboundedSender<Wake>;
