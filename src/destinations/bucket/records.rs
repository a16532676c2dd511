//! The record that makes a release public. Only the first version of its key counts: that one is
//! locked, while anyone who may write could add a later one, or hide the key.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;

use super::{BucketReleases, together};
use crate::{
    documents::{
        AssetName, Document, Repository, Sha256, Tag,
        bucket::{BucketAsset, BucketRelease},
        json,
    },
    effects::{Effect, Made},
    error::{Context, Result, same},
    services::{
        Asset, Conditional, Release, ServiceError, TagRef,
        s3::{Bucket, Condition, Listed, Retention},
    },
    transaction::{Attempt, Subject, TransactionError},
};

/// The folder of the records, beside the mirror's own two.
const FOLDER: &str = "published/";

pub(super) struct Record {
    pub(super) document: BucketRelease,
    pub(super) key: String,
    pub(super) version_id: String,
    /// By the server's clock.
    written_at: Timestamp,
    /// Where the release's files are.
    pub(super) folder: String,
}

/// The records that have been read, by key and version id. A version never changes.
#[derive(Default)]
pub(super) struct KnownRecords(Mutex<BTreeMap<(String, String), Arc<Record>>>);

impl Record {
    pub(super) fn release(&self, bucket: &Bucket) -> Release {
        let BucketRelease { tag, listing, .. } = &self.document;
        Release {
            // A forge numbers its releases in order, and this has the same use.
            id: self.written_at.as_millisecond().unsigned_abs(),
            tag: tag.to_string(),
            target: listing.shown_target().to_owned(),
            title: listing.title.clone(),
            notes: listing.notes.clone(),
            draft: false,
            prerelease: listing.prerelease,
            immutable: true,
            published_at: Some(self.written_at),
            url: bucket.show(&self.folder),
        }
    }

    pub(super) fn tagged(&self) -> TagRef {
        let commit = &self.document.listing.target;
        TagRef { object: commit.clone(), commit: commit.clone() }
    }

    pub(super) fn key_of(&self, name: &AssetName) -> String {
        format!("{}{name}", self.folder)
    }

    pub(super) fn assets(&self) -> Vec<Asset> {
        let asset = |(id, (name, asset)): (u64, (&AssetName, &BucketAsset))| Asset {
            id,
            name: name.to_string(),
            state: Asset::UPLOADED.to_owned(),
            size: asset.size,
            sha256: Some(asset.sha256),
            public_url: None,
            object: Some((self.key_of(name), asset.version_id.clone())),
        };
        (0..).zip(&self.document.assets).map(asset).collect()
    }
}

impl BucketReleases {
    pub(super) async fn record(
        &self,
        repository: &Repository,
        tag: &Tag,
    ) -> Result<Option<Arc<Record>>> {
        Ok(self.read_records(repository, Some(tag)).await?.pop())
    }

    /// The same, for a release that has been seen to be public.
    pub(super) async fn require_record(
        &self,
        repository: &Repository,
        tag: &Tag,
    ) -> Result<Arc<Record>> {
        let deleted = || TransactionError::ReleaseDeleted(tag.clone(), "a new tag");
        Ok(self.record(repository, tag).await?.ok_or_else(deleted)?)
    }

    pub(super) async fn records(&self, repository: &Repository) -> Result<Vec<Arc<Record>>> {
        self.read_records(repository, None).await
    }

    async fn read_records(
        &self,
        repository: &Repository,
        only: Option<&Tag>,
    ) -> Result<Vec<Arc<Record>>> {
        let folder = &format!("{}{FOLDER}", self.home(repository).await?);
        let prefix = only.map_or(folder.clone(), |tag| format!("{folder}{tag}.json"));
        let mut first = BTreeMap::new();
        // The oldest version of a key is listed last, and so stays.
        for listed in self.retry.run(|| self.bucket.versions(&prefix)).await? {
            let tag = listed.key.strip_prefix(folder).and_then(|it| it.strip_suffix(".json"));
            if let Some(Ok(tag)) = tag.filter(|_| !listed.is_marker).map(str::parse::<Tag>)
                && only.is_none_or(|only| *only == tag)
            {
                first.insert(tag, listed);
            }
        }
        let read = |(tag, it): (Tag, Listed)| async move {
            match self.read_record(repository, tag, (it.key, it.id), it.last_modified).await {
                // It may be locked, and must not hide the other releases for as long.
                Err(error) if error.is_refusal() && only.is_none() => {
                    self.retry.reporter.warn(&format!("this is passed over: {error}"));
                    Ok(None)
                }
                record => record.map(Some),
            }
        };
        Ok(together(first.into_iter().map(read)).await?.into_iter().flatten().collect())
    }

    async fn read_record(
        &self,
        repository: &Repository,
        tag: Tag,
        version: (String, String),
        written_at: Timestamp,
    ) -> Result<Arc<Record>> {
        if let Some(known) = self.known.0.lock().unwrap().get(&version) {
            return Ok(known.clone());
        }
        let (key, version_id) = version.clone();
        let read = async {
            let get = || self.bucket.get(&key, Some(&version_id), BucketRelease::LIMIT);
            let (bytes, _) = self.retry.run(get).await?.ok_or_else(|| self.gone(&key))?;
            let document = BucketRelease::parse(&bytes)?;
            same("the repository", repository, &document.repository)?;
            same("the tag", &tag, &document.tag)?;
            Ok::<_, crate::Error>(document)
        };
        let document = read.await.about(self.bucket.show(&key))?;
        let folder = self.folder(repository, &tag).await?;
        let record = Arc::new(Record { document, key, version_id, written_at, folder });
        self.known.0.lock().unwrap().insert(version, record.clone());
        Ok(record)
    }

    /// Makes the release public, and gives whichever release then has the tag.
    pub(super) async fn create_record(
        &self,
        attempt: &Attempt<'_>,
        assets: BTreeMap<AssetName, BucketAsset>,
        retention: Retention,
    ) -> Result<Release> {
        let Subject { repository, tag, .. } = attempt.subject.clone();
        let key = format!("{}{FOLDER}{tag}.json", self.home(&repository).await?);
        let listing = attempt.sealed.listing.clone();
        let document =
            BucketRelease { schema: Default::default(), repository, tag, listing, assets };
        let bytes = json::pretty(&document);
        let input = RecordInput { key: self.bucket.show(&key), sha256: Sha256::of(&bytes) };
        let effect =
            CreateRecord { releases: self, subject: attempt.subject, key, bytes, retention };
        attempt.ensure("publish", &effect, &input).await?;
        Ok(self.require_record(&document.repository, &document.tag).await?.release(&self.bucket))
    }
}

struct CreateRecord<'a> {
    releases: &'a BucketReleases,
    subject: &'a Subject,
    key: String,
    bytes: Vec<u8>,
    retention: Retention,
}

#[derive(Serialize)]
struct RecordInput {
    key: String,
    sha256: Sha256,
}

#[async_trait]
impl Effect for CreateRecord<'_> {
    const ID: &'static str = "s3.publish.v1";
    type Input = RecordInput;
    type Receipt = Made;

    // Whether a record that is there has this run's contents is for read-back to say.
    async fn lookup(&self, _: &RecordInput) -> Result<Option<Made>> {
        let Subject { repository, tag, .. } = self.subject;
        Ok(self.releases.record(repository, tag).await?.map(|_| Made {}))
    }

    async fn perform(&self, input: &RecordInput) -> Result<Made> {
        let (bucket, bytes) = (&self.releases.bucket, self.bytes.clone().into());
        let unlisted = || {
            ServiceError::transient(
                format!("writing {}", input.key),
                "it exists, and is not listed",
            )
        };
        match bucket.put_json(&self.key, Condition::Absent, bytes, Some(&self.retention)).await? {
            Conditional::Done(_) => Ok(Made {}),
            Conditional::Stale => Ok(self.lookup(input).await?.ok_or_else(unlisted)?),
        }
    }

    fn describe(&self, _: &RecordInput) -> String {
        format!("published {}", self.subject)
    }
}
