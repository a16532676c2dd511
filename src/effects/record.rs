//! The ledger's rows as values. None of them can show a claim token or a receipt's payload.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Identity, OperationId};
use crate::{documents::Sha256, services::Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Policy {
    /// A repeat converges on the same change. It may still be irreversible.
    Idempotent,
    /// A repeat could make the change twice.
    Unsafe,
    /// Never runs. An unknown policy reads as this.
    #[serde(other)]
    Unclassified,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Pending,
    Claimed,
    Completed,
    Failed,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The part of a row that never changes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Intent {
    #[serde(flatten)]
    pub(crate) identity: Identity,
    /// As it was given, so that a repeated key is still there to be refused.
    #[serde(skip)]
    pub(crate) input_json: String,
    pub(crate) policy: Policy,
    pub(crate) unsafe_authorized: bool,
}

impl Intent {
    pub(crate) fn id(&self) -> &OperationId {
        &self.identity.operation_id
    }

    pub(super) fn may_run(&self) -> bool {
        match self.policy {
            Policy::Idempotent => true,
            Policy::Unsafe => self.unsafe_authorized,
            Policy::Unclassified => false,
        }
    }
}

/// One effect, as the inventory shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub(crate) intent: Intent,
    pub(crate) state: State,
    pub(crate) attempts: u32,
    pub(crate) claim_token_sha256: Option<Sha256>,
    pub(crate) claim_expires_at: Option<Timestamp>,
    pub(crate) error: Option<Value>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    pub(crate) receipt: Option<Descriptor>,
}

/// Says that a receipt exists, and never what it holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Descriptor {
    pub(crate) operation_id: OperationId,
    pub(crate) adapter_receipt_id: String,
    pub(crate) receipt_hash: Sha256,
    pub(crate) receipt_present: bool,
    pub(crate) sensitive: bool,
    pub(crate) completed_at: Timestamp,
}

/// A worker's right to run one effect for a while. Only the ledger issues one.
#[derive(Clone, Debug)]
pub(crate) struct EffectClaim {
    pub(super) operation_id: OperationId,
    pub(super) token: Secret,
}
