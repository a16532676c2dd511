//! The effect by which a branch moves: forward only, and only from where it was last seen.

use async_trait::async_trait;
use serde::Serialize;

use super::TicketError;
use crate::{
    documents::{Commit, Repository},
    effects::{Effect, Made},
    error::Result,
    services::{Git, Need, git::Pushable},
};

/// Fast-forwards a branch to a commit that `copy` holds.
pub(crate) struct Push<'a> {
    pub(crate) git: &'a Git,
    pub(crate) copy: &'a dyn Pushable,
}

#[derive(Serialize)]
pub(crate) struct PushInput {
    pub(crate) repository: Repository,
    pub(crate) branch: String,
    pub(crate) base: Option<Commit>,
    pub(crate) commit: Commit,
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
