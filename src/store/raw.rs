//! The store's files as they are on disk, beneath SQLite's cache and log: flushing them, and noticing that another
//! program has written over them, as `cp` does.
//!
//! Invariant: only SQLite's own handles are used, since closing another would drop its locks.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use rusqlite::{Connection, ffi};

use super::database::FILE_NAME;
use super::files::LOG_NAME;
use crate::diagnostic::{Error, ErrorKind, Result};

/// Calls `work` with the database's file or its log, as `request` says, if that is open.
fn with_file<T>(
    connection: &mut Connection,
    request: c_int,
    work: impl FnOnce(*mut ffi::sqlite3_file, &ffi::sqlite3_io_methods) -> Option<T>,
) -> Option<T> {
    let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
    // SAFETY: the connection is open and used by this thread alone, and it owns `file` and its methods for as long.
    let methods = unsafe {
        ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), request, (&raw mut file).cast());
        file.as_ref()?.pMethods.as_ref()?
    };
    work(file, methods)
}

/// Flushes the database's file, and says whether that worked.
pub(super) fn flush_file(connection: &mut Connection) -> bool {
    // SAFETY: the method is the file's own.
    let status = with_file(connection, ffi::SQLITE_FCNTL_FILE_POINTER, |file, methods| unsafe {
        Some(methods.xSync?(file, ffi::SQLITE_SYNC_NORMAL))
    });
    status == Some(ffi::SQLITE_OK)
}

/// The bytes at `offset`, if the file has them all.
fn read<const N: usize>(connection: &mut Connection, request: c_int, offset: i64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    // SAFETY: the method is the file's own, and it writes no more than `N` bytes.
    let status = with_file(connection, request, |file, methods| unsafe {
        Some(methods.xRead?(file, bytes.as_mut_ptr().cast(), N as c_int, offset))
    });
    (status == Some(ffi::SQLITE_OK)).then_some(bytes)
}

/// Follows the store's clock as the file itself has it. Checkpoints only ever move it forward, and never past the
/// latest commit. A copy of another state has another value.
pub(super) struct FileClock {
    /// Where the page of the table `clock` starts.
    offset: i64,
    highest: AtomicI64,
}

impl FileClock {
    /// There is none if the file cannot be understood, which SQLite then reports.
    pub(super) fn find(connection: &mut Connection) -> Option<FileClock> {
        let page_bytes: i64 = connection.pragma_query_value(None, "page_size", |row| row.get(0)).ok()?;
        let sql = "SELECT rootpage FROM sqlite_schema WHERE name = 'clock'";
        let page: i64 = connection.query_row(sql, (), |row| row.get(0)).ok()?;
        let mut clock = FileClock { offset: (page - 1) * page_bytes, highest: AtomicI64::new(0) };
        clock.highest = clock.read(connection)?.into();
        Some(clock)
    }

    /// Decodes the page's one row: see "B-tree Pages" and "Record Format" in SQLite's file format.
    fn read(&self, connection: &mut Connection) -> Option<i64> {
        const TABLE_LEAF: u8 = 13;
        let file = ffi::SQLITE_FCNTL_FILE_POINTER;
        let [TABLE_LEAF, _, _, 0, 1, _, _, _, high, low] = read(connection, file, self.offset)? else { return None };
        let cell = self.offset + i64::from(u16::from_be_bytes([high, low]));
        let [_length, _row_id, _header_length, serial_type, value @ ..] = read::<12>(connection, file, cell)?;
        let width = match serial_type {
            1..=4 => usize::from(serial_type),
            5 => 6,
            6 => 8,
            8 | 9 => return Some(i64::from(serial_type - 8)),
            _ => return None,
        };
        Some(value[..width].iter().fold(0, |number, &byte| number << 8 | i64::from(byte)))
    }

    /// Fails if the database's file was written over. `latest` is at least the number of the latest commit.
    pub(super) fn check(&self, connection: &mut Connection, latest: i64) -> Result<()> {
        let possible = self.highest.load(Relaxed)..=latest;
        // A checkpoint may change the page between two reads, so one odd value proves nothing.
        let found = (0..3).find_map(|_| self.read(connection).filter(|value| possible.contains(value)));
        // After a failure no value is possible, so that every later check fails too.
        self.highest.fetch_max(found.unwrap_or(i64::MAX), Relaxed);
        found.map(drop).ok_or_else(|| overwritten(FILE_NAME))
    }
}

/// Fails if the log was emptied and then added to, which leaves zeros in place of its header.
pub(super) fn check_log_header(connection: &mut Connection) -> Result<()> {
    match read(connection, ffi::SQLITE_FCNTL_JOURNAL_POINTER, 0) {
        Some([0, 0, 0, 0]) => Err(overwritten(LOG_NAME)),
        _ => Ok(()),
    }
}

fn overwritten(name: &str) -> Error {
    Error::new(ErrorKind::Io, format!("{name} was overwritten while the store was in use"))
        .help("stop every process that uses the store, and restore a backup into an empty directory")
}
