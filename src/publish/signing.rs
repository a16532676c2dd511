//! G2, and signing under it.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;

use super::PublishError;
use crate::{
    disk,
    documents::{
        AssetName, Commit, Document, Manifest, Measure, PublicKey, Sha256, Signature, Time,
        TrustRoots,
        claim::Contents,
        index_layout::{SignedNames, Sources},
    },
    error::{Context, Gate, Result, same},
    services::signer::Signer,
    ticket::Fleet,
    verify::{Keys, VerifyError},
};

/// Whose signatures count.
#[derive(Clone)]
pub(crate) struct Trust {
    pub(crate) source: TrustSource,
    /// The trust roots may hold other keys too, which must not sign releases.
    pub(crate) release_key_ids: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum TrustSource {
    File(PathBuf),
    /// A path in the fleet's code repository.
    Code(String),
}

impl Trust {
    /// Roots in the code repository are read at `commit`, or else at the head of its main branch.
    /// A key that is revoked at the head is revoked at every commit.
    pub(crate) async fn keys(
        &self,
        fleet: Option<&Fleet>,
        commit: Option<&Commit>,
    ) -> Result<Keys> {
        let roots = match (&self.source, fleet) {
            (TrustSource::File(path), _) => disk::read_document(path).gate(Gate::Key)?,
            (TrustSource::Code(path), Some(fleet)) => {
                let code = fleet.code().await.gate(Gate::Key)?;
                let read = async |commit: &Commit| {
                    let bytes = code.read(commit, path, TrustRoots::LIMIT).await?;
                    TrustRoots::parse(&bytes).about(code.describe(commit, path))
                };
                let newest = read(code.tip()?).await.gate(Gate::Key)?;
                match commit {
                    Some(commit) => {
                        code.require("build commit", commit).gate(Gate::Sources)?;
                        read(commit).await.gate(Gate::Key)?.with_revocations_of(&newest)
                    }
                    None => newest,
                }
            }
            (TrustSource::Code(_), None) => {
                return Err(PublishError::Setting(
                    "`trust.code_path` needs a [fleet] section in lexops.toml".to_owned(),
                )
                .into());
            }
        };
        Ok(Keys::new(roots).only(self.release_key_ids.clone()))
    }
}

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
    pub(crate) async fn check(&self, keys: &Keys) -> Result<CheckedKey<'_>> {
        let check = async {
            let key = self.signer.describe().await?;
            let found = key.public_key.fingerprint();
            same("the signing key's fingerprint", &self.fingerprint.unwrap_or(found), &found)
                .or_hint("this is not the key that `signing.fingerprint` in lexops.toml pins")?;
            if !key.enabled {
                return Err(
                    PublishError::KeyState("disabled, or outside its period of validity").into()
                );
            }
            if key.exportable {
                return Err(PublishError::KeyState("exportable").into());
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
}

impl CheckedKey<'_> {
    /// Each signature is verified here before it goes anywhere.
    pub(crate) async fn sign(&self, name: &str, bytes: &[u8]) -> Result<Signature> {
        let digest = Sha256::of(bytes);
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
        let bytes =
            Manifest::new(self.key_id(), created_at, code_commit.as_str(), sources, listed)?
                .to_bytes();
        let signature = self.signature(names, &bytes).await?;
        contents.assets.extend(files);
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
