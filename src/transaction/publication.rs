//! The steps of a publication, in their order.

use super::{
    Advanced, Lineage, MayReplace, Preview, Publishable, SignedRelease, Subject, Transaction,
    TransactionError, VerifiedRelease, read_back::unsigned, seal::Goal,
};
use crate::{
    documents::{Claim, Repository, Sha256, Tag, claim::State},
    error::{Code, Context, Error, Gate, Result},
    services::Release,
};

/// How a publication is run, whatever its kind.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) dry_run: bool,
    /// Go on if it cannot be read whether releases are locked. G11 still decides.
    pub(crate) assume_immutable: bool,
    /// Rule 8: the digest of a pointer that may be replaced although it is not authentic.
    pub(crate) replace_pointer: Option<Sha256>,
}

pub(crate) enum Outcome {
    Published(Published),
    /// A dry run of a release that is public already.
    AlreadyPublic(Published, Preview),
    /// A dry run of one that is not.
    WouldPublish {
        repository: Repository,
        tag: Tag,
        preview: Preview,
    },
}

pub(crate) struct Published {
    pub(crate) verified: VerifiedRelease,
    /// Nothing in a dry run.
    pub(crate) pointer: Option<Advanced>,
    /// The tag that the destination shows as its latest, if the kind has looked.
    pub(crate) latest: Option<String>,
    /// Why its maintainers have withdrawn it since, if they have.
    pub(crate) withdrawn: Option<String>,
    /// Whether its channel has a name of the maintainer's choice, and no release had that before.
    pub(crate) is_new_channel: bool,
}

impl Published {
    pub(crate) fn new(verified: VerifiedRelease, pointer: Option<Advanced>) -> Self {
        Self { verified, pointer, latest: None, withdrawn: None, is_new_channel: false }
    }
}

impl Transaction<'_> {
    /// Takes a release that has a pointer from wherever it stands to public, verified and pointed at.
    pub(crate) async fn run(
        &self,
        kind: &dyn SignedRelease,
        lineage: &dyn Lineage,
        options: &Options,
    ) -> Result<Outcome> {
        if options.dry_run {
            let movement =
                async |it: &VerifiedRelease| self.pointer_movement(&it.bundle, lineage).await;
            return self.preview_signed(kind, options, movement).await;
        }
        let publish = async {
            let verified = self.publish(kind, options).await?;
            let pointer = self.advance(&verified, lineage, MayReplace::Predecessor).await?;
            Ok(Outcome::Published(Published::new(verified, Some(pointer))))
        };
        self.recording_stop(kind.subject(), publish.await).await
    }

    /// Takes a signed release to public and verified, and leaves the pointer.
    pub(crate) async fn publish(
        &self,
        kind: &dyn SignedRelease,
        options: &Options,
    ) -> Result<VerifiedRelease> {
        let verified = self.verify_ours(kind, self.ensure_public(kind, options).await?).await?;
        self.destination.tidy(self, kind.subject(), verified.release.id).await?;
        Ok(verified)
    }

    /// Gives the public release of this tag, whoever made it. G11 is still to come.
    pub(crate) async fn ensure_public(
        &self,
        kind: &dyn Publishable,
        options: &Options,
    ) -> Result<Release> {
        let subject = kind.subject();
        if let Some(release) = self.public(subject).await?
            && let Some(release) = self.destination.keep_if_locked(self, subject, release).await?
        {
            return Ok(release);
        }
        let release = match self.work_toward(Goal::Public, kind, options).await {
            Ok(release) => release,
            // Whatever stopped this run, another may have finished the work meanwhile.
            Err(error) => {
                let claim = self.current_claim(subject).await.ok().flatten();
                if let Some(claim) = claim.as_ref().filter(|it| it.state == State::Abandoned) {
                    // If this fails, another `abandon` does the same.
                    let _ = self.destination.after_abandonment(self, subject, claim).await;
                }
                let found = self.finished_elsewhere(subject, claim.as_ref(), &error).await;
                found.ok().flatten().ok_or(error)?
            }
        };
        let kept = self.destination.keep_if_locked(self, subject, release).await?;
        kept.ok_or_else(|| TransactionError::NotLocked(subject.clone())).gate(Gate::Public)
    }

    /// Stops at a complete draft, unless the release is public already.
    pub(crate) async fn prepare(
        &self,
        kind: &dyn Publishable,
        options: &Options,
    ) -> Result<Release> {
        self.work_toward(Goal::Draft, kind, options).await
    }

    async fn work_toward(
        &self,
        goal: Goal,
        kind: &dyn Publishable,
        options: &Options,
    ) -> Result<Release> {
        self.destination.check(kind, options).await.gate(Gate::Host)?;
        kind.check_inputs().await?;
        kind.before_claiming().await?;
        self.hold(kind.subject(), async |holding| self.converge(goal, kind, holding, options).await)
            .await
    }

    async fn finished_elsewhere(
        &self,
        subject: &Subject,
        claim: Option<&Claim>,
        error: &Error,
    ) -> Result<Option<Release>> {
        let find = || self.already_public(subject, claim);
        match error.cause() {
            // The destination may know of a public release that it does not show by its tag yet.
            Code::PUBLICATION_REJECTED | Code::RELEASE_PUBLIC => {
                self.retry.briefly().until_visible("another public release of the tag", find).await
            }
            _ => find().await,
        }
    }

    /// Reads a public release back (G11), and requires that it is the one that this run was asked
    /// for. That takes no claim, staging or signer (rule 3).
    pub(super) async fn verify_ours(
        &self,
        kind: &dyn SignedRelease,
        release: Release,
    ) -> Result<VerifiedRelease> {
        let Subject { repository, tag, selector, successor, .. } = kind.subject();
        let taken = Code::RELEASE_DIFFERS
            .hint(format!("a public release never changes; publish these bytes under {successor}"));
        let verified =
            self.read_back(kind.keys()).verify_if_signed(repository, release, None).await;
        let verified = verified.or_hint(format!(
            "if the fault is in the release, it cannot be mended: delete it at its host, run \
             `lexops abandon --tag {selector}`, and publish under {successor}"
        ))?;
        let Some(verified) = verified else {
            return Err(unsigned(tag).recast(taken)).gate(Gate::Public);
        };
        match kind
            .compare(&verified.bundle)
            .await
            .about(format!("{tag} is already public with other contents"))
        {
            Err(error) if error.is_refusal() => Err(match error.hint() {
                Some(own) => error.clone().recast(taken.hint(own)),
                None => error.recast(taken),
            }),
            compared => compared.and(kind.compare_listing(&verified.release)).map(|()| verified),
        }
    }
}
