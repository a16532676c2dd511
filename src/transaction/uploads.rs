//! Filling the pinned draft with the sealed assets (rule 4).

use std::{
    cmp::Reverse,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{
    TransactionError,
    converge::Attempt,
    drafts::{Delete, DeleteInput},
};
use crate::{
    disk::Sink,
    documents::{AssetName, Measure, Repository},
    effects::{Effect, Made},
    error::Result,
    services::{
        Conditional, ServiceError,
        releases::{Asset, Source, Upload},
    },
};

const UPLOADS_IN_FLIGHT: usize = 3;

impl Attempt<'_> {
    pub(super) async fn upload_missing(&self, draft: u64) -> Result<()> {
        // An earlier holder may yet delete any asset that it recorded, finished or not. Deleting
        // them now means that its late request finds nothing, and cannot empty a slot after G10.
        let mut present = self.assets(draft).await?;
        self.doom_leftovers(&present).await?;
        let doomed = self.holding.claim().await.doomed_assets;
        for asset in present.extract_if(.., |asset| doomed.contains(&asset.id)).collect::<Vec<_>>()
        {
            self.delete_asset(draft, asset.id).await?;
        }

        let mut missing: Vec<_> = self.sealed.contents.assets.iter().collect();
        missing.retain(|(name, _)| {
            !present.iter().any(|asset| asset.name == name.as_str() && asset.is_finished())
        });
        missing.sort_by_key(|(_, measure)| Reverse(measure.size));
        let upload = async |(name, measure): (&AssetName, &Measure)| {
            let source = match self.sealed.contents.document(name) {
                Some(bytes) => Source::Memory(Bytes::copy_from_slice(bytes)),
                None => Source::File(self.kind.local_copy(name, measure).await?),
            };
            let input = AssetInput {
                host: self.transaction.host.location(),
                repository: self.subject.repository.clone(),
                release: draft,
                name: name.clone(),
                measure: *measure,
            };
            let was_absent = !present.iter().any(|asset| asset.name == name.as_str());
            let effect = UploadAsset {
                attempt: self,
                source,
                was_absent: was_absent.into(),
                unfinished: Mutex::default(),
            };
            self.ensure("asset", &effect, &input).await.map(drop)
        };
        stream::iter(missing).map(upload).buffer_unordered(UPLOADS_IN_FLIGHT).try_collect().await
    }

    async fn assets(&self, draft: u64) -> Result<Vec<Asset>> {
        let assets = self.transaction.host.assets(&self.subject.repository, draft).await?;
        Ok(assets.ok_or_else(|| TransactionError::DraftGone {
            subject: self.subject.clone(),
            id: draft,
        })?)
    }

    async fn delete_asset(&self, draft: u64, asset: u64) -> Result<()> {
        let host = self.transaction.host;
        let input = DeleteInput {
            host: host.location(),
            repository: self.subject.repository.clone(),
            release: draft,
            asset: Some(asset),
        };
        self.ensure("delete", &Delete(host), &input).await.map(drop)
    }

    /// By the host's digest, or by downloading when it has none.
    pub(super) async fn measure(&self, asset: &Asset) -> Result<Measure> {
        if let Some(sha256) = asset.sha256 {
            return Ok(Measure { size: asset.size, sha256 });
        }
        let sink = Sink::discard().limited(asset.size);
        self.transaction.host.download(&self.subject.repository, asset, &sink).await?;
        Ok(sink.measure())
    }
}

struct UploadAsset<'a> {
    attempt: &'a Attempt<'a>,
    source: Source,
    /// The list that all the uploads share had no asset of this name. That answers the first lookup,
    /// so the requests grow with the assets and not with their square. A name that has been taken
    /// since makes the upload stale.
    was_absent: AtomicBool,
    /// What the last lookup found holding the name.
    unfinished: Mutex<Option<u64>>,
}

#[derive(Serialize, Deserialize)]
struct AssetInput {
    host: String,
    repository: Repository,
    release: u64,
    name: AssetName,
    measure: Measure,
}

#[async_trait]
impl Effect for UploadAsset<'_> {
    const ID: &'static str = "github.asset.v1";
    type Input = AssetInput;
    type Receipt = Made;

    async fn lookup(&self, input: &AssetInput) -> Result<Option<Made>> {
        if self.was_absent.swap(false, Ordering::Relaxed) {
            return Ok(None);
        }
        let found = self
            .attempt
            .assets(input.release)
            .await?
            .into_iter()
            .find(|asset| asset.name == input.name.as_str());
        let Some(asset) = found.as_ref().filter(|asset| asset.is_finished()) else {
            *self.unfinished.lock().unwrap() = found.map(|asset| asset.id);
            return Ok(None);
        };
        match self.attempt.measure(asset).await? {
            found if found == input.measure => Ok(Some(Made {})),
            found => Err(TransactionError::AssetTaken {
                subject: self.attempt.subject.clone(),
                name: asset.name.clone(),
                expected: input.measure.sha256,
                found: found.sha256,
            }
            .into()),
        }
    }

    async fn perform(&self, input: &AssetInput) -> Result<Made> {
        let Attempt { transaction, holding, .. } = self.attempt;
        let unfinished = self.unfinished.lock().unwrap().take();
        if let Some(id) = unfinished {
            holding
                .update(|claim| {
                    claim.doomed_assets.extend((!claim.doomed_assets.contains(&id)).then_some(id))
                })
                .await?;
            self.attempt.delete_asset(input.release, id).await?;
        }
        let action = format!("uploading {}", input.name);
        let meter = transaction.retry.reporter.meter(&action, input.measure.size);
        let upload = Upload {
            name: input.name.clone(),
            measure: input.measure,
            source: self.source.clone(),
        };
        match transaction.host.upload(&input.repository, input.release, &upload, &meter).await? {
            Conditional::Done(_) => Ok(Made {}),
            Conditional::Stale => Ok(self
                .lookup(input)
                .await?
                .ok_or(ServiceError::transient(action, "the name is taken"))?),
        }
    }

    fn describe(&self, input: &AssetInput) -> String {
        format!("uploaded {}", input.name)
    }
}
