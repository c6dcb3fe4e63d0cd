//! Arithmetic that the kernels share with the package `internal/promql`.

use crate::frame::float_order;
pub(crate) use crate::plan::seconds;
use crate::time::SECOND;

/// The seconds from one time to another.
pub(crate) fn seconds_between(earlier: i64, later: i64) -> f64 {
    later.wrapping_sub(earlier) as f64 / SECOND as f64
}

/// Whether a value has changed. Two NaNs do not differ.
pub(crate) fn differs(before: f64, value: f64) -> bool {
    before != value && !(before.is_nan() && value.is_nan())
}

/// The change between the last two samples, or as a `rate`, a counter's rise for each second.
#[inline]
pub(crate) fn instant_change(times: &[i64], values: &[f64], rate: bool) -> f64 {
    let last = values.len() - 1;
    match values[last] - values[last - 1] {
        change if !rate => change,
        change => {
            (if values[last] < values[last - 1] { values[last] } else { change })
                / seconds_between(times[last - 1], times[last])
        }
    }
}

/// The state of Holt's linear smoothing.
#[derive(Clone, Copy)]
pub(crate) struct Smoothing {
    pub level: f64,
    slope: f64,
}

impl Smoothing {
    /// The state after the `first` value. The `second` gives the slope, and is still to be added.
    pub(crate) fn starting(first: f64, second: f64) -> Smoothing {
        Smoothing { level: first, slope: second - first }
    }

    /// Takes in the next value.
    #[inline]
    pub(crate) fn add(&mut self, value: f64, smoothing: f64, trend: f64) {
        let level = smoothing * value + (1.0 - smoothing) * (self.level + self.slope);
        self.slope = trend * (level - self.level) + (1.0 - trend) * self.slope;
        self.level = level;
    }
}

/// Holt's linear smoothing of two or more values.
pub(crate) fn smooth(values: &[f64], smoothing: f64, trend: f64) -> f64 {
    let mut state = Smoothing::starting(values[0], values[1]);
    values[1..].iter().for_each(|&value| state.add(value, smoothing, trend));
    state.level
}

/// The quantile `q` of `count` values, given the value of each rank and of the next.
pub(crate) fn quantile(q: f64, count: usize, ranked: impl FnOnce(usize, usize) -> [f64; 2]) -> f64 {
    out_of_range(q).unwrap_or_else(|| {
        let position = q * (count - 1) as f64;
        let (below, weight) = (position as usize, position - (position as usize) as f64);
        let [low, high] = ranked(below, (below + 1).min(count - 1));
        low * (1.0 - weight) + high * weight
    })
}

/// What any quantile is when `q` is not between 0 and 1.
pub(crate) fn out_of_range(q: f64) -> Option<f64> {
    (!(0.0..=1.0).contains(&q)).then_some(q * f64::INFINITY)
}

/// [`quantile`] of values in any order, with NaN as the lowest.
pub(crate) fn quantile_of(q: f64, values: &mut [f64]) -> f64 {
    quantile(q, values.len(), |below, _| {
        let (_, &mut low, higher) = values.select_nth_unstable_by_key(below, |&value| float_order(value));
        [low, higher.iter().copied().min_by_key(|&value| float_order(value)).unwrap_or(low)]
    })
}

/// The number of observations up to a bound.
#[derive(Clone, Copy, Default)]
pub(crate) struct HistogramBucket {
    pub bound: f64,
    pub count: f64,
}

/// A quantile between 0 and 1 of buckets whose bounds and counts ascend.
pub(crate) fn interpolate_buckets(q: f64, buckets: &[HistogramBucket]) -> f64 {
    let [finite @ .., highest, HistogramBucket { bound: f64::INFINITY, count: total }] = buckets else {
        return f64::NAN;
    };
    let rank = q * total;
    let (below, own) = match buckets[..=finite.len()].iter().position(|bucket| bucket.count >= rank) {
        None => return highest.bound,
        Some(0) if buckets[0].bound <= 0.0 => return buckets[0].bound,
        Some(0) => (HistogramBucket::default(), buckets[0]),
        Some(at) => (buckets[at - 1], buckets[at]),
    };
    below.bound + (own.bound - below.bound) * ((rank - below.count) / (own.count - below.count))
}
