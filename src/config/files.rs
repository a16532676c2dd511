//! `[files]`, and what a release of files is given of the project.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Project, fleet::WORK, variable};
use crate::{
    documents::{Approval, Channel, Repository, Sha256},
    error::{Error, Result},
    files::{FilesProject, FilesSettings, Offered, OwnKeys, checks},
    services::Hook,
    transaction::{Limits, TransactionError},
};

/// Releases of files.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct FilesSection {
    /// Programs that must exit 0 before a release is signed, by name. `{dir}` stands for a copy of its files.
    pub(super) checks: BTreeMap<String, Hook>,
    /// A larger file is split into parts. By default, the most that the host takes. A cut upload
    /// repeats a whole part, so a smaller number suits a bad line.
    #[schemars(range(min = 1))]
    max_asset_bytes: Option<u64>,
}

impl FilesSection {
    pub(super) fn validate(&self) -> Result<(), String> {
        if self.max_asset_bytes == Some(0) {
            return Err("`files.max_asset_bytes` must be at least 1".to_owned());
        }
        for (name, hook) in &self.checks {
            if name.replace('_', "-").parse::<Channel>().is_err() {
                return Err(format!(
                    "{name:?} in `files.checks` must be a name of lower-case letters, digits, `-` and `_`"
                ));
            }
            // One that reads `dist/` would pass whatever has been staged.
            if !hook.mentions(checks::FOLDER) {
                return Err(format!(
                    "`files.checks.{name}.command` has no {{dir}}, so it would not see the release's files"
                ));
            }
        }
        Ok(())
    }
}

impl Project {
    /// For a release that is to have approvals, and no `model.sig`.
    pub(crate) fn files_settings(&self, own_keys: OwnKeys) -> FilesSettings {
        let (FilesSection { checks, max_asset_bytes }, limits) =
            (&self.file.files, self.destination().limits());
        let asset_bytes = limits.asset_bytes.min(max_asset_bytes.unwrap_or(u64::MAX));
        FilesSettings {
            own_keys: own_keys.into(),
            limits: Limits { asset_bytes, ..limits },
            is_model: false,
            has_approvals: true,
            checks: checks.clone(),
            hooks: self.hook_runner(),
            work: self.root.join(WORK),
        }
    }

    /// For the `given` repository, or else the configured one. `replace_pointer` is the digest of a
    /// current release that may be replaced although it does not verify.
    pub(crate) async fn files(
        &self,
        given: Option<&Repository>,
        replace_pointer: Option<Sha256>,
    ) -> Result<FilesProject<'_>> {
        let (repository, keys) = (self.repository(given)?, self.keys().await?);
        let read = |text: String| {
            let warn = |error: &Error| {
                self.retry.reporter.warn(&format!("{} is passed over: {error}", Offered::VARIABLE))
            };
            Approval::parse_all(text.as_bytes()).inspect_err(warn).ok()
        };
        let approvals = variable(Offered::VARIABLE).and_then(read).into_iter().flatten();
        let approvals = Vec::from_iter(approvals.map(|approval| Offered { approval, file: None }));
        Ok(FilesProject {
            settings: FilesSettings {
                has_approvals: keys.roots().threshold > 1 || !approvals.is_empty(),
                ..self.files_settings(self.own_keys(&keys))
            },
            maintainer: self.maintainer(&repository, keys, replace_pointer),
            staging: self.staging.clone().ok_or(TransactionError::NoStore.into()),
            builder: super::github::builder(self.releases_on_github()),
            approvals,
            root: self.root.clone(),
        })
    }
}
