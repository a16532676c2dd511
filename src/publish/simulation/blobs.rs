//! A blob store in memory. It never lags, since Azure does not.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;

use super::{network::Link, remote::Remote, weather::Verb};
use crate::{
    disk::{self, Sink},
    documents::{ETag, Sha256, claim},
    error::Result,
    services::{
        Conditional, ServiceError,
        blobs::{Blob, BlobInfo, BlobStore, Condition, Labels},
    },
};

impl Remote {
    fn holds(&self, name: &str, condition: &Condition) -> bool {
        let etag = self.blobs.get(name).map(|(info, _)| &info.etag);
        match condition {
            Condition::Absent => etag.is_none(),
            Condition::Unchanged(seen) => etag == Some(seen),
        }
    }

    pub(super) fn store(&mut self, name: &str, bytes: Bytes, labels: Labels) -> ETag {
        let version = self.versions.entry(name.to_owned()).and_modify(|it| *it += 1).or_insert(1);
        let info = BlobInfo {
            name: name.to_owned(),
            etag: format!("0x{version:X}").parse().unwrap(),
            size: bytes.len() as u64,
            labels,
            is_block_blob: true,
            is_encrypted: Some(true),
        };
        self.blobs.insert(name.to_owned(), (info.clone(), bytes));
        info.etag
    }
}

pub(super) fn plain_labels() -> Labels {
    Labels { content_type: "application/json".to_owned(), metadata: Default::default() }
}

impl Link {
    async fn blob(&self, name: &str) -> Result<Option<(BlobInfo, Bytes)>> {
        let owned = name.to_owned();
        self.ask(Verb::Read, name, move |remote| remote.blobs.get(&owned).cloned()).await
    }

    async fn change<T: Send + 'static>(
        &self,
        name: &str,
        condition: Condition,
        work: impl FnOnce(&mut Remote, &str) -> T + Send + 'static,
    ) -> Result<Conditional<T>> {
        let verb = match name {
            _ if name.starts_with(claim::PREFIX) => Verb::PutClaim,
            _ if name.starts_with("current/") => Verb::PutPointer,
            _ => Verb::ChangeBlob,
        };
        let owned = name.to_owned();
        let change = move |remote: &mut Remote| {
            remote.holds(&owned, &condition).then(|| work(remote, &owned)).into()
        };
        self.ask(verb, name, change).await
    }
}

#[async_trait]
impl BlobStore for Link {
    fn location(&self) -> String {
        "simulated".to_owned()
    }

    async fn head(&self, name: &str) -> Result<Option<BlobInfo>> {
        Ok(self.blob(name).await?.map(|(info, _)| info))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<BlobInfo>> {
        let owned = prefix.to_owned();
        self.ask(Verb::Read, prefix, move |remote| {
            let all = remote.blobs.values().map(|(info, _)| info);
            all.filter(|info| info.name.starts_with(&owned)).cloned().collect()
        })
        .await
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Blob>> {
        let Some((info, bytes)) = self.blob(name).await? else { return Ok(None) };
        Ok(Some(Blob { bytes: disk::read_from(&bytes[..], name, limit)?, etag: info.etag }))
    }

    async fn download(&self, blob: &BlobInfo, sink: &Sink) -> Result<Conditional<()>> {
        match self.blob(&blob.name).await? {
            Some((info, bytes)) if info.etag == blob.etag => {
                Ok(Conditional::Done(sink.write(&bytes[sink.len() as usize..])?))
            }
            _ => Ok(Conditional::Stale),
        }
    }

    async fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Result<Conditional<ETag>> {
        self.change(name, when.clone(), |remote, name| remote.store(name, bytes, plain_labels()))
            .await
    }

    async fn delete(&self, name: &str, etag: &ETag) -> Result<Conditional<()>> {
        let condition = Condition::Unchanged(etag.clone());
        self.change(name, condition, |remote, name| drop(remote.blobs.remove(name))).await
    }

    async fn relabel(&self, name: &str, etag: &ETag, labels: &Labels) -> Result<Conditional<()>> {
        let labels = labels.clone();
        self.change(name, Condition::Unchanged(etag.clone()), |remote, name| {
            remote.store(name, remote.blobs[name].1.clone(), labels);
        })
        .await
    }

    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>> {
        let owned = name.to_owned();
        self.ask(Verb::Read, name, move |remote| {
            remote.blocks.get(&owned).into_iter().flat_map(|it| it.keys().copied()).collect()
        })
        .await
    }

    async fn put_block(&self, name: &str, id: &Sha256, bytes: Bytes) -> Result<()> {
        let (owned, id) = (name.to_owned(), *id);
        self.ask(Verb::ChangeBlob, name, move |remote| {
            remote.blocks.entry(owned).or_default().insert(id, bytes);
        })
        .await
    }

    async fn commit_blocks(
        &self,
        name: &str,
        ids: &[Sha256],
        labels: &Labels,
        condition: &Condition,
    ) -> Result<Conditional<ETag>> {
        let (ids, labels) = (ids.to_vec(), labels.clone());
        let commit = move |remote: &mut Remote, name: &str| {
            let pending = remote.blocks.get(name)?;
            let blocks: Option<Vec<_>> = ids.iter().map(|id| Some(&pending.get(id)?[..])).collect();
            let bytes = blocks?.concat();
            remote.blocks.remove(name);
            Some(remote.store(name, bytes.into(), labels))
        };
        match self.change(name, condition.clone(), commit).await? {
            Conditional::Done(Some(etag)) => Ok(Conditional::Done(etag)),
            Conditional::Done(None) => Err(ServiceError::transient(name, "a block is gone").into()),
            Conditional::Stale => Ok(Conditional::Stale),
        }
    }
}
