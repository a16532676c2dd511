//! Reading published releases, for people who trust nobody. Nothing here writes to a service.

mod fetch;
mod history;

pub(crate) use fetch::{fetch, fetch_dataset};
pub(crate) use history::{Series, history};

use crate::error::{Diagnosis, Diagnostic, usage};

#[derive(Debug, thiserror::Error)]
enum InspectError {
    #[error("{folder} already holds {entry}, which is not part of this release")]
    FolderInUse { folder: String, entry: String },
}

impl Diagnostic for InspectError {
    fn diagnose(&self) -> Diagnosis {
        usage("FOLDER_IN_USE").hint("choose an empty folder with --out")
    }
}
