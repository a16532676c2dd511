//! `--trust-roots` and its companions.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use clap::Args;

use super::{Session, help::RARE};
use crate::{
    documents::{Commit, Document, ManifestPath, Repository, TrustRoots},
    error::{Context, Result},
    fleet::TrustSource,
    services::Need,
    system::disk,
    verify::Keys,
};

#[derive(Clone)]
pub(super) enum RootsSource {
    File(PathBuf),
    Committed { repository: Repository, commit: Commit, path: ManifestPath },
}

impl FromStr for RootsSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('@').and_then(|(repository, rest)| {
            Some((repository.parse::<Repository>().ok()?, rest.split_once(':')?))
        });
        let Some((repository, (commit, path))) = parts else { return Ok(Self::File(text.into())) };
        let commit = commit.to_ascii_lowercase().parse().map_err(|_| {
            "after the @ must come all 40 digits of a commit, since a branch or tag can be moved"
        })?;
        let path = ManifestPath::normalize(path).map_err(|error| error.to_string())?;
        Ok(Self::Committed { repository, commit, path })
    }
}

#[derive(Args)]
pub(super) struct TrustArgs {
    /// The project's public keys: its trust-roots.json, or OWNER/REPO@COMMIT:PATH to read that from git [default: those of lexops.toml]
    #[arg(long, value_name = "SOURCE")]
    trust_roots: Option<RootsSource>,
    /// Accept only this key of the trust roots (repeatable)
    #[arg(long = "key-id", value_name = "ID", help_heading = RARE)]
    key_ids: Vec<String>,
}

impl TrustArgs {
    pub(super) fn is_given(&self) -> bool {
        self.trust_roots.is_some()
    }

    pub(super) fn names_keys(&self) -> bool {
        !self.key_ids.is_empty()
    }

    pub(super) fn file(&self) -> Option<&Path> {
        match &self.trust_roots {
            Some(RootsSource::File(path)) => Some(path),
            _ => None,
        }
    }

    /// Where the keys come from, for the output.
    pub(super) fn origin(&self, session: &Session) -> Result<String> {
        Ok(match &self.trust_roots {
            Some(RootsSource::File(path)) => std::path::absolute(path)?.display().to_string(),
            Some(RootsSource::Committed { repository, commit, path }) => {
                format!("{repository}@{commit}:{path}")
            }
            None => match session.project()?.trust().source {
                TrustSource::File(path) => path.display().to_string(),
                TrustSource::Code(path) => format!("{path} of the code repository"),
            },
        })
    }

    pub(super) async fn keys(&self, session: &Session) -> Result<Keys> {
        match self.is_given() {
            true => session.require_independent(self.file())?,
            false => session.require_independent(session.project()?.trust_file().as_deref())?,
        }
        let keys = match &self.trust_roots {
            Some(RootsSource::File(path)) => Keys::new(disk::read_document(path)?),
            Some(RootsSource::Committed { repository, commit, path }) => {
                let git = session.project_or_github()?.git();
                let copy = git.branch(repository, commit.as_str(), Need::OneCommit).await?;
                let bytes = copy.read(copy.tip()?, path.as_str(), TrustRoots::LIMIT).await?;
                Keys::new(TrustRoots::parse(&bytes).about(copy.describe(commit, path.as_str()))?)
            }
            None => session.project()?.keys().await?,
        };
        self.key_ids.iter().try_for_each(|id| keys.root(id).map(drop)).about("--key-id")?;
        Ok(if self.key_ids.is_empty() { keys } else { keys.only(self.key_ids.clone()) })
    }
}
