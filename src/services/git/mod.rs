//! Source repositories, through the `git` program. Gates read objects and never a working copy.

mod branch;
mod checkout;
mod clone;
mod command;
mod records;
mod register;
mod working_copy;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
pub(crate) use branch::{Branch, TreeEntry};
pub(crate) use checkout::Checkout;
pub(crate) use clone::{Start, install_pre_push};
use command::{GitCommand, Token};
pub(crate) use records::{CHANNELS_BRANCH, GitRecords};
pub(crate) use register::Register;
pub(crate) use working_copy::{Changes, WorkingCopy};

use super::{GitHub, Retry, http};
use crate::{
    documents::{Commit, Repository, text},
    error::{Code, Diagnosis, Diagnostic, Result, Status},
};

const RAW_SETTINGS: [[&str; 2]; 3] =
    [["core.autocrlf", "false"], ["core.eol", "lf"], ["core.longpaths", "true"]];
/// In `.git/info/attributes`, this overrules the repository's own attributes, and the user's.
const RAW_ATTRIBUTES: &[u8] = b"* -text -ident -working-tree-encoding\n";

#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("git could not be started: {0}")]
    NotInstalled(std::io::Error),
    #[error("{repository} is configured as {path}, which is not a git repository")]
    NoRepository { repository: Repository, path: PathBuf },
    #[error("{0} has changes that are not committed")]
    Dirty(PathBuf),
    #[error("git would not run the pre-push hook of the lane's checkout, so no work was started")]
    NoHook,
    #[error("git will not read {0}, because another user owns it")]
    ForeignOwner(String),
    #[error("{action} failed: {problem}")]
    Unusable { action: String, problem: String },
}

impl Diagnostic for GitError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotInstalled(_) => {
                Code::GIT_MISSING.hint("install git 2.31 or later, and put it on the PATH")
            }
            Self::NoRepository { .. } => {
                Code::REPOSITORY_MISSING.hint("check `git.url` in lexops.toml")
            }
            Self::NoHook => Code::PUSH_HOOK_UNUSABLE.hint(
                "let no variable set `core.hooksPath`, and use a disk on which programs may run",
            ),
            Self::ForeignOwner(folder) => Code::GIT_UNSAFE_DIRECTORY.hint(format!(
                "if you trust that user, run `git config --global --add safe.directory {folder}`"
            )),
            Self::Unusable { .. } => {
                Code::GIT_UNUSABLE.hint("mend that repository, or the settings of git")
            }
            Self::Dirty(_) => Code::CHECKOUT_DIRTY
                .hint("remove the changes, or choose another folder with --out")
                .exiting(Status::Usage),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Git {
    /// A URL or a path, in which `{owner}` and `{name}` stand for a repository's.
    pub(crate) url: String,
    /// What a relative path starts from.
    pub(crate) base: PathBuf,
    /// Its token goes only to its own host.
    pub(crate) github: Option<Arc<GitHub>>,
    pub(crate) retry: Retry,
}

/// How much of a remote branch to copy.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Its commits. A file is fetched when it is read, so a large corpus is never copied.
    Commits,
    /// The same, of the one commit that stands in place of the branch's name.
    OneCommit,
    /// Every version of every file.
    Files,
    /// The same, always as a private copy on which to make a commit.
    Writing,
}

/// A local copy of a branch, which holds commits that the remote lacks.
#[async_trait]
pub(crate) trait Pushable: Sync {
    /// Fast-forwards the remote branch, and never forces. Only a new read says what happened.
    async fn push(&self, commit: &Commit) -> Result<()>;
}

#[derive(Clone)]
enum Remote {
    Folder(PathBuf),
    Url(String),
}

impl Remote {
    fn as_arg(&self) -> &std::ffi::OsStr {
        match self {
            Self::Folder(path) => path.as_os_str(),
            Self::Url(url) => url.as_ref(),
        }
    }
}

impl Git {
    fn remote(&self, repository: &Repository) -> Result<Remote> {
        let url = text::fill(
            &self.url,
            "{}",
            &[("owner", repository.owner()), ("name", repository.name())],
        );
        if url.contains("://") || url.starts_with("git@") {
            return Ok(Remote::Url(url));
        }
        let path = self.base.join(url);
        match [path.join(".git"), path.clone()]
            .into_iter()
            .find(|folder| folder.join("HEAD").is_file())
        {
            Some(folder) => Ok(Remote::Folder(folder)),
            None => Err(GitError::NoRepository { repository: repository.clone(), path }.into()),
        }
    }

    /// The GitHub that hosts the repositories, if it is the configured one.
    pub(crate) fn hosted_on(&self) -> Option<&GitHub> {
        let origin = http::origin(&self.url.replace(['{', '}'], "").parse().ok()?);
        self.github.as_deref().filter(|github| github.web_origin() == origin)
    }

    async fn token(&self, repository: &Repository) -> Result<Option<Token>> {
        let Some(github) = self.hosted_on() else { return Ok(None) };
        let secret = self.retry.run(|| github.token(repository)).await?;
        Ok(secret.map(|secret| Token { origin: github.web_origin(), secret }))
    }

    /// Adds a repository's address and a refspec to `args`, and the token for that address.
    async fn toward(
        &self,
        repository: &Repository,
        git: GitCommand,
        args: &[&str],
        refspec: &str,
    ) -> Result<GitCommand> {
        let (remote, token) = (self.remote(repository)?, self.token(repository).await?);
        Ok(git.token(token.as_ref()).args(args).args([
            "--".as_ref(),
            remote.as_arg(),
            refspec.as_ref(),
        ]))
    }

    /// The branch as it stands now. It may turn out not to exist.
    pub(crate) async fn branch(
        &self,
        repository: &Repository,
        name: &str,
        need: Need,
    ) -> Result<Branch> {
        let (remote, token) = (self.remote(repository)?, self.token(repository).await?);
        let open = || Branch::open(&remote, token.as_ref(), &self.retry, repository, name, need);
        self.retry.run(open).await
    }

    /// Puts exactly the committed bytes of `commit` in `folder`, whatever the user's git settings.
    pub(crate) async fn checkout(
        &self,
        repository: &Repository,
        commit: &Commit,
        folder: &Path,
    ) -> Result<()> {
        let (remote, token) = (self.remote(repository)?, self.token(repository).await?);
        fs_err::create_dir_all(folder)?;
        let git = || {
            GitCommand::in_folder(folder)
                .about(format!("checking out {repository}"))
                .token(token.as_ref())
        };
        git().args(["init", "--quiet"]).run().await?;
        for setting in RAW_SETTINGS {
            git().args(["config"]).args(setting).run().await?;
        }
        crate::system::disk::write(&folder.join(".git/info/attributes"), RAW_ATTRIBUTES)?;
        if !git().args(["status", "--porcelain"]).run().await?.is_empty() {
            return Err(GitError::Dirty(folder.to_owned()).into());
        }
        let fetch = || git().args(["fetch", "--quiet", "--depth=1", "--"]).args([remote.as_arg()]);
        self.retry.run(|| fetch().args([commit.as_str()]).run()).await?;
        git().args(["checkout", "--quiet", "--detach", commit.as_str()]).run().await.map(drop)
    }
}

/// Such as `git version 2.47.3`.
pub(crate) async fn version() -> Result<String> {
    GitCommand::in_folder(Path::new(".")).args(["version"]).text().await
}

/// Makes an empty bare repository.
pub(crate) async fn init_bare(path: &Path, branch: &str) -> Result<()> {
    fs_err::create_dir_all(path)?;
    GitCommand::in_folder(path)
        .args(["init", "--quiet", "--bare", "--template=", "--initial-branch", branch])
        .run()
        .await
        .map(drop)
}
