//! Turns events that fit their schema into points.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use hashbrown::HashMap;

use super::EventRules;
use super::fit::FittedRow;
use super::rows::Row;
use super::schema::EventSchema;
use crate::codec::read::roles::COUNT;
use crate::diagnostic::{Result, bail};
use crate::frame::{Cell, Type};
use crate::points::{Batch, spell};

#[derive(Clone, Default)]
struct ColumnUse {
    /// Its code among the batch's fields.
    field: Option<u32>,
    rows_as_tag: usize,
}

/// Adds rows to one batch.
#[derive(Default)]
pub(super) struct PointBuilder {
    /// By the column's code.
    columns: Vec<ColumnUse>,
    /// The code of each set of tags, by its members as they were sent. Only a new one needs sorting and escaping.
    tag_sets: HashMap<Vec<u8>, u32>,
    members: Vec<u8>,
}

impl PointBuilder {
    /// Adds all the points of a row, or none.
    pub(super) fn add(
        &mut self,
        row: &Row,
        fitted: &FittedRow,
        schema: &EventSchema,
        rules: &EventRules,
        batch: &mut Batch,
    ) -> Result<()> {
        let count = if fitted.fields.is_empty() { Some(count_of_one(schema)?) } else { None };
        let tag_set = self.tag_set(row, fitted, rules, batch)?;
        let time = match fitted.time {
            Some(time) => time,
            None if rules.overwrites => unused_time(rules.arrival),
            None => rules.arrival,
        };
        for at in &fitted.tags {
            self.column(at.column).rows_as_tag += 1;
        }
        for &(at, ty, value) in &fitted.fields {
            let member = &row.members[at.position];
            let field = *self.column(at.column).field.get_or_insert_with(|| batch.keys.fields.intern(&member.key));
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

    /// The code of each column that is a tag, and how many rows have had it.
    pub(super) fn tag_counts(&self) -> impl Iterator<Item = (u32, usize)> {
        (0..).zip(self.columns.iter().map(|column| column.rows_as_tag)).filter(|(_, rows)| *rows > 0)
    }

    /// The batch's code for a row's measurement and tags.
    fn tag_set(&mut self, row: &Row, fitted: &FittedRow, rules: &EventRules, batch: &mut Batch) -> Result<u32> {
        /// No UTF-8 text has this byte.
        const END: u8 = 0xff;
        self.members.clear();
        if let Some(at) = fitted.measurement {
            self.members.extend_from_slice(row.members[at.position].as_tag().as_bytes());
        }
        for at in &fitted.tags {
            self.members.push(END);
            self.members.extend_from_slice(&at.column.to_le_bytes());
            self.members.extend_from_slice(row.members[at.position].as_tag().as_bytes());
        }
        if let Some(&known) = self.tag_sets.get(&self.members) {
            return Ok(known);
        }
        let measurement = fitted.measurement.map_or(rules.measurement, |at| row.members[at.position].as_tag());
        let members = fitted.tags.iter().map(|at| &row.members[at.position]);
        let mut tags: Vec<(&str, &str)> = members.map(|member| (&*member.key, member.as_tag())).collect();
        let mut spelt = String::with_capacity(2 * self.members.len());
        spell(measurement, &mut tags, &mut spelt)?;
        let code = batch.keys.tag_sets.intern(&spelt);
        self.tag_sets.insert(self.members.clone(), code);
        Ok(code)
    }

    #[inline]
    fn column(&mut self, code: u32) -> &mut ColumnUse {
        if self.columns.len() <= code as usize {
            self.columns.resize(code as usize + 1, ColumnUse::default());
        }
        &mut self.columns[code as usize]
    }
}

/// The first nanosecond from `arrival` on that no other row has been given, so that none replaces another.
fn unused_time(arrival: i64) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(i64::MIN);
    NEXT.fetch_max(arrival, Relaxed);
    NEXT.fetch_add(1, Relaxed)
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
