//! Flows: a repository's own order, guards and sign-offs around trusted operators.
//!
//! ```text
//! *.flow.ts -> frontend -> draft -> resolve, validate, sort -> artifact -> kernel
//! ```
//!
//! Nothing in a flow is executed, and a flow can only add to what an operator demands. Only
//! `release` knows what a release is.

mod artifact;
mod authority;
mod catalog;
mod compile;
mod explain;
mod frontend;
mod graph;
mod inputs;
mod kernel;
mod origin;
mod predicate;
mod program;
mod projection;
mod release;
mod resolve;
mod run;
mod state;
#[cfg(test)]
mod tests;
mod validate;
mod values;
mod work;
mod work_record;

use std::{collections::BTreeMap, path::PathBuf};

pub(crate) use authority::{Approval, Identity, Request};
pub(crate) use compile::Compiled;
pub(crate) use explain::Explanation;
pub(crate) use kernel::{Decision, Suspension};
pub(crate) use program::Program;
pub(crate) use release::{
    BuildOutput, FilesBuild, FilesOperators, IndexOperators, ReleaseOperators,
};
pub(crate) use run::{Run, Selection};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub(crate) use state::State;
pub(crate) use values::Id;
pub(crate) use work::{Verb, WorkView};
pub(crate) use work_record::WorkStatus;

use crate::{
    documents::{ManifestPath, Sha256},
    error::{Code, Diagnosis, Diagnostic},
};

/// Where sources and their artifacts lie, from the folder of `lexops.toml`.
pub(crate) const FOLDER: &str = ".lexops/flows";

#[derive(Debug, thiserror::Error)]
pub(crate) enum FlowError {
    /// It shows the place in the source.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Drift(String),
    #[error("{0} changed while the flow was being compiled")]
    InputChanged(String),
    #[error("{0} exists, and was not generated from this flow")]
    Foreign(String),
    #[error("there is no flow in {FOLDER}")]
    NoSource,
    #[error("{0}")]
    Usage(String),
    #[error("there is no run {0} here")]
    NoRun(String),
    #[error("another process is driving {0}")]
    Busy(String),
    #[error("{0} did not bring about {1}, so nothing was committed")]
    Unverified(Id, String),
    #[error("the run has taken {0} steps, and is still not done")]
    Endless(u32),
    #[error("the current state could not be observed: {0}")]
    Unobserved(String),
    #[error("the request differs: expected {expected}, found {found}")]
    OtherRequest { expected: String, found: Sha256 },
    #[error("the identity provider of `{role}` differs: expected {expected}, found {found}")]
    OtherProvider { role: Id, expected: Sha256, found: Sha256 },
    #[error("the role `{role}` is {expected:?}, so {found:?} cannot sign off for it")]
    OtherHuman { role: Id, expected: String, found: String },
    #[error("{0} has signed this off already, with another expiry")]
    OtherExpiry(String),
    #[error("the work `{0}` is not requested now")]
    NotRequested(Id),
    #[error("the work `{work}` is {state}, so `{verb}` does not apply")]
    WorkState { work: Id, state: &'static str, verb: &'static str },
}

impl Diagnostic for FlowError {
    fn diagnose(&self) -> Diagnosis {
        const ASK_AGAIN: &str = "`lexops flow next` shows what is asked for now";
        match self {
            Self::Invalid(_) => Code::FLOW_INVALID.into(),
            Self::Drift(_) => {
                Code::FLOW_DRIFT.hint("run `lexops flow compile`, and review what it changes")
            }
            Self::InputChanged(_) => {
                Code::FLOW_COMPILE_INPUT_CHANGED.hint("run the same command again")
            }
            Self::Foreign(_) => {
                Code::FLOW_FILE_FOREIGN.hint("move it aside, or rename the flow or its entry")
            }
            Self::NoSource => Code::FLOW_MISSING.hint("`lexops flow init` writes the stock one"),
            Self::Usage(_) => Code::USAGE.into(),
            Self::NoRun(_) => {
                Code::RUN_UNKNOWN.hint("`lexops flow list` shows this machine's runs")
            }
            Self::Busy(_) => Code::RUN_BUSY.hint("wait until it has ended"),
            Self::Unverified(..) => {
                Code::VERIFICATION_FAILED.hint("`lexops flow explain` shows the facets")
            }
            Self::Endless(_) => Code::STEP_LIMIT
                .hint("`lexops flow explain` shows which transitions undo each other"),
            Self::Unobserved(_) => Code::OBSERVATION_UNAVAILABLE.into(),
            Self::OtherRequest { .. } => Code::REQUEST_MISMATCH.hint(ASK_AGAIN),
            Self::OtherProvider { .. } => Code::HUMAN_IDENTITY_DRIFT.hint(ASK_AGAIN),
            Self::OtherHuman { role, .. } => Code::HUMAN_MISMATCH.hint(format!(
                "that person must sign off; [flows.identity.{role}] in lexops.toml names them"
            )),
            Self::OtherExpiry(_) => Code::REQUEST_MISMATCH
                .hint("a sign-off never changes; `lexops flow revoke` ends it"),
            Self::NotRequested(_) => Code::WORK_NOT_REQUESTED.hint(ASK_AGAIN),
            Self::WorkState { .. } => Code::WORK_STATE.hint(ASK_AGAIN),
        }
    }
}

/// The repository's flows, which lie in `.lexops/flows`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct FlowSettings {
    /// A dependency lock file. A change to it means that the flows must be compiled again.
    lock: Option<ManifestPath>,
    /// The agents for which each entry is written out as a skill.
    hosts: Vec<projection::Agent>,
    /// By role: how whoever asks for an approval is to learn the approver's name.
    identity: BTreeMap<Id, Identity>,
}

impl FlowSettings {
    pub(crate) fn has_role(&self, role: &str) -> bool {
        self.identity.contains_key(role)
    }
}

/// The flows of one worktree.
#[derive(Clone)]
pub(crate) struct Flows {
    /// The folder of `lexops.toml`, with every link resolved.
    pub(crate) root: PathBuf,
    /// Empty when the project names none.
    pub(crate) repository: String,
    pub(crate) settings: FlowSettings,
    /// `lexops.toml`, and its digest when these settings were read.
    pub(crate) configuration: (&'static str, Sha256),
}

/// The digest of canonical JSON. These values hold no fractions.
fn fingerprint(value: &impl Serialize) -> Sha256 {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    Sha256::of(value.to_string().as_bytes())
}

#[cfg(any(test, fuzzing))]
pub(crate) use compile::fuzz;
