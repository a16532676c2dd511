//! The status branch. It holds one ticket at a time, so its history is the queue.

use std::collections::BTreeSet;

use super::{Push, PushInput, TicketError};
use crate::{
    documents::{Commit, Document, Ticket, Time},
    effects::{Effects, Job},
    error::{Context, Error, Result},
    fleet::Fleet,
    services::{Branch, Need, git::TreeEntry},
};

pub(crate) const TICKET_PATH: &str = "status/index-queue.json";

const MAX_FILES: usize = 1024;
pub(crate) const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_TOTAL_BYTES: u64 = 16 << 20;

/// A ticket, and a commit of the status branch that holds it.
#[derive(Clone, Debug)]
pub(crate) struct Queued {
    pub(crate) ticket: Ticket,
    pub(crate) queue_commit: Commit,
}

pub(crate) struct Tickets {
    /// Newest first, each once.
    pub(crate) valid: Vec<Queued>,
    pub(crate) damaged: Vec<Error>,
}

impl Fleet {
    pub(crate) async fn tickets(&self) -> Result<Tickets> {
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
        let status = self.read_status(create_branch).await?;
        if let Some(standing) = status.ticket().await?
            && standing.ticket.ticket_id == ticket.ticket_id
        {
            return Ok(standing);
        }
        let job = effects.job(format!("ticket/{}", ticket.ticket_id));
        let files = [(TICKET_PATH.to_owned(), ticket.to_bytes())];
        let queue_commit = self.write_status(&status, &files, ticket.generated_at, &job).await?;
        Ok(Queued { ticket, queue_commit })
    }

    /// The status branch as it stands now, if it is within its limits.
    pub(crate) async fn read_status(&self, may_be_absent: bool) -> Result<StatusTree> {
        let (repository, name) = (&self.settings.ops, &self.settings.status_branch);
        let branch = self.git.branch(repository, name, Need::Writing).await?;
        let files = match branch.tip() {
            Ok(tip) => checked_files(&branch, tip).await?,
            Err(_) if may_be_absent => Vec::new(),
            Err(_) => return Err(TicketError::NoStatusBranch(branch.to_string()).into()),
        };
        Ok(StatusTree { branch, files })
    }

    /// Adds one commit to `base`. If the branch has moved since, nothing is written.
    pub(crate) async fn write_status(
        &self,
        base: &StatusTree,
        files: &[(String, Vec<u8>)],
        time: Time,
        job: &Job<'_>,
    ) -> Result<Commit> {
        // `base` may be hours old, and so may its token.
        let StatusTree { branch, .. } = self.read_status(true).await?;
        if branch.tip().ok() != base.branch.tip().ok() {
            return Err(TicketError::Diverged(branch.to_string()).into());
        }
        let commit = branch.commit(files, &format!("fleet status {time:.10}"), time).await?;
        checked_files(&branch, &commit).await?;
        let input = PushInput {
            repository: self.settings.ops.clone(),
            branch: self.settings.status_branch.clone(),
            base: branch.tip().ok().cloned(),
            commit,
        };
        job.ensure("status", &Push { git: &self.git, copy: &branch }, &input).await?;
        self.forget().await;
        Ok(input.commit)
    }
}

/// One commit of the status branch, or none where the branch is yet to be made.
pub(crate) struct StatusTree {
    branch: Branch,
    files: Vec<TreeEntry>,
}

impl StatusTree {
    pub(crate) async fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        if !self.files.iter().any(|file| file.path == path) {
            return Ok(None);
        }
        self.branch.read(self.branch.tip()?, path, MAX_FILE_BYTES).await.map(Some)
    }

    /// The ticket that stands there. A damaged one is an error, so that it is not overwritten unseen.
    pub(crate) async fn ticket(&self) -> Result<Option<Queued>> {
        if self.file(TICKET_PATH).await?.is_none_or(|bytes| is_retired_format(&bytes)) {
            return Ok(None);
        }
        let newest = self.branch.versions(TICKET_PATH, MAX_FILE_BYTES).await?.into_iter().next();
        let parse = |(queue_commit, bytes): (Commit, Vec<u8>)| {
            let ticket =
                Ticket::parse(&bytes).about(self.branch.describe(&queue_commit, TICKET_PATH))?;
            Ok(Queued { ticket, queue_commit })
        };
        newest.map(parse).transpose()
    }
}

async fn checked_files(branch: &Branch, commit: &Commit) -> Result<Vec<TreeEntry>> {
    let files = branch.files(commit).await?;
    check_limits(&files)?;
    Ok(files)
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
