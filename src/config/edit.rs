//! The changes that lexops makes to `lexops.toml`. They keep the comments and the order.

use std::path::Path;

use toml_edit::{Array, DocumentMut, Item, Table, Value};

use super::{ConfigError, ConfigFile, FILE_NAME, Project, load};
use crate::{
    disk,
    documents::{Sha256, text},
    error::{Context, Result},
};

/// Where a signing key's private half is.
pub(crate) enum KeyHome {
    /// A path from the project's root.
    File(String),
    VaultVersion(String),
}

impl Project {
    /// Makes this the key that signs, and the one that signed until now an earlier one.
    pub(crate) fn switch_key(
        &self,
        key_id: &str,
        fingerprint: Sha256,
        home: &KeyHome,
    ) -> Result<()> {
        self.edit(|document| {
            set(&mut document["signing"]["key_id"], key_id);
            set(&mut document["signing"]["fingerprint"], fingerprint.to_string());
            match home {
                KeyHome::File(path) => set(&mut document["signing"]["key_file"], path),
                KeyHome::VaultVersion(version) => {
                    set(&mut document["signing"]["key_vault"]["version"], version)
                }
            }
            let earlier = self.trust().release_key_ids;
            document.entry("trust").or_insert(Table::new().into());
            set(
                &mut document["trust"]["earlier_key_ids"],
                Array::from_iter(earlier.iter().filter(|id| *id != key_id)),
            );
        })
    }

    pub(crate) fn set_store_id(&self, id: &str) -> Result<()> {
        self.edit(|document| set(&mut document["store_id"], id))
    }

    fn edit(&self, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
        let path = fs_err::canonicalize(self.root.join(FILE_NAME))?;
        let mut document = read(&path)?;
        change(&mut document);
        let text = document.to_string();
        ConfigFile::parse(text.as_bytes()).about(path.display())?;
        disk::write(&path, text.as_bytes())
    }
}

fn read(path: &Path) -> Result<DocumentMut> {
    let parsed = text::decode(&disk::read(path, load::LIMIT)?)?.parse();
    parsed.map_err(|error| ConfigError::Invalid(format!("{error}"))).about(path.display())
}

fn set(item: &mut Item, value: impl Into<Value>) {
    let mut value = value.into();
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
}
