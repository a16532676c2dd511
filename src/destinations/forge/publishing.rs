//! The last steps of a full draft: its tag, its check (G10), and the request that makes it public.

use async_trait::async_trait;
use serde::Serialize;

use super::{Draft, Drafts, ForgeError};
use crate::{
    documents::{Commit, Listing, Repository, Tag},
    effects::{Effect, Made},
    error::{Code, Context, Error, Result, listed, same},
    services::{Asset, Conditional, Release, releases::Publication},
    transaction::{Attempt, Subject, TransactionError, same_listing},
};

impl Draft<'_> {
    pub(super) async fn ensure_tag(&self) -> Result<()> {
        let Subject { repository, tag, .. } = self.drafts.subject.clone();
        let commit = self.attempt.sealed.listing.target.clone();
        let input = TagInput { host: self.drafts.host.location(), repository, tag, commit };
        let effect = CreateTag(self.drafts);
        if effect.lookup(&input).await?.is_none() {
            self.attempt.ensure("tag", &effect, &input).await?;
        }
        Ok(())
    }

    /// Requires that the draft has the sealed listing, and exactly the sealed assets.
    pub(super) async fn check(&self) -> Result<Release> {
        let Self { drafts, attempt, id } = self;
        let Subject { repository, tag, .. } = drafts.subject;
        let draft = drafts.host.release(repository, *id).await?.ok_or_else(|| self.gone())?;
        if !draft.draft {
            // An earlier run's request to publish has arrived late, so it is for G11 to decide.
            return Ok(draft);
        }
        same("the tag", tag.as_str(), &draft.tag).about(format!("the draft {id}"))?;
        // Publishing replaces whatever listing a staged draft has.
        if attempt.kind.staged_draft().is_none() {
            let listing =
                drafts.marked(&attempt.holding.claim().await.seal_id, &attempt.sealed.listing)?;
            drafts
                .check_target(&listing, &draft)
                .and(same_listing(&listing, &draft.title, &draft.notes, draft.prerelease))
                .about(format!("the draft {id}"))?;
        }

        let (mut assets, sealed) = (self.assets().await?, &attempt.sealed.contents.assets);
        assets.sort_by(|left, right| left.name.cmp(&right.name));
        let names = || assets.iter().map(|asset| asset.name.as_str());
        let extra = listed(names().filter(|name| !sealed.keys().any(|it| it.as_str() == *name)));
        same(format!("what the draft {id} holds beside the sealed assets"), "none", &extra)?;
        same(format!("the assets of the draft {id}"), &listed(sealed.keys()), &listed(names()))?;
        for (asset, expected) in assets.iter().zip(sealed.values()) {
            same("the state", Asset::UPLOADED, &asset.state).about(&asset.name)?;
            expected.require(&self.measure(asset).await?).about(&asset.name)?;
        }
        Ok(draft)
    }

    pub(super) async fn publish(&self) -> Result<Release> {
        let Self { drafts, attempt, id } = self;
        attempt.ensure("publish", &Publish(self), &drafts.input(*id)).await?;
        let what = format!("the public release {}", drafts.subject.tag);
        let public = drafts.transaction.retry.until_visible(&what, || drafts.public(*id)).await?;
        Ok(public.ok_or(TransactionError::NotVisible(what))?)
    }
}

impl Drafts<'_> {
    pub(super) fn input(&self, id: u64) -> ReleaseInput {
        let Subject { repository, tag, .. } = self.subject.clone();
        ReleaseInput { host: self.host.location(), repository, tag, id }
    }
}

struct CreateTag<'a>(Drafts<'a>);

#[derive(Serialize)]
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

    async fn lookup(
        &self,
        TagInput { repository, tag, commit, .. }: &TagInput,
    ) -> Result<Option<Made>> {
        let Some(found) = self.0.host.tag(repository, tag).await? else { return Ok(None) };
        let taken = Code::TAG_TAKEN.hint(self.0.subject.abandon_hint());
        same(format_args!("the commit of the tag {tag}"), commit, &found.commit)
            .map(|()| Some(Made {}))
            .map_err(|moved| Error::from(moved).recast(taken))
    }

    async fn perform(&self, input: &TagInput) -> Result<Made> {
        // Whether we made it or it was there, it may take a while to become readable.
        let (Conditional::Done(()) | Conditional::Stale) =
            self.0.host.create_tag(&input.repository, &input.tag, &input.commit).await?;
        let what = format!("the tag {}", input.tag);
        let made = self.0.transaction.retry.until_visible(&what, || self.lookup(input)).await?;
        Ok(made.ok_or(TransactionError::NotVisible(what))?)
    }

    fn describe(&self, input: &TagInput) -> String {
        let TagInput { repository, tag, commit, .. } = input;
        match commit.is_null() {
            true => format!("tagged {tag} in {repository}, with no commit"),
            false => format!("tagged {commit:.12} in {repository}"),
        }
    }
}

struct Publish<'a>(&'a Draft<'a>);

#[derive(Serialize)]
pub(super) struct ReleaseInput {
    host: String,
    pub(super) repository: Repository,
    pub(super) tag: Tag,
    pub(super) id: u64,
}

#[async_trait]
impl Effect for Publish<'_> {
    const ID: &'static str = "github.publish.v1";
    type Input = ReleaseInput;
    type Receipt = Made;

    async fn lookup(&self, input: &ReleaseInput) -> Result<Option<Made>> {
        Ok(self.0.drafts.public(input.id).await?.map(|_| Made {}))
    }

    async fn perform(&self, input: &ReleaseInput) -> Result<Made> {
        let (drafts, Attempt { holding, sealed, checked, .. }) = (self.0.drafts, self.0.attempt);
        let latest = checked.listing.latest;
        let (tag, listing) = (input.tag.clone(), Listing { latest, ..sealed.listing.clone() });
        match drafts.host.publish(&input.repository, input.id, drafts.shown(&listing)).await? {
            Publication::Accepted => Ok(Made {}),
            Publication::Rejected(reason) => {
                Ok(self.lookup(input).await?.ok_or(ForgeError::Rejected { tag, reason })?)
            }
            Publication::TagSpent => {
                // This is what lets `abandon` leave the state `publishing` (rule 7).
                holding.update(|claim| claim.tag_spent = true).await?;
                Err(ForgeError::TagSpent(drafts.subject.clone()).into())
            }
        }
    }

    fn describe(&self, input: &ReleaseInput) -> String {
        format!("published {}", input.tag)
    }
}
