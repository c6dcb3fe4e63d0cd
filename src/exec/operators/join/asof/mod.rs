//! The as-of form of the merge join, in which each left row meets at most one right row.
//!
//! Invariant: both sides ascend by `_time`, nulls first. A long table is joined part by part, and each part of the left
//! gets the right rows of its own stretch of time with their nearest neighbours outside it.

mod chunks;
mod pieces;
mod search;

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::frame::{Array, Frame, NO_ROW, TIME};
use crate::plan::AsOf;
pub(super) use chunks::join_inputs;
pub(super) use pieces::in_pieces;
use search::find_partners;

/// Both sides rearranged so that row `i` of one is the partner of row `i` of the other, and how many rows matched.
/// Only the columns that `combine` reads are kept.
pub(super) fn match_rows(
    sides: [Frame; 2],
    asof: AsOf,
    keeps_left: bool,
    combine: &Expr,
) -> Result<([Frame; 2], usize)> {
    let mut partners = partners(&sides, asof)?;
    let matched = partners.iter().filter(|&&partner| partner != NO_ROW).count();
    let [mut left, right] = [0, 1].map(|side| {
        let read = combine.reads(side);
        sides[side].clone().retain_columns(|column| column.is_key() || read.contains(&column.name))
    });
    if !keeps_left && matched < left.rows() {
        left = drop_unmatched(&left, &mut partners, matched);
    }
    let right = right.take_rows(&partners, left.offsets());
    Ok(([left, right], matched))
}

/// The partner of each left row, or [`NO_ROW`].
fn partners([left, right]: &[Frame; 2], asof: AsOf) -> Result<Vec<u32>> {
    let (left_times, left_array) = left.times(TIME)?;
    let (right_times, right_array) = right.times(TIME)?;
    let mut partners = vec![NO_ROW; left.rows()];
    for (lefts, rights) in left.ranges().zip(right.ranges()) {
        let (lefts, rights) = (with_times(&left_array, lefts), with_times(&right_array, rights));
        let first = rights.start as u32;
        find_partners(&left_times[lefts.clone()], &right_times[rights], first, asof, &mut partners[lefts]);
    }
    Ok(partners)
}

/// Those of a table's `rows` whose time is not null.
fn with_times(times: &Array, rows: Range<usize>) -> Range<usize> {
    rows.clone().find(|&row| times.is_valid(row)).unwrap_or(rows.end)..rows.end
}

/// Takes the rows without a partner out of `left` and of `partners`, which leaves `matched` rows.
fn drop_unmatched(left: &Frame, partners: &mut Vec<u32>, matched: usize) -> Frame {
    let trimmed = |rows: Range<usize>| {
        let start = rows.clone().find(|&row| partners[row] != NO_ROW).unwrap_or(rows.end);
        start..(start..rows.end).rfind(|&row| partners[row] != NO_ROW).map_or(start, |last| last + 1)
    };
    let stretches: Vec<Range<usize>> = left.ranges().map(trimmed).collect();
    // Usually only the ends of a table lack partners, and the rest is copied in one go.
    if stretches.iter().map(Range::len).sum::<usize>() == matched {
        *partners = stretches.iter().map(|rows| &partners[rows.clone()]).collect::<Vec<_>>().concat();
        return left.carve(None, &stretches);
    }
    let is_matched = BooleanBuffer::collect_bool(partners.len(), |row| partners[row] != NO_ROW);
    *partners = is_matched.set_indices().map(|row| partners[row]).collect();
    left.filter(&is_matched)
}

/// The last table of `frame` with just its last row, in buffers of its own.
fn last_row(frame: &Frame) -> Frame {
    let table = frame.tables() - 1;
    let rows = frame.range(table);
    frame.slice(table..table + 1, rows.end.saturating_sub(1).max(rows.start)..rows.end).compacted()
}
