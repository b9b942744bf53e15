//! A watch that keeps no objects, and tells only when something that matters about them has changed.

use std::collections::HashMap;

use futures::{FutureExt, future::BoxFuture};
use kube::{
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use crate::{
    cluster::{Api, follow},
    engine::shared::Shared,
    model::{Kind, Object},
};

pub struct Lookout {
    /// It is never locked. The mutex only lets its owner be shared between threads.
    watching: Mutex<BoxFuture<'static, ()>>,
    /// The fingerprints of all objects joined by exclusive or, while they are known.
    sum: watch::Receiver<Option<u128>>,
}

impl Lookout {
    /// Over all objects of the kind, or the one with this name. A fingerprint of zero says that nothing matters.
    pub fn new(
        shared: &Shared,
        kind: &Kind,
        name: Option<&str>,
        mut fingerprint: impl FnMut(&Object) -> u128 + Send + 'static,
    ) -> Self {
        let resource = ApiResource {
            group: kind.id.group.clone(),
            version: kind.version.clone(),
            api_version: kind.api_version(),
            kind: kind.id.kind.clone(),
            plural: kind.plural.clone(),
        };
        let objects = kube::Api::<DynamicObject>::all_with(shared.connection.api.watch_client(), &resource);
        let config = watcher::Config::default().page_size(Api::PAGE as u32);
        let config = name.into_iter().fold(config, |config, name| config.fields(&format!("metadata.name={name}")));
        let ((sender, sum), what, stats) = (watch::channel(None), kind.resource(), shared.connection.stats.clone());
        let (mut by_uid, mut total, mut is_complete) = (HashMap::new(), 0, false);
        let deliver = move |event| {
            match event {
                Ok(Event::Init) | Err(_) => (by_uid, total, is_complete) = (HashMap::new(), 0, false),
                Ok(Event::InitDone) => is_complete = true,
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    let object = Object::from(json!(object));
                    let new = fingerprint(&object);
                    total ^= new ^ by_uid.insert(object.uid().to_owned(), new).unwrap_or(0);
                }
                Ok(Event::Delete(DynamicObject { metadata, .. })) => {
                    total ^= by_uid.remove(&metadata.uid.unwrap_or_default()).unwrap_or(0);
                }
            }
            let now = is_complete.then_some(total);
            sender.send_if_modified(|sum| std::mem::replace(sum, now) != now);
        };
        Self { watching: Mutex::new(async move { follow(objects, config, &what, &stats, deliver).await }.boxed()), sum }
    }

    /// Waits until the sum changes to something other than `known`. Nothing is lost if the wait is cancelled.
    pub async fn departs_from(&mut self, known: Option<u128>) {
        loop {
            tokio::select! {
                () = self.watching.get_mut() => unreachable!("a watch runs for ever"),
                _ = self.sum.changed() => {}
            }
            if self.sum.borrow_and_update().is_some_and(|sum| Some(sum) != known) {
                return;
            }
        }
    }
}
