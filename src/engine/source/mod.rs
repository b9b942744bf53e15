//! Where definitions come from. Every source sends the whole set, each time that it changes.

mod caution;
pub mod cluster;
mod crds;
mod custody;
mod files;
mod handover;
mod hold;
pub mod libraries;
mod mirror;
mod sorter;
mod status;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use self::{
    caution::{adds_before_delete, with_caution_of},
    crds::crds,
    custody::{Holder, Stance},
};
use super::shared::Shared;
use crate::{
    cluster::tasks::caught_aside,
    definition::{Finding, Snapshot, Texts},
    model::{Digest, FieldPath, ShortDigest, names},
    program::{Catalog, Libraries, Program},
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
    /// A report on a spec that could not run must not pass for one on the same spec once it can.
    pub fn digest(&self) -> Digest {
        self.program.as_ref().map_or_else(|| Digest::of(&("unusable", &self.spec)), |program| program.digest)
    }

    /// Whether it calls for the same behaviour.
    pub fn is_like(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

fn approval(document: &Value) -> Option<ShortDigest> {
    document["metadata"]["annotations"][names::APPROVE].as_str()?.trim().parse().ok()
}

/// For a stored spec, which is linked already.
pub(super) fn compile(name: &str, spec: &Value) -> Option<Arc<Program>> {
    link(name, spec, &Libraries::default()).1
}

/// The linked spec, and its program unless one of the findings is an error.
fn link(name: &str, spec: &Value, libraries: &Libraries) -> (Value, Option<Arc<Program>>, Vec<Finding>) {
    let document =
        json!({"apiVersion": names::API_VERSION, "kind": "Reconciler", "metadata": {"name": name}, "spec": spec});
    // A definition that ended the process would do so again at every start.
    match caught_aside(|| Program::build(&document, libraries, &Texts::default(), &Catalog::default())) {
        Some(mut built) => (built.document["spec"].take(), built.program.take(), built.plain_findings()),
        None => {
            let finding = Finding::error(&FieldPath::keys(&["spec"]), "the engine failed on it; please report this");
            (spec.clone(), None, vec![finding])
        }
    }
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
