//! Proposes a role and a type for each column that a schema lacks, going by most of the values in one body.
//!
//! Rows that are already known not to fit have no say.

use std::collections::BTreeMap;

use super::fit::{FittedRow, RowFitter, is_time_by_name};
use super::rows::{JsonKind, Member, Row, Rows};
use super::schema::{EventRole, EventSchema, MAX_SCHEMA_COLUMNS};
use super::{EventRules, ROWS_BETWEEN_CHECKS};
use crate::codec::read::roles::{is_named_for_id, is_named_for_time};
use crate::codec::read::stamp::Stamp;
use crate::codec::read::{names, number, spelling};
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::frame::Type;
use crate::points::is_reserved;

/// How many of a column's values are of each kind. Words for no value, such as `N/A`, are of none.
#[derive(Default)]
struct ValueCounts {
    numbers: usize,
    /// Strings that spell a number.
    quoted_numbers: usize,
    booleans: usize,
    times: usize,
    clocks: usize,
    texts: usize,
    /// Text such as `007`, which as a number would lose its zeros.
    has_code: bool,
    has_fraction: bool,
    has_negative: bool,
    /// An integer that a float cannot hold, one that an `i64` cannot, and one that a `u64` cannot either.
    exceeds_float: bool,
    exceeds_int: bool,
    exceeds_uint: bool,
    has_time_of_day: bool,
    /// Whether a row that has the column has its time in another.
    is_beside_time: bool,
    /// The role that a row with `_field` and `_value` gives it.
    role_in_long_row: Option<EventRole>,
}

impl ValueCounts {
    fn add(&mut self, member: &Member) {
        let text = &*member.text;
        match (member.kind, member.number()) {
            (JsonKind::Bool(_), _) => self.booleans += 1,
            (JsonKind::String, _) if number::is_code(text) => {
                self.texts += 1;
                self.has_code = true;
            }
            (kind, Some(value)) => {
                let is_quoted = kind == JsonKind::String && value.is_finite();
                *if is_quoted { &mut self.quoted_numbers } else { &mut self.numbers } += 1;
                self.has_fraction |= value.fract() != 0.0;
                self.has_negative |= value < 0.0;
                if member.is_too_long_for(value) {
                    self.exceeds_float = true;
                    self.exceeds_int |= text.parse::<i64>().is_err();
                    self.exceeds_uint |= text.parse::<i64>().is_err() && text.parse::<u64>().is_err();
                }
            }
            _ if number::is_absent(text) => {}
            _ => match Stamp::parse(text) {
                Some(stamp) => {
                    self.times += 1;
                    self.has_time_of_day |= stamp.clock.is_some_and(|clock| clock.nanos > 0);
                }
                None if spelling::clock(text).is_some() => self.clocks += 1,
                None => self.texts += 1,
            },
        }
    }

    fn is_most(&self, count: usize) -> bool {
        let total = self.numbers + self.quoted_numbers + self.booleans + self.times + self.clocks + self.texts;
        count > 0 && 2 * count >= total
    }

    /// The type of the column as a field. Numbers are floats wherever that loses nothing, so `1.5` may follow `1`.
    fn ty(&self, name: &str) -> Type {
        if self.is_most(self.times) {
            Type::Time
        } else if !self.is_most(self.numbers + self.quoted_numbers) {
            if self.is_most(self.booleans) { Type::Bool } else { Type::Str }
        } else if self.has_fraction {
            Type::Float
        } else if self.has_code || self.exceeds_uint || is_named_for_id(name) && self.numbers == 0 {
            Type::Str
        } else if self.exceeds_int && !self.has_negative {
            Type::UInt
        } else if self.exceeds_float || is_named_for_id(name) {
            Type::Int
        } else {
            Type::Float
        }
    }

    /// Text is a tag, even if it spells numbers, and so are the integers of a column such as `user_id`.
    fn role(&self, name: &str, is_field: bool) -> EventRole {
        let ty = self.ty(name);
        let is_label = match self.role_in_long_row {
            Some(role) => role == EventRole::Tag,
            None if ty.is_numeric() => self.numbers == 0 || is_named_for_id(name) && !self.has_fraction,
            None => ty == Type::Str,
        };
        if is_label && !is_field && !is_reserved(name) { EventRole::Tag } else { EventRole::Field(Some(ty)) }
    }
}

/// A column that a schema has yet to settle.
pub(crate) struct NewColumn {
    pub name: String,
    counts: ValueCounts,
    /// Whether its name, or the request, makes it the time.
    is_time: bool,
}

/// The columns of a body's rows that `schema` has yet to settle, as far as it has room for them.
pub(crate) fn new_columns(
    text: &str,
    schema: &EventSchema,
    rules: &EventRules,
    context: &Context,
) -> Result<Vec<NewColumn>> {
    let (mut rows, mut fitter) = (Rows::new(text), RowFitter::new(schema, rules));
    let (mut row, mut fitted) = (Row::default(), FittedRow::default());
    let mut found: BTreeMap<u32, NewColumn> = BTreeMap::new();
    let mut room = MAX_SCHEMA_COLUMNS.saturating_sub(schema.len());
    for number in 0usize.. {
        let Some(parsed) = rows.next(&mut row) else { break };
        if number.is_multiple_of(ROWS_BETWEEN_CHECKS) {
            context.check()?;
        }
        if parsed.and_then(|()| fitter.fit(&row, &mut fitted)).is_err() {
            continue;
        }
        let unmet = fitted.new.iter().filter(|at| !found.contains_key(&at.column));
        let needed = unmet.filter(|at| !schema.contains_key(fitter.names.get(at.column))).count();
        let Some(left) = room.checked_sub(needed) else { continue };
        room = left;
        for at in &fitted.new {
            let NewColumn { counts, .. } = found.entry(at.column).or_insert_with(|| NewColumn {
                name: fitter.names.get(at.column).into(),
                counts: ValueCounts::default(),
                is_time: fitter.holds_times(at.column),
            });
            counts.add(&row.members[at.position]);
            counts.is_beside_time |= fitted.time.is_some();
            if row.is_long {
                let is_value = at.position + 1 == row.members.len();
                counts.role_in_long_row = Some(if is_value { EventRole::Field(None) } else { EventRole::Tag });
            }
        }
    }
    Ok(found.into_values().collect())
}

/// A settled role for each of `columns`. What `schema` declares goes first, then what the bucket's points show, which
/// is in `stored`, and last the values.
pub(crate) fn propose(columns: &[NewColumn], schema: &EventSchema, stored: &EventSchema) -> Result<EventSchema> {
    let is_free = |column: &&NewColumn| !schema.contains_key(&column.name) && !stored.contains_key(&column.name);
    let free: Vec<&NewColumn> = columns.iter().filter(is_free).collect();
    let time = choose_time(&free)?;
    let time_of_day = choose_time_of_day(&free, time.or(columns.iter().find(|column| column.is_time)));
    let role = |column: &NewColumn| {
        let NewColumn { name, counts, is_time } = column;
        let is = |other: Option<&NewColumn>| other.is_some_and(|other| other.name == *name);
        let is_declared = schema.contains_key(name);
        match (stored.get(name), counts.role(name, is_declared)) {
            _ if *is_time || is(time) => EventRole::Time,
            _ if is(time_of_day) => EventRole::TimeOfDay,
            // Times are stored as integers.
            (None | Some(EventRole::Field(Some(Type::Int))), own @ EventRole::Field(Some(Type::Time))) => {
                if is_time_by_name(name, schema) && !is_declared {
                    EventRole::Time
                } else {
                    own
                }
            }
            (Some(EventRole::Tag), own) if is_declared => own,
            (Some(&shown), _) => shown,
            (None, own) => own,
        }
    };
    Ok(columns.iter().map(|column| (column.name.clone(), role(column))).collect())
}

/// The column that has the time of the rows that have none so far. A name such as `ts` counts whatever its values are,
/// so that a time that cannot be read is a fault.
fn choose_time<'c>(columns: &[&'c NewColumn]) -> Result<Option<&'c NewColumn>> {
    let open =
        || columns.iter().copied().filter(|it| !it.counts.is_beside_time && !it.counts.is_most(it.counts.clocks));
    let mut candidates: Vec<&NewColumn> = open().filter(|it| it.counts.is_most(it.counts.times)).collect();
    if candidates.is_empty() {
        return Ok(open().find(|it| is_named_for_time(&it.name)));
    }
    candidates.extend(open().filter(|it| is_named_for_time(&it.name) && it.counts.is_most(it.counts.numbers)));
    if let [only] = candidates[..] {
        return Ok(Some(only));
    }
    let names: Vec<String> = candidates.iter().map(|it| format!("\"{}\"", it.name)).collect();
    Err(invalid!("several columns hold times: {}", names.join(", ")).help("choose one with the parameter time_column"))
}

/// The column that completes a time which is only a date.
fn choose_time_of_day<'c>(columns: &[&'c NewColumn], time: Option<&NewColumn>) -> Option<&'c NewColumn> {
    time.filter(|time| time.counts.times > 0 && !time.counts.has_time_of_day)?;
    columns.iter().copied().find(|it| it.counts.is_most(it.counts.clocks) && names::is_time_of_day(&it.name))
}
