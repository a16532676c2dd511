//! G9 for a release of files: one signed manifest that lists them all and says where it belongs.

use std::collections::BTreeMap;

use super::bundle::{Bundle, Detail, Reader};
use crate::{
    documents::{
        AssetName, ChannelPointer, Commit, Manifest, Measure, Pointer, PublisherId, Repository,
        Sha256, Tag,
        index_layout::{SignedNames, Sources, sources},
    },
    error::{Context, Result},
};

pub(crate) fn names() -> SignedNames {
    SignedNames::of("release")
}

#[derive(Clone, Debug)]
pub(crate) struct FilesBundle {
    pub(crate) place: Place,
    pub(crate) files: BTreeMap<AssetName, Measure>,
}

/// Where a release of files belongs. These are its manifest's sources.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) channel: PublisherId,
    /// The release that the channel named before.
    pub(crate) previous_release: Option<Tag>,
    /// The digest of the pointer that named it, or of one that a person chose to replace.
    pub(crate) previous_pointer: Option<Sha256>,
}

impl Place {
    pub(crate) fn sources(&self) -> Sources {
        sources([
            ("channel", Some(self.channel.to_string())),
            ("previous_pointer_sha256", self.previous_pointer.as_ref().map(Sha256::to_string)),
            ("previous_release", self.previous_release.as_ref().map(Tag::to_string)),
            ("release_repository", Some(self.repository.to_string())),
            ("release_tag", Some(self.tag.to_string())),
        ])
    }

    fn read(manifest: &Manifest) -> Result<Self> {
        let optional = |key| manifest.sources.get(key);
        Ok(Self {
            repository: manifest.source("release_repository")?,
            tag: manifest.source("release_tag")?,
            channel: manifest.source("channel")?,
            previous_release: optional("previous_release").map(|tag| tag.parse()).transpose()?,
            previous_pointer: optional("previous_pointer_sha256")
                .map(|digest| digest.parse())
                .transpose()?,
        })
    }
}

impl FilesBundle {
    pub(super) fn check(reader: &mut Reader) -> Result<Bundle> {
        let names = names();
        let signed = reader.signed(&names)?;
        let place = Place::read(&signed.manifest).about(&names.manifest)?;
        let commit: Commit = signed.manifest.code_commit.parse().about(&names.manifest)?;
        let pointer = ChannelPointer {
            schema: Default::default(),
            channel: place.channel.clone(),
            code_commit: commit.clone(),
            manifest_sha256: signed.id,
            release_repository: place.repository.clone(),
            release_tag: place.tag.clone(),
            published_at: signed.manifest.created_at.parse().about(&names.manifest)?,
        };
        Ok(Bundle {
            repository: place.repository.clone(),
            tag: place.tag.clone(),
            commit,
            key_id: signed.manifest.key_id,
            manifest_sha256: signed.id,
            pointer: Pointer::Channel(pointer),
            predecessor: place.previous_pointer,
            detail: Detail::Files(Self { place, files: signed.files }),
        })
    }
}
