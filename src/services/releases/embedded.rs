//! The embedded release host: a SQLite catalog, and a folder of assets for each release.
//!
//! Publishing locks a release, spends its tag for good, and signs a statement of its assets with
//! a key that belongs to the store.

use std::{
    io::{Seek, SeekFrom},
    path::PathBuf,
};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::{
    Asset, Immutability, Publication, Release, ReleaseHost, Shown, SourceChanged, TagRef, Upload,
};
use crate::{
    documents::{Commit, Listing, PrivateKey, Repository, Tag},
    error::Result,
    services::{
        Conditional, EMBEDDED, ServiceError,
        database::{Database, parsed},
        signer,
        store_home::ExpectedStore,
    },
    system::{Access, Meter, Scratch, Sink, disk},
    verify::{Attested, Authority, attestation::embedded},
};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE mutable_repositories(repository TEXT PRIMARY KEY);
    CREATE TABLE tags(
        repository TEXT NOT NULL, tag TEXT NOT NULL, target TEXT NOT NULL,
        PRIMARY KEY(repository, tag));
    CREATE TABLE releases(
        id INTEGER PRIMARY KEY AUTOINCREMENT, repository TEXT NOT NULL, tag TEXT NOT NULL,
        target TEXT NOT NULL, title TEXT NOT NULL, notes TEXT NOT NULL,
        prerelease INTEGER NOT NULL, draft INTEGER NOT NULL DEFAULT 1,
        immutable INTEGER NOT NULL DEFAULT 0, published_at INTEGER);
    CREATE UNIQUE INDEX public_tags ON releases(repository, tag) WHERE NOT draft;
    CREATE TABLE assets(
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        release_id INTEGER NOT NULL REFERENCES releases ON DELETE CASCADE, name TEXT NOT NULL,
        state TEXT NOT NULL, size INTEGER NOT NULL, sha256 TEXT, UNIQUE(release_id, name));
    -- A row outlives its release, and so also records that the tag is spent.
    CREATE TABLE attestations(
        repository TEXT NOT NULL, tag TEXT NOT NULL, target TEXT NOT NULL, statement BLOB NOT NULL,
        PRIMARY KEY(repository, tag));
"];

#[derive(Clone)]
pub(crate) struct EmbeddedReleases {
    root: PathBuf,
    catalog: Database,
}

/// One repository's part of the store.
struct Shelf {
    store: EmbeddedReleases,
    repository: Repository,
}

impl EmbeddedReleases {
    pub(crate) fn new(root: PathBuf, expected: Option<ExpectedStore>) -> Self {
        Self {
            catalog: Database::new(root.join("catalog.sqlite"), MIGRATIONS, Access::Anyone)
                .expecting(expected),
            root,
        }
    }

    fn key_path(&self) -> PathBuf {
        self.root.join("host-key.pem")
    }

    async fn with<T: Send + 'static>(
        &self,
        repository: &Repository,
        work: impl FnOnce(&Shelf) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, repository) = (self.clone(), repository.clone());
        disk::blocking(move || {
            let repository = store.catalog.read(|db| spelling(db, repository))?;
            work(&Shelf { store, repository })
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        repository: &Repository,
        work: impl FnOnce(&Shelf, &Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(repository, |shelf| shelf.store.catalog.read(|db| work(shelf, db))).await
    }

    async fn write<T: Send + 'static>(
        &self,
        repository: &Repository,
        work: impl FnOnce(&Shelf, &Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(repository, |shelf| shelf.store.catalog.write(|db| work(shelf, db))).await
    }
}

impl Shelf {
    fn name(&self) -> &str {
        self.repository.as_str()
    }

    fn folder(&self, release: u64) -> PathBuf {
        self.store
            .root
            .join(self.repository.owner())
            .join(self.repository.name())
            .join(release.to_string())
    }

    fn releases(&self, db: &Connection, filter: &str, params: impl Params) -> Result<Vec<Release>> {
        let mut query =
            db.prepare(&format!("SELECT * FROM releases WHERE repository = ? AND {filter}"))?;
        let release = |row: &Row| {
            let id = row.get("id")?;
            Ok(Release {
                id,
                tag: row.get("tag")?,
                target: row.get("target")?,
                title: row.get("title")?,
                notes: row.get("notes")?,
                draft: row.get("draft")?,
                prerelease: row.get("prerelease")?,
                immutable: row.get("immutable")?,
                published_at: row
                    .get::<_, Option<i64>>("published_at")?
                    .and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()),
                url: self.folder(id).display().to_string(),
            })
        };
        Ok(query.query_map(params, release)?.collect::<Result<_, _>>()?)
    }

    fn release(&self, db: &Connection, id: u64) -> Result<Option<Release>> {
        Ok(self.releases(db, "id = ?", params![self.name(), id])?.pop())
    }

    fn public_release(&self, db: &Connection, tag: &Tag) -> Result<Option<Release>> {
        Ok(self.releases(db, "tag = ? AND NOT draft", [self.name(), tag.as_str()])?.pop())
    }

    fn tag(&self, db: &Connection, tag: &Tag) -> Result<Option<Commit>> {
        let query = "SELECT target FROM tags WHERE repository = ? AND tag = ?";
        Ok(db
            .query_row(query, [self.name(), tag.as_str()], |row| parsed(row, "target"))
            .optional()?)
    }

    fn create_tag(&self, db: &Connection, tag: &Tag, commit: &Commit) -> Result<bool> {
        Ok(db.execute(
            "INSERT OR IGNORE INTO tags VALUES (?, ?, ?)",
            [self.name(), tag.as_str(), commit.as_str()],
        )? == 1)
    }

    fn locks_releases(&self, db: &Connection) -> Result<bool> {
        Ok(!db
            .prepare("SELECT 1 FROM mutable_repositories WHERE repository = ?")?
            .exists([self.name()])?)
    }

    /// The release that an asset belongs to, and the asset's file.
    fn asset(&self, db: &Connection, id: u64) -> Result<Option<(Release, PathBuf)>> {
        let query = "SELECT release_id, name FROM assets WHERE id = ?";
        let Some((release, name)) =
            db.query_row(query, [id], |row| <(u64, String)>::try_from(row)).optional()?
        else {
            return Ok(None);
        };
        Ok(self.release(db, release)?.map(|found| (found, self.folder(release).join(name))))
    }

    /// Nothing locks the files of a public release here, so its list says which are still there, and
    /// how large they are now.
    fn as_on_disk(&self, release: u64, listed: Vec<Asset>) -> Result<Vec<Asset>> {
        let (folder, mut present) = (self.folder(release), Vec::new());
        for asset in listed {
            match fs_err::metadata(folder.join(&asset.name)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                file => present.push(Asset { size: file?.len(), ..asset }),
            }
        }
        Ok(present)
    }

    fn publish(
        &self,
        db: &Connection,
        id: u64,
        tag: &Tag,
        listing: &Listing,
    ) -> Result<Publication> {
        if self.public_release(db, tag)?.is_some() {
            return Ok(Publication::Rejected("the tag has a public release already".to_owned()));
        }
        if !self.release(db, id)?.is_some_and(|release| release.draft) {
            return Ok(Publication::Rejected("there is no such draft".to_owned()));
        }
        if db
            .prepare("SELECT 1 FROM attestations WHERE repository = ? AND tag = ?")?
            .exists([self.name(), tag.as_str()])?
        {
            return Ok(Publication::TagSpent);
        }
        let locks = self.locks_releases(db)?;
        db.execute(
            "UPDATE releases SET draft = 0, immutable = ?, tag = ?, target = ?, title = ?, notes = ?, prerelease = ?,
             published_at = unixepoch() WHERE id = ?",
            params![locks, tag.as_str(), listing.shown_target(), listing.title, listing.notes, listing.prerelease, id],
        )?;
        self.create_tag(db, tag, &listing.target)?;
        if locks {
            let attested = Attested {
                repository: self.repository.clone(),
                repository_id: None,
                signed_at: None,
                tag: tag.to_string(),
                tag_object: self.tag(db, tag)?.expect("the tag was just ensured"),
                assets: assets(db, id)?
                    .into_iter()
                    .filter_map(|asset| Some((asset.name, asset.sha256?)))
                    .collect(),
            };
            let statement = embedded::sign(&attested, &self.host_key()?);
            let row = params![self.name(), tag.as_str(), attested.tag_object.as_str(), statement];
            db.execute("INSERT INTO attestations VALUES (?, ?, ?, ?)", row)?;
        }
        Ok(Publication::Accepted)
    }

    fn host_key(&self) -> Result<PrivateKey> {
        let path = self.store.key_path();
        if !path.try_exists()? {
            signer::create_key_file(&path)?;
        }
        signer::read_key_file(&path)
    }

    fn upload(&self, release: u64, upload: &Upload, meter: Meter) -> Result<Conditional<Asset>> {
        let scratch = Scratch::new(&self.store.root.join(".incoming"))?;
        let incoming = scratch.join("asset");
        // A link fails across file systems, and on those that have none.
        if upload.staged.as_ref().is_none_or(|file| std::fs::hard_link(file, &incoming).is_err()) {
            let sink = Sink::file(&incoming)?.metered(meter);
            sink.fill(upload.body.open()?)?;
            if sink.measure() != upload.measure {
                return Err(SourceChanged(upload.name.clone()).into());
            }
            sink.sync()?;
        }
        self.store.catalog.write(|db| {
            if !self.release(db, release)?.is_some_and(|release| release.draft) {
                return Ok(Conditional::Stale);
            }
            let row = params![
                release,
                upload.name.as_str(),
                Asset::UPLOADED,
                upload.measure.size,
                upload.measure.sha256.to_string()
            ];
            let insert =
                "INSERT INTO assets(release_id, name, state, size, sha256) VALUES (?, ?, ?, ?, ?)
                          ON CONFLICT DO NOTHING RETURNING *";
            let Some(asset) = db.query_one(insert, row, asset).optional()? else {
                return Ok(Conditional::Stale);
            };
            let folder = self.folder(release);
            fs_err::create_dir_all(&folder)?;
            fs_err::rename(&incoming, folder.join(upload.name.as_str()))?;
            disk::sync_folder(&folder)?;
            Ok(Conditional::Done(asset))
        })
    }
}

#[async_trait]
impl ReleaseHost for EmbeddedReleases {
    fn location(&self) -> String {
        EMBEDDED.to_owned()
    }

    async fn immutability(&self, repository: &Repository) -> Result<Immutability> {
        let locks = self.read(repository, |shelf, db| shelf.locks_releases(db)).await?;
        Ok(if locks { Immutability::Enabled } else { Immutability::Disabled })
    }

    async fn can_push(&self, _: &Repository) -> Result<bool> {
        Ok(true)
    }

    async fn repository_id(&self, _: &Repository) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        let tag = tag.clone();
        let commit = self.read(repository, move |shelf, db| shelf.tag(db, &tag)).await?;
        Ok(commit.map(|commit| TagRef { object: commit.clone(), commit }))
    }

    async fn create_tag(
        &self,
        repository: &Repository,
        tag: &Tag,
        commit: &Commit,
    ) -> Result<Conditional<()>> {
        let (tag, commit) = (tag.clone(), commit.clone());
        let created =
            self.write(repository, move |shelf, db| shelf.create_tag(db, &tag, &commit)).await?;
        Ok(if created { Conditional::Done(()) } else { Conditional::Stale })
    }

    async fn releases(&self, repository: &Repository) -> Result<Vec<Release>> {
        self.read(repository, |shelf, db| shelf.releases(db, "true", [shelf.name()])).await
    }

    async fn drafts(&self, repository: &Repository) -> Result<Vec<Release>> {
        self.read(repository, |shelf, db| shelf.releases(db, "draft", [shelf.name()])).await
    }

    async fn release(&self, repository: &Repository, id: u64) -> Result<Option<Release>> {
        self.read(repository, move |shelf, db| shelf.release(db, id)).await
    }

    async fn public_release(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        let tag = tag.clone();
        self.read(repository, move |shelf, db| shelf.public_release(db, &tag)).await
    }

    async fn latest(&self, _: &Repository) -> Result<Option<Release>> {
        Ok(None)
    }

    async fn make_latest(&self, _: &Repository, _: u64) -> Result<()> {
        Ok(())
    }

    async fn create_draft(&self, repository: &Repository, shown: Shown<'_>) -> Result<Release> {
        let (tag, listing) = (shown.tag.clone(), shown.listing.clone());
        self.write(repository, move |shelf, db| {
            db.execute(
                "INSERT INTO releases(repository, tag, target, title, notes, prerelease) VALUES (?, ?, ?, ?, ?, ?)",
                params![shelf.name(), tag.as_str(), listing.shown_target(), listing.title, listing.notes, listing.prerelease],
            )?;
            Ok(shelf.releases(db, "id = last_insert_rowid()", [shelf.name()])?.remove(0))
        })
        .await
    }

    async fn publish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Publication> {
        let (tag, listing) = (shown.tag.clone(), shown.listing.clone());
        self.write(repository, move |shelf, db| shelf.publish(db, id, &tag, &listing)).await
    }

    async fn unpublish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Conditional<()>> {
        let notes = shown.listing.notes.clone();
        self.write(repository, move |shelf, db| {
            let update = "UPDATE releases SET draft = 1, published_at = NULL, notes = ?
                          WHERE repository = ? AND id = ? AND NOT immutable";
            Ok((db.execute(update, params![notes, shelf.name(), id])? == 1).then_some(()).into())
        })
        .await
    }

    async fn delete_release(&self, repository: &Repository, id: u64) -> Result<()> {
        self.with(repository, move |shelf| {
            let delete = "DELETE FROM releases WHERE repository = ? AND id = ?";
            shelf.store.catalog.write(|db| Ok(db.execute(delete, params![shelf.name(), id])?))?;
            // Ids are never used again, so files that stay behind mislead nobody.
            let _ = std::fs::remove_dir_all(shelf.folder(id));
            Ok(())
        })
        .await
    }

    async fn assets(&self, repository: &Repository, release: u64) -> Result<Option<Vec<Asset>>> {
        self.read(repository, move |shelf, db| {
            let Some(found) = shelf.release(db, release)? else { return Ok(None) };
            let listed = assets(db, release)?;
            if found.draft { Ok(listed) } else { shelf.as_on_disk(release, listed) }.map(Some)
        })
        .await
    }

    async fn upload(
        &self,
        repository: &Repository,
        release: u64,
        upload: &Upload,
        meter: &Meter,
    ) -> Result<Conditional<Asset>> {
        let (upload, meter) = (upload.clone(), meter.clone());
        self.with(repository, move |shelf| shelf.upload(release, &upload, meter)).await
    }

    // The file stays until another upload takes its name: removing it could not be rolled back.
    async fn delete_asset(&self, repository: &Repository, id: u64) -> Result<Conditional<()>> {
        self.write(repository, move |shelf, db| match shelf.asset(db, id)? {
            Some((release, _)) if release.immutable => Ok(Conditional::Stale),
            Some(_) => Ok(Conditional::Done(
                db.execute("DELETE FROM assets WHERE id = ?", [id]).map(drop)?,
            )),
            None => Ok(Conditional::Done(())),
        })
        .await
    }

    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        let (id, sink, action) = (asset.id, sink.clone(), format!("downloading {}", asset.name));
        self.with(repository, move |shelf| {
            let found = shelf.store.catalog.read(|db| shelf.asset(db, id))?;
            let (_, path) =
                found.ok_or_else(|| ServiceError::transient(action, "it was deleted"))?;
            let mut file = match fs_err::File::open(&path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                    return Err(
                        crate::verify::VerifyError::Missing(path.display().to_string()).into()
                    );
                }
                file => file?,
            };
            file.seek(SeekFrom::Start(sink.len()))?;
            Ok(sink.fill(file)?)
        })
        .await
    }

    async fn attests(&self, _: &Repository) -> Result<bool> {
        Ok(true)
    }

    async fn attestations(
        &self,
        repository: &Repository,
        tag: &Tag,
        tag_object: &Commit,
    ) -> Result<Vec<Vec<u8>>> {
        let (tag, target) = (tag.clone(), tag_object.clone());
        self.read(repository, move |shelf, db| {
            let mut query = db.prepare(
                "SELECT statement FROM attestations WHERE repository = ? AND tag = ? AND target = ?",
            )?;
            Ok(query
                .query_map([shelf.name(), tag.as_str(), target.as_str()], |row| row.get(0))?
                .collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn authority(&self) -> Result<Authority> {
        Ok(Authority::Embedded(signer::read_key_file(&self.key_path())?.public_key()))
    }
}

/// The repository as the store already spells it, since its case does not make it another one.
fn spelling(db: &Connection, repository: Repository) -> Result<Repository> {
    let query =
        "SELECT repository FROM (SELECT repository FROM tags UNION SELECT repository FROM releases)
                 WHERE repository = ?1 COLLATE NOCASE ORDER BY repository <> ?1, repository";
    let found =
        db.prepare_cached(query)?.query_row([repository.as_str()], |row| parsed(row, "repository"));
    Ok(found.optional()?.unwrap_or(repository))
}

fn assets(db: &Connection, release: u64) -> Result<Vec<Asset>> {
    let mut query = db.prepare("SELECT * FROM assets WHERE release_id = ? ORDER BY id")?;
    Ok(query.query_map([release], asset)?.collect::<Result<_, _>>()?)
}

fn asset(row: &Row) -> rusqlite::Result<Asset> {
    let has_digest = row.get::<_, Option<String>>("sha256")?.is_some();
    Ok(Asset {
        id: row.get("id")?,
        name: row.get("name")?,
        state: row.get("state")?,
        size: row.get("size")?,
        sha256: has_digest.then(|| parsed(row, "sha256")).transpose()?,
        public_url: None,
        object: None,
    })
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn conforms() {
        let folder = tempfile::tempdir().unwrap();
        let host = super::EmbeddedReleases::new(folder.path().join("releases"), None);
        super::super::conformance::Suite::on(&host).run().await;
    }
}
