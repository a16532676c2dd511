//! One signed request, and what its answer means.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::stream;
use quick_xml::events::Event;
use reqwest::{Method, Response, header::HeaderMap};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Bucket, PIECE_BYTES};
use crate::{
    documents::Sha256,
    error::{Error, Result},
    services::{ServiceError, http},
};

/// A page of 10,000 parts or uploads fits.
const XML_LIMIT: u64 = 32 << 20;
pub(super) const XMLNS: &str = r#"xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#;

pub(super) struct Request<'a> {
    bucket: &'a Bucket,
    pub(super) action: String,
    method: Method,
    /// Nothing for the bucket itself.
    key: Option<&'a str>,
    query: Vec<String>,
    headers: Vec<(String, String)>,
    /// With the digest that is to be signed.
    body: (Bytes, Option<Sha256>),
}

/// The server's answer. A caller handles the refusals that it expects, and `?` makes an error of any other.
pub(super) type Answer<T> = std::result::Result<T, Refusal>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Refusal {
    /// Empty after a HEAD, whose answer has no body.
    pub(super) code: String,
    message: String,
    #[serde(skip)]
    pub(super) status: u16,
    #[serde(skip)]
    action: String,
    /// Where the bucket is, if the server has said so and that is not where it was asked for.
    #[serde(skip)]
    other_region: Option<String>,
}

impl Bucket {
    /// `verb` says what the request does with the key, for its errors.
    pub(super) fn request<'a>(&'a self, verb: &str, method: Method, key: &'a str) -> Request<'a> {
        let action = format!("{verb} {}", self.show(key));
        Request { key: Some(key), method, action, ..self.ask("") }
    }

    /// A GET of the bucket itself.
    pub(super) fn ask(&self, verb: &str) -> Request<'_> {
        Request {
            bucket: self,
            action: format!("{verb} {self}"),
            method: Method::GET,
            key: None,
            query: Vec::new(),
            headers: Vec::new(),
            body: (Bytes::new(), Some(Sha256::of(b""))),
        }
    }
}

impl Request<'_> {
    pub(super) fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push(format!("{name}={}", http::escape(value)));
        self
    }

    /// With no id, the request is about the current version.
    pub(super) fn version(self, id: Option<&str>) -> Self {
        id.into_iter().fold(self, |request, id| request.query("versionId", id))
    }

    pub(super) fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub(super) fn body(self, bytes: Bytes) -> Self {
        let digest = Some(Sha256::of(&bytes));
        Self { body: (bytes, digest), ..self }
    }

    /// Also states the body's checksum, which Object Lock requires of whatever it is to lock.
    pub(super) fn checked_body(self, bytes: Bytes, digest: Sha256) -> Self {
        // The checksum is signed too, so a server need not hash a large body twice.
        let signed = Some(digest).filter(|_| (bytes.len() as u64) < PIECE_BYTES);
        Self { body: (bytes, signed), ..self }.header("x-amz-checksum-sha256", checksum(&digest))
    }

    pub(super) async fn send(self) -> Result<Answer<Response>> {
        let Self { bucket, action, method, key, query, headers, body: (body, digest) } = self;
        let (http, (endpoint, login)) = (&bucket.server.http, bucket.server.access()?);
        let mut url = bucket.web_url(key)?;
        url.set_query(Some(&*query.join("&")).filter(|it| !it.is_empty()));
        let has_body = matches!(method, Method::PUT | Method::POST);
        let headers = Vec::from_iter(headers.iter().map(|(name, value)| (&**name, &**value)));
        let credentials = login.credentials().await?;
        let mut request = endpoint.signed(http, &credentials, (method, &url), &headers, digest)?;
        // When a write's condition fails, MinIO closes the connection and does not say so. The next
        // request on it would fail.
        if has_body && !endpoint.is_aws() && headers.iter().any(|(name, _)| name.starts_with("if-"))
        {
            request = request.header("connection", "close");
        }
        let response = match has_body {
            true => {
                http.upload(&action, request, body.len() as u64, stream::iter([Ok(body)])).await
            }
            false => http.send(&action, request).await,
        }?;
        if response.status().is_success() {
            return Ok(Ok(response));
        }
        let status = response.status().as_u16();
        let other_region =
            header(response.headers(), "x-amz-bucket-region").filter(|it| *it != endpoint.region);
        let body = http.body(&action, response, 1 << 20).await.unwrap_or_default();
        Ok(Err(Refusal { other_region, ..Refusal::read(&body, status, action) }))
    }

    /// Reads an answer whose root element has this name. S3 answers a slow request with 200 at
    /// once, and so may have to report a failure in the body.
    pub(super) async fn xml<T: DeserializeOwned>(
        self,
        root: &str,
    ) -> Result<Answer<(T, HeaderMap)>> {
        let (http, action) = (&self.bucket.server.http, self.action.clone());
        let response = match self.send().await? {
            Ok(response) => response,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let headers = response.headers().clone();
        let body = http.body(&action, response, XML_LIMIT).await?;
        match (root_of(&body), quick_xml::de::from_reader(&body[..])) {
            (Some(found), Ok(value)) if found == root => Ok(Ok((value, headers))),
            (Some(found), _) if found == "Error" => Ok(Err(Refusal::read(&body, 200, action))),
            _ => Err(ServiceError::transient(action, format!("the answer is no {root}")).into()),
        }
    }
}

impl Refusal {
    fn read(body: &[u8], status: u16, action: String) -> Self {
        Self { status, action, ..quick_xml::de::from_reader(body).unwrap_or_default() }
    }

    pub(super) fn is_absent(&self) -> bool {
        self.status == 404 && self.code != "NoSuchBucket"
    }

    /// The request's condition does not hold. AWS answers 404 where the key to replace is gone.
    pub(super) fn is_stale(&self) -> bool {
        self.status == 412 || matches!(&*self.code, "PreconditionFailed" | "NoSuchKey")
    }

    /// A lock or a policy forbids it. Servers differ in how they say so.
    pub(super) fn is_forbidden(&self) -> bool {
        matches!(&*self.code, "AccessDenied" | "InvalidRequest")
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { code, message, status, action, other_region }: Refusal) -> Self {
        let said = format!("{code} {message}");
        let hint = match (&*code, other_region) {
            // 409 means that two conditional writes met, and that neither need have won. The others
            // mean that a transfer was damaged, or that its upload has been ended by another run.
            (
                "ConditionalRequestConflict" | "OperationAborted" | "RequestTimeout" | "BadDigest"
                | "IncompleteBody" | "XAmzContentSHA256Mismatch" | "XAmzContentChecksumMismatch"
                | "NoSuchUpload" | "InvalidPart",
                _,
            ) => return ServiceError::transient(action, said).into(),
            _ if matches!(status, 200 | 409) && code != "AccessDenied" => {
                return ServiceError::transient(action, said).into();
            }
            (_, Some(region)) => format!("the bucket is in {region:.40}; set `aws.region` or AWS_REGION to that"),
            ("NoSuchBucket", _) => "check the bucket's name and the server, or create the bucket".to_owned(),
            ("RequestTimeTooSkewed", _) => "set this machine's clock".to_owned(),
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken", _) => {
                "check the AWS credentials; for a server other than AWS, set AWS_ENDPOINT_URL".to_owned()
            }
            _ => "check the AWS credentials, the region and the bucket's policy; the manual's docs/s3.md has the permissions that lexops needs".to_owned(),
        };
        http::failure(&action, status, &said, &hint).into()
    }
}

fn root_of(xml: &[u8]) -> Option<String> {
    let mut reader = quick_xml::Reader::from_reader(xml);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => {
                return Some(String::from_utf8_lossy(tag.local_name().as_ref()).into_owned());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

pub(super) fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(headers.get(name)?.to_str().ok()?.to_owned())
}

/// A digest as S3 writes it.
pub(super) fn checksum(digest: &Sha256) -> String {
    STANDARD.encode(digest.as_bytes())
}
