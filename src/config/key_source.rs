//! Where the private half of a key is, and which back end signs with it. Only this file tells the
//! kinds apart.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{ConfigError, JobNeeds, Project, endpoint, variable};
use crate::{
    error::Result,
    services::{
        Secret,
        retrying::Retrying,
        signer::{
            BadUri, FileSigner, KeyAddress, KeyText, KeyVaultSigner, KmsKey, KmsSigner,
            Pkcs11Signer, Signer, TokenKey, TransitKey, TransitSigner, Unlock, VaultServer,
        },
    },
};

#[derive(Clone)]
pub(crate) enum KeySource {
    File(PathBuf),
    KeyVault(KeyAddress),
    AwsKms(KmsKey),
    Transit(TransitKey),
    Pkcs11(TokenKey),
}

impl KeySource {
    /// Reads a URI as cosign spells it, or else a path. `what` is the flag or the setting that gave it.
    pub(crate) fn parse(what: &str, text: &str) -> Result<Self, ConfigError> {
        let source = if let Some(rest) = text.strip_prefix(KeyAddress::SCHEME) {
            KeyAddress::parse(rest).map(Self::KeyVault)
        } else if let Some(rest) = text.strip_prefix(KmsKey::SCHEME) {
            KmsKey::parse(rest).map(Self::AwsKms)
        } else if let Some(rest) = text.strip_prefix(TransitKey::SCHEME) {
            TransitKey::parse(rest).map(Self::Transit)
        } else if let Some(rest) = text.strip_prefix(TokenKey::SCHEME) {
            TokenKey::parse(rest).map(Self::Pkcs11)
        } else if ["://", "arn:aws", "module-path=", "pin-value="]
            .iter()
            .any(|it| text.contains(it))
        {
            Err(BadUri(
                "expected a file, or a URI that starts with awskms:///, azurekms://, hashivault:// or pkcs11:",
            ))
        } else {
            Ok(Self::File(text.into()))
        };
        source.map_err(|problem| ConfigError::Invalid(format!("{what}: {problem}")))
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Whether the service will take it for a later version, once there is one.
    pub(super) fn lacks_version(&self) -> bool {
        matches!(self, Self::Transit(TransitKey { version: None, .. }))
    }

    /// Those of the credentials that other programs use too, which lead to this key.
    pub(super) fn shared_variables(&self) -> &'static [&'static str] {
        match self {
            Self::AwsKms(_) => &["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
            Self::Transit(_) => &["VAULT_TOKEN"],
            Self::File(_) | Self::KeyVault(_) | Self::Pkcs11(_) => &[],
        }
    }

    pub(super) fn job_needs(&self) -> JobNeeds {
        let variables: &[&str] = match self {
            Self::File(_) => &[
                "LEXOPS_SIGNING_KEY: ${{ secrets.LEXOPS_SIGNING_KEY }}",
                "LEXOPS_KEY_PASSPHRASE: ${{ secrets.LEXOPS_KEY_PASSPHRASE }}",
            ],
            Self::KeyVault(_) => &[],
            Self::AwsKms(_) => &["AWS_ROLE_ARN: ${{ vars.AWS_ROLE_ARN }}"],
            Self::Transit(_) => &[
                "VAULT_ADDR: ${{ vars.VAULT_ADDR }}",
                "VAULT_NAMESPACE: ${{ vars.VAULT_NAMESPACE }}",
                "VAULT_TOKEN: ${{ secrets.VAULT_TOKEN }}",
            ],
            Self::Pkcs11(_) => &["LEXOPS_PKCS11_PIN: ${{ secrets.LEXOPS_PKCS11_PIN }}"],
        };
        JobNeeds {
            variables,
            azure_login: matches!(self, Self::KeyVault(_)),
            aws_login: matches!(self, Self::AwsKms(_)),
        }
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::KeyVault(key) => key.fmt(f),
            Self::AwsKms(key) => key.fmt(f),
            Self::Transit(key) => key.fmt(f),
            Self::Pkcs11(key) => key.fmt(f),
        }
    }
}

impl Project {
    /// Making one touches no file and no service.
    pub(crate) fn signer(&self, source: &KeySource) -> Result<Arc<dyn Signer>> {
        let (http, retry) = (self.http.clone(), self.retry.clone());
        Ok(match source.clone() {
            KeySource::File(path) => Arc::new(key_file(&path)),
            KeySource::KeyVault(key) => Arc::new(Retrying {
                inner: KeyVaultSigner::new(key, self.login.clone(), &http)?,
                retry,
            }),
            KeySource::AwsKms(key) => {
                let endpoint = self.file.aws.endpoint("kms", key.region(), key.host.as_deref())?;
                let login = self.file.aws.login(&endpoint.region, &self.http)?;
                Arc::new(Retrying { inner: KmsSigner { key, endpoint, login, http }, retry })
            }
            KeySource::Transit(key) => {
                let given = variable("VAULT_ADDR").zip(variable("VAULT_TOKEN"));
                let (address, token) = given.ok_or(ConfigError::NoVaultLogin)?;
                let server = VaultServer {
                    address: endpoint("VAULT_ADDR", &address)?,
                    token: Secret::new(token),
                    namespace: variable("VAULT_NAMESPACE"),
                };
                Arc::new(Retrying { inner: TransitSigner::new(key, server, http), retry })
            }
            KeySource::Pkcs11(key) => Arc::new(Pkcs11Signer::new(key, unlock("LEXOPS_PKCS11_PIN"))),
        })
    }
}

pub(crate) fn key_file(path: &Path) -> FileSigner {
    FileSigner::new(KeyText::Path(path.to_owned()), passphrase())
}

pub(crate) fn passphrase() -> Unlock {
    unlock("LEXOPS_KEY_PASSPHRASE")
}

/// Spaces may be part of the value, and the end of a line is not.
fn unlock(variable: &'static str) -> Unlock {
    let value = std::env::var(variable).ok().map(|it| it.trim_end_matches(['\r', '\n']).to_owned());
    Unlock { variable, value: value.filter(|it| !it.is_empty()).map(Secret::local) }
}
