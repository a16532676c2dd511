//! The one HTTP client. It repeats nothing, follows no redirect by itself and drops a stalled
//! transfer. Its errors never hold a URL, because a URL may be signed.

use std::{sync::OnceLock, time::Duration};

use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, header};

use super::ServiceError;
use crate::{
    disk::{self, Sink},
    error::Result,
};

const MAX_REDIRECTS: usize = 5;

pub(crate) struct Http {
    /// How long a connection may be silent.
    stall: Duration,
    client: OnceLock<Client>,
}

impl Http {
    pub(crate) fn new(stall: Duration) -> Self {
        Self { stall, client: OnceLock::new() }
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
            .connect_timeout(self.stall)
            .build()
            .map_err(|error| {
                ServiceError::denied(
                    "starting the HTTP client",
                    causes(error),
                    "check the system's CA certificates",
                )
            })?;
        Ok(self.client.get_or_init(|| client))
    }

    /// Waits for the next sign of life from a connection.
    pub(crate) async fn alive<T>(
        &self,
        action: &str,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T> {
        let stalled =
            |_| ServiceError::transient(action, format!("nothing moved for {:?}", self.stall));
        let result = tokio::time::timeout(self.stall, step).await.map_err(stalled)?;
        Ok(result.map_err(|error| ServiceError::transient(action, causes(error)))?)
    }

    pub(crate) async fn send(&self, action: &str, request: RequestBuilder) -> Result<Response> {
        self.alive(action, request.send()).await
    }

    /// Appends the rest of a public or signed URL to `sink`, and sends no credential.
    pub(crate) async fn download(&self, action: &str, mut url: Url, sink: &Sink) -> Result<()> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client()?.get(url.clone());
            if let offset @ 1.. = sink.len() {
                request = request.header(header::RANGE, format!("bytes={offset}-"));
            }
            let response = self.send(action, request).await?;
            match response.status() {
                status if status.is_redirection() => url = redirect(action, &response)?,
                StatusCode::OK | StatusCode::PARTIAL_CONTENT => {
                    return self.drain(action, response, sink).await;
                }
                // The cut came after the last byte. The caller's digest will tell if it did not.
                StatusCode::RANGE_NOT_SATISFIABLE if sink.len() > 0 => return Ok(()),
                status => return Err(failure(action, status, "", "check the address").into()),
            }
        }
        Err(ServiceError::denied(action, "too many redirects", "check the address").into())
    }

    /// Appends a body to `sink`. A server may ignore a range, and then what we have is skipped.
    pub(crate) async fn drain(
        &self,
        action: &str,
        mut response: Response,
        sink: &Sink,
    ) -> Result<()> {
        const BATCH: usize = 1 << 20;
        let mut skip =
            if response.status() == StatusCode::PARTIAL_CONTENT { 0 } else { sink.len() };
        let mut batch = Vec::new();
        loop {
            let chunk = self.alive(action, response.chunk()).await;
            if let Ok(Some(chunk)) = &chunk {
                let skipped = skip.min(chunk.len() as u64);
                skip -= skipped;
                batch.extend_from_slice(&chunk[skipped as usize..]);
                if batch.len() < BATCH {
                    continue;
                }
            }
            // What arrived before a cut is kept, so that the next attempt need not fetch it.
            let (sink, bytes) = (sink.clone(), std::mem::take(&mut batch));
            disk::blocking(move || sink.write(&bytes)).await?;
            if chunk?.is_none() {
                return Ok(());
            }
        }
    }

    pub(crate) async fn body(
        &self,
        action: &str,
        response: Response,
        limit: u64,
    ) -> Result<Vec<u8>> {
        let sink = Sink::memory(limit);
        self.drain(action, response, &sink).await?;
        Ok(sink.into_bytes())
    }
}

/// Where a redirect leads. It may not leave HTTPS.
pub(crate) fn redirect(action: &str, response: &Response) -> Result<Url, ServiceError> {
    let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
    let url = location.and_then(|location| response.url().join(location).ok());
    url.filter(is_private_channel)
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

/// What a status means when the caller has no better reading of it.
pub(crate) fn failure(action: &str, status: StatusCode, said: &str, hint: &str) -> ServiceError {
    let problem = format!("HTTP {} {said:.400}", status.as_u16());
    match status.as_u16() {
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
