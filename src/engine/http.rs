//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, runtime::Handle, task::JoinSet, time::Instant};

use super::{shared::Shared, standing::Standing};

/// Runs beside the `engine`, so that it answers in time when that is busy, and can tell when it is stuck.
pub async fn serve(listener: TcpListener, shared: Arc<Shared>, engine: Handle) {
    listener.local_addr().inspect(|address| tracing::info!(%address, "listening")).ok();
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let (shared, engine) = (shared.clone(), engine.clone());
        let service = hyper::service::service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &shared, &engine)))
        });
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

/// They are worked out for each scrape, so that no series can outlast its definition.
fn show_standings(shared: &Shared) {
    let names: Vec<_> = shared.reports.borrow().iter().flat_map(|reports| reports.keys().cloned()).collect();
    let (outlooks, nothing) = (shared.outlooks.borrow(), Standing::default());
    let standing = |name: &str| outlooks.get(name).map_or(&nothing, |outlook| &outlook.standing);
    shared.metrics.show_standings(names.iter().map(|name| (name.as_str(), standing(name))));
}

fn answer(path: &str, shared: &Shared, engine: &Handle) -> Response<String> {
    let (status, body) = match path {
        "/healthz" => match shared.pulse.check(Instant::now()) {
            Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        },
        "/readyz" if Shared::all_reported(&shared.reports.borrow()) => (StatusCode::OK, "ok\n".to_owned()),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "the definitions are still starting\n".to_owned()),
        "/metrics" => {
            shared.metrics.tasks.set(engine.metrics().num_alive_tasks() as i64);
            shared.metrics.leader.set(shared.is_leading().into());
            show_standings(shared);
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
