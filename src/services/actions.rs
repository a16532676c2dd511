//! GitHub Actions' OIDC tokens, which say what workflow run this is.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Deserialize;

use super::{Http, Secret, ServiceError, http};
use crate::error::Result;

const ACTION: &str = "asking GitHub Actions for an OIDC token";
const HINT: &str =
    "this works only in a GitHub Actions job that has the permission `id-token: write`";

#[derive(Clone)]
pub(crate) struct Oidc {
    pub(crate) http: Arc<Http>,
    /// `ACTIONS_ID_TOKEN_REQUEST_URL` and `ACTIONS_ID_TOKEN_REQUEST_TOKEN`.
    pub(crate) endpoint: Option<(Secret, Secret)>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct RunClaims {
    pub(crate) repository: String,
    #[serde(rename = "ref")]
    pub(crate) git_ref: String,
    pub(crate) environment: Option<String>,
}

impl Oidc {
    /// A token lasts five minutes, so each use asks for a new one.
    pub(crate) async fn token(&self, audience: &str) -> Result<Secret> {
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }
        let absent =
            || ServiceError::denied(ACTION, "ACTIONS_ID_TOKEN_REQUEST_URL is not set", HINT);
        let (url, bearer) = self.endpoint.as_ref().ok_or_else(absent)?;
        let request = self
            .http
            .client()?
            .get(url.expose())
            .query(&[("audience", audience)])
            .bearer_auth(bearer.expose());
        let response = self.http.send(ACTION, request).await?;
        if !response.status().is_success() {
            return Err(http::failure(ACTION, response.status().as_u16(), "", HINT).into());
        }
        let answer: Answer =
            serde_json::from_slice(&self.http.body(ACTION, response, 1 << 20).await?)
                .map_err(|_| unreadable())?;
        Ok(Secret::new(answer.value))
    }

    /// The token came straight from the runner, so its signature is not checked here. The
    /// identity provider that exchanges it does that.
    pub(crate) async fn claims(&self) -> Result<RunClaims> {
        let token = self.token("lexops").await?;
        let payload =
            token.expose().split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
        Ok(payload
            .and_then(|payload| serde_json::from_slice(&payload).ok())
            .ok_or_else(unreadable)?)
    }
}

fn unreadable() -> ServiceError {
    ServiceError::transient(ACTION, "the answer is not a token")
}
