//! S3's own operations, on one prefix of one bucket. The record store, staging and the bucket as a
//! release host are built on them. Keys are relative to the prefix.

mod address;
mod download;
pub(crate) mod layout;
mod listing;
mod lock;
mod objects;
mod probe;
mod request;
mod upload;

use std::{fmt, sync::Arc};

pub(crate) use address::BucketUrl;
pub(crate) use download::Wanted;
pub(crate) use listing::Listed;
pub(crate) use lock::{LockMode, ObjectLock, Retention};
pub(crate) use objects::{Condition, Object, ObjectVersion, Written};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
pub(crate) use upload::{MOST_BYTES, Upload};
use url::Url;

use super::{
    Http,
    aws::{Endpoint, Login},
    http,
};
use crate::{documents::Repository, error::Result};

/// Large objects travel in pieces of this size. A part of an upload must have at least 5 MiB.
pub(crate) const PIECE_BYTES: u64 = 8 << 20;
/// How many pieces of one object travel at once.
const PIECES_IN_FLIGHT: usize = 4;
/// How many pieces all transfers together hold in memory.
const PIECES_IN_MEMORY: usize = 6;
/// How many requests that carry no file are sent at once.
pub(crate) const REQUESTS_IN_FLIGHT: usize = 8;

/// The way to one S3 server.
pub(crate) struct Server {
    /// An error counts only once a request is to be sent.
    access: Result<(Endpoint, Arc<Login>)>,
    http: Arc<Http>,
    memory: Semaphore,
}

impl Server {
    pub(crate) fn new(access: Result<(Endpoint, Arc<Login>)>, http: Arc<Http>) -> Arc<Self> {
        Arc::new(Self { access, http, memory: Semaphore::new(PIECES_IN_MEMORY) })
    }

    fn access(&self) -> Result<&(Endpoint, Arc<Login>)> {
        self.access.as_ref().map_err(Clone::clone)
    }

    async fn room_for_a_piece(&self) -> SemaphorePermit<'_> {
        self.memory.acquire().await.expect("it is never closed")
    }
}

pub(crate) struct Bucket {
    server: Arc<Server>,
    pub(crate) url: BucketUrl,
    /// The repository that gets the prefix itself, if this project is the first to write there.
    configured: Option<Repository>,
    /// Whether releases are published here, so that it keeps versions and can lock them.
    has_releases: bool,
    settled: OnceCell<layout::Settled>,
    probed: OnceCell<()>,
}

impl Bucket {
    pub(crate) fn new(server: Arc<Server>, url: BucketUrl, configured: Option<Repository>) -> Self {
        let (settled, probed) = Default::default();
        Self { server, url, configured, has_releases: false, settled, probed }
    }

    pub(crate) fn with_releases(self) -> Self {
        Self { has_releases: true, ..self }
    }

    /// The address of a key, for people.
    pub(crate) fn show(&self, key: &str) -> String {
        format!("{}/{key}", self.url)
    }

    /// The address at which the server has a key, or with none, the bucket.
    pub(crate) fn web_url(&self, key: Option<&str>) -> Result<Url> {
        let ((endpoint, _), name) = (self.server.access()?, &self.url.name);
        // AWS prefers the name in the host, where its certificate allows no dot. Other servers
        // would need a DNS entry for that.
        let base = match endpoint.is_aws() && !name.contains(['.', '_']) {
            true => endpoint
                .url
                .as_str()
                .replacen("//", &format!("//{name}."), 1)
                .parse()
                .expect("it is a host"),
            false => http::below(&endpoint.url, name),
        };
        Ok(key.map_or(base.clone(), |key| http::below(&base, &self.url.full_key(key))))
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

#[test]
fn aws_has_the_bucket_in_the_host_where_it_can_and_other_servers_in_the_path() {
    use super::{
        Secret,
        aws::{Credentials, LoginMethod},
    };
    let address = |server: &str, url: &str| {
        let keys =
            Credentials { id: String::new(), secret: Secret::new(String::new()), session: None };
        let endpoint = Endpoint {
            service: "s3",
            region: "eu-west-3".to_owned(),
            url: server.parse().unwrap(),
        };
        let server =
            Server::new(Ok((endpoint, Login::new(LoginMethod::Keys(keys)))), Http::for_peers());
        Bucket::new(server, url.parse().unwrap(), None).web_url(Some("v1+a/b")).unwrap().to_string()
    };
    let aws = "https://s3.eu-west-3.amazonaws.com";
    assert_eq!(address(aws, "s3://acme/x"), "https://acme.s3.eu-west-3.amazonaws.com/x/v1%2Ba/b");
    assert_eq!(address(aws, "s3://acme.org"), format!("{aws}/acme.org/v1%2Ba/b"));
    assert_eq!(address("https://host/s3/", "s3://acme"), "https://host/s3/acme/v1%2Ba/b");
}
