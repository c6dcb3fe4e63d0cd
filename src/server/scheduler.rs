//! The scheduler: each second it starts the tasks that are due, and they take turns on a few threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::work::blocking;
use super::{LogLevel, ServerState};
use crate::tasks::{self, RunStatus, Task, TaskRunner};
use crate::time::{self, SECOND};

const TASKS_AT_ONCE: usize = 4;

/// How long to leave the store alone after it has failed.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

pub(super) async fn schedule_tasks(shared: Arc<ServerState>) {
    let turns = Arc::new(Semaphore::new(TASKS_AT_ONCE));
    let mut at_work: HashMap<String, JoinHandle<()>> = HashMap::new();
    let mut reported = HashSet::new();
    loop {
        at_work.retain(|_, worker| !worker.is_finished());
        let engine = shared.engine.clone();
        match blocking(move || Ok(tasks::list(&engine)?)).await {
            Ok((tasks, damaged)) => {
                for error in damaged.iter().filter(|error| reported.insert(error.to_string())) {
                    shared.log(LogLevel::Failures, format_args!("cannot run a task: {error}"));
                }
                let now = time::wall_clock();
                for task in tasks.into_iter().filter(|task| task.due.is_some_and(|due| due <= now)) {
                    let worker = at_work.entry(task.id.clone());
                    worker.or_insert_with(|| tokio::spawn(catch_up(shared.clone(), turns.clone(), task)));
                }
            }
            Err(failure) => pause(&shared, &failure.message).await,
        }
        tokio::time::sleep(Duration::from_nanos((SECOND - time::wall_clock().rem_euclid(SECOND)) as u64)).await;
    }
}

async fn catch_up(shared: Arc<ServerState>, turns: Arc<Semaphore>, task: Task) {
    while let Ok(turn) = turns.acquire().await {
        let (runner, id) =
            (TaskRunner { engine: shared.engine.clone(), cancel: shared.stopping.clone() }, task.id.clone());
        let attempt = blocking(move || Ok(runner.step(&id, time::wall_clock())?)).await;
        drop(turn);
        let run = match attempt {
            Ok(Some(run)) => run,
            Ok(None) => return,
            Err(failure) => return pause(&shared, &failure.message).await,
        };
        shared.metrics.task_runs.fetch_add((run.status != RunStatus::Waiting).into(), Relaxed);
        shared.metrics.task_failures.fetch_add((run.status == RunStatus::Failed).into(), Relaxed);
        let level = if run.error.is_some() || run.warning.is_some() { LogLevel::Failures } else { LogLevel::All };
        shared.log(level, format_args!("task {:?}: {run}", task.name));
    }
}

async fn pause(shared: &ServerState, cause: &str) {
    shared.log(LogLevel::Failures, format_args!("cannot run tasks: {cause}"));
    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
}

/// Frees the space of expired points and deleted buckets in ClickHouse, every ten minutes.
pub(super) async fn drop_expired_points(shared: Arc<ServerState>) {
    loop {
        tokio::time::sleep(Duration::from_secs(600)).await;
        let engine = shared.engine.clone();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || engine.drop_expired()).await {
            shared.log(LogLevel::Failures, format_args!("{error}"));
        }
    }
}
