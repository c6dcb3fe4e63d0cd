//! Finds each step's window of samples, and merges states over windows that slide.

use std::ops::Range;

use crate::plan::{OverTime, RangeFunction};

/// What a window must hold to give a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Requirement {
    OneSample,
    /// Its newest row is not a staleness marker.
    NotStale,
    TwoSamples,
    TwoTimes,
    /// Its last two samples have different times.
    LastTwoTimes,
}

impl Requirement {
    /// What `function` needs.
    pub(crate) fn of(function: RangeFunction) -> Requirement {
        use RangeFunction::*;
        match function {
            _ if function.sees_staleness() => Requirement::NotStale,
            Deriv | PredictLinear | DoubleExponentialSmoothing => Requirement::TwoSamples,
            Rate | Increase | Delta => Requirement::TwoTimes,
            Irate | Idelta => Requirement::LastTwoTimes,
            _ => Requirement::OneSample,
        }
    }
}

/// The windows that give a value, for series that have the same times.
#[derive(Default)]
pub(crate) struct StepWindows<'a> {
    pub times: &'a [i64],
    /// The length of a window.
    pub range: i64,
    /// For each window, its step.
    pub steps: Vec<i64>,
    /// For each window, its samples.
    pub rows: Vec<Range<usize>>,
    /// For each parameter, its value in each window.
    pub parameters: Vec<Vec<f64>>,
}

impl<'a> StepWindows<'a> {
    /// Finds the windows of the ascending `times`. `has_value` tells a row with a sample from a staleness marker.
    pub(crate) fn locate(&mut self, spec: &OverTime, times: &'a [i64], has_value: impl Fn(usize) -> bool) {
        let (steps, requirement) = (spec.steps, Requirement::of(spec.function));
        let gives_value = |rows: Range<usize>| match requirement {
            Requirement::OneSample => true,
            Requirement::NotStale => has_value(rows.end - 1),
            Requirement::TwoSamples => rows.len() > 1,
            Requirement::TwoTimes => times[rows.start] < times[rows.end - 1],
            Requirement::LastTwoTimes => rows.len() > 1 && times[rows.end - 2] < times[rows.end - 1],
        };
        self.times = times;
        self.range = spec.range;
        self.steps.clear();
        self.rows.clear();
        let (mut first, mut end) = (0, 0);
        let mut next = times.first().and_then(|&time| steps.first_from(time));
        while let Some(step) = next.filter(|step| *step <= steps.end) {
            let edge = step.saturating_sub(self.range);
            end += times[end..].iter().take_while(|&&time| time <= step).count();
            first += times[first..end].iter().take_while(|&&time| time <= edge).count();
            if first == end {
                next = times.get(end).and_then(|&time| steps.first_from(time));
                continue;
            }
            if gives_value(first..end) {
                self.steps.push(step);
                self.rows.push(first..end);
            }
            next = step.checked_add(steps.step);
        }
    }

    /// The step at which to go on once more samples have come after `times`, unless they can affect none.
    /// It is one at which [`slide`] starts afresh, so that sums are added in the same order however a series is cut.
    pub(crate) fn first_unfinished(
        spec: &OverTime,
        times: &'a [i64],
        has_value: impl Fn(usize) -> bool,
    ) -> Option<i64> {
        let first_open = spec.steps.first_from(*times.last()?)?;
        let mut windows = StepWindows::default();
        windows.locate(spec, times, has_value);
        let (mut fresh_step, mut fresh_end) = (first_open, 0);
        for (&step, rows) in windows.steps.iter().zip(&windows.rows).take_while(|(step, _)| **step < first_open) {
            if rows.start >= fresh_end {
                fresh_step = step;
                fresh_end = rows.end;
            }
        }
        let open_start = times.partition_point(|&time| time <= first_open.saturating_sub(spec.range));
        Some(if open_start >= fresh_end { first_open } else { fresh_step })
    }
}

/// Merges the items of each non-empty window, in time linear in the items plus the windows, whose ends must ascend.
///
/// A window is the tail of an older stretch, for which every suffix has been merged, and the head of a newer one.
/// A window that starts after the older stretch starts afresh, and becomes that stretch.
#[inline]
pub(crate) fn slide<S: Copy>(
    windows: &[Range<usize>],
    item: impl Fn(usize) -> S,
    merge: impl Fn(S, S) -> S,
    mut emit: impl FnMut(S),
) {
    let (mut suffixes, mut head, mut middle, mut end) = (Vec::new(), None, 0, 0);
    for window in windows {
        if window.start >= middle {
            head = None;
            middle = window.end;
            end = window.end;
            let mut suffix = item(end - 1);
            suffixes.clear();
            suffixes.push(suffix);
            suffixes.extend((window.start..end - 1).rev().map(|at| {
                suffix = merge(item(at), suffix);
                suffix
            }));
        } else if end < window.end {
            let first = head.map_or(item(end), |head| merge(head, item(end)));
            head = Some((end + 1..window.end).fold(first, |head, at| merge(head, item(at))));
            end = window.end;
        }
        let tail = suffixes[middle - 1 - window.start];
        emit(head.map_or(tail, |head| merge(tail, head)));
    }
}
