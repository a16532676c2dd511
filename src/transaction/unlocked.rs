//! Taking back a release that its host has published and not locked (rule 12).
//!
//! A job's own token cannot read whether releases are immutable, so only the release itself shows
//! it. Turning the setting on locks no release that is public already, but it does lock a draft
//! that is published again.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Kind, Subject, Transaction, converge::derived_seal_id, drafts::with_marker};
use crate::{
    disk::Sink,
    documents::{
        AssetName, Measure, Repository, Tag,
        claim::{Contents, Listing, State},
    },
    effects::{Effect, Made},
    error::{Result, Status},
    services::{
        Conditional,
        releases::{Release, ReleaseHost},
    },
    verify::bundle::{DOCUMENT_LIMIT, Layout},
};

impl Transaction<'_> {
    /// Makes a public release a draft again if it is this kind's and is not locked. Otherwise it
    /// gives the release back, and G11 decides.
    pub(super) async fn keep_if_locked(
        &self,
        kind: &dyn Kind,
        release: Release,
    ) -> Result<Option<Release>> {
        let (subject, id) = (kind.subject(), release.id);
        // The wait is short, since the host refuses to take back what it has locked after all.
        let patience = self.retry.briefly().briefly();
        if let Some(locked) =
            self.reader().locked_within(&patience, &subject.repository, &release).await?
        {
            return Ok(Some(locked));
        }
        let Some((seal_id, listing)) = self.seal_of(kind, id).await? else {
            return Ok(Some(release));
        };
        let effect = Unpublish {
            host: self.host,
            subject,
            listing: with_marker(&listing, &self.marker(subject, &seal_id, &listing)?),
        };
        let (repository, tag) = (subject.repository.clone(), subject.tag.clone());
        let input = UnpublishInput { host: self.host.location(), repository, tag, id };
        self.job(subject).ensure(&format!("unpublish/{seal_id}"), &effect, &input).await?;
        if let Some(public) = effect.public(&input).await? {
            return Ok(Some(public));
        }
        if let Some(slot) = self.slot(subject) {
            slot.amend(|claim| {
                let is_ours = claim.state == State::Publishing && claim.draft_id == Some(id);
                is_ours && std::mem::replace(&mut claim.state, State::Drafted) != State::Drafted
            })
            .await?;
        }
        Ok(None)
    }

    /// The seal id and the listing under which a release was a draft. Nothing if it is not the one
    /// that this run was asked to publish.
    async fn seal_of(&self, kind: &dyn Kind, id: u64) -> Result<Option<(String, Listing)>> {
        let subject = kind.subject();
        let find = async {
            if self.slot(subject).is_none() {
                let contents = self.contents_of(&subject.repository, id).await?;
                let listing = kind.open(&contents).await?.listing;
                return Ok(Some((derived_seal_id(&contents)?, listing)));
            }
            let claim = self.current_claim(subject).await?;
            let claim = claim.filter(|it| it.state == State::Publishing && it.draft_id == Some(id));
            Result::<_>::Ok(claim.and_then(|claim| Some((claim.seal_id, claim.sealed?.listing))))
        };
        match find.await {
            Err(error) if matches!(error.status(), Status::Refused | Status::Conflict) => Ok(None),
            found => found,
        }
    }

    /// By the host's word, with the signed documents in full.
    async fn contents_of(&self, repository: &Repository, id: u64) -> Result<Contents> {
        let (mut contents, mut assets) = (Contents::default(), Vec::new());
        for asset in self.host.assets(repository, id).await?.unwrap_or_default() {
            let name: AssetName = asset.name.parse()?;
            let measure = asset.sha256.map(|sha256| Measure { size: asset.size, sha256 });
            contents.assets.extend(measure.map(|measure| (name.clone(), measure)));
            assets.push((name, asset));
        }
        let documents = Layout::documents_among(&Vec::from_iter(contents.assets.keys().cloned()));
        let documents = documents.unwrap_or_default();
        for (name, asset) in assets.into_iter().filter(|(name, _)| documents.contains(name)) {
            let sink = Sink::memory(DOCUMENT_LIMIT);
            self.host.download(repository, &asset, &sink).await?;
            contents.add_document(name, sink.into_bytes());
        }
        Ok(contents)
    }
}

struct Unpublish<'a> {
    host: &'a dyn ReleaseHost,
    subject: &'a Subject,
    /// With the marker, by which a later run knows the draft.
    listing: Listing,
}

#[derive(Serialize, Deserialize)]
struct UnpublishInput {
    host: String,
    repository: Repository,
    tag: Tag,
    id: u64,
}

impl Unpublish<'_> {
    async fn public(&self, input: &UnpublishInput) -> Result<Option<Release>> {
        Ok(self.host.release(&input.repository, input.id).await?.filter(|release| !release.draft))
    }
}

#[async_trait]
impl Effect for Unpublish<'_> {
    const ID: &'static str = "github.unpublish.v1";
    type Input = UnpublishInput;
    type Receipt = Made;

    async fn lookup(&self, input: &UnpublishInput) -> Result<Option<Made>> {
        Ok(self.public(input).await?.is_none_or(|release| release.immutable).then_some(Made {}))
    }

    async fn perform(&self, input: &UnpublishInput) -> Result<Made> {
        let UnpublishInput { repository, id, .. } = input;
        let (Conditional::Done(()) | Conditional::Stale) =
            self.host.unpublish(repository, *id, self.subject.shown(&self.listing)).await?;
        Ok(Made {})
    }

    fn describe(&self, input: &UnpublishInput) -> String {
        format!("made {} a draft again", input.tag)
    }
}
