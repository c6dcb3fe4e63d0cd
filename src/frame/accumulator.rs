//! Partial aggregation: a small state that stands for many values, and merges with the states of others.
//!
//! Invariant: values may be cut into stretches anywhere. Merging the stretches' states in order gives the state of them
//! all, up to rounding. So the same accumulator serves sliding windows, groups, batches and pieces of a long series.

use std::ops::Range;

/// An aggregate that can be computed in parts. Its functions are inlined into the loops that use them.
pub(crate) trait Accumulator: 'static {
    /// The type of its input and of its result.
    type Value: Copy;
    type State: Copy;

    /// The state of no values.
    const EMPTY: Self::State;

    /// The state of one value.
    fn of(value: Self::Value) -> Self::State;

    /// `state`, after further `values`.
    #[inline(always)]
    fn update(state: Self::State, values: &[Self::Value]) -> Self::State {
        values.iter().fold(state, |state, &value| Self::merge(state, Self::of(value)))
    }

    /// The state of both. The values of `earlier` come before those of `later`.
    fn merge(earlier: Self::State, later: Self::State) -> Self::State;

    /// The result for the values that `state` stands for.
    fn finish(state: Self::State) -> Self::Value;
}

/// The result for each stretch of `values`.
#[inline(always)]
pub(crate) fn accumulate_stretches<A: Accumulator>(values: &[A::Value], stretches: &[Range<usize>]) -> Vec<A::Value> {
    // A plain loop is compiled with the caller's processor features, which a call to `collect` need not be.
    let mut results = Vec::with_capacity(stretches.len());
    for rows in stretches {
        results.push(A::finish(A::update(A::EMPTY, &values[rows.clone()])));
    }
    results
}

/// How many values a vectorised loop takes at once. It is fixed, so that sums are the same on every processor.
pub(crate) const LANES: usize = 8;

/// The sum of `values`, added in [`LANES`].
#[inline(always)]
fn float_sum(values: &[f64]) -> f64 {
    // Short sums go left to right, as a person checking them would.
    if values.len() < 4 * LANES {
        return values.iter().fold(0.0, |sum, value| sum + value);
    }
    let (chunks, rest) = values.as_chunks::<LANES>();
    let lanes = chunks.iter().fold([0.0; LANES], |sums, chunk| std::array::from_fn(|lane| sums[lane] + chunk[lane]));
    lanes.iter().chain(rest).sum()
}

/// Flux's sum of floats, which does not make up for rounding.
pub(crate) struct FloatSum;

impl Accumulator for FloatSum {
    type Value = f64;
    type State = f64;
    const EMPTY: f64 = 0.0;

    fn of(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn update(sum: f64, values: &[f64]) -> f64 {
        sum + float_sum(values)
    }

    fn merge(earlier: f64, later: f64) -> f64 {
        earlier + later
    }

    fn finish(sum: f64) -> f64 {
        sum
    }
}

/// The sum of integers, signed or not, as words. It wraps on overflow.
pub(crate) struct IntegerSum;

impl Accumulator for IntegerSum {
    type Value = u64;
    type State = u64;
    const EMPTY: u64 = 0;

    fn of(value: u64) -> u64 {
        value
    }

    fn merge(earlier: u64, later: u64) -> u64 {
        earlier.wrapping_add(later)
    }

    fn finish(sum: u64) -> u64 {
        sum
    }
}

/// The greatest of some words. Flux's `min` and `max` use it on words that are ordered as their values are.
pub(crate) struct GreatestWord;

impl Accumulator for GreatestWord {
    type Value = u64;
    type State = u64;
    const EMPTY: u64 = 0;

    fn of(word: u64) -> u64 {
        word
    }

    fn merge(earlier: u64, later: u64) -> u64 {
        earlier.max(later)
    }

    fn finish(greatest: u64) -> u64 {
        greatest
    }
}
