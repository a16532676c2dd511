//! Where a repository's signed channels are read from, and the order in which a client reads them.

use std::{fmt, sync::Arc};

use crate::{
    documents::{DocumentError, Repository},
    error::{Code, Context, Result, same},
    services::{GitHub, Mirror, Records, Retry, git::CHANNELS_BRANCH, store::CHANNELS_PREFIX},
    system::Sink,
    verify::{
        Keys,
        channels::{
            ChannelError, Freshness, Metadata, NextFile, Reading, Root, RootChain, SignedChannels,
            format::{MAX_ROOTS, ROOT_LIMIT, SMALL_LIMIT, TIMESTAMP, numbered},
        },
    },
};

/// How often a reader starts again because the channels changed while it read them.
const RESTARTS: usize = 5;

pub(crate) enum Origin {
    Store(Arc<dyn Records>, Repository),
    /// The branch of a repository whose records are git refs, through GitHub's API.
    GitHub(Arc<GitHub>, Retry, Repository),
    Mirror(Mirror),
}

/// The name in a store of the file that a mirror has at `path`. The targets lie apart from the
/// rest, so that listing the rest takes one request.
pub(super) fn record_name(repository: &Repository, path: &str) -> String {
    let folder = if path.starts_with("targets/") { "" } else { "metadata/" };
    format!("{CHANNELS_PREFIX}{}/{folder}{path}", repository.as_str().to_ascii_lowercase())
}

pub(crate) async fn are_signed(records: &dyn Records, repository: &Repository) -> Result<bool> {
    Ok(records.version(&record_name(repository, TIMESTAMP)).await?.is_some())
}

/// The repositories that have signed channels in a store.
pub(crate) async fn repositories(records: &dyn Records) -> Result<Vec<Repository>> {
    let (names, first_root) =
        (records.names(CHANNELS_PREFIX).await?, format!("/metadata/{}", numbered(1, "root")));
    let repository =
        |name: &String| name.strip_prefix(CHANNELS_PREFIX)?.strip_suffix(&first_root)?.parse().ok();
    Ok(names.iter().filter_map(repository).collect())
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store(_, repository) | Self::GitHub(.., repository) => repository.fmt(f),
            Self::Mirror(mirror) => write!(f, "the mirror {}", mirror.address),
        }
    }
}

impl Origin {
    /// Reads and verifies the newest channels, which must be no older than the `floor`. Nothing if
    /// there are none. Whether they have expired is for the caller to ask.
    pub(crate) async fn read(
        &self,
        keys: &Keys,
        floor: Option<&Metadata>,
    ) -> Result<Option<SignedChannels>> {
        let mut timestamp = self.text(TIMESTAMP, SMALL_LIMIT).await?;
        for restarts_left in (0..=RESTARTS).rev() {
            let Some(text) = timestamp.take() else { break };
            let error = match self.read_from(text.clone(), keys, floor).await {
                Err(error) if error.is_refusal() && restarts_left > 0 => error,
                read => return read.map(Some).about(self),
            };
            // A writer may have replaced a root, or removed a file, since the timestamp was read.
            timestamp = self.text(TIMESTAMP, SMALL_LIMIT).await?;
            if timestamp.as_ref() == Some(&text) {
                return Err(error).about(self);
            }
        }
        Ok(None)
    }

    /// The rest of the version that has this timestamp.
    pub(super) async fn read_from(
        &self,
        timestamp: String,
        keys: &Keys,
        floor: Option<&Metadata>,
    ) -> Result<SignedChannels> {
        let roots = self.roots_after(floor.map(|it| it.roots.clone()).unwrap_or_default()).await?;
        let chain = RootChain::follow(&roots, keys)??;
        if let Self::Store(_, repository) | Self::GitHub(.., repository) = self {
            same(
                "the repository of the signed channels",
                repository,
                &chain.newest.facts.repository,
            )?;
        }
        let (reading, snapshot, targets) = self.under(&chain.newest, &timestamp, floor).await?;
        reading.finish(
            Metadata { schema: Default::default(), roots, timestamp, snapshot, targets },
            chain,
        )
    }

    /// Checks a timestamp and its snapshot, and gives the text of that and of the targets.
    pub(super) async fn under(
        &self,
        root: &Root,
        timestamp: &str,
        floor: Option<&Metadata>,
    ) -> Result<(Reading, String, String)> {
        let mut reading = Reading::under(root);
        let (snapshot, targets) = match (reading.timestamp(timestamp, floor)?, floor) {
            (Freshness::Newer(file), _) => (self.require(file).await?, None),
            (Freshness::Same, floor) => {
                let Metadata { snapshot, targets, .. } =
                    floor.expect("it is the floor's timestamp");
                (snapshot.clone(), Some(targets.clone()))
            }
        };
        let file = reading.snapshot(&snapshot)?;
        let targets = match targets {
            Some(targets) => targets,
            None => self.require(file).await?,
        };
        Ok((reading, snapshot, targets))
    }

    /// Adds every later root to the `known` ones.
    pub(super) async fn roots_after(&self, mut known: Vec<String>) -> Result<Vec<String>> {
        while known.len() < MAX_ROOTS
            && let Some(text) =
                self.text(&numbered(known.len() as u64 + 1, "root"), ROOT_LIMIT).await?
        {
            known.push(text);
        }
        Ok(known)
    }

    async fn require(&self, NextFile { name, limit }: NextFile) -> Result<String> {
        match self.text(&name, limit).await {
            Err(error) if error.cause() == Code::DOCUMENT_TOO_LARGE => {
                Err(ChannelError::Longer { file: name, limit }.into())
            }
            text => Ok(text?.ok_or(ChannelError::Incomplete(name))?),
        }
    }

    pub(super) async fn text(&self, path: &str, limit: u64) -> Result<Option<String>> {
        let text = self.file(path, limit).await?.map(String::from_utf8).transpose();
        text.map_err(|_| DocumentError::NotText).about(path)
    }

    /// A file of the TUF repository, by its path in a mirror's copy of that.
    pub(crate) async fn file(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Store(records, repository) => {
                let name = &record_name(repository, path);
                // Every reading starts with the timestamp, and no other file changes.
                let read = if path == TIMESTAMP {
                    records.read(name, limit)
                } else {
                    records.read_along(name, limit)
                };
                Ok(read.await?.map(|record| record.bytes))
            }
            Self::GitHub(github, retry, repository) => {
                let name = record_name(repository, path);
                retry.run(|| github.file(repository, CHANNELS_BRANCH, &name, limit)).await
            }
            Self::Mirror(mirror) => {
                let sink = Sink::memory(limit);
                let is_there =
                    mirror.download(&format!("{}/{path}", Mirror::CHANNELS), &sink).await;
                Ok(is_there.about(path)?.then(|| sink.into_bytes()))
            }
        }
    }
}
