//! Tasks and their runs as the store keeps them: JSON records, to which later versions may only add fields.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::TaskOptions;
use crate::context::with_deep_stack;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::TokenScope;
use crate::eval::Permissions;
use crate::store::{Snapshot, Transaction};

const TASKS: &str = "task/";

/// How many runs of each task are remembered.
const HISTORY: u64 = 1000;

/// A script that runs on a schedule, and how far it has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Task {
    pub id: String,
    pub name: String,
    pub flux: String,
    pub description: String,
    pub active: bool,
    pub(super) grants: Grants,
    /// The scope of its creator, in which it runs whoever changes it later.
    pub(super) scope: TokenScope,
    /// The IDs of the stored tokens that created it or changed its script. It runs only while all are active.
    pub(super) authors: BTreeSet<String>,
    /// Where its script's local imports are.
    pub(super) folder: Option<PathBuf>,
    pub created: i64,
    pub updated: i64,
    /// Every slot up to this time is done with.
    pub position: i64,
    /// The slot of the latest scheduled run that succeeded.
    pub last_success: Option<i64>,
    pub last_run: Option<TaskRun>,
    /// Runs that were requested, or that failed and will be tried again.
    pub pending: Vec<TaskRun>,
    /// When there is next something to run.
    pub due: Option<i64>,
    runs_numbered: u64,
}

/// What a task's script may reach besides buckets.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Grants {
    files: bool,
    network: bool,
    secrets: bool,
}

impl From<Permissions> for Grants {
    fn from(Permissions { files, network, secrets, .. }: Permissions) -> Grants {
        Grants { files, network, secrets }
    }
}

impl From<Grants> for Permissions {
    fn from(Grants { files, network, secrets }: Grants) -> Permissions {
        Permissions { files, network, secrets, ..Permissions::ALL }
    }
}

/// The run of a task for one slot, with all its attempts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskRun {
    /// Counted from 1 within its task, once it is stored.
    pub number: u64,
    /// The time that it runs for, which is the script's `now()`.
    pub slot: i64,
    pub cause: RunCause,
    pub status: RunStatus,
    pub attempts: u32,
    /// The earliest time for its next attempt.
    pub not_before: i64,
    pub started: Option<i64>,
    pub finished: Option<i64>,
    /// Why its latest attempt failed.
    pub error: Option<String>,
    /// The warnings of the attempt that succeeded, such as a count of the expired points that it dropped.
    #[serde(default)]
    pub warning: Option<String>,
    pub log: Vec<(i64, String)>,
}

/// Why a run was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RunCause {
    Schedule,
    Request,
    Backfill,
}

/// How a run has ended, if it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RunStatus {
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
}

impl RunStatus {
    /// The word that InfluxDB uses.
    pub(crate) fn name(self) -> &'static str {
        ["scheduled", "success", "failed", "canceled"][self as usize]
    }
}

impl TaskRun {
    /// A run that waits for its first attempt.
    pub(super) fn new(slot: i64, cause: RunCause) -> TaskRun {
        let (started, finished, error, warning, log) = Default::default();
        TaskRun {
            number: 0,
            slot,
            cause,
            status: RunStatus::Waiting,
            attempts: 0,
            not_before: 0,
            started,
            finished,
            error,
            warning,
            log,
        }
    }
}

fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T> {
    let damaged = |error| Error::new(ErrorKind::Io, format!("the store's record {key} is damaged: {error}"));
    serde_json::from_slice(bytes).map_err(damaged)
}

fn decode_all<T: DeserializeOwned>(snapshot: &Snapshot, prefix: &str) -> Result<Vec<T>> {
    snapshot.records(prefix)?.iter().map(|(key, bytes)| decode(key, bytes)).collect()
}

fn history_prefix(id: &str) -> String {
    format!("task-run/{id}/")
}

/// The error for a task that does not exist, or that the caller may not see.
pub(super) fn not_found() -> Error {
    Error::new(ErrorKind::NotFound, "task not found")
}

fn put(transaction: &mut Transaction, key: &str, record: &impl Serialize) -> Result<()> {
    transaction.put(key, &serde_json::to_vec(record).map_err(Error::internal)?)
}

impl Task {
    /// An active task without a script, whose first slot comes after `now`.
    pub(super) fn new(now: i64) -> Task {
        // IDs ascend with time, so that lists are in order of creation.
        let id = format!("{:016x}", (crate::time::wall_clock() as u64 & !0xfff) | fastrand::u64(..0x1000));
        Task { id, active: true, created: now, position: now, ..Task::default() }
    }

    /// The IDs of all tasks, damaged or not, in order of creation.
    pub(super) fn ids(snapshot: &Snapshot) -> Result<Vec<String>> {
        snapshot.record_names(TASKS)
    }

    /// The tasks that can be read, and an error for each that cannot.
    pub(super) fn all(snapshot: &Snapshot) -> Result<(Vec<Task>, Vec<Error>)> {
        let (mut tasks, mut errors) = (Vec::new(), Vec::new());
        for id in Task::ids(snapshot)? {
            match Task::load(snapshot, &id) {
                Ok(task) => tasks.push(task),
                Err(error) => errors.push(error.help(format!("`millrace task delete {id}` removes the task"))),
            }
        }
        Ok((tasks, errors))
    }

    /// The task with this ID.
    pub(super) fn load(snapshot: &Snapshot, id: &str) -> Result<Task> {
        let key = format!("{TASKS}{id}");
        decode(&key, &snapshot.record(&key)?.ok_or_else(not_found)?)
    }

    /// What its script's `option task` says.
    pub(crate) fn options(&self) -> Result<TaskOptions> {
        with_deep_stack(|| TaskOptions::read_stored(&self.flux))
    }

    /// Its runs that are remembered or waiting, oldest first.
    pub(super) fn runs(&self, snapshot: &Snapshot) -> Result<Vec<TaskRun>> {
        let mut runs: Vec<TaskRun> = decode_all(snapshot, &history_prefix(&self.id))?;
        runs.extend(self.pending.iter().cloned());
        runs.sort_by_key(|run| run.number);
        Ok(runs)
    }

    /// One of its runs.
    pub(super) fn run(&self, snapshot: &Snapshot, number: u64) -> Result<TaskRun> {
        let found = self.runs(snapshot)?.into_iter().find(|run| run.number == number);
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, "run not found"))
    }

    /// Removes a task and its history, even if they are damaged.
    pub(super) fn delete(transaction: &mut Transaction, id: &str) -> Result<()> {
        if !Task::ids(transaction)?.iter().any(|known| known == id) {
            return Err(not_found());
        }
        transaction.remove(&format!("{TASKS}{id}"))?;
        transaction.remove_prefix(&history_prefix(id))
    }

    /// The slot whose run comes next, and when that may start. Nothing overtakes a slot that is being retried.
    pub(super) fn next_slot(&self, options: &TaskOptions) -> Option<(i64, i64)> {
        let retrying = self.pending.iter().any(|run| run.cause == RunCause::Schedule);
        let slot = options.schedule.after(self.position).filter(|_| self.active && !retrying)?;
        Some((slot, options.offset.add_to(slot)))
    }

    /// Stores the task, with the time at which it is next due.
    pub(super) fn save(&mut self, transaction: &mut Transaction) -> Result<()> {
        let scheduled = self.next_slot(&self.options()?).map(|(_, start)| start);
        self.due = self.pending.iter().map(|run| run.not_before).chain(scheduled).min();
        put(transaction, &format!("{TASKS}{}", self.id), self)
    }

    /// Stores the new state of a run, and what follows from it for the task.
    pub(super) fn note(&mut self, transaction: &mut Transaction, run: &mut TaskRun) -> Result<()> {
        if run.number == 0 {
            self.runs_numbered += 1;
            run.number = self.runs_numbered;
            transaction.remove(&self.history_key(run.number.wrapping_sub(HISTORY)))?;
        }
        self.pending.retain(|waiting| waiting.number != run.number);
        if run.status == RunStatus::Waiting {
            self.pending.push(run.clone());
            return self.save(transaction);
        }
        if run.cause == RunCause::Schedule {
            self.position = run.slot;
            self.last_success = (run.status == RunStatus::Succeeded).then_some(run.slot).or(self.last_success);
        }
        self.last_run = Some(run.clone());
        put(transaction, &self.history_key(run.number), run)?;
        self.save(transaction)
    }

    fn history_key(&self, number: u64) -> String {
        format!("{}{number:016x}", history_prefix(&self.id))
    }
}

/// How its latest attempt went.
impl std::fmt::Display for TaskRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: ", crate::time::format(self.slot))?;
        match (&self.error, self.status) {
            (Some(error), RunStatus::Waiting) => write!(f, "will retry: {error}"),
            (Some(error), status) => write!(f, "{}: {error}", status.name()),
            (None, status) if let Some(warning) = &self.warning => write!(f, "{}: {warning}", status.name()),
            (None, status) => f.write_str(status.name()),
        }
    }
}
