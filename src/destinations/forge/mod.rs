//! Publishing at a forge: a host with tags, drafts and attestations, such as GitHub or the embedded
//! host.
//!
//! No write to a forge is conditional, its lists lag, and any number of drafts may share a tag. So a
//! run makes a draft that carries the seal's marker, pins it by its id in the claim, fills it, checks
//! it, and makes that one draft public.

mod drafts;
mod error;
mod proof;
mod publishing;
mod staged;
mod unlocked;
mod uploads;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use error::ForgeError;

use crate::{
    documents::{AssetName, Claim, Commit, Listing, Repository, Tag},
    error::{Context, Gate, Mismatch, Result, same},
    services::{
        Asset, Release, ReleaseHost, Retry, ServiceError, TagRef,
        releases::{Immutability, Shown},
    },
    system::Sink,
    transaction::{
        Abandoned, Attempt, Destination, Limits, LockedRelease, Options, Progress, Publishable,
        Subject, Tagging, Transaction,
    },
};

pub(crate) struct Forge {
    pub(crate) host: Arc<dyn ReleaseHost>,
    pub(crate) retry: Retry,
}

/// The drafts that one release's tag has.
#[derive(Clone, Copy)]
struct Drafts<'a> {
    host: &'a dyn ReleaseHost,
    transaction: &'a Transaction<'a>,
    subject: &'a Subject,
}

/// The draft that an attempt fills and publishes.
struct Draft<'a> {
    drafts: Drafts<'a>,
    attempt: &'a Attempt<'a>,
    id: u64,
}

#[async_trait]
impl Destination for Forge {
    // These are GitHub's, and the embedded host has the same so that a rehearsal there tells the
    // truth. GitHub's documentation and its error text disagree about exactly 2 GiB.
    fn limits(&self) -> Limits {
        Limits { assets: 1000, asset_bytes: (2 << 30) - 1 }
    }

    fn attests(&self) -> bool {
        true
    }

    async fn may_publish(&self, repository: &Repository) -> Result<bool> {
        self.host.can_push(repository).await
    }

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        self.host.tag(repository, tag).await
    }

    async fn find(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        self.host.public_release(repository, tag).await
    }

    async fn list(&self, repository: &Repository) -> Result<Vec<Release>> {
        Ok(self.host.releases(repository).await?.into_iter().filter(|it| !it.draft).collect())
    }

    async fn assets(
        &self,
        repository: &Repository,
        release: &Release,
    ) -> Result<Option<Vec<Asset>>> {
        self.host.assets(repository, release.id).await
    }

    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        self.host.download(repository, asset, sink).await
    }

    async fn prove_lock(
        &self,
        repository: &Repository,
        release: Release,
        listed: Vec<Asset>,
    ) -> Result<LockedRelease> {
        self.require_attested(repository, release, listed).await
    }

    async fn check(&self, kind: &dyn Publishable, options: &Options) -> Result<()> {
        let subject = kind.subject();
        if !options.dry_run {
            require_push_access(&*self.host, &subject.repository).await?;
        }
        self.check_setting_and_tag(subject, kind.target(), options).await?;
        self.require_attestations(&subject.repository).await
    }

    // The pinned draft is asked for by its id, since it can be public before its tag finds it.
    async fn progress(&self, subject: &Subject, claim: Option<&Claim>) -> Result<Progress> {
        let pinned = match claim.and_then(|claim| claim.draft_id) {
            Some(id) => self.host.release(&subject.repository, id).await?,
            None => None,
        };
        let is_pending = pinned.is_some() && claim.is_some_and(|claim| !claim.tag_spent);
        let public = match pinned.filter(|release| !release.draft) {
            Some(release) => Some(release),
            None => self.find(&subject.repository, &subject.tag).await?,
        };
        Ok(public.map_or(
            if is_pending { Progress::Private } else { Progress::Absent },
            Progress::Public,
        ))
    }

    async fn converge(&self, attempt: &Attempt<'_>) -> Result<Release> {
        let Attempt { subject, sealed, options, .. } = attempt;
        let draft = self.fill_draft(attempt).await?;
        attempt.wait_until_publishable().await?;
        // As late as can be: a new tag may start a workflow, which would be a second writer.
        draft.ensure_tag().await?;
        let checked = draft.check().await.or_hint(subject.abandon_hint()).gate(Gate::Draft)?;
        self.check_setting_and_tag(subject, &sealed.listing.target, options)
            .await
            .gate(Gate::Draft)?;
        if attempt.begin_publishing().await? { draft.publish().await } else { Ok(checked) }
    }

    async fn keep_if_locked(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        release: Release,
    ) -> Result<Option<Release>> {
        // The wait is short, since the host refuses to take back what it has locked after all.
        let patience = self.retry.briefly().briefly();
        match self.locked_within(&patience, &subject.repository, &release).await? {
            Some(locked) => Ok(Some(locked)),
            None => self.drafts(transaction, subject).take_back(release).await,
        }
    }

    async fn tidy(
        &self,
        transaction: &Transaction<'_>,
        subject: &Subject,
        public: u64,
    ) -> Result<Vec<AssetName>> {
        self.drafts(transaction, subject).delete_leftovers(public).await.map(|()| Vec::new())
    }

    async fn abandon(&self, transaction: &Transaction<'_>, subject: &Subject) -> Result<Abandoned> {
        self.drafts(transaction, subject).abandon().await
    }
}

impl Forge {
    fn drafts<'a>(&'a self, transaction: &'a Transaction<'a>, subject: &'a Subject) -> Drafts<'a> {
        Drafts { host: &*self.host, transaction, subject }
    }

    /// Leaves the attempt with one draft, which holds every sealed asset.
    async fn fill_draft<'a>(&'a self, attempt: &'a Attempt<'a>) -> Result<Draft<'a>> {
        let drafts = self.drafts(attempt.transaction, attempt.subject);
        let draft = Draft { drafts, attempt, id: drafts.pin(attempt).await? };
        draft.delete_strays().await?;
        draft.upload_missing().await.map(|()| draft)
    }

    /// Requires that G11 will have an attestation to read.
    pub(crate) async fn require_attestations(&self, repository: &Repository) -> Result<()> {
        match self.host.attests(repository).await? {
            true => Ok(()),
            false => Err(ForgeError::NoAttestations(self.host.location()).into()),
        }
    }

    /// Requires that releases are immutable, and that the tag is absent or at `target`.
    async fn check_setting_and_tag(
        &self,
        subject: &Subject,
        target: &Commit,
        options: &Options,
    ) -> Result<()> {
        let Subject { repository, tag, .. } = subject;
        match self.host.immutability(repository).await {
            Ok(Immutability::Enabled) => {}
            Ok(Immutability::Disabled) => {
                return Err(ForgeError::Mutable(repository.clone()).into());
            }
            Err(error) if options.assume_immutable && ServiceError::is_denial(&error) => {}
            Err(error) => return Err(error),
        }
        let found = match (self.host.tag(repository, tag).await?, subject.tagging) {
            (None, _) => return Ok(()),
            (Some(found), Tagging::Direct) => found.object,
            (Some(found), Tagging::Followed) => found.commit,
        };
        same(format_args!("the commit of the tag {tag}"), target, &found)
            .or_hint("lexops never moves a tag; delete it if it is a mistake")
    }
}

impl<'a> Drafts<'a> {
    fn shown(&self, listing: &'a Listing) -> Shown<'a> {
        Shown {
            tag: &self.subject.tag,
            listing,
            needs_target: self.subject.tagging == Tagging::Direct,
        }
    }

    /// Requires that a draft shows the listing's target, if its readers rely on that.
    fn check_target(&self, listing: &Listing, draft: &Release) -> Result<(), Mismatch> {
        match self.subject.tagging {
            Tagging::Direct => same("the target", listing.shown_target(), &draft.target),
            Tagging::Followed => Ok(()),
        }
    }

    /// The release with this id, if it is public.
    async fn public(&self, id: u64) -> Result<Option<Release>> {
        Ok(self.host.release(&self.subject.repository, id).await?.filter(|release| !release.draft))
    }
}

/// Without push access drafts are invisible, and so would look absent.
async fn require_push_access(host: &dyn ReleaseHost, repository: &Repository) -> Result<()> {
    match host.can_push(repository).await? {
        true => Ok(()),
        false => Err(ForgeError::NoPushAccess(repository.clone()).into()),
    }
}
