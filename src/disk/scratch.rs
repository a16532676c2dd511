//! Temporary folders that outlive their process only until the next one is made.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

/// A private folder, removed on drop. Its owner holds a lock on a file beside it, so a folder
/// whose lock is free was left by a killed run, and whoever comes next removes it.
pub(crate) struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub(crate) fn new(parent: &Path) -> io::Result<Self> {
        fs_err::create_dir_all(parent)?;
        // Held until our own lock is, so that no sweep takes a new folder for a dead one.
        let turn = fs_err::File::create(parent.join(".turn"))?.into_file();
        turn.lock()?;
        for entry in fs_err::read_dir(parent)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "lock")
                && File::open(&path).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                remove(&path.with_extension(""));
            }
        }
        let path = parent.join(hex::encode(crate::clock::random_bytes(8)));
        let lock = fs_err::File::create(path.with_extension("lock"))?.into_file();
        lock.lock()?;
        fs_err::create_dir(&path)?;
        Ok(Self { path, _lock: lock })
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
    fn a_dead_runs_folder_is_removed_and_a_live_ones_is_kept() {
        let parent = tempfile::tempdir().unwrap();
        let live = Scratch::new(parent.path()).unwrap();
        let dead = parent.path().join("dead");
        std::fs::create_dir(&dead).unwrap();
        std::fs::write(dead.with_extension("lock"), "").unwrap();

        let path = Scratch::new(parent.path()).unwrap().path().to_owned();

        assert!(live.path().is_dir());
        assert!(!dead.exists());
        assert!(!path.exists());
    }
}
