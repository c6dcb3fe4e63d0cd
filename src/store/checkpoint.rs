//! Checkpoints: copying the log into the database's file, so that the log can start again.
//!
//! Invariant: the log starts again only once all that was copied from it is on disk. SQLite flushes the file only
//! after a copy that reaches the log's end, and a flush that fails loses its pages even if the next one succeeds. So
//! every checkpoint goes through here, one at a time, and each partial one is flushed before the next begins.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::Store;
use super::database::Database;
use super::disk::DiskUsage;
use super::raw::flush_file;
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};

/// The commit that makes the log this many pages long copies it.
const FULL_PAGES: i64 = 3500;
/// If readers let it copy only a part, the next try comes this many pages later.
const RETRY_PAGES: i64 = 256;
/// A log of this many pages is being kept from starting again.
const LONG_PAGES: i64 = 4096;
/// How long writes may pause for each [`LONG_PAGES`] of such a log, and at most.
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const READER_POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq)]
enum CheckpointMode {
    /// Copies what no reader still needs, while this process goes on writing.
    Ahead,
    /// The same, between its writes.
    Passive,
    /// Succeeds only if the next write can start the log again.
    Restart,
    /// The same, and empties the log's file.
    Truncate,
}

/// How many pages the log has, and how many of them are copied.
#[derive(Clone, Copy)]
struct LogPosition {
    pages: i64,
    copied: i64,
    /// Whether readers or another process kept the checkpoint from doing all that was asked.
    is_blocked: bool,
}

impl LogPosition {
    fn after(connection: &Connection, pragma: &str) -> Result<LogPosition> {
        let read =
            |row: &rusqlite::Row| Ok(LogPosition { is_blocked: row.get(0)?, pages: row.get(1)?, copied: row.get(2)? });
        Ok(connection.prepare_cached(pragma)?.query_row((), read)?)
    }

    fn now(connection: &Connection) -> Result<LogPosition> {
        LogPosition::after(connection, "PRAGMA wal_checkpoint(NOOP)")
    }
}

/// What earlier checkpoints have found. Holding it is the right to make one.
#[derive(Default)]
pub(super) struct CheckpointState {
    /// The log's length at the last partial copy.
    partial_at: Option<i64>,
    /// Where a long log stood when it was last looked into.
    long_log: Option<LogPosition>,
}

impl Database {
    /// Never waits for readers or other processes. Says whether it did all that `mode` asks.
    fn checkpoint(
        &self,
        state: &mut CheckpointState,
        connection: &mut Connection,
        mode: CheckpointMode,
    ) -> Result<bool> {
        self.check_flushed()?;
        if let Some(lost) = self.lost_file().filter(|lost| !lost.is_removed_log()) {
            return Err(lost.into());
        }
        self.check_not_overwritten(connection)?;
        if !self.usage(Some(connection))?.can_copy_log(0) {
            return Ok(false);
        }
        let pragma = match mode {
            CheckpointMode::Ahead | CheckpointMode::Passive => "PRAGMA wal_checkpoint(PASSIVE)",
            CheckpointMode::Restart => "PRAGMA wal_checkpoint(RESTART)",
            CheckpointMode::Truncate => "PRAGMA wal_checkpoint(TRUNCATE)",
        };
        let before = LogPosition::now(connection)?;
        // If this fails, no page counts as copied, so the next checkpoint writes them all again.
        let copy = self.lock.with_patience(connection, Duration::ZERO, |it| LogPosition::after(it, pragma));
        let after = copy.map_err(|error| {
            self.flush_failures.fetch_add(1, Relaxed);
            error.context("cannot copy the store's log")
        })?;
        let may_be_partial = after.copied < after.pages || mode == CheckpointMode::Ahead;
        if may_be_partial && after.copied > 0 && after.copied != before.copied {
            state.partial_at = (mode != CheckpointMode::Ahead).then_some(after.pages);
            if !flush_file(connection) {
                return Err(self.keep_log_for_restart());
            }
        }
        // This notes how far the file has got.
        self.check_file_clock(connection, i64::MAX)?;
        Ok(!after.is_blocked)
    }

    /// Pages count as copied that may not be on disk. Only the recovery at the next start copies them again, so until
    /// then a reader that never ends keeps every process from starting the log again or removing it.
    fn keep_log_for_restart(&self) -> Error {
        self.flush_failures.fetch_add(1, Relaxed);
        if let Ok(Some(reader)) = self.connect() {
            _ = reader.execute_batch("BEGIN; SELECT 1 FROM clock WHERE 0");
            std::mem::forget(reader);
        }
        let error =
            Error::new(ErrorKind::Io, "the store's disk failed to flush, so writes are refused until a restart")
                .help("nothing is lost, since the log is kept: check the disk, and restart every process that uses it");
        self.failed_flush.get_or_init(|| error).clone()
    }

    fn checkpoint_now(&self, mode: CheckpointMode) -> Result<bool> {
        let done = self.with_connection(|it| self.checkpoint(&mut self.checkpoints.lock(), it, mode))?;
        Ok(done.unwrap_or(true))
    }

    /// Copies the log if a commit has filled it. `usage` is from before that commit.
    pub(super) fn checkpoint_after_commit(&self, connection: &mut Connection, usage: &DiskUsage) -> Result<()> {
        let Some(mut state) = self.checkpoints.try_lock() else { return Ok(()) };
        if usage.is_tight() && self.usage(Some(connection))?.has_long_log() {
            return self.checkpoint(&mut state, connection, CheckpointMode::Truncate).map(drop);
        }
        let pages = LogPosition::now(connection)?.pages;
        let was_just_tried = state.partial_at.is_some_and(|at| (at..at + RETRY_PAGES).contains(&pages));
        if pages >= FULL_PAGES && !was_just_tried {
            self.checkpoint(&mut state, connection, CheckpointMode::Passive)?;
        }
        Ok(())
    }

    /// Copies the log into the file while writes go on. The commit that fills the log then has little left to copy,
    /// which matters because all writers wait for it.
    pub(super) fn copy_log_ahead(&self) -> Result<()> {
        self.checkpoint_now(CheckpointMode::Ahead).map(drop)
    }

    /// Copies the log into the file and empties it, unless someone is using it: waiting would hold up writers.
    pub(super) fn empty_log(&self) -> Result<()> {
        self.checkpoint_now(CheckpointMode::Truncate).map(drop)
    }

    /// Saves the commits in a log that was removed, which only this process can still read.
    pub(super) fn rescue_removed_log(&self) -> Result<()> {
        if self.lost_file().is_some_and(|lost| lost.is_removed_log()) {
            self.copy_log_ahead()?;
        }
        Ok(())
    }

    /// How long writes should pause for the log to start again. They do each time that a long log has doubled, but
    /// not if one reader has held it all that time, as a backup does: that one would outlast the pause too.
    fn pause_for_long_log(&self) -> Result<Option<Duration>> {
        let Some(now) = self.with_connection(|it| LogPosition::now(it))? else { return Ok(None) };
        let mut state = self.checkpoints.lock();
        let earlier = state.long_log.filter(|earlier| earlier.pages <= now.pages);
        if earlier.is_some_and(|earlier| now.pages < 2 * earlier.pages) {
            return Ok(None);
        }
        state.long_log = (now.pages >= LONG_PAGES).then_some(now);
        let readers_move_on = earlier.is_some_and(|earlier| earlier.copied != now.copied);
        Ok(readers_move_on.then(|| (PAUSE * (now.pages / LONG_PAGES) as u32).min(LONGEST_PAUSE)))
    }
}

impl Store {
    /// Starts the log again if it is too long. Readers that overlap never leave a moment for that while writes go on,
    /// so writes may pause until those under way have ended. The caller must hold no snapshot.
    pub(super) fn shorten_log(&self, context: &Context) -> Result<()> {
        let (database, usage) = (&self.0.database, self.disk_usage()?);
        let (mode, pause) = if usage.has_long_log() || usage.is_tight() && usage.needs_reserve() && usage.log > 0 {
            let pause = if database.is_full(&usage) { PAUSE } else { Duration::ZERO };
            (CheckpointMode::Truncate, pause)
        } else if let Some(pause) = database.pause_for_long_log()? {
            (CheckpointMode::Restart, pause)
        } else {
            return Ok(());
        };
        let (_paused, started) = (self.0.writer.lock(), Instant::now());
        while !database.checkpoint_now(mode)? && started.elapsed() < pause {
            context.check()?;
            std::thread::sleep(READER_POLL);
        }
        Ok(())
    }
}
