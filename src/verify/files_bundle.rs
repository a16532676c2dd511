//! G9 for a release of files: one signed manifest that lists them all and says where it belongs,
//! with checksums and provenance that say the same.

use super::{
    VerifyError,
    reader::{Reader, Summary},
};
use crate::{
    documents::{
        ChannelPointer, Commit, FilesNames, Measure, Numbers, Place, Pointer, Signature,
        difference::Difference,
        dsse::Envelope,
        files_layout::{self, Builder, Payload},
        json,
    },
    error::{Context, Result},
};

#[derive(Clone, Debug)]
pub(crate) struct FilesBundle {
    pub(crate) place: Place,
    pub(crate) files: Payload,
    pub(crate) builder: Builder,
}

impl FilesBundle {
    pub(super) fn check(reader: &mut Reader) -> Result<(Summary, Self)> {
        let names = FilesNames::new();
        let manifest_name = &names.signed.manifest;
        let mut signed = reader.signed(&names.signed)?;
        let place = Place::read(&signed.manifest).about(manifest_name)?;
        let commit: Commit = signed.manifest.code_commit.parse().about(manifest_name)?;

        for name in [&names.checksums, &names.provenance] {
            let missing = || VerifyError::Missing(name.to_string());
            signed.files.remove(name).ok_or_else(missing).about(manifest_name)?;
        }
        reader.require(&names.checksums, &Measure::of(&files_layout::checksums(&signed.files)))?;
        let statement = open_provenance(reader, &names, &signed.manifest.key_id)?;
        let builder = Builder::of(&statement);
        Difference::forbid(&place.provenance(&signed.files, &commit, &builder), &statement)
            .about(&names.provenance)?;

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
        Ok((summary, Self { place, files: signed.files, builder }))
    }
}

fn open_provenance(reader: &Reader, names: &FilesNames, key_id: &str) -> Result<serde_json::Value> {
    let key = reader.keys.public_key(key_id)?;
    let payload = reader.parse::<Envelope>(&names.provenance)?.open(|digest, der| {
        Signature::from_der(der).is_some_and(|signature| key.verifies(digest, &signature))
    });
    let payload = payload.ok_or_else(|| VerifyError::BadSignature {
        manifest: "its statement".to_owned(),
        signature: format!("the one in {}", names.provenance),
        key_id: key_id.to_owned(),
        fingerprint: key.fingerprint(),
    })?;
    json::value(&payload, Numbers::Any).about(&names.provenance)
}
