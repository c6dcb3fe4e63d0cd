//! A bucket's series keys, in pages by series number.
//!
//! Rewriting the last page for each new series would cost more than its points do, so a write adds its keys as a small
//! item after the page. They join the page once it is full, or at a compaction.
//!
//! A key that is dropped leaves its slot blank, and a page of blank slots is removed. Numbers are given out in order.
//! When they run out they start again from 0, in the pages that were removed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array as _, LargeStringArray};
use prost::Message;
use roaring::RoaringBitmap;

use super::database::{ItemAddress, ItemKind};
use super::encoding::{StoredList, compress, damaged, decompress, numbered_type, type_number};
use super::{Bucket, Snapshot, Transaction};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::Type;
use crate::points::{Key, KeyGroup, KeyGrouper};

pub(super) const PAGE_SERIES: u32 = 1024;
/// Series are indexed in groups of this many.
pub(super) const GROUP_SERIES: u32 = 1 << 16;
/// All series numbers are lower. It is a whole number of groups.
pub(super) const SERIES_LIMIT: u32 = u32::MAX - GROUP_SERIES + 1;
/// The type number of a blank slot.
const BLANK: u8 = 0xff;

/// The series of a group.
pub(super) fn group_series(group: u32) -> Range<u32> {
    group * GROUP_SERIES..(group + 1) * GROUP_SERIES
}

/// The numbers of the pages or groups, of `size` series each, that hold any of `series`.
pub(super) fn spans_of(series: &RoaringBitmap, size: u32) -> impl Iterator<Item = u32> {
    let first = series.min().map(|it| it / size);
    std::iter::successors(first, move |span| series.range((span + 1) * size..).next().map(|it| it / size))
}

/// The keys of consecutive series.
#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredPage {
    /// A tag set and then a field, for each series.
    #[prost(message, required, tag = 1)]
    names: StoredList,
    #[prost(bytes, tag = 2)]
    types: Vec<u8>,
}

impl StoredPage {
    /// A missing key is a blank slot.
    pub(crate) fn of<'a>(keys: impl Iterator<Item = Option<Key<'a>>>) -> StoredPage {
        let mut types = Vec::new();
        let names = StoredList::of(keys.flat_map(|key| {
            types.push(key.map_or(BLANK, |key| type_number(key.ty)));
            key.map_or(["", ""], |key| [key.tag_set, key.field])
        }));
        StoredPage { names, types }
    }

    fn append(&mut self, later: StoredPage) {
        self.names.append(later.names);
        self.types.extend(later.types);
    }
}

/// A [`StoredPage`] that has been checked.
pub(super) struct KeyPage {
    pub series: Range<u32>,
    names: LargeStringArray,
    types: Vec<Option<Type>>,
}

impl KeyPage {
    pub(crate) fn new(stored: StoredPage, series: Range<u32>) -> Result<KeyPage> {
        let ty = |number| (number != BLANK).then(|| numbered_type(number)).transpose();
        let types = stored.types.into_iter().map(ty).collect::<Result<_>>()?;
        Ok(KeyPage { series, names: stored.names.into_strings()?, types })
    }

    /// The key of a series, unless it was dropped or is not one of [`KeyPage::series`].
    #[inline]
    pub(crate) fn key(&self, series: u32) -> Option<Key<'_>> {
        let at = series.wrapping_sub(self.series.start) as usize;
        let ty = (*self.types.get(at)?)?;
        Some(Key { tag_set: self.names.value(2 * at), field: self.names.value(2 * at + 1), ty })
    }

    /// The series in `range` that have keys, with those.
    pub(crate) fn keys(&self, range: Range<u32>) -> impl Iterator<Item = (u32, Key<'_>)> + Clone {
        let inside = range.start.max(self.series.start)..range.end.min(self.series.end);
        inside.filter_map(|series| Some((series, self.key(series)?)))
    }
}

impl Bucket {
    /// The page that new keys are being added to, unless the next key starts one.
    fn open_page(&self) -> Option<u32> {
        (!self.next_series.is_multiple_of(PAGE_SERIES)).then_some(self.next_series / PAGE_SERIES)
    }

    fn page_series(&self, page: u32) -> Range<u32> {
        let start = page * PAGE_SERIES;
        start..if self.open_page() == Some(page) { self.next_series } else { start + PAGE_SERIES }
    }

    fn page_address(&self, page: u32) -> ItemAddress {
        ItemAddress(self.id, ItemKind::Keys, page.into())
    }
}

impl Snapshot {
    /// A page with the new keys that follow it.
    fn stored_page(&self, bucket: &Bucket, number: u32) -> Result<StoredPage> {
        let series = bucket.page_series(number);
        let mut page: StoredPage = self.structure(bucket.page_address(number))?;
        let next = |page: &StoredPage| i64::from(series.start) + page.types.len() as i64;
        if page.types.len() < series.len() {
            for (first, bytes) in self.items(bucket.id, ItemKind::NewKeys, next(&page)..=i64::from(series.end) - 1)? {
                if first == next(&page) {
                    page.append(decompress(&bytes)?);
                }
            }
        }
        if page.types.len() < series.len() { Err(damaged("a page of series keys is too short")) } else { Ok(page) }
    }

    /// A page that must exist.
    fn key_page(&self, bucket: &Bucket, number: u32) -> Result<Arc<KeyPage>> {
        let series = bucket.page_series(number);
        self.cache().get((bucket.page_address(number), bucket.index.version(series.len() as u32)), || {
            let page = KeyPage::new(self.stored_page(bucket, number)?, series)?;
            let bytes = page.names.get_array_memory_size() + page.types.len();
            Ok((page, bytes))
        })
    }

    fn has_page(&self, bucket: &Bucket, number: u32) -> Result<bool> {
        let sql = "SELECT 1 FROM items WHERE bucket = ? AND kind = ? AND number = ?";
        let parameters = (bucket.id, ItemKind::Keys as i64, number);
        Ok(bucket.open_page() == Some(number) || !self.rows(sql, parameters, |_| Ok(()))?.is_empty())
    }

    /// A page, unless it has been removed.
    pub(super) fn find_page(&self, bucket: &Bucket, number: u32) -> Result<Option<Arc<KeyPage>>> {
        self.has_page(bucket, number)?.then(|| self.key_page(bucket, number)).transpose()
    }

    /// The pages that there are for a range of series. Each is read when the iterator reaches it.
    pub(super) fn pages_in(&self, bucket: &Bucket, series: Range<u32>) -> impl Iterator<Item = Result<Arc<KeyPage>>> {
        let numbers = series.start / PAGE_SERIES..series.end.div_ceil(PAGE_SERIES);
        numbers.filter_map(|number| self.find_page(bucket, number).transpose())
    }

    /// The pages of series that must have keys. Each is read when the iterator reaches it.
    pub(super) fn pages_of(
        &self,
        bucket: &Bucket,
        series: &RoaringBitmap,
    ) -> impl Iterator<Item = Result<Arc<KeyPage>>> {
        spans_of(series, PAGE_SERIES).map(|number| self.key_page(bucket, number))
    }

    /// The keys of series that have points or were touched, as columns.
    pub(crate) fn keys(&self, bucket: &Bucket, series: &RoaringBitmap) -> Result<Vec<KeyGroup>> {
        let mut grouper = KeyGrouper::default();
        for page in self.pages_of(bucket, series) {
            let page = page?;
            grouper.extend(series.range(page.series.clone()).filter_map(|series| Some((series, page.key(series)?))));
        }
        let groups = grouper.finish();
        let found: usize = groups.iter().map(|group| group.series.len()).sum();
        if found as u64 == series.len() { Ok(groups) } else { Err(damaged("a series has no key")) }
    }
}

impl Transaction<'_> {
    /// Stores the keys of new series, and returns their numbers. The caller must save `bucket`.
    pub(super) fn append_keys(&mut self, bucket: &mut Bucket, mut keys: &[Key]) -> Result<Vec<u32>> {
        let mut numbers = Vec::with_capacity(keys.len());
        while !keys.is_empty() {
            if bucket.open_page().is_none() {
                self.go_to_free_page(bucket)?;
            }
            let first = bucket.next_series;
            let room = (PAGE_SERIES - first % PAGE_SERIES) as usize;
            let (taken, rest) = keys.split_at(room.min(keys.len()));
            let added = StoredPage::of(taken.iter().copied().map(Some));
            if taken.len() == room {
                let open = bucket.open_page().map(|number| self.stored_page(bucket, number)).transpose()?;
                let mut page = open.unwrap_or_default();
                page.append(added);
                self.put_page(bucket, first / PAGE_SERIES, &page)?;
            } else {
                self.put_item(ItemAddress(bucket.id, ItemKind::NewKeys, first.into()), compress(&added)?)?;
            }
            bucket.index.keys = Some(bucket.series() + taken.len() as u64);
            bucket.next_series += taken.len() as u32;
            numbers.extend(first..bucket.next_series);
            keys = rest;
        }
        Ok(numbers)
    }

    /// Moves the next series number past the pages that are in use.
    fn go_to_free_page(&mut self, bucket: &mut Bucket) -> Result<()> {
        for _ in 0..SERIES_LIMIT / PAGE_SERIES {
            if bucket.next_series == SERIES_LIMIT {
                self.restart_numbers(bucket)?;
            }
            if !self.has_page(bucket, bucket.next_series / PAGE_SERIES)? {
                return Ok(());
            }
            bucket.next_series += PAGE_SERIES;
        }
        let message = format!("\"{}\" cannot take more series", bucket.name);
        Err(Error::new(ErrorKind::Overloaded, message).help("delete some, or shorten its retention period"))
    }

    /// Moves the new keys into their page.
    pub(super) fn fold_new_keys(&mut self, bucket: &Bucket) -> Result<()> {
        let Some(number) = bucket.open_page() else { return Ok(()) };
        self.put_page(bucket, number, &self.stored_page(bucket, number)?)
    }

    /// Drops keys. `kept` is all the series that keep theirs.
    pub(super) fn drop_keys(&mut self, bucket: &Bucket, dropped: &RoaringBitmap, kept: &RoaringBitmap) -> Result<()> {
        for number in spans_of(dropped, PAGE_SERIES) {
            let series = bucket.page_series(number);
            if kept.range_cardinality(series.clone()) == 0 && bucket.open_page() != Some(number) {
                self.remove_items(bucket.id, ItemKind::Keys, number.into(), number.into())?;
                continue;
            }
            let page = self.key_page(bucket, number)?;
            let keys = series.map(|series| page.key(series).filter(|_| !dropped.contains(series)));
            self.put_page(bucket, number, &StoredPage::of(keys))?;
        }
        Ok(())
    }

    fn put_page(&mut self, bucket: &Bucket, number: u32, page: &StoredPage) -> Result<()> {
        let first = i64::from(number * PAGE_SERIES);
        self.remove_items(bucket.id, ItemKind::NewKeys, first, first + page.types.len() as i64 - 1)?;
        self.put_item(bucket.page_address(number), compress(page)?)
    }
}
