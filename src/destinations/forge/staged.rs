//! Releases that are staged as a draft, which a later run completes and publishes.

use super::{Forge, ForgeError, require_push_access};
use crate::{
    error::{Context, Gate, Result, listed},
    services::Release,
    transaction::{Publishable, Subject, Transaction},
};

impl Forge {
    /// Leaves the kind's assets in a draft, and makes no tag. It takes no claim, so the kind's
    /// bytes must be the same each time.
    pub(crate) async fn stage(
        &self,
        transaction: &Transaction<'_>,
        kind: &dyn Publishable,
    ) -> Result<Release> {
        let (subject, drafts) = (kind.subject(), self.drafts(transaction, kind.subject()));
        require_push_access(&*self.host, &subject.repository).await.gate(Gate::Host)?;
        transaction
            .with_private_attempt(kind, async |attempt| {
                let seal_id = attempt.holding.claim().await.seal_id;
                let (marker, mut others) =
                    (drafts.marker(&seal_id, &attempt.sealed.listing)?, drafts.all().await?);
                others.retain(|draft| !draft.notes.contains(&marker));
                if !others.is_empty() {
                    return Err(several(subject, &others)).about("other files are staged");
                }
                let draft = self.fill_draft(attempt).await?;
                let staged = self.host.release(&subject.repository, draft.id).await?;
                Ok(staged.ok_or_else(|| draft.gone())?)
            })
            .await
    }

    /// The public release of the tag, or else its one draft.
    pub(crate) async fn find_staged(&self, subject: &Subject) -> Result<Release> {
        let Subject { repository, tag, .. } = subject.clone();
        if let Some(release) = self.host.public_release(&repository, &tag).await? {
            return Ok(release);
        }
        require_push_access(&*self.host, &repository).await.gate(Gate::Host)?;
        let find = || async {
            let mut found = self.host.releases(&repository).await?;
            found.retain(|release| release.tag == tag.as_str());
            if found.len() > 1 && found.iter().all(|release| release.draft) {
                return Err(several(subject, &found).into());
            }
            // A list that lags still shows a public release as the draft that it was.
            match found.iter().min_by_key(|release| release.draft) {
                Some(listed) => self.host.release(&repository, listed.id).await,
                None => Ok(None),
            }
        };
        let found = self.retry.briefly().until_visible("the draft", find).await?;
        Ok(found.ok_or(ForgeError::NotStaged { repository, tag })?)
    }
}

fn several(subject: &Subject, drafts: &[Release]) -> ForgeError {
    let found = listed(drafts.iter().map(|draft| format!("{} at {}", draft.id, draft.url)));
    ForgeError::OtherDrafts { tag: subject.tag.clone(), found }
}
