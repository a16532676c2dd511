//! A small trait for each outside thing, with its back ends beside it.
//!
//! An answer that callers must act on, such as "absent" or "someone else wrote first", is a value.
//! An error always means that there was no usable answer.

pub(crate) mod actions;
pub(crate) mod blobs;
pub(crate) mod database;
pub(crate) mod git;
pub(crate) mod hooks;
pub(crate) mod http;
pub(crate) mod releases;
pub(crate) mod retry;
pub(crate) mod secret;
pub(crate) mod signer;

use std::time::Duration;

use crate::error::{Diagnosis, Diagnostic, unavailable};

/// How an embedded store names itself. Its path would change effect ids when the folder is moved.
const EMBEDDED: &str = "embedded";

/// The answer to a request that carries a precondition.
#[derive(Debug, PartialEq)]
#[must_use]
pub(crate) enum Conditional<T> {
    Done(T),
    /// The precondition does not hold. After a lost reply, the other writer may have been us.
    Stale,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServiceError {
    /// Trying again may help. A write may have happened.
    #[error("{action} failed: {problem}")]
    Transient { action: String, problem: String, retry_after: Option<Duration> },
    /// Trying again will not help until a person changes a credential or a setting.
    #[error("{action} was refused: {problem}")]
    Denied { action: String, problem: String, hint: String },
}

impl ServiceError {
    pub(crate) fn transient(action: impl ToString, problem: impl ToString) -> Self {
        Self::Transient {
            action: action.to_string(),
            problem: problem.to_string(),
            retry_after: None,
        }
    }

    pub(crate) fn denied(
        action: impl ToString,
        problem: impl ToString,
        hint: impl ToString,
    ) -> Self {
        Self::Denied {
            action: action.to_string(),
            problem: problem.to_string(),
            hint: hint.to_string(),
        }
    }
}

impl Diagnostic for ServiceError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Transient { retry_after, .. } => {
                unavailable("SERVICE_UNAVAILABLE").retry_after(retry_after.unwrap_or_default())
            }
            Self::Denied { hint, .. } => unavailable("SERVICE_DENIED").hint(hint),
        }
    }
}
