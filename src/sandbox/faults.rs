//! A proxy between a client and the sandbox's real API server. It records each request, and breaks those that it is
//! told to. It has no rights of its own: the client's token passes through.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    task::JoinSet,
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Sandbox, doing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Answers with this code. The server sees nothing.
    Refuse(u16),
    /// Answers with this code, and asks the client to wait for this many seconds.
    PutOff(u16, u8),
    /// The server does the work, and the client gets this code.
    FailAfter(u16),
    Hang,
    HangAfter,
    Reset,
    ResetAfter,
    Delay(Duration),
    /// The server does the work at once, and its answer comes this late.
    DelayAfter(Duration),
    /// Tells a watch that its version is too old.
    Expire,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub query: String,
    /// The server's own answer. `None` while there is none, and if the request never got there.
    pub code: Option<u16>,
    pub fault: Option<Fault>,
    pub at: Instant,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=true")
    }

    /// Dry runs and refused writes count too.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }
}

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Body = UnsyncBoxBody<Bytes, io::Error>;

struct State {
    upstream: kube::Client,
    requests: watch::Sender<Vec<Request>>,
    rule: Mutex<Rule>,
    /// The watches whose path holds the text get each event this much later.
    lag: Mutex<(String, Duration)>,
    /// Sending ends every open watch: with true as expired, and with false as a broken connection.
    cut: watch::Sender<bool>,
}

pub struct Proxy {
    state: Arc<State>,
    pub url: String,
    /// An administrator's, through this proxy.
    pub kubeconfig: PathBuf,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(sandbox: &Sandbox) -> Result<Self, Error> {
        let started = async {
            let mut config = kube::Config::new(sandbox.url().parse().map_err(io::Error::other)?);
            (config.root_cert, config.default_retry) = (Some(vec![sandbox.credentials.certificate()]), false);
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let address = listener.local_addr()?;
            let (url, kubeconfig) =
                (format!("http://{address}"), sandbox.directory().join(format!("kubeconfig-{}", address.port())));
            std::fs::write(&kubeconfig, sandbox.kubeconfig_for(&url, sandbox.token()))?;
            let state = Arc::new(State {
                upstream: config.try_into().map_err(io::Error::other)?,
                requests: watch::Sender::default(),
                rule: Mutex::new(Box::new(|_| None)),
                lag: Mutex::default(),
                cut: watch::Sender::default(),
            });
            Ok(Self {
                _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, state.clone()))),
                state,
                url,
                kubeconfig,
            })
        };
        started.await.map_err(doing("start the proxy"))
    }

    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.state.rule.lock() = Box::new(rule);
    }

    pub fn set_lag(&self, path: &str, lag: Duration) {
        *self.state.lag.lock() = (path.to_owned(), lag);
    }

    pub fn drop_watches(&self) {
        self.state.cut.send_replace(false);
    }

    pub fn expire_watches(&self) {
        self.state.cut.send_replace(true);
    }

    pub fn heal(&self) {
        self.set_rule(|_| None);
        self.set_lag("", Duration::ZERO);
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> watch::Receiver<Vec<Request>> {
        self.state.requests.subscribe()
    }

    /// Breaks about a fifth of all requests in every way there is, and makes every watch lag and start again.
    pub fn unleash_chaos(&self, seed: u64) {
        use Fault::{Delay, Expire, FailAfter, Hang, HangAfter, Refuse, Reset, ResetAfter};
        let mut random = fastrand::Rng::with_seed(seed);
        self.set_lag("", Duration::from_millis(random.u64(..300)));
        let cut = if random.bool() { Self::drop_watches } else { Self::expire_watches };
        self.set_rule(move |request| {
            let slow = Delay(Duration::from_millis(random.u64(..200)));
            let menu = match request {
                _ if request.is_watch() => vec![Refuse(500), Refuse(429), Reset, Expire, slow],
                _ if request.is_write() => {
                    let rare = [Hang, HangAfter, Refuse(403), Refuse(429)][random.usize(..4)];
                    vec![
                        Refuse(409),
                        Refuse(500),
                        Refuse(503),
                        FailAfter(500),
                        FailAfter(504),
                        Reset,
                        ResetAfter,
                        slow,
                        rare,
                    ]
                }
                _ => vec![Refuse(500), Refuse(503), Reset, slow],
            };
            random.choice(menu).filter(|_| random.u8(..5) == 0)
        });
        cut(self);
    }
}

async fn serve(listener: TcpListener, state: Arc<State>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        stream.set_nodelay(true).ok();
        let state = state.clone();
        let service = hyper::service::service_fn(move |request| handle(state.clone(), request));
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

fn status(code: u16) -> serde_json::Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": format!("injected fault {code}")})
}

fn expiry() -> Bytes {
    format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(410)).into()
}

fn answer(code: u16, body: impl Into<Bytes>) -> io::Result<Response<Body>> {
    Response::builder()
        .status(code)
        .body(Full::new(body.into()).map_err(io::Error::other).boxed_unsync())
        .map_err(io::Error::other)
}

fn put_off(code: u16, seconds: u8) -> io::Result<Response<Body>> {
    // As priority and fairness words it.
    let mut response = answer(code, "Too many requests, please try again later.\n")?;
    response.headers_mut().insert("retry-after", u16::from(seconds).into());
    Ok(response)
}

/// An error closes the connection without an answer.
async fn handle(state: Arc<State>, request: http::Request<Incoming>) -> io::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let (path, query) = (head.uri.path().to_owned(), head.uri.query().unwrap_or_default().to_owned());
    let mut record =
        Request { method: head.method.clone(), path: path.clone(), query, code: None, fault: None, at: Instant::now() };
    record.fault = state.rule.lock()(&record);
    let (fault, is_watch, mut position) = (record.fault, record.is_watch(), 0);
    state.requests.send_modify(|requests| {
        position = requests.len();
        requests.push(record);
    });
    match fault {
        Some(Fault::Refuse(429)) => return put_off(429, 1),
        Some(Fault::PutOff(code, seconds)) => return put_off(code, seconds),
        Some(Fault::Refuse(code)) => return answer(code, status(code).to_string()),
        Some(Fault::Expire) => return answer(200, expiry()),
        Some(Fault::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        _ => {}
    }
    head.headers.remove("host");
    let cut = state.cut.subscribe();
    let response = state.upstream.send(http::Request::from_parts(head, body.into())).await.map_err(io::Error::other)?;
    state.requests.send_modify(|requests| requests[position].code = Some(response.status().as_u16()));
    if let Some(Fault::DelayAfter(delay)) = fault {
        tokio::time::sleep(delay).await;
    }
    match fault {
        Some(Fault::FailAfter(code)) => answer(code, status(code).to_string()),
        Some(Fault::ResetAfter) => Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::HangAfter) => std::future::pending().await,
        _ if is_watch && response.status().is_success() => Ok(response.map(|body| lagging(state, path, body, cut))),
        _ => Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync())),
    }
}

/// Passes a watch's events on in order, each as late as the lag was when it came.
fn lagging(state: Arc<State>, path: String, body: kube::client::Body, cut: watch::Receiver<bool>) -> Body {
    let (sender, events) = mpsc::unbounded_channel();
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        let (mut chunks, mut buffer) = (body.into_data_stream(), vec![]);
        while let Some(Ok(chunk)) = chunks.next().await {
            buffer.extend(chunk);
            let Some(end) = buffer.iter().rposition(|byte| *byte == b'\n') else { continue };
            let (lagged, lag) = state.lag.lock().clone();
            let due = Instant::now() + if path.contains(&lagged) { lag } else { Duration::ZERO };
            sender.send((due, Bytes::from_iter(buffer.drain(..=end)))).ok();
        }
    }));
    let frames = stream::unfold(Some((events, cut, reader)), |open| async {
        let (mut events, mut cut, reader) = open?;
        let next = async {
            let (due, lines) = events.recv().await?;
            tokio::time::sleep_until(due).await;
            Some(lines)
        };
        tokio::select! {
            lines = next => Some((Ok(Frame::data(lines?)), Some((events, cut, reader)))),
            _ = cut.changed() => Some((if *cut.borrow() { Ok(Frame::data(expiry())) } else { Err(io::ErrorKind::ConnectionReset.into()) }, None)),
        }
    });
    StreamBody::new(frames).boxed_unsync()
}
