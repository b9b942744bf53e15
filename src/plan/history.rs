//! What recent writes for one parent came to. It keeps a plan from repeating a failure, a no-op or a fight.
//! Nothing here is needed for correctness, so it lives in memory only.

use std::{collections::BTreeMap, time::Duration};

use super::{Action, Op};
use crate::model::{Cause, Digest, Failure, FieldPath, ObjectRef, Step};

/// This many reverts within `WINDOW` are a fight, and then one is sent per `WINDOW`.
const FIGHT_AFTER: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);
/// A rival that writes five times a minute is never silent for this long.
const PEACE_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Body,
    Metadata,
    Status,
    Notice,
    Delete,
    Replace,
}

type Target = (ObjectRef, Lane, String);

fn target(action: &Action) -> Target {
    let lane = match action.op {
        Op::Create(_) | Op::Apply(_) => Lane::Body,
        Op::Amend(_) => Lane::Metadata,
        Op::Status(_) if action.is_notice => Lane::Notice,
        Op::Status(_) => Lane::Status,
        Op::Delete { .. } => Lane::Delete,
        Op::Replace { .. } => Lane::Replace,
    };
    (action.object.clone(), lane, action.manager.clone())
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Go,
    /// The server's answer showed that this write changes nothing.
    Settled,
    /// In the next pass.
    Later,
    /// It failed in an ordinary way, and waits for its backoff.
    Retrying,
    Failed(Failure),
    Slowed,
}

#[derive(Clone, Debug)]
struct Refusal {
    attempt: Digest,
    failure: Failure,
    count: u32,
    due: bool,
    /// Whether a plan of this pass still wanted the write.
    wanted: bool,
}

#[derive(Clone, Debug, Default)]
struct Fight {
    wanted: Digest,
    reverts: Vec<Duration>,
    /// The version that the last revert was based on. A retry against the same one is the same revert.
    base: String,
    last_write: Duration,
    /// How many passes in a row the write called for another.
    echoes: usize,
    echoed: bool,
    /// When a write was last held back, and why.
    slowed: Option<(Duration, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    refusals: BTreeMap<Target, Refusal>,
    settled: BTreeMap<Target, Digest>,
    fights: BTreeMap<Target, Fight>,
    /// What this pass wrote.
    written: BTreeMap<Target, Digest>,
    last_status: Option<Digest>,
    /// The parent is as the last pass left it, so a child that is missing now was deleted by someone.
    undisturbed: bool,
    failed: bool,
    /// The pass ran out of time.
    pub timed_out: bool,
}

impl History {
    /// `due` lets failed writes be tried again. A change of the parent does that too, and is never delayed.
    pub fn begin_pass(&mut self, parent_changed: bool, due: bool, undisturbed: bool, now: Duration) {
        (self.undisturbed, self.failed) = (undisturbed, false);
        self.timed_out &= !(due || parent_changed);
        for refusal in self.refusals.values_mut() {
            (refusal.due, refusal.wanted) = (refusal.due || due || parent_changed, false);
        }
        self.fights.retain(|_, fight| {
            fight.echoes = if parent_changed { 0 } else { fight.echoes };
            fight.echoed = false;
            now < fight.last_write.max(fight.slowed.as_ref().map_or(Duration::ZERO, |(at, _)| *at))
                + WINDOW
                + PEACE_AFTER
        });
    }

    /// `complete` is whether the last plan looked at everything.
    pub fn end_pass(&mut self, complete: bool) {
        for (target, _) in std::mem::take(&mut self.written) {
            if let Some(fight) = self.fights.get_mut(&target).filter(|fight| !fight.echoed && complete) {
                fight.echoes = 0;
            }
        }
        self.refusals.retain(|_, refusal| refusal.wanted || !complete);
    }

    /// The failures that are still to be retried.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.refusals.values().map(|refusal| &refusal.failure)
    }

    pub fn failed_in_this_pass(&self) -> bool {
        self.failed
    }

    pub(super) fn is_undisturbed(&self) -> bool {
        self.undisturbed
    }

    pub(super) fn repeats_status(&self, wanted: Digest) -> bool {
        self.last_status == Some(wanted)
    }

    /// Why the same write failed last time. The refusal is kept for as long as this is asked.
    pub(super) fn refusal(&mut self, action: &Action) -> Option<Failure> {
        let refusal = self.refusals.get_mut(&target(action)).filter(|refusal| refusal.attempt == action.attempt)?;
        refusal.wanted = true;
        Some(refusal.failure.clone())
    }

    pub(super) fn judge(&mut self, action: &Action, now: Duration) -> Verdict {
        let target = target(action);
        match self.written.get(&target) {
            Some(wanted) if *wanted == action.wanted => _ = self.settled.insert(target.clone(), action.attempt),
            Some(_) if matches!(target.1, Lane::Body | Lane::Status) => {
                let fight = self.fights.entry(target.clone()).or_default();
                fight.echoes += usize::from(!fight.echoed);
                (fight.echoed, fight.last_write) = (true, now);
                if fight.echoes < FIGHT_AFTER {
                    return Verdict::Later;
                }
            }
            Some(_) => return Verdict::Later,
            None => {}
        }
        if self.settled.get(&target) == Some(&action.attempt) {
            return Verdict::Settled;
        }
        if self.fights.get_mut(&target).is_some_and(|fight| fight.slows(action, now)) {
            return Verdict::Slowed;
        }
        if self.timed_out && !matches!(target.1, Lane::Status | Lane::Notice) {
            return Verdict::Slowed;
        }
        let Some(refusal) = self.refusals.get_mut(&target) else { return Verdict::Go };
        refusal.wanted = true;
        if refusal.due {
            return Verdict::Go;
        }
        if refusal.attempt != action.attempt {
            // Something that the write depends on changed. A doubtful object is read again first, in a new pass.
            refusal.due = true;
            return if refusal.failure.needs_fresh_read() { Verdict::Later } else { Verdict::Go };
        }
        let quiet_tries = match refusal.failure.cause {
            Cause::Conflict | Cause::NotFound => 10,
            // It may have committed, so the first one is only a reason to look.
            Cause::Uncertain => 1,
            Cause::Throttled(_) => 5,
            _ => 0,
        };
        if refusal.count <= quiet_tries { Verdict::Retrying } else { Verdict::Failed(refusal.failure.clone()) }
    }

    pub fn record(&mut self, action: &Action, outcome: Result<(), &Failure>, now: Duration) {
        let target = target(action);
        self.settled.remove(&target);
        let base = action.live.as_ref().map_or("", |live| live.resource_version());
        // A revert that lost a race still counts, or a fast rival would never be noticed.
        let lost_race = outcome.is_err_and(|failure| failure.cause == Cause::Conflict) && action.live.is_some();
        if action.rivals.is_some() && (outcome.is_ok() || lost_race) || action.is_notice && outcome.is_ok() {
            let fight = self.fights.entry(target.clone()).or_default();
            fight.reverts.retain(|at| now < *at + WINDOW);
            let same_goal = fight.wanted == action.wanted || fight.reverts.is_empty();
            if same_goal && (base.is_empty() || fight.base != base) {
                fight.reverts.push(now);
            }
            (fight.wanted, fight.base) = (action.wanted, base.to_owned());
        }
        if let Some(fight) = self.fights.get_mut(&target) {
            fight.wanted = action.wanted;
            if outcome.is_ok() || fight.slowed.is_none() {
                fight.last_write = now;
            }
        }
        let previous = self.refusals.remove(&target);
        match outcome {
            Ok(()) => {
                if action.op.deletes() {
                    self.fights.retain(|(object, ..), fight| *object != action.object || fight.echoes > 0);
                    self.refusals.retain(|(object, ..), _| *object != action.object);
                    self.written.retain(|(object, ..), _| *object != action.object);
                }
                if target.1 == Lane::Delete {
                    // Wanting it back in this same pass is the definition undoing its own work.
                    self.written.insert((action.object.clone(), Lane::Body, action.manager.clone()), Digest::default());
                }
                if target.1 == Lane::Status {
                    self.last_status = Some(action.wanted);
                }
                self.written.insert(target, action.wanted);
            }
            Err(failure) => {
                let count = previous
                    .filter(|previous| {
                        std::mem::discriminant(&previous.failure.cause) == std::mem::discriminant(&failure.cause)
                    })
                    .map_or(0, |previous| previous.count);
                let refusal = Refusal {
                    attempt: action.attempt,
                    failure: failure.clone(),
                    count: count + 1,
                    due: false,
                    wanted: true,
                };
                self.refusals.insert(target, refusal);
                self.failed = true;
            }
        }
    }

    /// The fights that are going on, by object.
    pub(super) fn contests(&self, now: Duration) -> impl Iterator<Item = (&ObjectRef, &str)> {
        self.fights.iter().filter(|((_, lane, _), _)| *lane != Lane::Notice).filter_map(move |((object, ..), fight)| {
            let (at, message) = fight.slowed.as_ref()?;
            (now < *at + PEACE_AFTER).then_some((object, message.as_str()))
        })
    }

    pub(super) fn next_wake(&self, now: Duration) -> Option<Duration> {
        let moments = self
            .fights
            .values()
            .filter_map(|fight| Some([fight.slowed.as_ref()?.0 + PEACE_AFTER, fight.last_write + WINDOW]));
        moments.flatten().filter(|moment| now < *moment).min().map(|moment| moment - now)
    }
}

impl Fight {
    fn slows(&mut self, action: &Action, now: Duration) -> bool {
        if action.is_notice {
            return now < self.last_write + WINDOW;
        }
        self.reverts.retain(|at| now < *at + WINDOW);
        let is_revert = action.rivals.is_some() && action.wanted == self.wanted;
        let in_fight = is_revert && (self.slowed.is_some() || self.reverts.len() >= FIGHT_AFTER);
        let feeds_on_itself = self.echoes >= FIGHT_AFTER;
        if !in_fight && !feeds_on_itself {
            return false;
        }
        // Undoing its own writes also looks like a fight, but there is no rival to blame.
        self.slowed = Some((now, if feeds_on_itself { describe_echo(action) } else { describe_fight(action) }));
        now < self.last_write + WINDOW
    }
}

fn describe_fight(action: &Action) -> String {
    let (object, path) = (&action.object, action.paths.first().cloned().unwrap_or_default());
    let rivals = action.rivals.as_ref().filter(|rivals| !rivals.is_empty());
    let who =
        rivals.map_or_else(|| "another writer".to_owned(), |rivals| format!("the manager {}", rivals.join(" and ")));
    match action.op {
        Op::Create(_) => format!("{object} keeps being deleted; it is made again once a minute"),
        Op::Status(_) => format!("{who} keeps changing {path} of {object}; it is put back once a minute"),
        _ => {
            let wildcard = |step: &Step| if let Step::Index(_) = step { Step::from("*") } else { step.clone() };
            let line =
                FieldPath([Step::from("_")].into_iter().chain(path.0.iter().map(wildcard)).collect()).to_string();
            let line = line[1..].replace("['*']", "[*]");
            format!(
                "{who} keeps changing {path} of {object}; it is put back once a minute. To leave it to them, add to the child: ignore: [\"${line}\"]"
            )
        }
    }
}

fn describe_echo(action: &Action) -> String {
    let object = &action.object;
    let path = action.paths.first().map_or_else(|| "whether it is wanted".to_owned(), ToString::to_string);
    format!(
        "the definition feeds on its own output: each write of {object} changes {path} again; it is written once a minute"
    )
}
