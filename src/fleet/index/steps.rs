//! A publication one step at a time, and where it stands, for a flow or a lane.

use super::{Indexes, PinRequest, Staged, release::IndexRelease};
use crate::{
    documents::{Sha256, lex::IndexId},
    error::{Code, Context, Error, Gate, Result, same},
    fleet::ticket::Order,
    services::GitHub,
    transaction::{MayReplace, Options, Publishable, Subject, VerifiedRelease},
    verify::Keys,
};

/// How far a publication has got, as the remote shows it.
pub(crate) struct Progress {
    pub(crate) is_staged: bool,
    /// It has passed G11. Each step that builds on it repeats that.
    pub(crate) is_public: bool,
    /// The pointer is at it, or past it.
    pub(crate) is_current: bool,
}

impl Indexes<'_> {
    /// A public release must have the `pins` that are known. Its large assets are hashed unless it
    /// `was_verified`.
    pub(crate) async fn progress(
        &self,
        id: &IndexId,
        pins: [Option<Sha256>; 2],
        was_verified: bool,
    ) -> Result<Progress> {
        let (subject, transaction) = (self.subject(id)?, &self.transaction);
        let blobs = self.store.list(&format!("{}/", id.staging_prefix())).await?.len();
        let find = || transaction.public(&subject);
        let release = match was_verified {
            true => transaction.retry.until_visible(subject.tag.as_str(), find).await?,
            false => find().await?,
        };
        // Half a pair is still to be staged before a release, and still to be deleted after one.
        let Some(release) = release else {
            return Ok(Progress { is_staged: blobs > 1, is_public: false, is_current: false });
        };
        let keys = self.trust.keys(Some(self.fleet), None).await?;
        let (read_back, repository) = (transaction.read_back(&keys), &subject.repository);
        let attested = match was_verified {
            true => read_back.attest(repository, release).await.gate(Gate::Public)?,
            false => read_back.verify(repository, release).await?.clone(),
        };
        let differs = || {
            Code::RELEASE_DIFFERS.hint(
                "a public release never changes; after `lexops flow reset` the run accepts it",
            )
        };
        for (pin, public) in pins.iter().zip(attested.bundle.index()?.receipt.staging.both()) {
            same("sha256", &pin.unwrap_or(public.sha256), &public.sha256)
                .about(format!("{} is public with another {}", subject.tag, public.name))
                .map_err(|error| error.recast(differs()))?;
        }
        let is_current = transaction.has_reached(&attested.bundle, &self.lineage(&keys)).await?;
        Ok(Progress { is_staged: blobs > 0, is_public: true, is_current })
    }

    /// Publishes and verifies the release (G1 to G11), and leaves the pointer.
    pub(crate) async fn make_public(&self, request: &PinRequest) -> Result<()> {
        let ((order, pins), options) = (self.pinned_order(request).await?, Options::default());
        let keys = self.trust.keys(Some(self.fleet), Some(&order.ticket.build_code_commit)).await?;
        let release = IndexRelease::new(self, order, pins, &keys, &options);
        let published = self.transaction.publish(&release, &options).await;
        self.transaction.recording_stop(release.subject(), published).await.map(drop)
    }

    /// Starts the workflow that does the same, once for each `occasion`.
    pub(crate) async fn request(
        &self,
        github: &GitHub,
        request: &PinRequest,
        occasion: &str,
    ) -> Result<()> {
        let (order, pins) = self.pinned_order(request).await?;
        let staging = self.staging(&order);
        let pair = staging.describe(staging.require_pins(pins.as_ref()).await?).await?;
        let staged = Staged { order, pair, is_published: false };
        self.dispatch(github, &staged, &self.workflow_call(&staged).await?, Some(occasion))
            .await
            .map(drop)
    }

    pub(crate) async fn advance(&self, id: &IndexId) -> Result<()> {
        let (verified, keys) = self.verified(id).await?;
        self.transaction
            .advance(&verified, &self.lineage(&keys), MayReplace::Predecessor)
            .await
            .map(drop)
    }

    /// A release that was superseded before the pointer named it has its claim closed only here.
    pub(crate) async fn finish(&self, id: &IndexId) -> Result<()> {
        self.cleanup(id).await?;
        self.transaction.mark_done(&self.subject(id)?).await
    }

    /// Reads the public release back (G11), trusting nothing that an earlier step did.
    pub(super) async fn verified(&self, id: &IndexId) -> Result<(VerifiedRelease, Keys)> {
        let Subject { repository, tag, .. } = self.subject(id)?;
        let keys = self.trust.keys(Some(self.fleet), None).await?;
        let read_back = self.transaction.read_back(&keys);
        let release = read_back.reader.find(&repository, &tag).await?;
        Ok((read_back.verify(&repository, release).await?, keys))
    }
}

/// A flow or a lane has no flag that overrules anything, so a hint that names one must name its command too.
pub(crate) fn naming_commands(error: Error, order: &Order) -> Error {
    let ticket =
        format!("--publisher {} --queue-commit {}", order.entry.collection, order.queue_commit);
    let upload = format!("lexops stage upload {ticket} --db FILE --vectors FILE");
    let hint = match (error.cause(), error.hint().unwrap_or_default()) {
        (Code::STAGING_OCCUPIED, _) => format!("to overwrite it, run `{upload} --replace`"),
        (Code::EFFECT_UNCERTAIN, _) => {
            format!("if the workflow has no such run, start one with `{upload} --dispatch --again`")
        }
        (Code::LEGACY_CLAIM | Code::POINTER_UNAUTHENTIC, hint) => {
            format!("{hint}. That flag belongs to `lexops publish index {ticket}`")
        }
        _ => return error,
    };
    error.with_hint(hint)
}
