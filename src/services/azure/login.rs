//! Tokens for Azure. How they are obtained is configured; nothing is ever probed.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fmt, io,
    process::Output,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use azure_core::{
    cloud::CustomConfiguration,
    credentials::{AccessToken, TokenCredential, TokenRequestOptions},
    http::{ClientMethodOptions, ClientOptions},
    time::OffsetDateTime,
};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertion, ClientAssertionCredential,
    ClientAssertionCredentialOptions, Executor,
};
use url::Url;

use super::{client_options, failure, wrap};
use crate::{
    error::{Code, Result},
    services::{Secret, ServiceError, actions::Oidc, secret},
};

const ACTION: &str = "logging in to Azure";
/// A token that a request starts with has at least this left.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) enum LoginMethod {
    /// Exchanges the OIDC token of a GitHub Actions job.
    Oidc { oidc: Oidc, authority: Url, audience: String, tenant_id: String, client_id: String },
    /// Asks `az`, in which a person has logged in.
    Cli { tenant_id: Option<String> },
}

/// A login that could not be set up fails when a token is first needed, since many commands need none.
pub(crate) struct Login {
    method: Result<LoginMethod>,
    credential: Mutex<Option<Arc<dyn TokenCredential>>>,
    /// By their scopes. The CLI's credential keeps none, and `az` takes a second or two to start.
    tokens: Mutex<BTreeMap<String, AccessToken>>,
    /// Held while a token is got, so that requests which start together share it.
    turn: tokio::sync::Mutex<()>,
    hint: &'static str,
}

impl Login {
    pub(crate) fn new(method: Result<LoginMethod>) -> Arc<Self> {
        let hint = match method {
            Ok(LoginMethod::Cli { .. }) => "install the Azure CLI and run `az login`",
            _ => {
                "check AZURE_CLIENT_ID and AZURE_TENANT_ID, and that the identity has a federated \
                 credential for this repository and environment, in the same letter case"
            }
        };
        let (credential, tokens, turn) = Default::default();
        Arc::new(Self { method, credential, tokens, turn, hint })
    }

    /// For a service that is called without the SDK.
    pub(crate) async fn token(&self, scope: &str) -> Result<Secret> {
        Ok(Secret::new(self.access_token(&[scope], None).await?.token.secret()))
    }

    /// Drops every token, after a service has said that one has expired.
    pub(crate) fn forget(&self) {
        self.credential.lock().unwrap().take();
        self.tokens.lock().unwrap().clear();
    }

    async fn access_token(
        &self,
        scopes: &[&str],
        options: Option<TokenRequestOptions<'_>>,
    ) -> Result<AccessToken> {
        let (_turn, key) = (self.turn.lock().await, scopes.join(" "));
        let lasts = |token: &&AccessToken| token.expires_on > OffsetDateTime::now_utc() + MARGIN;
        if let Some(token) = self.tokens.lock().unwrap().get(&key).filter(lasts) {
            return Ok(token.clone());
        }
        let credential = match &mut *self.credential.lock().unwrap() {
            Some(known) => known.clone(),
            none => {
                let unusable = |error| failure(ACTION, &error, "").recast(Code::CONFIG_INVALID);
                none.insert(credential(self.method.clone()?).map_err(unusable)?).clone()
            }
        };
        let token = credential.get_token(scopes, options).await.map_err(|error| {
            let error = failure(ACTION, &error, self.hint);
            // The assertion expired on its way, and the next attempt gets a new one.
            match error.to_string().contains("AADSTS700024") {
                true => ServiceError::may_pass(error),
                false => error,
            }
        })?;
        secret::conceal(token.token.secret());
        self.tokens.lock().unwrap().insert(key, token.clone());
        Ok(token)
    }
}

fn credential(method: LoginMethod) -> azure_core::Result<Arc<dyn TokenCredential>> {
    Ok(match method {
        LoginMethod::Oidc { oidc, authority, audience, tenant_id, client_id } => {
            let mut cloud = CustomConfiguration::default();
            cloud.authority_host = authority.into();
            let client_options =
                ClientOptions { cloud: Some(Arc::new(cloud.into())), ..client_options(&oidc.http) };
            let options = ClientAssertionCredentialOptions { client_options };
            ClientAssertionCredential::new(
                tenant_id,
                client_id,
                Assertion { oidc, audience },
                Some(options),
            )?
        }
        LoginMethod::Cli { tenant_id } => {
            AzureCliCredential::new(Some(AzureCliCredentialOptions {
                tenant_id,
                executor: Some(Arc::new(WithoutSecrets)),
                ..Default::default()
            }))?
        }
    })
}

#[async_trait]
impl TokenCredential for Login {
    async fn get_token(
        &self,
        scopes: &[&str],
        options: Option<TokenRequestOptions<'_>>,
    ) -> azure_core::Result<AccessToken> {
        self.access_token(scopes, options).await.map_err(wrap)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Login")
    }
}

/// GitHub's token lasts five minutes, so every exchange gets a new one.
struct Assertion {
    oidc: Oidc,
    audience: String,
}

#[async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let token = self.oidc.token(&self.audience).await.map_err(wrap)?;
        Ok(token.expose().to_owned())
    }
}

impl fmt::Debug for Assertion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Assertion")
    }
}

/// Runs `az` without the credentials that are meant for other services.
#[derive(Debug)]
struct WithoutSecrets;

#[async_trait]
impl Executor for WithoutSecrets {
    async fn run(&self, program: &OsStr, args: &[&OsStr]) -> io::Result<Output> {
        let mut command = tokio::process::Command::new(program);
        for name in secret::withheld() {
            command.env_remove(name);
        }
        command.args(args).stdin(std::process::Stdio::null()).kill_on_drop(true).output().await
    }
}

#[cfg(test)]
impl Login {
    pub(crate) fn for_peers(entra: &lexops_peers::Entra) -> Arc<Self> {
        use lexops_peers::Entra;
        let endpoint = [entra.oidc_url().as_str(), Entra::RUNNER_TOKEN].map(secret::Secret::new);
        let http = crate::services::http::Http::for_peers();
        Self::new(Ok(LoginMethod::Oidc {
            oidc: Oidc { http, endpoint: Some(endpoint.into()) },
            authority: entra.server.url().parse().unwrap(),
            audience: entra.state().audience.clone(),
            tenant_id: Entra::TENANT.to_owned(),
            client_id: Entra::CLIENT.to_owned(),
        }))
    }
}
