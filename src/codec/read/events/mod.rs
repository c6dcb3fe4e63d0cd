//! Events: JSON objects that arrive a few at a time, and so are read by a schema, and not by their neighbours.
//!
//! Invariant: each row is either stored whole or rejected whole, and which depends only on the row and the schema.

mod fit;
mod points;
mod rows;
mod schema;
mod survey;
mod values;

use std::collections::BTreeMap;

use crate::context::Context;
use crate::diagnostic::Result;
use crate::points::Batch;
use crate::time::Interval;
pub(crate) use fit::time_column;
use fit::{FittedRow, RowFitter};
use points::PointBuilder;
pub(crate) use rows::body_text;
use rows::{Row, Rows};
pub(crate) use schema::{EventRole, EventSchema, MAX_SCHEMA_COLUMNS, schema_is_full};
pub(crate) use survey::{new_columns, propose};

const ROWS_BETWEEN_CHECKS: usize = 1024;
/// How much of a body a thread reads at a time, and how many such parts each reads before they are joined.
const PART_BYTES: usize = 128 << 10;
const PARTS_AT_ONCE: usize = 8;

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
    pub tag_counts: BTreeMap<String, usize>,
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

impl Events<'_> {
    /// Adds the rows that follow in the body.
    fn append(&mut self, later: Self) {
        self.batch.append(later.batch);
        self.fitting_rows += later.fitting_rows;
        later.tag_counts.into_iter().for_each(|(tag, rows)| *self.tag_counts.entry(tag).or_default() += rows);
        self.rejected.extend(later.rejected);
    }

    /// Fails unless there is room for its lists to double.
    fn reserve_growth(&self, context: &Context) -> Result<()> {
        context.reserve(self.batch.bytes() + size_of_val(&self.rejected[..]))
    }
}

/// Reads a body by a schema, on all threads if it is long.
pub(crate) fn read_events<'a>(
    text: &'a str,
    schema: &EventSchema,
    rules: &EventRules,
    on_new_column: OnNewColumn,
    context: &Context,
) -> Result<Option<Events<'a>>> {
    let read = |text| read_part(text, schema, rules, on_new_column, context);
    // Such rows get their times in the order in which they are read.
    let needs_order = rules.overwrites && time_column(schema).is_none();
    if text.len() <= PART_BYTES || needs_order {
        return read(text);
    }
    let mut events = Events::default();
    for parts in rows::split(text, PART_BYTES).chunks(PARTS_AT_ONCE * context.threads()) {
        for part in context.parallel(parts.to_vec(), read)? {
            let Some(part) = part else { return Ok(None) };
            events.append(part);
        }
        events.reserve_growth(context)?;
    }
    Ok(Some(events))
}

fn read_part<'a>(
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
            events.reserve_growth(context)?;
        }
        let outcome = match (parsed.and_then(|()| fitter.fit(&row, &mut fitted)), fitted.new.first()) {
            (Err(cause), _) => Err(cause),
            (Ok(()), Some(_)) if on_new_column == OnNewColumn::Stop => return Ok(None),
            (Ok(()), Some(at)) => Err(schema_is_full(fitter.names.get(at.column))),
            (Ok(()), None) => points.add(&row, &fitted, schema, rules, &mut events.batch),
        };
        match outcome {
            Ok(()) => events.fitting_rows += 1,
            Err(cause) => events.rejected.push(RejectedRow { text: &text[row.span.clone()], cause: cause.to_string() }),
        }
    }
    events.tag_counts = points.tag_counts().map(|(code, rows)| (fitter.names.get(code).into(), rows)).collect();
    Ok(Some(events))
}
