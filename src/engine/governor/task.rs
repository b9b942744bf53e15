//! The governor's loop: read the records, decide, store, and tell the dispatcher.

use std::sync::Arc;

use futures::{FutureExt, future::OptionFuture};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{
    cast::Cast,
    context::{Governor, Obstacle, Order, Origin, Shown, Surveying},
    decide::Decider,
    records::Records,
    state::State,
};
use crate::{
    engine::{
        approvals::Channel,
        definition::Running,
        retry::{self, Setback},
        share::Share,
        shared::Shared,
        source::Written,
        standing::APPROVE_KEY,
        supervisor::{Event, Supervisor, problem_of},
    },
    model::{Cause, names::Slug, record::Damage},
    plan::{Class, Problem, Reason},
};

/// Runs the definition's supervisor too. Ends when the sender of the versions is dropped.
pub async fn run(
    shared: Arc<Shared>,
    share: Arc<Share>,
    name: String,
    origin: Origin,
    versions: watch::Receiver<Written>,
    tell: impl Fn(Order) + Send + Sync + 'static,
) {
    let (events, from_supervisor) = mpsc::unbounded_channel();
    let supervisor = Supervisor::new(shared.clone(), &name, move |event| _ = events.send(event));
    let governor = Governor {
        records: Records::new(&shared, &Slug::new(&name)),
        last_ran: None,
        shared,
        share,
        name,
        origin,
        tell: Box::new(tell),
        decider: Decider::default(),
        cast: Cast::default(),
        lead: None,
        lineup: None,
        permits: Arc::default(),
        waves: None,
        survey: None,
        tally: None,
        own_parents: Shown::default(),
        all_parents: Shown::default(),
        verdict: None,
        gathering_since: None,
        next_count: Instant::now(),
        awaits_census: false,
        wake_at: None,
        failures: 0,
        has_no_rights: false,
        has_sought_inheritance: false,
    };
    tokio::select! {
        () = supervisor.run(versions.clone()) => {}
        () = governor.run(versions, from_supervisor) => {}
    }
}

impl Governor {
    async fn run(mut self, versions: watch::Receiver<Written>, mut events: mpsc::UnboundedReceiver<Event>) {
        let (shared, share) = (self.shared.clone(), self.share.clone());
        let (mut kinds, mut health) = (shared.kinds.changed.subscribe(), shared.watches.health.subscribe());
        let (mut reports, mut approvals) = (shared.reports.subscribe(), shared.approvals.subscribe());
        let (mut leading, mut clock) = (shared.leading.subscribe(), shared.clock_offset.subscribe());
        loop {
            while let Ok(event) = events.try_recv() {
                self.hear(event);
            }
            let (written, report) = (versions.borrow().clone(), shared.report(&self.name));
            self.wake_at = None;
            self.tell_if_undecided(true);
            let retry_at = self.take_turn(&written).await;
            let is_surveying = matches!(self.survey, Some((_, Surveying::UnderWay(_))));
            let is_counted = !self.awaits_census && self.gathering_since.is_none() || self.lineup.is_none();
            self.tell_if_undecided(retry_at.is_some() || is_surveying || !is_counted);
            let (next_count, is_counting) = (self.next_count, self.is_counting());
            let needs_caches = self.awaits_census || self.cast.has_others();
            let survey = self.survey.as_mut().and_then(|(_, survey)| match survey {
                Surveying::UnderWay(work) => Some(work.get_mut()),
                Surveying::Done(_) => None,
            });
            let counted = async {
                tokio::time::sleep_until(next_count).await;
                share.counted.notified().await;
            };
            let is_backing_off = retry_at.is_some();
            tokio::select! {
                Some(event) = events.recv() => self.hear(event),
                _ = leading.changed() => self.forget_term(),
                () = retry::sleep_until(retry_at.or(self.wake_at)) => {}
                () = self.records.small.changed() => {}
                () = self.records.large.changed() => {}
                Some(found) = OptionFuture::from(survey) => {
                    self.survey = self.survey.take().map(|(attempt, _)| (attempt, Surveying::Done(found)));
                }
                () = counted, if is_counting && !is_backing_off => {}
                _ = kinds.changed(), if needs_caches && !is_backing_off => {}
                _ = health.changed(), if needs_caches && !is_backing_off => {}
                _ = approvals.changed() => {}
                _ = clock.changed() => {}
                () = reports.wait_for(|all| all.as_ref().and_then(|all| all.get(&self.name)?.as_ref()) != report.as_ref()).map(drop) => {}
            }
        }
    }

    /// A test must not move the clock before the soak that it means to end has begun.
    fn tell_if_undecided(&self, is_undecided: bool) {
        let is_undecided = is_undecided && self.is_guarded();
        let undecided = &mut self.shared.activity.lock().undecided;
        if is_undecided {
            undecided.insert(self.name.clone())
        } else {
            undecided.remove(&self.name)
        };
    }

    fn hear(&mut self, event: Event) {
        match event {
            Event::Activated(lead) => {
                if self.lead.as_ref().is_some_and(|earlier| earlier.definition.writable != lead.definition.writable) {
                    self.forget_term();
                }
                (self.lead, self.has_no_rights, self.has_sought_inheritance) = (Some(lead), false, false);
            }
            Event::Deactivated => {
                (self.lead, self.lineup, self.cast, self.survey) = (None, None, Cast::default(), None);
                self.all_parents = Shown::default();
                (self.tell)(Order::Stop);
            }
            Event::CrdTimeout(message) => (self.tell)(Order::Exit(message)),
        }
    }

    /// Another leader may do anything meanwhile.
    fn forget_term(&mut self) {
        self.records = Records::new(&self.shared, &Slug::new(&self.name));
        (self.decider, self.survey, self.tally, self.last_ran) = (Decider::default(), None, None, None);
        (self.own_parents, self.all_parents) = Default::default();
    }

    fn awaits_approval_to_start(&self) -> bool {
        self.shared.report(&self.name).is_some_and(|report| report.pending.is_some())
    }

    /// Returns when to try again, if it failed.
    async fn take_turn(&mut self, written: &Written) -> Option<Instant> {
        let mut outcome = self.turn(written).await;
        if let Err(Obstacle::Setback(Setback { step, failure })) = &outcome
            && failure.cause == Cause::Forbidden
            && !self.is_guarded()
        {
            if self.origin == Origin::Cluster {
                tracing::warn!(definition = self.name, error = %failure, "cannot {step}, so no revisions are kept; `evenkeel rbac` prints the role");
            }
            self.has_no_rights = true;
            outcome = self.turn(written).await;
        }
        self.failures = if outcome.is_ok() { 0 } else { self.failures + 1 };
        let (problem, mut failure) = match outcome {
            Ok(()) => (None, None),
            Err(Obstacle::Damage(damage)) => {
                (Some(Problem::new(Class::Stalled, Reason::DamagedRecord, damage.0)), None)
            }
            Err(Obstacle::Setback(setback)) => {
                // Where nothing rests on the records, the definition runs all the same.
                let matters = self.is_guarded() || self.lineup.as_ref().is_none_or(|lineup| lineup.is_superseded());
                let is_lasting =
                    setback.failure.needs_a_person() || self.failures > 3 && setback.failure.cause != Cause::Conflict;
                if matters && !is_lasting {
                    return Some(Instant::now() + retry::delay(&setback.failure, self.failures));
                }
                (matters.then(|| problem_of(&setback)), Some(setback.failure))
            }
        };
        if let Err(setback) = self.publish(problem).await {
            tracing::debug!(definition = self.name, error = %setback.failure, "cannot {}", setback.step);
            self.failures = self.failures.max(1);
            failure = failure.or(Some(setback.failure));
        }
        failure.map(|failure| Instant::now() + retry::delay(&failure, self.failures))
    }

    async fn turn(&mut self, written: &Written) -> Result<(), Obstacle> {
        let (shared, is_leading) = (self.shared.clone(), *self.shared.leading.borrow());
        let lead = self.lead.clone().filter(|lead| !lead.revision.is_superseded());
        if !is_leading {
            // A standby only keeps its caches warm.
            lead.filter(|lead| !lead.definition.writable).into_iter().for_each(|lead| self.run_alone(&lead));
            return Ok(());
        }
        let lead = lead.filter(|lead| lead.definition.writable);
        let state = self.read(lead.as_ref(), written).await;
        let Some(lead) = lead else { return state.map(drop) };
        let program = lead.revision.program.clone();
        // A definition that is not fit to run yet, or one that stands in for it, begins no rollout and ends no step.
        let is_fit = lead.revision.successor.is_none() && !lead.revision.kinds.only_terminating;
        if is_fit && program.digest != written.digest() {
            return Ok(());
        }
        let mut state = match state {
            // A brake that cannot be read may be on.
            Err(obstacle)
                if program.rollout.is_none() && (self.is_guarded() || matches!(obstacle, Obstacle::Damage(_))) =>
            {
                self.set_permits(Some(Arc::default()));
                self.run_alone(&lead);
                return Err(obstacle);
            }
            other => other?,
        };
        self.apply_brake(&program, state.as_ref());
        if program.rollout.is_none() {
            self.run_alone(&lead);
        }
        let decides = is_fit && shared.settings.shard.is_first();
        if decides {
            self.follow_edit(&lead, written, &mut state).await?;
        }
        if shared.settings.shard.is_first() {
            self.follow_rollback(&program, written, &mut state).await?;
        }
        if !self.line_up(&lead, written, state.as_ref(), is_fit)? {
            return Ok(());
        }
        let is_active = is_fit && !program.suspend;
        let count = self.count(&lead, state.as_ref()).await?;
        if is_active {
            self.survey(&lead, state.as_ref()).await?;
        }
        if let Some(state) = state.filter(|_| decides) {
            self.decide(&lead, state, count.filter(|_| is_active)).await?;
        }
        if !is_active {
            self.decider.look_away();
        }
        self.records.tidy();
        Ok(())
    }

    async fn read(&mut self, lead: Option<&Running>, written: &Written) -> Result<Option<State>, Obstacle> {
        let (connection, shard) = (&self.shared.connection, self.shared.settings.shard);
        let is_asked = self.origin == Origin::Files && self.awaits_approval_to_start();
        let is_heard = self.is_guarded() || is_asked || self.origin == Origin::Cluster && shard.count() > 1;
        let has_rollout = lead.or(self.lead.as_ref()).is_some_and(|lead| lead.revision.program.rollout.is_some());
        self.records.small.listen(connection, is_heard && !self.has_no_rights);
        self.records.large.listen(connection, has_rollout);
        if self.has_no_rights {
            return Ok(None);
        }
        self.records.read_state(connection).await?.map_err(|damage| {
            Obstacle::Damage(Damage(format!("{damage}; remove that key to take the current spec as the stable one")))
        })?;
        if has_rollout {
            self.records.read_specs(connection).await?;
        }
        self.shared.approvals.set(&self.name, Channel::Request, self.request(APPROVE_KEY));
        if let Some(lead) = lead.filter(|_| !self.has_sought_inheritance && !self.records.is_emptied()) {
            self.inherit(&lead.revision.program, written).await?;
            self.has_sought_inheritance = true;
        }
        Ok(self.records.known().cloned())
    }
}
