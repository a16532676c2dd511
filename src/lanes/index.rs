//! The ready-made lane for tickets: check out, build, stage, and start the publication.

use std::collections::BTreeSet;

use serde::Serialize;

use super::intake::{backlog, keep_due};
use crate::{
    documents::{PublisherId, Tag},
    error::{Code, Context, Result},
    fleet::{
        index::{Indexes, naming_commands},
        ticket::{Listed, Selector, TicketPrefix},
    },
    services::GitHub,
};

#[derive(Serialize)]
pub(crate) struct Built {
    pub(crate) publisher: PublisherId,
    pub(crate) tag: Tag,
    pub(crate) publication: Publication,
    pub(crate) run_url: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Publication {
    Started,
    /// By an earlier run on this machine.
    StartedEarlier,
    /// Embedded releases have no workflow.
    NotStarted,
}

/// For each publisher whose newest waiting ticket this is; with none named, for all that wait.
/// One publisher's failure holds no other up.
pub(crate) async fn build_index(
    indexes: &Indexes<'_>,
    github: Option<&GitHub>,
    ticket: Option<TicketPrefix>,
    again: bool,
) -> Result<Vec<Built>> {
    let (reporter, mut failures) = (&*indexes.transaction.retry.reporter, Vec::new());
    let mut backlog = backlog(indexes.fleet, indexes.transaction.destination, reporter).await?;
    let ids = BTreeSet::from_iter(backlog.iter().map(|listed| listed.id.ticket));
    let ticket = ticket.map(|it| it.pick("the enabled publishers", ids, |id| *id)).transpose()?;
    if let Some(ticket) = ticket {
        let own = backlog.iter().filter(|listed| listed.id.ticket == ticket);
        failures.extend(own.filter_map(|it| Some((it.id.publisher.clone(), it.problem.clone()?))));
    }
    keep_due(&mut backlog);
    let mut built = Vec::new();
    for listed in backlog.iter().filter(|listed| ticket.is_none_or(|id| listed.id.ticket == id)) {
        match build_one(indexes, github, listed, again).await {
            Ok(one) => built.push(one),
            Err(error) => failures.push((listed.id.publisher.clone(), error)),
        }
    }
    let Some((last, error)) = failures.pop() else { return Ok(built) };
    let others = String::from_iter(failures.iter().map(|(id, error)| format!("{id}: {error}\n")));
    Err(error).about(format!("{others}{last}"))
}

async fn build_one(
    indexes: &Indexes<'_>,
    github: Option<&GitHub>,
    Listed { id, queued, .. }: &Listed,
    again: bool,
) -> Result<Built> {
    let order = indexes
        .fleet
        .order(&id.publisher, &Selector::QueueCommit(queued.queue_commit.clone()))
        .await?;
    let staged =
        indexes.build(order.clone()).await.map_err(|error| naming_commands(error, &order))?;
    let mut built = Built {
        publisher: id.publisher.clone(),
        tag: id.tag(),
        publication: Publication::NotStarted,
        run_url: None,
    };
    if let Some(github) = github.filter(|_| !staged.is_published) {
        let (transaction, call) = (&indexes.transaction, indexes.workflow_call(&staged).await?);
        let (changes, occasion) = (
            transaction.effects.changes().len(),
            again.then(|| transaction.retry.clock.random_hex(8)),
        );
        let run = indexes.dispatch(github, &staged, &call, occasion.as_deref()).await;
        built.run_url = run.map_err(|error| match error.cause() {
            Code::EFFECT_UNCERTAIN => error.with_hint(format!("if the workflow has no such run, run `lexops lanes build-index --ticket {:.12} --again` here", id.ticket)),
            _ => error,
        })?.url;
        let is_new = transaction.effects.changes().len() > changes;
        built.publication = if is_new { Publication::Started } else { Publication::StartedEarlier };
    }
    Ok(built)
}
