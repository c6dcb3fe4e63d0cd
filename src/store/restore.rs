//! Makes a store from a backup, or from a copy of a store's SQLite file.
//!
//! Invariant: the database gets its name last, once all of it is verified and on disk. Until then the directory has
//! no store, and the restore can be run again.

use std::io::Write;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use super::Store;
use super::archive::{BackupEntry, ItemRow, NamedValue, damaged_backup, is_archive, read_archive, starts_with};
use super::backup::{BackupSummary, TOKEN_FILES, read_rows};
use super::database::{FILE_NAME, NewDatabase, check_application, check_version};
use super::disk::RESERVE_NAME;
use super::files::{DRAFT_PREFIX, DirectoryLock, LOG_INDEX_NAME, LOG_NAME, STALE_LOG_NAME, length, new_draft};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, bail};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// What a directory may hold and still count as empty: what a removed store leaves, and what a new file system has.
const LEFTOVERS: [&str; 7] =
    [LOG_NAME, LOG_INDEX_NAME, STALE_LOG_NAME, RESERVE_NAME, "pending.lock", "locks", "lost+found"];

impl Store {
    /// Fills the store's directory, which must be missing or empty, from the file at `path`.
    pub(crate) fn restore(&self, path: &Path, context: &Context) -> Result<BackupSummary> {
        let is_archive = is_archive(path)?;
        if !is_archive && !starts_with(path, SQLITE_MAGIC)? {
            bail!("it is neither a backup nor a copy of {FILE_NAME}");
        }
        let directory = self.create_directory()?;
        let lock = DirectoryLock::wait_for(directory)?;
        check_empty(directory)?;
        let mut summary = BackupSummary { buckets: 0, bytes: length(path) };
        context.progress().add_total(summary.bytes);
        let (database, mut files) = (NewDatabase::begin(directory)?, Vec::new());
        let mut take = |entry: BackupEntry| {
            context.check()?;
            if let Some(what) = entry.damage() {
                return Err(damaged_backup(format!("{what} fails its checksum")));
            }
            match &entry {
                BackupEntry::File(file) => files.push(file.clone()),
                BackupEntry::Bucket(_) => summary.buckets += 1,
                BackupEntry::Item(item) if is_archive => context.progress().advance(item.bytes.len() as u64),
                _ => {}
            }
            insert(&database.connection, entry)
        };
        if is_archive {
            read_archive(path, &mut take)?;
        } else {
            read_copy(path, context, &mut take)?;
        }
        let draft = database.finish()?;
        // Making the tokens' drafts would otherwise clear this one away.
        let in_use = std::fs::File::open(&draft)?;
        in_use.lock()?;
        restore_token_files(directory, &files)?;
        drop(in_use);
        lock.install(draft)?;
        self.0.database.fill_reserve(&mut self.0.database.usage(None)?);
        Ok(summary)
    }
}

fn not_empty(message: String) -> Error {
    Error::new(ErrorKind::Conflict, message).help("restore into an empty directory, which --data names")
}

fn check_empty(directory: &Path) -> Result<()> {
    if directory.join(FILE_NAME).symlink_metadata().is_ok() {
        return Err(not_empty(format!("{} already has a store", directory.display())));
    }
    for entry in directory.read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !LEFTOVERS.contains(&&*name) && !TOKEN_FILES.contains(&&*name) && !name.starts_with(DRAFT_PREFIX) {
            return Err(not_empty(format!("{} is not empty: it has {name}", directory.display())));
        }
    }
    Ok(())
}

/// Adds an entry to a new database, unless it is a file.
fn insert(connection: &Connection, entry: BackupEntry) -> Result<()> {
    let prepare = |sql| connection.prepare_cached(sql);
    match entry {
        BackupEntry::Format(version) => {
            check_version(version)?;
            return Ok(connection.pragma_update(None, "user_version", version)?);
        }
        BackupEntry::Clock(sequence) => prepare("UPDATE clock SET sequence = ?")?.execute([sequence])?,
        BackupEntry::Bucket(row) => prepare("INSERT INTO buckets VALUES (?, ?)")?.execute((row.name, row.bytes))?,
        BackupEntry::Record(row) => prepare("INSERT INTO records VALUES (?, ?)")?.execute((row.name, row.bytes))?,
        BackupEntry::Item(ItemRow { bucket, kind, number, bytes }) => {
            prepare("INSERT INTO items VALUES (?, ?, ?, ?)")?.execute((bucket, kind, number, bytes))?
        }
        BackupEntry::File(_) => return Ok(()),
    };
    Ok(())
}

/// Reads a copy of a store's SQLite file, with its log if that was copied too.
fn read_copy(path: &Path, context: &Context, take: &mut dyn FnMut(BackupEntry) -> Result<()>) -> Result<()> {
    let path = path.canonicalize()?;
    let mut log = path.clone().into_os_string();
    log.push("-wal");
    // Otherwise SQLite makes a log beside the copy, which fails on a read-only disk.
    let immutable = u8::from(length(Path::new(&log)) == 0);
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{encoded}?immutable={immutable}"), flags)?;
    let check = || -> rusqlite::Result<String> {
        connection.execute_batch("BEGIN")?;
        connection.query_row("PRAGMA integrity_check(1)", (), |row| row.get(0))
    };
    let verdict = check().map_err(damaged_backup)?;
    if verdict != "ok" {
        return Err(damaged_backup(verdict.replace('\n', " ")));
    }
    check_application(&connection, "it")?;
    // SQLite reads the missing end of a page as zeros.
    let page_bytes: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
    if !length(&path).is_multiple_of(page_bytes.into()) {
        return Err(damaged_backup("it is cut short"));
    }
    read_rows(&connection, context, take).map(drop)
}

/// A file that is there with the same token is left, since a restore that was killed may have made it.
fn restore_token_files(directory: &Path, files: &[NamedValue]) -> Result<()> {
    for NamedValue { name, bytes } in files {
        if !TOKEN_FILES.contains(&name.as_str()) {
            return Err(damaged_backup(format!("it has a file named {name:?}")));
        }
        if std::fs::read(directory.join(name)).is_ok_and(|present| present != *bytes) {
            return Err(not_empty(format!("{} holds another token than the backup", directory.join(name).display())));
        }
    }
    for NamedValue { name, bytes } in files {
        let mut draft = new_draft(directory)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(directory.join(name)).map_err(|failure| failure.error)?;
    }
    Ok(())
}
