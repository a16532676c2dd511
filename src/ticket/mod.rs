//! Tickets: building them from git, keeping them on the status branch, and gates G3 and G4.

mod backlog;
mod build;
mod push;
pub(crate) mod sources;
mod status_branch;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use backlog::{Listed, Standing};
pub(crate) use build::BuildRequest;
pub(crate) use push::{Push, PushInput};
pub(crate) use status_branch::{MAX_FILE_BYTES, Queued, StatusTree, TICKET_PATH};
use tokio::sync::Mutex;

use crate::{
    documents::{
        Commit, Document, Publisher, PublisherId, Registry, Repository, Sha256, Ticket,
        TicketEntry, TicketMode,
        index_layout::IndexId,
        origins::{Origin, Origins},
    },
    error::{
        Context, Diagnosis, Diagnostic, Gate, Mismatch, Result, conflict, listed, refused, same,
        usage,
    },
    services::git::{Branch, Git, Need},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TicketError {
    #[error("there is no publisher `{id}`; the registry has: {known}")]
    UnknownPublisher { id: PublisherId, known: String },
    #[error("the publisher `{0}` is disabled in the registry")]
    Disabled(PublisherId),
    #[error("the ticket {ticket:.12} does not name `{publisher}`; it names: {named}")]
    NotNamed { ticket: Sha256, publisher: PublisherId, named: String },
    #[error("no ticket on the status branch names `{0}`")]
    NoTicket(PublisherId),
    #[error("{count} tickets for `{publisher}` have an id that starts with `{prefix}`")]
    NoSuchTicket { publisher: PublisherId, prefix: String, count: usize },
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
            Self::UnknownPublisher { .. } => usage("PUBLISHER_UNKNOWN"),
            Self::Disabled(_) => refused("PUBLISHER_DISABLED"),
            Self::NotNamed { .. } => refused("TICKET_LACKS_PUBLISHER").hint("`lexops ticket list` shows each publisher's tickets"),
            Self::NoTicket(publisher) => refused("TICKET_MISSING").hint(format!("lexops ticket build --publisher {publisher} --queue")),
            Self::NoSuchTicket { .. } => usage("TICKET_UNKNOWN").hint("`lexops ticket list --all` shows their ids"),
            Self::LineEndings { .. } => refused(LINE_ENDINGS).hint(
                "no fresh clone can reproduce this ticket; `lexops fleet run` derives the articles \
                 again from the committed bytes, and queues a new one",
            ),
            Self::NoStatusBranch(_) => refused("STATUS_BRANCH_MISSING")
                .hint("if the fleet is new, add --create-branch; otherwise restore the branch, which holds every earlier ticket"),
            Self::StatusLimits(_) => refused("STATUS_BRANCH_INVALID"),
            Self::Diverged(_) => conflict("BRANCH_DIVERGED").hint("nothing was overwritten; run the same command again"),
        }
    }
}

/// The code of a source whose digest was taken with other line endings than git holds.
pub(crate) const LINE_ENDINGS: &str = "SOURCE_LINE_ENDINGS";

pub(crate) struct FleetSettings {
    pub(crate) registry: Registry,
    pub(crate) ops: Repository,
    pub(crate) code: Repository,
    pub(crate) articles: Repository,
    pub(crate) main_branch: String,
    pub(crate) status_branch: String,
    /// The deriver's folder in the code repository.
    pub(crate) deriver_path: Option<String>,
    /// The scope file, in the code repository, of each publisher that has one.
    pub(crate) scopes: BTreeMap<PublisherId, String>,
    /// The commit from which the application honours quarantine.
    pub(crate) runtime_guard: Option<Commit>,
}

/// A fleet's repositories. Each branch is read once, so that one command sees one state.
pub(crate) struct Fleet {
    pub(crate) settings: FleetSettings,
    pub(crate) git: Git,
    opened: Mutex<BTreeMap<(Repository, String), Arc<Branch>>>,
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
    IdPrefix(String),
    Newest,
}

impl Fleet {
    pub(crate) fn new(settings: FleetSettings, git: Git) -> Self {
        Self { settings, git, opened: Mutex::default() }
    }

    pub(crate) fn publisher(&self, id: &PublisherId) -> Result<&Publisher, TicketError> {
        let all = &self.settings.registry.publishers;
        let unknown = || TicketError::UnknownPublisher {
            id: id.clone(),
            known: listed(all.iter().map(|known| &known.id)),
        };
        all.iter().find(|publisher| publisher.id == *id).ok_or_else(unknown)
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Publisher> {
        self.settings.registry.publishers.iter().filter(|publisher| publisher.enabled)
    }

    pub(crate) fn origins(&self) -> Result<Origins> {
        let FleetSettings { ops, code, articles, main_branch, status_branch, .. } = &self.settings;
        let origin = |repository: &Repository, branch: &str| {
            branch.parse().map(|branch| Some(Origin { repository: repository.clone(), branch }))
        };
        Ok(Origins {
            tickets: origin(ops, status_branch)?,
            code: origin(code, main_branch)?,
            articles: origin(articles, main_branch)?,
        })
    }

    pub(crate) async fn main(&self, repository: &Repository) -> Result<Arc<Branch>> {
        self.branch(repository, &self.settings.main_branch, Need::Commits).await
    }

    pub(crate) async fn code(&self) -> Result<Arc<Branch>> {
        self.main(&self.settings.code).await
    }

    pub(crate) async fn status_branch(&self) -> Result<Arc<Branch>> {
        self.branch(&self.settings.ops, &self.settings.status_branch, Need::Files).await
    }

    async fn branch(&self, repository: &Repository, name: &str, need: Need) -> Result<Arc<Branch>> {
        let mut opened = self.opened.lock().await;
        let key = (repository.clone(), name.to_owned());
        if let Some(branch) = opened.get(&key) {
            return Ok(branch.clone());
        }
        let branch = Arc::new(self.git.branch(repository, name, need).await?);
        Ok(opened.entry(key).or_insert(branch).clone())
    }

    /// Makes the next use of each branch read it again.
    pub(crate) async fn forget(&self) {
        self.opened.lock().await.clear();
    }

    /// G3: finds the ticket, and requires that it asks for this publisher's index.
    pub(crate) async fn order(
        &self,
        publisher: &PublisherId,
        selector: &Selector,
    ) -> Result<Order> {
        let publisher = self.publisher(publisher)?;
        let queued = self.select(&publisher.id, selector).await.gate(Gate::Ticket)?;
        admit(publisher, queued).gate(Gate::Ticket)
    }

    async fn select(&self, publisher: &PublisherId, selector: &Selector) -> Result<Queued> {
        let prefix = match selector {
            Selector::QueueCommit(commit) => {
                let status = self.status_branch().await?;
                status.require("queue commit", commit)?;
                let bytes = status.read(commit, status_branch::TICKET_PATH, Ticket::LIMIT).await?;
                let ticket = Ticket::parse(&bytes)
                    .about(status.describe(commit, status_branch::TICKET_PATH))?;
                return Ok(Queued { ticket, queue_commit: commit.clone() });
            }
            Selector::IdPrefix(prefix) => Some(prefix),
            Selector::Newest => None,
        };
        let mut tickets = self.tickets_for(publisher).await?;
        tickets.retain(|queued| {
            prefix.is_none_or(|prefix| queued.ticket.ticket_id.to_string().starts_with(prefix))
        });
        match (prefix, tickets.len()) {
            (None, 0) => Err(TicketError::NoTicket(publisher.clone()).into()),
            (None, _) | (_, 1) => Ok(tickets.swap_remove(0)),
            (Some(prefix), count) => Err(TicketError::NoSuchTicket {
                publisher: publisher.clone(),
                prefix: prefix.clone(),
                count,
            }
            .into()),
        }
    }

    /// Newest first.
    pub(crate) async fn tickets_for(&self, publisher: &PublisherId) -> Result<Vec<Queued>> {
        let mut tickets = self.tickets().await?.valid;
        tickets.retain(|queued| queued.ticket.entry(publisher).is_some());
        Ok(tickets)
    }
}

fn admit(publisher: &Publisher, Queued { ticket, queue_commit }: Queued) -> Result<Order> {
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
