//! Sends the SDK's requests through our client, which drops stalled transfers and hides URLs.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use azure_core::http::{AsyncRawResponse, Body, HttpClient, Request, headers::Headers};
use futures::{TryStreamExt, stream};

use super::wrap;
use crate::{error::Result, services::Http};

pub(super) struct Ours(pub(super) Arc<Http>);

impl fmt::Debug for Ours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the HTTP client of lexops")
    }
}

#[async_trait]
impl HttpClient for Ours {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        self.send(request).await.map_err(wrap)
    }
}

impl Ours {
    async fn send(&self, request: &Request) -> Result<AsyncRawResponse> {
        let (http, url) = (self.0.clone(), request.url());
        let action = format!("a request to {}", url.host_str().unwrap_or_default());
        let method = request.method().as_str().parse().expect("the SDK uses standard methods");
        let mut ours = http.client()?.request(method, url.clone());
        for (name, value) in request.headers().iter() {
            if name.as_str() != "content-length" {
                ours = ours.header(name.as_str(), value.as_str());
            }
        }
        let Body::Bytes(body) = request.body().clone() else {
            unreachable!("lexops gives the SDK no streams")
        };
        let response = match request.method().as_str() {
            "PUT" | "POST" | "PATCH" => {
                http.upload(&action, ours, body.len() as u64, stream::iter([Ok(body)])).await?
            }
            _ => http.send(&action, ours).await?,
        };

        let mut headers = Headers::new();
        for (name, value) in response.headers() {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            headers.insert(name.as_str().to_owned(), value);
        }
        let status = response.status().as_u16().into();
        let chunks = stream::try_unfold((http, action, response), async |mut state| {
            let (http, action, response) = &mut state;
            Ok(http.alive(action, response.chunk()).await?.map(|chunk| (chunk, state)))
        });
        Ok(AsyncRawResponse::new(status, headers, Box::pin(chunks.map_err(wrap))))
    }
}
