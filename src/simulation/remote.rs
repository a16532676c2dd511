//! All that the services hold. It can be copied, to try a finish from the middle of a schedule.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::network::{Instant, RunId};
use crate::{
    documents::{Claim, Commit, Document, Pointer, Sha256, StoredClaim, lex::IndexId},
    services::{Asset, Release, StagedFile},
    verify::Attested,
};

#[derive(Clone, Default)]
pub(super) struct Remote {
    pub(super) now: Instant,
    pub(super) blobs: BTreeMap<String, (StagedFile, Bytes)>,
    /// How often each blob has been written, which gives its next version.
    pub(super) versions: BTreeMap<String, u64>,
    pub(super) versions_follow_bytes: bool,
    pub(super) parts: BTreeMap<(String, Sha256), Bytes>,

    /// The releases after each change, with its time, since a list may show any recent state.
    pub(super) history: Vec<(Instant, Vec<Release>)>,
    pub(super) assets: Vec<StoredAsset>,
    pub(super) tags: BTreeMap<String, (Instant, Commit)>,
    /// One outlives its release, and so also says that the tag is spent.
    pub(super) attestations: Vec<(Instant, Attested)>,
    pub(super) last_id: u64,
    /// The assets that each run has downloaded while they were public.
    pub(super) read_back: BTreeSet<(RunId, u64)>,
}

#[derive(Clone)]
pub(super) struct StoredAsset {
    pub(super) release: u64,
    pub(super) asset: Asset,
    pub(super) bytes: Bytes,
}

impl Remote {
    pub(super) fn releases(&self) -> &[Release] {
        self.releases_as_of(0)
    }

    pub(super) fn releases_as_of(&self, ago: Instant) -> &[Release] {
        let seen = self.history.iter().rfind(|(time, _)| time + ago <= self.now);
        seen.map_or(&[], |(_, releases)| releases)
    }

    pub(super) fn release(&self, id: u64) -> Option<&Release> {
        self.releases().iter().find(|release| release.id == id)
    }

    pub(super) fn public(&self, tag: &str) -> Option<&Release> {
        self.releases().iter().find(|release| !release.draft && release.tag == tag)
    }

    pub(super) fn assets_of(&self, release: u64) -> impl Iterator<Item = &StoredAsset> {
        self.assets.iter().filter(move |stored| stored.release == release)
    }

    pub(super) fn claim(&self, tag: &str) -> Option<Claim> {
        let name =
            IndexId::from_tag(tag).map_or_else(|| format!("/{tag}.json"), |id| id.claim_name());
        let (_, (_, bytes)) = self.blobs.iter().find(|(found, _)| found.ends_with(&name))?;
        match StoredClaim::parse(bytes).unwrap() {
            StoredClaim::Current(claim) => Some(*claim),
            StoredClaim::Legacy(_) => None,
        }
    }

    /// The tag that the one pointer names.
    pub(super) fn pointed(&self) -> Option<String> {
        let (_, (_, bytes)) = self.blobs.iter().find(|(name, _)| name.starts_with("current/"))?;
        Some(Pointer::parse(bytes).unwrap().release()?.1.to_string())
    }
}
