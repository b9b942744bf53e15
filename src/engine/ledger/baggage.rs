//! The records that a definition takes along to an engine in another namespace.

use serde_json::{Map, Value, json};

use super::{Ledger, kind};
use crate::{
    cluster::Connection,
    engine::perform,
    model::{
        Failure, Object,
        names::{self, Slug},
        whole_cluster,
    },
    plan::{Op, Record, anchor},
};

type Data = Map<String, Value>;

/// The default is that of a definition without any records.
#[derive(Default)]
pub struct Baggage {
    ledger: Option<Record>,
    state: Data,
    revisions: Data,
    /// The engine's annotations on the anchor of a definition without a parent: its memory, and whether it is paused.
    anchor: Option<Data>,
}

impl Baggage {
    pub async fn read(connection: &Connection, slug: &Slug, has_anchor: bool) -> Result<Self, Failure> {
        let ledger = Ledger::load(connection, slug).await?;
        if let Some(warning) = ledger.warning() {
            tracing::warn!(definition = slug.as_str(), "{warning}");
        }
        let state = data(get(connection, &slug.state()).await?.as_ref());
        let revisions = data(get(connection, &slug.revisions()).await?.as_ref());
        let anchor = if has_anchor { get(connection, &slug.anchor()).await? } else { None };
        let anchor = anchor.map(|stored| anchor::annotations(&stored, names::PREFIX));
        Ok(Self { ledger: ledger.exists().then_some(ledger.record).and_then(Result::ok), state, revisions, anchor })
    }

    pub fn has_state(&self) -> bool {
        self.state.contains_key("state")
    }

    /// Stores it in this namespace, over what an earlier stay has left. Returns the ledger, with the `known` kinds.
    pub async fn unpack(self, connection: &Connection, slug: &Slug, known: Record) -> Result<Record, Failure> {
        let (mut ledger, mut record) = (Ledger::load(connection, slug).await?, self.ledger.unwrap_or(known.clone()));
        ledger.record.iter().chain([&known]).for_each(|other| record.absorb(other));
        record.released = false;
        ledger.store(&connection.api, record.clone()).await?;
        replace(connection, slug, &slug.revisions(), self.revisions).await?;
        replace(connection, slug, &slug.state(), self.state).await?;
        if let Some(annotations) = self.anchor {
            replace_anchor(connection, slug, annotations).await?;
        }
        Ok(record)
    }

    /// Empties the copies that it has left behind. A later definition of its name would start from their old revision.
    pub(super) async fn discard(connection: &Connection, slug: &Slug) -> Result<(), Failure> {
        replace(connection, slug, &slug.state(), Data::new()).await?;
        replace(connection, slug, &slug.revisions(), Data::new()).await?;
        replace_anchor(connection, slug, Data::new()).await
    }

    /// A name that moved away, and was given up there, has left a ledger here which would hold its heir back for ever.
    pub async fn note_release(here: &Connection, there: &Connection, previous: &Slug) -> Result<(), Failure> {
        let mut ledger = Ledger::load(here, previous).await?;
        if ledger.exists()
            && ledger.record.as_ref().is_ok_and(|record| !record.released)
            && let Ok(record @ Record { released: true, .. }) = Ledger::load(there, previous).await?.record
        {
            ledger.store(&here.api, record).await?;
        }
        Ok(())
    }
}

async fn get(connection: &Connection, name: &str) -> Result<Option<Object>, Failure> {
    connection.api.get(&kind(), &kind().object(Some(connection.namespace()), name)).await
}

fn data(config_map: Option<&Object>) -> Data {
    config_map.and_then(|found| found["data"].as_object().cloned()).unwrap_or_default()
}

async fn replace_anchor(connection: &Connection, slug: &Slug, wanted: Data) -> Result<(), Failure> {
    let reference = kind().object(Some(connection.namespace()), &slug.anchor());
    let stored = get(connection, &reference.name).await?;
    let parent = stored.map_or_else(whole_cluster::blank, |stored| anchor::as_parent(&stored, slug));
    let stale = anchor::annotations(&parent, names::PREFIX);
    if stale == wanted {
        return Ok(());
    }
    let annotations: Data = stale.into_iter().map(|(key, _)| (key, Value::Null)).chain(wanted).collect();
    let op = anchor::write(&Op::amend(&parent, json!({"annotations": annotations})), &parent, &reference, slug);
    perform::write(&connection.api, &kind(), &reference, &slug.manager(), &op).await.map(drop)
}

async fn replace(connection: &Connection, slug: &Slug, name: &str, wanted: Data) -> Result<(), Failure> {
    let (reference, live) = (kind().object(Some(connection.namespace()), name), get(connection, name).await?);
    let stored = data(live.as_ref());
    let op = match live {
        _ if stored == wanted => return Ok(()),
        Some(live) => {
            let data: Data = stored.into_iter().map(|(key, _)| (key, Value::Null)).chain(wanted).collect();
            Op::Amend(json!({"metadata": {"resourceVersion": live.resource_version()}, "data": data}))
        }
        None => {
            let labels = json!({names::DEFINITION_LABEL: slug.as_str()});
            let metadata = json!({"name": name, "namespace": reference.namespace, "labels": labels});
            Op::create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": wanted}))
        }
    };
    perform::write(&connection.api, &kind(), &reference, names::MANAGER, &op).await.map(drop)
}
