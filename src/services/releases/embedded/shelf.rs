//! How the embedded host keeps releases: the catalog's tables and queries, and the assets' files.

use std::{
    io::{Seek, SeekFrom},
    path::PathBuf,
};

use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::EmbeddedReleases;
use crate::{
    documents::{Commit, Listing, PrivateKey, Repository, Tag},
    error::Result,
    services::{
        Conditional, ServiceError,
        database::parsed,
        releases::{Asset, Publication, Release, SourceChanged, Upload},
        signer,
    },
    system::{Meter, Scratch, Sink, disk},
    verify::{Attested, VerifyError, attestation::embedded},
};

pub(super) const MIGRATIONS: &[&str] = &["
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

/// One repository's part of the store.
pub(super) struct Shelf {
    pub(super) store: EmbeddedReleases,
    repository: Repository,
}

impl Shelf {
    pub(super) fn open(store: EmbeddedReleases, repository: Repository) -> Result<Self> {
        let repository = store.catalog.read(|db| spelling(db, repository))?;
        Ok(Self { store, repository })
    }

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

    pub(super) fn all(&self, db: &Connection) -> Result<Vec<Release>> {
        self.releases(db, "true", [self.name()])
    }

    pub(super) fn drafts(&self, db: &Connection) -> Result<Vec<Release>> {
        self.releases(db, "draft", [self.name()])
    }

    pub(super) fn release(&self, db: &Connection, id: u64) -> Result<Option<Release>> {
        Ok(self.releases(db, "id = ?", params![self.name(), id])?.pop())
    }

    pub(super) fn public_release(&self, db: &Connection, tag: &Tag) -> Result<Option<Release>> {
        Ok(self.releases(db, "tag = ? AND NOT draft", [self.name(), tag.as_str()])?.pop())
    }

    pub(super) fn tag(&self, db: &Connection, tag: &Tag) -> Result<Option<Commit>> {
        let query = "SELECT target FROM tags WHERE repository = ? AND tag = ?";
        Ok(db
            .query_row(query, [self.name(), tag.as_str()], |row| parsed(row, "target"))
            .optional()?)
    }

    pub(super) fn create_tag(&self, db: &Connection, tag: &Tag, commit: &Commit) -> Result<bool> {
        Ok(db.execute(
            "INSERT OR IGNORE INTO tags VALUES (?, ?, ?)",
            [self.name(), tag.as_str(), commit.as_str()],
        )? == 1)
    }

    pub(super) fn locks_releases(&self, db: &Connection) -> Result<bool> {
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

    pub(super) fn assets(&self, db: &Connection, release: u64) -> Result<Option<Vec<Asset>>> {
        let Some(found) = self.release(db, release)? else { return Ok(None) };
        let listed = listed_assets(db, release)?;
        if found.draft { Ok(listed) } else { self.as_on_disk(release, listed) }.map(Some)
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

    pub(super) fn create_draft(
        &self,
        db: &Connection,
        tag: &Tag,
        listing: &Listing,
    ) -> Result<Release> {
        db.execute(
            "INSERT INTO releases(repository, tag, target, title, notes, prerelease) VALUES (?, ?, ?, ?, ?, ?)",
            params![self.name(), tag.as_str(), listing.shown_target(), listing.title, listing.notes, listing.prerelease],
        )?;
        Ok(self.releases(db, "id = last_insert_rowid()", [self.name()])?.remove(0))
    }

    pub(super) fn publish(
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
                assets: listed_assets(db, id)?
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

    pub(super) fn attestations(
        &self,
        db: &Connection,
        tag: &Tag,
        target: &Commit,
    ) -> Result<Vec<Vec<u8>>> {
        let mut query = db.prepare(
            "SELECT statement FROM attestations WHERE repository = ? AND tag = ? AND target = ?",
        )?;
        Ok(query
            .query_map([self.name(), tag.as_str(), target.as_str()], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    pub(super) fn unpublish(
        &self,
        db: &Connection,
        id: u64,
        notes: &str,
    ) -> Result<Conditional<()>> {
        let update = "UPDATE releases SET draft = 1, published_at = NULL, notes = ?
                      WHERE repository = ? AND id = ? AND NOT immutable";
        Ok((db.execute(update, params![notes, self.name(), id])? == 1).then_some(()).into())
    }

    pub(super) fn delete_release(&self, id: u64) -> Result<()> {
        let delete = "DELETE FROM releases WHERE repository = ? AND id = ?";
        self.store.catalog.write(|db| Ok(db.execute(delete, params![self.name(), id])?))?;
        // Ids are never used again, so files that stay behind mislead nobody.
        let _ = std::fs::remove_dir_all(self.folder(id));
        Ok(())
    }

    pub(super) fn upload(
        &self,
        release: u64,
        upload: &Upload,
        meter: Meter,
    ) -> Result<Conditional<Asset>> {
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

    // The file stays until another upload takes its name: removing it could not be rolled back.
    pub(super) fn delete_asset(&self, db: &Connection, id: u64) -> Result<Conditional<()>> {
        match self.asset(db, id)? {
            Some((release, _)) if release.immutable => return Ok(Conditional::Stale),
            Some(_) => db.execute("DELETE FROM assets WHERE id = ?", [id]).map(drop)?,
            None => {}
        }
        Ok(Conditional::Done(()))
    }

    pub(super) fn download(&self, asset: &Asset, sink: &Sink) -> Result<()> {
        let Some((_, path)) = self.store.catalog.read(|db| self.asset(db, asset.id))? else {
            let action = format!("downloading {}", asset.name);
            return Err(ServiceError::transient(action, "it was deleted").into());
        };
        let mut file = match fs_err::File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Err(VerifyError::Missing(path.display().to_string()).into());
            }
            file => file?,
        };
        file.seek(SeekFrom::Start(sink.len()))?;
        Ok(sink.fill(file)?)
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

fn listed_assets(db: &Connection, release: u64) -> Result<Vec<Asset>> {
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
