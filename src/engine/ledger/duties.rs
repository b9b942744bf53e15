//! The finalizers that no pass will take off. Each duty is tried until it is done, and found again after a restart.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};

use super::{Baggage, Ledger, Reach, free::Freed, register};
use crate::{
    cluster::backoff,
    engine::{retry, revision::Revision, shared::Shared},
    model::{Cause, Failure, Object, Serving, names::Slug},
    plan::{Marker, Record},
    program::Program,
};

/// Rights usually go for good with what they were for, so a refusal is soon tried again only rarely.
pub fn delay(failure: &Failure, failures: u32) -> Duration {
    match failure.cause {
        Cause::Forbidden => backoff(Duration::from_secs(1), Duration::from_secs(300), failures),
        _ => retry::delay(failure, failures),
    }
}

/// Works only while this process leads.
async fn persist<T, F: Future<Output = Result<T, Failure>>>(
    shared: &Shared,
    definition: Option<&str>,
    what: &str,
    attempt: impl Fn() -> F,
) -> T {
    let (mut failures, mut logged) = (0, None);
    loop {
        shared.leading.subscribe().wait_for(|leading| *leading).await.ok();
        let failure = match attempt().await {
            Ok(done) => return done,
            Err(failure) => failure,
        };
        if failure.cause != Cause::Conflict && logged.replace(failure.cause) != Some(failure.cause) {
            tracing::warn!(definition, error = %failure, "cannot {what} yet");
        }
        failures += 1;
        tokio::time::sleep(delay(&failure, failures)).await;
    }
}

/// Tells of the definitions in the register, each time that this process becomes the leader.
pub async fn recall(shared: Arc<Shared>, tell: impl Fn(BTreeSet<String>)) {
    let mut leading = shared.leading.subscribe();
    loop {
        let entries = persist(&shared, None, "read the register", || register::entries(&shared)).await;
        tell(entries.into_iter().map(|entry| entry.definition).collect());
        if leading.changed().await.is_err() {
            return;
        }
    }
}

/// Frees all that a removed definition holds. `remembered` is what this process saw it use. What an heir is to take over
/// stays, and is looked at again until it is taken or there is no heir any more.
pub async fn release(shared: Arc<Shared>, definition: String, remembered: Record) {
    let was_standing_by = !*shared.leading.borrow();
    let attempt = || async {
        // The leader of that time has done it, and another engine may have run the definition since.
        if was_standing_by && register::is_struck(&shared, &definition).await? {
            return Ok(Freed::default());
        }
        try_to_release(&shared, &definition, &remembered).await
    };
    let (mut members, mut freed) = (shared.members.subscribe(), 0);
    for round in 1.. {
        members.mark_unchanged();
        let Freed { objects, left, .. } =
            persist(&shared, Some(&definition), "free the parents of a removed definition", attempt).await;
        freed += objects.len();
        match (left, round) {
            (0, _) => break,
            (_, 1) => tracing::info!(definition, left, "its finalizers stay until its new name has taken over"),
            _ => {}
        }
        let pause = backoff(Duration::from_millis(500), Duration::from_secs(300), round);
        tokio::time::timeout(pause, members.changed()).await.ok();
    }
    tracing::info!(definition, freed, "the definition is removed; its children stay");
}

/// Stops answering for a definition that another class has taken. Its finalizers are that engine's now.
pub async fn cede(shared: Arc<Shared>, definition: String, is_recorded_elsewhere: bool) {
    let attempt = || async {
        let mut entries = register::entries(&shared).await?;
        entries.retain(|entry| entry.definition == definition);
        if is_recorded_elsewhere && shared.settings.shard.is_first() {
            Baggage::discard(&shared.connection, &Slug::new(&definition)).await?;
        }
        register::strike(&shared, &entries).await
    };
    persist(&shared, Some(&definition), "give up a definition of another class", attempt).await;
    tracing::info!(definition, "the definition is left to another class; nothing is released");
}

/// The ledger, the register and the memory each suffice, so the loss of one holds nothing back.
async fn try_to_release(shared: &Shared, definition: &str, remembered: &Record) -> Result<Freed, Failure> {
    let slug = Slug::new(definition);
    let (mut ledger, mut entries) = tokio::join!(Ledger::load(&shared.connection, &slug), register::entries(shared));
    entries.iter_mut().for_each(|entries| entries.retain(|entry| entry.definition == definition));
    let stored = ledger.iter().flat_map(|ledger| &ledger.record).filter(|record| !record.parents.is_empty());
    let mut records = stored.chain(entries.iter().flatten().map(|entry| &entry.record)).chain([remembered]);
    let mut record = records.next().cloned().unwrap_or_default();
    records.for_each(|other| record.absorb(other));

    let mut heirs = shared.members.borrow().heirs_of(definition, &record);
    heirs.retain(|heir| heir.account().is_some() || !shared.settings.require_service_account);
    let released = Record { released: true, ..record.clone() };
    if let Some(ledger) = ledger.as_mut().ok().filter(|it| !heirs.is_empty() && it.record.as_ref() != Ok(&released)) {
        ledger.store(&shared.connection.api, released.clone()).await?;
        // The heir waits for this.
        shared.members.send_modify(|_| {});
    }
    let reach = Reach { heirs: &heirs, ..Reach::of(shared) };
    let mut freed = reach.free(&slug, &record, |_| true).await;
    for entry in entries.iter().flatten().filter(|entry| entry.shard != reach.shard) {
        freed.add(Reach { shard: entry.shard, ..reach }.free(&slug, &record, |_| true).await);
    }
    // `evenkeel release` has done it, with rights that the engine no longer has.
    let is_done = entries.as_ref().is_ok_and(Vec::is_empty)
        && ledger.iter().flat_map(|ledger| &ledger.record).any(|record| record.released);
    freed.failure.take_if(|failure| is_done && failure.cause == Cause::Forbidden);
    freed.failure.take().map_or(Ok(()), Err)?;
    let (mut ledger, entries) = (ledger?, entries?);
    if record.parents.is_empty() {
        ledger.readable()?;
    }
    if ledger.exists() {
        ledger.store(&shared.connection.api, released).await?;
    }
    if freed.left == 0 {
        register::strike(shared, &entries).await?;
    }
    Ok(freed)
}

/// Frees the parents of the kinds that earlier revisions had, and their `Once` children.
pub async fn free_former_parents(
    shared: Arc<Shared>,
    program: Arc<Program>,
    mut record: Record,
    previous: Weak<Revision>,
) {
    record.parents.remove(&program.parent.kind.id);
    if record.parents.is_empty() {
        return;
    }
    // A pass of the revision before could give a parent its finalizer back.
    while previous.strong_count() > 0 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let attempt = || free_with_children(&shared, &program, &record);
    persist(&shared, Some(&program.name), "free the parents of a former kind", attempt).await;
}

/// Frees the `Once` children of parents that went with their CRD.
pub async fn free_remains(shared: Arc<Shared>, program: Arc<Program>) {
    let record = Record::default().including(&program);
    if record.once.is_empty() {
        return;
    }
    let attempt = || async {
        match shared.kinds.serving_now(&program.parent.kind.id.preferred()).await? {
            Serving::NotServed => free_with_children(&shared, &program, &record).await,
            Serving::Served | Serving::BeingDeleted => Ok(()),
        }
    };
    persist(&shared, Some(&program.name), "free the children of parents that are gone", attempt).await;
}

async fn free_with_children(shared: &Shared, program: &Program, record: &Record) -> Result<(), Failure> {
    let is_theirs =
        |child: &Object| Marker::proved(child).is_some_and(|marker| record.parents.contains(&marker.parent.kind));
    Reach::of(shared).free(&program.slug, record, is_theirs).await.complete().map(drop)
}
