//! Signed channels: the TUF repository that holds a repository's [`Channels`].
//!
//! `sigstore-tuf` makes every check that TUF asks of a client. lexops adds where trust starts
//! (`roots.rs`), and what the files hold (`root_content.rs`, `format.rs`).
//! Nothing here reads a clock unless it is given one.

mod error;
pub(crate) mod format;
mod root_content;
mod roots;

pub(crate) use error::ChannelError;
use format::{TIMESTAMP, numbered};
use jiff::Timestamp;
pub(crate) use root_content::RootContent;
#[cfg(any(test, fuzzing))]
pub(crate) use root_content::RootFacts;
pub(crate) use roots::{Root, RootChain};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sigstore_tuf::{MetaFile, Role, TrustedMetadataSet};

use super::Keys;
use crate::{
    documents::{Channels, Document, DocumentError, Repository, Tag, Time, constant},
    error::{Context, Result, same},
};

/// Expiry is checked apart, by [`SignedChannels::require_fresh`].
const NO_CLOCK: Timestamp = Timestamp::MIN;

constant!(pub(crate) MetadataSchema = "lexops-channel-metadata/1");

/// The text of one version of the channels. A reader keeps the newest that it has verified as its
/// floor, and refuses anything older.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Metadata {
    pub(crate) schema: MetadataSchema,
    /// Every root, from the first.
    pub(crate) roots: Vec<String>,
    pub(crate) timestamp: String,
    pub(crate) snapshot: String,
    pub(crate) targets: String,
}

impl Document for Metadata {
    const NAME: &str = "copy of the signed channels";
    const SCHEMAS: &[&str] = &["lexops-channel-metadata/1"];
    const LIMIT: u64 = 2 * format::TARGETS_LIMIT;
}

/// One version of the channels, which trusted keys have signed.
pub(crate) struct SignedChannels {
    pub(crate) metadata: Metadata,
    pub(crate) chain: RootChain,
    pub(crate) channels: Channels,
    pub(crate) version: u64,
    pub(crate) expires: Time,
    set: TrustedMetadataSet,
}

/// The checks of one version under one root, a file at a time. Each file says which is next.
pub(crate) struct Reading(TrustedMetadataSet);

/// A file that a verified one names.
pub(crate) struct NextFile {
    pub(crate) name: String,
    pub(crate) limit: u64,
}

/// How a timestamp stands to the reader's floor.
pub(crate) enum Freshness {
    Same,
    Newer(NextFile),
}

impl Reading {
    pub(crate) fn under(root: &Root) -> Self {
        Self(root.set.clone())
    }

    /// A floor that an earlier key signed counts for nothing, as TUF prescribes. Otherwise whoever
    /// stole that key could have set it out of reach.
    pub(crate) fn timestamp(&mut self, text: &str, floor: Option<&Metadata>) -> Result<Freshness> {
        let floor =
            floor.filter(|it| self.0.update_timestamp(it.timestamp.as_bytes(), NO_CLOCK).is_ok());
        match self.0.update_timestamp(text.as_bytes(), NO_CLOCK) {
            Err(sigstore_tuf::Error::EqualVersion { version, .. }) => {
                // Anyone can change the rest of the text, such as its spacing.
                let signed = |text: &str| {
                    serde_json::from_str(text).ok().map(|mut it: Value| it["signed"].take())
                };
                let is_same = floor.is_some_and(|floor| signed(&floor.timestamp) == signed(text));
                Ok(is_same.then_some(Freshness::Same).ok_or(ChannelError::Twin(version))?)
            }
            Err(sigstore_tuf::Error::Rollback { trusted, new, .. }) => {
                Err(ChannelError::Older { seen: trusted, found: new }.into())
            }
            checked => {
                checked.map_err(ChannelError::in_file(TIMESTAMP))?;
                let named = self.0.timestamp().and_then(|it| it.snapshot_meta());
                next_file("snapshot", named, format::SMALL_LIMIT).map(Freshness::Newer)
            }
        }
    }

    pub(crate) fn snapshot(&mut self, text: &str) -> Result<NextFile> {
        self.0
            .update_snapshot(text.as_bytes(), NO_CLOCK)
            .map_err(ChannelError::in_file("the snapshot"))?;
        let named = self.0.snapshot().and_then(|it| it.meta.get("targets.json"));
        next_file("targets", named, format::TARGETS_LIMIT)
    }

    pub(crate) fn targets(&mut self, text: &str, root: &Root) -> Result<Channels> {
        let targets = self.0.update_targets(text.as_bytes(), NO_CLOCK);
        let channels =
            format::read_targets(targets.map_err(ChannelError::in_file("the targets"))?)?;
        same(
            "the repository of the signed channels",
            &root.facts.repository,
            &channels.repository,
        )?;
        Ok(channels)
    }

    /// Checks the last file, which is the targets of `metadata`.
    pub(crate) fn finish(mut self, metadata: Metadata, chain: RootChain) -> Result<SignedChannels> {
        let channels = self.targets(&metadata.targets, &chain.newest)?;
        let timestamp = self.0.timestamp().expect("the targets were checked after it");
        let (version, expires) = (timestamp.version, Time::floor(timestamp.expires));
        Ok(SignedChannels { metadata, chain, channels, version, expires, set: self.0 })
    }
}

fn next_file(role: &str, named: Option<&MetaFile>, limit: u64) -> Result<NextFile> {
    let named = named.ok_or_else(|| ChannelError::Unnamed(role.to_owned()))?;
    let name = numbered(named.version, role);
    match named.length {
        Some(length) if length > limit => Err(DocumentError::TooLarge { limit }).about(name),
        length => Ok(NextFile { name, limit: length.unwrap_or(limit) }),
    }
}

impl Metadata {
    /// Whose channels they say that they are, whoever has signed them.
    pub(crate) fn repository(&self) -> Result<Repository> {
        let first = self.roots.first().ok_or(ChannelError::Incomplete(numbered(1, "root")))?;
        Ok(Root::parse(1, first)?.content.facts.repository)
    }

    pub(crate) fn open(self, chain: RootChain) -> Result<SignedChannels> {
        let mut reading = Reading::under(&chain.newest);
        reading.timestamp(&self.timestamp, None)?;
        reading.snapshot(&self.snapshot)?;
        reading.finish(self, chain)
    }

    /// The roots of a floor. Nothing if `keys` do not lead to them: the reader has pinned other keys
    /// since, and starts afresh.
    pub(crate) fn trusted_chain(&self, keys: &Keys) -> Result<Option<RootChain>> {
        Ok(RootChain::follow(&self.roots, keys)?.ok())
    }
}

impl SignedChannels {
    pub(crate) fn require_fresh(&self, now: Timestamp) -> Result<()> {
        let set = &self.set;
        let checked = set.check_root_expired(now).and(set.check_timestamp_expired(now));
        let has_targets = set.targets_role("targets").is_some_and(|it| !it.is_expired(now));
        match checked.and(set.check_snapshot_expired(now)).is_ok() && has_targets {
            true => Ok(()),
            false => Err(ChannelError::Expired { at: self.expires, now: Time::floor(now) }.into()),
        }
    }

    /// Requires that these channels hold all that the `floor` did. They may not, although their
    /// version is higher, if the maintainers' store was put back and then written to.
    pub(crate) fn require_successor_of(&self, floor: &Self) -> Result<()> {
        let is_same_key = self.chain.newest.fingerprint == floor.chain.newest.fingerprint;
        match self.channels.loss_since(&floor.channels).filter(|_| is_same_key) {
            Some(lost) => Err(ChannelError::Forgotten(lost).into()),
            None => Ok(()),
        }
    }

    /// Whether these channels change the keys, or withdraw anything, beyond what the `floor` does.
    pub(crate) fn takes_back_more_than(&self, floor: Option<&Self>) -> bool {
        let is_withdrawn = |by: &Self, tag: &Tag| by.channels.withdrawal(tag).is_some();
        let is_news =
            |tag| is_withdrawn(self, tag) && !floor.is_some_and(|it| is_withdrawn(it, tag));
        let has_new_root = match floor {
            Some(floor) => self.metadata.roots.len() > floor.metadata.roots.len(),
            None => self.metadata.roots.len() > 1 || !self.chain.revoked.is_empty(),
        };
        has_new_root || self.channels.releases.keys().any(is_news)
    }
}
