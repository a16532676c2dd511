//! Private staging: the two blobs through which a builder hands an index to its publication, and G6.

mod handoff;
mod upload;

use std::path::Path;

pub(crate) use handoff::{Handoff, Handoffs};
use serde::{Deserialize, Serialize};

use crate::{
    documents::{
        AssetName, Document, ETag, Measure, PublisherId, Sha256, StagedBlob, StagedPair,
        StoredClaim, Tag,
        claim::State,
        lex::{IndexId, LegacyClaim},
        sources,
    },
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Mismatch, Result, listed, same},
    fleet::ticket::Order,
    services::{Labels, StagedFile, Staging},
    system::Sink,
    transaction::{
        Transaction,
        staging::{DIGEST_LABEL, Stager, StagerError},
    },
    verify::reader::same_entries,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StagingError {
    #[error("nothing is staged under {}/", .0.staging_prefix())]
    Empty(IndexId),
    #[error("nobody has vouched for the bytes under {}/: there are no pins", .0.staging_prefix())]
    NoPins(IndexId),
    #[error("the publication of {} has begun (its claim is {state}), so staging must stay as it is", id.tag())]
    InUse { id: IndexId, state: String },
    #[error("{name} has not reached {tag}")]
    PointerBehind { tag: Tag, name: String },
    #[error("{0} is not one of the two blobs that the receipt names")]
    Foreign(String),
    #[error("{0} is not the version that the receipt names")]
    Replaced(String),
}

impl Diagnostic for StagingError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Empty(id) => Code::STAGING_EMPTY.hint(upload_command(&id.publisher)),
            Self::NoPins(_) => Code::PINS_MISSING.hint(
                "give the digests that `lexops stage upload` printed, as --index-sha256 and --vectors-sha256 \
                 or as EXPECTED_INDEX_SHA256 and EXPECTED_VECTORS_SHA256",
            ),
            Self::InUse { id, .. } => Code::STAGING_IN_USE
                .hint(format!("finish it with `lexops publish index`, or give it up with `lexops abandon --tag {}`", id.tag())),
            Self::PointerBehind { tag, .. } => Code::POINTER_BEHIND.hint(format!("lexops pointer advance {tag}")),
            Self::Foreign(_) => Code::STAGING_FOREIGN.hint("move or delete that blob, then run the same command again"),
            Self::Replaced(_) => Code::STAGING_CHANGED.hint("it was written after the release was sealed; look at it, and delete it by hand"),
        }
    }
}

pub(crate) fn upload_command(publisher: &PublisherId) -> String {
    format!("lexops stage upload --publisher {publisher} --db FILE --vectors FILE")
}

/// What a person vouches for. It never comes from staging itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pins {
    pub(crate) index: Pin,
    pub(crate) vectors: Pin,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    pub(crate) sha256: Sha256,
    pub(crate) size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) etag: Option<ETag>,
}

impl Pin {
    pub(crate) fn require(&self, found: &Measure) -> Result<(), Mismatch> {
        same("sha256", &self.sha256, &found.sha256)?;
        self.size.map_or(Ok(()), |size| same("size", &size, &found.size))
    }
}

/// The tickets for which a publisher has anything staged.
pub(crate) async fn staged_tickets(
    store: &dyn Staging,
    publisher: &PublisherId,
) -> Result<Vec<IndexId>> {
    let prefix = format!("staging/{publisher}/");
    let ticket =
        |blob: StagedFile| blob.name.strip_prefix(&prefix)?.split_once('/')?.0.parse().ok();
    let mut tickets: Vec<_> = store.list(&prefix).await?.into_iter().filter_map(ticket).collect();
    tickets.dedup();
    Ok(tickets.into_iter().map(|ticket| IndexId { publisher: publisher.clone(), ticket }).collect())
}

/// The staging area of one order.
pub(crate) struct StagingArea<'a> {
    pub(crate) store: &'a dyn Staging,
    pub(crate) transaction: &'a Transaction<'a>,
    pub(crate) order: &'a Order,
}

/// One of the two blobs, as it must be.
struct Slot<'a> {
    asset: AssetName,
    blob: String,
    labels: Labels,
    pin: &'a Pin,
}

impl StagingArea<'_> {
    fn slots<'p>(&self, pins: &'p Pins) -> [Slot<'p>; 2] {
        let Order { ticket, entry, .. } = self.order;
        let id = self.order.id();
        let slot = |asset: AssetName, content_type: &str, pin: &'p Pin| {
            let metadata = sources([
                ("articles_commit", Some(ticket.articles_commit.to_string())),
                ("articles_generation_sha256", Some(ticket.articles_generation_sha256.to_string())),
                ("build_code_commit", Some(ticket.build_code_commit.to_string())),
                ("collection", Some(entry.collection.to_string())),
                ("corpus_commit", Some(entry.corpus_commit.to_string())),
                ("queue_ticket_id", Some(ticket.ticket_id.to_string())),
                (DIGEST_LABEL, Some(pin.sha256.to_string())),
            ]);
            Slot {
                blob: id.staged(&asset),
                asset,
                labels: Labels { content_type: content_type.to_owned(), metadata },
                pin,
            }
        };
        let names = id.names();
        [
            slot(names.index, "application/vnd.sqlite3", &pins.index),
            slot(names.vectors, "application/octet-stream", &pins.vectors),
        ]
    }

    async fn list(&self) -> Result<Vec<StagedFile>> {
        self.store.list(&format!("{}/", self.order.id().staging_prefix())).await
    }

    /// The pins, or the reason why there are none to be had.
    pub(crate) async fn require_pins<'p>(&self, pins: Option<&'p Pins>) -> Result<&'p Pins> {
        match pins {
            Some(pins) => Ok(pins),
            None if self.list().await?.is_empty() => {
                Err(StagingError::Empty(self.order.id())).gate(Gate::Staging)
            }
            None => Err(StagingError::NoPins(self.order.id()).into()),
        }
    }

    /// Downloads the pair, and requires that it has the pins (G6). With a folder, it also keeps the bytes there under their asset names.
    pub(crate) async fn snapshot(&self, pins: &Pins, folder: Option<&Path>) -> Result<StagedPair> {
        let check = async {
            let slots = self.slots(pins);
            let blobs = self.inspect(&slots).await?;
            let read = async |at: usize| {
                let file = folder.map(|folder| folder.join(slots[at].asset.as_str()));
                self.read(&blobs[at], slots[at].pin, file.as_deref()).await
            };
            let (index, vectors) = futures::try_join!(read(0), read(1))?;
            if self.list().await? != blobs {
                return Err(StagerError::Changed(self.order.id().staging_prefix()).into());
            }
            Ok::<_, crate::Error>(StagedPair { index, vectors })
        };
        check.await.gate(Gate::Staging)
    }

    /// The pair as its labels give it, with no download.
    pub(crate) async fn describe(&self, pins: &Pins) -> Result<StagedPair> {
        let blobs = self.inspect(&self.slots(pins)).await.gate(Gate::Staging)?;
        let (index, vectors) =
            (receipted(&blobs[0], &pins.index), receipted(&blobs[1], &pins.vectors));
        Ok(StagedPair { index, vectors })
    }

    /// Copies one staged asset, for a run that takes over a sealed release.
    pub(crate) async fn copy(&self, asset: &AssetName, sealed: &Measure, to: &Path) -> Result<()> {
        let id = self.order.id();
        let blob = self.store.head(&id.staged(asset)).await?;
        let blob = blob.ok_or(StagingError::Empty(id)).gate(Gate::Staging)?;
        let pin = Pin { sha256: sealed.sha256, size: Some(sealed.size), etag: None };
        self.read(&blob, &pin, Some(to)).await.map(drop).gate(Gate::Staging)
    }

    /// Requires exactly the two blobs.
    async fn inventory(&self, slots: &[Slot<'_>; 2]) -> Result<Vec<StagedFile>> {
        let blobs = self.list().await?;
        let id = self.order.id();
        if blobs.is_empty() {
            return Err(StagingError::Empty(id).into());
        }
        let prefix = format!("{}/", id.staging_prefix());
        let found = listed(blobs.iter().map(|blob| blob.name.trim_start_matches(&prefix)));
        let hint = if blobs.len() < 2 {
            upload_command(&id.publisher)
        } else {
            "delete the blobs that do not belong there".to_owned()
        };
        same(
            format_args!("the inventory of {prefix}"),
            &listed(slots.iter().map(|slot| &slot.asset)),
            &found,
        )
        .or_hint(hint)?;
        Ok(blobs)
    }

    /// All of G6 that needs no download.
    async fn inspect(&self, slots: &[Slot<'_>; 2]) -> Result<Vec<StagedFile>> {
        let blobs = self.inventory(slots).await?;
        for (Slot { labels, pin, .. }, blob) in slots.iter().zip(&blobs) {
            self.transaction.destination.limits().check_size(&blob.name, blob.size)?;
            let properties = || {
                // Wrong pins are likelier than a wrong label, and need different advice.
                if let Some(labelled) = blob.labels.metadata.get(DIGEST_LABEL) {
                    same("sha256", &pin.sha256.to_string(), labelled)?;
                }
                same("size", &pin.size.unwrap_or(blob.size), &blob.size)?;
                let etag = ETag::of(&blob.version.0);
                same("etag", pin.etag.as_ref().unwrap_or(&etag), &etag)?;
                blob.lacks.map_or(Ok(()), |property| Err(Mismatch::new(property, true, false)))
            };
            properties().about(&blob.name).or_hint(WRONG_BYTES)?;
            same_entries("metadata", &labels.metadata, &blob.labels.metadata)
                .and(
                    same("content type", &labels.content_type, &blob.labels.content_type)
                        .map_err(Into::into),
                )
                .about(&blob.name)
                .or_hint(format!(
                    "`lexops stage repair --publisher {}` mends this with no new upload",
                    self.order.entry.collection
                ))?;
        }
        Ok(blobs)
    }

    async fn read(&self, blob: &StagedFile, pin: &Pin, to: Option<&Path>) -> Result<StagedBlob> {
        let found = self.stager().read(blob, to.map_or(Ok(Sink::discard()), Sink::file)?).await?;
        pin.require(&found).about(&blob.name).or_hint(WRONG_BYTES).map(|()| receipted(blob, pin))
    }

    /// Refuses a change to staging while a publication in any other state depends on it.
    async fn require_claim_in(&self, harmless: &[State]) -> Result<()> {
        let id = self.order.id();
        let Some(blob) =
            self.transaction.records.read(&id.claim_name(), StoredClaim::LIMIT).await?
        else {
            return Ok(());
        };
        let state = match StoredClaim::parse(&blob.bytes).about(id.claim_name())? {
            StoredClaim::Current(claim) if harmless.contains(&claim.state) => return Ok(()),
            StoredClaim::Current(claim) => format!("`{}`", claim.state),
            StoredClaim::Legacy(LegacyClaim { run_id }) => {
                format!("held by run {run_id:.40} of the former scripts")
            }
        };
        Err(StagingError::InUse { id, state }.into())
    }

    fn stager(&self) -> Stager<'_> {
        let id = self.order.id();
        let job = self.transaction.effects.job(format!("stage/{}/{}", id.publisher, id.ticket));
        Stager::new(self.store, self.transaction, job)
    }
}

/// A staged file as a receipt names it.
fn receipted(StagedFile { name, version, size, .. }: &StagedFile, pin: &Pin) -> StagedBlob {
    StagedBlob { name: name.clone(), etag: ETag::of(&version.0), sha256: pin.sha256, size: *size }
}

const WRONG_BYTES: &str =
    "check the pins; if they are right, stage the files again with `lexops stage upload --replace`";
