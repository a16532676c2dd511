//! Revisions of the application: making a candidate, checking one against its evidence, and moving
//! traffic. At rest, only revisions with traffic are active.

mod binding;
mod candidate;
mod checks;
mod control;
mod promotion;
mod receipts;
mod settings;
mod verifier;

use std::{path::PathBuf, sync::Arc};

pub(crate) use binding::Running;
pub(crate) use candidate::{CandidateRequest, is_candidate_name};
pub(crate) use control::{Control, Rested};
pub(crate) use promotion::{Operation, SwitchRequest};
pub(crate) use settings::{DeploySettings, EvaluationSettings};
pub(crate) use verifier::{Verifier, Workbench};

use super::Fleet;
use crate::{
    documents::{Commit, RevisionName},
    error::{Code, Diagnosis, Diagnostic},
    services::{GitHub, Hooks},
    transaction::Transaction,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum DeployError {
    #[error("{app} has no revision {revision}")]
    NoRevision { app: String, revision: RevisionName },
    #[error("{revision} has {weight} % of the traffic, so it is left as it is")]
    HasTraffic { revision: RevisionName, weight: u32 },
    #[error("the traffic of {app} differs: expected {expected}, found {found}")]
    Traffic { app: String, expected: String, found: String },
    #[error("these revisions are active and have no traffic: {0}")]
    StrayActive(String),
    #[error("{0}")]
    NotReady(String),
    #[error("{0} failed to start: {1}")]
    Failed(RevisionName, String),
    #[error("the {hook} hook succeeded and wrote no {what}")]
    NoOutput { hook: &'static str, what: String },
    #[error("no promotion record shows that {0} has ever had the traffic")]
    NeverServed(RevisionName),
    #[error("the newest promotion record differs: expected {expected}, found {found}")]
    OtherReceipt { expected: String, found: String },
    #[error("the checks of {commit:.12} have not ended: {pending}")]
    ChecksPending { commit: Commit, pending: String },
    #[error("{0}")]
    Usage(String),
}

impl Diagnostic for DeployError {
    fn diagnose(&self) -> Diagnosis {
        const LOOK: &str = "`lexops deploy status` shows each revision and its traffic";
        match self {
            Self::NoRevision { .. } => Code::REVISION_MISSING.hint(LOOK),
            Self::HasTraffic { .. } => Code::REVISION_HAS_TRAFFIC.hint(LOOK),
            Self::Traffic { .. } => Code::TRAFFIC_DIFFERS.hint(LOOK),
            Self::StrayActive(_) => Code::REVISION_ACTIVE.hint(
                "once no run uses one, stop it with `lexops deploy deactivate --revision NAME`",
            ),
            Self::NotReady(_) => Code::NOT_READY.into(),
            Self::Failed(..) => Code::REVISION_FAILED.hint(
                "its logs in Azure say why; `lexops deploy candidate --attempt 2` makes another",
            ),
            Self::NoOutput { .. } => {
                Code::HOOK_OUTPUT_MISSING.hint("it must write to the path that {out} stands for")
            }
            Self::NeverServed(_) => Code::NEVER_PROMOTED.hint(
                "use `lexops deploy promote`; or, if you know that it has, add --assume-served",
            ),
            Self::OtherReceipt { .. } => Code::RECEIPT_DIFFERS.hint(LOOK),
            Self::ChecksPending { .. } => {
                Code::CHECKS_PENDING.hint("run the same command again once they have")
            }
            Self::Usage(_) => Code::USAGE.into(),
        }
    }
}

/// What deploying and evaluating both work with.
pub(crate) struct Deployer<'a> {
    pub(crate) control: Control,
    pub(crate) transaction: Transaction<'a>,
    pub(crate) fleet: &'a Fleet,
    pub(crate) hooks: Hooks,
    /// The run of GitHub Actions that this process belongs to.
    pub(crate) run_id: Option<String>,
    /// Nothing when releases are embedded. There are then no checks to read, and no receipts.
    pub(crate) github: Option<Arc<GitHub>>,
    /// Where to check out and download.
    pub(crate) work: PathBuf,
}
