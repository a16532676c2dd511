//! Putting the sealed assets in a release's folder (rule 4), and knowing that each version has them (G10).

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{BucketError, BucketReleases, is_ours, labels};
use crate::{
    documents::{AssetName, Measure, bucket::BucketAsset},
    effects::Effect,
    error::Result,
    services::{
        Body, Conditional, ServiceError,
        releases::SourceChanged,
        s3::{Object, ObjectVersion},
        store::Stored,
    },
    transaction::Attempt,
};

const UPLOADS_IN_FLIGHT: usize = 4;

impl BucketReleases {
    /// Gives the version that holds each asset.
    pub(super) async fn upload_missing(
        &self,
        attempt: &Attempt<'_>,
        folder: &str,
    ) -> Result<BTreeMap<AssetName, BucketAsset>> {
        let present = self.current_files(folder).await?;
        let mut uploads = Vec::new();
        for (name, measure) in attempt.sealed.contents.largest_first() {
            let is_present = present.iter().any(|(found, _)| found == name.as_str());
            let file =
                File { releases: self, attempt, name, key: format!("{folder}{name}"), measure };
            uploads.push(file.ensure(is_present));
        }
        stream::iter(uploads).buffer_unordered(UPLOADS_IN_FLIGHT).try_collect().await
    }
}

/// One asset, and its place.
struct File<'a> {
    releases: &'a BucketReleases,
    attempt: &'a Attempt<'a>,
    name: &'a AssetName,
    key: String,
    measure: Measure,
}

/// What a key holds.
enum Found {
    Nothing,
    /// The id of a version with the asset's bytes.
    Asset(String),
    /// A file that an abandoned attempt has left.
    Leftover(Object),
}

enum Source {
    Body(Body),
    /// A staged file that this run has hashed.
    Staged(ObjectVersion),
}

impl File<'_> {
    async fn ensure(self, is_present: bool) -> Result<(AssetName, BucketAsset)> {
        let version_id = match if is_present { self.find().await? } else { Found::Nothing } {
            Found::Asset(id) => id,
            found => {
                let input =
                    FileInput { key: self.releases.bucket.show(&self.key), measure: self.measure };
                let effect = UploadFile {
                    file: &self,
                    source: self.source().await?,
                    found: Some(found).into(),
                };
                self.attempt.ensure("asset", &effect, &input).await?.version_id
            }
        };
        let Measure { size, sha256 } = self.measure;
        Ok((self.name.clone(), BucketAsset { size, sha256, version_id }))
    }

    async fn find(&self) -> Result<Found> {
        let Self { releases, key, .. } = self;
        match releases.head(key, None).await? {
            None => Ok(Found::Nothing),
            Some(object) if releases.holds(key, &object, self.measure).await? => {
                Ok(Found::Asset(object.written.version_id.expect("a version has been hashed")))
            }
            Some(object) if is_ours(&object) => Ok(Found::Leftover(object)),
            Some(_) => Err(BucketError::Foreign(releases.bucket.show(key)).into()),
        }
    }

    async fn source(&self) -> Result<Source> {
        let Attempt { sealed, kind, transaction, .. } = self.attempt;
        if let Some(bytes) = sealed.contents.document(self.name) {
            return Ok(Source::Body(Body::Memory(Bytes::copy_from_slice(bytes))));
        }
        // For a staged release, this reads and hashes the staged files if that is still to do.
        let body = kind.body(self.name, &sealed.contents).await?;
        Ok(match transaction.read_from_staging.find(&self.measure) {
            Some(Stored::Object(staged)) => Source::Staged(staged),
            Some(Stored::File(_)) | None => Source::Body(body),
        })
    }

    /// Gives the new version's id.
    async fn upload(
        &self,
        source: &Source,
        leftover: Option<&Object>,
    ) -> Result<Conditional<String>> {
        let (
            Self { releases: BucketReleases { bucket, retry, .. }, key, name, measure, .. },
            labels,
        ) = (self, labels());
        let meter = retry.reporter.meter(&format!("uploading {name}"), measure.size);
        let upload = match source {
            Source::Staged(staged) => {
                bucket.copy(key, (staged, measure.size), &labels, (Some(retry), &meter)).await?
            }
            Source::Body(body) => match bucket.send(key, (body, &labels), retry, &meter).await? {
                (upload, sent) if sent == *measure => upload,
                _ => return Err(SourceChanged((*name).clone()).into()),
            },
        };
        if leftover.is_some() {
            // If the claim is still this run's, then what it has found is not of a later attempt.
            self.attempt.holding.update(|_| ()).await?;
        }
        match bucket.finish(key, &upload, &labels, leftover.into()).await? {
            Conditional::Done(written) => {
                let no_versions = || BucketError::NoObjectLock(bucket.url.name.clone());
                Ok(Conditional::Done(written.version_id.ok_or_else(no_versions)?))
            }
            Conditional::Stale => Ok(Conditional::Stale),
        }
    }
}

struct UploadFile<'a> {
    file: &'a File<'a>,
    source: Source,
    /// What the last look has found, until an upload acts on it.
    found: Mutex<Option<Found>>,
}

#[derive(Serialize)]
struct FileInput {
    key: String,
    measure: Measure,
}

#[derive(Serialize, Deserialize)]
struct Uploaded {
    version_id: String,
}

#[async_trait]
impl Effect for UploadFile<'_> {
    const ID: &'static str = "s3.asset.v1";
    type Input = FileInput;
    type Receipt = Uploaded;

    async fn lookup(&self, _: &FileInput) -> Result<Option<Uploaded>> {
        if self.found.lock().unwrap().is_none() {
            match self.file.find().await? {
                Found::Asset(version_id) => return Ok(Some(Uploaded { version_id })),
                found => *self.found.lock().unwrap() = Some(found),
            }
        }
        Ok(None)
    }

    async fn perform(&self, input: &FileInput) -> Result<Uploaded> {
        let found = self.found.lock().unwrap().take();
        let leftover = if let Some(Found::Leftover(object)) = &found { Some(object) } else { None };
        let taken =
            || ServiceError::transient(format!("uploading {}", input.key), "the name is taken");
        match self.file.upload(&self.source, leftover).await? {
            Conditional::Done(version_id) => Ok(Uploaded { version_id }),
            Conditional::Stale => Ok(self.lookup(input).await?.ok_or_else(taken)?),
        }
    }

    fn describe(&self, _: &FileInput) -> String {
        format!("uploaded {}", self.file.name)
    }
}
