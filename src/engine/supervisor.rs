//! One task for each definition. For each revision it makes the CRD, records the kinds and waits for what is missing,
//! and it hands the dispatcher a new [`Running`] whenever any of that changes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{
    crd,
    definition::Running,
    former, metrics,
    retry::{self, Setback, during},
    revision::{KindsInUse, Revision},
    shared::{Report, Shared},
};
use crate::{
    cluster::Api,
    model::{Cause, Failure, GroupKind, Kind, KindName},
    plan::{Class, Problem, Reason},
    program::Program,
};

/// While a kind is missing. CRDs are watched, so this only matters for an aggregated API.
const RECHECK: Duration = Duration::from_secs(60);

pub enum Event {
    Activated(Running),
    /// The parent's kind is no longer served.
    Deactivated(Arc<Program>),
    CrdTimeout(String),
}

enum State {
    Runs(String),
    Troubled(Problem),
    /// The watch has logged it, once for all definitions.
    CannotWatch(Problem),
}

pub struct Supervisor {
    shared: Arc<Shared>,
    events: mpsc::UnboundedSender<Event>,
    ledger: former::Keeper,
    /// That of the last revision to get as far as its ledger.
    parent_kind: Option<GroupKind>,
}

/// A revision on its way to running, or running.
struct Candidate {
    program: Arc<Program>,
    api: Option<Api>,
    crd: crd::Keeper,
    /// Known once the ledger is read; with whether it was also written.
    former_kinds: Option<(Vec<KindName>, bool)>,
    running: Option<Running>,
    has_started: bool,
    missing_since: Option<Instant>,
    next_recheck: Instant,
}

impl Supervisor {
    pub fn new(shared: Arc<Shared>, events: mpsc::UnboundedSender<Event>) -> Self {
        Self { shared, events, ledger: former::Keeper::default(), parent_kind: None }
    }

    /// Ends when the sender of the revisions is dropped.
    pub async fn run(mut self, mut revisions: watch::Receiver<Arc<Program>>) {
        loop {
            let candidate = Candidate::new(revisions.borrow_and_update().clone());
            tokio::select! {
                biased;
                changed = revisions.changed() => if changed.is_err() { return },
                () = self.look_after(candidate) => {}
            }
        }
    }

    async fn look_after(&mut self, mut candidate: Candidate) {
        let shared = self.shared.clone();
        let (mut kinds, mut health, mut leading) =
            (shared.kinds.changed.subscribe(), shared.watches.health.subscribe(), shared.leading.subscribe());
        let mut failures = 0;
        loop {
            kinds.mark_unchanged();
            health.mark_unchanged();
            let is_leading = *leading.borrow_and_update();
            match self.prepare(&mut candidate, is_leading).await {
                Ok(state) => {
                    failures = 0;
                    state.into_iter().for_each(|state| self.report(&candidate.program, state));
                }
                Err(setback) => {
                    failures += 1;
                    if setback.failure.needs_a_person() || failures > 3 {
                        self.report(&candidate.program, State::Troubled(problem_of(&setback)));
                    }
                    // No change of another definition's kinds cuts this short.
                    tokio::time::sleep(retry::delay(&setback.failure, failures)).await;
                    continue;
                }
            }
            let deadline = candidate.missing_since.map(|since| {
                let timeout = Some(since + shared.settings.crd_timeout).filter(|end| Instant::now() < *end);
                timeout.map_or(candidate.next_recheck, |end| end.min(candidate.next_recheck))
            });
            tokio::select! {
                _ = kinds.changed() => {}
                _ = health.changed() => {}
                _ = leading.changed() => {}
                () = retry::sleep_until(deadline) => {}
            }
        }
    }

    /// Prepares the revision as a standby would, without a write. `None` if its parents' kind is not served.
    pub async fn stand_by(mut self, program: Arc<Program>) -> Result<Option<Running>, Problem> {
        let mut candidate = Candidate { has_started: true, ..Candidate::new(program) };
        self.prepare(&mut candidate, false).await.map_err(|setback| problem_of(&setback))?;
        Ok(candidate.running)
    }

    fn report(&self, program: &Program, state: State) {
        let is_logged = matches!(state, State::CannotWatch(_));
        let state = match state {
            State::Runs(message) => Ok(message),
            State::Troubled(problem) | State::CannotWatch(problem) => Err(problem),
        };
        let (definition, report) =
            (program.name.as_str(), Some(Report { revision: program.revision, state: state.clone() }));
        let is_news = self.shared.reports.send_if_modified(|reports| {
            let entry = reports.as_mut().and_then(|reports| reports.get_mut(definition));
            entry.is_some_and(|entry| std::mem::replace(entry, report.clone()) != report)
        });
        if !is_news {
            return;
        }
        self.shared.metrics.definition_ready.get_or_create(&metrics::of(definition)).set(state.is_ok().into());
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
            self.events.send(Event::CrdTimeout(format!("{definition}: {}", problem.message))).ok();
        }
    }

    /// `None` is no news.
    async fn prepare(&mut self, candidate: &mut Candidate, is_leading: bool) -> Result<Option<State>, Setback> {
        let (shared, program) = (self.shared.clone(), candidate.program.clone());
        if shared.settings.require_service_account && program.service_account.is_none() {
            let message = "this engine runs only definitions that set spec.serviceAccount";
            return Ok(Some(State::Troubled(Problem::new(Class::Stalled, Reason::ServiceAccountRequired, message))));
        }
        let api = candidate.identity(&shared)?;
        if is_leading && shared.settings.shard.is_first() {
            candidate.crd.keep(&shared, &program).await?;
        }
        let mut named = named_kinds(&shared, &program).await?;
        let missing: Vec<_> =
            program.required_kinds().into_iter().filter(|name| named.get(name).is_none_or(Option::is_none)).collect();
        // A CRD that was only just written needs a moment to be established.
        let is_brief = candidate.crd.written_at.is_some_and(|at| at.elapsed() < RECHECK / 2)
            && missing == [program.parent.kind.clone()];
        let waiting =
            candidate.wait_for(&shared, &missing).filter(|problem| !is_brief || problem.class == Class::Stalled);
        let Some(parent) = named.get(&program.parent.kind).cloned().flatten() else {
            candidate.running = None;
            self.events.send(Event::Deactivated(program)).ok();
            return Ok(waiting.map(State::Troubled));
        };
        if candidate.crd.is_outdated(&parent) {
            return Ok(None);
        }
        let former_kinds = match candidate.former_kinds.clone().filter(|(_, written)| *written || !is_leading) {
            Some((known, _)) => known,
            None => {
                // The revision before would give its parents their finalizers back as fast as they are freed.
                if self.parent_kind.replace(parent.id.clone()).is_some_and(|former| former != parent.id) {
                    self.events.send(Event::Deactivated(program.clone())).ok();
                }
                let found = self.ledger.keep(&shared, &program, &api, is_leading).await?;
                candidate.former_kinds.insert((found, is_leading)).0.clone()
            }
        };
        for name in &former_kinds {
            named.insert(name.clone(), resolve(&shared, name).await?);
        }
        candidate.has_started |= missing.is_empty();
        let kinds = KindsInUse { parent, named, only_terminating: !candidate.has_started };
        let is_current = |Running { definition, revision }: &Running| {
            revision.kinds == kinds && definition.former_kinds == former_kinds && definition.writable == is_leading
        };
        let running = candidate.running.take().filter(is_current).unwrap_or_else(|| {
            let running =
                Running::open(&shared, Revision::new(&shared, &program, &api, kinds), former_kinds, is_leading);
            self.ledger.starts(&program);
            self.events.send(Event::Activated(running.clone())).ok();
            running
        });
        let failing = candidate.running.insert(running).definition.failing_watches();
        // No CRD event tells of an aggregated API that went, or of anything where CRDs are not watched.
        for (kind, _) in failing.iter().flatten().filter(|(_, failure)| failure.cause == Cause::NotServed) {
            shared.kinds.recheck(&kind.id);
        }
        let caveat = self.ledger.warning.as_ref().map(|warning| format!("; but {warning}")).unwrap_or_default();
        Ok(waiting.map(State::Troubled).or_else(|| {
            Some(match failing?.into_iter().next() {
                Some((kind, failure)) => {
                    State::CannotWatch(problem_of(&during(format!("watch {}", kind.resource()))(failure)))
                }
                None if program.suspend => State::Runs("suspended".to_owned()),
                None => State::Runs(format!("reconciling {}{caveat}", program.parent.kind.id)),
            })
        }))
    }
}

impl Candidate {
    fn new(program: Arc<Program>) -> Self {
        Self {
            program,
            api: None,
            crd: crd::Keeper::default(),
            former_kinds: None,
            running: None,
            has_started: false,
            missing_since: None,
            next_recheck: Instant::now() + RECHECK,
        }
    }

    fn identity(&mut self, shared: &Shared) -> Result<Api, Setback> {
        let api = match (self.api.take(), &self.program.service_account) {
            (Some(api), _) => api,
            (None, None) => shared.connection.api.clone(),
            (None, Some(account)) => {
                shared.connection.impersonate(&account.namespace, &account.name).map_err(|error| {
                    during("act as the service account")(Failure::new(Cause::Invalid, error.to_string()))
                })?
            }
        };
        Ok(self.api.insert(api).clone())
    }

    fn wait_for(&mut self, shared: &Shared, missing: &[KindName]) -> Option<Problem> {
        self.missing_since = (!missing.is_empty()).then(|| self.missing_since.unwrap_or_else(Instant::now));
        let (since, timeout) = (self.missing_since?, shared.settings.crd_timeout);
        if self.next_recheck <= Instant::now() {
            missing.iter().for_each(|name| shared.kinds.recheck(&name.id));
            self.next_recheck = Instant::now() + RECHECK;
        }
        let names = missing.iter().map(KindName::to_string).collect::<Vec<_>>().join(", ");
        Some(if since.elapsed() < timeout {
            Problem::new(Class::Blocked, Reason::WaitingForCrds, format!("waiting for the CRDs of {names}"))
        } else {
            let advice = "install it, or mark what uses it as optional";
            Problem::new(
                Class::Stalled,
                Reason::CrdTimeout,
                format!("still no established CRD for {names} after {timeout:?}: {advice}"),
            )
        })
    }
}

async fn resolve(shared: &Shared, name: &KindName) -> Result<Option<Arc<Kind>>, Setback> {
    shared.kinds.resolve(name).await.map_err(during(format!("look up {name}")))
}

async fn named_kinds(shared: &Shared, program: &Program) -> Result<HashMap<KindName, Option<Arc<Kind>>>, Setback> {
    let (children, inputs) = (program.children.iter(), program.inputs.iter().filter_map(|input| input.literal_kind()));
    let names: Vec<_> =
        children.map(|child| child.kind.clone()).chain(inputs).chain([program.parent.kind.clone()]).collect();
    let mut kinds = HashMap::new();
    for name in names {
        match resolve(shared, &name).await {
            Ok(kind) => _ = kinds.insert(name, kind),
            // Each parent that needs it will say so.
            Err(_) if !program.required_kinds().contains(&name) => {}
            Err(setback) => return Err(setback),
        }
    }
    Ok(kinds)
}

fn problem_of(Setback { step, failure }: &Setback) -> Problem {
    let message = format!("cannot {step}: {failure}");
    match failure.cause {
        Cause::Forbidden => {
            Problem::new(Class::Stalled, Reason::Forbidden, message + "; `evenkeel rbac` prints the role to grant")
        }
        _ if failure.needs_a_person() => Problem::new(Class::Stalled, Reason::Invalid, message),
        _ => Problem::new(Class::Error, Reason::Retrying, message),
    }
}
