//! Changes that commit together. Invariant: a transaction holds the write lock, in this process and in SQLite.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::database::{ItemAddress, ItemKind};
use super::disk::{DiskUsage, disk_full};
use super::encoding::{label, seal};
use super::lock::locked_out;
use super::series_cache::SeriesCaches;
use super::snapshot::SnapshotUse;
use super::{RoomClaim, Snapshot, Store};
use crate::diagnostic::{ErrorKind, Result};

/// A transaction that adds no points and no more than this is let through on a full disk, so that settings can change.
const SMALL_BYTES: u64 = 64 << 10;
/// SQLite's page cache, which is the most that a transaction has yet to write when it commits.
const UNWRITTEN_BYTES: u64 = 2 << 20;
/// For how long the check that ended one commit also begins the next, and a disk with ample room is taken to keep it.
const FILES_TRUSTED: Duration = Duration::from_micros(500);
const DISK_TRUSTED: Duration = Duration::from_millis(100);
/// Small writes look at the length of the log once they have used this many numbers, which is about eight of them.
const LOG_CHECK_NUMBERS: i64 = 32;

/// It is also a [`Snapshot`] that sees its own changes. An error from any of its changes must end it.
pub(crate) struct Transaction<'a> {
    pub(super) snapshot: Snapshot,
    pub(super) indexes: MutexGuard<'a, SeriesCaches>,
    pub(super) began_at: i64,
    /// Whether it did more than rearrange what was stored.
    pub(super) has_changes: bool,
    /// Whether it changes a record, or which buckets there are.
    pub(super) changes_catalog: bool,
    /// How the disk stood when it began.
    pub(super) usage: DiskUsage,
    /// What it has stored, but for the notes of deletions.
    added_bytes: u64,
    adds_points: bool,
}

impl std::ops::Deref for Transaction<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Store {
    /// Waits until no other thread or process is writing. Nothing is kept without [`Transaction::commit`].
    pub(crate) fn begin(&self) -> Result<Transaction<'_>> {
        let lockouts = self.0.lockouts.load(Relaxed);
        let mut indexes = self.0.writer.lock();
        // Otherwise each thread in line would wait out the limit in turn.
        if self.0.lockouts.load(Relaxed) > lockouts {
            return Err(locked_out());
        }
        let database = &self.0.database;
        match self.0.files_in_place.within(FILES_TRUSTED) {
            Some(()) => database.check_flushed()?,
            None => database.check_writable()?,
        }
        indexes.retain(|_, index| !index.is_uncommitted);
        let snapshot = Snapshot::begin(self, Some(SnapshotUse::Write)).inspect_err(|error| {
            self.0.lockouts.fetch_add((error.kind == ErrorKind::Timeout).into(), Relaxed);
        })?;
        database.lock.note_taken();
        snapshot.with_connection(|it| database.check_file_clock(it, snapshot.sequence))?;
        let mut usage = self.usage_at_begin(&snapshot)?;
        if self.1 == RoomClaim::Reserve && usage.needs_reserve() {
            database.release_reserve(&mut usage);
        }
        let began_at = snapshot.sequence;
        Ok(Transaction {
            began_at,
            snapshot,
            indexes,
            has_changes: false,
            changes_catalog: false,
            usage,
            added_bytes: 0,
            adds_points: false,
        })
    }

    fn usage_at_begin(&self, snapshot: &Snapshot) -> Result<DiskUsage> {
        if let Some(usage) = self.0.ample_disk.within(DISK_TRUSTED) {
            return Ok(usage);
        }
        let usage = snapshot.disk_usage()?;
        self.0.ample_disk.set(usage.is_ample().then_some(usage));
        Ok(usage)
    }

    /// Commits all that `change` does, or nothing if it fails.
    pub(crate) fn transact<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut transaction = self.begin()?;
        let outcome = change(&mut transaction)?;
        transaction.commit().map(|()| outcome)
    }
}

impl Transaction<'_> {
    /// Returns once the changes are on disk.
    pub(crate) fn commit(mut self) -> Result<()> {
        if self.sequence != self.began_at {
            self.execute("UPDATE clock SET sequence = ?", [self.sequence])?;
        }
        self.make_room_to_commit()?;
        let state = self.store.0.clone();
        let committed = self.execute("COMMIT", ());
        *state.failed_commit.lock() = committed.clone().err().map(|error| (Instant::now(), error));
        if committed.is_err() && self.only_removes() {
            // A quota leaves no sign of being reached but this. The next try then has room.
            state.database.release_reserve(&mut self.usage);
        }
        committed?;
        state.catalog_version.fetch_add(self.changes_catalog.into(), Release);
        // Only files that still have their names after the commit are sure to hold it.
        let in_place = state.database.check_writable();
        state.files_in_place.set(in_place.is_ok().then_some(()));
        in_place?;
        self.with_connection(|it| state.database.check_not_overwritten(it))?;
        self.indexes.values_mut().for_each(|index| index.is_uncommitted = false);
        if self.has_changes {
            *state.commits.lock() += 1;
        }
        let is_small_write = self.adds_points && self.added_bytes <= SMALL_BYTES && self.usage.is_ample();
        if is_small_write && self.sequence / LOG_CHECK_NUMBERS == self.began_at / LOG_CHECK_NUMBERS {
            return Ok(());
        }
        // The commit is safe in the log whatever becomes of this.
        if let Err(error) = self.with_connection(|it| state.database.checkpoint_after_commit(it, &self.usage)) {
            *state.failed_checkpoint.lock() = Some(error);
        }
        Ok(())
    }

    /// Whether it deletes something, or changes a bucket's settings, and stores nothing.
    fn only_removes(&self) -> bool {
        self.has_changes && self.added_bytes == 0
    }

    fn make_room_to_commit(&mut self) -> Result<()> {
        if self.only_removes() && self.usage.needs_reserve() {
            self.snapshot.store.0.database.release_reserve(&mut self.usage);
        }
        // Work that may use all the room must still leave a log that can be copied.
        if self.store.1 != RoomClaim::Ordinary && self.usage.is_tight() && self.added_bytes > SMALL_BYTES {
            let usage = self.disk_usage()?;
            if !usage.can_copy_log(self.added_bytes.min(UNWRITTEN_BYTES)) {
                return Err(disk_full(&usage));
            }
        }
        Ok(())
    }

    /// Counts bytes that are about to be stored, and fails if the disk is too full for them.
    fn add_bytes(&mut self, bytes: usize) -> Result<()> {
        self.added_bytes += bytes as u64;
        if self.store.1 == RoomClaim::Ordinary && (self.adds_points || self.added_bytes > SMALL_BYTES) {
            self.snapshot.store.0.database.admit(&mut self.usage, self.added_bytes)?;
        }
        Ok(())
    }

    /// A number that nothing in the store has had.
    pub(super) fn next_number(&mut self) -> i64 {
        self.snapshot.sequence += 1;
        self.snapshot.sequence
    }

    pub(super) fn put_item(&mut self, address: ItemAddress, bytes: Vec<u8>) -> Result<()> {
        let ItemAddress(bucket, kind, number) = address;
        self.adds_points |= kind == ItemKind::Data;
        if !matches!(kind, ItemKind::Deletion | ItemKind::Touched) {
            self.add_bytes(bytes.len())?;
        }
        self.next_number();
        self.execute(
            "REPLACE INTO items VALUES (?, ?, ?, ?)",
            (bucket, kind as i64, number, seal(&label(address), bytes)),
        )
    }

    pub(super) fn remove_items(&mut self, bucket: i64, kind: ItemKind, first: i64, last: i64) -> Result<()> {
        self.next_number();
        let sql = "DELETE FROM items WHERE bucket = ? AND kind = ? AND number BETWEEN ? AND ?";
        self.execute(sql, (bucket, kind as i64, first, last))
    }

    /// Stores a record.
    pub(crate) fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.has_changes = true;
        self.changes_catalog = true;
        self.add_bytes(key.len() + value.len())?;
        self.store_record(key, value)
    }

    /// As [`Transaction::put`], for the store's own notes, which a full disk must not keep out.
    pub(super) fn store_record(&self, key: &str, value: &[u8]) -> Result<()> {
        self.execute("REPLACE INTO records VALUES (?, ?)", (key, seal(key.as_bytes(), value.to_vec())))
    }

    /// Removes a record, if there is one.
    pub(crate) fn remove(&mut self, key: &str) -> Result<()> {
        self.has_changes = true;
        self.changes_catalog = true;
        self.execute("DELETE FROM records WHERE key = ?", [key])
    }

    /// Removes the records whose keys start with `prefix`.
    pub(crate) fn remove_prefix(&mut self, prefix: &str) -> Result<()> {
        self.has_changes = true;
        self.changes_catalog = true;
        self.execute("DELETE FROM records WHERE key >= ?1 AND key < ?1 || x'ff'", [prefix])
    }
}
