//! Which back end stands behind each service.

use std::{path::Path, sync::Arc};

use super::{
    ConfigFile, DEFAULT_KEY, DEFAULT_TRUST_ROOTS, Project,
    file::{BlobsSection, ReleasesSection},
    variable,
};
use crate::{
    error::Result,
    publish::{Signing, Trust, TrustSource},
    services::{
        blobs::{BlobStore, LocalBlobs},
        git::Git,
        releases::{LocalReleases, ReleaseHost},
        secret::Secret,
        signer::FileSigner,
    },
    verify::Keys,
};

const KEY_VARIABLE: &str = "LEXOPS_SIGNING_KEY";

fn or_default(root: &Path, path: Option<&Path>, default: &str) -> std::path::PathBuf {
    root.join(path.unwrap_or(Path::new(default)))
}

pub(super) fn blobs(root: &Path, file: &ConfigFile) -> Option<Arc<dyn BlobStore>> {
    match &file.blobs {
        BlobsSection::Embedded { path } => Some(Arc::new(LocalBlobs::new(or_default(
            root,
            path.as_deref(),
            ".lexops/store/blobs",
        )))),
        BlobsSection::None {} => None,
    }
}

pub(super) fn host(root: &Path, file: &ConfigFile) -> Arc<dyn ReleaseHost> {
    match &file.releases {
        ReleasesSection::Embedded { path } => Arc::new(LocalReleases::new(or_default(
            root,
            path.as_deref(),
            ".lexops/store/releases",
        ))),
    }
}

impl Project {
    pub(crate) fn has_embedded_host(&self) -> bool {
        matches!(self.file.releases, ReleasesSection::Embedded { .. })
    }

    pub(crate) fn signing(&self) -> Signing {
        let section = &self.file.signing;
        let signer = match variable(KEY_VARIABLE) {
            Some(pem) => FileSigner::Variable(KEY_VARIABLE, Secret::new(pem)),
            None => {
                FileSigner::Path(or_default(&self.root, section.key_file.as_deref(), DEFAULT_KEY))
            }
        };
        Signing {
            signer: Arc::new(signer),
            key_id: section.key_id.clone(),
            fingerprint: section.fingerprint,
        }
    }

    pub(super) fn trust(&self) -> Trust {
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

    /// The configured release keys, as they stand today.
    pub(crate) async fn keys(&self) -> Result<Keys> {
        let fleet = if self.file.trust.code_path.is_some() { self.optional_fleet()? } else { None };
        self.trust().keys(fleet, None).await
    }

    pub(super) fn git(&self) -> Git {
        Git { url: self.file.git.url.clone(), base: self.root.clone(), token: None }
    }
}
