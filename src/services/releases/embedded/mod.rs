//! The embedded release host: a SQLite catalog, and a folder of assets for each release.
//!
//! Publishing locks a release, spends its tag for good, and signs a statement of its assets with
//! a key that belongs to the store.

mod shelf;

use std::path::PathBuf;

use async_trait::async_trait;
use rusqlite::Connection;
use shelf::{MIGRATIONS, Shelf};

use super::{Asset, Immutability, Publication, Release, ReleaseHost, Shown, TagRef, Upload};
use crate::{
    documents::{Commit, Repository, Tag},
    error::Result,
    services::{Conditional, EMBEDDED, database::Database, signer, store_home::ExpectedStore},
    system::{Access, Meter, Sink, disk},
    verify::Authority,
};

#[derive(Clone)]
pub(crate) struct EmbeddedReleases {
    root: PathBuf,
    catalog: Database,
}

impl EmbeddedReleases {
    pub(crate) fn new(root: PathBuf, expected: Option<ExpectedStore>) -> Self {
        Self {
            catalog: Database::new(root.join("catalog.sqlite"), MIGRATIONS, Access::Anyone)
                .expecting(expected),
            root,
        }
    }

    fn key_path(&self) -> PathBuf {
        self.root.join("host-key.pem")
    }

    async fn with<T: Send + 'static>(
        &self,
        repository: &Repository,
        work: impl FnOnce(&Shelf) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, repository) = (self.clone(), repository.clone());
        disk::blocking(move || work(&Shelf::open(store, repository)?)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        repository: &Repository,
        work: impl FnOnce(&Shelf, &Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(repository, |shelf| shelf.store.catalog.read(|db| work(shelf, db))).await
    }

    async fn write<T: Send + 'static>(
        &self,
        repository: &Repository,
        work: impl FnOnce(&Shelf, &Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(repository, |shelf| shelf.store.catalog.write(|db| work(shelf, db))).await
    }
}

#[async_trait]
impl ReleaseHost for EmbeddedReleases {
    fn location(&self) -> String {
        EMBEDDED.to_owned()
    }

    async fn immutability(&self, repository: &Repository) -> Result<Immutability> {
        let locks = self.read(repository, |shelf, db| shelf.locks_releases(db)).await?;
        Ok(if locks { Immutability::Enabled } else { Immutability::Disabled })
    }

    async fn can_push(&self, _: &Repository) -> Result<bool> {
        Ok(true)
    }

    async fn repository_id(&self, _: &Repository) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        let tag = tag.clone();
        let commit = self.read(repository, move |shelf, db| shelf.tag(db, &tag)).await?;
        Ok(commit.map(|commit| TagRef { object: commit.clone(), commit }))
    }

    async fn create_tag(
        &self,
        repository: &Repository,
        tag: &Tag,
        commit: &Commit,
    ) -> Result<Conditional<()>> {
        let (tag, commit) = (tag.clone(), commit.clone());
        let created =
            self.write(repository, move |shelf, db| shelf.create_tag(db, &tag, &commit)).await?;
        Ok(if created { Conditional::Done(()) } else { Conditional::Stale })
    }

    async fn releases(&self, repository: &Repository) -> Result<Vec<Release>> {
        self.read(repository, |shelf, db| shelf.all(db)).await
    }

    async fn drafts(&self, repository: &Repository) -> Result<Vec<Release>> {
        self.read(repository, |shelf, db| shelf.drafts(db)).await
    }

    async fn release(&self, repository: &Repository, id: u64) -> Result<Option<Release>> {
        self.read(repository, move |shelf, db| shelf.release(db, id)).await
    }

    async fn public_release(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        let tag = tag.clone();
        self.read(repository, move |shelf, db| shelf.public_release(db, &tag)).await
    }

    async fn latest(&self, _: &Repository) -> Result<Option<Release>> {
        Ok(None)
    }

    async fn make_latest(&self, _: &Repository, _: u64) -> Result<()> {
        Ok(())
    }

    async fn create_draft(&self, repository: &Repository, shown: Shown<'_>) -> Result<Release> {
        let (tag, listing) = (shown.tag.clone(), shown.listing.clone());
        self.write(repository, move |shelf, db| shelf.create_draft(db, &tag, &listing)).await
    }

    async fn publish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Publication> {
        let (tag, listing) = (shown.tag.clone(), shown.listing.clone());
        self.write(repository, move |shelf, db| shelf.publish(db, id, &tag, &listing)).await
    }

    async fn unpublish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Conditional<()>> {
        let notes = shown.listing.notes.clone();
        self.write(repository, move |shelf, db| shelf.unpublish(db, id, &notes)).await
    }

    async fn delete_release(&self, repository: &Repository, id: u64) -> Result<()> {
        self.with(repository, move |shelf| shelf.delete_release(id)).await
    }

    async fn assets(&self, repository: &Repository, release: u64) -> Result<Option<Vec<Asset>>> {
        self.read(repository, move |shelf, db| shelf.assets(db, release)).await
    }

    async fn upload(
        &self,
        repository: &Repository,
        release: u64,
        upload: &Upload,
        meter: &Meter,
    ) -> Result<Conditional<Asset>> {
        let (upload, meter) = (upload.clone(), meter.clone());
        self.with(repository, move |shelf| shelf.upload(release, &upload, meter)).await
    }

    async fn delete_asset(&self, repository: &Repository, id: u64) -> Result<Conditional<()>> {
        self.write(repository, move |shelf, db| shelf.delete_asset(db, id)).await
    }

    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        let (asset, sink) = (asset.clone(), sink.clone());
        self.with(repository, move |shelf| shelf.download(&asset, &sink)).await
    }

    async fn attests(&self, _: &Repository) -> Result<bool> {
        Ok(true)
    }

    async fn attestations(
        &self,
        repository: &Repository,
        tag: &Tag,
        tag_object: &Commit,
    ) -> Result<Vec<Vec<u8>>> {
        let (tag, target) = (tag.clone(), tag_object.clone());
        self.read(repository, move |shelf, db| shelf.attestations(db, &tag, &target)).await
    }

    async fn authority(&self) -> Result<Authority> {
        Ok(Authority::Embedded(signer::read_key_file(&self.key_path())?.public_key()))
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn conforms() {
        let folder = tempfile::tempdir().unwrap();
        let host = super::EmbeddedReleases::new(folder.path().join("releases"), None);
        super::super::conformance::Suite::on(&host).run().await;
    }
}
