//! The `[signing]` section: where the signing key is, and which back end signs with it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;
use toml_edit::{Array, Item, Table};

use super::{ConfigError, DEFAULT_KEY, JobNeeds, Project, azure, edit::set, endpoint, variable};
use crate::{
    documents::Sha256,
    error::Result,
    services::{
        Secret,
        retrying::Retrying,
        signer::{FileSigner, KeyAddress, KeyVaultSigner, Signer, Unusable},
    },
    transaction::Signing,
};

const KEY_VARIABLE: &str = "LEXOPS_SIGNING_KEY";

/// The key that signs releases.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SigningSection {
    /// Its id in the trust roots.
    pub(super) key_id: String,
    /// Its fingerprint. No other key will sign, whatever the trust roots say.
    pub(super) fingerprint: Option<Sha256>,
    /// A PEM file; `.lexops/keys/release.pem` by default. `LEXOPS_SIGNING_KEY` may hold its text instead.
    pub(super) key_file: Option<PathBuf>,
    /// Instead of `key_file`. It needs `fingerprint`.
    pub(super) key_vault: Option<KeyVaultSection>,
}

/// One version of a P-256 key in Azure Key Vault.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyVaultSection {
    /// The vault's name. `AZURE_KEY_VAULT` overrides it.
    vault: Option<String>,
    /// The key's name. `AZURE_KEY_NAME` overrides it.
    name: Option<String>,
    /// The version that signs.
    #[schemars(pattern("^[0-9a-fA-F]{32}$"))]
    version: String,
    /// The vault's address, in which `{vault}` stands for its name.
    #[serde(default = "vault_url")]
    url: String,
}

fn vault_url() -> String {
    "https://{vault}.vault.azure.net".to_owned()
}

impl SigningSection {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        let Some(KeyVaultSection { version, .. }) = &self.key_vault else { return Ok(()) };
        if self.key_file.is_some() || self.fingerprint.is_none() {
            return Err(
                "`signing.key_vault` needs `signing.fingerprint`, and excludes `signing.key_file`",
            );
        }
        let is_version = version.len() == 32 && version.bytes().all(|it| it.is_ascii_hexdigit());
        is_version.then_some(()).ok_or("`signing.key_vault.version` must be 32 hexadecimal digits")
    }
}

/// Where the private half of a signing key is. Only this file tells the variants apart.
pub(crate) enum KeySource {
    /// A PEM file. `LEXOPS_SIGNING_KEY` may hold its text instead.
    File(PathBuf),
    Vault(KeyVaultSection),
}

impl KeySource {
    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Vault(_) => None,
        }
    }

    /// Another version of the same key. Nothing for a key that has no versions.
    pub(crate) fn at_version(self, version: String) -> Option<Self> {
        match self {
            Self::File(_) => None,
            Self::Vault(key) => Some(Self::Vault(KeyVaultSection { version, ..key })),
        }
    }

    /// Writes it into the `[signing]` section of the project at `root`.
    pub(super) fn write(&self, section: &mut Item, root: &Path) {
        match self {
            Self::File(path) => {
                let path = path.strip_prefix(root).unwrap_or(path).display().to_string();
                set(&mut section["key_file"], path.replace(std::path::MAIN_SEPARATOR, "/"));
            }
            Self::Vault(key) => set(&mut section["key_vault"]["version"], &key.version),
        }
    }

    pub(super) fn job_needs(&self) -> JobNeeds {
        match self {
            Self::File(_) => JobNeeds {
                variables: &["LEXOPS_SIGNING_KEY: ${{ secrets.LEXOPS_SIGNING_KEY }}"],
                azure_login: false,
            },
            Self::Vault(_) => JobNeeds {
                variables: &[
                    "AZURE_KEY_VAULT: ${{ vars.AZURE_KEY_VAULT }}",
                    "AZURE_KEY_NAME: ${{ vars.AZURE_KEY_NAME }}",
                ],
                azure_login: true,
            },
        }
    }
}

impl Project {
    /// False for a project that has only lanes.
    pub(crate) fn signs(&self) -> bool {
        !self.file.signing.key_id.is_empty()
    }

    pub(crate) fn key_source(&self) -> KeySource {
        let SigningSection { key_vault, key_file, .. } = &self.file.signing;
        let file = self.root.join(key_file.as_deref().unwrap_or(DEFAULT_KEY.as_ref()));
        key_vault.clone().map_or(KeySource::File(file), KeySource::Vault)
    }

    /// Makes this the key that signs, and the one that signed until now an earlier one.
    pub(crate) fn switch_key(
        &self,
        key_id: &str,
        fingerprint: Sha256,
        source: &KeySource,
    ) -> Result<()> {
        self.edit(|document| {
            set(&mut document["signing"]["key_id"], key_id);
            set(&mut document["signing"]["fingerprint"], fingerprint.to_string());
            source.write(&mut document["signing"], &self.root);
            let earlier = self.trust().release_key_ids;
            document.entry("trust").or_insert(Table::new().into());
            set(
                &mut document["trust"]["earlier_key_ids"],
                Array::from_iter(earlier.iter().filter(|id| *id != key_id)),
            );
        })
    }

    pub(crate) fn signing(&self) -> Signing {
        let SigningSection { key_id, fingerprint, .. } = &self.file.signing;
        let signer = self.signer(&self.key_source()).unwrap_or_else(|it| Arc::new(Unusable(it)));
        Signing { signer, key_id: key_id.clone(), fingerprint: *fingerprint }
    }

    /// As [`Self::signer`], for a key that is not the configured one, and so is not in any variable.
    pub(crate) fn other_signing(&self, source: &KeySource, key_id: &str) -> Result<Signing> {
        let signer = match source.file() {
            Some(path) => Arc::new(FileSigner::Path(path.to_owned())),
            None => self.signer(source)?,
        };
        Ok(Signing { signer, key_id: key_id.to_owned(), fingerprint: None })
    }

    pub(crate) fn signer(&self, source: &KeySource) -> Result<Arc<dyn Signer>> {
        Ok(match source {
            _ if !self.signs() => return Err(ConfigError::Missing("`signing.key_id`").into()),
            KeySource::File(path) => Arc::new(match variable(KEY_VARIABLE) {
                Some(pem) => FileSigner::Variable(KEY_VARIABLE, Secret::new(pem)),
                None => FileSigner::Path(path.clone()),
            }),
            KeySource::Vault(key) => {
                let vault = azure::name("AZURE_KEY_VAULT", "signing.key_vault.vault", &key.vault)?;
                let address = KeyAddress {
                    vault: endpoint("signing.key_vault.url", &key.url.replace("{vault}", &vault))?,
                    name: azure::name("AZURE_KEY_NAME", "signing.key_vault.name", &key.name)?,
                    version: key.version.clone(),
                };
                let inner = KeyVaultSigner::new(address, self.login.clone(), &self.http)?;
                Arc::new(Retrying { inner, retry: self.retry.clone() })
            }
        })
    }
}
