//! Puts the retry policy above a back end: what is safe to repeat blindly is repeated here, and
//! every other write goes through once.

use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    Conditional,
    releases::{Asset, Immutability, Publication, Release, ReleaseHost, Shown, TagRef, Upload},
    retry::Retry,
    signer::{KeyInfo, Signer},
    store::{Labels, Record, Records, Sent, StagedFile, Staging, Version},
};
use crate::{
    documents::{Commit, Repository, Sha256, Signature, Tag},
    error::Result,
    system::{disk::Sink, progress::Meter},
    verify::attestation::Authority,
};

pub(crate) struct Retrying<T> {
    pub(crate) inner: T,
    pub(crate) retry: Retry,
}

#[async_trait]
impl<T: Records> Records for Retrying<T> {
    fn location(&self) -> String {
        self.inner.location()
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        self.retry.run(|| self.inner.names(prefix)).await
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        self.retry.run(|| self.inner.read(name, limit)).await
    }

    async fn version(&self, name: &str) -> Result<Option<Version>> {
        self.retry.run(|| self.inner.version(name)).await
    }

    async fn swap(
        &self,
        name: &str,
        seen: Option<&Version>,
        bytes: Bytes,
    ) -> Result<Conditional<Version>> {
        self.inner.swap(name, seen, bytes).await
    }
}

#[async_trait]
impl<T: Staging> Staging for Retrying<T> {
    fn location(&self) -> String {
        self.inner.location()
    }

    async fn head(&self, name: &str) -> Result<Option<StagedFile>> {
        self.retry.run(|| self.inner.head(name)).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<StagedFile>> {
        self.retry.run(|| self.inner.list(prefix)).await
    }

    async fn download(&self, file: &StagedFile, sink: &Sink) -> Result<Conditional<()>> {
        self.retry.resume(sink, || self.inner.download(file, sink)).await
    }

    async fn send(&self, name: &str, file: &Path, retry: &Retry, meter: &Meter) -> Result<Sent> {
        self.inner.send(name, file, retry, meter).await
    }

    async fn commit(
        &self,
        name: &str,
        seen: Option<&Version>,
        sent: &Sent,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        self.inner.commit(name, seen, sent, labels).await
    }

    async fn relabel(
        &self,
        name: &str,
        seen: &Version,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        self.inner.relabel(name, seen, labels).await
    }

    async fn delete(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        self.inner.delete(name, seen).await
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
