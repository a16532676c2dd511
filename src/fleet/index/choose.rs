//! Which ticket and which bytes a command means. Where several could be meant, it never guesses.

use super::{
    Indexes,
    staging::{self, Pin, Pins, StagingError},
};
use crate::{
    documents::{Commit, ETag, PublisherId, Sha256, lex::IndexId},
    error::{Context, Gate, Result, listed, same},
    fleet::{
        FleetError,
        ticket::{Order, Selector},
    },
    transaction::CurrentPointer,
};

/// What the flags and the workflow's variables say. Each array is the index, then the vectors.
#[derive(Clone)]
pub(crate) struct PinRequest {
    pub(crate) publisher: PublisherId,
    pub(crate) selector: Option<Selector>,
    pub(crate) digests: [Option<Sha256>; 2],
    pub(crate) sizes: [Option<u64>; 2],
    pub(crate) etags: [Option<ETag>; 2],
    pub(crate) staging_prefix: Option<String>,
}

impl Indexes<'_> {
    /// Finds the ticket (G3), and the pins: those of the request, or else those of this machine's last upload.
    pub(crate) async fn pinned_order(&self, request: &PinRequest) -> Result<(Order, Option<Pins>)> {
        self.fleet.publisher(&request.publisher)?;
        let handoffs = match request.digests {
            [Some(_), Some(_)] if request.selector.is_some() => Vec::new(),
            _ => self.handoffs.read(&request.publisher)?,
        };
        let latest =
            handoffs.first().map(|handoff| Selector::QueueCommit(handoff.queue_commit.clone()));
        let selector = request.selector.clone().or(latest).unwrap_or(Selector::Newest);
        let order = self.fleet.order(&request.publisher, &selector).await?;
        if let Some(given) = &request.staging_prefix {
            same(
                "the staging prefix",
                order.id().staging_prefix().as_str(),
                given.trim_end_matches('/'),
            )
            .gate(Gate::Staging)?;
        }

        let handed = handoffs
            .into_iter()
            .find(|handoff| handoff.ticket_id == order.ticket.ticket_id)
            .map(|handoff| handoff.pins);
        let handed =
            handed.map_or([None; 2], |pins| [Some(pins.index.sha256), Some(pins.vectors.sha256)]);
        let pin = |at: usize| {
            Some(Pin {
                sha256: request.digests[at].or(handed[at])?,
                size: request.sizes[at],
                etag: request.etags[at].clone(),
            })
        };
        match (pin(0), pin(1)) {
            (Some(index), Some(vectors)) => Ok((order, Some(Pins { index, vectors }))),
            (None, None) => Ok((order, None)),
            _ => Err(StagingError::NoPins(order.id()).into()),
        }
    }

    /// The one release whose staging is left to clean, or else the current one.
    pub(crate) async fn cleanup_candidate(
        &self,
        publisher: &PublisherId,
        queue_commit: Option<Commit>,
    ) -> Result<IndexId> {
        if let Some(commit) = queue_commit {
            return Ok(self.fleet.order(publisher, &Selector::QueueCommit(commit)).await?.id());
        }
        let repository = &self.fleet.publisher(publisher)?.corpus_repo;
        let staged = staging::staged_tickets(&*self.store, publisher).await?;
        let mut public = Vec::new();
        for id in &staged {
            if self.transaction.destination.find(repository, &id.tag()).await?.is_some() {
                public.push(id.clone());
            }
        }
        match if public.is_empty() { &staged[..] } else { &public[..] } {
            [only] => Ok(only.clone()),
            [] => match self.current(publisher).await? {
                Some(id) => Ok(id),
                None => Ok(self.fleet.order(publisher, &Selector::Newest).await?.id()),
            },
            several => {
                let candidates = listed(several.iter().map(IndexId::tag));
                Err(FleetError::Ambiguous { what: "several releases are staged", candidates }
                    .into())
            }
        }
    }

    async fn current(&self, publisher: &PublisherId) -> Result<Option<IndexId>> {
        let pointer = CurrentPointer::read(&*self.transaction.records, &publisher.channel())
            .await?
            .and_then(|current| current.parse().ok());
        Ok(pointer.and_then(|pointer| IndexId::from_tag(pointer.release()?.1.as_str())))
    }
}
