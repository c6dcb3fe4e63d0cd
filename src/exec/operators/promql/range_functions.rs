//! The arithmetic of each range function, on series that share their windows.

use std::ops::Range;

use super::accumulators::{CompensatedMean, CompensatedSum, Extreme, ValueCount, Variance};
use super::formulas::{differs, instant_change, quantile, quantile_of, seconds, seconds_between, smooth};
use super::windows::{StepWindows, slide};
use crate::frame::accumulator::Accumulator;
use crate::frame::float_order;
use crate::plan::RangeFunction;

/// Appends to `out`, for each of `series` in turn, the value of `function` in each window.
pub(crate) fn compute(function: RangeFunction, windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    use RangeFunction::*;
    match function {
        Latest | Last => each(windows, series, out, |values, rows| values[rows.end - 1]),
        First => each(windows, series, out, |values, rows| values[rows.start]),
        TimeOfLatest | TimeOfLast => each(windows, series, out, |_, rows| seconds(windows.times[rows.end - 1])),
        TimeOfFirst => each(windows, series, out, |_, rows| seconds(windows.times[rows.start])),
        TimeOfMin => time_of_extreme::<false>(windows, series, out),
        TimeOfMax => time_of_extreme::<true>(windows, series, out),
        Count => each(windows, series, out, |_, rows| rows.len() as f64),
        Present => accumulate::<ValueCount<false>>(windows, series, out),
        Sum => accumulate::<CompensatedSum>(windows, series, out),
        Avg => accumulate::<CompensatedMean>(windows, series, out),
        Min => accumulate::<Extreme<false>>(windows, series, out),
        Max => accumulate::<Extreme<true>>(windows, series, out),
        Stdvar => accumulate::<Variance<false>>(windows, series, out),
        Stddev => accumulate::<Variance<true>>(windows, series, out),
        Quantile => quantiles(windows, series, out),
        Mad => each(windows, series, out, |values, rows| median_deviation(&values[rows])),
        Changes => count_pairs(windows, series, out, differs),
        Resets => count_pairs(windows, series, out, |before, value| value < before),
        Irate => instant::<true>(windows, series, out),
        Idelta => instant::<false>(windows, series, out),
        Rate => extrapolate(windows, series, out, true, seconds(windows.range)),
        Increase => extrapolate(windows, series, out, true, 1.0),
        Delta => extrapolate(windows, series, out, false, 1.0),
        Deriv | PredictLinear => regress(windows, series, out),
        DoubleExponentialSmoothing => smoothed(windows, series, out),
    }
}

#[inline]
fn each(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>, value: impl Fn(&[f64], Range<usize>) -> f64) {
    series.iter().for_each(|values| out.extend(windows.rows.iter().map(|rows| value(values, rows.clone()))));
}

fn accumulate<A: Accumulator<Value = f64>>(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    series
        .iter()
        .for_each(|values| slide(&windows.rows, |at| A::of(values[at]), A::merge, |state| out.push(A::finish(state))));
}

fn time_of_extreme<const GREATEST: bool>(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    for values in series {
        let better = |a: usize, b: usize| if Extreme::<GREATEST>::later_wins(values[a], values[b]) { b } else { a };
        slide(&windows.rows, |at| at, better, |at| out.push(seconds(windows.times[at])));
    }
}

/// Counts the neighbours in each window for which `counts` is true.
#[inline]
fn count_pairs(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>, counts: impl Fn(f64, f64) -> bool) {
    let mut totals = Vec::new();
    for values in series {
        let mut total = 0u32;
        totals.clear();
        totals.push(0);
        totals.extend(values.windows(2).map(|pair| {
            total += u32::from(counts(pair[0], pair[1]));
            total
        }));
        out.extend(windows.rows.iter().map(|rows| f64::from(totals[rows.end - 1] - totals[rows.start])));
    }
}

fn instant<const RATE: bool>(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    each(windows, series, out, |values, rows| instant_change(&windows.times[rows.clone()], &values[rows], RATE));
}

/// How far a window's samples are extended, in seconds.
struct Extrapolation {
    sampled: f64,
    to_start: f64,
    to_end: f64,
    /// What the change is multiplied by, unless a counter would have started from zero in the meantime.
    factor: f64,
}

/// The change in each window, extended towards its edges and divided by `per`. A `counter` that falls has restarted.
fn extrapolate(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>, counter: bool, per: f64) {
    let extent = |(&step, rows): (&i64, &Range<usize>)| {
        let (first, last) = (windows.times[rows.start], windows.times[rows.end - 1]);
        let sampled = seconds_between(first, last);
        let interval = sampled / (rows.len() - 1) as f64;
        let reach = |gap: f64| if gap >= interval * 1.1 { interval / 2.0 } else { gap };
        let (to_start, to_end) =
            (reach(seconds_between(step.saturating_sub(windows.range), first)), reach(seconds_between(last, step)));
        Extrapolation { sampled, to_start, to_end, factor: (sampled + to_start + to_end) / sampled / per }
    };
    let extents: Vec<Extrapolation> = windows.steps.iter().zip(&windows.rows).map(extent).collect();
    let mut lost = vec![0.0; extents.len()];
    for values in series {
        let restarts = counter
            && values.iter().zip(values.iter().skip(1)).fold(false, |any, (before, value)| any | (value < before));
        if restarts {
            lost_in_restarts(&windows.rows, values, &mut lost);
        }
        out.extend(windows.rows.iter().zip(&extents).zip(&lost).map(|((rows, extent), lost)| {
            let first = values[rows.start];
            let change = values[rows.end - 1] - first + lost;
            let nears_zero =
                counter && extent.sampled * first < extent.to_start * change && change > 0.0 && first >= 0.0;
            if nears_zero {
                change * ((extent.sampled + extent.sampled * (first / change) + extent.to_end) / extent.sampled / per)
            } else {
                change * extent.factor
            }
        }));
        if restarts {
            lost.fill(0.0);
        }
    }
}

/// For each window that has any, adds up the values from which a counter fell.
fn lost_in_restarts(windows: &[Range<usize>], values: &[f64], lost: &mut [f64]) {
    let peaks: Vec<usize> = (0..values.len() - 1).filter(|&at| values[at + 1] < values[at]).collect();
    let (mut first, mut end) = (0, 0);
    let within = |(window, rows): (usize, &Range<usize>)| {
        first += peaks[first..].iter().take_while(|&&peak| peak < rows.start).count();
        end += peaks[end..].iter().take_while(|&&peak| peak + 1 < rows.end).count();
        (first < end).then_some((window, first..end))
    };
    let (affected, ranges): (Vec<_>, Vec<_>) = windows.iter().enumerate().filter_map(within).unzip();
    let mut affected = affected.into_iter();
    slide(
        &ranges,
        |at| values[peaks[at]],
        |a, b| a + b,
        |sum| affected.next().into_iter().for_each(|window| lost[window] = sum),
    );
}

/// The sums of a least-squares line. `x` is in seconds from the first sample, at `origin`.
#[derive(Clone, Copy)]
struct LeastSquares {
    count: f64,
    origin: i64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

impl LeastSquares {
    fn merge(a: LeastSquares, b: LeastSquares) -> LeastSquares {
        let (count, dx, dy) = (a.count + b.count, seconds_between(a.origin, b.origin) + b.x - a.x, b.y - a.y);
        let share = b.count / count;
        let (xx, xy) = (a.xx + b.xx + dx * dx * (a.count * share), a.xy + b.xy + dx * dy * (a.count * share));
        LeastSquares { count, origin: a.origin, x: a.x + dx * share, y: a.y + dy * share, xx, xy }
    }
}

/// The slope, or given the seconds to look ahead, the prediction.
fn regress(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    for values in series {
        let point =
            |at: usize| LeastSquares { count: 1.0, origin: windows.times[at], x: 0.0, y: values[at], xx: 0.0, xy: 0.0 };
        let first = out.len();
        slide(&windows.rows, point, LeastSquares::merge, |line| {
            let (window, slope) = (out.len() - first, if line.y.is_finite() { line.xy / line.xx } else { f64::NAN });
            let level = line.y + slope * (seconds_between(line.origin, windows.steps[window]) - line.x);
            out.push(windows.parameters.first().map_or(slope, |ahead| slope * ahead[window] + level));
        });
    }
}

fn smoothed(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    let factors = || windows.parameters[0].iter().zip(&windows.parameters[1]);
    for values in series {
        out.extend(
            windows
                .rows
                .iter()
                .zip(factors())
                .map(|(rows, (&level, &trend))| smooth(&values[rows.clone()], level, trend)),
        );
    }
}

/// Keeps the window's values sorted as it slides.
fn quantiles(windows: &StepWindows, series: &[&[f64]], out: &mut Vec<f64>) {
    let mut sorted: Vec<(u64, f64)> = Vec::new();
    for values in series {
        let (keyed, mut held) = (|at: usize| (float_order(values[at]), values[at]), 0..0);
        for (rows, &q) in windows.rows.iter().zip(&windows.parameters[0]) {
            if rows.start - held.start + (rows.end - held.end) >= rows.len() {
                sorted.clear();
                sorted.extend(rows.clone().map(keyed));
                sorted.sort_unstable_by_key(|entry| entry.0);
            } else {
                let place = |sorted: &[(u64, f64)], at| sorted.partition_point(|entry| entry.0 < keyed(at).0);
                (held.start..rows.start).for_each(|at| _ = sorted.remove(place(&sorted, at)));
                (held.end..rows.end).for_each(|at| sorted.insert(place(&sorted, at), keyed(at)));
            }
            held = rows.clone();
            out.push(quantile(q, sorted.len(), |low, high| [sorted[low].1, sorted[high].1]));
        }
    }
}

fn median_deviation(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    let median = if values.iter().any(|value| value.is_nan()) { f64::NAN } else { quantile_of(0.5, &mut values) };
    values.iter_mut().for_each(|value| *value = (*value - median).abs());
    quantile_of(0.5, &mut values)
}
