//! The pointer, which names only a verified release and never moves back (rules 3, 6 and 8).

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Subject, Transaction, TransactionError, VerifiedRelease};
use crate::{
    documents::{Document, ETag, Pointer, PublisherId, Sha256, Tag, claim::State},
    effects::{Effect, Made},
    error::{Context, Gate, Result, Status, conflict},
    services::{
        Conditional,
        blobs::{BlobStore, Condition},
    },
    verify::bundle::Bundle,
};

/// The bytes at a pointer's name. Nothing about them is proved yet.
#[derive(Clone)]
pub(crate) struct CurrentPointer {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) sha256: Sha256,
    pub(crate) etag: ETag,
}

impl CurrentPointer {
    pub(crate) async fn read(blobs: &dyn BlobStore, owner: &PublisherId) -> Result<Option<Self>> {
        let name = Pointer::blob_name(owner);
        let blob = blobs.read(&name, Pointer::LIMIT).await?;
        Ok(blob.map(|blob| Self {
            name,
            sha256: Sha256::of(&blob.bytes),
            bytes: blob.bytes,
            etag: blob.etag,
        }))
    }

    pub(crate) fn parse(&self) -> Result<Pointer> {
        Pointer::parse(&self.bytes)
    }

    /// The tag that it says that it names.
    pub(crate) fn tag(&self) -> Option<Tag> {
        Some(self.parse().ok()?.release()?.1.clone())
    }

    /// That tag, or failing that its digest.
    pub(crate) fn describe(&self) -> String {
        self.tag().map_or_else(|| format!("the pointer {}", self.sha256), |tag| tag.to_string())
    }
}

/// Where the release that a pointer names stands, seen from ours.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    /// Ours replaces it, whichever pointer ours was sealed to replace.
    LowerVersion,
    Earlier,
    Later,
    /// Neither follows the other.
    Sibling,
}

/// G5, which each kind of release defines.
#[async_trait]
pub(crate) trait Lineage: Sync {
    /// Refuses a pointer that is not authentic.
    async fn relate(&self, current: &CurrentPointer, ours: &Bundle) -> Result<Relation>;
}

/// Which pointers may be replaced.
#[derive(Clone, Copy)]
pub(crate) enum Mandate {
    /// Only the one that the release was sealed to replace, or one that names a lower version.
    Predecessor,
    /// Any that passes G5, and one that a person names by its digest.
    Operator { replace: Option<Sha256> },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "state")]
pub(crate) enum Advanced {
    Moved,
    AlreadyCurrent,
    Superseded { by: String },
}

/// What a pointer that passes G5 means for a release.
enum Standing {
    /// It is at the release, or past it.
    Reached(Advanced),
    /// The release may replace it.
    Outranked,
    /// Only a person's `pointer advance` may replace it.
    Diverged,
}

impl Transaction<'_> {
    /// Points at a release, unless the pointer has gone past it.
    pub(crate) async fn advance(
        &self,
        to: &VerifiedRelease,
        lineage: &dyn Lineage,
        mandate: Mandate,
    ) -> Result<Advanced> {
        let bundle = &to.bundle;
        let subject = Subject::of(bundle);
        let advanced = loop {
            let current = CurrentPointer::read(self.store()?, bundle.pointer.owner()).await?;
            if let Some(settled) = self.decide(bundle, current.as_ref(), lineage, mandate).await? {
                break settled;
            }
            if let Some(current) = &current {
                self.retire(current).await?;
            }
            let input = PointerInput {
                store: self.store()?.location(),
                pointer: bundle.pointer.clone(),
                predecessor: current.map(|current| current.sha256),
            };
            let key = format!("pointer/{}", bundle.manifest_sha256);
            match self.job(&subject).ensure(&key, &Swap(self.store()?), &input).await {
                Ok(_) => break Advanced::Moved,
                Err(error) if error.code() == SWAP_LOST => continue,
                Err(error) => return Err(error),
            }
        };
        self.mark_done(&subject).await.map(|()| advanced)
    }

    pub(crate) async fn mark_done(&self, subject: &Subject) -> Result<()> {
        let Some(slot) = self.slot(subject) else { return Ok(()) };
        // The documents are public now, so the claim need not keep them.
        slot.amend(|claim| {
            (claim.holder, claim.sealed, claim.stopped) = (None, None, None);
            std::mem::replace(&mut claim.state, State::Done) != State::Done
        })
        .await
    }

    /// Once a pointer is replaced, only its release's claim shows that it has been named. The run
    /// that moved it may have died before it could say so there.
    async fn retire(&self, current: &CurrentPointer) -> Result<()> {
        let Ok(pointer) = current.parse() else { return Ok(()) };
        let Some((repository, tag)) = pointer.release() else { return Ok(()) };
        let subject = Subject::named(repository, tag);
        let claim = match self.current_claim(&subject).await {
            Err(error) if error.is_refusal() => None,
            claim => claim?,
        };
        match claim.filter(|claim| claim.state == State::Publishing) {
            Some(claim) if self.already_public(&subject, claim.draft_id).await?.is_some() => {
                self.mark_done(&subject).await
            }
            _ => Ok(()),
        }
    }

    /// Says why the pointer stays, or nothing when it is to be swapped.
    pub(super) async fn decide(
        &self,
        bundle: &Bundle,
        current: Option<&CurrentPointer>,
        lineage: &dyn Lineage,
        mandate: Mandate,
    ) -> Result<Option<Advanced>> {
        let digest = current.map(|current| current.sha256);
        let standing = match (bundle.behind(), current) {
            (Some(higher), _) => {
                let by = current.map_or_else(|| higher.to_string(), CurrentPointer::describe);
                Ok(Standing::Reached(Advanced::Superseded { by }))
            }
            _ if digest == bundle.predecessor && bundle.outranked_by().is_none() => {
                return Ok(None);
            }
            (None, Some(current)) => {
                self.standing(bundle, current, lineage).await.gate(Gate::Lineage)
            }
            (None, None) => Ok(Standing::Diverged),
        };
        match (standing, mandate) {
            (Err(error), _) if error.status() != Status::Refused => Err(error),
            (Ok(Standing::Reached(Advanced::Superseded { by })), Mandate::Operator { .. }) => {
                // Nothing is left to do for this release, so `status` must not go on asking for it.
                self.mark_done(&Subject::of(bundle)).await?;
                let name = Pointer::blob_name(bundle.pointer.owner());
                Err(TransactionError::Superseded { tag: bundle.tag.clone(), name, current: by })
                    .gate(Gate::Lineage)
            }
            (Ok(Standing::Reached(settled)), _) => Ok(Some(settled)),
            (Ok(Standing::Outranked), _) => Ok(None),
            (_, Mandate::Predecessor) => Err(moved(bundle, current, true).into()),
            (Err(error), Mandate::Operator { replace })
                if replace == digest && error.code() == Self::UNAUTHENTIC =>
            {
                Ok(None)
            }
            (standing, Mandate::Operator { .. }) => standing.map(|_| None),
        }
    }

    /// The code of the one refusal that `--replace-pointer` overrules (rule 8).
    pub(crate) const UNAUTHENTIC: &'static str = "POINTER_UNAUTHENTIC";

    /// As [`Self::reached`], of the pointer as it stands. One that is refused has reached nothing.
    pub(crate) async fn has_reached(&self, bundle: &Bundle, lineage: &dyn Lineage) -> Result<bool> {
        let current = CurrentPointer::read(self.store()?, bundle.pointer.owner()).await?;
        let Some(current) = current else { return Ok(false) };
        match self.reached(bundle, &current, lineage).await {
            Err(error) if error.is_refusal() => Ok(false),
            reached => reached,
        }
    }

    /// Whether the pointer is at this release or past it.
    pub(super) async fn reached(
        &self,
        bundle: &Bundle,
        current: &CurrentPointer,
        lineage: &dyn Lineage,
    ) -> Result<bool> {
        Ok(matches!(self.standing(bundle, current, lineage).await?, Standing::Reached(_)))
    }

    async fn standing(
        &self,
        bundle: &Bundle,
        current: &CurrentPointer,
        lineage: &dyn Lineage,
    ) -> Result<Standing> {
        let settled = |at: &CurrentPointer| match at.bytes == bundle.pointer.to_bytes() {
            true => Advanced::AlreadyCurrent,
            false => Advanced::Superseded { by: at.describe() },
        };
        if settled(current) == Advanced::AlreadyCurrent {
            return Ok(Standing::Reached(Advanced::AlreadyCurrent));
        }
        Ok(match lineage.relate(current, bundle).await? {
            Relation::Later => Standing::Reached(settled(current)),
            // If the pointer has named ours before, naming it again would be a step back. It may
            // have come to name ours only since it was read.
            Relation::Sibling if self.is_done(&Subject::of(bundle)).await? => {
                let latest = CurrentPointer::read(self.store()?, bundle.pointer.owner()).await?;
                Standing::Reached(settled(latest.as_ref().unwrap_or(current)))
            }
            Relation::LowerVersion => Standing::Outranked,
            Relation::Earlier | Relation::Sibling => Standing::Diverged,
        })
    }

    async fn is_done(&self, subject: &Subject) -> Result<bool> {
        Ok(self.current_claim(subject).await?.is_some_and(|claim| claim.state == State::Done))
    }

    /// Rule 6: a release is not made public once the pointer that it follows is gone, unless their
    /// versions say which of it and the new current release belongs in the channel.
    pub(super) async fn require_predecessor(&self, bundle: &Bundle) -> Result<()> {
        let Some(blobs) = self.blobs.as_deref() else { return Ok(()) };
        let current = CurrentPointer::read(blobs, bundle.pointer.owner()).await?;
        let is_ranked = |tag: Tag| bundle.files().is_ok() && bundle.tag.rank(&tag).is_some();
        if current.as_ref().map(|current| current.sha256) == bundle.predecessor
            || bundle.behind().is_some()
            || current.as_ref().and_then(CurrentPointer::tag).is_some_and(is_ranked)
        {
            return Ok(());
        }
        Err(moved(bundle, current.as_ref(), false).into())
    }
}

fn moved(bundle: &Bundle, current: Option<&CurrentPointer>, is_public: bool) -> TransactionError {
    TransactionError::PointerMoved {
        subject: Subject::of(bundle),
        name: Pointer::blob_name(bundle.pointer.owner()),
        expected: bundle
            .predecessor
            .map_or("nothing".to_owned(), |digest| format!("the pointer {digest}")),
        found: current.map_or("nothing".to_owned(), CurrentPointer::describe),
        is_public,
    }
}

const SWAP_LOST: &str = "POINTER_SWAP_LOST";

#[derive(Debug, thiserror::Error)]
#[error("another run moved the pointer first")]
struct SwapLost;

impl crate::error::Diagnostic for SwapLost {
    fn diagnose(&self) -> crate::error::Diagnosis {
        conflict(SWAP_LOST)
    }
}

struct Swap<'a>(&'a dyn BlobStore);

#[derive(Serialize, Deserialize)]
struct PointerInput {
    store: String,
    pointer: Pointer,
    /// The digest of the only pointer that may be replaced; null when there must be none.
    predecessor: Option<Sha256>,
}

impl Swap<'_> {
    /// The condition under which to write, or nothing when the pointer is ours already.
    async fn pending(&self, input: &PointerInput) -> Result<Option<Condition>> {
        match CurrentPointer::read(self.0, input.pointer.owner()).await? {
            Some(current) if current.bytes == input.pointer.to_bytes() => Ok(None),
            current if current.as_ref().map(|current| current.sha256) == input.predecessor => {
                Ok(Some(Condition::as_seen(current.as_ref().map(|current| &current.etag))))
            }
            _ => Err(SwapLost.into()),
        }
    }
}

#[async_trait]
impl Effect for Swap<'_> {
    const ID: &'static str = "blob.pointer.v1";
    type Input = PointerInput;
    type Receipt = Made;

    async fn lookup(&self, input: &PointerInput) -> Result<Option<Made>> {
        Ok(self.pending(input).await?.is_none().then_some(Made {}))
    }

    // Won or lost, the loop ends only on reading our own bytes back.
    async fn perform(&self, input: &PointerInput) -> Result<Made> {
        let name = Pointer::blob_name(input.pointer.owner());
        while let Some(condition) = self.pending(input).await? {
            let (Conditional::Done(_) | Conditional::Stale) =
                self.0.put(&name, input.pointer.to_bytes().into(), &condition).await?;
        }
        Ok(Made {})
    }

    fn describe(&self, input: &PointerInput) -> String {
        format!("moved {}", Pointer::blob_name(input.pointer.owner()))
    }
}
