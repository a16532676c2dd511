//! The half of G11 that needs no key: a release is locked, and its assets have the proved digests.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Destination, TransactionError};
use crate::{
    documents::{AssetName, Contents, Measure, Repository, Tag},
    error::{Context, Result},
    services::{Asset, Release, Retry, TagRef},
    system::{Sink, disk},
    verify::bundle::DOCUMENT_LIMIT,
};

/// An immutable release, whose tag and digests are those that its destination has proved.
#[derive(Clone)]
pub(crate) struct LockedRelease {
    pub(crate) release: Release,
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) tagged: TagRef,
    pub(crate) contents: Contents,
    /// Nothing from a destination that makes none.
    pub(crate) attestation: Option<Vec<u8>>,
    /// Leads an offline reader to the root under which the attestation was checked.
    pub(crate) root_proof: Option<Arc<[u8]>>,
    pub(crate) assets: BTreeMap<AssetName, Asset>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) destination: &'a dyn Destination,
    pub(crate) retry: &'a Retry,
}

impl Reader<'_> {
    pub(crate) const DOWNLOADS_IN_FLIGHT: usize = 4;

    pub(crate) async fn find(&self, repository: &Repository, tag: &Tag) -> Result<Release> {
        self.destination.find(repository, tag).await?.ok_or_else(|| missing(repository, tag))
    }

    /// As [`Self::find`], for a release that is said to be public, and so may only be slow to show.
    pub(crate) async fn expect(&self, repository: &Repository, tag: &Tag) -> Result<Release> {
        let read = || self.destination.find(repository, tag);
        let found = self.retry.briefly().until_visible(&format!("the release {tag}"), read).await?;
        found.ok_or_else(|| missing(repository, tag))
    }

    pub(crate) async fn assets(
        &self,
        repository: &Repository,
        release: &Release,
    ) -> Result<Vec<Asset>> {
        match self.destination.assets(repository, release).await? {
            Some(assets) => Ok(assets),
            None => Err(TransactionError::ReleaseDeleted(release.tag.parse()?, "a new tag").into()),
        }
    }

    /// The tag of a public release.
    pub(crate) async fn tagged(&self, repository: &Repository, tag: &Tag) -> Result<TagRef> {
        let what = format!("the tag {tag}");
        let tagged =
            self.retry.until_visible(&what, || self.destination.tag(repository, tag)).await?;
        Ok(tagged.ok_or(TransactionError::NotVisible(what))?)
    }

    /// Downloads and hashes every asset that is not yet in hand. With a `folder`, every asset is
    /// left there.
    pub(crate) async fn hash_assets(
        &self,
        locked: &LockedRelease,
        folder: Option<&Path>,
    ) -> Result<()> {
        let mut large = locked.contents.largest_first();
        large.retain(|(name, _)| locked.contents.document(name).is_none());
        let total = large.iter().map(|(_, measure)| measure.size).sum();
        let meter = self.retry.reporter.meter("reading back", total);
        if let Some(folder) = folder {
            disk::write_documents(folder, &locked.contents)?;
        }
        let hash = async |(name, measure): (&AssetName, Measure)| {
            let file = folder.map(|folder| Sink::file(&folder.join(name.as_str()))).transpose()?;
            let sink = file.unwrap_or_else(Sink::discard);
            self.receive(locked, name, &sink.limited(measure.size).metered(meter.clone())).await
        };
        let downloads = stream::iter(large).map(hash);
        downloads.buffer_unordered(Self::DOWNLOADS_IN_FLIGHT).try_collect().await
    }

    /// Reads those of `names` that the release has into its contents.
    pub(crate) async fn read_documents(
        &self,
        locked: &mut LockedRelease,
        mut names: Vec<AssetName>,
    ) -> Result<()> {
        names.retain(|name| locked.assets.contains_key(name));
        let reads = names.into_iter().map(async |name| {
            let sink = Sink::memory(DOCUMENT_LIMIT);
            self.receive(locked, &name, &sink).await.map(|()| (name, sink.into_bytes()))
        });
        for (name, bytes) in futures::future::try_join_all(Vec::from_iter(reads)).await? {
            locked.contents.add_document(name, bytes);
        }
        Ok(())
    }

    /// Downloads one of the release's assets, and requires its attested digest.
    pub(crate) async fn receive(
        &self,
        locked: &LockedRelease,
        name: &AssetName,
        sink: &Sink,
    ) -> Result<()> {
        self.destination
            .download(&locked.repository, &locked.assets[name], sink)
            .await
            .about(name)?;
        locked.contents.assets[name].require(&sink.measure()).about(name)
    }
}

fn missing(repository: &Repository, tag: &Tag) -> crate::Error {
    TransactionError::NotPublic { repository: repository.clone(), tag: tag.clone() }.into()
}
