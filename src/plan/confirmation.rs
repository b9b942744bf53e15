//! Decides when the evidence for some removals counts as confirmed.
//!
//! Several reads are never one moment. But if each gives the same as it did before the first of them began, there was
//! a moment at which all of that held together.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    admit::Action,
    observe::{Answers, Evidence, Question},
};
use crate::model::ObjectRef;

/// Evidence that never holds still, such as a list of busy Pods, must not keep a child for ever. So a removal also
/// goes once this many readings in a row have each led to it.
const READINGS: usize = 3;

struct Reading {
    evidence: Vec<Arc<Evidence>>,
    /// The turn of its first reply.
    since: usize,
    count: usize,
    /// The objects that every plan since the last write has wanted removed.
    standing: BTreeSet<ObjectRef>,
}

#[derive(Default)]
pub struct Confirmation(Option<Reading>);

pub enum Verdict {
    Confirmed(Vec<Action>),
    Ask(Vec<Question>),
    /// Each reading leads to other removals than the last.
    Unsteady,
}

impl Confirmation {
    pub fn check(&mut self, mut removals: Vec<Action>, answers: &Answers) -> Verdict {
        let mut evidence: Vec<_> =
            removals.iter().filter_map(|action| Some(action.removal()?.evidence().clone())).collect();
        evidence.dedup_by(|one, other| Arc::ptr_eq(one, other));
        let questions: Vec<_> = evidence.iter().flat_map(|evidence| evidence.questions()).collect();
        let mut standing: BTreeSet<_> = removals.iter().map(|action| action.target().object.clone()).collect();
        let mut count = 1;
        if let Some(last) = self.0.take() {
            let is_answered = questions.iter().all(|question| answers.has_answered(question, last.since));
            if is_answered && last.evidence == evidence {
                return Verdict::Confirmed(removals);
            }
            standing.retain(|object| last.standing.contains(object));
            if last.count >= READINGS {
                removals.retain(|action| is_answered && standing.contains(&action.target().object));
                return if removals.is_empty() { Verdict::Unsteady } else { Verdict::Confirmed(removals) };
            }
            count += last.count;
        }
        self.0 = Some(Reading { evidence, since: answers.turn(), count, standing });
        Verdict::Ask(questions)
    }
}
