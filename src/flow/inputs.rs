//! The repository's files, as a flow reads them: below the root, through no link, and as text.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::{
    FlowError,
    program::Asset,
    resolve::{AssetKind, INSTRUCTIONS_LIMIT, SCHEMA_LIMIT},
};
use crate::{
    documents::{ManifestPath, Sha256, text},
    error::{Context, Result},
    system::disk,
    verify::VerifyError,
};

/// The regular file at `path`, or nothing. No part of the path may be a link, wherever it leads.
pub(super) fn regular_file(root: &Path, path: &ManifestPath) -> Result<Option<PathBuf>> {
    let mut file = root.to_owned();
    for segment in path.as_str().split('/') {
        file.push(segment);
        match fs_err::symlink_metadata(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found if found.as_ref().is_ok_and(|it| it.is_symlink()) => {
                return Err(VerifyError::NotAFile(format!(
                    "{path}, being reached through a link,"
                ))
                .into());
            }
            found => _ = found?,
        }
    }
    if file.is_file() {
        Ok(Some(file))
    } else {
        Err(VerifyError::NotAFile(path.to_string()).into())
    }
}

/// With LF and no byte-order mark, so that a checkout on any system has the same digests.
pub(super) fn read_text(root: &Path, path: &ManifestPath, limit: u64) -> Result<Option<String>> {
    let Some(file) = regular_file(root, path)? else { return Ok(None) };
    let bytes = disk::read_from(fs_err::File::open(file)?, path, limit)?;
    Ok(Some(text::decode(&bytes).about(path)?.replace("\r\n", "\n")))
}

/// Remembers what it has read, so that a compilation can tell whether any of it has changed since.
pub(super) struct Inputs<'a> {
    root: &'a Path,
    seen: BTreeMap<ManifestPath, (u64, Sha256)>,
    assets: BTreeMap<(ManifestPath, AssetKind), Asset>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, seen: BTreeMap::new(), assets: BTreeMap::new() }
    }

    pub(super) fn read(&mut self, path: &ManifestPath, limit: u64) -> Result<(Asset, String)> {
        let text = read_text(self.root, path, limit)?
            .ok_or_else(|| VerifyError::Missing(path.to_string()))?;
        let sha256 = Sha256::of(text.as_bytes());
        if self
            .seen
            .insert(path.clone(), (limit, sha256))
            .is_some_and(|(_, earlier)| earlier != sha256)
        {
            return Err(FlowError::InputChanged(path.to_string()).into());
        }
        Ok((Asset { path: path.clone(), sha256 }, text))
    }

    /// Reads and checks an asset once, however often a program names it.
    pub(super) fn asset(
        &mut self,
        path: &ManifestPath,
        kind: AssetKind,
        check: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Asset> {
        let key = (path.clone(), kind);
        if !self.assets.contains_key(&key) {
            let limit = if kind == AssetKind::Schema { SCHEMA_LIMIT } else { INSTRUCTIONS_LIMIT };
            let (asset, text) = self.read(path, limit)?;
            check(&text)?;
            self.assets.insert(key.clone(), asset);
        }
        Ok(self.assets[&key].clone())
    }

    pub(super) fn require_unchanged(&self) -> Result<(), FlowError> {
        for (path, (limit, sha256)) in &self.seen {
            let text = read_text(self.root, path, *limit).ok().flatten();
            if text.is_none_or(|text| Sha256::of(text.as_bytes()) != *sha256) {
                return Err(FlowError::InputChanged(path.to_string()));
            }
        }
        Ok(())
    }
}
