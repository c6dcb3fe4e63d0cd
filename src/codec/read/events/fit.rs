//! Checks one row against a schema, and converts its members.

use super::EventRules;
use super::rows::Row;
use super::schema::{EventRole, EventSchema, check_column_name};
use super::values::EventTimes;
use crate::codec::read::grid::unreadable;
use crate::codec::read::spelling;
use crate::codec::read::stamp::Style;
use crate::diagnostic::{Error, Result, bail};
use crate::frame::{Cell, Interner, MEASUREMENT, START, STOP, TIME, Type};
use crate::time::{self, DAY};

/// The names that make a column the time without more ado, the stronger first.
const USUAL_TIMES: [&str; 2] = ["timestamp", TIME];

/// What one request does with a column.
#[derive(Clone, Copy)]
enum Treatment {
    /// Of a row's columns of times, that with the lowest rank is its own.
    Time {
        rank: usize,
    },
    TimeOfDay,
    Tag,
    Field(Type),
    Measurement,
    /// The bounds of the query that the rows came from.
    Ignore,
    Undecided,
}

/// A column that the body has.
struct BodyColumn {
    treatment: Treatment,
    /// Whether the schema has yet to settle it.
    is_new: bool,
    /// The number of the latest row that had it.
    latest_row: usize,
}

/// A member of a row, by its column's code and its position in the row.
#[derive(Clone, Copy)]
pub(super) struct MemberAt {
    pub column: u32,
    pub position: usize,
}

/// A row that fits as far as the schema goes.
#[derive(Default)]
pub(super) struct FittedRow {
    pub time: Option<i64>,
    pub measurement: Option<MemberAt>,
    pub tags: Vec<MemberAt>,
    /// The value of a string field is left in its member, and is null here.
    pub fields: Vec<(MemberAt, Type, Cell<'static>)>,
    /// The members whose columns the schema has yet to settle.
    pub new: Vec<MemberAt>,
}

/// Fits the rows of one body. It looks each of their columns up once.
pub(super) struct RowFitter<'a> {
    schema: &'a EventSchema,
    rules: &'a EventRules<'a>,
    /// The body's columns, by code.
    pub names: Interner,
    columns: Vec<BodyColumn>,
    times: EventTimes<'a>,
    /// The column that the request or else the schema names as the time.
    named_time: Option<&'a str>,
    /// The column that rows must have their time in, if they may not go without.
    required_time: Option<&'a str>,
    rows: usize,
}

impl<'a> RowFitter<'a> {
    pub(super) fn new(schema: &'a EventSchema, rules: &'a EventRules<'a>) -> RowFitter<'a> {
        let named_time = rules.time_column.or_else(|| declared_time(schema));
        let required_time = named_time.or_else(|| rules.overwrites.then(|| time_column(schema)).flatten());
        let (names, columns) = Default::default();
        RowFitter { schema, rules, names, columns, times: EventTimes::new(), named_time, required_time, rows: 0 }
    }

    /// Whether the column is one of times, in the schema or by its name.
    pub(super) fn holds_times(&self, column: u32) -> bool {
        matches!(self.columns[column as usize].treatment, Treatment::Time { .. })
    }

    fn describe(&self, name: &str) -> BodyColumn {
        let role = self.schema.get(name).copied();
        let treatment = match (name, role) {
            _ if self.named_time == Some(name) => Treatment::Time { rank: 0 },
            (MEASUREMENT, _) => Treatment::Measurement,
            (START | STOP, _) => Treatment::Ignore,
            (_, None) if self.named_time.is_none() && is_time_by_name(name, self.schema) => {
                Treatment::Time { rank: rank_of_time(name) }
            }
            (_, Some(EventRole::Time | EventRole::DeclaredTime)) => Treatment::Time { rank: rank_of_time(name) },
            (_, Some(EventRole::TimeOfDay)) => Treatment::TimeOfDay,
            (_, Some(EventRole::Tag)) => Treatment::Tag,
            (_, Some(EventRole::Field(Some(ty)))) => Treatment::Field(ty),
            (_, Some(EventRole::Field(None)) | None) => Treatment::Undecided,
        };
        let is_new = match treatment {
            Treatment::Undecided => true,
            Treatment::Time { .. } => role.is_none() && ![MEASUREMENT, START, STOP].contains(&name),
            _ => false,
        };
        BodyColumn { treatment, is_new, latest_row: 0 }
    }

    /// Fills `fitted`, or says why the row does not fit.
    pub(super) fn fit(&mut self, row: &Row<'a>, fitted: &mut FittedRow) -> Result<()> {
        self.rows += 1;
        fitted.measurement = None;
        fitted.tags.clear();
        fitted.fields.clear();
        fitted.new.clear();
        let mut own_time: Option<(usize, MemberAt, i64)> = None;
        let mut time_of_day = None;
        let mut expected = 0;
        for (position, member) in row.members.iter().enumerate() {
            let at = MemberAt { column: self.names.intern_at(expected, &member.key), position };
            expected = at.column + 1;
            if at.column as usize == self.columns.len() {
                self.columns.push(self.describe(&member.key));
            }
            let column = &mut self.columns[at.column as usize];
            if std::mem::replace(&mut column.latest_row, self.rows) == self.rows {
                bail!("the row has the key \"{}\" twice", member.key);
            }
            if member.text.is_empty() && !matches!(column.treatment, Treatment::Field(Type::Str)) {
                continue;
            }
            if column.is_new {
                check_column_name(&member.key)?;
                fitted.new.push(at);
            }
            let in_column = |error: Error| error.context(format_args!("column \"{}\"", member.key));
            match column.treatment {
                Treatment::Tag => fitted.tags.push(at),
                Treatment::Field(Type::Str) => fitted.fields.push((at, Type::Str, Cell::Null)),
                Treatment::Field(Type::Time) => {
                    fitted.fields.push((at, Type::Int, Cell::Int(self.times.read(member).map_err(in_column)?)))
                }
                Treatment::Field(ty) => fitted.fields.push((at, ty, member.to_scalar(ty).map_err(in_column)?)),
                Treatment::Time { rank } => {
                    let read = (rank, at, self.times.read(member).map_err(in_column)?);
                    let is_better = own_time.is_none_or(|(known, ..)| rank < known);
                    if let Some((_, at, time)) = if is_better { own_time.replace(read) } else { Some(read) } {
                        fitted.fields.push((at, Type::Int, Cell::Int(time)));
                    }
                }
                Treatment::TimeOfDay => time_of_day = Some(member),
                Treatment::Measurement => fitted.measurement = Some(at),
                Treatment::Ignore | Treatment::Undecided => {}
            }
        }
        if let Some(name) = self.required_time
            && own_time.is_none_or(|(rank, ..)| rank > 0 && self.named_time.is_some())
        {
            bail!("column \"{name}\": the row has no time");
        }
        fitted.time = own_time.map(|(.., time)| time);
        if let Some(member) = time_of_day {
            let whole = fitted.time.and_then(|date| on_date(date, &member.text));
            let unreadable = || unreadable(&member.text, "the time of day of a date");
            fitted.time = Some(whole.ok_or_else(|| unreadable().context(format_args!("column \"{}\"", member.key)))?);
        }
        match fitted.time {
            Some(time) if time < self.rules.retained.start => {
                bail!("the time {} is older than the bucket's retention period", time::format(time))
            }
            Some(time) if time >= self.rules.retained.stop => bail!("the time is beyond the latest that can be stored"),
            _ => Ok(()),
        }
    }
}

/// The time at which the clock shows `clock` on the day that begins at `date`.
fn on_date(date: i64, clock: &str) -> Option<i64> {
    let clock = spelling::clock(clock).filter(|_| date % DAY == 0)?;
    Some(Style::default().instants(date / DAY, clock)?.0)
}

/// Whether a new column is the time whatever else its rows have. One that a schema has learned already goes first, but
/// `_time` can be nothing else.
pub(super) fn is_time_by_name(name: &str, schema: &EventSchema) -> bool {
    name == TIME || USUAL_TIMES.contains(&name) && time_column(schema).is_none()
}

/// The column that is named as the time has the rank 0.
fn rank_of_time(name: &str) -> usize {
    1 + USUAL_TIMES.iter().position(|usual| *usual == name).unwrap_or(USUAL_TIMES.len())
}

/// The column that a schema's rows usually have their time in.
pub(crate) fn time_column(schema: &EventSchema) -> Option<&str> {
    let times = schema.iter().filter(|(_, role)| **role == EventRole::Time);
    declared_time(schema).or_else(|| times.map(|(name, _)| name.as_str()).min_by_key(|name| rank_of_time(name)))
}

fn declared_time(schema: &EventSchema) -> Option<&str> {
    schema.iter().find(|(_, role)| **role == EventRole::DeclaredTime).map(|(name, _)| name.as_str())
}
