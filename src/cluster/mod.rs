//! All I/O with Kubernetes: the connection, kinds, shared watches with their caches, and writes.

mod api;
mod arrival;
mod backoff;
mod connect;
mod discreet;
mod errors;
mod flights;
mod gate;
mod kinds;
mod labels;
mod openapi;
mod pages;
mod published;
mod readers;
mod resumption;
mod shared_reads;
mod stats;
mod store;
pub mod tasks;
mod wake;
mod warnings;
mod watch;
mod watches;

pub use api::{Answer, Api, Write};
pub use arrival::Key;
pub use backoff::backoff;
#[cfg(feature = "sandbox")]
pub use connect::proxy;
pub use connect::{Connection, Target};
pub use gate::Gate;
pub use kinds::Kinds;
pub use openapi::OpenApi;
pub use readers::Query;
pub use shared_reads::SharedReads;
pub use stats::Stats;
pub use store::{Scope, Store};
pub use wake::{Change, Wake, Waker};
pub use warnings::Warnings;
pub use watch::{Interest, Watch, WatchKey, follow};
pub use watches::Watches;
