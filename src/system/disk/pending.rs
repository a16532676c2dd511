//! A file that gets its name only when it is whole.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use tempfile::TempPath;

use super::{Access, lock::Temporaries, parent, sync_folder};
use crate::error::{Context, Result};

const PARTIAL: Temporaries = Temporaries { prefix: ".lexops-", suffix: ".partial" };

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// It lies hidden beside its destination, and is removed on drop. One that a killed run has left
/// is removed by whoever writes in that folder next.
pub(crate) struct Pending {
    file: File,
    path: PathBuf,
    destination: PathBuf,
}

impl Pending {
    pub(crate) fn new(destination: &Path, access: Access) -> Result<Self> {
        let folder = parent(destination);
        fs_err::create_dir_all(folder)?;
        PARTIAL.sweep(folder, |path| _ = std::fs::remove_file(path));
        let options = &mut File::options();
        if access == Access::OwnerOnly {
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
        }
        let mut unfinished = UNFINISHED.lock().unwrap();
        let (file, path) = PARTIAL.create(folder, options).about(destination.display())?;
        unfinished.push(path.clone());
        Ok(Self { file, path, destination: destination.to_owned() })
    }

    /// Gives the file its name, in place of any other.
    pub(crate) fn commit(self) -> Result<()> {
        self.name_by(|| std::fs::rename(&self.path, &self.destination))
            .about(self.destination.display())
    }

    /// Gives the file its name unless that is taken, and says whether it did.
    pub(super) fn commit_if_new(self) -> Result<bool> {
        let rename =
            || Ok(TempPath::try_from_path(&self.path)?.persist_noclobber(&self.destination)?);
        match self.name_by(rename) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            named => named.map(|()| true).about(self.destination.display()),
        }
    }

    fn name_by(&self, rename: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.file.sync_all()?;
        rename()?;
        sync_folder(parent(&self.destination))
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
