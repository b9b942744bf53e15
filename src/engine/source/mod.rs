//! Where definitions come from. Every source sends the whole set, each time that it changes.

pub mod cluster;
mod files;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use tokio::sync::mpsc;

use super::shared::Shared;
use crate::{definition::Snapshot, program::Program};

/// By name. `None` is a definition that exists but cannot be used as it is now written.
pub type Definitions = BTreeMap<String, Option<Arc<Program>>>;

pub enum Source {
    /// With what they held when they were first read.
    Files(Vec<PathBuf>, Snapshot),
    Cluster,
    #[cfg(feature = "sandbox")]
    Fixed(Vec<Arc<Program>>),
}

impl Source {
    pub(super) async fn run(self, shared: Arc<Shared>, sink: mpsc::UnboundedSender<Definitions>) {
        match self {
            Self::Files(paths, first) => files::follow(&shared, paths, first, &sink).await,
            Self::Cluster => cluster::follow(&shared, &sink).await,
            #[cfg(feature = "sandbox")]
            Self::Fixed(programs) => {
                _ = sink.send(programs.into_iter().map(|program| (program.name.clone(), Some(program))).collect())
            }
        }
    }
}
