//! `rollout` and `brake`. Their doc comments are the text that editors and `kubectl explain` show.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// Each step adds parents to those before it, and what is left follows the last. Only affected parents count.
    #[serde(default)]
    pub steps: Vec<RolloutStep>,
    /// How long a step's parents must stay Ready. The default is `1m`.
    pub soak: Option<String>,
    /// How long a step's parents may take to become Ready. The default is `10m`.
    pub deadline: Option<String>,
    /// How many parents may fail: a number, or a percentage of those that have moved. The default is 0.
    pub max_failed: Option<Amount>,
    /// What happens when more fail. The default is `Halt`.
    pub on_failure: Option<OnFailure>,
}

/// One of `selector`, `percent` and `approve`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RolloutStep {
    /// Moves the affected parents that have these labels.
    pub selector: Option<LabelSelector>,
    /// Moves affected parents until this share of them has moved, from 1 to 100.
    pub percent: Option<i64>,
    /// Waits until someone approves the hash in `status.pendingApproval`.
    pub approve: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum OnFailure {
    /// The parents that have moved stay on the new revision, and no more follow.
    Halt,
    /// The parents that have moved return to the stable revision.
    Rollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// Every parent is being planned under both revisions.
    #[default]
    Planning,
    /// A step's parents are on their way to Ready, or soak.
    Progressing,
    /// The step waits for `status.pendingApproval`.
    AwaitingApproval,
    /// It would break the rendering of too many parents, and has not started.
    Refused,
    /// Too many parents failed. Those that have moved stay.
    Halted,
    /// Every parent is back on the stable revision.
    RolledBack,
    /// The revision is the stable one.
    Complete,
}

impl Phase {
    pub const ALL: [Self; 7] = [
        Self::Planning,
        Self::Progressing,
        Self::AwaitingApproval,
        Self::Refused,
        Self::Halted,
        Self::RolledBack,
        Self::Complete,
    ];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Brake {
    /// How many objects may go within `window`: a number, or a percentage of the definition's children.
    pub max_deletes: Amount,
    /// With a percentage: fewer deletes than this never trip the brake.
    pub at_least: Option<i64>,
    /// How long a delete counts. The default is `10m`.
    pub window: Option<String>,
}

/// A number, or a percentage such as `30%`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Amount {
    Number(i64),
    Text(String),
}
