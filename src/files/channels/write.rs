//! Reading the channels in order to change them, and storing their next version.
//!
//! The numbered files are only ever created, and mean nothing until the timestamp names them. So a
//! run that is killed, or that loses the swap, leaves at most some files that a later one removes.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Serialize;

use super::{
    Maintainer, MaintainerError, NewRoot, Origin,
    earlier::{Found, Overruled},
    origin::record_name,
};
use crate::{
    documents::{Channels, Repository, Sha256, Tag, Time},
    effects::{Effect, Made},
    error::{Code, Context, Error, Gate, Result},
    services::{
        Conditional, Records, Version,
        store::{Batch, Write},
    },
    transaction::{CheckedKey, TransactionError},
    verify::channels::{
        Metadata, Root, RootChain, SignedChannels,
        format::{self, SMALL_LIMIT, TIMESTAMP, Unsigned, numbered},
    },
};

/// What a run has read of the channels, and is editing.
pub(super) struct State {
    /// Of the timestamp. Nothing before the first.
    pub(super) seen: Option<Version>,
    pub(super) roots: Vec<String>,
    /// Nothing before the channels are first signed, and in a repair.
    pub(super) signed: Option<SignedChannels>,
    pub(super) channels: Channels,
    /// The manifests that are still to be stored.
    pub(super) manifests: BTreeMap<Tag, Vec<u8>>,
}

impl State {
    /// Lists a release, and says whether it is new.
    pub(super) fn list(&mut self, Found { tag, listed, manifest, .. }: Found) -> Result<bool> {
        match self.channels.releases.get(&tag) {
            Some(known) if known.manifest == listed.manifest => return Ok(false),
            Some(_) => return Err(MaintainerError::TagListed(tag).into()),
            None => {}
        }
        self.channels.releases.insert(tag.clone(), listed);
        self.manifests.insert(tag, manifest);
        Ok(true)
    }

    pub(super) fn newest_root(&self) -> Result<Option<Root>> {
        self.roots.last().map(|text| Root::parse(self.roots.len() as u64, text)).transpose()
    }
}

/// Ends a loop of attempts that fail while nobody else succeeds.
#[derive(Default)]
pub(super) struct Contention(Option<Version>, u32);

impl Contention {
    /// Each run that races for a number can cost the others one attempt.
    const PATIENCE: u32 = 64;

    pub(super) fn note(&mut self, state: &State) -> Result<()> {
        self.1 = if self.0 == state.seen { self.1 + 1 } else { 0 };
        self.0.clone_from(&state.seen);
        match self.1 > Self::PATIENCE {
            true => Err(MaintainerError::Contended(state.channels.repository.clone()).into()),
            false => Ok(()),
        }
    }
}

impl Maintainer<'_> {
    pub(super) fn origin(&self) -> Origin {
        Origin::Store(self.transaction.records.clone(), self.repository.clone())
    }

    /// The timestamp's version and text. One that is too large has no text.
    pub(super) async fn timestamp(&self) -> Result<Option<(Version, String)>> {
        let (records, name) = (&self.transaction.records, record_name(&self.repository, TIMESTAMP));
        match records.read(&name, SMALL_LIMIT).await {
            Err(error) if error.is_refusal() => {
                Ok(records.version(&name).await?.map(|it| (it, String::new())))
            }
            read => {
                Ok(read?.map(|it| (it.version, String::from_utf8_lossy(&it.bytes).into_owned())))
            }
        }
    }

    /// Reads the channels as a reader would, or takes in what preceded them (G5). `ours` is the
    /// release that this run is about.
    pub(super) async fn state(&self, ours: Option<&Tag>) -> Result<State> {
        let mut timestamp = self.timestamp().await?;
        loop {
            let error = match self.state_at(timestamp.clone(), ours).await {
                Err(error) if error.is_refusal() => error,
                state => return state.gate(Gate::Lineage),
            };
            // What looks wrong may be only another run's change, made while this one read.
            if std::mem::replace(&mut timestamp, self.timestamp().await?) == timestamp {
                return Err(with_maintainers_hint(error)).gate(Gate::Lineage);
            }
        }
    }

    async fn state_at(
        &self,
        timestamp: Option<(Version, String)>,
        ours: Option<&Tag>,
    ) -> Result<State> {
        let Some((seen, text)) = timestamp else {
            let roots = self.origin().roots_after(Vec::new()).await?;
            let take_in = || self.take_in(ours, Overruled::One(self.replace_pointer));
            let (channels, manifests) = self.earlier.get_or_try_init(take_in).await?.clone();
            return Ok(State { seen: None, roots, signed: None, channels, manifests });
        };
        let signed = self.origin().read_from(text, &self.keys, None).await?;
        let (roots, channels) = (signed.metadata.roots.clone(), signed.channels.clone());
        Ok(State {
            seen: Some(seen),
            roots,
            signed: Some(signed),
            channels,
            manifests: BTreeMap::new(),
        })
    }

    /// The fingerprint of the configured key, which must be neither revoked nor retired.
    pub(super) fn own_fingerprint(&self) -> Result<Sha256> {
        let key = self.keys.public_key(&self.signing.key_id).map_err(|error| match error.cause() {
            Code::KEY_RETIRED => {
                error.with_hint("get the current lexops.toml, or finish `lexops key rotate`")
            }
            _ => error,
        });
        Ok(key.gate(Gate::Key)?.fingerprint())
    }

    /// Requires that the configured key is the one that signs the channels.
    pub(super) fn require_own(&self, state: &State) -> Result<()> {
        let (ours, fingerprint) = (&self.signing.key_id, self.own_fingerprint()?);
        let error = match state.newest_root()? {
            Some(root) if root.fingerprint != fingerprint => {
                let (repository, theirs) = (self.repository.clone(), root.content.facts.key_id);
                MaintainerError::OtherKey { repository, theirs, ours: ours.clone() }
            }
            _ => return Ok(()),
        };
        Err(error).gate(Gate::Key)
    }

    /// Signs `state` as the next version, and stores it. Nothing if another run came first.
    ///
    /// In a `handover`, the newest root has another key, which signs too unless it is lost.
    pub(super) async fn write(
        &self,
        state: &State,
        handover: Option<Option<&CheckedKey<'_>>>,
        new_root: &NewRoot,
    ) -> Result<Option<SignedChannels>> {
        if handover.is_none() {
            self.require_own(state)?;
        }
        let key = self.signing.check(&self.keys).await?;
        let signers = Vec::from_iter(handover.flatten().into_iter().chain([&key]));
        let mut stored = self.stored().await?;
        stored.retain(|(_, role)| role == "targets" || role == "snapshot");
        let current = state.signed.as_ref().map_or(0, |signed| signed.version);
        // A run that lost, or is still racing, may have taken some numbers.
        let version = 1 + stored.last().map_or(0, |(number, _)| *number).max(current);

        let root = match (new_root, self.next_root(state, new_root)?) {
            (NewRoot::Signed(text), _) => Some(text.clone()).filter(|it| !state.roots.contains(it)),
            (_, Some(unsigned)) => Some(sign(unsigned, &signers).await?),
            (_, None) => None,
        };
        let expires = Time::floor(self.transaction.retry.clock.after(self.life));
        let targets = sign(Unsigned::targets(version, expires, &state.channels), &signers).await?;
        let snapshot =
            sign(Unsigned::naming("snapshot", version, expires, ("targets", &targets)), &signers)
                .await?;
        let timestamp = sign(
            Unsigned::naming("timestamp", version, expires, ("snapshot", &snapshot)),
            &signers,
        )
        .await?;
        let roots = Vec::from_iter(state.roots.iter().chain(&root).cloned());
        // Nothing is stored that a reader would refuse.
        let chain = RootChain::follow(&roots, &self.keys)??;
        let next = Metadata { schema: Default::default(), roots, timestamp, snapshot, targets }
            .open(chain)?;

        let mut batch = batch(state, &next, signers.len() > 1);
        let obsolete =
            stored.iter().filter(|(number, _)| number + format::VERSIONS_KEPT <= current);
        batch.obsolete = obsolete
            .map(|(number, role)| record_name(&self.repository, &numbered(*number, role)))
            .collect();
        Ok(self.swap(batch, ("version", version), &next.metadata.timestamp).await?.then_some(next))
    }

    /// Stores a batch that ends with this `text`, which is a version or a root with this number.
    /// False if another run came first.
    pub(super) async fn swap(
        &self,
        batch: Batch,
        (what, number): (&'static str, u64),
        text: &str,
    ) -> Result<bool> {
        let records = &*self.transaction.records;
        let input = SwapInput {
            store: records.location(),
            repository: self.repository.clone(),
            version: number,
            timestamp: Sha256::of(text.as_bytes()),
        };
        let job = self.transaction.effects.job(format!("channels/{}", self.repository));
        match job.ensure("swap", &Swap { records, batch, what }, &input).await {
            Err(error) if error.cause() == Code::POINTER_SWAP_LOST => Ok(false),
            swapped => swapped.map(|_| true),
        }
    }

    /// The number and the role of each numbered file in the store, in order.
    pub(super) async fn stored(&self) -> Result<Vec<(u64, String)>> {
        let folder = record_name(&self.repository, "");
        let names = self.transaction.records.names(&folder).await?;
        let files =
            names.iter().filter_map(|name| format::parse_numbered(name.strip_prefix(&folder)?));
        let mut files = Vec::from_iter(files.map(|(number, role)| (number, role.to_owned())));
        files.sort();
        Ok(files)
    }
}

async fn sign(unsigned: Unsigned, keys: &[&CheckedKey<'_>]) -> Result<String> {
    let (bytes, mut signatures) = (unsigned.canonical(), Vec::new());
    for key in keys {
        signatures.push((key.public_key(), key.sign("the channels", &bytes).await?));
    }
    Ok(unsigned.signed_by(&signatures))
}

/// The writes that take the store from `state` to `next`. After each of them, a reader finds
/// channels that verify.
fn batch(state: &State, next: &SignedChannels, is_signed_by_both: bool) -> Batch {
    let (Channels { repository, releases, .. }, metadata) = (&next.channels, &next.metadata);
    let write = |path: &str, seen: Option<&Version>, bytes: &[u8]| Write {
        name: record_name(repository, path),
        seen: seen.cloned(),
        bytes: bytes.to_vec().into(),
    };
    let mut targets = format::pointer_files(&next.channels);
    let stored =
        state.signed.as_ref().map(|it| format::pointer_files(&it.channels)).unwrap_or_default();
    targets.retain(|path, _| !stored.contains_key(path));
    targets.extend(state.manifests.iter().map(|(tag, bytes)| {
        (
            format::target_path(&format::manifest_target(tag), releases[tag].manifest.sha256),
            bytes.clone(),
        )
    }));

    let mut writes = Vec::from_iter(targets.iter().map(|(path, bytes)| write(path, None, bytes)));
    writes.extend([
        write(&numbered(next.version, "targets"), None, metadata.targets.as_bytes()),
        write(&numbered(next.version, "snapshot"), None, metadata.snapshot.as_bytes()),
        write(TIMESTAMP, state.seen.as_ref(), metadata.timestamp.as_bytes()),
    ]);
    if let Some(root) = metadata.roots.get(state.roots.len()) {
        // A root follows the targets that its key has signed. If the old key has signed the
        // timestamp too, it follows that.
        let at = writes.len() - usize::from(!is_signed_by_both);
        writes.insert(
            at,
            write(&numbered(metadata.roots.len() as u64, "root"), None, root.as_bytes()),
        );
    }
    Batch { writes, obsolete: Vec::new() }
}

/// A reader is told to go elsewhere. The maintainers have nowhere else to go.
pub(crate) fn with_maintainers_hint(error: Error) -> Error {
    error.clone().with_hint(match error.cause() {
        Code::KEY_REVOKED | Code::KEY_RETIRED => {
            "hand the channels over to a new key: `lexops key rotate`, or after that, `lexops channel renew --old-key KEY`"
        }
        Code::SIGNERS_TOO_FEW => {
            "finish any `lexops key` command that waits, or get the current trust roots; if no maintainer made that root, see `lexops channel renew --rebuild`"
        }
        Code::KEY_UNTRUSTED => "get the current trust roots; if no maintainer has that key, see `lexops channel renew --rebuild`",
        Code::CHANNELS_INVALID | Code::DOCUMENT_INVALID | Code::DOCUMENT_TOO_LARGE | Code::MISMATCH => {
            "find out who has written to the store; `lexops channel renew --rebuild` then signs the channels anew"
        }
        _ => return error,
    })
}

struct Swap<'a> {
    records: &'a dyn Records,
    batch: Batch,
    what: &'static str,
}

#[derive(Serialize)]
struct SwapInput {
    store: String,
    repository: Repository,
    version: u64,
    timestamp: Sha256,
}

#[async_trait]
impl Effect for Swap<'_> {
    const ID: &'static str = "channels.swap.v1";
    type Input = SwapInput;
    type Receipt = Made;

    // A batch can be repeated, and only it can tell whether all of its writes are there.
    async fn lookup(&self, _: &SwapInput) -> Result<Option<Made>> {
        Ok(None)
    }

    async fn perform(&self, _: &SwapInput) -> Result<Made> {
        match self.records.apply(&self.batch).await? {
            Conditional::Done(()) => Ok(Made {}),
            Conditional::Stale => Err(TransactionError::SwapLost.into()),
        }
    }

    fn describe(&self, input: &SwapInput) -> String {
        format!("signed the channels ({} {})", self.what, input.version)
    }
}
