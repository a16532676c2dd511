//! Mends the labels of blobs that some other tool staged, with no new upload.

use async_trait::async_trait;
use serde::Serialize;

use super::{Pins, StagingArea, StagingError};
use crate::{
    documents::claim::State,
    effects::{Effect, Made},
    error::{Context, Gate, Result},
    services::{Conditional, Labels, Staging, Version},
};

impl StagingArea<'_> {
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
                store: self.store.location(),
                name: blob.name.clone(),
                labels: slot.labels.clone(),
            };
            self.job()
                .ensure("repair", &Relabel { store: self.store, seen: &blob.version }, &input)
                .await?;
        }
        Ok(wrong.into_iter().map(|(_, blob)| blob.name).collect())
    }
}

struct Relabel<'a> {
    store: &'a dyn Staging,
    /// The version whose bytes were checked.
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
                Ok(self.lookup(input).await?.ok_or(StagingError::Changed(input.name.clone()))?)
            }
        }
    }

    fn describe(&self, input: &RelabelInput) -> String {
        format!("relabelled {}", input.name)
    }
}
