//! Puts the retry policy above a back end: what is safe to repeat blindly is repeated here, and
//! every other write goes through once.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    Conditional,
    blobs::{Blob, BlobInfo, BlobStore, Condition, Labels},
    releases::{Asset, Immutability, Publication, Release, ReleaseHost, Shown, TagRef, Upload},
    retry::Retry,
    signer::{KeyInfo, Signer},
};
use crate::{
    disk::Sink,
    documents::{Commit, ETag, Repository, Sha256, Signature, Tag},
    error::Result,
    progress::Meter,
    verify::attestation::Authority,
};

pub(crate) struct Retrying<T> {
    pub(crate) inner: T,
    pub(crate) retry: Retry,
}

#[async_trait]
impl<T: BlobStore> BlobStore for Retrying<T> {
    fn location(&self) -> String {
        self.inner.location()
    }

    async fn head(&self, name: &str) -> Result<Option<BlobInfo>> {
        self.retry.run(|| self.inner.head(name)).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<BlobInfo>> {
        self.retry.run(|| self.inner.list(prefix)).await
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Blob>> {
        self.retry.run(|| self.inner.read(name, limit)).await
    }

    async fn download(&self, blob: &BlobInfo, sink: &Sink) -> Result<Conditional<()>> {
        self.retry.resume(sink, || self.inner.download(blob, sink)).await
    }

    async fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Result<Conditional<ETag>> {
        self.inner.put(name, bytes, when).await
    }

    async fn delete(&self, name: &str, etag: &ETag) -> Result<Conditional<()>> {
        self.inner.delete(name, etag).await
    }

    async fn relabel(&self, name: &str, etag: &ETag, labels: &Labels) -> Result<Conditional<()>> {
        self.inner.relabel(name, etag, labels).await
    }

    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>> {
        self.retry.run(|| self.inner.pending_blocks(name)).await
    }

    // A block is invisible, and is named by its content.
    async fn put_block(&self, name: &str, id: &Sha256, bytes: Bytes) -> Result<()> {
        self.retry.run(|| self.inner.put_block(name, id, bytes.clone())).await
    }

    async fn commit_blocks(
        &self,
        name: &str,
        ids: &[Sha256],
        labels: &Labels,
        condition: &Condition,
    ) -> Result<Conditional<ETag>> {
        self.inner.commit_blocks(name, ids, labels, condition).await
    }
}

#[async_trait]
impl<T: ReleaseHost> ReleaseHost for Retrying<T> {
    fn location(&self) -> String {
        self.inner.location()
    }

    async fn immutability(&self, repository: &Repository) -> Result<Immutability> {
        self.retry.run(|| self.inner.immutability(repository)).await
    }

    async fn can_push(&self, repository: &Repository) -> Result<bool> {
        self.retry.run(|| self.inner.can_push(repository)).await
    }

    async fn repository_id(&self, repository: &Repository) -> Result<Option<u64>> {
        self.retry.run(|| self.inner.repository_id(repository)).await
    }

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        self.retry.run(|| self.inner.tag(repository, tag)).await
    }

    async fn create_tag(
        &self,
        repository: &Repository,
        tag: &Tag,
        commit: &Commit,
    ) -> Result<Conditional<()>> {
        self.inner.create_tag(repository, tag, commit).await
    }

    async fn releases(&self, repository: &Repository) -> Result<Vec<Release>> {
        self.retry.run(|| self.inner.releases(repository)).await
    }

    async fn release(&self, repository: &Repository, id: u64) -> Result<Option<Release>> {
        self.retry.run(|| self.inner.release(repository, id)).await
    }

    async fn public_release(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        self.retry.run(|| self.inner.public_release(repository, tag)).await
    }

    async fn latest(&self, repository: &Repository) -> Result<Option<Release>> {
        self.retry.run(|| self.inner.latest(repository)).await
    }

    async fn make_latest(&self, repository: &Repository, id: u64) -> Result<()> {
        self.inner.make_latest(repository, id).await
    }

    async fn create_draft(&self, repository: &Repository, shown: Shown<'_>) -> Result<Release> {
        self.inner.create_draft(repository, shown).await
    }

    async fn publish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Publication> {
        self.inner.publish(repository, id, shown).await
    }

    async fn unpublish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Conditional<()>> {
        self.inner.unpublish(repository, id, shown).await
    }

    async fn delete_release(&self, repository: &Repository, id: u64) -> Result<()> {
        self.inner.delete_release(repository, id).await
    }

    async fn assets(&self, repository: &Repository, release: u64) -> Result<Option<Vec<Asset>>> {
        self.retry.run(|| self.inner.assets(repository, release)).await
    }

    async fn upload(
        &self,
        repository: &Repository,
        release: u64,
        upload: &Upload,
        meter: &Meter,
    ) -> Result<Conditional<Asset>> {
        self.inner.upload(repository, release, upload, meter).await
    }

    async fn delete_asset(&self, repository: &Repository, id: u64) -> Result<Conditional<()>> {
        self.inner.delete_asset(repository, id).await
    }

    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        self.retry.resume(sink, || self.inner.download(repository, asset, sink)).await
    }

    async fn attests(&self, repository: &Repository) -> Result<bool> {
        self.retry.run(|| self.inner.attests(repository)).await
    }

    async fn attestations(
        &self,
        repository: &Repository,
        tag: &Tag,
        tag_object: &Commit,
    ) -> Result<Vec<Vec<u8>>> {
        self.retry.run(|| self.inner.attestations(repository, tag, tag_object)).await
    }

    async fn authority(&self) -> Result<Authority> {
        self.inner.authority().await
    }
}

#[async_trait]
impl<T: Signer> Signer for Retrying<T> {
    async fn describe(&self) -> Result<KeyInfo> {
        self.retry.run(|| self.inner.describe()).await
    }

    // A signature that nobody received changes nothing.
    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        self.retry.run(|| self.inner.sign(digest)).await
    }
}
