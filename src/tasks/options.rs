//! What a task's script says about itself in `option task`, read from its syntax without running it.

use super::Schedule;
use crate::diagnostic::{FileId, Result, bail, invalid};
use crate::flux::ast::{self, Expr, ExprKind, Property, StatementKind, UnaryOp};
use crate::flux::{self, quote_string};
use crate::time::{Duration, SECOND};

/// The keys that have a meaning, in the order in which they are written.
const OPTIONS: [&str; 6] = ["name", "every", "cron", "offset", "retry", "concurrency"];
const DEFAULT_ATTEMPTS: u32 = 3;

/// The values of `option task`.
#[derive(Clone, Debug)]
pub(crate) struct TaskOptions {
    pub name: String,
    pub every: Option<Duration>,
    pub cron: Option<String>,
    /// How long after its slot a run starts.
    pub offset: Duration,
    pub schedule: Schedule,
    /// How often a run is tried before it counts as failed.
    pub attempts: u32,
}

/// New values for `option task`.
#[derive(Clone, Debug, Default)]
pub(crate) struct OptionChanges {
    pub name: Option<String>,
    pub every: Option<Duration>,
    pub cron: Option<String>,
    pub offset: Option<Duration>,
}

impl TaskOptions {
    /// Reads the options from a new script, whose errors point into the file `id`. Other keys are the script's own.
    pub(crate) fn read(text: &str, id: FileId) -> Result<TaskOptions> {
        TaskOptions::read_with(text, id, Schedule::cron_with_slots)
    }

    /// Reads the options of a stored task, which opens even if its schedule has no slots.
    pub(super) fn read_stored(text: &str) -> Result<TaskOptions> {
        TaskOptions::read_with(text, FileId::HIDDEN, Schedule::cron)
    }

    fn read_with(text: &str, id: FileId, read_cron: fn(&str) -> Result<Schedule>) -> Result<TaskOptions> {
        let file = flux::parse(text, id)?;
        let (record, fields) = task_option(&file)?;
        let name = literal(fields, "name", string)?.ok_or_else(|| invalid!("a task needs a `name`").at(record.span))?;
        let every = literal(fields, "every", |value| duration(value).and_then(|it| Ok((it, Schedule::every(it)?))))?;
        let cron = literal(fields, "cron", |value| string(value).and_then(|it| Ok((read_cron(&it)?, it))))?;
        let (every, cron, schedule) = match (every, cron) {
            (Some((every, schedule)), None) => (Some(every), None, schedule),
            (None, Some((schedule, cron))) => (None, Some(cron), schedule),
            _ => return Err(invalid!("a task needs exactly one of `every` and `cron`").at(record.span)),
        };
        let offset = literal(fields, "offset", |value| match duration(value)? {
            offset if offset.months == 0 && offset.nanos % SECOND == 0 => Ok(offset),
            _ => bail!("it must be whole seconds"),
        })?;
        let attempts = literal(fields, "retry", |value| match value.kind {
            ExprKind::Int(attempts @ 1..=10) => Ok(attempts as u32),
            _ => bail!("it must be a number from 1 to 10"),
        })?;
        let (offset, attempts) = (offset.unwrap_or_default(), attempts.unwrap_or(DEFAULT_ATTEMPTS));
        Ok(TaskOptions { name, every, cron, offset, schedule, attempts })
    }
}

impl OptionChanges {
    /// The script with these values in its `option task`, and the rest of its text as it was.
    pub(super) fn apply(&self, text: &str) -> Result<String> {
        let file = flux::parse(text, FileId::HIDDEN)?;
        let (record, fields) = task_option(&file)?;
        if let Some(pattern) = &self.cron {
            Schedule::cron_with_slots(pattern).map_err(|error| error.context("`cron`"))?;
        }
        let changed = [
            ("name", self.name.as_deref().map(quote_string)),
            ("every", self.every.map(|every| every.to_string())),
            ("cron", self.cron.as_deref().map(quote_string)),
            ("offset", self.offset.map(|offset| offset.to_string())),
        ];
        let mut written: Vec<_> = changed.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        if written.is_empty() {
            return Ok(text.to_string());
        }
        let reschedules = self.every.is_some() || self.cron.is_some();
        for Property { key, value } in fields {
            let superseded = reschedules && matches!(&*key.name, "every" | "cron");
            if !superseded && written.iter().all(|(known, _)| *known != &*key.name) {
                written.push((&text[key.span.range()], text[value.span.range()].to_string()));
            }
        }
        written.sort_by_key(|(key, _)| OPTIONS.iter().position(|option| option == key).unwrap_or(OPTIONS.len()));
        let fields: Vec<_> = written.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        let place = record.span.range();
        Ok(format!("{}{{{}}}{}", &text[..place.start], fields.join(", "), &text[place.end..]))
    }
}

fn task_option(file: &ast::File) -> Result<(&Expr, &[Property])> {
    let mut found = file.body.iter().filter_map(|statement| match &statement.kind {
        StatementKind::Option { package: None, name, value } if &*name.name == "task" => Some(value),
        _ => None,
    });
    let example = "write a line such as `option task = {name: \"rollup\", every: 1h}`";
    let record = found.next().ok_or_else(|| invalid!("the script has no `option task`").help(example))?;
    match (&record.kind, found.next()) {
        (_, Some(second)) => Err(invalid!("`option task` is set twice").at(second.span)),
        (ExprKind::Record { base: None, fields }, None) => Ok((record, fields)),
        _ => Err(invalid!("`option task` must be a record of literal values").at(record.span).help(example)),
    }
}

fn literal<T>(fields: &[Property], name: &str, read: impl Fn(&Expr) -> Result<T>) -> Result<Option<T>> {
    let value = fields.iter().rfind(|field| &*field.key.name == name).map(|field| &field.value);
    value.map(|value| read(value).map_err(|error| error.context(format!("`{name}`")).at(value.span))).transpose()
}

fn string(value: &Expr) -> Result<String> {
    match &value.kind {
        ExprKind::Str(text) if !text.trim().is_empty() => Ok(text.to_string()),
        _ => bail!("it must be a literal string that is not empty"),
    }
}

fn duration(value: &Expr) -> Result<Duration> {
    match &value.kind {
        ExprKind::Duration(duration) => Ok(*duration),
        ExprKind::Unary { op: UnaryOp::Negate, operand } => Ok(-duration(operand)?),
        _ => bail!("it must be a literal duration such as 1h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_task_without_slots_still_opens() {
        let script = r#"option task = {name: "t", cron: "0 0 31 2 *"}"#;
        assert!(TaskOptions::read(script, FileId::HIDDEN).is_err());
        assert_eq!(TaskOptions::read_stored(script).unwrap().schedule.after(0), None);
    }
}
