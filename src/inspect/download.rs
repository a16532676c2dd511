//! A release whose documents are verified, and the place that its other assets come from.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::{
    documents::{
        AssetName, Contents, Document, FilesNames, Manifest, Measure, Repository, Sha256, Tag, Tree,
    },
    error::{Context, Gate, Result, same},
    files::restore::Supplier,
    fleet::evidence,
    services::{Mirror, Retry},
    system::{Sink, disk},
    transaction::{AttestedRelease, LockedRelease, ReadBack, Reader, unsigned},
    verify::{Bundle, Keys, Layout, artifacts, bundle::DOCUMENT_LIMIT, files_bundle::FilesBundle},
};

pub(crate) struct Download<'a> {
    pub(crate) contents: Contents,
    /// The id of its manifest. Nothing for a release that is only attested.
    pub(crate) manifest_sha256: Option<Sha256>,
    /// Nothing for another kind of release, whose assets are its files.
    files: Option<FilesBundle>,
    supply: Supply<'a>,
}

enum Supply<'a> {
    Host(Reader<'a>, Box<LockedRelease>),
    Mirror(&'a Mirror, Tag),
    /// One that has been fetched into. It has the documents, and nothing else is asked of it.
    Folder(&'a Retry, PathBuf),
}

/// All that a folder holds once a release has been fetched into it.
pub(super) struct Unpacked {
    /// With the documents that lexops has added.
    pub(super) tree: Tree,
    pub(super) has_tree_document: bool,
    added: Vec<AssetName>,
}

impl Unpacked {
    /// Whether this is one of the documents that describe the other files.
    pub(super) fn is_added(&self, path: &str) -> bool {
        self.added.iter().any(|name| name.as_str() == path)
    }
}

impl<'a> Download<'a> {
    pub(crate) fn locked(
        reader: Reader<'a>,
        locked: LockedRelease,
        manifest_sha256: Option<Sha256>,
    ) -> Self {
        let contents = locked.contents.clone();
        Self { contents, manifest_sha256, files: None, supply: Supply::Host(reader, locked.into()) }
    }

    pub(crate) fn attested(reader: Reader<'a>, release: &AttestedRelease) -> Self {
        let (files, id) = (release.bundle.files().ok().cloned(), release.bundle.manifest_sha256);
        Self { files, ..Self::locked(reader, (**release).clone(), Some(id)) }
    }

    /// Checks all of a signed release at its host but the bytes of its large assets (G11).
    pub(crate) async fn from_host(
        reader: Reader<'a>,
        keys: &Keys,
        repository: &Repository,
        tag: &Tag,
    ) -> Result<Self> {
        let (read_back, release) = (ReadBack { reader, keys }, reader.find(repository, tag).await?);
        let listed = reader.assets(repository, &release).await.gate(Gate::Public)?;
        // A reviewer has no configuration to tell an evaluation's tag by, so its assets tell.
        match Layout::detect(listed.iter().map(|asset| asset.name.as_str())) {
            Some(Layout::Evidence(series)) => {
                let (locked, evidence) =
                    evidence::read_back(read_back, repository, release, &series).await?;
                Ok(Self::locked(reader, locked, Some(evidence.manifest_sha256)))
            }
            Some(Layout::Files | Layout::Index(_)) | None => {
                let attested = read_back.attest_if_signed(repository, release, listed).await;
                let attested =
                    attested.and_then(|it| it.ok_or(unsigned(tag))).gate(Gate::Public)?;
                Ok(Self::attested(reader, &attested))
            }
        }
    }

    /// Checks the documents of a release of files that the signed channels list with this `manifest`.
    pub(super) async fn from_mirror(
        mirror: &'a Mirror,
        keys: &Keys,
        tag: &Tag,
        manifest: Measure,
    ) -> Result<Self> {
        Self::listed(Supply::Mirror(mirror, tag.clone()), keys, manifest).await
    }

    /// The same, for a folder that may hold that release already.
    pub(super) async fn from_folder(
        folder: &Path,
        retry: &'a Retry,
        keys: &Keys,
        manifest: Measure,
    ) -> Result<Self> {
        Self::listed(Supply::Folder(retry, folder.to_owned()), keys, manifest).await
    }

    async fn listed(supply: Supply<'a>, keys: &Keys, manifest: Measure) -> Result<Self> {
        let mut contents = Contents::default();
        for name in FilesNames::documents() {
            let sink = Sink::memory(DOCUMENT_LIMIT);
            supply.read(&name, &sink).await?;
            contents.add_document(name, sink.into_bytes());
        }
        let files = complete(&mut contents, keys, manifest).gate(Gate::Bundle)?;
        Ok(Self { contents, manifest_sha256: Some(manifest.sha256), files: Some(files), supply })
    }

    /// Opens the release's tree, unless the assets are to stay as they are.
    pub(super) async fn unpacked(&mut self, keeps_assets: bool) -> Result<Unpacked> {
        let added = self.contents.documents.keys().cloned().collect();
        let as_they_are =
            Unpacked { tree: Tree::flat(&self.contents.assets), has_tree_document: false, added };
        // Approvals cover the pin, and only the tree shows that the assets have it.
        let is_needed = |files: &&FilesBundle| !keeps_assets || !files.place.approvals.is_empty();
        let Some(files) = self.files.as_ref().filter(is_needed) else { return Ok(as_they_are) };
        let (name, has_tree_document) = (FilesNames::new().tree, files.has_tree_document());
        if has_tree_document {
            let sink = Sink::memory(Tree::LIMIT.min(self.contents.assets[&name].size));
            self.supply.read(&name, &sink).await?;
            self.contents.assets[&name].require(&sink.measure()).about(&name)?;
            self.contents.add_document(name.clone(), sink.into_bytes());
        }
        let tree = files.tree(self.contents.document(&name)).gate(Gate::Bundle)?;
        if keeps_assets {
            return Ok(as_they_are);
        }
        Ok(Unpacked {
            tree: tree.with_other(&self.contents.assets),
            has_tree_document,
            added: files.added(),
        })
    }

    pub(super) fn retry(&self) -> &Retry {
        match &self.supply {
            Supply::Host(reader, _) => reader.retry,
            Supply::Mirror(mirror, _) => &mirror.retry,
            Supply::Folder(retry, _) => retry,
        }
    }

    /// The host's attestation, and what leads to its root. A mirror has none, and nor has a bucket.
    pub(super) fn attestation(&self) -> Option<(&[u8], Option<&[u8]>)> {
        match &self.supply {
            Supply::Host(_, locked) => {
                Some((locked.attestation.as_ref()?, locked.root_proof.as_deref()))
            }
            Supply::Mirror(..) | Supply::Folder(..) => None,
        }
    }
}

#[async_trait]
impl Supplier for Download<'_> {
    async fn supply(&self, name: &AssetName, sink: &Sink) -> Result<()> {
        match self.contents.document(name) {
            Some(bytes) => Ok(sink.write(&bytes[sink.len() as usize..])?),
            None => self.supply.read(name, sink).await,
        }
    }
}

impl Supply<'_> {
    async fn read(&self, name: &AssetName, sink: &Sink) -> Result<()> {
        match self {
            Self::Host(reader, locked) => reader.receive(locked, name, sink).await,
            Self::Mirror(mirror, tag) => mirror.asset(tag, name, sink).await.about(name),
            Self::Folder(_, folder) => {
                let (file, sink) =
                    (fs_err::File::open(artifacts::locate(folder, &name.into())?)?, sink.clone());
                Ok(disk::blocking(move || sink.fill(file)).await?)
            }
        }
    }
}

/// Adds the assets that the manifest lists to a release's `documents`, and checks them all (G9).
fn complete(documents: &mut Contents, keys: &Keys, manifest: Measure) -> Result<FilesBundle> {
    let name = FilesNames::new().signed.manifest;
    same("the digest that the channels list", &manifest.sha256, &documents.assets[&name].sha256)
        .about(&name)?;
    for file in Manifest::parse(documents.document(&name).unwrap_or_default())?.files {
        documents.assets.entry(file.path.as_str().parse()?).or_insert(file.measure());
    }
    Bundle::check(documents, keys)?.files().cloned()
}
