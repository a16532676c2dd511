//! Uploads in blocks that are named by their digests, so that a cut upload resumes from any machine.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;

use super::{Labels, Pending, Sent};
use crate::{
    documents::Sha256,
    error::Result,
    services::{Body, Retry},
    system::{Meter, Sink},
};

/// A cut line loses at most this much for each block in flight.
const BLOCK_BYTES: u64 = 4 << 20;
const BLOCKS_IN_FLIGHT: usize = 4;

#[async_trait]
pub(super) trait Blocks: Sync {
    /// The blocks that were sent for `name` and not yet committed.
    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>>;

    /// Sends one block. It is invisible and named by its content, so a repeat is harmless.
    async fn put_block(&self, name: &str, id: &Sha256, bytes: Bytes) -> Result<()>;

    async fn send_blocks(
        &self,
        name: &str,
        (body, labels): (&Body, &Labels),
        retry: &Retry,
        meter: &Meter,
    ) -> Result<Sent> {
        let (pending, whole) = (&retry.run(|| self.pending_blocks(name)).await?, Sink::discard());
        let send = |(id, bytes): (Sha256, Bytes)| async move {
            if !pending.contains(&id) {
                retry.run(|| self.put_block(name, &id, bytes.clone())).await?;
            }
            meter.advance(bytes.len() as u64);
            Ok(id)
        };
        let sent = body.pieces(BLOCK_BYTES, whole.clone())?.map_ok(send);
        let parts = sent.try_buffered(BLOCKS_IN_FLIGHT).try_collect().await?;
        Ok(Sent {
            measure: whole.measure(),
            labels: labels.clone(),
            pending: Pending::Blocks(parts),
        })
    }
}
