//! GitHub's REST API: addresses, requests and paging. What they are used for lives with each trait.

mod contents;
mod credentials;
mod deployments;
mod dispatch;
mod graphql;
mod issues;
mod login;
mod protection;
mod reply;
mod runs;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU32},
};

pub(crate) use credentials::{Credential, Credentials};
pub(crate) use deployments::{CheckRun, Deployment, DeploymentLog};
pub(crate) use dispatch::{Dispatch, WorkflowCall};
pub(super) use graphql::Query;
pub(crate) use issues::Post;
pub(crate) use protection::Protection;
pub(crate) use reply::Reply;
use reqwest::{Method, RequestBuilder, header};
pub(crate) use runs::WorkflowRun;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::Mutex;
use url::Url;

use super::{Http, Secret, ServiceError, http};
use crate::{documents::Repository, error::Result, system::Reporter};

/// No real list is longer, so a server that never stops linking to a next page is stopped here.
const MAX_PAGES: usize = 1000;

pub(crate) struct GitHub {
    api: Url,
    pub(crate) credentials: Credentials,
    pub(super) http: Arc<Http>,
    reporter: Arc<dyn Reporter>,
    repositories: Mutex<BTreeMap<Repository, RepositoryInfo>>,
    /// How many times in a row the secondary rate limit has been hit.
    strikes: AtomicU32,
}

#[derive(Clone, Deserialize)]
pub(crate) struct RepositoryInfo {
    pub(super) id: u64,
    #[serde(default)]
    pub(crate) default_branch: String,
}

/// One request about a repository.
pub(crate) struct Call<'a> {
    github: &'a GitHub,
    repository: &'a Repository,
    /// Says what the request is for, should it fail.
    pub(super) action: String,
    as_administrator: bool,
}

impl GitHub {
    pub(crate) fn new(
        api: Url,
        credentials: Credentials,
        http: Arc<Http>,
        reporter: Arc<dyn Reporter>,
    ) -> Self {
        Self { api, credentials, http, reporter, repositories: Mutex::default(), strikes: 0.into() }
    }

    /// The same GitHub, as somebody else.
    pub(crate) fn with_token(&self, token: Secret) -> Self {
        let credentials = Credentials::new(Credential::Token(token), None);
        Self::new(self.api.clone(), credentials, self.http.clone(), self.reporter.clone())
    }

    pub(super) fn location(&self) -> String {
        self.api.as_str().trim_end_matches('/').to_owned()
    }

    /// Where git finds this GitHub: github.com for api.github.com, or else the API's own host.
    pub(crate) fn web_origin(&self) -> String {
        http::origin(&self.api).replacen("://api.", "://", 1)
    }

    /// Each segment is escaped, its slashes too.
    pub(super) fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.api.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
        url
    }

    pub(crate) async fn token(&self, repository: &Repository) -> Result<Option<Secret>> {
        self.credentials.token(&self.location(), &self.http, repository).await
    }

    pub(super) fn call<'a>(
        &'a self,
        repository: &'a Repository,
        action: impl ToString,
    ) -> Call<'a> {
        let action = format!("{} in {repository}", action.to_string());
        Call { github: self, repository, action, as_administrator: false }
    }

    /// GitHub answers 404 for a repository that it will not show, too. This tells the two apart.
    pub(crate) async fn repository(&self, repository: &Repository) -> Result<RepositoryInfo> {
        // The lock is held throughout, so that callers in flight share one request.
        let mut repositories = self.repositories.lock().await;
        if let Some(known) = repositories.get(repository) {
            return Ok(known.clone());
        }
        let action = format!("looking up {repository}");
        let call = Call { action, ..self.call(repository, "") };
        let info: RepositoryInfo = call.send(Method::GET, call.url(&[])).await?.json()?;
        repositories.insert(repository.clone(), info.clone());
        Ok(info)
    }
}

impl Call<'_> {
    /// Uses the administration token, if there is one.
    pub(super) fn by_administrator(self) -> Self {
        Self { as_administrator: true, ..self }
    }

    /// An address below the repository's.
    pub(super) fn url(&self, segments: &[&str]) -> Url {
        let repository = ["repos", self.repository.owner(), self.repository.name()];
        self.github.url(&[&repository, segments].concat())
    }

    /// `url` must be GitHub's own, since the token goes there.
    pub(super) async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder> {
        let token = match &self.github.credentials.administration {
            Some(token) if self.as_administrator => Some(token.clone()),
            _ => self.github.token(self.repository).await?,
        };
        let request = self
            .github
            .http
            .client()?
            .request(method, url)
            .header("x-github-api-version", "2022-11-28");
        Ok(match token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        })
    }

    pub(super) async fn send(&self, method: Method, url: Url) -> Result<Reply> {
        self.finish(self.request(method, url).await?).await
    }

    pub(super) async fn send_json(
        &self,
        method: Method,
        segments: &[&str],
        body: serde_json::Value,
    ) -> Result<Reply> {
        self.finish(self.request(method, self.url(segments)).await?.json(&body)).await
    }

    async fn finish(&self, request: RequestBuilder) -> Result<Reply> {
        let request = request.header(header::ACCEPT, "application/vnd.github+json");
        self.reply(self.github.http.send(&self.action, request).await?).await
    }

    pub(super) async fn reply(&self, response: reqwest::Response) -> Result<Reply> {
        Reply::read(self.github, &self.action, response).await
    }

    /// Whether the reply means that the thing is absent from a repository that we can see.
    pub(super) async fn is_absent(&self, reply: &Reply) -> Result<bool> {
        match reply.status {
            404 => self.github.repository(self.repository).await.map(|_| true),
            _ => Ok(false),
        }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<Option<T>> {
        let reply = self.send(Method::GET, self.url(segments)).await?;
        if self.is_absent(&reply).await? { Ok(None) } else { reply.json().map(Some) }
    }

    /// Every page, or nothing when the list is absent.
    pub(super) async fn pages<T: DeserializeOwned>(&self, url: Url) -> Result<Option<Vec<T>>> {
        self.pages_while(url, |_| true).await
    }

    /// The same, up to the first page after which `goes_on` says no.
    pub(super) async fn pages_while<T: DeserializeOwned>(
        &self,
        mut url: Url,
        goes_on: fn(&T) -> bool,
    ) -> Result<Option<Vec<T>>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            let reply = self.send(Method::GET, url).await?;
            if self.is_absent(&reply).await? {
                return Ok(None);
            }
            if reply.status == 422 && reply.says("only the first") && !pages.is_empty() {
                let warning = format!("{} stopped short: {}", self.action, reply.message());
                self.github.reporter.warn(&warning);
                return Ok(Some(pages));
            }
            pages.push(reply.json()?);
            match reply.next_page.filter(|_| pages.last().is_some_and(goes_on)) {
                Some(next) if next.origin() == self.github.api.origin() => url = next,
                Some(_) => break,
                None => return Ok(Some(pages)),
            }
        }
        let problem = "its pages never end, or lead to another host";
        Err(ServiceError::denied(&self.action, problem, "check `github.api_url`").into())
    }

    /// The items of every page.
    pub(super) async fn list<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<Vec<T>>> {
        let pages = self.pages::<Vec<T>>(self.url(path)).await?;
        Ok(pages.map(|pages| pages.into_iter().flatten().collect()))
    }
}
