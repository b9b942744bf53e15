use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::pulled::Pulled;
use crate::model::{Crd, Digest, GroupKind, Kind, KindName, Nulls, builtin};

/// The kinds that are known without a cluster: the built-in ones, and those of the CRDs at hand.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Each definition starts from a copy, so copies share it.
    crds: Arc<BTreeMap<GroupKind, Vec<Arc<Entry>>>>,
    pulled: Option<Arc<Pulled>>,
}

#[derive(Debug)]
struct Entry {
    crd: Crd,
    digest: Digest,
    /// Working a kind out goes through its whole schema.
    kinds: Mutex<BTreeMap<KindName, Option<Arc<Kind>>>>,
}

impl Entry {
    fn kind(&self, name: &KindName) -> Option<Arc<Kind>> {
        self.kinds.lock().entry(name.clone()).or_insert_with(|| self.crd.kind(name).map(Arc::new)).clone()
    }
}

impl Catalog {
    pub fn add(&mut self, written: &Value) -> Result<(), serde_json::Error> {
        let (crd, digest): (Crd, _) = (serde::Deserialize::deserialize(written)?, Digest::of(written));
        if !self.crds.get(&crd.id()).into_iter().flatten().any(|known| known.digest == digest) {
            let namesakes = Arc::make_mut(&mut self.crds).entry(crd.id()).or_default();
            namesakes.push(Arc::new(Entry { crd, digest, kinds: Mutex::default() }));
        }
        Ok(())
    }

    /// Adds a CRD in the place of any other for its kind.
    pub fn prefer(&mut self, written: &Value) -> Result<(), serde_json::Error> {
        let crd: Crd = serde::Deserialize::deserialize(written)?;
        Arc::make_mut(&mut self.crds).remove(&crd.id());
        self.add(written)
    }

    /// A cluster's schemas take the place of the built-in ones, but not of a CRD at hand.
    pub fn with_pulled(&self, pulled: Option<Arc<Pulled>>) -> Self {
        Self { pulled, ..self.clone() }
    }

    pub fn find(&self, name: &KindName) -> Option<Arc<Kind>> {
        let pulled = || self.pulled.as_ref()?.kind(name);
        match builtin::find(name) {
            Some(own) => pulled().or(Some(own)),
            None => self.crds.get(&name.id).into_iter().flatten().find_map(|entry| entry.kind(name)).or_else(pulled),
        }
    }

    /// A kind without a CRD is taken to hold anything.
    pub fn find_or_guess(&self, name: &KindName) -> Arc<Kind> {
        self.find(name).unwrap_or_else(|| Arc::new(Kind { nulls: Nulls::Anywhere, ..Kind::guessed(name) }))
    }
}
