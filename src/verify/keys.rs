//! Whose signatures count.

use super::VerifyError;
use crate::{
    documents::{Document, Manifest, PublicKey, Sha256, Signature, TrustRoot, TrustRoots},
    error::{Context, Result, listed},
};

/// Trust roots, and which of them may sign.
#[derive(Clone, Debug)]
pub struct Keys {
    roots: TrustRoots,
    allowed: Option<Vec<String>>,
}

impl Keys {
    /// Accepts every key of `roots` that is not revoked.
    pub fn new(roots: TrustRoots) -> Self {
        Self { roots, allowed: None }
    }

    /// Accepts only these ids. A roots file may also hold keys that must not sign releases.
    pub fn only(self, key_ids: impl IntoIterator<Item = String>) -> Self {
        Self { allowed: Some(key_ids.into_iter().collect()), ..self }
    }

    pub(crate) fn roots(&self) -> &TrustRoots {
        &self.roots
    }

    /// Other roots, under the same restriction of ids.
    pub(crate) fn with_roots(&self, roots: TrustRoots) -> Self {
        Self { roots, allowed: self.allowed.clone() }
    }

    /// The same roots, any of which may sign.
    pub(crate) fn unrestricted(&self) -> Self {
        Self::new(self.roots.clone())
    }

    pub(crate) fn allows(&self, key_id: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(|id| id == key_id))
    }

    /// Every key of the roots, whether or not it may sign.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        self.roots.roots().iter().map(|root| root.key_id.as_str())
    }

    /// The root with this id, whether or not it may sign.
    pub(crate) fn root(&self, key_id: &str) -> Result<&TrustRoot, VerifyError> {
        let unknown =
            || VerifyError::UnknownKey { key_id: key_id.to_owned(), known: listed(self.ids()) };
        self.roots.find(key_id).ok_or_else(unknown)
    }

    pub(crate) fn public_key(&self, key_id: &str) -> Result<PublicKey> {
        let root = self.root(key_id)?;
        if let Some(at) = self.roots.revoked_at(root) {
            return Err(VerifyError::RevokedKey { key_id: key_id.to_owned(), at }.into());
        }
        if !self.allows(key_id) {
            return Err(VerifyError::NotReleaseKey {
                key_id: key_id.to_owned(),
                allowed: listed(self.allowed.iter().flatten()),
            }
            .into());
        }
        root.public_key()
    }

    /// Gives a manifest only if its signature holds. Each argument is a name and its bytes.
    pub(crate) fn open(
        &self,
        manifest: (&str, &[u8]),
        signature: (&str, &[u8]),
    ) -> Result<Manifest> {
        let parsed = Manifest::parse(manifest.1).about(manifest.0)?;
        let key = self.public_key(&parsed.key_id).about(manifest.0)?;
        if !key
            .verifies(&Sha256::of(manifest.1), &Signature::parse(signature.1).about(signature.0)?)
        {
            return Err(VerifyError::BadSignature {
                manifest: manifest.0.to_owned(),
                signature: signature.0.to_owned(),
                key_id: parsed.key_id,
                fingerprint: key.fingerprint(),
            }
            .into());
        }
        Ok(parsed)
    }
}
