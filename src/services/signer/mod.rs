//! The key that signs releases.

#[cfg(test)]
pub(crate) mod conformance;
mod file;
mod key_vault;

use async_trait::async_trait;
pub(crate) use file::{FileSigner, create_key_file, new_key, read_key_file};

pub(crate) use key_vault::{KeyAddress, KeyVaultSigner};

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
