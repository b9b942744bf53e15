//! Looks after the CRD for one revision: as its writer, or as a process that must wait for the writer.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    guard::{self, Means},
    hold::Hold,
    lookout::Lookout,
    maker::{Deference, Maker, may_write},
    migration::Migration,
    rival::Rival,
    versions,
};
use crate::{
    cluster::Warnings,
    engine::{
        approvals::Pending,
        metrics, perform,
        retry::{Setback, during},
        shared::Shared,
    },
    model::{Cause, Digest, Failure, Kind, Object, builtin, names},
    plan::{Class, Op, Problem, Reason, standalone},
    program::Program,
};

/// How long the writer may take before those who wait for it say so.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Keeper {
    /// The revision of the CRD, as the watch last showed it and as we last left it, when it was checked.
    checked: Option<(Option<String>, Option<String>)>,
    pub written_at: Option<Instant>,
    hold: Option<Hold>,
    /// The definition has changed the plural of its own CRD.
    new_plural: Option<Problem>,
    /// The versions that the CRD has, and the definition no longer names.
    retiring: Vec<String>,
    migration: Option<Migration>,
    wait: Option<Wait>,
    deference: Option<Deference>,
}

/// For another process to write the CRD.
struct Wait {
    since: Instant,
    next_look: Option<Instant>,
    /// Where CRDs can be watched.
    lookout: Option<Lookout>,
}

/// Why the CRD is not as the revision has it.
pub struct Obstacle {
    /// `None` while it is too early to tell anyone.
    pub problem: Option<Problem>,
    /// Otherwise the CRD was once written from this revision, which may therefore run.
    pub bars_the_start: bool,
}

impl Obstacle {
    /// With nothing to run in its place, the definition goes on with the CRD as it is rather than stop serving.
    fn of_plural(problem: Problem, has_stand_in: bool) -> Self {
        Self { problem: Some(problem), bars_the_start: has_stand_in }
    }
}

impl Keeper {
    /// Whether these facts are from before the schema that was just written.
    pub fn is_outdated(&self, kind: &Kind) -> bool {
        matches!(&self.checked, Some((_, Some(written))) if *written != kind.crd_revision && !kind.crd_revision.is_empty())
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.wait.as_ref()?.next_look
    }

    pub fn pending(&self) -> Option<Pending> {
        self.hold.as_ref().map(Hold::pending)
    }

    pub fn caveat(&self) -> Option<String> {
        self.migration.as_ref().and_then(Migration::remark).or_else(|| self.deference.as_ref()?.remark())
    }

    /// Does the work that needs no supervisor, until there is something to look at or to report. Nothing is lost if
    /// the wait is cancelled.
    pub async fn news(&mut self) {
        let hold = self.hold.as_mut().filter(|hold| !hold.is_stale);
        let lookout = self.wait.as_mut().and_then(|wait| wait.lookout.as_mut());
        tokio::select! {
            Some(()) = OptionFuture::from(hold.map(Hold::goes_stale)) => {}
            Some(()) = OptionFuture::from(self.migration.as_mut().map(Migration::advance)) => {}
            Some(()) = OptionFuture::from(lookout.map(|lookout| lookout.departs_from(None))) => {}
            Some(()) = OptionFuture::from(self.deference.as_mut().map(Deference::may_end)) => {}
            else => std::future::pending().await,
        }
        if self.migration.take_if(|migration| migration.remark().is_none()).is_some() {
            self.retiring.clear();
        }
    }

    /// Only for a revision that runs, since the last good one may still need those versions.
    pub fn retire_versions(&mut self, shared: &Arc<Shared>, program: &Arc<Program>) {
        if !self.retiring.is_empty() {
            self.migration.get_or_insert_with(|| Migration::new(shared, program, self.retiring.clone()));
        }
    }

    /// For a process that is not the writer, or is no longer.
    pub fn stand_back(&mut self) {
        *self = Self { wait: self.wait.take(), ..Self::default() };
    }

    /// For a standby or a later shard, which learns only from the CRD itself whether the guard and the server accept
    /// it. With nothing else to run meanwhile, it waits only for a change that the guard could object to.
    pub async fn await_writer(
        &mut self,
        shared: &Shared,
        program: &Program,
        has_stand_in: bool,
    ) -> Result<Option<Obstacle>, Setback> {
        if let Some(rival) = Rival::of(shared, program).await.map_err(during("read the CRD"))? {
            self.wait = None;
            return Ok(match rival {
                Rival::Own(problem) => Some(Obstacle::of_plural(problem, has_stand_in)).filter(|it| it.bars_the_start),
                Rival::Foreign(_) => None,
            });
        }
        let unwritten = unwritten(shared, program, has_stand_in).await.map_err(during("read the CRD"))?;
        let (now, earlier) = (Instant::now(), self.wait.take());
        let Some(crd) = unwritten else { return Ok(None) };
        let (since, mut lookout) = earlier.map_or((now, None), |wait| (wait.since, wait.lookout));
        if lookout.is_none() && shared.kinds.crd_revision(&program.parent.kind.id).is_some() {
            let hash = |crd: &Object| Digest::of(&crd.annotation(names::HASH)).bits();
            lookout = Some(Lookout::new(shared, &builtin::of::<CustomResourceDefinition>(), Some(&crd), hash));
        }
        let is_late = PATIENCE <= now - since;
        let next_look = match lookout {
            Some(_) => (!is_late).then_some(since + PATIENCE),
            None => Some(now + (now - since).clamp(Duration::from_millis(200), Duration::from_secs(60))),
        };
        self.wait = Some(Wait { since, next_look, lookout });
        let message = format!("waiting for the leader to write the CRD of {}", program.parent.kind);
        let problem = is_late.then(|| Problem::new(Class::Blocked, Reason::WaitingForCrds, message));
        Ok(Some(Obstacle { problem, bars_the_start: true }))
    }

    pub async fn keep(
        &mut self,
        shared: &Shared,
        program: &Program,
        has_stand_in: bool,
    ) -> Result<Option<Obstacle>, Setback> {
        self.wait = None;
        let seen = shared.kinds.crd_revision(&program.parent.kind.id);
        let is_seen = |(before, written): &(_, _)| *before == seen || seen.is_some() && *written == seen;
        let is_due = |hold: &Hold| hold.is_stale || shared.approvals.include(&program.name, hold.objection.hash);
        if self.deference.take_if(|deference| deference.has_ended(shared)).is_some() {
            self.checked = None;
        }
        let is_checked = self.checked.as_ref().is_some_and(is_seen) && !self.hold.as_ref().is_some_and(is_due);
        match program.parent.crd.as_ref().filter(|_| !is_checked) {
            Some(desired) => self.checked = Some((seen, self.check(shared, program, desired).await?)),
            None => self.checked.iter_mut().for_each(|(before, _)| before.clone_from(&seen)),
        }
        self.migration.take_if(|_| self.retiring.is_empty());
        let obstacle =
            |hold: &Hold| Obstacle { problem: Some(hold.problem(&program.name)), bars_the_start: hold.is_of_an_edit };
        let of_plural = self.new_plural.clone().map(|problem| Obstacle::of_plural(problem, has_stand_in));
        Ok(of_plural.or(self.hold.as_ref().map(obstacle)))
    }

    /// Gives the revision that it has written, if any.
    async fn check(&mut self, shared: &Shared, program: &Program, desired: &Value) -> Result<Option<String>, Setback> {
        let (api, kind) = (&shared.connection.api, builtin::of::<CustomResourceDefinition>());
        let (definition, reference) = (program.name.as_str(), Object::from(desired.clone()).reference());
        let served = async || {
            shared.kinds.resolve(&program.parent.kind).await.map_err(during(format!("look up {}", program.parent.kind)))
        };
        let rival = Rival::of(shared, program).await.map_err(during(format!("look up {}", program.parent.kind)))?;
        (self.new_plural, self.deference) = (None, None);
        if let Some(rival) = rival {
            match rival {
                Rival::Own(problem) => self.new_plural = Some(problem),
                Rival::Foreign(other) => {
                    tracing::warn!(definition, object = %reference, "the CRD {other} serves this kind already; using it as it is");
                }
            }
            return self.leave_alone();
        }
        let live = match api.get(&kind, &reference).await {
            Err(failure) if failure.cause == Cause::Forbidden && served().await?.is_some() => {
                tracing::warn!(definition, object = %reference, "no right to manage the CRD; using it as it is");
                return self.leave_alone();
            }
            other => other.map_err(during(format!("read {reference}")))?,
        };
        let maker = Maker::of(shared, program, live.as_ref()).await.map_err(during("read a ledger"))?;
        if maker != Maker::Us {
            tracing::info!(definition, object = %reference, "the CRD was made by someone else; using it as it is");
            self.deference = Deference::to(maker, shared, &reference.name);
            return self.leave_alone();
        }
        let op = standalone::crd(&versions::for_now(desired, live.as_ref()), &program.slug, &kind, live.as_ref());
        let (manager, mut answered) = (program.slug.manager(), None);
        if let Some(op) = &op {
            let step = format!("{} {reference}", op.verb());
            if let Some(live) = &live {
                let began = Instant::now();
                let objection = guard::judge(api, desired, live, Means::DryRuns).await;
                match objection.map_err(during(format!("judge the change of {reference}")))? {
                    Some(objection) if shared.approvals.include(definition, objection.hash) => {
                        tracing::warn!(definition, object = %reference, "approved as {}: {objection}", objection.hash);
                    }
                    Some(objection) => {
                        // The doubt may come from a mistake in the schema, which no approval would mend.
                        if !objection.is_certain() {
                            perform::write(&api.dry(), &kind, &reference, &manager, op).await.map_err(during(step))?;
                        }
                        let (change, is_edit) = ((desired, live.clone()), is_new(op, Some(live)));
                        self.hold = Some(Hold::new(shared, change, objection, is_edit, began, self.hold.take()));
                        self.retiring.clear();
                        return Ok(None);
                    }
                    None => {}
                }
            }
            // If the write fails, the next attempt judges the objects anew.
            (self.hold, self.checked) = (None, None);
            let warnings = Warnings::default();
            let answer = perform::write(&api.noting(&warnings), &kind, &reference, &manager, op).await;
            let answer = answer.map_err(during(step))?;
            for warning in warnings.texts() {
                shared.metrics.warnings.get_or_create(&metrics::of(definition)).inc();
                tracing::warn!(definition, object = %reference, warning, "the server warns");
            }
            tracing::info!(definition, object = %reference, "{}", op.past_tense());
            self.written_at = Some(Instant::now());
            answered = answer.map(|answer| answer.object);
        }
        let current = answered.as_ref().or(live.as_ref());
        if let Some(op) = program.predecessor.zip(current).and_then(|(tool, crd)| standalone::unmark_crd(tool, crd)) {
            perform::write(api, &kind, &reference, &manager, &op)
                .await
                .map_err(during(format!("take over {reference}")))?;
            tracing::info!(definition, object = %reference, "taken over");
        }
        let written = answered.map(|crd| format!("{}/{}", crd.uid(), crd.generation().unwrap_or_default()));
        (self.hold, self.retiring) = (None, live.map(|live| versions::retiring(desired, &live)).unwrap_or_default());
        Ok(written)
    }

    fn leave_alone(&mut self) -> Result<Option<String>, Setback> {
        (self.hold, self.retiring) = (None, vec![]);
        Ok(None)
    }
}

/// Whether the CRD was last written from something else than this write would make of it.
fn is_new(op: &Op, live: Option<&Object>) -> bool {
    op.body()["metadata"]["annotations"][names::HASH].as_str() != live.and_then(|live| live.annotation(names::HASH))
}

/// The CRD's name, if it is the definition's to write, and was not last written from this version of it.
async fn unwritten(shared: &Shared, program: &Program, counts_any_change: bool) -> Result<Option<String>, Failure> {
    let Some(desired) = &program.parent.crd else { return Ok(None) };
    let (kind, reference) = (builtin::of::<CustomResourceDefinition>(), Object::from(desired.clone()).reference());
    let live = match shared.connection.api.get(&kind, &reference).await {
        Err(failure) if failure.cause == Cause::Forbidden => return Ok(None),
        other => other?,
    };
    let write = standalone::crd(&versions::for_now(desired, live.as_ref()), &program.slug, &kind, live.as_ref());
    let is_unwritten = write.is_some_and(|op| is_new(&op, live.as_ref()))
        && (counts_any_change || live.as_ref().is_some_and(|live| guard::may_harm(desired, live)))
        && may_write(shared, program, live.as_ref()).await?;
    Ok(is_unwritten.then_some(reference.name))
}
