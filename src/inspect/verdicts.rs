//! What a reader who looks again and again need not verify again.
//!
//! A verdict is kept only for a release that verified. It is used only while the keys, the host's
//! listing of the release and of its assets, and its tag are all as they were. Whoever owns the
//! verdicts must drop them when the configuration changes.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    documents::{Commit, Document, FilesNames, Receipt, Repository, Sha256, Tree, json},
    error::Result,
    services::{Asset, Release},
    system::Sink,
    transaction::{AttestedRelease, ReadBack, Reader},
};

#[derive(Default)]
pub(crate) struct Verdicts {
    releases: RefCell<BTreeMap<(Repository, String), (Basis, AttestedRelease)>>,
    /// By the digest of the manifest, which settles the tree.
    trees: RefCell<BTreeMap<Sha256, Rc<Tree>>>,
    /// The commits of an index release and the next one, where they were found to be in order.
    ordered: RefCell<BTreeSet<[[Commit; 2]; 2]>>,
}

/// What a verdict rests on, apart from the tag, which the verified release holds.
#[derive(PartialEq)]
struct Basis {
    roots: Sha256,
    signing_ids: Vec<String>,
    release: Release,
    assets: Vec<Asset>,
}

impl Verdicts {
    /// As [`ReadBack::attest_if_signed`].
    pub(super) async fn attest_if_signed(
        &self,
        read_back: ReadBack<'_>,
        repository: &Repository,
        release: Release,
        assets: Vec<Asset>,
    ) -> Result<Option<AttestedRelease>> {
        let (keys, name) = (read_back.keys, (repository.clone(), release.tag.clone()));
        let basis = Basis {
            roots: Sha256::of(&json::pretty(keys.roots())),
            signing_ids: keys.ids().filter(|id| keys.allows(id)).map(str::to_owned).collect(),
            release: release.clone(),
            assets: assets.clone(),
        };
        let kept = self.releases.borrow_mut().remove(&name).filter(|(was, _)| *was == basis);
        let destination = read_back.reader.destination;
        let found = match kept {
            Some((_, kept))
                if destination.tag(repository, &kept.tag).await?.as_ref() == Some(&kept.tagged) =>
            {
                Some(kept)
            }
            _ => read_back.attest_if_signed(repository, release, assets).await?,
        };
        self.releases.borrow_mut().extend(found.clone().map(|found| (name, (basis, found))));
        Ok(found)
    }

    /// The files of a release of files.
    pub(crate) async fn tree(
        &self,
        reader: Reader<'_>,
        release: &AttestedRelease,
    ) -> Result<Rc<Tree>> {
        let (files, manifest) = (release.bundle.files()?, release.bundle.manifest_sha256);
        if let Some(tree) = self.trees.borrow().get(&manifest) {
            return Ok(tree.clone());
        }
        let tree = match files.has_tree_document() {
            true => {
                let sink = Sink::memory(Tree::LIMIT);
                reader.receive(release, &FilesNames::new().tree, &sink).await?;
                Rc::new(files.tree(Some(&sink.into_bytes()))?)
            }
            false => Rc::new(files.tree(None)?),
        };
        self.trees.borrow_mut().insert(manifest, tree.clone());
        Ok(tree)
    }

    pub(super) fn is_ordered(&self, step: &[&Receipt; 2]) -> bool {
        self.ordered.borrow().contains(&commits(step))
    }

    pub(super) fn note_ordered(&self, steps: &[[&Receipt; 2]]) {
        self.ordered.borrow_mut().extend(steps.iter().map(commits));
    }
}

fn commits(step: &[&Receipt; 2]) -> [[Commit; 2]; 2] {
    step.map(|receipt| [receipt.corpus_commit.clone(), receipt.queue_commit.clone()])
}
