//! Events: JSON objects that arrive a few at a time, and so are read by a schema, and not by their neighbours.
//!
//! Invariant: each row is either stored whole or rejected whole, and which depends only on the row and the schema.

mod fit;
mod rows;
mod schema;
mod survey;
mod values;

use std::borrow::Cow;

use super::roles::COUNT;
use crate::context::Context;
use crate::diagnostic::{Result, bail};
use crate::frame::{Cell, Type};
use crate::points::{Batch, spell};
use crate::time::Interval;
pub(crate) use fit::time_column;
use fit::{FittedRow, RowFitter};
pub(crate) use rows::body_text;
use rows::{Row, Rows};
pub(crate) use schema::{EventRole, EventSchema, MAX_SCHEMA_COLUMNS, schema_is_full};
pub(crate) use survey::{new_columns, propose};

const ROWS_BETWEEN_CHECKS: usize = 1024;

/// What a request and its bucket say about reading events, apart from the schema.
pub(crate) struct EventRules<'a> {
    /// That of the rows that name none.
    pub measurement: &'a str,
    /// The column that the request names as the time.
    pub time_column: Option<&'a str>,
    /// The time of rows that have none.
    pub arrival: i64,
    /// The times that the bucket keeps.
    pub retained: Interval,
    /// Whether a point replaces an earlier one of its series and time.
    pub overwrites: bool,
}

/// A row that does not fit.
pub(crate) struct RejectedRow<'a> {
    /// As it was sent.
    pub text: &'a str,
    pub cause: String,
}

/// The rows of one body.
#[derive(Default)]
pub(crate) struct Events<'a> {
    /// The points of the rows that fit, and how many rows those are.
    pub batch: Batch,
    pub fitting_rows: usize,
    /// Each tag, and how many of those rows have it.
    pub tag_counts: Vec<(String, usize)>,
    pub rejected: Vec<RejectedRow<'a>>,
}

/// What to do about a row that fits, but has a column that the schema has yet to settle.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnNewColumn {
    /// Give no events, so that the caller can extend the schema.
    Stop,
    /// The schema has been extended as far as it can be.
    Reject,
}

/// Reads a body by a schema.
pub(crate) fn read_events<'a>(
    text: &'a str,
    schema: &EventSchema,
    rules: &EventRules,
    on_new_column: OnNewColumn,
    context: &Context,
) -> Result<Option<Events<'a>>> {
    let (mut rows, mut row, mut fitted) = (Rows::new(text), Row::default(), FittedRow::default());
    let (mut points, mut fitter) = (PointBuilder::default(), RowFitter::new(schema, rules));
    let mut events = Events::default();
    while let Some(parsed) = rows.next(&mut row) {
        if (events.fitting_rows + events.rejected.len()).is_multiple_of(ROWS_BETWEEN_CHECKS) {
            // There must be room for the lists to double.
            context.reserve(points.batch.bytes() + size_of_val(&events.rejected[..]))?;
        }
        let outcome = match (parsed.and_then(|()| fitter.fit(&row, &mut fitted)), fitted.new.first()) {
            (Err(cause), _) => Err(cause),
            (Ok(()), Some(_)) if on_new_column == OnNewColumn::Stop => return Ok(None),
            (Ok(()), Some(at)) => Err(schema_is_full(fitter.names.get(at.column))),
            (Ok(()), None) => points.add(&row, &fitted, schema, rules),
        };
        match outcome {
            Ok(()) => events.fitting_rows += 1,
            Err(mut cause) => {
                // The same text as `row.text`, but borrowed for as long as the body.
                let start = row.text.as_ptr().addr() - text.as_ptr().addr();
                let text = &text[start..start + row.text.len()];
                events.rejected.push(RejectedRow { text, cause: std::mem::take(&mut cause.message) });
            }
        }
    }
    let tags = (0..).zip(&points.columns).filter(|(_, column)| column.rows_as_tag > 0);
    events.tag_counts = tags.map(|(code, column)| (fitter.names.get(code).into(), column.rows_as_tag)).collect();
    events.batch = points.batch;
    Ok(Some(events))
}

#[derive(Clone, Default)]
struct ColumnUse {
    /// Its code among the batch's fields.
    field: Option<u32>,
    rows_as_tag: usize,
}

/// Turns rows that fit into points.
#[derive(Default)]
struct PointBuilder<'a> {
    batch: Batch,
    /// By the column's code.
    columns: Vec<ColumnUse>,
    tags: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    tag_set: String,
    rows_without_time: i64,
}

impl<'a> PointBuilder<'a> {
    /// Adds all the points of a row, or none.
    fn add(&mut self, row: &Row<'a>, fitted: &FittedRow, schema: &EventSchema, rules: &EventRules) -> Result<()> {
        let count = fitted.fields.is_empty().then(|| count_of_one(schema)).transpose()?;
        let tags = fitted.tags.iter().map(|at| &row.members[at.position]);
        self.tags.clear();
        self.tags.extend(tags.map(|member| (member.key.clone(), member.to_tag())));
        self.tag_set.clear();
        spell(fitted.measurement.as_deref().unwrap_or(rules.measurement), &mut self.tags, &mut self.tag_set)?;

        let time = fitted.time.unwrap_or_else(|| {
            // Rows that arrive together must not replace each other.
            self.rows_without_time += i64::from(rules.overwrites);
            rules.arrival + self.rows_without_time
        });
        let (batch, columns) = (&mut self.batch, &mut self.columns);
        let tag_set = batch.keys.tag_sets.intern(&self.tag_set);
        for at in &fitted.tags {
            use_of(columns, at.column).rows_as_tag += 1;
        }
        for &(at, ty, value) in &fitted.fields {
            let member = &row.members[at.position];
            let field = *use_of(columns, at.column).field.get_or_insert_with(|| batch.keys.fields.intern(&member.key));
            let series = batch.keys.number(tag_set, field, ty);
            batch.push(series, time, if ty == Type::Str { Cell::Str(&member.text) } else { value });
        }
        if let Some((ty, one)) = count {
            let field = batch.keys.fields.intern(COUNT);
            let series = batch.keys.number(tag_set, field, ty);
            batch.push(series, time, one);
        }
        Ok(())
    }
}

#[inline]
fn use_of(columns: &mut Vec<ColumnUse>, code: u32) -> &mut ColumnUse {
    if columns.len() <= code as usize {
        columns.resize(code as usize + 1, ColumnUse::default());
    }
    &mut columns[code as usize]
}

/// The value of the field `count`, which stands for a row that has no other.
fn count_of_one(schema: &EventSchema) -> Result<(Type, Cell<'static>)> {
    match schema.get(COUNT).and_then(|role| role.field_type()) {
        None | Some(Type::Int) => Ok((Type::Int, Cell::Int(1))),
        Some(Type::UInt) => Ok((Type::UInt, Cell::UInt(1))),
        Some(Type::Float) => Ok((Type::Float, Cell::Float(1.0))),
        Some(ty) => bail!("the row has no field, and cannot be counted in \"{COUNT}\", whose type is {ty}"),
    }
}
