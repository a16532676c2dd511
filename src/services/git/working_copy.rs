//! A clone of one branch, in which hooks change files that lexops then commits.
//!
//! Its files are always the exact bytes that git holds. Only staging obeys `.gitattributes`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use async_trait::async_trait;

use super::{Git, GitCommand, Pushable, RAW_ATTRIBUTES, RAW_SETTINGS, TreeEntry};
use crate::{
    documents::{Commit, Repository, Time},
    error::Result,
};

pub(crate) struct WorkingCopy {
    git: Git,
    pub(crate) repository: Repository,
    pub(crate) branch: String,
    pub(crate) folder: PathBuf,
    /// The branch's head when it was cloned.
    pub(crate) base: Commit,
}

#[derive(Default)]
pub(crate) struct Changes {
    /// The files that the next commit adds, changes or removes.
    pub(crate) staged: Vec<String>,
    /// Those that were changed elsewhere, and have been put back.
    pub(crate) dropped: Vec<String>,
}

impl Git {
    /// Clones the last `depth` commits of a branch into a new folder.
    pub(crate) async fn working_copy(
        &self,
        repository: &Repository,
        branch: &str,
        depth: u32,
        folder: PathBuf,
    ) -> Result<WorkingCopy> {
        let (remote, token) = (self.remote(repository)?, self.token(repository).await?);
        let mut copy = WorkingCopy {
            git: self.clone(),
            repository: repository.clone(),
            branch: branch.to_owned(),
            folder,
            base: Commit::null(),
        };
        fs_err::create_dir_all(&copy.folder)?;
        let git = || copy.git().about(format!("cloning the branch {branch} of {repository}"));
        git().args(["init", "--quiet", "--template=", "--initial-branch", branch]).run().await?;
        fs_err::create_dir_all(copy.folder.join(".git/info"))?;
        fs_err::write(copy.attributes(), RAW_ATTRIBUTES)?;
        let (depth, reference) = (format!("--depth={depth}"), format!("refs/heads/{branch}"));
        let fetch = || {
            let fetch = git().token(token.as_ref()).args(["fetch", "--quiet", "--no-tags", &depth]);
            fetch.args(["--".as_ref(), remote.as_arg(), reference.as_ref()]).run()
        };
        self.retry.run(fetch).await?;
        git().args(["reset", "--quiet", "--hard", "FETCH_HEAD"]).run().await?;
        copy.base = git().args(["rev-parse", "HEAD"]).text().await?.parse()?;
        Ok(copy)
    }
}

impl WorkingCopy {
    /// The user's own settings may not convert a file, or hide one.
    fn git(&self) -> GitCommand {
        let settings = RAW_SETTINGS.iter().chain(&[
            ["core.safecrlf", "false"],
            ["core.excludesFile", ""],
            ["core.attributesFile", ""],
            ["core.fsmonitor", "false"],
        ]);
        GitCommand::in_folder(&self.folder)
            .about(format!("working in the clone of {}", self.repository))
            .args(settings.flat_map(|[key, value]| ["-c".to_owned(), format!("{key}={value}")]))
            .args(["--git-dir=.git"])
    }

    fn attributes(&self) -> PathBuf {
        self.folder.join(".git/info/attributes")
    }

    pub(crate) fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// Stages what has changed at or under `paths`. Afterwards the folder holds exactly what a
    /// fresh clone of the next commit would, whatever line endings a hook wrote.
    pub(crate) async fn stage(&self, paths: &[impl AsRef<str>]) -> Result<Changes> {
        // A hook may have staged files, or committed them.
        self.git().args(["reset", "--quiet", self.base.as_str(), "--"]).run().await?;
        let touched =
            self.list(&["ls-files", "--modified", "--others", "--exclude-standard"]).await?;
        let (mut wanted, mut changes) = (BTreeSet::new(), Changes::default());
        for file in &touched {
            match paths.iter().find(|path| Path::new(file).starts_with(path.as_ref())) {
                Some(path) => _ = wanted.insert(path.as_ref()),
                None => changes.dropped.push(file.clone()),
            }
        }
        if !wanted.is_empty() {
            fs_err::remove_file(self.attributes())?;
            self.git().args(["add", "--all", "--"]).args(wanted).run().await?;
            fs_err::write(self.attributes(), RAW_ATTRIBUTES)?;
            let diff = ["diff-index", "--cached", "--name-only", "--no-renames", "HEAD"];
            changes.staged = self.list(&diff).await?;
        }
        self.git().args(["clean", "--quiet", "-ffdx"]).run().await?;
        if !touched.is_empty() {
            // Git takes a file that it has just staged for current, even if it stored other bytes.
            touched.iter().for_each(|file| _ = std::fs::remove_file(self.join(file)));
            self.git().args(["checkout-index", "--all", "--force", "--index"]).run().await?;
        }
        Ok(changes)
    }

    /// The committed bytes at or under `paths`.
    pub(crate) async fn size_of(&self, paths: &[String]) -> Result<u64> {
        let list = self.git().args(["ls-tree", "-r", "-l", "-z", "HEAD", "--"]).args(paths);
        Ok(list
            .text()
            .await?
            .split('\0')
            .filter_map(TreeEntry::parse)
            .map(|entry| entry.size)
            .sum())
    }

    async fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        let listing = self.git().args(args).args(["-z"]).text().await?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Commits what is staged. The same arguments give the same commit.
    pub(crate) async fn commit(&self, message: &str, author: &str, time: Time) -> Result<Commit> {
        let tree = self.git().args(["write-tree"]).text().await?;
        let commit = self.git().signed_by(author, time).args(["commit-tree", "--no-gpg-sign"]);
        let commit = commit.args(["-p", self.base.as_str(), "-m", message, &tree]).text().await?;
        self.git().signed_by(author, time).args(["update-ref", "HEAD", &commit]).run().await?;
        commit.parse()
    }
}

#[async_trait]
impl Pushable for WorkingCopy {
    async fn push(&self, commit: &Commit) -> Result<()> {
        // The clone may be hours old, and an App's token lasts one.
        let token = self.git.token(&self.repository).await?;
        let push = self.git().token(token.as_ref());
        push.about(format!("pushing to the branch {} of {}", self.branch, self.repository))
            .args(["push", "--quiet", "--no-verify", "--"])
            .args([self.git.remote(&self.repository)?.as_arg()])
            .args([format!("{commit}:refs/heads/{}", self.branch)])
            .run()
            .await
            .map(drop)
    }
}
