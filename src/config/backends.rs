//! Which back end stands behind each service.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    ConfigError, ConfigFile, DEFAULT_KEY, DEFAULT_TRUST_ROOTS, Project, azure,
    file::{BlobsSection, ReleasesSection},
    variable,
};
use crate::{
    disk,
    error::Result,
    publish::{Signing, Trust, TrustSource, files::OwnKeys},
    services::{
        azure::Login,
        blobs::{BlobStore, LocalBlobs},
        git::Git,
        github::GitHub,
        http::Http,
        releases::{GitHubReleases, LocalReleases, ReleaseHost, Roots},
        retry::Retry,
        retrying::Retrying,
        secret::Secret,
        signer::{FileSigner, KeyVaultSigner, Signer, Unusable, read_key_file},
        store::{ExpectedStore, StoreHome},
    },
    verify::Keys,
};

const KEY_VARIABLE: &str = "LEXOPS_SIGNING_KEY";

fn or_default(root: &Path, path: Option<&Path>, default: &str) -> PathBuf {
    root.join(path.unwrap_or(Path::new(default)))
}

/// The folder of an embedded back end, and what the project knows of it.
fn embedded(
    root: &Path,
    file: &ConfigFile,
    part: &'static str,
    path: Option<&Path>,
) -> (PathBuf, Option<ExpectedStore>) {
    let home = StoreHome { root: root.to_owned() };
    let folder = path.map_or_else(|| home.folder().join(part), |path| root.join(path));
    (folder, Some(ExpectedStore { home, part, id: file.store_id.clone() }))
}

pub(super) fn blobs(
    root: &Path,
    file: &ConfigFile,
    (login, http, retry): (&Arc<Login>, &Arc<Http>, &Retry),
) -> Result<Option<Arc<dyn BlobStore>>> {
    let retry = retry.clone();
    Ok(match &file.blobs {
        BlobsSection::Embedded { path } => {
            let (folder, expected) = embedded(root, file, "blobs", path.as_deref());
            let inner = LocalBlobs::new(folder, expected);
            Some(Arc::new(Retrying { inner, retry }))
        }
        BlobsSection::Azure { account, container, url } => {
            let inner = azure::blobs((url, account, container), login, http)?;
            Some(Arc::new(Retrying { inner, retry }))
        }
        BlobsSection::None {} => None,
    })
}

pub(super) fn host(
    root: &Path,
    file: &ConfigFile,
    (github, roots, retry): (&Arc<GitHub>, Roots, &Retry),
) -> Arc<dyn ReleaseHost> {
    let retry = retry.clone();
    match &file.releases {
        ReleasesSection::Embedded { path } => {
            let (folder, expected) = embedded(root, file, "releases", path.as_deref());
            Arc::new(Retrying { inner: LocalReleases::new(folder, expected), retry })
        }
        ReleasesSection::GitHub {} => {
            let inner = GitHubReleases::new(github.clone(), roots);
            Arc::new(Retrying { inner, retry })
        }
    }
}

impl Project {
    pub(crate) fn has_embedded_host(&self) -> bool {
        matches!(self.file.releases, ReleasesSection::Embedded { .. })
    }

    pub(crate) fn store_home(&self) -> StoreHome {
        StoreHome { root: self.root.clone() }
    }

    pub(crate) fn store_id(&self) -> Option<&String> {
        self.file.store_id.as_ref()
    }

    /// The folder of each back end that is embedded.
    pub(crate) fn embedded_folders(&self) -> Vec<PathBuf> {
        let folder = |part, path: &Option<PathBuf>| {
            embedded(&self.root, &self.file, part, path.as_deref()).0
        };
        let mut folders = Vec::new();
        if let BlobsSection::Embedded { path } = &self.file.blobs {
            folders.push(folder("blobs", path));
        }
        if let ReleasesSection::Embedded { path } = &self.file.releases {
            folders.push(folder("releases", path));
        }
        folders
    }

    /// Where the signing key is read from, unless it is in a vault or in a variable.
    pub(crate) fn key_file(&self) -> Option<PathBuf> {
        let section = &self.file.signing;
        let path = or_default(&self.root, section.key_file.as_deref(), DEFAULT_KEY);
        section.key_vault.is_none().then_some(path)
    }

    /// Every key of the trust roots, and any that has been generated here and is not yet trusted.
    pub(crate) fn own_keys(&self, trusted: &Keys) -> OwnKeys {
        let folder = std::fs::read_dir(disk::parent(&self.root.join(DEFAULT_KEY)));
        let files = folder.into_iter().flatten().flatten().map(|entry| entry.path());
        let generated =
            files.filter_map(|path| Some(read_key_file(&path).ok()?.public_key().fingerprint()));
        let roots = trusted.roots().roots().iter().map(|root| root.fingerprint_sha256);
        OwnKeys(roots.chain(generated).collect())
    }

    pub(crate) fn signing(&self) -> Signing {
        let section = &self.file.signing;
        let signer = self.signer(None).unwrap_or_else(|error| Arc::new(Unusable(error)));
        Signing { signer, key_id: section.key_id.clone(), fingerprint: section.fingerprint }
    }

    /// False for a project that has only lanes.
    pub(crate) fn signs(&self) -> bool {
        !self.file.signing.key_id.is_empty()
    }

    pub(crate) fn signs_in_vault(&self) -> bool {
        self.file.signing.key_vault.is_some()
    }

    /// `version` stands in for the pinned one of a key in a vault.
    pub(crate) fn signer(&self, version: Option<&str>) -> Result<Arc<dyn Signer>> {
        let section = &self.file.signing;
        Ok(match (&section.key_vault, variable(KEY_VARIABLE)) {
            _ if !self.signs() => return Err(ConfigError::Missing("`signing.key_id`").into()),
            (Some(key), _) => {
                let address = azure::key(key, version.unwrap_or(&key.version))?;
                let inner = KeyVaultSigner::new(address, self.login.clone(), &self.http)?;
                Arc::new(Retrying { inner, retry: self.retry.clone() })
            }
            (None, Some(pem)) => Arc::new(FileSigner::Variable(KEY_VARIABLE, Secret::new(pem))),
            (None, None) => {
                let path = or_default(&self.root, section.key_file.as_deref(), DEFAULT_KEY);
                Arc::new(FileSigner::Path(path))
            }
        })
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
            None => TrustSource::File(or_default(
                &self.root,
                section.file.as_deref(),
                DEFAULT_TRUST_ROOTS,
            )),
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
