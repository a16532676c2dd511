//! Whose signatures count.

use std::collections::BTreeSet;

use super::VerifyError;
use crate::{
    documents::{
        Approval, Document, Manifest, PublicKey, Sha256, Signature, TrustRoot, TrustRoots,
    },
    error::{Context, Result, listed},
};

/// Trust roots, and which of them may sign.
#[derive(Clone, Debug)]
pub struct Keys {
    roots: TrustRoots,
    allowed: Option<Vec<String>>,
}

/// A manifest whose own signature holds. Whether that is enough is still to be asked.
pub(crate) struct Authentic {
    pub(crate) manifest: Manifest,
    pub(crate) key: PublicKey,
    /// Whether the trust roots name it as an earlier release that stays good.
    pub(crate) is_kept: bool,
}

impl Keys {
    /// Accepts every key of `roots` that is neither revoked nor retired, under their threshold.
    pub fn new(roots: TrustRoots) -> Self {
        Self { roots, allowed: None }
    }

    /// Accepts only these ids as the key that signs. A roots file may also hold keys that must not
    /// sign releases.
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

    /// A key that may sign a new release.
    pub(crate) fn public_key(&self, key_id: &str) -> Result<PublicKey> {
        self.require_active(self.root(key_id)?)?;
        self.allowed_key(key_id)
    }

    pub(crate) fn require_active(&self, root: &TrustRoot) -> Result<(), VerifyError> {
        let (key, key_id) = (root.fingerprint_sha256, root.key_id.clone());
        match self.roots.revoked_at(key) {
            Some(at) => Err(VerifyError::RevokedKey { key_id, at }),
            None if self.roots.is_retired(key) => Err(VerifyError::RetiredKey(key_id)),
            None => Ok(()),
        }
    }

    fn allowed_key(&self, key_id: &str) -> Result<PublicKey> {
        if !self.allows(key_id) {
            return Err(VerifyError::NotReleaseKey {
                key_id: key_id.to_owned(),
                allowed: listed(self.allowed.iter().flatten()),
            }
            .into());
        }
        self.root(key_id)?.public_key()
    }

    /// Gives a manifest only if its one signature is enough. Each argument is a name and its bytes.
    ///
    /// Approvals do not count here. They cover a pin, and only the checks of a release of files show
    /// that the manifest lists the files with that pin.
    pub(crate) fn open(
        &self,
        manifest: (&str, &[u8]),
        signature: (&str, &[u8]),
    ) -> Result<Manifest> {
        let signed = self.authenticate(manifest, signature)?;
        self.require_signers(&signed, &[]).about(manifest.0).or_hint(
            "only a release of files can have several signers, and `lexops verify` checks it",
        )?;
        Ok(signed.manifest)
    }

    /// Checks a manifest's signature, and that its key may have made it.
    pub(crate) fn authenticate(
        &self,
        (name, bytes): (&str, &[u8]),
        signature: (&str, &[u8]),
    ) -> Result<Authentic> {
        let (id, manifest) = (Sha256::of(bytes), Manifest::parse(bytes).about(name)?);
        let key_id = &manifest.key_id;
        let is_kept = self.roots.keeps(self.root(key_id).about(name)?.fingerprint_sha256, id);
        let key = if is_kept { self.allowed_key(key_id) } else { self.public_key(key_id) };
        let key = key.about(name)?;
        if !key.verifies(&id, &Signature::parse(signature.1).about(signature.0)?) {
            return Err(VerifyError::BadSignature {
                manifest: name.to_owned(),
                signature: signature.0.to_owned(),
                key_id: manifest.key_id,
                fingerprint: key.fingerprint(),
            }
            .into());
        }
        Ok(Authentic { manifest, key, is_kept })
    }

    /// Requires the threshold of signers, unless the release is kept.
    pub(crate) fn require_signers(
        &self,
        signed: &Authentic,
        approvals: &[Approval],
    ) -> Result<(), VerifyError> {
        let (signers, needed) =
            (self.signers(signed.key.fingerprint(), approvals), self.roots.threshold);
        if signed.is_kept || signers.len() >= needed {
            return Ok(());
        }
        Err(VerifyError::TooFewSigners { signers: self.names(&signers), needed })
    }

    /// The `signing` key, and each active key whose approval holds.
    pub(crate) fn signers(&self, signing: Sha256, approvals: &[Approval]) -> BTreeSet<Sha256> {
        let holds = |key: &Sha256| {
            let approval = approvals.iter().find(|it| it.key == *key);
            let key = self.roots.with_fingerprint(*key).and_then(|it| it.public_key().ok());
            approval.zip(key).is_some_and(|(approval, key)| approval.is_signed_by(&key))
        };
        let approvers = approvals.first().map(|_| self.roots.active()).unwrap_or_default();
        approvers.into_iter().filter(holds).chain([signing]).collect()
    }

    /// The ids of some keys, for a message.
    pub(crate) fn names<'a>(&self, keys: impl IntoIterator<Item = &'a Sha256>) -> String {
        listed(BTreeSet::from_iter(
            keys.into_iter().map(|key| format!("`{}`", self.roots.name_of(*key))),
        ))
    }
}
