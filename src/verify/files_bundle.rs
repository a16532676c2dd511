//! G9 for a release of files: one signed manifest that lists its assets and says where it belongs,
//! with checksums, provenance and a tree that say the same.

use serde_json::Value;

use super::{
    Authentic, VerifyError,
    reader::{Reader, Summary},
};
use crate::{
    documents::{
        AssetName, ChannelPointer, Commit, Document, FilesNames, Measure, Numbers, Place, Pointer,
        PublicKey, Sha256, Signature, Tree,
        difference::Difference,
        dsse::Envelope,
        files_layout::{self, Builder, Payload},
        json, model_signature, portable,
    },
    error::{Context, Result, same},
};

#[derive(Clone, Debug)]
pub(crate) struct FilesBundle {
    pub(crate) place: Place,
    pub(crate) builder: Builder,
    /// What the manifest lists, less the provenance and its Sigstore bundle.
    assets: Payload,
    /// Those of the provenance.
    subjects: Value,
    pub(crate) key: PublicKey,
}

impl FilesBundle {
    /// Checks the small documents. If the tree has a document of its own, [`Self::tree`] checks the rest.
    pub(super) fn check(reader: &mut Reader) -> Result<(Summary, Self)> {
        let names = FilesNames::new();
        let manifest_name = &names.signed.manifest;
        let authentic = reader.authentic(&names.signed)?;
        let place = Place::read(&authentic.manifest).about(manifest_name)?;
        reader.keys.require_signers(&authentic, &place.approvals).about(&place.tag)?;
        let Authentic { manifest, key, .. } = authentic;
        let mut signed = reader.listed_by(manifest, &names.signed)?;
        let commit: Commit = signed.manifest.code_commit.parse().about(manifest_name)?;

        let mut take = |name: &AssetName| {
            let missing = || VerifyError::Missing(name.to_string());
            signed.files.remove(name).ok_or_else(missing).about(manifest_name)
        };
        take(&names.provenance)?;
        let envelope: Envelope = reader.parse(&names.provenance)?;
        let sigstore = place.pin.map(|_| take(&names.sigstore)).transpose()?;
        let wrapped = Measure::of(&envelope.to_bundle(&key));
        let statement = open(envelope, &key, &signed.manifest.key_id, &names.provenance)?;
        let (builder, subjects) = (Builder::of(&statement), statement["subject"].clone());
        Difference::forbid(&place.provenance(&subjects, &commit, &builder), &statement)
            .about(&names.provenance)?;
        sigstore.iter().try_for_each(|listed| wrapped.require(listed)).about(&names.sigstore)?;

        let pointer = ChannelPointer {
            schema: Default::default(),
            channel: place.channel.publisher(),
            code_commit: commit.clone(),
            manifest_sha256: signed.id,
            release_repository: place.repository.clone(),
            release_tag: place.tag.clone(),
            published_at: signed.manifest.created_at.parse().about(manifest_name)?,
        };
        let summary = Summary {
            repository: place.repository.clone(),
            tag: place.tag.clone(),
            commit,
            key_id: signed.manifest.key_id,
            manifest_sha256: signed.id,
            channel: place.channel.clone(),
            pointer: Pointer::Channel(pointer),
            predecessor: place.link.as_ref().and_then(|link| link.previous_pointer),
        };
        let bundle = Self { place, builder, assets: signed.files, subjects, key };
        if !bundle.has_tree_document() {
            bundle.require_agreement(&bundle.flat_tree())?;
        }
        Ok((summary, bundle))
    }

    pub(crate) fn has_tree_document(&self) -> bool {
        self.place.has_tree_document(&self.assets)
    }

    /// The files of the release. `document` has the bytes of the tree's document, if it has one.
    pub(crate) fn tree(&self, document: Option<&[u8]>) -> Result<Tree> {
        if !self.has_tree_document() {
            return Ok(self.flat_tree());
        }
        let name = FilesNames::new().tree;
        let bytes = document.ok_or_else(|| VerifyError::Missing(name.to_string()))?;
        self.assets[&name].require(&Measure::of(bytes)).about(&name)?;
        let tree = Tree::parse(bytes).about(&name)?;
        self.require_agreement(&tree).map(|()| tree)
    }

    /// The assets that carry its files.
    pub(crate) fn payload(&self) -> Payload {
        let (added, mut payload) = (self.added(), self.assets.clone());
        payload.retain(|name, _| !added.contains(name));
        payload
    }

    pub(crate) fn added(&self) -> Vec<AssetName> {
        self.place.added(&self.assets)
    }

    /// The pin that it was signed with, or that a release from before trees would have.
    pub(crate) fn pin(&self) -> Sha256 {
        self.place.pin.unwrap_or_else(|| self.flat_tree().pin())
    }

    fn flat_tree(&self) -> Tree {
        Tree::flat(&self.payload())
    }

    /// Requires that the manifest and the provenance are what follows from the tree.
    fn require_agreement(&self, tree: &Tree) -> Result<()> {
        let (names, mut expected) = (FilesNames::new(), tree.assets());
        for name in &FilesNames::derived() {
            let Some(bytes) = self.place.derive(name, tree, &self.key) else { continue };
            if expected.insert(name.clone(), Measure::of(&bytes)).is_some() {
                return Err(VerifyError::Unlisted(name.to_string())).about(&names.tree);
            }
        }
        for name in expected.keys().chain(self.assets.keys()).chain([&names.checksums]) {
            match (expected.get(name), self.assets.get(name)) {
                (Some(expected), Some(found)) => expected.require(found).about(name)?,
                (None, Some(_)) => return Err(VerifyError::Unlisted(name.to_string()).into()),
                (_, None) => {
                    return Err(VerifyError::Missing(name.to_string()))
                        .about(&names.signed.manifest);
                }
            }
        }
        let subjects = files_layout::subjects(tree, &expected[&names.checksums]);
        Difference::forbid(&subjects, &self.subjects)
            .about("its subjects")
            .about(&names.provenance)?;
        self.place.pin.map_or(Ok(()), |pin| same("the pin", &pin, &tree.pin()))?;
        if !self.place.approvals.is_empty() {
            portable::require_room_for(FilesNames::APPROVALS, tree.paths())?;
        }
        let Some(signature) = &self.place.model_signature else { return Ok(()) };
        portable::require_room_for(names.model.as_str(), tree.paths())?;
        let statement = model_signature::statement(&self.place, tree);
        let is_valid = self.key.verifies(&Envelope::digest(&statement), signature);
        same("having a valid signature", &true, &is_valid).about(&names.model)
    }
}

fn open(envelope: Envelope, key: &PublicKey, key_id: &str, name: &AssetName) -> Result<Value> {
    let payload = envelope.open(|digest, der| {
        Signature::from_der(der).is_some_and(|signature| key.verifies(digest, &signature))
    });
    let payload = payload.ok_or_else(|| VerifyError::BadSignature {
        manifest: "its statement".to_owned(),
        signature: format!("the one in {name}"),
        key_id: key_id.to_owned(),
        fingerprint: key.fingerprint(),
    })?;
    json::value(&payload, Numbers::Any).about(name)
}
