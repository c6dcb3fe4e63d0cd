//! Sets of series over intervals of time: what was deleted, and what a commit touched.

use prost::Message;
use roaring::RoaringBitmap;

use super::database::{ItemAddress, ItemKind};
use super::encoding::{bitmap, bitmap_bytes, decode};
use super::{Bucket, Matcher, Snapshot, Transaction};
use crate::diagnostic::Result;
use crate::time::Interval;

/// Some series over one interval.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    /// The change that it comes from.
    pub sequence: i64,
    pub range: Interval,
    pub series: RoaringBitmap,
}

#[derive(Clone, PartialEq, Message)]
struct StoredRegions {
    #[prost(sint64, repeated, tag = 1)]
    starts: Vec<i64>,
    #[prost(sint64, repeated, tag = 2)]
    stops: Vec<i64>,
    #[prost(bytes, repeated, tag = 3)]
    series: Vec<Vec<u8>>,
}

impl Snapshot {
    pub(super) fn regions(&self, bucket: &Bucket, kind: ItemKind, after: i64) -> Result<Vec<Region>> {
        let mut regions = Vec::new();
        for (sequence, bytes) in self.items(bucket.id, kind, after.saturating_add(1)..=i64::MAX)? {
            let StoredRegions { starts, stops, series } = decode(&bytes)?;
            for ((start, stop), series) in starts.into_iter().zip(stops).zip(series) {
                regions.push(Region { sequence, range: Interval { start, stop }, series: bitmap(&series)? });
            }
        }
        Ok(regions)
    }

    /// Where the changes numbered above `after` wrote to a watched bucket or deleted from it, oldest first.
    /// Expiry is not among them.
    pub(crate) fn touched(&self, bucket: &Bucket, after: i64) -> Result<Vec<Region>> {
        self.regions(bucket, ItemKind::Touched, after)
    }
}

impl Transaction<'_> {
    /// Stores the regions of one change.
    pub(super) fn put_regions(&mut self, bucket: &Bucket, kind: ItemKind, mut regions: Vec<Region>) -> Result<()> {
        regions.retain(|region| !region.range.is_empty() && !region.series.is_empty());
        let Some(sequence) = regions.first().map(|region| region.sequence) else { return Ok(()) };
        let (starts, stops) = regions.iter().map(|region| (region.range.start, region.range.stop)).unzip();
        let series = regions.into_iter().map(|region| bitmap_bytes(region.series)).collect::<Result<_>>()?;
        self.has_changes = true;
        self.put_item(ItemAddress(bucket.id, kind, sequence), StoredRegions { starts, stops, series }.encode_to_vec())
    }

    /// Forgets what the changes numbered up to `sequence` touched.
    pub(crate) fn clear_touched(&mut self, bucket: &Bucket, sequence: i64) -> Result<()> {
        self.remove_items(bucket.id, ItemKind::Touched, 0, sequence)
    }

    /// Deletes the points in `range` of the series that match, and returns how many series those are. Refuses a view.
    pub(crate) fn delete(&mut self, name: &str, range: Interval, matcher: &Matcher) -> Result<u64> {
        let bucket = self.require(name)?;
        bucket.refuse_view()?;
        let series: RoaringBitmap =
            self.find(&bucket, matcher, Interval::ALL)?.into_iter().flat_map(|group| group.series).collect();
        let matched = series.len();
        self.delete_series(&bucket, vec![(range, series)]).map(|()| matched)
    }

    /// Deletes the points of numbered series, also from a view.
    pub(crate) fn delete_series(&mut self, bucket: &Bucket, parts: Vec<(Interval, RoaringBitmap)>) -> Result<()> {
        let sequence = self.next_number();
        let regions: Vec<Region> =
            parts.into_iter().map(|(range, series)| Region { sequence, range, series }).collect();
        let mut current = self.require(&bucket.name)?;
        if !current.watchers.is_empty() {
            self.put_regions(bucket, ItemKind::Touched, regions.clone())?;
        }
        if !current.view {
            current.last_deletion = sequence;
            self.save(&current)?;
        }
        self.put_regions(bucket, ItemKind::Deletion, regions)
    }
}
