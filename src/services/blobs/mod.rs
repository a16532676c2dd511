//! Named bytes with conditional writes: where staging, claims and pointers live.

mod azure;
#[cfg(test)]
pub(crate) mod conformance;
mod local;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
pub(crate) use azure::{Access, AzureBlobs};
use bytes::Bytes;
pub(crate) use local::LocalBlobs;

use super::Conditional;
use crate::{
    disk::Sink,
    documents::{ETag, Sha256},
    error::Result,
};

/// Shaped for Azure Blob Storage. Reads see the latest write, and every write makes a new ETag.
#[async_trait]
pub(crate) trait BlobStore: Send + Sync {
    /// Names the store, for people and in effect inputs. It holds no credential.
    fn location(&self) -> String;

    async fn head(&self, name: &str) -> Result<Option<BlobInfo>>;

    /// Every blob whose name starts with `prefix`, in name order.
    async fn list(&self, prefix: &str) -> Result<Vec<BlobInfo>>;

    /// A small blob. One over `limit` bytes is refused.
    async fn read(&self, name: &str, limit: u64) -> Result<Option<Blob>>;

    /// Appends the rest of exactly this version to `sink`.
    async fn download(&self, blob: &BlobInfo, sink: &Sink) -> Result<Conditional<()>>;

    /// Writes a small JSON document.
    async fn put(
        &self,
        name: &str,
        bytes: Bytes,
        condition: &Condition,
    ) -> Result<Conditional<ETag>>;

    /// Stale when the blob has changed, and also when it is absent.
    async fn delete(&self, name: &str, etag: &ETag) -> Result<Conditional<()>>;

    /// Changes a blob's labels and leaves its bytes.
    async fn relabel(&self, name: &str, etag: &ETag, labels: &Labels) -> Result<Conditional<()>>;

    /// The blocks that were sent for `name` and not yet committed.
    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>>;

    /// Sends one block, whose id is its digest. Nothing is visible until the commit.
    async fn put_block(&self, name: &str, id: &Sha256, bytes: Bytes) -> Result<()>;

    /// Makes these blocks, in order, the blob's bytes.
    async fn commit_blocks(
        &self,
        name: &str,
        ids: &[Sha256],
        labels: &Labels,
        condition: &Condition,
    ) -> Result<Conditional<ETag>>;
}

/// There is no unconditional write.
#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Absent,
    Unchanged(ETag),
}

impl Condition {
    /// That the blob is still as it was seen.
    pub(crate) fn as_seen(etag: Option<&ETag>) -> Self {
        etag.cloned().map_or(Self::Absent, Self::Unchanged)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blob {
    pub(crate) bytes: Vec<u8>,
    pub(crate) etag: ETag,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BlobInfo {
    pub(crate) name: String,
    pub(crate) etag: ETag,
    pub(crate) size: u64,
    pub(crate) labels: Labels,
    pub(crate) is_block_blob: bool,
    /// Azure always says. Azurite does not for a blob that was made of blocks, nor does a folder.
    pub(crate) is_encrypted: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Labels {
    pub(crate) content_type: String,
    pub(crate) metadata: BTreeMap<String, String>,
}

const JSON: &str = "application/json";
