//! The embedded signer: a PEM key in a file or in the environment. Its signatures are deterministic.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{KeyInfo, Signer};
use crate::{
    documents::{PrivateKey, Sha256, Signature},
    error::{Code, Context, Result},
    services::Secret,
    system::{Access, disk, random_bytes},
};

/// The key is read when it is first needed, since finishing a sealed release needs none.
pub(crate) enum FileSigner {
    Path(PathBuf),
    Variable(&'static str, Secret),
}

impl FileSigner {
    fn key(&self) -> Result<PrivateKey> {
        let key = match self {
            Self::Path(path) => read_key_file(path),
            Self::Variable(name, pem) => PrivateKey::from_pem(pem.expose().as_bytes()).about(name),
        };
        let hint = "the signing key is a PEM file, or the text of one in LEXOPS_SIGNING_KEY";
        key.map_err(|error| {
            let diagnosis = Code::KEY_UNUSABLE.hint(error.hint().unwrap_or(hint));
            error.recast(diagnosis)
        })
    }
}

#[async_trait]
impl Signer for FileSigner {
    async fn describe(&self) -> Result<KeyInfo> {
        Ok(KeyInfo { public_key: self.key()?.public_key(), enabled: true, exportable: false })
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        Ok(self.key()?.sign(digest))
    }
}

pub(crate) fn read_key_file(path: &Path) -> Result<PrivateKey> {
    PrivateKey::from_pem(&disk::read(path, PrivateKey::LIMIT)?).about(path.display())
}

/// Makes a key that only its owner can read, unless the file exists. Says whether it did.
pub(crate) fn create_key_file(path: &Path) -> Result<bool> {
    disk::create(path, new_key().to_pem().as_ref(), Access::OwnerOnly)
}

pub(crate) fn new_key() -> PrivateKey {
    std::iter::repeat_with(|| PrivateKey::from_scalar(&random_bytes(32)))
        .flatten()
        .next()
        .expect("the draws never end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn conforms_and_is_deterministic() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key.pem");
        assert!(create_key_file(&path).unwrap());
        assert!(!create_key_file(&path).unwrap());
        let signer = FileSigner::Path(path);
        super::super::conformance::run(&signer).await;

        let digest = Sha256::of(b"twice");
        assert_eq!(signer.sign(&digest).await.unwrap(), signer.sign(&digest).await.unwrap());
    }
}
