//! What makes two attempts the same effect.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::EffectError;
use crate::{
    documents::{Canonical, Sha256},
    error::Result,
};

/// `op_` and a digest of the four parts of an [`Identity`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OperationId(pub(super) String);

impl OperationId {
    pub(crate) const MARKER_START: &str = "<!-- lexops:op:";

    /// The comment by which a draft, issue or comment is known to be this effect's.
    pub(crate) fn marker(&self) -> String {
        format!("{}{self} -->", Self::MARKER_START)
    }
}

impl fmt::Display for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Attempts, tokens, workers, clocks, ETags and credentials stay out of every part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Identity {
    pub(crate) operation_id: OperationId,
    /// The logical job, never a CI run.
    pub(crate) workflow_id: String,
    pub(crate) effect_key: String,
    pub(crate) adapter_id: String,
    pub(crate) input_hash: Sha256,
}

impl Identity {
    pub(crate) fn derive(
        workflow_id: &str,
        effect_key: &str,
        adapter_id: &str,
        input: &Canonical,
    ) -> Result<Self> {
        if let Some(bad) = [workflow_id, effect_key, adapter_id].into_iter().find(|id| !is_id(id)) {
            return Err(EffectError::BadId(bad.to_owned()).into());
        }
        let input_hash = input.digest();
        let parts = Canonical::of(&serde_json::json!({
            "adapter_id": adapter_id,
            "effect_key": effect_key,
            "input_hash": input_hash,
            "schema_version": 1,
            "workflow_id": workflow_id,
        }))?;
        Ok(Self {
            operation_id: OperationId(format!("op_{}", parts.digest())),
            workflow_id: workflow_id.to_owned(),
            effect_key: effect_key.to_owned(),
            adapter_id: adapter_id.to_owned(),
            input_hash,
        })
    }
}

fn is_id(text: &str) -> bool {
    text.len() <= 256
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/-".contains(c))
}
