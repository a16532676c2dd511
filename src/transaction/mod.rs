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
//! The gates (G1 to G11) and rules (1 to 11) that comments cite are in `docs/publication.md`.

mod abandon;
mod claim;
mod cleanup;
mod converge;
mod drafts;
mod error;
mod locked;
mod pointer;
mod read_back;
mod staged;
mod uploads;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub(crate) use abandon::Abandoned;
use async_trait::async_trait;
pub(crate) use claim::read_claims;
use converge::Goal;
pub(crate) use error::TransactionError;
pub(crate) use locked::{LockedRelease, Reader};
pub(crate) use pointer::{Advanced, CurrentPointer, Lineage, Mandate, Relation};
pub(crate) use read_back::{AttestedRelease, ReadBack, VerifiedRelease};

use crate::{
    documents::{
        AssetName, Commit, Measure, Repository, Tag,
        claim::{self as claims, Contents, Listing},
        dataset_layout,
        index_layout::IndexId,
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
    verify::{
        Keys,
        bundle::{Bundle, Detail},
    },
};

/// One kind of release: its own gates, and where its bytes come from.
#[async_trait]
pub(crate) trait Kind: Sync {
    fn subject(&self) -> &Subject;

    /// The commit to tag, unless a sealed bundle says otherwise.
    fn target(&self) -> &Commit;

    /// The cheap gates, which every run that might write must pass. Gives those that it checked.
    async fn admit(&self) -> Result<Vec<Gate>>;

    /// The other gates that precede signing, for a dry run. Gives those that it checked.
    async fn rehearse(&self) -> Result<Vec<Gate>>;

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
}

/// A kind whose assets a signed manifest lists, and which a pointer can name.
#[async_trait]
pub(crate) trait SignedKind: Kind {
    /// Whose signatures count.
    fn keys(&self) -> &Keys;

    /// Requires that a bundle is the one that this run was asked to publish.
    async fn compare(&self, bundle: &Bundle) -> Result<()>;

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

/// Which release a transaction is about.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    claim_blob: String,
    /// Without one, every run must arrive at the same bytes by itself.
    has_claim: bool,
    workflow_id: String,
    /// Readers of an index resolve its tag in one step, so it may not be annotated.
    needs_lightweight_tag: bool,
    /// Its draft holds files that exist nowhere else, so giving an attempt up leaves it.
    is_staged_as_draft: bool,
}

impl Subject {
    /// Where the claims of releases of files lie. No publisher's id starts with an underscore.
    pub(crate) const FILES_FOLDER: &str = "_files";
    pub(crate) const EVALUATIONS_FOLDER: &str = "_evaluations";

    pub(crate) fn index(repository: &Repository, id: &IndexId) -> Self {
        Self {
            repository: repository.clone(),
            tag: id.tag(),
            claim_blob: id.claim_blob(),
            has_claim: true,
            workflow_id: format!("publish/{}/{}", id.publisher, id.ticket),
            needs_lightweight_tag: true,
            is_staged_as_draft: false,
        }
    }

    pub(crate) fn files(repository: &Repository, tag: &Tag) -> Self {
        Self {
            repository: repository.clone(),
            tag: tag.clone(),
            claim_blob: format!("{}{}/{repository}/{tag}.json", claims::PREFIX, Self::FILES_FOLDER),
            has_claim: true,
            workflow_id: format!("publish/files/{}", tag.as_str().replace(['+', '@'], "_")),
            needs_lightweight_tag: false,
            is_staged_as_draft: false,
        }
    }

    pub(crate) fn dataset(repository: &Repository, articles: &Commit) -> Self {
        let subject = Self::files(repository, &dataset_layout::tag(articles));
        Self { workflow_id: format!("publish/dataset/{articles}"), has_claim: false, ..subject }
    }

    pub(crate) fn evaluation(repository: &Repository, tag: &Tag) -> Self {
        let folder = Self::EVALUATIONS_FOLDER;
        Self {
            claim_blob: format!("{}{folder}/{repository}/{tag}.json", claims::PREFIX),
            workflow_id: format!("publish/evaluation/{tag}"),
            needs_lightweight_tag: true,
            is_staged_as_draft: true,
            ..Self::files(repository, tag)
        }
    }

    /// Even a claim that cannot be parsed says by its name which release it is about.
    fn tag_of_claim(blob: &str) -> Option<String> {
        let (folder, rest) =
            blob.strip_prefix(claims::PREFIX)?.strip_suffix(".json")?.split_once('/')?;
        match folder {
            Self::FILES_FOLDER | Self::EVALUATIONS_FOLDER => {
                rest.splitn(3, '/').nth(2).map(str::to_owned)
            }
            publisher => Some(
                IndexId { publisher: publisher.parse().ok()?, ticket: rest.parse().ok()? }
                    .tag()
                    .to_string(),
            ),
        }
    }

    fn named(repository: &Repository, tag: &Tag) -> Self {
        match IndexId::from_tag(tag.as_str()) {
            Some(id) => Self::index(repository, &id),
            None => Self::files(repository, tag),
        }
    }

    fn of(bundle: &Bundle) -> Self {
        match &bundle.detail {
            Detail::Index(index) => Self::index(&bundle.repository, &index.receipt.id()),
            Detail::Files(_) => Self::files(&bundle.repository, &bundle.tag),
        }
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

/// What a dry run found.
pub(crate) enum Rehearsal {
    Passed(Vec<Gate>),
    AlreadyPublic(Box<VerifiedRelease>),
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

    /// Runs the gates that precede signing, and changes nothing.
    pub(crate) async fn dry_run(
        &self,
        kind: &dyn SignedKind,
        overrides: &Overrides,
    ) -> Result<Rehearsal> {
        Ok(match self.public(kind.subject()).await? {
            Some(release) => {
                Rehearsal::AlreadyPublic(Box::new(self.verify_ours(kind, release).await?))
            }
            None => Rehearsal::Passed(self.rehearse(kind, overrides).await?),
        })
    }

    /// The dry run of a release that is not public. Gives the gates that passed.
    pub(crate) async fn rehearse(
        &self,
        kind: &dyn Kind,
        overrides: &Overrides,
    ) -> Result<Vec<Gate>> {
        self.check_host(kind.subject(), kind.target(), overrides).await.gate(Gate::Host)?;
        let mut passed = [vec![Gate::Host], kind.admit().await?, kind.rehearse().await?].concat();
        passed.sort();
        Ok(passed)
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
        if let Some(release) = self.public(kind.subject()).await? {
            return Ok(release);
        }
        match self.make_public(kind, overrides).await {
            Ok(release) => Ok(release),
            // Whatever stopped this run, another may have finished the work meanwhile.
            Err(error) => {
                self.finished_elsewhere(kind.subject(), &error).await.ok().flatten().ok_or(error)
            }
        }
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
            Err(error) if error.code() == "NOT_A_RELEASE" => Err(error.recast(taken())),
            verified => verified.or_hint(format!(
                "if the fault is in the release, it cannot be mended: delete it at its host, run \
                 `lexops abandon --tag {}`, and publish under a new tag or ticket",
                subject.tag
            )),
        }?;
        match kind
            .compare(&verified.bundle)
            .await
            .about(format!("{} is already public with other contents", subject.tag))
        {
            Err(error) if error.is_refusal() => Err(error.recast(taken())),
            compared => compared.map(|()| verified),
        }
    }

    /// G1.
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

    fn job(&self, subject: &Subject) -> Job<'_> {
        self.effects.job(subject.workflow_id.clone())
    }

    fn store(&self) -> Result<&dyn BlobStore, TransactionError> {
        self.blobs.as_deref().ok_or(TransactionError::NoStore)
    }
}
