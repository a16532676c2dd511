//! G9: the assets of a release are signed, complete and agree with each other.

use std::ops::Deref;

use super::{
    Keys, VerifyError,
    files_bundle::FilesBundle,
    lex::index::IndexBundle,
    reader::{Reader, Summary},
};
use crate::{
    documents::{
        AssetName, Contents, Document, FilesNames, Manifest, PublisherId, SignedNames,
        lex::{IndexNames, Series},
    },
    error::{Mismatch, Result},
};

/// The largest signed document of any release, apart from a tree.
pub(crate) const DOCUMENT_LIMIT: u64 = Manifest::LIMIT;

/// How a signed release is laid out. The names of its assets tell, so a reader needs no configuration.
pub(crate) enum Layout {
    Files,
    Index(PublisherId),
    Evidence(Series),
}

impl Layout {
    /// Nothing if there is no signed manifest among these names.
    pub(crate) fn detect<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let SignedNames { manifest, signature } = FilesNames::new().signed;
        if names.clone().any(|name| name == manifest.as_str() || name == signature.as_str()) {
            return Some(Self::Files);
        }
        let evidence = Series::detect(names.clone()).map(Self::Evidence);
        evidence.or_else(|| names.find_map(IndexNames::publisher_of).map(Self::Index))
    }

    /// Whether its documents make a [`Bundle`].
    pub(crate) fn is_bundle(&self) -> bool {
        match self {
            Self::Files | Self::Index(_) => true,
            Self::Evidence(_) => false,
        }
    }

    /// The assets that must be read whole. Of the others, a size and a digest are enough.
    pub(crate) fn documents<'a>(
        &self,
        assets: impl Iterator<Item = &'a AssetName>,
    ) -> Vec<AssetName> {
        match self {
            Self::Files => FilesNames::documents().into(),
            Self::Index(publisher) => {
                let names = IndexNames::of(publisher);
                let listed = names.listed_documents().into_iter();
                listed.chain(names.unlisted_documents()).cloned().collect()
            }
            // All of evidence is read whole, so far too many files are not.
            Self::Evidence(_) => assets.take(2 * Series::ASSETS).cloned().collect(),
        }
    }
}

/// The signed documents of a release that a pointer can name. Only G9 makes one.
#[derive(Clone, Debug)]
pub(crate) struct Bundle {
    summary: Summary,
    pub(crate) detail: Detail,
}

impl Deref for Bundle {
    type Target = Summary;

    fn deref(&self) -> &Summary {
        &self.summary
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Detail {
    Index(Box<IndexBundle>),
    Files(Box<FilesBundle>),
}

impl Bundle {
    pub(crate) fn check(contents: &Contents, keys: &Keys) -> Result<Self> {
        let mut reader = Reader::new(contents, keys);
        let (summary, detail) = match Layout::detect(contents.assets.keys().map(AssetName::as_str))
        {
            Some(Layout::Files) => FilesBundle::check(&mut reader)
                .map(|(summary, it)| (summary, Detail::Files(it.into())))?,
            Some(Layout::Index(id)) => IndexBundle::check(&mut reader, &id)
                .map(|(summary, it)| (summary, Detail::Index(it.into())))?,
            Some(Layout::Evidence(_)) | None => return Err(VerifyError::NotARelease.into()),
        };
        reader.finish().map(|()| Self { summary, detail })
    }

    /// Whether its tag may be an annotated one, which only the host can resolve to a commit.
    pub(crate) fn allows_annotated_tag(&self) -> bool {
        match self.detail {
            Detail::Files(_) => true,
            Detail::Index(_) => false,
        }
    }

    /// Requires what its readers rely on in a release's listing, which is not signed.
    pub(crate) fn check_listing(
        &self,
        prerelease: bool,
        target: &str,
        notes: &str,
    ) -> Result<(), Mismatch> {
        match &self.detail {
            Detail::Files(_) => Ok(()),
            Detail::Index(index) => index.check_listing(prerelease, target, notes),
        }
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

    fn not_a(&self, expected: &str, found: &str) -> crate::Error {
        Mismatch::new(format!("what {} holds", self.tag), expected, found).into()
    }
}
