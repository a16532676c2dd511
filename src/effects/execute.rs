//! One attempt at one effect. There is no retry here; that is the caller's decision.

use super::{
    EffectError, Ledger,
    adapter::Registry,
    ledger::require_runnable,
    record::{EffectClaim, Intent},
};
use crate::{
    documents::canonical::Canonical,
    error::{Result, Status},
};

pub(super) struct Attempt<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) registry: &'a Registry<'a>,
    pub(super) intent: &'a Intent,
    pub(super) claim: &'a EffectClaim,
    pub(super) input: &'a Canonical,
    pub(super) sensitive: bool,
}

impl Attempt<'_> {
    /// Looks for the change, makes it if it is not there, and completes the intent. `on_perform`
    /// is called just before the adapter is asked to make it.
    pub(super) async fn execute(&self, on_perform: impl FnOnce()) -> Result<()> {
        self.check()?;
        let id = self.intent.id();
        let adapter = self.registry.adapter(&self.intent.identity.adapter_id)?;
        let receipt = match adapter.lookup_receipt(id, self.input).await {
            Ok(Some(receipt)) => Ok(receipt),
            Ok(None) => {
                // R6: the lookup may have taken long enough for another worker to take over.
                self.check()?;
                on_perform();
                adapter.perform(id, self.input).await
            }
            Err(error) => Err(error),
        };
        match receipt {
            Ok(receipt) => self.ledger.complete(self.claim, &receipt, self.sensitive),
            Err(error) if error.status() == Status::Conflict => {
                let stored =
                    serde_json::json!({ "code": error.code(), "message": error.to_string() });
                self.ledger.fail(self.claim, &stored.to_string())?;
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// R4, R5 and R7, all against the stored row.
    fn check(&self) -> Result<()> {
        let mismatch = || Err(EffectError::Identity(self.intent.id().clone()).into());
        if self.claim.operation_id != *self.intent.id() {
            return mismatch();
        }
        let stored = self.ledger.owned(self.claim)?.intent;
        require_runnable(&stored)?;
        if stored != *self.intent || stored.identity.input_hash != self.input.digest() {
            return mismatch();
        }
        Ok(())
    }
}
