//! The columnar stream of tables. A [`Frame`] packs many tables that have the same columns.
//!
//! A stream is a list of frames in which no two tables share a group key. Tables lie in any order: whatever depends
//! on their `TableOrder` ranks their keys first.

pub(crate) mod accumulator;
mod array;
mod builder;
mod by_table;
mod cell;
mod chunks;
mod extremes;
mod names;
mod numbering;
mod order;
mod rank;
mod regroup;
mod row_order;
mod slice;
mod sort;
mod sorter;
mod spill;
mod spool;
mod strings;
mod table_order;
mod temporary;

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use crate::diagnostic::{Error, Result, invalid};
use crate::time::Interval;
pub(crate) use array::{Array, Data, NO_ROW, Number};
pub(crate) use builder::Builder;
pub(crate) use by_table::{TableMap, map_tables};
pub use cell::{Cell, Type};
pub(crate) use cell::{float_order, int_order};
pub(crate) use chunks::{
    Chunks, chain_chunks, chunks_of, collect_chunks, concat_pieces, generate_chunks, join_pieces, map_chunks,
    run_in_waves, tidy_pieces,
};
pub(crate) use extremes::extremes;
pub(crate) use names::{FIELD, MEASUREMENT, Name, Names, START, STOP, TIME, VALUE};
pub(crate) use numbering::{Numbering, common_prefix};
pub(crate) use order::sort_pairs;
pub(crate) use rank::{Buckets, KeyEquality, Ranks};
pub(crate) use regroup::{TableRef, coalesce, concat_tables, merge_equal_keys, regroup, rekey, tables_of};
pub(crate) use row_order::RowOrder;
pub(crate) use sorter::{SortedRuns, Sorter};
pub(crate) use spill::{NEAR_BYTES, Spill, SpillArray};
pub(crate) use spool::Spool;
pub(crate) use strings::{Dictionary, Interner, Strings};
pub(crate) use table_order::{TableKey, TableOrder, in_table_order};
pub(crate) use temporary::{SpilledBytes, TemporaryFile, read_exact_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// In the group key: one value per table.
    Key,
    /// Outside the key, but still one value per table.
    Constant,
    /// One value per row.
    Row,
}

/// A named column of a [`Frame`], across all of its tables.
#[derive(Clone, Debug)]
pub struct Column {
    /// The column's label, such as `_value`.
    pub name: Name,
    pub(crate) role: Role,
    pub(crate) array: Array,
}

impl Column {
    pub(crate) fn key(name: impl Into<Name>, array: impl Into<Array>) -> Column {
        Column { name: name.into(), role: Role::Key, array: array.into() }
    }

    pub(crate) fn constant(name: impl Into<Name>, array: impl Into<Array>) -> Column {
        Column { name: name.into(), role: Role::Constant, array: array.into() }
    }

    pub(crate) fn row(name: impl Into<Name>, array: impl Into<Array>) -> Column {
        Column { name: name.into(), role: Role::Row, array: array.into() }
    }

    /// Whether the column is in the group key, and so has one value for each table.
    pub fn is_key(&self) -> bool {
        self.role == Role::Key
    }

    /// The type of its values.
    pub fn ty(&self) -> Type {
        self.array.ty()
    }

    /// The value in a row, which is counted from the start of the frame and lies in `table`.
    #[inline]
    pub fn cell(&self, table: usize, row: usize) -> Cell<'_> {
        self.array.cell(if self.role == Role::Row { row } else { table })
    }

    pub(crate) fn with_array(&self, array: Array) -> Column {
        Column { name: self.name.clone(), role: self.role, array }
    }

    pub(crate) fn renamed(&self, name: impl Into<Name>) -> Column {
        Column { name: name.into(), ..self.clone() }
    }

    /// The same values, outside the group key.
    pub(crate) fn unkeyed(&self) -> Column {
        Column { role: if self.is_key() { Role::Constant } else { self.role }, ..self.clone() }
    }
}

/// Tables that have the same columns, packed end to end. Rows are numbered from the start of the frame.
#[derive(Clone, Debug)]
pub struct Frame {
    columns: Vec<Column>,
    /// Table `t` has rows `offsets[t]..offsets[t + 1]`. The first offset is 0.
    offsets: Arc<[usize]>,
    /// The order of the stream's tables. Frames that are made from this one inherit it.
    table_order: TableOrder,
}

/// The offsets of tables of the given lengths.
pub(crate) fn offsets_of(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut end = 0;
    let ends = lengths.into_iter().map(|length| {
        end += length;
        end
    });
    std::iter::once(0).chain(ends).collect()
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn never_falls(values: &[i64]) -> bool {
    let mut falls = 0;
    for (a, b) in values.iter().zip(values.get(1..).unwrap_or_default()) {
        falls |= i64::from(a > b);
    }
    falls == 0
}

impl Frame {
    pub(crate) fn new(columns: Vec<Column>, offsets: impl Into<Arc<[usize]>>) -> Frame {
        let frame = Frame { columns, offsets: offsets.into(), table_order: TableOrder::Key };
        for column in &frame.columns {
            let expected = if column.role == Role::Row { frame.rows() } else { frame.tables() };
            debug_assert_eq!(column.array.len(), expected, "the length of column {}", column.name);
        }
        frame
    }

    /// Tables of one row each, as aggregates give.
    pub(crate) fn single_rows(columns: Vec<Column>, tables: usize) -> Frame {
        Frame::new(columns, (0..=tables).collect::<Arc<[usize]>>())
    }

    pub(crate) fn with_table_order(self, table_order: TableOrder) -> Frame {
        Frame { table_order, ..self }
    }

    /// Another frame of the same stream.
    fn derive(&self, columns: Vec<Column>, offsets: impl Into<Arc<[usize]>>) -> Frame {
        Frame::new(columns, offsets).with_table_order(self.table_order)
    }

    /// The number of tables.
    pub fn tables(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of rows in all tables together.
    pub fn rows(&self) -> usize {
        self.offsets[self.tables()]
    }

    pub(crate) fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// The rows of one table.
    #[inline]
    pub fn range(&self, table: usize) -> Range<usize> {
        self.offsets[table]..self.offsets[table + 1]
    }

    /// The table that holds a row.
    pub(crate) fn table_of(&self, row: usize) -> usize {
        self.offsets.partition_point(|&start| start <= row) - 1
    }

    /// The rows of each table.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + '_ {
        self.offsets.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// All columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The columns of the group key.
    pub fn keys(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().filter(|column| column.is_key())
    }

    /// The column of that name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| &*column.name == name)
    }

    /// The column of that name, if it is in the group key.
    pub fn key(&self, name: &str) -> Option<&Column> {
        self.column(name).filter(|column| column.is_key())
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Column> {
        self.column(name).ok_or_else(|| self.hint(invalid!("column \"{name}\" does not exist"), name))
    }

    /// Adds to an error about a missing column the nearest name, or else the names there are.
    pub(crate) fn hint(&self, error: Error, missing: &str) -> Error {
        let names: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();
        error.help(format!("the columns are: {}", names.join(", "))).suggest(missing, names)
    }

    /// A column with one value per row, whatever its role.
    pub(crate) fn expand(&self, column: &Column) -> Array {
        if column.role == Role::Row { column.array.clone() } else { column.array.repeat(&self.offsets) }
    }

    /// A required column, with one value per row.
    pub(crate) fn values(&self, name: &str) -> Result<Array> {
        Ok(self.expand(self.require(name)?))
    }

    /// A required column of times, with one value per row. It may hold nulls.
    pub(crate) fn times(&self, name: &str) -> Result<(arrow::buffer::ScalarBuffer<i64>, Array)> {
        let array = self.values(name)?;
        let times = array.times().ok_or_else(|| invalid!("column \"{name}\" holds {}, not time", array.ty()))?;
        Ok((times.clone(), array))
    }

    /// Whether both have the same columns, in the same order, with the same types and key.
    pub(crate) fn same_schema(&self, other: &Frame) -> bool {
        let same = |(a, b): (&Column, &Column)| a.name == b.name && a.is_key() == b.is_key() && a.ty() == b.ty();
        self.columns.len() == other.columns.len() && self.columns.iter().zip(&other.columns).all(same)
    }

    /// The same tables and rows with other columns.
    pub(crate) fn with_columns(&self, columns: impl IntoIterator<Item = Column>) -> Frame {
        self.derive(columns.into_iter().collect(), self.offsets.clone())
    }

    /// Replaces the column of that name, or appends it.
    pub(crate) fn with_column(mut self, column: Column) -> Frame {
        match self.columns.iter_mut().find(|known| known.name == column.name) {
            Some(known) => *known = column,
            None => self.columns.push(column),
        }
        Frame::new(self.columns, self.offsets).with_table_order(self.table_order)
    }

    pub(crate) fn retain_columns(mut self, keep: impl FnMut(&Column) -> bool) -> Frame {
        self.columns.retain(keep);
        self
    }

    pub(crate) fn sorted_by_name(mut self) -> Frame {
        self.columns.sort_by(|a, b| a.name.cmp(&b.name));
        self
    }

    /// Moves those of `names` that exist to the front, in that order.
    pub(crate) fn with_leading_columns(mut self, names: &[Name]) -> Frame {
        self.columns.sort_by_key(|column| names.iter().position(|name| *name == column.name).unwrap_or(names.len()));
        self
    }

    /// The same keys over new rows: the key columns, then `columns`.
    pub(crate) fn with_rows(
        &self,
        offsets: impl Into<Arc<[usize]>>,
        columns: impl IntoIterator<Item = Column>,
    ) -> Frame {
        self.derive(self.keys().cloned().chain(columns).collect(), offsets)
    }

    /// The same keys with one row each: the key columns, then `columns`.
    pub(crate) fn with_single_rows(&self, columns: impl IntoIterator<Item = Column>) -> Frame {
        // A list of a million series' keys already has such offsets, and need not hold them twice.
        if self.rows() == self.tables() && self.offsets.iter().copied().eq(0..=self.tables()) {
            return self.with_rows(self.offsets.clone(), columns);
        }
        self.with_rows((0..=self.tables()).collect::<Arc<[usize]>>(), columns)
    }

    /// The same tables, made of `rows` cut at `offsets`. [`NO_ROW`] is null outside the key.
    pub(crate) fn take_rows(&self, rows: &[u32], offsets: impl Into<Arc<[usize]>>) -> Frame {
        let has_gaps = self.columns.iter().any(|column| column.role == Role::Constant) && rows.contains(&NO_ROW);
        let take = |column: &Column| match column.role {
            Role::Row => column.with_array(column.array.take(rows)),
            Role::Constant if has_gaps => Column::row(column.name.clone(), self.expand(column).take(rows)),
            Role::Key | Role::Constant => column.clone(),
        };
        self.derive(self.columns.iter().map(take).collect(), offsets)
    }

    /// The same tables, each made of the rows that `pick` appends for it.
    pub(crate) fn pick_rows(&self, mut pick: impl FnMut(Range<usize>, &mut Vec<u32>)) -> Frame {
        let mut rows = Vec::new();
        let mut offsets = vec![0];
        for range in self.ranges() {
            pick(range, &mut rows);
            offsets.push(rows.len());
        }
        self.take_rows(&rows, offsets)
    }

    /// The same tables, each cut down to one stretch of its rows.
    pub(crate) fn narrow(&self, stretch: impl FnMut(Range<usize>) -> Range<usize>) -> Frame {
        self.carve(None, &self.ranges().map(stretch).collect::<Vec<_>>())
    }

    /// The rows in `range`, of tables that are in time order.
    pub(crate) fn during(&self, range: Interval) -> Result<Frame> {
        let (times, _) = self.times(TIME)?;
        Ok(self.narrow(|rows| {
            let inside = range.locate(&times[rows.clone()]);
            rows.start + inside.start..rows.start + inside.end
        }))
    }

    /// Each table's rows ascending by `_time`, which must have no nulls. Equal times keep their order.
    pub(crate) fn in_time_order(self) -> Result<Frame> {
        let (times, _) = self.times(TIME)?;
        if self.ascends(&times) {
            return Ok(self);
        }
        Ok(self.pick_rows(|rows, out| {
            let start = out.len();
            out.extend(rows.map(|row| row as u32));
            out[start..].sort_by_key(|&row| times[row as usize]);
        }))
    }

    /// Whether `values`, one for each row, never fall within a table.
    pub(crate) fn ascends(&self, values: &[i64]) -> bool {
        self.ranges().all(|rows| never_falls(&values[rows]))
    }

    /// The rows where `keep` is set. Tables left empty remain.
    pub(crate) fn filter(&self, keep: &BooleanBuffer) -> Frame {
        if keep.count_set_bits() == self.rows() {
            return self.clone();
        }
        let rows: Vec<u32> = keep.set_indices_u32().collect();
        let offsets = offsets_of(self.ranges().map(|range| keep.slice(range.start, range.len()).count_set_bits()));
        self.take_rows(&rows, offsets)
    }

    pub(crate) fn take_tables(&self, tables: &[u32]) -> Frame {
        if tables.len() == self.tables() && tables.iter().enumerate().all(|(at, &table)| at == table as usize) {
            return self.clone();
        }
        self.carve(Some(tables), &tables.iter().map(|&table| self.range(table as usize)).collect::<Vec<_>>())
    }

    pub(crate) fn filter_tables(&self, mut keep: impl FnMut(usize) -> bool) -> Frame {
        self.take_tables(&(0..self.tables() as u32).filter(|&table| keep(table as usize)).collect::<Vec<_>>())
    }

    pub(crate) fn without_empty_tables(&self) -> Frame {
        self.filter_tables(|table| !self.range(table).is_empty())
    }

    /// One table for each of `ranges`, keyed as the table that `tables` names, or else the one in the same position.
    pub(crate) fn carve(&self, tables: Option<&[u32]>, ranges: &[Range<usize>]) -> Frame {
        let take = |column: &Column| match (column.role, tables) {
            (Role::Row, _) => column.with_array(column.array.take_ranges(ranges)),
            (_, Some(tables)) => column.with_array(column.array.take(tables)),
            (_, None) => column.clone(),
        };
        self.derive(self.columns.iter().map(take).collect(), offsets_of(ranges.iter().map(Range::len)))
    }

    /// The same tables, with rows that keep no larger buffers alive.
    pub(crate) fn detached(&self) -> Frame {
        let detach = |it: &Column| if it.role == Role::Row { it.with_array(it.array.detached()) } else { it.clone() };
        self.with_columns(self.columns.iter().map(detach))
    }

    /// A table's key as `host=a, region=eu`, for messages.
    pub fn describe_key(&self, table: usize) -> String {
        self.keys().map(|key| format!("{}={}", key.name, key.array.cell(table))).collect::<Vec<_>>().join(", ")
    }
}
