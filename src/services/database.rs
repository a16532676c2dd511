//! A versioned SQLite file that several processes share: the embedded stores and the ledger.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use super::store_home::ExpectedStore;
use crate::{
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    system::{Access, disk},
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const DAMAGE_HINT: &str = "a file under .lexops/state can be deleted safely; restore one under \
    .lexops/store from a backup";

impl Diagnostic for rusqlite::Error {
    fn diagnose(&self) -> Diagnosis {
        match self.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => {
                std::io::Error::from(std::io::ErrorKind::StorageFull).diagnose()
            }
            // Our statements fit our tables, so an unknown name, or a value of another type, is damage too.
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt | ErrorCode::Unknown)
            | None => Code::DATABASE_DAMAGED.hint(DAMAGE_HINT),
            Some(ErrorCode::DatabaseBusy) => Code::DATABASE_FAILED.hint(
                "another run has held it for 30 s, and may be suspended; resume or end that \
                 run, then run this again",
            ),
            _ => Code::DATABASE_FAILED.into(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it has format version {found}, and this lexops reads up to {known}")]
struct TooNew {
    found: usize,
    known: usize,
}

impl Diagnostic for TooNew {
    fn diagnose(&self) -> Diagnosis {
        Code::FORMAT_TOO_NEW.hint("upgrade lexops")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is empty, although this store has been written to")]
struct Emptied;

impl Diagnostic for Emptied {
    fn diagnose(&self) -> Diagnosis {
        Code::DATABASE_DAMAGED.hint(DAMAGE_HINT)
    }
}

/// Opened when first used, and created only when first written.
#[derive(Clone)]
pub(crate) struct Database {
    path: PathBuf,
    /// Script `n` takes the format from version `n` to `n + 1`. Released scripts never change.
    migrations: &'static [&'static str],
    access: Access,
    /// For a store: what its project knows of it.
    expected: Option<ExpectedStore>,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Database {
    pub(crate) fn new(path: PathBuf, migrations: &'static [&'static str], access: Access) -> Self {
        Self { path, migrations, access, expected: None, connection: Arc::default() }
    }

    pub(crate) fn expecting(self, expected: Option<ExpectedStore>) -> Self {
        Self { expected, ..self }
    }

    /// Whether the file exists. A store that is missing, or is another one, is an error.
    fn exists(&self) -> Result<bool> {
        match &self.expected {
            Some(expected) if self.connection.lock().unwrap().is_none() => {
                expected.find(&self.path)
            }
            _ => Ok(self.path.try_exists()?),
        }
    }

    /// Reads one snapshot. While `work` runs, no writer can commit.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        if !self.exists()? {
            let mut empty = Connection::open_in_memory()?;
            self.migrate(&mut empty)?;
            return work(&empty.transaction()?);
        }
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// One `BEGIN IMMEDIATE` transaction, which an error rolls back.
    pub(crate) fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        if !self.exists()? {
            disk::create(&self.path, b"", self.access)?;
        }
        self.transact(TransactionBehavior::Immediate, |db| {
            // By now it has its tables, so a store that is marked and has none has lost them.
            self.expected.iter().try_for_each(ExpectedStore::note_start)?;
            work(db)
        })
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.connection.lock().unwrap();
        let connection = match &mut *slot {
            Some(connection) => connection,
            None => slot.insert(self.open(&self.path).about(self.path.display())?),
        };
        let transaction =
            connection.transaction_with_behavior(behavior).about(self.path.display())?;
        let value = match work(&transaction) {
            Err(error)
                if matches!(error.cause(), Code::DATABASE_DAMAGED | Code::DATABASE_FAILED) =>
            {
                Err(error).about(self.path.display())
            }
            result => result,
        }?;
        transaction.commit().about(self.path.display())?;
        Ok(value)
    }

    fn open(&self, path: &Path) -> Result<Connection> {
        // Read first: a rival that starts the store makes the tables, and then the mark.
        let has_started = self.expected.as_ref().map(ExpectedStore::has_started).transpose()?;
        if has_started == Some(true) && fs_err::metadata(path)?.len() == 0 {
            return Err(Emptied.into());
        }
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.pragma_update(None, "foreign_keys", true)?;
        self.migrate(&mut connection)?;
        Ok(connection)
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        let known = self.migrations.len();
        let version = |db: &Connection| {
            db.pragma_query_value(None, "user_version", |row| row.get::<_, usize>(0))
        };
        if version(connection)? == known {
            return Ok(());
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found = version(&transaction)?;
        for script in self.migrations.get(found..).ok_or(TooNew { found, known })? {
            transaction.execute_batch(script)?;
        }
        transaction.pragma_update(None, "user_version", known)?;
        Ok(transaction.commit()?)
    }
}

#[cfg(test)]
impl Database {
    pub(crate) fn in_memory(migrations: &'static [&'static str]) -> Self {
        // The path only has to exist, since the connection is open already.
        let database = Self::new(".".into(), migrations, Access::OwnerOnly);
        *database.connection.lock().unwrap() = database.open(Path::new(":memory:")).ok();
        database
    }
}

/// Reads a text column as a checked type.
pub(crate) fn parsed<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    row: &rusqlite::Row,
    column: &str,
) -> rusqlite::Result<T> {
    row.get::<_, String>(column)?
        .parse()
        .map_err(|error| rusqlite::types::FromSqlError::Other(Box::new(error)).into())
}
