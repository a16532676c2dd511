//! Opening the signed documents of a release, whatever its layout.

use std::collections::{BTreeMap, BTreeSet};

use super::{Authentic, Keys, VerifyError};
use crate::{
    documents::{
        AssetName, Channel, Commit, Contents, Document, Manifest, Measure, Pointer, Repository,
        Sha256, SignedNames, Sources, Tag,
    },
    error::{Context, Result, same_or_absent},
};

/// What the signed documents say of any release that a pointer can name.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) key_id: String,
    /// The id of the manifest that lists the payload.
    pub(crate) manifest_sha256: Sha256,
    pub(crate) channel: Channel,
    /// The pointer that names this release.
    pub(crate) pointer: Pointer,
    /// The digest of the pointer that this release was sealed to replace.
    pub(crate) predecessor: Option<Sha256>,
}

/// Reads a release's documents, and remembers which assets a signature has accounted for.
pub(crate) struct Reader<'a> {
    contents: &'a Contents,
    pub(crate) keys: &'a Keys,
    accounted: BTreeSet<&'a AssetName>,
}

pub(crate) struct Signed {
    pub(crate) id: Sha256,
    pub(crate) manifest: Manifest,
    pub(crate) files: BTreeMap<AssetName, Measure>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(contents: &'a Contents, keys: &'a Keys) -> Self {
        Self { contents, keys, accounted: BTreeSet::new() }
    }

    /// Requires that each document is the asset of its name, and that no asset is left over.
    pub(crate) fn finish(self) -> Result<()> {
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

    pub(crate) fn parse<T: Document>(&self, name: &AssetName) -> Result<T> {
        T::parse(self.document(name)?).about(name)
    }

    /// Opens a manifest that needs no approvals, and requires each file that it lists.
    pub(crate) fn signed(&mut self, names: &SignedNames) -> Result<Signed> {
        let [manifest, signature] = self.pair(names)?;
        self.listed_by(self.keys.open(manifest, signature)?, names)
    }

    /// The caller must go on to count the signers.
    pub(super) fn authentic(&self, names: &SignedNames) -> Result<Authentic> {
        let [manifest, signature] = self.pair(names)?;
        self.keys.authenticate(manifest, signature)
    }

    /// The name and the bytes of a manifest, and those of its signature.
    fn pair<'n>(&self, names: &'n SignedNames) -> Result<[(&'n str, &'a [u8]); 2]> {
        let read = |name: &'n AssetName| self.document(name).map(|bytes| (name.as_str(), bytes));
        Ok([read(&names.manifest)?, read(&names.signature)?])
    }

    /// Requires each file of a manifest that has been opened.
    pub(super) fn listed_by(&mut self, manifest: Manifest, names: &SignedNames) -> Result<Signed> {
        let [(_, bytes), (_, signature)] = self.pair(names)?;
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

    pub(crate) fn require(&self, name: &AssetName, expected: &Measure) -> Result<&'a AssetName> {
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
