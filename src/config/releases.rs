//! The `[releases]` section: where releases become public.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigFile, Project, store::embedded};
use crate::{
    destinations::{BucketError, BucketReleases, Forge, LockSettings},
    error::Result,
    services::{
        GitHub, ReleaseHost, Retry,
        releases::{EmbeddedReleases, GitHubReleases, Roots},
        retrying::Retrying,
        s3::{Bucket, BucketUrl, LockMode, Server},
    },
    transaction::Destination,
};

/// Where releases are published.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, tag = "kind", rename_all = "lowercase")]
pub(super) enum ReleasesSection {
    /// In a folder.
    Embedded {
        /// `.lexops/store/releases` by default.
        path: Option<PathBuf>,
    },
    /// On GitHub.
    GitHub {},
    /// In an S3 bucket that has Object Lock.
    S3 {
        /// `s3://BUCKET/PREFIX`.
        #[schemars(with = "String")]
        url: BucketUrl,
        /// Who can lift the lock of a release before its time.
        #[serde(default)]
        #[schemars(extend("default" = "governance"))]
        lock_mode: LockMode,
        /// For how many days a release is locked.
        #[serde(default = "ten_years")]
        #[schemars(range(min = 1, max = 36_500))]
        lock_days: u32,
    },
}

impl Default for ReleasesSection {
    fn default() -> Self {
        Self::Embedded { path: None }
    }
}

fn ten_years() -> u32 {
    3650
}

impl ReleasesSection {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        match self {
            Self::S3 { lock_days: 0 | 36_501.., .. } => {
                Err("`releases.lock_days` must be from 1 to 36500")
            }
            _ => Ok(()),
        }
    }
}

pub(super) enum Host {
    Forge(Forge),
    Bucket(BucketReleases),
}

impl Host {
    pub(super) fn open(
        root: &Path,
        file: &ConfigFile,
        (github, roots, s3, retry): (&Arc<GitHub>, Roots, &Arc<Server>, &Retry),
    ) -> Self {
        let forge = |host: Arc<dyn ReleaseHost>| Self::Forge(Forge { host, retry: retry.clone() });
        let retry = retry.clone();
        match &file.releases {
            ReleasesSection::Embedded { path } => {
                let (folder, expected) =
                    embedded(root, &file.store_id, "releases", path.as_deref());
                forge(Arc::new(Retrying { inner: EmbeddedReleases::new(folder, expected), retry }))
            }
            ReleasesSection::GitHub {} => forge(Arc::new(Retrying {
                inner: GitHubReleases::new(github.clone(), roots),
                retry,
            })),
            ReleasesSection::S3 { url, lock_mode, lock_days } => {
                let bucket = Bucket::new(s3.clone(), url.clone(), file.repository.clone());
                let lock = LockSettings {
                    mode: *lock_mode,
                    period: Duration::from_hours(24) * *lock_days,
                };
                Self::Bucket(BucketReleases::new(bucket.with_releases().into(), lock, retry))
            }
        }
    }

    pub(super) fn bucket(&self) -> Option<&BucketReleases> {
        if let Self::Bucket(releases) = self { Some(releases) } else { None }
    }
}

impl Project {
    pub(crate) fn destination(&self) -> &dyn Destination {
        match &self.host {
            Host::Forge(forge) => forge,
            Host::Bucket(releases) => releases,
        }
    }

    /// For what needs drafts or attestations.
    pub(crate) fn forge(&self) -> Result<&Forge> {
        if let Host::Forge(forge) = &self.host {
            Ok(forge)
        } else {
            Err(BucketError::NoForge.into())
        }
    }

    pub(crate) fn bucket_releases(&self) -> Option<&BucketReleases> {
        self.host.bucket()
    }

    /// Each bucket that the project writes to.
    pub(crate) fn buckets(&self) -> Vec<&Arc<Bucket>> {
        let releases = self.bucket_releases().map(|releases| &releases.bucket);
        let mut buckets = Vec::from_iter(releases.into_iter().chain(&self.blobs_bucket));
        buckets.dedup_by(|one, other| one.url == other.url);
        buckets
    }

    pub(crate) fn has_embedded_host(&self) -> bool {
        matches!(self.file.releases, ReleasesSection::Embedded { .. })
    }

    pub(crate) fn releases_on_github(&self) -> bool {
        matches!(self.file.releases, ReleasesSection::GitHub {})
    }
}
