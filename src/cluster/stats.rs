use std::task::{Context, Poll};

use futures::{FutureExt, future::BoxFuture};
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
};

use super::{Warnings, warnings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    verb: &'static str,
    /// 0 if no answer came.
    code: u16,
}

#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub requests: Family<RequestLabels, Counter>,
    pub watches: Family<[(&'static str, &'static str); 1], Gauge>,
    pub watch_errors: Counter,
    pub restarts: Family<[(&'static str, &'static str); 1], Counter>,
    /// By definition, which is empty for reads, since definitions share them.
    pub warnings: Family<[(&'static str, String); 1], Counter>,
    /// No admission sees a read, so these are about versions and quote no object.
    pub read_warnings: Warnings,
    /// When the last of the watches that merely broke tries again. Until then, silence proves nothing.
    pub reconnecting_until: std::sync::Arc<parking_lot::Mutex<Option<tokio::time::Instant>>>,
}

impl Stats {
    /// Each watch is warned anew every few minutes, so a text is logged only once.
    fn note_read_warnings(&self, uri: &http::Uri, headers: &http::HeaderMap) {
        for text in warnings::of(headers) {
            self.warnings.get_or_create(&[("definition", String::new())]).inc();
            if self.read_warnings.add(&text) {
                tracing::warn!(path = uri.path(), warning = text, "the server warns");
            }
        }
    }
}

/// Counts the requests of a client.
pub struct Counted<S> {
    pub inner: S,
    pub stats: Stats,
}

impl<S, In, Out> tower::Service<http::Request<In>> for Counted<S>
where
    S: tower::Service<http::Request<In>, Response = http::Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<In>) -> Self::Future {
        let has = |parameter: &str| request.uri().query().is_some_and(|query| query.contains(parameter));
        let verb = match *request.method() {
            http::Method::GET if has("watch=true") => "watch",
            http::Method::GET if has("limit=") => "list",
            http::Method::GET => "get",
            http::Method::POST => "create",
            http::Method::PUT => "update",
            http::Method::DELETE => "delete",
            _ => "patch",
        };
        let read = (request.method() == http::Method::GET).then(|| request.uri().clone());
        let stats = self.stats.clone();
        let answer = self.inner.call(request);
        async move {
            let answer = answer.await;
            let code = answer.as_ref().map_or(0, |response| response.status().as_u16());
            stats.requests.get_or_create(&RequestLabels { verb, code }).inc();
            if let (Some(uri), Ok(response)) = (read, &answer) {
                stats.note_read_warnings(&uri, response.headers());
            }
            answer
        }
        .boxed()
    }
}
