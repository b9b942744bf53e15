//! What a result lacks because loops have gone on without some items.

use std::collections::BTreeSet;

/// The keys that skipped items would have put in maps.
#[derive(Clone, Debug, Default)]
pub struct Gap {
    pub keys: BTreeSet<String>,
    /// Some of them cannot be told.
    pub has_others: bool,
}

impl Gap {
    pub fn unknown() -> Self {
        Self { keys: BTreeSet::new(), has_others: true }
    }

    pub fn add(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.has_others |= other.has_others;
    }
}
