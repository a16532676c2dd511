//! Records and staging in an S3 bucket.
//!
//! A name is its key, except for the signed channels, which lie where a mirror has them.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{
    CHANNELS_PREFIX, Labels, Pending, Record, Records, Sent, StagedFile, Staging, Stored, Version,
};
use crate::{
    documents::{Repository, Sha256, json},
    error::{Context, Result},
    services::{
        Body, Conditional, Retry, ServiceError,
        s3::{
            Bucket, Condition, Object, PIECE_BYTES, REQUESTS_IN_FLIGHT, Upload, Wanted, Written,
            layout::{LAYOUT, OTHERS, SCRATCH},
        },
    },
    system::{Meter, Sink},
};

/// The folder of a repository's channels that a mirror does not have.
const METADATA: &str = "metadata/";

pub(crate) struct S3Store(pub(crate) Arc<Bucket>);

impl S3Store {
    async fn key(&self, name: &str) -> Result<String> {
        let Some((repository, path)) = of_channels(name) else { return Ok(name.to_owned()) };
        let path = path.strip_prefix(METADATA).unwrap_or(path);
        Ok(format!("{}{CHANNELS_PREFIX}{path}", self.0.home(&repository).await?))
    }

    /// Nothing for a key that is no record or staged file.
    fn name(key: String, first: Option<&Repository>) -> Option<String> {
        let (repository, rest) = match key.strip_prefix(OTHERS) {
            Some(other) => Repository::split_from(other)?,
            None if key.starts_with(CHANNELS_PREFIX) => (first?.clone(), &*key),
            None => return Some(key).filter(|key| key != LAYOUT && key != SCRATCH),
        };
        let path = rest.strip_prefix(CHANNELS_PREFIX)?;
        let folder = if path.contains('/') { "" } else { METADATA };
        Some(format!(
            "{CHANNELS_PREFIX}{}/{folder}{path}",
            repository.as_str().to_ascii_lowercase()
        ))
    }

    /// The current object, if that is as it was `seen`. A version covers more than the ETag, which
    /// is all that the server can compare.
    async fn still(&self, key: &str, seen: &Version) -> Result<Option<Object>> {
        Ok(self.0.head(key, None).await?.filter(|object| file_version(object) == *seen))
    }

    /// Copies an object onto itself, which is the only way to change its labels.
    async fn copy_with(
        &self,
        key: &str,
        object: &Object,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        let source = self.0.object_version(key, object.written.version_id.as_deref());
        let upload =
            self.0.copy(key, (&source, object.size), labels, (None, &Meter::default())).await?;
        let copied = self.0.finish(key, &upload, labels, Some(object).into()).await?;
        self.replaced(key, Some(object), copied).await
    }

    /// Deletes the version that a write has replaced, which a bucket with versions would keep.
    async fn replaced(
        &self,
        key: &str,
        old: Option<&Object>,
        write: Conditional<Written>,
    ) -> Result<Conditional<()>> {
        let Conditional::Done(_) = write else { return Ok(Conditional::Stale) };
        if let Some(id) = old.and_then(|old| old.written.version_id.as_ref()) {
            // If this fails, or a builder may not delete, it goes when the file is deleted.
            let _ = self.0.delete_version(key, id).await;
        }
        Ok(Conditional::Done(()))
    }
}

#[async_trait]
impl Records for S3Store {
    fn location(&self) -> String {
        self.0.to_string()
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        let (keys, first) = match of_channels(prefix) {
            Some((_, path)) => {
                let (start, is_deep) = (self.key(prefix).await?, !path.starts_with(METADATA));
                (self.0.keys(&start, is_deep).await?, self.0.first_repository().await?)
            }
            None if prefix.starts_with(CHANNELS_PREFIX) => {
                let (first, others) =
                    (self.0.keys(CHANNELS_PREFIX, true), self.0.keys(OTHERS, true));
                ([first.await?, others.await?].concat(), self.0.first_repository().await?)
            }
            None => (self.0.keys(prefix, true).await?, None),
        };
        let mut names = Vec::from_iter(keys.into_iter().filter_map(|key| Self::name(key, first)));
        names.retain(|name| name.starts_with(prefix));
        names.sort();
        Ok(names)
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        let found = self.0.get(&self.key(name).await?, None, limit).await.about(name)?;
        Ok(found.map(|(bytes, written)| Record { bytes, version: Version(written.etag) }))
    }

    async fn version(&self, name: &str) -> Result<Option<Version>> {
        Ok(self.0.head(&self.key(name).await?, None).await?.map(|it| Version(it.written.etag)))
    }

    async fn swap(
        &self,
        name: &str,
        seen: Option<&Version>,
        bytes: Bytes,
    ) -> Result<Conditional<Version>> {
        self.0.settle_layout().await?;
        let condition = seen.map_or(Condition::Absent, |seen| Condition::ETag(&seen.0));
        Ok(match self.0.put_json(&self.key(name).await?, condition, bytes, None).await? {
            Conditional::Done(written) => Conditional::Done(Version(written.etag)),
            Conditional::Stale => Conditional::Stale,
        })
    }

    // MinIO ignores the condition of a delete, so it is checked here too.
    async fn remove(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        let key = self.key(name).await?;
        match self.0.head(&key, None).await?.filter(|object| object.written.etag == seen.0) {
            Some(object) => self.0.erase(&key, &object.written).await,
            None => Ok(Conditional::Stale),
        }
    }
}

#[async_trait]
impl Staging for S3Store {
    fn location(&self) -> String {
        self.0.to_string()
    }

    async fn head(&self, name: &str) -> Result<Option<StagedFile>> {
        let key = self.key(name).await?;
        Ok(self.0.head(&key, None).await?.map(|object| {
            let id = object.written.version_id.as_deref();
            StagedFile {
                name: name.to_owned(),
                version: file_version(&object),
                size: object.size,
                lacks: None,
                may_be_mislabelled: object.size >= PIECE_BYTES,
                stored: id.map(|_| Stored::Object(self.0.object_version(&key, id))),
                labels: object.labels,
            }
        }))
    }

    // A listing has no labels.
    async fn list(&self, prefix: &str) -> Result<Vec<StagedFile>> {
        let names = self.names(prefix).await?;
        let heads = stream::iter(Vec::from_iter(names.iter().map(|name| self.head(name))));
        let files: Vec<_> = heads.buffered(REQUESTS_IN_FLIGHT).try_collect().await?;
        Ok(files.into_iter().flatten().collect())
    }

    async fn download(&self, file: &StagedFile, sink: &Sink) -> Result<Conditional<()>> {
        let mut parts = file.version.0.split(' ').map(str::to_owned);
        let written = Written { etag: parts.next().unwrap_or_default(), version_id: parts.nth(1) };
        self.0.download(&file.name, Wanted::Still(&written), sink).await
    }

    async fn send(
        &self,
        name: &str,
        file: (&Body, &Labels),
        retry: &Retry,
        meter: &Meter,
    ) -> Result<Sent> {
        self.0.require_conditions().await?;
        let (upload, measure) = self.0.send(name, file, retry, meter).await?;
        Ok(Sent { measure, labels: file.1.clone(), pending: Pending::S3(upload) })
    }

    async fn commit(
        &self,
        name: &str,
        seen: Option<&Version>,
        Sent { labels, pending, .. }: &Sent,
    ) -> Result<Conditional<()>> {
        let Pending::S3(upload) = pending else {
            unreachable!("a store commits only what it has sent")
        };
        let old = match seen {
            Some(seen) => self.still(name, seen).await?,
            None => None,
        };
        if seen.is_some() && old.is_none() {
            return Ok(Conditional::Stale);
        }
        let finished = self.0.finish(name, upload, labels, old.as_ref().into()).await?;
        // The run that began the upload may have had a file that only starts as this one does.
        if let (Conditional::Done(written), Upload::Parts(parts)) = (&finished, upload)
            && parts.is_resumed
            && let Some(object) = self.0.head(name, None).await?
            && object.written == *written
            && object.labels != *labels
            && self.copy_with(name, &object, labels).await? == Conditional::Stale
        {
            return Err(
                ServiceError::transient(format!("labelling {name}"), "it has changed").into()
            );
        }
        self.replaced(name, old.as_ref(), finished).await
    }

    async fn relabel(
        &self,
        name: &str,
        seen: &Version,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        self.0.require_conditions().await?;
        match self.still(name, seen).await? {
            Some(object) => self.copy_with(name, &object, labels).await,
            None => Ok(Conditional::Stale),
        }
    }

    async fn delete(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        let key = self.key(name).await?;
        match self.still(&key, seen).await? {
            Some(object) => self.0.erase(&key, &object.written).await,
            None => Ok(Conditional::Stale),
        }
    }

    async fn discard_unfinished(&self, folder: &str, now: Timestamp) -> Result<()> {
        self.0.abort_uploads(folder, now).await
    }
}

/// The ETag, a digest of the labels, and any version id. The ETag alone survives a change of labels.
fn file_version(Object { written: Written { etag, version_id }, labels, .. }: &Object) -> Version {
    let labels = format!("{:.16}", Sha256::of(&json::compact(labels)));
    Version(Vec::from_iter([etag, &labels].into_iter().chain(version_id).cloned()).join(" "))
}

/// For a name in the signed channels: their repository, and the rest of the name.
fn of_channels(name: &str) -> Option<(Repository, &str)> {
    Repository::split_from(name.strip_prefix(CHANNELS_PREFIX)?)
}

#[cfg(test)]
mod tests {
    use lexops_peers::S3;

    use super::{super::conformance, *};
    use crate::services::{
        Http, Secret,
        aws::{Credentials, Endpoint, Login, LoginMethod},
        s3::Server,
    };

    /// On a bucket with versions and on one without, each with the channels in both of their places.
    async fn conforms(with_versions: S3, refuses_absent: bool) {
        let without = with_versions.sibling(false);
        for (s3, url, first) in
            [(with_versions, "a+b/c@d", "acme/tool0"), (without, "", "acme/other")]
        {
            let connect = || {
                let (id, secret) = (S3::KEY_ID.to_owned(), Secret::new(S3::SECRET.to_owned()));
                let login =
                    Login::new(LoginMethod::Keys(Credentials { id, secret, session: None }));
                let (region, address) = ("us-east-1".to_owned(), s3.server.url().parse().unwrap());
                let access = (Endpoint { service: "s3", region, url: address }, login);
                let url = format!("s3://{}/{url}", s3.bucket).parse().unwrap();
                S3Store(
                    Bucket::new(
                        Server::new(Ok(access), Http::for_peers()),
                        url,
                        first.parse().ok(),
                    )
                    .into(),
                )
            };
            let lacks = conformance::Lacks { new_versions: true, refusing_absent: !refuses_absent };
            conformance::run(&|| Arc::new(connect()), &connect(), lacks).await;
            assert_eq!(
                s3.versions("").len(),
                2 + usize::from(!url.is_empty()),
                "only its own two keys stay"
            );
            assert_eq!(s3.uploads(), [""; 0]);
        }
    }

    #[tokio::test]
    async fn minio_conforms() {
        let Some(s3) = S3::minio() else { return };
        conforms(s3, false).await;
    }

    #[tokio::test]
    async fn seaweedfs_conforms() {
        let Some(s3) = S3::seaweedfs() else { return };
        conforms(s3, true).await;
    }
}
