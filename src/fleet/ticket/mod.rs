//! Tickets: building them from git, keeping them on the status branch, and gates G3 and G4.

mod backlog;
mod build;
mod prefix;
mod push;
pub(crate) mod sources;
mod status_branch;

pub(crate) use backlog::{Listed, Standing};
pub(crate) use build::BuildRequest;
pub(crate) use prefix::{ShortTag, TicketPrefix};
pub(crate) use push::{Push, PushInput};
pub(crate) use status_branch::{MAX_FILE_BYTES, Queued, StatusTree, TICKET_PATH};

use super::Fleet;
use crate::{
    documents::{
        Commit, Document, Publisher, PublisherId, Sha256, Ticket, TicketEntry, TicketMode,
        lex::IndexId,
    },
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Mismatch, Result, listed, same},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TicketError {
    #[error("the publisher `{0}` is disabled in the registry")]
    Disabled(PublisherId),
    #[error("the ticket {ticket:.12} does not name `{publisher}`; it names: {named}")]
    NotNamed { ticket: Sha256, publisher: PublisherId, named: String },
    #[error("no ticket on the status branch names `{0}`")]
    NoTicket(PublisherId),
    #[error("{count} tickets for {whom} have an id that starts with `{prefix}`")]
    NoSuchTicket { whom: String, prefix: TicketPrefix, count: usize },
    #[error(
        "{file} has {committed} line endings and the digest {found}, but the digest {expected} was \
         taken from a copy with {hashed} line endings"
    )]
    LineEndings {
        file: String,
        committed: &'static str,
        hashed: &'static str,
        expected: Sha256,
        found: Sha256,
    },
    #[error("{0} does not exist")]
    NoStatusBranch(String),
    #[error("the status branch is not within its limits: {0}")]
    StatusLimits(String),
    #[error("another writer has moved {0}")]
    Diverged(String),
}

impl Diagnostic for TicketError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Disabled(_) => Code::PUBLISHER_DISABLED.into(),
            Self::NotNamed { .. } => Code::TICKET_LACKS_PUBLISHER.hint("`lexops ticket list` shows each publisher's tickets"),
            Self::NoTicket(publisher) => Code::TICKET_MISSING.hint(format!("lexops ticket build --publisher {publisher} --queue")),
            Self::NoSuchTicket { .. } => Code::TICKET_UNKNOWN.hint("`lexops ticket list --all` shows their ids"),
            Self::LineEndings { .. } => Code::SOURCE_LINE_ENDINGS.hint(
                "no fresh clone can reproduce this ticket; `lexops fleet run` derives the articles \
                 again from the committed bytes, and queues a new one",
            ),
            Self::NoStatusBranch(_) => Code::STATUS_BRANCH_MISSING
                .hint("if the fleet is new, add --create-branch; otherwise restore the branch, which holds every earlier ticket"),
            Self::StatusLimits(_) => Code::STATUS_BRANCH_INVALID.into(),
            Self::Diverged(_) => Code::BRANCH_DIVERGED.hint("nothing was overwritten; run the same command again"),
        }
    }
}

/// One publisher's part of a queued ticket. Only G3 makes one.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub(crate) ticket: Ticket,
    pub(crate) entry: TicketEntry,
    pub(crate) queue_commit: Commit,
}

impl Order {
    pub(crate) fn id(&self) -> IndexId {
        IndexId { publisher: self.entry.collection.clone(), ticket: self.ticket.ticket_id }
    }
}

/// How a command names a ticket.
#[derive(Clone)]
pub(crate) enum Selector {
    QueueCommit(Commit),
    IdPrefix(TicketPrefix),
    Newest,
}

impl Fleet {
    /// G3: finds the ticket, and requires that it asks for this publisher's index.
    pub(crate) async fn order(
        &self,
        publisher: &PublisherId,
        selector: &Selector,
    ) -> Result<Order> {
        let publisher = self.publisher(publisher)?;
        let queued = self.select(&publisher.id, selector).await.gate(Gate::Ticket)?;
        check_order(publisher, queued).gate(Gate::Ticket)
    }

    async fn select(&self, publisher: &PublisherId, selector: &Selector) -> Result<Queued> {
        match selector {
            Selector::QueueCommit(commit) => {
                let status = self.status_branch().await?;
                status.require("queue commit", commit)?;
                let bytes = status.read(commit, status_branch::TICKET_PATH, Ticket::LIMIT).await?;
                let ticket = Ticket::parse(&bytes)
                    .about(status.describe(commit, status_branch::TICKET_PATH))?;
                Ok(Queued { ticket, queue_commit: commit.clone() })
            }
            Selector::IdPrefix(prefix) => {
                let tickets = self.tickets_for(publisher).await?;
                Ok(prefix.pick(format!("`{publisher}`"), tickets, |it| it.ticket.ticket_id)?)
            }
            Selector::Newest => {
                let newest = self.tickets_for(publisher).await?.into_iter().next();
                Ok(newest.ok_or_else(|| TicketError::NoTicket(publisher.clone()))?)
            }
        }
    }

    /// Newest first.
    pub(crate) async fn tickets_for(&self, publisher: &PublisherId) -> Result<Vec<Queued>> {
        let mut tickets = self.tickets().await?.valid;
        tickets.retain(|queued| queued.ticket.entry(publisher).is_some());
        Ok(tickets)
    }
}

fn check_order(publisher: &Publisher, Queued { ticket, queue_commit }: Queued) -> Result<Order> {
    if ticket.mode != TicketMode::Prebuilt {
        return Err(Mismatch::new("the ticket's mode", "prebuilt", "hosted").into());
    }
    let entry = entry_of(&ticket, &publisher.id)?.clone();
    if !publisher.enabled {
        return Err(TicketError::Disabled(publisher.id.clone()).into());
    }
    same("the ticket's corpus_repo", &publisher.corpus_repo, &entry.corpus_repo)?;
    Ok(Order { ticket, entry, queue_commit })
}

pub(crate) fn entry_of<'a>(
    ticket: &'a Ticket,
    publisher: &PublisherId,
) -> Result<&'a TicketEntry, TicketError> {
    ticket.entry(publisher).ok_or_else(|| TicketError::NotNamed {
        ticket: ticket.ticket_id,
        publisher: publisher.clone(),
        named: listed(ticket.entries.iter().map(|entry| &entry.collection)),
    })
}
