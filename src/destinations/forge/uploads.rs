//! Filling the pinned draft with the sealed assets (rule 4).

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{Draft, ForgeError, drafts::Delete};
use crate::{
    documents::{AssetName, Claim, Measure, Repository},
    effects::{Effect, Made},
    error::Result,
    services::{Asset, Body, Conditional, ServiceError, releases::Upload, store::Stored},
    system::Sink,
};

const UPLOADS_IN_FLIGHT: usize = 3;

impl Draft<'_> {
    pub(super) async fn upload_missing(&self) -> Result<()> {
        let mut present = self.assets().await?;
        self.record_deletions(&self.earlier_documents(&present).await?).await?;
        // An earlier holder may yet delete any asset that it recorded, finished or not. Deleting
        // them now means that its late request finds nothing, and cannot empty a slot after G10.
        let recorded = self.attempt.holding.claim().await.assets_to_delete;
        for asset in Vec::from_iter(present.extract_if(.., |asset| recorded.contains(&asset.id))) {
            self.delete_asset(asset.id).await?;
        }

        let mut uploads = Vec::new();
        for (name, measure) in self.attempt.sealed.contents.largest_first() {
            let holders = || present.iter().filter(|asset| asset.name == name.as_str());
            if !holders().any(Asset::is_finished) {
                uploads.push(self.upload(name, measure, holders().next().is_none()));
            }
        }
        stream::iter(uploads).buffer_unordered(UPLOADS_IN_FLIGHT).try_collect().await
    }

    async fn upload(&self, name: &AssetName, measure: Measure, was_absent: bool) -> Result<()> {
        let body = match self.attempt.sealed.contents.document(name) {
            Some(bytes) => Body::Memory(Bytes::copy_from_slice(bytes)),
            None => self.attempt.kind.body(name, &self.attempt.sealed.contents).await?,
        };
        let (host, repository) =
            (self.drafts.host.location(), self.drafts.subject.repository.clone());
        let input = AssetInput { host, repository, release: self.id, name: name.clone(), measure };
        let effect = UploadAsset {
            draft: self,
            body,
            was_absent: was_absent.into(),
            unfinished: Mutex::default(),
        };
        self.attempt.ensure("asset", &effect, &input).await.map(drop)
    }

    /// A staged draft outlives a seal, and so may hold the documents of an earlier one. Gives their ids.
    async fn earlier_documents(&self, present: &[Asset]) -> Result<Vec<u64>> {
        let (contents, mut ids) = (&self.attempt.sealed.contents, Vec::new());
        for name in contents.documents.keys() {
            if self.attempt.kind.staged_draft().is_some()
                && let Some(asset) =
                    present.iter().find(|it| it.name == name.as_str() && it.is_finished())
                && self.measure(asset).await? != contents.assets[name]
            {
                ids.push(asset.id);
            }
        }
        Ok(ids)
    }

    /// An asset is recorded in the claim before it is deleted, so that every later holder knows.
    async fn record_deletions(&self, ids: &[u64]) -> Result<()> {
        let record = |claim: &mut Claim| {
            claim.assets_to_delete.retain(|id| !ids.contains(id));
            claim.assets_to_delete.extend(ids);
        };
        if ids.is_empty() { Ok(()) } else { self.attempt.holding.update(record).await }
    }

    pub(super) async fn assets(&self) -> Result<Vec<Asset>> {
        let assets = self.drafts.host.assets(&self.drafts.subject.repository, self.id).await?;
        Ok(assets.ok_or_else(|| self.gone())?)
    }

    async fn delete_asset(&self, asset: u64) -> Result<()> {
        let input = self.drafts.deletion(self.id, Some(asset));
        self.attempt.ensure("delete", &Delete(self.drafts.host), &input).await.map(drop)
    }

    /// Takes the host's digest of an asset, or downloads it when the host has none.
    pub(super) async fn measure(&self, asset: &Asset) -> Result<Measure> {
        if let Some(sha256) = asset.sha256 {
            return Ok(Measure { size: asset.size, sha256 });
        }
        let sink = Sink::discard().limited(asset.size);
        self.drafts.host.download(&self.drafts.subject.repository, asset, &sink).await?;
        Ok(sink.measure())
    }
}

struct UploadAsset<'a> {
    draft: &'a Draft<'a>,
    body: Body,
    /// The list that all the uploads share had no asset of this name. That answers the first lookup,
    /// so the requests grow with the assets and not with their square. A name that has been taken
    /// since makes the upload stale.
    was_absent: AtomicBool,
    /// What the last lookup found holding the name.
    unfinished: Mutex<Option<u64>>,
}

#[derive(Serialize)]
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
        let found =
            self.draft.assets().await?.into_iter().find(|it| it.name == input.name.as_str());
        let Some(asset) = found.as_ref().filter(|asset| asset.is_finished()) else {
            *self.unfinished.lock().unwrap() = found.map(|asset| asset.id);
            return Ok(None);
        };
        match self.draft.measure(asset).await? {
            found if found == input.measure => Ok(Some(Made {})),
            found => Err(ForgeError::AssetTaken {
                subject: self.draft.drafts.subject.clone(),
                name: asset.name.clone(),
                expected: input.measure.sha256,
                found: found.sha256,
            }
            .into()),
        }
    }

    async fn perform(&self, input: &AssetInput) -> Result<Made> {
        let (AssetInput { repository, release, name, measure, .. }, drafts) =
            (input, self.draft.drafts);
        let unfinished = self.unfinished.lock().unwrap().take();
        if let Some(id) = unfinished {
            self.draft.record_deletions(&[id]).await?;
            self.draft.delete_asset(id).await?;
        }
        let action = format!("uploading {name}");
        let meter = drafts.transaction.retry.reporter.meter(&action, measure.size);
        let staged = match drafts.transaction.read_from_staging.find(measure) {
            Some(Stored::File(path)) => Some(path),
            Some(Stored::Object(_)) | None => None,
        };
        let upload =
            Upload { name: name.clone(), measure: *measure, body: self.body.clone(), staged };
        let taken = || ServiceError::transient(&action, "the name is taken");
        match drafts.host.upload(repository, *release, &upload, &meter).await? {
            Conditional::Done(_) => Ok(Made {}),
            Conditional::Stale => Ok(self.lookup(input).await?.ok_or_else(taken)?),
        }
    }

    fn describe(&self, input: &AssetInput) -> String {
        format!("uploaded {}", input.name)
    }
}
