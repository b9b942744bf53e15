//! Stands in for nodes and storage: pods are marked as running or finished, and volume claims as bound.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{PersistentVolumeClaim, Pod},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Error, doing};
use crate::{
    cluster::{Connection, Target},
    model::time,
};

/// It stops when dropped.
pub struct Pretender {
    _stop: oneshot::Sender<()>,
}

impl Pretender {
    pub fn start(kubeconfig: PathBuf) -> Result<Self, Error> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(doing("start a runtime"))?;
        let (stop, stopped) = oneshot::channel();
        let work = async move {
            match Connection::open(&Target { kubeconfig: Some(kubeconfig), ..Target::default() }).await {
                Ok(connection) => {
                    _ = tokio::join!(
                        keep(connection.api.client(), pod_status),
                        keep(connection.api.client(), claim_status)
                    )
                }
                Err(error) => tracing::error!(%error, "pods will not be marked as ready"),
            }
        };
        std::thread::spawn(move || {
            runtime.block_on(async { _ = futures::future::select(stopped, Box::pin(work)).await })
        });
        Ok(Self { _stop: stop })
    }
}

async fn keep<K>(client: Client, status: fn(&K) -> Option<Value>)
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Send
        + serde::de::DeserializeOwned
        + 'static,
{
    // A new watcher lists again, which retries whatever failed.
    loop {
        let mut objects = watcher(Api::<K>::all(client.clone()), watcher::Config::default()).applied_objects().boxed();
        while let Some(Ok(object)) = objects.next().await {
            let Some(status) = status(&object) else { continue };
            let api = Api::<K>::namespaced(client.clone(), &object.namespace().unwrap_or_default());
            let patched = api
                .patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
                .await;
            if patched.is_err_and(|error| !matches!(error, kube::Error::Api(status) if status.is_not_found())) {
                break;
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// An image tagged `pending` never starts, and one tagged `failing` fails.
fn pod_status(pod: &Pod) -> Option<Value> {
    let spec = pod.spec.as_ref()?;
    let has_tag = |tag: &str| {
        spec.containers.iter().any(|container| container.image.as_ref().is_some_and(|image| image.ends_with(tag)))
    };
    if pod.status.as_ref()?.phase.as_deref() != Some("Pending") || has_tag(":pending") {
        return None;
    }
    let (phase, ready) = match (spec.restart_policy.as_deref() == Some("Always"), has_tag(":failing")) {
        (true, false) => ("Running", "True"),
        (true, true) => ("Running", "False"),
        (false, false) => ("Succeeded", "False"),
        (false, true) => ("Failed", "False"),
    };
    let now = time::format(jiff::Timestamp::now());
    Some(
        json!({"phase": phase, "startTime": now, "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": now}]}),
    )
}

fn claim_status(claim: &PersistentVolumeClaim) -> Option<Value> {
    let (spec, phase) = (claim.spec.as_ref()?, claim.status.as_ref()?.phase.as_deref());
    (phase == Some("Pending")).then(|| json!({"phase": "Bound", "accessModes": spec.access_modes, "capacity": spec.resources.as_ref().map(|resources| &resources.requests)}))
}
