//! For each column and value, a bitmap of the series that have it. Each group of series has postings of its own.
//!
//! Invariant: the answer may hold too many series, but never too few. Terms are known by their hash, and a dropped
//! series stays until its group is rebuilt.

use std::ops::Range;

use arrow::array::{Array as _, LargeBinaryArray};
use prost::Message;
use roaring::RoaringBitmap;
use xxhash_rust::xxh64::xxh64;

use super::database::{ItemAddress, ItemKind};
use super::encoding::{StoredList, bitmap, bitmap_bytes, bitmap_of, compress};
use super::keys::{GROUP_SERIES, group_series, spans_of};
use super::{Bucket, Snapshot, Transaction};
use crate::diagnostic::Result;
use crate::frame::Name;
use crate::points::Key;

/// A group's postings are spread by hash, so a lookup reads a small part of them.
const SHARDS: u32 = 64;
/// The most values that a key without postings is compared with.
const COMPARED_VALUES: usize = 32;

#[derive(Clone, PartialEq, Message)]
struct StoredShard {
    /// Ascending.
    #[prost(fixed32, repeated, tag = 1)]
    terms: Vec<u32>,
    #[prost(message, required, tag = 2)]
    bitmaps: StoredList,
}

/// Shards that are ready to be stored.
pub(super) struct PackedShards(Vec<(ItemAddress, Vec<u8>)>);

fn term(name: &str, value: &str) -> u32 {
    xxh64(value.as_bytes(), xxh64(name.as_bytes(), 0)) as u32
}

fn address(bucket: &Bucket, group: u32, term: u32) -> ItemAddress {
    ItemAddress(bucket.id, ItemKind::Postings, (group * SHARDS + term % SHARDS).into())
}

impl Snapshot {
    fn shard(&self, address: ItemAddress) -> Result<(Vec<u32>, LargeBinaryArray)> {
        let StoredShard { terms, bitmaps } = self.structure(address)?;
        Ok((terms, bitmaps.into_bytes()?))
    }

    /// The series of one group that the postings list for a term.
    fn posting(&self, bucket: &Bucket, group: u32, term: u32) -> Result<RoaringBitmap> {
        let address = address(bucket, group, term);
        let indexed = bucket.indexed.saturating_sub(group * GROUP_SERIES).min(GROUP_SERIES);
        let shard = self.cache().get((address, bucket.index.version(indexed)), || {
            let shard = self.shard(address)?;
            let bytes = shard.1.get_array_memory_size() + size_of_val(&shard.0[..]);
            Ok((shard, bytes))
        })?;
        bitmap(shard.0.binary_search(&term).map_or(&[], |position| shard.1.value(position)))
    }

    /// Those of `series` that may have one of the listed values in each column.
    pub(super) fn candidates(
        &self,
        bucket: &Bucket,
        mut series: RoaringBitmap,
        lookups: &[(Name, Vec<Name>)],
    ) -> Result<RoaringBitmap> {
        // An empty value stands for a missing tag, which has no posting.
        let mut lookups: Vec<_> = lookups.iter().filter(|(_, values)| values.iter().all(|it| !it.is_empty())).collect();
        // Tags mostly rule out more groups than `_measurement` and `_field` do.
        lookups.sort_by_key(|(name, _)| name.starts_with('_'));
        let unindexed = self.unindexed_matches(bucket, &series, &lookups)?;
        series.remove_range(bucket.indexed..bucket.next_series);
        for (name, values) in lookups {
            let mut having = RoaringBitmap::new();
            for group in spans_of(&series, GROUP_SERIES) {
                for value in values {
                    having |= self.posting(bucket, group, term(name, value))?;
                }
            }
            series &= having;
        }
        Ok(series | unindexed)
    }

    /// Those of `series` that the postings lack and whose keys pass `lookups`. Testing a key's text costs a tenth of
    /// making columns of it.
    fn unindexed_matches(
        &self,
        bucket: &Bucket,
        series: &RoaringBitmap,
        lookups: &[&(Name, Vec<Name>)],
    ) -> Result<RoaringBitmap> {
        let mut unindexed = RoaringBitmap::new();
        unindexed.insert_range(bucket.indexed..bucket.next_series);
        unindexed &= series;
        // With many values, comparing them one by one would cost more.
        let lookups: Vec<_> = lookups.iter().filter(|(_, values)| values.len() <= COMPARED_VALUES).collect();
        if lookups.is_empty() {
            return Ok(unindexed);
        }
        let passes = |key: Key| {
            lookups
                .iter()
                .all(|(name, values)| key.column(name).is_some_and(|own| values.iter().any(|it| **it == *own)))
        };
        let mut matches = Vec::new();
        for page in self.pages_of(bucket, &unindexed) {
            let page = page?;
            matches.extend(unindexed.range(page.series.clone()).filter(|&series| page.key(series).is_none_or(passes)));
        }
        Ok(bitmap_of(matches))
    }

    /// The shards that change when `series`, which lie in one group, are added to the postings.
    pub(super) fn extend_postings(&self, bucket: &Bucket, series: Range<u32>) -> Result<PackedShards> {
        // A shard, a term and a series, packed so that they sort in that order.
        let mut pairs: Vec<u64> = Vec::new();
        for page in self.pages_in(bucket, series.clone()) {
            for (series, key) in page?.keys(series.clone()) {
                let terms = key.columns().map(|(name, value)| term(&name, &value).rotate_right(SHARDS.ilog2()));
                pairs.extend(terms.map(|term| u64::from(term) << 32 | u64::from(series)));
            }
        }
        pairs.sort_unstable();
        let term_of = |pair: &u64| ((pair >> 32) as u32).rotate_left(SHARDS.ilog2());
        let mut shards = Vec::new();
        for added in pairs.chunk_by(|a, b| term_of(a) % SHARDS == term_of(b) % SHARDS) {
            let address = address(bucket, series.start / GROUP_SERIES, term_of(&added[0]));
            let (terms, bitmaps) = self.shard(address)?;
            let mut stored = terms.into_iter().zip(bitmaps.iter().flatten()).peekable();
            let mut shard = StoredShard::default();
            for same in added.chunk_by(|a, b| a >> 32 == b >> 32) {
                let term = term_of(&same[0]);
                while let Some((earlier, bytes)) = stored.next_if(|it| it.0 < term) {
                    shard.push(earlier, bytes);
                }
                let mut having = bitmap_of(same.iter().map(|&pair| pair as u32));
                if let Some((_, bytes)) = stored.next_if(|it| it.0 == term) {
                    having |= bitmap(bytes)?;
                }
                shard.push(term, &bitmap_bytes(having)?);
            }
            stored.for_each(|(later, bytes)| shard.push(later, bytes));
            shards.push((address, compress(&shard)?));
        }
        Ok(PackedShards(shards))
    }
}

impl StoredShard {
    fn push(&mut self, term: u32, bitmap: &[u8]) {
        self.terms.push(term);
        self.bitmaps.push(bitmap);
    }
}

impl Transaction<'_> {
    pub(super) fn put_postings(&mut self, shards: PackedShards) -> Result<()> {
        shards.0.into_iter().try_for_each(|(address, bytes)| self.put_item(address, bytes))
    }

    /// Makes a group's postings anew, from the keys that it has now.
    pub(super) fn rebuild_postings(&mut self, bucket: &Bucket, group: u32) -> Result<()> {
        let first = i64::from(group * SHARDS);
        self.remove_items(bucket.id, ItemKind::Postings, first, first + i64::from(SHARDS) - 1)?;
        self.put_postings(self.extend_postings(bucket, group_series(group))?)
    }
}
