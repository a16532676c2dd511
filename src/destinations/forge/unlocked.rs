//! Taking back a release that its host has published and not locked (rule 12).
//!
//! A job's own token cannot read whether releases are immutable, so only the release itself shows
//! it. Turning the setting on locks no release that is public already, but it does lock a draft
//! that is published again.

use async_trait::async_trait;

use super::{Drafts, publishing::ReleaseInput};
use crate::{
    documents::{Claim, Listing, Sealed, claim::State},
    effects::{Effect, Made},
    error::{Result, Status},
    services::{Conditional, Release},
};

impl Drafts<'_> {
    /// Makes a public release a draft again, if its claim was publishing it. Otherwise, or if the host has
    /// locked it after all, it gives the release back, and G11 decides.
    pub(super) async fn take_back(&self, release: Release) -> Result<Option<Release>> {
        let (Self { transaction, subject, .. }, id) = (self, release.id);
        let claim = match transaction.current_claim(subject).await {
            Err(error) if matches!(error.status(), Status::Refused | Status::Conflict) => None,
            claim => claim?.filter(|claim| is_publishing(claim, id)),
        };
        let Some(Claim { seal_id, sealed: Some(Sealed { listing, .. }), .. }) = claim else {
            return Ok(Some(release));
        };
        let effect = Unpublish { drafts: *self, listing: self.marked(&seal_id, &listing)? };
        let key = format!("unpublish/{seal_id}");
        transaction.job(subject).ensure(&key, &effect, &self.input(id)).await?;
        if let Some(public) = self.public(id).await? {
            return Ok(Some(public));
        }
        let step_back = |claim: &mut Claim| {
            is_publishing(claim, id)
                && std::mem::replace(&mut claim.state, State::Drafted) != State::Drafted
        };
        transaction.amend_claim(subject, step_back).await.map(|()| None)
    }
}

fn is_publishing(claim: &Claim, draft: u64) -> bool {
    claim.state == State::Publishing && claim.draft_id == Some(draft)
}

struct Unpublish<'a> {
    drafts: Drafts<'a>,
    /// With the marker, by which a later run knows the draft.
    listing: Listing,
}

#[async_trait]
impl Effect for Unpublish<'_> {
    const ID: &'static str = "github.unpublish.v1";
    type Input = ReleaseInput;
    type Receipt = Made;

    async fn lookup(&self, input: &ReleaseInput) -> Result<Option<Made>> {
        Ok(self.drafts.public(input.id).await?.is_none_or(|it| it.immutable).then_some(Made {}))
    }

    async fn perform(&self, ReleaseInput { repository, id, .. }: &ReleaseInput) -> Result<Made> {
        let (Conditional::Done(()) | Conditional::Stale) =
            self.drafts.host.unpublish(repository, *id, self.drafts.shown(&self.listing)).await?;
        Ok(Made {})
    }

    fn describe(&self, input: &ReleaseInput) -> String {
        format!("made {} a draft again", input.tag)
    }
}
