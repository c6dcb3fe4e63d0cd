//! Compacts and copies the log in the background, for a process that keeps writing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Effort, Store};
use crate::context::{Cancel, Context, Resources};
use crate::diagnostic::{Error, ErrorKind, Result};

const TICK: Duration = Duration::from_millis(200);
/// How long after the last commit the store counts as idle.
const IDLE: Duration = Duration::from_secs(2);
/// How often an idle store is looked at again, for retention and for other processes' writes.
const RECHECK: Duration = Duration::from_secs(5);
/// A store that is never idle is still compacted fully this often, so that deleted points leave the disk.
const AT_LEAST: Duration = Duration::from_secs(600);
/// More points than this in one tick are a burst. While no query would gain from it, merging waits for its end,
/// or until the longest burst has been written.
const BURST_POINTS: u64 = 200_000;
const LONGEST_BURST: u64 = 24 << 20;
/// After this many points, the log is copied ahead.
const COPIED_POINTS: u64 = 1 << 18;
/// How often the write lock is tried, to notice that another process keeps it.
const LOCK_PROBE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(30);

/// The threads that look after a store. Dropping it stops them.
pub(crate) struct Compactor {
    store: Store,
    cancel: Cancel,
    memory_limit: usize,
    /// Each thread ends when its channel closes.
    running: Vec<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// Compaction must not fail because a query has used up the limit, so it has none. It sizes its buffers for half of
/// the process's, and leaves the rest to queries.
fn compaction_context(threads: usize, memory_limit: usize, cancel: &Cancel) -> Result<Context> {
    let mut resources = Resources::new(threads)?;
    resources.memory_limit = usize::MAX;
    resources.working_limit = Some(memory_limit / 2);
    Ok(Context::new(resources, cancel.clone()))
}

/// What this process has been asked to do so far.
#[derive(Clone, Copy, Default)]
struct Activity {
    commits: u64,
    points: u64,
    queries: u64,
}

impl Activity {
    fn is_unread_burst(self, before: Activity) -> bool {
        self.points - before.points > BURST_POINTS && self.queries == before.queries
    }
}

impl Store {
    fn activity(&self) -> Activity {
        Activity {
            commits: *self.0.commits.lock(),
            points: self.0.points.load(Relaxed),
            queries: self.0.queries.load(Relaxed),
        }
    }

    /// Copies the log ahead of the commits, and watches the files and the lock, until `stopped` closes.
    fn watch_files(&self, stopped: &mpsc::Receiver<()>, report: &dyn Fn(Error)) {
        let (mut copied, mut seen, mut pause) = (0, 0, TICK);
        let (mut probed_at, mut quiet_until) = (Instant::now(), Instant::now());
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let before = seen;
            seen = self.0.points.load(Relaxed);
            pause = if seen > before { TICK / 40 } else { (2 * pause).min(TICK) };
            let mut outcome = self.0.database.rescue_removed_log();
            if seen - copied >= COPIED_POINTS {
                copied = seen;
                outcome = outcome.and(self.0.database.copy_log_ahead());
            }
            let failure = self.0.failed_checkpoint.lock().take().or(outcome.err());
            if let Some(error) = failure.filter(|_| Instant::now() >= quiet_until) {
                quiet_until = Instant::now() + AFTER_FAILURE;
                report(error);
            }
            if probed_at.elapsed() >= LOCK_PROBE {
                self.probe_lock();
                probed_at = Instant::now();
            }
        }
    }

    /// Compacts a little while commits arrive and fully once they pause, until `stopped` closes. `narrow` has one
    /// thread, and `wide` all.
    fn keep_compact(&self, stopped: &mpsc::Receiver<()>, narrow: &Context, wide: &Context, report: &dyn Fn(Error)) {
        let (mut seen, mut merged) = (Activity::default(), 0);
        let (mut full_at, mut last_full, mut rest_until) = (Instant::now() + IDLE, Instant::now(), Instant::now());
        while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let before = seen;
            seen = self.activity();
            let (has_commits, backlog) = (before.commits < seen.commits, seen.points - merged);
            let is_resting = Instant::now() < rest_until;
            if has_commits {
                full_at = Instant::now() + IDLE;
            }
            // On a full disk any commit may be the deletion that makes room, and any try the one that has enough.
            let effort = if (has_commits || Instant::now() >= full_at) && self.is_full() {
                Effort::Full
            } else if is_resting {
                continue;
            } else if last_full.elapsed() >= AT_LEAST || Instant::now() >= full_at {
                Effort::Full
            } else if has_commits && !self.can_put_off_merging(seen.is_unread_burst(before), backlog) {
                Effort::Busy
            } else {
                continue;
            };
            merged = seen.points;
            if effort == Effort::Full {
                last_full = Instant::now();
                full_at = last_full + if has_commits { IDLE } else { RECHECK };
            }
            // What a burst has left is worth all cores.
            let context = if backlog > 16 * BURST_POINTS { wide } else { narrow };
            match self.compact(effort, context) {
                Ok(()) => rest_until = Instant::now(),
                Err(error) if error.kind == ErrorKind::Cancelled => {}
                Err(error) => {
                    self.0.compaction_failures.fetch_add(1, Relaxed);
                    if !is_resting {
                        rest_until = Instant::now() + AFTER_FAILURE;
                        report(error);
                    }
                }
            }
        }
    }

    /// Points that wait to be merged take ten times the room.
    fn can_put_off_merging(&self, is_unread_burst: bool, backlog: u64) -> bool {
        is_unread_burst && backlog < LONGEST_BURST && !self.disk_usage().is_ok_and(|usage| usage.is_tight())
    }

    /// Starts the threads that compact the store and look after its files. `report` hears of their failures.
    pub(crate) fn start_compactor(
        &self,
        memory_limit: usize,
        report: impl Fn(Error) + Send + Sync + 'static,
    ) -> Compactor {
        let (cancel, report) = (Cancel::default(), Arc::new(report));
        let context = |threads| compaction_context(threads, memory_limit, &cancel);
        let contexts = context(1).and_then(|narrow| Ok((narrow, context(0)?)));
        let (store, report_compaction) = (self.clone(), report.clone());
        let compacting = spawn(move |stopped| match contexts {
            Ok((narrow, wide)) => store.keep_compact(stopped, &narrow, &wide, &*report_compaction),
            Err(error) => report_compaction(error),
        });
        let store = self.clone();
        let watching = spawn(move |stopped| store.watch_files(stopped, &*report));
        self.0.has_compactor.store(true, Relaxed);
        Compactor { store: self.clone(), cancel, memory_limit, running: vec![compacting, watching] }
    }
}

/// Runs `work` on a thread, with a channel that closes when it is to end.
fn spawn(work: impl FnOnce(&mpsc::Receiver<()>) + Send + 'static) -> (mpsc::Sender<()>, JoinHandle<()>) {
    let (stop, stopped) = mpsc::channel();
    (stop, std::thread::spawn(move || work(&stopped)))
}

impl Compactor {
    /// Stops, and leaves the store fully compacted.
    pub(crate) fn stop(self) -> Result<()> {
        let (store, memory_limit) = (self.store.clone(), self.memory_limit);
        drop(self);
        store.0.database.rescue_removed_log()?;
        store.compact(Effort::Full, &compaction_context(0, memory_limit, &Cancel::default())?)
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        self.cancel.cancel();
        for (stop, thread) in self.running.drain(..) {
            drop(stop);
            _ = thread.join();
        }
        self.store.0.has_compactor.store(false, Relaxed);
    }
}
