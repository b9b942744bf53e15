//! One task for each definition. It starts the newest version once that can run, keeps the last good one running until
//! then, and hands its governor a new [`Running`] whenever that or the facts under it change.

mod candidate;
mod last_good;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use tokio::{sync::watch, time::Instant};

pub use self::candidate::{Candidate, problem_of};
use self::{candidate::State, last_good::LastGood};
use super::{
    approvals::Pending,
    definition::Running,
    former, ledger,
    retry::{self, Setback},
    revision::{KindsInUse, Revision},
    shared::{Report, Shared},
    source::Written,
    succession::Succession,
};
use crate::{
    model::{Cause, Digest},
    plan::{Class, Problem, Reason},
    program::Program,
};

/// How long a new version may take to show whether it can run, before the last good one is started in its place.
const GRACE: Duration = Duration::from_secs(5);

pub enum Event {
    Activated(Running),
    /// The parent's kind is no longer served.
    Deactivated,
    CrdTimeout(String),
}

pub struct Supervisor {
    shared: Arc<Shared>,
    name: String,
    tell: Box<dyn Fn(Event) + Send>,
    ledger: former::Keeper,
    succession: Succession,
    last_good: Option<LastGood>,
    active: Option<Running>,
    /// Frees what no pass will. It belongs to one revision, and to whether its parents' kind is served.
    chore: Option<((Digest, bool), BoxFuture<'static, ()>)>,
}

impl Supervisor {
    pub fn new(shared: Arc<Shared>, name: &str, tell: impl Fn(Event) + Send + 'static) -> Self {
        let (name, tell, ledger) = (name.to_owned(), Box::new(tell), former::Keeper::default());
        Self {
            shared,
            name,
            tell,
            ledger,
            succession: Succession::default(),
            last_good: None,
            active: None,
            chore: None,
        }
    }

    /// Ends when the sender of the versions is dropped.
    pub async fn run(mut self, mut versions: watch::Receiver<Written>) {
        // There is a report already if this task is begun again after a panic.
        let reported = self.shared.report(&self.name).and_then(|report| report.last_good);
        let stored = reported.or_else(|| versions.borrow().last_good.clone());
        self.last_good = stored.and_then(|spec| LastGood::restore(&self.name, spec, &versions.borrow()));
        loop {
            let written = versions.borrow_and_update().clone();
            tokio::select! {
                biased;
                changed = versions.changed() => if changed.is_err() { return },
                () = self.look_after(&written) => {}
            }
            self.active.as_ref().inspect(|running| running.revision.supersede());
        }
    }

    async fn look_after(&mut self, written: &Written) {
        let (shared, digest, end_of_grace) = (self.shared.clone(), written.digest(), Instant::now() + GRACE);
        let (mut kinds, mut health, mut leading) =
            (shared.kinds.changed.subscribe(), shared.watches.health.subscribe(), shared.leading.subscribe());
        let mut approvals = shared.approvals.subscribe();
        let mut newest = written.program.clone().map(Candidate::new);
        let mut stand_in = self.last_good.as_ref().and_then(|good| good.stand_in_for(written));
        let mut is_held = newest.is_none();
        let watched = &shared.settings.watch_namespaces;
        if let Some(warning) = written.program.as_ref().and_then(|program| program.warning_of_partial_lists(watched)) {
            tracing::warn!(definition = self.name.as_str(), "{warning}");
        }
        loop {
            kinds.mark_unchanged();
            health.mark_unchanged();
            let is_leading = *leading.borrow_and_update();
            let mut state = None;
            if let Some(candidate) = &mut newest {
                let predecessor = stand_in.as_ref().map(|stand_in| stand_in.program.clone());
                state = self.attempt(candidate, predecessor.as_deref(), is_leading).await;
                if candidate.has_started && self.runs(candidate) {
                    stand_in = None;
                    self.last_good.take_if(|good| good.digest() != digest);
                    self.last_good.get_or_insert_with(|| LastGood::new(&written.spec, &candidate.program));
                }
            }
            is_held |= state.is_some() || end_of_grace <= Instant::now();
            if let Some(stand_in) = stand_in.as_mut().filter(|_| is_held) {
                let its_own = self.attempt(stand_in, None, is_leading).await;
                state = match state {
                    _ if newest.is_none() => its_own,
                    Some(state) if self.runs(stand_in) => Some(state.adding("the last good version keeps running")),
                    other => other,
                };
            } else if newest.is_none() {
                let problem = Problem::new(Class::Stalled, Reason::InvalidDefinition, "the definition is invalid");
                state = Some(State::Logged(problem));
            }
            let pending = newest.as_ref().and_then(|candidate| candidate.crd.pending());
            if let Some(state) = state {
                self.report(digest, state, pending);
            }

            let deadlines = newest.iter().chain(&stand_in).filter_map(|candidate| candidate.deadline(&shared));
            let deadline = deadlines.chain((!is_held && stand_in.is_some()).then_some(end_of_grace)).min();
            let chore = self.chore.as_mut().map(|(_, chore)| chore);
            tokio::select! {
                _ = kinds.changed() => {}
                _ = health.changed() => {}
                _ = leading.changed() => {}
                _ = approvals.changed() => {}
                Some(()) = OptionFuture::from(newest.as_mut().map(|candidate| candidate.crd.news())) => {}
                () = retry::sleep_until(deadline) => {}
                () = self.ledger.next_answer() => {}
                () = self.succession.changed() => {}
                Some(()) = OptionFuture::from(chore) => {}
            }
        }
    }

    /// Prepares the revision as a standby would, without a write. `None` if its parents' kind is not served.
    pub async fn stand_by(shared: Arc<Shared>, program: Arc<Program>) -> Result<Option<Running>, Problem> {
        let (mut this, mut candidate) = (Self::new(shared.clone(), &program.name, drop), Candidate::new(program));
        (candidate.has_started, candidate.reads_any_version) = (true, candidate.program.parent.crd.is_some());
        let mut kinds = shared.kinds.changed.subscribe();
        while candidate.named_kinds(&shared).map_err(|setback| problem_of(&setback))?.is_none() {
            kinds.changed().await.ok();
        }
        loop {
            this.prepare(&mut candidate, None, false).await.map_err(|setback| problem_of(&setback))?;
            if !this.ledger.awaits_answers() {
                // A preview must not pass over what a run would prune a moment later.
                return this.ledger.passing_setback().map_or(Ok(this.active), |setback| Err(problem_of(&setback)));
            }
            this.ledger.next_answer().await;
        }
    }

    fn runs(&self, candidate: &Candidate) -> bool {
        self.active.as_ref().is_some_and(|Running { revision, .. }| {
            Arc::ptr_eq(&revision.program, &candidate.program) && !revision.is_superseded()
        })
    }

    fn report(&self, digest: Digest, state: State, pending: Option<Pending>) {
        let is_logged = matches!(state, State::Logged(_));
        let state = match state {
            State::Runs(message) => Ok(message),
            State::Troubled(problem) | State::Logged(problem) => Err(problem),
        };
        let last_good = self.last_good.as_ref().map(|good| good.spec.clone());
        let (definition, report) =
            (self.name.as_str(), Some(Report { digest, state: state.clone(), last_good, pending }));
        let is_news = self.shared.reports.send_if_modified(|reports| {
            let entry = reports.as_mut().and_then(|reports| reports.get_mut(definition));
            entry.is_some_and(|entry| std::mem::replace(entry, report.clone()) != report)
        });
        if !is_news {
            return;
        }
        self.shared.metrics.show_readiness(definition, state.is_ok());
        match &state {
            Ok(message) => tracing::info!(definition, "{message}"),
            Err(problem) if problem.class == Class::Blocked => tracing::info!(definition, "{}", problem.message),
            Err(_) if is_logged => {}
            Err(problem) => tracing::error!(definition, "{}", problem.message),
        }
        if let Some(problem) = state
            .err()
            .filter(|problem| problem.reason == Reason::CrdTimeout && self.shared.settings.exit_on_crd_timeout)
        {
            (self.tell)(Event::CrdTimeout(format!("{definition}: {}", problem.message)));
        }
    }

    /// `None` is no news.
    async fn attempt(
        &mut self,
        candidate: &mut Candidate,
        predecessor: Option<&Program>,
        is_leading: bool,
    ) -> Option<State> {
        if !is_leading {
            candidate.crd.stand_back();
        }
        // No change of another definition's kinds cuts a backoff short.
        if candidate.backs_off() {
            return None;
        }
        let outcome = match self.succession.obstacle(&self.shared, &candidate.program).await {
            Ok(None) => self.prepare(candidate, predecessor, is_leading).await,
            stopped => stopped.map(|problem| problem.map(State::Troubled)),
        };
        candidate.note(outcome)
    }

    /// `predecessor` is the last good version, which the candidate has yet to displace.
    async fn prepare(
        &mut self,
        candidate: &mut Candidate,
        predecessor: Option<&Program>,
        is_leading: bool,
    ) -> Result<Option<State>, Setback> {
        let (shared, program) = (self.shared.clone(), candidate.program.clone());
        self.chore.take_if(|_| !is_leading);
        if shared.settings.require_service_account && program.service_account.is_none() {
            let message = "this engine runs only definitions that set spec.serviceAccount";
            return Ok(Some(State::Troubled(Problem::new(Class::Stalled, Reason::ServiceAccountRequired, message))));
        }
        let api = candidate.identity(&shared)?;
        let Some(mut named) = candidate.named_kinds(&shared)? else { return Ok(None) };
        let parent = candidate.parent_kind(&named);
        // A version that cannot run must leave no trace: not in the CRD that its predecessor reads, nor in the ledger.
        if let Some(obstacle) = predecessor.and_then(|other| candidate.obstacle(&shared, &api, &named, other)) {
            return Ok(obstacle);
        }
        // A stand-in takes no schema back, since parents may use the newer one already.
        let keeps_crd = candidate.successor.is_none() || parent.is_none();
        let obstacle = match () {
            () if keeps_crd && is_leading && shared.settings.shard.is_first() => {
                candidate.crd.keep(&shared, &program, predecessor.is_some()).await?
            }
            () if predecessor.is_some() || !candidate.has_started => {
                candidate.crd.await_writer(&shared, &program, predecessor.is_some()).await?
            }
            () => None,
        };
        // With no last good version to run meanwhile, it serves only deleted parents.
        let is_barred = obstacle.as_ref().is_some_and(|obstacle| obstacle.bars_the_start);
        let held = obstacle.and_then(|obstacle| obstacle.problem).map(State::Troubled);
        if is_barred && (predecessor.is_some() || parent.is_none() || held.is_none()) {
            return Ok(held);
        }
        let missing = candidate.missing(&named);
        let waiting = held.or(candidate.wait_for(&shared, &missing).map(State::Troubled));
        let Some(parent) = parent else {
            if predecessor.is_none() {
                self.active = None;
                (self.tell)(Event::Deactivated);
                let chore = || ledger::free_remains(shared, program.clone()).boxed();
                self.begin_chore((program.digest, false), is_leading, chore);
            }
            return Ok(waiting);
        };
        if keeps_crd && candidate.crd.is_outdated(&parent) {
            return Ok(None);
        }
        self.ledger.keep(&shared, &program, candidate.recorded_as, &api, is_leading).await?;

        let former = self.ledger.former_kinds(self.active.as_ref().map(|running| &*running.definition), &mut named);
        candidate.has_started |= missing.is_empty() && !is_barred || predecessor.is_some();
        let kinds = KindsInUse { parent, named, only_terminating: !candidate.has_started };
        let is_current = |Running { definition, revision }: &Running| {
            revision.kinds == kinds && definition.former_kinds == former && definition.writable == is_leading
        };
        let previous = self.active.as_ref().map_or_else(Weak::new, |running| Arc::downgrade(&running.revision));
        let running = self.active.clone().filter(|running| self.runs(candidate) && is_current(running));
        let running = running.unwrap_or_else(|| {
            let revision = Revision::new(&shared, &program, &api, kinds).standing_in_for(candidate.successor);
            let running = Running::open(&shared, revision, former, is_leading);
            self.ledger.starts(&program);
            (self.tell)(Event::Activated(running.clone()));
            running
        });
        candidate.trial = None;
        let failing = self.active.insert(running).definition.failing_watches();
        let record = self.ledger.record().clone();
        let chore = || ledger::free_former_parents(shared.clone(), program.clone(), record, previous).boxed();
        self.begin_chore((program.digest, true), is_leading, chore);
        // No CRD event tells of an aggregated API that went, or of anything where CRDs are not watched.
        for (kind, _) in failing.iter().flatten().filter(|(_, failure)| failure.cause == Cause::NotServed) {
            shared.kinds.recheck(&kind.id);
        }
        if candidate.has_started && candidate.successor.is_none() {
            candidate.crd.retire_versions(&shared, &program);
        }
        let caveats = self.ledger.caveats().chain(candidate.crd.caveat());
        let caveats: String = caveats.map(|caveat| format!("; but {caveat}")).collect();
        Ok(waiting.or_else(|| {
            Some(match failing?.into_iter().next() {
                Some((kind, failure)) => State::cannot_watch(&kind, failure),
                None if program.suspend => State::Runs(format!("suspended{caveats}")),
                None if !program.has_parent() => State::Runs(format!("reconciling without a parent{caveats}")),
                None => State::Runs(format!("reconciling {}{caveats}", program.parent.kind.id)),
            })
        }))
    }

    fn begin_chore(&mut self, about: (Digest, bool), is_leading: bool, work: impl FnOnce() -> BoxFuture<'static, ()>) {
        if is_leading && self.chore.as_ref().is_none_or(|(earlier, _)| *earlier != about) {
            // One that is done stays in place, so that it is not begun again.
            self.chore = Some((about, work().then(|()| std::future::pending()).boxed()));
        }
    }
}
