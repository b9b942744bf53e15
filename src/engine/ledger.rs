//! One ConfigMap for each definition, which outlives it. It records the kinds that the definition has used, so that
//! they can still be pruned or released when no definition names them any more.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::perform::perform;
use crate::{
    cluster::{Api, Connection, Kinds},
    model::{
        Cause, Failure, GroupKind, Kind, Object, ObjectRef, Selector, Shard, builtin,
        names::{self, Slug},
    },
    plan::{Op, release_child, release_parent},
    program::Program,
};

const KEY: &str = "ledger";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub parents: BTreeSet<GroupKind>,
    pub children: BTreeSet<GroupKind>,
    /// The kinds whose objects may carry the `Once` finalizer.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub once: BTreeSet<GroupKind>,
    /// The namespace and name of the account that wrote the children, and the namespaces that it was limited to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<(String, String, Vec<String>)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
}

impl Record {
    pub fn read(ledger: &Object) -> Self {
        ledger["data"][KEY].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// This record, with all that the program is about to use.
    pub fn including(&self, program: &Program) -> Self {
        let mut record = Self { released: false, ..self.clone() };
        record.parents.insert(program.parent.kind.id.clone());
        record.children.extend(program.owned_kinds().into_iter().map(|name| name.id.clone()));
        let once = program.children.iter().filter(|child| child.ownership == crate::definition::Ownership::Once);
        record.once.extend(once.map(|child| child.kind.id.clone()));
        record.account = program
            .service_account
            .clone()
            .map(|account| (account.namespace, account.name, program.parent.namespaces.clone()));
        record
    }
}

pub struct Ledger {
    slug: Slug,
    reference: ObjectRef,
    live: Option<Object>,
    pub record: Record,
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

impl Ledger {
    pub async fn load(connection: &Connection, slug: &Slug) -> Result<Self, Failure> {
        let reference = reference(connection, slug);
        let live = connection.api.get(&kind(), &reference).await?;
        Ok(Self { slug: slug.clone(), record: live.as_ref().map(Record::read).unwrap_or_default(), reference, live })
    }

    pub fn exists(&self) -> bool {
        self.live.is_some()
    }

    /// Writes only a record that differs, and only over the one that was read.
    pub async fn store(&mut self, api: &Api, record: Record) -> Result<(), Failure> {
        if self.exists() && record == self.record {
            return Ok(());
        }
        let body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.reference.name, "namespace": self.reference.namespace, "labels": {names::DEFINITION_LABEL: self.slug.as_str()}},
            "data": {KEY: serde_json::to_string(&record).unwrap_or_default()},
        });
        let op = match &self.live {
            Some(live) => Op::apply(body, live),
            None => Op::create(body),
        };
        self.live = perform(api, &kind(), &self.reference, names::MANAGER, &op).await?.map(|answer| answer.object);
        self.record = record;
        Ok(())
    }

    /// Takes the definition's finalizers off its parents and children, and deletes nothing. Returns what it freed.
    pub async fn release(&mut self, reach: &Reach<'_>) -> Result<Vec<ObjectRef>, Failure> {
        let mut freed = self.free_parents(reach, &self.record.parents).await?;
        let (api, namespaces) = match &self.record.account {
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
        for kind in &self.record.once {
            let free = |child: &Object| release_child(child).filter(|_| buckets.matches(child));
            freed.extend(self.free(&api, &Reach { namespaces, ..*reach }, kind, &ours, free).await?);
        }
        self.store(&reach.connection.api, Record { released: true, ..self.record.clone() }).await?;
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
                release_parent(parent, &self.slug).filter(|_| reach.shard.holds(parent.namespace(), parent.name()))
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
        for namespace in super::Shared::namespaces(reach.namespaces.iter().map(String::as_str)) {
            held.extend(api.list(&kind, namespace.as_deref(), selector, |object| op(object).is_some()).await?);
        }
        let (kind, manager) = (&kind, &self.slug.manager());
        let writes: Vec<_> = held.iter().filter_map(|object| Some((object.reference(), op(object)?))).collect();
        let writes = stream::iter(writes)
            .map(|(object, op)| async move { perform(api, kind, &object, manager, &op).await.map(|_| object) });
        // One failure does not keep the others held.
        writes.buffer_unordered(8).collect::<Vec<_>>().await.into_iter().collect()
    }
}
