//! Writes one state of the store to a file, while any process goes on writing to the store.
//!
//! Invariant: the file has its name only once it is complete, on disk and verified. Only its owner can ever read it.

use std::io::ErrorKind::NotFound;
use std::path::Path;

use rusqlite::Connection;

use super::archive::{ArchiveWriter, BackupEntry, ItemRow, NamedValue, is_archive, read_archive};
use super::database::format_version;
use super::encoding::{damaged, decode, unseal};
use super::files::{flush_directory, new_draft};
use super::{Bucket, Store};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};

/// The files in which `serve` keeps the tokens that it generates. Clients need the same ones after a restore.
pub(super) const TOKEN_FILES: [&str; 2] = ["token", "read-token"];

/// What a backup holds.
#[derive(Default)]
pub(crate) struct BackupSummary {
    /// Its buckets and views.
    pub buckets: usize,
    /// The length of its file.
    pub bytes: u64,
}

impl Store {
    /// Makes a backup at `path`. A file that is there is replaced only if it is a backup and `overwrite` is set.
    pub(crate) fn back_up(&self, path: &Path, overwrite: bool, context: &Context) -> Result<BackupSummary> {
        let exists = path.symlink_metadata().is_ok();
        if exists && !(path.is_file() && is_archive(path)?) {
            return Err(Error::new(ErrorKind::Conflict, "it exists, and is not a backup").help("choose another name"));
        }
        if exists && !overwrite {
            return Err(Error::new(ErrorKind::Conflict, "it exists").help("choose another name, or give --overwrite"));
        }
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = new_draft(folder)?;
        let mut writer = ArchiveWriter::new(draft.as_file())?;
        let buckets = self.read_entries(context, &mut |entry| match entry.damage() {
            Some(what) => Err(damaged(format!("{what} fails its checksum"))),
            None => writer.add(entry),
        })?;
        writer.finish()?;
        draft.as_file().sync_all()?;
        read_archive(draft.path(), &mut |_| context.check())?;
        let file = if exists { draft.persist(path) } else { draft.persist_noclobber(path) };
        let bytes = file.map_err(|failure| failure.error)?.metadata()?.len();
        flush_directory(folder)?;
        Ok(BackupSummary { buckets, bytes })
    }

    /// Hands `take` all that a backup holds, and returns the number of buckets.
    fn read_entries(&self, context: &Context, take: &mut dyn FnMut(BackupEntry) -> Result<()>) -> Result<usize> {
        context.progress().add_total(self.disk_usage()?.file);
        let buckets = self.snapshot()?.with_connection(|connection| read_rows(connection, context, take))?;
        let (Some(buckets), Some(directory)) = (buckets, self.directory()) else {
            let place = self.directory().map_or(String::new(), |it| format!(" in {}", it.display()));
            return Err(Error::new(ErrorKind::NotFound, format!("there is no store{place}")).help("check --data"));
        };
        for name in TOKEN_FILES {
            match std::fs::read(directory.join(name)) {
                Ok(bytes) => take(BackupEntry::File(NamedValue { name: name.into(), bytes }))?,
                Err(error) if error.kind() == NotFound => {}
                Err(error) => return Err(Error::from(error).context(name)),
            }
        }
        Ok(buckets)
    }
}

/// Hands `take` the rows of a store's database, one at a time, and returns the number of buckets. `connection` must be
/// in a transaction. The items of buckets that are deleted, or not yet listed, are left out.
pub(super) fn read_rows(
    connection: &Connection,
    context: &Context,
    take: &mut dyn FnMut(BackupEntry) -> Result<()>,
) -> Result<usize> {
    take(BackupEntry::Format(format_version(connection)?))?;
    take(BackupEntry::Clock(connection.query_row("SELECT sequence FROM clock", (), |row| row.get(0))?))?;
    let named = |row: &rusqlite::Row| Ok(NamedValue { name: row.get(0)?, bytes: row.get(1)? });
    let mut listed = Vec::new();
    for bucket in connection.prepare("SELECT name, state FROM buckets")?.query_map((), named)? {
        let bucket = bucket?;
        if let Some(state) = unseal(bucket.name.as_bytes(), bucket.bytes.clone()) {
            listed.push(decode::<Bucket>(&state)?.id);
        }
        take(BackupEntry::Bucket(bucket))?;
    }
    for record in connection.prepare("SELECT key, value FROM records")?.query_map((), named)? {
        context.check()?;
        take(BackupEntry::Record(record?))?;
    }
    // Queries find items through the index, so this does too. Its keys then meet each item's checksum.
    let mut statement = connection.prepare("SELECT bucket, kind, number, bytes FROM items WHERE bucket = ?")?;
    let item = |row: &rusqlite::Row| {
        Ok(ItemRow { bucket: row.get(0)?, kind: row.get(1)?, number: row.get(2)?, bytes: row.get(3)? })
    };
    // Bucket 0 has the claims, by which compaction finds the pending blocks and removes them.
    for bucket in [0].iter().chain(&listed) {
        for item in statement.query_map([bucket], item)? {
            context.check()?;
            let item = item?;
            context.progress().advance(item.bytes.len() as u64);
            take(BackupEntry::Item(item))?;
        }
    }
    Ok(listed.len())
}
