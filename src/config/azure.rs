//! Where Azure is and how to log in. The workflow's variables override `lexops.toml`.

use std::sync::Arc;

use url::Url;

use super::{
    ConfigError, ConfigFile, endpoint,
    file::{AzureSection, BlobsSection, KeyVaultSection, LoginKind, account_url},
    variable,
};
use crate::{
    error::Result,
    services::{
        actions::Oidc,
        azure::{Login, LoginMethod},
        blobs::{Access, AzureBlobs},
        http::Http,
        secret::{self, Secret},
        signer::KeyAddress,
    },
};

const SAS_VARIABLE: &str = "LEXOPS_SAS_URL";

pub(super) fn oidc(http: &Arc<Http>) -> Oidc {
    let [url, token] = ["ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"]
        .map(|name| variable(name).map(Secret::new));
    Oidc { http: http.clone(), endpoint: url.zip(token) }
}

/// Whether reading the blob store would send a login only to Azure's own hosts.
pub(super) fn is_public_cloud(file: &ConfigFile) -> bool {
    let BlobsSection::Azure { url, .. } = &file.blobs else { return true };
    *url == account_url() && file.azure.authority == AzureSection::default().authority
}

impl AzureSection {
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

pub(super) fn blobs(
    (template, account, container): (&str, &Option<String>, &str),
    login: &Arc<Login>,
    http: &Arc<Http>,
) -> Result<AzureBlobs> {
    let account = name("AZURE_INDEX_STORAGE_ACCOUNT", "blobs.account", account)?;
    let account = template.trim_end_matches('/').replace("{account}", &account);
    let url =
        endpoint("blobs.url", &format!("{account}/{}", plain("blobs.container", container)?))?;
    let access = match variable(SAS_VARIABLE) {
        Some(given) => Access::Sas(sas(&given, &url)?),
        None => Access::Login(login.clone()),
    };
    AzureBlobs::new(url, access, http)
}

/// The query of a SAS URL for the container, or for its whole account.
fn sas(given: &str, container: &Url) -> Result<Secret, ConfigError> {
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

pub(super) fn key(section: &KeyVaultSection, version: &str) -> Result<KeyAddress> {
    let vault = name("AZURE_KEY_VAULT", "signing.key_vault.vault", &section.vault)?;
    Ok(KeyAddress {
        vault: endpoint("signing.key_vault.url", &section.url.replace("{vault}", &vault))?,
        name: name("AZURE_KEY_NAME", "signing.key_vault.name", &section.name)?,
        version: version.to_owned(),
    })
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
fn plain(what: &str, name: &str) -> Result<String, ConfigError> {
    let is_tenant = what.to_ascii_lowercase().contains("tenant");
    let fits = |c: char| c.is_ascii_alphanumeric() || c == '-' || (is_tenant && c == '.');
    match !name.is_empty() && name.chars().all(fits) {
        true => Ok(name.to_owned()),
        false => Err(ConfigError::Invalid(format!(
            "{what} must be a bare name, of letters, digits and hyphens"
        ))),
    }
}
