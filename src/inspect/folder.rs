//! The folder that a release is fetched into, and what of the user's it may not lose.

use std::path::Path;

use super::InspectError;
use crate::{
    documents::{AssetName, Measure, Sha256},
    error::{Error, Result, listed},
    system::{Meter, disk},
    transaction::LockedRelease,
    verify::{
        VerifyError,
        folder::{self, EVIDENCE},
    },
};

/// Where downloads wait, inside the folder so that the last step is a rename.
pub(super) const WAITING: &str = ".lexops-fetch";

#[derive(Clone, Copy)]
pub(crate) struct OutFolder<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) on_difference: OnDifference,
}

/// What becomes of a file that has an asset's name and other bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnDifference {
    /// It is replaced if an earlier fetch put exactly that file there, and otherwise refused.
    Update,
    Replace,
    /// The folder is itself being checked, so a difference is a finding, and nothing is mended.
    Report,
}

impl OutFolder<'_> {
    /// The assets that the folder lacks. It refuses a folder in which getting them would do harm.
    pub(super) async fn missing(&self, release: &LockedRelease) -> Result<Vec<AssetName>> {
        let (mut missing, mut changed) = (release.contents.assets.clone(), Vec::new());
        let earlier = folder::fetched_digests(self.folder);
        for entry in fs_err::read_dir(self.folder)? {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            // These two would be written through.
            if entry.file_type()?.is_symlink() && [WAITING, EVIDENCE].contains(&name.as_str()) {
                return Err(VerifyError::Escapes(name).into());
            }
            let asset =
                name.parse().ok().and_then(|name| release.contents.assets.get_key_value(&name));
            let (asset, expected) = match asset {
                Some(asset) if !entry.file_type()?.is_dir() => asset,
                None if name.starts_with('.') => continue,
                _ => return Err(self.foreign(name)),
            };
            let fetched = earlier.as_ref().and_then(|digests| digests.get(&name));
            let fetched = fetched.filter(|_| self.on_difference == OnDifference::Update);
            match digest(&path, expected, fetched).await? {
                Some(found) if found == expected.sha256 => _ = missing.remove(asset),
                Some(found) if Some(&found) == fetched => {}
                _ => changed.push(name),
            }
        }
        changed.sort();
        let folder = self.folder.display().to_string();
        match self.on_difference {
            OnDifference::Update if !changed.is_empty() => {
                Err(InspectError::WouldReplace { folder, files: listed(changed) }.into())
            }
            // Once a fetch has filled the folder, a file that is gone is a difference too.
            OnDifference::Report
                if !changed.is_empty() || (self.is_filled() && !missing.is_empty()) =>
            {
                let files = if self.is_filled() { listed(missing.keys()) } else { listed(changed) };
                Err(InspectError::NotAsPublished { folder, files }.into())
            }
            _ => Ok(missing.into_keys().collect()),
        }
    }

    /// Whether a fetch has ended here, as its evidence shows.
    pub(super) fn is_filled(&self) -> bool {
        self.folder.join(EVIDENCE).exists() && !self.folder.join(WAITING).exists()
    }

    fn foreign(&self, entry: String) -> Error {
        InspectError::FolderInUse { folder: self.folder.display().to_string(), entry }.into()
    }
}

/// Nothing for a link, or for a file whose size already shows that no digest could match.
async fn digest(
    path: &Path,
    expected: &Measure,
    fetched: Option<&Sha256>,
) -> Result<Option<Sha256>> {
    let found = fs_err::symlink_metadata(path)?;
    if !found.is_file()
        || (found.len() != expected.size && fetched.is_none_or(|it| *it == expected.sha256))
    {
        return Ok(None);
    }
    let path = path.to_owned();
    Ok(Some(disk::blocking(move || disk::measure(&path, &Meter::default())).await?.sha256))
}
