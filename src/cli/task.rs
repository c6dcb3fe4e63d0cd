//! The command `task`, which creates, lists and runs scheduled scripts.

use std::path::PathBuf;

use super::{Options, failed, read_script, terminal, usage};
use crate::diagnostic::Result;
use crate::engine::Session;
use crate::frame::{Builder, Cell, Column, Frame, Type};
use crate::tasks::{self, RunStatus, Task, TaskRunner};
use crate::time::{self, Interval};

#[derive(clap::Subcommand)]
pub(crate) enum TaskCommand {
    /// Manage and run scheduled scripts
    #[command(subcommand)]
    Task(TaskAction),
}

#[derive(clap::Subcommand)]
pub(crate) enum TaskAction {
    /// Store a script that has `option task = {name, every or cron, offset}`
    Create {
        file: PathBuf,
        /// If a task has this name, give it the new script and keep its place and history
        #[arg(long)]
        replace: bool,
    },
    /// Show each task, its next slot and how its last run went
    List,
    /// Run the slots that are due, as `serve` does. Suits cron
    RunDue,
    /// Run the slots after --start, up to and including --end
    Backfill { name: String },
    /// Show a task's runs and their errors
    Runs { name: String },
    /// Remove a task and its history. What it wrote stays
    Delete { name: String },
}

impl TaskCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let TaskCommand::Task(action) = self;
        let (engine, runner) = (session.engine.clone(), TaskRunner::new(&session.engine));
        let find = |name: &str| tasks::find(&engine, name);
        match action {
            TaskAction::Create { file, replace } => {
                session.folder = std::path::absolute(&file)?.parent().map(PathBuf::from);
                let task = tasks::install(session, &file.display().to_string(), read_script(&file)?, replace)?;
                let next =
                    task.due.map_or("it has no slot to come".into(), |due| format!("next run {}", time::format(due)));
                terminal::say(&format!("stored the task {:?}: {next}\n", task.name));
                Ok(())
            }
            TaskAction::List => {
                let (tasks, damaged) = tasks::list(&engine)?;
                list(options, session, &tasks).and(crate::Error::gather(damaged))
            }
            TaskAction::RunDue => {
                let mut any_failed = false;
                runner.run_due(options.now(), &mut |task, run| {
                    any_failed |= run.status == RunStatus::Failed;
                    terminal::say(&format!("{:?} {run}\n", task.name));
                })?;
                if any_failed { Err(failed()) } else { Ok(()) }
            }
            TaskAction::Backfill { name } => {
                let start = options.start().ok_or_else(|| usage("a backfill needs --start"))?;
                let task = find(&name)?;
                // Later slots are the schedule's, and running them here too would repeat their rows in an append bucket.
                let (range, mut count) = (Interval { start, stop: options.end().unwrap_or(task.position) }, 0);
                if task.due.is_some_and(|due| range.stop >= due.max(task.position + 1)) && task.active {
                    let position = time::format(task.position);
                    return Err(usage(format!(
                        "--end must not pass {position}: later slots are the schedule's to run"
                    )));
                }
                runner.backfill(&task, range, &mut |run| {
                    count += 1;
                    terminal::say(&format!("{run}\n"));
                })?;
                terminal::say(&format!("ran {count} slots\n"));
                Ok(())
            }
            TaskAction::Runs { name } => {
                let runs = tasks::runs(&engine, &find(&name)?.id)?;
                let columns = vec![
                    column("slot", Type::Time, &runs, |run| Some(Cell::Time(run.slot))),
                    column("status", Type::Str, &runs, |run| Some(Cell::Str(run.status.name()))),
                    column("attempts", Type::Int, &runs, |run| Some(Cell::Int(run.attempts.into()))),
                    column("started", Type::Time, &runs, |run| run.started.map(Cell::Time)),
                    column("finished", Type::Time, &runs, |run| run.finished.map(Cell::Time)),
                    column("error", Type::Str, &runs, |run| run.error.as_deref().map(Cell::Str)),
                    column("warning", Type::Str, &runs, |run| run.warning.as_deref().map(Cell::Str)),
                ];
                options.print_listing(&session.evaluator.context(), "runs", Frame::new(columns, [0, runs.len()]))
            }
            TaskAction::Delete { name: id } if tasks::ids(&engine)?.contains(&id) => tasks::delete(&engine, &id),
            TaskAction::Delete { name } => tasks::delete(&engine, &find(&name)?.id),
        }
    }
}

fn list(options: &Options, session: &Session, tasks: &[Task]) -> Result<()> {
    let schedule = |task: &Task| {
        let options = task.options()?;
        Ok(options.every.map(|every| format!("every {every}")).or(options.cron))
    };
    let schedules = tasks.iter().map(schedule).collect::<Result<Vec<_>>>()?;
    let columns = vec![
        column("name", Type::Str, tasks, |task| Some(Cell::Str(&task.name))),
        column("id", Type::Str, tasks, |task| Some(Cell::Str(&task.id))),
        column("schedule", Type::Str, &schedules, |schedule| schedule.as_deref().map(Cell::Str)),
        column("active", Type::Bool, tasks, |task| Some(Cell::Bool(task.active))),
        column("next_run", Type::Time, tasks, |task| task.due.map(Cell::Time)),
        column("last_status", Type::Str, tasks, |task| Some(Cell::Str(task.last_run.as_ref()?.status.name()))),
        column("last_error", Type::Str, tasks, |task| Some(Cell::Str(task.last_run.as_ref()?.error.as_ref()?))),
    ];
    options.print_listing(&session.evaluator.context(), "tasks", Frame::new(columns, [0, tasks.len()]))
}

/// A column of a listing, with a cell for each item.
pub(super) fn column<T>(name: &str, ty: Type, items: &[T], cell: impl Fn(&T) -> Option<Cell<'_>>) -> Column {
    let mut builder = Builder::new(ty);
    items.iter().for_each(|item| builder.push(cell(item).unwrap_or(Cell::Null)));
    Column::row(name, builder.finish())
}
