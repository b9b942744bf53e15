//! The labels of a store's objects, and its index of them. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::arrival::{Key, hash};
use crate::model::{Labels, Selector};

/// Keys and values, with a NUL after each.
#[derive(Debug, Default)]
pub struct PackedLabels(Box<str>);

impl PackedLabels {
    pub fn of(labels: &BTreeMap<String, String>) -> Self {
        Self(labels.iter().flat_map(|(key, value)| [key, "\0", value, "\0"]).collect::<String>().into())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }
}

impl Labels for PackedLabels {
    fn label(&self, key: &str) -> Option<&str> {
        self.pairs().find(|(name, _)| *name == key).map(|(_, value)| value)
    }
}

/// The objects by their values for some keys, so that a parent finds its own few without going through everyone's.
#[derive(Default)]
pub struct LabelIndex {
    keys: Vec<String>,
    objects: HashMap<u64, BTreeSet<Key>>,
}

impl LabelIndex {
    /// For the keys whose values the watch's selector leaves open.
    pub fn within(selector: &Selector) -> Self {
        let open = selector.required().filter(|(_, values)| values.is_empty());
        Self { keys: open.map(|(key, _)| key.to_owned()).collect(), objects: HashMap::new() }
    }

    fn slots(&self, labels: &PackedLabels) -> Vec<u64> {
        self.keys.iter().filter_map(|key| Some(hash((key.as_str(), labels.label(key)?)))).collect()
    }

    pub fn insert(&mut self, object: &Key, labels: &PackedLabels) {
        for slot in self.slots(labels) {
            self.objects.entry(slot).or_default().insert(object.clone());
        }
    }

    pub fn remove(&mut self, object: &Key, labels: &PackedLabels) {
        for slot in self.slots(labels) {
            if self.objects.get_mut(&slot).is_some_and(|objects| objects.remove(object) && objects.is_empty()) {
                self.objects.remove(&slot);
            }
        }
    }

    /// In order, the objects in the namespace that may match. `None` if the index cannot narrow them down.
    pub fn candidates(&self, namespace: Option<&str>, selector: &Selector) -> Option<BTreeSet<&Key>> {
        let indexed =
            selector.required().filter(|(key, values)| !values.is_empty() && self.keys.iter().any(|one| one == key));
        let terms = indexed.map(|(key, values)| {
            values.iter().filter_map(|value| self.objects.get(&hash((key, value.as_str())))).collect::<Vec<_>>()
        });
        let rarest = terms.min_by_key(|sets| sets.iter().map(|set| set.len()).sum::<usize>())?;
        let is_within = |key: &&Key| namespace.is_none() || key.namespace() == namespace;
        Some(rarest.into_iter().flat_map(|set| set.range(Key::new(namespace, "")..).take_while(is_within)).collect())
    }
}
