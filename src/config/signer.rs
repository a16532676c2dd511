//! The `[signing]` section: which key signs releases.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;
use toml_edit::{Array, Table};

use super::{
    ConfigError, DEFAULT_KEY, JobNeeds, KeySource, Project, azure, edit::set, endpoint, passphrase,
    variable,
};
use crate::{
    documents::Sha256,
    error::Result,
    services::{
        Secret,
        signer::{FileSigner, KeyAddress, KeyText, Signer, Unusable},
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
    /// Instead of `key_file`: the URI of a key in AWS KMS, Key Vault, Vault or a PKCS#11 token. It needs `fingerprint`.
    pub(super) key: Option<String>,
    /// Instead of `key`, for a key in Key Vault whose vault and name a workflow's variables give.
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
    pub(super) fn validate(&self) -> Result<(), String> {
        let (uri, vault) = (self.uri().map_err(|error| error.to_string())?, &self.key_vault);
        let remote = [uri.as_ref().map(|_| "key"), vault.as_ref().map(|_| "key_vault")];
        Err(match Vec::from_iter(remote.into_iter().flatten())[..] {
            [_, _] => "`signing.key` and `signing.key_vault` exclude each other".to_owned(),
            [name] if self.key_file.is_some() || self.fingerprint.is_none() => {
                format!(
                    "`signing.{name}` needs `signing.fingerprint`, and excludes `signing.key_file`"
                )
            }
            _ if vault.as_ref().is_some_and(|it| !KeyAddress::is_version(&it.version)) => {
                "`signing.key_vault.version` must be 32 hexadecimal digits".to_owned()
            }
            _ if uri.as_ref().is_some_and(|it| it.file().is_some()) => {
                "`signing.key` takes a URI; a file goes in `signing.key_file`".to_owned()
            }
            _ if uri.is_some_and(|it| it.lacks_version()) => {
                "`signing.key` must pin a version of the key, as in hashivault://NAME?version=1"
                    .to_owned()
            }
            _ => return Ok(()),
        })
    }

    fn uri(&self) -> Result<Option<KeySource>, ConfigError> {
        self.key.as_deref().map(|text| KeySource::parse("`signing.key`", text)).transpose()
    }

    /// The credentials that other programs use too, and that lead to the signing key.
    pub(super) fn shared_variables(&self) -> &'static [&'static str] {
        self.uri().ok().flatten().map_or(&[], |it| it.shared_variables())
    }
}

impl KeyVaultSection {
    fn address(&self) -> Result<KeyAddress> {
        let vault = azure::name("AZURE_KEY_VAULT", "signing.key_vault.vault", &self.vault)?;
        Ok(KeyAddress {
            vault: endpoint("signing.key_vault.url", &self.url.replace("{vault}", &vault))?,
            name: azure::name("AZURE_KEY_NAME", "signing.key_vault.name", &self.name)?,
            version: self.version.clone(),
        })
    }
}

impl Project {
    /// False for a project that has only lanes.
    pub(crate) fn signs(&self) -> bool {
        !self.file.signing.key_id.is_empty()
    }

    /// Where the signing key is. `LEXOPS_SIGNING_KEY` may stand in for a file.
    pub(crate) fn key_source(&self) -> Result<KeySource> {
        let section = &self.file.signing;
        let file = self.root.join(section.key_file.as_deref().unwrap_or(DEFAULT_KEY.as_ref()));
        Ok(match &section.key_vault {
            Some(key) => KeySource::KeyVault(key.address()?),
            None => section.uri()?.unwrap_or(KeySource::File(file)),
        })
    }

    /// Nothing for a signing key that a service or a token keeps.
    pub(crate) fn key_text(&self) -> Option<KeyText> {
        let path = self.key_source().ok()?.file()?.to_owned();
        let given =
            variable(KEY_VARIABLE).map(|pem| KeyText::Variable(KEY_VARIABLE, Secret::new(pem)));
        Some(given.unwrap_or(KeyText::Path(path)))
    }

    pub(crate) fn signing(&self) -> Signing {
        let SigningSection { key_id, fingerprint, .. } = &self.file.signing;
        let open = || -> Result<Arc<dyn Signer>> {
            match self.key_text() {
                _ if !self.signs() => Err(ConfigError::Missing("`signing.key_id`").into()),
                Some(text) => Ok(Arc::new(FileSigner::new(text, passphrase()))),
                None => self.signer(&self.key_source()?),
            }
        };
        let signer = self.signer.get_or_init(|| open().unwrap_or_else(|it| Arc::new(Unusable(it))));
        Signing { signer: signer.clone(), key_id: key_id.clone(), fingerprint: *fingerprint }
    }

    pub(super) fn signer_needs(&self) -> Result<JobNeeds> {
        let variables = &[
            "AZURE_KEY_VAULT: ${{ vars.AZURE_KEY_VAULT }}",
            "AZURE_KEY_NAME: ${{ vars.AZURE_KEY_NAME }}",
        ];
        Ok(match self.file.signing.key_vault {
            Some(_) => JobNeeds { variables, azure_login: true, aws_login: false },
            None => self.key_source()?.job_needs(),
        })
    }

    /// Requires that the configuration would still be valid with this as the signing key.
    pub(crate) fn check_switch(&self, source: &KeySource) -> Result<()> {
        Ok(self.file.forbid_grants(source.shared_variables()).map_err(ConfigError::Invalid)?)
    }

    /// Makes this the key that signs, and the one that signed until now an earlier one.
    pub(crate) fn switch_key(
        &self,
        key_id: &str,
        fingerprint: Sha256,
        source: &KeySource,
    ) -> Result<()> {
        let vault = self.file.signing.key_vault.as_ref().and_then(|it| it.address().ok());
        self.edit(|document| {
            let section = &mut document["signing"];
            set(&mut section["key_id"], key_id);
            set(&mut section["fingerprint"], fingerprint.to_string());
            let setting = match (source, vault) {
                (KeySource::KeyVault(new), Some(old))
                    if (&new.vault, &new.name) == (&old.vault, &old.name) =>
                {
                    set(&mut section["key_vault"]["version"], &new.version);
                    "key_vault"
                }
                (KeySource::File(path), _) => {
                    let path = path.strip_prefix(&self.root).unwrap_or(path).display().to_string();
                    set(&mut section["key_file"], path.replace(std::path::MAIN_SEPARATOR, "/"));
                    "key_file"
                }
                (source, _) => {
                    set(&mut section["key"], source.to_string());
                    "key"
                }
            };
            for other in ["key", "key_file", "key_vault"].into_iter().filter(|it| *it != setting) {
                section.as_table_like_mut().and_then(|table| table.remove(other));
            }
            let earlier = self.trust().release_key_ids;
            document.entry("trust").or_insert(Table::new().into());
            set(
                &mut document["trust"]["earlier_key_ids"],
                Array::from_iter(earlier.iter().filter(|id| *id != key_id)),
            );
        })
    }
}
