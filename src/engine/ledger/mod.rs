//! One ConfigMap for each definition, which outlives it. It records the kinds that the definition has used, so that
//! they can still be pruned or released when no definition names them any more.

mod baggage;
mod duties;
mod free;
pub mod register;
mod search;

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

pub use self::free::Reach;
pub(super) use self::{
    baggage::Baggage,
    duties::{cede, delay, free_former_parents, free_remains, recall, release},
};
use super::perform;
use crate::{
    cluster::{Api, Connection},
    model::{
        Cause, Failure, Kind, Object, ObjectRef, builtin,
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

    pub fn readable(&self) -> Result<&Record, Failure> {
        self.record.as_ref().map_err(|damage| {
            let message = format!("the ledger {} cannot be read ({damage}); repair or delete it", self.reference);
            Failure::new(Cause::Invalid, message)
        })
    }
}
