//! What the caches tell the engine.

use super::arrival::{Key, hash};
use crate::model::{Digest, GroupKind, Object, ObjectRef};

/// One version of one object, by which an event can be traced to the write behind it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub object: u64,
    pub version: u64,
}

impl Change {
    /// The version of an object that has left a watch. No real one is as high.
    pub const GONE: u64 = u64::MAX - 1;

    pub(super) fn new(kind: &GroupKind, key: &Key, version: u64) -> Self {
        Self { object: hash((kind, key.namespace(), key.name())), version }
    }

    pub fn id_of(object: &ObjectRef) -> u64 {
        hash((&object.kind, object.namespace.as_deref(), object.name.as_str()))
    }
}

/// Tells that something changed for a reader. It carries no state: the reader looks for itself.
///
/// `urgent` is false for one of many that a single change or a relist wakes.
#[derive(Clone, Debug, PartialEq)]
pub enum Wake {
    /// What the reader waited for, such as a list or a kind, has come or failed.
    Reader { id: Digest, urgent: bool },
    /// An object that the reader read has changed.
    Changed { id: Digest, urgent: bool, change: Change },
    /// For a reader of every object of a watch.
    Object { reader: Digest, key: Key, urgent: bool, writer: Option<Digest>, change: Change },
    /// A child that is being deleted waits for the engine's finalizer. Its parent may be gone.
    Held(Object),
}

pub type Waker = tokio::sync::mpsc::UnboundedSender<Wake>;
