//! What the first shard decides for a definition. It is a stored format: see docs/stored-format.md.

use serde::{Deserialize, Serialize};

use crate::{
    engine::standing::{Accepted, FailingParent, Impact},
    model::{ShortDigest, ShortDigests},
    program,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct State {
    /// `None` if the specs are not kept, so that there is nothing to return to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stable: Option<ShortDigest>,
    /// Newest first.
    pub history: Vec<Accepted>,
    /// The rollout whose parents are being planned. It takes the place of the other one once they all are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planning: Option<Attempt>,
    /// Why that one does not begin. The other one then stays as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The names that it has been taken over from, oldest first. Of two states, the one with more is the later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lineage: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brake: Option<Brake>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Attempt {
    /// Random, so that nothing which was said of one attempt counts for a later one.
    pub id: ShortDigest,
    pub revision: ShortDigest,
    /// Of the steps that it follows.
    pub route: ShortDigest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Refusal {
    /// Of all of `spec.rollout`.
    pub policy: ShortDigest,
    pub impact: Impact,
    pub failure: Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    pub attempt: Attempt,
    /// How many shards have surveyed their parents for it.
    pub shards: u16,
    pub steps: Vec<Step>,
    /// Of all of `spec.rollout`. An edit of it gives a rollout that has failed another try.
    pub policy: ShortDigest,
    /// From 0. The one after `steps` moves all that is left.
    pub step: usize,
    /// It rises as a step is about to end, and every shard must then report again. One that has died cannot.
    #[serde(default)]
    pub roll_calls: u64,
    /// The parents that were to show that it works are gone or paused, so it needs a new plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_proof: bool,
    pub phase: Phase,
    pub impact: Impact,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Selector,
    Percent(u64),
    Approve,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Progressing,
    Halted,
    RolledBack,
    Complete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Failed {
    pub count: u64,
    pub examples: Vec<FailingParent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Brake {
    /// All of them hold. An earlier one goes once it has judged the edit that replaced it.
    pub rules: Vec<program::Brake>,
    /// The last revision whose deletes were counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged: Option<ShortDigest>,
    /// While an edit takes effect, the number of children before it. Those that it adds must not raise the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children_before: Option<u64>,
    /// When, in Unix seconds, how many objects were let go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spent: Vec<(i64, u64)>,
    /// The losses that may go. Each is stored before it does, and stays only while a parent still calls for it.
    #[serde(default, skip_serializing_if = "ShortDigests::is_empty")]
    pub granted: ShortDigests,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trip: Option<Trip>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trip {
    /// Random, so that no approval counts for a later trip.
    pub id: ShortDigest,
    /// As they were then. Neither time nor new children take the brake off.
    pub limit: u64,
    pub spent: u64,
    /// Of the revisions that the parents ran then.
    pub cause: ShortDigest,
    /// Some of the parents whose losses it has held back.
    pub losers: ShortDigests,
    pub hash: ShortDigest,
    pub waiting: u64,
    pub examples: Vec<String>,
}

impl State {
    pub fn is_newest(&self, revision: ShortDigest) -> bool {
        self.history.first().is_some_and(|newest| newest.revision == revision.to_string())
    }

    pub fn trip(&self) -> Option<&Trip> {
        self.brake.as_ref()?.trip.as_ref()
    }

    /// The rollout that is being planned, and has not been refused.
    pub fn undecided(&self) -> Option<Attempt> {
        self.planning.filter(|_| self.refusal.is_none())
    }

    /// The rollout whose revision some parents run.
    pub fn staged(&self) -> Option<&Rollout> {
        self.rollout.as_ref().filter(|rollout| matches!(rollout.phase, Phase::Progressing | Phase::Halted))
    }

    /// The revisions whose specs must not be lost.
    pub fn in_use(&self) -> impl Iterator<Item = ShortDigest> {
        let attempts = self.staged().map(|rollout| rollout.attempt).into_iter().chain(self.planning);
        self.stable.into_iter().chain(attempts.map(|attempt| attempt.revision))
    }
}

impl Rollout {
    /// The hash that the current step waits for.
    pub fn pending(&self) -> Option<ShortDigest> {
        let waits = self.phase == Phase::Progressing && self.steps.get(self.step) == Some(&Step::Approve);
        waits.then(|| ShortDigest::of(&(self.attempt.id, self.step)))
    }
}

pub fn random_id() -> ShortDigest {
    ShortDigest::of(&fastrand::u64(..))
}
