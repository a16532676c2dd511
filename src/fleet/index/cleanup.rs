//! Deleting the staged copy of a published index (rule 10).

use super::staging::StagingError;
use crate::{
    documents::{ETag, Pointer},
    error::{Context, Gate, Result},
    services::Staging,
    transaction::{CurrentPointer, Lineage, Transaction, VerifiedRelease, staging::Stager},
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
    let (stager, key) =
        (Stager::new(store, transaction, job), format!("cleanup/{}", bundle.manifest_sha256));
    for (file, measure) in &listed {
        stager.delete(&key, file, *measure).await?;
    }
    stager.discard_unfinished(&prefix).await?;
    match store.list(&prefix).await?.pop() {
        Some(file) => Err(StagingError::Replaced(file.name).into()),
        None => Ok(listed.into_iter().map(|(file, _)| file.name).collect()),
    }
}
