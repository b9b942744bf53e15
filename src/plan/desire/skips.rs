//! The items that loops have gone on without, and what was worked out without them.
//!
//! Such a result is enough to make things from, but not to call anything unwanted.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
};

use serde_json::Value;

use crate::{
    model::names,
    plan::observe::Observer,
    template::{Fault, Origin},
};

/// Those of one plan.
#[derive(Default)]
pub struct Skips {
    unreported: RefCell<Vec<Fault>>,
    /// The keys that the skipped items would have put in maps.
    keys: RefCell<BTreeSet<String>>,
    is_watched: Cell<bool>,
    /// The first that the work which is being watched has met.
    met: RefCell<Option<Fault>>,
}

impl Skips {
    pub(super) fn add(&self, observer: &Observer<'_>, fault: Fault, keys: Vec<String>) {
        self.meet(observer, &fault);
        self.unreported.borrow_mut().push(fault);
        self.keys.borrow_mut().extend(keys.into_iter().filter(|key| !key.starts_with(names::PREFIX)));
    }

    /// Notes that the work in progress rests on a skipped item. If nobody watches for that, nothing is removed at all.
    pub(super) fn meet(&self, observer: &Observer<'_>, fault: &Fault) {
        if self.is_watched.get() {
            self.met.borrow_mut().get_or_insert_with(|| fault.clone());
        } else {
            let (path, detail) = ("a skipped item".to_owned(), Some(fault.to_string()));
            observer.doubt(Fault::Missing { path, origin: Origin::Elsewhere, detail });
        }
    }

    /// With the first skipped item that the result rests on. It is the caller's to act on that.
    pub(super) fn watch<T>(&self, work: impl FnOnce() -> T) -> (T, Option<Fault>) {
        let (was_watched, outer) = (self.is_watched.replace(true), self.met.take());
        let result = work();
        self.is_watched.set(was_watched);
        (result, self.met.replace(outer))
    }

    pub fn take_unreported(&self) -> Vec<Fault> {
        self.unreported.take()
    }

    /// Puts back the keys that skipped items gave when `applied` was written. No item of a list can be told again.
    pub(super) fn keep_keys(&self, applied: &Value, body: &mut Value) {
        let keys = self.keys.borrow();
        for (field, earlier) in applied.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata") {
            keep_key(&keys, field, earlier, body);
        }
        for map in ["labels", "annotations"] {
            applied["metadata"].get(map).inspect(|earlier| keep_key(&keys, map, earlier, &mut body["metadata"]));
        }
    }
}

fn keep_key(skipped: &BTreeSet<String>, key: &str, earlier: &Value, map: &mut Value) {
    let Some(map) = map.as_object_mut() else { return };
    if !map.contains_key(key) && skipped.contains(key) {
        map.insert(key.to_owned(), earlier.clone());
    } else if let Some(earlier) = earlier.as_object() {
        // An empty map of labels is not rendered at all.
        let (was_rendered, inner) = (map.contains_key(key), map.entry(key).or_insert_with(|| serde_json::json!({})));
        earlier.iter().for_each(|(key, earlier)| keep_key(skipped, key, earlier, inner));
        if !was_rendered && inner.as_object().is_some_and(|inner| inner.is_empty()) {
            map.remove(key);
        }
    }
}
