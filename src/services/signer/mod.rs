//! The places where a private key can be. Each back end is one file.

mod aws_kms;
#[cfg(test)]
pub(crate) mod conformance;
mod file;
mod key_vault;
mod pkcs11;
mod transit;
mod unlock;

use async_trait::async_trait;
pub(crate) use aws_kms::{KmsKey, KmsSigner};
pub(crate) use file::{
    FileSigner, KeyText, create_encrypted_key_file, create_key_file, new_key, read_key_file,
};
pub(crate) use key_vault::{KeyAddress, KeyVaultSigner};
pub(crate) use pkcs11::{Pkcs11Signer, TokenKey};
pub(crate) use transit::{TransitKey, TransitSigner, VaultServer};
pub(crate) use unlock::Unlock;

use crate::{
    documents::{PublicKey, Sha256, Signature},
    error::{Error, Result},
};

/// One pinned version of a P-256 key. Signing the same digest twice may give different signatures.
#[async_trait]
pub(crate) trait Signer: Send + Sync {
    async fn describe(&self) -> Result<KeyInfo>;
    async fn sign(&self, digest: &Sha256) -> Result<Signature>;
}

#[derive(Clone, Debug)]
pub(crate) struct KeyInfo {
    pub(crate) public_key: PublicKey,
    pub(crate) enabled: bool,
    /// Whether the service would hand the private key out.
    pub(crate) exportable: bool,
    /// A URI that names just this key, if the given one could come to mean another.
    pub(crate) exact_uri: Option<String>,
}

impl KeyInfo {
    /// One that is enabled and cannot be exported.
    pub(crate) fn fit(public_key: PublicKey) -> Self {
        Self { public_key, enabled: true, exportable: false, exact_uri: None }
    }
}

/// Why some text is no key's URI. It does not repeat the text, which may hold a secret by mistake.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadUri(pub(crate) &'static str);

/// A name, and perhaps a port.
fn is_host(text: &str) -> bool {
    let (name, port) = text.split_once(':').unwrap_or((text, "443"));
    is_plain(name) && port.parse::<u16>().is_ok()
}

/// Whether a name can become part of a URL without leading it elsewhere.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// A signer that could not be set up. It fails when it is first needed, since finishing a sealed
/// release needs none.
pub(crate) struct Unusable(pub(crate) Error);

#[async_trait]
impl Signer for Unusable {
    async fn describe(&self) -> Result<KeyInfo> {
        Err(self.0.clone())
    }

    async fn sign(&self, _: &Sha256) -> Result<Signature> {
        Err(self.0.clone())
    }
}
