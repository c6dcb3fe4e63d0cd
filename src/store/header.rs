//! A block's header: what a reader needs to decide whether to open the block.

use std::ops::Range;
use std::sync::Arc;

use prost::Message;
use roaring::RoaringBitmap;

use super::database::{ItemAddress, ItemKind};
use super::encoding::{bitmap, bitmap_bytes, decode};
use super::{Region, Transaction};
use crate::diagnostic::Result;
use crate::time::Interval;

/// The format of the blocks that are written now. Compaction rewrites those of an older one.
pub(crate) const BLOCK_FORMAT: u32 = 3;

/// A block exists for readers once its header is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BlockHeader {
    pub id: i64,
    /// The run that it belongs to. A later run's points win.
    pub run: i64,
    /// Its place in the run.
    pub position: u32,
    /// Deletions numbered up to this one do not apply to it.
    pub clean: i64,
    /// Whether its chunks are compressed as well as they can be, rather than quickly.
    pub compressed: bool,
    pub lowest_series: u32,
    pub highest_series: u32,
    /// The series that it holds. In a block of an older format, these are all from the lowest to the highest.
    pub series: Arc<RoaringBitmap>,
    pub start: i64,
    pub stop: i64,
    /// What merging it takes: its points, plus shares for its series and the length of its strings.
    pub weight: u64,
    /// The store's format when it was written, or 0 before format 3.
    pub format: u32,
}

/// [`BlockHeader`] explains the fields.
#[derive(Clone, PartialEq, Message)]
struct StoredHeader {
    #[prost(int64, tag = 1)]
    id: i64,
    #[prost(int64, tag = 2)]
    run: i64,
    #[prost(uint32, tag = 3)]
    position: u32,
    #[prost(int64, tag = 4)]
    clean: i64,
    #[prost(bool, tag = 5)]
    compressed: bool,
    #[prost(uint32, tag = 6)]
    lowest_series: u32,
    #[prost(uint32, tag = 7)]
    highest_series: u32,
    #[prost(sint64, tag = 8)]
    start: i64,
    #[prost(sint64, tag = 9)]
    stop: i64,
    #[prost(uint64, tag = 10)]
    weight: u64,
    /// Left out if it has every series from the lowest to the highest.
    #[prost(bytes, tag = 11)]
    series: Vec<u8>,
    #[prost(uint32, tag = 12)]
    format: u32,
}

impl BlockHeader {
    /// Reads a stored header.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<BlockHeader> {
        let stored: StoredHeader = decode(bytes)?;
        let mut series = bitmap(&stored.series)?;
        if series.is_empty() {
            series.insert_range(stored.lowest_series..=stored.highest_series);
        }
        Ok(BlockHeader {
            id: stored.id,
            run: stored.run,
            position: stored.position,
            clean: stored.clean,
            compressed: stored.compressed,
            lowest_series: stored.lowest_series,
            highest_series: stored.highest_series,
            series: Arc::new(series),
            start: stored.start,
            stop: stored.stop,
            weight: stored.weight,
            format: stored.format,
        })
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let has_gaps = !self.series.contains_range(self.lowest_series..=self.highest_series);
        let stored = StoredHeader {
            id: self.id,
            run: self.run,
            position: self.position,
            clean: self.clean,
            compressed: self.compressed,
            lowest_series: self.lowest_series,
            highest_series: self.highest_series,
            start: self.start,
            stop: self.stop,
            weight: self.weight,
            series: if has_gaps { bitmap_bytes(RoaringBitmap::clone(&self.series))? } else { Vec::new() },
            format: self.format,
        };
        Ok(stored.encode_to_vec())
    }

    /// Whether the block has the present format, and so lists exactly its series.
    pub(crate) fn is_current(&self) -> bool {
        self.format == BLOCK_FORMAT
    }

    pub(crate) fn extent(&self) -> Interval {
        Interval { start: self.start, stop: self.stop }
    }

    /// The positions in the ascending `series` of those that the block may hold.
    pub(crate) fn positions_in(&self, series: &[u32]) -> Range<usize> {
        series.partition_point(|&it| it < self.lowest_series)..series.partition_point(|&it| it <= self.highest_series)
    }

    /// Whether it may hold one of the ascending `series` whose position is `wanted`.
    pub(crate) fn holds_any(&self, series: &[u32], wanted: impl Fn(usize) -> bool) -> bool {
        let mut positions = self.positions_in(series);
        if positions.len() as u64 <= 8 * self.series.len() {
            return positions.any(|position| wanted(position) && self.series.contains(series[position]));
        }
        self.series.iter().filter_map(|held| series.binary_search(&held).ok()).any(wanted)
    }

    /// Whether a deletion may hide some of its points.
    pub(crate) fn is_hit_by(&self, deletion: &Region) -> bool {
        deletion.sequence > self.clean
            && !deletion.range.intersect(self.extent()).is_empty()
            && !self.series.is_disjoint(&deletion.series)
    }

    /// Whether a deletion hides all of its points.
    pub(crate) fn is_covered_by(&self, deletion: &Region) -> bool {
        deletion.sequence > self.clean
            && deletion.range.intersect(self.extent()) == self.extent()
            && self.series.is_subset(&deletion.series)
    }
}

impl Transaction<'_> {
    pub(super) fn put_header(&mut self, bucket: i64, header: &BlockHeader) -> Result<()> {
        self.put_item(ItemAddress(bucket, ItemKind::Header, header.id), header.to_bytes()?)
    }
}
