//! The fields that a parent's templates have read of the objects of one kind. A change elsewhere cannot alter what they
//! render.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

/// A map of which more keys are read counts as read whole, so that a footprint stays small.
const MAX_KEYS: usize = 64;

type Keys<T> = BTreeMap<Box<str>, T>;

/// One place in an object. Unless it is read whole, it stands for being a map, and for these keys.
#[derive(Debug)]
pub struct Footprint(Option<Vec<(Box<str>, Footprint)>>);

impl Footprint {
    pub fn tells_apart(&self, old: &Value, new: &Value) -> bool {
        let (Some(keys), Value::Object(old), Value::Object(new)) = (&self.0, old, new) else { return old != new };
        keys.iter().any(|(key, inner)| match (old.get(&**key), new.get(&**key)) {
            (Some(old), Some(new)) => inner.tells_apart(old, new),
            (old, new) => old.is_some() != new.is_some(),
        })
    }
}

/// A footprint in the making. Its clones share it.
#[derive(Clone, Debug)]
pub struct Tracker(Arc<Mutex<Option<Keys<Tracker>>>>);

impl Default for Tracker {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Some(BTreeMap::new()))))
    }
}

impl Tracker {
    /// Gives the tracker for what is under the key, unless all of it counts as read already.
    pub fn read_key(&self, key: &str) -> Option<Self> {
        let mut keys = self.0.lock();
        if let Some(known) = keys.as_ref()?.get(key) {
            return Some(known.clone());
        }
        keys.take_if(|keys| keys.len() >= MAX_KEYS);
        Some(keys.as_mut()?.entry(key.into()).or_default().clone())
    }

    pub fn read_whole(&self) {
        *self.0.lock() = None;
    }

    pub fn footprint(&self) -> Footprint {
        let keys = self.0.lock();
        Footprint(keys.as_ref().map(|keys| keys.iter().map(|(key, inner)| (key.clone(), inner.footprint())).collect()))
    }
}
