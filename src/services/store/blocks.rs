//! Uploads in blocks that are named by their digests, so that a cut upload resumes from any machine.

use std::{collections::BTreeSet, io::Read};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::Sent;
use crate::{
    documents::Sha256,
    error::Result,
    services::{Body, Retry},
    system::{Meter, Sink, disk},
};

/// A cut line loses at most this much for each block in flight.
const BLOCK_BYTES: usize = 4 << 20;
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
        body: &Body,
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
        let sent = read_blocks(body.open()?, whole.clone()).map_ok(send);
        let parts = sent.try_buffered(BLOCKS_IN_FLIGHT).try_collect().await?;
        Ok(Sent { measure: whole.measure(), parts })
    }
}

/// The file's blocks with their digests. Each also passes through `whole`.
fn read_blocks(
    file: Box<dyn Read + Send>,
    whole: Sink,
) -> stream::BoxStream<'static, Result<(Sha256, Bytes)>> {
    let next = |(mut file, whole): (Box<dyn Read + Send>, Sink)| {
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
