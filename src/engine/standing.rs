//! How a definition stands, as people read it: in a `Reconciler`'s status, or in the state of a definition from a file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use crate::definition::Phase;

/// The keys of the state ConfigMap that `evenkeel status` reads, and that `approve` and `rollback` write.
pub const STATUS_KEY: &str = "status";
pub const APPROVE_KEY: &str = "approve";
pub const ROLLBACK_KEY: &str = "rollback";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Standing {
    /// How the parents are doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parents: Option<Parents>,
    /// For a definition without a parent, the fields and conditions that a parent's status would have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Map<String, Value>>,
    /// The versions of the spec, each named by its hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revisions: Option<Revisions>,
    /// The rollout of the newest revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// Present while the brake holds deletes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brake: Option<Brake>,
    /// The hash to give to `evenkeel approve`, or to put in the annotation `evenkeel.dev/approve`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_approval: Option<String>,
    /// What that hash approves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_change: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Parents {
    /// All the objects that the definition selects.
    pub total: u64,
    /// Those whose children are all as rendered, and ready.
    pub ready: u64,
    /// Those that wait for a child or an input.
    pub progressing: u64,
    /// Those that are stalled, or whose requests fail.
    pub failing: u64,
    /// Those that are left alone, by their annotation or by `suspend`.
    pub paused: u64,
    /// The commonest reasons why parents are not ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<CommonReason>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CommonReason {
    /// As in a parent's condition.
    pub reason: String,
    /// How many parents have it.
    pub count: u64,
    /// A few of those parents.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Revisions {
    /// What new parents get, and what a rollback returns to.
    pub stable: String,
    /// Newest first.
    pub history: Vec<Accepted>,
    /// Where the engine keeps them.
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Accepted {
    /// The hash of the spec.
    pub revision: String,
    /// When the engine first ran it, in RFC 3339.
    pub at: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    /// The revision that it brings.
    pub revision: String,
    /// Tells this rollout from another one of the same revision. A rollback by hand names it.
    pub id: String,
    /// Planning, Progressing or AwaitingApproval while it goes on, and then Complete. Refused if it would break the
    /// rendering of too many parents, and Halted or RolledBack if too many have failed.
    pub phase: Phase,
    /// The current step, from 1.
    pub step: u64,
    /// The number of steps, with the last one that moves all that is left.
    pub steps: u64,
    /// How many of the affected parents have left the stable revision.
    pub moved: u64,
    /// What the revision was planned to do, before its first write.
    #[serde(flatten)]
    pub impact: Impact,
    /// A few of the parents that ended it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<FailingParent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Impact {
    /// The parents for which the two revisions differ.
    pub affected: u64,
    /// Objects to create.
    pub created: u64,
    /// Objects to change.
    pub changed: u64,
    /// Objects to delete, and patches to withdraw.
    pub deleted: u64,
    /// The parents that render under the stable revision only.
    pub render_errors: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FailingParent {
    /// With its namespace, if it has one.
    pub name: String,
    /// Why it is not ready, in one word.
    pub reason: String,
    /// The same in full.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Brake {
    /// How many objects may go within the window.
    pub limit: u64,
    /// How many have gone within it.
    pub deleted: u64,
    /// How many wait.
    pub waiting: u64,
    /// A few of those, each with its reason.
    pub examples: Vec<String>,
}

/// The value of [`STATUS_KEY`]: what a `Reconciler`'s status would say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FileStatus {
    pub definition: String,
    /// The parents' kind.
    pub parent: String,
    pub ready: bool,
    pub stalled: bool,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub standing: Standing,
}
