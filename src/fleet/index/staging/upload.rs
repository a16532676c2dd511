//! Stages an index. A cut upload resumes, and no other bytes are replaced unasked (rule 11).

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::Serialize;

use super::{Pin, Pins, StagingArea, StagingError};
use crate::{
    documents::{Measure, StagedPair, claim::State},
    effects::{Effect, Made},
    error::Result,
    services::{Conditional, Labels, ServiceError, StagedFile},
};

impl StagingArea<'_> {
    /// Stages the index and its vectors, which the caller has measured.
    pub(crate) async fn upload(
        &self,
        files: [(&Path, Measure); 2],
        replace: bool,
    ) -> Result<StagedPair> {
        let [index, vectors] =
            files.map(|(_, Measure { size, sha256 })| Pin { sha256, size: Some(size), etag: None });
        let pins = Pins { index, vectors };
        let slots = self.slots(&pins);

        // Both are examined before either is written, so that a refusal changes nothing.
        let mut needed = Vec::new();
        for (slot, (path, measure)) in slots.iter().zip(files) {
            self.transaction.destination.limits().check_size(path.display(), measure.size)?;
            let seen = self.store.head(&slot.blob).await?;
            match &seen {
                Some(blob) if self.holds(blob, &measure, replace).await? => continue,
                Some(blob) if !replace => return Err(occupied(blob, &measure).into()),
                Some(_) => self.require_claim_in(&[State::Abandoned]).await?,
                None => {}
            }
            let input = StageInput {
                store: self.store.location(),
                name: slot.blob.clone(),
                measure,
                labels: slot.labels.clone(),
            };
            needed.push((Stage { staging: self, path: path.to_owned(), replacing: seen }, input));
        }
        for (stage, input) in &needed {
            self.job().ensure("upload", stage, input).await?;
        }

        self.describe(&pins).await
    }

    /// A blob's label is believed unless `distrust` is set: a builder's line may be too slow to
    /// read it back, and G6 reads every byte anyway.
    async fn holds(&self, blob: &StagedFile, measure: &Measure, distrust: bool) -> Result<bool> {
        let is_labelled = blob.size == measure.size
            && blob.labels.metadata.get("sha256") == Some(&measure.sha256.to_string());
        Ok(is_labelled && (!distrust || self.measure(blob, None).await? == *measure))
    }
}

fn occupied(blob: &StagedFile, measure: &Measure) -> StagingError {
    let found = blob.labels.metadata.get("sha256").map_or("no label", String::as_str);
    StagingError::Occupied {
        name: blob.name.clone(),
        expected: measure.sha256,
        found: format!("{found:.64}"),
    }
}

struct Stage<'a> {
    staging: &'a StagingArea<'a>,
    path: PathBuf,
    /// The one version that may be overwritten.
    replacing: Option<StagedFile>,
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
        match self.staging.store.head(&input.name).await? {
            found if found == self.replacing => Ok(None),
            Some(blob) if self.staging.holds(&blob, &input.measure, false).await? => {
                Ok(Some(Made {}))
            }
            Some(blob) => Err(occupied(&blob, &input.measure).into()),
            None => Err(StagingError::Changed(input.name.clone()).into()),
        }
    }

    async fn perform(&self, input: &StageInput) -> Result<Made> {
        let (store, retry) = (self.staging.store, self.staging.transaction.retry);
        let label = format!("staging {}", self.path.file_name().unwrap_or_default().display());
        let meter = retry.reporter.meter(&label, input.measure.size);
        let sent = store.send(&input.name, &self.path, retry, &meter).await?;
        if sent.measure != input.measure {
            return Err(StagingError::SourceChanged(self.path.display().to_string()).into());
        }
        if self.replacing.is_some() {
            // A publication may have begun during the upload.
            self.staging.require_claim_in(&[State::Abandoned]).await?;
        }
        let seen = self.replacing.as_ref().map(|blob| &blob.version);
        let lost = || {
            ServiceError::transient(format!("staging {}", input.name), "another writer came first")
        };
        match store.commit(&input.name, seen, &sent, &input.labels).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => Ok(self.lookup(input).await?.ok_or_else(lost)?),
        }
    }

    fn describe(&self, input: &StageInput) -> String {
        format!("staged {}", input.name)
    }
}
