//! The status branch. It holds one ticket at a time, so its history is the queue.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Fleet, TicketError};
use crate::{
    documents::{Commit, Document, Repository, Ticket},
    effects::{Effect, Effects, Made},
    error::{Context, Error, Result},
    services::git::{Branch, Git, Need, TreeEntry},
};

pub(crate) const TICKET_PATH: &str = "status/index-queue.json";

const MAX_FILES: usize = 1024;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_TOTAL_BYTES: u64 = 16 << 20;

/// A ticket, and a commit of the status branch that holds it.
#[derive(Clone, Debug)]
pub(crate) struct Queued {
    pub(crate) ticket: Ticket,
    pub(crate) queue_commit: Commit,
}

pub(super) struct Tickets {
    /// Newest first, each once.
    pub(super) valid: Vec<Queued>,
    pub(super) damaged: Vec<Error>,
}

impl Fleet {
    pub(super) async fn tickets(&self) -> Result<Tickets> {
        let status = self.status_branch().await?;
        let mut tickets = Tickets { valid: Vec::new(), damaged: Vec::new() };
        let mut seen = BTreeSet::new();
        for (queue_commit, bytes) in status.versions(TICKET_PATH, MAX_FILE_BYTES).await? {
            match Ticket::parse(&bytes).about(status.describe(&queue_commit, TICKET_PATH)) {
                Ok(ticket) if seen.insert(ticket.ticket_id) => {
                    tickets.valid.push(Queued { ticket, queue_commit })
                }
                Err(error) if !is_retired_format(&bytes) => tickets.damaged.push(error),
                _ => {}
            }
        }
        Ok(tickets)
    }

    /// Commits a ticket to the status branch, unless the ticket there has its id already.
    pub(crate) async fn queue(
        &self,
        ticket: Ticket,
        create_branch: bool,
        effects: &Effects,
    ) -> Result<Queued> {
        let (repository, name) = (&self.settings.ops, &self.settings.status_branch);
        let status = self.git.branch(repository, name, Need::Writing).await?;
        let mut files = match status.tip() {
            Ok(tip) => status.files(tip).await?,
            Err(_) if create_branch => Vec::new(),
            Err(_) => return Err(TicketError::NoStatusBranch(status.to_string()).into()),
        };
        if status.exists() {
            check_limits(&files)?;
        }
        if files.iter().any(|file| file.path == TICKET_PATH)
            && let Some((queue_commit, bytes)) =
                status.versions(TICKET_PATH, MAX_FILE_BYTES).await?.into_iter().next()
            && !is_retired_format(&bytes)
        {
            let standing =
                Ticket::parse(&bytes).about(status.describe(&queue_commit, TICKET_PATH))?;
            if standing.ticket_id == ticket.ticket_id {
                return Ok(Queued { ticket: standing, queue_commit });
            }
        }

        let message = format!("fleet status {:.10}", ticket.generated_at);
        let commit = status
            .commit(&[(TICKET_PATH.to_owned(), ticket.to_bytes())], &message, ticket.generated_at)
            .await?;
        files = status.files(&commit).await?;
        check_limits(&files)?;
        let input = PushInput {
            repository: repository.clone(),
            branch: name.clone(),
            base: status.tip().ok().cloned(),
            commit: commit.clone(),
        };
        let job = effects.job(format!("ticket/{}", ticket.ticket_id));
        job.ensure("queue", &Push { git: &self.git, copy: &status }, &input).await?;
        self.forget().await;
        Ok(Queued { ticket, queue_commit: commit })
    }
}

/// Version 1 tickets had no id. They can be replaced, and never published.
fn is_retired_format(bytes: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(bytes)
        .is_ok_and(|ticket| ticket["schema"] == "lex-index-build-queue/1")
}

fn check_limits(files: &[TreeEntry]) -> Result<(), TicketError> {
    let breach = |problem: String| Err(TicketError::StatusLimits(problem));
    if !(1..=MAX_FILES).contains(&files.len()) {
        return breach(format!("it has {} files, not 1 to {MAX_FILES}", files.len()));
    }
    for TreeEntry { mode, size, path, .. } in files {
        let stem = path
            .strip_prefix("status/")
            .and_then(|name| name.strip_suffix(".json").or(name.strip_suffix(".jsonl")));
        let is_plain = |stem: &str| {
            (1..=128).contains(&stem.len())
                && !stem.starts_with(['.', '-'])
                && stem.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'))
        };
        if mode != "100644" || !stem.is_some_and(is_plain) {
            return breach(format!(
                "{path:?} is not a regular .json or .jsonl file directly under status/"
            ));
        }
        if *size > MAX_FILE_BYTES {
            return breach(format!("{path} has {size} bytes, over {MAX_FILE_BYTES}"));
        }
    }
    match files.iter().map(|file| file.size).sum::<u64>() {
        total if total > MAX_TOTAL_BYTES => {
            breach(format!("its files have {total} bytes, over {MAX_TOTAL_BYTES}"))
        }
        _ => Ok(()),
    }
}

/// Fast-forwards a branch to a commit that `copy` holds.
struct Push<'a> {
    git: &'a Git,
    copy: &'a Branch,
}

#[derive(Serialize, Deserialize)]
struct PushInput {
    repository: Repository,
    branch: String,
    base: Option<Commit>,
    commit: Commit,
}

impl Push<'_> {
    /// Whether the remote has the commit. A remote that has moved anywhere else is a conflict.
    async fn has_landed(&self, input: &PushInput) -> Result<bool> {
        let remote = self.git.branch(&input.repository, &input.branch, Need::Commits).await?;
        if !remote.contains(&input.commit) && remote.tip().ok() != input.base.as_ref() {
            return Err(TicketError::Diverged(remote.to_string()).into());
        }
        Ok(remote.contains(&input.commit))
    }
}

#[async_trait]
impl Effect for Push<'_> {
    const ID: &'static str = "git.push.v1";
    type Input = PushInput;
    type Receipt = Made;

    async fn lookup(&self, input: &PushInput) -> Result<Option<Made>> {
        Ok(self.has_landed(input).await?.then_some(Made {}))
    }

    async fn perform(&self, input: &PushInput) -> Result<Made> {
        match self.copy.push(&input.commit).await {
            Err(error) if !self.has_landed(input).await? => Err(error),
            _ => Ok(Made {}),
        }
    }

    fn describe(&self, input: &PushInput) -> String {
        format!("pushed {:.12} to {} of {}", input.commit, input.branch, input.repository)
    }
}
