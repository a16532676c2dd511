//! The changes that lexops makes to `lexops.toml`. They keep the comments and the order.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Value};

use super::{ConfigError, ConfigFile, FILE_NAME, Project, load};
use crate::{
    documents::text,
    error::{Context, Result},
    system::disk,
};

impl Project {
    pub(crate) fn set_store_id(&self, id: &str) -> Result<()> {
        self.edit(|document| set(&mut document["store_id"], id))
    }

    pub(super) fn edit(&self, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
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

pub(super) fn set(item: &mut Item, value: impl Into<Value>) {
    let mut value = value.into();
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
}
