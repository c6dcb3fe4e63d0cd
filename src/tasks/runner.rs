//! Runs tasks, one attempt at a time, so that a caller can take turns among them and never has to sleep in one.

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{RunCause, RunStatus, Task, TaskOptions, TaskRun, access, summarize, unless};
use crate::codec::Sink;
use crate::context::Cancel;
use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::engine::{Caller, Engine, Session};
use crate::frame::Frame;
use crate::store::Transaction;
use crate::time::{self, Interval, MINUTE, SECOND};
use crate::value::{Effects, Value};

/// The wait before the second attempt. Each later one is three times as long, up to the limit.
const FIRST_BACKOFF: i64 = SECOND;
const MAX_BACKOFF: i64 = 5 * MINUTE;

/// Runs the tasks in an engine's store.
pub(crate) struct TaskRunner {
    pub engine: Engine,
    /// A cancelled attempt leaves no trace, and its slot stays due.
    pub cancel: Cancel,
}

/// Drops a task's results, since it runs for its writes.
struct Discard;

impl Sink for Discard {
    fn begin(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &[Frame], _: bool) -> Result<()> {
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

impl TaskRunner {
    /// A runner that nothing has cancelled.
    pub(crate) fn new(engine: &Engine) -> TaskRunner {
        TaskRunner { engine: engine.clone(), cancel: Cancel::default() }
    }

    /// Makes one attempt at what the task has due at `now`. There is none if another process is running it.
    pub(crate) fn step(&self, id: &str, now: i64) -> Result<Option<TaskRun>> {
        self.step_within(id, now, now)
    }

    /// Works through the slots that are due at `now`, waiting between attempts. `report` sees each attempt.
    /// A task that cannot be attempted holds up no other, and its error comes at the end.
    pub(crate) fn run_due(&self, now: i64, report: &mut dyn FnMut(&Task, &TaskRun)) -> Result<()> {
        let began = Instant::now();
        let clock = || advanced(now, began);
        let (mut busy, mut errors) = super::list(&self.engine)?;
        while !busy.is_empty() {
            let (mut ran, mut retry_times, mut unfinished) = (false, Vec::new(), Vec::new());
            for task in busy {
                let before = clock();
                let attempt = match self.step_within(&task.id, now, before) {
                    Ok(attempt) => attempt,
                    Err(error) => {
                        errors.push(error.context(format!("task \"{}\"", task.name)));
                        continue;
                    }
                };
                if let Some(run) = attempt {
                    report(&task, &run);
                    ran = true;
                } else if let Some(task) = self.reload(&task.id)?
                    && let Some(retry) = task.pending.iter().map(|run| run.not_before).filter(|at| *at > before).min()
                {
                    retry_times.push(retry);
                } else {
                    continue;
                }
                unfinished.push(task);
            }
            if let Some(retry) = retry_times.into_iter().min().filter(|_| !ran) {
                std::thread::sleep(Duration::from_nanos((retry - clock()).clamp(0, MAX_BACKOFF) as u64));
            }
            busy = unfinished;
        }
        Error::gather(errors)
    }

    /// Runs, in order, the slots after the start of `range` up to and including its stop, until one fails.
    pub(crate) fn backfill(&self, task: &Task, range: Interval, report: &mut dyn FnMut(&TaskRun)) -> Result<()> {
        let options = task.options()?;
        if self.posts_alerts(task)? {
            return Err(invalid!("the task \"{}\" posts alerts, which a backfill would send for the past", task.name)
                .help("backfill a copy of the script without the notification"));
        }
        let mut previous = None;
        while let Some(slot) = options.schedule.after(previous.unwrap_or(range.start)).filter(|it| *it <= range.stop) {
            let run = self.attempt(task, TaskRun::new(slot, RunCause::Backfill), previous, |_| None)?;
            let run = run.ok_or_else(|| Error::new(ErrorKind::Cancelled, "the backfill was interrupted"))?;
            if let Some(error) = &run.error {
                let resume = time::format(previous.unwrap_or(range.start));
                return Err(invalid!("the run for {} failed: {error}", time::format(slot))
                    .help(format!("earlier slots are stored; continue with --start {resume}")));
            }
            report(&run);
            previous = Some(slot);
        }
        Ok(())
    }

    /// Slots count as due up to `horizon`, and retries up to `now`.
    fn step_within(&self, id: &str, horizon: i64, now: i64) -> Result<Option<TaskRun>> {
        let Some(_lock) = self.lock(id)? else { return Ok(None) };
        let Some(task) = self.reload(id)? else { return Ok(None) };
        let options = task.options()?;
        let due = match task.pending.iter().find(|run| run.not_before <= now) {
            Some(waiting) => Some(waiting.clone()),
            None => self.scheduled_run(&task, &options, horizon)?,
        };
        let Some(run) = due else { return Ok(None) };
        // Waiting in every slot of a task that keeps failing would leave it ever further behind.
        let is_overtaken = options.schedule.after(run.slot).is_some_and(|next| options.offset.add_to(next) <= now);
        let keeps_failing = task.last_run.as_ref().is_some_and(|last| last.status == RunStatus::Failed);
        let gives_way = run.cause == RunCause::Schedule && keeps_failing && is_overtaken;
        let last_success = task.last_success.filter(|success| *success < run.slot);
        let began = Instant::now();
        self.attempt(&task, run, last_success, |run| {
            let backoff = MAX_BACKOFF.min(FIRST_BACKOFF * 3_i64.pow(run.attempts - 1));
            (run.attempts < options.attempts && !gives_way).then(|| advanced(now, began).saturating_add(backoff))
        })
    }

    /// The run for the next slot, if that is due. A task that posts alerts skips to the latest one that is.
    fn scheduled_run(&self, task: &Task, options: &TaskOptions, now: i64) -> Result<Option<TaskRun>> {
        let Some((next, _)) = task.next_slot(options).filter(|(_, start)| *start <= now) else { return Ok(None) };
        let latest = options.schedule.at_or_before((-options.offset).add_to(now)).unwrap_or(next);
        let skips = latest > next
            && match self.posts_alerts(task) {
                Ok(posts) => posts,
                Err(error) if error.kind.may_pass() => return Err(error),
                // A script that no longer passes the checker sends nothing: its run fails, and records why.
                Err(_) => false,
            };
        if !skips {
            return Ok(Some(TaskRun::new(next, RunCause::Schedule)));
        }
        let mut run = TaskRun::new(latest, RunCause::Schedule);
        let line = format!("skipped the missed slots from {}, since the task posts alerts", time::format(next));
        run.log.push((time::wall_clock(), line));
        Ok(Some(run))
    }

    /// Whether any run might post. It is worked out afresh, since local packages can change after the task is stored.
    fn posts_alerts(&self, task: &Task) -> Result<bool> {
        Ok(self.session(task).effects(&task.name, &task.flux)?.contains(Effects::SENDS))
    }

    fn session(&self, task: &Task) -> Session {
        let creator = Caller { token: None, scope: task.scope.clone() };
        let mut session = self.engine.for_caller(Arc::new(creator)).session();
        session.permissions = task.scope.restrict(task.grants.into());
        session.folder.clone_from(&task.folder);
        session
    }

    /// Runs the script and records how it went. After a failure, `retry_at` says when to try again.
    fn attempt(
        &self,
        task: &Task,
        mut run: TaskRun,
        last_success: Option<i64>,
        retry_at: impl Fn(&TaskRun) -> Option<i64>,
    ) -> Result<Option<TaskRun>> {
        let mut session = self.session(task);
        session.now = Some(run.slot);
        session.cancel = self.cancel.clone();
        run.started.get_or_insert_with(time::wall_clock);
        run.attempts += 1;
        let mut success = TaskRun { status: RunStatus::Succeeded, error: None, ..run.clone() };
        let outcome = execute(&mut session, task, last_success, |transaction, warnings| {
            success.log.extend(warnings.iter().map(|warning| (time::wall_clock(), format!("warning: {warning}"))));
            success.warning = (!warnings.is_empty()).then(|| warnings.join("; "));
            conclude(transaction, &task.id, &mut success, "completed".into())
        });
        let outcome = outcome.map(|()| success).or_else(|error| {
            if error.kind == ErrorKind::Cancelled {
                return Err(error);
            }
            // The slot stays due until there is room. A task that posts would do so again at each try.
            if error.kind == ErrorKind::Io && self.engine.store().is_full() && !self.posts_alerts(task)? {
                return Err(error);
            }
            let message = summarize(&error, &session.sources);
            let line = format!("attempt {} failed: {message}", run.attempts);
            run.error = Some(message);
            match retry_at(&run) {
                Some(time) => run.not_before = time,
                None => run.status = RunStatus::Failed,
            }
            self.engine.store().transact(|transaction| conclude(transaction, &task.id, &mut run, line))?;
            Ok(run)
        });
        unless(ErrorKind::Cancelled, outcome)
    }

    fn reload(&self, id: &str) -> Result<Option<Task>> {
        unless(ErrorKind::NotFound, super::load(&self.engine, id))
    }

    /// The commit alone would stop a slot from being written twice, but not from being posted twice.
    fn lock(&self, id: &str) -> Result<Option<File>> {
        let directory = self.engine.store().directory().ok_or_else(|| invalid!("tasks need a store"))?.join("locks");
        std::fs::create_dir_all(&directory)?;
        let file = File::create(directory.join(format!("task-{id}")))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

/// What a clock that showed `time` at `since` shows now.
fn advanced(time: i64, since: Instant) -> i64 {
    time.saturating_add(since.elapsed().as_nanos() as i64)
}

/// `record` is given the script's warnings, in the transaction that holds its writes.
fn execute(
    session: &mut Session,
    task: &Task,
    last_success: Option<i64>,
    record: impl FnOnce(&mut Transaction, Vec<String>) -> Result<()>,
) -> Result<()> {
    let engine = session.engine.clone();
    let require_authors = || access::require_authors(task, &engine);
    require_authors()?;
    if let Some(slot) = last_success {
        session.evaluator.set_option("influxdata/influxdb/tasks", "lastSuccessTime", Value::Time(slot))?;
    }
    session.compile(&task.name, &task.flux)?.run_and_commit(&mut Discard, require_authors, |transaction| {
        // A token that was revoked during the run writes nothing.
        require_authors()?;
        record(transaction, session.take_warnings().iter().map(Error::to_string).collect())
    })
}

/// Records the end of an attempt, unless the run was withdrawn while it was at work.
fn conclude(transaction: &mut Transaction, id: &str, run: &mut TaskRun, line: String) -> Result<()> {
    let is_wanted = |task: &Task| match (run.number, run.cause) {
        (0, RunCause::Schedule) => task.position < run.slot,
        (0, _) => true,
        (number, _) => task.pending.iter().any(|waiting| waiting.number == number),
    };
    let task = unless(ErrorKind::NotFound, Task::load(transaction, id))?.filter(is_wanted);
    let mut task = task.ok_or_else(|| Error::new(ErrorKind::Cancelled, "the run was withdrawn"))?;
    let now = time::wall_clock();
    run.finished = (run.status != RunStatus::Waiting).then_some(now);
    run.log.push((now, line));
    task.note(transaction, run)
}
