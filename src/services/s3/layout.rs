//! Where things lie under a bucket's prefix.
//!
//! The prefix itself is the mirror of one repository: that of the project which wrote there first.
//! Any other has its mirror under `repositories/OWNER/NAME/`. `docs/s3.md` lists the folders.

use super::{Bucket, Condition};
use crate::{
    documents::{Document, Repository, bucket::BucketLayout, json},
    error::{Context, Result},
    services::{Conditional, Mirror, ServiceError},
};

/// The key of the [`BucketLayout`].
pub(crate) const LAYOUT: &str = "lexops.json";
/// The key on which the server's conditions are tried. Builders and publishers may both write there.
pub(crate) const SCRATCH: &str = "staging/_probe";
pub(crate) const OTHERS: &str = "repositories/";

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
        if !self.first.initialized()
            && let Some((bytes, _)) = self.get(LAYOUT, None, BucketLayout::LIMIT).await?
        {
            let _ =
                self.first.set(BucketLayout::parse(&bytes).about(self.show(LAYOUT))?.repository);
        }
        Ok(self.first.get().unwrap_or(&self.configured).as_ref())
    }

    /// Precedes any write to a mirror, so that the answer of [`Self::home`] can no longer change.
    pub(crate) async fn settle_layout(&self) -> Result<()> {
        self.require_conditions().await?;
        self.first_repository().await?;
        if self.first.initialized() {
            return Ok(());
        }
        let layout =
            BucketLayout { schema: Default::default(), repository: self.configured.clone() };
        match self.put_json(LAYOUT, Condition::Absent, json::pretty(&layout).into(), None).await? {
            Conditional::Done(_) => drop(self.first.set(layout.repository)),
            Conditional::Stale => drop(self.first_repository().await?),
        }
        let gone =
            || ServiceError::transient(format!("reading {}", self.show(LAYOUT)), "it is gone");
        Ok(self.first.get().map(drop).ok_or_else(gone)?)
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
