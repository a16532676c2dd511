//! What a caller implements to make an outside change.

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};

use super::Policy;
use crate::error::Result;

/// One kind of outside change, in its caller's types.
///
/// An error whose status is `Conflict` says that the remote holds something else, and fails the
/// intent. Any other error leaves it claimed.
#[async_trait]
pub(crate) trait Effect: Send + Sync {
    /// The ledger stores it as the adapter's id, and it is part of every operation id.
    const ID: &'static str;
    const POLICY: Policy = Policy::Idempotent;
    /// Whether the receipt must be kept out of every output.
    const SENSITIVE: bool = false;

    /// Names the destination, and files by size and digest.
    type Input: Serialize + Send + Sync;
    type Receipt: Serialize + DeserializeOwned + Send;

    /// Finds the change at the remote alone, since a hosted runner starts with an empty ledger.
    async fn lookup(&self, input: &Self::Input) -> Result<Option<Self::Receipt>>;

    async fn perform(&self, input: &Self::Input) -> Result<Self::Receipt>;

    /// The change in the past tense, for the list of what a run has changed.
    fn describe(&self, input: &Self::Input) -> String;
}

/// The receipt of a change about which there is nothing more to say.
#[derive(Serialize, serde::Deserialize)]
pub(crate) struct Made {}
