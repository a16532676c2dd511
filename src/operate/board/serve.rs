//! The page over HTTP. It answers only `GET`, and only under its own name.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use hyper::{
    Method, Request, Response, StatusCode, body::Incoming, header, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Mutex,
    time::Instant,
};

use super::Board;
use crate::error::{Code, Context, Error, Result};

/// However many tabs are open, the services are asked no more often than this.
const FRESH_FOR: Duration = Duration::from_secs(5);
const RECORD_EVERY: Duration = Duration::from_mins(1);
const MOST_CONNECTIONS: usize = 64;

pub(crate) struct Server<'a> {
    board: Board<'a>,
    listener: TcpListener,
    /// As it was given, with the port that was bound.
    authority: String,
    records_events: bool,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    page: Option<(Instant, String)>,
    recorded: Option<Instant>,
}

impl<'a> Server<'a> {
    pub(crate) async fn bind(
        board: Board<'a>,
        host: &str,
        port: u16,
        records_events: bool,
    ) -> Result<Self> {
        let host = host.trim_matches(['[', ']']);
        let unusable = |error: Error| {
            error.recast(
                Code::ADDRESS_UNUSABLE
                    .hint("choose another with --host or --port; --port 0 takes any that is free"),
            )
        };
        let listener = TcpListener::bind((host, port))
            .await
            .about(format!("listening on {host}:{port}"))
            .map_err(unusable)?;
        let local = listener.local_addr()?;
        if !local.ip().is_loopback() {
            board
                .project
                .retry
                .reporter
                .warn("the board has no login, so anyone who reaches this address can read it");
        }
        let authority = match host.parse::<std::net::IpAddr>() {
            Ok(_) => local.to_string(),
            Err(_) => format!("{host}:{}", local.port()),
        };
        Ok(Self { board, listener, authority, records_events, latest: Mutex::default() })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/", self.authority)
    }

    pub(crate) async fn run(&self) -> Infallible {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok((stream, _)) => connections.push(self.converse(stream)),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(()) = connections.next() => {}
            }
        }
    }

    async fn converse(&self, stream: TcpStream) {
        let Ok(local) = stream.local_addr() else { return };
        let service =
            service_fn(
                |request| async move { Ok::<_, Infallible>(self.answer(&request, local).await) },
            );
        // The timer drops a client that never finishes its request. A client's failure is its own affair.
        let _ = http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    /// Any other name may be that of a site which has pointed itself at this machine.
    fn is_own(&self, host: &str, local: SocketAddr) -> bool {
        let localhost = local.ip().is_loopback().then(|| format!("localhost:{}", local.port()));
        let mut names = [self.authority.clone(), local.to_string()].into_iter().chain(localhost);
        names.any(|name| name.eq_ignore_ascii_case(host) || name.strip_suffix(":80") == Some(host))
    }

    async fn answer(&self, request: &Request<Incoming>, local: SocketAddr) -> Response<String> {
        let host = request.headers().get(header::HOST).and_then(|it| it.to_str().ok());
        let (status, body) = match (request.method(), request.uri().path()) {
            _ if !host.is_some_and(|host| self.is_own(host, local)) => {
                (StatusCode::FORBIDDEN, "This is not the board's address.\n".to_owned())
            }
            (&Method::GET, "/") => match self.page().await {
                Ok(page) => (StatusCode::OK, page),
                Err(error) => {
                    (StatusCode::SERVICE_UNAVAILABLE, self.board.shown(&format!("{error}\n")))
                }
            },
            (&Method::GET, _) => (StatusCode::NOT_FOUND, "The board has one page.\n".to_owned()),
            _ => (StatusCode::METHOD_NOT_ALLOWED, "The board only shows.\n".to_owned()),
        };
        let kind = if status == StatusCode::OK {
            "text/html; charset=utf-8"
        } else {
            "text/plain; charset=utf-8"
        };
        Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, kind)
            .header(header::ALLOW, "GET")
            .header(header::CACHE_CONTROL, "no-store")
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .header(header::X_FRAME_OPTIONS, "DENY")
            .body(body)
            .expect("the headers are valid")
    }

    async fn page(&self) -> Result<String> {
        let mut latest = self.latest.lock().await;
        if let Some((_, page)) = latest.page.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return Ok(page.clone());
        }
        let snapshot = Box::pin(self.board.read()).await?;
        if self.records_events && latest.recorded.is_none_or(|at| at.elapsed() >= RECORD_EVERY) {
            latest.recorded = Some(Instant::now());
            if let Err(error) = self.board.record(&snapshot) {
                self.board.project.retry.reporter.warn(&format!("nothing was recorded: {error}"));
            }
        }
        Ok(latest.page.insert((Instant::now(), self.board.page(&snapshot, true))).1.clone())
    }
}
