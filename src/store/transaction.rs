//! Changes that commit together. Invariant: a transaction holds the write lock, in this process and in SQLite.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::database::{ItemAddress, ItemKind, locked_out};
use super::encoding::{label, seal};
use super::series_cache::SeriesCaches;
use super::snapshot::SnapshotUse;
use super::{Snapshot, Store};
use crate::diagnostic::{ErrorKind, Result};

/// It is also a [`Snapshot`] that sees its own changes. An error from any of its changes must end it.
pub(crate) struct Transaction<'a> {
    pub(super) snapshot: Snapshot,
    pub(super) indexes: MutexGuard<'a, SeriesCaches>,
    pub(super) began_at: i64,
    /// Whether it did more than rearrange what was stored.
    pub(super) has_changes: bool,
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
        indexes.retain(|_, index| !index.is_uncommitted);
        let snapshot = Snapshot::begin(self, Some(SnapshotUse::Write)).inspect_err(|error| {
            self.0.lockouts.fetch_add((error.kind == ErrorKind::Timeout).into(), Relaxed);
        })?;
        Ok(Transaction { began_at: snapshot.sequence, snapshot, indexes, has_changes: false })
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
        self.execute("COMMIT", ())?;
        self.indexes.values_mut().for_each(|index| index.is_uncommitted = false);
        if self.has_changes {
            *self.store.0.commits.lock() += 1;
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

    pub(super) fn remove_all_items(&mut self, bucket: i64) -> Result<()> {
        self.indexes.remove(&bucket);
        self.execute("DELETE FROM items WHERE bucket = ?", [bucket])
    }

    /// Stores a record.
    pub(crate) fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.has_changes = true;
        self.execute("REPLACE INTO records VALUES (?, ?)", (key, seal(key.as_bytes(), value.to_vec())))
    }

    /// Removes a record, if there is one.
    pub(crate) fn remove(&mut self, key: &str) -> Result<()> {
        self.has_changes = true;
        self.execute("DELETE FROM records WHERE key = ?", [key])
    }

    /// Removes the records whose keys start with `prefix`.
    pub(crate) fn remove_prefix(&mut self, prefix: &str) -> Result<()> {
        self.has_changes = true;
        self.execute("DELETE FROM records WHERE key >= ?1 AND key < ?1 || x'ff'", [prefix])
    }
}
