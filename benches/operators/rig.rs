//! A fresh control plane without controllers, one operator on it, and the means to measure that from outside.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use evenkeel::sandbox::Sandbox;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    config::Kubeconfig,
};
use serde_json::{Value, json};

use crate::Result;

/// How long an operator must send nothing to count as done.
const QUIET: Duration = Duration::from_secs(3);

pub struct Rig {
    sandbox: Sandbox,
    client: kube::Client,
    audit: BufReader<File>,
    /// The start of a line that the server has not finished writing.
    partial: String,
}

/// The operator's requests, from the API server's audit log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    pub writes: usize,
    pub reads: usize,
    pub watches: usize,
    pub last: Option<Timestamp>,
}

impl Requests {
    pub fn seconds_since(&self, start: Timestamp) -> f64 {
        self.last.map_or(0.0, |last| last.duration_since(start).as_secs_f64())
    }
}

fn api(client: &kube::Client, api_version: &str, kind: &str) -> Api<DynamicObject> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match kind {
        "CustomResourceDefinition" | "ClusterRoleBinding" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), "default", &resource),
    }
}

async fn apply(client: &kube::Client, manager: &str, object: &Value) -> Result {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let api = api(client, &text(&object["apiVersion"]), &text(&object["kind"]));
    api.patch(&text(&object["metadata"]["name"]), &PatchParams::apply(manager).force(), &Patch::Apply(object)).await?;
    Ok(())
}

pub fn parent(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "bench.example.com/v1", "kind": "App", "metadata": {"name": name}, "spec": spec})
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let sandbox = Sandbox::start(true)?;
        let config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(sandbox.kubeconfig())?, &Default::default())
                .await?;
        let audit = BufReader::new(File::open(sandbox.directory().join("audit.log"))?);
        let rig = Self { client: config.try_into()?, sandbox, audit, partial: String::new() };
        for object in serde_saphyr::from_multiple::<Value>(include_str!("setup.yaml"))? {
            rig.apply(&object).await?;
        }
        let accounts = Api::<ServiceAccount>::default_namespaced(rig.client.clone());
        let token = json!(accounts.create_token_request("operator", &Default::default(), &Default::default()).await?);
        let kubeconfig =
            rig.sandbox.kubeconfig_for(&rig.sandbox.url(), token["status"]["token"].as_str().ok_or("no token")?);
        fs::write(rig.file("operator-kubeconfig"), kubeconfig)?;
        // The server holds creates back during a CRD's first five seconds.
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(rig)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.sandbox.directory().join(name)
    }

    pub fn api(&self, api_version: &str, kind: &str) -> Api<DynamicObject> {
        api(&self.client, api_version, kind)
    }

    pub async fn apply(&self, object: &Value) -> Result {
        apply(&self.client, "user", object).await
    }

    pub async fn apply_all(&self, objects: impl Iterator<Item = Value>) -> Result {
        stream::iter(objects).map(Ok).try_for_each_concurrent(16, async |object| self.apply(&object).await).await
    }

    /// The command that runs these definitions, with its log at the default level.
    pub fn evenkeel(&self, rules: &str) -> Result<Command> {
        fs::write(self.file("rules.yaml"), rules)?;
        let mut command = crate::evenkeel();
        command.arg("run").arg(self.file("rules.yaml")).arg(format!("--concurrency={}", crate::CONCURRENCY));
        Ok(command)
    }

    pub fn spawn(&self, command: &mut Command) -> Result<Operator> {
        let started = Timestamp::now();
        command
            .env("KUBECONFIG", self.file("operator-kubeconfig"))
            .stdout(Stdio::null())
            .stderr(File::create(self.file("operator.log"))?);
        Ok(Operator { child: command.spawn()?, started })
    }

    /// Adds the requests that were logged since the last call. The engine's own records are left out.
    pub fn count(&mut self, requests: &mut Requests) -> Result {
        while self.audit.read_line(&mut self.partial)? > 0 && self.partial.ends_with('\n') {
            let line = std::mem::take(&mut self.partial);
            let field = |name: &str| {
                line.split_once(&format!("\"{name}\":\""))
                    .and_then(|(_, rest)| rest.split('"').next())
                    .unwrap_or_default()
            };
            if field("username") != "system:serviceaccount:default:operator"
                || field("requestURI").contains("/configmaps/evenkeel")
            {
                continue;
            }
            if field("verb") == "watch" {
                requests.watches += usize::from(field("stage") == "ResponseStarted");
                continue;
            }
            *if matches!(field("verb"), "get" | "list") { &mut requests.reads } else { &mut requests.writes } += 1;
            requests.last = Some(field("stageTimestamp").parse()?);
        }
        Ok(())
    }

    /// Counts on until there are at least this many writes, or with `quiet` until no more come after that.
    pub async fn wait_for(&mut self, requests: &mut Requests, writes: usize, quiet: bool) -> Result {
        let mut changed = std::time::Instant::now();
        while requests.writes < writes || quiet && changed.elapsed() < QUIET {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let before = requests.last;
            self.count(requests)?;
            changed = if requests.last == before { changed } else { std::time::Instant::now() };
            if changed.elapsed() > 20 * QUIET {
                return Err(format!(
                    "stuck at {requests:?}:\n{:.2000}",
                    fs::read_to_string(self.file("operator.log"))?
                )
                .into());
            }
        }
        Ok(())
    }

    /// The requests from now until the operator has made at least this many writes and gone quiet.
    pub async fn settle(&mut self, writes: usize) -> Result<Requests> {
        let mut requests = Requests::default();
        self.wait_for(&mut requests, writes, true).await.map(|()| requests)
    }
}

pub struct Operator {
    child: Child,
    pub started: Timestamp,
}

impl Operator {
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<std::result::Result<f64, _>>()? / 100.0)
    }

    /// Waits until it uses no more, since work that writes nothing does not show in the audit log.
    pub async fn cpu_at_rest(&self) -> Result<f64> {
        loop {
            let before = self.cpu_seconds()?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.cpu_seconds()? == before {
                return Ok(before);
            }
        }
    }

    /// From now on, `VmHWM` is the peak since this call.
    pub fn reset_peak(&self) -> Result {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5")?)
    }

    /// `VmHWM` is the peak, and `VmRSS` the present size.
    pub fn mebibytes(&self, figure: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find(|line| line.starts_with(figure)).ok_or("the operator has ended")?;
        Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
