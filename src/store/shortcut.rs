//! Decides which fragments one row can stand for, in a scan that does not demand all rows.
//!
//! Invariant: such a fragment lies wholly in the range and in one window, no deletion touches it, and it overlaps no
//! other fragment of its series. So its points are exactly those of the series from its first time to its last.

use super::block_list::BlockMatch;
use super::summary::{Sample, SummaryRow};
use crate::plan::Reducer;
use crate::provider::{Demand, Edge};
use crate::time::{Interval, Windows};

/// Shorter fragments are counted by reading them, which costs less than finding their window.
const COUNTED_POINTS: u32 = 32;

/// Tests all of the invariant but the overlaps, which show only once all fragments are found.
pub(crate) struct Shortcuts {
    demand: Demand,
    range: Interval,
    known_windows: KnownWindows,
}

/// The windows that have been met, since calendar arithmetic is slow.
#[derive(Default)]
struct KnownWindows {
    ascending: Vec<Interval>,
    /// The position after the one that was found last. A series' fragments mostly lie in one window after another.
    next: usize,
}

impl Shortcuts {
    /// There are none if all rows are demanded, or several at one end.
    pub(crate) fn new(demand: &Demand, range: Interval) -> Option<Shortcuts> {
        let are_possible = matches!(demand, Demand::Aggregate { .. }) || demand.edge().is_some_and(|it| it.rows == 1);
        are_possible.then(|| Shortcuts { demand: demand.clone(), range, known_windows: KnownWindows::default() })
    }

    /// The row that stands for the fragment at `entry` of a block's directory.
    #[inline]
    pub(crate) fn row_for(&mut self, block: &BlockMatch, entry: usize) -> Option<SummaryRow> {
        let (directory, timeline) = (block.directory, block.directory.timeline_of(entry));
        let (row, windows) = match &self.demand {
            Demand::Aggregate { reducer: Reducer::Count, windows, .. } if timeline.length >= COUNTED_POINTS => (
                SummaryRow { sample: Sample { time: timeline.extent.start, word: 0 }, weight: timeline.length },
                windows,
            ),
            Demand::Aggregate { reducer, windows, .. } => {
                (directory.summary_of(entry)?.row_for(reducer, directory.type_of(entry), timeline)?, windows)
            }
            demand => {
                let Edge { from_end, skips_nulls, .. } = demand.edge()?;
                let summary = directory.summary_of(entry).filter(|it| skips_nulls || it.nulls == 0)?;
                (SummaryRow { sample: if from_end { summary.last } else { summary.first }, weight: 1 }, &None)
            }
        };
        let extent = timeline.extent;
        let is_whole = self.range.covers(extent) && !block.has_deleted_points(entry);
        let is_in_one_window = |windows| self.known_windows.has_one_around(extent, windows);
        (is_whole && windows.as_ref().is_none_or(is_in_one_window)).then_some(row)
    }
}

impl KnownWindows {
    /// Whether `extent` lies in one of `windows`, and in no other.
    #[inline]
    fn has_one_around(&mut self, extent: Interval, windows: &Windows) -> bool {
        if self.ascending.get(self.next).is_some_and(|window| window.covers(extent)) {
            self.next += 1;
            return true;
        }
        self.search(extent, windows)
    }

    fn search(&mut self, extent: Interval, windows: &Windows) -> bool {
        if extent.stop.abs_diff(extent.start) / 2 > windows.period.approximate().unsigned_abs() {
            return false;
        }
        let position = self.ascending.partition_point(|window| window.stop <= extent.start);
        self.next = position + 1;
        if let Some(window) = self.ascending.get(position).filter(|window| window.contains(extent.start)) {
            return window.covers(extent);
        }
        // Windows of months with an offset can overlap their neighbours.
        let number = windows.first_ending_after(extent.start);
        let [before, own, after] = [-1, 0, 1].map(|step| windows.get(number.saturating_add(step)));
        let window = own.intersect(Interval { start: before.stop, stop: after.start });
        if window.contains(extent.start) {
            self.ascending.insert(position, window);
        }
        window.covers(extent)
    }
}

/// The positions of those `extents` that share some time with another.
pub(crate) fn overlapping(extents: &[Interval]) -> Vec<usize> {
    if extents.is_sorted_by(|a, b| a.stop <= b.start) {
        return Vec::new();
    }
    let mut order: Vec<usize> = (0..extents.len()).collect();
    order.sort_by_key(|&position| extents[position].start);
    let (mut found, mut reached) = (Vec::new(), i64::MIN);
    for (rank, &position) in order.iter().enumerate() {
        let Interval { start, stop } = extents[position];
        if start < reached || order.get(rank + 1).is_some_and(|&next| extents[next].start < stop) {
            found.push(position);
        }
        reached = reached.max(stop);
    }
    found
}
