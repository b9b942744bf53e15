//! Notices that the server has gone back in time, as it does when etcd is restored from a backup.
//!
//! A watch that resumes at a version which the server has not reached yet gets no error. It only stays silent until
//! the server gets there. So before a watch that broke resumes, the server is asked for its current version.

use std::{ops::Range, sync::Arc, time::Duration};

use kube::{
    Client,
    client::Body,
    core::{ListMeta, Status},
};
use serde::Deserialize;
use tokio::time::Instant;

use super::pages::Pages;

/// The watcher asks the server to end each watch after 290 s. One that ends then did not break, and costs no read.
const ON_TIME: Range<Duration> = Duration::from_secs(289)..Duration::from_secs(294);

/// Called when a watch has broken, once the server answers again.
pub type OnBreak = Arc<dyn Fn() + Send + Sync>;

/// Wraps the client of one watcher.
pub fn checked(client: Client, on_break: OnBreak) -> Client {
    let (namespace, mut last_watch) = (client.default_namespace().to_owned(), None::<Instant>);
    let pages = Pages::default();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let is_watch = parameter(request.uri(), "watch").is_some();
        let previous = std::mem::replace(&mut last_watch, is_watch.then(Instant::now));
        let follows_a_break = is_watch && previous.is_some_and(|started| !ON_TIME.contains(&started.elapsed()));
        let (client, pages, uri) = (client.clone(), pages.clone(), request.uri().clone());
        let on_break = on_break.clone();
        async move {
            if follows_a_break && is_ahead_of_the_server(&client, &uri, on_break).await? {
                let gone = Status::failure("the server's history has gone back", "Expired").with_code(410);
                return Err(kube::Error::Api(gone.boxed()));
            }
            let response = if is_watch { client.send(request).await } else { pages.get(&client, request).await };
            unless_put_off(response?).await
        }
    });
    Client::new(service, namespace)
}

/// kube turns a refusal into an error without its headers, so `Retry-After` moves into the status.
async fn unless_put_off(response: http::Response<Body>) -> kube::Result<http::Response<Body>> {
    let code = response.status();
    let asked = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let Some(seconds) = asked.filter(|_| code == 429 || code.is_server_error()) else { return Ok(response) };
    let mut status: Status = serde_json::from_slice(&response.into_body().collect_bytes().await?).unwrap_or_default();
    status.details = serde_json::from_value(serde_json::json!({"retryAfterSeconds": seconds})).ok();
    Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()))
}

fn parameter<'a>(uri: &'a http::Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

async fn is_ahead_of_the_server(client: &Client, watch: &http::Uri, on_break: OnBreak) -> kube::Result<bool> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
    }
    // An aggregated API's versions need not be numbers.
    let number = |version: Option<&str>| version?.parse::<u64>().ok();
    let Some(ours) = number(parameter(watch, "resourceVersion")) else { return Ok(false) };
    // A role may allow only the one name that the watch selects.
    let uri = format!("{}?limit=1&fieldSelector={}", watch.path(), parameter(watch, "fieldSelector").unwrap_or(""));
    let request = http::Request::get(uri).body(Body::empty()).map_err(kube::Error::HttpError)?;
    let (head, body) = unless_put_off(client.send(request).await?).await?.into_parts();
    let body = body.collect_bytes().await?;
    if head.status.is_success() || head.status == 404 {
        on_break();
    }
    if !head.status.is_success() {
        let status = serde_json::from_slice::<Status>(&body).unwrap_or_default();
        return Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()));
    }
    let list: List = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
    Ok(number(list.metadata.resource_version.as_deref()).is_some_and(|theirs| theirs < ours))
}
