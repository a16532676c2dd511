//! Downloads a release. No file gets its final name until all of them are verified.

use std::path::Path;

use super::InspectError;
use crate::{
    disk::{self, Scratch},
    documents::{Commit, Repository, Tag, dataset_layout},
    error::{Context, Gate, Result, same},
    transaction::{AttestedRelease, LockedRelease, ReadBack, Reader},
    verify::{
        VerifyError,
        folder::{ATTESTATION, EVIDENCE},
    },
};

/// Where downloads wait, inside the destination so that the last step is a rename.
const PARTIAL: &str = ".partial";

pub(crate) async fn fetch(
    read_back: ReadBack<'_>,
    repository: &Repository,
    tag: &Tag,
    folder: &Path,
) -> Result<AttestedRelease> {
    let release = read_back.reader.find(repository, tag).await?;
    let attested = read_back.attest(repository, release).await.gate(Gate::Public)?;
    save(read_back.reader, &attested, folder).await.map(|()| attested)
}

/// A dataset has no signature. Its host attests to its digests, and its tag names its commit.
pub(crate) async fn fetch_dataset(
    reader: Reader<'_>,
    repository: &Repository,
    commit: &Commit,
    folder: &Path,
) -> Result<LockedRelease> {
    let release = reader.find(repository, &dataset_layout::tag(commit)).await?;
    let assets = reader.assets(repository, &release).await?;
    let locked = reader.locked(repository, release, assets).await.gate(Gate::Public)?;
    same("the tag's commit", commit, &locked.tagged.commit).gate(Gate::Public)?;
    save(reader, &locked, folder).await.map(|()| locked)
}

async fn save(reader: Reader<'_>, locked: &LockedRelease, folder: &Path) -> Result<()> {
    let contents = &locked.contents;
    fs_err::create_dir_all(folder)?;
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        let is_link = entry.file_type()?.is_symlink();
        let entry = entry.file_name().to_string_lossy().into_owned();
        // A link in an asset's place is replaced, but these two would be written through.
        if is_link && [PARTIAL, EVIDENCE].contains(&entry.as_str()) {
            return Err(VerifyError::Escapes(entry).into());
        }
        if !entry.starts_with('.') && !contents.assets.keys().any(|name| name.as_str() == entry) {
            return Err(
                InspectError::FolderInUse { folder: folder.display().to_string(), entry }.into()
            );
        }
    }

    let download = async {
        let partial = Scratch::new(&folder.join(PARTIAL))?;
        reader.download(locked, Some(partial.path())).await.gate(Gate::Public)?;
        for (name, bytes) in &contents.documents {
            fs_err::write(partial.join(name.as_str()), &bytes.0)?;
        }
        for name in contents.assets.keys() {
            fs_err::rename(partial.join(name.as_str()), folder.join(name.as_str()))?;
        }
        disk::write(&folder.join(ATTESTATION), &locked.attestation)
    };
    let result = download.await;
    let _ = std::fs::remove_dir_all(folder.join(PARTIAL));
    result
}
