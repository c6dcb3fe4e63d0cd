//! Whether the store can take writes, and figures for monitoring.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Store;
use super::disk::{DiskUsage, disk_full};
use crate::diagnostic::{Error, ErrorKind, Result};

/// Another process's lock counts as a fault once it has lasted this long.
const LASTING_LOCK: Duration = Duration::from_secs(5);
/// How long a look at the lock waits for a gap between another process's transactions.
const PROBE_WAIT: Duration = Duration::from_millis(50);
/// For how long a failed commit counts as a fault, unless one succeeds. Clients may stop trying when health fails.
const RECENT_FAILURE: Duration = Duration::from_secs(10);

/// How a store stands. The failures are this process's.
pub(crate) struct StoreMetrics {
    pub disk: DiskUsage,
    pub compaction_failures: u64,
    pub flush_failures: u64,
}

impl Store {
    /// Fails with the cause if a write would now be refused, or have to wait long.
    pub(crate) fn check_health(&self) -> Result<()> {
        let database = &self.0.database;
        database.check_writable()?;
        let held = database.lock.held_for();
        if held >= LASTING_LOCK {
            let message = format!("another process has locked the store for {}s", held.as_secs());
            return Err(Error::new(ErrorKind::Timeout, message));
        }
        database.with_connection(|it| database.check_not_overwritten(it))?;
        let usage = self.snapshot()?.disk_usage()?;
        if database.is_full(&usage) {
            return Err(disk_full(&usage));
        }
        match &*self.0.failed_commit.lock() {
            Some((at, error)) if at.elapsed() < RECENT_FAILURE => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Whether writes are being refused for lack of room.
    pub(crate) fn is_full(&self) -> bool {
        self.disk_usage().is_ok_and(|usage| self.0.database.is_full(&usage))
    }

    /// It needs no connection, so it works whatever is wrong with the store.
    pub(crate) fn metrics(&self) -> StoreMetrics {
        StoreMetrics {
            disk: self.0.database.usage(None).unwrap_or_default(),
            compaction_failures: self.0.compaction_failures.load(Relaxed),
            flush_failures: self.0.database.flush_failures.load(Relaxed),
        }
    }

    /// Makes this process give up on another's lock within seconds from now on, so that it can stop.
    pub(crate) fn stop_waiting_for_lock(&self) {
        self.0.database.lock.stop_waiting();
    }

    pub(super) fn disk_usage(&self) -> Result<DiskUsage> {
        let database = &self.0.database;
        database.with_connection(|it| database.usage(Some(it)))?.map_or_else(|| database.usage(None), Ok)
    }

    /// Tries for the write lock, so that a lasting one is noticed even while nothing is written.
    pub(super) fn probe_lock(&self) {
        // A thread that has this right is trying itself.
        let Some(_right) = self.0.writer.try_lock() else { return };
        let database = &self.0.database;
        let outcome = database.with_connection(|connection| {
            database.lock.with_patience(connection, PROBE_WAIT, |it| Ok(it.execute_batch("BEGIN IMMEDIATE")?))
        });
        match outcome {
            Err(error) if error.kind == ErrorKind::Timeout => database.lock.note_held(),
            _ => database.lock.note_taken(),
        }
    }
}
