//! Reads and writes the ConfigMap that stands in for the parent of a definition that has none.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{perform, shared::Shared};
use crate::{
    cluster::{Api, Key, Scope, Watch},
    model::{
        Digest, Failure, Kind, Object, ObjectRef, builtin,
        names::{self, Slug},
        record, whole_cluster,
    },
    plan::{Op, anchor},
};

/// A status shares its object with the brake's permits or the last good version, and must leave them room.
const MAX_SHOWN_BYTES: usize = 64 << 10;

pub struct Anchor {
    pub object: ObjectRef,
    pub watch: Arc<Watch>,
    slug: Slug,
    /// As last seen, for an anchor that someone deletes while the engine runs.
    memory: Mutex<Map<String, Value>>,
}

fn kind() -> Arc<Kind> {
    builtin::of::<ConfigMap>()
}

fn reference(shared: &Shared, slug: &Slug) -> ObjectRef {
    kind().object(Some(shared.connection.namespace()), &slug.anchor())
}

/// How the queue knows the parent that an anchor stands for.
pub fn parent_key() -> Key {
    Key::new(None, whole_cluster::NAME)
}

impl Anchor {
    pub fn open(shared: &Shared, slug: &Slug) -> Self {
        let object = reference(shared, slug);
        let (api, scope) = (&shared.connection.api, Scope::Named(object.name.clone()));
        let watch = shared.watches.open(api, &kind(), object.namespace.as_deref(), scope);
        Self { object, watch, slug: slug.clone(), memory: Mutex::default() }
    }

    /// The parent, which exists whether or not the ConfigMap does.
    pub fn parent(&self, stored: Option<&Object>) -> Object {
        let Some(stored) = stored else { return anchor::remembering(self.memory.lock().clone()) };
        *self.memory.lock() = anchor::annotations(stored, names::MEMORY_PREFIX);
        anchor::as_parent(stored, &self.slug)
    }

    /// The status to show with the definition. Of a large one, that is only the conditions.
    pub fn status(&self) -> Option<Map<String, Value>> {
        let key = Key::new(self.object.namespace.as_deref(), &self.object.name);
        let mut status = anchor::status(&self.watch.read(|store| store.get(&key)).ok()?.known().ok()??)?;
        if record::write(&status).len() > MAX_SHOWN_BYTES {
            status.retain(|key, _| key == "conditions");
        }
        Some(status)
    }

    /// The parent afterwards, and false if the cache may have missed that.
    pub async fn write(
        &self,
        shared: &Shared,
        api: &Api,
        (op, parent): (&Op, &Object),
        sender: Digest,
    ) -> (Result<Option<Object>, Failure>, bool) {
        let (kind, op) = (kind(), anchor::write(op, parent, &self.object, &self.slug));
        let ticket = shared.watches.ticket(api, &kind, &self.object, sender);
        match perform::write(api, &kind, &self.object, &self.slug.manager(), &op).await {
            Ok(answer) => {
                let in_order = ticket.absorb(answer.as_ref());
                (Ok(Some(self.parent(answer.as_ref().map(|answer| &answer.object)))), in_order)
            }
            Err(failure) => (Err(failure), true),
        }
    }
}

/// The parent, past the caches.
pub async fn read(shared: &Shared, slug: &Slug) -> Result<Object, Failure> {
    let stored = shared.connection.api.get(&kind(), &reference(shared, slug)).await?;
    Ok(stored.map_or_else(whole_cluster::blank, |stored| anchor::as_parent(&stored, slug)))
}

/// Moves the memory and any pause from a previous name's anchor to the present one, where a pass takes them over as from
/// any parent. They are copied first, so a crash loses nothing.
pub async fn inherit(shared: &Shared, previous: &Slug, slug: &Slug) -> Result<(), Failure> {
    let (api, kind, manager) = (&shared.connection.api, kind(), slug.manager());
    let (theirs, ours) = (reference(shared, previous), reference(shared, slug));
    let Some(old) = api.get(&kind, &theirs).await? else { return Ok(()) };
    let mut memory = anchor::annotations(&old, names::MEMORY_PREFIX);
    memory.extend(old.annotation(names::PAUSED).map(|value| (names::PAUSED.to_owned(), value.into())));
    if memory.is_empty() {
        return Ok(());
    }
    let parent = read(shared, slug).await?;
    let copy = Op::amend(&parent, json!({"annotations": memory}));
    perform::write(api, &kind, &ours, &manager, &anchor::write(&copy, &parent, &ours, slug)).await?;
    let gone: Map<_, _> = memory.into_iter().map(|(key, _)| (key, Value::Null)).collect();
    perform::write(api, &kind, &theirs, &manager, &Op::amend(&old, json!({"annotations": gone}))).await.map(drop)
}
