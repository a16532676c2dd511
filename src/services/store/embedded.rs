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

use super::{
    JSON, Labels, Record, Records, Sent, StagedFile, Staging, Stored, Version, blocks::Blocks,
};
use crate::{
    documents::Sha256,
    error::Result,
    services::{
        Body, Conditional, EMBEDDED, Retry, ServiceError,
        database::{Database, parsed},
        store_home::ExpectedStore,
    },
    system::{Access, Meter, Scratch, Sink, disk, random_bytes},
};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE blobs(
        name TEXT PRIMARY KEY, etag TEXT NOT NULL, size INTEGER NOT NULL,
        content_type TEXT NOT NULL, metadata TEXT NOT NULL, object TEXT NOT NULL);
"];

#[derive(Clone)]
pub(crate) struct EmbeddedStore {
    root: PathBuf,
    catalog: Database,
}

impl EmbeddedStore {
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

    /// A blob, and its file in `objects/`.
    fn find(&self, db: &Connection, name: &str) -> rusqlite::Result<Option<(StagedFile, String)>> {
        let found = |row: &Row| Ok((self.info(row)?, row.get("object")?));
        db.query_row("SELECT * FROM blobs WHERE name = ?", [name], found).optional()
    }

    fn info(&self, row: &Row) -> rusqlite::Result<StagedFile> {
        let metadata = serde_json::from_value(parsed(row, "metadata")?).unwrap_or_default();
        Ok(StagedFile {
            name: row.get("name")?,
            version: Version(row.get("etag")?),
            size: row.get("size")?,
            labels: Labels { content_type: row.get("content_type")?, metadata },
            lacks: None,
            may_be_mislabelled: false,
            stored: Some(Stored::File(self.objects().join(row.get::<_, String>("object")?))),
        })
    }

    fn open(&self, name: &str) -> Result<Option<(StagedFile, fs_err::File)>> {
        self.catalog.read(|db| {
            let Some((info, object)) = self.find(db, name)? else { return Ok(None) };
            Ok(Some((info, fs_err::File::open(self.objects().join(object))?)))
        })
    }

    fn store(
        &self,
        name: &str,
        labels: &Labels,
        seen: Option<&Version>,
        fill: impl FnOnce(&mut std::fs::File) -> Result<()>,
    ) -> Result<Conditional<Version>> {
        let scratch = Scratch::new(&self.root.join("incoming"))?;
        let incoming = scratch.join("object");
        let mut file = fs_err::File::create(&incoming)?;
        fill(file.file_mut())?;
        file.sync_all()?;
        let size = file.metadata()?.len();
        drop(file);

        let version = new_version();
        let extension =
            Path::new(name).extension().and_then(|extension| extension.to_str()).unwrap_or("bin");
        let object = format!("{}.{extension}", version.0);
        self.change(name, seen, |db| {
            fs_err::create_dir_all(self.objects())?;
            fs_err::rename(&incoming, self.objects().join(&object))?;
            disk::sync_folder(&self.objects())?;
            let metadata = serde_json::json!(labels.metadata).to_string();
            let row = params![name, version.0, size, labels.content_type, metadata, object];
            db.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, ?, ?)", row)?;
            Ok(version.clone())
        })
    }

    /// Makes a change if the blob is still as it was `seen`, then removes the file that it left unnamed.
    fn change<T>(
        &self,
        name: &str,
        seen: Option<&Version>,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<Conditional<T>> {
        let (outcome, replaced) = self.catalog.write(|db| {
            let before = self.find(db, name)?;
            if before.as_ref().map(|(info, _)| &info.version) != seen {
                return Ok((Conditional::Stale, None));
            }
            let value = work(db)?;
            let after = self.find(db, name)?.map(|(_, object)| object);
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
impl Records for EmbeddedStore {
    fn location(&self) -> String {
        EMBEDDED.to_owned()
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list(prefix).await?.into_iter().map(|blob| blob.name).collect())
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        self.with(name, move |store, name| {
            let Some((info, file)) = store.open(name)? else { return Ok(None) };
            Ok(Some(Record { bytes: disk::read_from(file, name, limit)?, version: info.version }))
        })
        .await
    }

    async fn remove(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        self.delete(name, seen).await
    }

    async fn version(&self, name: &str) -> Result<Option<Version>> {
        Ok(self.head(name).await?.map(|blob| blob.version))
    }

    async fn swap(
        &self,
        name: &str,
        seen: Option<&Version>,
        bytes: Bytes,
    ) -> Result<Conditional<Version>> {
        let labels = Labels { content_type: JSON.to_owned(), metadata: Default::default() };
        let seen = seen.cloned();
        self.with(name, move |store, name| {
            store.store(name, &labels, seen.as_ref(), |file| Ok(file.write_all(&bytes)?))
        })
        .await
    }
}

#[async_trait]
impl Blocks for EmbeddedStore {
    async fn pending_blocks(&self, name: &str) -> Result<BTreeSet<Sha256>> {
        let names = self.with(name, |store, name| disk::names_in(&store.blocks(name))).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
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
}

#[async_trait]
impl Staging for EmbeddedStore {
    fn location(&self) -> String {
        EMBEDDED.to_owned()
    }

    async fn head(&self, name: &str) -> Result<Option<StagedFile>> {
        self.with(name, |store, name| {
            store.catalog.read(|db| Ok(store.find(db, name)?.map(|(info, _)| info)))
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<StagedFile>> {
        self.with(prefix, |store, prefix| {
            store.catalog.read(|db| {
                let mut query = db.prepare("SELECT * FROM blobs WHERE name >= ?1 AND name < ?1 || char(1114111) ORDER BY name")?;
                Ok(query.query_map([prefix], |row| store.info(row))?.collect::<Result<_, _>>()?)
            })
        })
        .await
    }

    async fn download(&self, blob: &StagedFile, sink: &Sink) -> Result<Conditional<()>> {
        let (version, sink) = (blob.version.clone(), sink.clone());
        self.with(&blob.name, move |store, name| match store.open(name)? {
            Some((info, mut file)) if info.version == version => {
                file.seek(SeekFrom::Start(sink.len()))?;
                Ok(Conditional::Done(sink.fill(file)?))
            }
            _ => Ok(Conditional::Stale),
        })
        .await
    }

    async fn delete(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        let seen = seen.clone();
        self.with(name, move |store, name| {
            store.sweep()?;
            store.change(name, Some(&seen), |db| {
                Ok(db.execute("DELETE FROM blobs WHERE name = ?", [name]).map(drop)?)
            })
        })
        .await
    }

    async fn relabel(
        &self,
        name: &str,
        seen: &Version,
        labels: &Labels,
    ) -> Result<Conditional<()>> {
        let (seen, labels) = (seen.clone(), labels.clone());
        self.with(name, move |store, name| {
            store.change(name, Some(&seen), |db| {
                let row = (
                    new_version().0,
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

    async fn send(
        &self,
        name: &str,
        file: (&Body, &Labels),
        retry: &Retry,
        meter: &Meter,
    ) -> Result<Sent> {
        self.send_blocks(name, file, retry, meter).await
    }

    async fn commit(
        &self,
        name: &str,
        seen: Option<&Version>,
        sent: &Sent,
    ) -> Result<Conditional<()>> {
        let (ids, labels, seen) = (sent.blocks().to_vec(), sent.labels.clone(), seen.cloned());
        self.with(name, move |store, name| {
            let outcome = store.store(name, &labels, seen.as_ref(), |file| {
                for id in ids {
                    let mut block = std::fs::File::open(store.blocks(name).join(id.to_string()))
                        .map_err(|_| discarded(name))?;
                    io::copy(&mut block, file)?;
                }
                Ok(())
            })?;
            if outcome == Conditional::Stale {
                return Ok(Conditional::Stale);
            }
            let _ = std::fs::remove_dir_all(store.blocks(name));
            Ok(Conditional::Done(()))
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

fn new_version() -> Version {
    Version(format!("0x{}", hex::encode_upper(random_bytes(10))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn conforms() {
        let folder = tempfile::tempdir().unwrap();
        let connect = || EmbeddedStore::new(folder.path().join("blobs"), None);
        super::super::conformance::run(
            &|| std::sync::Arc::new(connect()),
            &connect(),
            Default::default(),
        )
        .await;
    }

    #[tokio::test]
    async fn reading_creates_nothing_and_a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("blobs");
        assert_eq!(EmbeddedStore::new(root.clone(), None).list("").await.unwrap(), []);
        assert!(!root.exists());

        std::fs::create_dir(&root).unwrap();
        Connection::open(root.join("catalog.sqlite"))
            .unwrap()
            .pragma_update(None, "user_version", 99)
            .unwrap();
        assert_eq!(
            EmbeddedStore::new(root, None).list("").await.unwrap_err().code(),
            "FORMAT_TOO_NEW"
        );
    }
}
