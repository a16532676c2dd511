//! Azure Resource Manager: requests, its errors, and its long operations.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, header::HeaderMap};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Login;
use crate::{
    documents::ResourceId,
    error::{Error, Result},
    services::{Http, Retry, ServiceError, http},
};

const LIMIT: u64 = 16 << 20;
const MAX_PAGES: usize = 100;
const HINT: &str =
    "check the names under [deploy] in lexops.toml, and the identity's roles on them";
/// Azure is still applying an earlier write.
const BUSY: [&str; 2] = ["ContainerAppOperationInProgress", "ConflictingConcurrentWriteNotAllowed"];

#[derive(Clone)]
pub(crate) struct Arm {
    pub(crate) base: Url,
    pub(crate) scope: String,
    pub(crate) login: Arc<Login>,
    pub(crate) http: Arc<Http>,
    pub(crate) retry: Retry,
    /// The pause between two looks at something that is changing.
    pub(crate) poll: Duration,
}

pub(crate) struct Answer {
    action: String,
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Arm {
    /// Each of `below` is escaped.
    pub(crate) fn url(&self, resource: &ResourceId, below: &[&str], version: &str) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(resource.as_str().split('/').filter(|part| !part.is_empty()))
            .extend(below);
        url.query_pairs_mut().append_pair("api-version", version);
        url
    }

    /// Nothing when it is absent.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        action: &str,
        url: &Url,
    ) -> Result<Option<T>> {
        let read = || async {
            let answer = self.send(action, Method::GET, url, None).await?;
            if answer.status == 404 { Ok(None) } else { self.accept(answer)?.typed().map(Some) }
        };
        self.retry.run(read).await
    }

    pub(crate) async fn require<T: DeserializeOwned>(&self, action: &str, url: &Url) -> Result<T> {
        self.retry
            .run(|| async {
                self.accept(self.send(action, Method::GET, url, None).await?)?.typed()
            })
            .await
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        action: &str,
        mut url: Url,
    ) -> Result<Vec<T>> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            next_link: Option<String>,
        }
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.require(action, &url).await?;
            items.extend(page.value);
            match page.next_link.filter(|link| !link.is_empty()) {
                Some(link) => url = self.own_url(action, &link)?,
                None => return Ok(items),
            }
        }
        Err(ServiceError::denied(action, "its pages never end", HINT).into())
    }

    /// Sends it once.
    pub(crate) async fn send(
        &self,
        action: &str,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Answer> {
        let token = self.login.token(&self.scope).await?;
        let request = self.http.client()?.request(method.clone(), url.clone());
        let request = match body {
            Some(body) => request.json(body),
            None if method == Method::GET => request,
            None => request.header(reqwest::header::CONTENT_LENGTH, 0),
        };
        let response = self.http.send(action, request.bearer_auth(token.expose())).await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = self.http.body(action, response, LIMIT).await?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Answer { action: action.to_owned(), status, headers, body })
    }

    /// Turns anything but a success into an error.
    pub(crate) fn accept(&self, answer: Answer) -> Result<Answer> {
        if (200..300).contains(&answer.status) { Ok(answer) } else { Err(self.failure(&answer)) }
    }

    fn failure(&self, answer: &Answer) -> Error {
        let (action, said) = (&answer.action, answer.explanation());
        match answer.code() {
            "ExpiredAuthenticationToken" => {
                self.login.forget();
                ServiceError::transient(action, said)
            }
            code if BUSY.contains(&code) => ServiceError::transient(action, said)
                .not_before(answer.retry_after().max(Some(self.poll * 10))),
            _ => http::failure(action, answer.status, &said, HINT).not_before(answer.retry_after()),
        }
        .into()
    }

    /// Follows an accepted write to its end, for at most `patience`. The caller still reads back.
    pub(crate) async fn follow(&self, accepted: Answer, patience: Duration) -> Result<()> {
        let action = &accepted.action;
        let link = accepted.header("azure-asyncoperation").or(accepted.header("location"));
        let Some(link) = link.filter(|_| accepted.status != 200) else { return Ok(()) };
        let (url, mut pause) = (self.own_url(action, link)?, accepted.retry_after());
        let end = self.retry.clock.after(patience);
        while self.retry.clock.now() < end {
            self.retry.clock.sleep(pause.unwrap_or(self.poll).min(patience)).await;
            let poll = || async {
                let answer = self.send(action, Method::GET, &url, None).await?;
                // Polling takes a role on the whole resource group, and an operation is forgotten.
                if matches!(answer.status, 403 | 404) { Ok(answer) } else { self.accept(answer) }
            };
            let answer = self.retry.run(poll).await?;
            match (
                answer.status,
                answer.body["status"].as_str().map(str::to_ascii_lowercase).as_deref(),
            ) {
                (200, Some("failed" | "canceled")) => {
                    let hint = "the portal's activity log says more";
                    return Err(ServiceError::denied(action, answer.explanation(), hint).into());
                }
                (202, _) => {}
                (200, Some(status)) if status != "succeeded" => {}
                _ => break,
            }
            pause = answer.retry_after();
        }
        Ok(())
    }

    /// The token goes there, so it may not lead elsewhere.
    fn own_url(&self, action: &str, link: &str) -> Result<Url, ServiceError> {
        let url = link.parse().ok().filter(|url: &Url| url.origin() == self.base.origin());
        url.ok_or_else(|| ServiceError::denied(action, "its answer leads to another host", HINT))
    }
}

impl Answer {
    /// Azure's own name for what went wrong.
    pub(crate) fn code(&self) -> &str {
        self.body["error"]["code"].as_str().or(self.body["code"].as_str()).unwrap_or_default()
    }

    fn explanation(&self) -> String {
        let message = self.body["error"]["message"].as_str().or(self.body["message"].as_str());
        let parts = [self.code(), message.unwrap_or_default()];
        format!("{:.600}", Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": "))
    }

    fn typed<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(self.body).map_err(|error| {
            ServiceError::transient(self.action, format!("the answer is unreadable: {error}"))
                .into()
        })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn retry_after(&self) -> Option<Duration> {
        self.header("retry-after")?.parse().ok().map(Duration::from_secs)
    }
}
