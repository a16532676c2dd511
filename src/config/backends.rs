//! The embedded folders, the trust roots and git. `releases.rs`, `store.rs` and `signer.rs` choose
//! the back ends.

use std::path::PathBuf;

use super::{
    DEFAULT_KEY, DEFAULT_TRUST_ROOTS, Project,
    releases::ReleasesSection,
    store::{BlobsSection, embedded},
};
use crate::{
    error::Result,
    files::OwnKeys,
    fleet::{Trust, TrustSource},
    services::{
        Git,
        signer::{KeyText, read_key_file},
        store_home::StoreHome,
    },
    system::disk,
    verify::Keys,
};

impl Project {
    pub(crate) fn store_home(&self) -> StoreHome {
        StoreHome { root: self.root.clone() }
    }

    pub(crate) fn store_id(&self) -> Option<&String> {
        self.file.store_id.as_ref()
    }

    /// The folder of each back end that is embedded.
    pub(crate) fn embedded_folders(&self) -> Vec<PathBuf> {
        let folder =
            |part, path: &Option<PathBuf>| embedded(&self.root, &None, part, path.as_deref()).0;
        let mut folders = Vec::new();
        if let BlobsSection::Embedded { path } = &self.file.blobs {
            folders.push(folder("blobs", path));
        }
        if let ReleasesSection::Embedded { path } = &self.file.releases {
            folders.push(folder("releases", path));
        }
        folders
    }

    /// Every key of the trust roots, and any that has been generated here and is not yet trusted.
    pub(crate) fn own_keys(&self, trusted: &Keys) -> OwnKeys {
        let folder = std::fs::read_dir(disk::parent(&self.root.join(DEFAULT_KEY)));
        let files = folder.into_iter().flatten().flatten().map(|entry| entry.path());
        let files = Vec::from_iter(files);
        let generated = files
            .iter()
            .filter_map(|path| Some(read_key_file(path).ok()?.public_key().fingerprint()));
        let texts = files.iter().cloned().map(KeyText::Path).chain(self.key_text());
        let encrypted = texts.filter_map(|text| text.encrypted_digest());
        let roots = trusted.roots().roots().iter().map(|root| root.fingerprint_sha256);
        OwnKeys(roots.chain(generated).chain(encrypted).collect())
    }

    /// The key that is being retired, and the day until which it is kept in any case.
    pub(crate) fn legacy_key(&self) -> Option<(&str, Option<jiff::civil::Date>)> {
        Some((self.file.trust.legacy_key_id.as_deref()?, self.file.trust.legacy_key_until))
    }

    pub(crate) fn token_since(&self) -> Option<jiff::civil::Date> {
        self.file.github.token_since
    }

    pub(crate) fn trust(&self) -> Trust {
        let section = &self.file.trust;
        let source = match &section.code_path {
            Some(path) => TrustSource::Code(path.clone()),
            None => TrustSource::File(
                self.root.join(section.file.as_deref().unwrap_or(DEFAULT_TRUST_ROOTS.as_ref())),
            ),
        };
        Trust {
            source,
            release_key_ids: [
                &section.earlier_key_ids[..],
                std::slice::from_ref(&self.file.signing.key_id),
            ]
            .concat(),
        }
    }

    /// Nothing when the trust roots lie in the code repository.
    pub(crate) fn trust_file(&self) -> Option<PathBuf> {
        match self.trust().source {
            TrustSource::File(path) => Some(path),
            TrustSource::Code(_) => None,
        }
    }

    /// The configured release keys, as they stand today.
    pub(crate) async fn keys(&self) -> Result<Keys> {
        let fleet = if self.file.trust.code_path.is_some() { self.optional_fleet()? } else { None };
        self.trust().keys(fleet, None).await
    }

    pub(crate) fn git(&self) -> Git {
        let on_github = || format!("{}/{{owner}}/{{name}}.git", self.github.web_origin());
        Git {
            url: self.file.git.url.clone().unwrap_or_else(on_github),
            base: self.root.clone(),
            github: Some(self.github.clone()),
            retry: self.retry.clone(),
        }
    }
}
