//! Opens connections to one server, directly or through a proxy.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderValue, Uri};
use http_body_util::Full;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{Config, client::ConfigExt};
use rustls::{
    ClientConfig,
    client::Resumption,
    pki_types::ServerName,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    error::ConnectError,
    proxy::{Protocol, Proxy},
};
use crate::cluster::errors::root_cause;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Proxies and load balancers forget a connection that stays idle, as a watch does.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The connection to the server or the proxy, within which the server's own TLS then runs.
type Hop = MaybeHttpsStream<TokioIo<TcpStream>>;
type Dialer<Stream> = BoxCloneSyncService<Uri, Stream, BoxError>;
pub type Pool = Client<Dialer<MaybeHttpsStream<Hop>>, Full<Bytes>>;

pub struct Route {
    /// Without a client certificate. As in Go, it checks an HTTPS proxy too.
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    proxy: Option<Proxy>,
}

pub fn basic_authorization(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Route {
    pub fn to(config: &Config, proxy: Option<Proxy>) -> Result<Self, ConnectError> {
        let invalid = |error: &dyn std::error::Error| ConnectError::Kubeconfig(root_cause(error));
        // kube would run the user's plugin to look for a certificate.
        let mut anonymous = config.clone();
        anonymous.auth_info = Default::default();
        let server_name = config.tls_server_name.clone().filter(|name| !name.is_empty()).map(ServerName::try_from);
        Ok(Self {
            tls: anonymous.rustls_client_config().map_err(|error| invalid(&error))?,
            server_name: server_name.transpose().map_err(|error| invalid(&error))?,
            proxy,
        })
    }

    /// Connections that all show this certificate.
    pub fn pool(&self, certificate: Option<Arc<CertifiedKey>>) -> Pool {
        let mut tls = self.tls.clone();
        if let Some(certificate) = certificate {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
            // A resumed session would go on under an earlier certificate.
            tls.resumption = Resumption::default();
        }
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = builder.enable_http1().wrap_connector(self.first_hop());
        let through = self.proxy.as_ref().map(|proxy| format!(", through {proxy}")).unwrap_or_default();
        let dial = service_fn(move |server| {
            let (connecting, through) = (connector.clone().oneshot(server).boxed(), through.clone());
            async move {
                let outcome = tokio::time::timeout(CONNECT_DEADLINE, connecting).await;
                let outcome = outcome.unwrap_or_else(|_| Err("no connection before the deadline".into()));
                outcome.map_err(|error| BoxError::from(root_cause(&*error) + &through))
            }
        });
        Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(Dialer::new(dial))
    }

    fn first_hop(&self) -> Dialer<Hop> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_keepalive(Some(KEEPALIVE));
        let Some(Proxy { protocol, address, login, .. }) = self.proxy.clone() else {
            return Dialer::new(tcp.map_response(Hop::Http).map_err(BoxError::from));
        };
        if protocol == Protocol::Socks5 {
            let socks = SocksV5::new(address, tcp);
            let socks = login.into_iter().fold(socks, |socks, (user, password)| socks.with_auth(user, password));
            return Dialer::new(socks.map_response(Hop::Http).map_err(BoxError::from));
        }
        let login =
            login.and_then(|(user, password)| HeaderValue::try_from(basic_authorization(&user, &password)).ok());
        let tunnel = Tunnel::new(address, HttpsConnector::from((tcp, self.tls.clone())));
        Dialer::new(login.into_iter().fold(tunnel, Tunnel::with_auth).map_err(BoxError::from))
    }
}
