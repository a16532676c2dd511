//! A loopback HTTP server that logs every request, counts its bytes and fails on demand.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
};

use axum_core::body::Body;
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, body::Incoming, header::HeaderName, server::conn::http1, service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::{RUNTIME, pki::TLS};

pub(crate) type Response = hyper::Response<Body>;

/// A request, and what has come of it so far.
#[derive(Clone, Debug, Default)]
pub struct Logged {
    pub method: String,
    /// The path and the query, as they were sent.
    pub target: String,
    pub headers: HeaderMap,
    /// Zero while there is no answer.
    pub status: u16,
    pub received: u64,
    pub sent: u64,
    /// The answer, if it was JSON.
    pub json: Option<Value>,
}

impl Logged {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// The path's segments, unescaped.
    pub fn segments(&self) -> Vec<String> {
        let unescape =
            |it| percent_encoding::percent_decode_str(it).decode_utf8_lossy().into_owned();
        self.path().split('/').skip(1).map(unescape).collect()
    }

    pub fn query(&self) -> BTreeMap<String, String> {
        let (_, query) = self.target.split_once('?').unwrap_or_default();
        url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
    }

    pub fn bearer(&self) -> Option<&str> {
        Some(self.header("authorization")?.split_once(' ')?.1)
    }

    /// `pattern` is a method and a part of the target, such as `PUT comp=block&`. With a final
    /// `$`, the part must end the path.
    pub fn matches(&self, pattern: &str) -> bool {
        let (method, part) = pattern.split_once(' ').unwrap_or((pattern, ""));
        (method == "*" || method == self.method)
            && match part.strip_suffix('$') {
                Some(end) => self.path().ends_with(end),
                None => self.target.contains(part),
            }
    }
}

#[derive(Clone)]
pub enum Fault {
    /// Answers without doing anything.
    Refuse { status: u16, headers: Vec<(&'static str, String)>, body: String },
    /// Does the work, and closes the connection without a word.
    LoseReply,
    /// Does the work, says so on this channel, and keeps the client waiting until it is killed.
    Withhold(std::sync::mpsc::Sender<()>),
    /// Closes the connection after this many bytes of the answer's body.
    CutAfter(u64),
    /// Falls silent after this many bytes of the answer's body.
    StallAfter(u64),
    /// Does the work only once this is true.
    Until(tokio::sync::watch::Receiver<bool>),
    /// Neither reads nor answers.
    Hang,
}

impl Fault {
    pub fn status(status: u16) -> Self {
        Self::Refuse { status, headers: Vec::new(), body: String::new() }
    }
}

type Rule = Box<dyn FnMut(&Logged) -> Option<Fault> + Send>;
type Handler = Box<dyn Fn(Logged, Body) -> BoxFuture<'static, Response> + Send + Sync>;

struct Shared {
    handler: Handler,
    log: Mutex<Vec<Arc<Mutex<Logged>>>>,
    rules: Mutex<Vec<Rule>>,
}

/// A port that is not yet served, so that its handler can know the address.
pub(crate) struct Port {
    listener: std::net::TcpListener,
    pub(crate) url: String,
}

pub struct Server {
    url: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Port {
    pub(crate) fn open(scheme: &str) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), listener }
    }

    pub(crate) fn serve<S: Clone + Send + Sync + 'static, F>(
        self,
        state: &S,
        handler: fn(S, Logged, Body) -> F,
    ) -> Server
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let state = state.clone();
        let handler: Handler =
            Box::new(move |head, body| Box::pin(handler(state.clone(), head, body)));
        let shared = Arc::new(Shared { handler, log: Mutex::default(), rules: Mutex::default() });
        let tls = self.url.starts_with("https").then(acceptor);
        Server {
            task: RUNTIME.spawn(accept(self.listener, tls, shared.clone())),
            url: self.url,
            shared,
        }
    }
}

impl Server {
    /// Serves the files of a folder as they are.
    pub fn of_folder(folder: std::path::PathBuf) -> Self {
        Port::open("http").serve(&folder, |folder, request, _| async move {
            std::fs::read(folder.join(request.segments().join("/")))
                .map_or(bytes(404, ""), |it| bytes(200, it))
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn log(&self) -> Vec<Logged> {
        self.shared.log.lock().unwrap().iter().map(|entry| entry.lock().unwrap().clone()).collect()
    }

    /// Those that [`Logged::matches`] finds.
    pub fn requests(&self, pattern: &str) -> Vec<Logged> {
        self.log().into_iter().filter(|request| request.matches(pattern)).collect()
    }

    pub fn clear_log(&self) {
        self.shared.log.lock().unwrap().clear();
    }

    /// Asks `rule` about every request, before it is handled.
    pub fn intercept(&self, rule: impl FnMut(&Logged) -> Option<Fault> + Send + 'static) {
        self.shared.rules.lock().unwrap().push(Box::new(rule));
    }

    /// Spoils the next `times` requests that match.
    pub fn fail(&self, pattern: &str, mut times: u32, fault: Fault) {
        let pattern = pattern.to_owned();
        self.intercept(move |request| {
            (request.matches(&pattern) && times > 0).then(|| times -= 1).map(|()| fault.clone())
        });
    }

    pub fn heal(&self) {
        self.shared.rules.lock().unwrap().clear();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn acceptor() -> TlsAcceptor {
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(TLS.key.serialize_der());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![TLS.certificate.der().clone()], key.into()).unwrap())
        .into()
}

async fn accept(listener: std::net::TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let listener = TcpListener::from_std(listener).unwrap();
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let (tls, shared) = (tls.clone(), shared.clone());
        // A request that has arrived is carried out even if its client has died.
        let service = service_fn(move |request| {
            let answer = tokio::spawn(answer(shared.clone(), request));
            async { answer.await? }
        });
        connections.spawn(async move {
            let http = http1::Builder::new();
            match tls {
                Some(tls) => http
                    .serve_connection(TokioIo::new(tls.accept(socket).await.ok()?), service)
                    .await
                    .ok(),
                None => http.serve_connection(TokioIo::new(socket), service).await.ok(),
            }
        });
    }
}

async fn answer(shared: Arc<Shared>, request: hyper::Request<Incoming>) -> io::Result<Response> {
    let (parts, body) = request.into_parts();
    let target = parts.uri.path_and_query().unwrap().to_string();
    let head = Logged {
        method: parts.method.to_string(),
        target,
        headers: parts.headers,
        ..Logged::default()
    };
    let entry = Arc::new(Mutex::new(head.clone()));
    shared.log.lock().unwrap().push(entry.clone());
    let fault = shared.rules.lock().unwrap().iter_mut().find_map(|rule| rule(&head));

    let counted = entry.clone();
    let count = move |chunk: &bytes::Bytes| counted.lock().unwrap().received += chunk.len() as u64;
    let body = Body::from_stream(Body::new(body).into_data_stream().inspect_ok(count));
    let response = match fault.clone() {
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Refuse { status, headers, body: text }) => {
            read(body).await;
            headers.into_iter().fold(bytes(status, text), |it, (name, value)| with(it, name, value))
        }
        Some(Fault::Until(mut gate)) => {
            let _ = gate.wait_for(|&is_open| is_open).await;
            (shared.handler)(head, body).await
        }
        _ => (shared.handler)(head, body).await,
    };
    entry.lock().unwrap().status = response.status().as_u16();
    entry.lock().unwrap().json = response.extensions().get::<Value>().cloned();
    let (mut left, stalls) = match fault {
        Some(Fault::LoseReply) => return Err(io::Error::other("the reply is lost")),
        Some(Fault::Withhold(done)) => {
            let _ = done.send(());
            tokio::time::sleep(std::time::Duration::from_secs(30)).await;
            // The killed client's `git` may still be waiting. If the connection just closed, it
            // would send the request again, into whatever the test is doing by then.
            return Ok(bytes(503, ""));
        }
        Some(Fault::CutAfter(limit)) => (limit, false),
        Some(Fault::StallAfter(limit)) => (limit, true),
        _ => (u64::MAX, false),
    };
    let pass = move |mut chunk: bytes::Bytes| {
        let is_cut = chunk.len() as u64 > left;
        chunk.truncate(left.min(chunk.len() as u64) as usize);
        left -= chunk.len() as u64;
        entry.lock().unwrap().sent += chunk.len() as u64;
        let end = stream::once(async move {
            // The pause lets what came before reach the client.
            tokio::time::sleep(std::time::Duration::from_millis(if stalls { 600_000 } else { 50 }))
                .await;
            Err(axum_core::Error::new("cut"))
        });
        stream::iter([Ok(chunk)]).chain(end.take(is_cut.into()))
    };
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().map_ok(pass).try_flatten())))
}

pub(crate) async fn read(body: Body) -> Vec<u8> {
    body.collect().await.map(|it| it.to_bytes().into()).unwrap_or_default()
}

pub(crate) fn bytes(status: u16, body: impl Into<bytes::Bytes>) -> Response {
    let body = body.into();
    let response = hyper::Response::builder().status(status).header("content-length", body.len());
    response.body(body.into()).unwrap()
}

pub(crate) fn json(status: u16, value: Value) -> Response {
    let mut response = with(bytes(status, value.to_string()), "content-type", "application/json");
    response.extensions_mut().insert(value);
    response
}

pub(crate) fn with(mut response: Response, name: &str, value: impl ToString) -> Response {
    let name: HeaderName = name.parse().unwrap();
    response.headers_mut().insert(name, value.to_string().parse().unwrap());
    response
}
