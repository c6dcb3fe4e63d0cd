//! Keeps room on the disk, so that a store that has filled it can still be made smaller.
//!
//! Even deleting takes room, for the log. Two things provide it. Writes are refused while less than the *headroom* is
//! free. And since other programs can take that, the file `reserve` holds space that is given up for work that frees
//! more. Invariant: points are accepted only while the reserve is whole.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::{ByteSize, GIB, KIB, MIB};
use rusqlite::Connection;

use super::database::{Database, FILE_NAME, PAGE_BYTES};
use super::files::{LOG_NAME, flush_directory, length};
use crate::diagnostic::{Error, ErrorKind, Result};

pub(super) const RESERVE_NAME: &str = "reserve";
/// A disk with less than this free is *tight*: the log is kept short, and space is returned at once.
const TIGHT_BYTES: u64 = GIB;
const MOST_HEADROOM: u64 = 64 * MIB;
const MOST_RESERVE: u64 = 32 * MIB;
/// A smaller reserve would be of no use.
const LEAST_RESERVE: u64 = 256 * KIB;
/// The most pages that one step of freeing space may change.
const MOST_STEP_PAGES: u64 = 2048;

/// The sizes of a store's files and of its disk at one moment, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DiskUsage {
    /// The length of the database's file.
    pub file: u64,
    /// The length of its log.
    pub log: u64,
    /// What the disk has free.
    pub available: u64,
    total: u64,
    reserve: u64,
    /// How long the file will be once the log is copied into it.
    database: u64,
}

impl DiskUsage {
    /// What will be free once the log is copied.
    pub(super) fn room(&self) -> u64 {
        self.available.saturating_sub(self.growth())
    }

    fn growth(&self) -> u64 {
        self.database.saturating_sub(self.file)
    }

    /// Whether the log can be copied after `bytes` more have been written to it. A copy that fails halfway has taken
    /// all the room and freed none.
    pub(super) fn can_copy_log(&self, bytes: u64) -> bool {
        self.growth() + bytes <= self.available
    }

    pub(super) fn is_tight(&self) -> bool {
        self.available < TIGHT_BYTES
    }

    /// Whether no burst of writes could make the disk tight in a moment.
    pub(super) fn is_ample(&self) -> bool {
        self.available.saturating_sub(self.log) >= 2 * TIGHT_BYTES
    }

    fn headroom(&self) -> u64 {
        (self.total / 16).min(MOST_HEADROOM)
    }

    /// The size that the reserve should have. While there is ample room, it is under 2% of the store. It goes by
    /// powers of two, so that it seldom changes.
    fn full_reserve(&self) -> u64 {
        let store = self.database.next_power_of_two();
        if self.is_tight() {
            return store.clamp(MIB, MOST_RESERVE).min(self.total / 8);
        }
        let share = (store / 128).min(MOST_RESERVE);
        if share < LEAST_RESERVE { 0 } else { share }
    }

    fn missing_reserve(&self) -> u64 {
        self.full_reserve().saturating_sub(self.reserve)
    }

    /// Whether `bytes` can be stored, in the log and then in the file, with the headroom and the reserve left whole.
    fn admits(&self, bytes: u64) -> bool {
        2 * bytes + self.headroom() + self.missing_reserve() <= self.room()
    }

    /// Whether the log should be emptied now, so that the reserve would be enough to copy it.
    pub(super) fn has_long_log(&self) -> bool {
        self.is_tight() && self.log > self.full_reserve() / 2
    }

    /// Whether work that frees space may need the reserve.
    pub(super) fn needs_reserve(&self) -> bool {
        self.room() < self.headroom() + 2 * self.reserve
    }

    /// What work that frees space can use.
    pub(super) fn working_room(&self) -> u64 {
        self.room().saturating_add(self.reserve)
    }

    /// How many pages one step of such work may change.
    pub(super) fn step_pages(&self) -> u64 {
        (self.working_room() / PAGE_BYTES / 4).clamp(4, MOST_STEP_PAGES)
    }
}

impl Database {
    /// Without a connection, it does not count what the log will add to the file.
    pub(super) fn usage(&self, connection: Option<&Connection>) -> Result<DiskUsage> {
        // A file system that does not tell its size is taken to have room.
        let unknown = DiskUsage { available: u64::MAX, total: u64::MAX, ..DiskUsage::default() };
        let Some(directory) = &self.directory else { return Ok(unknown) };
        let disk = fs4::statvfs(directory).ok().filter(|disk| disk.total_space() > 0);
        let [file, log, reserve] = [FILE_NAME, LOG_NAME, RESERVE_NAME].map(|name| length(&directory.join(name)));
        let mut usage = DiskUsage {
            file,
            log,
            reserve,
            available: disk.as_ref().map_or(unknown.available, |disk| disk.available_space()),
            total: disk.as_ref().map_or(unknown.total, |disk| disk.total_space()),
            database: file,
        };
        // The file grows by less than the log, so with ample room it does not matter by how much.
        if let Some(connection) = connection.filter(|_| !usage.is_ample()) {
            let pages: u32 = connection.prepare_cached("PRAGMA page_count")?.query_row((), |row| row.get(0))?;
            usage.database = u64::from(pages) * PAGE_BYTES;
        }
        Ok(usage)
    }

    /// Fails unless there is room for a transaction to add `bytes`.
    pub(super) fn admit(&self, usage: &mut DiskUsage, bytes: u64) -> Result<()> {
        if !usage.admits(bytes) {
            self.refused_bytes.store(bytes, Relaxed);
            return Err(disk_full(usage));
        }
        self.refused_bytes.store(0, Relaxed);
        self.fill_reserve(usage);
        Ok(())
    }

    /// Whether writes are being refused: the latest one would be again, unless it was unusually large.
    pub(super) fn is_full(&self, usage: &DiskUsage) -> bool {
        !usage.admits(self.refused_bytes.load(Relaxed).min(usage.headroom()))
    }

    /// Brings the reserve to its size, as far as there is room. A file system that cannot set space aside has only
    /// the headroom, so a failure is no error.
    pub(super) fn fill_reserve(&self, usage: &mut DiskUsage) {
        if usage.reserve > 2 * usage.full_reserve() {
            self.release_reserve(usage);
        }
        let added = usage.missing_reserve().min(usage.room().saturating_sub(LEAST_RESERVE));
        let Some(directory) = self.directory.as_deref().filter(|_| added > 0) else { return };
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).open(directory.join(RESERVE_NAME));
        if file.and_then(|file| fs4::FileExt::allocate(&file, usage.reserve + added)).is_ok() {
            usage.reserve += added;
            usage.available -= added;
        }
    }

    /// Gives the reserve's space back to the disk, and says whether there was any.
    pub(super) fn release_reserve(&self, usage: &mut DiskUsage) -> bool {
        let Some(directory) = self.directory.as_deref().filter(|_| usage.reserve > 0) else { return false };
        let is_released = std::fs::remove_file(directory.join(RESERVE_NAME)).is_ok();
        if is_released {
            // A file system with a journal hands out freed blocks only once that is flushed.
            _ = flush_directory(directory);
            usage.available = usage.available.saturating_add(usage.reserve);
            usage.reserve = 0;
        }
        is_released
    }
}

/// The error of a write that there is no room for.
pub(super) fn disk_full(usage: &DiskUsage) -> Error {
    let (free, kept) = (ByteSize(usage.room()), ByteSize(usage.headroom() + usage.missing_reserve()));
    Error::new(ErrorKind::Io, format!("the store's disk is full: {free} is free, and {kept} must stay free"))
        .help("delete a bucket or some points, shorten a retention period, or make room on the disk")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(total: u64, available: u64, file: u64) -> DiskUsage {
        DiskUsage { total, available, file, database: file, ..DiskUsage::default() }
    }

    #[test]
    fn the_reserve_is_small_beside_the_store_until_the_disk_is_tight() {
        assert_eq!(usage(100 * GIB, 50 * GIB, 10 * MIB).full_reserve(), 0);
        for file in (20..40).map(|bits| (1 << bits) + 1) {
            assert!(usage(1000 * GIB, 50 * GIB, file).full_reserve() <= file / 50);
        }
        assert_eq!(usage(100 * GIB, 500 * MIB, 90 * GIB).full_reserve(), MOST_RESERVE);
        assert_eq!(usage(16 * MIB, 8 * MIB, 8 * MIB).full_reserve(), 2 * MIB);
    }

    #[test]
    fn a_write_leaves_the_headroom_the_reserve_and_room_for_the_log() {
        let usage = usage(16 * MIB, 5 * MIB, 11 * MIB);
        assert!(usage.admits(MIB) && !usage.admits(MIB + 1));
        assert!(DiskUsage { reserve: 2 * MIB, ..usage }.admits(2 * MIB));
        assert!(!DiskUsage { database: 12 * MIB, ..usage }.admits(MIB));
    }
}
