//! Downloads a release. No file gets its final name until all of them are verified.

use std::path::Path;

use super::InspectError;
use crate::{
    disk::{self, Scratch},
    documents::{Repository, Tag},
    error::{Context, Gate, Result},
    transaction::{AttestedRelease, ReadBack},
    verify::folder::ATTESTATION,
};

/// Where downloads wait, inside the destination so that the last step is a rename.
const PARTIAL: &str = ".partial";

pub(crate) async fn fetch(
    read_back: ReadBack<'_>,
    repository: &Repository,
    tag: &Tag,
    folder: &Path,
) -> Result<AttestedRelease> {
    let release = read_back.find(repository, tag).await?;
    let attested = read_back.attest(repository, release).await.gate(Gate::Public)?;
    let contents = &attested.contents;

    fs_err::create_dir_all(folder)?;
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?.file_name().to_string_lossy().into_owned();
        if !entry.starts_with('.') && !contents.assets.keys().any(|name| name.as_str() == entry) {
            return Err(
                InspectError::FolderInUse { folder: folder.display().to_string(), entry }.into()
            );
        }
    }

    let download = async {
        let partial = Scratch::new(&folder.join(PARTIAL))?;
        read_back.download(&attested, Some(partial.path())).await.gate(Gate::Public)?;
        for (name, bytes) in &contents.documents {
            fs_err::write(partial.join(name.as_str()), &bytes.0)?;
        }
        for name in contents.assets.keys() {
            fs_err::rename(partial.join(name.as_str()), folder.join(name.as_str()))?;
        }
        disk::write(&folder.join(ATTESTATION), &attested.attestation)
    };
    let result = download.await;
    let _ = std::fs::remove_dir_all(folder.join(PARTIAL));
    result.map(|()| attested)
}
