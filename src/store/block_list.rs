//! The blocks that a query or a compaction reads, and which of their fragments belong to some series.
//!
//! Invariant: blocks are listed oldest first.

use std::sync::Arc;

use roaring::{MultiOps, RoaringBitmap};

use super::block::BlockDirectory;
use super::cache::DEFAULT_BYTES;
use super::calendar::SUMMARY_POINTS;
use super::database::ItemKind;
use super::header::BlockHeader;
use super::{Bucket, Region, Snapshot};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::points::Repeats;
use crate::time::Interval;

/// Directories are read ahead until they may have this many fragments, which even the smallest cache holds.
const READ_AHEAD_FRAGMENTS: u64 = 16 << 10;

/// Blocks of one bucket, oldest first, and the deletions that may apply to them.
pub(crate) struct BlockList {
    pub bucket: i64,
    pub repeats: Repeats,
    headers: Vec<BlockHeader>,
    deletions: Vec<Arc<Region>>,
}

/// The fragments that one block has of the series that are sought.
pub(crate) struct BlockMatch<'a> {
    pub header: &'a BlockHeader,
    pub directory: &'a BlockDirectory,
    /// Those that may hide some of its points.
    pub deletions: Vec<Arc<Region>>,
    /// For each fragment, its series' position among those sought and its entry's position in the directory.
    pub pairs: &'a [(u32, u32)],
}

impl BlockMatch<'_> {
    /// Whether a deletion may hide any point of the fragment at `entry` of the directory.
    #[inline]
    pub(crate) fn has_deleted_points(&self, entry: usize) -> bool {
        self.deletions.iter().any(|deletion| {
            !deletion.range.intersect(self.directory.timeline_of(entry).extent).is_empty()
                && deletion.series.contains(self.directory.entries[entry].series)
        })
    }
}

impl BlockList {
    /// Those of `headers` that may have points in `range`.
    pub(crate) fn new(
        snapshot: &Snapshot,
        bucket: &Bucket,
        headers: &[BlockHeader],
        range: Interval,
    ) -> Result<BlockList> {
        let deletions: Vec<_> = snapshot.regions(bucket, ItemKind::Deletion, 0)?.into_iter().map(Arc::new).collect();
        let is_live = |header: &&BlockHeader| {
            !range.intersect(header.extent()).is_empty() && !deletions.iter().any(|it| header.is_covered_by(it))
        };
        let headers: Vec<BlockHeader> = headers.iter().filter(is_live).cloned().collect();
        // Fresh runs are in order of time, not series, so a pass over the series keeps returning to all of them.
        let fresh_weight: u64 = headers.iter().filter(|it| !it.compressed).map(|it| it.weight).sum();
        snapshot.cache().grow_to(DEFAULT_BYTES + 32 * fresh_weight as usize);
        Ok(BlockList { bucket: bucket.id, repeats: bucket.repeats(), headers, deletions })
    }

    /// All the series that the blocks may hold.
    pub(crate) fn series(&self) -> RoaringBitmap {
        self.headers.iter().map(|header| &*header.series).union()
    }

    /// The series that headers alone prove to have points in `range`.
    pub(crate) fn series_surely_in(&self, range: Interval) -> RoaringBitmap {
        let is_proof = |header: &&BlockHeader| {
            header.is_current()
                && range.covers(header.extent())
                && !self.deletions.iter().any(|it| header.is_hit_by(it))
        };
        self.headers.iter().filter(is_proof).map(|header| &*header.series).union()
    }

    /// The blocks, oldest first.
    pub(crate) fn headers(&self) -> &[BlockHeader] {
        &self.headers
    }

    /// The blocks at the ascending `positions`.
    pub(crate) fn subset(&self, positions: &[usize]) -> BlockList {
        let headers = positions.iter().map(|&position| self.headers[position].clone()).collect();
        BlockList { headers, deletions: self.deletions.clone(), ..*self }
    }

    /// Shows `visit` each block that has points of the ascending `series` in `range`. It holds one directory at a time.
    /// With the threads of a `context`, it reads those of the next few blocks into the cache.
    pub(crate) fn visit(
        &self,
        snapshot: &Snapshot,
        series: &[u32],
        range: Interval,
        context: Option<&Context>,
        mut visit: impl FnMut(BlockMatch) -> Result<()>,
    ) -> Result<()> {
        let is_wanted =
            |header: &&BlockHeader| !range.intersect(header.extent()).is_empty() && header.holds_any(series, |_| true);
        let (mut wanted, mut pairs) = (self.headers.iter().filter(is_wanted).peekable(), Vec::new());
        while let Some(first) = wanted.peek() {
            let threads = context.filter(|_| !snapshot.has_directory(self.bucket, first));
            let (mut next, mut fragments) = (Vec::new(), 0);
            while let Some(header) = wanted.next_if(|_| fragments < READ_AHEAD_FRAGMENTS) {
                fragments += header.series.len() + header.weight / SUMMARY_POINTS as u64;
                next.push(header);
            }
            if let Some(context) = threads {
                context.parallel(next.clone(), |header| snapshot.directory(self.bucket, header).map(drop))?;
            }
            for header in next {
                self.visit_block(snapshot, header, series, range, &mut pairs, &mut visit)?;
            }
        }
        Ok(())
    }

    /// As [`BlockList::visit`], for one of the blocks. `pairs` is a buffer to use.
    pub(crate) fn visit_block(
        &self,
        snapshot: &Snapshot,
        header: &BlockHeader,
        series: &[u32],
        range: Interval,
        pairs: &mut Vec<(u32, u32)>,
        visit: impl FnOnce(BlockMatch) -> Result<()>,
    ) -> Result<()> {
        let (directory, wanted) = (snapshot.directory(self.bucket, header)?, header.positions_in(series));
        let deletions: Vec<_> = self.deletions.iter().filter(|it| header.is_hit_by(it)).cloned().collect();
        let (entries, mut position, mut entry) = (&directory.entries, wanted.start, 0);
        pairs.clear();
        while position < wanted.end && entry < entries.len() {
            let (sought, held) = (series[position], &entries[entry]);
            if held.series < sought {
                entry += skip(&entries[entry..], |it| it.series < sought);
            } else if sought < held.series {
                position += skip(&series[position..], |&it| it < held.series);
            } else {
                let extent = directory.timelines[held.timeline as usize].extent.intersect(range);
                let hides = |it: &Arc<Region>| it.range.covers(extent) && it.series.contains(sought);
                if !extent.is_empty() && !deletions.iter().any(hides) {
                    pairs.push((position as u32, entry as u32));
                }
                entry += 1;
                position += usize::from(entries.get(entry).is_none_or(|next| next.series != sought));
            }
        }
        if pairs.is_empty() { Ok(()) } else { visit(BlockMatch { header, directory: &directory, deletions, pairs }) }
    }
}

/// How many leading items are `before`, which the first is. It is quick when they are few.
fn skip<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while items.get(reach).is_some_and(&before) {
        reach *= 2;
    }
    items[..reach.min(items.len())].partition_point(before)
}
