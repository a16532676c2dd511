//! What does not belong in a release's folder: the files of an abandoned attempt, unfinished
//! uploads, and whatever hides a locked version from a mirror's readers.

use async_trait::async_trait;
use serde::Serialize;

use super::{BucketReleases, current_among, is_ours, labels, records::Record, together};
use crate::{
    documents::{AssetName, Claim, bucket::BucketAsset, claim::State},
    effects::{Effect, Job, Made},
    error::Result,
    services::{
        Conditional, ServiceError,
        s3::{Listed, Object},
    },
    transaction::{Subject, Transaction},
};

/// The label of a copy that lexops has put back. It holds the id of the locked version.
const COPY_OF: &str = "lexops-copy-of";

/// What is done with a file that has that label.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Restored {
    /// A report should not download it each time.
    Believed,
    Hashed,
}

impl BucketReleases {
    /// The assets that the `current` files of the folder lack, or have with other bytes.
    pub(super) async fn altered_among(
        &self,
        record: &Record,
        current: &[(String, String)],
        restored: Restored,
    ) -> Result<Vec<AssetName>> {
        let mut altered = Vec::new();
        for (name, asset) in &record.document.assets {
            let is_locked =
                |(found, id): &(String, String)| found == name.as_str() && *id == asset.version_id;
            if !current.iter().any(is_locked)
                && !self.serves(&record.key_of(name), asset, restored).await?
            {
                altered.push(name.clone());
            }
        }
        Ok(altered)
    }

    /// Whether the current version of a key has the asset's bytes.
    async fn serves(&self, key: &str, asset: &BucketAsset, restored: Restored) -> Result<bool> {
        let is_copy = |it: &Object| {
            it.size == asset.size && it.labels.metadata.get(COPY_OF) == Some(&asset.version_id)
        };
        match self.head(key, None).await? {
            Some(object) if restored == Restored::Believed && is_copy(&object) => Ok(true),
            Some(object) => self.holds(key, &object, asset.measure()).await,
            None => Ok(false),
        }
    }

    /// Leaves the folder of a public release serving its assets, and nothing else of lexops'.
    /// Gives the assets that it has put back.
    pub(super) async fn tidy_folder(
        &self,
        job: Job<'_>,
        record: &Record,
    ) -> Result<Vec<AssetName>> {
        let (folder, assets) = (&record.folder, &record.document.assets);
        let versions = self.versions_in(folder).await?;
        let current = current_among(folder, &versions);
        let altered = self.altered_among(record, &current, Restored::Hashed).await?;
        for name in &altered {
            let (key, asset) = (record.key_of(name), &assets[name]);
            let input = self.version_input(&key, &asset.version_id);
            job.ensure("restore", &Restore { releases: self, key, asset }, &input).await?;
        }
        let is_stray = |version: &Listed| {
            let asset = version.key[folder.len()..].parse().ok().and_then(|it| assets.get(&it));
            asset.is_none_or(|asset| !version.is_latest && version.id != asset.version_id)
        };
        let strays = versions.into_iter().filter(is_stray).collect();
        for (key, object) in self.ours_among(strays).await? {
            // A version that is locked can only be hidden, which an earlier one is already.
            let id = object.written.version_id.as_ref();
            if object.retention.is_none() || current.iter().any(|it| Some(&it.1) == id) {
                self.delete(&job, key, &object).await?;
            }
        }
        self.abort_uploads(folder).await.map(|()| altered)
    }

    /// Deletes what has been uploaded for a claim that is `stopped`.
    pub(super) async fn delete_attempt(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        stopped: &Claim,
    ) -> Result<()> {
        let folder = &self.folder(&subject.repository, &subject.tag).await?;
        let ours = self.ours_among(self.versions_in(folder).await?).await?;
        // Only now is it certain that none of these is of a later attempt. One that a later attempt
        // takes up is either locked before this deletes it, or uploaded again.
        let claim = transaction.current_claim(subject).await?;
        if !claim.is_some_and(|it| it.state == State::Abandoned && it.seal_id == stopped.seal_id)
            || transaction.public(subject).await?.is_some()
        {
            return Ok(());
        }
        for (key, object) in ours {
            self.delete(&transaction.job(subject), key, &object).await?;
        }
        self.abort_uploads(folder).await
    }

    /// Of these versions, the ones that lexops has uploaded, with their keys. The oldest are first,
    /// so that deleting them in this order never brings one back.
    async fn ours_among(&self, versions: Vec<Listed>) -> Result<Vec<(String, Object)>> {
        let heads = together(versions.iter().map(|it| self.head(&it.key, Some(&it.id)))).await?;
        let found = versions.into_iter().zip(heads).rev();
        Ok(found.filter_map(|(it, object)| Some((it.key, object.filter(is_ours)?))).collect())
    }

    async fn delete(&self, job: &Job<'_>, key: String, object: &Object) -> Result<()> {
        let Some(id) = &object.written.version_id else { return Ok(()) };
        let input = self.version_input(&key, id);
        job.ensure("delete", &Delete { releases: self, key, object }, &input).await.map(drop)
    }

    async fn abort_uploads(&self, folder: &str) -> Result<()> {
        self.retry.run(|| self.bucket.abort_uploads(folder, self.retry.clock.now())).await
    }

    fn version_input(&self, key: &str, id: &str) -> VersionInput {
        VersionInput { key: self.bucket.show(key), version_id: id.to_owned() }
    }
}

#[derive(Serialize)]
struct VersionInput {
    key: String,
    version_id: String,
}

/// Copies a locked version over whatever hides it, which stays as an earlier version.
struct Restore<'a> {
    releases: &'a BucketReleases,
    key: String,
    asset: &'a BucketAsset,
}

#[async_trait]
impl Effect for Restore<'_> {
    const ID: &'static str = "s3.restore.v1";
    type Input = VersionInput;
    type Receipt = Made;

    async fn lookup(&self, _: &VersionInput) -> Result<Option<Made>> {
        Ok(self.releases.serves(&self.key, self.asset, Restored::Hashed).await?.then_some(Made {}))
    }

    async fn perform(&self, input: &VersionInput) -> Result<Made> {
        let (Self { releases, key, asset }, mut labels) = (self, labels());
        labels.metadata.insert(COPY_OF.to_owned(), asset.version_id.clone());
        let (bucket, action) = (&releases.bucket, format!("restoring {}", input.key));
        let (seen, meter) =
            (releases.head(key, None).await?, releases.retry.reporter.meter(&action, asset.size));
        let locked = bucket.object_version(key, Some(&asset.version_id));
        let upload = bucket
            .copy(key, (&locked, asset.size), &labels, (Some(&releases.retry), &meter))
            .await?;
        match bucket.finish(key, &upload, &labels, seen.as_ref().into()).await? {
            Conditional::Done(_) => Ok(Made {}),
            Conditional::Stale => {
                Err(ServiceError::transient(action, "it has changed again").into())
            }
        }
    }

    fn describe(&self, input: &VersionInput) -> String {
        format!("put the locked version of {} back", input.key)
    }
}

struct Delete<'a> {
    releases: &'a BucketReleases,
    key: String,
    object: &'a Object,
}

#[async_trait]
impl Effect for Delete<'_> {
    const ID: &'static str = "s3.delete.v1";
    type Input = VersionInput;
    type Receipt = Made;

    // Deleting a version again changes nothing.
    async fn lookup(&self, _: &VersionInput) -> Result<Option<Made>> {
        Ok(None)
    }

    async fn perform(
        &self,
        VersionInput { key: shown, version_id }: &VersionInput,
    ) -> Result<Made> {
        let Self { releases, key, object } = self;
        if releases.bucket.delete_version(key, version_id).await? {
            return Ok(Made {});
        }
        match (
            releases.head(key, Some(version_id)).await?.and_then(|it| it.retention),
            object.retention,
        ) {
            (None, _) => {
                let hint = "the login needs `s3:DeleteObjectVersion`";
                return Err(ServiceError::denied(
                    format!("deleting {shown}"),
                    "access is denied",
                    hint,
                )
                .into());
            }
            // A later attempt has taken it up and locked it.
            (Some(now), before) if Some(now) != before => {}
            // The bucket's default retention keeps it, so it can only be hidden from a mirror.
            _ if releases.head(key, None).await?.is_some_and(|it| it.written == object.written) => {
                let _ = releases.bucket.hide(key, &object.written).await?;
            }
            _ => {}
        }
        Ok(Made {})
    }

    fn describe(&self, input: &VersionInput) -> String {
        format!("deleted {}", input.key)
    }
}
