//! The SQLite file: its creation, its version and a pool of connections to it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use super::encoding::damaged;
use crate::diagnostic::{Error, ErrorKind, Result, invalid};

pub(crate) const FILE_NAME: &str = "store.db";
pub(crate) const FORMAT_VERSION: i32 = 3;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Mill");
/// How long a write waits for another process's.
const LOCK_WAIT: Duration = Duration::from_secs(60);
/// How often it tries for the lock meanwhile.
const LOCK_POLL: Duration = Duration::from_millis(1);
const SPARE_CONNECTIONS: usize = 8;

const SCHEMA: &str = "
    PRAGMA page_size = 8192;
    PRAGMA auto_vacuum = INCREMENTAL;
    BEGIN;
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
}

impl Database {
    pub(crate) fn new(directory: PathBuf) -> Database {
        Database { directory: Some(directory), spare: Mutex::default() }
    }

    pub(crate) fn create_directory(&self) -> Result<&Path> {
        let missing = || invalid!("there is no store to write to").help("give --data, or call `Engine::open_store`");
        let directory = self.directory.as_deref().ok_or_else(missing)?;
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(directory).map_err(|error| cannot("create", directory, error.into()))?;
        Ok(directory)
    }

    /// A connection, unless nothing was ever written.
    pub(crate) fn connect(&self) -> Result<Option<Connection>> {
        if let Some(connection) = self.spare.lock().pop() {
            return Ok(Some(connection));
        }
        let Some(directory) = &self.directory else { return Ok(None) };
        let path = directory.join(FILE_NAME);
        let attempt = || path.try_exists()?.then(|| open(&path)).transpose();
        attempt().map_err(|error| cannot("open", directory, error))
    }

    pub(crate) fn connect_or_create(&self) -> Result<Option<Connection>> {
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
        let version: i32 = connection.prepare_cached("PRAGMA user_version")?.query_row((), |row| row.get(0))?;
        if let Some(directory) = self.directory.as_deref().filter(|_| version > FORMAT_VERSION) {
            let message = format!("it has format version {version}, and this program reads up to {FORMAT_VERSION}");
            let error = Error::new(ErrorKind::Io, message).help("use a newer Millrace");
            return Err(cannot("open", directory, error));
        }
        // Each version only adds to those before it, so nothing is rewritten here.
        if writes && version < FORMAT_VERSION {
            connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        Ok(())
    }

    /// Copies the log into the file while writes go on. The commit that fills the log then has little left to copy,
    /// which matters because all writers wait for it.
    pub(crate) fn copy_log_ahead(&self) -> Result<()> {
        let Some(connection) = self.connect()? else { return Ok(()) };
        connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", (), |_| Ok(()))?;
        // SQLite flushes only after the last copy. Its own handle must be used: closing another would drop its locks.
        let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
        // SAFETY: the connection is open and used by this thread alone, and it owns `file` for as long.
        unsafe {
            let request = ffi::SQLITE_FCNTL_FILE_POINTER;
            ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), request, (&raw mut file).cast());
            if let Some(flush) = file.as_ref().and_then(|file| file.pMethods.as_ref()?.xSync) {
                flush(file, ffi::SQLITE_SYNC_NORMAL);
            }
        }
        self.recycle(connection);
        Ok(())
    }

    /// Copies the log into the file and empties it, unless someone is using it: waiting would hold up writers.
    pub(crate) fn empty_log(&self) -> Result<()> {
        let Some(mut connection) = self.connect()? else { return Ok(()) };
        connection.busy_timeout(Duration::ZERO)?;
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", (), |_| Ok(()))?;
        connection.busy_handler(Some(lock_waiter()))?;
        self.recycle(connection);
        Ok(())
    }

    /// Takes back a connection, ending whatever it has not committed.
    pub(crate) fn recycle(&self, connection: Connection) {
        let is_clean = connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok();
        let mut spare = self.spare.lock();
        if is_clean && spare.len() < SPARE_CONNECTIONS {
            spare.push(connection);
        }
    }
}

fn cannot(verb: &str, directory: &Path, mut error: Error) -> Error {
    if error.kind == ErrorKind::NotFound {
        error.kind = ErrorKind::Io;
    }
    error.context(format!("cannot {verb} the store in {}", directory.display()))
}

/// The file gets its name only once it is complete, so a crash or a rival never leaves half a schema.
fn create(directory: &Path) -> Result<()> {
    let draft = tempfile::Builder::new().prefix("draft").tempfile_in(directory)?.into_temp_path();
    let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};");
    Connection::open(&draft)?.execute_batch(&format!("{SCHEMA} {marks} COMMIT; PRAGMA journal_mode = WAL;"))?;
    match draft.persist_noclobber(directory.join(FILE_NAME)) {
        Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => return Err(failure.error.into()),
        _ => {}
    }
    #[cfg(unix)]
    for folder in directory.canonicalize()?.ancestors().take(2).flat_map(File::open) {
        folder.sync_all()?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(lock_waiter()))?;
    connection.set_prepared_statement_cache_capacity(32);
    if connection.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))? != APPLICATION_ID {
        return Err(Error::new(ErrorKind::Io, format!("{FILE_NAME} is not a Millrace store")));
    }
    // The flush must be part of the commit. One that failed afterwards could not take the commit back, and a crash
    // would then lose all that had been logged after it.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        PRAGMA wal_autocheckpoint = 3500; PRAGMA journal_size_limit = 33554432",
    )?;
    Ok(connection)
}

/// A busy handler, which pauses and says whether to try for the lock again. SQLite's own pauses grow to 100 ms, and
/// would miss the gaps between another process's transactions.
fn lock_waiter() -> impl FnMut(i32) -> bool {
    let mut started = Instant::now();
    move |attempts| {
        if attempts == 0 {
            started = Instant::now();
        }
        std::thread::sleep(LOCK_POLL);
        started.elapsed() < LOCK_WAIT
    }
}

/// Leaves the lock free for long enough that a waiting writer takes it. Call it between transactions in a row.
pub(crate) fn let_others_write() {
    std::thread::sleep(2 * LOCK_POLL);
}

/// The error of a write that gave up waiting for the lock.
pub(crate) fn locked_out() -> Error {
    Error::new(ErrorKind::Timeout, format!("another process has locked the store for over {LOCK_WAIT:?}"))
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
