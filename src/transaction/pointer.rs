//! The pointer, which names only a verified release and never moves back (rules 3, 6 and 8).

use async_trait::async_trait;
use serde::Serialize;

use super::{
    CurrentPointer, Lineage, Relation, Subject, Transaction, TransactionError, VerifiedRelease,
};
use crate::{
    documents::{Pointer, Sha256, Tag, claim::State},
    effects::{Effect, Made},
    error::{Code, Context, Gate, Mismatch, Result, Status},
    services::{Conditional, Records, Version},
    verify::Bundle,
};

/// Which pointers a release may replace.
#[derive(Clone, Copy)]
pub(crate) enum MayReplace {
    /// Only the one that the release was sealed to replace, or one that names a lower version.
    Predecessor,
    /// Any that passes G5, and one that a person names by its digest.
    AnyEarlier { replace: Option<Sha256> },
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
        may_replace: MayReplace,
    ) -> Result<Advanced> {
        let bundle = &to.bundle;
        let subject = subject_of(bundle, lineage)?;
        let advanced = loop {
            let current = CurrentPointer::read(self.records()?, &bundle.channel).await?;
            if let Some(settled) =
                self.decide(bundle, current.as_ref(), lineage, may_replace).await?
            {
                break settled;
            }
            if let Some(current) = &current {
                self.retire(current, lineage).await?;
            }
            let input = PointerInput {
                store: self.records()?.location(),
                pointer: bundle.pointer.clone(),
                predecessor: current.map(|current| current.sha256),
            };
            let key = format!("pointer/{}", bundle.manifest_sha256);
            match self.job(&subject).ensure(&key, &Swap(self.records()?), &input).await {
                Ok(_) => break Advanced::Moved,
                Err(error) if error.cause() == Code::POINTER_SWAP_LOST => continue,
                Err(error) => return Err(error),
            }
        };
        self.mark_done(&subject).await.map(|()| advanced)
    }

    pub(crate) async fn mark_done(&self, subject: &Subject) -> Result<()> {
        // The documents are public now, so the claim need not keep them.
        self.amend_claim(subject, |claim| {
            (claim.holder, claim.sealed, claim.stopped) = (None, None, None);
            std::mem::replace(&mut claim.state, State::Done) != State::Done
        })
        .await
    }

    /// Once a pointer is replaced, only its release's claim shows that it has been named. The run
    /// that moved it may have died before it could say so there.
    async fn retire(&self, current: &CurrentPointer, lineage: &dyn Lineage) -> Result<()> {
        let Ok(pointer) = current.parse() else { return Ok(()) };
        let named =
            pointer.release().and_then(|(repository, tag)| lineage.subject(repository, tag));
        let Some(subject) = named else { return Ok(()) };
        let claim = match self.current_claim(&subject).await {
            Err(error) if error.is_refusal() => None,
            claim => claim?,
        };
        match claim.filter(|claim| claim.state == State::Publishing) {
            Some(claim) if self.already_public(&subject, Some(&claim)).await?.is_some() => {
                self.mark_done(&subject).await
            }
            _ => Ok(()),
        }
    }

    /// Decides whether the pointer is to be swapped. Gives the reason if it stays.
    pub(super) async fn decide(
        &self,
        bundle: &Bundle,
        current: Option<&CurrentPointer>,
        lineage: &dyn Lineage,
        may_replace: MayReplace,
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
        match (standing, may_replace) {
            (Err(error), _) if error.status() != Status::Refused => Err(error),
            (Ok(Standing::Reached(Advanced::Superseded { by })), MayReplace::AnyEarlier { .. }) => {
                // Nothing is left to do for this release, so `status` must not go on asking for it.
                self.mark_done(&subject_of(bundle, lineage)?).await?;
                let name = Pointer::record_name(&bundle.channel);
                Err(TransactionError::Superseded { tag: bundle.tag.clone(), name, current: by })
                    .gate(Gate::Lineage)
            }
            (Ok(Standing::Reached(settled)), _) => Ok(Some(settled)),
            (Ok(Standing::Outranked), _) => Ok(None),
            (_, MayReplace::Predecessor) => {
                Err(moved(&subject_of(bundle, lineage)?, bundle, current, true).into())
            }
            (Err(error), MayReplace::AnyEarlier { replace })
                if current.is_some_and(|it| it.is_overruled(&error, replace)) =>
            {
                Ok(None)
            }
            (standing, MayReplace::AnyEarlier { .. }) => standing.map(|_| None),
        }
    }

    /// As [`Self::reached`], of the pointer as it stands. One that is refused has reached nothing.
    pub(crate) async fn has_reached(&self, bundle: &Bundle, lineage: &dyn Lineage) -> Result<bool> {
        let current = CurrentPointer::read(self.records()?, &bundle.channel).await?;
        let Some(current) = current else { return Ok(false) };
        match self.reached(bundle, &current, lineage).await {
            Err(error) if error.is_refusal() => Ok(false),
            reached => reached,
        }
    }

    /// Whether the pointer is at this release or past it.
    pub(crate) async fn reached(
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
            Relation::Sibling if self.is_done(&subject_of(bundle, lineage)?).await? => {
                let latest = CurrentPointer::read(self.records()?, &bundle.channel).await?;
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
    pub(super) async fn require_predecessor(
        &self,
        subject: &Subject,
        bundle: &Bundle,
    ) -> Result<()> {
        let Some(records) = self.records.as_deref() else { return Ok(()) };
        let current = CurrentPointer::read(records, &bundle.channel).await?;
        let is_ranked = |tag: Tag| bundle.is_ranked_against(&tag);
        if current.as_ref().map(|current| current.sha256) == bundle.predecessor
            || bundle.behind().is_some()
            || current.as_ref().and_then(CurrentPointer::tag).is_some_and(is_ranked)
        {
            return Ok(());
        }
        Err(moved(subject, bundle, current.as_ref(), false).into())
    }
}

fn subject_of(bundle: &Bundle, lineage: &dyn Lineage) -> Result<Subject> {
    let other = || Mismatch::new(format!("the kind of {}", bundle.tag), "the pointer's", "another");
    Ok(lineage.subject(&bundle.repository, &bundle.tag).ok_or_else(other)?)
}

fn moved(
    subject: &Subject,
    bundle: &Bundle,
    current: Option<&CurrentPointer>,
    is_public: bool,
) -> TransactionError {
    TransactionError::PointerMoved {
        subject: subject.clone(),
        name: Pointer::record_name(&bundle.channel),
        expected: bundle
            .predecessor
            .map_or("nothing".to_owned(), |digest| format!("the pointer {digest}")),
        found: current.map_or("nothing".to_owned(), CurrentPointer::describe),
        is_public,
    }
}

struct Swap<'a>(&'a dyn Records);

#[derive(Serialize)]
struct PointerInput {
    store: String,
    pointer: Pointer,
    /// The digest of the only pointer that may be replaced; null when there must be none.
    predecessor: Option<Sha256>,
}

impl Swap<'_> {
    /// Reads the pointer, and gives what a swap must expect: its version, or its absence. Nothing
    /// when it is ours already.
    async fn pending(&self, input: &PointerInput) -> Result<Option<Option<Version>>> {
        match CurrentPointer::read(self.0, &input.pointer.channel()).await? {
            Some(current) if current.bytes == input.pointer.to_bytes() => Ok(None),
            current if current.as_ref().map(|current| current.sha256) == input.predecessor => {
                Ok(Some(current.map(|current| current.version)))
            }
            _ => Err(TransactionError::SwapLost.into()),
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
        let name = Pointer::record_name(&input.pointer.channel());
        while let Some(seen) = self.pending(input).await? {
            let (Conditional::Done(_) | Conditional::Stale) =
                self.0.swap(&name, seen.as_ref(), input.pointer.to_bytes().into()).await?;
        }
        Ok(Made {})
    }

    fn describe(&self, input: &PointerInput) -> String {
        format!("moved {}", Pointer::record_name(&input.pointer.channel()))
    }
}
