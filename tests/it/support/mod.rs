//! A real control plane shared by all tests, and a corner of it for each.

mod client;
pub mod editor;
pub mod fleet;
mod process;
pub mod tunnel;
pub mod webhook;

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use client::{Client, USER_AGENT, condition, has_condition, parse};
pub use evenkeel::sandbox::faults::{Fault, Proxy};
use evenkeel::sandbox::{Sandbox, faults::Request};
pub use process::{Engine, Output, binary, execute, run};
pub use serde_json::{Value, json};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// `Thing` keeps its conditions in a map list, and `Gadget` in an atomic one.
static SHARED: LazyLock<Sandbox> = LazyLock::new(|| {
    let sandbox = Sandbox::start(false).unwrap();
    let install = async {
        let client = Client::new(&sandbox, "shared").await;
        let conditions = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type], items: \
            {type: object, x-kubernetes-preserve-unknown-fields: true, required: [type], properties: {type: {type: string}}}}";
        let status = format!(
            "{{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {{conditions: {conditions}}}}}"
        );
        client.install_crd(&crd("tests.io", "Thing", &status)).await;
        client.install_crd(&crd("tests.io", "Gadget", ANYTHING)).await;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| scope.spawn(move || runtime.block_on(install)).join().unwrap());
    sandbox.start_controllers().unwrap();
    sandbox
});

pub const ANYTHING: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

pub fn crd(group: &str, kind: &str, status: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, spec: {{group: {group}, \
         scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: v1, served: true, storage: true, subresources: \
         {{status: {{}}}}, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {ANYTHING}, status: {status}}}}}}}}}]}}}}"
    )
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// A definition over this test's `Thing` objects, with the rest of its spec.
pub fn things(name: &str, spec: &str) -> String {
    let indent =
        spec.lines().find(|line| !line.trim().is_empty()).map_or(0, |line| line.len() - line.trim_start().len());
    let spec: String = spec.lines().map(|line| format!("  {}\n", line.get(indent..).unwrap_or_default())).collect();
    let status = if spec.contains("\n  status:") { "" } else { "  status: {}\n" };
    format!(
        "apiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nmetadata: {{name: {name}}}\nspec:\n  \
         parent: {{apiVersion: tests.io/v1, kind: Thing, namespaces: [$ID]}}\n{spec}{status}"
    )
}

/// A spec in which each parent has one ConfigMap.
pub const ONE_CHILD: &str = "
    children:
      - id: config
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {value: '${{ parent.spec.value }}'}}";

/// One test's namespace, API group, rule files and proxy.
pub struct World {
    client: Client,
    pub sandbox: &'static Sandbox,
    pub proxy: Proxy,
    pub directory: tempfile::TempDir,
    /// How many requests are already accounted for.
    mark: AtomicUsize,
}

impl Deref for World {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl World {
    pub async fn new() -> Self {
        Self::on(&SHARED).await
    }

    pub async fn on(sandbox: &'static Sandbox) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(100);
        Self::start_in(sandbox, &format!("t{}", NEXT.fetch_add(1, Ordering::Relaxed))).await
    }

    /// For a test whose objects were recorded in a namespace of this name.
    pub async fn named(id: &str) -> Self {
        Self::start_in(&SHARED, id).await
    }

    async fn start_in(sandbox: &'static Sandbox, id: &str) -> Self {
        let client = Client::new(sandbox, id).await;
        client.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}").await;
        let proxy = Proxy::start(sandbox).await.unwrap();
        Self { client, sandbox, proxy, directory: tempfile::tempdir().unwrap(), mark: AtomicUsize::new(0) }
    }

    pub fn share_group(&mut self, group: &str) {
        group.clone_into(&mut self.client.group);
    }

    /// With a definition over `Thing` objects.
    pub async fn with(spec: &str) -> Self {
        let world = Self::new().await;
        world.define(spec);
        world
    }

    pub fn define(&self, spec: &str) {
        self.write("rules.yaml", &things("$ID", spec));
    }

    pub fn write(&self, file: &str, text: &str) {
        let (path, partial) = (self.directory.path().join(file), self.directory.path().join(".partial"));
        fs::write(&partial, self.localise(text)).unwrap();
        fs::rename(partial, path).unwrap();
    }

    pub fn rules(&self) -> &str {
        self.directory.path().to_str().unwrap()
    }

    /// Runs the rule files through the proxy, and waits until the engine is ready.
    pub async fn start(&self) -> Engine {
        self.start_with(&[]).await
    }

    pub async fn start_with(&self, flags: &[&str]) -> Engine {
        let engine = self.spawn(flags);
        engine.ready().await;
        engine
    }

    pub fn spawn(&self, flags: &[&str]) -> Engine {
        Engine::spawn(&self.proxy.kubeconfig, &self.id, &[&[self.rules()], flags].concat())
    }

    /// Runs another command against the cluster.
    pub async fn command(&self, arguments: &[&str]) -> Output {
        let target = ["--kubeconfig", self.proxy.kubeconfig.to_str().unwrap(), "--namespace", &self.id];
        run(&[arguments, &target].concat()).await
    }

    pub async fn kubectl(&self, arguments: &str) -> Output {
        let mut command = std::process::Command::new(evenkeel::sandbox::locate("kubectl").unwrap());
        command
            .arg("--kubeconfig")
            .arg(self.sandbox.kubeconfig())
            .arg("--cache-dir")
            .arg(self.directory.path().join(".kube"));
        command.args(["-n", &self.id]).args(self.localise(arguments).split(' '));
        execute(command).await
    }

    /// From now on, the binary gets the token of this service account.
    pub async fn act_as(&self, account: &str) {
        fs::write(&self.proxy.kubeconfig, self.sandbox.kubeconfig_for(&self.proxy.url, &self.token(account).await))
            .unwrap();
    }

    pub async fn thing(&self, name: &str, spec: &str) {
        self.apply(&format!("{{apiVersion: tests.io/v1, kind: Thing, metadata: {{name: {name}}}, spec: {spec}}}"))
            .await;
    }

    /// Starts an engine, and waits until the parent `a` with this spec is ready.
    pub async fn start_with_thing(&self, spec: &str) -> Engine {
        let engine = self.start().await;
        self.thing("a", spec).await;
        self.is("Thing/a", "Ready").await;
        engine
    }

    pub async fn config_map(&self, name: &str, data: &str) {
        self.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {data}}}")).await;
    }

    /// Waits until the engine has sent nothing but watches for a second.
    pub async fn quiet(&self) {
        quiet(&self.proxy).await;
    }

    /// The requests since the last call, without watches.
    pub fn take_requests(&self) -> Vec<Request> {
        let requests = self.proxy.requests().borrow().clone();
        let from = self.mark.swap(requests.len(), Ordering::Relaxed);
        requests.into_iter().skip(from).filter(|request| !request.is_watch()).collect()
    }

    /// The attempted writes since the last call, once the engine is quiet, as in `PATCH configmaps/a`.
    /// The engine's own records of a definition are left out.
    pub async fn take_writes(&self) -> Vec<String> {
        self.quiet().await;
        self.take_requests()
            .iter()
            .filter(|request| request.is_write() && !request.path.contains("configmaps/evenkeel"))
            .map(describe)
            .collect()
    }

    /// Once the engine is quiet, each is still the object that it was, and is not on its way out.
    pub async fn assert_kept(&self, uids: &[(&str, Value)]) {
        self.quiet().await;
        for (target, uid) in uids {
            let metadata = &self.get(target).await["metadata"];
            assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (uid, &Value::Null), "{target}");
        }
    }

    pub async fn assert_silent(&self) {
        self.quiet().await;
        assert_eq!(self.take_requests().iter().map(describe).collect::<Vec<_>>(), [""; 0]);
    }

    /// Restarts the engine, and asserts that it writes nothing at all while it looks at `parents` parents again.
    pub async fn restart_quietly(&self, engine: Engine, parents: usize) -> Engine {
        self.quiet().await;
        drop(engine);
        self.take_requests();
        let engine = self.start().await;
        engine.metric("evenkeel_parents", |count| count >= parents as f64).await;
        self.quiet().await;
        assert_eq!(
            self.take_requests().iter().filter(|request| request.is_write()).map(describe).collect::<Vec<_>>(),
            [""; 0]
        );
        engine
    }

    pub async fn requests_until(&self, enough: impl Fn(&[Request]) -> bool) {
        let (mut requests, from) = (self.proxy.requests(), self.mark.load(Ordering::Relaxed));
        tokio::time::timeout(PATIENCE, requests.wait_for(|all| enough(&all[from..])))
            .await
            .expect("the requests never came")
            .unwrap();
    }

    /// Breaks the next `times` requests whose description holds `text`.
    pub fn fail(&self, text: &str, fault: Fault, mut times: usize) {
        let text = text.to_owned();
        self.proxy.set_rule(move |request| {
            let strikes = times > 0 && describe(request).contains(&text);
            times -= usize::from(strikes);
            strikes.then_some(fault)
        });
    }
}

pub async fn quiet(proxy: &Proxy) {
    let mut requests = proxy.requests();
    let count = |all: &Vec<Request>| {
        all.iter().filter(|request| !request.is_watch() && !request.path.contains("/leases")).count()
    };
    let settle = async {
        loop {
            let seen = count(&requests.borrow());
            if tokio::time::timeout(Duration::from_secs(1), requests.wait_for(|all| count(all) > seen)).await.is_err() {
                return;
            }
        }
    };
    tokio::time::timeout(PATIENCE, settle).await.expect("the engine never went quiet");
}

/// As in `PATCH things/a/status` and `WATCH configmaps`.
pub fn describe(request: &Request) -> String {
    let parts: Vec<_> = request.path.split('/').skip(if request.path.starts_with("/apis") { 4 } else { 3 }).collect();
    let parts = if parts.len() > 2 && parts[0] == "namespaces" { &parts[2..] } else { &parts[..] };
    format!("{} {}", if request.is_watch() { "WATCH" } else { request.method.as_str() }, parts.join("/"))
}

/// For what has no watch, such as a metric.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(tokio::time::Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
