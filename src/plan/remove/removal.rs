//! A request that cannot be taken back.

use std::{fmt, sync::Arc};

use crate::{
    model::{Digest, FieldPath, Object, ObjectRef, Propagation},
    plan::{
        carried::InHand,
        loss::{Loss, LossKind},
        observe::Evidence,
        write::{Aim, Lane, Op, Target, Write},
    },
};

/// Every reason there is for something to go. Each holds the id of the entry where there is one.
#[derive(Clone, Debug, PartialEq)]
pub enum RemovalReason {
    WhenIsFalse(String),
    DeleteWhenIsTrue(String),
    /// Its item has left the list, or now gives another name.
    ItemLeft(String),
    Renamed {
        to: ObjectRef,
    },
    EntryLeft(String),
    /// Only for a `Patch`.
    NoLongerPatched(Option<String>),
    ImmutableFieldChanged(FieldPath),
    ParentDeleted,
    /// It has stopped matching under `onUnselect: Delete`.
    ParentUnselected,
    ParentExpired,
    BeforeDeleteFinished,
}

impl fmt::Display for RemovalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WhenIsFalse(id) => write!(f, "`when` of the child {id} is false"),
            Self::DeleteWhenIsTrue(id) => write!(f, "`deleteWhen` of the child {id} is true"),
            Self::ItemLeft(id) => write!(f, "no item of the child {id} names it any more"),
            Self::Renamed { to } => write!(f, "its entry now names {to}"),
            Self::EntryLeft(id) => write!(f, "the child {id} has left the definition"),
            Self::NoLongerPatched(Some(id)) => write!(f, "the child {id} no longer patches it"),
            Self::NoLongerPatched(None) => f.write_str("the child that patched it has left the definition"),
            Self::ImmutableFieldChanged(path) => write!(f, "the template changed {path}, which is immutable"),
            Self::ParentDeleted => f.write_str("its parent is being deleted"),
            Self::ParentUnselected => f.write_str("its parent is no longer selected, and `onUnselect` is `Delete`"),
            Self::ParentExpired => f.write_str("`parent.deleteWhen` is true"),
            Self::BeforeDeleteFinished => f.write_str("every `beforeDelete` child is ready"),
        }
    }
}

/// A delete that can hit only the very object, in the very state, that the plan saw.
#[derive(Clone, Debug)]
pub struct Deletion {
    uid: String,
    resource_version: String,
    propagation: Propagation,
}

impl Deletion {
    pub(super) fn of(live: &Object, propagation: Propagation) -> Self {
        Self { uid: live.uid().to_owned(), resource_version: live.resource_version().to_owned(), propagation }
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    pub fn propagation(&self) -> Propagation {
        self.propagation
    }
}

#[derive(Clone, Debug)]
pub enum Method {
    Delete(Deletion),
    /// The object is deleted, and the one in hand is created next.
    Replace(Deletion, Box<InHand>),
    /// One step in taking a patch off.
    Withdraw(Op),
    /// The object stays, for another parent to adopt.
    HandOver(Op),
    /// A note on the parent that lets its children go.
    Unblock(Op),
}

#[derive(Clone, Debug)]
pub struct Removal {
    target: Target,
    aim: Aim,
    method: Method,
    reason: RemovalReason,
    evidence: Arc<Evidence>,
}

impl Removal {
    pub(super) fn new(target: Target, method: Method, reason: RemovalReason, evidence: Arc<Evidence>) -> Self {
        let aim = match &method {
            Method::Delete(deletion) => Aim::at(Lane::Delete, Digest::of(&deletion.uid)),
            Method::Replace(deletion, _) => Aim::at(Lane::Replace, Digest::of(&deletion.uid)),
            Method::Withdraw(op) | Method::HandOver(op) | Method::Unblock(op) => {
                Write::new(target.clone(), op.clone()).aim
            }
        };
        Self { target, aim, method, reason, evidence }
    }

    /// For a removal whose own reason only follows from a wider one.
    pub(super) fn blame(&mut self, reason: RemovalReason) {
        self.reason = reason;
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn aim(&self) -> &Aim {
        &self.aim
    }

    pub fn method(&self) -> &Method {
        &self.method
    }

    pub fn reason(&self) -> &RemovalReason {
        &self.reason
    }

    /// `None` for the cleanup of a deleted parent, which nothing withholds.
    pub fn loss(&self) -> Option<Loss> {
        let kind = match (&self.reason, &self.method) {
            (RemovalReason::ParentDeleted, _) | (_, Method::Unblock(_)) => return None,
            (RemovalReason::ParentExpired, _) => LossKind::Expiry,
            (_, Method::Delete(_)) => LossKind::Delete,
            (_, Method::Replace(..)) => LossKind::Replace,
            (_, Method::Withdraw(_)) => LossKind::Withdrawal,
            (_, Method::HandOver(_)) => LossKind::HandOver,
        };
        let patch = (kind == LossKind::Withdrawal).then_some(self.target.manager.as_str());
        Some(Loss::new(kind, self.target.live.as_ref()?, patch, self.reason.to_string()))
    }

    pub(in crate::plan) fn evidence(&self) -> &Arc<Evidence> {
        &self.evidence
    }
}
