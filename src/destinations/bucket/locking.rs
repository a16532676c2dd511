//! Locking a release's files, and proving afterwards that each version is still locked (G11).
//!
//! They are locked only once the attempt can no longer be abandoned, so that `abandon` can delete them.

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use serde::Serialize;

use super::{BucketError, BucketReleases, records::Record, together};
use crate::{
    documents::{AssetName, Contents, Time, bucket::BucketAsset},
    effects::{Effect, Made},
    error::{Context, Result, same},
    services::{
        Conditional, ServiceError,
        s3::{Retention, layout::LAYOUT},
    },
    transaction::{Attempt, LockedRelease},
};

impl BucketReleases {
    /// Gives the lock that the files now have. Stale if one of them is gone.
    pub(super) async fn lock_all(
        &self,
        attempt: &Attempt<'_>,
        folder: &str,
        assets: &BTreeMap<AssetName, BucketAsset>,
    ) -> Result<Conditional<Retention>> {
        let wanted =
            Retention { mode: self.lock.mode, until: self.retry.clock.after(self.lock.period) };
        let versions = assets.iter().map(|(name, it)| (format!("{folder}{name}"), &it.version_id));
        let versions = BTreeMap::from_iter(versions.map(|(key, id)| (key, id.clone())));
        let input = LockInput { bucket: self.bucket.to_string(), versions };
        let effect = LockFiles { releases: self, wanted, found: Mutex::default() };
        attempt.ensure("lock", &effect, &input).await?;
        Ok(effect.found.into_inner().unwrap().into())
    }

    /// Locks one version, unless it has a lock already that is no weaker. That may come from an
    /// earlier run, or from the bucket's default. Stale if it is gone.
    async fn lock_version(
        &self,
        key: &str,
        id: &str,
        wanted: Retention,
    ) -> Result<Conditional<()>> {
        let denial = match self.retry.run(|| self.bucket.lock(key, id, &wanted)).await {
            Err(error) if ServiceError::is_denial(&error) => error,
            locked => return locked,
        };
        let Some(object) = self.head(key, Some(id)).await? else { return Ok(Conditional::Stale) };
        // Another run's clock may be a little behind this one's.
        let is_as_long = |it: &Retention| it.until.duration_until(wanted.until).as_hours() < 1;
        match object.retention {
            Some(found) if found.mode == wanted.mode && is_as_long(&found) => Ok(Conditional::Done(())),
            _ => Err(denial.with_hint(
                "check that the login has `s3:PutObjectRetention`, and that `releases.lock_mode` is as it was when this publication began",
            )),
        }
    }

    /// Requires that the record and each version that it names are there, and have been locked.
    pub(super) async fn require_locked(&self, record: &Record) -> Result<LockedRelease> {
        let Record { document, key, version_id, .. } = record;
        let files = document
            .assets
            .iter()
            .map(|(name, it)| (record.key_of(name), &it.version_id, Some(it.size)));
        let all = files.chain([(key.clone(), version_id, None)]);
        let locks = together(all.map(|(key, id, size)| async move {
            let object = self.head(&key, Some(id)).await?.ok_or_else(|| self.gone(&key))?;
            same("the size", &size.unwrap_or(object.size), &object.size)
                .about(self.bucket.show(&key))?;
            Ok(object.retention.ok_or_else(|| BucketError::NotLocked(self.bucket.show(&key)))?)
        }));
        // A lock that has run out takes nothing from the signature, so the release stays usable.
        let first_end = locks.await?.iter().map(|it| it.until).min();
        if let Some(end) = first_end.filter(|end| *end < self.retry.clock.now()) {
            let (tag, end) = (&document.tag, Time::floor(end));
            self.retry
                .reporter
                .warn(&format!("the lock of {tag} ended at {end}, so it can be deleted"));
        }
        let measures = document.assets.iter().map(|(name, it)| (name.clone(), it.measure()));
        Ok(LockedRelease {
            release: record.release(&self.bucket),
            repository: document.repository.clone(),
            tag: document.tag.clone(),
            tagged: record.tagged(),
            contents: Contents { assets: measures.collect(), ..Contents::default() },
            attestation: None,
            root_proof: None,
            assets: document.assets.keys().cloned().zip(record.assets()).collect(),
        })
    }
}

struct LockFiles<'a> {
    releases: &'a BucketReleases,
    wanted: Retention,
    /// The lock that the first file has been seen with, once all are locked.
    found: Mutex<Option<Retention>>,
}

#[derive(Serialize)]
struct LockInput {
    bucket: String,
    /// The version id for each key.
    versions: BTreeMap<String, String>,
}

#[async_trait]
impl Effect for LockFiles<'_> {
    const ID: &'static str = "s3.lock.v1";
    type Input = LockInput;
    type Receipt = Made;

    // Locking again costs no more than asking would.
    async fn lookup(&self, _: &LockInput) -> Result<Option<Made>> {
        Ok(None)
    }

    async fn perform(&self, LockInput { versions, .. }: &LockInput) -> Result<Made> {
        let releases = self.releases;
        // Releases are found by the layout, so it lasts as long as the newest of them. It may be
        // locked for longer already, or in the other mode.
        if let Some(id) = releases.bucket.layout_version() {
            match releases.retry.run(|| releases.bucket.lock(LAYOUT, id, &self.wanted)).await {
                Err(error) if !ServiceError::is_denial(&error) => return Err(error),
                _ => {}
            }
        }
        let locks = versions.iter().map(|(key, id)| releases.lock_version(key, id, self.wanted));
        let (key, id) = versions.first_key_value().expect("a release has a manifest");
        // A server may accept a lock and keep none. That is found now, while nothing is public.
        if !together(locks).await?.contains(&Conditional::Stale)
            && let Some(object) = releases.head(key, Some(id)).await?
        {
            let unlocked = || BucketError::NotLocked(releases.bucket.show(key));
            *self.found.lock().unwrap() = Some(object.retention.ok_or_else(unlocked)?);
        }
        Ok(Made {})
    }

    fn describe(&self, input: &LockInput) -> String {
        format!("locked {} files", input.versions.len())
    }
}
