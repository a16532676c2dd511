//! How a project knows its embedded store.
//!
//! Git carries `lexops.toml` to every clone, and never the store. A clone that began an empty one
//! would know of no release, and would sign a second `v1.0.0`. So the configuration names the
//! store's id, and the store's folder holds the same id.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    documents::{Document, constant, json},
    error::{Code, Diagnosis, Diagnostic, Result},
    system::{Access, disk, random_bytes},
};

constant!(StoreSchema = "lexops-store/1");

#[derive(Serialize, Deserialize)]
struct Identity {
    schema: StoreSchema,
    id: String,
}

impl Document for Identity {
    const NAME: &str = "store's identity";
    const SCHEMAS: &[&str] = &["lexops-store/1"];
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(
        "this project's store is not at {}; git does not carry it, so a new clone has none",
        .0.display()
    )]
    Missing(PathBuf),
    #[error("{} is not the store that `store_id` in lexops.toml names", .0.display())]
    Other(PathBuf),
}

impl Diagnostic for StoreError {
    fn diagnose(&self) -> Diagnosis {
        Code::STORE_MISSING.hint(
            "work in the folder that has the store, or copy it and the keys here and run `lexops init`; \
             to go on without its releases, run `lexops init --new-store`",
        )
    }
}

/// The folder `.lexops/store`. It holds the id even if the back ends are configured to lie elsewhere.
#[derive(Clone)]
pub(crate) struct StoreHome {
    /// The project's folder.
    pub(crate) root: PathBuf,
}

impl StoreHome {
    /// The two embedded back ends, each by the name of its section and of its default folder.
    pub(crate) const PARTS: [&str; 2] = ["blobs", "releases"];

    pub(crate) fn folder(&self) -> PathBuf {
        self.root.join(".lexops/store")
    }

    pub(crate) fn id(&self) -> Result<Option<String>> {
        let file = self.identity_file();
        let identity = file.try_exists()?.then(|| disk::read_document::<Identity>(&file));
        Ok(identity.transpose()?.map(|identity| identity.id))
    }

    /// Gives the store an id, unless it has one, and gives that.
    pub(crate) fn establish(&self) -> Result<String> {
        let identity = Identity { schema: StoreSchema::Only, id: hex::encode(random_bytes(8)) };
        disk::create(&self.identity_file(), &json::pretty(&identity), Access::Anyone)?;
        Ok(disk::read_document::<Identity>(&self.identity_file())?.id)
    }

    /// Lets each back end that is missing begin empty.
    pub(crate) fn forget_starts(&self) -> Result<()> {
        let marks = Self::PARTS.map(|part| self.start_mark(part));
        Ok(marks.iter().filter(|mark| mark.exists()).try_for_each(fs_err::remove_file)?)
    }

    /// For a project with no id: whether git has brought what `init` wrote, and nothing it ignores.
    pub(crate) fn is_in_new_clone(&self) -> bool {
        let has = |name: &str| self.root.join(".lexops").join(name).exists();
        has(".gitignore") && !has("keys") && !has("store")
    }

    fn identity_file(&self) -> PathBuf {
        self.folder().join("store.json")
    }

    /// An empty file, which says that this back end has been written to.
    fn start_mark(&self, part: &str) -> PathBuf {
        self.folder().join(format!("{part}.started"))
    }
}

/// What a project knows of one of its embedded back ends.
#[derive(Clone)]
pub(crate) struct ExpectedStore {
    pub(crate) home: StoreHome,
    /// One of [`StoreHome::PARTS`].
    pub(crate) part: &'static str,
    /// Nothing for a configuration that names none.
    pub(crate) id: Option<String>,
}

impl ExpectedStore {
    /// Says whether the back end's catalog exists. If it does not, this must be the folder in which
    /// the store is still to begin.
    pub(super) fn find(&self, catalog: &Path) -> Result<bool> {
        // Read first: a rival that starts the store makes the catalog, and then this mark.
        let has_started = self.has_started()?;
        let (exists, folder) = (catalog.try_exists()?, disk::parent(catalog));
        let is_home = match &self.id {
            Some(id) => self.home.id()?.as_ref() == Some(id),
            None => !self.home.is_in_new_clone(),
        };
        match exists {
            // Several clones may share a store that is configured to lie elsewhere.
            true if is_home || !folder.starts_with(self.home.folder()) => Ok(true),
            true => Err(StoreError::Other(self.home.folder()).into()),
            false if is_home && !has_started => Ok(false),
            false => Err(StoreError::Missing(folder.to_owned()).into()),
        }
    }

    /// Whether the back end has been written to, so that its catalog must have tables.
    pub(super) fn has_started(&self) -> Result<bool> {
        Ok(self.home.start_mark(self.part).try_exists()?)
    }

    pub(super) fn note_start(&self) -> Result<()> {
        let mark = self.home.start_mark(self.part);
        if !mark.exists() && self.home.identity_file().exists() {
            disk::create(&mark, b"", Access::Anyone)?;
        }
        Ok(())
    }
}
