//! The providers of files, of series in memory and of ClickHouse, and what all providers can build on.
//! Each implements [`Provider`], which is defined beside the plan.

pub(crate) mod clickhouse;
pub(crate) mod files;
mod memory;
pub(crate) mod mixed;
#[cfg(feature = "s3")]
mod objects;
mod packed_tags;
pub(crate) mod parquet;
mod repeats;
mod series_list;
mod shared;
mod sorter;
mod spooled;
mod staged;
pub(crate) mod storage;
mod united;
mod widening;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(crate) use crate::plan::provider::*;
use crate::time::Interval;
pub(crate) use memory::Loaded;
pub(crate) use spooled::SpooledSeries;
pub(crate) use staged::with_staged;
pub(crate) use united::United;
pub(crate) use widening::Widening;

/// [`SeriesSet::cuts`] for a series in blocks, each with its extent and rows, that are decoded whole.
fn cuts_between(mut blocks: Vec<(Interval, usize)>, piece_rows: usize) -> Vec<i64> {
    /// A block that spans a cut is read on both sides, so a piece must have this many times its rows.
    const LEAST_SHARE: usize = 4;
    blocks.sort_by_key(|(extent, _)| extent.start);
    let (mut cuts, mut open, mut spanning, mut rows) = (Vec::new(), BinaryHeap::new(), 0, 0);
    for (extent, len) in blocks {
        while let Some(&Reverse((_, ended))) = open.peek().filter(|Reverse((stop, _))| *stop <= extent.start) {
            spanning -= ended;
            open.pop();
        }
        if rows >= piece_rows.max(LEAST_SHARE * spanning) {
            cuts.push(extent.start);
            rows = 0;
        }
        open.push(Reverse((extent.stop, len)));
        (spanning, rows) = (spanning + len, rows + len);
    }
    cuts
}
