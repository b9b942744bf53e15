//! One ConfigMap for each definition, which outlives it. It records the kinds that the definition has used, so that
//! they can still be pruned or released when no definition names them any more.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::{perform, retry, shared::Shared};
use crate::{
    cluster::{Api, Connection, Kinds},
    model::{
        Cause, Failure, GroupKind, Kind, Object, ObjectRef, Selector, Shard, builtin,
        names::{self, Slug},
        record::{self, Damage},
    },
    plan::{Op, Record},
};

/// Where a record that cannot be read is set aside, until a person has looked at it.
const DAMAGED: &str = "damaged";

pub struct Ledger {
    slug: Slug,
    reference: ObjectRef,
    live: Option<Object>,
    /// It is empty if there is no ledger yet.
    pub record: Result<Record, Damage>,
}

pub fn kind() -> Arc<Kind> {
    builtin::of::<ConfigMap>()
}

pub fn reference(connection: &Connection, slug: &Slug) -> ObjectRef {
    kind().object(Some(connection.namespace()), &slug.ledger())
}

/// Where finalizers are looked for.
pub struct Reach<'a> {
    pub connection: &'a Connection,
    pub kinds: &'a Arc<Kinds>,
    pub namespaces: &'a [String],
    pub shard: Shard,
}

impl<'a> Reach<'a> {
    pub(super) fn of(shared: &'a Shared) -> Self {
        let Shared { connection, kinds, settings, .. } = shared;
        Self { connection, kinds, namespaces: &settings.watch_namespaces, shard: settings.shard }
    }
}

impl Ledger {
    pub async fn load(connection: &Connection, slug: &Slug) -> Result<Self, Failure> {
        let reference = reference(connection, slug);
        let live = connection.api.get(&kind(), &reference).await?;
        Ok(Self {
            slug: slug.clone(),
            record: live.as_ref().map_or_else(|| Ok(Record::default()), Record::read),
            reference,
            live,
        })
    }

    pub fn exists(&self) -> bool {
        self.live.is_some()
    }

    /// The text of every record that could not be read, now or earlier.
    fn damaged(&self) -> Option<String> {
        let data = &self.live.as_ref()?["data"];
        let unreadable = self.record.is_err().then(|| data[Record::KEY].as_str().unwrap_or("(missing)"));
        Some(Vec::from_iter(data[DAMAGED].as_str().into_iter().chain(unreadable)).join("\n"))
            .filter(|text| !text.is_empty())
    }

    pub fn warning(&self) -> Option<String> {
        self.damaged().map(|_| {
            format!(
                "the ledger {} is damaged, so the children of kinds that the definition has dropped may never be \
                 pruned; add any such kinds to its key `{}`, remove its key `{DAMAGED}`, and restart",
                self.reference,
                Record::KEY
            )
        })
    }

    /// Writes only a record that differs, and only over the one that was read.
    pub async fn store(&mut self, api: &Api, record: Record) -> Result<(), Failure> {
        if self.exists() && self.record.as_ref() == Ok(&record) {
            return Ok(());
        }
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.reference.name, "namespace": self.reference.namespace, "labels": {names::DEFINITION_LABEL: self.slug.as_str()}},
            "data": {Record::KEY: record::write(&record)},
        });
        if let Some(text) = self.damaged() {
            body["data"][DAMAGED] = text.into();
        }
        let op = match &self.live {
            Some(live) => Op::apply(body, live),
            None => Op::create(body),
        };
        self.live =
            perform::write(api, &kind(), &self.reference, names::MANAGER, &op).await?.map(|answer| answer.object);
        self.record = Ok(record);
        Ok(())
    }

    /// Takes the definition's finalizers off its parents and children, and deletes nothing. Returns what it freed.
    pub async fn release(&mut self, reach: &Reach<'_>) -> Result<Vec<ObjectRef>, Failure> {
        let record = self.record.clone().map_err(|damage| {
            Failure::new(Cause::Invalid, format!("the ledger {} cannot be read ({damage}); repair it", self.reference))
        })?;
        let mut freed = self.free_parents(reach, &record.parents).await?;
        let (api, namespaces) = match &record.account {
            Some((namespace, name, namespaces)) => {
                let api = reach
                    .connection
                    .impersonate(namespace, name)
                    .map_err(|error| Failure::new(Cause::Invalid, error.to_string()))?;
                (api, if namespaces.is_empty() { reach.namespaces } else { namespaces })
            }
            None => (reach.connection.api.clone(), reach.namespaces),
        };
        let (ours, buckets) =
            (Selector::label(names::DEFINITION_LABEL, vec![self.slug.as_str().to_owned()]), reach.shard.children());
        for kind in &record.once {
            let free =
                |child: &Object| Op::remove_finalizer(child, names::ONCE_FINALIZER).filter(|_| buckets.matches(child));
            freed.extend(self.free(&api, &Reach { namespaces, ..*reach }, kind, &ours, free).await?);
        }
        self.store(&reach.connection.api, Record { released: true, ..record }).await?;
        Ok(freed)
    }

    pub async fn free_parents(
        &self,
        reach: &Reach<'_>,
        kinds: &BTreeSet<GroupKind>,
    ) -> Result<Vec<ObjectRef>, Failure> {
        let mut freed = vec![];
        for kind in kinds {
            let free = |parent: &Object| {
                Op::remove_finalizer(parent, &self.slug.finalizer())
                    .filter(|_| reach.shard.holds(parent.namespace(), parent.name()))
            };
            freed.extend(self.free(&reach.connection.api, reach, kind, &Selector::default(), free).await?);
        }
        Ok(freed)
    }

    async fn free(
        &self,
        api: &Api,
        reach: &Reach<'_>,
        kind: &GroupKind,
        selector: &Selector,
        op: impl Fn(&Object) -> Option<Op>,
    ) -> Result<Vec<ObjectRef>, Failure> {
        let Some(kind) = reach.kinds.resolve(&kind.preferred()).await? else { return Ok(vec![]) };
        let mut held = vec![];
        for namespace in Shared::namespaces(reach.namespaces.iter().map(String::as_str)) {
            match api.list(&kind, namespace.as_deref(), selector, |object| op(object).is_some()).await {
                // The kind has just gone, and its objects with it.
                Err(failure) if failure.cause == Cause::NotServed => {}
                found => held.extend(found?),
            }
        }
        let (kind, manager) = (&kind, &self.slug.manager());
        let writes: Vec<_> = held.iter().filter_map(|object| Some((object.reference(), op(object)?))).collect();
        let writes = stream::iter(writes)
            .map(|(object, op)| async move { perform::write(api, kind, &object, manager, &op).await.map(|_| object) });
        // One failure does not keep the others held.
        writes.buffer_unordered(8).collect::<Vec<_>>().await.into_iter().collect()
    }
}

/// Frees a removed definition's parents, as soon as this process leads.
pub(super) async fn release(shared: Arc<Shared>, definition: String) {
    let slug = Slug::new(&definition);
    for failures in 1.. {
        shared.leading.subscribe().wait_for(|leading| *leading).await.ok();
        let released = async {
            let mut ledger = Ledger::load(&shared.connection, &slug).await?;
            if ledger.exists() { ledger.release(&Reach::of(&shared)).await } else { Ok(vec![]) }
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
