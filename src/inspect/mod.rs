//! Reading published releases, for people who trust nobody. Nothing here writes to a service.

mod chain;
mod destination;
mod fetch;
mod history;
mod rebuilt_index;
mod reproduce;
mod signed_by;
mod sources;

pub(crate) use destination::{Destination, OnDifference};
pub(crate) use signed_by::signed_by;

pub(crate) use fetch::{fetch, fetch_dataset, fetch_signed};
pub(crate) use history::{History, HistoryRequest, Series, Served, history};
pub(crate) use rebuilt_index::Rebuilt;
pub(crate) use reproduce::{Verdict, reproduce};
pub(crate) use sources::Sources;

use crate::{
    documents::Tag,
    error::{Diagnosis, Diagnostic, conflict, refused, usage},
};

#[derive(Debug, thiserror::Error)]
enum InspectError {
    #[error("{folder} already holds a file {entry} that is not this release's")]
    FolderInUse { folder: String, entry: String },
    #[error(
        "fetching into {folder} would replace what no fetch put there, or what has been changed since: {files}"
    )]
    WouldReplace { folder: String, files: String },
    #[error("{folder} does not hold the release as it was published; changed or missing: {files}")]
    NotAsPublished { folder: String, files: String },
    #[error("another run is fetching into {0}")]
    FolderBusy(String),
    #[error("the release's notes do not say which repository holds its {what}")]
    NoOrigin { what: &'static str, flag: &'static str },
    #[error("--since names {0}, which is not among these releases")]
    NoStart(Tag),
}

impl Diagnostic for InspectError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::FolderInUse { .. } => {
                usage("FOLDER_IN_USE").hint("choose an empty folder with --out")
            }
            Self::WouldReplace { .. } => {
                usage("FOLDER_IN_USE").hint("move those files away, or add --force to replace them")
            }
            Self::NotAsPublished { .. } => refused("MISMATCH").hint(
                "nothing was changed there; leave --out out to reproduce the release from its host",
            ),
            Self::FolderBusy(_) => conflict("FOLDER_BUSY").hint("wait until it has ended"),
            Self::NoOrigin { flag, .. } => {
                usage("ORIGIN_UNKNOWN").hint(format!("name it with {flag} OWNER/REPO"))
            }
            Self::NoStart(_) => usage("TAG_UNKNOWN").hint("leave --since out to see them all"),
        }
    }
}
