//! Giving up an attempt at a release (rule 7).

use serde::Serialize;

use super::{StoredState, Subject, Transaction, TransactionError, claim::Slot, drafts::is_marked};
use crate::{
    documents::{
        Document, Pointer,
        claim::{Claim, State, StoredClaim},
    },
    error::Result,
};

#[derive(Serialize)]
pub(crate) struct Abandoned {
    /// False when no publication had begun.
    pub(crate) found: bool,
    pub(crate) deleted_drafts: Vec<u64>,
    /// lexops never deletes a tag.
    pub(crate) tag_remains: bool,
}

impl Transaction<'_> {
    /// Fences every holder first, and only then deletes the seal's drafts. It can be repeated.
    /// `take_over` is the run of Lex's former scripts whose claim may be given up.
    pub(crate) async fn abandon(
        &self,
        subject: &Subject,
        take_over: Option<&str>,
    ) -> Result<Abandoned> {
        self.require_push_access(subject).await?;
        // What is listed before the fence belongs to its seal or to an earlier one, never to a later.
        let drafts = self.drafts_of(subject).await?;
        let mut doomed = Vec::from_iter(drafts.iter().filter(|it| is_marked(it)).map(|it| it.id));
        let slot = self.slot(subject);
        let fenced = match &slot {
            Some(slot) => self.fence(slot, subject, take_over).await?,
            None => None,
        };
        if let Some(claim) = &fenced {
            doomed.extend(self.drafts_of_seal(subject, claim).await?);
        }
        doomed.retain(|_| !subject.is_staged_as_draft);
        doomed.sort();
        doomed.dedup();
        for &id in &doomed {
            self.delete_draft(subject, id).await?;
        }
        if take_over.is_some() {
            for draft in drafts.iter().filter(|it| !is_marked(it) && !doomed.contains(&it.id)) {
                self.leave_alone(draft);
            }
        }
        let found = fenced.is_some() || !doomed.is_empty();
        if let Some((slot, fenced)) = slot.zip(fenced) {
            // Until its seal is dropped, `status` and `abandon` count the claim as unfinished.
            slot.amend(|claim| claim.seal_id == fenced.seal_id && claim.sealed.take().is_some())
                .await?;
        }
        let tag_remains = self.host.tag(&subject.repository, &subject.tag).await?.is_some();
        Ok(Abandoned { found, deleted_drafts: doomed, tag_remains })
    }

    /// Gives the claim once it is stored as abandoned.
    async fn fence(
        &self,
        slot: &Slot,
        subject: &Subject,
        take_over: Option<&str>,
    ) -> Result<Option<Claim>> {
        let mut failures = 0;
        while let Some((etag, stored)) = slot.read_raw().await? {
            let mut claim = match stored {
                StoredState::Readable(StoredClaim::Current(claim)) => *claim,
                StoredState::Readable(StoredClaim::Legacy { run_id })
                    if take_over == Some(&run_id) =>
                {
                    if self.public(subject).await?.is_some() {
                        let (tag, reason) = (subject.tag.clone(), "it is public");
                        return Err(TransactionError::TooLate { tag, reason }.into());
                    }
                    Claim { replaced_run: Some(run_id), ..self.new_claim(subject) }
                }
                StoredState::Readable(StoredClaim::Legacy { run_id }) => {
                    return Err(
                        TransactionError::LegacyClaim { tag: subject.tag.clone(), run_id }.into()
                    );
                }
                // No run can hold a damaged claim, so none can go on to a patch.
                StoredState::Damaged(_) => self.new_claim(subject),
                StoredState::TooNew(error) => return Err(error),
            };
            if claim.state == State::Abandoned {
                return Ok(Some(claim));
            }
            if let Some(reason) = self.too_late(subject, &claim).await? {
                return Err(TransactionError::TooLate { tag: subject.tag.clone(), reason }.into());
            }
            (claim.state, claim.holder, claim.stopped) = (State::Abandoned, None, None);
            if slot.swap(Some(&etag), &claim, &mut failures).await?.is_some() {
                self.effects.note(format!("abandoned {}", subject.claim_blob));
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }

    /// From `publishing` on, a patch may be on its way, and nothing can recall it.
    async fn too_late(&self, subject: &Subject, claim: &Claim) -> Result<Option<&'static str>> {
        match claim.state {
            State::Done => return Ok(Some("it has been published")),
            State::Publishing => {}
            _ => return Ok(None),
        }
        if self.public(subject).await?.is_some() {
            return Ok(Some("it is public"));
        }
        for blob in self.store()?.list("current/").await? {
            let Some(blob) = self.store()?.read(&blob.name, Pointer::LIMIT).await? else {
                continue;
            };
            if Pointer::parse(&blob.bytes)
                .is_ok_and(|pointer| pointer.release() == Some((&subject.repository, &subject.tag)))
            {
                return Ok(Some("a pointer names it"));
            }
        }
        let draft = match claim.draft_id {
            Some(id) => self.host.release(&subject.repository, id).await?,
            None => None,
        };
        Ok(match draft {
            Some(release) if !release.draft => Some("it is public"),
            Some(_) if !claim.tag_spent => {
                Some("the request to make it public may already have been sent")
            }
            _ => None,
        })
    }

    /// By marker and by pinned id, whatever their tag: an edit at the host can reset a draft's tag.
    async fn drafts_of_seal(&self, subject: &Subject, claim: &Claim) -> Result<Vec<u64>> {
        let Some(sealed) = &claim.sealed else { return Ok(Vec::new()) };
        let marker = self.marker(subject, &claim.seal_id, &sealed.listing)?;
        let mut releases = self.host.releases(&subject.repository).await?;
        if let Some(id) = claim.draft_id {
            releases.extend(self.host.release(&subject.repository, id).await?);
        }
        // The claim is not trusted, so its pinned id alone does not condemn someone else's draft.
        let is_pinned = |id, tag: &str| claim.draft_id == Some(id) && tag == subject.tag.as_str();
        releases.retain(|release| {
            release.draft
                && (release.notes.contains(&marker) || is_pinned(release.id, &release.tag))
        });
        Ok(releases.into_iter().map(|draft| draft.id).collect())
    }
}
