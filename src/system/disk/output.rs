//! Guards the files that a command is told to write, so that a slip of the flags destroys nothing.

use std::path::{Path, PathBuf};

use crate::error::{Code, Diagnosis, Diagnostic, Result};

#[derive(Debug, thiserror::Error)]
#[error("{} exists, and is not {kind}, so it is not replaced", .path.display())]
struct Occupied {
    path: PathBuf,
    kind: &'static str,
}

impl Diagnostic for Occupied {
    fn diagnose(&self) -> Diagnosis {
        Code::OUTPUT_OCCUPIED.hint("name another output, or delete that file first")
    }
}

/// Requires that `path` is free, empty, or holds an earlier output of the same `kind`.
pub(crate) fn require_replaceable(
    path: &Path,
    kind: &'static str,
    is_of_kind: impl FnOnce(&Path) -> bool,
) -> Result<()> {
    match path.metadata() {
        Ok(found) if !found.is_file() || (found.len() > 0 && !is_of_kind(path)) => {
            Err(Occupied { path: path.to_owned(), kind }.into())
        }
        _ => Ok(()),
    }
}

/// Whether a file holds a JSON object with all these members. It need not be valid otherwise.
pub(crate) fn holds_json(path: &Path, members: &[&str]) -> bool {
    const LIMIT: u64 = 4 << 20;
    let bytes = super::read(path, LIMIT).unwrap_or_default();
    let text = crate::documents::text::decode(&bytes).unwrap_or_default();
    let value: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    members.iter().all(|member| value.get(member).is_some())
}
