//! One task for each definition. It makes the CRD, records the kinds, waits for what is missing, and hands the
//! dispatcher a new [`Active`] whenever any of that changes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::{sync::mpsc, time::Instant};

use super::{
    Report, Shared,
    active::{self, Active, Footing},
    ledger::{self, Ledger, Reach},
    metrics,
    perform::perform,
    retry,
};
use crate::{
    cluster::Api,
    model::{
        Cause, Failure, GroupKind, Kind, KindName, Object, Selector, builtin,
        names::{self, Slug},
    },
    plan::{Class, Problem, standalone},
    program::Program,
};

/// While a kind is missing. CRDs are watched, so this only matters for an aggregated API.
const RECHECK: Duration = Duration::from_secs(60);

pub enum Event {
    Activated(Arc<Active>),
    /// The parent's kind is no longer served.
    Deactivated(Arc<Program>),
    CrdTimeout(String),
}

/// A step that failed, and is tried again.
struct Setback {
    step: String,
    failure: Failure,
}

fn during(step: impl Into<String>) -> impl FnOnce(Failure) -> Setback {
    |failure| Setback { step: step.into(), failure }
}

pub struct Supervisor {
    shared: Arc<Shared>,
    program: Arc<Program>,
    events: mpsc::UnboundedSender<Event>,
    /// What the version before this one made. Its writes may still be in flight.
    inherited: BTreeSet<GroupKind>,
    api: Option<Api>,
    active: Option<Arc<Active>>,
    /// The revision of the CRD, as the watch last showed it and as we last left it, when it was checked.
    crd_checked: Option<(Option<String>, Option<String>)>,
    /// Known once the ledger is read; with whether it was also written.
    former_kinds: Option<(Vec<KindName>, bool)>,
    crd_written: Option<Instant>,
    has_started: bool,
    missing_since: Option<Instant>,
    next_recheck: Instant,
}

impl Supervisor {
    pub fn new(
        shared: Arc<Shared>,
        program: Arc<Program>,
        previous: Option<&Active>,
        events: mpsc::UnboundedSender<Event>,
    ) -> Self {
        let inherited =
            previous.into_iter().flat_map(|active| active.program.owned_kinds()).map(|name| name.id.clone()).collect();
        Self {
            shared,
            program,
            events,
            inherited,
            api: None,
            active: None,
            crd_checked: None,
            former_kinds: None,
            crd_written: None,
            has_started: false,
            missing_since: None,
            next_recheck: Instant::now() + RECHECK,
        }
    }

    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let (mut kinds, mut health, mut leading) =
            (shared.kinds.changed.subscribe(), shared.watches.health.subscribe(), shared.leading.subscribe());
        let mut failures = 0;
        loop {
            kinds.mark_unchanged();
            health.mark_unchanged();
            let is_leading = *leading.borrow_and_update();
            let deadline = match self.prepare(is_leading).await {
                Ok(state) => {
                    failures = 0;
                    state.into_iter().for_each(|state| self.report(state));
                    self.missing_since.map(|since| {
                        Some(since + shared.settings.crd_timeout)
                            .filter(|end| Instant::now() < *end)
                            .map_or(self.next_recheck, |end| end.min(self.next_recheck))
                    })
                }
                Err(Setback { step, failure }) => {
                    failures += 1;
                    if failure.needs_a_person() || failures > 3 {
                        self.report(Err(setback_problem(&step, &failure)));
                    }
                    // No change of another definition's kinds cuts this short.
                    tokio::time::sleep(retry::delay(&failure, failures)).await;
                    continue;
                }
            };
            tokio::select! {
                _ = kinds.changed() => {}
                _ = health.changed() => {}
                _ = leading.changed() => {}
                () = super::dispatch::sleep_until(deadline) => {}
            }
        }
    }

    /// Prepares the definition as a standby would, without a write. `None` if its parents' kind is not served.
    pub async fn stand_by(mut self) -> Result<Option<Arc<Active>>, Problem> {
        self.has_started = true;
        self.prepare(false).await.map_err(|Setback { step, failure }| setback_problem(&step, &failure))?;
        Ok(self.active)
    }

    fn report(&self, state: Result<String, Problem>) {
        let (definition, report) =
            (self.program.name.as_str(), Some(Report { digest: self.program.digest, state: state.clone() }));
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
            // The watch has logged it, once for all definitions.
            Err(problem) if problem.message.starts_with("cannot watch") => {}
            Err(problem) => tracing::error!(definition, "{}", problem.message),
        }
        if let Some(problem) =
            state.err().filter(|problem| problem.reason == "CrdTimeout" && self.shared.settings.exit_on_crd_timeout)
        {
            self.events.send(Event::CrdTimeout(format!("{definition}: {}", problem.message))).ok();
        }
    }

    /// `None` is no news.
    async fn prepare(&mut self, is_leading: bool) -> Result<Option<Result<String, Problem>>, Setback> {
        let (shared, program) = (self.shared.clone(), self.program.clone());
        if shared.settings.require_service_account && program.service_account.is_none() {
            let message = "this engine runs only definitions that set spec.serviceAccount";
            return Ok(Some(Err(Problem::new(Class::Stalled, "ServiceAccountRequired", message))));
        }
        let api = self.identity()?;
        if is_leading && shared.settings.shard.is_first() {
            self.keep_crd().await?;
        }
        let mut kinds = self.named_kinds().await?;
        let missing: Vec<_> =
            program.required_kinds().into_iter().filter(|name| kinds.get(name).is_none_or(Option::is_none)).collect();
        // A CRD that was only just written needs a moment to be established.
        let is_brief =
            self.crd_written.is_some_and(|at| at.elapsed() < RECHECK / 2) && missing == [program.parent.kind.clone()];
        let waiting = self.wait_for(&missing).filter(|problem| !is_brief || problem.class == Class::Stalled);
        let Some(parent_kind) = kinds.get(&program.parent.kind).cloned().flatten() else {
            self.active = None;
            self.events.send(Event::Deactivated(program)).ok();
            return Ok(waiting.map(Err));
        };
        // The facts must be those of the schema that was just written.
        if let Some((_, Some(written))) = &self.crd_checked
            && *written != parent_kind.crd_revision
            && !parent_kind.crd_revision.is_empty()
        {
            return Ok(None);
        }
        let former_kinds = self.keep_ledger(is_leading, &api).await?;
        for name in &former_kinds {
            kinds.insert(name.clone(), self.resolve(name).await?);
        }
        self.has_started |= missing.is_empty();
        let footing =
            Footing { parent_kind, kinds, former_kinds, only_terminating: !self.has_started, writable: is_leading };
        if self.active.as_ref().is_none_or(|active| active.footing != footing) {
            let active = self.active.insert(Arc::new(Active::new(&shared, &program, &api, footing)));
            self.events.send(Event::Activated(active.clone())).ok();
        }
        let failing = self.active.as_ref().and_then(|active| active.failing_watches());
        // No CRD event tells of an aggregated API that went, or of anything where CRDs are not watched.
        for (kind, _) in failing.iter().flatten().filter(|(_, failure)| failure.cause == Cause::NotServed) {
            shared.kinds.recheck(&kind.id);
        }
        Ok(waiting.map(Err).or_else(|| {
            Some(match failing?.first() {
                Some((kind, failure)) => Err(setback_problem(&format!("watch {}", kind.resource()), failure)),
                None if program.suspend => Ok("suspended".to_owned()),
                None => Ok(format!("reconciling {}", program.parent.kind.id)),
            })
        }))
    }

    fn identity(&mut self) -> Result<Api, Setback> {
        let api = match (self.api.take(), &self.program.service_account) {
            (Some(api), _) => api,
            (None, None) => self.shared.connection.api.clone(),
            (None, Some(account)) => {
                self.shared.connection.impersonate(&account.namespace, &account.name).map_err(|error| {
                    during("act as the service account")(Failure::new(Cause::Invalid, error.to_string()))
                })?
            }
        };
        Ok(self.api.insert(api).clone())
    }

    async fn resolve(&self, name: &KindName) -> Result<Option<Arc<Kind>>, Setback> {
        self.shared.kinds.resolve(name).await.map_err(during(format!("look up {name}")))
    }

    async fn named_kinds(&self) -> Result<HashMap<KindName, Option<Arc<Kind>>>, Setback> {
        let program = &self.program;
        let inputs = program.inputs.iter().filter_map(|input| input.literal_kind());
        let mut kinds = HashMap::new();
        for name in program
            .children
            .iter()
            .map(|child| child.kind.clone())
            .chain(inputs)
            .chain([program.parent.kind.clone()])
            .collect::<Vec<_>>()
        {
            match self.resolve(&name).await {
                Ok(kind) => _ = kinds.insert(name, kind),
                // Each parent that needs it will say so.
                Err(_) if !program.required_kinds().contains(&name) => {}
                Err(setback) => return Err(setback),
            }
        }
        Ok(kinds)
    }

    fn wait_for(&mut self, missing: &[KindName]) -> Option<Problem> {
        self.missing_since = (!missing.is_empty()).then(|| self.missing_since.unwrap_or_else(Instant::now));
        let (since, timeout) = (self.missing_since?, self.shared.settings.crd_timeout);
        if self.next_recheck <= Instant::now() {
            missing.iter().for_each(|name| self.shared.kinds.recheck(&name.id));
            self.next_recheck = Instant::now() + RECHECK;
        }
        let names = missing.iter().map(KindName::to_string).collect::<Vec<_>>().join(", ");
        Some(if since.elapsed() < timeout {
            Problem::new(Class::Blocked, "WaitingForCrds", format!("waiting for the CRDs of {names}"))
        } else {
            Problem::new(
                Class::Stalled,
                "CrdTimeout",
                format!(
                    "still no established CRD for {names} after {timeout:?}: install it, or mark what uses it as optional"
                ),
            )
        })
    }

    async fn keep_crd(&mut self) -> Result<(), Setback> {
        let (program, api) = (self.program.clone(), self.shared.connection.api.clone());
        let seen = self.shared.kinds.crd_revision(&program.parent.kind.id);
        let is_checked = self
            .crd_checked
            .as_ref()
            .is_some_and(|(before, written)| *before == seen || seen.is_some() && *written == seen);
        let Some(desired) = program.parent.crd.as_ref().filter(|_| !is_checked) else {
            self.crd_checked.iter_mut().for_each(|(before, _)| before.clone_from(&seen));
            return Ok(());
        };
        let (kind, definition) = (builtin::of::<CustomResourceDefinition>(), program.name.as_str());
        let reference = Object::from(desired.clone()).reference();
        let live = match api.get(&kind, &reference).await {
            Err(failure)
                if failure.cause == Cause::Forbidden && self.resolve(&program.parent.kind).await?.is_some() =>
            {
                tracing::warn!(definition, object = %reference, "no right to manage the CRD; using it as it is");
                self.crd_checked = Some((seen, None));
                return Ok(());
            }
            other => other.map_err(during(format!("read {reference}")))?,
        };
        let mut written = None;
        if !may_write_crd(&self.shared, &program, live.as_ref()).await.map_err(during("read a ledger"))? {
            tracing::info!(definition, object = %reference, "the CRD was made by someone else; using it as it is");
        } else if let Some(op) = standalone::crd(desired, &program.slug, &kind, live.as_ref()) {
            let answer = perform(&api, &kind, &reference, &program.slug.manager(), &op)
                .await
                .map_err(during(format!("{} {reference}", op.verb())))?;
            tracing::info!(definition, object = %reference, "{}", op.past_tense());
            self.crd_written = Some(Instant::now());
            written = answer
                .map(|answer| format!("{}/{}", answer.object.uid(), answer.object.generation().unwrap_or_default()));
        }
        self.crd_checked = Some((seen, written));
        Ok(())
    }

    /// Records the kinds before their first use, and returns the former ones that still have children.
    async fn keep_ledger(&mut self, is_leading: bool, api: &Api) -> Result<Vec<KindName>, Setback> {
        if let Some((former, _)) = self.former_kinds.as_ref().filter(|(_, written)| *written || !is_leading) {
            return Ok(former.clone());
        }
        let (shared, program) = (&self.shared, &self.program);
        let step = format!("keep the ledger {}", ledger::reference(&shared.connection, &program.slug));
        let mut ledger = Ledger::load(&shared.connection, &program.slug).await.map_err(during(&step))?;
        let mut record = ledger.record.including(program);
        if is_leading {
            let former_parents = record.parents.iter().filter(|id| **id != program.parent.kind.id).cloned().collect();
            match ledger.free_parents(&reach(shared), &former_parents).await {
                Err(failure) if failure.needs_a_person() => {
                    tracing::warn!(definition = program.name, error = %failure, "cannot free the parents of a former kind")
                }
                other => _ = other.map_err(during("free the parents of a former kind"))?,
            }
            record.children.extend(self.inherited.iter().cloned());
            ledger.store(&shared.connection.api, record.clone()).await.map_err(during(&step))?;
        }
        let mut former = vec![];
        for id in record.children.iter().filter(|id| !program.owned_kinds().iter().any(|name| name.id == **id)) {
            if self.has_children(api, id).await? {
                former.push(id.preferred());
            }
        }
        Ok(self.former_kinds.insert((former, is_leading)).0.clone())
    }

    async fn has_children(&self, api: &Api, id: &GroupKind) -> Result<bool, Setback> {
        let Some(kind) = self.resolve(&id.preferred()).await? else { return Ok(false) };
        let ours = Selector::label(names::DEFINITION_LABEL, vec![self.program.slug.as_str().to_owned()]);
        for namespace in active::namespaces(&self.shared, &self.program) {
            match api.list(&kind, namespace.as_deref(), &ours, |_| true).await {
                Ok(found) if found.is_empty() && !self.inherited.contains(id) => {}
                Ok(_) => return Ok(true),
                Err(failure) if failure.needs_a_person() => {
                    tracing::warn!(
                        definition = self.program.name,
                        resource = kind.resource(),
                        "no right to list a former kind; its children are not pruned"
                    );
                    return Ok(false);
                }
                Err(failure) => return Err(during(format!("list {}", kind.resource()))(failure)),
            }
        }
        Ok(false)
    }
}

/// A CRD is written only by the definition that made it, or once that one is released.
pub async fn may_write_crd(shared: &Shared, program: &Program, live: Option<&Object>) -> Result<bool, Failure> {
    let Some(live) = live else { return Ok(true) };
    let Some(maker) = standalone::crd_maker(live).filter(|_| !live.is_terminating()) else { return Ok(false) };
    let known = shared.known.lock().get(&maker).copied();
    match known {
        _ if maker == program.slug => Ok(true),
        Some(in_use) => Ok(!in_use),
        None => match Ledger::load(&shared.connection, &maker).await {
            Err(failure) if failure.needs_a_person() => Ok(false),
            ledger => ledger.map(|ledger| ledger.record.released),
        },
    }
}

fn reach(shared: &Shared) -> Reach<'_> {
    Reach {
        connection: &shared.connection,
        kinds: &shared.kinds,
        namespaces: &shared.settings.watch_namespaces,
        shard: shared.settings.shard,
    }
}

fn setback_problem(step: &str, failure: &Failure) -> Problem {
    match failure.cause {
        Cause::Forbidden => Problem::new(
            Class::Stalled,
            "Forbidden",
            format!("cannot {step}: {failure}; `evenkeel rbac` prints the role to grant"),
        ),
        _ if failure.needs_a_person() => Problem::new(Class::Stalled, "Invalid", format!("cannot {step}: {failure}")),
        _ => Problem::new(Class::Error, "Retrying", format!("cannot {step}: {failure}")),
    }
}

/// Frees a removed definition's parents, as soon as this process leads.
pub async fn release(shared: Arc<Shared>, definition: String) {
    let slug = Slug::new(&definition);
    for failures in 1.. {
        shared.leading.subscribe().wait_for(|leading| *leading).await.ok();
        let released = async {
            let mut ledger = Ledger::load(&shared.connection, &slug).await?;
            if ledger.exists() { ledger.release(&reach(&shared)).await } else { Ok(vec![]) }
        };
        match released.await {
            Ok(freed) => {
                return tracing::info!(definition, freed = freed.len(), "the definition is removed; its children stay");
            }
            Err(failure) => {
                if failure.cause != Cause::Conflict {
                    tracing::warn!(definition, error = %failure, "cannot free the parents of a removed definition yet");
                }
                tokio::time::sleep(retry::delay(&failure, failures)).await;
            }
        }
    }
}
