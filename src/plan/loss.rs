//! A removal as a rollout and the brake see it.

use crate::model::{Object, ObjectRef, ShortDigest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    Delete,
    /// The parent deletes itself, and takes its children along.
    Expiry,
    Replace,
    Withdrawal,
    HandOver,
}

/// Something that a living parent is to lose.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// The same for every step of one removal, and for no later object of the same name.
    pub key: ShortDigest,
    pub kind: LossKind,
    pub object: ObjectRef,
    pub reason: String,
    /// How many objects it counts as.
    pub weight: u64,
    /// Nothing but the brake stands in its way.
    pub is_due: bool,
}

impl Loss {
    /// `patch` is the field manager of the patch that goes, if the object itself stays.
    pub(super) fn new(kind: LossKind, live: &Object, patch: Option<&str>, reason: String) -> Self {
        let live = live.open();
        let (object, weight) = (live.reference(), u64::from(kind != LossKind::HandOver));
        Self { key: ShortDigest::of(&(&object, live.uid(), patch)), kind, object, reason, weight, is_due: false }
    }
}

/// Why a removal that is called for does not go yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    Brake,
    SchemaChanged,
    Unsoaked,
    WantedByNextRevision,
}

impl Withheld {
    pub(super) fn why(self) -> &'static str {
        match self {
            Self::Brake => "the brake has not let it go",
            Self::SchemaChanged => "the parent's revision was written for another schema of its CRD",
            Self::Unsoaked => "a rollback would need it, until this step of the rollout has soaked",
            Self::WantedByNextRevision => "the revision that is being rolled out wants it",
        }
    }
}
