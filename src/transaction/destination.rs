//! What the transaction asks of a place where releases become public.

use async_trait::async_trait;

use super::{
    Abandoned, Attempt, LockedRelease, Options, Publishable, Subject, Transaction, TransactionError,
};
use crate::{
    documents::{AssetName, Claim, Repository, Tag},
    error::{Mismatch, Result},
    services::{Asset, Release, TagRef},
    system::Sink,
};

/// Every write goes through the ledger, and must be safe to cut short and to repeat.
#[async_trait]
pub(crate) trait Destination: Send + Sync {
    fn limits(&self) -> Limits;

    /// Whether its proof of a lock is an attestation, which a reader can keep and check offline.
    fn attests(&self) -> bool;

    /// False if this login is known to lack the right to publish in the repository.
    async fn may_publish(&self, repository: &Repository) -> Result<bool>;

    /// What a tag holds, whether or not it has a release.
    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>>;

    /// The public release of a tag.
    async fn find(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>>;

    /// Every public release, in no particular order.
    async fn list(&self, repository: &Repository) -> Result<Vec<Release>>;

    /// The assets of a release. Nothing if it has been deleted.
    async fn assets(
        &self,
        repository: &Repository,
        release: &Release,
    ) -> Result<Option<Vec<Asset>>>;

    /// Appends the rest of an asset to `sink`.
    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()>;

    /// Requires the destination's own proof that a release has exactly the `listed` assets, and
    /// can no longer change (G11).
    async fn prove_lock(
        &self,
        repository: &Repository,
        release: Release,
        listed: Vec<Asset>,
    ) -> Result<LockedRelease>;

    /// The assets whose names now give other bytes than the locked ones, or none. A reader who goes by
    /// name, as through a mirror, cannot get those.
    async fn altered(&self, _release: &LockedRelease) -> Result<Vec<AssetName>> {
        Ok(Vec::new())
    }

    /// Requires that the release could be published here, locked and proved (G1).
    async fn check(&self, kind: &dyn Publishable, options: &Options) -> Result<()>;

    /// How far a release has got. Its claim may lead to a release that the tag does not show yet.
    async fn progress(&self, subject: &Subject, claim: Option<&Claim>) -> Result<Progress>;

    /// Uploads what is missing of the sealed bytes, in private, and checks all of them (G10). Then,
    /// if [`Attempt::begin_publishing`] agrees, it makes them public.
    async fn converge(&self, attempt: &Attempt<'_>) -> Result<Release>;

    /// Gives a public release back, unless a run has just published it and it turns out not to be locked. That
    /// one is made private again (rule 12).
    async fn keep_if_locked(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        release: Release,
    ) -> Result<Option<Release>>;

    /// Deletes or undoes what other attempts have left, now that the subject has this public release.
    /// Gives the [altered](Self::altered) assets that it has put back.
    async fn tidy(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        public: u64,
    ) -> Result<Vec<AssetName>>;

    /// Calls [`Transaction::stop_runs`], and only then deletes what the attempt has uploaded.
    async fn abandon(&self, transaction: &Transaction<'_>, subject: &Subject) -> Result<Abandoned>;

    /// Is called when a run has failed, and finds this claim abandoned.
    async fn after_abandonment(&self, _: &Transaction<'_>, _: &Subject, _: &Claim) -> Result<()> {
        Ok(())
    }
}

pub(crate) enum Progress {
    /// No request that has been sent could make it public.
    Absent,
    /// It is private, and a request to publish it could still take effect.
    Private,
    Public(Release),
}

impl Progress {
    pub(super) fn public(self) -> Option<Release> {
        if let Self::Public(release) = self { Some(release) } else { None }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The most assets that a release may have.
    pub(crate) assets: usize,
    /// The most bytes that an asset may have. It must have at least one.
    pub(crate) asset_bytes: u64,
}

impl Limits {
    pub(crate) fn check_size(self, name: impl ToString, size: u64) -> Result<()> {
        if (1..=self.asset_bytes).contains(&size) {
            return Ok(());
        }
        Err(TransactionError::Size { name: name.to_string(), size, most: self.asset_bytes }.into())
    }

    pub(super) fn check_count(self, count: usize) -> Result<(), Mismatch> {
        match count <= self.assets {
            true => Ok(()),
            false => Err(Mismatch::new(
                "the number of assets",
                format!("at most {}", self.assets),
                count,
            )),
        }
    }
}
