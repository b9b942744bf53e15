//! The writes that destroy nothing. Those that do are built in `remove`.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{problem::list, repair::Repair};
use crate::model::{Detail, Digest, Failure, FieldPath, Flaw, Kind, Object, ObjectRef};

/// Whose rights a request uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Engine,
    /// The definition's `serviceAccount`, if it has one.
    Definition,
}

/// Every body carries its preconditions, so none can land on a state that the plan did not see.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A server-side apply that fails if the object exists.
    Create(Object),
    /// A plain create, for an object that is never changed. It needs no right to patch.
    Post(Value),
    Apply(Object),
    /// A merge patch, nearly always of the metadata alone.
    Amend(Value),
    /// A merge patch of the status.
    Status(Value),
    /// An apply of a part of the status as it is, which changes only who owns it.
    ClaimStatus(Value),
    /// A merge patch of the status of a child or a `Patch`'s target. Unlike the parent's, it is a change like any other.
    TargetStatus(Value),
    Trial(Trial),
    Repair(Repair),
}

impl Op {
    pub fn create(mut body: Value) -> Self {
        // No stored object has this version, and an apply ignores the version when it creates.
        body["metadata"]["resourceVersion"] = json!("1");
        Self::Create(body.into())
    }

    pub fn apply(mut body: Value, live: &Object) -> Self {
        // The uid keeps the apply from creating the object again; the version keeps ignored fields current.
        body["metadata"]["uid"] = json!(live.uid());
        body["metadata"]["resourceVersion"] = json!(live.resource_version());
        Self::Apply(body.into())
    }

    pub fn amend(live: &Object, mut metadata: Value) -> Self {
        metadata["resourceVersion"] = json!(live.resource_version());
        Self::Amend(json!({"metadata": metadata}))
    }

    /// The write that takes a finalizer off, if the object has it.
    pub fn remove_finalizer(live: &Object, finalizer: &str) -> Option<Self> {
        let others = || live.finalizers().filter(|one| *one != finalizer).collect::<Value>();
        live.has_finalizer(finalizer).then(|| Self::amend(live, json!({"finalizers": others()})))
    }

    pub fn body(&self) -> &Value {
        match self {
            Self::Create(body) | Self::Apply(body) => body,
            Self::Post(body) | Self::Amend(body) | Self::Status(body) | Self::TargetStatus(body) => body,
            Self::ClaimStatus(body) | Self::Repair(Repair { body, .. }) | Self::Trial(Trial { body, .. }) => body,
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) | Self::Post(_) => "create",
            Self::Apply(_) | Self::Amend(_) | Self::Repair(_) => "update",
            Self::Status(_) | Self::ClaimStatus(_) | Self::TargetStatus(_) => "update the status of",
            Self::Trial(_) => "replace",
        }
    }

    /// kubectl's word for the result.
    pub fn past_tense(&self) -> &'static str {
        match self {
            Self::Create(_) | Self::Post(_) => "created",
            Self::Apply(_) | Self::Amend(_) | Self::Repair(_) => "configured",
            Self::Status(_) | Self::ClaimStatus(_) | Self::TargetStatus(_) => "status updated",
            Self::Trial(_) => "tried out",
        }
    }
}

/// A dry run of the create that would follow the deletion of an object of the same name.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub body: Value,
    /// The same without the node ports and addresses that the old object holds, if it asks for any.
    pub(super) without_allocations: Option<Value>,
    /// Whether it takes as much of every quota as the old object does.
    pub(super) has_same_usage: bool,
}

impl Trial {
    /// The server allocates before it validates, so after this refusal it has not looked at the rest yet.
    pub fn second_try(&self, failure: &Failure) -> Option<&Value> {
        let is_allocation = matches!(&failure.detail, Detail::Fields(fields) if fields.iter().all(|field| field.flaw == Flaw::Allocated));
        self.without_allocations.as_ref().filter(|_| is_allocation)
    }

    /// Whether only the old object stands in the way.
    pub fn passes_despite(&self, failure: &Failure) -> bool {
        failure.detail == Detail::AlreadyExists || failure.detail == Detail::QuotaFull && self.has_same_usage
    }
}

/// The object that a request goes to, and in whose name.
#[derive(Clone, Debug)]
pub struct Target {
    pub kind: Arc<Kind>,
    pub object: ObjectRef,
    pub identity: Identity,
    pub manager: String,
    /// The object as the plan saw it.
    pub live: Option<Object>,
    /// The places that the request changes.
    pub paths: Vec<FieldPath>,
}

impl Target {
    pub fn describe_paths(&self) -> String {
        list(self.paths.iter().map(ToString::to_string))
    }
}

/// The history keeps the requests for one object apart by their purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Body,
    /// What takes the place of a body that someone else's fields stand in the way of.
    Repair,
    /// The write that takes retired versions out of `managedFields`.
    Migration,
    Metadata,
    /// A change of the engine's own records that does not wait for the body.
    Upkeep,
    /// The write that gives the fields of a previous name's manager to the present one.
    Takeover,
    /// The write that removes the marks of a tool that the definition takes over from.
    Unmarking,
    /// A new hash and marker for a body that is as it was.
    Restamp,
    Status,
    /// A status write that only tells of a fight over the status.
    Notice,
    /// The record that goes before a write of a `Patch`'s status, and that write.
    StatusRecord,
    TargetStatus,
    Trial,
    Delete,
    Replace,
    /// The create that completes a replacement.
    Restore,
}

/// What the history knows a request by.
#[derive(Clone, Debug)]
pub struct Aim {
    pub(super) lane: Lane,
    /// Of the state that it aims at.
    pub(super) wanted: Digest,
    /// Of that and of what differs, so that it stays the same while nothing relevant changes.
    pub(super) attempt: Digest,
    /// Set if it undoes someone else's change: the other managers of the paths.
    pub rivals: Option<Vec<String>>,
}

impl Aim {
    pub(super) fn at(lane: Lane, wanted: Digest) -> Self {
        Self { lane, wanted, attempt: wanted, rivals: None }
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    pub target: Target,
    pub op: Op,
    pub aim: Aim,
    /// Whether it would do harm if the cached parent were out of date.
    pub(super) needs_fresh_parent: bool,
}

impl Write {
    pub(super) fn new(mut target: Target, op: Op) -> Self {
        let aim = match &op {
            Op::Amend(patch) => {
                let mut changes = patch["metadata"].as_object().cloned().unwrap_or_else(Map::new);
                changes.remove("resourceVersion");
                target.paths = changes.keys().map(|key| FieldPath::keys(&["metadata", key])).collect();
                let others = patch.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata");
                let others: Vec<_> = others.collect();
                target.paths.extend(others.iter().map(|(key, _)| FieldPath::keys(&[key])));
                Aim::at(Lane::Metadata, Digest::of(&(changes, others)))
            }
            Op::Status(_) => Aim::at(Lane::Status, Digest::default()),
            Op::ClaimStatus(body) => Aim::at(Lane::Upkeep, Digest::of(&body["status"])),
            // Its body may hold the time, which is no part of what it aims at.
            Op::TargetStatus(_) => Aim::at(Lane::TargetStatus, Digest::of(&target.describe_paths())),
            Op::Repair(_) => Aim::at(Lane::Repair, Digest::default()),
            Op::Trial(trial) => Aim::at(Lane::Trial, Digest::of(&trial.body)),
            Op::Create(_) | Op::Post(_) | Op::Apply(_) => Aim::at(Lane::Body, Digest::default()),
        };
        Self { target, op, aim, needs_fresh_parent: false }
    }

    /// `found` is what stands at the paths now.
    pub(super) fn aiming_at(mut self, wanted: Digest, paths: Vec<FieldPath>, found: &impl serde::Serialize) -> Self {
        (self.aim.wanted, self.aim.attempt, self.target.paths) = (wanted, Digest::of(&(wanted, found)), paths);
        self
    }

    /// For one of many, which must not all be in memory as trees until they are sent.
    pub(super) fn fold(&mut self) {
        self.target.live.iter_mut().for_each(Object::close);
        if let Op::Create(body) | Op::Apply(body) = &mut self.op {
            body.fold();
        }
    }

    pub(super) fn against(mut self, rivals: Option<Vec<String>>) -> Self {
        self.aim.rivals = rivals;
        self
    }

    pub(super) fn in_lane(mut self, lane: Lane) -> Self {
        self.aim.lane = lane;
        self
    }

    pub(super) fn with_fresh_parent(self, needs_fresh_parent: bool) -> Self {
        Self { needs_fresh_parent, ..self }
    }
}
