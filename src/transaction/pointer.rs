//! The pointer, which names only a verified release and never moves back (rules 3, 6 and 8).

use async_trait::async_trait;
use serde::Serialize;

use super::{
    CurrentPointer, Lineage, Movement, Relation, Subject, Transaction, TransactionError,
    VerifiedRelease,
};
use crate::{
    documents::{Pointer, Sha256, claim::State},
    effects::{Effect, Made},
    error::{Code, Context, Gate, Mismatch, Result, Status},
    services::{Conditional, Records, Version},
    verify::Bundle,
};

/// Which pointers a release may replace.
#[derive(Clone, Copy)]
pub(crate) enum MayReplace {
    /// Only the one that the release was sealed to replace.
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
            let current = CurrentPointer::read(&*self.records, &bundle.channel).await?;
            if let Some(settled) =
                self.decide(bundle, current.as_ref(), lineage, may_replace).await?
            {
                break settled;
            }
            if let Some(current) = &current {
                self.retire(current, lineage).await?;
            }
            let input = PointerInput {
                store: self.records.location(),
                pointer: bundle.pointer.clone(),
                predecessor: current.map(|current| current.sha256),
            };
            let key = format!("pointer/{}", bundle.manifest_sha256);
            match self.job(&subject).ensure(&key, &Swap(&*self.records), &input).await {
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

    /// What [`Self::advance`] would do.
    pub(super) async fn pointer_movement(
        &self,
        bundle: &Bundle,
        lineage: &dyn Lineage,
    ) -> Result<Movement> {
        let current = CurrentPointer::read(&*self.records, &bundle.channel).await?;
        let settled =
            self.decide(bundle, current.as_ref(), lineage, MayReplace::Predecessor).await?;
        let before = current.and_then(|current| current.tag());
        let after = if settled.is_some() { before.clone() } else { Some(bundle.tag.clone()) };
        Ok(Movement { channel: bundle.channel.clone(), before, after })
    }

    /// Decides whether the pointer is to be swapped. Gives the reason if it stays.
    async fn decide(
        &self,
        bundle: &Bundle,
        current: Option<&CurrentPointer>,
        lineage: &dyn Lineage,
        may_replace: MayReplace,
    ) -> Result<Option<Advanced>> {
        let reached = match current {
            _ if current.map(|current| current.sha256) == bundle.predecessor => return Ok(None),
            Some(current) => standing(bundle, current, lineage).await.gate(Gate::Lineage),
            None => Ok(None),
        };
        match (reached, may_replace) {
            (Err(error), _) if error.status() != Status::Refused => Err(error),
            (Ok(Some(Advanced::Superseded { by })), MayReplace::AnyEarlier { .. }) => {
                // Nothing is left to do for this release, so `status` must not go on asking for it.
                self.mark_done(&subject_of(bundle, lineage)?).await?;
                let name = Pointer::record_name(&bundle.channel);
                Err(TransactionError::Superseded { tag: bundle.tag.clone(), name, current: by })
                    .gate(Gate::Lineage)
            }
            (Ok(Some(settled)), _) => Ok(Some(settled)),
            (_, MayReplace::Predecessor) => {
                Err(moved(&subject_of(bundle, lineage)?, bundle, current, true).into())
            }
            (Err(error), MayReplace::AnyEarlier { replace })
                if current.is_some_and(|it| it.is_overruled(&error, replace)) =>
            {
                Ok(None)
            }
            (reached, MayReplace::AnyEarlier { .. }) => reached,
        }
    }

    /// As [`Self::reached`], of the pointer as it stands. One that is refused has reached nothing.
    pub(crate) async fn has_reached(&self, bundle: &Bundle, lineage: &dyn Lineage) -> Result<bool> {
        let current = CurrentPointer::read(&*self.records, &bundle.channel).await?;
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
        Ok(standing(bundle, current, lineage).await?.is_some())
    }

    /// Rule 6: a release is not made public once the pointer that it follows is gone.
    pub(super) async fn require_predecessor(
        &self,
        subject: &Subject,
        bundle: &Bundle,
    ) -> Result<()> {
        let current = CurrentPointer::read(&*self.records, &bundle.channel).await?;
        if current.as_ref().map(|current| current.sha256) == bundle.predecessor {
            return Ok(());
        }
        Err(moved(subject, bundle, current.as_ref(), false).into())
    }
}

/// Says whether the pointer is at a release or past it. Nothing if it is at an earlier one.
async fn standing(
    bundle: &Bundle,
    current: &CurrentPointer,
    lineage: &dyn Lineage,
) -> Result<Option<Advanced>> {
    if current.bytes == bundle.pointer.to_bytes() {
        return Ok(Some(Advanced::AlreadyCurrent));
    }
    Ok(match lineage.relate(current, bundle).await? {
        Relation::Later => Some(Advanced::Superseded { by: current.describe() }),
        Relation::Earlier => None,
    })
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
