//! The settings of flows, and what their trusted operators work with.

use toml_edit::{Array, Item, Table, value};

use super::{ConfigFile, FILE_NAME, Project, load};
use crate::{
    documents::Sha256,
    error::{Context, Result},
    flow::{Flows, IndexOperators},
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

    pub(crate) fn index_operators<'a>(&'a self, flows: &'a Flows) -> IndexOperators<'a> {
        let github = (!self.has_embedded_host()).then_some(&*self.github);
        IndexOperators {
            indexes: self.indexes(),
            host: self.destination(),
            github,
            root: &flows.root,
        }
    }

    /// Gives a role that has no identity the one that git has. Says whether it did.
    pub(crate) fn add_role(&self, role: &str) -> Result<bool> {
        let is_new = !self.file.flows.has_role(role);
        if is_new {
            self.edit(|document| {
                let mut identity = Table::new();
                (identity["kind"], identity["command"]) = (value("command"), value("git"));
                identity["args"] = value(Array::from_iter(["config", "user.name"]));
                let implicit = || {
                    let mut table = Table::new();
                    table.set_implicit(true);
                    Item::Table(table)
                };
                document["flows"].or_insert(implicit())["identity"].or_insert(implicit())[role] =
                    identity.into();
            })?;
        }
        Ok(is_new)
    }
}
