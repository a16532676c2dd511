//! Deciding a release's bytes, or adopting those that an earlier run decided (rules 2 and 6).

use async_trait::async_trait;
use serde::Serialize;

use super::{
    Checked, Options, Publishable, Subject, Transaction, TransactionError, claim::Holding,
};
use crate::{
    documents::{Canonical, Claim, Listing, Sealed, claim::State},
    effects::{Effect, Made},
    error::{Code, Context, Gate, Mismatch, Result, same},
    services::Release,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Draft,
    Public,
}

/// A sealed release whose claim this run holds. A destination converges on it.
pub(crate) struct Attempt<'a> {
    pub(crate) transaction: &'a Transaction<'a>,
    pub(crate) kind: &'a dyn Publishable,
    pub(crate) subject: &'a Subject,
    pub(crate) options: &'a Options,
    pub(crate) holding: &'a Holding,
    pub(crate) sealed: Sealed,
    /// This run's own view of the seal. The claim's listing may be outdated or forged.
    pub(crate) checked: Checked,
    goal: Goal,
    /// An earlier run may have asked for it to be public, and then the only way is forward.
    is_committed: bool,
}

impl Attempt<'_> {
    /// A destination calls this between its upload and its checks.
    pub(crate) async fn wait_until_publishable(&self) -> Result<()> {
        if self.is_committed { Ok(()) } else { self.kind.wait_until_publishable().await }
    }

    /// Ends G10, and records that the release may be public from now on, so that it can no longer
    /// be abandoned. False when this run is to stop at a complete draft.
    pub(crate) async fn begin_publishing(&self) -> Result<bool> {
        self.require_predecessor().await.gate(Gate::Draft)?;
        if self.goal == Goal::Public {
            self.holding.update(|claim| claim.state = State::Publishing).await?;
        }
        Ok(self.goal == Goal::Public)
    }

    async fn require_predecessor(&self) -> Result<()> {
        match self.checked.bundle.as_ref().filter(|_| !self.is_committed) {
            Some(bundle) => self.transaction.require_predecessor(self.subject, bundle).await,
            None => Ok(()),
        }
    }

    /// The key of one step's effect. A new seal has new keys.
    pub(crate) async fn key(&self, step: &str) -> String {
        format!("{step}/{}", self.holding.claim().await.seal_id)
    }

    pub(crate) async fn ensure<E: Effect>(
        &self,
        step: &str,
        effect: &E,
        input: &E::Input,
    ) -> Result<E::Receipt> {
        self.transaction.job(self.subject).ensure(&self.key(step).await, effect, input).await
    }
}

impl Transaction<'_> {
    /// Takes a release whose claim this run holds from any state to the goal.
    pub(super) async fn converge(
        &self,
        goal: Goal,
        kind: &dyn Publishable,
        holding: &Holding,
        options: &Options,
    ) -> Result<Release> {
        let (subject, claim) = (kind.subject(), holding.claim().await);
        if let Some(release) = self.already_public(subject, Some(&claim)).await? {
            return Ok(release);
        }
        let (sealed, checked) = match (claim.state, claim.sealed) {
            (State::Done, _) => {
                return Err(TransactionError::ReleaseDeleted(
                    subject.tag.clone(),
                    subject.successor,
                )
                .into());
            }
            (State::Claimed, _) | (_, None) => self.seal(kind, holding).await?,
            (_, Some(sealed)) => adopt(kind, &sealed).await.map(|checked| (sealed, checked))?,
        };
        let is_committed = claim.state == State::Publishing;
        let attempt = Attempt {
            transaction: self,
            kind,
            subject,
            options,
            holding,
            sealed,
            checked,
            goal,
            is_committed,
        };
        attempt.require_predecessor().await?;
        self.destination.converge(&attempt).await
    }

    /// Seals a release without taking its claim, for `work` that leaves it private. Runs agree on
    /// the seal's id by deriving it from the bytes.
    pub(crate) async fn with_private_attempt<T>(
        &self,
        kind: &dyn Publishable,
        work: impl AsyncFnOnce(&Attempt) -> Result<T>,
    ) -> Result<T> {
        let (subject, options) = (kind.subject(), &Options::default());
        let (sealed, checked) = self.assemble(kind, "").await?;
        let holding = &self.hold_privately(Claim {
            state: State::Sealed,
            seal_id: Canonical::of(&sealed.contents.assets)?.digest().to_string(),
            sealed: Some(sealed.clone()),
            ..self.new_claim(subject)
        });
        let (transaction, goal, is_committed) = (self, Goal::Draft, false);
        work(&Attempt {
            transaction,
            kind,
            subject,
            options,
            holding,
            sealed,
            checked,
            goal,
            is_committed,
        })
        .await
    }

    pub(super) async fn already_public(
        &self,
        subject: &Subject,
        claim: Option<&Claim>,
    ) -> Result<Option<Release>> {
        Ok(self.destination.progress(subject, claim).await?.public())
    }

    async fn seal(&self, kind: &dyn Publishable, holding: &Holding) -> Result<(Sealed, Checked)> {
        let (sealed, checked) = self.assemble(kind, holding.holder_id()).await?;
        let key = format!("seal/{}", holding.claim().await.seal_id);
        let input =
            SealInput { store: self.records.location(), claim: kind.subject().claim.clone() };
        self.job(kind.subject()).ensure(&key, &Seal { holding, sealed: &sealed }, &input).await?;
        Ok((sealed, checked))
    }

    /// Has the kind make its contents, and checks them (G9).
    async fn assemble(&self, kind: &dyn Publishable, holder_id: &str) -> Result<(Sealed, Checked)> {
        let (contents, limits) = (kind.assemble(holder_id).await?, self.destination.limits());
        let g9 = async {
            limits.check_count(contents.assets.len())?;
            contents.assets.iter().try_for_each(|(name, it)| limits.check_size(name, it.size))?;
            kind.verify_contents(&contents).await
        };
        let checked = g9.await.gate(Gate::Bundle)?;
        Ok((Sealed { listing: checked.listing.clone(), contents }, checked))
    }
}

/// Takes up an earlier run's seal. The claim is not trusted, so its bundle must pass G9 and be what
/// this run was asked for (rule 2).
pub(super) async fn adopt(kind: &dyn Publishable, sealed: &Sealed) -> Result<Checked> {
    let subject = kind.subject();
    let open = async {
        let (ours, theirs) = (kind.verify_contents(&sealed.contents).await?, &sealed.listing);
        same("the target", &ours.listing.target, &theirs.target)?;
        same_listing(&ours.listing, &theirs.title, &theirs.notes, theirs.prerelease)?;
        Ok::<_, crate::Error>(ours)
    };
    match open.await {
        Ok(checked) => Ok(checked),
        Err(error) if error.gate() == Some(Gate::Bundle) => {
            Err(error).about("the bundle in the claim").or_hint(subject.abandon_hint())
        }
        Err(error) if error.is_refusal() => {
            Err(error.recast(Code::SEALED_DIFFERENTLY.hint(subject.abandon_hint())))
                .about(format!("{subject} is already signed with other contents"))
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn same_listing(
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

struct Seal<'a> {
    holding: &'a Holding,
    sealed: &'a Sealed,
}

#[derive(Serialize)]
struct SealInput {
    store: String,
    claim: String,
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
        let sealed = || (State::Sealed, Some(self.sealed.clone()));
        self.holding.update(|claim| (claim.state, claim.sealed) = sealed()).await.map(|()| Made {})
    }

    fn describe(&self, _: &SealInput) -> String {
        format!("signed a release of {} assets", self.sealed.contents.assets.len())
    }
}
