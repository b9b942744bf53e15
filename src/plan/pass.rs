//! One pass over one parent, as a state machine without I/O.
//!
//! A driver calls [`Pass::next`], does what that says, tells the pass what came of it, and calls it again. The live
//! cluster, dry runs and objects in memory each have one.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{
    admit::{Action, Plan, Request},
    carried::Carried,
    confirmation::{Confirmation, Verdict},
    desire::Renders,
    history::History,
    observe::{Answers, Lookup, Question, Reply, World},
    remove::Method,
    secrets::Secrets,
    stages::{self, Inputs, Planned},
    subject::{Clock, Subject},
    write::{Identity, Op},
};
use crate::{
    model::{Digest, Doubt, Failure, Object, ObjectRef, Remark, Seen},
    template::Run,
};

/// The steps of templates that take a few milliseconds.
const SHORT_WORK: u64 = 20_000;

/// What is kept of a parent from one pass to the next.
#[derive(Default)]
pub struct Recall {
    carried: Carried,
    /// The objects whose cached state cannot be trusted until they are read again.
    doubts: BTreeMap<ObjectRef, Lookup>,
    /// Of the program of the last pass.
    digest: Digest,
    /// The fingerprints of the parent as the last complete pass left it, and as the last pass of any kind saw it.
    left: Option<Digest>,
    seen: Option<Digest>,
    /// Since when every plan has lacked an answer.
    pending_since: Option<Duration>,
    again: bool,
}

impl Recall {
    pub fn history(&self) -> &History {
        &self.carried.history
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backoff {
    None,
    Running,
    Ended,
}

/// How much work a plan may take before it is given up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    Short,
    Full,
}

pub enum Next {
    /// Ask the server, and give each reply to [`Pass::learn`].
    Ask(Vec<Question>),
    /// The same, for the evidence of removals. No reply may come from a request that began before now.
    Confirm(Vec<Question>),
    /// Send these, in any order, and give each outcome to [`Pass::sent`]. One that is left out is planned again.
    Send(Vec<Action>),
    /// The plan exceeds a short budget, and has changed nothing.
    TooLong,
    Done,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Rereading,
    Planning,
    Confirming,
    /// The status was stored as sent, and no template can see it.
    Finished,
}

pub struct Pass<'a> {
    subject: Subject<'a>,
    recall: &'a mut Recall,
    backoff: Backoff,
    may_retry: bool,
    phase: Phase,
    answers: Answers,
    renders: Renders<'a>,
    confirmation: Confirmation,
    pending_since: Option<Duration>,
    /// The latest, without its actions.
    plan: Option<Plan>,
    /// Those of the latest plan. The next may no longer see what its requests were made from.
    secrets: Secrets,
    /// Not masked yet.
    warnings: Vec<ServerWarning>,
}

/// What the server said beside its answer to a request. It is no failure.
pub struct ServerWarning {
    pub object: ObjectRef,
    pub text: String,
}

/// How a pass ended.
pub struct Ending {
    /// `None` if the parent could not be read.
    pub plan: Option<Plan>,
    pub parent: Seen<Object>,
}

impl Ending {
    /// The plan, if it looked at everything and the outcome of every write is in.
    pub fn complete(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|plan| !plan.pending && plan.is_settled())
    }
}

/// Of the parent, without what changes by itself.
fn fingerprint(parent: &Value) -> Digest {
    let metadata = ["uid", "labels", "annotations", "deletionTimestamp"].map(|key| &parent["metadata"][key]);
    let fields = parent.as_object().into_iter().flatten();
    let body: Vec<_> = fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")).collect();
    Digest::of(&(metadata, body))
}

impl<'a> Pass<'a> {
    pub fn new(subject: Subject<'a>, recall: &'a mut Recall, backoff: Backoff) -> Self {
        if std::mem::replace(&mut recall.digest, subject.program.digest) != subject.program.digest {
            // What failed under another revision says nothing about this one.
            (recall.carried.history, recall.left, recall.seen) = (History::default(), None, None);
            recall.carried.already_failing.clear();
        }
        Self {
            answers: Answers::new(subject.program.service_account.is_some()),
            subject,
            recall,
            backoff,
            may_retry: false,
            phase: Phase::Starting,
            renders: Renders::default(),
            confirmation: Confirmation::default(),
            pending_since: None,
            plan: None,
            secrets: Secrets::default(),
            warnings: vec![],
        }
    }

    fn parent(&self, world: &dyn World) -> Seen<Object> {
        let Subject { kind, reference, .. } = self.subject;
        self.answers.object(kind, reference, Identity::Engine).unwrap_or_else(|| world.parent(reference))
    }

    /// The latest plan, without its actions.
    pub fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref()
    }

    pub fn next(&mut self, world: &dyn World, clock: Clock, budget: Budget) -> Next {
        if self.phase == Phase::Finished {
            return Next::Done;
        }
        let Ok(parent) = self.parent(world).known() else {
            self.plan = None;
            return Next::Done;
        };
        self.subject.parent = parent.unwrap_or_else(|| Value::Null.into());
        if self.phase == Phase::Starting {
            self.phase = Phase::Rereading;
            self.may_retry = self.backoff != Backoff::Running
                || self.recall.again
                || self.recall.seen != Some(fingerprint(&self.subject.parent));
            if self.may_retry && self.recall.has_doubts() {
                return Next::Ask(self.recall.doubts.values().cloned().map(Question::Object).collect());
            }
        }
        if self.phase == Phase::Rereading {
            self.begin(clock);
        }
        self.phase = Phase::Planning;
        loop {
            let Some(Planned { mut plan, lookups, secrets }) = self.plan_within(world, clock, budget) else {
                return Next::TooLong;
            };
            self.secrets = secrets;
            if !lookups.is_empty() {
                match self.questions_for(lookups) {
                    questions if questions.is_empty() => continue,
                    questions => return Next::Ask(questions),
                }
            }
            if plan.pending && !self.subject.setup.is_dry {
                let since = *self.recall.pending_since.insert(self.pending_since.unwrap_or(clock.uptime));
                plan.wake = (since + self.subject.setup.timeout).checked_sub(clock.uptime);
                if plan.wake.is_none() {
                    self.recall.carried.history.timed_out = true;
                    continue;
                }
            }
            let actions = std::mem::take(&mut plan.actions);
            self.plan = Some(plan);
            return self.dispatch(actions);
        }
    }

    fn begin(&mut self, clock: Clock) {
        let (recall, seen) = (&mut *self.recall, Some(fingerprint(&self.subject.parent)));
        let changed = std::mem::replace(&mut recall.seen, seen) != seen;
        recall.carried.history.begin_pass(changed, self.backoff == Backoff::Ended, recall.left == seen, clock.uptime);
        self.pending_since = recall.pending_since.take();
        recall.carried.history.timed_out &= self.pending_since.is_none();
    }

    fn plan_within(&mut self, world: &dyn World, clock: Clock, budget: Budget) -> Option<Planned> {
        let run = if budget == Budget::Short { Run::with_limit(clock.now, SHORT_WORK) } else { Run::new(clock.now) };
        let before = (budget == Budget::Short).then(|| self.recall.carried.clone());
        // They hold on to the rendered objects.
        (self.plan, self.secrets) = Default::default();
        let inputs = Inputs { subject: &self.subject, world, answers: &self.answers, clock, run: &run };
        let planned = stages::plan(&inputs, &mut self.recall.carried, &mut self.renders);
        let Some(before) = before.filter(|_| run.is_spent()) else { return Some(planned) };
        self.recall.carried = before;
        // Entries that share a random var must be rendered by the same plan.
        self.renders = Renders::default();
        None
    }

    /// A read that keeps failing waits for the backoff, like a write.
    fn questions_for(&mut self, mut lookups: Vec<Lookup>) -> Vec<Question> {
        lookups.sort_by(|a, b| a.object.cmp(&b.object));
        lookups.dedup_by(|a, b| a.object == b.object);
        let must_wait = |lookup: &Lookup| !self.may_retry && self.recall.doubts.contains_key(&lookup.object);
        let (waiting, free): (Vec<_>, Vec<_>) = lookups.into_iter().partition(must_wait);
        waiting.into_iter().for_each(|lookup| self.answers.add(Reply::Object(lookup, Seen::Unknown(Doubt::Pending))));
        free.into_iter().map(Question::Object).collect()
    }

    fn dispatch(&mut self, actions: Vec<Action>) -> Next {
        let (removals, writes): (Vec<_>, Vec<_>) = actions.into_iter().partition(|action| action.removal().is_some());
        let Subject { kind, reference, setup, .. } = self.subject;
        if setup.is_dry && !(writes.is_empty() && removals.is_empty()) {
            return Next::Send([writes, removals].concat());
        }
        // Removals go by themselves, so that nothing comes between their confirmation and their sending.
        if removals.is_empty() || !writes.is_empty() {
            self.confirmation = Confirmation::default();
            let needs_fresh_parent =
                writes.iter().any(|action| matches!(action, Action::Write(write) if write.needs_fresh_parent));
            if needs_fresh_parent && self.answers.object(kind, reference, Identity::Engine).is_none() {
                let parent = Lookup { kind: kind.clone(), object: reference.clone(), identity: Identity::Engine };
                return Next::Ask(vec![Question::Object(parent)]);
            }
            return if writes.is_empty() { Next::Done } else { Next::Send(writes) };
        }
        match self.confirmation.check(removals, &self.answers) {
            Verdict::Confirmed(removals) => Next::Send(removals),
            Verdict::Ask(questions) => {
                self.phase = Phase::Confirming;
                Next::Confirm(questions)
            }
            Verdict::Unsteady => {
                self.plan.iter_mut().for_each(|plan| plan.again = true);
                Next::Done
            }
        }
    }

    pub fn learn(&mut self, reply: Reply) {
        match &reply {
            // A confirmation is asked for anew whenever it is needed.
            Reply::Object(_, Seen::Unknown(_)) if self.phase == Phase::Confirming => {}
            Reply::Object(lookup, Seen::Unknown(_)) => self.distrust(lookup.clone()),
            Reply::Object(lookup, _) => _ = self.recall.doubts.remove(&lookup.object),
            Reply::List(..) | Reply::Kind(..) => {}
        }
        self.answers.add(reply);
    }

    /// The caches may be wrong about this object, so the next pass begins by reading it.
    pub fn distrust(&mut self, mut lookup: Lookup) {
        if lookup.object == *self.subject.reference {
            lookup.identity = Identity::Engine;
        }
        self.recall.doubts.insert(lookup.object.clone(), lookup);
    }

    /// The outcome is the object as it now is, or `None` if it is gone.
    pub fn sent(&mut self, action: &Action, outcome: Result<Option<Object>, &Failure>, now: Duration) {
        let (target, carried) = (action.target(), &mut self.recall.carried);
        let is_near_secret = self.subject.program.secrecy.covers(&target.kind.id);
        let discreet = outcome.as_ref().err().filter(|_| is_near_secret).map(|failure| failure.discreet());
        let outcome = discreet.as_ref().map_or(outcome, Err);
        carried.history.record(target, action.aim(), outcome.as_ref().map(drop).map_err(|failure| *failure), now);
        if let (Some(removal), Request::Delete(_), Ok(_)) = (action.removal(), action.request(), &outcome) {
            carried.history.record_delete(&target.object, removal.evidence().inputs, now);
        }
        match (action.removal().map(|removal| removal.method()), action.request(), &outcome) {
            // Even a delete that seems to have failed may have happened.
            (Some(Method::Replace(_, held)), ..) => _ = carried.in_hand.insert(target.object.clone(), (**held).clone()),
            (_, Request::Write(Op::Trial(_)), _) => return,
            (_, Request::Write(Op::Status(patch)), Ok(Some(stored))) if !self.subject.program.reads_own_status => {
                let mut expected = self.subject.parent["status"].clone();
                json_patch::merge(&mut expected, &patch["status"]);
                self.phase = if expected == stored["status"] { Phase::Finished } else { self.phase };
            }
            _ => {}
        }
        match outcome {
            Ok(object) => self.learn(Reply::Object(target.into(), object.into())),
            Err(failure) if failure.needs_fresh_read() => self.distrust(target.into()),
            Err(_) => {}
        }
    }

    /// The warnings that came with the outcome of an action.
    pub fn warned(&mut self, action: &Action, remarks: Vec<Remark>) {
        let object = &action.target().object;
        let is_near_secret = self.subject.program.secrecy.covers(&object.kind);
        for Remark { text, without_values } in remarks {
            let text = without_values.filter(|_| is_near_secret).unwrap_or(text);
            self.warnings.push(ServerWarning { object: object.clone(), text });
        }
    }

    /// The warnings so far, fit to be shown. They must be taken before the next plan, which has other Secrets.
    pub fn take_warnings(&mut self) -> Vec<ServerWarning> {
        self.secrets.mask(self.warnings.iter_mut().map(|warning| &mut warning.text));
        std::mem::take(&mut self.warnings)
    }

    /// Has the status name a loop through other parents. If that holds back a write to a child, the parent is not ready.
    pub fn tell_of_loop(&mut self, notice: Option<(Option<ObjectRef>, String)>) {
        let named = |(object, text): (Option<_>, _)| (object.unwrap_or_else(|| self.subject.reference.clone()), text);
        self.recall.carried.history.wider_loop = notice.map(named).map(Box::new);
    }

    /// From now on only the status is written, which says so.
    pub fn time_out(&mut self) {
        self.recall.carried.history.timed_out = true;
    }

    /// Goes on as the next pass would, with all that this one has learnt. It is for drivers without a queue.
    pub fn resume(&mut self, now: Duration) {
        self.recall.carried.history.end_pass(false);
        self.recall.carried.history.begin_pass(false, true, false, now);
        self.phase = Phase::Planning;
    }

    /// Leaves the rest to another pass.
    pub fn abandon(&mut self) {
        self.plan = None;
    }

    pub fn end(self, world: &dyn World) -> Ending {
        let ending = Ending { parent: self.parent(world), plan: self.plan };
        let (recall, is_complete) = (self.recall, ending.complete().is_some());
        recall.carried.history.end_pass(is_complete);
        recall.again = ending.plan.as_ref().is_some_and(|plan| plan.again);
        if let Ok(parent) = ending.parent.clone().known()
            && ending.plan.is_some()
        {
            recall.seen = Some(fingerprint(parent.as_deref().unwrap_or(&Value::Null)));
            recall.left = if is_complete { recall.seen } else { recall.left };
        }
        ending
    }
}
