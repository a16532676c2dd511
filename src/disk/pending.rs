//! A large file that gets its name only when it is whole.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::{parent, sync_folder};
use crate::error::{Context, Result};

const PREFIX: &str = ".lexops-";
const SUFFIX: &str = ".partial";

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// It lies hidden beside its destination, and is removed on drop. Its writer holds a lock on it, so
/// one whose lock is free was left by a killed run, and whoever writes there next removes it.
pub(crate) struct Pending {
    file: File,
    path: PathBuf,
    destination: PathBuf,
}

impl Pending {
    pub(crate) fn new(destination: &Path) -> Result<Self> {
        let folder = parent(destination);
        fs_err::create_dir_all(folder)?;
        for entry in fs_err::read_dir(folder)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // An empty one may be so new that its writer has yet to lock it.
            let is_dead = |file: File| {
                file.metadata().is_ok_and(|it| it.len() > 0) && file.try_lock().is_ok()
            };
            if name.starts_with(PREFIX)
                && name.ends_with(SUFFIX)
                && File::open(entry.path()).is_ok_and(is_dead)
            {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        let path =
            folder.join(format!("{PREFIX}{}{SUFFIX}", hex::encode(crate::clock::random_bytes(8))));
        UNFINISHED.lock().unwrap().push(path.clone());
        let file = File::create_new(&path).about(destination.display())?;
        let pending = Self { file, path, destination: destination.to_owned() };
        pending.file.lock().about(destination.display())?;
        Ok(pending)
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.file
            .sync_all()
            .and_then(|()| std::fs::rename(&self.path, &self.destination))
            .and_then(|()| sync_folder(parent(&self.destination)))
            .about(self.destination.display())
    }

    /// For a process that a signal is ending, whose threads will drop nothing.
    pub(crate) fn discard_all() {
        for path in UNFINISHED.lock().unwrap().drain(..) {
            let _ = std::fs::remove_file(path);
        }
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("writing {}: {error}", self.destination.display()))
    }
}

impl Write for Pending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
        UNFINISHED.lock().unwrap().retain(|path| *path != self.path);
    }
}
