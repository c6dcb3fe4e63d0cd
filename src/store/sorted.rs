//! A batch of points sorted by series and time, which is as far as a write gets without knowing its bucket.

use std::borrow::Cow;

use arrow::datatypes::ToByteSlice;
use prost::Message;

use super::encoding::{StoredList, decode};
use super::fingerprint;
use super::keys::{KeyPage, StoredPage};
use crate::diagnostic::Result;
use crate::frame::Interner;
use crate::points::{Batch, Keys, Points, Repeats};

/// Points that share a series and a time are all there, in the order in which they were written.
pub(super) struct SortedBatch {
    pub keys: Keys,
    /// Of each key, made ahead of the write lock.
    pub fingerprints: Vec<u128>,
    pub points: Points,
    has_repeats: bool,
}

/// A batch in a temporary file. Only the process that wrote it reads it, so words are in native byte order.
#[derive(Clone, PartialEq, Message)]
struct SpilledBatch {
    #[prost(message, required, tag = 1)]
    keys: StoredPage,
    /// Where each series' points end.
    #[prost(uint64, repeated, tag = 2)]
    ends: Vec<u64>,
    #[prost(bytes, tag = 3)]
    times: Vec<u8>,
    #[prost(bytes, tag = 4)]
    words: Vec<u8>,
    #[prost(message, required, tag = 5)]
    strings: StoredList,
}

impl SortedBatch {
    pub(crate) fn new(batch: Batch) -> SortedBatch {
        let (keys, points) = batch.into_points(Repeats::Keep);
        SortedBatch::of(keys, points)
    }

    fn of(keys: Keys, points: Points) -> SortedBatch {
        let has_repeats = (0..keys.len()).any(|at| !points.times[points.rows(at)].is_sorted_by(|a, b| a < b));
        SortedBatch { fingerprints: fingerprint::of_series(keys.iter()), keys, points, has_repeats }
    }

    /// The times of the series at `position`.
    pub(crate) fn times(&self, position: usize) -> &[i64] {
        &self.points.times[self.points.rows(position)]
    }

    /// The points that a bucket keeps of the batch.
    pub(crate) fn points_for(&self, repeats: Repeats) -> Cow<'_, Points> {
        if !self.has_repeats || repeats == Repeats::Keep {
            return Cow::Borrowed(&self.points);
        }
        let mut points = Points { strings: self.points.strings.clone(), ..Points::default() };
        for series in 0..self.keys.len() {
            points.times.extend_from_slice(self.times(series));
            points.words.extend_from_slice(&self.points.words[self.points.rows(series)]);
            points.close(series as u32, repeats);
        }
        Cow::Owned(points)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let Points { series, times, words, strings } = &self.points;
        let spilled = SpilledBatch {
            keys: StoredPage::of(self.keys.iter().map(Some)),
            ends: series.iter().map(|&(_, end)| end as u64).collect(),
            times: times.to_byte_slice().to_vec(),
            words: words.to_byte_slice().to_vec(),
            strings: StoredList::of((0..strings.len() as u32).map(|code| strings.get(code))),
        };
        spilled.encode_to_vec()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<SortedBatch> {
        let spilled: SpilledBatch = decode(bytes)?;
        let page = KeyPage::new(spilled.keys, 0..spilled.ends.len() as u32)?;
        let mut keys = Keys::with_capacity(spilled.ends.len());
        for (_, key) in page.keys(page.series.clone()) {
            keys.intern(key);
        }
        let mut strings = Interner::default();
        for string in spilled.strings.into_strings()?.iter().flatten() {
            strings.intern(string);
        }
        let points = Points {
            series: (0..).zip(spilled.ends.iter().map(|&end| end as usize)).collect(),
            times: spilled.times.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it)).collect(),
            words: spilled.words.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)).collect(),
            strings,
        };
        Ok(SortedBatch::of(keys, points))
    }
}
