//! A container of Azure Blob Storage.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::NonZero,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use azure_core::{credentials::TokenCredential, http::Etag};
use azure_storage_blob::{
    BlobClient, BlobContainerClient, BlobContainerClientOptions,
    models::{
        BlobClientDeleteOptions, BlobClientDownloadOptions, BlobClientGetPropertiesResultHeaders,
        BlobClientSetMetadataOptions, BlobClientSetPropertiesOptions, BlobClientUploadOptions,
        BlobContainerClientListBlobsOptions, BlobItem, BlobType,
        BlockBlobClientCommitBlockListOptions, BlockListType, BlockLookupList, HttpRange,
        ListBlobsIncludeItem,
    },
};
use bytes::Bytes;
use futures::TryStreamExt;
use url::Url;

use super::{JSON, Labels, Record, Records, Sent, StagedFile, Staging, Version, blocks::Blocks};
use crate::{
    documents::Sha256,
    error::{Context, Error, Result},
    services::{
        Body, Conditional, Http, Retry, Secret, ServiceError,
        azure::{self, Login},
        http,
    },
    system::{Meter, Sink},
};

const RANGE_BYTES: NonZero<usize> = NonZero::new(4 << 20).unwrap();
const RANGES_IN_FLIGHT: NonZero<usize> = NonZero::new(4).unwrap();
const DIGEST_BYTES: usize = 32;

pub(crate) enum Access {
    Login(Arc<Login>),
    /// The query of a SAS URL.
    Sas(Secret),
}

pub(crate) struct AzureStore {
    location: String,
    container: BlobContainerClient,
    hint: &'static str,
    /// All the block ids of a blob must be equally long, even those that another tool left behind.
    id_lengths: Mutex<HashMap<String, usize>>,
}

impl AzureStore {
    pub(crate) fn new(mut url: Url, access: Access, http: &Arc<Http>) -> Result<Self> {
        let location = url.to_string();
        let (credential, hint): (Option<Arc<dyn TokenCredential>>, _) = match access {
            Access::Login(login) => (
                Some(login),
                "the container must exist, and the identity needs the role Storage Blob Data \
                 Contributor on it",
            ),
            Access::Sas(query) => {
                url.set_query(Some(query.expose()));
                (
                    None,
                    "the container must exist, and LEXOPS_SAS_URL must be unexpired and allow \
                     read, list and write",
                )
            }
        };
        let client_options = azure::client_options(http);
        let options = BlobContainerClientOptions { client_options, ..Default::default() };
        let container = BlobContainerClient::new(url, credential, Some(options))
            .map_err(|error| azure::failure("opening the container", &error, hint))?;
        Ok(Self { location, container, hint, id_lengths: Mutex::default() })
    }

    fn blob(&self, name: &str) -> BlobClient {
        self.container.blob_client(name)
    }

    fn failure(&self, action: &str, error: &azure_core::Error) -> Error {
        let hint = match azure::code(error) {
            Some(code) if code.starts_with("Lease") => {
                "someone holds a lease on it; break that lease"
            }
            _ => self.hint,
        };
        azure::failure(action, error, hint)
    }

    /// Nothing when the blob is absent, or a condition does not hold. The code decides, because a
    /// 404 may be about the container and a 412 about a lease.
    fn answer<T>(&self, action: &str, result: azure_core::Result<T>) -> Result<Option<T>> {
        result.map(Some).or_else(|error| match azure::code(&error) {
            Some("BlobNotFound" | "BlobAlreadyExists" | "ConditionNotMet") => Ok(None),
            _ => Err(self.failure(action, &error)),
        })
    }

    /// Gives the version that it read.
    async fn read_into(
        &self,
        name: &str,
        options: BlobClientDownloadOptions<'_>,
        sink: &Sink,
    ) -> Result<Option<Version>> {
        let action = format!("reading {name}");
        let Some(download) = self.answer(&action, self.blob(name).download(Some(options)).await)?
        else {
            return Ok(None);
        };
        // Later ranges carry the first one's ETag. If one is refused, the next attempt sees why.
        let chunks = download.body.map_err(|error| match self.answer::<()>(&action, Err(error)) {
            Ok(_) => ServiceError::transient(&action, "it changed meanwhile").into(),
            Err(error) => error,
        });
        match http::pour(chunks, 0, sink).await {
            Err(error) if error.is_refusal() => Err(error).about(name),
            poured => poured.and(version(&action, download.properties.etag)).map(Some),
        }
    }

    /// A digest, cut or repeated to the length that this blob's ids must have.
    fn block_id(&self, name: &str, digest: &Sha256) -> Vec<u8> {
        let length = self.id_lengths.lock().unwrap().get(name).copied().unwrap_or(DIGEST_BYTES);
        digest.as_bytes().iter().copied().cycle().take(length).collect()
    }
}

#[async_trait]
impl Records for AzureStore {
    fn location(&self) -> String {
        self.location.clone()
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list(prefix).await?.into_iter().map(|blob| blob.name).collect())
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        // One range holds all that is wanted, so the blob cannot change between two.
        let options = BlobClientDownloadOptions {
            partition_size: NonZero::new(limit as usize + 1),
            parallel: Some(NonZero::<usize>::MIN),
            ..Default::default()
        };
        let sink = Sink::memory(limit);
        let version = self.read_into(name, options, &sink).await?;
        Ok(version.map(|version| Record { bytes: sink.into_bytes(), version }))
    }

    async fn remove(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        self.delete(name, seen).await
    }

    async fn version(&self, name: &str) -> Result<Option<Version>> {
        Ok(self.head(name).await?.map(|blob| blob.version))
    }

    async fn swap(
        &self,
        name: &str,
        seen: Option<&Version>,
        bytes: Bytes,
    ) -> Result<Conditional<Version>> {
        let (action, (if_match, if_none_match)) = (format!("writing {name}"), headers(seen));
        let options = BlobClientUploadOptions {
            if_match,
            if_none_match,
            blob_content_type: Some(JSON.to_owned()),
            // In one request, since a rival's write would discard our blocks.
            partition_size: NonZero::new(bytes.len() as u64 + 1),
            ..Default::default()
        };
        let written =
            self.answer(&action, self.blob(name).upload(bytes.into(), Some(options)).await)?;
        Ok(written.map(|written| version(&action, written.etag)).transpose()?.into())
    }
}

#[async_trait]
impl Blocks for AzureStore {
    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>> {
        let client = self.blob(name).block_blob_client();
        let list = async { client.get_block_list(BlockListType::All, None).await?.into_model() };
        let list = self.answer(&format!("listing the blocks of {name}"), list.await)?;
        let list = list.unwrap_or_default();
        let [pending, committed] = [list.uncommitted_blocks, list.committed_blocks]
            .map(|blocks| blocks.into_iter().flatten().filter_map(|block| block.name));
        let pending: Vec<_> = pending.collect();
        let length = pending.iter().cloned().chain(committed).next().map(|id| id.len());
        self.id_lengths.lock().unwrap().insert(name.to_owned(), length.unwrap_or(DIGEST_BYTES));
        let ours = |id: Vec<u8>| {
            let digest = hex::encode(id.get(..DIGEST_BYTES)?).parse().ok()?;
            (self.block_id(name, &digest) == id).then_some(digest)
        };
        Ok(pending.into_iter().filter_map(ours).collect())
    }

    async fn put_block(&self, name: &str, id: &Sha256, bytes: Bytes) -> Result<()> {
        let (client, id) = (self.blob(name).block_blob_client(), self.block_id(name, id));
        let staged = client.stage_block(&id, bytes.len() as u64, bytes.into(), None).await;
        staged.map(drop).map_err(|error| self.failure(&format!("uploading to {name}"), &error))
    }
}

#[async_trait]
impl Staging for AzureStore {
    fn location(&self) -> String {
        self.location.clone()
    }

    async fn head(&self, name: &str) -> Result<Option<StagedFile>> {
        let action = format!("looking up {name}");
        let Some(found) = self.answer(&action, self.blob(name).get_properties(None).await)? else {
            return Ok(None);
        };
        let unreadable = |error| self.failure(&action, &error);
        let content_type = found.headers().get_optional_string(&"content-type".into());
        Ok(Some(StagedFile {
            name: name.to_owned(),
            version: version(&action, found.etag().map_err(unreadable)?)?,
            size: found.content_length().map_err(unreadable)?.unwrap_or_default(),
            labels: labels(content_type, found.metadata().map_err(unreadable)?),
            stored: None,
            may_be_mislabelled: false,
            lacks: lacks(
                found.blob_type().map_err(unreadable)?,
                found.is_server_encrypted().map_err(unreadable)?,
            ),
        }))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<StagedFile>> {
        let action = format!("listing {prefix}");
        let options = BlobContainerClientListBlobsOptions {
            prefix: Some(prefix.to_owned()),
            include: Some(vec![ListBlobsIncludeItem::Metadata]),
            ..Default::default()
        };
        let pages = async { self.container.list_blobs(Some(options))?.try_collect().await };
        let items: Vec<BlobItem> = pages.await.map_err(|error| self.failure(&action, &error))?;
        let info = |item: BlobItem| {
            let properties = item.properties.unwrap_or_default();
            let metadata = item.metadata.and_then(|metadata| metadata.values);
            Ok(StagedFile {
                name: item.name.unwrap_or_default(),
                version: version(&action, properties.etag)?,
                size: properties.content_length.unwrap_or_default(),
                labels: labels(properties.content_type, metadata.unwrap_or_default()),
                stored: None,
                may_be_mislabelled: false,
                lacks: lacks(properties.blob_type, properties.server_encrypted),
            })
        };
        items.into_iter().map(info).collect()
    }

    async fn download(&self, blob: &StagedFile, sink: &Sink) -> Result<Conditional<()>> {
        // A range that starts at the end is an error, so then only the version is checked.
        let read = if sink.len() >= blob.size {
            self.head(&blob.name).await?.map(|found| found.version)
        } else {
            let options = BlobClientDownloadOptions {
                if_match: Some(quoted(&blob.version)),
                range: Some(HttpRange::new(sink.len(), blob.size - sink.len())),
                partition_size: Some(RANGE_BYTES),
                parallel: Some(RANGES_IN_FLIGHT),
                ..Default::default()
            };
            self.read_into(&blob.name, options, sink).await?
        };
        Ok(read.filter(|version| *version == blob.version).map(drop).into())
    }

    async fn delete(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        let options =
            BlobClientDeleteOptions { if_match: Some(quoted(seen)), ..Default::default() };
        let deleted = self.blob(name).delete(Some(options)).await;
        Ok(self.answer(&format!("deleting {name}"), deleted)?.map(drop).into())
    }

    async fn relabel(
        &self,
        name: &str,
        seen: &Version,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        let relabel = async {
            let options = BlobClientSetPropertiesOptions {
                if_match: Some(quoted(seen)),
                blob_content_type: Some(labels.content_type.clone()),
                ..Default::default()
            };
            let typed = self.blob(name).set_properties(Some(options)).await?;
            let if_match = Some(typed.headers().get_str(&"etag".into())?.into());
            let options = BlobClientSetMetadataOptions { if_match, ..Default::default() };
            self.blob(name).set_metadata(&metadata(labels), Some(options)).await
        };
        Ok(self.answer(&format!("relabelling {name}"), relabel.await)?.map(drop).into())
    }

    async fn send(
        &self,
        name: &str,
        file: (&Body, &Labels),
        retry: &Retry,
        meter: &Meter,
    ) -> Result<Sent> {
        self.send_blocks(name, file, retry, meter).await
    }

    async fn commit(
        &self,
        name: &str,
        seen: Option<&Version>,
        sent: &Sent,
    ) -> Result<Conditional<()>> {
        let (action, (if_match, if_none_match)) = (format!("committing {name}"), headers(seen));
        let options = BlockBlobClientCommitBlockListOptions {
            if_match,
            if_none_match,
            blob_content_type: Some(sent.labels.content_type.clone()),
            metadata: Some(metadata(&sent.labels)),
            ..Default::default()
        };
        let latest = Some(sent.blocks().iter().map(|id| self.block_id(name, id)).collect());
        let commit = async {
            let blocks = BlockLookupList { latest, ..Default::default() }.try_into()?;
            let client = self.blob(name).block_blob_client();
            client.commit_block_list(blocks, Some(options)).await
        };
        match commit.await {
            // Azure drops blocks after a week, and when another writer commits.
            Err(error) if azure::code(&error) == Some("InvalidBlockList") => {
                Err(ServiceError::transient(action, "some of its blocks are gone").into())
            }
            result => Ok(self.answer(&action, result)?.map(drop).into()),
        }
    }
}

/// `If-Match` and `If-None-Match`.
fn headers(seen: Option<&Version>) -> (Option<Etag>, Option<Etag>) {
    (seen.map(quoted), seen.is_none().then(|| "*".into()))
}

fn quoted(version: &Version) -> Etag {
    format!("\"{}\"", version.0).into()
}

/// Headers quote an ETag and listings do not.
fn version(action: &str, etag: Option<Etag>) -> Result<Version> {
    let version = etag.map(|etag| Version(etag.as_ref().trim_matches('"').to_owned()));
    Ok(version.ok_or_else(|| ServiceError::transient(action, "the answer has no ETag"))?)
}

/// Azure always says whether a blob is encrypted. Azurite does not for one that was made of blocks.
fn lacks(kind: Option<BlobType>, is_encrypted: Option<bool>) -> Option<&'static str> {
    match kind {
        Some(BlobType::BlockBlob) => (is_encrypted == Some(false)).then_some("being encrypted"),
        _ => Some("being a block blob"),
    }
}

/// Azure keeps the case of a metadata name, and ignores it.
fn labels(content_type: Option<String>, metadata: HashMap<String, String>) -> Labels {
    let metadata: BTreeMap<_, _> =
        metadata.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
    Labels { content_type: content_type.unwrap_or_default(), metadata }
}

fn metadata(labels: &Labels) -> HashMap<String, String> {
    labels.metadata.clone().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use lexops_peers::{Entra, Storage};

    use super::*;

    #[tokio::test]
    async fn conforms_with_a_login_and_with_a_sas() {
        let (entra, http) = (Entra::start(), Http::for_peers());
        for uses_sas in [false, true] {
            let Some(storage) = Storage::start(&entra) else { return };
            let connect = || {
                let access = match uses_sas {
                    true => Access::Sas(Secret::new(storage.sas("racwdl"))),
                    false => Access::Login(Login::for_peers(&entra)),
                };
                Arc::new(AzureStore::new(storage.url().parse().unwrap(), access, &http).unwrap())
            };
            super::super::conformance::run(&|| connect(), &*connect(), Default::default()).await;
        }
    }
}
