//! The summary of a fragment of numbers, which answers the common aggregates without its chunks.
//!
//! Invariant: a summary gives what the aggregate gives on the fragment's points, up to the rounding of float sums.

use prost::Message;

use super::block::Timeline;
use super::encoding::{damaged, differences, sums};
use super::pack::SeriesSlice;
use crate::diagnostic::Result;
use crate::frame::accumulator::{Accumulator, FloatSum, IntegerSum};
use crate::frame::{Data, NO_ROW, Type, extremes};
use crate::plan::Reducer;
use crate::points::{NULL_WORD, value_array};

/// A time and its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sample {
    pub time: i64,
    pub word: u64,
}

/// The four samples are those that the selectors pick. If all values are null, each is the first point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    pub nulls: u32,
    /// In the fragment's own type, so that of integers wraps.
    sum: u64,
    pub first: Sample,
    pub last: Sample,
    min: Sample,
    max: Sample,
}

/// One row that stands for all the points of a fragment, as [`crate::provider::Demand`] allows.
#[derive(Clone, Copy)]
pub(crate) struct SummaryRow {
    pub sample: Sample,
    pub weight: u32,
}

impl Summary {
    /// The summary of some points, if they are numbers.
    pub(crate) fn of(&SeriesSlice { ty, times, words, .. }: &SeriesSlice) -> Option<Summary> {
        let array = ty.is_numeric().then(|| value_array(ty, words.to_vec(), |_| unreachable!("these are numbers")))?;
        let mut present = (0..words.len()).filter(|&row| array.is_valid(row));
        let first = present.next().unwrap_or(0);
        let last = present.next_back().unwrap_or(first);
        let all = 0..words.len();
        let extreme = |highest| {
            let all = std::slice::from_ref(&all);
            let rows = match array.data() {
                Data::Float(values) => extremes(values, array.nulls(), all, highest),
                Data::Int(values) => extremes(values, None, all, highest),
                _ => extremes(words, None, all, highest),
            };
            if rows[0] == NO_ROW { first } else { rows[0] as usize }
        };
        let sum = match array.data() {
            Data::Float(values) => FloatSum::update(FloatSum::EMPTY, &array.zeroed(values)).to_bits(),
            _ => IntegerSum::update(IntegerSum::EMPTY, words),
        };
        let sample = |row: usize| Sample { time: times[row], word: words[row] };
        Some(Summary {
            nulls: array.nulls().map_or(0, |nulls| nulls.null_count() as u32),
            sum,
            first: sample(first),
            last: sample(last),
            min: sample(extreme(false)),
            max: sample(extreme(true)),
        })
    }

    /// The row that stands for the fragment's points in `reducer`, if there is one.
    pub(crate) fn row_for(&self, reducer: &Reducer, ty: Type, timeline: &Timeline) -> Option<SummaryRow> {
        let values = timeline.length - self.nulls;
        let total = Sample { time: timeline.extent.start, word: if values == 0 { NULL_WORD } else { self.sum } };
        let sample = match reducer {
            Reducer::First => self.first,
            Reducer::Last => self.last,
            Reducer::Min => self.min,
            Reducer::Max => self.max,
            Reducer::Sum => total,
            // A mean of integers does not wrap.
            Reducer::Mean if !self.may_have_wrapped(ty, values) => total,
            Reducer::Mean | Reducer::Count | Reducer::Custom(_) => return None,
        };
        Some(SummaryRow { sample, weight: values })
    }

    fn may_have_wrapped(&self, ty: Type, values: u32) -> bool {
        let overflows = |word: u64| (word as i64).checked_mul(values.into()).is_none();
        match ty {
            Type::Int => overflows(self.min.word) || overflows(self.max.word),
            Type::UInt => self.max.word.checked_mul(values.into()).is_none(),
            _ => false,
        }
    }
}

/// The summaries of a block, in the order of their fragments.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredSummaries {
    /// For each: the difference from the previous one's position in the directory.
    #[prost(sint64, repeated, tag = 1)]
    entries: Vec<i64>,
    #[prost(uint32, repeated, tag = 2)]
    nulls: Vec<u32>,
    #[prost(fixed64, repeated, tag = 3)]
    sums: Vec<u64>,
    /// Two for each: where its lowest and its highest value are, as [`AT_FIRST`], [`AT_LAST`] or [`BETWEEN`].
    #[prost(uint32, repeated, tag = 4)]
    extremes: Vec<u32>,
    /// The samples of each: the first, the last, and the extremes that lie between. The time of the last counts back from
    /// the fragment's last time, and the others count from its first, all in steps of `time_unit`.
    #[prost(uint64, repeated, tag = 5)]
    offsets: Vec<u64>,
    #[prost(fixed64, repeated, tag = 6)]
    words: Vec<u64>,
    #[prost(uint64, tag = 7)]
    time_unit: u64,
}

const AT_FIRST: u32 = 0;
const AT_LAST: u32 = 1;
const BETWEEN: u32 = 2;

impl StoredSummaries {
    /// Each of `summaries` comes with its fragment's position in `fragments`. Those ascend.
    pub(crate) fn new(summaries: &[(u32, Summary)], fragments: &[SeriesSlice]) -> StoredSummaries {
        let entries = differences(summaries.iter().map(|(entry, _)| i64::from(*entry)));
        let mut stored = StoredSummaries { entries, ..StoredSummaries::default() };
        for &(entry, Summary { nulls, sum, first, last, min, max }) in summaries {
            let times = fragments[entry as usize].times;
            stored.nulls.push(nulls);
            stored.sums.push(sum);
            stored.push_sample(first, times[0]);
            stored.push_sample(last, times[times.len() - 1]);
            for extreme in [min, max] {
                if extreme == first {
                    stored.extremes.push(AT_FIRST);
                } else if extreme == last {
                    stored.extremes.push(AT_LAST);
                } else {
                    stored.extremes.push(BETWEEN);
                    stored.push_sample(extreme, times[0]);
                }
            }
        }
        let unit = stored.offsets.iter().copied().fold(0, greatest_common_divisor).max(1);
        stored.offsets.iter_mut().for_each(|offset| *offset /= unit);
        StoredSummaries { time_unit: unit, ..stored }
    }

    fn push_sample(&mut self, sample: Sample, origin: i64) {
        self.offsets.push(sample.time.abs_diff(origin));
        self.words.push(sample.word);
    }

    /// Undoes [`StoredSummaries::new`]. `timeline_of` gives the timeline of the fragment at a position.
    pub(crate) fn decode(&self, timeline_of: impl Fn(usize) -> Timeline) -> Result<Vec<(u32, Summary)>> {
        let mut samples = self.offsets.iter().map(|offset| offset.wrapping_mul(self.time_unit)).zip(&self.words);
        let mut extremes = self.extremes.iter();
        let summary = |((entry, &nulls), &sum): ((i64, &u32), &u64)| {
            let extent = timeline_of(entry as usize).extent;
            let forwards =
                |(offset, &word): (u64, &u64)| Sample { time: extent.start.wrapping_add_unsigned(offset), word };
            let first = samples.next().map(forwards)?;
            let (offset, &word) = samples.next()?;
            let last = Sample { time: (extent.stop - 1).wrapping_sub_unsigned(offset), word };
            let mut extreme = || match *extremes.next()? {
                AT_FIRST => Some(first),
                AT_LAST => Some(last),
                _ => samples.next().map(forwards),
            };
            let min = extreme()?;
            let max = extreme()?;
            Some((entry as u32, Summary { nulls, sum, first, last, min, max }))
        };
        let summaries: Option<_> = sums(&self.entries).zip(&self.nulls).zip(&self.sums).map(summary).collect();
        summaries.ok_or_else(|| damaged("a block's summaries are incomplete"))
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
