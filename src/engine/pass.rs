//! One pass over one parent: read, plan, write, and plan again with the answers, until nothing is left.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    Shared,
    active::Active,
    metrics,
    perform::perform,
    report::{state_of, tell},
    retry, threads,
    view::{Interests, Need, View},
};
use crate::{
    model::{Cause, Digest, Doubt, Failure, Object, ObjectRef},
    plan::{self, Action, ChildState, History, Identity, Op, Plan, Subject},
};

/// How many requests one parent has in flight.
const PARALLEL: usize = 4;
/// So many requests do not take long one by one.
const FEW: usize = 8;

/// What is kept of a parent between passes.
#[derive(Default)]
pub struct Parent {
    history: History,
    pub interests: Interests,
    /// The objects whose cached state cannot be trusted until they are read again.
    doubts: BTreeMap<ObjectRef, Need>,
    program: Digest,
    /// Of the parent as the last complete pass left it, without what changes by itself.
    fingerprint: Option<Digest>,
    /// Of the parent as the last pass of any kind saw it.
    seen: Option<Digest>,
    failures: u32,
    read_failures: u32,
    /// Since when every plan has lacked an answer.
    pending_since: Option<Instant>,
    retry_at: Option<Instant>,
    /// Of what was last logged.
    told: Digest,
    /// Its last plan was, so the next is not tried on the engine's thread.
    is_long: bool,
    again: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub again: bool,
    pub timer: Option<Instant>,
    pub retry: Option<Instant>,
    /// The server asked for a pause.
    pub throttled: Option<Duration>,
    /// There is nothing left to keep.
    pub gone: bool,
    /// The parent's state for the metrics, and the fights over its children, if the pass came to know them.
    pub state: Option<(&'static str, Vec<String>)>,
}

fn fingerprint(parent: Option<&Object>) -> Digest {
    let Some(parent) = parent else { return Digest::default() };
    let metadata = ["uid", "labels", "annotations", "deletionTimestamp"].map(|key| &parent["metadata"][key]);
    let body: Vec<_> = parent
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"))
        .collect();
    Digest::of(&(metadata, body))
}

struct Pass<'a> {
    view: View,
    shared: &'a Shared,
    active: &'a Active,
    reference: &'a ObjectRef,
    state: &'a mut Parent,
    deadline: Instant,
    /// The reads that failed in this pass.
    read_failures: Vec<Failure>,
    /// Whether it sent, or tried to send, anything.
    asked: bool,
    throttled: Option<Duration>,
}

/// `due` says that the parent's backoff has ended.
pub async fn run(
    shared: &Arc<Shared>,
    active: &Arc<Active>,
    reference: &ObjectRef,
    state: &mut Parent,
    due: bool,
) -> Outcome {
    let started = Instant::now();
    if state.program != active.program.digest {
        (state.program, state.history, state.fingerprint, state.seen) =
            (active.program.digest, History::default(), None, None);
    }
    let view = View::new(shared.clone(), active.clone(), reference, std::mem::take(&mut state.interests));
    let deadline = started + shared.settings.reconcile_timeout;
    let mut pass =
        Pass { view, shared, active, reference, state, deadline, read_failures: vec![], asked: false, throttled: None };
    let plan = pass.converge(due).await;
    let outcome = pass.conclude(plan, due).await;
    let result = if outcome.retry.is_some() {
        "retry"
    } else if outcome.state.is_some() || outcome.gone {
        "done"
    } else {
        "waiting"
    };
    shared.metrics.record_pass(&active.program.name, result, started.elapsed());
    outcome
}

impl Pass<'_> {
    /// The last plan, or `None` if the parent could not be planned.
    async fn converge(&mut self, due: bool) -> Option<Plan> {
        let cached = self.view.parent(self.reference).ok()?;
        let may_retry = due
            || self.state.again
            || self.state.retry_at.is_none()
            || self.state.seen != Some(fingerprint(cached.as_ref()));
        if may_retry {
            self.fetch(self.state.doubts.values().cloned().collect()).await;
        }
        let parent = self.view.parent(self.reference).ok()?;
        if self.active.footing.only_terminating && parent.as_ref().is_some_and(|parent| !parent.is_terminating()) {
            return None;
        }
        let seen = Some(fingerprint(parent.as_ref()));
        let changed = std::mem::replace(&mut self.state.seen, seen) != seen;
        self.state.history.begin_pass(changed, due, self.state.fingerprint == seen, self.shared.clock().uptime);
        let (mut first, pending_since) = (true, self.state.pending_since.take());
        self.state.history.timed_out &= pending_since.is_none();
        loop {
            let turn = if self.state.is_long { Some(self.shared.planners.turn().await) } else { None };
            let parent = self.view.parent(self.reference).ok()?;
            let subject = Subject {
                program: &self.active.program,
                kind: &self.active.footing.parent_kind,
                reference: self.reference,
                parent: parent.as_ref(),
            };
            let (history, clock) = (&mut self.state.history, self.shared.clock());
            let (plan, was_long) = threads::timed(|| match turn {
                Some(turn) => Some(turn.run(|| plan::plan(subject, &self.view, history, clock))),
                None => plan::plan_if_short(subject, &self.view, history, clock),
            });
            self.state.is_long = was_long || plan.is_none();
            let Some(mut plan) = plan else {
                self.view.needs.get_mut().clear();
                continue;
            };
            let needs = std::mem::take(self.view.needs.get_mut());
            if !needs.is_empty() {
                // A read that keeps failing waits for the backoff, like a write.
                let (held, free) = needs
                    .into_iter()
                    .partition::<Vec<_>, _>(|need| !may_retry && self.state.doubts.contains_key(&need.object));
                held.into_iter().for_each(|need| self.view.learn(need.object, need.identity, Err(Doubt::Pending)));
                self.fetch(free).await;
                continue;
            }
            if plan.pending {
                let since = *self.state.pending_since.insert(pending_since.unwrap_or_else(Instant::now));
                plan.wake = self.shared.settings.reconcile_timeout.checked_sub(since.elapsed());
                if plan.wake.is_none() {
                    self.state.history.timed_out = true;
                    continue;
                }
            }
            if std::mem::take(&mut first) {
                let unchanged = plan
                    .children
                    .iter()
                    .filter(|child| matches!(child.state, ChildState::Ready | ChildState::NotReady))
                    .count();
                self.shared
                    .metrics
                    .skipped_writes
                    .get_or_create(&metrics::of(&self.active.program.name))
                    .inc_by(unchanged as u64);
            }
            if plan.actions.is_empty() {
                return Some(plan);
            }
            if plan.actions.iter().any(|action| action.needs_fresh_parent)
                && self.view.answer(self.reference, Identity::Engine).is_none()
            {
                let kind = self.active.footing.parent_kind.clone();
                self.fetch(vec![Need { kind, object: self.reference.clone(), identity: Identity::Engine }]).await;
                if self.view.parent(self.reference).ok()? != parent {
                    continue;
                }
            }
            let actions = std::mem::take(&mut plan.actions);
            if self.send(&actions).await && self.ends_the_pass(&actions) {
                return Some(plan);
            }
        }
    }

    /// Whether these were one status write that was stored as sent, and that no template can see.
    fn ends_the_pass(&self, actions: &[Action]) -> bool {
        let [Action { op: Op::Status(patch), live: Some(before), .. }] = actions else { return false };
        let mut expected = before["status"].clone();
        json_patch::merge(&mut expected, &patch["status"]);
        !self.active.program.reads_own_status
            && self.view.parent(self.reference).ok().flatten().is_some_and(|stored| expected == stored["status"])
    }

    /// While parents queue, the server is kept busy anyway, and more at once would only make each request slower.
    /// After a failure, a request that hangs must not hold back the others again.
    fn parallel(&self, requests: usize) -> usize {
        if requests <= FEW && self.shared.metrics.queue_depth.get() > 0 && self.state.failures == 0 {
            1
        } else {
            PARALLEL
        }
    }

    fn note_throttling(&mut self, failure: &Failure) {
        if let Cause::Throttled(asked) = failure.cause {
            self.throttled = self.throttled.max(Some(asked));
        }
    }

    fn doubt(&mut self, need: Need, in_doubt: bool) {
        if in_doubt {
            _ = self.state.doubts.insert(need.object.clone(), need)
        } else {
            _ = self.state.doubts.remove(&need.object)
        }
    }

    async fn fetch(&mut self, mut needs: Vec<Need>) {
        needs.sort_by(|a, b| a.object.cmp(&b.object));
        needs.dedup_by(|a, b| a.object == b.object);
        let (shared, id) = (self.shared, self.view.id);
        let reads: Vec<_> = needs.into_iter().map(|need| (self.view.api(need.identity).clone(), need)).collect();
        let parallel = self.parallel(reads.len());
        let reads = stream::iter(reads).map(|(api, need)| async move {
            let ticket = shared.watches.ticket(&api, &need.kind, &need.object, id);
            let answer = api.fetch(&need.kind, &need.object).await;
            let in_order = answer.as_ref().is_ok_and(|answer| ticket.absorb(answer.as_ref()));
            (need, answer, in_order)
        });
        for (need, answer, in_order) in reads.buffer_unordered(parallel).collect::<Vec<_>>().await {
            self.asked = true;
            let answer = answer.map(|answer| answer.map(|answer| answer.object)).map_err(|failure| {
                self.note_throttling(&failure);
                self.read_failures.push(failure.clone());
                // One failed read is not worth a status write.
                if failure.needs_a_person() || self.state.read_failures > 0 {
                    Doubt::Failed(failure)
                } else {
                    Doubt::Pending
                }
            });
            self.view.learn(need.object.clone(), need.identity, answer);
            self.doubt(need, !in_order);
        }
    }

    /// Returns whether every write succeeded.
    async fn send(&mut self, actions: &[Action]) -> bool {
        let (shared, id, deadline) = (self.shared, self.view.id, self.deadline);
        let stop = &std::sync::atomic::AtomicBool::new(false);
        let writes: Vec<_> =
            actions.iter().enumerate().map(|(index, action)| (index, self.view.api(action.identity).clone())).collect();
        let writes = stream::iter(writes).map(|(index, api)| async move {
            let action = &actions[index];
            // Status may still tell of the timeout.
            let left = if matches!(action.op, Op::Status(_)) {
                Duration::MAX
            } else {
                deadline.saturating_duration_since(Instant::now())
            };
            if stop.load(std::sync::atomic::Ordering::Relaxed) {
                return Some((
                    index,
                    Err(Failure::new(Cause::Throttled(Duration::ZERO), "the server answered 429")),
                    true,
                ));
            }
            let ticket = (!left.is_zero()).then(|| shared.watches.ticket(&api, &action.kind, &action.object, id))?;
            let answer = perform(&api.within(left), &action.kind, &action.object, &action.manager, &action.op).await;
            if answer.as_ref().is_err_and(|failure| matches!(failure.cause, Cause::Throttled(_))) {
                stop.store(true, std::sync::atomic::Ordering::Relaxed);
            }
            let in_order = answer
                .as_ref()
                .map_or_else(|failure| !failure.needs_fresh_read(), |answer| ticket.absorb(answer.as_ref()));
            Some((index, answer.map(|answer| answer.map(|answer| answer.object)), in_order))
        });
        let results: Vec<_> = writes.buffer_unordered(self.parallel(actions.len())).collect().await;
        let all_succeeded = results.iter().all(|result| matches!(result, Some((_, Ok(_), _))));
        self.asked = true;
        self.state.history.timed_out |=
            !all_succeeded && deadline <= Instant::now() && !matches!(actions, [Action { op: Op::Status(_), .. }]);
        for (index, answer, in_order) in results.into_iter().flatten() {
            self.record(&actions[index], answer, in_order);
        }
        all_succeeded
    }

    fn record(&mut self, action: &Action, answer: Result<Option<Object>, Failure>, in_order: bool) {
        let (definition, parent, object) =
            (self.active.program.name.as_str(), self.reference.qualified_name(), &action.object);
        self.state.history.record(action, answer.as_ref().map(drop), self.shared.clock().uptime);
        if !in_order || answer.is_ok() {
            self.doubt(
                Need { kind: action.kind.clone(), object: object.clone(), identity: action.identity },
                !in_order,
            );
        }
        match answer {
            Ok(answer) => {
                let paths = action.describe_paths();
                tracing::info!(definition, parent, %object, paths = (!paths.is_empty()).then_some(paths.as_str()), "{}", action.op.past_tense());
                self.shared.metrics.writes.get_or_create(&metrics::of(definition)).inc();
                let mut activity = self.shared.activity.lock();
                activity.writes += 1;
                activity.last_write = format!("{object} {} {paths}", action.op.past_tense());
                drop(activity);
                self.view.learn(object.clone(), action.identity, Ok(answer));
            }
            Err(failure) => {
                // The message may echo a Secret. It is logged once the planner has masked it.
                tracing::debug!(definition, parent, %object, cause = ?failure.cause, "cannot {}", action.op.verb());
                self.shared
                    .metrics
                    .conflicts
                    .get_or_create(&metrics::of(definition))
                    .inc_by(matches!(failure.cause, Cause::Conflict | Cause::NotFound).into());
                self.note_throttling(&failure);
            }
        }
    }

    /// Turns the end of a pass into a retry, a state, log lines and Events.
    async fn conclude(mut self, plan: Option<Plan>, due: bool) -> Outcome {
        let (parent, now) = (self.view.parent(self.reference), Instant::now());
        let looked = plan.as_ref().filter(|plan| !plan.pending);
        let complete = looked.filter(|plan| !plan.again && !plan.retrying);
        self.state.history.end_pass(complete.is_some());
        if let Ok(parent) = &parent {
            self.state.seen = Some(fingerprint(parent.as_ref())).filter(|_| plan.is_some()).or(self.state.seen);
            self.state.fingerprint = if complete.is_some() { self.state.seen } else { self.state.fingerprint };
        }
        if self.asked {
            self.state.read_failures = if self.read_failures.is_empty() { 0 } else { self.state.read_failures + 1 };
        }
        let retry = self.next_retry(due, now);
        self.state.again = plan.as_ref().is_some_and(|plan| plan.again);
        let selected =
            parent.as_ref().ok().and_then(Option::as_ref).filter(|_| complete.is_some_and(|plan| plan.is_selected));
        if let Some((plan, parent)) = complete.zip(selected) {
            tell(self.shared, self.active, &mut self.state.told, plan, parent).await;
        }
        let mut interests = self.view.interests.into_inner();
        if looked.is_none() {
            interests.keep(self.view.earlier);
        }
        self.state.interests = interests;
        Outcome {
            again: self.state.again,
            // Timers run on a clock that stops while the machine sleeps, so a long one is checked again.
            timer: plan.as_ref().and_then(|plan| plan.wake).map(|wake| now + wake.min(Duration::from_secs(3600))),
            retry,
            throttled: self.throttled,
            gone: selected.is_none() && complete.is_some() && retry.is_none(),
            state: complete.filter(|_| selected.is_some()).map(|plan| (state_of(plan), plan.contested.clone())),
        }
    }

    /// A pass that sent nothing leaves the backoff as it was.
    fn next_retry(&mut self, due: bool, now: Instant) -> Option<Instant> {
        let state = &mut *self.state;
        let timeout = state.history.timed_out.then(|| Failure::new(Cause::Uncertain, ""));
        let failures = state.history.failures().chain(&self.read_failures).chain(&timeout);
        let delay = failures.map(|failure| retry::delay(failure, state.failures + 1)).min();
        match delay {
            None if state.read_failures > 0 && !state.doubts.is_empty() && !due => {}
            None => (state.failures, state.retry_at) = (0, None),
            Some(_)
                if !due
                    && !state.history.failed_in_this_pass()
                    && self.read_failures.is_empty()
                    && state.retry_at.is_some() => {}
            Some(delay) => (state.failures, state.retry_at) = (state.failures + 1, Some(now + delay)),
        }
        state.retry_at
    }
}
