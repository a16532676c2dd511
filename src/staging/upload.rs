//! Uploads an index in blocks named by their digests, so that a cut upload resumes from any machine.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Pin, Pins, Staging, StagingError, check_size};
use crate::{
    disk::{self, Sink},
    documents::{Measure, Sha256, StagedBlob, StagedPair, claim::State},
    effects::{Effect, Made},
    error::{Context, Gate, Result},
    services::{
        Conditional, ServiceError,
        blobs::{BlobInfo, Condition, Labels},
    },
};

/// A cut line loses at most this much for each block in flight.
const BLOCK_BYTES: usize = 4 << 20;
const BLOCKS_IN_FLIGHT: usize = 4;

impl Staging<'_> {
    /// Stages the index and its vectors, which the caller has measured. Rule 11.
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
            check_size(path.display(), measure.size)?;
            let seen = self.blobs.head(&slot.blob).await?;
            match &seen {
                Some(blob) if self.holds(blob, &measure, replace).await? => continue,
                Some(blob) if !replace => return Err(occupied(blob, &measure).into()),
                Some(_) => self.require_claim_in(&[State::Abandoned]).await?,
                None => {}
            }
            let input = StageInput {
                store: self.blobs.location(),
                name: slot.blob.clone(),
                measure,
                labels: slot.labels.clone(),
            };
            needed.push((Stage { staging: self, path: path.to_owned(), replacing: seen }, input));
        }
        for (stage, input) in &needed {
            self.job().ensure("upload", stage, input).await?;
        }

        let blobs = self.inspect(&slots).await.gate(Gate::Staging)?;
        let [index, vectors] = [0, 1].map(|at| {
            let BlobInfo { name, etag, size, .. } = blobs[at].clone();
            StagedBlob { name, etag, size, sha256: slots[at].pin.sha256 }
        });
        Ok(StagedPair { index, vectors })
    }

    /// A blob's label is believed unless `distrust` is set: a builder's line may be too slow to
    /// read it back, and G6 reads every byte anyway.
    async fn holds(&self, blob: &BlobInfo, measure: &Measure, distrust: bool) -> Result<bool> {
        let is_labelled = blob.size == measure.size
            && blob.labels.metadata.get("sha256") == Some(&measure.sha256.to_string());
        Ok(is_labelled && (!distrust || self.measure(blob, None).await? == *measure))
    }
}

fn occupied(blob: &BlobInfo, measure: &Measure) -> StagingError {
    let found = blob.labels.metadata.get("sha256").map_or("no label", String::as_str);
    StagingError::Occupied {
        name: blob.name.clone(),
        expected: measure.sha256,
        found: format!("{found:.64}"),
    }
}

struct Stage<'a> {
    staging: &'a Staging<'a>,
    path: PathBuf,
    /// The one version that may be overwritten.
    replacing: Option<BlobInfo>,
}

#[derive(Serialize, Deserialize)]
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
        match self.staging.blobs.head(&input.name).await? {
            found if found == self.replacing => Ok(None),
            Some(blob) if self.staging.holds(&blob, &input.measure, false).await? => {
                Ok(Some(Made {}))
            }
            Some(blob) => Err(occupied(&blob, &input.measure).into()),
            None => Err(StagingError::Changed(input.name.clone()).into()),
        }
    }

    async fn perform(&self, input: &StageInput) -> Result<Made> {
        let blobs = self.staging.blobs;
        let pending = blobs.pending_blocks(&input.name).await?;
        let label = format!("staging {}", self.path.file_name().unwrap_or_default().display());
        let meter = self.staging.reporter.meter(&label, input.measure.size);
        let whole = Sink::discard();
        let send = async |block: Result<(Sha256, Bytes)>| {
            let (id, bytes) = block?;
            let size = bytes.len() as u64;
            if !pending.contains(&id) {
                blobs.put_block(&input.name, &id, bytes).await?;
            }
            meter.advance(size);
            Ok::<_, crate::Error>(id)
        };
        let sent = blocks(fs_err::File::open(&self.path)?, whole.clone()).map(send);
        let ids: Vec<_> = sent.buffered(BLOCKS_IN_FLIGHT).try_collect().await?;
        if whole.measure() != input.measure {
            return Err(StagingError::SourceChanged(self.path.display().to_string()).into());
        }
        if self.replacing.is_some() {
            // A publication may have begun during the upload.
            self.staging.require_claim_in(&[State::Abandoned]).await?;
        }
        let condition = Condition::as_seen(self.replacing.as_ref().map(|blob| &blob.etag));
        match blobs.commit_blocks(&input.name, &ids, &input.labels, &condition).await? {
            Conditional::Done(_) => Ok(Made {}),
            Conditional::Stale => {
                let lost = || {
                    ServiceError::transient(
                        format!("staging {}", input.name),
                        "another writer came first",
                    )
                    .into()
                };
                self.lookup(input).await?.ok_or_else(lost)
            }
        }
    }

    fn describe(&self, input: &StageInput) -> String {
        format!("staged {}", input.name)
    }
}

/// The file's blocks with their digests. Each also passes through `whole`.
fn blocks(file: fs_err::File, whole: Sink) -> stream::BoxStream<'static, Result<(Sha256, Bytes)>> {
    let next = |(mut file, whole): (fs_err::File, Sink)| {
        disk::blocking(move || {
            let mut block = Vec::with_capacity(BLOCK_BYTES);
            if (&mut file).take(BLOCK_BYTES as u64).read_to_end(&mut block)? == 0 {
                return Ok(None);
            }
            whole.write(&block)?;
            Ok(Some(((Sha256::of(&block), block.into()), (file, whole))))
        })
    };
    stream::try_unfold((file, whole), next).boxed()
}
