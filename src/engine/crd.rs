//! Makes the CRD of `parent.crd`, and keeps it up to date.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::time::Instant;

use super::{
    ledger::Ledger,
    perform,
    retry::{Setback, during},
    shared::Shared,
};
use crate::{
    model::{Cause, Failure, Kind, Object, builtin, names},
    plan::standalone,
    program::Program,
};

/// For one revision.
#[derive(Default)]
pub struct Keeper {
    /// The revision of the CRD, as the watch last showed it and as we last left it, when it was checked.
    checked: Option<(Option<String>, Option<String>)>,
    pub written_at: Option<Instant>,
    /// Since when another process is expected to write the CRD, and when to look again. CRDs may not be watched.
    wait: Option<(Instant, Instant)>,
}

impl Keeper {
    /// Whether these facts are from before the schema that was just written.
    pub fn is_outdated(&self, kind: &Kind) -> bool {
        matches!(&self.checked, Some((_, Some(written))) if *written != kind.crd_revision && !kind.crd_revision.is_empty())
    }

    /// For a standby or a later shard, which learns only from the CRD itself whether the server accepts it. Gives how
    /// long it has waited, if it must go on waiting.
    pub async fn await_writer(&mut self, shared: &Shared, program: &Program) -> Result<Option<Duration>, Setback> {
        let now = Instant::now();
        let since = self.wait.take().map_or(now, |(since, _)| since);
        let is_unwritten = is_unwritten(shared, program).await.map_err(during("read the CRD"))?;
        let pause = (now - since).clamp(Duration::from_millis(200), Duration::from_secs(60));
        self.wait = is_unwritten.then_some((since, now + pause));
        Ok(is_unwritten.then_some(now - since))
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.wait.map(|(_, at)| at)
    }

    pub async fn keep(&mut self, shared: &Shared, program: &Program) -> Result<(), Setback> {
        let (api, seen) = (&shared.connection.api, shared.kinds.crd_revision(&program.parent.kind.id));
        let is_checked = self
            .checked
            .as_ref()
            .is_some_and(|(before, written)| *before == seen || seen.is_some() && *written == seen);
        let Some(desired) = program.parent.crd.as_ref().filter(|_| !is_checked) else {
            self.checked.iter_mut().for_each(|(before, _)| before.clone_from(&seen));
            return Ok(());
        };
        let (kind, definition) = (builtin::of::<CustomResourceDefinition>(), program.name.as_str());
        let reference = Object::from(desired.clone()).reference();
        let served = async || {
            shared.kinds.resolve(&program.parent.kind).await.map_err(during(format!("look up {}", program.parent.kind)))
        };
        let live = match api.get(&kind, &reference).await {
            Err(failure) if failure.cause == Cause::Forbidden && served().await?.is_some() => {
                tracing::warn!(definition, object = %reference, "no right to manage the CRD; using it as it is");
                self.checked = Some((seen, None));
                return Ok(());
            }
            other => other.map_err(during(format!("read {reference}")))?,
        };
        let mut written = None;
        // The server would never establish a second CRD for the kind.
        if let Some(other) = served().await?.map(|kind| kind.resource()).filter(|other| *other != reference.name) {
            tracing::warn!(definition, object = %reference, "the CRD {other} serves this kind already; using it as it is");
        } else if !may_write(shared, program, live.as_ref()).await.map_err(during("read a ledger"))? {
            tracing::info!(definition, object = %reference, "the CRD was made by someone else; using it as it is");
        } else if let Some(op) = standalone::crd(desired, &program.slug, &kind, live.as_ref()) {
            let answer = perform::write(api, &kind, &reference, &program.slug.manager(), &op)
                .await
                .map_err(during(format!("{} {reference}", op.verb())))?;
            tracing::info!(definition, object = %reference, "{}", op.past_tense());
            self.written_at = Some(Instant::now());
            written = answer
                .map(|answer| format!("{}/{}", answer.object.uid(), answer.object.generation().unwrap_or_default()));
        }
        self.checked = Some((seen, written));
        Ok(())
    }
}

/// Whether the CRD is the definition's to write, and was not last written from this version of it.
async fn is_unwritten(shared: &Shared, program: &Program) -> Result<bool, Failure> {
    let Some(desired) = &program.parent.crd else { return Ok(false) };
    let (kind, reference) = (builtin::of::<CustomResourceDefinition>(), Object::from(desired.clone()).reference());
    let live = match shared.connection.api.get(&kind, &reference).await {
        Err(failure) if failure.cause == Cause::Forbidden => return Ok(false),
        other => other?,
    };
    let served = shared.kinds.resolve(&program.parent.kind).await?;
    let stored = live.as_ref().and_then(|live| live.annotation(names::HASH));
    let write = standalone::crd(desired, &program.slug, &kind, live.as_ref());
    Ok(write.is_some_and(|op| op.body()["metadata"]["annotations"][names::HASH].as_str() != stored)
        && served.is_none_or(|kind| kind.resource() == reference.name)
        && may_write(shared, program, live.as_ref()).await?)
}

/// A CRD is written only by the definition that made it, or once that one is known to be released.
pub async fn may_write(shared: &Shared, program: &Program, live: Option<&Object>) -> Result<bool, Failure> {
    let Some(live) = live else { return Ok(true) };
    let Some(maker) = standalone::crd_maker(live).filter(|_| !live.is_terminating()) else { return Ok(false) };
    let known = shared.known.lock().get(&maker).copied();
    match known {
        _ if maker == program.slug => Ok(true),
        Some(in_use) => Ok(!in_use),
        None => match Ledger::load(&shared.connection, &maker).await {
            Err(failure) if failure.needs_a_person() => Ok(false),
            ledger => ledger.map(|ledger| ledger.record.is_ok_and(|record| record.released)),
        },
    }
}
