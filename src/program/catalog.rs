use std::sync::Arc;

use serde_json::Value;

use crate::model::{Crd, Kind, KindName, builtin};

/// The kinds that are known without a cluster: the built-in ones, and those of the CRDs at hand.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    crds: Vec<Crd>,
}

impl Catalog {
    pub fn add(&mut self, crd: &Value) -> Result<(), serde_json::Error> {
        serde::Deserialize::deserialize(crd).map(|crd| self.crds.push(crd))
    }

    pub fn find(&self, name: &KindName) -> Option<Arc<Kind>> {
        builtin::find(name).or_else(|| self.crds.iter().find_map(|crd| crd.kind(name)).map(Arc::new))
    }

    pub fn find_or_guess(&self, name: &KindName) -> Arc<Kind> {
        self.find(name).unwrap_or_else(|| Arc::new(Kind::guessed(name)))
    }
}
