//! Reading published releases, for people who trust nobody. Nothing here writes to a service.

mod chain;
mod channel_history;
mod consumer;
mod download;
mod fetch;
mod folder;
mod history;
mod mirror;
mod repository_history;
mod survey;
mod verdicts;

pub(crate) use chain::{Problem, ProblemKind};
pub(crate) use channel_history::{ChannelRequest, channel_history};
pub(crate) use consumer::{Consumer, Fetched, Wanted};
pub(crate) use download::Download;
pub(crate) use fetch::{Saved, save};
pub(crate) use folder::{OnDifference, OutFolder};
pub(crate) use history::{Alteration, Entry, History, IndexRequest, Served, index_history};
pub(crate) use repository_history::{
    Examined, RepositoryHistory, RepositoryRequest, repository_history,
};
pub(crate) use survey::{Survey, Surveyed};
pub(crate) use verdicts::Verdicts;

use crate::{
    documents::Tag,
    error::{Code, Diagnosis, Diagnostic},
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
    #[error("--since names {0}, which is not among these releases")]
    NoStart(Tag),
    #[error("{0} changed while the release was being downloaded")]
    Changed(String),
    #[error("{0} holds something other than a mirror of this project")]
    NotOurMirror(String),
}

impl Diagnostic for InspectError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::FolderInUse { .. } => {
                Code::FOLDER_IN_USE.hint("choose an empty folder with --out")
            }
            Self::WouldReplace { .. } => {
                Code::FOLDER_IN_USE.hint("move those files away, or add --force to replace them")
            }
            Self::NotAsPublished { .. } => Code::MISMATCH.hint(
                "nothing was changed there; leave --out out to reproduce the release from its host",
            ),
            Self::FolderBusy(_) => Code::FOLDER_BUSY.hint("wait until it has ended"),
            Self::Changed(_) => Code::FOLDER_BUSY.hint(
                "nothing was replaced; run the same command again, which keeps what has arrived",
            ),
            Self::NotOurMirror(_) => Code::FOLDER_IN_USE.hint("choose an empty folder"),
            Self::NoStart(_) => Code::TAG_UNKNOWN.hint("leave --since out to see them all"),
        }
    }
}
