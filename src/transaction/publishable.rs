//! What the transaction asks of a kind of release.

use async_trait::async_trait;

use super::{Preview, Subject};
use crate::{
    documents::{AssetName, Commit, Contents, Listing},
    error::{Context, Gate, Result},
    services::{Body, Release},
    verify::{Bundle, Keys},
};

/// One release that a run has been asked to publish: its own gates, and where its bytes come from.
#[async_trait]
pub(crate) trait Publishable: Sync {
    fn subject(&self) -> &Subject;

    /// The commit to tag, unless a sealed bundle says otherwise.
    fn target(&self) -> &Commit;

    /// Runs the cheap gates, which every run that might write must pass. Gives those that it ran.
    async fn check_inputs(&self) -> Result<Vec<Gate>>;

    /// Runs the other gates that precede signing, for a dry run.
    async fn preview(&self) -> Result<Preview>;

    /// Is called once the inputs have passed, just before the claim is taken.
    async fn before_claiming(&self) -> Result<()> {
        Ok(())
    }

    /// Runs the gates that precede signing, and signs. This happens at most once for a seal.
    async fn assemble(&self, holder_id: &str) -> Result<Contents>;

    /// Checks that contents are signed and complete (G9), and are what this run was asked to publish.
    async fn verify_contents(&self, contents: &Contents) -> Result<Checked>;

    /// Gives the bytes of a sealed asset that is no document. A run that took over may have to
    /// download them first.
    async fn body(&self, name: &AssetName, sealed: &Contents) -> Result<Body>;

    /// Whether it has no signature, so that only its destination's attestation can vouch for it.
    fn needs_attestation(&self) -> bool {
        false
    }

    /// The draft that someone has staged, for a kind that makes none of its own.
    fn staged_draft(&self) -> Option<u64> {
        None
    }

    /// Waits until the release may be public, and refuses if it no longer may.
    async fn wait_until_publishable(&self) -> Result<()> {
        Ok(())
    }
}

/// A release whose assets a signed manifest lists.
#[async_trait]
pub(crate) trait SignedRelease: Publishable {
    /// Whose signatures count.
    fn keys(&self) -> &Keys;

    /// Requires that a bundle is the one that this run was asked to publish.
    async fn compare(&self, bundle: &Bundle) -> Result<()>;

    /// The same for the listing of a public release, which is not signed.
    fn compare_listing(&self, _public: &Release) -> Result<()> {
        Ok(())
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing>;
}

/// What follows from contents that have passed G9.
pub(crate) struct Checked {
    pub(crate) listing: Listing,
    /// Only for a release that is sealed to replace one pointer (rule 6).
    pub(crate) bundle: Option<Bundle>,
}

impl Checked {
    pub(crate) async fn signed(kind: &dyn SignedRelease, contents: &Contents) -> Result<Self> {
        let bundle = Bundle::check(contents, kind.keys()).gate(Gate::Bundle)?;
        kind.compare(&bundle).await?;
        Ok(Self { listing: kind.listing(&bundle)?, bundle: Some(bundle) })
    }
}
