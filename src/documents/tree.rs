//! `lexops-tree/1`: the files of a release, and which of its assets carry them.
//!
//! A host limits the names, the sizes and the number of its assets. So the files are put in groups,
//! and in each group the bytes of the assets, joined, are the bytes of the files, joined. That one
//! rule covers a file that is renamed, a file that is split, many files in a pack, and empty files.
//! Nothing is compressed, so a tree cannot unpack to more than its assets hold.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AssetName, Document, DocumentError, FilesNames, Hasher, ManifestPath, Measure, Sha256,
    files_layout::Payload,
    first_repeat, json,
    portable::{self, Paths},
};
use crate::error::{Context, Result, same};

constant!(TreeSchema = "lexops-tree/1");

/// The files of a release, and the assets that carry them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tree {
    schema: TreeSchema,
    /// Each file and each asset is in one group.
    pub(crate) groups: Vec<Group>,
    /// The folders that have nothing in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) empty_folders: Vec<ManifestPath>,
}

/// The bytes of its assets, joined in their order, are those of its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    pub(crate) assets: Vec<TreeAsset>,
    pub(crate) files: Vec<TreeFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TreeAsset {
    pub(crate) name: AssetName,
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TreeFile {
    pub(crate) path: ManifestPath,
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) executable: bool,
}

impl Tree {
    pub(crate) fn new(groups: Vec<Group>, empty_folders: Vec<ManifestPath>) -> Self {
        Self { schema: TreeSchema::Only, groups, empty_folders }
    }

    /// The tree in which each asset is a file of the same name.
    pub(crate) fn flat(assets: &Payload) -> Self {
        Self::default().with_other(assets)
    }

    /// Adds each of the `assets` that no group has, as a file of the same name.
    pub(crate) fn with_other(mut self, assets: &Payload) -> Self {
        let used = self.assets();
        let others = assets.iter().filter(|(name, _)| !used.contains_key(name));
        self.groups.extend(others.map(|(name, &Measure { size, sha256 })| Group {
            assets: vec![TreeAsset { name: name.clone(), size, sha256 }],
            files: vec![TreeFile { path: name.into(), size, sha256, executable: false }],
        }));
        self
    }

    /// Whether the names of its assets say all, so that a release needs no document for it.
    pub(crate) fn is_flat(&self) -> bool {
        let is_plain = |group: &Group| match (&group.assets[..], &group.files[..]) {
            ([asset], [file]) => asset.name.as_str() == file.path.as_str() && !file.executable,
            _ => false,
        };
        self.empty_folders.is_empty()
            && self.groups.iter().all(is_plain)
            && self.own_checksums().is_none()
    }

    /// In the order of their paths' code points.
    pub(crate) fn files(&self) -> Vec<&TreeFile> {
        let mut files = Vec::from_iter(self.groups.iter().flat_map(|group| &group.files));
        files.sort_by_key(|file| &file.path);
        files
    }

    pub(crate) fn assets(&self) -> Payload {
        let assets = self.groups.iter().flat_map(|group| &group.assets);
        assets.map(|asset| (asset.name.clone(), asset.measure())).collect()
    }

    /// Those of its files and its empty folders.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> + Clone {
        let files = self.groups.iter().flat_map(|group| &group.files).map(|it| &it.path);
        files.chain(&self.empty_folders).map(ManifestPath::as_str)
    }

    /// Every folder, each before those that lie in it.
    pub(crate) fn folders(&self) -> BTreeSet<&str> {
        let empty = self.empty_folders.iter().map(ManifestPath::as_str);
        self.paths().flat_map(portable::parents).chain(empty).collect()
    }

    /// The folder's own `SHA256SUMS`, which stands in for the one that lexops would add.
    pub(crate) fn own_checksums(&self) -> Option<&TreeFile> {
        let mut files = self.groups.iter().flat_map(|group| &group.files);
        files.find(|file| file.path.as_str() == FilesNames::CHECKSUMS)
    }

    /// The digest of its listing. That says nothing of assets, so it is the same for every host.
    pub(crate) fn pin(&self) -> Sha256 {
        let mut listing = Hasher::new();
        listing.update(b"lexops-listing/1\n");
        for TreeFile { path, size, sha256, executable } in self.files() {
            let kind = if *executable { "program" } else { "file" };
            listing.update(format!("{kind} {sha256} {size} {path}\n").as_bytes());
        }
        for path in BTreeSet::from_iter(&self.empty_folders) {
            listing.update(format!("folder {path}\n").as_bytes());
        }
        listing.finish()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        json::compact(self)
    }
}

impl Document for Tree {
    const NAME: &str = "tree";
    const SCHEMAS: &[&str] = &["lexops-tree/1"];
    const LIMIT: u64 = 64 << 20;

    fn parse(bytes: &[u8]) -> Result<Self> {
        json::parse_large(bytes)
    }

    fn validate(&self) -> Result<()> {
        let mut paths = Paths::new(FilesNames::reserved(self.own_checksums().is_some(), false));
        for group in &self.groups {
            group.files.iter().try_for_each(|file| paths.add(file.path.as_str(), false))?;
            group.validate()?;
        }
        self.empty_folders.iter().try_for_each(|path| paths.add(path.as_str(), true))?;
        let assets = self.groups.iter().flat_map(|group| &group.assets);
        match first_repeat(assets.map(|asset| &asset.name)) {
            Some(name) => Err(DocumentError::invalid(name, "is there twice").into()),
            None if self.groups.is_empty() => {
                Err(DocumentError::invalid("groups", "is empty").into())
            }
            None => Ok(()),
        }
    }
}

impl Group {
    pub(crate) fn size(&self) -> u64 {
        self.assets.iter().map(|asset| asset.size).sum()
    }

    fn validate(&self) -> Result<()> {
        let Some(first) = self.files.first() else {
            return Err(DocumentError::invalid("a group", "has no file").into());
        };
        let of_assets: u128 = self.assets.iter().map(|it| u128::from(it.size)).sum();
        let of_files: u128 = self.files.iter().map(|it| u128::from(it.size)).sum();
        if of_assets > u128::from(u64::MAX) / portable::MAX_ENTRIES as u128 {
            return Err(DocumentError::invalid(&first.path, "is larger than any host holds").into());
        }
        same(format_args!("the size of the group of {}", first.path), &of_assets, &of_files)?;
        match (&self.assets[..], self.files.len()) {
            ([asset], 1) => asset.measure().require(&first.measure()).about(&first.path),
            _ => Ok(()),
        }
    }
}

impl TreeAsset {
    pub(crate) fn measure(&self) -> Measure {
        Measure { size: self.size, sha256: self.sha256 }
    }
}

impl TreeFile {
    pub(crate) fn measure(&self) -> Measure {
        Measure { size: self.size, sha256: self.sha256 }
    }
}
