//! The engine's latest writes, to tell their events from changes that others made.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Step, brake::Origin, lineage::Lineage};
use crate::{
    cluster::Change,
    model::{Digest, Failure, Object, ObjectRef},
};

/// Between this many writes and twice as many are kept. An event that comes later counts as a change from outside.
const GENERATION: usize = 1024;

struct Trail {
    writer: Digest,
    lineage: Lineage,
    is_create: bool,
    /// The newest version that the write accounts for. Its event may come before its answer, so until then that is any.
    version: u64,
}

/// The newer generation first.
#[derive(Default)]
pub struct Trails(Mutex<[HashMap<u64, Trail>; 2]>);

impl Trails {
    pub fn sending(&self, step: &Step, object: &ObjectRef, is_create: bool) {
        let trail = Trail { writer: step.parent, lineage: step.writing(object), is_create, version: u64::MAX };
        let [newer, older] = &mut *self.0.lock();
        if newer.len() >= GENERATION {
            std::mem::swap(newer, older);
            newer.clear();
        }
        older.remove(&Change::id_of(object));
        newer.insert(Change::id_of(object), trail);
    }

    pub fn answered(&self, object: &ObjectRef, answer: Result<Option<&Object>, &Failure>) {
        let id = Change::id_of(object);
        for generation in &mut *self.0.lock() {
            match (answer, generation.get_mut(&id)) {
                (Ok(Some(stored)), Some(trail)) => trail.version = stored.resource_version().parse().unwrap_or(0),
                (Ok(None), Some(trail)) => trail.version = Change::GONE,
                _ => _ = generation.remove(&id),
            }
        }
    }

    /// Where a change comes from, as this parent sees it. A parent's own history looks after what it does to itself.
    pub fn origin(&self, change: Change, parent: Digest) -> Option<Origin> {
        match self.find(change, |trail| (trail.writer != parent).then(|| trail.lineage.clone())) {
            Some(lineage) => lineage.map(Origin::Engine),
            None => Some(Origin::Outside),
        }
    }

    /// The parent that made the object.
    pub fn maker(&self, change: Change) -> Option<Digest> {
        self.find(change, |trail| trail.is_create.then_some(trail.writer))?
    }

    fn find<T>(&self, change: Change, read: impl FnOnce(&Trail) -> T) -> Option<T> {
        let accounts_for_it = |trail: &&Trail| match trail.version {
            Change::GONE => change.version == Change::GONE,
            version => change.version <= version,
        };
        self.0.lock().iter().find_map(|generation| generation.get(&change.object)).filter(accounts_for_it).map(read)
    }
}
