//! Finds the cluster, and says what to do when that fails.

use std::{path::PathBuf, time::Duration};

use kube::{
    Config,
    client::ClientBuilder,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::{Api, Stats, errors::root_cause, stats::Counted};
use crate::model::Cause;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in the kubeconfig
    #[arg(long)]
    pub context: Option<String>,
    /// The namespace of named objects, and of the engine's own records [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no kubeconfig found: pass --kubeconfig, set KUBECONFIG, or try `evenkeel run --sandbox`")]
    NoKubeconfig,
    #[error("cannot use the kubeconfig: {0}; check it with `kubectl config view`")]
    Kubeconfig(String),
    #[error(
        "cannot reach the API server at {server}: {why}; check that the cluster is up and that the context is the right one"
    )]
    Unreachable { server: String, why: String },
    #[error(
        "the API server at {0} does not accept these credentials: log in again, or renew the token in the kubeconfig"
    )]
    Unauthorized(String),
}

#[derive(Clone)]
pub struct Connection {
    config: Config,
    pub api: Api,
    pub stats: Stats,
    may_impersonate: bool,
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, ConnectError> {
        prefer_x25519();
        let mut config = load(target).await?;
        config.default_namespace = target.namespace.clone().unwrap_or(config.default_namespace);
        // Retries belong to the queue, where they are spaced and planned anew.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let (server, stats) = (config.cluster_url.to_string().trim_end_matches('/').to_owned(), Stats::default());
        let api = client(config.clone(), &stats)?;
        // Unlike /version, this is closed to a caller whom the server does not know.
        match api.get_json::<serde::de::IgnoredAny>("/api").await {
            Err(failure) if failure.cause == Cause::Unauthorized || failure.message.contains("system:anonymous") => {
                Err(ConnectError::Unauthorized(server))
            }
            Err(failure) if matches!(failure.cause, Cause::Uncertain | Cause::Invalid) => {
                Err(ConnectError::Unreachable { server, why: failure.message })
            }
            _ => Ok(Self { config, api, stats, may_impersonate: true }),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        let mut other = self.clone();
        namespace.clone_into(&mut other.config.default_namespace);
        other
    }

    /// A client with connections of its own, which the current runtime drives.
    pub fn another_client(&self) -> Result<Api, ConnectError> {
        client(self.config.clone(), &self.stats)
    }

    /// It uses the caller's own rights, even where a definition names a service account. That is only for reading.
    pub fn only_as_itself(self) -> Self {
        Self { may_impersonate: false, ..self }
    }

    /// A client that acts as a service account.
    pub fn impersonate(&self, namespace: &str, name: &str) -> Result<Api, ConnectError> {
        if !self.may_impersonate {
            return Ok(self.api.clone());
        }
        let (mut config, user) = (self.config.clone(), format!("system:serviceaccount:{namespace}:{name}"));
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user.clone()), None);
        // A kubeconfig's credential plugin runs here, and may take its time.
        Ok(tokio::task::block_in_place(|| client(config, &self.stats))?.acting_as(user, &self.api))
    }
}

/// Each watch and each request in flight has a connection, and the default, P-384, makes a handshake far dearer.
#[expect(deprecated, reason = "ring is the provider that kube is built with")]
fn prefer_x25519() {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    // An earlier connection has installed it already.
    provider.install_default().ok();
}

fn client(config: Config, stats: &Stats) -> Result<Api, ConnectError> {
    let counted = tower::layer::layer_fn(|inner| Counted { inner, stats: stats.clone() });
    let builder = ClientBuilder::try_from(config).map_err(|error| ConnectError::Kubeconfig(root_cause(&error)))?;
    Ok(Api::new(builder.with_layer(&counted).build()))
}

async fn load(target: &Target) -> Result<Config, ConnectError> {
    let invalid = |error: kube::config::KubeconfigError| {
        // A parser's excerpt of the file may show a token.
        let text = error.to_string();
        ConnectError::Kubeconfig(text.lines().next().unwrap_or_default().to_owned())
    };
    let named = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let kubeconfig = match &target.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None if named.is_some() || at_home => Kubeconfig::read(),
        None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            return Config::incluster().map_err(|error| ConnectError::Kubeconfig(format!("in a pod, {error}")));
        }
        None => return Err(ConnectError::NoKubeconfig),
    };
    let options = KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(kubeconfig.map_err(invalid)?, &options).await.map_err(invalid)
}
