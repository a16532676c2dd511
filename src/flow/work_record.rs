//! What a run remembers of one request for work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{fingerprint, values::Id};
use crate::documents::{Measure, Sha256};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkRecord {
    pub(crate) id: Id,
    pub(super) transition: Id,
    pub(super) request: Sha256,
    #[serde(flatten)]
    pub(crate) status: WorkStatus,
    /// Those that have been answered, oldest first.
    pub(super) answered: Vec<Answered>,
    /// How many questions have been asked. It keeps their ids apart.
    pub(super) asked: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub(crate) enum WorkStatus {
    Requested,
    InputRequired { question_id: String, prompt: String },
    Blocked { reason: String },
    Completed { result: Sha256, sealed: BTreeMap<Id, Measure> },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Answered {
    pub(super) question_id: String,
    pub(super) prompt: String,
    pub(super) sha256: Sha256,
}

impl WorkStatus {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::InputRequired { .. } => "input-required",
            Self::Blocked { .. } => "blocked",
            Self::Completed { .. } => "completed",
        }
    }
}

impl WorkRecord {
    pub(super) fn result(&self) -> Option<Sha256> {
        match self.status {
            WorkStatus::Completed { result, .. } => Some(result),
            _ => None,
        }
    }

    pub(super) fn fingerprint(&self, sealed: &BTreeMap<Id, Measure>) -> Sha256 {
        fingerprint(
            &json!({ "request": self.request, "answers": self.answered, "outputs": sealed }),
        )
    }
}
