//! A real Kubernetes control plane on loopback: etcd, kube-apiserver and kube-controller-manager.

mod credentials;
mod download;
pub mod faults;
mod pods;
mod process;
mod programs;

use std::{
    fs, io,
    net::TcpListener,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub use self::programs::locate;
use self::{
    credentials::Credentials,
    process::{Directory, Process},
};

const START_DEADLINE: Duration = Duration::from_secs(120);
const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,resourcequota,deployment,\
    replicaset,statefulset,daemonset,job,cronjob,ttl-after-finished,pvc-protection,pv-protection";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {0}: {1}")]
    Io(String, io::Error),
    #[error("{program} is not on PATH or in KUBEBUILDER_ASSETS, and is downloaded only on x86-64 Linux: {advice}")]
    NoPackage { program: String, advice: String },
    #[error(
        "cannot download {file}: {why}; check the network, set EVENKEEL_CONDA_CHANNEL to a mirror of conda-forge, or \
         put etcd, kube-apiserver and kube-controller-manager on PATH"
    )]
    Download { file: &'static str, why: String },
    #[error("{program} did not start; the end of its log:\n{log}")]
    Start { program: String, log: String },
}

fn doing(what: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |error| Error::Io(what.into(), error)
}

/// Everything in it ends when it is dropped, or when this process does, however that happens.
pub struct Sandbox {
    extras: Mutex<Vec<Process>>,
    pods: Mutex<Option<pods::Pretender>>,
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    etcd_ports: [u16; 2],
    credentials: Credentials,
    api_arguments: Vec<String>,
    port: u16,
    directory: Directory,
}

impl Sandbox {
    /// Starts etcd and the API server. With `audit`, each request is a line of `audit.log` in [`Self::directory`].
    pub fn start(audit: bool) -> Result<Self, Error> {
        // Another process may take a port between our choice and the server's bind.
        let mut attempts = std::iter::repeat_with(|| Self::try_start(audit)).take(2);
        let is_final = |outcome: &Result<Self, Error>| !matches!(outcome, Err(Error::Start { log, .. }) if log.contains("address already in use"));
        attempts.find(is_final).unwrap_or_else(|| Self::try_start(audit))
    }

    fn try_start(audit: bool) -> Result<Self, Error> {
        // A missing program is reported before anything starts.
        for program in ["etcd", "kube-apiserver", "kube-controller-manager"] {
            locate(program)?;
        }
        let directory = Directory::new()?;
        let [client, peer, port] = free_ports()?;
        let credentials = Credentials::write(directory.path())?;
        let mut arguments = format!(
            "--etcd-servers=http://127.0.0.1:{client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --secure-port={port} --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
             --token-auth-file=tokens.csv --client-ca-file=clients.crt --authorization-mode=RBAC \
             --service-account-key-file=accounts.pub \
             --service-account-signing-key-file=accounts.key --service-account-issuer=https://kubernetes.default.svc \
             --service-cluster-ip-range=10.96.0.0/12 --enable-admission-plugins=OwnerReferencesPermissionEnforcement"
        );
        if audit {
            let policy = r#"{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
                "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}]}"#;
            fs::write(directory.path().join("audit.json"), policy).map_err(doing("write the audit policy"))?;
            arguments += " --audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=8192";
        }
        let api_arguments = arguments.split(' ').map(str::to_owned).collect();
        let sandbox = Self {
            extras: Mutex::default(),
            pods: Mutex::default(),
            api_server: Mutex::default(),
            etcd: Mutex::default(),
            etcd_ports: [client, peer],
            credentials,
            api_arguments,
            port,
            directory,
        };
        fs::write(sandbox.kubeconfig(), sandbox.credentials.kubeconfig(&sandbox.url(), sandbox.token()))
            .map_err(doing("write the kubeconfig"))?;
        sandbox.restart_etcd(|_| {})?;
        Ok(sandbox)
    }

    /// Kills etcd and the API server, if they run, and starts them again. `meanwhile` gets etcd's data directory.
    pub fn restart_etcd(&self, meanwhile: impl FnOnce(&Path)) -> Result<(), Error> {
        (*self.api_server.lock(), *self.etcd.lock()) = (None, None);
        meanwhile(&self.directory().join("etcd"));
        let [client, peer] = self.etcd_ports;
        let arguments = format!(
            "--data-dir=etcd --unsafe-no-fsync --quota-backend-bytes=8000000000 --listen-client-urls=http://127.0.0.1:{client} \
             --advertise-client-urls=http://127.0.0.1:{client} --listen-peer-urls=http://127.0.0.1:{peer}"
        );
        let etcd = Process::spawn(&locate("etcd")?, arguments.split(' '), self.directory())?;
        // The API server waits for seconds if its first attempt finds no etcd.
        etcd.wait_until(|| std::net::TcpStream::connect(("127.0.0.1", client)).is_ok())?;
        *self.etcd.lock() = Some(etcd);
        self.restart_api_server()
    }

    /// Kills the API server, if it runs, and starts it on the same data.
    pub fn restart_api_server(&self) -> Result<(), Error> {
        let mut slot = self.api_server.lock();
        *slot = None;
        let server = slot.insert(Process::spawn(&locate("kube-apiserver")?, &self.api_arguments, self.directory())?);
        let agent = self.credentials.agent();
        let answers = |path: &str| {
            agent
                .get(format!("{}{path}", self.url()))
                .header("authorization", format!("Bearer {}", self.token()))
                .call()
                .is_ok()
        };
        let etcd = self.etcd.lock();
        let is_up = || answers("/readyz") && answers("/api/v1/namespaces/default");
        server.wait_until(|| etcd.iter().any(Process::has_ended) || is_up())?;
        etcd.iter().try_for_each(|etcd| etcd.wait_until(|| true))
    }

    /// Starts the workload controllers and the garbage collector, and begins to mark pods as ready. The collector
    /// looks for new kinds only every 30 s, so it helps to install CRDs first.
    pub fn start_controllers(&self) -> Result<(), Error> {
        let arguments = format!(
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --controllers={CONTROLLERS} --kube-api-qps=500 --kube-api-burst=1000"
        );
        self.extras.lock().push(Process::spawn(
            &locate("kube-controller-manager")?,
            arguments.split(' '),
            self.directory(),
        )?);
        *self.pods.lock() = Some(pods::Pretender::start(self.kubeconfig())?);
        Ok(())
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// An administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.directory().join("kubeconfig")
    }

    /// The text of a kubeconfig for another address, such as a proxy's, or for another user.
    pub fn kubeconfig_for(&self, url: &str, token: &str) -> String {
        self.credentials.kubeconfig(url, token)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn token(&self) -> &str {
        &self.credentials.token
    }
}

impl Process {
    fn wait_until(&self, is_ready: impl Fn() -> bool) -> Result<(), Error> {
        let deadline = Instant::now() + START_DEADLINE;
        while !self.has_ended() && Instant::now() < deadline {
            if is_ready() {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Err(self.failure())
    }
}

/// Below the range that outgoing connections use, so that a port is still free when a server restarts.
fn free_ports<const N: usize>() -> Result<[u16; N], Error> {
    let listeners =
        std::iter::repeat_with(|| TcpListener::bind(("127.0.0.1", fastrand::u16(20_000..32_000)))).take(200);
    let listeners: Vec<_> = listeners.flatten().take(N).collect();
    let ports: Vec<_> = listeners.iter().filter_map(|listener| Some(listener.local_addr().ok()?.port())).collect();
    ports.try_into().map_err(|_| doing("find a free port on loopback")(io::ErrorKind::AddrInUse.into()))
}
