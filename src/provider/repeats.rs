//! Finds series that have several rows at one time, which tables allow and the store does not.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::context::Context;
use crate::diagnostic::{Error, invalid};
use crate::frame::{Cell, Frame, TIME, VALUE};
use crate::time;

/// The first series that has two rows at one time: its frame, its table, and the time.
fn repeated_time(frames: &[Frame]) -> Option<(&Frame, usize, i64)> {
    frames.iter().find_map(|frame| {
        let times = frame.column(TIME)?.array.times()?;
        let repeat = |rows: Range<usize>| times[rows].windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        frame.ranges().enumerate().find_map(|(table, rows)| Some((frame, table, repeat(rows)?)))
    })
}

/// A row that has the series and the time of the row before it, but another value.
pub(crate) struct Contradiction<'a> {
    pub frame: &'a Frame,
    pub table: usize,
    pub time: i64,
    /// Among the rows of that series and time.
    pub position: usize,
}

/// The first row that would overwrite a different value. An exact duplicate changes nothing, and is none.
pub(crate) fn first_contradiction(frames: &[Frame]) -> Option<Contradiction<'_>> {
    frames.iter().find_map(|frame| {
        let (times, values) = (frame.column(TIME)?.array.times()?, frame.column(VALUE)?);
        frame.ranges().enumerate().find_map(|(table, rows)| {
            let differs = |row: usize| match (values.cell(table, row - 1), values.cell(table, row)) {
                (Cell::Float(before), Cell::Float(own)) => before.to_bits() != own.to_bits(),
                (before, own) => before != own,
            };
            let row = (rows.start + 1..rows.end).find(|&row| times[row - 1] == times[row] && differs(row))?;
            let position = times[rows.start..row].iter().rev().take_while(|&&time| time == times[row]).count();
            Some(Contradiction { frame, table, time: times[row], position })
        })
    })
}

/// The warning for the first series that has two rows at one time.
pub(crate) fn warning_of_repeats(frames: &[Frame]) -> Option<Error> {
    let (frame, table, at) = repeated_time(frames)?;
    let warning = invalid!("the series {} has several rows at {}", frame.describe_key(table), time::format(at));
    Some(warning.option_help("all of them are kept; if a column tells them apart, make it a tag with --tag COLUMN"))
}

/// Gives that warning once for a scan.
#[derive(Default)]
pub(crate) struct RepeatWarning {
    is_given: AtomicBool,
}

impl RepeatWarning {
    pub(crate) fn check(&self, frame: &Frame, context: &Context) {
        if !self.is_given.load(Relaxed)
            && let Some(warning) = warning_of_repeats(std::slice::from_ref(frame))
            && !self.is_given.swap(true, Relaxed)
        {
            context.warn(warning);
        }
    }
}
