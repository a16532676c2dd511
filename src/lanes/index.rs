//! The ready-made lane for tickets: check out, build, stage, and start the publication.

use serde::Serialize;

use super::{
    LaneError,
    intake::{backlog, keep_due},
};
use crate::{
    documents::{PublisherId, Sha256, Tag},
    error::{Context, Result},
    publish::index::{Indexes, naming_commands},
    services::github::GitHub,
    ticket::Selector,
};

#[derive(Serialize)]
pub(crate) struct Built {
    pub(crate) publisher: PublisherId,
    pub(crate) tag: Tag,
    /// False when releases are embedded, and so have no workflow.
    pub(crate) dispatched: bool,
    pub(crate) run_url: Option<String>,
}

/// For each publisher whose newest waiting ticket this is; with none named, for all that wait.
/// What an earlier run has staged is not built again.
pub(crate) async fn build_index(
    indexes: &Indexes<'_>,
    github: Option<&GitHub>,
    ticket: Option<Sha256>,
) -> Result<Vec<Built>> {
    let (fleet, transaction) = (indexes.fleet, &indexes.transaction);
    let mut backlog = backlog(fleet, transaction.host, &*transaction.retry.reporter).await?;
    if let Some(ticket) = ticket {
        // With nothing to build, it must have been published or overtaken.
        let mut own = backlog.iter().filter(|listed| listed.id.ticket == ticket).peekable();
        own.peek().ok_or(LaneError::NoTicket(ticket))?;
        own.filter_map(|listed| listed.problem.clone()).next().map_or(Ok(()), Err)?;
    }
    keep_due(&mut backlog);
    backlog.retain(|listed| ticket.is_none_or(|id| listed.id.ticket == id));
    let mut built = Vec::new();
    for listed in backlog {
        let publisher = listed.id.publisher.clone();
        let order =
            fleet.order(&publisher, &Selector::QueueCommit(listed.queued.queue_commit)).await?;
        let advise = |error| naming_commands(error, &order);
        let staged = indexes.build(order.clone()).await.map_err(advise).about(&publisher)?;
        let run = match github.filter(|_| !staged.is_published) {
            Some(github) => Some(
                indexes
                    .dispatch(github, &staged, &indexes.workflow_call(&staged).await?, None)
                    .await
                    .map_err(advise)?,
            ),
            None => None,
        };
        built.push(Built {
            publisher,
            tag: listed.id.tag(),
            dispatched: run.is_some(),
            run_url: run.and_then(|it| it.url),
        });
    }
    Ok(built)
}
