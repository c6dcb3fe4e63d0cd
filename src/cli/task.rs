//! The command `task`, which creates, lists and runs scheduled scripts.

use std::path::{Path, PathBuf};

use super::show::print_script;
use super::translate::{RuleOptions, conclude, is_rule_file};
use super::{Options, failed, read_script, terminal, usage};
use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::engine::Session;
use crate::frame::{Builder, Cell, Column, Frame, Type};
use crate::promql::Findings;
use crate::rule_groups::{GroupScript, RuleGroup};
use crate::tasks::{self, RunStatus, Task, TaskChanges, TaskRunner};
use crate::time::{self, Interval};

#[derive(clap::Subcommand)]
pub(crate) enum TaskCommand {
    /// Manage and run scheduled scripts
    #[command(subcommand)]
    Task(TaskAction),
}

#[derive(clap::Subcommand)]
pub(crate) enum TaskAction {
    /// Store a script that has `option task = {name, every or cron, offset}`, or a task for each group in a .yml file of
    /// Prometheus's rules on --bucket
    Create {
        file: PathBuf,
        /// If a task has this name, give it the new script and keep its place and history
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        rules: RuleOptions,
    },
    /// Show each task, its next slot and how its last run went
    List,
    /// Print a task's schedule, state and script
    Show { name: String },
    /// Stop running a task's slots
    Pause { name: String },
    /// Go on from the next slot. Those of the pause are skipped, unless you backfill them
    Resume { name: String },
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
            TaskAction::Create { file, replace, rules } if is_rule_file(&file) => {
                create_rules(&file, &rules, replace, options, session)
            }
            TaskAction::Create { file, replace, .. } => {
                session.folder = std::path::absolute(&file)?.parent().map(PathBuf::from);
                install(session, &file.display().to_string(), read_script(&file)?, replace)
            }
            TaskAction::Show { name } => show(options, &find(&name)?),
            TaskAction::Pause { name } => set_active(session, &find(&name)?, false),
            TaskAction::Resume { name } => set_active(session, &find(&name)?, true),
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

fn install(session: &mut Session, source_name: &str, script: String, replace: bool) -> Result<()> {
    let task = tasks::install(session, source_name, script, replace)?;
    terminal::say(&format!("stored the task {:?}: {}\n", task.name, outlook(&task)));
    Ok(())
}

/// Stores a task for each group in a file of Prometheus's rules.
fn create_rules(
    file: &Path,
    rules: &RuleOptions,
    replace: bool,
    options: &Options,
    session: &mut Session,
) -> Result<()> {
    let mut findings = Findings::default();
    let scripts = rules.translate(file, options, session, &mut findings)?;
    let (existing, _) = tasks::list(&session.engine)?;
    let is_among_scripts = |task: &Task| scripts.iter().any(|script| script.group.id() == task.name);
    for task in existing.iter().filter(|task| is_among_scripts(task)) {
        let error = Error::new(ErrorKind::Conflict, format!("there is already a task {:?}", task.name));
        // Files in different folders are often all called `rules.yml`.
        if let Some(other) = tasks::groups_of(task)?.iter().find(|group| group.bucket != scripts[0].group.bucket) {
            return Err(
                error.help(format!("it is for the bucket {:?}: rename this file, or delete that task", other.bucket))
            );
        }
        if !replace {
            return Err(error.help("add --replace to give the file's groups their new rules"));
        }
    }
    for task in existing.iter().filter(|task| !is_among_scripts(task)) {
        let is_of_this_file = |group: &RuleGroup| scripts.iter().any(|script| script.group.file == group.file);
        if tasks::groups_of(task)?.iter().any(is_of_this_file) {
            let warning = invalid!("the task {:?} is no longer in the file, and still runs", task.name);
            findings.warnings.push(warning.help("`millrace task delete` removes it"));
        }
    }
    for GroupScript { group, flux } in scripts {
        install(session, &group.id(), flux, replace)?;
    }
    conclude(&findings, session)
}

/// When the task runs next, in words.
fn outlook(task: &Task) -> String {
    match task.due {
        Some(due) => format!("next run {}", time::format(due)),
        None if task.active => "it has no slot to come".into(),
        None => "it is paused".into(),
    }
}

fn set_active(session: &mut Session, task: &Task, active: bool) -> Result<()> {
    let changes = TaskChanges { active: Some(active), ..TaskChanges::default() };
    let task = tasks::update(session, &task.id, &task.name, changes)?;
    terminal::say(&format!("the task {:?}: {}\n", task.name, outlook(&task)));
    Ok(())
}

fn schedule(task: &Task) -> Result<Option<String>> {
    let options = task.options()?;
    Ok(options.every.map(|every| format!("every {every}")).or(options.cron))
}

fn show(options: &Options, task: &Task) -> Result<()> {
    let facts = [
        ("task", Some(task.name.clone())),
        ("id", Some(task.id.clone())),
        ("description", Some(task.description.clone()).filter(|text| !text.is_empty())),
        ("status", Some(if task.active { "active" } else { "paused" }.into())),
        ("schedule", schedule(task)?),
        ("done up to", Some(time::format(task.position))),
        ("next run", task.due.map(time::format)),
        ("last run", task.last_run.as_ref().map(ToString::to_string)),
    ];
    let facts: Vec<_> = facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    print_script(options, &facts, &task.flux)
}

fn list(options: &Options, session: &Session, tasks: &[Task]) -> Result<()> {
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
