//! Deleting the staged copy of a published index (rule 10).

use async_trait::async_trait;
use serde::Serialize;

use super::staging::StagingError;
use crate::{
    documents::{ETag, Measure, Pointer},
    effects::{Effect, Made},
    error::{Context, Gate, Result},
    services::{Conditional, Staging, Version},
    transaction::{CurrentPointer, Lineage, Transaction, VerifiedRelease},
};

/// Deletes exactly what the signed receipt names, once the pointer has reached the release. Gives
/// the names that it deleted.
pub(crate) async fn delete_staged(
    transaction: &Transaction<'_>,
    store: &dyn Staging,
    release: &VerifiedRelease,
    lineage: &dyn Lineage,
) -> Result<Vec<String>> {
    let (bundle, receipt) = (&release.bundle, &release.bundle.index()?.receipt);
    let reached = match CurrentPointer::read(&*transaction.records, &bundle.channel).await? {
        Some(current) => {
            transaction.reached(bundle, &current, lineage).await.gate(Gate::Lineage)?
        }
        None => false,
    };
    if !reached {
        let (tag, name) = (bundle.tag.clone(), Pointer::record_name(&bundle.channel));
        return Err(StagingError::PointerBehind { tag, name }.into());
    }

    let prefix = format!("{}/", receipt.staging_prefix);
    let mut listed = Vec::new();
    for file in store.list(&prefix).await? {
        match receipt.staging.both().into_iter().find(|staged| staged.name == file.name) {
            Some(staged) if staged.etag == ETag::of(&file.version.0) => {
                listed.push((file, staged.measure()))
            }
            Some(_) => return Err(StagingError::Replaced(file.name).into()),
            None => return Err(StagingError::Foreign(file.name).into()),
        }
    }
    let job = transaction.job(&super::subject(&bundle.repository, &receipt.id()));
    let key = format!("cleanup/{}", bundle.manifest_sha256);
    for (file, measure) in &listed {
        let input =
            DeleteInput { store: store.location(), name: file.name.clone(), measure: *measure };
        job.ensure(&key, &DeleteBlob { store, seen: &file.version }, &input).await?;
    }
    match store.list(&prefix).await?.pop() {
        Some(file) => Err(StagingError::Replaced(file.name).into()),
        None => Ok(listed.into_iter().map(|(file, _)| file.name).collect()),
    }
}

struct DeleteBlob<'a> {
    store: &'a dyn Staging,
    seen: &'a Version,
}

#[derive(Serialize)]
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
        Ok(self.store.head(&input.name).await?.is_none().then_some(Made {}))
    }

    async fn perform(&self, input: &DeleteInput) -> Result<Made> {
        match self.store.delete(&input.name, self.seen).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => {
                Ok(self.lookup(input).await?.ok_or(StagingError::Replaced(input.name.clone()))?)
            }
        }
    }

    fn describe(&self, input: &DeleteInput) -> String {
        format!("deleted {}", input.name)
    }
}
