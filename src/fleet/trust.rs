//! Where the trust roots are read: from a file, or as Lex has it, from the code repository.

use std::path::PathBuf;

use super::{Fleet, FleetError};
use crate::{
    documents::{Commit, Document, TrustRoots},
    error::{Context, Gate, Result},
    system::disk,
    verify::Keys,
};

/// Whose signatures count.
#[derive(Clone)]
pub(crate) struct Trust {
    pub(crate) source: TrustSource,
    /// The trust roots may hold other keys too, which must not sign releases.
    pub(crate) release_key_ids: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum TrustSource {
    File(PathBuf),
    /// A path in the fleet's code repository.
    Code(String),
}

impl Trust {
    /// Roots in the code repository are read at `commit`, or else at the head of its main branch.
    /// A key that is revoked or retired at the head is so at every commit.
    pub(crate) async fn keys(
        &self,
        fleet: Option<&Fleet>,
        commit: Option<&Commit>,
    ) -> Result<Keys> {
        let roots = match (&self.source, fleet) {
            (TrustSource::File(path), _) => disk::read_document(path).gate(Gate::Key)?,
            (TrustSource::Code(path), Some(fleet)) => {
                let code = fleet.code().await.gate(Gate::Key)?;
                let read = async |commit: &Commit| {
                    let bytes = code.read(commit, path, TrustRoots::LIMIT).await?;
                    TrustRoots::parse(&bytes).about(code.describe(commit, path))
                };
                let newest = read(code.tip()?).await.gate(Gate::Key)?;
                match commit {
                    Some(commit) => {
                        code.require("build commit", commit).gate(Gate::Sources)?;
                        read(commit).await.gate(Gate::Key)?.restricted_by(&newest)
                    }
                    None => newest,
                }
            }
            (TrustSource::Code(_), None) => {
                return Err(FleetError::Setting(
                    "`trust.code_path` needs a [fleet] section in lexops.toml".to_owned(),
                )
                .into());
            }
        };
        Ok(Keys::new(roots).only(self.release_key_ids.clone()))
    }
}
