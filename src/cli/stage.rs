//! `stage`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::{
    Output, Session,
    args::{PinArgs, WhichTicket},
};
use crate::{documents::StagedPair, error::Result, publish::index::Staged, ticket::Order};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Check an index against its ticket and upload it; a cut upload resumes
    Upload {
        #[command(flatten)]
        which: WhichTicket,
        /// The index. Its stamp selects the ticket, unless one is named
        #[arg(long, value_name = "FILE")]
        db: PathBuf,
        /// Its vectors
        #[arg(long, value_name = "FILE")]
        vectors: PathBuf,
        /// Overwrite other staged bytes, provided that no publication has begun
        #[arg(long)]
        replace: bool,
    },
    /// Read the staged bytes back and compare them with the pins (gate G6)
    Verify(PinArgs),
    /// Mend the staged blobs' metadata and content type, with no new upload
    Repair(PinArgs),
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let indexes = session.project()?.indexes()?;
        match self {
            Self::Upload { which, db, vectors, replace } => {
                let (publisher, selector) = which.resolve()?;
                let Staged { order, pair, is_published } =
                    indexes.stage(&publisher, selector, [&db, &vectors], replace).await?;
                if is_published {
                    let headline = format!(
                        "These bytes are published already, as {}; nothing was uploaded.",
                        order.id().tag()
                    );
                    return Ok(describe(&order, &pair, &headline).with("published", true));
                }
                Ok(describe(
                    &order,
                    &pair,
                    &format!("Staged ticket {:.12} for {publisher}", order.ticket.ticket_id),
                )
                .with("published", false)
                .line(format_args!(
                    "Next, on this machine: lexops publish index --publisher {publisher}"
                ))
                .line("Elsewhere, set these variables first:")
                .lines(
                    variables(&order, &pair)
                        .into_iter()
                        .map(|(name, value)| format!("  {name}={value}")),
                ))
            }
            Self::Verify(pins) => {
                let (order, pins) = indexes.pinned_order(&pins.resolve()?).await?;
                let staging = indexes.staging(&order);
                let pair =
                    staging.snapshot(staging.require_pins(pins.as_ref()).await?, None).await?;
                Ok(describe(&order, &pair, "Staging is exact, and holds the pinned bytes"))
            }
            Self::Repair(pins) => {
                let (order, pins) = indexes.pinned_order(&pins.resolve()?).await?;
                let staging = indexes.staging(&order);
                let repaired = staging.repair(staging.require_pins(pins.as_ref()).await?).await?;
                Ok(Output::new(json!({ "repaired": repaired }))
                    .lines(repaired.iter().map(|name| format!("Repaired {name}")))
                    .line(if repaired.is_empty() {
                        "Nothing needed repair."
                    } else {
                        "Their ETags have changed."
                    }))
            }
        }
    }
}

fn describe(order: &Order, pair: &StagedPair, headline: &str) -> Output {
    let id = order.id();
    let blob = |blob: &crate::documents::StagedBlob| {
        format!("{} bytes, sha256 {}", blob.size, blob.sha256)
    };
    Output::new(json!({
        "publisher": id.publisher,
        "ticket_id": id.ticket,
        "tag": id.tag(),
        "queue_commit": order.queue_commit,
        "staging_prefix": id.staging_prefix(),
        "index": pair.index,
        "vectors": pair.vectors,
    }))
    .line(headline)
    .fact("index", blob(&pair.index))
    .fact("vectors", blob(&pair.vectors))
}

/// All that a publication on another machine needs.
fn variables(order: &Order, pair: &StagedPair) -> [(&'static str, String); 4] {
    [
        ("PUBLISHER", order.entry.collection.to_string()),
        ("QUEUE_COMMIT", order.queue_commit.to_string()),
        ("EXPECTED_INDEX_SHA256", pair.index.sha256.to_string()),
        ("EXPECTED_VECTORS_SHA256", pair.vectors.sha256.to_string()),
    ]
}
