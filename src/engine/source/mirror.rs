//! Keeps a copy of the cluster's objects of one of our own kinds.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    core::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::sync::watch;

use crate::{
    cluster,
    engine::shared::Shared,
    model::{Doubt, Kind, Object, Seen},
};

/// By name. They are in doubt only until the first list: after a break, the last that were seen still count.
pub type Mirror = Result<BTreeMap<String, Object>, Doubt>;

/// The uid and generation of each object.
pub type Versions = Result<Vec<(String, Option<i64>)>, Doubt>;

pub fn versions(mirror: &Mirror) -> Versions {
    let all = mirror.as_ref().map_err(Doubt::clone)?;
    Ok(all.values().map(|object| (object.uid().to_owned(), object.generation())).collect())
}

pub async fn keep(shared: &Shared, kind: &Kind, mirror: &watch::Sender<Mirror>) {
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(&kind.id.group, &kind.version, &kind.id.kind),
        &kind.plural,
    );
    let api = kube::Api::<DynamicObject>::all_with(shared.connection.api.watch_client(), &resource);
    let named = |object: DynamicObject| (object.metadata.name.clone().unwrap_or_default(), Object::from(json!(object)));
    let change =
        |edit: &mut dyn FnMut(&mut BTreeMap<String, Object>)| mirror.send_modify(|all| all.iter_mut().for_each(edit));
    let mut listed = BTreeMap::new();
    cluster::follow(api, watcher::Config::default(), &kind.resource(), &shared.connection.stats, |event| match event {
        Ok(Event::Init) => listed.clear(),
        Ok(Event::InitApply(object)) => listed.extend([named(object)]),
        Ok(Event::InitDone) => _ = mirror.send_replace(Ok(std::mem::take(&mut listed))),
        Ok(Event::Apply(object)) => {
            let mut entry = Some(named(object));
            change(&mut |all| all.extend(entry.take()));
        }
        Ok(Event::Delete(object)) => {
            change(&mut |all| _ = all.remove(object.metadata.name.as_deref().unwrap_or_default()))
        }
        Err(doubt) if mirror.borrow().is_err() => _ = mirror.send_replace(Err(doubt)),
        Err(_) => {}
    })
    .await;
}

/// Waits until what is known of the kind passes the test.
pub async fn until(shared: &Shared, kind: &Kind, holds: fn(&Seen<Arc<Kind>>) -> bool) {
    let mut changed = shared.kinds.changed.subscribe();
    changed.wait_for(|()| holds(&shared.kinds.get(&kind.id.preferred(), None))).await.ok();
}
