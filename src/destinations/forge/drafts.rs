//! Finding, pinning and deleting drafts (rules 3, 5, 7 and 9).
//!
//! A host lets any number of drafts share a tag, so ours carry a marker that is derived from the
//! seal, and the claim pins one of them by its id.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Draft, Drafts, ForgeError, require_push_access};
use crate::{
    documents::{Claim, Listing, Repository, Tag, claim::State},
    effects::{Effect, Made, OperationId},
    error::Result,
    services::{Conditional, Release, ReleaseHost},
    transaction::{Abandoned, Attempt, DraftOwner, Subject},
};

impl Drafts<'_> {
    /// Gives the id of the draft that will be published, once the claim names it.
    pub(super) async fn pin(&self, attempt: &Attempt<'_>) -> Result<u64> {
        let (subject, holding) = (self.subject, attempt.holding);
        let claim = holding.claim().await;
        if let Some(id) = claim.draft_id {
            if self.host.release(&subject.repository, id).await?.is_some() {
                return Ok(id);
            }
            require_push_access(self.host, &subject.repository).await?;
            if claim.state == State::Publishing {
                return Err(ForgeError::DraftGone { subject: subject.clone(), id }.into());
            }
            // Someone deleted it. A new seal id gives the next draft a new marker, so that no
            // earlier holder can take it for a stray of this one.
            let seal_id = self.transaction.new_seal_id();
            let reset = || (State::Sealed, seal_id.clone(), None);
            holding.update(|claim| (claim.state, claim.seal_id, claim.draft_id) = reset()).await?;
        }

        let id = match attempt.kind.staged_draft() {
            Some(id) => id,
            None => self.create(&holding.claim().await.seal_id, &attempt.sealed.listing).await?,
        };
        holding.update(|claim| (claim.state, claim.draft_id) = (State::Drafted, Some(id))).await?;
        Ok(id)
    }

    async fn create(&self, seal_id: &str, listing: &Listing) -> Result<u64> {
        let (job, (key, input)) =
            (self.transaction.job(self.subject), self.creation(seal_id, listing));
        let (marker, listing) = (self.marker(seal_id, listing)?, self.marked(seal_id, listing)?);
        let effect = CreateDraft { drafts: *self, marker, listing, sent: false.into() };
        // The ledger may know an id that the host's list does not show yet.
        let id = job.once(&key, &effect, &input).await?.id;
        match self.host.release(&self.subject.repository, id).await? {
            Some(_) => Ok(id),
            None => Ok(job.ensure(&key, &effect, &input).await?.id),
        }
    }

    /// The key and the input of the effect that creates a seal's draft.
    fn creation(&self, seal_id: &str, listing: &Listing) -> (String, DraftInput) {
        let (Subject { repository, tag, .. }, listing) = (self.subject.clone(), listing.clone());
        (
            format!("draft/{seal_id}"),
            DraftInput { host: self.host.location(), repository, tag, listing },
        )
    }

    /// The comment by which every machine knows a seal's drafts.
    pub(super) fn marker(&self, seal_id: &str, listing: &Listing) -> Result<String> {
        let (job, (key, input)) =
            (self.transaction.job(self.subject), self.creation(seal_id, listing));
        Ok(job.identity::<CreateDraft>(&key, &input)?.operation_id.marker())
    }

    /// The listing while the release is a draft. Publishing drops the marker.
    pub(super) fn marked(&self, seal_id: &str, listing: &Listing) -> Result<Listing> {
        let notes = format!("{}\n\n{}", listing.notes.trim_end(), self.marker(seal_id, listing)?);
        Ok(Listing { notes, ..listing.clone() })
    }

    pub(super) async fn all(&self) -> Result<Vec<Release>> {
        let mut releases = self.host.drafts(&self.subject.repository).await?;
        releases.retain(|release| release.tag == self.subject.tag.as_str());
        Ok(releases)
    }

    /// Once the tag has a public release, no draft of any seal can ever be published.
    pub(super) async fn delete_leftovers(&self, public: u64) -> Result<()> {
        // A list that lags still shows the public release as the draft that it was.
        for draft in self.all().await?.into_iter().filter(|it| is_marked(it) && it.id != public) {
            self.delete(draft.id).await?;
        }
        Ok(())
    }

    pub(super) async fn abandon(&self) -> Result<Abandoned> {
        let Self { host, transaction, subject } = *self;
        require_push_access(host, &subject.repository).await?;
        // A draft that is listed before the runs are stopped belongs to this seal or to an earlier
        // one, and never to a later.
        let (ours, others): (Vec<_>, Vec<_>) = self.all().await?.into_iter().partition(is_marked);
        let mut ids = Vec::from_iter(ours.iter().map(|draft| draft.id));
        let stopped = transaction.stop_runs(subject).await?;
        if let Some(claim) = &stopped {
            ids.extend(self.of_seal(claim).await?);
        }
        ids.retain(|_| subject.draft_owner == DraftOwner::Run);
        ids.sort();
        ids.dedup();
        for &id in &ids {
            self.delete(id).await?;
        }
        if let Some(claim @ Claim { replaced_run, .. }) = &stopped {
            let unclaimed =
                others.iter().filter(|it| replaced_run.is_some() && !ids.contains(&it.id));
            unclaimed.for_each(|draft| self.leave_alone(draft));
            transaction.drop_seal(subject, claim).await?;
        }
        let tag_remains = host.tag(&subject.repository, &subject.tag).await?.is_some();
        Ok(Abandoned {
            found: stopped.is_some() || !ids.is_empty(),
            deleted_drafts: ids,
            tag_remains,
        })
    }

    /// By marker and by pinned id, whatever their tag: an edit at the host can reset a draft's tag.
    async fn of_seal(&self, claim: &Claim) -> Result<Vec<u64>> {
        let Some(sealed) = &claim.sealed else { return Ok(Vec::new()) };
        let (Subject { repository, tag, .. }, marker) =
            (self.subject, self.marker(&claim.seal_id, &sealed.listing)?);
        let mut releases = self.host.drafts(repository).await?;
        if let Some(id) = claim.draft_id {
            releases.extend(self.host.release(repository, id).await?);
        }
        // The claim is not trusted, so its pinned id alone does not condemn someone else's draft.
        let is_pinned = |it: &Release| claim.draft_id == Some(it.id) && it.tag == tag.as_str();
        releases.retain(|it| it.draft && (it.notes.contains(&marker) || is_pinned(it)));
        Ok(releases.into_iter().map(|draft| draft.id).collect())
    }

    async fn delete(&self, id: u64) -> Result<()> {
        let job = self.transaction.job(self.subject);
        job.ensure("delete", &Delete(self.host), &self.deletion(id, None)).await.map(drop)
    }

    pub(super) fn deletion(&self, release: u64, asset: Option<u64>) -> DeleteInput {
        let repository = self.subject.repository.clone();
        DeleteInput { host: self.host.location(), repository, release, asset }
    }

    fn leave_alone(&self, Release { id, url, .. }: &Release) {
        let warning =
            format!("the draft {id} has this tag and is not ours, so it is left alone: {url}");
        self.transaction.retry.reporter.warn(&warning);
    }
}

impl Draft<'_> {
    /// Deletes the seal's other drafts, which a lost reply may have made.
    pub(super) async fn delete_strays(&self) -> Result<()> {
        let (claim, listing) = (self.attempt.holding.claim().await, &self.attempt.sealed.listing);
        let marker = self.drafts.marker(&claim.seal_id, listing)?;
        for draft in self.drafts.all().await?.iter().filter(|draft| draft.id != self.id) {
            // The program whose claim was replaced puts no marker in its draft (rule 9).
            let is_taken_over = claim.replaced_run.is_some()
                && !is_marked(draft)
                && (&*draft.target, &draft.title) == (listing.target.as_str(), &listing.title);
            if draft.notes.contains(&marker) || is_taken_over {
                self.drafts.delete(draft.id).await?;
            } else if !is_marked(draft) {
                self.drafts.leave_alone(draft);
            }
        }
        Ok(())
    }

    pub(super) fn gone(&self) -> ForgeError {
        ForgeError::DraftGone { subject: self.drafts.subject.clone(), id: self.id }
    }
}

/// Whether any seal has made this draft.
fn is_marked(draft: &Release) -> bool {
    draft.notes.contains(OperationId::MARKER_START)
}

struct CreateDraft<'a> {
    drafts: Drafts<'a>,
    marker: String,
    listing: Listing,
    sent: AtomicBool,
}

#[derive(Serialize)]
struct DraftInput {
    host: String,
    repository: Repository,
    tag: Tag,
    listing: Listing,
}

#[derive(Serialize, Deserialize)]
struct Drafted {
    id: u64,
}

#[async_trait]
impl Effect for CreateDraft<'_> {
    const ID: &'static str = "github.draft.v1";
    type Input = DraftInput;
    type Receipt = Drafted;

    async fn lookup(&self, input: &DraftInput) -> Result<Option<Drafted>> {
        let is_ours = |release: &&Release| {
            release.tag == input.tag.as_str()
                && self.drafts.check_target(&input.listing, release).is_ok()
                && release.notes.contains(&self.marker)
        };
        let find = || async {
            let releases = self.drafts.host.drafts(&input.repository).await?;
            Ok(releases.iter().filter(is_ours).map(|draft| draft.id).min().map(|id| Drafted { id }))
        };
        // After a lost reply, the draft may exist and not be listed yet.
        match self.sent.load(Ordering::Relaxed) {
            true => self.drafts.transaction.retry.briefly().until_visible("the draft", find).await,
            false => find().await,
        }
    }

    async fn perform(&self, input: &DraftInput) -> Result<Drafted> {
        self.sent.store(true, Ordering::Relaxed);
        let shown = self.drafts.shown(&self.listing);
        Ok(Drafted { id: self.drafts.host.create_draft(&input.repository, shown).await?.id })
    }

    fn describe(&self, input: &DraftInput) -> String {
        format!("created a draft in {}", input.repository)
    }
}

/// Deletes a draft, or one asset of it.
pub(super) struct Delete<'a>(pub(super) &'a dyn ReleaseHost);

#[derive(Serialize)]
pub(super) struct DeleteInput {
    host: String,
    repository: Repository,
    release: u64,
    asset: Option<u64>,
}

#[async_trait]
impl Effect for Delete<'_> {
    const ID: &'static str = "github.delete.v1";
    type Input = DeleteInput;
    type Receipt = Made;

    async fn lookup(&self, input: &DeleteInput) -> Result<Option<Made>> {
        let is_gone = match (self.0.release(&input.repository, input.release).await?, input.asset) {
            (None, _) => true,
            // A host deletes a public release as readily as a draft.
            (Some(release), _) if !release.draft => {
                return Err(ForgeError::NoLongerADraft(release.id).into());
            }
            (Some(_), None) => false,
            (Some(_), Some(id)) => {
                let assets = self.0.assets(&input.repository, input.release).await?;
                assets.iter().flatten().all(|asset| asset.id != id)
            }
        };
        Ok(is_gone.then_some(Made {}))
    }

    async fn perform(&self, input: &DeleteInput) -> Result<Made> {
        let Some(asset) = input.asset else {
            return self.0.delete_release(&input.repository, input.release).await.map(|()| Made {});
        };
        match self.0.delete_asset(&input.repository, asset).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => Err(ForgeError::NoLongerADraft(input.release).into()),
        }
    }

    fn describe(&self, input: &DeleteInput) -> String {
        match input.asset {
            Some(asset) => format!("deleted the unfinished asset {asset}"),
            None => format!("deleted the draft {}", input.release),
        }
    }
}
