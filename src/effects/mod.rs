//! The ledger through which every outside change goes.
//!
//! An effect has an operation id that survives retries, an intent in the ledger, a claim that one
//! worker holds, and a receipt. Delivery is at least once: an effect first looks for its change
//! at the remote, so repeats converge even when the ledger is new. Each effect lives with its caller.

mod effect;
mod execute;
mod identity;
mod ledger;
mod record;
mod runner;
#[cfg(test)]
mod tests;

pub(crate) use effect::{Effect, Made};
pub(crate) use identity::{Identity, OperationId};
pub(crate) use ledger::Ledger;
pub(crate) use record::{Entry, Policy};
pub(crate) use runner::{Effects, Job};

use crate::error::{Code, Diagnosis, Diagnostic};

#[derive(Debug, thiserror::Error)]
pub(crate) enum EffectError {
    #[error("{0:?} is not a valid workflow, key or adapter id")]
    BadId(String),
    #[error(
        "the effect {0} does not have the identity that the ledger holds, or that its input gives"
    )]
    Identity(OperationId),
    #[error("the ledger has no effect {0}")]
    Unknown(String),
    #[error("the policy `{policy}` does not let the effect {id} run")]
    Policy { id: OperationId, policy: Policy },
    #[error("an effect must be held for longer than no time")]
    NoTime,
    #[error("this run no longer holds the effect {0}")]
    NotLive(OperationId),
    #[error("every token that was drawn had been issued before")]
    TokensExhausted,

    #[error("the result of the effect {0} is not an object, or names another effect")]
    Receipt(OperationId),
    #[error("the effect {0} is unsafe to repeat, and an earlier run may or may not have made it")]
    Uncertain(OperationId),
}

impl Diagnostic for EffectError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::BadId(_) | Self::Identity(_) => Code::EFFECT_IDENTITY.into(),
            Self::Unknown(_) => Code::EFFECT_UNKNOWN.hint("`lexops effects list` shows them all"),
            Self::Policy { .. } | Self::NoTime => Code::EFFECT_POLICY.into(),
            Self::NotLive(_) => Code::EFFECT_CLAIM_LOST.hint("run the same command again"),
            Self::TokensExhausted => Code::EFFECT_TOKENS.into(),
            Self::Receipt(_) => Code::EFFECT_RECEIPT.into(),
            Self::Uncertain(id) => Code::EFFECT_UNCERTAIN.hint(format!(
                "look at the remote; `lexops effects show {id}` says what was asked for"
            )),
        }
    }
}
