//! What every kind of release shares: seal once, then converge.
//!
//! A release host has no conditional writes, and signatures and reports differ each time they are
//! made. So the bytes of a release are decided once, by a conditional write to its claim, before
//! the host is touched. Every run after that pushes toward those same bytes.
//!
//! ```text
//! claimed -> sealed -> drafted -> publishing -> (public) -> done
//! |  claim.rs |      converge.rs             | read_back.rs | pointer.rs
//! ```
//!
//! The gates (G1 to G11) and rules (1 to 12) that comments cite are in `docs/publication.md`.

mod abandon;
mod claim;
mod cleanup;
mod converge;
mod drafts;
mod error;
mod locked;
mod pointer;
mod preview;
mod read_back;
mod staged;
mod subject;
mod unlocked;
mod uploads;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub(crate) use abandon::Abandoned;
use async_trait::async_trait;
pub(crate) use claim::{FoundClaim, StoredState, read_claims};
use converge::Goal;
pub(crate) use converge::same_notes;
pub(crate) use error::TransactionError;
pub(crate) use locked::{LockedRelease, Reader};
pub(crate) use pointer::{Advanced, CurrentPointer, Lineage, Mandate, Relation};
pub(crate) use preview::{Movement, Preview};
pub(crate) use read_back::{AttestedRelease, ReadBack, VerifiedRelease};
pub(crate) use subject::Subject;

use crate::{
    documents::{
        AssetName, Commit, Measure, Repository,
        claim::{Contents, Listing},
    },
    effects::{Effects, Job},
    error::{Context, Error, Gate, Result, conflict, same},
    services::{
        ServiceError,
        blobs::BlobStore,
        releases::{Immutability, Release, ReleaseHost},
        retry::Retry,
    },
    shutdown::Shutdown,
    verify::{Keys, VerifyError, bundle::Bundle},
};

/// One kind of release: its own gates, and where its bytes come from.
#[async_trait]
pub(crate) trait Kind: Sync {
    fn subject(&self) -> &Subject;

    /// The commit to tag, unless a sealed bundle says otherwise.
    fn target(&self) -> &Commit;

    /// The cheap gates, which every run that might write must pass. Gives those that it checked.
    async fn admit(&self) -> Result<Vec<Gate>>;

    /// The other gates that precede signing, for a dry run.
    async fn rehearse(&self) -> Result<Preview>;

    /// Runs those gates and signs. This happens at most once for a seal.
    async fn assemble(&self, holder_id: &str) -> Result<Contents>;

    /// G9, which also requires that these are the contents that this run was asked to publish.
    async fn open(&self, contents: &Contents) -> Result<Opened>;

    /// A file with these bytes. A run that took over may have to fetch it first.
    async fn local_copy(&self, name: &AssetName, sealed: &Measure) -> Result<PathBuf>;

    /// The draft that someone has staged, for a kind that makes none of its own.
    fn staged_draft(&self) -> Option<u64> {
        None
    }

    /// Waits until the release may be public, and refuses if it no longer may.
    async fn clear(&self) -> Result<()> {
        Ok(())
    }

    /// Asked just before a release whose listing says `latest` is made public, which may be long
    /// after it was sealed.
    async fn may_be_latest(&self) -> Result<bool> {
        Ok(true)
    }
}

/// A kind whose assets a signed manifest lists, and which a pointer can name.
#[async_trait]
pub(crate) trait SignedKind: Kind {
    /// Whose signatures count.
    fn keys(&self) -> &Keys;

    /// Requires that a bundle is the one that this run was asked to publish.
    async fn compare(&self, bundle: &Bundle) -> Result<()>;

    /// The same for what the host shows of a public release, which is not signed.
    fn compare_listing(&self, _public: &Release) -> Result<()> {
        Ok(())
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing>;
}

/// What follows from contents that have passed G9.
pub(crate) struct Opened {
    pub(crate) listing: Listing,
    /// Nothing for a release that is attested and not signed.
    pub(crate) bundle: Option<Bundle>,
}

impl Opened {
    pub(crate) async fn signed(kind: &dyn SignedKind, contents: &Contents) -> Result<Self> {
        let bundle = Bundle::check(contents, kind.keys()).gate(Gate::Bundle)?;
        kind.compare(&bundle).await?;
        Ok(Self { listing: kind.listing(&bundle)?, bundle: Some(bundle) })
    }
}

#[derive(Clone)]
pub(crate) struct TransactionSettings {
    /// How long a claim lasts between renewals.
    pub(crate) lease: Duration,
    /// What other runs call this one while they wait for it.
    pub(crate) run_name: String,
}

/// What a person has chosen to overrule.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    /// Go on when the immutability setting cannot be read. G11 still decides.
    pub(crate) assume_immutable: bool,
    /// Rule 9: the run of Lex's former scripts whose claim may be replaced.
    pub(crate) take_over: Option<String>,
}

pub(crate) struct Transaction<'a> {
    pub(crate) host: &'a dyn ReleaseHost,
    /// Without a shared store there is no claim and no pointer, and the caller must be the only writer.
    pub(crate) blobs: Option<Arc<dyn BlobStore>>,
    pub(crate) effects: &'a Effects,
    pub(crate) retry: &'a Retry,
    pub(crate) shutdown: &'a Shutdown,
    pub(crate) settings: TransactionSettings,
}

impl Transaction<'_> {
    /// Takes a release from wherever it stands to public and verified.
    pub(crate) async fn publish(
        &self,
        kind: &dyn SignedKind,
        overrides: &Overrides,
    ) -> Result<VerifiedRelease> {
        let verified = self.verify_ours(kind, self.ensure_public(kind, overrides).await?).await?;
        self.delete_leftover_drafts(kind.subject(), verified.release.id).await?;
        Ok(verified)
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { host: self.host, retry: self.retry }
    }

    pub(crate) fn read_back<'a>(&'a self, keys: &'a Keys) -> ReadBack<'a> {
        ReadBack { reader: self.reader(), keys }
    }

    pub(crate) async fn public(&self, subject: &Subject) -> Result<Option<Release>> {
        self.host.public_release(&subject.repository, &subject.tag).await
    }

    /// The public release of this tag, whoever made it. G11 is still to come.
    pub(crate) async fn ensure_public(
        &self,
        kind: &dyn Kind,
        overrides: &Overrides,
    ) -> Result<Release> {
        let subject = kind.subject();
        if let Some(release) = self.public(subject).await?
            && let Some(release) = self.keep_if_locked(kind, release).await?
        {
            return Ok(release);
        }
        let release = match self.make_public(kind, overrides).await {
            Ok(release) => release,
            // Whatever stopped this run, another may have finished the work meanwhile.
            Err(error) => {
                self.finished_elsewhere(subject, &error).await.ok().flatten().ok_or(error)?
            }
        };
        let kept = self.keep_if_locked(kind, release).await?;
        kept.ok_or_else(|| TransactionError::NotLocked(subject.clone())).gate(Gate::Public)
    }

    async fn finished_elsewhere(
        &self,
        subject: &Subject,
        error: &Error,
    ) -> Result<Option<Release>> {
        let pinned = self.current_claim(subject).await.ok().flatten().and_then(|it| it.draft_id);
        let find = || self.already_public(subject, pinned);
        match error.code() {
            // The host may know of a public release that it does not show by its tag yet.
            "PUBLICATION_REJECTED" | "RELEASE_PUBLIC" => {
                self.retry.briefly().until_visible("another public release of the tag", find).await
            }
            _ => find().await,
        }
    }

    async fn make_public(&self, kind: &dyn Kind, overrides: &Overrides) -> Result<Release> {
        self.work_toward(Goal::Public, kind, overrides).await
    }

    /// Stops at a complete draft, unless the release is public already.
    pub(crate) async fn prepare(&self, kind: &dyn Kind, overrides: &Overrides) -> Result<Release> {
        self.work_toward(Goal::Draft, kind, overrides).await
    }

    async fn work_toward(
        &self,
        goal: Goal,
        kind: &dyn Kind,
        overrides: &Overrides,
    ) -> Result<Release> {
        self.require_push_access(kind.subject()).await.gate(Gate::Host)?;
        self.check_host(kind.subject(), kind.target(), overrides).await.gate(Gate::Host)?;
        self.require_attestations(&kind.subject().repository).await.gate(Gate::Host)?;
        kind.admit().await?;
        self.hold(kind.subject(), overrides, async |holding| {
            self.converge(goal, kind, holding, overrides).await
        })
        .await
    }

    /// Rule 3: once a release is public, it takes no claim, staging or signer to finish.
    async fn verify_ours(
        &self,
        kind: &dyn SignedKind,
        release: Release,
    ) -> Result<VerifiedRelease> {
        let subject = kind.subject();
        let taken = || {
            conflict("RELEASE_DIFFERS").hint(
                "a public release never changes; publish these bytes under a new tag or ticket",
            )
        };
        let verified = match self.read_back(kind.keys()).verify(&subject.repository, release).await
        {
            Err(error) if error.code() == VerifyError::NOT_A_RELEASE => Err(error.recast(taken())),
            verified => verified.or_hint(format!(
                "if the fault is in the release, it cannot be mended: delete it at its host, run \
                 `lexops abandon --tag {}`, and publish under a new tag or ticket",
                subject.selector()
            )),
        }?;
        match kind
            .compare(&verified.bundle)
            .await
            .about(format!("{} is already public with other contents", subject.tag))
        {
            Err(error) if error.is_refusal() => Err(error.recast(taken())),
            compared => compared.and(kind.compare_listing(&verified.release)).map(|()| verified),
        }
    }

    /// Requires that G11 will have an attestation to read (G1).
    pub(crate) async fn require_attestations(&self, repository: &Repository) -> Result<()> {
        match self.host.attests(repository).await? {
            true => Ok(()),
            false => Err(TransactionError::NoAttestations(self.host.location()).into()),
        }
    }

    /// Requires that releases are immutable, and that the tag is absent or at `target` (G1).
    async fn check_host(
        &self,
        subject: &Subject,
        target: &Commit,
        overrides: &Overrides,
    ) -> Result<()> {
        match self.host.immutability(&subject.repository).await {
            Ok(Immutability::Enabled) => {}
            Ok(Immutability::Disabled) => {
                return Err(TransactionError::Mutable(subject.repository.clone()).into());
            }
            Err(error) if overrides.assume_immutable && ServiceError::is_denial(&error) => {}
            Err(error) => return Err(error),
        }
        let Some(found) = self.host.tag(&subject.repository, &subject.tag).await? else {
            return Ok(());
        };
        let found = if subject.needs_lightweight_tag { found.object } else { found.commit };
        same(format_args!("the commit of the tag {}", subject.tag), target, &found)
            .or_hint("lexops never moves a tag; delete it if it is a mistake")
    }

    pub(crate) fn job(&self, subject: &Subject) -> Job<'_> {
        self.effects.job(subject.workflow_id.clone())
    }

    fn store(&self) -> Result<&dyn BlobStore> {
        Ok(self.blobs.as_deref().ok_or(TransactionError::NoStore)?)
    }
}
