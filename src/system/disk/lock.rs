//! Locks between the processes of this machine.
//!
//! The system frees a lock when its process ends, however it ends. A process that is only
//! suspended keeps its locks, so nothing here waits for one without a limit.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use same_file::Handle;

use super::parent;
use crate::error::{Code, Context, Diagnosis, Diagnostic, Result};

const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[error("another run has held the lock {} for {} s", .0.display(), Lock::PATIENCE.as_secs())]
pub(crate) struct LockBusy(pub(crate) PathBuf);

impl Diagnostic for LockBusy {
    fn diagnose(&self) -> Diagnosis {
        Code::LOCK_BUSY.hint("wait for that run, or end it if it is suspended; then run this again")
    }
}

/// Held until it is dropped, which also removes its file.
pub(crate) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// How long one run waits for another.
    pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

    pub(crate) fn take(path: &Path) -> Result<Self> {
        let start = Instant::now();
        while start.elapsed() < Self::PATIENCE {
            match Self::try_take(path)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(POLL),
            }
        }
        Err(LockBusy(path.to_owned()).into())
    }

    /// Nothing when another process holds it.
    pub(crate) fn try_take(path: &Path) -> Result<Option<Self>> {
        fs_err::create_dir_all(parent(path))?;
        let file = fs_err::OpenOptions::new().write(true).create(true).open(path)?.into_file();
        let is_ours = own(&file, path).about(path.display())?;
        Ok(is_ours.then(|| Self { path: path.to_owned(), _file: file }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Locks `file`, and says whether that worked. A lock on a file that has meanwhile been removed
/// from `path` would exclude nobody, so it does not count.
fn own(file: &File, path: &Path) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => {
            let locked = Handle::from_file(file.try_clone()?)?;
            Ok(Handle::from_path(path).is_ok_and(|named| named == locked))
        }
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A family of temporary files, each named by a prefix, random digits and a suffix. A file's maker
/// holds a lock on it, so one whose lock is free was left by a killed run.
pub(super) struct Temporaries {
    pub(super) prefix: &'static str,
    pub(super) suffix: &'static str,
}

impl Temporaries {
    const DIGITS: usize = 16;

    /// Makes one in `folder`, and locks it for as long as it stays open.
    pub(super) fn create(&self, folder: &Path, with: &OpenOptions) -> io::Result<(File, PathBuf)> {
        loop {
            let digits = hex::encode(crate::system::random::random_bytes(Self::DIGITS / 2));
            let path = folder.join([self.prefix, &digits, self.suffix].concat());
            let file = with.clone().write(true).create_new(true).open(&path)?;
            // Another run may have taken it for a dead one's. On a disk with no locks, none can.
            if own(&file, &path).unwrap_or(true) {
                return Ok((file, path));
            }
        }
    }

    /// Calls `remove` on each that a killed run has left in `folder`.
    pub(super) fn sweep(&self, folder: &Path, remove: impl Fn(&Path)) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| self.includes(name))
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Ok(file) = File::open(entry.path())
                && file.try_lock().is_ok()
            {
                remove(&entry.path());
            }
        }
    }

    fn includes(&self, name: &str) -> bool {
        let digits = name.strip_prefix(self.prefix).and_then(|rest| rest.strip_suffix(self.suffix));
        digits.is_some_and(|it| it.len() == Self::DIGITS && hex::decode(it).is_ok())
    }
}
