//! Telling whether a file has changed, without reading it.

use std::{path::Path, time::SystemTime};

/// What changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// Zero where the system has none.
    inode: u64,
}

impl Stamp {
    /// Nothing for a folder, or where there is no file. A link is not followed.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok().filter(|it| !it.is_dir())?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&found);
        #[cfg(not(unix))]
        let inode = 0;
        Some(Self { size: found.len(), modified: found.modified().ok(), inode })
    }
}
