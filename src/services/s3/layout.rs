//! Where things lie under a bucket's prefix.
//!
//! The prefix itself is the mirror of one repository: that of the project which wrote there first.
//! Any other has its mirror under `repositories/OWNER/NAME/`. `docs/s3.md` lists the folders.

use super::{Bucket, Condition, Written};
use crate::{
    documents::{Document, Repository, Sha256, bucket::BucketLayout, json},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    services::{Conditional, Mirror, ServiceError},
};

/// The key of the [`BucketLayout`].
pub(crate) const LAYOUT: &str = "lexops.json";
/// The key on which the server's conditions are tried. Builders and publishers may both write there.
pub(crate) const SCRATCH: &str = "staging/_probe";
pub(crate) const OTHERS: &str = "repositories/";

#[derive(Debug, thiserror::Error)]
#[error("{url} has the releases of {theirs}, and `repository` in lexops.toml is {ours}")]
struct PrefixTaken {
    url: String,
    theirs: Repository,
    ours: Repository,
}

impl Diagnostic for PrefixTaken {
    fn diagnose(&self) -> Diagnosis {
        Code::CONFIG_INVALID.hint("a name is signed into each release; keep that one, or give this project another prefix")
    }
}

/// What the layout says, and the id of the version that says it.
pub(super) struct Settled(Option<Repository>, Option<String>);

impl Bucket {
    /// The folder that is a repository's mirror. It is empty, or ends in a slash.
    pub(crate) async fn home(&self, repository: &Repository) -> Result<String> {
        Ok(match self.first_repository().await? == Some(repository) {
            true => String::new(),
            false => format!("{OTHERS}{}/", repository.as_str().to_ascii_lowercase()),
        })
    }

    /// The repository whose mirror is the prefix itself, or would be after a write.
    pub(crate) async fn first_repository(&self) -> Result<Option<&Repository>> {
        if !self.settled.initialized()
            && let Some((bytes, written)) = self.read_layout().await?
        {
            let layout = BucketLayout::parse(&bytes).about(self.show(LAYOUT))?;
            let _ = self.settled.set(Settled(layout.repository, written.version_id));
        }
        Ok(self.settled.get().map_or(&self.configured, |it| &it.0).as_ref())
    }

    /// Releases are found by the layout, so beside them only its first version counts.
    async fn read_layout(&self) -> Result<Option<(Vec<u8>, Written)>> {
        if !self.has_releases {
            return self.get(LAYOUT, None, BucketLayout::LIMIT).await;
        }
        match self.versions(LAYOUT).await?.iter().rfind(|it| it.key == LAYOUT && !it.is_marker) {
            Some(first) => self.get(LAYOUT, Some(&first.id), BucketLayout::LIMIT).await,
            None => Ok(None),
        }
    }

    /// The id of the layout's version that counts, once that is known.
    pub(crate) fn layout_version(&self) -> Option<&str> {
        self.settled.get()?.1.as_deref()
    }

    /// Precedes any write to a mirror, so that the answer of [`Self::home`] can no longer change.
    pub(crate) async fn settle_layout(&self) -> Result<()> {
        self.require_own_prefix().await?;
        self.require_conditions().await?;
        if self.settled.initialized() {
            return Ok(());
        }
        let layout =
            BucketLayout { schema: Default::default(), repository: self.configured.clone() };
        match self.put_json(LAYOUT, Condition::Absent, json::pretty(&layout).into(), None).await? {
            Conditional::Done(it) => {
                drop(self.settled.set(Settled(layout.repository, it.version_id)))
            }
            Conditional::Stale => drop(self.first_repository().await?),
        }
        let gone =
            || ServiceError::transient(format!("reading {}", self.show(LAYOUT)), "it is gone");
        self.settled.get().ok_or_else(gone)?;
        self.require_own_prefix().await
    }

    /// Requires that the project's own releases are where their readers would look: at the prefix.
    pub(crate) async fn require_own_prefix(&self) -> Result<()> {
        match self.first_repository().await?.zip(self.configured.as_ref()) {
            Some((theirs, ours)) if self.has_releases && theirs != ours => Err(PrefixTaken {
                url: self.to_string(),
                theirs: theirs.clone(),
                ours: ours.clone(),
            }
            .into()),
            _ => Ok(()),
        }
    }
}

/// The last part of a key that lies in this very folder, and in none below it.
pub(crate) fn name_in<'a>(folder: &str, key: &'a str) -> Option<&'a str> {
    key.strip_prefix(folder).filter(|name| !name.contains('/'))
}

/// Whether a key lies where lexops uploads large files.
pub(crate) fn is_for_files(key: &str) -> bool {
    let top = key.split_inclusive('/').next().unwrap_or_default();
    top == "staging/" || top == OTHERS || top.strip_suffix('/') == Some(Mirror::RELEASES)
}

/// Whether a key is that of a staged file, which lies under its pin or its ticket.
pub(super) fn is_staged(key: &str) -> bool {
    key.starts_with("staging/")
        && key.rsplit('/').nth(1).is_some_and(|it| it.parse::<Sha256>().is_ok())
}
