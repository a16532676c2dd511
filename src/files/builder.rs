//! The builder's side of a staged release, and deleting the staged copy afterwards.

use super::{FilesProject, Folder, Maintainer, StagedTree, claimed_subject, source::Built};
use crate::{
    documents::{Sha256, Tag, claim::State},
    error::{Code, Context, Diagnosis, Diagnostic, Error, Gate, Result, same},
    services::Staging,
    transaction::{Subject, Transaction, VerifiedRelease},
    verify::Keys,
};

#[derive(Debug, thiserror::Error)]
#[error("the publication of {0} has begun with these files, so they must stay in staging")]
struct InUse(Subject);

impl Diagnostic for InUse {
    fn diagnose(&self) -> Diagnosis {
        let selector = &self.0.selector;
        Code::STAGING_IN_USE.hint(format!(
            "finish it with `lexops publish files --staged`, or give it up with `lexops abandon --tag {selector}`"
        ))
    }
}

/// The staged trees of one tag.
pub(crate) struct TagStaging<'a> {
    store: &'a dyn Staging,
    transaction: &'a Transaction<'a>,
    keys: &'a Keys,
    pub(crate) subject: Subject,
}

impl<'a> TagStaging<'a> {
    pub(crate) async fn of(project: &'a FilesProject<'a>, tag: &Tag) -> Result<Self> {
        let Maintainer { transaction, keys, repository, .. } = &project.maintainer;
        let store = &**project.staging.as_ref().map_err(Clone::clone)?;
        Ok(Self {
            store,
            transaction,
            keys,
            subject: claimed_subject(transaction, repository, tag).await?,
        })
    }

    pub(crate) fn tree(&self, pin: Sha256) -> StagedTree<'_> {
        StagedTree::new(self.store, self.transaction, &self.subject, pin)
    }

    /// Uploads the folder. False if it is published already, and then nothing is uploaded.
    pub(crate) async fn stage(
        &self,
        folder: &Folder,
        built: Option<&Built>,
        replace: bool,
    ) -> Result<bool> {
        let Self { transaction, subject, .. } = self;
        // A builder may have no way to the host, so that is asked only if the claim gives cause.
        let is_done =
            transaction.current_claim(subject).await?.is_some_and(|it| it.state == State::Done);
        if !is_done {
            return self.tree(folder.pin).upload(folder, built, replace).await.map(|()| true);
        }
        let public = transaction.reader().find(&subject.repository, &subject.tag).await?;
        let attested = transaction.read_back(self.keys).attest(&subject.repository, public).await;
        let pin = attested.gate(Gate::Public)?.bundle.files()?.pin();
        same("the pin", &folder.pin, &pin).map(|()| false).map_err(|differs| {
            let hint = "a public release never changes; stage these files under a new tag";
            let error = Error::from(differs)
                .about(format!("{subject} is already public with other contents"));
            error.recast(Code::RELEASE_DIFFERS.hint(hint))
        })
    }

    /// Reads the public release back (G11), and only then deletes the staged copy of its files
    /// (rule 10). Gives the names that it deleted.
    pub(crate) async fn clean_up(&self) -> Result<(VerifiedRelease, Vec<String>)> {
        let (Subject { repository, tag, .. }, read_back) =
            (&self.subject, self.transaction.read_back(self.keys));
        let verified =
            read_back.verify(repository, read_back.reader.find(repository, tag).await?).await?;
        let deleted = self.tree(verified.bundle.files()?.pin()).delete().await?;
        Ok((verified, deleted))
    }

    /// Deletes a tree that the user has named, unless it is signed and still to be made public.
    pub(crate) async fn discard(&self, pin: Sha256) -> Result<Vec<String>> {
        let sealed = self.transaction.live_seal(&self.subject).await?;
        match sealed.as_ref().and_then(super::reminder::sealed_place) {
            Some(place) if place.pin == Some(pin) => Err(InUse(self.subject.clone()).into()),
            _ => self.tree(pin).delete().await,
        }
    }
}
