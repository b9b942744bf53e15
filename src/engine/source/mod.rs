//! Where definitions come from. Every source sends the whole set, each time that it changes.

pub mod cluster;
mod custody;
mod files;
mod handover;
mod reconciler_crd;
mod sorter;
mod status;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use self::{
    custody::{Holder, Stance},
    reconciler_crd::crd,
};
use super::shared::Shared;
use crate::{
    cluster::tasks::caught_aside,
    definition::{Finding, Snapshot},
    model::{Digest, FieldPath, ShortDigest, names},
    program::{Catalog, Program},
};

/// By name.
pub type Definitions = BTreeMap<String, Written>;

/// A definition as it is now written.
#[derive(Clone, Default)]
pub struct Written {
    pub spec: Arc<Value>,
    /// `None` if it cannot be used.
    pub program: Option<Arc<Program>>,
    /// The spec of the last version that ran, as JSON, where the source keeps that.
    pub last_good: Option<Arc<str>>,
    /// The hash in its annotation.
    pub approval: Option<ShortDigest>,
    /// The definitions of other classes are listed too, so that one which moves is not taken for one that is removed.
    pub stance: Stance,
}

impl Written {
    pub fn digest(&self) -> Digest {
        self.program.as_ref().map_or_else(|| Digest::of(&self.spec), |program| program.digest)
    }

    /// Whether it calls for the same behaviour.
    pub fn is_like(&self, other: &Self) -> bool {
        self.program.is_some() == other.program.is_some() && self.digest() == other.digest()
    }
}

fn approval(document: &Value) -> Option<ShortDigest> {
    document["metadata"]["annotations"][names::APPROVE].as_str()?.trim().parse().ok()
}

pub(super) fn compile(name: &str, spec: &Value) -> (Option<Arc<Program>>, Vec<Finding>) {
    let document =
        json!({"apiVersion": names::API_VERSION, "kind": "Reconciler", "metadata": {"name": name}, "spec": spec});
    // A definition that ended the process would do so again at every start.
    caught_aside(|| Program::compile(&document, &Catalog::default())).unwrap_or_else(|| {
        (None, vec![Finding::error(&FieldPath::keys(&["spec"]), "the engine failed on it; please report this")])
    })
}

pub enum Source {
    /// With what they held when they were first read.
    Files(Vec<PathBuf>, Snapshot),
    Cluster,
    /// Whatever a test gives.
    #[cfg(feature = "sandbox")]
    Given(tokio::sync::watch::Receiver<Definitions>),
}

impl Source {
    pub(super) async fn run(self, shared: Arc<Shared>, sink: mpsc::UnboundedSender<Definitions>) {
        match self {
            Self::Files(paths, first) => {
                let (unsorted, mut read) = mpsc::unbounded_channel();
                let sort = async {
                    let mut sorter = sorter::Sorter::new(shared.settings.class.clone());
                    while let Some(definitions) = read.recv().await {
                        sink.send(sorter.sort(definitions)).ok();
                    }
                };
                tokio::join!(files::follow(&shared, paths, first, &unsorted), sort);
            }
            Self::Cluster => cluster::follow(&shared, &sink).await,
            #[cfg(feature = "sandbox")]
            Self::Given(mut given) => {
                while sink.send(given.borrow_and_update().clone()).is_ok() && given.changed().await.is_ok() {}
            }
        }
    }
}
