//! The summary of a fragment of numbers, which answers the common aggregates without its chunks.
//!
//! Invariant: a summary gives what the aggregate gives on the fragment's points, up to the rounding of float sums.

use prost::Message;

use super::block::Timeline;
use super::encoding::damaged;
use super::pack::SeriesSlice;
use super::packed::{pack_differences, pack_numbers, unpack_differences, unpack_numbers};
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

/// The summaries of a block, in the order of their fragments. Lists of numbers are [packed](super::packed), but for
/// sums and words, which take eight bytes each.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredSummaries {
    /// For each: the difference from the previous one's position in the directory.
    #[prost(bytes, tag = 1)]
    entries: Vec<u8>,
    #[prost(bytes, tag = 2)]
    nulls: Vec<u8>,
    #[prost(bytes, tag = 3)]
    sums: Vec<u8>,
    /// Two for each: where its lowest and its highest value are, as [`AT_FIRST`], [`AT_LAST`] or [`BETWEEN`].
    #[prost(bytes, tag = 4)]
    extremes: Vec<u8>,
    /// The samples of each: the first, the last, and the extremes that lie between. The time of the last counts back from
    /// the fragment's last time, and the others count from its first, all in steps of `time_unit`.
    #[prost(bytes, tag = 5)]
    offsets: Vec<u8>,
    #[prost(bytes, tag = 6)]
    words: Vec<u8>,
    #[prost(uint64, tag = 7)]
    time_unit: u64,
}

const AT_FIRST: u64 = 0;
const AT_LAST: u64 = 1;
const BETWEEN: u64 = 2;

impl StoredSummaries {
    /// Each of `summaries` comes with its fragment's position in `fragments`. Those ascend.
    pub(crate) fn new(summaries: &[(u32, Summary)], fragments: &[SeriesSlice]) -> StoredSummaries {
        let (mut extremes, mut offsets, mut words) = (Vec::new(), Vec::new(), Vec::new());
        let mut push_sample = |sample: Sample, origin: i64| {
            offsets.push(sample.time.abs_diff(origin));
            words.extend(sample.word.to_le_bytes());
        };
        for &(entry, Summary { first, last, min, max, .. }) in summaries {
            let times = fragments[entry as usize].times;
            push_sample(first, times[0]);
            push_sample(last, times[times.len() - 1]);
            for extreme in [min, max] {
                if extreme == first {
                    extremes.push(AT_FIRST);
                } else if extreme == last {
                    extremes.push(AT_LAST);
                } else {
                    extremes.push(BETWEEN);
                    push_sample(extreme, times[0]);
                }
            }
        }
        let time_unit = offsets.iter().copied().fold(0, greatest_common_divisor).max(1);
        StoredSummaries {
            entries: pack_differences(summaries.iter().map(|(entry, _)| i64::from(*entry))),
            nulls: pack_numbers(summaries.iter().map(|(_, summary)| summary.nulls.into())),
            sums: summaries.iter().flat_map(|(_, summary)| summary.sum.to_le_bytes()).collect(),
            extremes: pack_numbers(extremes),
            offsets: pack_numbers(offsets.iter().map(|offset| offset / time_unit)),
            words,
            time_unit,
        }
    }

    /// Undoes [`StoredSummaries::new`]. `timeline_of` gives the timeline of the fragment at a position.
    pub(crate) fn decode(&self, timeline_of: impl Fn(usize) -> Timeline) -> Result<Vec<(u32, Summary)>> {
        let offsets = unpack_numbers(&self.offsets).map(|offset| offset.wrapping_mul(self.time_unit));
        let (mut samples, mut extremes) = (offsets.zip(words_of(&self.words)), unpack_numbers(&self.extremes));
        let mut summary = |entry: usize, nulls: u32, sum: u64| {
            let extent = timeline_of(entry).extent;
            let forwards = |(offset, word)| Sample { time: extent.start.wrapping_add_unsigned(offset), word };
            let first = samples.next().map(forwards)?;
            let (offset, word) = samples.next()?;
            let last = Sample { time: (extent.stop - 1).wrapping_sub_unsigned(offset), word };
            let mut extreme = || match extremes.next()? {
                AT_FIRST => Some(first),
                AT_LAST => Some(last),
                _ => samples.next().map(forwards),
            };
            let min = extreme()?;
            let max = extreme()?;
            Some(Summary { nulls, sum, first, last, min, max })
        };
        let totals = unpack_differences(&self.entries).zip(unpack_numbers(&self.nulls)).zip(words_of(&self.sums));
        let mut summaries = Vec::with_capacity(totals.len());
        for ((entry, nulls), sum) in totals {
            let summary = summary(entry as usize, nulls as u32, sum);
            summaries.push((entry as u32, summary.ok_or_else(|| damaged("a block's summaries are incomplete"))?));
        }
        Ok(summaries)
    }
}

fn words_of(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
