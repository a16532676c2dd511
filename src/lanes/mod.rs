//! Lanes: a convention over GitHub's issues and pull requests, by which work reaches a builder.
//!
//! ```text
//! issue -> ready label -> dispatch -> a lane's branch -> audits -> fix rounds -> gate -> a person merges
//! ```
//!
//! The rules are pure functions of one [`Snapshot`], and give [`Step`]s. Only `writer` carries those out.

mod audits;
mod control;
mod cycle;
mod dependencies;
mod index;
mod intake;
mod labels;
mod lease;
mod marker;
mod overview;
mod push;
mod queue;
mod run;
mod settings;
mod snapshot;
mod task;
mod writer;

use std::path::PathBuf;

pub(crate) use audits::Audit;
pub(crate) use control::{Decision, Mode, Verdict};
pub(crate) use cycle::{Cycle, Intake};
pub(crate) use index::{Built, Publication, build_index};
use labels::Labels;
pub(crate) use lease::{LeaseState, LeaseView};
pub(crate) use overview::{Overview, PullView, Reading, Work};
pub(crate) use push::check_push;
pub(crate) use run::{Outcome, Report, Runner, WorkResult};
pub(crate) use settings::{Delivery, Lane, LaneId, LaneSettings};
use snapshot::Snapshot;
pub(crate) use snapshot::Trusted;
pub(crate) use writer::Step;

use crate::{
    effects::Effects,
    error::{Code, Diagnosis, Diagnostic},
    services::issues::{Login, Tracker},
};

pub(crate) const LOOP_DOCUMENT: &str = "docs/build-loop.md";

/// From the repository's root.
pub(crate) fn lane_document(lane: &LaneId) -> String {
    format!("docs/lanes/{lane}.md")
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LaneError {
    #[error("there is no lane `{lane}`; lexops.toml has: {known}")]
    Unknown { lane: LaneId, known: String },
    #[error("the lane `{0}` has no `command`, so it is hosted, and only gets a mention")]
    Hosted(LaneId),
    #[error(
        "the token is that of `{0}`, who is no trusted author, so nothing that it wrote would count"
    )]
    Untrusted(Login),
    #[error("`{provider}` holds this working copy, as {holder}, until {until}")]
    Leased { provider: String, holder: String, until: crate::documents::Time },
    #[error("the command of the lane `{lane}` could not be started: {problem}")]
    NotStarted { lane: LaneId, problem: String },
    #[error("nothing was pushed:\n{0}")]
    Push(String),
}

impl Diagnostic for LaneError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Unknown { .. } | Self::Hosted(_) => Code::LANE_UNKNOWN.into(),
            Self::Untrusted(_) => Code::LOGIN_UNTRUSTED.hint(
                "add that login to `lanes.trusted_authors` in lexops.toml; an organization's owner goes in `lanes.owner_login`",
            ),
            Self::Leased { .. } => Code::LEASE_HELD.hint("wait until it has ended, or use another working copy"),
            Self::NotStarted { .. } => Code::HOOK_NOT_STARTED.hint("check its `command` in lexops.toml"),
            Self::Push(_) => Code::PUSH_REFUSED.into(),
        }
    }
}

/// Reads text as a stranger's issue would be read.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(text: &str) {
    assert!(task::without_html_comments(text).len() <= text.len());
    dependencies::listed_in(text, &"me/tool".parse().unwrap());
    marker::Marker::ticket_of(text);
    crate::services::secret::hide_paths(text, "/srv/my ops".as_ref());
}

/// The lanes of one repository, as one login sees them.
pub(crate) struct Lanes<'a> {
    pub(crate) settings: &'a LaneSettings,
    pub(crate) tracker: Tracker,
    pub(crate) effects: &'a Effects,
    /// The folder of `lexops.toml`.
    pub(crate) root: PathBuf,
    /// The variables that lead to the signing key, beside lexops' own.
    pub(crate) signing_variables: &'static [&'static str],
}
