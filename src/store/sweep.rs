//! Drops the keys of series that have no points left, and their postings.
//!
//! Invariant: a series keeps its key while a block lists it, a view has yet to see what touched it, or a large write
//! to its bucket is under way.

use prost::Message;
use roaring::{MultiOps, RoaringBitmap};

use super::database::{ItemAddress, ItemKind, let_others_write};
use super::encoding::{bitmap, bitmap_bytes, compress};
use super::keys::{GROUP_SERIES, PAGE_SERIES, group_series, spans_of};
use super::{Bucket, Effort, Snapshot, Store, Transaction};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::time::{Interval, MINUTE};

/// While writes go on, a sweep waits until one key in so many is unused, since it empties the caches of keys.
const BUSY_SHARE: u64 = 8;
/// How long an idle server leaves between two sweeps of fewer keys.
const PAUSE: i64 = MINUTE;
/// The most groups in one transaction that go whole, and that lose only some keys.
const STEP_WHOLE_GROUPS: usize = 16;
const STEP_PARTIAL_GROUPS: usize = 2;

/// The series that had keys at one moment.
#[derive(Clone, PartialEq, Message)]
struct StoredKeyed {
    #[prost(bytes, tag = 1)]
    series: Vec<u8>,
    /// The next series number then.
    #[prost(uint32, tag = 2)]
    next_series: u32,
}

impl Bucket {
    /// Notes that up to `count` more keys may have no points.
    pub(super) fn note_unused_keys(&mut self, count: u64) {
        self.index.unused_keys = self.index.unused_keys.map(|known| known.saturating_add(count));
    }

    /// Whether dropping `unused` keys is worth its cost. `is_hurried` says that any number is.
    fn is_sweep_due(&self, unused: u64, is_hurried: bool) -> bool {
        unused > 0 && (is_hurried || unused >= (self.series() / BUSY_SHARE).max(PAGE_SERIES.into()))
    }
}

impl Snapshot {
    /// The series that have keys. Once numbers have started again, it may also have blank slots among them.
    pub(super) fn keyed_series(&self, bucket: &Bucket) -> Result<RoaringBitmap> {
        let stored: StoredKeyed = self.structure(ItemAddress(bucket.id, ItemKind::KeyedSeries, 0))?;
        let mut series = bitmap(&stored.series)?;
        series.insert_range(stored.next_series..bucket.next_series);
        Ok(series)
    }

    /// The series that may have points in `range`.
    pub(super) fn series_in(&self, bucket: &Bucket, range: Interval) -> Result<RoaringBitmap> {
        let headers = self.headers(bucket)?;
        let inside = headers.iter().filter(|header| !range.intersect(header.extent()).is_empty());
        let mut bitmaps: Vec<&RoaringBitmap> = inside.map(|header| &*header.series).collect();
        // Neighbouring blocks often hold the same series.
        bitmaps.dedup();
        Ok(bitmaps.union())
    }
}

impl Store {
    /// Drops a bucket's unused keys, if that is due.
    pub(super) fn sweep(&self, name: &str, effort: Effort, context: &Context) -> Result<()> {
        let snapshot = self.snapshot()?;
        let Some(bucket) = snapshot.bucket(name)? else { return Ok(()) };
        let has_rested = !self.has_compactor() || snapshot.now.abs_diff(bucket.index.swept_at) >= PAUSE as u64;
        let mut is_hurried = effort == Effort::Full && has_rested;
        if !bucket.is_sweep_due(bucket.index.unused_keys.unwrap_or(u64::MAX), is_hurried) {
            return Ok(());
        }
        drop(snapshot);
        while self.change_bucket(&bucket, |transaction, bucket| transaction.sweep_step(bucket, is_hurried))? {
            context.check()?;
            let_others_write();
            is_hurried = true;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    pub(super) fn put_keyed_series(&mut self, bucket: &Bucket, series: RoaringBitmap) -> Result<()> {
        let stored = StoredKeyed { series: bitmap_bytes(series)?, next_series: bucket.next_series };
        self.put_item(ItemAddress(bucket.id, ItemKind::KeyedSeries, 0), compress(&stored)?)
    }

    /// Drops some of the unused keys, and says whether more could be dropped.
    fn sweep_step(&mut self, bucket: &mut Bucket, is_hurried: bool) -> Result<bool> {
        if self.has_claims_on(bucket)? {
            return Ok(false);
        }
        let keyed = self.keyed_series(bucket)?;
        let mut unused = &keyed - self.series_in(bucket, Interval::ALL)?;
        let without_points = unused.len();
        self.touched(bucket, 0)?.iter().for_each(|region| unused -= &region.series);
        if !bucket.is_sweep_due(unused.len(), is_hurried) {
            bucket.index.unused_keys = Some(without_points);
            return Ok(false);
        }
        let dropped = first_step(&unused, &keyed);
        let kept = &keyed - &dropped;
        self.drop_keys(bucket, &dropped, &kept)?;
        bucket.index.sweeps += 1;
        for group in spans_of(&dropped, GROUP_SERIES) {
            let [before, after] = [&keyed, &kept].map(|series| series.range_cardinality(group_series(group)));
            // So postings are at most twice the size that they need, and are rebuilt a logarithmic number of times.
            if after == 0 || after.next_power_of_two() < before.next_power_of_two() {
                self.rebuild_postings(bucket, group)?;
            }
        }
        for segment in &mut bucket.index.segments {
            segment.live = segment.live.min(kept.range_cardinality(segment.start..segment.end));
        }
        bucket.index.swept_at = self.now;
        bucket.index.keys = Some(kept.len());
        bucket.index.unused_keys = Some(without_points - dropped.len());
        self.indexes.remove(&bucket.id);
        self.put_keyed_series(bucket, kept)?;
        Ok(dropped.len() < unused.len())
    }
}

/// As many of the `unused` series as one transaction should drop.
fn first_step(unused: &RoaringBitmap, keyed: &RoaringBitmap) -> RoaringBitmap {
    let (mut whole, mut partial, mut step) = (0, 0, unused.clone());
    for series in spans_of(unused, GROUP_SERIES).map(group_series) {
        if whole == STEP_WHOLE_GROUPS || partial == STEP_PARTIAL_GROUPS {
            step.remove_range(series.start..);
            break;
        }
        if unused.range_cardinality(series.clone()) == keyed.range_cardinality(series) {
            whole += 1;
        } else {
            partial += 1;
        }
    }
    step
}
