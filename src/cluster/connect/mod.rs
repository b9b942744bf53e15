//! Finds the cluster, and says what to do when that fails.

mod credential;
mod error;
mod kubeconfig;
mod no_proxy;
mod oidc;
mod plugin;
pub mod proxy;
mod renewal;
mod route;
mod source;
mod transport;
mod write_back;

use std::sync::Arc;

use futures::FutureExt;
use kube::{Config, config::AuthInfo};

pub use self::kubeconfig::Target;
use self::{
    error::ConnectError, kubeconfig::Context, proxy::Proxy, renewal::Renewal, route::Route, source::Source,
    transport::Transport,
};
use super::{Api, Stats};
use crate::model::{Cause, Failure};

#[derive(Clone)]
pub struct Connection {
    config: Config,
    transport: Transport,
    pub api: Api,
    pub stats: Stats,
    may_impersonate: bool,
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, ConnectError> {
        prefer_x25519();
        let Context { mut config, proxy_url, name } = target.load()?;
        config.default_namespace = target.namespace.clone().unwrap_or(config.default_namespace);
        // A pod's own server is at an address within the cluster, which no proxy leads to.
        let proxy = name.as_ref().map_or(Ok(None), |_| Proxy::choose(&config.cluster_url, proxy_url.as_deref()))?;
        let route = Arc::new(Route::to(&config, proxy)?);
        let source = Arc::new(Source::new(&Target { context: name, ..target.clone() }, &config));
        let credentials = Renewal::start(Box::new(move || source.clone().fetch().boxed())).await;
        let transport = Transport { route, credentials: credentials.map_err(ConnectError::Credentials)? };
        let (server, stats) = (config.cluster_url.to_string().trim_end_matches('/').to_owned(), Stats::default());
        let api = transport.client(&config, &stats)?;
        match greet(&api).await {
            Err(failure) if failure.cause == Cause::Unauthorized || failure.message.contains("system:anonymous") => {
                Err(ConnectError::Unauthorized(server))
            }
            Err(failure) if matches!(failure.cause, Cause::Uncertain | Cause::Invalid) => {
                Err(ConnectError::Unreachable { server, why: failure.message })
            }
            _ => Ok(Self { config, transport, api, stats, may_impersonate: true }),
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
        self.transport.client(&self.config, &self.stats)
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
        config.auth_info = AuthInfo { impersonate: Some(user.clone()), ..AuthInfo::default() };
        Ok(self.transport.client(&config, &self.stats)?.acting_as(user, &self.api))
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

/// The first request. A server that asks for patience gets it a few times.
async fn greet(api: &Api) -> Result<(), Failure> {
    // Unlike /version, this is closed to a caller whom the server does not know.
    let ask = async || api.get_json::<serde::de::IgnoredAny>("/api").await.map(drop);
    for _ in 0..3 {
        match ask().await {
            Err(failure) if !failure.retry_after().is_zero() => tokio::time::sleep(failure.retry_after()).await,
            answer => return answer,
        }
    }
    ask().await
}
