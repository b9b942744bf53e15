//! The definitions whose finalizers this engine answers for, as annotations of one Lease.
//!
//! A ledger cannot tell that: several engines may keep theirs in one namespace, and a person may delete it. The register
//! is how a start learns of a definition that was removed while the engine was down.

use k8s_openapi::api::coordination::v1::Lease;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    cluster::{Api, Connection},
    engine::{perform, shared::Shared},
    model::{Cause, Digest, Failure, Object, ObjectRef, Selector, Shard, builtin, names, record},
    plan::{Op, Record},
};

const KEY_PREFIX: &str = "evenkeel.dev/holds.";

/// Each shard has its own, since each frees only its own parents.
#[derive(Serialize, Deserialize)]
struct Stored {
    definition: String,
    shard: String,
    record: Record,
}

pub struct Entry {
    key: String,
    pub definition: String,
    pub shard: Shard,
    pub record: Record,
}

fn reference(shared: &Shared) -> Option<ObjectRef> {
    Some(builtin::of::<Lease>().object(Some(shared.connection.namespace()), shared.settings.register.as_ref()?))
}

fn read_entries(lease: Option<&Object>) -> impl Iterator<Item = Entry> {
    let annotations = lease.and_then(|lease| lease["metadata"]["annotations"].as_object());
    annotations.into_iter().flatten().filter(|(key, _)| key.starts_with(KEY_PREFIX)).filter_map(|(key, text)| {
        let stored = text.as_str().and_then(|text| record::read::<Stored>(text).ok());
        let entry = stored.and_then(|Stored { definition, shard, record }| {
            Some(Entry { key: key.clone(), definition, shard: shard.parse().ok()?, record })
        });
        if entry.is_none() {
            tracing::warn!(annotation = key, "an entry of the register cannot be read; repair or remove it");
        }
        entry
    })
}

/// `None` if no register is kept.
async fn load(shared: &Shared) -> Result<Option<Vec<Entry>>, Failure> {
    let Some(reference) = reference(shared) else { return Ok(None) };
    let lease = match shared.connection.api.get(&builtin::of::<Lease>(), &reference).await {
        // Each definition has warned of that at its start.
        Err(failure) if failure.cause == Cause::Forbidden => None,
        other => other?,
    };
    let is_ours = |entry: &Entry| entry.shard.overlaps(shared.settings.shard);
    Ok(lease.map(|lease| read_entries(Some(&lease)).filter(is_ours).collect()))
}

/// Those that this shard answers for, whatever the number of shards was when they were written.
pub(super) async fn entries(shared: &Shared) -> Result<Vec<Entry>, Failure> {
    load(shared).await.map(Option::unwrap_or_default)
}

/// Whether a register is kept, and does not list the definition.
pub(super) async fn is_struck(shared: &Shared, definition: &str) -> Result<bool, Failure> {
    Ok(load(shared).await?.is_some_and(|entries| entries.iter().all(|entry| entry.definition != definition)))
}

/// Adds where the definition may leave finalizers to its entry, and returns all that the entry holds.
pub async fn enter(shared: &Shared, definition: &str, record: &Record) -> Result<Record, Failure> {
    enter_as(shared, shared.settings.shard, definition, record).await
}

/// For a definition that arrives with finalizers, which must come off even if no shard ever starts it.
pub async fn enter_for_all_shards(shared: &Shared, definition: &str, record: &Record) -> Result<(), Failure> {
    enter_as(shared, Shard::WHOLE, definition, record).await.map(drop)
}

async fn enter_as(shared: &Shared, shard: Shard, definition: &str, record: &Record) -> Result<Record, Failure> {
    let mut record = Record { children: Default::default(), ..record.clone() };
    let Some(reference) = reference(shared) else { return Ok(record) };
    let (definition, shard) = (definition.to_owned(), shard.to_string());
    let key = format!("{KEY_PREFIX}{}", Digest::of(&(&definition, &shard)).short(16));
    let entered = async {
        let lease = shared.connection.api.get(&builtin::of::<Lease>(), &reference).await?;
        let earlier = read_entries(lease.as_ref()).find(|entry| entry.key == key).map(|entry| entry.record);
        earlier.iter().for_each(|earlier| record.absorb(earlier));
        if earlier.as_ref() == Some(&record) {
            return Ok(());
        }
        let stored = Stored { definition: definition.clone(), shard, record: record.clone() };
        let mut body = json!({"metadata": {"annotations": {key: record::write(&stored)}}});
        if lease.is_some() {
            // Without a version, so that definitions do not conflict. Each key has one writer.
            return write(&shared.connection.api, &reference, Op::Amend(body)).await;
        }
        (body["apiVersion"], body["kind"]) = ("coordination.k8s.io/v1".into(), "Lease".into());
        body["metadata"]["name"] = reference.name.as_str().into();
        write(&shared.connection.api, &reference, Op::Post(body)).await
    };
    match entered.await {
        // A role from before the register existed must not stop the definition.
        Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::Invalid) => {
            let advice = "if the definition is removed while the engine is down, run `evenkeel release`";
            tracing::warn!(definition, object = %reference, error = %failure, "cannot keep the register; {advice}");
        }
        other => other?,
    }
    Ok(record)
}

pub(super) async fn strike(shared: &Shared, entries: &[Entry]) -> Result<(), Failure> {
    let Some(reference) = reference(shared) else { return Ok(()) };
    strike_from(&shared.connection.api, &reference, entries).await
}

/// Takes the definition out of every register in the namespace.
pub async fn strike_everywhere(connection: &Connection, definition: &str) -> Result<(), Failure> {
    let (kind, namespace) = (builtin::of::<Lease>(), Some(connection.namespace()));
    for lease in connection.api.list(&kind, namespace, &Selector::default(), |_| true).await? {
        let entries: Vec<_> = read_entries(Some(&lease)).filter(|entry| entry.definition == definition).collect();
        strike_from(&connection.api, &lease.reference(), &entries).await?;
    }
    Ok(())
}

async fn strike_from(api: &Api, lease: &ObjectRef, entries: &[Entry]) -> Result<(), Failure> {
    if entries.is_empty() {
        return Ok(());
    }
    let annotations: Map<_, _> = entries.iter().map(|entry| (entry.key.clone(), Value::Null)).collect();
    write(api, lease, Op::Amend(json!({"metadata": {"annotations": annotations}}))).await
}

async fn write(api: &Api, lease: &ObjectRef, op: Op) -> Result<(), Failure> {
    perform::write(api, &builtin::of::<Lease>(), lease, names::MANAGER, &op).await.map(drop)
}
