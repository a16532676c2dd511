//! The settings of flows, and what their trusted operators work with.

use super::{ConfigFile, FILE_NAME, Project, load};
use crate::{
    documents::Sha256,
    error::{Context, Result},
    flow::{Flows, ReleaseOperators},
    system::disk,
};

impl Project {
    /// The file is read again, so that a compilation knows which bytes its settings came from.
    pub(crate) fn flows(&self) -> Result<Flows> {
        let bytes = disk::read(&self.root.join(FILE_NAME), load::LIMIT)?;
        let file = ConfigFile::parse(&bytes).about(FILE_NAME)?;
        let repository = file.fleet.map(|fleet| fleet.ops_repository).or(file.repository);
        Ok(Flows {
            root: fs_err::canonicalize(&self.root)?,
            repository: repository.map(|it| it.to_string()).unwrap_or_default(),
            settings: file.flows,
            configuration: (FILE_NAME, Sha256::of(&bytes)),
        })
    }

    pub(crate) fn release_operators<'a>(&'a self, flows: &'a Flows) -> ReleaseOperators<'a> {
        let github = (!self.has_embedded_host()).then_some(&*self.github);
        ReleaseOperators {
            indexes: self.indexes(),
            host: &*self.forge.host,
            github,
            root: &flows.root,
        }
    }
}
