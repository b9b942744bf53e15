//! A version of a definition on its way to running, and what stands in that way.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::Api,
    engine::{
        crd,
        definition::{FormerKinds, Running},
        retry::{self, Setback, during},
        revision::{KindsInUse, Revision},
        shared::Shared,
    },
    model::{Cause, Digest, Doubt, Failure, Kind, KindName, whole_cluster},
    plan::{Class, Problem, Reason},
    program::{Program, Successor},
};

/// While a kind is missing. CRDs are watched, so this only matters for an aggregated API.
const RECHECK: Duration = Duration::from_secs(60);

type Named = HashMap<KindName, Option<Arc<Kind>>>;

pub enum State {
    Runs(String),
    Troubled(Problem),
    /// The watch or the source has logged it.
    Logged(Problem),
}

impl State {
    pub fn cannot_watch(kind: &Kind, failure: Failure) -> Self {
        Self::Logged(problem_of(&during(format!("watch {}", kind.resource()))(failure)))
    }

    /// With a remark that makes it worth a log line of its own.
    pub fn adding(self, remark: &str) -> Self {
        match self {
            Self::Runs(message) => Self::Runs(format!("{message}; {remark}")),
            Self::Troubled(mut problem) | Self::Logged(mut problem) => {
                problem.message = format!("{}; {remark}", problem.message);
                Self::Troubled(problem)
            }
        }
    }
}

pub struct Candidate {
    pub program: Arc<Program>,
    /// The revision whose kinds it has.
    pub recorded_as: Digest,
    /// Set if it stands in for a newer version.
    pub successor: Option<Successor>,
    pub crd: crd::Keeper,
    pub has_started: bool,
    /// For a preview, which cannot wait for `parent.crd` to serve a new version. All versions read the same.
    pub reads_any_version: bool,
    /// Keeps its watches open while it is not known whether they work.
    pub trial: Option<Running>,
    api: Option<Api>,
    missing_since: Option<Instant>,
    next_recheck: Instant,
    failures: u32,
    retry_at: Option<Instant>,
    /// When it was last looked at. Every deadline up to then has had its effect.
    seen_at: Instant,
}

impl Candidate {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            recorded_as: program.digest,
            program,
            successor: None,
            crd: crd::Keeper::default(),
            has_started: false,
            reads_any_version: false,
            trial: None,
            api: None,
            missing_since: None,
            next_recheck: Instant::now() + RECHECK,
            failures: 0,
            retry_at: None,
            seen_at: Instant::now(),
        }
    }

    /// Whether it is too early for another attempt. Otherwise one is taken to begin now.
    pub fn backs_off(&mut self) -> bool {
        self.seen_at = Instant::now();
        self.retry_at.is_some_and(|at| self.seen_at < at)
    }

    /// What to report of an attempt.
    pub fn note(&mut self, outcome: Result<Option<State>, Setback>) -> Option<State> {
        self.failures = if outcome.is_ok() { 0 } else { self.failures + 1 };
        self.retry_at =
            outcome.as_ref().err().map(|setback| Instant::now() + retry::delay(&setback.failure, self.failures));
        outcome.unwrap_or_else(|setback| {
            (setback.failure.needs_a_person() || self.failures > 3).then(|| State::Troubled(problem_of(&setback)))
        })
    }

    /// When time alone calls for another attempt.
    pub fn deadline(&self, shared: &Shared) -> Option<Instant> {
        let waits = self.missing_since.map(|since| [since + shared.settings.crd_timeout, self.next_recheck]);
        let waits = waits.into_iter().flatten().chain(self.crd.next_look());
        self.retry_at.or_else(|| waits.filter(|at| self.seen_at < *at).min())
    }

    pub fn identity(&mut self, shared: &Shared) -> Result<Api, Setback> {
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

    /// `None` while an answer is on its way.
    pub fn named_kinds(&self, shared: &Shared) -> Result<Option<Named>, Setback> {
        let program = &self.program;
        let inputs = program.inputs.iter().filter_map(|input| input.literal_kind());
        let names = program.children.iter().flat_map(|child| child.kinds.iter().cloned()).chain(inputs);
        let (mut kinds, mut is_complete) = (Named::new(), true);
        for name in names.chain(program.served_parent_kind().cloned()) {
            let mut known = shared.kinds.get(&name, None).known();
            if self.reads_any_version && name == program.parent.kind && known == Ok(None) {
                known = shared.kinds.get(&name.id.preferred(), None).known();
            }
            match known {
                Ok(kind) => _ = kinds.insert(name, kind),
                Err(Doubt::Pending) => is_complete = false,
                // Each parent that needs it will say so.
                Err(Doubt::Failed(_)) if !program.required_kinds().contains(&name) => {}
                Err(Doubt::Failed(failure)) => return Err(during(format!("look up {name}"))(failure)),
            }
        }
        Ok(is_complete.then_some(kinds))
    }

    /// `None` while it is not served.
    pub fn parent_kind(&self, named: &Named) -> Option<Arc<Kind>> {
        self.program.served_parent_kind().map_or_else(|| Some(whole_cluster::kind()), |name| named.get(name)?.clone())
    }

    pub fn missing(&self, named: &Named) -> Vec<KindName> {
        self.program.required_kinds().into_iter().filter(|name| named.get(name).is_none_or(Option::is_none)).collect()
    }

    /// `Some` while it must not displace its predecessor, with the reason once that is known. What both lack is no
    /// reason, or a trouble in the cluster would keep every edit out.
    pub fn obstacle(&mut self, shared: &Shared, api: &Api, named: &Named, other: &Program) -> Option<Option<State>> {
        let (program, missing, needed_before) = (self.program.clone(), self.missing(named), other.required_kinds());
        if let Some(loss) = program.loss_since(|| Some(other)) {
            return Some(Some(State::Troubled(Problem::new(Class::Stalled, Reason::InvalidDefinition, loss))));
        }
        let makes_it = |name: &KindName| *name == program.parent.kind && program.parent.crd.is_some();
        if missing.iter().any(|name| !needed_before.contains(name) && !makes_it(name)) {
            return Some(self.wait_for(shared, &missing).map(State::Troubled));
        }
        let parent = self.parent_kind(named)?;
        let kinds = KindsInUse { parent, named: named.clone(), only_terminating: false };
        let trial = Running::open(shared, Revision::new(shared, &program, api, kinds), FormerKinds::default(), false);
        let definition = &self.trial.insert(trial).definition;
        let parents = definition.parents.iter().map(|interest| &interest.watch);
        let (made_before, is_same_account) = (other.owned_kinds(), program.service_account == other.service_account);
        let children = definition.children.iter();
        let children = children.filter(|(id, _)| !is_same_account || made_before.iter().all(|name| name.id != **id));
        let new = parents.filter(|_| program.parent.kind.id != other.parent.kind.id);
        let new = new.chain(children.flat_map(|(_, watches)| watches));
        let doubts: Vec<_> = new.filter_map(|watch| Some((&watch.kind, watch.read(|_| ()).err()?))).collect();
        let failed = doubts.iter().filter_map(|(kind, doubt)| match doubt {
            Doubt::Failed(failure) => Some((kind, failure)),
            Doubt::Pending => None,
        });
        let first = failed.min_by_key(|(kind, _)| &kind.id);
        (!doubts.is_empty()).then(|| first.map(|(kind, failure)| State::cannot_watch(kind, failure.clone())))
    }

    pub fn wait_for(&mut self, shared: &Shared, missing: &[KindName]) -> Option<Problem> {
        self.missing_since = (!missing.is_empty()).then(|| self.missing_since.unwrap_or_else(Instant::now));
        let (since, timeout) = (self.missing_since?, shared.settings.crd_timeout);
        if self.next_recheck <= Instant::now() {
            missing.iter().for_each(|name| shared.kinds.recheck(&name.id));
            self.next_recheck = Instant::now() + RECHECK;
        }
        let names = missing.iter().map(KindName::to_string).collect::<Vec<_>>().join(", ");
        if timeout <= since.elapsed() {
            let advice = "install it, or mark what uses it as optional";
            let message = format!("still no established CRD for {names} after {timeout:?}: {advice}");
            return Some(Problem::new(Class::Stalled, Reason::CrdTimeout, message));
        }
        // A CRD that was only just written needs a moment to be established.
        let is_brief = self.crd.written_at.is_some_and(|at| at.elapsed() < RECHECK / 2)
            && missing == [self.program.parent.kind.clone()];
        (!is_brief)
            .then(|| Problem::new(Class::Blocked, Reason::WaitingForCrds, format!("waiting for the CRDs of {names}")))
    }
}

pub fn problem_of(Setback { step, failure }: &Setback) -> Problem {
    let message = format!("cannot {step}: {failure}");
    match failure.cause {
        // A role often arrives a moment after the definition that needs it.
        Cause::Forbidden if !failure.is_final() => {
            Problem::new(Class::Error, Reason::Forbidden, message + "; `evenkeel rbac` prints the role to grant")
        }
        _ if failure.needs_a_person() => Problem::new(Class::Stalled, Reason::Invalid, message),
        _ => Problem::new(Class::Error, Reason::Retrying, message),
    }
}
