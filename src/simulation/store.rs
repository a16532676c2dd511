//! Records and staging in memory. They never lag, and their versions do not look like Azure's.
//! In half of the schedules a version follows the bytes, as on S3, and so can come back.

use async_trait::async_trait;
use bytes::Bytes;

use super::{network::Link, remote::Remote, weather::Verb};
use crate::{
    documents::{Measure, Sha256, claim},
    error::Result,
    services::{
        Body, Conditional, Labels, Records, Retry, ServiceError, StagedFile, Staging, Version,
        store::{Pending, Record, Sent},
    },
    system::{Meter, Sink, disk},
    verify::channels::format::TIMESTAMP,
};

impl Remote {
    pub(super) fn store(&mut self, name: &str, bytes: Bytes, labels: Labels) -> Version {
        let version = self.versions.entry(name.to_owned()).and_modify(|it| *it += 1).or_insert(1);
        let version = match self.versions_follow_bytes {
            true => format!("{} {:?}", Sha256::of(&bytes), labels.metadata.values()),
            false => format!("v{version}"),
        };
        let info = StagedFile {
            name: name.to_owned(),
            version: Version(version),
            size: bytes.len() as u64,
            labels,
            lacks: None,
            may_be_mislabelled: false,
            stored: None,
        };
        self.blobs.insert(name.to_owned(), (info.clone(), bytes));
        info.version
    }
}

pub(super) fn plain_labels() -> Labels {
    Labels { content_type: "application/json".to_owned(), metadata: Default::default() }
}

impl Link {
    async fn blob(&self, name: &str) -> Result<Option<(StagedFile, Bytes)>> {
        let owned = name.to_owned();
        self.ask(Verb::Read, name, move |remote| remote.blobs.get(&owned).cloned()).await
    }

    async fn change<T: Send + 'static>(
        &self,
        name: &str,
        seen: Option<&Version>,
        work: impl FnOnce(&mut Remote, &str) -> T + Send + 'static,
    ) -> Result<Conditional<T>> {
        let verb = match name {
            _ if name.starts_with(claim::PREFIX) => Verb::PutClaim,
            _ if name.starts_with("current/") || name.ends_with(TIMESTAMP) => Verb::PutPointer,
            _ => Verb::ChangeBlob,
        };
        let (owned, seen) = (name.to_owned(), seen.cloned());
        let change = move |remote: &mut Remote| {
            let found = remote.blobs.get(&owned).map(|(info, _)| &info.version);
            (found == seen.as_ref()).then(|| work(remote, &owned)).into()
        };
        self.ask(verb, name, change).await
    }
}

#[async_trait]
impl Records for Link {
    fn location(&self) -> String {
        "simulated".to_owned()
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list(prefix).await?.into_iter().map(|blob| blob.name).collect())
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        let Some((info, bytes)) = self.blob(name).await? else { return Ok(None) };
        Ok(Some(Record { bytes: disk::read_from(&bytes[..], name, limit)?, version: info.version }))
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
        self.change(name, seen, |remote, name| remote.store(name, bytes, plain_labels())).await
    }
}

#[async_trait]
impl Staging for Link {
    fn location(&self) -> String {
        "simulated".to_owned()
    }

    async fn head(&self, name: &str) -> Result<Option<StagedFile>> {
        Ok(self.blob(name).await?.map(|(info, _)| info))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<StagedFile>> {
        let owned = prefix.to_owned();
        self.ask(Verb::Read, prefix, move |remote| {
            let all = remote.blobs.values().map(|(info, _)| info);
            all.filter(|info| info.name.starts_with(&owned)).cloned().collect()
        })
        .await
    }

    async fn download(&self, blob: &StagedFile, sink: &Sink) -> Result<Conditional<()>> {
        match self.blob(&blob.name).await? {
            Some((info, bytes)) if info.version == blob.version => {
                Ok(Conditional::Done(sink.write(&bytes[sink.len() as usize..])?))
            }
            _ => Ok(Conditional::Stale),
        }
    }

    async fn send(
        &self,
        name: &str,
        (body, labels): (&Body, &Labels),
        _: &Retry,
        _: &Meter,
    ) -> Result<Sent> {
        let bytes = Bytes::from(disk::read_from(body.open()?, name, u32::MAX.into())?);
        let measure = Measure::of(&bytes);
        let part = (name.to_owned(), measure.sha256);
        self.ask(Verb::ChangeBlob, name, move |it| it.parts.insert(part, bytes)).await?;
        Ok(Sent { measure, labels: labels.clone(), pending: Pending::Blocks(vec![measure.sha256]) })
    }

    async fn commit(
        &self,
        name: &str,
        seen: Option<&Version>,
        sent: &Sent,
    ) -> Result<Conditional<()>> {
        let (part, labels) = ((name.to_owned(), sent.blocks()[0]), sent.labels.clone());
        let commit = move |remote: &mut Remote, name: &str| {
            let bytes = remote.parts.remove(&part)?;
            // A commit discards what rivals have sent for that name.
            remote.parts.retain(|(other, _), _| other != name);
            remote.store(name, bytes, labels);
            Some(())
        };
        match self.change(name, seen, commit).await? {
            Conditional::Done(None) => Err(ServiceError::transient(name, "a part is gone").into()),
            Conditional::Done(Some(())) => Ok(Conditional::Done(())),
            Conditional::Stale => Ok(Conditional::Stale),
        }
    }

    async fn delete(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        self.change(name, Some(seen), |remote, name| drop(remote.blobs.remove(name))).await
    }

    async fn relabel(
        &self,
        name: &str,
        seen: &Version,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        let labels = labels.clone();
        self.change(name, Some(seen), |remote, name| {
            remote.store(name, remote.blobs[name].1.clone(), labels);
        })
        .await
    }
}
