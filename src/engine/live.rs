//! The driver of a pass on the live cluster.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    census::Account,
    definition::Running,
    events,
    foresight::{Foresight, foresee, is_blank, wants_alike},
    lineup::{Clearance, Lineup, Stance},
    loops::{Step, Trails, Work},
    metrics,
    perform::perform,
    reads::Reader,
    report, retry,
    share::Share,
    shared::Shared,
    threads,
    view::{self, Interests, View},
};
use crate::{
    cluster::Warnings,
    model::{Allowance, Cause, Digest, Doubt, Failure, Object, ObjectRef, Seen, ShortDigest},
    plan::{
        Action, Backoff, Budget, ChildState, Health, Next, Pass, Question, Reason, Recall, Reply, Request, Subject,
        World,
    },
};

/// How many requests one parent has in flight.
const PARALLEL: usize = 4;
/// So many requests do not take long one by one.
const FEW: usize = 8;
/// A removal that has not been sent this long after its confirmation began needs a new one.
const CONFIRMED_FOR: Duration = Duration::from_secs(2);

/// What is kept of a parent between passes.
#[derive(Default)]
pub struct Parent {
    recall: Recall,
    pub interests: Interests,
    retries: Retries,
    /// Of what was last logged.
    told: Digest,
    events: events::Schedule,
    /// Its last plan took long, so the next is not tried on the engine's thread.
    is_long: bool,
}

#[derive(Default)]
struct Retries {
    /// How many passes in a row have ended in a retry, and how many have had a read fail.
    failures: u32,
    read_failures: u32,
    at: Option<Instant>,
}

#[derive(Default)]
pub struct Outcome {
    pub again: bool,
    pub timer: Option<Instant>,
    pub retry: Option<Instant>,
    /// The server asked for a pause.
    pub throttled: Option<Duration>,
    pub work: Work,
    /// No later pass has to finish what this one began.
    pub is_done: bool,
    /// There is nothing left to keep.
    pub gone: bool,
    /// How the parent is doing, and the fights over its children, if the pass came to know them.
    pub state: Option<(Health, Vec<String>)>,
    pub account: Option<Account>,
    /// The pass has found out all that there is to know, even if that is only that the object is no parent.
    pub is_conclusive: bool,
    /// The two revisions of a rollout differ about it.
    pub is_affected: bool,
}

struct Driver<'a> {
    shared: &'a Shared,
    share: &'a Share,
    lineup: &'a Lineup,
    running: &'a Running,
    reference: &'a ObjectRef,
    trails: &'a Trails,
    step: &'a Step,
    work: Work,
    deadline: Instant,
    confirmation_began: Instant,
    confirmed_until: Instant,
    /// How long the next confirmation will count. It grows with slow reads and long plans, after which nothing would go
    /// otherwise.
    confirmed_for: Duration,
    has_failed_before: bool,
    has_failed_to_read_before: bool,
    /// The reads that failed in this pass.
    read_failures: Vec<Failure>,
    /// Whether it sent, or tried to send, anything.
    asked: bool,
    has_listed: bool,
    throttled: Option<Duration>,
}

/// What the dispatcher hands to one pass.
pub struct Turn {
    pub share: Arc<Share>,
    pub trails: Arc<Trails>,
    pub step: Step,
    /// The parent's backoff has ended.
    pub due: bool,
    pub tag: ShortDigest,
}

pub async fn run(shared: &Shared, lineup: &Lineup, reference: &ObjectRef, turn: &Turn, state: &mut Parent) -> Outcome {
    let Turn { ref share, ref trails, ref step, due, tag } = *turn;
    let (running, other) = lineup.place(tag);
    let (started, revision) = (Instant::now(), &running.revision);
    let mut driver = Driver {
        shared,
        share,
        lineup,
        running,
        reference,
        trails,
        step,
        work: Work::default(),
        deadline: started + shared.settings.reconcile_timeout,
        confirmation_began: started,
        confirmed_until: started,
        confirmed_for: CONFIRMED_FOR,
        has_failed_before: state.retries.failures > 0,
        has_failed_to_read_before: state.retries.read_failures > 0,
        read_failures: vec![],
        asked: false,
        has_listed: false,
        throttled: None,
    };
    let backoff = match state.retries.at {
        _ if due => Backoff::Ended,
        Some(_) => Backoff::Running,
        None => Backoff::None,
    };
    let mut view = View::new(shared, running, reference, step.parent);
    let (foresight, other_interests) = match other {
        Some((_, other)) => foresee(shared, &share.lane, other, reference, shared.clock()).await,
        None => (Foresight::Nothing, Interests::default()),
    };
    let stance = other.map(|(stance, _)| stance);
    view.clearance = Clearance {
        permits: lineup.permits.lock().clone(),
        is_on_trial: lineup.is_on_trial(tag),
        is_misled: lineup.is_misled(running),
        rollout: other.map(|(stance, other)| (stance, foresight.opinion().filter(|_| !lineup.is_misled(other)))),
    };
    let subject = Subject::new(&revision.program, &revision.kinds.parent, reference, shared.setup(false));
    let mut pass = Pass::new(subject, &mut state.recall, backoff);
    pass.tell_of_loop(step.notice.clone());
    let is_served = !revision.kinds.only_terminating
        || !matches!(view.parent(reference), Seen::Present(parent) if !parent.is_terminating());
    if is_served {
        driver.drive(&mut pass, &mut view, &mut state.is_long).await;
    }
    let (ending, now) = (pass.end(&view), Instant::now());

    // A list from the server may be ahead of the caches, whose next change would then not be measured against it.
    if ending.complete().is_some() && !driver.has_listed {
        view.narrow_interests();
    }
    let mut interests = view.interests.into_inner();
    if ending.plan.as_ref().is_none_or(|plan| plan.pending) {
        interests.keep(std::mem::take(&mut state.interests));
    }
    interests.keep(other_interests);
    state.interests = interests;
    let retry = state.retries.after(&driver, &state.recall, due, now);
    let selected = ending.complete().filter(|plan| plan.is_selected);
    // The other revision may have had to wait for what this pass has now written, as after a rename.
    let needs_another_look = driver.work.wrote && foresight.plan().is_some_and(is_blank);
    let is_foreseen = !matches!(foresight, Foresight::Pending) && !needs_another_look;
    let is_affected = foresight.plan().zip(selected).is_some_and(|(other, own)| !wants_alike(other, own));
    let foreseen = foresight.into_losses().filter(|_| stance == Some(Stance::Waiting)).unwrap_or_default();
    let mut next_event = None;
    let account = match (&ending.parent, selected) {
        (Seen::Present(parent), Some(plan)) => {
            let (api, program) = (&shared.connection.api, &revision.program);
            report::tell(shared, program, &mut state.told, plan, parent);
            let notices = report::notices(program, plan);
            next_event = state.events.keep_up(api, &share.events, &program.name, parent, &notices).await;
            Some(Account::of(&revision.program, plan, parent, foreseen))
        }
        (Seen::Unknown(Doubt::Failed(failure)), _) if failure.cause == Cause::Invalid => {
            report::tell_unreadable(&revision.program, &mut state.told, failure);
            Some(Account::failing(&Reason::ReadFailed.to_string(), &failure.message))
        }
        _ => None,
    };
    let state = selected
        .filter(|_| matches!(ending.parent, Seen::Present(_)))
        .map(|plan| (plan.health(), plan.contested.clone()));
    // Timers run on a clock that stops while the machine sleeps, so a long one is checked again.
    let wake = ending.plan.as_ref().and_then(|plan| plan.wake).map(|wake| now + wake.min(Duration::from_secs(3600)));
    let outcome = Outcome {
        again: needs_another_look || ending.plan.as_ref().is_some_and(|plan| plan.again),
        timer: wake.into_iter().chain(next_event).min(),
        retry,
        throttled: driver.throttled,
        work: driver.work,
        is_done: ending.complete().is_some() && retry.is_none(),
        gone: state.is_none() && ending.complete().is_some() && retry.is_none(),
        state,
        is_conclusive: is_foreseen && (account.is_some() || ending.complete().is_some()),
        account,
        is_affected,
    };
    let result = match &outcome {
        Outcome { retry: Some(_), .. } => "retry",
        Outcome { state: None, gone: false, .. } => "waiting",
        _ => "done",
    };
    shared.metrics.record_pass(&revision.program.name, result, started.elapsed());
    outcome
}

impl Driver<'_> {
    /// The view is borrowed mutably only because a shared borrow could not move between threads.
    async fn drive(&mut self, pass: &mut Pass<'_>, view: &mut View<'_>, is_long: &mut bool) {
        let mut is_first_plan = true;
        loop {
            let turn = if *is_long { Some(self.shared.planners.turn(&self.share.lane).await) } else { None };
            let clock = self.shared.clock();
            let (next, was_long) = threads::timed(|| match turn {
                Some(turn) => turn.run(|| pass.next(view, clock, Budget::Full)),
                None => pass.next(view, clock, Budget::Short),
            });
            *is_long = was_long || matches!(next, Next::TooLong);
            if let Some(plan) = pass.plan().filter(|_| std::mem::take(&mut is_first_plan)) {
                let unchanged = plan
                    .children
                    .iter()
                    .filter(|child| matches!(child.state, ChildState::Ready | ChildState::NotReady));
                let definition = metrics::of(&self.running.revision.program.name);
                self.shared.metrics.skipped_writes.get_or_create(&definition).inc_by(unchanged.count() as u64);
            }
            match next {
                Next::Confirm(_) if self.lineup.is_superseded() => return pass.abandon(),
                Next::Ask(questions) => self.ask(pass, questions, false).await,
                Next::Confirm(questions) => self.confirm(pass, questions).await,
                Next::Send(actions) => self.send(pass, &actions).await,
                Next::TooLong => {}
                Next::Done => return,
            }
        }
    }

    /// While parents queue, the server is kept busy anyway, and more at once would only make each request slower.
    /// After a failure, a request that hangs must not hold back the others again.
    fn parallel(&self, requests: usize) -> usize {
        if requests <= FEW && self.shared.has_backlog.load(Ordering::Relaxed) && !self.has_failed_before {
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

    async fn ask(&mut self, pass: &mut Pass<'_>, questions: Vec<Question>, is_confirming: bool) {
        // Even a pass that has timed out may have to read its parent, to say so.
        let deadline = Some(self.deadline.max(Instant::now() + Duration::from_secs(1)));
        let reader =
            Reader { shared: self.shared, running: self.running, id: self.step.parent, is_confirming, deadline };
        self.has_listed |= questions.iter().any(|question| matches!(question, Question::List(..)));
        let parallel = self.parallel(questions.len());
        for mut read in reader.read_all(questions, parallel).await {
            self.asked = true;
            if let Some(failure) = read.failure {
                // One failed read is not worth a status write.
                if !failure.needs_a_person() && !self.has_failed_to_read_before {
                    read.reply.set_pending();
                }
                self.note_throttling(&failure);
                self.read_failures.push(failure);
            }
            let distrusted = if let Reply::Object(lookup, _) = &read.reply {
                read.is_out_of_order.then(|| lookup.clone())
            } else {
                None
            };
            pass.learn(read.reply);
            distrusted.into_iter().for_each(|lookup| pass.distrust(lookup));
        }
    }

    async fn confirm(&mut self, pass: &mut Pass<'_>, questions: Vec<Question>) {
        let began = Instant::now();
        (self.confirmation_began, self.confirmed_until) = (began, began + self.confirmed_for);
        self.ask(pass, questions, true).await;
        self.allow_for_confirming();
    }

    fn allow_for_confirming(&mut self) {
        self.confirmed_for = CONFIRMED_FOR.max(4 * self.confirmation_began.elapsed());
    }

    async fn send(&mut self, pass: &mut Pass<'_>, actions: &[Action]) {
        if actions.iter().any(|action| action.removal().is_some()) {
            self.allow_for_confirming();
        }
        let (this, is_throttled) = (&*self, &AtomicBool::new(false));
        let warnings = &Vec::from_iter(actions.iter().map(|_| Warnings::default()));
        let requests = stream::iter(0..actions.len()).map(|index| async move {
            let (action, now) = (&actions[index], Instant::now());
            if is_throttled.load(Ordering::Relaxed) {
                return Some((
                    index,
                    Err(Failure::new(Cause::Throttled(Duration::ZERO), "the server answered 429")),
                    true,
                ));
            }
            // Status may still tell of the timeout.
            let left = if action.is_status() { Duration::MAX } else { this.deadline.saturating_duration_since(now) };
            let is_unconfirmed = this.confirmed_until < now || this.lineup.is_superseded();
            if left.is_zero() || action.removal().is_some() && is_unconfirmed {
                return None;
            }
            let (answer, in_order) = this.perform(action, left, &warnings[index]).await;
            is_throttled.fetch_or(
                answer.as_ref().is_err_and(|failure| matches!(failure.cause, Cause::Throttled(_))),
                Ordering::Relaxed,
            );
            Some((index, answer, in_order))
        });
        let mut allowance = Allowance::default();
        let results = requests.buffer_unordered(self.parallel(actions.len())).map(|result| {
            result.map(|(index, answer, in_order)| {
                (index, answer.map(|stored| stored.map(|one| allowance.keep(one))), in_order)
            })
        });
        let results: Vec<_> = results.collect().await;
        let all_succeeded = results.iter().all(|result| matches!(result, Some((_, Ok(_), _))));
        if !all_succeeded && self.deadline <= Instant::now() && !actions.iter().all(Action::is_status) {
            pass.time_out();
        }
        self.asked = true;
        for (index, answer, in_order) in results.into_iter().flatten() {
            let action = &actions[index];
            report::sent(self.shared, &self.running.revision.program, self.reference, action, answer.as_ref().err());
            answer.as_ref().err().inspect(|failure| self.note_throttling(failure));
            if answer.is_ok() && !action.is_trial() {
                self.work.wrote = true;
                self.work.made |= action.target().live.is_none();
                self.work.removed |= action.removal().is_some();
            }
            pass.sent(action, answer.as_ref().cloned(), self.shared.clock().uptime);
            pass.warned(action, warnings[index].remarks());
            if !in_order {
                pass.distrust(action.target().into());
            }
        }
        for warning in pass.take_warnings() {
            report::warned(self.shared, self.share, &self.running.revision.program, self.reference, &warning);
        }
    }

    /// The answer, and false if the caches may have missed it.
    async fn perform(
        &self,
        action: &Action,
        within: Duration,
        warnings: &Warnings,
    ) -> (Result<Option<Object>, Failure>, bool) {
        let target = action.target();
        let api = view::api(self.shared, self.running, target.identity).within(within).noting(warnings);
        if let (Some(anchor), Request::Write(op), Some(parent)) =
            (self.running.definition.anchor_of(&target.object), action.request(), &target.live)
        {
            return anchor.write(self.shared, &api, (op, parent), self.step.parent).await;
        }
        let ticket = (!action.is_trial())
            .then(|| self.shared.watches.ticket(&api, &target.kind, &target.object, self.step.parent));
        let trails = (!action.is_trial()).then_some(self.trails);
        trails.inspect(|trails| trails.sending(self.step, &target.object, target.live.is_none()));
        let answer = perform(&api, action).await;
        let stored = answer.as_ref().map(|answer| answer.as_ref().map(|answer| &answer.object));
        trails.inspect(|trails| trails.answered(&target.object, stored));
        let in_order = ticket.zip(answer.as_ref().ok()).is_none_or(|(ticket, answer)| ticket.absorb(answer.as_ref()));
        (answer.map(|answer| answer.map(|answer| answer.object)), in_order)
    }
}

impl Retries {
    /// When to try again. A pass that sent nothing leaves the backoff as it was.
    fn after(&mut self, driver: &Driver<'_>, recall: &Recall, due: bool, now: Instant) -> Option<Instant> {
        if driver.asked {
            self.read_failures = if driver.read_failures.is_empty() { 0 } else { self.read_failures + 1 };
        }
        let history = recall.history();
        let timeout = history.timed_out.then(|| Failure::new(Cause::Uncertain, ""));
        let failures = history.failures().chain(&driver.read_failures).chain(&timeout);
        let is_as_before = !due && !history.failed_in_this_pass() && driver.read_failures.is_empty();
        match failures.map(|failure| retry::delay(failure, self.failures + 1)).min() {
            None if self.read_failures > 0 && recall.has_doubts() && !due => {}
            None => (self.failures, self.at) = (0, None),
            Some(_) if is_as_before && self.at.is_some() => {}
            Some(delay) => (self.failures, self.at) = (self.failures + 1, Some(now + delay)),
        }
        self.at
    }
}
