//! What recent writes for one parent came to. It keeps a plan from repeating a failure, a no-op or a fight.

use std::{collections::BTreeMap, time::Duration};

use super::{
    churn::Churn,
    write::{Aim, Lane, Target},
};
use crate::model::{Cause, Digest, Failure, FieldPath, ObjectRef, Step};

/// This many reverts within `WINDOW` are a fight, and then one is sent per `WINDOW`.
const FIGHT_AFTER: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);
/// A rival that writes five times a minute is never silent for this long.
const PEACE_AFTER: Duration = Duration::from_secs(15);

/// An object, a lane and a field manager.
type Key = (ObjectRef, Lane, String);

fn key(target: &Target, aim: &Aim) -> Key {
    (target.object.clone(), aim.lane, target.manager.clone())
}

/// Removes those of one object's records that pass the test, without going through the others.
fn forget<T>(records: &mut BTreeMap<Key, T>, object: &ObjectRef, test: impl Fn(&T) -> bool) {
    let next = ObjectRef { name: format!("{}\0", object.name), ..object.clone() };
    // `Body` is the first lane.
    let [start, end] = [object.clone(), next].map(|object| (object, Lane::Body, String::new()));
    records.extract_if(start..end, |_, record| test(record)).for_each(drop);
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
    refusals: BTreeMap<Key, Refusal>,
    settled: BTreeMap<Key, Digest>,
    fights: BTreeMap<Key, Fight>,
    churn: Option<Churn>,
    /// When a write was last held back because of the churn, and why.
    churn_slowed: Option<(Duration, String)>,
    /// A loop through other parents, which only the engine can see, and the object that it concerns.
    pub(super) wider_loop: Option<Box<(ObjectRef, String)>>,
    /// What this pass wrote.
    written: BTreeMap<Key, Digest>,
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
        self.churn.take_if(|churn| parent_changed || churn.last_delete + 2 * WINDOW < now);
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
        for (key, _) in std::mem::take(&mut self.written) {
            if let Some(fight) = self.fights.get_mut(&key).filter(|fight| !fight.echoed && complete) {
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

    /// Why the server refused this very request, unless it is time to try it again.
    pub(super) fn refusal(&self, target: &Target, aim: &Aim) -> Option<&Failure> {
        let refusal = self.refusals.get(&key(target, aim))?;
        (refusal.attempt == aim.attempt && !refusal.due).then_some(&refusal.failure)
    }

    /// Keeps a refusal that this plan acts on, though it does not ask for that request again.
    pub(super) fn keep_refusal(&mut self, target: &Target, aim: &Aim) {
        self.refusals.entry(key(target, aim)).and_modify(|refusal| refusal.wanted = true);
    }

    /// Whether the server accepted this very request in this pass.
    pub(super) fn has_accepted(&self, target: &Target, aim: &Aim) -> bool {
        self.written.get(&key(target, aim)) == Some(&aim.wanted)
    }

    /// Whether the server accepted this very request, and it is called for all the same.
    pub(super) fn has_no_effect(&self, target: &Target, aim: &Aim) -> bool {
        self.has_accepted(target, aim) || self.settled.get(&key(target, aim)) == Some(&aim.attempt)
    }

    pub(super) fn judge(&mut self, target: &Target, aim: &Aim, now: Duration) -> Verdict {
        let key = key(target, aim);
        match self.written.get(&key) {
            Some(wanted) if *wanted == aim.wanted => _ = self.settled.insert(key.clone(), aim.attempt),
            Some(_) if matches!(aim.lane, Lane::Body | Lane::Status | Lane::StatusRecord | Lane::TargetStatus) => {
                let fight = self.fights.entry(key.clone()).or_default();
                fight.echoes += usize::from(!fight.echoed);
                (fight.echoed, fight.last_write) = (true, now);
                if fight.echoes < FIGHT_AFTER {
                    return Verdict::Later;
                }
            }
            Some(_) => return Verdict::Later,
            None => {}
        }
        if self.settled.get(&key) == Some(&aim.attempt) {
            return Verdict::Settled;
        }
        if self.fights.get_mut(&key).is_some_and(|fight| fight.slows(target, aim, now)) {
            return Verdict::Slowed;
        }
        if self.slows_churn(target, aim, now) {
            return Verdict::Slowed;
        }
        if self.timed_out && !matches!(aim.lane, Lane::Status | Lane::Notice) {
            return Verdict::Slowed;
        }
        let Some(refusal) = self.refusals.get_mut(&key) else { return Verdict::Go };
        refusal.wanted = true;
        if refusal.due {
            return Verdict::Go;
        }
        if refusal.attempt != aim.attempt {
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

    /// It holds back the start of the next round, which is a create or a replacement of the same kind.
    fn slows_churn(&mut self, target: &Target, aim: &Aim, now: Duration) -> bool {
        let starts_round = aim.lane == Lane::Replace || aim.lane == Lane::Body && target.live.is_none();
        let recent = self.churn.as_ref().filter(|churn| starts_round && now < churn.last_delete + WINDOW);
        let culprit = recent.and_then(|churn| churn.culprit.as_ref()).filter(|one| one.kind == target.object.kind);
        let Some(culprit) = culprit else { return false };
        let message = format!(
            "the definition feeds on its own output: it keeps making and deleting objects such as {culprit}; that \
             happens once a minute"
        );
        self.churn_slowed = Some((now, message));
        true
    }

    /// `inputs` is a digest of what the delete rested on, besides the parent and its children.
    pub(super) fn record_delete(&mut self, object: &ObjectRef, inputs: Digest, now: Duration) {
        self.churn.get_or_insert_default().deleted(object, inputs, now, WINDOW);
    }

    pub fn record(&mut self, target: &Target, aim: &Aim, outcome: Result<(), &Failure>, now: Duration) {
        let key = key(target, aim);
        self.settled.remove(&key);
        let base = target.live.as_ref().map_or("", |live| live.resource_version());
        // A revert that lost a race still counts, or a fast rival would never be noticed.
        let lost_race = outcome.is_err_and(|failure| failure.cause == Cause::Conflict) && target.live.is_some();
        if aim.rivals.is_some() && (outcome.is_ok() || lost_race) || aim.lane == Lane::Notice && outcome.is_ok() {
            let fight = self.fights.entry(key.clone()).or_default();
            fight.reverts.retain(|at| now < *at + WINDOW);
            let same_goal = fight.wanted == aim.wanted || fight.reverts.is_empty();
            if same_goal && (base.is_empty() || fight.base != base) {
                fight.reverts.push(now);
            }
            (fight.wanted, fight.base) = (aim.wanted, base.to_owned());
        }
        if let Some(fight) = self.fights.get_mut(&key) {
            fight.wanted = aim.wanted;
            if outcome.is_ok() || fight.slowed.is_none() {
                fight.last_write = now;
            }
        }
        let previous = self.refusals.remove(&key);
        match outcome {
            Ok(()) => {
                if matches!(aim.lane, Lane::Delete | Lane::Replace) {
                    forget(&mut self.fights, &target.object, |fight| fight.echoes == 0);
                    forget(&mut self.refusals, &target.object, |_| true);
                    forget(&mut self.written, &target.object, |_| true);
                }
                if aim.lane == Lane::Delete {
                    // Wanting it back in this same pass is the definition undoing its own work.
                    self.written.insert((target.object.clone(), Lane::Body, target.manager.clone()), Digest::default());
                }
                if let Some(churn) = self.churn.as_mut().filter(|_| target.live.is_none()) {
                    churn.made(&target.object);
                }
                if aim.lane == Lane::Status {
                    self.last_status = Some(aim.wanted);
                }
                self.written.insert(key, aim.wanted);
            }
            Err(failure) => {
                let count = previous
                    .filter(|previous| {
                        std::mem::discriminant(&previous.failure.cause) == std::mem::discriminant(&failure.cause)
                    })
                    .map_or(0, |previous| previous.count);
                let refusal = Refusal {
                    attempt: aim.attempt,
                    failure: failure.clone(),
                    count: count + 1,
                    due: false,
                    wanted: true,
                };
                self.refusals.insert(key, refusal);
                self.failed = true;
            }
        }
    }

    /// The fights that are going on, by object.
    pub(super) fn contests(&self, now: Duration) -> impl Iterator<Item = (&ObjectRef, &str)> {
        let fights = self.fights.iter().filter(|((_, lane, _), _)| *lane != Lane::Notice);
        let fights = fights.filter_map(|((object, ..), fight)| Some((object, fight.slowed.as_ref()?)));
        let churn = self.churn.as_ref().and_then(|churn| churn.culprit.as_ref().zip(self.churn_slowed.as_ref()));
        let going_on = fights.chain(churn).filter(move |(_, (at, _))| now < *at + PEACE_AFTER);
        let wider = self.wider_loop.as_deref().map(|(object, message)| (object, message.as_str()));
        going_on.map(|(object, (_, message))| (object, message.as_str())).chain(wider)
    }

    pub(super) fn next_wake(&self, now: Duration) -> Option<Duration> {
        let fights = self.fights.values().map(|fight| (&fight.slowed, fight.last_write));
        let slowed = fights.chain(self.churn.as_ref().map(|churn| (&self.churn_slowed, churn.last_delete)));
        let moments = slowed.filter_map(|(slowed, last)| Some([slowed.as_ref()?.0 + PEACE_AFTER, last + WINDOW]));
        moments.flatten().filter(|moment| now < *moment).min().map(|moment| moment - now)
    }
}

impl Fight {
    fn slows(&mut self, target: &Target, aim: &Aim, now: Duration) -> bool {
        if aim.lane == Lane::Notice {
            return now < self.last_write + WINDOW;
        }
        self.reverts.retain(|at| now < *at + WINDOW);
        let is_revert = aim.rivals.is_some() && aim.wanted == self.wanted;
        let in_fight = is_revert && (self.slowed.is_some() || self.reverts.len() >= FIGHT_AFTER);
        let feeds_on_itself = self.echoes >= FIGHT_AFTER;
        if !in_fight && !feeds_on_itself {
            return false;
        }
        // Undoing its own writes also looks like a fight, but there is no rival to blame.
        self.slowed = Some((now, if feeds_on_itself { describe_echo(target) } else { describe_fight(target, aim) }));
        now < self.last_write + WINDOW
    }
}

fn describe_fight(target: &Target, aim: &Aim) -> String {
    let (object, path) = (&target.object, target.paths.first().cloned().unwrap_or_default());
    let rivals = aim.rivals.as_ref().filter(|rivals| !rivals.is_empty());
    let who =
        rivals.map_or_else(|| "another writer".to_owned(), |rivals| format!("the manager {}", rivals.join(" and ")));
    match aim.lane {
        _ if target.live.is_none() => format!("{object} keeps being deleted; it is made again once a minute"),
        Lane::Status | Lane::StatusRecord | Lane::TargetStatus => {
            format!("{who} keeps changing {path} of {object}; it is put back once a minute")
        }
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

fn describe_echo(target: &Target) -> String {
    let object = &target.object;
    let path = target.paths.first().map_or_else(|| "whether it is wanted".to_owned(), ToString::to_string);
    format!(
        "the definition feeds on its own output: each write of {object} changes {path} again; it is written once a minute"
    )
}
