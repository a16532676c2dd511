//! A dry run: the gates that precede signing, and what a real run would then do.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    CurrentPointer, Kind, Lineage, Mandate, Overrides, SignedKind, Transaction, VerifiedRelease,
    converge::adopt,
};
use crate::{
    documents::{AssetName, Commit, Measure, PublisherId, Sha256, Tag},
    error::{Context, Gate, Result},
};

#[derive(Serialize)]
pub(crate) struct Preview {
    pub(crate) passed: Vec<Gate>,
    /// The commit that the tag is at, or will be.
    pub(crate) commit: Commit,
    /// Without the documents that are made at signing.
    pub(crate) files: Vec<File>,
    /// Nothing for a kind of release that no pointer names.
    #[serde(flatten)]
    pub(crate) movement: Option<Movement>,
}

#[derive(Serialize)]
pub(crate) struct File {
    pub(crate) name: AssetName,
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
}

/// What a channel, or a publisher's pointer, names now and would name afterwards.
#[derive(Serialize)]
pub(crate) struct Movement {
    pub(crate) channel: PublisherId,
    pub(crate) before: Option<Tag>,
    pub(crate) after: Option<Tag>,
}

impl Preview {
    pub(crate) fn new(
        passed: impl Into<Vec<Gate>>,
        commit: &Commit,
        files: &BTreeMap<AssetName, Measure>,
    ) -> Self {
        let file = |(name, &Measure { size, sha256 }): (&AssetName, _)| File {
            name: name.clone(),
            size,
            sha256,
        };
        let files = files.iter().map(file).collect();
        Self { passed: passed.into(), commit: commit.clone(), files, movement: None }
    }

    pub(crate) fn moving(
        self,
        channel: &PublisherId,
        before: Option<Tag>,
        after: Option<Tag>,
    ) -> Self {
        Self { movement: Some(Movement { channel: channel.clone(), before, after }), ..self }
    }
}

impl Transaction<'_> {
    /// The dry run of a release that is not public.
    pub(crate) async fn rehearse(&self, kind: &dyn Kind, overrides: &Overrides) -> Result<Preview> {
        self.check_host(kind.subject(), kind.target(), overrides).await.gate(Gate::Host)?;
        self.require_attestations(&kind.subject().repository).await.gate(Gate::Host)?;
        let admitted = kind.admit().await?;
        if let Some(sealed) = self.live_seal(kind.subject()).await? {
            adopt(kind, &sealed).await?;
        }
        let mut preview = kind.rehearse().await?;
        preview.passed.extend([Gate::Host].into_iter().chain(admitted));
        preview.passed.sort();
        Ok(preview)
    }

    /// The dry run of a release that is public, whose pointer may still be behind. Nothing if it is
    /// not public.
    pub(crate) async fn rehearse_public(
        &self,
        kind: &dyn SignedKind,
        lineage: &dyn Lineage,
    ) -> Result<Option<(VerifiedRelease, Preview)>> {
        let Some(release) = self.public(kind.subject()).await? else { return Ok(None) };
        let verified = self.verify_ours(kind, release).await?;
        let (bundle, mut files) = (&verified.bundle, verified.contents.assets.clone());
        files.retain(|name, _| verified.contents.document(name).is_none());
        let mut preview = Preview::new([Gate::Public], &bundle.commit, &files);
        if let Some(blobs) = self.blobs.as_deref() {
            let current = CurrentPointer::read(blobs, bundle.pointer.owner()).await?;
            let settled =
                self.decide(bundle, current.as_ref(), lineage, Mandate::Predecessor).await?;
            let before = current.and_then(|current| current.tag());
            let after = if settled.is_some() { before.clone() } else { Some(bundle.tag.clone()) };
            preview = preview.moving(bundle.pointer.owner(), before, after);
        }
        Ok(Some((verified, preview)))
    }
}
