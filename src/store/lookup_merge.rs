//! Joins the segments of the lookup table, so that a search meets few of them, and leaves out stale entries.
//!
//! A merge takes several short transactions. Its progress is stored with the bucket, so any process can go on with it.
//! Invariant: searches use the merge's inputs until its last step replaces them.

use std::ops::Range;

use prost::Message;

use super::index::IndexState;
use super::keys::{GROUP_SERIES, group_series};
use super::lookup::{LookupEntry, Segment};
use super::{Bucket, Transaction};
use crate::diagnostic::Result;

/// Segments of about one size are merged when there are this many.
const FAN_IN: u64 = 4;
/// About how many pages one step reads.
const STEP_PAGES: u32 = 128;

/// A merge that has begun.
#[derive(Clone, PartialEq, Message)]
pub(super) struct SegmentMerge {
    /// The positions of its inputs among the segments. Those that are added meanwhile come later.
    #[prost(uint32, tag = 1)]
    start: u32,
    #[prost(uint32, tag = 2)]
    end: u32,
    #[prost(message, required, tag = 3)]
    output: Segment,
    #[prost(uint32, tag = 4)]
    pages_done: u32,
}

impl IndexState {
    /// The positions of segments that are worth merging: one that is mostly stale, or else the newest.
    fn due_segments(&self) -> Option<Range<usize>> {
        if let Some(stale) = self.segments.iter().position(|it| it.live == 0 || 2 * it.live < it.series) {
            return Some(stale..stale + 1);
        }
        let (mut newer, mut oldest) = (0, None);
        for (position, segment) in self.segments.iter().enumerate().rev() {
            if (FAN_IN - 1) * segment.live <= newer {
                oldest = Some(position);
            }
            newer += segment.live;
        }
        oldest.map(|oldest| oldest..self.segments.len())
    }

    /// Whether [`Transaction::merge_segments`] has anything to do.
    pub(crate) fn needs_merging(&self) -> bool {
        self.merge.is_some() || self.due_segments().is_some()
    }
}

impl Transaction<'_> {
    /// Does one step of merging, if any is due. The caller must save `bucket`.
    pub(super) fn merge_segments(&mut self, bucket: &mut Bucket) -> Result<()> {
        let mut merge = match (bucket.index.merge.take(), bucket.index.due_segments()) {
            (Some(merge), _) => merge,
            (None, Some(due)) if bucket.index.segments[due.clone()].iter().all(|it| it.live == 0) => {
                return self.replace_segments(bucket, due, None);
            }
            (None, Some(due)) => self.begin_merge(bucket, due),
            (None, None) => return Ok(()),
        };
        let inputs = merge.start as usize..merge.end as usize;
        let input_pages: u64 = bucket.index.segments[inputs.clone()].iter().map(|it| u64::from(it.pages)).sum();
        let step = (u64::from(STEP_PAGES) * u64::from(merge.output.pages)).div_ceil(input_pages) as u32;
        let pages = merge.pages_done..merge.output.pages.min(merge.pages_done + step);
        let hashes = merge.output.lowest_hash(pages.start)..merge.output.lowest_hash(pages.end);
        let entries = self.live_entries(bucket, inputs.clone(), hashes)?;
        merge.pages_done = pages.end;
        self.put_lookup_pages(bucket, &mut merge.output, pages, &entries)?;
        if merge.pages_done == merge.output.pages {
            return self.replace_segments(bucket, inputs, Some(merge.output));
        }
        bucket.index.merge = Some(merge);
        Ok(())
    }

    fn begin_merge(&mut self, bucket: &Bucket, positions: Range<usize>) -> SegmentMerge {
        let inputs = &bucket.index.segments[positions.clone()];
        let entries = inputs.iter().map(|it| it.entries - it.series + it.live).sum();
        let start = inputs.iter().map(|it| it.start).min().unwrap_or(0);
        let end = inputs.iter().map(|it| it.end).max().unwrap_or(0);
        let output = self.new_segment(entries, start..end);
        SegmentMerge { start: positions.start as u32, end: positions.end as u32, output, pages_done: 0 }
    }

    /// The sorted entries with `hashes` in the segments at `positions`, less those of dropped series.
    fn live_entries(&self, bucket: &Bucket, positions: Range<usize>, hashes: Range<u64>) -> Result<Vec<LookupEntry>> {
        let (keyed, mut entries) = (self.keyed_series(bucket)?, Vec::new());
        let is_live = |entry: &LookupEntry| {
            if entry.is_of_family() {
                keyed.range(group_series(entry.series() / GROUP_SERIES)).next().is_some()
            } else {
                keyed.contains(entry.series())
            }
        };
        for segment in &bucket.index.segments[positions] {
            for page in segment.page_of(hashes.start as u32)..=segment.page_of((hashes.end - 1) as u32) {
                let stored = self.lookup_entries(bucket, segment, page)?;
                entries.extend(stored.filter(|it| hashes.contains(&it.hash().into()) && is_live(it)));
            }
        }
        entries.sort();
        entries.dedup();
        Ok(entries)
    }

    fn replace_segments(&mut self, bucket: &mut Bucket, positions: Range<usize>, new: Option<Segment>) -> Result<()> {
        let old: Vec<Segment> = bucket.index.segments.splice(positions, new).collect();
        old.iter().try_for_each(|segment| self.remove_segment(bucket, segment))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::points::Batch;
    use crate::store::{Store, WriteOptions};

    #[test]
    fn a_merge_of_several_steps_keeps_every_entry_whoever_goes_on_with_it() {
        let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let store = Store::open(directory.path());
        store.write("b", Batch::default(), WriteOptions::default()).unwrap();
        let (bucket, mut expected) = (store.snapshot().unwrap().require("b").unwrap(), Vec::new());
        for group in 0..5 {
            let entry = |series| LookupEntry::new(random.u32(..) & !1, series);
            let mut entries: Vec<LookupEntry> = group_series(group).map(entry).collect();
            entries.sort_unstable();
            let add = |transaction: &mut Transaction, bucket: &mut Bucket| {
                bucket.next_series = group_series(group).end;
                transaction.add_segment(bucket, group, &entries)
            };
            store.change_bucket(&bucket, add).unwrap();
            expected.extend(entries);
        }
        let step = |transaction: &mut Transaction, bucket: &mut Bucket| {
            transaction.merge_segments(bucket).map(|()| bucket.index.segments.clone())
        };
        assert_eq!(Store::open(directory.path()).change_bucket(&bucket, step).unwrap().len(), 5);
        let [merged] = store.change_bucket(&bucket, step).unwrap()[..] else { panic!("the merge has not ended") };
        let snapshot = store.snapshot().unwrap();
        expected.sort();
        let found = (0..merged.pages).flat_map(|page| {
            let entries = snapshot.lookup_entries(&bucket, &merged, page).unwrap();
            entries.inspect(move |entry| assert_eq!(merged.page_of(entry.hash()), page))
        });
        assert!(found.eq(expected));
    }
}
