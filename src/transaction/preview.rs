//! A dry run: the gates that precede signing, and what a real run would then do.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Options, Outcome, Publishable, Published, SignedRelease, Subject, Transaction, VerifiedRelease,
    seal::adopt,
};
use crate::{
    documents::{AssetName, Channel, Commit, ManifestPath, Measure, Sha256, Tag, Tree, TreeFile},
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
    pub(crate) name: ManifestPath,
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
}

/// What a channel names now and would name afterwards.
#[derive(Serialize)]
pub(crate) struct Movement {
    pub(crate) channel: Channel,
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
            name: name.into(),
            size,
            sha256,
        };
        let files = files.iter().map(file).collect();
        Self { passed: passed.into(), commit: commit.clone(), files, movement: None }
    }

    /// Shows the files of a tree, in place of assets.
    pub(crate) fn of_tree(self, tree: &Tree) -> Self {
        let file = |it: &TreeFile| File { name: it.path.clone(), size: it.size, sha256: it.sha256 };
        Self { files: tree.files().into_iter().map(file).collect(), ..self }
    }

    pub(crate) fn moving(self, channel: &Channel, before: Option<Tag>, after: Option<Tag>) -> Self {
        Self { movement: Some(Movement { channel: channel.clone(), before, after }), ..self }
    }
}

impl Transaction<'_> {
    /// The dry run of a release that is not public.
    pub(crate) async fn preview(
        &self,
        kind: &dyn Publishable,
        options: &Options,
    ) -> Result<Preview> {
        self.destination.check(kind, options).await.gate(Gate::Host)?;
        let passed = kind.check_inputs().await?;
        if let Some(sealed) = self.live_seal(kind.subject()).await? {
            adopt(kind, &sealed).await?;
        }
        let mut preview = kind.preview().await?;
        preview.passed.extend([Gate::Host].into_iter().chain(passed));
        preview.passed.sort();
        Ok(preview)
    }

    /// The dry run of a signed release. If that is public already, its channel may still be behind.
    pub(crate) async fn preview_signed(
        &self,
        kind: &dyn SignedRelease,
        options: &Options,
        movement: impl AsyncFnOnce(&VerifiedRelease) -> Result<Movement>,
    ) -> Result<Outcome> {
        let Some(release) = self.public(kind.subject()).await? else {
            let (Subject { repository, tag, .. }, preview) =
                (kind.subject().clone(), self.preview(kind, options).await?);
            return Ok(Outcome::WouldPublish { repository, tag, preview });
        };
        let verified = self.verify_ours(kind, release).await?;
        let (bundle, mut files) = (&verified.bundle, verified.contents.assets.clone());
        let added = bundle.files().map(|it| it.added()).unwrap_or_default();
        files.retain(|name, _| verified.contents.document(name).is_none() && !added.contains(name));
        let mut preview = Preview::new([Gate::Public], &bundle.commit, &files);
        preview.movement = Some(movement(&verified).await?);
        Ok(Outcome::AlreadyPublic(Published::new(verified, None), preview))
    }
}
