//! Reaches into the embedded stores, as a careless administrator or a failing service would.

use rusqlite::{Connection, types::FromSql};
use serde_json::Value;

use super::Sandbox;

/// Where a run can be stopped: the host fails that kind of request until it is told otherwise.
pub const STOPS: [(&str, &str); 4] = [
    ("draft", "INSERT ON releases"),
    ("signature", "INSERT ON assets WHEN NEW.name LIKE '%.sig'"),
    ("tag", "INSERT ON tags"),
    ("patch", "UPDATE ON releases WHEN NOT NEW.draft"),
];

impl Sandbox {
    fn catalog(&self, store: &str) -> Connection {
        let path = self.path(&format!(".lexops/store/{store}/catalog.sqlite"));
        if !path.exists() {
            // Only lexops can make a store, and only by writing to it.
            self.write("../seed/seed.txt", "seed");
            self.ok("publish files ../seed --tag seed --repo seed/seed --channel seed");
            self.catalog("releases")
                .execute_batch(
                    "DELETE FROM releases; DELETE FROM tags; DELETE FROM sqlite_sequence",
                )
                .unwrap();
            self.catalog("blobs")
                .execute_batch("DELETE FROM blobs WHERE name LIKE '%seed%'")
                .unwrap();
        }
        let db = Connection::open(path).unwrap();
        db.busy_timeout(std::time::Duration::from_secs(30)).unwrap();
        db
    }

    fn column<T: FromSql>(&self, store: &str, query: &str) -> Vec<T> {
        if !self.path(&format!(".lexops/store/{store}/catalog.sqlite")).exists() {
            return Vec::new();
        }
        let db = self.catalog(store);
        // A run that was killed as it made the store leaves a file with no tables.
        if db.pragma_query_value(None, "user_version", |row| row.get(0)) == Ok(0) {
            return Vec::new();
        }
        db.prepare(query)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    pub fn host_sql(&self, statements: &str) {
        self.catalog("releases").execute_batch(statements).unwrap();
    }

    pub fn blobs_sql(&self, statements: &str) {
        self.catalog("blobs").execute_batch(statements).unwrap();
    }

    pub fn host_column<T: FromSql>(&self, query: &str) -> Vec<T> {
        self.column("releases", query)
    }

    pub fn public_tags(&self) -> Vec<String> {
        self.host_column("SELECT tag FROM releases WHERE NOT draft ORDER BY id")
    }

    pub fn drafts(&self) -> Vec<u32> {
        self.host_column("SELECT id FROM releases WHERE draft ORDER BY id")
    }

    /// Runs a publication as far as one of [`STOPS`], or as far as moving the pointer or the channel.
    #[track_caller]
    pub fn stop_before(&self, stop: &str, line: &str) {
        let (store, event) = match STOPS.iter().find(|(name, _)| *name == stop) {
            Some((_, event)) => ("releases", *event),
            None => (
                "blobs",
                "INSERT ON blobs WHEN NEW.name LIKE 'current/%' OR NEW.name LIKE '%/timestamp.json'",
            ),
        };
        assert!(store == "releases" || stop == "pointer");
        let db = self.catalog(store);
        db.execute_batch(&format!(
            "CREATE TRIGGER outage BEFORE {event} BEGIN SELECT RAISE(ABORT, 'outage'); END"
        ))
        .unwrap();
        self.run(line).exits(5).says("outage");
        db.execute_batch("DROP TRIGGER outage").unwrap();
    }

    /// Runs the first publication until it has made its tag, and has G10 refuse the draft.
    #[track_caller]
    pub fn stop_after_tag(&self, line: &str) {
        self.stop_before("tag", line);
        self.host_sql("UPDATE releases SET title = 'Another' WHERE id = 1");
        self.fails(line, 1, "MISMATCH").at_gate("G10");
    }

    pub fn blob_names(&self, prefix: &str) -> Vec<String> {
        self.column(
            "blobs",
            &format!("SELECT name FROM blobs WHERE name LIKE '{prefix}%' ORDER BY name"),
        )
    }

    /// The file that holds a blob's bytes.
    pub fn blob_file(&self, name: &str) -> Option<String> {
        let object = self
            .column::<String>("blobs", &format!("SELECT object FROM blobs WHERE name = '{name}'"))
            .pop()?;
        Some(format!(".lexops/store/blobs/objects/{object}"))
    }

    pub fn blob(&self, name: &str) -> Option<Vec<u8>> {
        self.blob_file(name).map(|file| self.read(&file))
    }

    pub fn put_blob(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let db = self.catalog("blobs");
        let etag: String =
            db.query_row("SELECT '0x' || hex(randomblob(10))", [], |row| row.get(0)).unwrap();
        self.write(&format!(".lexops/store/blobs/objects/{etag}"), &bytes);
        let row = (name, &etag, bytes.as_ref().len());
        db.execute(
            "INSERT OR REPLACE INTO blobs VALUES (?1, ?2, ?3, 'application/json', '{}', ?2)",
            row,
        )
        .unwrap();
    }

    /// The tag that a channel of the store names, or else the pointer of that name.
    pub fn pointed(&self, owner: &str) -> Option<String> {
        let repositories = self.blob_names("tuf/%/timestamp.json");
        let in_channels = |name: &String| {
            let repository = name.strip_prefix("tuf/")?.strip_suffix("/metadata/timestamp.json")?;
            super::channel_in(&|name| self.blob(name), repository, owner)
        };
        let pointer =
            || serde_json::from_slice::<Value>(&self.blob(&format!("current/{owner}.json"))?).ok();
        repositories
            .iter()
            .find_map(in_channels)
            .or_else(|| Some(super::text(&pointer()?["release_tag"]).to_owned()))
    }

    /// Every row of both stores, to show that a command wrote nothing.
    pub fn remote_state(&self) -> Vec<String> {
        [
            self.column("blobs", "SELECT name || etag FROM blobs ORDER BY name"),
            self.host_column("SELECT id || tag || draft || notes FROM releases ORDER BY id"),
            self.host_column("SELECT id || name FROM assets ORDER BY id"),
            self.host_column("SELECT tag || target FROM tags ORDER BY tag"),
        ]
        .concat()
    }

    /// Leaves what a new machine would have.
    pub fn forget_local_state(&self) {
        let _ = std::fs::remove_dir_all(self.path(".lexops/state"));
    }
}
