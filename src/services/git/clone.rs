//! An ordinary clone, for somebody else to work in and push from, under a hook of ours.

use std::path::Path;

use super::{Git, GitError, command::GitCommand};
use crate::{
    documents::{Commit, Repository},
    error::Result,
    system::disk,
};

/// What a clone has checked out.
pub(crate) enum Start<'a> {
    DefaultBranch,
    Branch(&'a str),
    Commit(&'a Commit),
}

impl Git {
    /// Replaces whatever `folder` holds. The token is used for this, and is not left there.
    pub(crate) async fn clone_afresh(
        &self,
        repository: &Repository,
        start: Start<'_>,
        folder: &Path,
    ) -> Result<()> {
        let (remote, token) = (self.remote(repository)?, self.token(repository).await?);
        let git = || {
            GitCommand::in_folder(folder)
                .about(format!("cloning {repository}"))
                .token(token.as_ref())
        };
        let clone = || async {
            if folder.try_exists()? {
                fs_err::remove_dir_all(folder)?;
            }
            fs_err::create_dir_all(folder)?;
            let branch = match start {
                Start::Branch(name) => Some(format!("--branch={name}")),
                _ => None,
            };
            let clone = git().args(["clone", "--quiet", "--origin=origin"]).args(branch);
            clone.args(["--".as_ref(), remote.as_arg(), ".".as_ref()]).run().await
        };
        self.retry.run(clone).await?;
        if let Start::Commit(commit) = start {
            git().args(["checkout", "--quiet", "--detach", commit.as_str(), "--"]).run().await?;
        }
        Ok(())
    }
}

/// Makes `script` the clone's only hook, and requires that git would run it before a push.
pub(crate) async fn install_pre_push(folder: &Path, script: &str) -> Result<()> {
    const HOOKS: &str = ".git/lexops-hooks";
    let (hooks, git) = (folder.join(HOOKS), || GitCommand::in_folder(folder));
    disk::write(&hooks.join("pre-push"), script.as_bytes())?;
    #[cfg(unix)]
    fs_err::set_permissions(
        hooks.join("pre-push"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )?;
    // The path is absolute, so that it holds in a second worktree too.
    git().args(["config".as_ref(), "core.hooksPath".as_ref(), hooks.as_os_str()]).run().await?;
    let in_force = git().args(["config", "core.hooksPath"]).text().await?;
    let can_run = cfg!(windows) || which::which(hooks.join("pre-push")).is_ok();
    if Path::new(&in_force) == hooks && can_run { Ok(()) } else { Err(GitError::NoHook.into()) }
}
