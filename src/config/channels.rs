//! The `[channels]` section, and who writes and reads a repository's signed channels.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Project;
use crate::{
    documents::{Repository, Sha256},
    error::Result,
    files::channels::{self, Maintainer, Origin},
    services::{Mirror, MirrorAddress},
    verify::Keys,
};

const DAY: Duration = Duration::from_hours(24);

/// The signed channels of releases of files.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ChannelsSection {
    /// How many days they last after each change. With fewer than 365, `lexops workflows write` adds a workflow that renews them.
    #[schemars(range(min = 1, max = 36_500))]
    pub(super) expiry_days: u32,
}

impl Default for ChannelsSection {
    fn default() -> Self {
        Self { expiry_days: 365 }
    }
}

impl ChannelsSection {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        (1..=36_500)
            .contains(&self.expiry_days)
            .then_some(())
            .ok_or("`channels.expiry_days` must be from 1 to 36500")
    }

    /// The life in days, if it is shorter than the default.
    pub(super) fn short_life(&self) -> Option<u32> {
        Some(self.expiry_days).filter(|days| *days < Self::default().expiry_days)
    }
}

impl Project {
    pub(crate) fn maintainer(
        &self,
        repository: &Repository,
        keys: Keys,
        replace_pointer: Option<Sha256>,
    ) -> Maintainer<'_> {
        Maintainer {
            transaction: self.transaction(self.records(repository)),
            host: self.forge().ok().filter(|_| self.releases_on_github()).map(|it| &*it.host),
            signing: self.signing(),
            repository: repository.clone(),
            life: DAY * self.file.channels.expiry_days,
            earlier: Default::default(),
            keys,
            replace_pointer,
        }
    }

    /// The repositories that have signed channels in the project's store. Some may be another project's.
    pub(crate) async fn signed_repositories(&self) -> Result<Vec<Repository>> {
        let Some(records) = self.own_records() else { return Ok(Vec::new()) };
        channels::repositories(&*records)
            .await?
            .iter()
            .map(|it| self.repository(Some(it)))
            .collect()
    }

    /// How long before the channels expire `status` and `doctor` warn.
    pub(crate) fn expiry_notice(&self) -> Duration {
        (DAY * self.file.channels.expiry_days / 3).min(DAY * 30)
    }

    /// Where a reader finds a repository's channels, with no git if that can be.
    pub(crate) async fn channels_origin(&self, repository: &Repository) -> Result<Origin> {
        let is_ours = self.file.repository.as_ref() == Some(repository);
        let is_in_store = match &self.blobs {
            _ if !self.releases_on_github() => true,
            Some(blobs) => channels::are_signed(&**blobs, repository).await? || is_ours,
            None => self.git().hosted_on().is_none(),
        };
        Ok(match is_in_store {
            true => Origin::Store(self.records(repository), repository.clone()),
            false => Origin::GitHub(self.github.clone(), self.retry.clone(), repository.clone()),
        })
    }

    pub(crate) fn mirror(&self, address: MirrorAddress) -> Mirror {
        Mirror { address, http: self.http.clone(), s3: self.s3.clone(), retry: self.retry.clone() }
    }
}
