//! Scheduled tasks. Invariant: a run's writes and its record are one commit, so no slot is skipped or repeated.
//!
//! A task runs in its creator's scope. A caller sees and changes only tasks that can do no more than its own scripts,
//! so no task is a way to more rights.

mod access;
mod cron;
mod record;
mod rule_groups;
mod runner;
mod schedule;
mod options;

use crate::context::with_deep_stack;
use crate::diagnostic::{Error, ErrorKind, Result, Sources};
use crate::engine::{Engine, Session, TokenAction, TokenScope};
use crate::time;
pub(crate) use options::{OptionChanges, TaskOptions};
pub(crate) use record::{RunCause, RunStatus, Task, TaskRun};
pub(crate) use rule_groups::{groups_of, rule_groups};
pub(crate) use runner::TaskRunner;
pub(crate) use schedule::Schedule;

/// How many requested runs may wait in one task.
const MAX_PENDING: usize = 100;

/// What to change in a task. For a new one, `flux` is required.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaskChanges {
    pub flux: Option<String>,
    pub options: OptionChanges,
    pub description: Option<String>,
    pub active: Option<bool>,
}

impl TaskChanges {
    /// A new script gets the permissions of the session that brought it, wherever it later runs.
    fn apply(self, task: &mut Task, session: &mut Session, source_name: &str) -> Result<()> {
        let now = session.now.unwrap_or_else(time::wall_clock);
        if let Some(flux) = self.flux.filter(|flux| *flux != task.flux || session.folder.is_some()) {
            with_deep_stack(|| TaskOptions::read(&flux, session.sources.add(source_name, &flux)))?;
            session.check(source_name, &flux)?;
            task.flux = flux;
            task.grants = session.permissions.into();
            task.folder = session.folder.clone();
            access::note_author(task, session)?;
        }
        let flux = with_deep_stack(|| self.options.apply(&task.flux))?;
        // A script can read its own options, so a token that sets them steers it.
        if flux != task.flux && session.engine.caller().token.is_some() {
            if self.options.name.as_ref().is_some_and(|name| *name != task.name) {
                access::require_grants(task, session)?;
            }
            access::note_author(task, session)?;
        }
        task.flux = flux;
        task.name = task.options()?.name;
        task.description = self.description.unwrap_or(std::mem::take(&mut task.description));
        if let Some(active) = self.active.filter(|active| *active != task.active) {
            task.active = active;
            if active {
                // A pause is deliberate, so its slots are not caught up.
                task.position = task.position.max(now);
            }
            task.pending.retain(|run| run.cause != RunCause::Schedule);
        }
        task.updated = now;
        Ok(())
    }
}

/// Checks a script and stores it as a task, whose first slot is the next one. `source_name` is shown in errors.
pub(crate) fn create(session: &mut Session, source_name: &str, changes: TaskChanges) -> Result<Task> {
    access::authorize(&session.engine, TokenAction::Write)?;
    let mut task = Task::new(session.now.unwrap_or_else(time::wall_clock));
    task.scope = session.engine.caller().scope.clone();
    changes.apply(&mut task, session, source_name)?;
    session.engine.store().transact(|transaction| task.save(transaction))?;
    Ok(task)
}

/// Changes a task, which keeps its place in the schedule and its history.
pub(crate) fn update(session: &mut Session, id: &str, source_name: &str, changes: TaskChanges) -> Result<Task> {
    session.engine.clone().store().transact(|transaction| {
        let mut task = access::load(&session.engine, TokenAction::Write, transaction, id)?;
        changes.apply(&mut task, session, source_name)?;
        task.save(transaction).map(|()| task)
    })
}

/// As [`create`], but a task of the same name is a conflict, or with `replace` gets the new script.
pub(crate) fn install(session: &mut Session, source_name: &str, flux: String, replace: bool) -> Result<Task> {
    let name = with_deep_stack(|| TaskOptions::read(&flux, session.sources.add(source_name, &flux)))?.name;
    let changes = TaskChanges { flux: Some(flux), ..TaskChanges::default() };
    let existing = unless(ErrorKind::NotFound, find(&session.engine, &name))?;
    match existing {
        None => create(session, source_name, changes),
        Some(task) if replace => update(session, &task.id, source_name, changes),
        Some(_) => Err(Error::new(ErrorKind::Conflict, format!("there is already a task \"{name}\""))
            .help("add --replace to give it this script")),
    }
}

/// Removes a task and its history.
pub(crate) fn delete(engine: &Engine, id: &str) -> Result<()> {
    engine.store().transact(|transaction| {
        // A damaged record has no scope to compare, and a caller with every right needs none.
        if engine.caller().scope != TokenScope::All {
            access::load(engine, TokenAction::Write, transaction, id)?;
        }
        Task::delete(transaction, id)
    })
}

/// The tasks that the caller may see, in order of creation, and an error for each record that cannot be read.
pub(crate) fn list(engine: &Engine) -> Result<(Vec<Task>, Vec<Error>)> {
    access::authorize(engine, TokenAction::Read)?;
    let (mut tasks, damaged) = Task::all(&*engine.store().snapshot()?)?;
    tasks.retain(|task| access::is_visible(engine, task));
    Ok((tasks, damaged))
}

/// The IDs of all tasks, damaged or not, for the operator.
pub(crate) fn ids(engine: &Engine) -> Result<Vec<String>> {
    Task::ids(&*engine.store().snapshot()?)
}

/// The task with this ID.
pub(crate) fn load(engine: &Engine, id: &str) -> Result<Task> {
    access::load(engine, TokenAction::Read, &*engine.store().snapshot()?, id)
}

/// A task's runs that are remembered or waiting, oldest first.
pub(crate) fn runs(engine: &Engine, id: &str) -> Result<Vec<TaskRun>> {
    let snapshot = engine.store().snapshot()?;
    access::load(engine, TokenAction::Read, &snapshot, id)?.runs(&snapshot)
}

/// One of a task's runs.
pub(crate) fn run(engine: &Engine, id: &str, number: u64) -> Result<TaskRun> {
    let snapshot = engine.store().snapshot()?;
    access::load(engine, TokenAction::Read, &snapshot, id)?.run(&snapshot, number)
}

/// The task with this ID, or the only one with this name.
pub(crate) fn find(engine: &Engine, name: &str) -> Result<Task> {
    let (mut found, others): (Vec<_>, Vec<_>) =
        list(engine)?.0.into_iter().partition(|task| task.name == name || task.id == name);
    match found.len() {
        0 => Err(Error::new(ErrorKind::NotFound, format!("there is no task \"{name}\""))
            .suggest(name, others.iter().map(|task| &task.name))),
        1 => Ok(found.remove(0)),
        count => {
            let ids: Vec<_> = found.iter().map(|task| task.id.as_str()).collect();
            Err(Error::new(ErrorKind::Conflict, format!("{count} tasks are named \"{name}\""))
                .help(format!("give one of their IDs: {}", ids.join(", "))))
        }
    }
}

/// Asks for a run outside the schedule, at the next chance.
pub(crate) fn request_run(engine: &Engine, id: &str, slot: i64) -> Result<TaskRun> {
    engine.store().transact(|transaction| {
        let mut task = access::load(engine, TokenAction::Write, transaction, id)?;
        if task.pending.len() >= MAX_PENDING {
            return Err(Error::new(ErrorKind::Conflict, format!("the task already has {MAX_PENDING} runs waiting")));
        }
        let mut run = TaskRun::new(slot, RunCause::Request);
        task.note(transaction, &mut run).map(|()| run)
    })
}

/// Withdraws a run that has not finished. If it is at work, its writes are discarded.
pub(crate) fn cancel_run(engine: &Engine, id: &str, number: u64) -> Result<()> {
    engine.store().transact(|transaction| {
        let mut task = access::load(engine, TokenAction::Write, transaction, id)?;
        let mut run = task.run(transaction, number)?;
        if run.status != RunStatus::Waiting {
            return Err(Error::new(ErrorKind::Conflict, "the run has already finished"));
        }
        run.status = RunStatus::Cancelled;
        task.note(transaction, &mut run)
    })
}

/// An error as plain text, with a line for each of its parts and their places in the script.
pub(crate) fn summarize(error: &Error, sources: &Sources) -> String {
    let line = |error: &Error| {
        let place = sources.position(error.span).map(|(line, column)| format!("error @{line}:{column}: "));
        let help = error.help.as_ref().map(|help| format!(" ({help})"));
        format!("{}{error}{}", place.unwrap_or_default(), help.unwrap_or_default())
    };
    std::iter::once(error).chain(&error.others).map(line).collect::<Vec<_>>().join("\n")
}

/// Turns an error of one kind into nothing.
fn unless<T>(kind: ErrorKind, outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind == kind { Ok(None) } else { Err(error) })
}
