//! Checking the signing key (G2), and signing with it.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;

use super::TransactionError;
use crate::{
    documents::{
        AssetName, Commit, Contents, Manifest, Measure, PublicKey, Sha256, Signature, SignedNames,
        Sources, Time,
    },
    error::{Context, Gate, Result, same},
    services::signer::Signer,
    verify::{Keys, VerifyError},
};

#[derive(Clone)]
pub(crate) struct Signing {
    pub(crate) signer: Arc<dyn Signer>,
    pub(crate) key_id: String,
    pub(crate) fingerprint: Option<Sha256>,
}

/// A key that has passed G2.
pub(crate) struct CheckedKey<'a> {
    signing: &'a Signing,
    public_key: PublicKey,
}

impl Signing {
    /// Requires that the key is the pinned and trusted one, may sign, and cannot be exported.
    pub(crate) async fn check(&self, keys: &Keys) -> Result<CheckedKey<'_>> {
        let check = async {
            let key = self.signer.describe().await?;
            let found = key.public_key.fingerprint();
            same("the signing key's fingerprint", &self.fingerprint.unwrap_or(found), &found)
                .or_hint("this is not the key that `signing.fingerprint` in lexops.toml pins")?;
            if !key.enabled {
                return Err(TransactionError::KeyState(
                    "disabled, or outside its period of validity",
                )
                .into());
            }
            if key.exportable {
                return Err(TransactionError::KeyState("exportable").into());
            }
            let add =
                "`lexops key show` lists the trusted keys, and `lexops key rotate` adds a new one";
            let trusted = keys.public_key(&self.key_id).or_hint(add)?.fingerprint();
            same(format_args!("the fingerprint of `{}`", self.key_id), &trusted, &found)
                .or_hint(add)?;
            Ok::<_, crate::Error>(CheckedKey { signing: self, public_key: key.public_key })
        };
        check.await.gate(Gate::Key)
    }

    /// The same, for a kind of release whose format holds one signature.
    pub(crate) async fn check_alone(&self, keys: &Keys) -> Result<CheckedKey<'_>> {
        require_one_signer(keys).gate(Gate::Key)?;
        self.check(keys).await
    }

    /// A key that is to sign only its own replacement. It may do that although it is revoked.
    pub(crate) async fn outgoing(&self) -> Result<CheckedKey<'_>> {
        Ok(CheckedKey { signing: self, public_key: self.signer.describe().await?.public_key })
    }
}

/// Requires that the project has no threshold, for a kind of release that could not meet one.
pub(crate) fn require_one_signer(keys: &Keys) -> Result<()> {
    match keys.roots().threshold {
        1 => Ok(()),
        needed => Err(TransactionError::OneSignature(needed).into()),
    }
}

impl CheckedKey<'_> {
    pub(crate) fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    pub(crate) async fn sign(&self, name: &str, bytes: &[u8]) -> Result<Signature> {
        self.sign_digest(name, Sha256::of(bytes)).await
    }

    /// Each signature is verified here before it goes anywhere.
    pub(crate) async fn sign_digest(&self, name: &str, digest: Sha256) -> Result<Signature> {
        let signature = self.signing.signer.sign(&digest).await?;
        if self.public_key.verifies(&digest, &signature) {
            return Ok(signature);
        }
        Err(VerifyError::BadSignature {
            manifest: name.to_owned(),
            signature: "the signer's answer".to_owned(),
            key_id: self.signing.key_id.clone(),
            fingerprint: self.public_key.fingerprint(),
        })
        .gate(Gate::Bundle)
    }
}

/// Whoever supplies the signatures of a release's manifests.
#[async_trait]
pub(crate) trait Notary: Sync {
    fn key_id(&self) -> &str;

    /// The bytes of the file `names.signature`.
    async fn signature(&self, names: &SignedNames, manifest: &[u8]) -> Result<Vec<u8>>;

    /// Adds `files`, a manifest of them and its signature to `contents`. Gives the manifest's id.
    async fn sign_into(
        &self,
        contents: &mut Contents,
        names: &SignedNames,
        (created_at, code_commit): (Time, &Commit),
        sources: Sources,
        files: BTreeMap<AssetName, Measure>,
    ) -> Result<Sha256> {
        let listed = files.iter().map(|(name, measure)| (name.into(), *measure));
        let manifest =
            Manifest::new(self.key_id(), created_at, code_commit.as_str(), sources, listed)?;
        contents.assets.extend(files);
        self.add_signed(contents, names, &manifest).await
    }

    /// Adds a manifest and its signature to `contents`. Gives the manifest's id.
    async fn add_signed(
        &self,
        contents: &mut Contents,
        names: &SignedNames,
        manifest: &Manifest,
    ) -> Result<Sha256> {
        let bytes = manifest.to_bytes();
        let signature = self.signature(names, &bytes).await?;
        contents.add_document(names.signature.clone(), signature);
        Ok(contents.add_document(names.manifest.clone(), bytes).sha256)
    }
}

#[async_trait]
impl Notary for CheckedKey<'_> {
    fn key_id(&self) -> &str {
        &self.signing.key_id
    }

    async fn signature(&self, names: &SignedNames, manifest: &[u8]) -> Result<Vec<u8>> {
        Ok(self.sign(names.manifest.as_str(), manifest).await?.to_bytes())
    }
}
