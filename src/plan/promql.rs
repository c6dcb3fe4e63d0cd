//! PromQL's range functions and aggregations, as data that rules and providers can read.
//!
//! Invariant: both give one table for each series, keyed by its labels and ascending by `_time`, with a float `_value`
//! and no nulls. A missing, a null and an empty label are the same to them.

use std::sync::Arc;

use crate::expr::Expr;
use crate::frame::{FIELD, MEASUREMENT, Names, START, STOP};
use crate::time::{Interval, MILLISECOND};

/// A time or a duration in seconds, to the millisecond.
pub(crate) fn seconds(nanos: i64) -> f64 {
    (nanos / MILLISECOND) as f64 / 1e3
}

/// The times at which a query is evaluated: `start`, and every `step` nanoseconds after it up to and including `end`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepTimes {
    pub start: i64,
    pub end: i64,
    /// Greater than zero.
    pub step: i64,
}

impl StepTimes {
    /// How many steps there are.
    pub(crate) fn count(self) -> usize {
        self.count_within(u64::MAX)
    }

    /// The most steps that lie in a stretch of this length.
    pub(crate) fn count_within(self, length: u64) -> usize {
        (length.min(self.end.abs_diff(self.start)) / self.step as u64).saturating_add(1) as usize
    }

    /// The first step that is not before `time`, if there is one.
    pub(crate) fn first_from(self, time: i64) -> Option<i64> {
        let ahead = time.max(self.start).abs_diff(self.start).checked_next_multiple_of(self.step as u64)?;
        self.start.checked_add_unsigned(ahead).filter(|step| *step <= self.end)
    }
}

/// A float that may differ from step to step: an expression on a row that has only `_time`.
pub(crate) type StepParameter = Arc<Expr>;

/// For each series and step `t`, a function of the samples in `(t - range, t]`. The input must ascend by `_time`.
#[derive(Clone)]
pub(crate) struct OverTime {
    pub function: RangeFunction,
    pub steps: StepTimes,
    /// In nanoseconds, and greater than zero.
    pub range: i64,
    /// The function's other arguments, in the order that PromQL has them.
    pub parameters: Vec<StepParameter>,
    /// Whether it passes on the weights of rows that a provider has computed, for the aggregation after it.
    pub keeps_weights: bool,
}

impl OverTime {
    /// The times from the start of its first window to the end of its steps.
    pub(crate) fn covered_times(&self) -> Option<Interval> {
        Some(Interval { start: self.steps.start.checked_sub(self.range - 1)?, stop: self.steps.end.checked_add(1)? })
    }

    /// The key columns that it drops. Series that differ only in them merge, unless they have a value at one step.
    pub(crate) fn dropped_keys(&self) -> &'static [&'static str] {
        match self.function {
            RangeFunction::Latest | RangeFunction::First | RangeFunction::Last => &[START, STOP, MEASUREMENT],
            _ => &[START, STOP, MEASUREMENT, FIELD],
        }
    }
}

/// What [`OverTime`] computes. A null marks a series as stale: it hides the samples before it from `Latest` and
/// `TimeOfLatest`, and the others skip it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RangeFunction {
    /// An instant selector, whose range is the lookback.
    Latest,
    /// `timestamp` of an instant selector.
    TimeOfLatest,
    First,
    Last,
    TimeOfFirst,
    TimeOfLast,
    TimeOfMin,
    TimeOfMax,
    Count,
    Present,
    Sum,
    Avg,
    Min,
    Max,
    Stdvar,
    Stddev,
    /// Takes the quantile.
    Quantile,
    Mad,
    Changes,
    Resets,
    Irate,
    Idelta,
    Rate,
    Increase,
    Delta,
    Deriv,
    /// Takes the seconds to look ahead.
    PredictLinear,
    /// Takes the smoothing factor and the trend factor.
    DoubleExponentialSmoothing,
}

impl RangeFunction {
    /// Whether a staleness marker hides the samples before it.
    pub(crate) fn sees_staleness(self) -> bool {
        matches!(self, RangeFunction::Latest | RangeFunction::TimeOfLatest)
    }

    /// Its name in PromQL, if it has one.
    pub(crate) fn name(self) -> &'static str {
        match self {
            RangeFunction::Latest => "latest",
            RangeFunction::TimeOfLatest => "timestamp",
            RangeFunction::First => "first_over_time",
            RangeFunction::Last => "last_over_time",
            RangeFunction::TimeOfFirst => "ts_of_first_over_time",
            RangeFunction::TimeOfLast => "ts_of_last_over_time",
            RangeFunction::TimeOfMin => "ts_of_min_over_time",
            RangeFunction::TimeOfMax => "ts_of_max_over_time",
            RangeFunction::Count => "count_over_time",
            RangeFunction::Present => "present_over_time",
            RangeFunction::Sum => "sum_over_time",
            RangeFunction::Avg => "avg_over_time",
            RangeFunction::Min => "min_over_time",
            RangeFunction::Max => "max_over_time",
            RangeFunction::Stdvar => "stdvar_over_time",
            RangeFunction::Stddev => "stddev_over_time",
            RangeFunction::Quantile => "quantile_over_time",
            RangeFunction::Mad => "mad_over_time",
            RangeFunction::Changes => "changes",
            RangeFunction::Resets => "resets",
            RangeFunction::Irate => "irate",
            RangeFunction::Idelta => "idelta",
            RangeFunction::Rate => "rate",
            RangeFunction::Increase => "increase",
            RangeFunction::Delta => "delta",
            RangeFunction::Deriv => "deriv",
            RangeFunction::PredictLinear => "predict_linear",
            RangeFunction::DoubleExponentialSmoothing => "double_exponential_smoothing",
        }
    }
}

/// For each group of series and each step, a function of their values. Every column but `_time` and `_value` is a label.
#[derive(Clone)]
pub(crate) struct AcrossSeries {
    pub function: GroupFunction,
    /// The labels in which the series of a group agree.
    pub labels: Names,
}

/// What [`AcrossSeries`] computes.
#[derive(Clone)]
pub(crate) enum GroupFunction {
    Sum,
    Avg,
    Count,
    Group,
    Min,
    Max,
    Stdvar,
    Stddev,
    Quantile(StepParameter),
    /// Keeps this many of the series, with all their labels. So do the next two. Ties go to the first in key order.
    TopK(StepParameter),
    BottomK(StepParameter),
    LimitK(StepParameter),
}

impl GroupFunction {
    /// Its name in PromQL.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            GroupFunction::Sum => "sum",
            GroupFunction::Avg => "avg",
            GroupFunction::Count => "count",
            GroupFunction::Group => "group",
            GroupFunction::Min => "min",
            GroupFunction::Max => "max",
            GroupFunction::Stdvar => "stdvar",
            GroupFunction::Stddev => "stddev",
            GroupFunction::Quantile(_) => "quantile",
            GroupFunction::TopK(_) => "topk",
            GroupFunction::BottomK(_) => "bottomk",
            GroupFunction::LimitK(_) => "limitk",
        }
    }

    /// Its other argument, if it takes one.
    pub(crate) fn parameters(&self) -> &[StepParameter] {
        match self {
            GroupFunction::Quantile(parameter)
            | GroupFunction::TopK(parameter)
            | GroupFunction::BottomK(parameter)
            | GroupFunction::LimitK(parameter) => std::slice::from_ref(parameter),
            _ => &[],
        }
    }
}
