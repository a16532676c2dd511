//! Releases that are staged as a draft, which a later run completes and publishes.

use super::{Kind, Overrides, Subject, Transaction, TransactionError, converge::Attempt};
use crate::{
    documents::Commit,
    error::{Context, Gate, Result, listed},
    services::releases::{Asset, Release},
};

impl Transaction<'_> {
    /// Leaves the kind's assets in a draft, and makes no tag. Its bytes must be the same each time.
    pub(crate) async fn stage(&self, kind: &dyn Kind) -> Result<Release> {
        // The claim is the publication's.
        let subject = &Subject { has_claim: false, ..kind.subject().clone() };
        self.require_push_access(subject).await.gate(Gate::Host)?;
        self.hold(subject, &Overrides::default(), async |holding| {
            let (sealed, _) = self.seal(kind, holding).await?;
            let attempt = Attempt { transaction: self, kind, subject, holding, sealed };
            let (marker, mut others) = (attempt.marker().await?, self.drafts_of(subject).await?);
            others.retain(|draft| !draft.notes.contains(&marker));
            if !others.is_empty() {
                return Err(several(subject, &others)).about("other files are staged");
            }
            let id = attempt.pin_draft().await?;
            attempt.delete_stray_drafts(id).await?;
            attempt.upload_missing(id).await?;
            let gone = || TransactionError::DraftGone { subject: subject.clone(), id };
            Ok(self.host.release(&subject.repository, id).await?.ok_or_else(gone)?)
        })
        .await
    }

    /// The public release of the tag, or else its one draft.
    pub(crate) async fn find_staged(&self, subject: &Subject) -> Result<Release> {
        if let Some(release) = self.public(subject).await? {
            return Ok(release);
        }
        self.require_push_access(subject).await.gate(Gate::Host)?;
        let find = || async {
            let mut found = self.host.releases(&subject.repository).await?;
            found.retain(|release| release.tag == subject.tag.as_str());
            if found.len() > 1 && found.iter().all(|release| release.draft) {
                return Err(several(subject, &found).into());
            }
            // A list that lags still shows a public release as the draft that it was.
            match found.iter().min_by_key(|release| release.draft) {
                Some(listed) => self.host.release(&subject.repository, listed.id).await,
                None => Ok(None),
            }
        };
        let found = self.retry.briefly().until_visible("the draft", find).await?;
        let Subject { repository, tag, .. } = subject.clone();
        Ok(found.ok_or(TransactionError::NotStaged { repository, tag })?)
    }

    /// The commit that an unfinished attempt is going to tag.
    pub(crate) async fn sealed_target(&self, subject: &Subject) -> Result<Option<Commit>> {
        Ok(self.live_seal(subject).await?.map(|sealed| sealed.listing.target))
    }
}

fn several(subject: &Subject, drafts: &[Release]) -> TransactionError {
    let found = listed(drafts.iter().map(|draft| format!("{} at {}", draft.id, draft.url)));
    TransactionError::OtherDrafts { tag: subject.tag.clone(), found }
}

impl Attempt<'_> {
    /// A staged draft outlives a seal, and so may hold the documents of an earlier one. They are
    /// recorded before they are deleted, as rule 4 has it.
    pub(super) async fn doom_leftovers(&self, present: &[Asset]) -> Result<()> {
        let contents = &self.sealed.contents;
        let mut leftovers = Vec::new();
        for name in contents.documents.keys().filter(|_| self.kind.staged_draft().is_some()) {
            if let Some(asset) =
                present.iter().find(|it| it.name == name.as_str() && it.is_finished())
                && self.measure(asset).await? != contents.assets[name]
            {
                leftovers.push(asset.id);
            }
        }
        if leftovers.is_empty() {
            return Ok(());
        }
        self.holding
            .update(|claim| {
                claim.doomed_assets.retain(|id| !leftovers.contains(id));
                claim.doomed_assets.extend(&leftovers);
            })
            .await
    }
}
