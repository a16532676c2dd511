//! Opens a SQLite file that nobody vouches for, so that it can neither run code nor run for ever.

use std::{
    io::Read,
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig, limits::Limit};

use super::{StampError, malformed};
use crate::error::{Context, Result};

/// The largest single value, stored or decoded.
pub(super) const MAX_VALUE_BYTES: i32 = 256 << 20;
/// An honest index needs under one step of SQLite's machine for each of its bytes.
const STEPS_PER_BYTE: u64 = 50;
const STEPS_PER_TICK: u64 = 1000;
/// Rows can share one huge value, and then few steps take for ever. An honest index is read
/// hundreds of times faster than this.
const BYTES_PER_SECOND: u64 = 1_000_000;
const LEAST_SECONDS: u64 = 5;

pub(super) fn label(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}

pub(super) fn open(path: &Path) -> Result<Connection> {
    let file = fs_err::File::open(path)?;
    let size = file.metadata()?.len();
    let mut magic = Vec::new();
    file.take(16).read_to_end(&mut magic)?;
    if magic != b"SQLite format 3\0" {
        return malformed("it is not a SQLite database").about(label(path));
    }
    // `immutable` reads this file alone: a journal beside it is not part of what gets published.
    let mut uri =
        url::Url::from_file_path(std::path::absolute(path)?).expect("the path is absolute");
    uri.set_query(Some("immutable=1"));
    restricted(uri.as_str(), size).map_err(StampError::from).about(label(path))
}

fn restricted(uri: &str, size: u64) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(uri, flags)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    let mut ticks_left = size * STEPS_PER_BYTE / STEPS_PER_TICK + 1000;
    let deadline = Instant::now() + Duration::from_secs(LEAST_SECONDS + size / BYTES_PER_SECOND);
    db.progress_handler(
        STEPS_PER_TICK as i32,
        Some(move || {
            ticks_left = ticks_left.saturating_sub(1);
            ticks_left == 0 || Instant::now() > deadline
        }),
    )?;
    db.pragma_update(None, "cell_size_check", true)?;
    Ok(db)
}

/// The columns of a table; nothing when there is no such table.
///
/// Reading a view, a virtual table or a generated column would evaluate the file's own SQL, so
/// each is refused. The exception is `work_fts`, of which only the column names are read.
pub(super) fn columns(db: &Connection, table: &str) -> Result<Option<Vec<String>>, StampError> {
    let mut query =
        db.prepare("SELECT type, rootpage FROM sqlite_schema WHERE name = ? COLLATE NOCASE")?;
    let Some(row) = query
        .query_map([table], |row| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?)))?
        .next()
    else {
        return Ok(None);
    };
    let (kind, root_page) = row?;
    if kind != "table" || (root_page == 0 && table != "work_fts") {
        return malformed(format!("`{table}` is not an ordinary table"));
    }
    let mut names = Vec::new();
    db.pragma(None, "table_xinfo", table, |row| {
        names.push((row.get::<_, String>("name")?, row.get::<_, i64>("hidden")?));
        Ok(())
    })?;
    const GENERATED: i64 = 2;
    if let Some((name, _)) = names.iter().find(|(_, hidden)| *hidden >= GENERATED) {
        return malformed(format!("`{table}.{name}` is a generated column"));
    }
    Ok(Some(names.into_iter().map(|(name, _)| name).collect()))
}
