//! One attempt at one effect. There is no retry here; that is the caller's decision.

use super::{
    Effect, EffectError, Ledger,
    ledger::require_runnable,
    record::{EffectClaim, Intent},
};
use crate::{
    documents::Canonical,
    error::{Result, Status},
};

pub(super) struct Execution<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) intent: &'a Intent,
    pub(super) claim: &'a EffectClaim,
}

impl Execution<'_> {
    /// Looks for the change, makes it if it is not there, and completes the intent. `on_perform`
    /// is called just before the change is asked for.
    pub(super) async fn run<E: Effect>(
        &self,
        effect: &E,
        input: &E::Input,
        on_perform: impl FnOnce(),
    ) -> Result<()> {
        self.check()?;
        let receipt = match effect.lookup(input).await {
            Ok(Some(receipt)) => Ok(receipt),
            Ok(None) => {
                // The lookup may have taken long enough for another worker to take over.
                self.check()?;
                on_perform();
                effect.perform(input).await
            }
            Err(error) => Err(error),
        };
        match receipt {
            Ok(receipt) => {
                self.ledger.complete(self.claim, Canonical::of(&receipt)?.as_str(), E::SENSITIVE)
            }
            Err(error) if error.status() == Status::Conflict => {
                let stored =
                    serde_json::json!({ "code": error.code(), "message": error.to_string() });
                self.ledger.fail(self.claim, &stored.to_string())?;
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Requires that the claim is live and is on this effect, and that the stored row lets it run.
    /// The row decides, and not what the caller says of it.
    fn check(&self) -> Result<()> {
        let stored = self.ledger.owned(self.claim)?.intent;
        require_runnable(&stored)?;
        match stored == *self.intent {
            true => Ok(()),
            false => Err(EffectError::Identity(self.intent.id().clone()).into()),
        }
    }
}
