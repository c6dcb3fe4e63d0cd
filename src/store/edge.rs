//! Finds the blocks that hold the first or last rows of some series, by opening blocks from that end until enough rows
//! are certain. It decodes no chunk.
//!
//! A *depth* is a time, counted from the end in question. Invariant: a series has enough rows at or before its cutoff
//! depth, whatever overwrites them, so fragments that start deeper cannot matter.

use super::Snapshot;
use super::block_list::{BlockList, BlockMatch};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::provider::Edge;
use crate::time::Interval;

/// The cutoff of a series whose fragments may all matter.
const NO_CUTOFF: i64 = i64::MAX;

/// The depths of the nearest and the farthest time of an interval that is not empty.
fn depths(interval: Interval, edge: Edge) -> (i64, i64) {
    let (first, last) = (interval.start, interval.stop - 1);
    // Unlike negation, this reverses the order of all times without overflow.
    if edge.from_end { (!last, !first) } else { (first, last) }
}

/// How deep each of some series must be read.
pub(crate) struct Cutoffs {
    edge: Edge,
    range: Interval,
    depths: Vec<i64>,
}

/// What the search knows of one series.
#[derive(Clone, Copy, Default)]
struct SeriesProgress {
    /// The rows that are certain, and the depths that they span. No others within those can be counted, since they may
    /// have the same times.
    rows: usize,
    counted: Option<(i64, i64)>,
    /// The depths between which nulls may overwrite values.
    nulls: Option<(i64, i64)>,
}

impl Cutoffs {
    /// The memory that the search takes for a series.
    pub(crate) const SERIES_BYTES: usize = size_of::<i64>() + size_of::<SeriesProgress>();

    /// The cutoffs of the ascending `series`, and those of `blocks` that lie within them.
    /// A series whose position `is_settled` needs no rows.
    pub(crate) fn find(
        snapshot: &Snapshot,
        blocks: &BlockList,
        series: &[u32],
        is_settled: impl Fn(usize) -> bool,
        (range, edge): (Interval, Edge),
        context: &Context,
    ) -> Result<(Cutoffs, BlockList)> {
        let initial = (0..series.len()).map(|position| if is_settled(position) { i64::MIN } else { NO_CUTOFF });
        let mut cutoffs = Cutoffs { edge, range, depths: initial.collect() };
        let mut progress = vec![SeriesProgress::default(); series.len()];
        // How many series have no cutoff, and a depth beyond the cutoffs of all others.
        let mut unfinished = cutoffs.depths.iter().filter(|&&depth| depth == NO_CUTOFF).count();
        let mut deepest = i64::MIN;
        let nearest = blocks.headers().iter().map(|header| depths(header.extent().intersect(range), edge).0);
        let mut order: Vec<(i64, usize)> = nearest.zip(0..).collect();
        order.sort_unstable();
        let (mut needed, mut pairs) = (Vec::new(), Vec::new());
        for (near, number) in order {
            let header = &blocks.headers()[number];
            if unfinished == 0 && near > deepest {
                break;
            }
            if !header.holds_any(series, |position| near <= cutoffs.depths[position]) {
                continue;
            }
            context.check()?;
            needed.push(number);
            blocks.visit_block(snapshot, header, series, range, &mut pairs, |block| {
                for at in 0..block.pairs.len() {
                    let (position, entry) = block.pairs[if edge.from_end { block.pairs.len() - 1 - at } else { at }];
                    let before = cutoffs.depths[position as usize];
                    let after = cutoffs.after(before, &mut progress[position as usize], &block, entry as usize);
                    cutoffs.depths[position as usize] = after;
                    unfinished = unfinished + usize::from(after == NO_CUTOFF) - usize::from(before == NO_CUTOFF);
                    if after != NO_CUTOFF {
                        deepest = deepest.max(after);
                    }
                }
                Ok(())
            })?;
        }
        needed.sort_unstable();
        Ok((cutoffs, blocks.subset(&needed)))
    }

    /// A series' cutoff once the fragment at `entry` of a block's directory has been seen.
    #[inline]
    fn after(&self, cutoff: i64, progress: &mut SeriesProgress, block: &BlockMatch, entry: usize) -> i64 {
        let timeline = block.directory.timeline_of(entry);
        let (near, far) = depths(timeline.extent.intersect(self.range), self.edge);
        if near > cutoff {
            return cutoff;
        }
        if self.edge.skips_nulls && block.directory.may_have_nulls(entry) {
            let (from, to) = progress.nulls.unwrap_or((near, far));
            if far < cutoff {
                progress.nulls = Some((from.min(near), to.max(far)));
                return cutoff;
            }
            // It may overwrite the value that was counted on, and deeper nulls have gone unnoticed.
            *progress = SeriesProgress { nulls: Some((from.min(near), NO_CUTOFF)), ..SeriesProgress::default() };
            return NO_CUTOFF;
        }
        let overlaps = |span: Option<(i64, i64)>| span.is_some_and(|(from, to)| from <= far && near <= to);
        if overlaps(progress.nulls) || overlaps(progress.counted) || block.has_deleted_points(entry) {
            return cutoff;
        }
        // A block that ends one series and starts the next is opened early, and gives rows from the wrong end.
        if progress.counted.is_some_and(|(from, _)| far < from) {
            progress.rows = 0;
            progress.counted = None;
        }
        // Of a fragment that the range cuts, only the points at its ends are known.
        let (own_near, own_far) = depths(timeline.extent, self.edge);
        let (rows, reached) = match (own_near == near, own_far == far) {
            (true, true) if self.edge.rows > progress.rows + 1 => (timeline.length as usize, far),
            (true, _) => (1, near),
            (false, true) => (1, far),
            (false, false) => return cutoff,
        };
        progress.rows += rows;
        progress.counted = Some((progress.counted.map_or(near, |(from, _)| from), far));
        if progress.rows >= self.edge.rows { reached.min(cutoff) } else { cutoff }
    }

    /// Whether a fragment of the series at `position` may matter. Its `extent` reaches into the range.
    #[inline]
    pub(crate) fn admits(&self, position: usize, extent: Interval) -> bool {
        depths(extent.intersect(self.range), self.edge).0 <= self.depths[position]
    }
}
