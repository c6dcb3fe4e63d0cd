//! The lookup table: finds a series by the hash of its key, so that a writer need not load all keys.
//!
//! It is a list of segments. A segment holds entries in order of hash, cut into pages, each with a Bloom filter that
//! answers for most new series. Each full group of series becomes a segment, and `lookup_merge` joins them.
//!
//! Invariant: every key numbered below [`IndexState::hashed`](super::index::IndexState::hashed) has an entry. An entry
//! is only a hint: it may be stale, so the key that it points to is always compared.

use std::sync::Arc;

use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::database::{ItemAddress, ItemKind};
use super::encoding::type_number;
use super::keys::{PAGE_SERIES, group_series};
use super::{Bucket, Snapshot, Transaction};
use crate::diagnostic::Result;
use crate::points::Key;

/// The mean number of entries in a page.
const PAGE_ENTRIES: u64 = 2048;
/// The words in a page's filter. With 16 bits for each entry, about one absent hash in 200 passes.
const FILTER_WORDS: u64 = 512;

/// A hash and a series number, in one word that sorts by hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LookupEntry(u64);

impl LookupEntry {
    pub(crate) fn new(hash: u32, series: u32) -> LookupEntry {
        LookupEntry(u64::from(hash) << 32 | u64::from(series))
    }

    pub(crate) fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(crate) fn series(self) -> u32 {
        self.0 as u32
    }

    /// Whether it says that a group has series of some measurement, field and type. Its series is the group's first.
    pub(crate) fn is_of_family(self) -> bool {
        self.hash() & 1 == 1
    }
}

fn hash(key: Key) -> u32 {
    let of_tag_set = xxh3_64_with_seed(key.tag_set.as_bytes(), type_number(key.ty).into());
    xxh3_64_with_seed(key.field.as_bytes(), of_tag_set) as u32
}

fn series_hash(key: Key) -> u32 {
    hash(key) & !1
}

/// The hash of a key's measurement, field and type.
pub(super) fn family_hash(key: Key) -> u32 {
    hash(key.without_tags()) | 1
}

/// The bits that a hash sets in its word of a filter.
fn filter_bits(hash: u32) -> u64 {
    let mixed = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=5).fold(0, |bits, part| bits | 1 << (mixed >> (64 - 6 * part) & 63))
}

/// Where a segment's pages are, and what they hold.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Segment {
    /// The item number of its first page. The others follow.
    #[prost(int64, tag = 1)]
    pub first: i64,
    #[prost(uint32, tag = 2)]
    pub pages: u32,
    #[prost(uint64, tag = 3)]
    pub entries: u64,
    /// How many of the entries are of series, and how many of those series may still have keys.
    #[prost(uint64, tag = 4)]
    pub series: u64,
    #[prost(uint64, tag = 5)]
    pub live: u64,
    /// A range that holds its series.
    #[prost(uint32, tag = 6)]
    pub start: u32,
    #[prost(uint32, tag = 7)]
    pub end: u32,
}

impl Segment {
    /// The page for a hash, and the word for it in that page's filter.
    fn place(&self, hash: u32) -> (u32, usize) {
        let scaled = u64::from(hash) * u64::from(self.pages);
        ((scaled >> 32) as u32, ((u64::from(scaled as u32) * FILTER_WORDS) >> 32) as usize)
    }

    pub(crate) fn page_of(&self, hash: u32) -> u32 {
        self.place(hash).0
    }

    /// The lowest hash of a page. Past the last page it is 2^32.
    pub(crate) fn lowest_hash(&self, page: u32) -> u64 {
        (u64::from(page) << 32).div_ceil(self.pages.into())
    }

    fn address(&self, bucket: &Bucket, kind: ItemKind, page: u32) -> ItemAddress {
        ItemAddress(bucket.id, kind, self.first + i64::from(page))
    }
}

impl Snapshot {
    fn words(&self, address: ItemAddress) -> Result<Vec<u64>> {
        Ok(self.item(address)?.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect())
    }

    /// The entries of one page.
    pub(super) fn lookup_entries(
        &self,
        bucket: &Bucket,
        segment: &Segment,
        page: u32,
    ) -> Result<impl Iterator<Item = LookupEntry> + use<>> {
        Ok(self.words(segment.address(bucket, ItemKind::LookupPage, page))?.into_iter().map(LookupEntry))
    }

    /// The sorted entries for a group's keys.
    pub(super) fn hash_group(&self, bucket: &Bucket, group: u32) -> Result<Vec<LookupEntry>> {
        let (series, mut entries, mut families) = (group_series(group), Vec::new(), hashbrown::HashSet::new());
        for page in self.pages_in(bucket, series.clone()) {
            for (number, key) in page?.keys(series.clone()) {
                entries.push(LookupEntry::new(series_hash(key), number));
                families.insert(family_hash(key));
            }
        }
        entries.extend(families.into_iter().map(|hash| LookupEntry::new(hash, series.start)));
        entries.sort_unstable();
        Ok(entries)
    }
}

/// Writing.
impl Transaction<'_> {
    /// A segment with room for about so many entries, none of whose pages is stored yet.
    pub(super) fn new_segment(&mut self, entries: u64, series: std::ops::Range<u32>) -> Segment {
        let (first, pages) = (self.next_number(), entries.div_ceil(PAGE_ENTRIES).max(1) as u32);
        self.snapshot.sequence += i64::from(pages);
        Segment { first, pages, start: series.start, end: series.end, ..Segment::default() }
    }

    /// Stores some pages of a segment. `entries` are all that belong in them, sorted.
    pub(super) fn put_lookup_pages(
        &mut self,
        bucket: &Bucket,
        segment: &mut Segment,
        pages: std::ops::Range<u32>,
        mut entries: &[LookupEntry],
    ) -> Result<()> {
        segment.entries += entries.len() as u64;
        segment.series += entries.iter().filter(|entry| !entry.is_of_family()).count() as u64;
        segment.live = segment.series;
        for page in pages {
            let (own, later) = entries.split_at(entries.partition_point(|it| segment.page_of(it.hash()) == page));
            let mut filter = [0; FILTER_WORDS as usize];
            own.iter().for_each(|entry| filter[segment.place(entry.hash()).1] |= filter_bits(entry.hash()));
            let bytes = own.iter().flat_map(|entry| entry.0.to_le_bytes()).collect();
            self.put_item(segment.address(bucket, ItemKind::LookupPage, page), bytes)?;
            let bytes = filter.into_iter().flat_map(u64::to_le_bytes).collect();
            self.put_item(segment.address(bucket, ItemKind::LookupFilter, page), bytes)?;
            entries = later;
        }
        Ok(())
    }

    /// Makes a segment of what [`Snapshot::hash_group`] gave for the first group that has none. The caller must save
    /// `bucket`.
    pub(super) fn add_segment(&mut self, bucket: &mut Bucket, group: u32, entries: &[LookupEntry]) -> Result<()> {
        if !entries.is_empty() {
            let mut segment = self.new_segment(entries.len() as u64, group_series(group));
            let pages = 0..segment.pages;
            self.put_lookup_pages(bucket, &mut segment, pages, entries)?;
            bucket.index.segments.push(segment);
        }
        bucket.index.hashed = group_series(group).end;
        Ok(())
    }

    pub(super) fn remove_segment(&mut self, bucket: &Bucket, segment: &Segment) -> Result<()> {
        let last = segment.first + i64::from(segment.pages) - 1;
        self.remove_items(bucket.id, ItemKind::LookupPage, segment.first, last)?;
        self.remove_items(bucket.id, ItemKind::LookupFilter, segment.first, last)
    }
}

/// Searching.
impl Transaction<'_> {
    fn cached_words(&self, segment: &Segment, address: ItemAddress) -> Result<Arc<Vec<u64>>> {
        // If this transaction fails, a segment that it made gives its numbers to another.
        let cache = if segment.first <= self.began_at { &self.store.0.cache } else { self.cache() };
        cache.get((address, 0), || {
            let words = self.words(address)?;
            let bytes = size_of_val(&words[..]);
            Ok((words, bytes))
        })
    }

    /// For each entry that has one of `hashes`: its series, and the hash's position.
    fn search(&self, bucket: &Bucket, hashes: impl Iterator<Item = u32>) -> Result<Vec<(u32, u32)>> {
        let mut sought: Vec<(u32, u32)> = hashes.zip(0..).collect();
        sought.sort_unstable();
        let mut found = Vec::new();
        for segment in &bucket.index.segments {
            for same_page in sought.chunk_by(|a, b| segment.page_of(a.0) == segment.page_of(b.0)) {
                let address = |kind| segment.address(bucket, kind, segment.page_of(same_page[0].0));
                let filter = self.cached_words(segment, address(ItemKind::LookupFilter))?;
                let passes = |&&(hash, _): &&(u32, u32)| filter_bits(hash) & !filter[segment.place(hash).1] == 0;
                let mut passed = same_page.iter().filter(passes).peekable();
                if passed.peek().is_none() {
                    continue;
                }
                let words = self.cached_words(segment, address(ItemKind::LookupPage))?;
                for &(hash, position) in passed {
                    let from = words.partition_point(|&word| LookupEntry(word).hash() < hash);
                    let equal = words[from..].iter().map(|&word| LookupEntry(word)).take_while(|it| it.hash() == hash);
                    found.extend(equal.map(|entry| (entry.series(), position)));
                }
            }
        }
        Ok(found)
    }

    /// The number of each key that the lookup table has.
    pub(super) fn look_up_series(&self, bucket: &Bucket, keys: &[Key]) -> Result<Vec<Option<u32>>> {
        let mut hints = self.search(bucket, keys.iter().copied().map(series_hash))?;
        hints.sort_unstable();
        let mut numbers = vec![None; keys.len()];
        for same_page in hints.chunk_by(|a, b| a.0 / PAGE_SERIES == b.0 / PAGE_SERIES) {
            let Some(page) = self.find_page(bucket, same_page[0].0 / PAGE_SERIES)? else { continue };
            for &(series, position) in same_page {
                if page.key(series) == Some(keys[position as usize]) {
                    numbers[position as usize] = Some(series);
                }
            }
        }
        Ok(numbers)
    }

    /// The positions of the keys whose measurement, field and type some series in the lookup table may have.
    pub(super) fn look_up_families(
        &self,
        bucket: &Bucket,
        keys: &[Key],
    ) -> Result<impl Iterator<Item = usize> + use<>> {
        let found = self.search(bucket, keys.iter().copied().map(family_hash))?;
        Ok(found.into_iter().map(|(_, position)| position as usize))
    }
}
