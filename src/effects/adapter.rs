//! Adapters, which make the changes, and the registry from which execution takes them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};

use super::{EffectError, OperationId, Policy};
use crate::{
    documents::{canonical::Canonical, json},
    error::Result,
};

pub(super) const SERVICE_ID: &str = "effects.adapters";
pub(super) const CONTRACT_VERSION: u32 = 1;

/// One kind of outside change, in its caller's types.
///
/// An error whose status is `Conflict` says that the remote holds something else, and fails the
/// intent. Any other error leaves it claimed.
#[async_trait]
pub(crate) trait Effect: Send + Sync {
    const ID: &'static str;
    const POLICY: Policy = Policy::Idempotent;
    /// Whether the receipt must be kept out of every output.
    const SENSITIVE: bool = false;

    /// Names the destination, and files by size and digest.
    type Input: Serialize + DeserializeOwned + Send + Sync;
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

/// An adapter as the ledger sees it. A receipt is JSON text, so that a repeated key can be refused.
#[async_trait]
pub(super) trait Adapter: Send + Sync {
    fn id(&self) -> &str;
    async fn lookup_receipt(
        &self,
        operation: &OperationId,
        input: &Canonical,
    ) -> Result<Option<String>>;
    async fn perform(&self, operation: &OperationId, input: &Canonical) -> Result<String>;
}

pub(super) struct Typed<'a, E>(pub(super) &'a E);

#[async_trait]
impl<E: Effect> Adapter for Typed<'_, E> {
    fn id(&self) -> &str {
        E::ID
    }

    async fn lookup_receipt(&self, _: &OperationId, input: &Canonical) -> Result<Option<String>> {
        let receipt = self.0.lookup(&json::typed("effect input", input.value().clone())?).await?;
        receipt.as_ref().map(text).transpose()
    }

    async fn perform(&self, _: &OperationId, input: &Canonical) -> Result<String> {
        text(&self.0.perform(&json::typed("effect input", input.value().clone())?).await?)
    }
}

fn text(receipt: &impl Serialize) -> Result<String> {
    Ok(Canonical::of(receipt)?.as_str().to_owned())
}

/// The services of this process. Nothing is ever loaded by name from outside it.
#[derive(Default)]
pub(super) struct Registry<'a>(BTreeMap<&'static str, Service<'a>>);

struct Service<'a> {
    version: u32,
    adapters: BTreeMap<&'a str, &'a dyn Adapter>,
}

impl<'a> Registry<'a> {
    pub(super) fn of(adapter: &'a dyn Adapter) -> Self {
        Self::default().with(SERVICE_ID, CONTRACT_VERSION, adapter.id(), adapter)
    }

    pub(super) fn with(
        mut self,
        service: &'static str,
        version: u32,
        id: &'a str,
        adapter: &'a dyn Adapter,
    ) -> Self {
        self.0
            .entry(service)
            .or_insert(Service { version, adapters: BTreeMap::new() })
            .adapters
            .insert(id, adapter);
        self
    }

    pub(super) fn adapter(&self, id: &str) -> Result<&'a dyn Adapter, EffectError> {
        let problem = match self.0.get(SERVICE_ID) {
            None => format!("the service {SERVICE_ID} is not registered"),
            Some(Service { version, .. }) if *version != CONTRACT_VERSION => {
                format!(
                    "the service {SERVICE_ID} has contract version {version}, not {CONTRACT_VERSION}"
                )
            }
            Some(service) => match service.adapters.get(id) {
                Some(&adapter) if adapter.id() == id => return Ok(adapter),
                Some(adapter) => {
                    format!("the adapter registered as {id} calls itself {}", adapter.id())
                }
                None => format!("there is no adapter {id}"),
            },
        };
        Err(EffectError::Registry(problem))
    }
}
