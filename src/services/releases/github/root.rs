//! The root under which GitHub's attestations are checked: the user's file, or else the newest one
//! in GitHub's TUF repository, or else the built-in one.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use reqwest::StatusCode;
use sigstore_tuf::{Repository, transport::FetchFuture};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    documents::json,
    error::{Error, Result},
    services::{Http, Retry, RetrySettings, ServiceError, http},
    verify::{
        RootSource,
        attestation::{AttestationRoot, RootProof},
    },
};

const ACTION: &str = "refreshing GitHub's attestation root";
/// The built-in root may well do, so a firewall that drops the requests must not hold a run up.
const PATIENCE: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 2;

pub(crate) struct Roots {
    source: RootSource,
    /// The address of the TUF repository. Nothing for a GitHub that has none.
    repository: Option<Url>,
    http: Arc<Http>,
    retry: Retry,
    known: OnceCell<AttestationRoot>,
}

impl Roots {
    pub(crate) fn new(
        source: RootSource,
        repository: Option<Url>,
        http: Arc<Http>,
        retry: &Retry,
    ) -> Self {
        let attempts = retry.settings.attempts.min(ATTEMPTS);
        let retry =
            Retry { settings: RetrySettings { attempts, ..retry.settings }, ..retry.clone() };
        Self { source, repository, http, retry, known: OnceCell::new() }
    }

    pub(super) async fn current(&self) -> Result<AttestationRoot> {
        let Some(url) = self.repository.as_ref().filter(|_| self.source.file.is_none()) else {
            return self.source.load();
        };
        let find = async || {
            let refresh = tokio::time::timeout(PATIENCE, self.retry.run(|| self.refresh(url)));
            let silent = |_| Err(ServiceError::transient(ACTION, "there was no answer").into());
            let error = match refresh.await.unwrap_or_else(silent) {
                Ok(root) => return Ok(root),
                Err(error) => error.without_retry(),
            };
            self.retry.reporter.warn(&format!("{error}; the built-in root is used instead"));
            Result::<_>::Ok(self.source.load()?.standing_in_after(error))
        };
        self.known.get_or_try_init(find).await.cloned()
    }

    async fn refresh(&self, url: &Url) -> Result<AttestationRoot> {
        let log = Arc::new(Mutex::new(Log::default()));
        let remote = Remote { url: url.clone(), http: self.http.clone(), log: log.clone() };
        let root = self.source.follow(remote, self.retry.clock.now()).await;
        let Log { proof, failure } = std::mem::take(&mut *log.lock().unwrap());
        // Bad metadata says nothing against a release, so this is never a refusal.
        let unusable = |error| failure.unwrap_or(ServiceError::transient(ACTION, error).into());
        Ok(root.map_err(unusable)?.proved_by(json::pretty(&proof)))
    }
}

#[derive(Default)]
struct Log {
    proof: RootProof,
    /// TUF's client would keep only its text.
    failure: Option<Error>,
}

/// The repository, over lexops' own HTTP client.
struct Remote {
    url: Url,
    http: Arc<Http>,
    log: Arc<Mutex<Log>>,
}

impl Remote {
    async fn read(&self, path: &str, limit: u64) -> Result<Option<String>> {
        let url = format!("{}/{path}", self.url.as_str().trim_end_matches('/'));
        let response = self.http.send(ACTION, self.http.client()?.get(url)).await?;
        match response.status() {
            StatusCode::OK => {
                let body = self.http.body(ACTION, response, limit).await;
                let text = body.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                text.map(Some).map_err(|error| ServiceError::transient(ACTION, error).into())
            }
            // An object store says 403 of a file that it lacks.
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => Ok(None),
            status => Err(http::failure(ACTION, status.as_u16(), "", "check the address").into()),
        }
    }
}

impl Repository for Remote {
    fn fetch_metadata<'a>(&'a self, name: &'a str, limit: u64) -> FetchFuture<'a> {
        Box::pin(async move {
            let read = self.read(name, limit).await;
            let log = &mut *self.log.lock().unwrap();
            let text = read.map_err(|error| {
                sigstore_tuf::Error::transport(log.failure.insert(error).to_string())
            })?;
            log.proof.files.extend(text.clone().map(|text| (name.to_owned(), text)));
            Ok(text.map(String::into_bytes))
        })
    }

    fn fetch_target<'a>(&'a self, path: &'a str, limit: u64) -> FetchFuture<'a> {
        Box::pin(async move { self.fetch_metadata(&format!("targets/{path}"), limit).await })
    }
}
