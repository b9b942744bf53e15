use std::{collections::BTreeSet, time::Duration};

use super::{
    action::{Action, Request},
    plan::Plan,
};
use crate::{
    model::{Detail, ObjectRef},
    plan::{
        history::{History, Verdict},
        problem::Problem,
        retired,
        write::{Identity, Lane},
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
        if let Some(step) = self.migrate(&action) {
            return step;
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

    /// No write of a child may go while its `managedFields` name a retired version.
    fn migrate(&mut self, action: &Action) -> Option<Step> {
        let (target, aim) = (action.target(), action.aim());
        let is_write = matches!(action.request(), Request::Write(_)) && aim.lane != Lane::Migration;
        if !is_write || target.identity == Identity::Engine {
            return None;
        }
        let has_refused = self.history.refusal(target, aim).is_some_and(|one| one.detail == Detail::RetiredVersion);
        let live = target.live.as_ref().filter(|live| retired::is_stale(&target.kind, live, has_refused))?;
        let migration = retired::migration(target.clone(), live);
        Some(self.submit(Action::Write(migration))).filter(|step| *step != Step::Unneeded)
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
