//! Making keys, and changing which of them count.

mod change;
mod error;
mod keeping;
mod proposal;
mod rotate;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use change::{Editor, Revoked};
use error::KeyError;
pub(crate) use keeping::{Keep, SignedRelease};
pub(crate) use proposal::Proposal;
pub(crate) use rotate::{NewKey, next_id};

use crate::{
    config::{self, DEFAULT_TRUST_ROOTS, KeySource, Project},
    documents::{Document, PublicKey, Sha256, Signature, TrustRoots, json},
    error::{Result, listed, same},
    services::signer::{self, FileSigner, KeyText, Signer, Unlock},
    system::{Lock, disk},
};

/// The trust roots as lexops last changed them. The keys outlast `git clean`, and so must the
/// record of which are revoked.
pub(super) const ROOTS_COPY: &str = ".lexops/keys/trust-roots.json";

/// A private key that has been reached, and found fit to sign.
#[derive(Clone)]
pub(crate) struct HeldKey {
    pub(crate) public_key: PublicKey,
    /// It names just this key, and not an alias or whichever version is the newest.
    pub(crate) source: KeySource,
    signer: Arc<dyn Signer>,
}

impl HeldKey {
    pub(crate) async fn open(project: &Project, source: KeySource) -> Result<Self> {
        Self::new(project.signer(&source)?, source).await
    }

    async fn new(signer: Arc<dyn Signer>, source: KeySource) -> Result<Self> {
        let key = signer.describe().await?;
        if !key.enabled || key.exportable {
            return Err(KeyError::Unfit(source.to_string()).into());
        }
        let exact =
            key.exact_uri.map(|uri| KeySource::parse("the service's name for the key", &uri));
        Ok(Self {
            public_key: key.public_key,
            source: exact.transpose()?.unwrap_or(source),
            signer,
        })
    }

    pub(crate) fn fingerprint(&self) -> Sha256 {
        self.public_key.fingerprint()
    }

    pub(crate) async fn sign(&self, digest: Sha256) -> Result<Signature> {
        let signature = self.signer.sign(&digest).await?;
        let field = format_args!("that {} makes valid signatures", self.source);
        same(field, &true, &self.public_key.verifies(&digest, &signature))?;
        Ok(signature)
    }

    /// Its id in the trust roots, which must list it.
    pub(crate) fn id_in(&self, roots: &TrustRoots) -> Result<String> {
        let root = roots.with_fingerprint(self.fingerprint());
        Ok(root.ok_or_else(|| KeyError::NotListed(self.source.to_string()))?.key_id.clone())
    }
}

/// Makes a key at `path`, unless one is there. Gives it, and whether it is new.
pub(crate) async fn generate(path: &Path, is_encrypted: bool) -> Result<(HeldKey, bool)> {
    let (file, mut passphrase) = (path.to_owned(), config::passphrase());
    let is_new = match is_encrypted {
        true => {
            let given = passphrase.clone();
            let chosen =
                disk::blocking(move || signer::create_encrypted_key_file(&file, &given)).await?;
            let is_new = chosen.is_some();
            passphrase = Unlock { value: chosen.or(passphrase.value), ..passphrase };
            is_new
        }
        false => signer::create_key_file(&file)?,
    };
    let text = KeyText::Path(path.to_owned());
    if is_encrypted && text.encrypted_digest().is_none() {
        return Err(KeyError::NotEncrypted(path.display().to_string()).into());
    }
    let signer = FileSigner::new(text, passphrase);
    signer.key().await?;
    Ok((HeldKey::new(Arc::new(signer), KeySource::File(path.to_owned())).await?, is_new))
}

/// Where a project keeps the key of this id, out of git's sight.
pub(crate) fn key_path(project: &Project, key_id: &str) -> Result<PathBuf> {
    let path = stored_key(project, key_id);
    fs_err::create_dir_all(disk::parent(&path))?;
    super::private::protect_folders(&project.root).map(|()| path)
}

fn stored_key(project: &Project, key_id: &str) -> PathBuf {
    project.root.join(".lexops/keys").join(format!("{key_id}.pem"))
}

/// An id becomes a file's name.
pub(crate) fn is_id_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Whoever changes the trust roots holds this from before reading them, or the configuration, so
/// that no run undoes another's change.
pub(crate) fn lock(roots: &Path) -> Result<Lock> {
    let roots = fs_err::canonicalize(roots)?;
    let name = roots.file_name().unwrap_or_default().display();
    Lock::take(&roots.with_file_name(format!(".{name}.lock")))
}

/// The configured file.
pub(crate) fn roots_path(project: &Project) -> Result<PathBuf> {
    Ok(project.trust_file().ok_or(KeyError::RootsInCode)?)
}

/// The fingerprint of the key with this id.
pub(crate) fn find(roots: &TrustRoots, key_id: &str) -> Result<Sha256> {
    let known = || listed(roots.roots().iter().map(|root| &root.key_id));
    let unknown = || KeyError::Unknown { key_id: key_id.to_owned(), known: known() };
    Ok(roots.find(key_id).ok_or_else(unknown)?.fingerprint_sha256)
}

/// Says whether that has changed the file.
pub(crate) fn write_roots(path: &Path, roots: &TrustRoots) -> Result<bool> {
    let (path, bytes) = (fs_err::canonicalize(path)?, json::pretty(roots));
    if disk::read_document::<TrustRoots>(&path).is_ok_and(|it| json::pretty(&it) == bytes) {
        return Ok(false);
    }
    // Nothing is written that could not be read again.
    TrustRoots::parse(&bytes)?;
    let copy = disk::parent(&path).join(ROOTS_COPY);
    if path.ends_with(DEFAULT_TRUST_ROOTS) && disk::parent(&copy).is_dir() {
        disk::write(&copy, &bytes)?;
    }
    disk::write(&path, &bytes).map(|()| true)
}
