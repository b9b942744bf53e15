//! Sends requests with the credential of the moment.
//!
//! kube's own stack renews no certificate and nothing after a 401, and runs a plugin three times for each client. It
//! would also retry, which belongs to the queue, where attempts are spaced and planned anew.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tower::{BoxError, ServiceBuilder};

use super::{
    credential::Credential,
    error::ConnectError,
    renewal::Renewal,
    route::{Pool, Route},
};
use crate::{
    cluster::{Api, Stats, errors::root_cause, stats::Counted},
    model::{Cause, Failure},
};

/// What all clients of a process share.
#[derive(Clone)]
pub struct Transport {
    pub route: Arc<Route>,
    pub credentials: Arc<Renewal>,
}

impl Transport {
    /// It has connections of its own. Of the user in `config`, only whom it impersonates counts.
    pub fn client(&self, config: &Config, stats: &Stats) -> Result<Api, ConnectError> {
        let sender = Arc::new(Sender { transport: self.clone(), pool: Mutex::default() });
        let service = ServiceBuilder::new()
            .layer_fn(|inner| Counted { inner, stats: stats.clone() })
            .layer(config.base_uri_layer())
            .layer(config.extra_headers_layer().map_err(|error| ConnectError::Kubeconfig(root_cause(&error)))?)
            .service_fn(move |request| sender.clone().send(request));
        Ok(Api::new(kube::Client::new(service, &config.default_namespace)))
    }
}

struct Sender {
    transport: Transport,
    /// With a credential whose certificate its connections show.
    pool: Mutex<Option<(Arc<Credential>, Pool)>>,
}

impl Sender {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await?);
        let credential = self.transport.credentials.current().await;
        let response = self.send_as(&credential, request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // The server has done nothing for a caller whom it does not know, so even a write can be sent again.
        match self.transport.credentials.instead_of(&credential).await {
            Ok(Some(renewed)) => self.send_as(&renewed, request).await,
            Ok(None) => Ok(response),
            Err(why) => Err(Failure::new(Cause::Unauthorized, format!("cannot renew the credentials: {why}")).into()),
        }
    }

    async fn send_as(
        &self,
        credential: &Arc<Credential>,
        mut request: Request<Bytes>,
    ) -> Result<Response<Incoming>, BoxError> {
        request.headers_mut().extend(credential.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let answer = {
            let mut pool = self.pool.lock();
            // A connection keeps the certificate that it began with.
            pool.take_if(|(shown, _)| shown.chain() != credential.chain());
            let open = || (credential.clone(), self.transport.route.pool(credential.certificate.clone()));
            pool.get_or_insert_with(open).1.request(request.map(Into::into))
        };
        Ok(answer.await?)
    }
}
