//! The SQLite file: its creation, its version and a pool of connections to it.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::TempPath;

use super::checkpoint::CheckpointState;
use super::encoding::damaged;
use super::files::{DirectoryLock, LOG_NAME, LostFile, OpenFiles, length, log_without_database, new_draft};
use super::lock::{LOCK_POLL, LockWatch, locked_out};
use super::raw::{FileClock, check_log_header};
use crate::diagnostic::{Error, ErrorKind, Result, invalid};

pub(crate) const FILE_NAME: &str = "store.db";
pub(crate) const FORMAT_VERSION: i32 = 3;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Mill");
pub(super) const PAGE_BYTES: u64 = 8192;
const SPARE_CONNECTIONS: usize = 8;

/// A backup has to list each table: see `backup::read_rows`.
const SCHEMA: &str = "
    CREATE TABLE clock (sequence INTEGER NOT NULL);
    INSERT INTO clock VALUES (0);
    CREATE TABLE buckets (name TEXT PRIMARY KEY, state BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE items (
        bucket INTEGER, kind INTEGER, number INTEGER, bytes BLOB NOT NULL, PRIMARY KEY (bucket, kind, number)
    );";

/// What an item of a bucket is. The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ItemKind {
    Keys = 1,
    Postings = 2,
    Header = 3,
    Directory = 4,
    Data = 5,
    Deletion = 6,
    Touched = 7,
    NewKeys = 8,
    Claim = 9,
    KeyedSeries = 20,
    LookupPage = 21,
    LookupFilter = 22,
}

/// Where an item is: its bucket's id, its kind and its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ItemAddress(pub i64, pub ItemKind, pub i64);

#[derive(Default)]
pub(crate) struct Database {
    pub directory: Option<PathBuf>,
    spare: Mutex<Vec<Connection>>,
    /// The connection that wrote last. Another's commit empties a connection's page cache, so it writes next too.
    last_writer: Mutex<Option<Connection>>,
    /// The files as the first connection found them.
    files: OnceLock<OpenFiles>,
    /// Only a process that writes follows it.
    file_clock: OnceLock<Option<FileClock>>,
    pub(super) lock: Arc<LockWatch>,
    pub(super) checkpoints: Mutex<CheckpointState>,
    /// The failure after which this process may neither write nor copy the log.
    pub(super) failed_flush: OnceLock<Error>,
    pub(super) flush_failures: AtomicU64,
    /// The size of the latest write, if it was refused for lack of room.
    pub(super) refused_bytes: AtomicU64,
}

impl Database {
    pub(crate) fn new(directory: PathBuf) -> Database {
        Database { directory: Some(directory), ..Database::default() }
    }

    pub(crate) fn create_directory(&self) -> Result<&Path> {
        let missing =
            || invalid!("there is no store to write to").option_help("give --data, or call `Engine::open_store`");
        let directory = self.directory.as_deref().ok_or_else(missing)?;
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(directory).map_err(|error| cannot("create", directory, error.into()))?;
        Ok(directory)
    }

    /// A connection, unless nothing was ever written.
    pub(crate) fn connect(&self) -> Result<Option<Connection>> {
        let spare = self.spare.lock().pop();
        if let Some(connection) = spare.or_else(|| self.last_writer.lock().take()) {
            return Ok(Some(connection));
        }
        let Some(directory) = &self.directory else { return Ok(None) };
        self.open(directory).map_err(|error| cannot("open", directory, error))
    }

    fn open(&self, directory: &Path) -> Result<Option<Connection>> {
        // Connections to different files would share one cache, and corrupt each other through the log.
        if let Some(lost) = self.lost_file() {
            return Err(lost.into());
        }
        let path = directory.join(FILE_NAME);
        // Read first, since a rival that creates the store makes the log last.
        let has_log = length(&directory.join(LOG_NAME)) > 0;
        if !path.try_exists()? {
            return if has_log { Err(log_without_database()) } else { Ok(None) };
        }
        let connection = open(&path, &self.lock).or_else(|error| {
            // Even reading needs room, for the log's index.
            let mut usage = self.usage(None)?;
            let is_worth_retrying = error.kind == ErrorKind::Io && usage.needs_reserve();
            if is_worth_retrying && self.release_reserve(&mut usage) { open(&path, &self.lock) } else { Err(error) }
        })?;
        self.files.get_or_init(|| OpenFiles::in_directory(directory));
        Ok(Some(connection))
    }

    /// Lends a connection to `work`, unless nothing was ever written.
    pub(super) fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<Option<T>> {
        let Some(mut connection) = self.connect()? else { return Ok(None) };
        let outcome = work(&mut connection);
        self.recycle(connection);
        outcome.map(Some)
    }

    /// Whether this process has found a store in the directory.
    pub(super) fn is_open(&self) -> bool {
        self.files.get().is_some()
    }

    /// A file that this process has open, and that was removed or replaced.
    pub(super) fn lost_file(&self) -> Option<LostFile> {
        self.files.get()?.lost()
    }

    /// Fails if a flush has failed in a way that only a restart makes good.
    pub(super) fn check_flushed(&self) -> Result<()> {
        self.failed_flush.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if what this process commits could be lost.
    pub(super) fn check_writable(&self) -> Result<()> {
        self.check_flushed()?;
        self.lost_file().map_or(Ok(()), |lost| Err(lost.into()))
    }

    /// Fails if the database's file was written over. `latest` is at least the number of the latest commit.
    pub(super) fn check_file_clock(&self, connection: &mut Connection, latest: i64) -> Result<()> {
        let clock = self.file_clock.get_or_init(|| FileClock::find(connection));
        clock.as_ref().map_or(Ok(()), |clock| clock.check(connection, latest))
    }

    /// Fails if the database's file or its log was written over. `connection` must not be writing.
    pub(super) fn check_not_overwritten(&self, connection: &mut Connection) -> Result<()> {
        self.check_file_clock(connection, i64::MAX)?;
        check_log_header(connection)
    }

    /// A connection for a write, which creates the store if need be.
    pub(crate) fn connect_or_create(&self) -> Result<Option<Connection>> {
        if let Some(connection) = self.last_writer.lock().take() {
            return Ok(Some(connection));
        }
        if let Some(connection) = self.connect()? {
            return Ok(Some(connection));
        }
        let directory = self.create_directory()?;
        create(directory).map_err(|error| cannot("create", directory, error))?;
        self.connect()
    }

    /// Refuses a newer format, and upgrades an older one before a write. Each transaction does this, since another
    /// program may upgrade the store while this one runs.
    pub(crate) fn check_format(&self, connection: &Connection, writes: bool) -> Result<()> {
        let version = format_version(connection)?;
        if let Some(directory) = &self.directory {
            check_version(version).map_err(|error| cannot("open", directory, error))?;
        }
        // Each version only adds to those before it, so nothing is rewritten here.
        if writes && version < FORMAT_VERSION {
            connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        Ok(())
    }

    /// As [`Database::recycle`], for one that was used to write.
    pub(crate) fn recycle_writer(&self, connection: Connection) {
        let other =
            if connection.is_autocommit() { self.last_writer.lock().replace(connection) } else { Some(connection) };
        other.into_iter().for_each(|other| self.recycle(other));
    }

    /// Takes back a connection, ending whatever it has not committed.
    pub(crate) fn recycle(&self, connection: Connection) {
        let is_clean = connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok();
        // Closing the last connection would remove the log, so another is opened first.
        let usable = if is_clean { Some(connection) } else { self.connect().ok().flatten() };
        let mut spare = self.spare.lock();
        if spare.len() < SPARE_CONNECTIONS {
            spare.extend(usable);
        }
    }
}

/// The version of the store's format.
pub(super) fn format_version(connection: &Connection) -> Result<i32> {
    Ok(connection.prepare_cached("PRAGMA user_version")?.query_row((), |row| row.get(0))?)
}

/// Refuses a newer format.
pub(super) fn check_version(version: i32) -> Result<()> {
    if version <= FORMAT_VERSION {
        return Ok(());
    }
    let message = format!("it has format version {version}, and this program reads up to {FORMAT_VERSION}");
    Err(Error::new(ErrorKind::Io, message).help("use a newer Millrace"))
}

/// Refuses another program's database. `name` is what the error calls it.
pub(super) fn check_application(connection: &Connection, name: &str) -> Result<()> {
    if connection.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))? == APPLICATION_ID {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Io, format!("{name} is not a Millrace store")))
}

fn cannot(verb: &str, directory: &Path, mut error: Error) -> Error {
    if error.kind == ErrorKind::NotFound {
        error.kind = ErrorKind::Io;
    }
    error.context(format!("cannot {verb} the store in {}", directory.display()))
}

/// A database that has no name yet, in one open transaction. Its directory must be locked meanwhile.
pub(super) struct NewDatabase {
    pub connection: Connection,
    draft: TempPath,
}

impl NewDatabase {
    /// Makes the tables. A draft that fails is thrown away, so it needs no journal.
    pub(super) fn begin(directory: &Path) -> Result<NewDatabase> {
        let draft = new_draft(directory)?.into_temp_path();
        let connection = Connection::open(&draft)?;
        connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL;
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        ))?;
        Ok(NewDatabase { connection, draft })
    }

    /// Commits and flushes it.
    pub(super) fn finish(self) -> Result<TempPath> {
        self.connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL;")?;
        self.connection.close().map_err(|(_, error)| error)?;
        std::fs::File::options().write(true).open(&self.draft)?.sync_all()?;
        Ok(self.draft)
    }
}

/// The file gets its name only once it is complete, so a crash or a rival never leaves half a schema.
fn create(directory: &Path) -> Result<()> {
    let lock = DirectoryLock::wait_for(directory)?;
    if directory.join(FILE_NAME).try_exists()? {
        return Ok(());
    }
    lock.install(NewDatabase::begin(directory)?.finish()?)
}

fn open(path: &Path, lock: &Arc<LockWatch>) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    lock.make_wait(&mut connection)?;
    connection.set_prepared_statement_cache_capacity(48);
    // Otherwise SQLite plans a statement anew whenever a range in it is bound to other values.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    check_application(&connection, FILE_NAME)?;
    // The flush must be part of the commit. One that failed afterwards could not take the commit back, and a crash
    // would then lose all that had been logged after it. SQLite's own checkpoints would not tell of a failure.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 33554432",
    )?;
    Ok(connection)
}

/// Leaves the lock free for long enough that a waiting writer takes it. Call it between transactions in a row.
pub(crate) fn let_others_write() {
    std::thread::sleep(2 * LOCK_POLL);
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => locked_out(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(error),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                Error::new(ErrorKind::Io, format!("the store's disk failed: {error}")).help("check that it has room")
            }
            _ => Error::new(ErrorKind::Io, format!("the store failed: {error}")),
        }
    }
}
