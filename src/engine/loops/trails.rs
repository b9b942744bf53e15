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
    /// The writes that led to this one.
    cause: Option<Lineage>,
    is_create: bool,
    /// The write left the object terminating, so it accounts for its end too, whoever removes the last finalizer.
    is_terminating: bool,
    /// The newest version that the write accounts for. Its event may come before its answer, so until then that is any.
    version: u64,
}

/// The newer generation first.
#[derive(Default)]
pub struct Trails(Mutex<[HashMap<u64, Trail>; 2]>);

impl Trails {
    pub fn sending(&self, step: &Step, object: &ObjectRef, is_create: bool) {
        let trail = Trail {
            writer: step.parent,
            lineage: step.writing(object),
            cause: step.cause().cloned(),
            is_create,
            is_terminating: false,
            version: u64::MAX,
        };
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
                (Ok(Some(stored)), Some(trail)) => {
                    trail.version = stored.resource_version().parse().unwrap_or(0);
                    trail.is_terminating = stored.is_terminating();
                }
                (Ok(None), Some(trail)) => trail.version = Change::GONE,
                _ => _ = generation.remove(&id),
            }
        }
    }

    /// Where a change comes from, as this parent sees it. A parent's own history looks after what it does to itself.
    pub fn origin(&self, change: Change, parent: Digest) -> Option<Origin> {
        let origin = |trail: &Trail| {
            if trail.writer != parent {
                return Some(Origin::Engine(trail.lineage.clone()));
            }
            let has_gone = trail.is_terminating && change.version == Change::GONE;
            has_gone.then(|| trail.cause.clone().map_or(Origin::Outside, Origin::Resumed))
        };
        self.find(change, origin).unwrap_or(Some(Origin::Outside))
    }

    /// The parent that made the object.
    pub fn maker(&self, change: Change) -> Option<Digest> {
        self.find(change, |trail| trail.is_create.then_some(trail.writer))?
    }

    fn find<T>(&self, change: Change, read: impl FnOnce(&Trail) -> T) -> Option<T> {
        let accounts_for_it = |trail: &&Trail| match trail.version {
            Change::GONE => change.version == Change::GONE,
            version => change.version <= version || trail.is_terminating && change.version == Change::GONE,
        };
        self.0.lock().iter().find_map(|generation| generation.get(&change.object)).filter(accounts_for_it).map(read)
    }
}
