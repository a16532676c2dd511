//! Private staging, through which a builder with no key hands large files to a publication.
//!
//! Nothing in staging is trusted. A kind of release says which files belong there and which digests
//! they must have. This uploads, reads and deletes them.

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Transaction;
use crate::{
    documents::{Measure, Sha256},
    effects::{Effect, Job, Made},
    error::{Code, Diagnosis, Diagnostic, Result},
    services::{
        Body, Conditional, Labels, Retry, ServiceError, StagedFile, Staging, Version, store::Stored,
    },
    system::Sink,
};

/// The label that holds a staged file's digest.
pub(crate) const DIGEST_LABEL: &str = "sha256";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StagerError {
    #[error("{0} changed while it was being read")]
    Changed(String),
    #[error("{0} changed on disk while it was being uploaded")]
    SourceChanged(String),
    #[error("{name} already holds other bytes: expected sha256 {expected}, found {found}")]
    Occupied { name: String, expected: Sha256, found: String },
    #[error("{0} was written again just before it was to be deleted")]
    Replaced(String),
}

impl Diagnostic for StagerError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Changed(_) => Code::STAGING_CHANGED
                .hint("wait for the other upload to end, then run the same command again"),
            Self::SourceChanged(_) => Code::FILE_CHANGED
                .hint("wait for the build to end, then run the same command again"),
            Self::Occupied { .. } => Code::STAGING_OCCUPIED.hint("add --replace to overwrite it"),
            Self::Replaced(_) => {
                Code::STAGING_CHANGED.hint("another upload is under way; look at what is staged")
            }
        }
    }
}

/// One file to stage.
pub(crate) struct Outgoing {
    pub(crate) name: String,
    /// What messages call its source.
    pub(crate) shown: String,
    pub(crate) body: Body,
    pub(crate) measure: Measure,
    /// They must include the [`DIGEST_LABEL`].
    pub(crate) labels: Labels,
}

/// The user's leave to overwrite other staged bytes (rule 11).
#[async_trait]
pub(crate) trait Replace: Sync {
    /// Refuses if a publication depends on those bytes.
    async fn require_unused(&self) -> Result<()>;
}

/// The staged files that a run has hashed itself, by the digests that it found.
#[derive(Default)]
pub(crate) struct ReadFromStaging(Mutex<BTreeMap<Sha256, Stored>>);

impl ReadFromStaging {
    pub(crate) fn find(&self, measure: &Measure) -> Option<Stored> {
        self.0.lock().unwrap().get(&measure.sha256).cloned()
    }
}

pub(crate) struct Stager<'a> {
    pub(crate) store: &'a dyn Staging,
    pub(crate) retry: &'a Retry,
    job: Job<'a>,
    read: &'a ReadFromStaging,
}

impl<'a> Stager<'a> {
    pub(crate) fn new(store: &'a dyn Staging, transaction: &'a Transaction, job: Job<'a>) -> Self {
        Self { store, retry: transaction.retry, job, read: &transaction.read_from_staging }
    }

    /// Sends the files that are not there yet, so many at a time. A cut upload resumes.
    pub(crate) async fn upload(
        &self,
        files: &[Outgoing],
        replace: Option<&dyn Replace>,
        in_flight: usize,
    ) -> Result<()> {
        // All are examined before any is written, so that a refusal changes nothing.
        let (mut uploads, mut mislabelled) = (Vec::new(), Vec::new());
        for file in files {
            let seen = self.store.head(&file.name).await?;
            match (&seen, replace) {
                (None, _) => {}
                (Some(blob), _) if self.holds(blob, &file.measure, replace.is_some()).await? => {
                    continue;
                }
                (Some(blob), None) if self.is_only_mislabelled(blob, file).await? => {
                    mislabelled.push((blob.clone(), file));
                    continue;
                }
                (Some(blob), None) => return Err(occupied(blob, &file.measure).into()),
                (Some(_), Some(replace)) => replace.require_unused().await?,
            }
            uploads.push(self.send(file, seen.zip(replace)));
        }
        for (blob, file) in mislabelled {
            self.relabel(&blob, &file.labels).await?;
        }
        stream::iter(uploads).buffer_unordered(in_flight).try_collect().await
    }

    async fn send(
        &self,
        file: &Outgoing,
        replacing: Option<(StagedFile, &dyn Replace)>,
    ) -> Result<()> {
        let input = StageInput {
            store: self.store.location(),
            name: file.name.clone(),
            measure: file.measure,
            labels: file.labels.clone(),
        };
        let sent =
            self.job.ensure("upload", &Stage { stager: self, file, replacing }, &input).await;
        if sent.as_ref().is_err_and(|error| error.cause() == Code::STAGING_OCCUPIED)
            && let Some(blob) = self.store.head(&file.name).await?
            && self.is_only_mislabelled(&blob, file).await?
        {
            return self.relabel(&blob, &file.labels).await;
        }
        sent.map(drop)
    }

    /// Whether a blob with other labels has this file's bytes, as after an interrupted upload.
    async fn is_only_mislabelled(&self, blob: &StagedFile, file: &Outgoing) -> Result<bool> {
        Ok(blob.may_be_mislabelled
            && blob.size == file.measure.size
            && self.read(blob, Sink::discard()).await? == file.measure)
    }

    /// A blob's label is believed unless `distrust` is set: a builder's line may be too slow to
    /// read it back, and the publication reads every byte anyway.
    async fn holds(&self, blob: &StagedFile, measure: &Measure, distrust: bool) -> Result<bool> {
        let is_labelled = blob.size == measure.size
            && blob.labels.metadata.get(DIGEST_LABEL) == Some(&measure.sha256.to_string());
        Ok(is_labelled && (!distrust || self.read(blob, Sink::discard()).await? == *measure))
    }

    /// Downloads a whole file, and shows how far that has got.
    pub(crate) async fn read(&self, blob: &StagedFile, sink: Sink) -> Result<Measure> {
        let label = format!("reading staged {}", blob.name.rsplit('/').next().unwrap_or_default());
        let sink = sink.limited(blob.size).metered(self.retry.reporter.meter(&label, blob.size));
        self.download(blob, &sink).await.map(|()| sink.measure())
    }

    /// Appends the rest of exactly this version to `sink`.
    pub(crate) async fn download(&self, blob: &StagedFile, sink: &Sink) -> Result<()> {
        let is_whole = sink.len() == 0;
        if self.store.download(blob, sink).await? == Conditional::Stale {
            return Err(StagerError::Changed(blob.name.clone()).into());
        }
        if let Some(stored) = blob.stored.clone().filter(|_| is_whole) {
            self.read.0.lock().unwrap().insert(sink.measure().sha256, stored);
        }
        Ok(())
    }

    /// Discards what cut uploads have left in a folder that is being deleted.
    pub(crate) async fn discard_unfinished(&self, folder: &str) -> Result<()> {
        self.store.discard_unfinished(folder, self.retry.clock.now()).await
    }

    /// Gives exactly this version other labels.
    pub(crate) async fn relabel(&self, blob: &StagedFile, labels: &Labels) -> Result<()> {
        let input = RelabelInput {
            store: self.store.location(),
            name: blob.name.clone(),
            labels: labels.clone(),
        };
        let effect = Relabel { store: self.store, seen: &blob.version };
        self.job.ensure("repair", &effect, &input).await.map(drop)
    }

    /// Deletes exactly this version, which should have had these bytes.
    pub(crate) async fn delete(
        &self,
        key: &str,
        blob: &StagedFile,
        measure: Measure,
    ) -> Result<()> {
        let input = DeleteInput { store: self.store.location(), name: blob.name.clone(), measure };
        let effect = Delete { store: self.store, seen: &blob.version };
        self.job.ensure(key, &effect, &input).await.map(drop)
    }
}

fn occupied(blob: &StagedFile, measure: &Measure) -> StagerError {
    let found = blob.labels.metadata.get(DIGEST_LABEL).map_or("no label", String::as_str);
    StagerError::Occupied {
        name: blob.name.clone(),
        expected: measure.sha256,
        found: format!("{found:.64}"),
    }
}

struct Stage<'a> {
    stager: &'a Stager<'a>,
    file: &'a Outgoing,
    /// The one version that may be overwritten.
    replacing: Option<(StagedFile, &'a dyn Replace)>,
}

#[derive(Serialize)]
struct StageInput {
    store: String,
    name: String,
    measure: Measure,
    labels: Labels,
}

#[async_trait]
impl Effect for Stage<'_> {
    const ID: &'static str = "blob.stage.v1";
    type Input = StageInput;
    type Receipt = Made;

    async fn lookup(&self, input: &StageInput) -> Result<Option<Made>> {
        match self.stager.store.head(&input.name).await? {
            found if found.as_ref() == self.replacing.as_ref().map(|(blob, _)| blob) => Ok(None),
            Some(blob) if self.stager.holds(&blob, &input.measure, false).await? => {
                Ok(Some(Made {}))
            }
            Some(blob) => Err(occupied(&blob, &input.measure).into()),
            None => Err(StagerError::Changed(input.name.clone()).into()),
        }
    }

    async fn perform(&self, input: &StageInput) -> Result<Made> {
        let Stager { store, retry, .. } = self.stager;
        let label = format!("staging {}", input.name.rsplit('/').next().unwrap_or_default());
        let meter = retry.reporter.meter(&label, input.measure.size);
        let sent = store.send(&input.name, (&self.file.body, &input.labels), retry, &meter).await?;
        if sent.measure != input.measure {
            return Err(StagerError::SourceChanged(self.file.shown.clone()).into());
        }
        if let Some((_, replace)) = self.replacing {
            // A publication may have begun during the upload.
            replace.require_unused().await?;
        }
        let seen = self.replacing.as_ref().map(|(blob, _)| &blob.version);
        let lost = || {
            ServiceError::transient(format!("staging {}", input.name), "another writer came first")
        };
        match store.commit(&input.name, seen, &sent).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => Ok(self.lookup(input).await?.ok_or_else(lost)?),
        }
    }

    fn describe(&self, input: &StageInput) -> String {
        format!("staged {}", input.name)
    }
}

struct Relabel<'a> {
    store: &'a dyn Staging,
    seen: &'a Version,
}

#[derive(Serialize)]
struct RelabelInput {
    store: String,
    name: String,
    labels: Labels,
}

#[async_trait]
impl Effect for Relabel<'_> {
    const ID: &'static str = "blob.relabel.v1";
    type Input = RelabelInput;
    type Receipt = Made;

    async fn lookup(&self, input: &RelabelInput) -> Result<Option<Made>> {
        let found = self.store.head(&input.name).await?;
        Ok(found.filter(|blob| blob.labels == input.labels).map(|_| Made {}))
    }

    async fn perform(&self, input: &RelabelInput) -> Result<Made> {
        match self.store.relabel(&input.name, self.seen, &input.labels).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => {
                Ok(self.lookup(input).await?.ok_or(StagerError::Changed(input.name.clone()))?)
            }
        }
    }

    fn describe(&self, input: &RelabelInput) -> String {
        format!("relabelled {}", input.name)
    }
}

struct Delete<'a> {
    store: &'a dyn Staging,
    seen: &'a Version,
}

#[derive(Serialize)]
struct DeleteInput {
    store: String,
    name: String,
    measure: Measure,
}

#[async_trait]
impl Effect for Delete<'_> {
    const ID: &'static str = "blob.delete.v1";
    type Input = DeleteInput;
    type Receipt = Made;

    async fn lookup(&self, input: &DeleteInput) -> Result<Option<Made>> {
        Ok(self.store.head(&input.name).await?.is_none().then_some(Made {}))
    }

    async fn perform(&self, input: &DeleteInput) -> Result<Made> {
        match self.store.delete(&input.name, self.seen).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => {
                Ok(self.lookup(input).await?.ok_or(StagerError::Replaced(input.name.clone()))?)
            }
        }
    }

    fn describe(&self, input: &DeleteInput) -> String {
        format!("deleted {}", input.name)
    }
}
