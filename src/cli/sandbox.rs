//! `sandbox` and `run --sandbox`.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tracing::level_filters::LevelFilter;

use super::{Error, Outcome, exit_code, logging, output, stop_signal};
use crate::{
    cluster::{Connection, Kinds, Target, Write},
    definition::Role,
    engine::{
        Engine, Settings,
        source::{self, Source},
    },
    model::{FieldPath, Kind, KindName, Object, ObjectRef, Seen},
    program::Rules,
    sandbox::{Sandbox, locate},
};

/// How long a CRD may take to be established.
const KIND_DEADLINE: Duration = Duration::from_secs(30);

pub async fn start() -> Result<Sandbox, Error> {
    Ok(tokio::task::spawn_blocking(|| Sandbox::start(false)).await??)
}

async fn start_for_a_person() -> Result<Sandbox, Error> {
    tracing::info!("starting etcd and kube-apiserver on loopback");
    let sandbox = start().await?;
    let quoted = |path: &std::path::Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let mut lines = format!("export KUBECONFIG={}\n", quoted(&sandbox.kubeconfig()));
    // For someone without kubectl. The sandbox is of use even if it cannot be had.
    if let Ok(kubectl) = tokio::task::spawn_blocking(|| locate("kubectl")).await?
        && let Some(directory) = kubectl.parent()
        && std::env::var_os("PATH").is_none_or(|path| std::env::split_paths(&path).all(|known| known != directory))
    {
        lines += &format!("export PATH={}:\"$PATH\"\n", quoted(directory));
    }
    tracing::info!("the sandbox is up. It has no nodes: pods are marked ready without running. To use kubectl:");
    output::data(&lines).map(|()| sandbox)
}

pub async fn run() -> Outcome {
    logging::start(logging::Format::Text, "evenkeel", LevelFilter::INFO);
    let mut stop = stop_signal()?;
    let sandbox = tokio::select! {
        sandbox = start_for_a_person() => sandbox?,
        () = &mut stop => return exit_code(true),
    };
    sandbox.start_controllers()?;
    stop.await;
    exit_code(true)
}

pub async fn run_engine(
    rules: &Rules,
    target: Target,
    settings: Settings,
    source: Source,
    mut stop: impl Future<Output = ()> + Unpin,
) -> Outcome {
    let sandbox = tokio::select! {
        sandbox = start_for_a_person() => sandbox?,
        () = &mut stop => return exit_code(true),
    };
    let connection = Connection::open(&Target { kubeconfig: Some(sandbox.kubeconfig()), ..target }).await?;
    let user = User::new(connection.clone());
    let own_crds = matches!(source, Source::Cluster).then(source::crds);
    for crd in rules.files.with_role(Role::Crd).map(|document| &*document.value).chain(own_crds.iter().flatten()) {
        user.apply(crd, "sample").await?;
    }
    if connection.namespace() != "default" {
        user.apply(
            &serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": connection.namespace()}}),
            "sample",
        )
        .await?;
    }
    let populate = async {
        for program in rules.programs().filter(|program| program.parent.crd.is_some()) {
            // The engine logs why, if it cannot make the CRD.
            user.wait_for(&program.parent.kind).await.ok();
        }
        sandbox.start_controllers()?;
        let mut samples: Vec<_> = rules.files.with_role(Role::Object).collect();
        samples.sort_by_key(|sample| sample.value["kind"] != "Namespace");
        for sample in samples {
            match user.apply_with_status(&sample.value).await {
                Ok(object) => tracing::info!(%object, "sample applied"),
                Err(error) => tracing::error!(file = sample.source.name, %error, "cannot apply a sample"),
            }
        }
        std::future::pending::<Result<(), Error>>().await
    };
    tokio::select! {
        outcome = Engine::new(connection, settings).run(source, stop) => outcome?,
        outcome = populate => outcome?,
    }
    tracing::info!("stopped");
    exit_code(true)
}

/// Writes to the sandbox as a person with kubectl would.
pub struct User {
    pub connection: Connection,
    kinds: Arc<Kinds>,
}

impl User {
    pub fn new(connection: Connection) -> Self {
        Self {
            kinds: Kinds::start(
                connection.api.clone(),
                tokio::sync::mpsc::unbounded_channel().0,
                connection.stats.clone(),
                true,
            ),
            connection,
        }
    }

    /// Waits for the kind, whose CRD may only just have been made.
    pub async fn wait_for(&self, name: &KindName) -> Result<Arc<Kind>, Error> {
        let mut changed = self.kinds.changed.subscribe();
        tokio::time::timeout(
            KIND_DEADLINE,
            changed.wait_for(|()| matches!(self.kinds.get(name, None), Seen::Present(_))),
        )
        .await
        .ok();
        self.served(name).await?.ok_or_else(|| format!("{name} is not served: is its CRD among the files?").into())
    }

    pub async fn served(&self, name: &KindName) -> Result<Option<Arc<Kind>>, Error> {
        if !name.is_well_formed() {
            return Err(format!("`{name}` is not a kind").into());
        }
        Ok(self.kinds.resolve(name).await?)
    }

    pub fn reference(&self, kind: &Kind, object: &Object) -> ObjectRef {
        kind.object(object.namespace().or(Some(self.connection.namespace())), object.name())
    }

    pub async fn write(&self, object: &Value, manager: &str, write: Write<'_>) -> Result<ObjectRef, Error> {
        let object = Object::from(object.clone());
        let kind = self.wait_for(&object.kind_name()).await?;
        let reference = self.reference(&kind, &object);
        self.connection
            .api
            .write(&kind, &reference, manager, write)
            .await
            .map_err(|failure| format!("{reference}: {failure}"))?;
        Ok(reference)
    }

    /// A sample may carry the status that another controller would write.
    async fn apply_with_status(&self, object: &Value) -> Result<ObjectRef, Error> {
        let reference = self.apply(object, "sample").await?;
        if object["status"].is_null() {
            return Ok(reference);
        }
        self.write(object, "sample", Write::PatchStatus(&serde_json::json!({"status": object["status"]}))).await
    }

    /// What `kubectl get -o yaml` adds is left out, so that its output can serve as a sample.
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<ObjectRef, Error> {
        let mut body = object.clone();
        let by_server = ["uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"];
        FieldPath::remove_all(by_server.map(|key| FieldPath::keys(&["metadata", key])).to_vec(), &mut body);
        self.write(object, manager, Write::Apply(&body)).await
    }
}
