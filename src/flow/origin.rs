//! What makes a run the one that it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{fingerprint, values::Id};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) flow: Id,
    pub(crate) entry: Id,
    pub(crate) inputs: BTreeMap<Id, String>,
    pub(crate) repository: String,
    pub(crate) worktree: String,
}

impl Origin {
    pub(super) fn run_id(&self) -> String {
        format!("run-{:.24}", fingerprint(self))
    }
}
