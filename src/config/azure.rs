//! Where Azure is and how to log in. The workflow's variables override `lexops.toml`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{ConfigError, endpoint, variable};
use crate::{
    error::Result,
    services::{
        Http, Secret,
        actions::Oidc,
        azure::{Login, LoginMethod},
        secret,
    },
};

pub(super) const SAS_VARIABLE: &str = "LEXOPS_SAS_URL";

/// How to log in to Azure. For blobs, a SAS URL in `LEXOPS_SAS_URL` takes the place of a login.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct AzureSection {
    /// `LEXOPS_AZURE_LOGIN` overrides it.
    pub(super) login: Option<LoginKind>,
    /// `AZURE_TENANT_ID` overrides it.
    pub(super) tenant_id: Option<String>,
    /// `AZURE_CLIENT_ID` overrides it.
    pub(super) client_id: Option<String>,
    /// Where Entra is.
    pub(super) authority: String,
    /// The audience of the identity's federated credential. By default it is that of the cloud which `authority` names.
    pub(super) audience: Option<String>,
}

impl Default for AzureSection {
    fn default() -> Self {
        let authority = "https://login.microsoftonline.com".to_owned();
        Self { login: None, tenant_id: None, client_id: None, authority, audience: None }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum LoginKind {
    /// The OIDC token of a GitHub Actions job.
    Oidc,
    /// Whoever has run `az login`.
    Cli,
}

pub(super) fn oidc(http: &Arc<Http>) -> Oidc {
    let [url, token] = ["ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"]
        .map(|name| variable(name).map(Secret::new));
    Oidc { http: http.clone(), endpoint: url.zip(token) }
}

impl AzureSection {
    pub(super) fn has_public_authority(&self) -> bool {
        self.authority == Self::default().authority
    }

    /// Each sovereign cloud has an audience of its own.
    pub(super) fn audience(&self) -> String {
        let suffix = self.sovereign_cloud().map_or("", |(suffix, _)| suffix);
        self.audience.clone().unwrap_or_else(|| format!("api://AzureADTokenExchange{suffix}"))
    }

    /// The Azure CLI's name for the cloud.
    pub(super) fn cloud_name(&self) -> &'static str {
        self.sovereign_cloud().map_or("AzureCloud", |(_, name)| name)
    }

    /// What ends its audience, and its name.
    fn sovereign_cloud(&self) -> Option<(&'static str, &'static str)> {
        match Url::parse(&self.authority).ok()?.host_str()? {
            "login.microsoftonline.us" => Some(("USGov", "AzureUSGovernment")),
            "login.chinacloudapi.cn" | "login.partner.microsoftonline.cn" => {
                Some(("China", "AzureChinaCloud"))
            }
            _ => None,
        }
    }
}

pub(super) fn login(section: &AzureSection, http: &Arc<Http>) -> Arc<Login> {
    let method = || {
        let kind = match variable("LEXOPS_AZURE_LOGIN").as_deref() {
            None => section.login.ok_or(ConfigError::NoLogin)?,
            Some("oidc") => LoginKind::Oidc,
            Some("cli") => LoginKind::Cli,
            Some(other) => {
                let problem = format!("LEXOPS_AZURE_LOGIN is {other:?}, not `oidc` or `cli`");
                return Err(ConfigError::Invalid(problem).into());
            }
        };
        let tenant_id = name("AZURE_TENANT_ID", "azure.tenant_id", &section.tenant_id);
        Ok(match kind {
            LoginKind::Cli => LoginMethod::Cli { tenant_id: tenant_id.ok() },
            LoginKind::Oidc => {
                let oidc = oidc(http);
                if oidc.endpoint.is_none() {
                    return Err(ConfigError::NoRunner.into());
                }
                LoginMethod::Oidc {
                    oidc,
                    authority: endpoint("azure.authority", &section.authority)?,
                    audience: section.audience(),
                    tenant_id: tenant_id?,
                    client_id: name("AZURE_CLIENT_ID", "azure.client_id", &section.client_id)?,
                }
            }
        })
    };
    Login::new(method())
}

/// The query of a SAS URL for the container, or for its whole account.
pub(super) fn sas(given: &str, container: &Url) -> Result<Secret, ConfigError> {
    let invalid = |problem: String| ConfigError::Invalid(format!("{SAS_VARIABLE} {problem}"));
    // cmd.exe keeps the quotes that its ampersands need.
    let mut url: Url =
        given.trim_matches(['"', '\'']).parse().map_err(|_| invalid("is not a URL".into()))?;
    let Some((_, signature)) = url.query_pairs().find(|(name, _)| name == "sig") else {
        return Err(invalid(
            "has no signature; quote it, or a shell cuts it at the first &".into(),
        ));
    };
    let query = Secret::new(url.query().unwrap_or_default());
    secret::conceal(&signature);
    secret::conceal(
        &url::form_urlencoded::byte_serialize(signature.as_bytes()).collect::<String>(),
    );
    url.set_query(None);
    match format!("{container}/").starts_with(&format!("{}/", url.as_str().trim_end_matches('/'))) {
        true => Ok(query),
        false => Err(invalid(format!("is for {url}, and the configured container is {container}"))),
    }
}

/// A variable's value, or else the configured one.
pub(super) fn name(
    variable_name: &'static str,
    key: &'static str,
    configured: &Option<String>,
) -> Result<String, ConfigError> {
    match (variable(variable_name), configured) {
        (Some(value), _) => plain(variable_name, &value),
        (None, Some(value)) => plain(key, value),
        (None, None) => Err(ConfigError::Unset { variable: variable_name, key }),
    }
}

/// These names become part of a URL, and must not be able to lead it elsewhere.
pub(super) fn plain(what: &str, name: &str) -> Result<String, ConfigError> {
    let is_tenant = what.to_ascii_lowercase().contains("tenant");
    let fits = |c: char| c.is_ascii_alphanumeric() || c == '-' || (is_tenant && c == '.');
    match !name.is_empty() && name.chars().all(fits) {
        true => Ok(name.to_owned()),
        false => Err(ConfigError::Invalid(format!(
            "{what} must be a bare name, of letters, digits and hyphens"
        ))),
    }
}
