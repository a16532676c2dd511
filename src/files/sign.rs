//! Making and signing what lexops adds to a release of files.

use serde_json::json;

use crate::{
    documents::{
        Commit, Contents, FilesNames, Manifest, Measure, Place, PublicKey, Signature, Time, Tree,
        dsse::Envelope,
        files_layout::{self, Builder, Payload},
        model_signature,
    },
    error::Result,
    transaction::{CheckedKey, Notary},
};

/// The signature that `model.sig` is made from.
pub(super) async fn sign_model(
    key: &CheckedKey<'_>,
    place: &Place,
    tree: &Tree,
) -> Result<Signature> {
    let digest = Envelope::digest(&model_signature::statement(place, tree));
    key.sign_digest(FilesNames::new().model.as_str(), digest).await
}

/// Gives all the assets of the release. Only those that do not grow with the tree are held whole.
pub(crate) async fn sign(
    key: &CheckedKey<'_>,
    place: &Place,
    tree: &Tree,
    origin: (Time, &Commit),
    builder: &Builder,
) -> Result<Contents> {
    let names = FilesNames::new();
    let mut contents =
        Contents { assets: described(place, tree, key.public_key()), ..Contents::default() };
    let subjects = files_layout::subjects(tree, &contents.assets[&names.checksums]);
    let statement = place.provenance(&subjects, origin.1, builder).to_string().into_bytes();
    let signature =
        key.sign_digest(names.provenance.as_str(), Envelope::digest(&statement)).await?;
    let envelope = Envelope::new(statement, signature.to_der());
    if place.pin.is_some() {
        contents.add_document(names.sigstore, envelope.to_bundle(key.public_key()));
    }
    contents.add_document(names.provenance, format!("{}\n", json!(envelope)).into_bytes());
    add_manifest(key, &mut contents, place, origin).await.map(|()| contents)
}

/// The assets of the tree, and those that follow from it.
pub(super) fn described(place: &Place, tree: &Tree, key: &PublicKey) -> Payload {
    let derive = |name| Some((Measure::of(&place.derive(&name, tree, key)?), name));
    let derived = FilesNames::derived().into_iter().filter_map(derive);
    tree.assets().into_iter().chain(derived.map(|(measure, name)| (name, measure))).collect()
}

/// Adds the signed manifest of all that `contents` has so far.
pub(super) async fn add_manifest(
    notary: &dyn Notary,
    contents: &mut Contents,
    place: &Place,
    (time, commit): (Time, &Commit),
) -> Result<()> {
    let listed = contents.assets.iter().map(|(name, measure)| (name.into(), *measure));
    let manifest = Manifest::new(notary.key_id(), time, commit.as_str(), place.sources(), listed)?;
    // A release from before trees has Lex's labels.
    let manifest = if place.pin.is_some() { manifest.unlabelled() } else { manifest };
    notary.add_signed(contents, &FilesNames::new().signed, &manifest).await.map(drop)
}
