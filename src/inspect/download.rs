//! A release whose documents are verified, and the place that its other assets come from.

use std::path::Path;

use crate::{
    documents::{
        AssetName, Contents, Document, FilesNames, Manifest, Measure, Repository, Sha256, Tag,
    },
    error::{Context, Gate, Result, same},
    fleet::evidence,
    services::{Mirror, Retry},
    system::{Sink, disk},
    transaction::{LockedRelease, ReadBack, Reader, unsigned},
    verify::{Bundle, Keys, Layout, artifacts, bundle::DOCUMENT_LIMIT},
};

pub(crate) struct Download<'a> {
    pub(crate) contents: Contents,
    /// The id of its manifest. Nothing for a release that is only attested.
    pub(crate) manifest_sha256: Option<Sha256>,
    supply: Supply<'a>,
}

enum Supply<'a> {
    Host(Reader<'a>, Box<LockedRelease>),
    Mirror(&'a Mirror, Tag),
}

impl<'a> Download<'a> {
    pub(crate) fn locked(
        reader: Reader<'a>,
        locked: LockedRelease,
        manifest_sha256: Option<Sha256>,
    ) -> Self {
        Self {
            contents: locked.contents.clone(),
            manifest_sha256,
            supply: Supply::Host(reader, locked.into()),
        }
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
                Ok(Self::locked(reader, (*attested).clone(), Some(attested.bundle.manifest_sha256)))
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
        let mut documents = Contents::default();
        for name in FilesNames::new().all() {
            let sink = Sink::memory(DOCUMENT_LIMIT);
            mirror.asset(tag, &name, &sink).await.about(&name)?;
            documents.add_document(name, sink.into_bytes());
        }
        let contents = complete(documents, keys, manifest).gate(Gate::Bundle)?;
        Ok(Self {
            contents,
            manifest_sha256: Some(manifest.sha256),
            supply: Supply::Mirror(mirror, tag.clone()),
        })
    }

    pub(super) fn retry(&self) -> &Retry {
        match &self.supply {
            Supply::Host(reader, _) => reader.retry,
            Supply::Mirror(mirror, _) => &mirror.retry,
        }
    }

    /// The host's proof of the lock. A mirror has none.
    pub(super) fn proof(&self) -> Option<&LockedRelease> {
        match &self.supply {
            Supply::Host(_, locked) => Some(locked),
            Supply::Mirror(..) => None,
        }
    }

    /// Appends the rest of an asset to `sink`, and requires its digest.
    pub(super) async fn receive(&self, name: &AssetName, sink: &Sink) -> Result<()> {
        match &self.supply {
            Supply::Host(reader, locked) => reader.receive(locked, name, sink).await,
            Supply::Mirror(mirror, tag) => {
                mirror.asset(tag, name, sink).await.about(name)?;
                self.contents.assets[name].require(&sink.measure()).about(name)
            }
        }
    }
}

/// The contents of the release with this `manifest`, if a folder has its documents.
pub(super) fn contents_in(folder: &Path, keys: &Keys, manifest: Measure) -> Result<Contents> {
    let mut documents = Contents::default();
    for name in FilesNames::new().all() {
        let bytes = disk::read(&artifacts::locate(folder, &(&name).into())?, DOCUMENT_LIMIT)?;
        documents.add_document(name, bytes);
    }
    complete(documents, keys, manifest)
}

/// Adds the assets that the manifest lists to a release's `documents`, and checks them all (G9).
fn complete(mut documents: Contents, keys: &Keys, manifest: Measure) -> Result<Contents> {
    let name = FilesNames::new().signed.manifest;
    same("the digest that the channels list", &manifest.sha256, &documents.assets[&name].sha256)
        .about(&name)?;
    for file in Manifest::parse(documents.document(&name).unwrap_or_default())?.files {
        documents.assets.entry(file.path.as_str().parse()?).or_insert(file.measure());
    }
    Bundle::check(&documents, keys).map(|_| documents)
}
