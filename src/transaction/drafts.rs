//! Finding, pinning and deleting drafts (rules 3, 5 and 9).
//!
//! A host lets any number of drafts share a tag, so ours carry a marker that is derived from the
//! seal, and the claim pins one of them by its id.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Subject, Transaction, TransactionError, converge::Attempt};
use crate::{
    documents::{
        Repository, Tag,
        claim::{Listing, State},
    },
    effects::{Effect, Made, OperationId},
    error::Result,
    services::releases::{Release, ReleaseHost},
};

impl Attempt<'_> {
    /// The draft that will be published.
    pub(super) async fn pin_draft(&self) -> Result<u64> {
        let Self { transaction, subject, holding, .. } = self;
        let claim = holding.claim().await;
        if let Some(id) = claim.draft_id {
            if transaction.host.release(&subject.repository, id).await?.is_some() {
                return Ok(id);
            }
            transaction.require_push_access(subject).await?;
            if claim.state == State::Publishing {
                return Err(TransactionError::DraftGone { subject: (*subject).clone(), id }.into());
            }
            // Someone deleted it. A new seal id gives the next draft a new marker, so that no
            // earlier holder can take it for a stray of this one.
            let seal_id = transaction.new_seal_id();
            holding
                .update(|claim| {
                    (claim.state, claim.seal_id, claim.draft_id) =
                        (State::Sealed, seal_id.clone(), None)
                })
                .await?;
        }

        let id = match self.kind.staged_draft() {
            Some(id) => id,
            None => self.create_draft().await?,
        };
        holding.update(|claim| (claim.state, claim.draft_id) = (State::Drafted, Some(id))).await?;
        Ok(id)
    }

    async fn create_draft(&self) -> Result<u64> {
        let Self { transaction, subject, .. } = self;
        let (job, key) = (transaction.job(subject), self.key(DRAFT).await);
        let input = transaction.draft_input(subject, &self.sealed.listing);
        let effect = CreateDraft {
            transaction,
            subject,
            marker: self.marker().await?,
            listing: self.marked_listing().await?,
            sent: false.into(),
        };
        // The ledger may know an id that the host's list does not show yet.
        let id = job.once(&key, &effect, &input).await?.id;
        match transaction.host.release(&subject.repository, id).await? {
            Some(_) => Ok(id),
            None => Ok(job.ensure(&key, &effect, &input).await?.id),
        }
    }

    pub(super) async fn marker(&self) -> Result<String> {
        self.transaction.marker(
            self.subject,
            &self.holding.claim().await.seal_id,
            &self.sealed.listing,
        )
    }

    /// The listing while the release is a draft. Publishing drops the marker.
    pub(super) async fn marked_listing(&self) -> Result<Listing> {
        Ok(with_marker(&self.sealed.listing, &self.marker().await?))
    }

    pub(super) async fn delete_stray_drafts(&self, pinned: u64) -> Result<()> {
        let Self { transaction, subject, sealed, .. } = self;
        let marker = self.marker().await?;
        let took_over = self.holding.claim().await.replaced_run.is_some();
        for draft in transaction.drafts_of(subject).await?.iter().filter(|draft| draft.id != pinned)
        {
            let is_unmarked = !is_marked(draft);
            let is_the_scripts = is_unmarked
                && draft.target == sealed.listing.target.as_str()
                && draft.title == sealed.listing.title;
            if draft.notes.contains(&marker) || (took_over && is_the_scripts) {
                transaction.delete_draft(subject, draft.id).await?;
            } else if is_unmarked {
                transaction.leave_alone(draft);
            }
        }
        Ok(())
    }
}

const DRAFT: &str = "draft";

pub(super) fn with_marker(listing: &Listing, marker: &str) -> Listing {
    Listing { notes: format!("{}\n\n{marker}", listing.notes.trim_end()), ..listing.clone() }
}

pub(super) fn is_marked(draft: &Release) -> bool {
    draft.notes.contains(OperationId::MARKER_START)
}

impl Transaction<'_> {
    pub(super) fn leave_alone(&self, Release { id, url, .. }: &Release) {
        self.retry.reporter.warn(&format!(
            "the draft {id} has this tag and is not ours, so it is left alone: {url}"
        ));
    }

    fn draft_input(&self, subject: &Subject, listing: &Listing) -> DraftInput {
        DraftInput {
            host: self.host.location(),
            repository: subject.repository.clone(),
            tag: subject.tag.clone(),
            listing: listing.clone(),
        }
    }

    pub(super) fn marker(
        &self,
        subject: &Subject,
        seal_id: &str,
        listing: &Listing,
    ) -> Result<String> {
        let identity = self.job(subject).identity::<CreateDraft>(
            &format!("{DRAFT}/{seal_id}"),
            &self.draft_input(subject, listing),
        )?;
        Ok(identity.operation_id.marker())
    }

    pub(super) async fn drafts_of(&self, subject: &Subject) -> Result<Vec<Release>> {
        let mut releases = self.host.releases(&subject.repository).await?;
        releases.retain(|release| release.draft && release.tag == subject.tag.as_str());
        Ok(releases)
    }

    /// The drafts of this tag that any seal has made.
    async fn marked_drafts(&self, subject: &Subject) -> Result<Vec<u64>> {
        let drafts = self.drafts_of(subject).await?;
        Ok(drafts.into_iter().filter(is_marked).map(|draft| draft.id).collect())
    }

    /// Once the tag has a public release, no draft of any seal can ever be published.
    pub(crate) async fn delete_leftover_drafts(
        &self,
        subject: &Subject,
        public: u64,
    ) -> Result<()> {
        // A list that lags still shows the public release as the draft that it was.
        for id in self.marked_drafts(subject).await?.into_iter().filter(|&id| id != public) {
            self.delete_draft(subject, id).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_draft(&self, subject: &Subject, id: u64) -> Result<()> {
        let input = DeleteInput {
            host: self.host.location(),
            repository: subject.repository.clone(),
            release: id,
            asset: None,
        };
        self.job(subject).ensure("delete", &Delete(self.host), &input).await.map(drop)
    }

    pub(super) async fn require_push_access(&self, subject: &Subject) -> Result<()> {
        match self.host.can_push(&subject.repository).await? {
            true => Ok(()),
            false => Err(TransactionError::NoPushAccess(subject.repository.clone()).into()),
        }
    }
}

struct CreateDraft<'a> {
    transaction: &'a Transaction<'a>,
    subject: &'a Subject,
    marker: String,
    listing: Listing,
    sent: AtomicBool,
}

#[derive(Serialize, Deserialize)]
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
        let Transaction { host, retry, .. } = self.transaction;
        let is_ours = |release: &&Release| {
            release.tag == input.tag.as_str()
                && self.subject.check_target(&input.listing, release).is_ok()
                && release.notes.contains(&self.marker)
        };
        let find = || async {
            Ok(host
                .releases(&input.repository)
                .await?
                .iter()
                .filter(is_ours)
                .map(|draft| draft.id)
                .min())
        };
        // After a lost reply, the draft may exist and not be listed yet.
        let id = if self.sent.load(Ordering::Relaxed) {
            retry.briefly().until_visible("the draft", find).await
        } else {
            find().await
        };
        Ok(id?.map(|id| Drafted { id }))
    }

    async fn perform(&self, input: &DraftInput) -> Result<Drafted> {
        self.sent.store(true, Ordering::Relaxed);
        Ok(Drafted {
            id: self
                .transaction
                .host
                .create_draft(&input.repository, self.subject.shown(&self.listing))
                .await?
                .id,
        })
    }

    fn describe(&self, input: &DraftInput) -> String {
        format!("created a draft in {}", input.repository)
    }
}

/// Deletes a draft, or one asset of it.
pub(super) struct Delete<'a>(pub(super) &'a dyn ReleaseHost);

#[derive(Serialize, Deserialize)]
pub(super) struct DeleteInput {
    pub(super) host: String,
    pub(super) repository: Repository,
    pub(super) release: u64,
    pub(super) asset: Option<u64>,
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
                return Err(TransactionError::NoLongerADraft(release.id).into());
            }
            (Some(_), None) => false,
            (Some(_), Some(id)) => !self
                .0
                .assets(&input.repository, input.release)
                .await?
                .iter()
                .flatten()
                .any(|asset| asset.id == id),
        };
        Ok(is_gone.then_some(Made {}))
    }

    async fn perform(&self, input: &DeleteInput) -> Result<Made> {
        let Some(asset) = input.asset else {
            return self.0.delete_release(&input.repository, input.release).await.map(|()| Made {});
        };
        match self.0.delete_asset(&input.repository, asset).await? {
            crate::services::Conditional::Done(()) => Ok(Made {}),
            crate::services::Conditional::Stale => {
                Err(TransactionError::NoLongerADraft(input.release).into())
            }
        }
    }

    fn describe(&self, input: &DeleteInput) -> String {
        match input.asset {
            Some(asset) => format!("deleted the unfinished asset {asset}"),
            None => format!("deleted the draft {}", input.release),
        }
    }
}
