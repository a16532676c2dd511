//! The `[blobs]` section: which back end holds the records and the staged files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ConfigError, ConfigFile, JobNeeds, Project,
    azure::{AzureSection, SAS_VARIABLE, name, plain, sas},
    endpoint,
    releases::ReleasesSection,
    variable,
};
use crate::{
    documents::Repository,
    error::Result,
    services::{
        Http, Records, Retry, Staging,
        azure::Login,
        git::GitRecords,
        retrying::Retrying,
        s3::{Bucket, BucketUrl, Server},
        store::{
            azure::{Access, AzureStore},
            embedded::EmbeddedStore,
            s3::S3Store,
        },
        store_home::{ExpectedStore, StoreHome},
    },
};

/// Where staging, claims, pointers and channels live.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, tag = "kind", rename_all = "lowercase")]
pub(super) enum BlobsSection {
    /// In a folder.
    Embedded {
        /// `.lexops/store/blobs` by default.
        path: Option<PathBuf>,
    },
    /// In a container of Azure Blob Storage.
    Azure {
        /// The storage account. `AZURE_INDEX_STORAGE_ACCOUNT` overrides it.
        account: Option<String>,
        /// The container, which must exist.
        container: String,
        /// The account's address, in which `{account}` stands for its name.
        #[serde(default = "account_url")]
        url: String,
    },
    /// In an S3 bucket.
    S3 {
        /// `s3://BUCKET/PREFIX`. By default it is that of the releases, which makes the prefix their mirror.
        #[schemars(with = "Option<String>")]
        url: Option<BucketUrl>,
    },
    /// There is no blob store, and so no staging. Claims and channels live with the releases: on GitHub, as git refs.
    None {},
}

impl Default for BlobsSection {
    fn default() -> Self {
        Self::Embedded { path: None }
    }
}

fn account_url() -> String {
    "https://{account}.blob.core.windows.net".to_owned()
}

impl BlobsSection {
    /// Whether reading the store would send a credential to a server that only lexops.toml names.
    pub(super) fn names_other_server(&self, azure: &AzureSection) -> bool {
        match self {
            // The `[aws]` section sees to an S3 server.
            Self::Embedded { .. } | Self::S3 { .. } | Self::None {} => false,
            Self::Azure { url, .. } => *url != account_url() || !azure.has_public_authority(),
        }
    }

    /// The bucket, which is that of the `releases` if the two have one address.
    pub(super) fn bucket(
        &self,
        file: &ConfigFile,
        s3: &Arc<Server>,
        releases: Option<&Arc<Bucket>>,
    ) -> Option<Arc<Bucket>> {
        let Self::S3 { url } = self else { return None };
        let Some(url) = url else { return releases.cloned() };
        let own = || Bucket::new(s3.clone(), url.clone(), file.repository.clone()).into();
        Some(releases.filter(|it| it.url == *url).cloned().unwrap_or_else(own))
    }

    pub(super) fn job_needs(&self) -> JobNeeds {
        match self {
            Self::Embedded { .. } | Self::None {} => JobNeeds::default(),
            Self::S3 { .. } => JobNeeds { aws_login: true, ..JobNeeds::default() },
            Self::Azure { .. } => JobNeeds {
                variables: &[
                    "AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}",
                ],
                azure_login: true,
                aws_login: false,
            },
        }
    }
}

impl Project {
    /// Where the claims and the channels of a repository's releases are.
    pub(crate) fn records(&self, repository: &Repository) -> Arc<dyn Records> {
        self.blobs.clone().unwrap_or_else(|| self.records_beside_releases(repository))
    }

    /// The same for the configured repository. Nothing if that would take one, and there is none.
    pub(crate) fn own_records(&self) -> Option<Arc<dyn Records>> {
        let by_repository = || Some(self.records(self.file.repository.as_ref()?));
        self.blobs.clone().or_else(|| self.records_at_host()).or_else(by_repository)
    }

    /// The night that publishes a dataset has a token for GitHub, and no login to a blob store.
    pub(crate) fn dataset_records(&self, repository: &Repository) -> Arc<dyn Records> {
        match self.releases_on_github() {
            true => self.records_beside_releases(repository),
            false => self.records(repository),
        }
    }

    fn records_beside_releases(&self, repository: &Repository) -> Arc<dyn Records> {
        let in_git = || {
            let inner = GitRecords::new(self.git(), repository.clone());
            Arc::new(Retrying { inner, retry: self.retry.clone() }) as Arc<dyn Records>
        };
        let known = &mut *self.beside_releases.lock().unwrap();
        known
            .entry(repository.clone())
            .or_insert_with(|| self.records_at_host().unwrap_or_else(in_git))
            .clone()
    }

    /// In the bucket of the releases, or in the embedded host's folder, under a name that no
    /// repository's owner has.
    fn records_at_host(&self) -> Option<Arc<dyn Records>> {
        if let Some(releases) = self.bucket_releases() {
            return Some(retrying(S3Store(releases.bucket.clone()), &self.retry).0);
        }
        let ReleasesSection::Embedded { path } = &self.file.releases else { return None };
        let (folder, _) = embedded(&self.root, &None, "releases", path.as_deref());
        Some(retrying(EmbeddedStore::new(folder.join(".records"), None), &self.retry).0)
    }
}

/// One back end, under both of its traits.
pub(super) type Store = (Arc<dyn Records>, Arc<dyn Staging>);

pub(super) fn open(
    root: &Path,
    section: &BlobsSection,
    store_id: &Option<String>,
    (login, bucket, http, retry): (&Arc<Login>, &Option<Arc<Bucket>>, &Arc<Http>, &Retry),
) -> Result<Option<Store>> {
    Ok(match section {
        BlobsSection::Embedded { path } => {
            let (folder, expected) = embedded(root, store_id, "blobs", path.as_deref());
            Some(retrying(EmbeddedStore::new(folder, expected), retry))
        }
        BlobsSection::Azure { account, container, url } => {
            let account = name("AZURE_INDEX_STORAGE_ACCOUNT", "blobs.account", account)?;
            let account = url.trim_end_matches('/').replace("{account}", &account);
            let url = endpoint(
                "blobs.url",
                &format!("{account}/{}", plain("blobs.container", container)?),
            )?;
            let access = match variable(SAS_VARIABLE) {
                Some(given) => Access::Sas(sas(&given, &url)?),
                None => Access::Login(login.clone()),
            };
            Some(retrying(AzureStore::new(url, access, http)?, retry))
        }
        BlobsSection::S3 { .. } => {
            let bucket = bucket.clone().ok_or(ConfigError::Missing("`blobs.url`"))?;
            Some(retrying(S3Store(bucket), retry))
        }
        BlobsSection::None {} => None,
    })
}

fn retrying(inner: impl Records + Staging + 'static, retry: &Retry) -> Store {
    let store = Arc::new(Retrying { inner, retry: retry.clone() });
    (store.clone(), store)
}

/// The folder of an embedded back end, and what the project knows of it.
pub(super) fn embedded(
    root: &Path,
    store_id: &Option<String>,
    part: &'static str,
    path: Option<&Path>,
) -> (PathBuf, Option<ExpectedStore>) {
    let home = StoreHome { root: root.to_owned() };
    let folder = path.map_or_else(|| home.folder().join(part), |path| root.join(path));
    (folder, Some(ExpectedStore { home, part, id: store_id.clone() }))
}
