//! Waiting for the write lock while another process holds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Connection;

use crate::diagnostic::{Error, ErrorKind, Result};

/// How long a write waits for another process's.
const LOCK_WAIT: Duration = Duration::from_secs(60);
/// How long the lock may have been held for a process that is stopping to go on waiting.
const STOPPING_WAIT: Duration = Duration::from_secs(2);
/// How often a write tries for the lock meanwhile.
pub(super) const LOCK_POLL: Duration = Duration::from_millis(1);

/// What the connections of one store know about other processes' hold on its lock.
#[derive(Default)]
pub(super) struct LockWatch {
    /// Since when every try for the lock has failed.
    held_since: Mutex<Option<Instant>>,
    is_stopping: AtomicBool,
}

impl LockWatch {
    /// Makes `connection` wait for the lock. SQLite's own pauses grow to 100 ms, and would miss the gaps between
    /// another process's transactions.
    pub(super) fn make_wait(self: &Arc<Self>, connection: &mut Connection) -> Result<()> {
        let (watch, mut started) = (self.clone(), Instant::now());
        let tries_again = move |attempts| {
            if attempts == 0 {
                started = Instant::now();
            }
            watch.note_held();
            std::thread::sleep(LOCK_POLL);
            let gives_up = watch.is_stopping.load(Relaxed) && watch.held_for() >= STOPPING_WAIT;
            !gives_up && started.elapsed() < LOCK_WAIT
        };
        Ok(connection.busy_handler(Some(tries_again))?)
    }

    /// Runs `work`, during which `connection` waits for a lock no longer than `patience`.
    pub(super) fn with_patience<T>(
        self: &Arc<Self>,
        connection: &mut Connection,
        patience: Duration,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        connection.busy_timeout(patience)?;
        let outcome = work(connection);
        self.make_wait(connection)?;
        outcome
    }

    /// Records that a try for the lock has failed.
    pub(super) fn note_held(&self) {
        self.held_since.lock().get_or_insert_with(Instant::now);
    }

    /// Records that this process has got the lock.
    pub(super) fn note_taken(&self) {
        *self.held_since.lock() = None;
    }

    /// For how long other processes have held the lock, as far as this one has seen.
    pub(super) fn held_for(&self) -> Duration {
        self.held_since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Cuts short the waits under way and all later ones.
    pub(super) fn stop_waiting(&self) {
        self.is_stopping.store(true, Relaxed);
    }
}

/// The error of a write that gave up waiting for the lock.
pub(super) fn locked_out() -> Error {
    Error::new(ErrorKind::Timeout, "another process has locked the store for too long")
}
