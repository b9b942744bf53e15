//! A rollout's decisions. No I/O.

use std::{
    cmp::Ordering::{Equal, Greater, Less},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    state::{Attempt, Failed, Phase, Refusal, Rollout, State, Step, random_id},
    tally::{Progress, fill_up},
    waves::Survey,
};
use crate::{
    definition::OnFailure,
    engine::{lineup::Waves, standing::Impact},
    model::ShortDigest,
    program::{self, RolloutStep},
};

pub fn route_of(policy: &program::Rollout) -> ShortDigest {
    let selectors = policy.steps.iter().map(|step| match step {
        RolloutStep::Selector(selector) => selector.to_string(),
        RolloutStep::Percent(_) | RolloutStep::Approve => String::new(),
    });
    ShortDigest::of(&Vec::from_iter(steps_of(policy).into_iter().zip(selectors)))
}

fn steps_of(policy: &program::Rollout) -> Vec<Step> {
    let stored = |step: &RolloutStep| match step {
        RolloutStep::Selector(_) => Step::Selector,
        RolloutStep::Percent(percent) => Step::Percent(*percent),
        RolloutStep::Approve => Step::Approve,
    };
    policy.steps.iter().map(stored).collect()
}

fn digest_of(policy: &program::Rollout) -> ShortDigest {
    ShortDigest::of(&(route_of(policy), policy.soak, policy.deadline, policy.max_failed, policy.on_failure))
}

/// What the first shard has seen of the current step. It is not stored: after a restart nobody can say that the parents
/// stayed ready, so the soak and the deadline begin again.
#[derive(Default)]
pub struct Stopwatch {
    of: Option<(ShortDigest, usize)>,
    began: Timestamp,
    ready_since: Option<Timestamp>,
    /// When it was last looked at, no parent was late.
    was_excused: bool,
    /// Another approval may take the place of this step's before the step ends.
    is_approved: bool,
    has_called_roll: bool,
}

pub struct Facts<'a> {
    pub policy: &'a program::Rollout,
    pub waves: &'a Waves,
    pub progress: &'a Progress,
    pub now: Timestamp,
    /// The brake holds something back, or has losses that it has not judged yet.
    pub is_braked: bool,
    pub is_sharded: bool,
    pub is_approved: &'a dyn Fn(ShortDigest) -> bool,
}

impl Rollout {
    fn new(attempt: Attempt, policy: &program::Rollout) -> Self {
        Self {
            attempt,
            shards: 0,
            steps: steps_of(policy),
            policy: digest_of(policy),
            step: 0,
            roll_calls: 0,
            lacks_proof: false,
            phase: Phase::Progressing,
            impact: Impact::default(),
            failure: None,
        }
    }
}

impl State {
    /// Takes note of the newest revision. Without a policy it is the stable one at once.
    pub fn aim_at(&mut self, revision: ShortDigest, policy: Option<&program::Rollout>) {
        let Some(policy) = policy.filter(|_| self.stable.is_some_and(|stable| stable != revision)) else {
            self.rollout
                .take_if(|it| it.phase != Phase::Complete || it.attempt.revision != revision || policy.is_none());
            (self.stable, self.planning, self.refusal) = (Some(revision), None, None);
            return;
        };
        let is_wanted = |attempt: &Attempt| (attempt.revision, attempt.route) == (revision, route_of(policy));
        let is_outdated = self.refusal.as_ref().is_some_and(|refusal| refusal.policy != digest_of(policy));
        self.planning =
            match self.rollout.as_mut().filter(|rollout| is_wanted(&rollout.attempt) && !rollout.lacks_proof) {
                Some(rollout) if rollout.policy == digest_of(policy) => None,
                Some(rollout) if matches!(rollout.phase, Phase::Progressing | Phase::Halted) => {
                    (rollout.policy, rollout.phase, rollout.failure) = (digest_of(policy), Phase::Progressing, None);
                    None
                }
                _ if self.planning.as_ref().is_some_and(is_wanted) && !is_outdated => return,
                _ => Some(Attempt { id: random_id(), revision, route: route_of(policy) }),
            };
        self.refusal = None;
    }

    /// Begins the rollout that was being planned, given the survey of every shard.
    pub fn begin(&mut self, policy: &program::Rollout, surveys: &[Survey]) {
        let Some(attempt) = self.undecided() else { return };
        let (mut impact, mut failed) = (Impact::default(), Failed { count: 0, examples: vec![] });
        for survey in surveys {
            impact.affected += survey.impact.affected;
            impact.created += survey.impact.created;
            impact.changed += survey.impact.changed;
            impact.deleted += survey.impact.deleted;
            impact.render_errors += survey.impact.render_errors;
            failed.count += survey.broken;
            fill_up(&mut failed.examples, survey.examples.iter().cloned());
        }
        let working = surveys.iter().flat_map(|survey| &survey.groups).filter(|group| group.were_ready);
        let working = working.map(|group| group.parents.0.len() as u64).sum();
        if policy.max_failed.of(working) < failed.count {
            self.refusal = Some(Refusal { policy: digest_of(policy), impact, failure: failed });
            return;
        }
        self.planning = None;
        self.rollout = Some(Rollout { shards: surveys.len() as u16, impact, ..Rollout::new(attempt, policy) });
        if impact.affected == 0 {
            self.complete();
        }
    }

    fn complete(&mut self) {
        if let Some(rollout) = &mut self.rollout {
            (rollout.phase, rollout.step) = (Phase::Complete, rollout.steps.len());
            self.stable = Some(rollout.attempt.revision);
        }
    }

    /// Ends the rollout that has this id, also if it has not begun.
    pub fn roll_back(&mut self, id: ShortDigest, policy: &program::Rollout) {
        if self.planning.is_some_and(|attempt| attempt.id == id)
            && let Some(attempt) = self.planning.take()
        {
            (self.rollout, self.refusal) =
                (Some(Rollout { phase: Phase::RolledBack, ..Rollout::new(attempt, policy) }), None);
        }
        if self.staged().is_some_and(|rollout| rollout.attempt.id == id) {
            self.rollout
                .iter_mut()
                .for_each(|rollout| (rollout.phase, rollout.lacks_proof) = (Phase::RolledBack, false));
        }
    }

    /// Ends the step if it has soaked or failed. Otherwise it returns how long it is until time alone may do that.
    pub fn judge_step(&mut self, facts: &Facts<'_>, watch: &mut Stopwatch) -> Option<Duration> {
        let Facts { policy, waves, progress, now, .. } = *facts;
        let rollout = self.rollout.as_mut().filter(|rollout| rollout.phase == Phase::Progressing)?;
        let (step, pending) = (rollout.step, rollout.pending());
        let current = Some((rollout.attempt.id, step));
        if watch.of != current {
            *watch = Stopwatch { of: current, began: now, ..Stopwatch::default() };
        }
        watch.is_approved |= pending.is_some_and(facts.is_approved);
        // A person may take days, and a parent that waits for the brake cannot be ready. The deadline counts from then.
        let late = progress.unready.saturating_sub(progress.braked);
        let is_excused = late == 0 && (pending.is_some() || progress.braked > 0);
        if std::mem::replace(&mut watch.was_excused, is_excused) || is_excused {
            watch.began = now;
        }
        let since = |moment: Timestamp| Duration::try_from(now.duration_since(moment)).unwrap_or_default();
        let until_deadline = policy.deadline.saturating_sub(since(watch.began));
        let failed = if until_deadline.is_zero() { late } else { progress.stalled };
        if policy.max_failed.of(progress.watched) < failed {
            rollout.failure = Some(Failed { count: failed, examples: progress.examples.clone() });
            rollout.phase = if policy.on_failure == OnFailure::Halt { Phase::Halted } else { Phase::RolledBack };
            *watch = Stopwatch::default();
            return None;
        }
        if failed < progress.unready {
            (watch.ready_since, watch.has_called_roll) = (None, false);
            return Some(until_deadline).filter(|wait| !is_excused && !wait.is_zero());
        }
        // Once a step has soaked, the revision itself may have deleted its parents, so no more are offered to it.
        let has_ready = |order| waves.members.values().any(|one| one.was_ready && one.wave.cmp(&step) == order);
        rollout.lacks_proof = progress.watched == 0 && [Less, Equal, Greater].map(has_ready) == [false, true, true];
        let until_soaked = policy.soak.saturating_sub(since(*watch.ready_since.get_or_insert(now)));
        let has_news = progress.has_more_at_stake || waves.members.values().any(|member| member.wave == step);
        let is_last = step == rollout.steps.len();
        // While the rollout is open, a revert takes effect at once. So it stays open while the brake holds anything.
        if rollout.lacks_proof || pending.is_some() && !watch.is_approved || is_last && facts.is_braked {
            return None;
        } else if has_news && !until_soaked.is_zero() {
            return Some(until_soaked);
        } else if facts.is_sharded && !std::mem::replace(&mut watch.has_called_roll, true) {
            rollout.roll_calls += 1;
        } else if is_last {
            self.complete();
        } else {
            rollout.step += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests;
