//! The same operator by hand, as kube's guide teaches: typed objects, `owns`, a server-side apply of each child, and
//! status only when it changed.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{ConfigMap, Container, PodSpec, PodTemplateSpec, ServiceAccount},
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::{Controller, controller, watcher},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Clone, Debug, Deserialize)]
pub struct App {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    image: String,
    message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    ready_replicas: i32,
}

impl k8s_openapi::Resource for App {
    const API_VERSION: &str = "bench.example.com/v1";
    const GROUP: &str = "bench.example.com";
    const KIND: &str = "App";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "apps";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for App {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

async fn apply<K>(client: &Client, object: K) -> kube::Result<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned,
{
    let api = Api::<K>::namespaced(client.clone(), &object.namespace().unwrap_or_default());
    api.patch(&object.name_any(), &PatchParams::apply("hand-written").force(), &Patch::Apply(&object)).await
}

pub async fn reconcile(app: Arc<App>, client: Arc<Client>) -> kube::Result<controller::Action> {
    let (name, owner) = (app.name_any(), app.controller_owner_ref(&()));
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        namespace: app.namespace(),
        owner_references: owner.map(|owner| vec![owner]),
        ..Default::default()
    };
    let data = Some([("message".to_owned(), app.spec.message.clone())].into());
    apply(&client, ConfigMap { metadata: metadata.clone(), data, ..Default::default() }).await?;
    apply(&client, ServiceAccount { metadata: metadata.clone(), ..Default::default() }).await?;
    let labels = Some([("app".to_owned(), name.clone())].into());
    let container = Container { name: "app".into(), image: Some(app.spec.image.clone()), ..Default::default() };
    let spec = DeploymentSpec {
        replicas: Some(1),
        selector: LabelSelector { match_labels: labels.clone(), ..Default::default() },
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels, ..Default::default() }),
            spec: Some(PodSpec {
                service_account_name: Some(name.clone()),
                containers: vec![container],
                ..Default::default()
            }),
        },
        ..Default::default()
    };
    let deployment = apply(&client, Deployment { metadata, spec: Some(spec), status: None }).await?;
    let ready_replicas = deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0);
    let status = Status { observed_generation: app.metadata.generation, ready_replicas };
    if app.status.as_ref() != Some(&status) {
        let apps = Api::<App>::namespaced(Client::clone(&client), &app.namespace().unwrap_or_default());
        apps.patch_status(&name, &PatchParams::default(), &Patch::Merge(serde_json::json!({"status": status}))).await?;
    }
    Ok(controller::Action::await_change())
}

pub async fn run() -> crate::Result {
    let client = Client::try_default().await?;
    Controller::new(Api::<App>::all(client.clone()), watcher::Config::default())
        .owns(Api::<ConfigMap>::all(client.clone()), watcher::Config::default())
        .owns(Api::<ServiceAccount>::all(client.clone()), watcher::Config::default())
        .owns(Api::<Deployment>::all(client.clone()), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(crate::CONCURRENCY.try_into()?))
        .run(reconcile, |_, _, _| controller::Action::requeue(Duration::from_secs(5)), Arc::new(client))
        .for_each(|_| std::future::ready(()))
        .await;
    Ok(())
}
