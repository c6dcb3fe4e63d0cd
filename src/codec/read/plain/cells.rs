//! The rows of one chunk of CSV or JSON, converted as they are asked for.

use std::collections::BTreeSet;

use super::survey::Split;
use crate::codec::read::gather::{FileRows, WrittenTagSets};
use crate::codec::read::grid::CellGrid;
use crate::codec::read::number;
use crate::codec::read::reading::Reading;
use crate::codec::read::repeated_hour::RepeatedHours;
use crate::codec::read::stamp::{Style, Times};
use crate::codec::read::timing::TimeColumns;
use crate::diagnostic::{Result, invalid};
use crate::frame::{Array, NO_ROW, Name, Type};

/// How to read one column of a file.
#[derive(Clone)]
pub(crate) struct ColumnReader {
    pub name: Name,
    pub column: usize,
    pub reading: Reading,
    /// The only groups whose rows count.
    pub groups: Option<(Split, BTreeSet<String>)>,
}

pub(crate) struct ChunkCells<'a> {
    pub grid: &'a CellGrid<'a>,
    pub readers: &'a [ColumnReader],
    pub timing: Option<&'a TimeColumns>,
    /// The columns that tell series apart.
    pub tags: &'a [usize],
    pub hours: &'a RepeatedHours,
}

impl ChunkCells<'_> {
    /// Times that stand in several columns, or in a zone whose clocks go back.
    fn times(&self, timing: &TimeColumns, style: Style, rows: &[u32]) -> Result<Array> {
        let (grid, name) = (self.grid, &*self.readers[timing.column].name);
        let (mut times, mut date) = (Times::new(style), ("", None));
        let parse = |text, row: usize| {
            let (first, last) = if timing.parts.is_empty() {
                times.instants(text)?
            } else {
                if date.0 != text {
                    date = (text, style.parse(text));
                }
                timing.join(date.1?, |column| grid.cell(row, column), style)?
            };
            let tags = || self.tags.iter().flat_map(|&column| [grid.cell(row, column), "\0"]).collect();
            let is_later = first != last && self.hours.is_later((grid.chunk.index, row), tags(), first);
            Some(if is_later { last } else { first } as u64)
        };
        let refuse = |text: &str| match style.parse(text) {
            Some(_) if !timing.parts.is_empty() => {
                let names = crate::codec::read::roles::list(timing.parts.iter().map(|part| &self.readers[part.1].name));
                let error = invalid!("cannot read the rest of the time, in {names}, that goes with {text}");
                if let Some(help) = timing.advice(|column| &self.readers[column].name) {
                    return Some(error.option_help(help));
                }
                Some(match style.zone.fixed_offset() {
                    None => error.help(format!("it may be one that the clocks of {} skip", style.zone)),
                    Some(_) => error,
                })
            }
            _ => (!number::is_absent(text)).then(|| style.explain(text)),
        };
        let array = grid.values((timing.column, name), rows, Type::Time, parse, refuse)?;
        if let Some(times) = array.times().filter(|_| style.zone.fixed_offset().is_none()) {
            self.hours.note_order(grid.chunk.index, times);
        }
        Ok(array)
    }
}

impl FileRows for ChunkCells<'_> {
    fn len(&self) -> usize {
        self.grid.rows()
    }

    fn values(&self, column: usize, rows: &[u32]) -> Result<Array> {
        let ColumnReader { name, column, reading, groups } = &self.readers[column];
        if let (Reading::Time(style), Some(timing)) = (reading, self.timing.filter(|it| it.column == *column))
            && (!timing.parts.is_empty() || style.zone.fixed_offset().is_none())
        {
            return self.times(timing, *style, rows);
        }
        let Some((split, groups)) = groups else { return reading.read(self.grid, (*column, name), rows) };
        let (mut group, mut own) = (String::new(), Vec::new());
        let position = |&row: &u32| {
            split.name_group(self.grid, row as usize, &mut group);
            own.extend(groups.contains(&group).then_some(row));
            if own.last() == Some(&row) { own.len() as u32 - 1 } else { NO_ROW }
        };
        let positions: Vec<u32> = rows.iter().map(position).collect();
        Ok(reading.read(self.grid, (*column, name), &own)?.take(&positions))
    }

    fn texts(&self, column: usize, rows: &[u32]) -> Result<Array> {
        self.values(column, rows)
    }

    fn is_failed_reading(&self, column: usize, row: usize) -> bool {
        let text = self.grid.cell(row, self.readers[column].column);
        number::is_placeholder(text) && !number::is_missing(text)
    }

    fn identify(&self, tags: &[usize], sets: &mut WrittenTagSets) -> (Vec<u32>, Vec<u32>) {
        let ((keys, ends), mut firsts) = (self.grid.keys(tags), Vec::new());
        let (mut numbers, mut start, mut previous) = (vec![0; ends.len()], 0, u32::MAX);
        for (row, (number, &end)) in numbers.iter_mut().zip(&ends).enumerate() {
            let next = sets.count;
            previous = sets.number(&keys[start..end], previous);
            (*number, start) = (previous, end);
            if previous == next {
                firsts.push(row as u32);
            }
        }
        (numbers, firsts)
    }

    fn place(&self, row: usize) -> String {
        self.grid.place(row)
    }
}
