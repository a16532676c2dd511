//! Taking back a release that its host has published and not locked (rule 12).
//!
//! A job's own token cannot read whether releases are immutable, so only the release itself shows
//! it. Turning the setting on locks no release that is public already, but it does lock a draft
//! that is published again.

use async_trait::async_trait;

use super::{Drafts, publishing::ReleaseInput};
use crate::{
    documents::{AssetName, Claim, Contents, Listing, Measure, claim::State},
    effects::{Effect, Made},
    error::{Result, Status},
    services::{Conditional, Release},
    system::Sink,
    transaction::{Publishable, derived_seal_id},
    verify::{Layout, bundle::DOCUMENT_LIMIT},
};

impl Drafts<'_> {
    /// Makes a public release a draft again, if it is this kind's. Otherwise, or if the host has
    /// locked it after all, it gives the release back, and G11 decides.
    pub(super) async fn take_back(
        &self,
        kind: &dyn Publishable,
        release: Release,
    ) -> Result<Option<Release>> {
        let (Self { transaction, subject, .. }, id) = (self, release.id);
        let (seal_id, listing) = match self.seal_of(kind, id).await {
            Ok(Some(seal)) => seal,
            Err(error) if !matches!(error.status(), Status::Refused | Status::Conflict) => {
                return Err(error);
            }
            _ => return Ok(Some(release)),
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

    /// The seal id and the listing under which a release was a draft. It gives nothing, or refuses,
    /// if the release is not the one that this run was asked to publish.
    async fn seal_of(&self, kind: &dyn Publishable, id: u64) -> Result<Option<(String, Listing)>> {
        if self.transaction.slot(self.subject).is_none() {
            let contents = self.contents_of(id).await?;
            let listing = kind.verify_contents(&contents).await?.listing;
            return Ok(Some((derived_seal_id(&contents)?, listing)));
        }
        let claim = self.transaction.current_claim(self.subject).await?;
        Ok(claim
            .filter(|it| is_publishing(it, id))
            .and_then(|it| Some((it.seal_id, it.sealed?.listing))))
    }

    /// A release's assets by the host's word, with the signed documents in full.
    async fn contents_of(&self, id: u64) -> Result<Contents> {
        let (repository, mut contents) = (&self.subject.repository, Contents::default());
        let mut assets = Vec::new();
        for asset in self.host.assets(repository, id).await?.unwrap_or_default() {
            let name: AssetName = asset.name.parse()?;
            let measure = asset.sha256.map(|sha256| Measure { size: asset.size, sha256 });
            contents.assets.extend(measure.map(|measure| (name.clone(), measure)));
            assets.push((name, asset));
        }
        let layout = Layout::detect(contents.assets.keys().map(AssetName::as_str));
        let documents = layout.map(|it| it.documents(contents.assets.keys())).unwrap_or_default();
        for (name, asset) in assets.into_iter().filter(|(name, _)| documents.contains(name)) {
            let sink = Sink::memory(DOCUMENT_LIMIT);
            self.host.download(repository, &asset, &sink).await?;
            contents.add_document(name, sink.into_bytes());
        }
        Ok(contents)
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
