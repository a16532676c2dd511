//! One branch of one repository, as it stood when it was opened.

use std::{collections::HashSet, fmt, path::PathBuf};

use async_trait::async_trait;

use super::{GitCommand, Need, Pushable, Remote, Token, init_bare};
use crate::{
    documents::{Commit, DocumentError, Repository, Time},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    services::Retry,
    system::Scratch,
};

#[derive(Debug, thiserror::Error)]
enum BranchError {
    #[error("{0} does not exist")]
    Absent(String),
    #[error("the {role} {commit} is not on {branch}")]
    NotOnBranch { role: String, commit: Commit, branch: String },
    #[error("{0} is not a committed {1}")]
    NoSuchEntry(String, &'static str),
}

impl Diagnostic for BranchError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Absent(_) => Code::BRANCH_MISSING.into(),
            Self::NotOnBranch { .. } => Code::COMMIT_NOT_ON_BRANCH.into(),
            Self::NoSuchEntry(..) => Code::FILE_MISSING.into(),
        }
    }
}

pub(crate) struct Branch {
    repository: Repository,
    name: String,
    need: Need,
    remote: Remote,
    token: Option<Token>,
    /// Reading a file may have to fetch it.
    retry: Retry,
    git_dir: PathBuf,
    _copy: Option<Scratch>,
    tip: Option<Commit>,
    /// Asking git about any other commit could fetch it, even from a fork.
    commits: HashSet<String>,
}

pub(crate) struct TreeEntry {
    pub(crate) mode: String,
    pub(crate) id: Commit,
    /// Zero for anything but a file.
    pub(crate) size: u64,
    pub(crate) path: String,
}

impl TreeEntry {
    /// One record of `git ls-tree -l -z`.
    pub(crate) fn parse(record: &str) -> Option<Self> {
        let (facts, path) = record.split_once('\t')?;
        let [mode, _, id, size] = facts.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            mode: mode.to_owned(),
            id: id.parse().ok()?,
            size: size.parse().unwrap_or(0),
            path: path.to_owned(),
        })
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.need == Need::OneCommit { "commit" } else { "branch" };
        write!(f, "the {kind} {} of {}", self.name, self.repository)
    }
}

impl Branch {
    pub(super) async fn open(
        remote: &Remote,
        token: Option<&Token>,
        retry: &Retry,
        repository: &Repository,
        name: &str,
        need: Need,
    ) -> Result<Self> {
        let (git_dir, copy) = match remote {
            // Only a copy has had its objects' digests checked.
            Remote::Folder(folder) if matches!(need, Need::Commits | Need::Files) => {
                (folder.clone(), None)
            }
            _ => {
                let copy = Scratch::temporary()?;
                (copy.path().to_owned(), Some(copy))
            }
        };
        let is_copy = copy.is_some();
        let mut branch = Self {
            repository: repository.clone(),
            name: name.to_owned(),
            need,
            token: token.cloned(),
            retry: retry.clone(),
            remote: remote.clone(),
            git_dir,
            _copy: copy,
            tip: None,
            commits: HashSet::new(),
        };
        if is_copy {
            branch.fetch().await?;
        }
        branch.tip = branch.git().resolve(&branch.reference()).await?;
        if let Some(tip) = &branch.tip {
            let commits = branch.git().args(["rev-list", tip.as_str(), "--"]).text().await?;
            branch.commits = commits.lines().map(str::to_owned).collect();
        }
        Ok(branch)
    }

    async fn fetch(&self) -> Result<()> {
        let reference = self.reference();
        init_bare(&self.git_dir, "unborn").await?;
        self.git()
            .args(["remote", "add", "--", "origin"])
            .args([self.remote.as_arg()])
            .run()
            .await?;
        if self.need == Need::OneCommit {
            let fetch = ["fetch", "--quiet", "--no-tags", "--depth=1", "--filter=tree:0", "origin"];
            return match self.git().args(fetch).args([&self.name]).run().await {
                Err(error) if error.to_string().contains("not our ref") => {
                    Err(BranchError::Absent(self.to_string()).into())
                }
                fetched => fetched.map(drop),
            };
        }
        // Only the remote's own word means "absent"; a failed fetch could mean anything.
        if self
            .git()
            .args(["ls-remote", "--exit-code", "origin", &reference])
            .run_unless(Some(2))
            .await?
            .is_some()
        {
            let filter = (self.need == Need::Commits).then_some("--filter=tree:0");
            let refspec = format!("{reference}:{reference}");
            self.git()
                .args(["fetch", "--quiet", "--no-tags"])
                .args(filter)
                .args(["origin", &refspec])
                .run()
                .await?;
        }
        Ok(())
    }

    fn reference(&self) -> String {
        match self.need {
            Need::OneCommit => format!("{}^{{commit}}", self.name),
            _ => format!("refs/heads/{}", self.name),
        }
    }

    fn git(&self) -> GitCommand {
        GitCommand::in_repository(&self.git_dir)
            .about(format!("reading {self}"))
            .token(self.token.as_ref())
    }

    pub(crate) fn tip(&self) -> Result<&Commit> {
        self.tip.as_ref().ok_or_else(|| BranchError::Absent(self.to_string()).into())
    }

    pub(crate) fn contains(&self, commit: &Commit) -> bool {
        self.commits.contains(commit.as_str())
    }

    /// `role` says what the commit is, such as "build commit".
    pub(crate) fn require(&self, role: &str, commit: &Commit) -> Result<()> {
        if self.contains(commit) {
            return Ok(());
        }
        Err(BranchError::NotOnBranch {
            role: role.to_owned(),
            commit: commit.clone(),
            branch: self.to_string(),
        }
        .into())
    }

    /// Whether both are on this branch, and `earlier` is `later` or one of its ancestors.
    pub(crate) async fn leads_to(&self, earlier: &Commit, later: &Commit) -> Result<bool> {
        if !self.contains(earlier) || !self.contains(later) {
            return Ok(false);
        }
        let question =
            self.git().args(["merge-base", "--is-ancestor", earlier.as_str(), later.as_str()]);
        Ok(question.run_unless(Some(1)).await?.is_some())
    }

    pub(crate) async fn commit_time(&self, commit: &Commit) -> Result<Time> {
        self.git().commit_time(commit).await
    }

    /// Names a file in messages.
    pub(crate) fn describe(&self, commit: &Commit, path: &str) -> String {
        format!("{path} in {} at {commit:.12}", self.repository)
    }

    /// The committed bytes of a regular file.
    pub(crate) async fn read(&self, commit: &Commit, path: &str, limit: u64) -> Result<Vec<u8>> {
        let entry = self.entry(commit, path, "100", "file").await?;
        if entry.size > limit {
            return Err(DocumentError::TooLarge { limit }).about(self.describe(commit, path));
        }
        self.retry.run(|| self.git().args(["cat-file", "blob", entry.id.as_str()]).run()).await
    }

    pub(crate) async fn tree_id(&self, commit: &Commit, path: &str) -> Result<Commit> {
        Ok(self.entry(commit, path, "040", "folder").await?.id)
    }

    pub(crate) async fn root_tree(&self, commit: &Commit) -> Result<Commit> {
        self.git().args(["log", "-1", "--format=%T", commit.as_str(), "--"]).text().await?.parse()
    }

    async fn entry(
        &self,
        commit: &Commit,
        path: &str,
        mode: &str,
        kind: &'static str,
    ) -> Result<TreeEntry> {
        let entries = self.list(&[commit.as_str(), "--", path]).await?;
        let entry =
            entries.into_iter().find(|entry| entry.path == path && entry.mode.starts_with(mode));
        entry.ok_or_else(|| BranchError::NoSuchEntry(self.describe(commit, path), kind).into())
    }

    /// Every file, link and submodule of a commit.
    pub(crate) async fn files(&self, commit: &Commit) -> Result<Vec<TreeEntry>> {
        self.list(&["-r", commit.as_str()]).await
    }

    /// The same by name alone, for which no file has to be fetched.
    pub(crate) async fn paths(&self, commit: &Commit) -> Result<Vec<String>> {
        let list =
            || self.git().args(["ls-tree", "-r", "--name-only", "-z", commit.as_str()]).text();
        Ok(self.retry.run(list).await?.split_terminator('\0').map(str::to_owned).collect())
    }

    async fn list(&self, args: &[&str]) -> Result<Vec<TreeEntry>> {
        let list = || self.git().args(["ls-tree", "-l", "-z"]).args(args).text();
        let listing = self.retry.run(list).await?;
        Ok(listing.split('\0').filter_map(TreeEntry::parse).collect())
    }

    /// Each version of a file with the commit that brought it, newest first. Versions over `limit`
    /// bytes are left out.
    pub(crate) async fn versions(&self, path: &str, limit: u64) -> Result<Vec<(Commit, Vec<u8>)>> {
        let Some(tip) = &self.tip else { return Ok(Vec::new()) };
        let log = self
            .git()
            .args(["rev-list", "--first-parent", tip.as_str(), "--", path])
            .text()
            .await?;
        let questions: String = log.lines().map(|commit| format!("{commit}:{path}\n")).collect();
        let check = self.git().args(["cat-file", "--batch-check=%(objecttype) %(objectsize)"]);
        let answers = check.input(questions.into()).text().await?;
        let size = |answer: &str| {
            answer.strip_prefix("blob ")?.parse().ok().filter(|&size: &usize| size as u64 <= limit)
        };
        let wanted: Vec<_> = log
            .lines()
            .zip(answers.lines())
            .filter_map(|(commit, answer)| Some((commit, size(answer)?)))
            .collect();

        let questions: String =
            wanted.iter().map(|(commit, _)| format!("{commit}:{path}\n")).collect();
        let output =
            self.git().args(["cat-file", "--batch="]).input(questions.into()).run().await?;
        // Each answer is an empty header line, the bytes, and LF.
        let mut offset = 0;
        let mut versions = Vec::new();
        for (commit, size) in wanted {
            versions.push((
                commit.parse()?,
                output.get(offset + 1..offset + 1 + size).unwrap_or_default().to_vec(),
            ));
            offset += size + 2;
        }
        Ok(versions)
    }

    /// Makes a commit on the tip of this private copy. The same arguments give the same commit.
    pub(crate) async fn commit(
        &self,
        files: &[(String, Vec<u8>)],
        message: &str,
        time: Time,
    ) -> Result<Commit> {
        self.git().import(self.tip.as_ref(), (files, &[]), message, time).await
    }
}

#[async_trait]
impl Pushable for Branch {
    async fn push(&self, commit: &Commit) -> Result<()> {
        let refspec = format!("{commit}:{}", self.reference());
        self.git()
            .about(format!("pushing to {self}"))
            .args(["push", "--quiet", "--no-verify", "origin", &refspec])
            .run()
            .await
            .map(drop)
    }
}
