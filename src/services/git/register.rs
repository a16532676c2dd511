//! A ref that holds one document and no history, and is changed only by compare-and-swap.

use super::{Git, GitCommand, init_bare};
use crate::{
    documents::{Commit, Document, DocumentError, Repository, Time},
    error::{Context, Result},
    system::Scratch,
};

const FILE: &str = "value.json";

pub(crate) struct Register {
    git: Git,
    repository: Repository,
    reference: String,
    copy: Scratch,
}

impl Git {
    pub(crate) async fn register(
        &self,
        repository: &Repository,
        reference: String,
    ) -> Result<Register> {
        let copy = Scratch::temporary()?;
        init_bare(copy.path(), "unborn").await?;
        Ok(Register { git: self.clone(), repository: repository.clone(), reference, copy })
    }
}

impl Register {
    pub(crate) fn name(&self) -> String {
        format!("{} of {}", self.reference, self.repository)
    }

    fn local(&self) -> GitCommand {
        GitCommand::in_repository(self.copy.path()).about(format!("reading {}", self.name()))
    }

    async fn remote(&self, args: &[&str], refspec: &str) -> Result<GitCommand> {
        self.git.toward(&self.repository, self.local(), args, refspec).await
    }

    /// The document, and the commit that stands for this version of it.
    pub(crate) async fn read<T: Document>(&self) -> Result<Option<(Commit, T)>> {
        let fetch = || async {
            let list = self.remote(&["ls-remote", "--exit-code"], &self.reference).await?;
            if list.run_unless(Some(2)).await?.is_none() {
                return Ok(None);
            }
            // The ref may be gone by now, and then the next attempt says so.
            let fetch = self.remote(&["fetch", "--quiet", "--no-tags"], &self.reference).await?;
            fetch.run().await.map_err(crate::services::ServiceError::may_pass)?;
            self.local().resolve("FETCH_HEAD").await
        };
        let Some(commit) = self.git.retry.run(fetch).await? else { return Ok(None) };
        let show = |what| self.local().args(["cat-file", what, &format!("{commit}:{FILE}")]);
        if show("-s").text().await?.parse().is_ok_and(|size: u64| size > T::LIMIT) {
            return Err(DocumentError::TooLarge { limit: T::LIMIT }).about(self.name());
        }
        let document = T::parse(&show("blob").run().await?).about(self.name())?;
        Ok(Some((commit, document)))
    }

    /// Makes a version here, which [`Self::swap`] can then send.
    pub(crate) async fn version(&self, bytes: Vec<u8>, time: Time) -> Result<Commit> {
        self.local().import(None, (&[(FILE.to_owned(), bytes)], &[]), "lexops", time).await
    }

    /// Nothing stands for an absent ref. After an error, only a new read says what happened.
    pub(crate) async fn swap(&self, from: Option<&Commit>, to: Option<&Commit>) -> Result<()> {
        let [from, to] = [from, to].map(|commit| commit.map_or("", Commit::as_str));
        let condition = format!("--force-with-lease={}:{from}", self.reference);
        let args = ["push", "--quiet", "--no-verify", &condition];
        let push = self.remote(&args, &format!("{to}:{}", self.reference)).await?;
        push.about(format!("changing {}", self.name())).run().await.map(drop)
    }
}
