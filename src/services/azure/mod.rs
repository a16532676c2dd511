//! What the Azure clients share: the login, our transport, and the reading of their errors.

mod arm;
mod login;
mod transport;

use std::{sync::Arc, time::Duration};

pub(crate) use arm::Arm;
use azure_core::{
    error::ErrorKind,
    http::{ClientOptions, RawResponse, RetryOptions, Transport, headers},
};
pub(crate) use login::{Login, LoginMethod};

use super::{Http, ServiceError, http};
use crate::error::{Context, Error};

/// The SDK's own retries would repeat a conditional write, and take our own success for a conflict.
pub(super) fn client_options(http: &Arc<Http>) -> ClientOptions {
    ClientOptions {
        retry: RetryOptions::none(),
        transport: Some(Transport::new(Arc::new(transport::Ours(http.clone())))),
        ..Default::default()
    }
}

/// The service's own name for what went wrong, such as `BlobNotFound`.
pub(super) fn code(error: &azure_core::Error) -> Option<&str> {
    match error.kind() {
        ErrorKind::HttpResponse { error_code, .. } => error_code.as_deref(),
        _ => None,
    }
}

/// `hint` is for a refusal by the service itself. A failed login has its own.
pub(super) fn failure(action: &str, error: &azure_core::Error, hint: &str) -> Error {
    if let Some(ours) = chain(error).find_map(|error| error.downcast_ref::<Error>()) {
        return Err::<(), _>(ours.clone()).about(action).unwrap_err();
    }
    let answer =
        chain(error).find_map(|error| match error.downcast_ref::<azure_core::Error>()?.kind() {
            ErrorKind::HttpResponse { status, error_code, raw_response } => {
                Some((u16::from(*status), error_code.as_deref(), raw_response.as_deref()))
            }
            _ => None,
        });
    match (answer, error.kind()) {
        (Some((status, code, response)), _) => {
            let said = [code.map(str::to_owned), response.and_then(explanation)];
            let said = said.into_iter().flatten().collect::<Vec<_>>().join(": ");
            http::failure(action, status, &said, hint).not_before(response.and_then(retry_after))
        }
        (None, ErrorKind::Credential | ErrorKind::Other) => {
            ServiceError::denied(action, format!("{:.600}", error.to_string().trim()), hint)
        }
        (None, _) => ServiceError::transient(action, error),
    }
    .into()
}

/// Carries one of our errors through the SDK, to be found again by [`failure`].
fn wrap(error: Error) -> azure_core::Error {
    azure_core::Error::new(ErrorKind::Other, error)
}

fn chain(error: &azure_core::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// From Key Vault or Entra. Storage answers in XML that may quote what a SAS signs, so it has none.
fn explanation(response: &RawResponse) -> Option<String> {
    let body: serde_json::Value = serde_json::from_slice(response.body()).ok()?;
    let parts = ["/error/innererror/code", "/error/message", "/error_description"];
    let parts = parts.iter().filter_map(|pointer| body.pointer(pointer)?.as_str()?.lines().next());
    Some(parts.collect::<Vec<_>>().join(": "))
}

fn retry_after(response: &RawResponse) -> Option<Duration> {
    let seconds = response.headers().get_optional_str(&headers::RETRY_AFTER)?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
