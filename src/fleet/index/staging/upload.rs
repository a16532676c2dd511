//! What a builder writes to staging: the pair, and its labels.

use std::path::Path;

use async_trait::async_trait;

use super::{Pin, Pins, Slot, StagingArea};
use crate::{
    documents::{Measure, StagedPair, claim::State},
    error::{Context, Gate, Result},
    services::Body,
    transaction::staging::{Outgoing, Replace},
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
        let (pins, mut outgoing) = (Pins { index, vectors }, Vec::new());
        for (Slot { blob, labels, .. }, (path, measure)) in self.slots(&pins).into_iter().zip(files)
        {
            let (shown, body) = (path.display().to_string(), Body::file(path.to_owned()));
            self.transaction.destination.limits().check_size(&shown, measure.size)?;
            outgoing.push(Outgoing { name: blob, shown, body, measure, labels });
        }
        self.stager().upload(&outgoing, replace.then_some(self), 1).await?;
        self.describe(&pins).await
    }

    /// Mends the labels of blobs that some other tool staged, with no new upload. Gives the blobs
    /// that it mended. Only bytes that match the pins are relabelled.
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
            self.stager().relabel(blob, &slot.labels).await?;
        }
        Ok(wrong.into_iter().map(|(_, blob)| blob.name).collect())
    }
}

#[async_trait]
impl Replace for StagingArea<'_> {
    async fn require_unused(&self) -> Result<()> {
        self.require_claim_in(&[State::Abandoned]).await
    }
}
