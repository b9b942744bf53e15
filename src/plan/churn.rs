//! Notices a definition that keeps deleting what it has only just made, under whatever names.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{Digest, ObjectRef};

/// A loop has dozens of rounds a second. A workflow that replaces one Job by the next is far slower.
const LOOP_AFTER: usize = 20;

/// The deletes for one parent since it, or one of its inputs, last changed.
#[derive(Clone, Debug, Default)]
pub struct Churn {
    inputs: Digest,
    /// A round ends with the delete of an object that was made after the round before it.
    round: usize,
    made_in: BTreeMap<ObjectRef, usize>,
    recent_rounds: Vec<Duration>,
    pub last_delete: Duration,
    /// The object that ended the last round, once there have been too many.
    pub culprit: Option<ObjectRef>,
}

impl Churn {
    pub fn made(&mut self, object: &ObjectRef) {
        self.made_in.insert(object.clone(), self.round + 1);
    }

    pub fn deleted(&mut self, object: &ObjectRef, inputs: Digest, now: Duration, window: Duration) {
        if self.inputs != inputs {
            *self = Self { inputs, ..Self::default() };
        }
        self.last_delete = now;
        if let Some(round) = self.made_in.remove(object).filter(|round| *round > self.round) {
            self.round = round;
            self.recent_rounds.retain(|at| now < *at + window);
            self.recent_rounds.push(now);
            if self.culprit.is_some() || self.recent_rounds.len() >= LOOP_AFTER {
                self.culprit = Some(object.clone());
            }
        }
    }
}
