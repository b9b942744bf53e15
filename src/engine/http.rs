//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, task::JoinSet};

use super::shared::Shared;

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    listener.local_addr().inspect(|address| tracing::info!(%address, "listening")).ok();
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &shared)))
        });
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn answer(path: &str, shared: &Shared) -> Response<String> {
    let (status, body) = match path {
        "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
        "/readyz" if Shared::all_reported(&shared.reports.borrow()) => (StatusCode::OK, "ok\n".to_owned()),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "the definitions are still starting\n".to_owned()),
        "/metrics" => {
            shared.metrics.tasks.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
            shared.metrics.leader.set(shared.is_leading().into());
            (StatusCode::OK, shared.metrics.text())
        }
        _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".to_owned()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert("content-type", http::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
