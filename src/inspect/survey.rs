//! Every signed manifest of a repository, with who signed it and whether it verifies. A change of
//! the keys uses this to say which releases stay good, and which stop verifying.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::{
    documents::{AssetName, Claim, Document, Manifest, Repository, Sha256, Tag, files_layout},
    error::{Error, Result},
    services::{Asset, Release},
    system::Sink,
    transaction::Reader,
    verify::Keys,
};

pub(crate) struct Surveyed {
    pub(crate) repository: Repository,
    pub(crate) tag: String,
    /// By the host's clock. Nothing for a release that is sealed and not yet public.
    pub(crate) published_at: Option<Timestamp>,
    pub(crate) manifest_sha256: Sha256,
    /// The keys that it names, whether or not their signatures hold.
    pub(crate) signer: Sha256,
    approvers: Vec<Sha256>,
    pub(crate) verifies: bool,
}

impl Surveyed {
    pub(crate) fn involves(&self, key: Sha256) -> bool {
        self.signer == key || self.approvers.contains(&key)
    }
}

pub(crate) struct Survey<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) keys: &'a Keys,
    pub(crate) repository: &'a Repository,
}

impl Survey<'_> {
    /// Oldest first. The `claims` add the releases that a rerun will finish, and those that are too
    /// old for the host's listing.
    pub(crate) async fn run(&self, claims: &[Claim]) -> Result<Vec<Surveyed>> {
        let (destination, repository) = (self.reader.destination, self.repository);
        let mut releases = destination.list(repository).await?;
        releases.retain(|release| !release.draft);
        let listed = BTreeSet::from_iter(releases.iter().map(|release| release.tag.clone()));
        let mut unfinished = Vec::new();
        for claim in claims.iter().filter(|it| it.repository == *repository) {
            if !listed.contains(claim.tag.as_str()) {
                match destination.find(repository, &claim.tag).await? {
                    Some(release) => releases.push(release),
                    None => unfinished.extend(self.sealed(claim)),
                }
            }
        }
        releases.sort_by_key(|release| release.id);
        let public = stream::iter(&releases).map(|release| self.public(release));
        let public = public.buffered(Reader::DOWNLOADS_IN_FLIGHT).try_concat().await?;
        Ok(public.into_iter().chain(unfinished).collect())
    }

    async fn public(&self, release: &Release) -> Result<Vec<Surveyed>> {
        let (destination, repository) = (self.reader.destination, self.repository);
        let mut assets = destination.assets(repository, release).await?.unwrap_or_default();
        assets.retain(|asset| asset.size <= Manifest::LIMIT);
        let read = async |asset: &Asset| {
            let sink = Sink::memory(Manifest::LIMIT);
            destination.download(repository, asset, &sink).await?;
            Ok::<_, Error>(sink.into_bytes())
        };
        let mut found = Vec::new();
        for manifest in &assets {
            let name = signature_of(&manifest.name);
            if let Some(signature) = assets.iter().find(|it| Some(&it.name) == name.as_ref()) {
                let judged =
                    self.judge(&release.tag, &read(manifest).await?, &read(signature).await?);
                found
                    .extend(judged.map(|it| Surveyed { published_at: release.published_at, ..it }));
            }
        }
        Ok(found)
    }

    fn sealed(&self, claim: &Claim) -> Vec<Surveyed> {
        let Some(contents) = claim.live_seal().map(|it| &it.contents) else { return Vec::new() };
        let judge = |name: &AssetName| {
            let signature = contents.document(&signature_of(name.as_str())?.parse().ok()?)?;
            self.judge(claim.tag.as_str(), contents.document(name)?, signature)
        };
        contents.documents.keys().filter_map(judge).collect()
    }

    /// Nothing if it is no manifest, or names no key of the trust roots.
    fn judge(&self, tag: &str, bytes: &[u8], signature: &[u8]) -> Option<Surveyed> {
        let manifest = Manifest::parse(bytes).ok()?;
        // Approvals that were copied from another release count for nothing.
        let is_here = manifest.source::<Tag>("release_tag").is_ok_and(|it| it.as_str() == tag)
            && manifest
                .source::<Repository>("release_repository")
                .is_ok_and(|it| it == *self.repository);
        let approvals =
            files_layout::approvals_in(&manifest).ok().filter(|_| is_here).unwrap_or_default();
        let signed = self.keys.authenticate((tag, bytes), (tag, signature));
        Some(Surveyed {
            repository: self.repository.clone(),
            tag: tag.to_owned(),
            published_at: None,
            manifest_sha256: Sha256::of(bytes),
            signer: self.keys.root(&manifest.key_id).ok()?.fingerprint_sha256,
            approvers: approvals.iter().map(|it| it.key).collect(),
            verifies: signed.is_ok_and(|it| self.keys.require_signers(&it, &approvals).is_ok()),
        })
    }
}

fn signature_of(manifest: &str) -> Option<String> {
    Some(format!("{}.manifest.sig", manifest.strip_suffix(".manifest.json")?))
}
