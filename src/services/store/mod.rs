//! A project's private store. It has two jobs, each with a trait: [`Records`] holds the claims,
//! pointers and signed channels, and [`Staging`] holds the large files that a builder hands over.
//!
//! In both, a read sees the latest write, and there is no unconditional write.

pub(crate) mod azure;
mod blocks;
#[cfg(test)]
pub(crate) mod conformance;
pub(crate) mod embedded;
pub(crate) mod s3;

use std::{collections::BTreeMap, path::PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::{
    Body, Conditional, Retry,
    s3::{ObjectVersion, Upload},
};
use crate::{
    documents::{Measure, Sha256},
    error::Result,
    system::{Meter, Sink},
};

/// The name of every record of the signed channels starts with this.
pub(crate) const CHANNELS_PREFIX: &str = "tuf/";

/// Small JSON documents, which are written only by compare-and-swap.
#[async_trait]
pub(crate) trait Records: Send + Sync {
    /// Names the store, for people and in effect inputs. It holds no credential.
    fn location(&self) -> String;

    /// Every name that starts with `prefix`, in order.
    async fn names(&self, prefix: &str) -> Result<Vec<String>>;

    /// Refuses a record of more than `limit` bytes.
    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>>;

    /// Gives the version alone, even of a record that is too large to read.
    async fn version(&self, name: &str) -> Result<Option<Version>>;

    /// Writes a record if it still has the version `seen`, or with none, if it is still absent.
    async fn swap(
        &self,
        name: &str,
        seen: Option<&Version>,
        bytes: Bytes,
    ) -> Result<Conditional<Version>>;

    /// Stale when the record has changed, and also when it is absent.
    async fn remove(&self, name: &str, seen: &Version) -> Result<Conditional<()>>;

    /// As [`Self::read`], but the answer may be as old as this client's last read. That spares a
    /// request to a back end that has fetched many records at once.
    async fn read_along(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        self.read(name, limit).await
    }

    /// Requires that the signed channels can be written, where that takes more than a claim does.
    async fn check_channels_writable(&self) -> Result<()> {
        Ok(())
    }

    /// Makes a batch's writes in their order, and stops at the first whose condition fails. A back
    /// end that can make them all in one step does so.
    async fn apply(&self, batch: &Batch) -> Result<Conditional<()>> {
        for Write { name, seen, bytes } in &batch.writes {
            if self.swap(name, seen.as_ref(), bytes.clone()).await? != Conditional::Stale {
                continue;
            }
            let is_there = match self.read(name, bytes.len() as u64).await {
                Err(error) if error.is_refusal() => false,
                found => found?.is_some_and(|record| record.bytes == *bytes),
            };
            if !is_there {
                return Ok(Conditional::Stale);
            }
        }
        for name in &batch.obsolete {
            // What cannot be removed now only takes up room, until a later batch removes it.
            if let Ok(Some(seen)) = self.version(name).await {
                let _ = self.remove(name, &seen).await;
            }
        }
        Ok(Conditional::Done(()))
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    /// A record that holds the bytes already counts as written, so a batch can be repeated.
    pub(crate) writes: Vec<Write>,
    /// The records to remove once all is written.
    pub(crate) obsolete: Vec<String>,
}

pub(crate) struct Write {
    pub(crate) name: String,
    /// The version to replace. Nothing if the record must be absent.
    pub(crate) seen: Option<Version>,
    pub(crate) bytes: Bytes,
}

/// Large private files.
#[async_trait]
pub(crate) trait Staging: Send + Sync {
    /// Names the store, for people and in effect inputs. It holds no credential.
    fn location(&self) -> String;

    async fn head(&self, name: &str) -> Result<Option<StagedFile>>;

    /// Every file whose name starts with `prefix`, in name order.
    async fn list(&self, prefix: &str) -> Result<Vec<StagedFile>>;

    /// Appends the rest of exactly this version to `sink`.
    async fn download(&self, file: &StagedFile, sink: &Sink) -> Result<Conditional<()>>;

    /// Sends a file in parts, leaving out those that an earlier upload sent from any machine.
    /// Nothing is visible until the commit.
    async fn send(
        &self,
        name: &str,
        file: (&Body, &Labels),
        retry: &Retry,
        meter: &Meter,
    ) -> Result<Sent>;

    /// Makes what was sent the file of this name, if that is still as it was `seen`.
    async fn commit(
        &self,
        name: &str,
        seen: Option<&Version>,
        sent: &Sent,
    ) -> Result<Conditional<()>>;

    /// Changes a file's labels and its version, and leaves its bytes.
    async fn relabel(&self, name: &str, seen: &Version, labels: &Labels)
    -> Result<Conditional<()>>;

    /// Stale when the file has changed, and also when it is absent.
    async fn delete(&self, name: &str, seen: &Version) -> Result<Conditional<()>>;

    /// Discards the parts of the uploads to a folder that were never committed, where they would
    /// otherwise be kept and paid for.
    async fn discard_unfinished(&self, _folder: &str, _now: Timestamp) -> Result<()> {
        Ok(())
    }
}

/// Tells one write of a name from another. Only the back end that made it knows its form.
///
/// On S3 a record's version follows its bytes, so a record that is changed and changed back has its
/// first version again. A swap therefore promises only that the record holds what was read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version(pub(crate) String);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) bytes: Vec<u8>,
    pub(crate) version: Version,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StagedFile {
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(crate) size: u64,
    pub(crate) labels: Labels,
    /// What the back end requires of a staged file and this one lacks, such as "being encrypted".
    pub(crate) lacks: Option<&'static str>,
    /// Whether the labels could be those of another file that starts with the same bytes. S3 takes
    /// them from the run that began an upload, and the run that ends it mends them in a second step.
    pub(crate) may_be_mislabelled: bool,
    pub(crate) stored: Option<Stored>,
}

/// Where the bytes of one version of a staged file lie, and never change. A release host in the same
/// place takes them from there, with no second upload.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored {
    File(PathBuf),
    Object(ObjectVersion),
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct Labels {
    pub(crate) content_type: String,
    pub(crate) metadata: BTreeMap<String, String>,
}

/// An upload that waits for its commit.
pub(crate) struct Sent {
    /// Of the bytes that were read, which the caller compares with those that it meant.
    pub(crate) measure: Measure,
    pub(crate) labels: Labels,
    pub(crate) pending: Pending,
}

pub(crate) enum Pending {
    /// The digests of its blocks, in order.
    Blocks(Vec<Sha256>),
    S3(Upload),
}

impl Sent {
    pub(crate) fn blocks(&self) -> &[Sha256] {
        match &self.pending {
            Pending::Blocks(blocks) => blocks,
            Pending::S3(_) => unreachable!("a store commits only what it has sent"),
        }
    }
}

const JSON: &str = "application/json";
