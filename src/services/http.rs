//! The one HTTP client. It repeats nothing, follows no redirect by itself and drops a stalled
//! transfer. Its errors never hold a URL, because a URL may be signed.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Certificate, Client, RequestBuilder, Response, StatusCode, Url, header};
use tokio::time::Instant;

use super::ServiceError;
use crate::{
    error::{Code, Context, Error, Result},
    system::{Reporter, Sink, disk},
};

const MAX_REDIRECTS: usize = 5;
/// A body is sent in pieces of this size, so that even a slow line shows signs of life.
const PIECE: usize = 64 << 10;

pub(crate) struct HttpSettings {
    /// How long a connection may be silent.
    pub(crate) stall: Duration,
    /// Certificates to trust besides the system's, in PEM.
    pub(crate) ca_file: Option<PathBuf>,
}

pub(crate) struct Http {
    settings: HttpSettings,
    reporter: Arc<dyn Reporter>,
    client: OnceLock<Client>,
}

impl Http {
    pub(crate) fn new(settings: HttpSettings, reporter: Arc<dyn Reporter>) -> Self {
        Self { settings, reporter, client: OnceLock::new() }
    }

    /// Built when first needed, since loading the system's certificates takes time.
    pub(crate) fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = Client::builder()
            .user_agent(concat!("lexops/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(self.settings.stall)
            .tls_certs_merge(self.extra_certificates()?);
        let client = if cfg!(test) { client.no_proxy() } else { client };
        let client = client.build().map_err(|error| {
            let hint = "check the system's CA certificates, and `network.ca_file`";
            ServiceError::denied("starting the HTTP client", causes(error), hint)
        })?;
        Ok(self.client.get_or_init(|| client))
    }

    fn extra_certificates(&self) -> Result<Vec<Certificate>> {
        let Some(path) = &self.settings.ca_file else { return Ok(Vec::new()) };
        let pem = disk::read(path, 4 << 20)?;
        let pem = crate::documents::text::decode(&pem).about(path.display())?;
        let found = Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
        if found.is_empty() {
            let error = crate::documents::DocumentError::NotKeyMaterial("a certificate in PEM");
            return Err(Error::from(error).recast(Code::CONFIG_INVALID)).about(path.display());
        }
        Ok(found)
    }

    /// Waits for the next sign of life from a connection.
    pub(crate) async fn alive<T>(
        &self,
        action: &str,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T> {
        let result = self.in_time(action, step).await?;
        Ok(result.map_err(|error| ServiceError::transient(action, causes(error)))?)
    }

    /// Gives `step` as long as a connection may be silent.
    pub(crate) async fn in_time<T>(
        &self,
        action: &str,
        step: impl Future<Output = T>,
    ) -> Result<T> {
        tokio::time::timeout(self.settings.stall, step).await.map_err(|_| self.stalled(action))
    }

    fn stalled(&self, action: &str) -> Error {
        let problem = format!("nothing moved for {:?}", self.settings.stall);
        ServiceError::transient(action, problem).into()
    }

    pub(crate) async fn send(&self, action: &str, request: RequestBuilder) -> Result<Response> {
        self.in_time(action, self.exchange(action, request)).await?
    }

    /// Sends a body of `length` bytes, for however long they keep moving.
    pub(crate) async fn upload(
        &self,
        action: &str,
        request: RequestBuilder,
        length: u64,
        body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<Response> {
        let stall = self.settings.stall;
        let deadline = Arc::new(Mutex::new(Instant::now() + stall));
        let (extended, mut left) = (deadline.clone(), length);
        let pieces = body.map_ok(pieces).try_flatten().inspect_ok(move |piece| {
            left = left.saturating_sub(piece.len() as u64);
            // After the last piece of a large body, buffers drain and the server stores it.
            let is_finishing = left == 0 && length > PIECE as u64;
            *extended.lock().unwrap() = Instant::now() + stall * if is_finishing { 4 } else { 1 };
        });
        let request =
            request.header(header::CONTENT_LENGTH, length).body(reqwest::Body::wrap_stream(pieces));
        let mut exchange = std::pin::pin!(self.exchange(action, request));
        loop {
            let due = *deadline.lock().unwrap();
            match tokio::time::timeout_at(due, &mut exchange).await {
                Ok(result) => return result,
                Err(_) if *deadline.lock().unwrap() == due => return Err(self.stalled(action)),
                Err(_) => {}
            }
        }
    }

    async fn exchange(&self, action: &str, request: RequestBuilder) -> Result<Response> {
        let (client, request) = request.build_split();
        let request = request.map_err(|error| {
            let hint = "a token may hold only visible ASCII characters";
            ServiceError::denied(action, causes(error), hint)
        })?;
        let (url, start) = (request.url(), Instant::now());
        let line = format!("{} {}{}", request.method(), origin(url), url.path());
        let result = client.execute(request).await;
        let status = result.as_ref().map(|response| response.status().as_u16().to_string());
        let status = status.as_deref().unwrap_or("no answer");
        self.reporter.detail(&format!("{line}: {status}, in {:.0?}", start.elapsed()));
        Ok(result.map_err(|error| ServiceError::transient(action, causes(error)))?)
    }

    /// Appends the rest of a public or signed URL to `sink`, and sends no credential.
    pub(crate) async fn download(&self, action: &str, url: Url, sink: &Sink) -> Result<()> {
        let refused = |status| failure(action, status, "", "check the address").into();
        self.try_download(action, url, sink).await?.map_err(refused)
    }

    /// The same, but gives the status by which the server has said no.
    pub(crate) async fn try_download(
        &self,
        action: &str,
        mut url: Url,
        sink: &Sink,
    ) -> Result<Result<(), u16>> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(action, rest(self.client()?.get(url.clone()), sink)).await?;
            match response.status() {
                status if status.is_redirection() => url = redirect(action, &response)?,
                StatusCode::OK | StatusCode::PARTIAL_CONTENT => {
                    return self.drain(action, response, sink).await.map(Ok);
                }
                // The cut came after the last byte. The caller's digest will tell if it did not.
                StatusCode::RANGE_NOT_SATISFIABLE if sink.len() > 0 => return Ok(Ok(())),
                status => return Ok(Err(status.as_u16())),
            }
        }
        Err(ServiceError::denied(action, "too many redirects", "check the address").into())
    }

    /// Appends a body to `sink`. A server may ignore a range, and then what we have is skipped.
    pub(crate) async fn drain(&self, action: &str, response: Response, sink: &Sink) -> Result<()> {
        let skip = if response.status() == StatusCode::PARTIAL_CONTENT { 0 } else { sink.len() };
        let chunks = stream::try_unfold(response, async |mut response| {
            Ok(self.alive(action, response.chunk()).await?.map(|chunk| (chunk, response)))
        });
        pour(chunks, skip, sink).await
    }

    pub(crate) async fn body(
        &self,
        action: &str,
        response: Response,
        limit: u64,
    ) -> Result<Vec<u8>> {
        let sink = Sink::memory(limit);
        self.drain(action, response, &sink).await.map(|()| sink.into_bytes())
    }
}

/// Writes one batch while the next arrives. What came before a cut is kept, so that the next
/// attempt need not fetch it.
pub(crate) async fn pour(
    chunks: impl Stream<Item = Result<Bytes>>,
    mut skip: u64,
    sink: &Sink,
) -> Result<()> {
    const BATCH: usize = 1 << 20;
    let mut chunks = std::pin::pin!(chunks);
    let (mut batch, mut end) = (Vec::<Bytes>::new(), None);
    loop {
        let (sink, full) = (sink.clone(), std::mem::take(&mut batch));
        let write = disk::blocking(move || full.iter().try_for_each(|chunk| sink.write(chunk)));
        if let Some(end) = end {
            write.await?;
            return end;
        }
        let gather = async {
            let mut size = 0;
            while size < BATCH {
                match chunks.next().await {
                    Some(Ok(chunk)) => {
                        let skipped = skip.min(chunk.len() as u64);
                        skip -= skipped;
                        size += chunk.len();
                        batch.push(chunk.slice(skipped as usize..));
                    }
                    ended => return Some(ended.transpose().map(drop)),
                }
            }
            None
        };
        let written;
        (written, end) = tokio::join!(write, gather);
        written?;
    }
}

fn pieces(mut bytes: Bytes) -> impl Stream<Item = io::Result<Bytes>> {
    stream::iter(std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| Ok(bytes.split_to(bytes.len().min(PIECE))))
    }))
}

/// Asks only for what `sink` lacks.
pub(crate) fn rest(request: RequestBuilder, sink: &Sink) -> RequestBuilder {
    match sink.len() {
        0 => request,
        offset => request.header(header::RANGE, format!("bytes={offset}-")),
    }
}

/// Where a redirect leads. It may not leave HTTPS.
pub(crate) fn redirect(action: &str, response: &Response) -> Result<Url, ServiceError> {
    let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
    let url = location.and_then(|location| response.url().join(location).ok());
    url.filter(|url| {
        is_private_channel(url) || (url.scheme() == "http" && !is_private_channel(response.url()))
    })
    .ok_or_else(|| ServiceError::transient(action, "a redirect has no usable address"))
}

/// HTTPS, or plain HTTP that stays on this machine.
pub(crate) fn is_private_channel(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}

/// Escapes all but letters, digits and `-._~`. S3 would read a bare `+` in a path as a space.
pub(crate) fn escape(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The address of a `path` below `base`, whose query stays.
pub(crate) fn below(base: &Url, path: &str) -> Url {
    let (mut url, path) = (base.clone(), Vec::from_iter(path.split('/').map(escape)).join("/"));
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// The scheme, host and port.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// What a status means when the caller has no better reading of it.
pub(crate) fn failure(action: &str, status: u16, said: &str, hint: &str) -> ServiceError {
    let problem = format!("HTTP {status} {:.400}", super::secret::redact(said));
    match status {
        408 | 429 | 500.. => ServiceError::transient(action, problem.trim_end()),
        _ => ServiceError::denied(action, problem.trim_end(), hint),
    }
}

fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
impl Http {
    /// Trusts the test peers.
    pub(crate) fn for_peers() -> Arc<Self> {
        let settings =
            HttpSettings { stall: Duration::from_secs(30), ca_file: Some(lexops_peers::ca_file()) };
        Arc::new(Self::new(settings, Arc::new(crate::system::progress::Silent)))
    }
}
