//! The store's files: making new ones safely, and noticing when those in use are removed or replaced.
//!
//! Invariant: this module never opens a file that SQLite has open, since closing it would drop SQLite's locks.

use std::fs::File;
use std::io::ErrorKind::{InvalidInput, NotFound};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::database::FILE_NAME;
use crate::diagnostic::{Error, ErrorKind, Result};

/// SQLite's write-ahead log, and its index.
pub(super) const LOG_NAME: &str = "store.db-wal";
pub(super) const LOG_INDEX_NAME: &str = "store.db-shm";
/// Where a log goes whose database is gone.
pub(super) const STALE_LOG_NAME: &str = "store.db-wal.stale";
/// How the name of a file starts until it is complete.
pub(super) const DRAFT_PREFIX: &str = ".millrace-draft-";

/// A file's device and inode.
type FileId = (u64, u64);

#[cfg(unix)]
fn file_id(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Elsewhere a file that is open can be neither removed nor replaced.
#[cfg(not(unix))]
fn file_id(_: &Path) -> Option<FileId> {
    None
}

/// The files that a process has open. What it writes to them is lost once they no longer have their names.
pub(super) struct OpenFiles(Vec<(&'static str, PathBuf, FileId)>);

/// A file in use that no longer has its name.
pub(super) struct LostFile {
    name: &'static str,
    is_replaced: bool,
}

impl OpenFiles {
    /// Call it while a connection is open. One must then stay open, or SQLite itself removes the log.
    pub(super) fn in_directory(directory: &Path) -> OpenFiles {
        let identify = |name| {
            let path = directory.join(name);
            file_id(&path).map(|id| (name, path, id))
        };
        OpenFiles([FILE_NAME, LOG_NAME, LOG_INDEX_NAME].into_iter().filter_map(identify).collect())
    }

    /// The most important file that is lost, if any is.
    pub(super) fn lost(&self) -> Option<LostFile> {
        self.0.iter().find_map(|(name, path, id)| {
            let present = file_id(path);
            (present != Some(*id)).then_some(LostFile { name, is_replaced: present.is_some() })
        })
    }
}

impl LostFile {
    /// Whether the log is gone, while the database is in place and no other process has begun a new log for it.
    pub(super) fn is_removed_log(&self) -> bool {
        self.name == LOG_NAME && !self.is_replaced
    }
}

impl From<LostFile> for Error {
    fn from(LostFile { name, is_replaced }: LostFile) -> Error {
        let fate = if is_replaced { "replaced" } else { "removed" };
        Error::new(ErrorKind::Io, format!("{name} was {fate} while the store was in use"))
            .help("put it back, or else restart every process that uses the store")
    }
}

/// The error for a directory whose database is gone. Its log holds commits that a new store would cut off from it.
pub(super) fn log_without_database() -> Error {
    Error::new(ErrorKind::Io, format!("{FILE_NAME} is missing, but its log {LOG_NAME} is there"))
        .help(format!("put {FILE_NAME} back, restore a backup, or remove the log to start an empty store"))
}

/// The length of a file, or 0 if there is none.
pub(super) fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// A new file in `directory` that only its owner can read, and that is removed unless it is given a name. It is locked
/// until it is closed. The drafts there that are not locked were left by killed processes, and are removed first.
pub(super) fn new_draft(directory: &Path) -> Result<NamedTempFile> {
    for entry in directory.read_dir()?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(draft) = File::open(entry.path())
            && draft.try_lock().is_ok()
        {
            _ = std::fs::remove_file(entry.path());
        }
    }
    loop {
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(directory)?;
        // Where files cannot be locked, none is removed either.
        _ = draft.as_file().lock();
        // Another process may have removed it before it was locked.
        if draft.path().try_exists()? {
            return Ok(draft);
        }
    }
}

/// Makes the names in `directory` durable, and its own.
pub(super) fn flush_directory(directory: &Path) -> Result<()> {
    if cfg!(unix) {
        for folder in directory.canonicalize()?.ancestors().take(2).flat_map(File::open) {
            // Some file systems cannot flush a directory.
            folder.sync_all().or_else(|error| if error.kind() == InvalidInput { Ok(()) } else { Err(error) })?;
        }
    }
    Ok(())
}

/// The right to put a database into a directory. Processes hold it in turn.
pub(super) struct DirectoryLock<'a> {
    directory: &'a Path,
    _lock: Option<File>,
}

impl DirectoryLock<'_> {
    pub(super) fn wait_for(directory: &Path) -> Result<DirectoryLock<'_>> {
        let lock = cfg!(unix).then(|| File::open(directory)).transpose()?;
        lock.iter().try_for_each(File::lock)?;
        Ok(DirectoryLock { directory, _lock: lock })
    }

    /// Makes a complete and flushed draft the directory's database, of which it must have none. SQLite would apply
    /// an earlier database's log to it, so that is set aside.
    pub(super) fn install(&self, draft: TempPath) -> Result<()> {
        let path = |name| self.directory.join(name);
        let set_aside = std::fs::rename(path(LOG_NAME), path(STALE_LOG_NAME));
        if set_aside.is_ok() {
            flush_directory(self.directory)?;
        }
        for outcome in [set_aside, std::fs::remove_file(path(LOG_INDEX_NAME))] {
            outcome.or_else(|error| if error.kind() == NotFound { Ok(()) } else { Err(error) })?;
        }
        draft.persist_noclobber(path(FILE_NAME)).map_err(|failure| failure.error)?;
        flush_directory(self.directory)
    }
}
