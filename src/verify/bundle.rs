//! G9: the assets of a release are signed, complete and agree with each other.

use std::collections::{BTreeMap, BTreeSet};

use super::{Keys, VerifyError, files_bundle::FilesBundle, index_bundle::IndexBundle};
use crate::{
    documents::{
        AssetName, Commit, Document, Manifest, Measure, Pointer, PublisherId, Repository, Sha256,
        Tag,
        claim::Contents,
        evaluation_layout::Series,
        files_layout::FilesNames,
        index_layout::{IndexNames, SignedNames, Sources},
    },
    error::{Context, Result, same_or_absent},
};

/// The largest signed document of any release.
pub(crate) const DOCUMENT_LIMIT: u64 = Manifest::LIMIT;

/// Which kind of release a set of asset names is.
pub(crate) enum Layout {
    Index(PublisherId),
    Files,
}

impl Layout {
    pub(crate) fn detect<'a>(
        names: impl IntoIterator<Item = &'a AssetName> + Clone,
    ) -> Result<Self, VerifyError> {
        let SignedNames { manifest, signature } = FilesNames::new().signed;
        if names.clone().into_iter().any(|name| *name == manifest || *name == signature) {
            return Ok(Self::Files);
        }
        names
            .into_iter()
            .find_map(IndexNames::publisher_of)
            .map(Self::Index)
            .ok_or(VerifyError::NotARelease)
    }

    /// Which of a release's assets must be read whole, be it of a layout or evaluation evidence.
    pub(crate) fn documents_among(names: &[AssetName]) -> Result<Vec<AssetName>, VerifyError> {
        match Series::detect(names.iter().map(AssetName::as_str)) {
            // All of evidence is read whole, so far too many files are not.
            Some(_) => Ok(names.iter().take(2 * Series::ASSETS).cloned().collect()),
            None => Ok(Self::detect(names)?.documents()),
        }
    }

    /// The assets that must be read whole. Of the others, a size and a digest are enough.
    pub(crate) fn documents(&self) -> Vec<AssetName> {
        match self {
            Self::Index(publisher) => {
                let names = IndexNames::of(publisher);
                names
                    .listed_documents()
                    .into_iter()
                    .chain(names.unlisted_documents())
                    .cloned()
                    .collect()
            }
            Self::Files => FilesNames::new().all().into(),
        }
    }
}

/// What the signed documents of a release say. Only G9 makes one.
#[derive(Clone, Debug)]
pub(crate) struct Bundle {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) key_id: String,
    /// The id of the manifest that lists the payload.
    pub(crate) manifest_sha256: Sha256,
    /// The pointer that names this release.
    pub(crate) pointer: Pointer,
    /// The digest of the pointer that this release was sealed to replace.
    pub(crate) predecessor: Option<Sha256>,
    pub(crate) detail: Detail,
}

#[derive(Clone, Debug)]
pub(crate) enum Detail {
    Index(Box<IndexBundle>),
    Files(Box<FilesBundle>),
}

impl Bundle {
    pub(crate) fn check(contents: &Contents, keys: &Keys) -> Result<Self> {
        let layout = Layout::detect(contents.assets.keys())?;
        let mut reader = Reader::new(contents, keys);
        let bundle = match &layout {
            Layout::Index(publisher) => IndexBundle::check(&mut reader, publisher)?,
            Layout::Files => FilesBundle::check(&mut reader)?,
        };
        reader.finish().map(|()| bundle)
    }

    pub(crate) fn index(&self) -> Result<&IndexBundle> {
        match &self.detail {
            Detail::Index(index) => Ok(index),
            Detail::Files(_) => Err(self.not_a("an index", "a folder of files")),
        }
    }

    pub(crate) fn files(&self) -> Result<&FilesBundle> {
        match &self.detail {
            Detail::Files(files) => Ok(files),
            Detail::Index(_) => Err(self.not_a("a folder of files", "an index")),
        }
    }

    /// For a backport, which no pointer may name: the higher version that its channel had.
    pub(crate) fn behind(&self) -> Option<&Tag> {
        self.files().ok()?.place.behind.as_ref()
    }

    /// The same, or a higher version that the release was sealed to replace. Such a seal must not
    /// lower the channel either.
    pub(crate) fn outranked_by(&self) -> Option<&Tag> {
        let previous = self.files().ok()?.place.previous_release.as_ref();
        self.behind().or(previous.filter(|previous| previous.outranks(&self.tag)))
    }

    fn not_a(&self, expected: &str, found: &str) -> crate::Error {
        crate::error::Mismatch::new(format!("what {} holds", self.tag), expected, found).into()
    }
}

/// Reads a release's documents, and remembers which assets a signature has accounted for.
pub(super) struct Reader<'a> {
    contents: &'a Contents,
    pub(super) keys: &'a Keys,
    accounted: BTreeSet<&'a AssetName>,
}

pub(super) struct Signed {
    pub(super) id: Sha256,
    pub(super) manifest: Manifest,
    pub(super) files: BTreeMap<AssetName, Measure>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(contents: &'a Contents, keys: &'a Keys) -> Self {
        Self { contents, keys, accounted: BTreeSet::new() }
    }

    /// Requires that each document is the asset of its name, and that no asset is left over.
    pub(super) fn finish(self) -> Result<()> {
        for (name, bytes) in &self.contents.documents {
            self.require(name, &Measure::of(&bytes.0))?;
        }
        match self.contents.assets.keys().find(|name| !self.accounted.contains(name)) {
            Some(name) => Err(VerifyError::Unlisted(name.to_string()).into()),
            None => Ok(()),
        }
    }

    fn document(&self, name: &AssetName) -> Result<&'a [u8], VerifyError> {
        self.contents.document(name).ok_or_else(|| VerifyError::Missing(name.to_string()))
    }

    pub(super) fn parse<T: Document>(&self, name: &AssetName) -> Result<T> {
        T::parse(self.document(name)?).about(name)
    }

    /// Opens a manifest, and requires each file that it lists.
    pub(super) fn signed(&mut self, names: &SignedNames) -> Result<Signed> {
        let (bytes, signature) =
            (self.document(&names.manifest)?, self.document(&names.signature)?);
        let manifest = self
            .keys
            .open((names.manifest.as_str(), bytes), (names.signature.as_str(), signature))?;
        let mut files = BTreeMap::new();
        for file in &manifest.files {
            let name = file.path.as_str().parse().about(&names.manifest)?;
            self.account(&name, &file.measure())?;
            files.insert(name, file.measure());
        }
        self.account(&names.manifest, &Measure::of(bytes))?;
        self.account(&names.signature, &Measure::of(signature))?;
        Ok(Signed { id: Sha256::of(bytes), manifest, files })
    }

    pub(super) fn require(&self, name: &AssetName, expected: &Measure) -> Result<&'a AssetName> {
        let missing = || VerifyError::Missing(name.to_string());
        let (name, found) = self.contents.assets.get_key_value(name).ok_or_else(missing)?;
        expected.require(found).about(name)?;
        Ok(name)
    }

    fn account(&mut self, name: &AssetName, expected: &Measure) -> Result<()> {
        let name = self.require(name, expected)?;
        self.accounted.insert(name);
        Ok(())
    }
}

/// Requires exactly these entries, and names the first that differs.
pub(crate) fn same_entries(what: &str, expected: &Sources, found: &Sources) -> Result<()> {
    for key in expected.keys().chain(found.keys()) {
        same_or_absent(format_args!("{what}.{key}"), expected.get(key), found.get(key))?;
    }
    Ok(())
}
