//! The key that signs releases.

#[cfg(test)]
pub(crate) mod conformance;
mod file;

use async_trait::async_trait;
pub(crate) use file::{FileSigner, create_key_file, new_key, read_key_file};

use crate::{
    documents::{PublicKey, Sha256, Signature},
    error::Result,
};

/// Shaped for Key Vault: one pinned version of a key that signs digests. Signing the same digest
/// twice may give different signatures.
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
