//! The files that a manifest lists, as they lie under a root.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::VerifyError;
use crate::{
    documents::{Manifest, ManifestPath, Measure},
    error::{Context, Result, same},
    system::{Reporter, disk},
};

/// The regular file at `path`. A link is followed only as far as it stays under `root`.
pub(crate) fn locate(root: &Path, path: &ManifestPath) -> Result<PathBuf> {
    let root = fs_err::canonicalize(root)?;
    let file = match fs_err::canonicalize(root.join(path.as_str())) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Err(VerifyError::Missing(path.to_string()).into());
        }
        file => file?,
    };
    if !file.starts_with(&root) {
        return Err(VerifyError::Escapes(path.to_string()).into());
    }
    if !fs_err::metadata(&file)?.is_file() {
        return Err(VerifyError::NotAFile(path.to_string()).into());
    }
    Ok(file)
}

pub(crate) fn measure(
    root: &Path,
    paths: &[ManifestPath],
    reporter: &dyn Reporter,
) -> Result<Vec<Measure>> {
    let files = paths.iter().map(|path| locate(root, path)).collect::<Result<Vec<_>>>()?;
    disk::measure_all(&files, |total| reporter.meter("hashing", total))
}

pub(crate) fn check_files(root: &Path, manifest: &Manifest, reporter: &dyn Reporter) -> Result<()> {
    // Sizes first: they cost nothing, and a cut download is the usual fault.
    for file in &manifest.files {
        same("size", &file.size, &fs_err::metadata(locate(root, &file.path)?)?.len())
            .about(&file.path)?;
    }
    let paths: Vec<_> = manifest.files.iter().map(|file| file.path.clone()).collect();
    for (file, found) in manifest.files.iter().zip(measure(root, &paths, reporter)?) {
        file.measure().require(&found).about(&file.path)?;
    }
    Ok(())
}
