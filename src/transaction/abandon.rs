//! Giving up an attempt at a release (rule 7).

use serde::Serialize;

use super::{Progress, Subject, Transaction, TransactionError};
use crate::{
    documents::{Claim, ClaimRecord, Document, Pointer, claim::State},
    error::Result,
};

#[derive(Default, Serialize)]
pub(crate) struct Abandoned {
    /// False when no publication had begun.
    pub(crate) found: bool,
    pub(crate) deleted_drafts: Vec<u64>,
    /// lexops never deletes a tag.
    pub(crate) tag_remains: bool,
}

impl Transaction<'_> {
    /// Stops any other run from continuing, then deletes what the attempt has uploaded. It can be
    /// repeated.
    pub(crate) async fn abandon(&self, subject: &Subject) -> Result<Abandoned> {
        self.destination.abandon(self, subject).await
    }

    /// Stores the claim as abandoned, so that its holder's next write fails. Gives that claim.
    pub(crate) async fn stop_runs(&self, subject: &Subject) -> Result<Option<Claim>> {
        let (slot, mut failures) = (self.slot(subject), 0);
        while let Some((version, record)) = slot.read_record().await? {
            let mut claim = match record {
                ClaimRecord::Readable(claim) => *claim,
                // No run can hold a damaged claim, so none can go on to publish.
                ClaimRecord::Damaged(_) => self.new_claim(subject),
                ClaimRecord::Foreign(other) => return Err(other.refusal(&subject.tag)),
                ClaimRecord::TooNew(error) => return Err(error),
            };
            match claim.state {
                State::Abandoned => return Ok(Some(claim)),
                State::Done => return Err(TransactionError::Published(subject.tag.clone()).into()),
                _ => {}
            }
            if let Some(reason) = self.too_late(subject, &claim).await? {
                return Err(TransactionError::TooLate { tag: subject.tag.clone(), reason }.into());
            }
            (claim.state, claim.holder, claim.stopped) = (State::Abandoned, None, None);
            if slot.swap(Some(&version), &claim, &mut failures).await?.is_some() {
                self.effects.note(format!("abandoned {}", slot.name));
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }

    /// Ends the abandoning of a claim. Until then, `status` and `abandon` count it as unfinished.
    pub(crate) async fn drop_seal(&self, subject: &Subject, stopped: &Claim) -> Result<()> {
        let drop_seal =
            |it: &mut Claim| it.seal_id == stopped.seal_id && it.sealed.take().is_some();
        self.amend_claim(subject, drop_seal).await
    }

    /// Says why an attempt can no longer be given up. From `publishing` on, a request may be on its
    /// way, and nothing can recall it.
    async fn too_late(&self, subject: &Subject, claim: &Claim) -> Result<Option<&'static str>> {
        if claim.state != State::Publishing {
            return Ok(None);
        }
        Ok(match self.destination.progress(subject, Some(claim)).await? {
            Progress::Public(_) => Some("it is public"),
            _ if self.is_pointed_at(subject).await? => Some("a pointer names it"),
            Progress::Private => Some("the request to make it public may already have been sent"),
            Progress::Absent => None,
        })
    }

    async fn is_pointed_at(&self, Subject { repository, tag, .. }: &Subject) -> Result<bool> {
        for name in self.records.names(Pointer::PREFIX).await? {
            let record = self.records.read(&name, Pointer::LIMIT).await?;
            let pointer = record.and_then(|record| Pointer::parse(&record.bytes).ok());
            if pointer.is_some_and(|pointer| pointer.release() == Some((repository, tag))) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
