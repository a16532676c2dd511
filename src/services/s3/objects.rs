//! Reading, writing and deleting one small object.

use bytes::Bytes;
use reqwest::{Method, header::HeaderMap};

use super::{
    Bucket, Retention,
    request::{Request, header},
};
use crate::{
    documents::Sha256,
    error::Result,
    services::{Conditional, Labels, ServiceError},
};

const METADATA: &str = "x-amz-meta-";

/// What tells one write of a key from another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Written {
    /// Without quotes. It follows the bytes, so two writes may have the same one.
    pub(crate) etag: String,
    /// Nothing in a bucket that keeps no versions.
    pub(crate) version_id: Option<String>,
}

/// One version of a key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Object {
    pub(crate) written: Written,
    pub(crate) size: u64,
    pub(crate) labels: Labels,
    /// Nothing if it has never been locked, or this login may not see that.
    pub(crate) retention: Option<Retention>,
}

/// Names an object in any bucket of the server, as the source of a copy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectVersion {
    pub(super) bucket: String,
    /// With the prefix.
    pub(super) key: String,
    /// With none, it is the current version.
    pub(super) id: Option<String>,
}

/// What a key must hold for a write to happen.
#[derive(Clone, Copy)]
pub(crate) enum Condition<'a> {
    Absent,
    ETag(&'a str),
}

impl<'a> From<Option<&'a Object>> for Condition<'a> {
    fn from(seen: Option<&'a Object>) -> Self {
        seen.map_or(Self::Absent, |object| Self::ETag(&object.written.etag))
    }
}

impl Bucket {
    pub(crate) fn object_version(&self, key: &str, id: Option<&str>) -> ObjectVersion {
        let (bucket, key) = (self.url.name.clone(), self.url.full_key(key));
        ObjectVersion { bucket, key, id: id.map(str::to_owned) }
    }

    pub(crate) async fn head(&self, key: &str, version_id: Option<&str>) -> Result<Option<Object>> {
        let request = self.request("looking at", Method::HEAD, key).version(version_id);
        let action = request.action.clone();
        match request.send().await? {
            Err(refusal) if refusal.is_absent() => Ok(None),
            answer => Object::read(&action, answer?.headers()).map(Some),
        }
    }

    /// Refuses an object of more than `limit` bytes.
    pub(crate) async fn get(
        &self,
        key: &str,
        version_id: Option<&str>,
        limit: u64,
    ) -> Result<Option<(Vec<u8>, Written)>> {
        let request = self.request("reading", Method::GET, key).version(version_id);
        let action = request.action.clone();
        let response = match request.send().await? {
            Err(refusal) if refusal.is_absent() => return Ok(None),
            answer => answer?,
        };
        let written = Written::read(&action, response.headers())?;
        Ok(Some((self.server.http.body(&action, response, limit).await?, written)))
    }

    /// Writes a JSON document, and may lock it in the same step.
    pub(crate) async fn put_json(
        &self,
        key: &str,
        condition: Condition<'_>,
        bytes: Bytes,
        retention: Option<&Retention>,
    ) -> Result<Conditional<Written>> {
        let digest = Sha256::of(&bytes);
        let request = self.request("writing", Method::PUT, key).checked_body(bytes, digest);
        // A cache that kept the channels' timestamp would hide new releases and withdrawals.
        let request =
            request.header("content-type", "application/json").header("cache-control", "no-cache");
        retention.into_iter().fold(request, Request::locking).put(condition).await
    }

    /// Deletes the version that was `seen` and all earlier ones, which would still be paid for. A
    /// later version stays. What cannot be deleted is hidden.
    pub(crate) async fn erase(&self, key: &str, seen: &Written) -> Result<Conditional<()>> {
        if let Some(seen) = &seen.version_id {
            let mut versions = self.versions(key).await?;
            versions.retain(|it| it.key == key);
            let (markers, objects) = versions.iter().partition::<Vec<_>, _>(|it| it.is_marker);
            let mut ids =
                Vec::from_iter(objects.iter().map(|it| &it.id).skip_while(|it| *it != seen));
            if ids.is_empty() {
                return Ok(Conditional::Stale);
            }
            ids.extend(markers.iter().filter(|it| !it.is_latest).map(|it| &it.id));
            // The newest goes last, so that a run which is cut short brings back no older one.
            while let Some(id) = ids.last()
                && self.delete_version(key, id).await?
            {
                ids.pop();
            }
            if ids.is_empty() {
                return Ok(Conditional::Done(()));
            }
        }
        self.hide(key, seen).await
    }

    /// A plain DELETE. A bucket with versions keeps the bytes.
    pub(crate) async fn hide(&self, key: &str, seen: &Written) -> Result<Conditional<()>> {
        let request = self.request("deleting", Method::DELETE, key);
        match request.only_if(Condition::ETag(&seen.etag)).send().await? {
            Err(refusal) if refusal.is_stale() => Ok(Conditional::Stale),
            answer => Ok(Conditional::Done(answer.map(drop)?)),
        }
    }

    /// False if a lock or a policy keeps it.
    pub(crate) async fn delete_version(&self, key: &str, id: &str) -> Result<bool> {
        match self.request("deleting", Method::DELETE, key).version(Some(id)).send().await? {
            Err(refusal) if refusal.is_forbidden() => Ok(false),
            Err(refusal) if !refusal.is_absent() => Err(refusal.into()),
            _ => Ok(true),
        }
    }
}

impl Request<'_> {
    pub(super) fn only_if(self, condition: Condition<'_>) -> Self {
        match condition {
            Condition::Absent => self.header("if-none-match", "*"),
            Condition::ETag(etag) => self.header("if-match", format!("\"{etag}\"")),
        }
    }

    pub(super) fn labelled(self, Labels { content_type, metadata }: &Labels) -> Self {
        let label = |it: Self, (name, value)| it.header(&format!("{METADATA}{name}"), value);
        metadata.iter().fold(self.header("content-type", content_type), label)
    }

    pub(super) async fn put(self, condition: Condition<'_>) -> Result<Conditional<Written>> {
        let action = self.action.clone();
        match self.only_if(condition).send().await? {
            Err(refusal) if refusal.is_stale() => Ok(Conditional::Stale),
            answer => Written::read(&action, answer?.headers()).map(Conditional::Done),
        }
    }
}

impl Written {
    pub(super) fn new(etag: &str, headers: &HeaderMap) -> Self {
        // `null` is the id of whatever was written last while the bucket kept no versions.
        let version_id = header(headers, "x-amz-version-id").filter(|id| id != "null");
        Self { etag: etag.trim_matches('"').to_owned(), version_id }
    }

    pub(super) fn read(action: &str, headers: &HeaderMap) -> Result<Self> {
        let etag = header(headers, "etag").ok_or_else(|| lacking(action, "ETag"))?;
        Ok(Self::new(&etag, headers))
    }
}

impl Object {
    fn read(action: &str, headers: &HeaderMap) -> Result<Self> {
        let size = header(headers, "content-length").and_then(|it| it.parse().ok());
        let metadata = headers.keys().filter_map(|name| {
            let name = name.as_str();
            Some((name.strip_prefix(METADATA)?.to_owned(), header(headers, name)?))
        });
        Ok(Self {
            written: Written::read(action, headers)?,
            size: size.ok_or_else(|| lacking(action, "length"))?,
            labels: Labels {
                content_type: header(headers, "content-type").unwrap_or_default(),
                metadata: metadata.collect(),
            },
            retention: Retention::read(headers),
        })
    }
}

pub(super) fn lacking(action: &str, what: &str) -> ServiceError {
    ServiceError::transient(action, format!("the answer has no {what}"))
}
