//! Publishing in an S3 bucket, which has conditional writes, and no drafts, tags or attestations.
//!
//! A run puts each file in the release's folder, locks the version that it finds there, and creates
//! the release's record, which lists those versions. A lock protects a version and not a name, so
//! lexops reads a release only by its record, and believes only the first version of that.

mod error;
mod leftovers;
mod locking;
mod records;
mod uploads;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub(crate) use error::BucketError;
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use leftovers::Restored;
use records::KnownRecords;

use crate::{
    documents::{AssetName, Claim, Measure, Repository, Tag, claim::State},
    error::{Context, Gate, Result},
    services::{
        Asset, Conditional, Labels, Mirror, Release, Retry, ServiceError, TagRef,
        s3::{self, Bucket, Listed, LockMode, Object, ObjectLock, Wanted, layout::name_in},
    },
    system::Sink,
    transaction::{
        Abandoned, Attempt, Destination, Limits, LockedRelease, Options, Progress, Publishable,
        Subject, Transaction,
    },
    verify::VerifyError,
};

/// How the files of a new release are locked.
#[derive(Clone, Copy)]
pub(crate) struct LockSettings {
    pub(crate) mode: LockMode,
    pub(crate) period: Duration,
}

pub(crate) struct BucketReleases {
    pub(crate) bucket: Arc<Bucket>,
    pub(crate) lock: LockSettings,
    retry: Retry,
    known: KnownRecords,
}

#[async_trait]
impl Destination for BucketReleases {
    // A reader checks the lock of each asset, so their number is kept as low as on a forge.
    fn limits(&self) -> Limits {
        Limits { assets: 1000, asset_bytes: s3::MOST_BYTES }
    }

    fn attests(&self) -> bool {
        false
    }

    // S3 tells what a login may do only when it tries.
    async fn may_publish(&self, _: &Repository) -> Result<bool> {
        self.require_object_lock().await.map(|()| true)
    }

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        Ok(self.record(repository, tag).await?.map(|record| record.tagged()))
    }

    async fn find(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        Ok(self.record(repository, tag).await?.map(|record| record.release(&self.bucket)))
    }

    async fn list(&self, repository: &Repository) -> Result<Vec<Release>> {
        Ok(self.records(repository).await?.iter().map(|it| it.release(&self.bucket)).collect())
    }

    async fn assets(
        &self,
        repository: &Repository,
        release: &Release,
    ) -> Result<Option<Vec<Asset>>> {
        Ok(self.record(repository, &release.tag.parse()?).await?.map(|record| record.assets()))
    }

    async fn download(&self, _: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        let (key, id) = asset.object.as_ref().expect("the bucket has listed this asset");
        match self.download_version(key, id, sink).await? {
            Conditional::Done(()) => Ok(()),
            Conditional::Stale => Err(self.gone(key)),
        }
    }

    async fn prove_lock(
        &self,
        repository: &Repository,
        release: Release,
        _: Vec<Asset>,
    ) -> Result<LockedRelease> {
        let tag = release.tag.parse()?;
        self.require_locked(&*self.require_record(repository, &tag).await?).await.about(tag)
    }

    async fn altered(&self, release: &LockedRelease) -> Result<Vec<AssetName>> {
        let record = self.require_record(&release.repository, &release.tag).await?;
        let current = self.current_files(&record.folder).await?;
        self.altered_among(&record, &current, Restored::Believed).await
    }

    async fn check(&self, kind: &dyn Publishable, options: &Options) -> Result<()> {
        if kind.needs_attestation() {
            return Err(BucketError::NoAttestations(kind.subject().tag.clone()).into());
        }
        match self.require_object_lock().await {
            Err(error) if options.assume_immutable && ServiceError::is_denial(&error) => {}
            checked => checked?,
        }
        // The prefix is not taken yet, so that a project whose files are refused can still be renamed.
        self.retry.run(|| self.bucket.require_own_prefix()).await?;
        match options.dry_run {
            true => Ok(()),
            false => self.retry.run(|| self.bucket.require_conditions()).await,
        }
    }

    async fn progress(&self, subject: &Subject, claim: Option<&Claim>) -> Result<Progress> {
        let Subject { repository, tag, .. } = subject;
        if let Some(release) = self.find(repository, tag).await? {
            return Ok(Progress::Public(release));
        }
        if claim.is_none_or(|claim| claim.state != State::Publishing) {
            return Ok(Progress::Absent);
        }
        // Once a person has deleted every version, a late record could name nothing that is there.
        let is_pending = !self.versions_in(&self.folder(repository, tag).await?).await?.is_empty();
        Ok(if is_pending { Progress::Private } else { Progress::Absent })
    }

    async fn converge(&self, attempt: &Attempt<'_>) -> Result<Release> {
        // A mirror serves a file from the moment at which it is there, so this comes first.
        attempt.wait_until_publishable().await?;
        self.retry.run(|| self.bucket.settle_layout()).await?;
        let (Subject { repository, tag, .. }, mut failures) = (attempt.subject, 0);
        let folder = &self.folder(repository, tag).await?;
        loop {
            let assets = self.upload_missing(attempt, folder).await.gate(Gate::Draft)?;
            let may_publish = attempt.begin_publishing().await?;
            assert!(may_publish, "only a forge is asked to stop at a draft");
            if let Conditional::Done(retention) = self.lock_all(attempt, folder, &assets).await? {
                return self.create_record(attempt, assets, retention).await;
            }
            // A slow `abandon` of an earlier attempt may delete a file until it is locked.
            let gone = ServiceError::transient(format!("locking {tag}"), "a file has been deleted");
            self.retry.pause(&mut failures, gone.into()).await?;
        }
    }

    // Its files are locked before its record is written, and the record by that very write.
    async fn keep_if_locked(
        &self,
        _: &Transaction<'_>,
        _: &Subject,
        release: Release,
    ) -> Result<Option<Release>> {
        Ok(Some(release))
    }

    async fn tidy(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        _: u64,
    ) -> Result<Vec<AssetName>> {
        let record = self.require_record(&subject.repository, &subject.tag).await?;
        self.tidy_folder(transaction.job(subject), &record).await
    }

    async fn abandon(&self, transaction: &Transaction<'_>, subject: &Subject) -> Result<Abandoned> {
        let Some(stopped) = transaction.stop_runs(subject).await? else {
            return Ok(Abandoned::default());
        };
        self.delete_attempt(transaction, subject, &stopped).await?;
        transaction.drop_seal(subject, &stopped).await?;
        Ok(Abandoned { found: true, ..Abandoned::default() })
    }

    // `abandon` could not see what this run went on uploading, and a mirror would serve it.
    async fn after_abandonment(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        claim: &Claim,
    ) -> Result<()> {
        self.delete_attempt(transaction, subject, claim).await
    }
}

impl BucketReleases {
    pub(crate) fn new(bucket: Arc<Bucket>, lock: LockSettings, retry: Retry) -> Self {
        Self { bucket, lock, retry, known: KnownRecords::default() }
    }

    pub(crate) async fn require_object_lock(&self) -> Result<()> {
        let (name, ours) = (self.bucket.url.name.clone(), self.lock.mode);
        match self.retry.run(|| self.bucket.object_lock()).await? {
            ObjectLock::Off => Err(BucketError::NoObjectLock(name).into()),
            // The bucket's lock comes first, and its mode cannot be changed.
            ObjectLock::On(Some(theirs)) if theirs != ours => {
                Err(BucketError::OtherMode { name, theirs, ours }.into())
            }
            ObjectLock::On(_) => Ok(()),
        }
    }

    async fn home(&self, repository: &Repository) -> Result<String> {
        self.retry.run(|| self.bucket.home(repository)).await
    }

    /// The folder of a release's files, with a final slash.
    async fn folder(&self, repository: &Repository, tag: &Tag) -> Result<String> {
        Ok(format!("{}{}/{tag}/", self.home(repository).await?, Mirror::RELEASES))
    }

    /// Every version of the files in a folder, hidden or not. Of one file's, the newest is first.
    async fn versions_in(&self, folder: &str) -> Result<Vec<Listed>> {
        let mut versions = self.retry.run(|| self.bucket.versions(folder)).await?;
        versions.retain(|it| !it.is_marker && name_in(folder, &it.key).is_some());
        Ok(versions)
    }

    /// The name and the version id of each file that a mirror would serve from a folder.
    async fn current_files(&self, folder: &str) -> Result<Vec<(String, String)>> {
        Ok(current_among(folder, &self.versions_in(folder).await?))
    }

    async fn head(&self, key: &str, version_id: Option<&str>) -> Result<Option<Object>> {
        self.retry.run(|| self.bucket.head(key, version_id)).await
    }

    async fn download_version(&self, key: &str, id: &str, sink: &Sink) -> Result<Conditional<()>> {
        self.retry.resume(sink, || self.bucket.download(key, Wanted::Version(id), sink)).await
    }

    /// Hashes a version that this run has not written, unless its size tells already.
    async fn holds(&self, key: &str, object: &Object, measure: Measure) -> Result<bool> {
        let Some(id) = object.written.version_id.as_ref().filter(|_| object.size == measure.size)
        else {
            return Ok(false);
        };
        let meter = self.retry.reporter.meter(&format!("checking {key}"), measure.size);
        let sink = Sink::discard().limited(measure.size).metered(meter);
        let is_there = self.download_version(key, id, &sink).await? != Conditional::Stale;
        Ok(is_there && sink.measure() == measure)
    }

    fn gone(&self, key: &str) -> crate::Error {
        VerifyError::Missing(format!("the locked version of {}", self.bucket.show(key))).into()
    }
}

fn current_among(folder: &str, versions: &[Listed]) -> Vec<(String, String)> {
    let current = versions.iter().filter(|it| it.is_latest);
    current.map(|it| (it.key[folder.len()..].to_owned(), it.id.clone())).collect()
}

/// Marks a file as one that lexops has uploaded, and so may replace or delete before it is public.
const OURS: (&str, &str) = ("lexops", "asset");

/// With this type, a browser never runs a published file as a page of the mirror's site.
fn labels() -> Labels {
    let metadata = [(OURS.0.to_owned(), OURS.1.to_owned())].into();
    Labels { content_type: "application/octet-stream".to_owned(), metadata }
}

fn is_ours(object: &Object) -> bool {
    object.labels.metadata.get(OURS.0).is_some_and(|it| it == OURS.1)
}

/// Does some small requests, several at a time, and gives their results in order.
fn together<'a, T: Send + 'a>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'a>,
) -> BoxFuture<'a, Result<Vec<T>>> {
    Box::pin(stream::iter(Vec::from_iter(work)).buffered(s3::REQUESTS_IN_FLIGHT).try_collect())
}
