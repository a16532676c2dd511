//! Temporary folders that outlive a killed process only until the next one is made.

use std::{
    fs::{DirBuilder, File},
    path::{Path, PathBuf},
};

use super::lock::Temporaries;
use crate::error::{Context, Result};

/// Each folder has a lock file beside it, which shows whether its maker is alive.
const IN_OWN_FOLDER: Temporaries = Temporaries { prefix: "", suffix: ".lock" };
const IN_SHARED_FOLDER: Temporaries = Temporaries { prefix: "lexops-", suffix: ".lock" };

/// A folder that is removed on drop.
pub(crate) struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// In a folder that belongs to lexops.
    pub(crate) fn new(parent: &Path) -> Result<Self> {
        fs_err::create_dir_all(parent)?;
        Self::create(parent, &IN_OWN_FOLDER, &DirBuilder::new())
    }

    /// In the system's temporary folder, where other users may not look into it.
    pub(crate) fn temporary() -> Result<Self> {
        let private = &mut DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(private, 0o700);
        Self::create(&std::path::absolute(std::env::temp_dir())?, &IN_SHARED_FOLDER, private)
    }

    fn create(parent: &Path, locks: &Temporaries, folder: &DirBuilder) -> Result<Self> {
        locks.sweep(parent, |lock| remove(&lock.with_extension("")));
        let (lock, path) = locks.create(parent, &File::options()).about(parent.display())?;
        let scratch = Self { path: path.with_extension(""), _lock: lock };
        folder.create(&scratch.path).about(parent.display()).map(|()| scratch)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// A folder that cannot be removed now keeps its lock file, and so is tried again later.
fn remove(path: &Path) {
    if std::fs::remove_dir_all(path).is_ok() || !path.exists() {
        let _ = std::fs::remove_file(path.with_extension("lock"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dead_runs_folder_is_removed() {
        let parent = tempfile::tempdir().unwrap();
        let live = Scratch::new(parent.path()).unwrap();
        let [dead, foreign] = ["0123456789abcdef", "notes"].map(|name| {
            let folder = parent.path().join(name);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.with_extension("lock"), "").unwrap();
            folder
        });

        let path = Scratch::new(parent.path()).unwrap().path().to_owned();

        assert!(live.path().is_dir() && foreign.is_dir());
        assert!(!dead.exists());
        assert!(!path.exists());
    }
}
