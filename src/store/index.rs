//! A bucket's index of series: keys, postings and the lookup table. This module keeps the last two up with the keys.
//!
//! Writes only add keys. Invariant: whatever lies between a cursor and the next series number is missing from that
//! cursor's structure, and is found by reading the keys instead.

use std::ops::Range;

use prost::Message;

use super::database::let_others_write;
use super::keys::{GROUP_SERIES, group_series};
use super::lookup::Segment;
use super::lookup_merge::SegmentMerge;
use super::{Bucket, Effort, Snapshot, Store, Transaction};
use crate::context::Context;
use crate::diagnostic::Result;

/// While writes go on, postings wait for this many new series. Reading fewer keys costs a query little.
const BUSY_SERIES: usize = 2048;
/// With more segments than this, a writer merges them instead of waiting for compaction.
const MOST_SEGMENTS: usize = 32;

/// What a bucket's record says of its index.
#[derive(Clone, PartialEq, Message)]
pub(super) struct IndexState {
    /// How many series have keys. Before format 3 they were all those numbered so far.
    #[prost(uint64, optional, tag = 1)]
    pub keys: Option<u64>,
    /// How often keys have been dropped. What is cached of the index is good for one value of it.
    #[prost(int64, tag = 2)]
    pub sweeps: i64,
    /// When they last were.
    #[prost(int64, tag = 3)]
    pub swept_at: i64,
    /// At most this many keys have no points. Before format 3 nobody counted.
    #[prost(uint64, optional, tag = 4)]
    pub unused_keys: Option<u64>,
    /// The series up to which the lookup table reaches. It is the start of a group.
    #[prost(uint32, tag = 5)]
    pub hashed: u32,
    /// Oldest first.
    #[prost(message, repeated, tag = 6)]
    pub segments: Vec<Segment>,
    #[prost(message, optional, tag = 7)]
    pub merge: Option<SegmentMerge>,
    /// Whether two keys may differ in nothing but their type.
    #[prost(bool, tag = 8)]
    pub has_mixed_types: bool,
}

impl IndexState {
    /// Tells apart, in the cache, the states of an item that covers `series` series so far.
    pub(crate) fn version(&self, series: u32) -> i64 {
        self.sweeps * (i64::from(GROUP_SERIES) + 1) + i64::from(series)
    }
}

impl Bucket {
    /// The first series that the postings lack, up to the end of their group.
    fn unindexed(&self) -> Range<u32> {
        let group_end = (self.indexed / GROUP_SERIES + 1).saturating_mul(GROUP_SERIES);
        self.indexed..self.next_series.min(group_end)
    }

    /// The first full group that the lookup table lacks.
    fn unhashed_group(&self) -> Option<u32> {
        (self.next_series - self.index.hashed >= GROUP_SERIES).then_some(self.index.hashed / GROUP_SERIES)
    }
}

impl Store {
    /// Extends a bucket's postings and lookup table over the series that it has now.
    pub(super) fn extend_index(&self, name: &str, effort: Effort, context: &Context) -> Result<()> {
        let Some(bucket) = self.snapshot()?.bucket(name)? else { return Ok(()) };
        let unindexed = (bucket.indexed..bucket.next_series).len();
        let is_due = unindexed >= if effort == Effort::Full { 1 } else { BUSY_SERIES };
        let groups = bucket.next_series.div_ceil(GROUP_SERIES) - bucket.indexed / GROUP_SERIES;
        for _ in 0..if is_due { groups } else { 0 } {
            context.check()?;
            self.extend_postings(name)?;
        }
        for _ in bucket.index.hashed / GROUP_SERIES..bucket.next_series / GROUP_SERIES {
            context.check()?;
            self.extend_lookup(name)?;
        }
        Ok(())
    }

    fn extend_postings(&self, name: &str) -> Result<()> {
        self.prepare_and_store(
            name,
            |snapshot, bucket| Ok((bucket.unindexed(), snapshot.extend_postings(bucket, bucket.unindexed())?)),
            |transaction, bucket, (series, shards)| {
                if bucket.indexed != series.start {
                    return Ok(());
                }
                bucket.indexed = series.end;
                transaction.put_postings(shards)?;
                if bucket.indexed == bucket.next_series { transaction.fold_new_keys(bucket) } else { Ok(()) }
            },
        )
    }

    fn extend_lookup(&self, name: &str) -> Result<()> {
        self.prepare_and_store(
            name,
            |snapshot, bucket| bucket.unhashed_group().map(|it| Ok((it, snapshot.hash_group(bucket, it)?))).transpose(),
            |transaction, bucket, hashed| match hashed {
                Some((group, entries)) if bucket.index.hashed == group_series(group).start => {
                    transaction.add_segment(bucket, group, &entries)
                }
                _ => Ok(()),
            },
        )
    }

    /// Reads keys without the write lock, and stores what was made of them unless some were dropped meanwhile.
    fn prepare_and_store<T>(
        &self,
        name: &str,
        prepare: impl FnOnce(&Snapshot, &Bucket) -> Result<T>,
        store: impl FnOnce(&mut Transaction, &mut Bucket, T) -> Result<()>,
    ) -> Result<()> {
        let snapshot = self.private_snapshot()?;
        let Some(before) = snapshot.bucket(name)? else { return Ok(()) };
        let prepared = prepare(&snapshot, &before)?;
        drop(snapshot);
        self.change_bucket(&before, |transaction, bucket| {
            if bucket.index.sweeps == before.index.sweeps { store(transaction, bucket, prepared) } else { Ok(()) }
        })
    }

    /// Merges the segments of a bucket's lookup table that are due.
    pub(super) fn merge_lookup(&self, name: &str, context: &Context) -> Result<()> {
        let Some(bucket) = self.snapshot()?.bucket(name)? else { return Ok(()) };
        let mut is_due = bucket.index.needs_merging();
        while is_due {
            context.check()?;
            is_due = self.change_bucket(&bucket, |transaction, bucket| {
                transaction.merge_segments(bucket).map(|()| bucket.index.needs_merging())
            })?;
            let_others_write();
        }
        Ok(())
    }
}

/// The caller of these must save the bucket.
impl Transaction<'_> {
    /// Puts all full groups in the lookup table, for a writer that cannot wait for compaction to.
    pub(super) fn hash_full_groups(&mut self, bucket: &mut Bucket) -> Result<()> {
        while let Some(group) = bucket.unhashed_group() {
            self.add_segment(bucket, group, &self.hash_group(bucket, group)?)?;
        }
        while bucket.index.segments.len() > MOST_SEGMENTS && bucket.index.needs_merging() {
            self.merge_segments(bucket)?;
        }
        Ok(())
    }

    /// Starts the numbers of new series again from 0, once they have run out.
    pub(super) fn restart_numbers(&mut self, bucket: &mut Bucket) -> Result<()> {
        self.hash_full_groups(bucket)?;
        while !bucket.unindexed().is_empty() {
            self.put_postings(self.extend_postings(bucket, bucket.unindexed())?)?;
            bucket.indexed = bucket.unindexed().end;
        }
        let keyed = self.keyed_series(bucket)?;
        bucket.index.keys = Some(bucket.series());
        bucket.next_series = 0;
        bucket.indexed = 0;
        bucket.index.hashed = 0;
        bucket.index.sweeps += 1;
        self.put_keyed_series(bucket, keyed)
    }
}
