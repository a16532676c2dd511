//! The embedded blob store: a SQLite catalog, and one file for each blob's bytes.
//!
//! A file is written aside and renamed into `objects/` inside the catalog's write transaction. It
//! is never changed afterwards, so a reader that has opened it keeps its version.

use std::{
    collections::BTreeSet,
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Blob, BlobInfo, BlobStore, Condition, JSON, Labels};
use crate::{
    disk::{self, Access, Scratch, Sink},
    documents::{ETag, Sha256},
    error::Result,
    random::random_bytes,
    services::{
        Conditional, EMBEDDED, ServiceError,
        database::{Database, parsed},
        store::ExpectedStore,
    },
};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE blobs(
        name TEXT PRIMARY KEY, etag TEXT NOT NULL, size INTEGER NOT NULL,
        content_type TEXT NOT NULL, metadata TEXT NOT NULL, object TEXT NOT NULL);
"];

#[derive(Clone)]
pub(crate) struct LocalBlobs {
    root: PathBuf,
    catalog: Database,
}

impl LocalBlobs {
    pub(crate) fn new(root: PathBuf, expected: Option<ExpectedStore>) -> Self {
        Self {
            catalog: Database::new(root.join("catalog.sqlite"), MIGRATIONS, Access::Anyone)
                .expecting(expected),
            root,
        }
    }

    async fn with<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Self, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, name) = (self.clone(), name.to_owned());
        disk::blocking(move || work(&store, &name)).await
    }

    fn objects(&self) -> PathBuf {
        self.root.join("objects")
    }

    fn blocks(&self, name: &str) -> PathBuf {
        self.root.join("blocks").join(Sha256::of(name.as_bytes()).to_string())
    }

    fn open(&self, name: &str) -> Result<Option<(BlobInfo, fs_err::File)>> {
        self.catalog.read(|db| {
            let Some((info, object)) = find(db, name)? else { return Ok(None) };
            Ok(Some((info, fs_err::File::open(self.objects().join(object))?)))
        })
    }

    fn store(
        &self,
        name: &str,
        labels: &Labels,
        condition: &Condition,
        fill: impl FnOnce(&mut std::fs::File) -> Result<()>,
    ) -> Result<Conditional<ETag>> {
        let scratch = Scratch::new(&self.root.join("incoming"))?;
        let incoming = scratch.join("object");
        let mut file = fs_err::File::create(&incoming)?;
        fill(file.file_mut())?;
        file.sync_all()?;
        let size = file.metadata()?.len();
        drop(file);

        let etag = new_etag();
        let extension =
            Path::new(name).extension().and_then(|extension| extension.to_str()).unwrap_or("bin");
        let object = format!("{etag}.{extension}");
        self.change(name, condition, |db| {
            fs_err::create_dir_all(self.objects())?;
            fs_err::rename(&incoming, self.objects().join(&object))?;
            disk::sync_folder(&self.objects())?;
            let metadata = serde_json::json!(labels.metadata).to_string();
            let row = params![name, etag.as_str(), size, labels.content_type, metadata, object];
            db.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, ?, ?)", row)?;
            Ok(etag.clone())
        })
    }

    /// Makes a change if the condition holds, then removes the file that it left unnamed.
    fn change<T>(
        &self,
        name: &str,
        condition: &Condition,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<Conditional<T>> {
        let (outcome, replaced) = self.catalog.write(|db| {
            let before = find(db, name)?;
            let holds = match condition {
                Condition::Absent => before.is_none(),
                Condition::Unchanged(etag) => {
                    before.as_ref().is_some_and(|(info, _)| info.etag == *etag)
                }
            };
            if !holds {
                return Ok((Conditional::Stale, None));
            }
            let value = work(db)?;
            let after = find(db, name)?.map(|(_, object)| object);
            Ok((
                Conditional::Done(value),
                before.map(|(_, object)| object).filter(|object| Some(object) != after.as_ref()),
            ))
        })?;
        if let Some(object) = replaced {
            // If this fails, or we are killed first, the next sweep removes it.
            let _ = std::fs::remove_file(self.objects().join(object));
        }
        Ok(outcome)
    }

    /// Removes files that a killed writer left. Under the write lock, no live writer has any.
    fn sweep(&self) -> Result<()> {
        self.catalog.write(|db| {
            let mut query = db.prepare("SELECT object FROM blobs")?;
            let named =
                query.query_map([], |row| row.get(0))?.collect::<Result<BTreeSet<String>, _>>()?;
            for entry in std::fs::read_dir(self.objects()).into_iter().flatten().flatten() {
                if !named.contains(&*entry.file_name().to_string_lossy()) {
                    let _ = std::fs::remove_file(entry.path());
                }
            }
            Ok(())
        })
    }
}

#[async_trait]
impl BlobStore for LocalBlobs {
    fn location(&self) -> String {
        EMBEDDED.to_owned()
    }

    async fn head(&self, name: &str) -> Result<Option<BlobInfo>> {
        self.with(name, |store, name| {
            store.catalog.read(|db| Ok(find(db, name)?.map(|(info, _)| info)))
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<BlobInfo>> {
        self.with(prefix, |store, prefix| {
            store.catalog.read(|db| {
                let mut query = db.prepare("SELECT * FROM blobs WHERE name >= ?1 AND name < ?1 || char(1114111) ORDER BY name")?;
                Ok(query.query_map([prefix], info)?.collect::<Result<_, _>>()?)
            })
        })
        .await
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Blob>> {
        self.with(name, move |store, name| {
            let Some((info, file)) = store.open(name)? else { return Ok(None) };
            Ok(Some(Blob { bytes: disk::read_from(file, name, limit)?, etag: info.etag }))
        })
        .await
    }

    async fn download(&self, blob: &BlobInfo, sink: &Sink) -> Result<Conditional<()>> {
        let (etag, sink) = (blob.etag.clone(), sink.clone());
        self.with(&blob.name, move |store, name| match store.open(name)? {
            Some((info, mut file)) if info.etag == etag => {
                file.seek(SeekFrom::Start(sink.len()))?;
                Ok(Conditional::Done(sink.fill(file)?))
            }
            _ => Ok(Conditional::Stale),
        })
        .await
    }

    async fn put(
        &self,
        name: &str,
        bytes: Bytes,
        condition: &Condition,
    ) -> Result<Conditional<ETag>> {
        let (labels, condition) = (
            Labels { content_type: JSON.to_owned(), metadata: Default::default() },
            condition.clone(),
        );
        self.with(name, move |store, name| {
            store.store(name, &labels, &condition, |file| Ok(file.write_all(&bytes)?))
        })
        .await
    }

    async fn delete(&self, name: &str, etag: &ETag) -> Result<Conditional<()>> {
        let condition = Condition::Unchanged(etag.clone());
        self.with(name, move |store, name| {
            store.sweep()?;
            store.change(name, &condition, |db| {
                Ok(db.execute("DELETE FROM blobs WHERE name = ?", [name]).map(drop)?)
            })
        })
        .await
    }

    async fn relabel(&self, name: &str, etag: &ETag, labels: &Labels) -> Result<Conditional<()>> {
        let (condition, labels) = (Condition::Unchanged(etag.clone()), labels.clone());
        self.with(name, move |store, name| {
            store.change(name, &condition, |db| {
                let row = (
                    new_etag().to_string(),
                    &labels.content_type,
                    serde_json::json!(labels.metadata).to_string(),
                    name,
                );
                Ok(db
                    .execute(
                        "UPDATE blobs SET etag = ?, content_type = ?, metadata = ? WHERE name = ?",
                        row,
                    )
                    .map(drop)?)
            })
        })
        .await
    }

    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>> {
        self.with(name, |store, name| match fs_err::read_dir(store.blocks(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            entries => Ok(entries?
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .collect()),
        })
        .await
    }

    async fn put_block(&self, name: &str, id: &Sha256, bytes: Bytes) -> Result<()> {
        let id = id.to_string();
        self.with(name, move |store, name| {
            match disk::write(&store.blocks(name).join(id), &bytes) {
                Err(_) if !store.blocks(name).exists() && store.root.exists() => {
                    Err(discarded(name))
                }
                written => written,
            }
        })
        .await
    }

    async fn commit_blocks(
        &self,
        name: &str,
        ids: &[Sha256],
        labels: &Labels,
        condition: &Condition,
    ) -> Result<Conditional<ETag>> {
        let (ids, labels, condition) = (ids.to_vec(), labels.clone(), condition.clone());
        self.with(name, move |store, name| {
            let outcome = store.store(name, &labels, &condition, |file| {
                for id in ids {
                    let mut block = std::fs::File::open(store.blocks(name).join(id.to_string()))
                        .map_err(|_| discarded(name))?;
                    io::copy(&mut block, file)?;
                }
                Ok(())
            })?;
            if outcome != Conditional::Stale {
                let _ = std::fs::remove_dir_all(store.blocks(name));
            }
            Ok(outcome)
        })
        .await
    }
}

/// As in Azure, a commit discards every pending block of its blob, a rival uploader's too.
fn discarded(name: &str) -> crate::Error {
    ServiceError::transient(
        format!("writing {name}"),
        "a block is not there; another upload may have ended first",
    )
    .into()
}

fn new_etag() -> ETag {
    format!("0x{}", hex::encode_upper(random_bytes(10)))
        .parse()
        .expect("this is the form of an ETag")
}

fn find(db: &Connection, name: &str) -> rusqlite::Result<Option<(BlobInfo, String)>> {
    db.query_row("SELECT * FROM blobs WHERE name = ?", [name], |row| {
        Ok((info(row)?, row.get("object")?))
    })
    .optional()
}

fn info(row: &Row) -> rusqlite::Result<BlobInfo> {
    let metadata = serde_json::from_value(parsed(row, "metadata")?).unwrap_or_default();
    Ok(BlobInfo {
        name: row.get("name")?,
        etag: parsed(row, "etag")?,
        size: row.get("size")?,
        labels: Labels { content_type: row.get("content_type")?, metadata },
        is_block_blob: true,
        is_encrypted: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn conforms() {
        let folder = tempfile::tempdir().unwrap();
        super::super::conformance::run(&|| {
            std::sync::Arc::new(LocalBlobs::new(folder.path().join("blobs"), None))
        })
        .await;
    }

    #[tokio::test]
    async fn reading_creates_nothing_and_a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("blobs");
        assert_eq!(LocalBlobs::new(root.clone(), None).list("").await.unwrap(), []);
        assert!(!root.exists());

        std::fs::create_dir(&root).unwrap();
        Connection::open(root.join("catalog.sqlite"))
            .unwrap()
            .pragma_update(None, "user_version", 99)
            .unwrap();
        assert_eq!(
            LocalBlobs::new(root, None).list("").await.unwrap_err().code(),
            "FORMAT_TOO_NEW"
        );
    }
}
