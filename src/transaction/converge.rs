//! The holder's path from any state of the claim to a public release (rules 2 and 6, and G10).

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{
    Kind, Opened, Overrides, Subject, Transaction, TransactionError, claim::Holding,
    error::abandon_hint,
};
use crate::{
    documents::{
        Commit, Repository, Tag,
        canonical::Canonical,
        claim::{Contents, Listing, Sealed, State},
    },
    effects::{Effect, Made},
    error::{Context, Gate, Mismatch, Result, conflict, listed, same},
    services::{
        Conditional,
        releases::{Asset, MAX_ASSETS, Publication, Release},
    },
    staging::check_size,
};

/// A sealed release that this run holds.
pub(super) struct Attempt<'a> {
    pub(super) transaction: &'a Transaction<'a>,
    pub(super) kind: &'a dyn Kind,
    pub(super) subject: &'a Subject,
    pub(super) holding: &'a Holding,
    pub(super) sealed: Sealed,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    Draft,
    Public,
}

impl Transaction<'_> {
    pub(super) async fn converge(
        &self,
        goal: Goal,
        kind: &dyn Kind,
        holding: &Holding,
        overrides: &Overrides,
    ) -> Result<Release> {
        let subject = kind.subject();
        let claim = holding.claim().await;
        if let Some(release) = self.already_public(subject, claim.draft_id).await? {
            return Ok(release);
        }
        let (sealed, Opened { listing, bundle }) = match (claim.state, claim.sealed) {
            (State::Done, _) => {
                return Err(TransactionError::ReleaseDeleted(subject.tag.clone()).into());
            }
            (State::Claimed, _) | (_, None) => self.seal(kind, holding).await?,
            (_, Some(sealed)) => adopt(kind, &sealed).await.map(|opened| (sealed, opened))?,
        };
        // Once the patch may have been sent, the only way is forward.
        let bundle = bundle.filter(|_| claim.state != State::Publishing);
        let require_predecessor = async || match &bundle {
            Some(bundle) => self.require_predecessor(bundle).await,
            None => Ok(()),
        };
        require_predecessor().await?;

        let attempt = Attempt { transaction: self, kind, subject, holding, sealed };
        let draft = attempt.pin_draft().await?;
        attempt.delete_stray_drafts(draft).await?;
        attempt.upload_missing(draft).await?;
        if claim.state != State::Publishing {
            kind.clear().await?;
        }
        // As late as can be: a new tag may start a workflow, which would be a second writer.
        attempt.ensure_tag().await?;
        let g10 = async {
            let checked = attempt.check_draft(draft).await.or_hint(abandon_hint(subject))?;
            self.check_host(subject, &attempt.sealed.listing.target, overrides).await?;
            require_predecessor().await.map(|()| checked)
        };
        let checked = g10.await.gate(Gate::Draft)?;
        match goal {
            Goal::Draft => Ok(checked),
            Goal::Public => attempt.patch(draft, listing.latest).await,
        }
    }

    /// Asks by id too, since a release can be public before it is found by its tag.
    pub(super) async fn already_public(
        &self,
        subject: &Subject,
        pinned: Option<u64>,
    ) -> Result<Option<Release>> {
        if let Some(id) = pinned
            && let Some(release) =
                self.host.release(&subject.repository, id).await?.filter(|release| !release.draft)
        {
            return Ok(Some(release));
        }
        self.public(subject).await
    }

    pub(super) async fn seal(
        &self,
        kind: &dyn Kind,
        holding: &Holding,
    ) -> Result<(Sealed, Opened)> {
        let contents = kind.assemble(holding.holder_id()).await?;
        let g9 = async {
            if contents.assets.len() > MAX_ASSETS {
                return Err(Mismatch::new(
                    "the number of assets",
                    format!("at most {MAX_ASSETS}"),
                    contents.assets.len(),
                )
                .into());
            }
            contents
                .assets
                .iter()
                .try_for_each(|(name, measure)| check_size(name, measure.size))?;
            kind.open(&contents).await
        };
        let opened = g9.await.gate(Gate::Bundle)?;
        let sealed = Sealed { listing: opened.listing.clone(), contents };

        let seal = Seal { holding, sealed: &sealed };
        if holding.is_shared() {
            let seal_id = holding.claim().await.seal_id;
            let input = SealInput {
                store: self.store()?.location(),
                claim: kind.subject().claim_blob.clone(),
            };
            self.job(kind.subject()).ensure(&format!("seal/{seal_id}"), &seal, &input).await?;
        } else {
            let seal_id = derived_seal_id(&sealed.contents)?;
            holding.update(|claim| claim.seal_id.clone_from(&seal_id)).await?;
            seal.store().await?;
        }
        Ok((sealed, opened))
    }
}

/// With no claim, runs agree on a marker by deriving it from the bytes.
pub(super) fn derived_seal_id(contents: &Contents) -> Result<String> {
    Ok(Canonical::of(&contents.assets)?.digest().to_string())
}

/// Rule 2: the claim is not trusted. Its bundle must pass G9, and be what this run was asked for.
pub(super) async fn adopt(kind: &dyn Kind, sealed: &Sealed) -> Result<Opened> {
    let subject = kind.subject();
    let open = async {
        let (ours, theirs) = (kind.open(&sealed.contents).await?, &sealed.listing);
        same("the target", &ours.listing.target, &theirs.target)?;
        same_listing(&ours.listing, &theirs.title, &theirs.notes, theirs.prerelease)?;
        Ok::<_, crate::Error>(ours)
    };
    match open.await {
        Ok(opened) => Ok(opened),
        Err(error) if error.gate() == Some(Gate::Bundle) => {
            Err(error).about("the bundle in the claim").or_hint(abandon_hint(subject))
        }
        Err(error) if error.is_refusal() => {
            Err(error.recast(conflict("SEALED_DIFFERENTLY").hint(abandon_hint(subject))))
                .about(format!("{subject} is already sealed with other contents"))
        }
        Err(error) => Err(error),
    }
}

fn same_listing(
    expected: &Listing,
    title: &str,
    notes: &str,
    prerelease: bool,
) -> Result<(), Mismatch> {
    same("the title", expected.title.as_str(), title)?;
    same("being a prerelease", &expected.prerelease, &prerelease)?;
    same_notes(&expected.notes, notes)
}

/// A host may change line endings, and trim the end.
pub(crate) fn same_notes(expected: &str, notes: &str) -> Result<(), Mismatch> {
    if expected.trim().lines().eq(notes.trim().lines()) {
        return Ok(());
    }
    let excerpt = |notes: &str| format!("{:?}", format!("{notes:.400}"));
    Err(Mismatch::new("the text of the notes", excerpt(expected), excerpt(notes)))
}

impl Attempt<'_> {
    pub(super) async fn key(&self, step: &str) -> String {
        format!("{step}/{}", self.holding.claim().await.seal_id)
    }

    pub(super) async fn ensure<E: Effect>(
        &self,
        step: &str,
        effect: &E,
        input: &E::Input,
    ) -> Result<E::Receipt> {
        self.transaction.job(self.subject).ensure(&self.key(step).await, effect, input).await
    }

    async fn ensure_tag(&self) -> Result<()> {
        let Subject { repository, tag, .. } = self.subject;
        let input = TagInput {
            host: self.transaction.host.location(),
            repository: repository.clone(),
            tag: tag.clone(),
            commit: self.sealed.listing.target.clone(),
        };
        let effect = CreateTag(self.transaction, self.subject);
        if effect.lookup(&input).await?.is_none() {
            self.ensure("tag", &effect, &input).await?;
        }
        Ok(())
    }

    /// The part of G10 that is about the draft itself.
    pub(super) async fn check_draft(&self, id: u64) -> Result<Release> {
        let (host, Subject { repository, tag, .. }) = (self.transaction.host, self.subject);
        let gone = || TransactionError::DraftGone { subject: self.subject.clone(), id };
        let draft = host.release(repository, id).await?.ok_or_else(gone)?;
        if !draft.draft {
            // An earlier run's patch has arrived late, so it is for G11 to decide.
            return Ok(draft);
        }
        same("the tag", tag.as_str(), &draft.tag).about(format!("the draft {id}"))?;
        // The patch replaces whatever listing a staged draft has.
        if self.kind.staged_draft().is_none() {
            let listing = self.marked_listing().await?;
            self.subject
                .check_target(&listing, &draft)
                .and(same_listing(&listing, &draft.title, &draft.notes, draft.prerelease))
                .about(format!("the draft {id}"))?;
        }

        let mut assets = host.assets(repository, id).await?.ok_or_else(gone)?;
        assets.sort_by(|left, right| left.name.cmp(&right.name));
        let sealed = &self.sealed.contents.assets;
        let extra = assets
            .iter()
            .map(|asset| asset.name.as_str())
            .filter(|name| !sealed.keys().any(|ours| ours.as_str() == *name));
        same(
            format_args!("what the draft {id} holds beside the sealed assets"),
            "none",
            &listed(extra),
        )?;
        same(
            format_args!("the assets of the draft {id}"),
            &listed(sealed.keys()),
            &listed(assets.iter().map(|asset| &asset.name)),
        )?;
        for (asset, expected) in assets.iter().zip(sealed.values()) {
            same("the state", Asset::UPLOADED, &asset.state).about(&asset.name)?;
            expected.require(&self.measure(asset).await?).about(&asset.name)?;
        }
        Ok(draft)
    }

    /// `wants_latest` is this run's own view, since the claim's may be outdated or forged.
    async fn patch(&self, id: u64, wants_latest: bool) -> Result<Release> {
        let Self { transaction, subject, holding, .. } = self;
        holding.update(|claim| claim.state = State::Publishing).await?;
        let input = PublishInput {
            host: transaction.host.location(),
            repository: subject.repository.clone(),
            tag: subject.tag.clone(),
            id,
        };
        let effect = Publish { attempt: self, wants_latest };
        self.ensure("publish", &effect, &input).await?;
        let what = format!("the public release {}", subject.tag);
        Ok(transaction
            .retry
            .until_visible(&what, || effect.public(&input))
            .await?
            .ok_or(TransactionError::NotVisible(what))?)
    }
}

struct Seal<'a> {
    holding: &'a Holding,
    sealed: &'a Sealed,
}

#[derive(Serialize, Deserialize)]
struct SealInput {
    store: String,
    claim: String,
}

impl Seal<'_> {
    async fn store(&self) -> Result<()> {
        self.holding
            .update(|claim| {
                (claim.state, claim.sealed) = (State::Sealed, Some(self.sealed.clone()))
            })
            .await
    }
}

#[async_trait]
impl Effect for Seal<'_> {
    const ID: &'static str = "blob.seal.v1";
    type Input = SealInput;
    type Receipt = Made;

    // Only the holder can seal, and it knows the stored claim or finds out at its next swap.
    async fn lookup(&self, _: &SealInput) -> Result<Option<Made>> {
        Ok(self.holding.claim().await.sealed.map(|_| Made {}))
    }

    async fn perform(&self, _: &SealInput) -> Result<Made> {
        self.store().await.map(|()| Made {})
    }

    fn describe(&self, _: &SealInput) -> String {
        format!("sealed {} assets in the claim", self.sealed.contents.assets.len())
    }
}

struct CreateTag<'a>(&'a Transaction<'a>, &'a Subject);

#[derive(Serialize, Deserialize)]
struct TagInput {
    host: String,
    repository: Repository,
    tag: Tag,
    commit: Commit,
}

#[async_trait]
impl Effect for CreateTag<'_> {
    const ID: &'static str = "github.tag.v1";
    type Input = TagInput;
    type Receipt = Made;

    async fn lookup(&self, input: &TagInput) -> Result<Option<Made>> {
        let Some(found) = self.0.host.tag(&input.repository, &input.tag).await? else {
            return Ok(None);
        };
        match same(
            format_args!("the commit of the tag {}", input.tag),
            &input.commit,
            &found.commit,
        ) {
            Ok(()) => Ok(Some(Made {})),
            Err(moved) => {
                Err(crate::Error::from(moved)
                    .recast(conflict("TAG_TAKEN").hint(abandon_hint(self.1))))
            }
        }
    }

    async fn perform(&self, input: &TagInput) -> Result<Made> {
        // Whether we made it or it was there, it may take a while to become readable.
        let (Conditional::Done(()) | Conditional::Stale) =
            self.0.host.create_tag(&input.repository, &input.tag, &input.commit).await?;
        let what = format!("the tag {}", input.tag);
        Ok(self
            .0
            .retry
            .until_visible(&what, || self.lookup(input))
            .await?
            .ok_or(TransactionError::NotVisible(what))?)
    }

    fn describe(&self, input: &TagInput) -> String {
        format!("tagged {:.12} in {}", input.commit, input.repository)
    }
}

struct Publish<'a> {
    attempt: &'a Attempt<'a>,
    wants_latest: bool,
}

#[derive(Serialize, Deserialize)]
struct PublishInput {
    host: String,
    repository: Repository,
    tag: Tag,
    id: u64,
}

impl Publish<'_> {
    async fn public(&self, input: &PublishInput) -> Result<Option<Release>> {
        Ok(self
            .attempt
            .transaction
            .host
            .release(&input.repository, input.id)
            .await?
            .filter(|release| !release.draft))
    }
}

#[async_trait]
impl Effect for Publish<'_> {
    const ID: &'static str = "github.publish.v1";
    type Input = PublishInput;
    type Receipt = Made;

    async fn lookup(&self, input: &PublishInput) -> Result<Option<Made>> {
        Ok(self.public(input).await?.map(|_| Made {}))
    }

    async fn perform(&self, input: &PublishInput) -> Result<Made> {
        let Attempt { transaction, kind, subject, holding, sealed } = self.attempt;
        let latest = self.wants_latest && kind.may_be_latest().await?;
        let (tag, listing) = (input.tag.clone(), Listing { latest, ..sealed.listing.clone() });
        match transaction.host.publish(&input.repository, input.id, subject.shown(&listing)).await?
        {
            Publication::Accepted => Ok(Made {}),
            Publication::Rejected(reason) => {
                Ok(self.lookup(input).await?.ok_or(TransactionError::Rejected { tag, reason })?)
            }
            Publication::TagSpent => {
                // This is what lets `abandon` leave the state `publishing` (rule 7).
                holding.update(|claim| claim.tag_spent = true).await?;
                Err(TransactionError::TagSpent((*subject).clone()).into())
            }
        }
    }

    fn describe(&self, input: &PublishInput) -> String {
        format!("published {}", input.tag)
    }
}
