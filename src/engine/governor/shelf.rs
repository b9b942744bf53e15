//! One of the governor's ConfigMaps, as last read or written.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::{self, Event};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{
        self, Connection,
        tasks::{Task, restarting},
    },
    engine::perform,
    model::{
        Failure, Object, ObjectRef, builtin,
        names::{self, Slug},
    },
    plan::Op,
};

/// `None` removes the key.
pub type Changes = BTreeMap<String, Option<String>>;

pub struct Shelf {
    pub reference: ObjectRef,
    slug: Slug,
    live: Option<Object>,
    is_current: bool,
    /// The version that a watch last showed. It only says when to read again, so there is one source of truth.
    bell: Option<(watch::Receiver<Option<String>>, AbortOnDropHandle<()>)>,
}

impl Shelf {
    pub fn new(connection: &Connection, slug: &Slug, name: &str) -> Self {
        let reference = builtin::of::<ConfigMap>().object(Some(connection.namespace()), name);
        Self { reference, slug: slug.clone(), live: None, is_current: false, bell: None }
    }

    pub fn exists(&self) -> bool {
        self.live.is_some()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.live.as_ref()?["data"][key].as_str()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.live.iter().filter_map(|live| live["data"].as_object()).flat_map(serde_json::Map::keys)
    }

    pub fn distrust(&mut self) {
        self.is_current = false;
    }

    /// Asks the server only if it may have changed.
    pub async fn read(&mut self, connection: &Connection) -> Result<(), Failure> {
        if !self.is_current {
            self.live = connection.api.get(&builtin::of::<ConfigMap>(), &self.reference).await?;
            self.is_current = true;
        }
        Ok(())
    }

    /// Writes what differs, and only over the version that was read.
    pub async fn write(&mut self, connection: &Connection, mut changes: Changes) -> Result<(), Failure> {
        changes.retain(|key, value| self.get(key) != value.as_deref());
        let op = match &self.live {
            _ if changes.is_empty() => return Ok(()),
            Some(live) => Op::Amend(json!({"metadata": {"resourceVersion": live.resource_version()}, "data": changes})),
            None => {
                let ObjectRef { namespace, name, .. } = &self.reference;
                let metadata = json!({"name": name, "namespace": namespace, "labels": {names::DEFINITION_LABEL: self.slug.as_str()}});
                Op::create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": changes}))
            }
        };
        self.is_current = false;
        let answer =
            perform::write(&connection.api, &builtin::of::<ConfigMap>(), &self.reference, names::MANAGER, &op).await?;
        (self.live, self.is_current) = (answer.map(|answer| answer.object), true);
        Ok(())
    }

    /// A watch is a connection, so there is one only while others have something to say.
    pub fn listen(&mut self, connection: &Connection, is_wanted: bool) {
        if is_wanted == self.bell.is_some() {
            return;
        }
        self.bell = is_wanted.then(|| {
            let api = kube::Api::<ConfigMap>::namespaced(connection.api.watch_client(), connection.namespace());
            let config = watcher::Config::default().fields(&format!("metadata.name={}", self.reference.name));
            let ((ring, bell), stats) = (watch::channel(None), connection.stats.clone());
            let follow = move || {
                let (api, config, ring, stats, mut listed) =
                    (api.clone(), config.clone(), ring.clone(), stats.clone(), None);
                async move {
                    let deliver = |event: Result<Event<ConfigMap>, _>| match event {
                        Ok(Event::InitApply(found)) => listed = found.metadata.resource_version,
                        Ok(Event::InitDone) => _ = ring.send_replace(listed.take()),
                        Ok(Event::Apply(found)) => _ = ring.send_replace(found.metadata.resource_version),
                        Ok(Event::Delete(_)) => _ = ring.send_replace(None),
                        Ok(Event::Init) | Err(_) => listed = None,
                    };
                    cluster::follow(api, config, "configmaps", &stats, deliver).await;
                }
            };
            (bell, AbortOnDropHandle::new(tokio::spawn(restarting(Task::Watch, connection.stats.clone(), follow))))
        });
    }

    /// Waits until it must be read again. Nothing is lost if the wait is cancelled.
    pub async fn changed(&mut self) {
        while let Some((bell, _)) = &mut self.bell
            && bell.changed().await.is_ok()
        {
            if bell.borrow_and_update().as_deref() != self.live.as_ref().map(Object::resource_version) {
                return self.distrust();
            }
        }
        std::future::pending().await
    }
}
