//! A small trait for each outside thing, with its back ends beside it.
//!
//! An answer that callers must act on, such as "absent" or "someone else wrote first", is a value.
//! An error always means that there was no usable answer.

pub(crate) mod actions;
pub(crate) mod apps;
pub(crate) mod aws;
pub(crate) mod azure;
mod body;
pub(crate) mod database;
pub(crate) mod git;
pub(crate) mod github;
pub(crate) mod hooks;
pub(crate) mod http;
pub(crate) mod issues;
pub(crate) mod mirror;
pub(crate) mod process_tree;
pub(crate) mod processes;
pub(crate) mod releases;
pub(crate) mod retry;
pub(crate) mod retrying;
pub(crate) mod s3;
pub(crate) mod secret;
pub(crate) mod signer;
pub(crate) mod store;
pub(crate) mod store_home;

use std::time::Duration;

pub(crate) use body::Body;
pub(crate) use git::{Branch, Checkout, Git, Need, WorkingCopy};
pub(crate) use github::GitHub;
pub(crate) use hooks::{Hook, Hooks};
pub(crate) use http::Http;
pub(crate) use mirror::{Mirror, MirrorAddress};
pub(crate) use releases::{Asset, Release, ReleaseHost, TagRef};
pub(crate) use retry::{Retry, RetrySettings};
pub(crate) use secret::Secret;
pub(crate) use store::{Labels, Records, StagedFile, Staging, Version};

use crate::error::{Code, Diagnosis, Diagnostic, Error};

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

impl<T> From<Option<T>> for Conditional<T> {
    fn from(done: Option<T>) -> Self {
        done.map_or(Self::Stale, Self::Done)
    }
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
            problem: secret::redact(&problem.to_string()),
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
            problem: secret::redact(&problem.to_string()),
            hint: hint.to_string(),
        }
    }

    /// Records how long the service asked us to wait.
    pub(crate) fn not_before(mut self, wait: Option<Duration>) -> Self {
        if let Self::Transient { retry_after, .. } = &mut self {
            *retry_after = wait;
        }
        self
    }

    pub(crate) fn is_denial(error: &Error) -> bool {
        error.cause() == Code::SERVICE_DENIED
    }

    /// For a denial that another attempt can get around.
    pub(crate) fn may_pass(error: Error) -> Error {
        if Self::is_denial(&error) { error.recast(transient(None)) } else { error }
    }
}

impl Diagnostic for ServiceError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Transient { retry_after, .. } => transient(*retry_after),
            Self::Denied { hint, .. } => Code::SERVICE_DENIED.hint(hint),
        }
    }
}

fn transient(retry_after: Option<Duration>) -> Diagnosis {
    Diagnosis::from(Code::SERVICE_UNAVAILABLE).retry_after(retry_after.unwrap_or_default())
}
