//! The user's own checkout, in which lexops is run.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use super::command::GitCommand;
use crate::{
    documents::{Commit, Repository, Tag},
    error::Result,
    system::disk,
};

/// The checkout that a folder lies in.
pub(crate) struct Checkout(PathBuf);

impl Checkout {
    /// Nothing when `folder` is in no checkout.
    pub(crate) fn around(folder: &Path) -> Option<Self> {
        folder
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .map(|root| Self(root.to_owned()))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    /// Nothing before the first commit.
    pub(crate) async fn head(&self) -> Result<Option<Commit>> {
        self.git().resolve("HEAD^{commit}").await
    }

    /// The repository that `origin` names, if that is on the host of `web_origin`.
    pub(crate) async fn origin(&self, web_origin: &str) -> Result<Option<Repository>> {
        let url = self.git().args(["config", "remote.origin.url"]).run_unless(Some(1)).await?;
        let url = String::from_utf8_lossy(&url.unwrap_or_default()).trim().to_owned();
        // `git@host:owner/name` is short for an SSH URL.
        let url =
            if url.contains("://") { url } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
        let [Ok(url), Ok(web)] = [&url[..], web_origin].map(url::Url::parse) else {
            return Ok(None);
        };
        let name = url.path().trim_matches('/').trim_end_matches(".git");
        Ok(name.parse().ok().filter(|_| url.host_str() == web.host_str()))
    }

    pub(crate) async fn tag(&self, tag: &Tag) -> Result<Option<Commit>> {
        self.git().resolve(&format!("refs/tags/{tag}^{{commit}}")).await
    }

    /// Whether the commit is the head, or one of its ancestors that this clone has.
    pub(crate) async fn has_reached(&self, commit: &Commit) -> Result<bool> {
        if self.head().await?.is_none()
            || self.git().resolve(&format!("{commit}^{{commit}}")).await?.is_none()
        {
            return Ok(false);
        }
        let question = self.git().args(["merge-base", "--is-ancestor", commit.as_str(), "HEAD"]);
        Ok(question.run_unless(Some(1)).await?.is_some())
    }

    /// The tracked files that are not as the head has them, whether or not they are staged.
    pub(crate) async fn changed_files(&self) -> Result<Vec<String>> {
        let status = ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"];
        let tracked = ["--untracked-files=no", "--ignore-submodules=untracked"];
        let listing = self.git().args(status).args(tracked).text().await?;
        // Each entry starts with two letters for its state, and a space.
        let changed = listing.split('\0').filter_map(|entry| entry.get(3..)).map(str::to_owned);
        Ok(changed.chain(self.changed_in_secret().await?).collect())
    }

    /// The changed files that `--assume-unchanged` or `--skip-worktree` hides from `git status`.
    async fn changed_in_secret(&self) -> Result<Vec<String>> {
        let listing = self.git().args(["ls-files", "-z", "-v", "--stage"]).text().await?;
        let mut changed = Vec::new();
        for (entry, path) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
            // `H` marks a file that git does look at. A sparse checkout lacks the others on purpose.
            let [mark, mode, id, _] = Vec::from_iter(entry.split(' '))[..] else { continue };
            if mark != "H"
                && mode.starts_with("100")
                && self.0.join(path).is_file()
                && self.git().args(["hash-object", "--", path]).text().await? != id
            {
                changed.push(path.to_owned());
            }
        }
        Ok(changed)
    }

    /// Whether `path` exists, and lies in the checkout.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.relative(path).is_some()
    }

    /// What git tracks at or under `path`, and what `git add --all` would add there.
    pub(crate) async fn would_commit(&self, path: &Path) -> Result<Vec<String>> {
        let Some(path) = self.relative(path) else { return Ok(Vec::new()) };
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"];
        let listing = self.git().args(list).args([path]).text().await?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Makes this clone ignore a file, with no change to anything that is tracked.
    pub(crate) async fn exclude(&self, file: &Path) -> Result<()> {
        let Some(file) = self.relative(file) else { return Ok(()) };
        let escape =
            |part: String| r"\*?[ ".chars().fold(part, |it, c| it.replace(c, &format!(r"\{c}")));
        let parts = file.iter().skip(1).map(|part| escape(format!("/{}", part.display())));
        let pattern = String::from_iter(parts);
        let list = self.git().args(["rev-parse", "--git-path", "info/exclude"]).text().await?;
        let list = self.0.join(list);
        fs_err::create_dir_all(disk::parent(&list))?;
        let mut list = fs_err::OpenOptions::new().append(true).create(true).open(list)?;
        Ok(write!(list, "\n{pattern}\n")?)
    }

    /// The path from the checkout's root, starting with `.`. Nothing for one that does not exist, or lies outside the checkout.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let (path, root) = (path.canonicalize().ok()?, self.0.canonicalize().ok()?);
        Some(Path::new(".").join(path.strip_prefix(root).ok()?))
    }

    fn git(&self) -> GitCommand {
        GitCommand::in_folder(&self.0).about(format!("reading the checkout {}", self.0.display()))
    }
}
