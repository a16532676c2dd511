//! A PEM key in a file or in the environment, which may be encrypted. Its signatures are deterministic.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use pkcs8::{EncryptedPrivateKeyInfoRef, LineEnding, PrivateKeyInfoRef, pkcs5::pbes2};
use tokio::sync::OnceCell;

use super::{KeyInfo, Signer, Unlock};
use crate::{
    documents::{PrivateKey, Sha256, Signature},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    services::Secret,
    system::{Access, disk, random_bytes},
};

/// Of PBKDF2 with SHA-256, as OWASP advises. Every `openssl` reads that, which is not so of scrypt.
const ITERATIONS: u32 = 600_000;
/// The most memory that a key which is encrypted with scrypt may ask for.
const SCRYPT_BYTES: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
enum LockedKey {
    #[error("the passphrase is wrong")]
    WrongPassphrase,
    #[error("the encrypted key is damaged, or its cipher is not one of PKCS#5 2.0")]
    Unreadable,
}

impl Diagnostic for LockedKey {
    fn diagnose(&self) -> Diagnosis {
        Code::KEY_UNUSABLE.hint(match self {
            Self::WrongPassphrase => "check LEXOPS_KEY_PASSPHRASE, or unset it to be asked",
            Self::Unreadable => {
                "`openssl pkcs8 -topk8 -v2 aes256 -in KEY -out NEW` encrypts it anew"
            }
        })
    }
}

#[derive(Clone)]
pub(crate) enum KeyText {
    Path(PathBuf),
    Variable(&'static str, Secret),
}

/// The key is read once, when it is first needed. Finishing a sealed release needs none.
pub(crate) struct FileSigner {
    text: KeyText,
    passphrase: Unlock,
    key: OnceCell<Result<PrivateKey>>,
}

impl KeyText {
    fn read(&self) -> Result<(String, Vec<u8>)> {
        Ok(match self {
            Self::Path(path) => (path.display().to_string(), disk::read(path, PrivateKey::LIMIT)?),
            Self::Variable(name, pem) => (name.to_string(), pem.expose().into()),
        })
    }

    /// The digest of the encrypted bytes. Nothing for a key that is not encrypted, or not there.
    pub(crate) fn encrypted_digest(&self) -> Option<Sha256> {
        Some(Sha256::of(&PrivateKey::encrypted_in(&self.read().ok()?.1)?))
    }

    fn open(&self, passphrase: &Unlock) -> Result<PrivateKey> {
        let (name, bytes) = self.read()?;
        match PrivateKey::encrypted_in(&bytes) {
            Some(der) => decrypt(&der, passphrase, &name).about(format!("{name} is encrypted")),
            None => PrivateKey::from_pem(&bytes).about(name),
        }
    }
}

impl FileSigner {
    pub(crate) fn new(text: KeyText, passphrase: Unlock) -> Self {
        Self { text, passphrase, key: OnceCell::new() }
    }

    pub(crate) async fn key(&self) -> Result<PrivateKey> {
        let (text, passphrase) = (self.text.clone(), self.passphrase.clone());
        self.key.get_or_init(|| disk::blocking(move || text.open(&passphrase))).await.clone()
    }

    async fn usable_key(&self) -> Result<PrivateKey> {
        let hint = "the signing key is a PEM file, or the text of one in LEXOPS_SIGNING_KEY";
        self.key().await.map_err(|error| match error.cause() {
            Code::KEY_UNUSABLE | Code::INTERRUPTED => error,
            _ => error.clone().recast(Code::KEY_UNUSABLE.hint(error.hint().unwrap_or(hint))),
        })
    }
}

#[async_trait]
impl Signer for FileSigner {
    async fn describe(&self) -> Result<KeyInfo> {
        Ok(KeyInfo::fit(self.usable_key().await?.public_key()))
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        Ok(self.usable_key().await?.sign(digest))
    }
}

fn decrypt(der: &[u8], passphrase: &Unlock, name: &str) -> Result<PrivateKey> {
    let locked = EncryptedPrivateKeyInfoRef::try_from(der).map_err(|_| LockedKey::Unreadable)?;
    let derivation = &locked.encryption_algorithm.pbes2().ok_or(LockedKey::Unreadable)?.kdf;
    let memory =
        |it: &pbes2::ScryptParams| it.cost_parameter.saturating_mul(128 * u64::from(it.block_size));
    if derivation.scrypt().is_some_and(|it| memory(it) > SCRYPT_BYTES) {
        return Err(LockedKey::Unreadable.into());
    }
    let what = format!("the passphrase of {name}");
    let mut plain = locked.decrypt(passphrase.get(&what)?.expose());
    // The variable may be for another key of the same command, and a person may mistype.
    for _ in 0..2 {
        if plain.is_err() && Unlock::can_ask() {
            plain =
                locked.decrypt(passphrase.ask(&format!("{what} (that one is wrong)"))?.expose());
        }
    }
    PrivateKey::from_decrypted(plain.map_err(|_| LockedKey::WrongPassphrase)?.as_bytes())
}

/// For a key that has no passphrase.
pub(crate) fn read_key_file(path: &Path) -> Result<PrivateKey> {
    PrivateKey::from_pem(&disk::read(path, PrivateKey::LIMIT)?).about(path.display())
}

/// Makes a key that only its owner can read, unless the file exists. Says whether it did.
pub(crate) fn create_key_file(path: &Path) -> Result<bool> {
    disk::create(path, new_key().to_pem().as_ref(), Access::OwnerOnly)
}

/// The same with a passphrase, which it gives if it has made the file.
pub(crate) fn create_encrypted_key_file(
    path: &Path,
    passphrase: &Unlock,
) -> Result<Option<Secret>> {
    if path.try_exists()? {
        return Ok(None);
    }
    let passphrase = passphrase.choose(&format!("a passphrase for {}", path.display()))?;
    let encrypt = || {
        let vector = random_bytes(16).try_into().expect("it has that length");
        let cipher = pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(
            ITERATIONS,
            &random_bytes(16),
            vector,
        )?;
        let plain = new_key().to_der();
        let locked = PrivateKeyInfoRef::try_from(plain.as_bytes())?
            .encrypt_with_params(cipher, passphrase.expose())?;
        Ok::<_, pkcs8::Error>(locked.to_pem("ENCRYPTED PRIVATE KEY", LineEnding::LF)?)
    };
    let pem = encrypt().expect("the parameters are valid");
    Ok(disk::create(path, pem.as_bytes(), Access::OwnerOnly)?.then_some(passphrase))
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
        let signer =
            FileSigner::new(KeyText::Path(path), Unlock { variable: "PASSPHRASE", value: None });
        super::super::conformance::run(&signer).await;

        let digest = Sha256::of(b"twice");
        assert_eq!(signer.sign(&digest).await.unwrap(), signer.sign(&digest).await.unwrap());
    }

    #[tokio::test]
    async fn an_encrypted_key_conforms() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key.pem");
        let passphrase =
            Unlock { variable: "PASSPHRASE", value: Some(Secret::new("é ".repeat(9))) };
        create_encrypted_key_file(&path, &passphrase).unwrap().unwrap();
        super::super::conformance::run(&FileSigner::new(KeyText::Path(path), passphrase)).await;
    }
}
