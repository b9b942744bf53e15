use std::{collections::BTreeSet, time::Duration};

use super::{action::Action, plan::Plan};
use crate::{
    model::ObjectRef,
    plan::{
        history::{History, Verdict},
        problem::Problem,
    },
};

/// What became of an action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// It is under way or soon will be, and its outcome is not known yet.
    Going,
    /// It turned out not to be needed.
    Unneeded,
    Failed(Problem),
    /// It is held back by a fight or a timeout, which is reported by itself.
    Slowed,
}

/// A plan in the making.
pub struct Admission<'a> {
    pub history: &'a mut History,
    pub now: Duration,
    pub plan: Plan,
    touched: BTreeSet<ObjectRef>,
}

impl<'a> Admission<'a> {
    pub fn new(history: &'a mut History, now: Duration) -> Self {
        Self { history, now, plan: Plan::default(), touched: BTreeSet::new() }
    }

    /// Adds the action, unless the history of this parent speaks against it.
    pub fn submit(&mut self, action: Action) -> Step {
        // A second write would carry a resourceVersion that the first is about to end.
        if self.touched.contains(&action.target().object) {
            return Step::Going;
        }
        match self.history.judge(action.target(), action.aim(), self.now) {
            Verdict::Go => {
                self.touched.insert(action.target().object.clone());
                self.plan.actions.push(action);
            }
            Verdict::Later => self.plan.again = true,
            Verdict::Retrying => self.plan.retrying = true,
            Verdict::Settled => return Step::Unneeded,
            Verdict::Failed(failure) => return Step::Failed(action.problem(&failure)),
            Verdict::Slowed => return Step::Slowed,
        }
        Step::Going
    }

    /// As [`Self::submit`], and reports a failure.
    pub fn send(&mut self, action: Action) -> Step {
        let step = self.submit(action);
        if let Step::Failed(problem) = &step {
            self.plan.problems.push(problem.clone());
        }
        step
    }

    /// Adds each problem whose fault is not reported yet.
    pub fn report(&mut self, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            if problem.fault.is_none() || self.plan.problems.iter().all(|known| known.fault != problem.fault) {
                self.plan.problems.push(problem);
            }
        }
    }
}
