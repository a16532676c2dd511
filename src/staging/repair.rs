//! Mends the labels of blobs that some other tool staged, with no new upload.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Pins, Staging, StagingError};
use crate::{
    documents::{ETag, claim::State},
    effects::{Effect, Made},
    error::{Context, Gate, Result},
    services::{
        Conditional,
        blobs::{BlobStore, Labels},
    },
};

impl Staging<'_> {
    /// Gives the blobs that it mended. Only bytes that match the pins are relabelled.
    pub(crate) async fn repair(&self, pins: &Pins) -> Result<Vec<String>> {
        let slots = self.slots(pins);
        let blobs = self.inventory(&slots).await.gate(Gate::Staging)?;
        let wrong: Vec<_> =
            slots.iter().zip(blobs).filter(|(slot, blob)| slot.labels != blob.labels).collect();
        for (slot, blob) in &wrong {
            // A new label makes a new ETag, which a sealed receipt would no longer name.
            self.require_claim_in(&[State::Claimed, State::Abandoned]).await?;
            self.read(blob, slot.pin, None).await.gate(Gate::Staging)?;
        }
        for (slot, blob) in &wrong {
            let input = RelabelInput {
                store: self.blobs.location(),
                name: blob.name.clone(),
                labels: slot.labels.clone(),
            };
            self.job()
                .ensure("repair", &Relabel { blobs: self.blobs, etag: &blob.etag }, &input)
                .await?;
        }
        Ok(wrong.into_iter().map(|(_, blob)| blob.name).collect())
    }
}

struct Relabel<'a> {
    blobs: &'a dyn BlobStore,
    /// The version whose bytes were checked.
    etag: &'a ETag,
}

#[derive(Serialize, Deserialize)]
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
        Ok(self
            .blobs
            .head(&input.name)
            .await?
            .filter(|blob| blob.labels == input.labels)
            .map(|_| Made {}))
    }

    async fn perform(&self, input: &RelabelInput) -> Result<Made> {
        match self.blobs.relabel(&input.name, self.etag, &input.labels).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => {
                Ok(self.lookup(input).await?.ok_or(StagingError::Changed(input.name.clone()))?)
            }
        }
    }

    fn describe(&self, input: &RelabelInput) -> String {
        format!("relabelled {}", input.name)
    }
}
