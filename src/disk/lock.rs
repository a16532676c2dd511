//! Locks between the processes of this machine.

use std::{fs::File, path::Path};

use super::parent;
use crate::error::Result;

fn lock_file(path: &Path) -> Result<File> {
    fs_err::create_dir_all(parent(path))?;
    Ok(fs_err::File::create(path)?.into_file())
}

/// Held until the file is dropped, or the process ends.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = lock_file(path)?;
    Ok(file.lock().map(|()| file)?)
}

/// Nothing when another process holds it.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        Err(std::fs::TryLockError::Error(error)) => Err(error.into()),
    }
}
