//! Deleting the staged copy of a published index (rule 10).

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{CurrentPointer, Lineage, Subject, Transaction, TransactionError, VerifiedRelease};
use crate::{
    documents::{ETag, Measure, Pointer},
    effects::{Effect, Made},
    error::{Context, Gate, Result},
    services::{Conditional, blobs::BlobStore},
};

impl Transaction<'_> {
    /// Deletes exactly what the signed receipt names, and gives the blobs that it deleted.
    pub(crate) async fn cleanup(
        &self,
        release: &VerifiedRelease,
        lineage: &dyn Lineage,
    ) -> Result<Vec<String>> {
        let (blobs, bundle) = (self.store()?, &release.bundle);
        let receipt = &bundle.index()?.receipt;
        let reached = match CurrentPointer::read(blobs, &receipt.publisher).await? {
            Some(current) => self.reached(bundle, &current, lineage).await.gate(Gate::Lineage)?,
            None => false,
        };
        if !reached {
            return Err(TransactionError::PointerBehind {
                tag: bundle.tag.clone(),
                name: Pointer::blob_name(&receipt.publisher),
            }
            .into());
        }

        let prefix = format!("{}/", receipt.staging_prefix);
        let mut doomed = Vec::new();
        for blob in blobs.list(&prefix).await? {
            match receipt.staging.both().into_iter().find(|staged| staged.name == blob.name) {
                Some(staged) if staged.etag == blob.etag => doomed.push(staged),
                Some(_) => return Err(TransactionError::StagingReplaced(blob.name).into()),
                None => return Err(TransactionError::ForeignBlob(blob.name).into()),
            }
        }
        let (job, key) =
            (self.job(&Subject::of(bundle)), format!("cleanup/{}", bundle.manifest_sha256));
        for staged in &doomed {
            let input = DeleteInput {
                store: blobs.location(),
                name: staged.name.clone(),
                measure: staged.measure(),
            };
            job.ensure(&key, &DeleteBlob { blobs, etag: &staged.etag }, &input).await?;
        }
        match blobs.list(&prefix).await?.pop() {
            Some(blob) => Err(TransactionError::StagingReplaced(blob.name).into()),
            None => Ok(doomed.into_iter().map(|staged| staged.name.clone()).collect()),
        }
    }
}

struct DeleteBlob<'a> {
    blobs: &'a dyn BlobStore,
    etag: &'a ETag,
}

#[derive(Serialize, Deserialize)]
struct DeleteInput {
    store: String,
    name: String,
    measure: Measure,
}

#[async_trait]
impl Effect for DeleteBlob<'_> {
    const ID: &'static str = "blob.delete.v1";
    type Input = DeleteInput;
    type Receipt = Made;

    async fn lookup(&self, input: &DeleteInput) -> Result<Option<Made>> {
        Ok(self.blobs.head(&input.name).await?.is_none().then_some(Made {}))
    }

    async fn perform(&self, input: &DeleteInput) -> Result<Made> {
        match self.blobs.delete(&input.name, self.etag).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => Ok(self
                .lookup(input)
                .await?
                .ok_or(TransactionError::StagingReplaced(input.name.clone()))?),
        }
    }

    fn describe(&self, input: &DeleteInput) -> String {
        format!("deleted {}", input.name)
    }
}
