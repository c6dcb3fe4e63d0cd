//! The helpers that become plan operators: instant selectors, range functions and aggregations.

use super::{declare, grouping, step_parameter, step_times};
use crate::diagnostic::{Result, bail};
use crate::eval::{Builtin, Call};
use crate::frame::TIME;
use crate::plan::{AcrossSeries, GroupFunction, Node, Op, OverTime, RangeFunction, Sort};
use crate::time::Duration;
use crate::value::Value;

/// Each helper's name, its function, and the names of its parameters.
const RANGE_HELPERS: &[(&str, RangeFunction, &[&str])] = &[
    ("latest", RangeFunction::Latest, &[]),
    ("timeOfLatest", RangeFunction::TimeOfLatest, &[]),
    ("firstOverTime", RangeFunction::First, &[]),
    ("lastOverTime", RangeFunction::Last, &[]),
    ("timeOfFirst", RangeFunction::TimeOfFirst, &[]),
    ("timeOfLast", RangeFunction::TimeOfLast, &[]),
    ("timeOfMin", RangeFunction::TimeOfMin, &[]),
    ("timeOfMax", RangeFunction::TimeOfMax, &[]),
    ("countOverTime", RangeFunction::Count, &[]),
    ("presentOverTime", RangeFunction::Present, &[]),
    ("sumOverTime", RangeFunction::Sum, &[]),
    ("avgOverTime", RangeFunction::Avg, &[]),
    ("minOverTime", RangeFunction::Min, &[]),
    ("maxOverTime", RangeFunction::Max, &[]),
    ("stdvarOverTime", RangeFunction::Stdvar, &[]),
    ("stddevOverTime", RangeFunction::Stddev, &[]),
    ("quantileOverTime", RangeFunction::Quantile, &["q"]),
    ("madOverTime", RangeFunction::Mad, &[]),
    ("changes", RangeFunction::Changes, &[]),
    ("resets", RangeFunction::Resets, &[]),
    ("irate", RangeFunction::Irate, &[]),
    ("idelta", RangeFunction::Idelta, &[]),
    ("rate", RangeFunction::Rate, &[]),
    ("counterIncrease", RangeFunction::Increase, &[]),
    ("delta", RangeFunction::Delta, &[]),
    ("deriv", RangeFunction::Deriv, &[]),
    ("predictLinear", RangeFunction::PredictLinear, &["ahead"]),
    ("smoothed", RangeFunction::DoubleExponentialSmoothing, &["smoothing", "trend"]),
];

/// Reads an aggregation's function from its arguments.
type ReadFunction = fn(&Call) -> Result<GroupFunction>;

const GROUP_HELPERS: &[(&str, ReadFunction)] = &[
    ("sumSeries", |_| Ok(GroupFunction::Sum)),
    ("avgSeries", |_| Ok(GroupFunction::Avg)),
    ("countSeries", |_| Ok(GroupFunction::Count)),
    ("groupSeries", |_| Ok(GroupFunction::Group)),
    ("minSeries", |_| Ok(GroupFunction::Min)),
    ("maxSeries", |_| Ok(GroupFunction::Max)),
    ("stdvarSeries", |_| Ok(GroupFunction::Stdvar)),
    ("stddevSeries", |_| Ok(GroupFunction::Stddev)),
    ("quantileSeries", |call| step_parameter(call, "q").map(GroupFunction::Quantile)),
    ("topk", |call| step_parameter(call, "k").map(GroupFunction::TopK)),
    ("bottomk", |call| step_parameter(call, "k").map(GroupFunction::BottomK)),
    ("limitk", |call| step_parameter(call, "k").map(GroupFunction::LimitK)),
];

pub(crate) fn kernels() -> Vec<Builtin> {
    let on_ranges = RANGE_HELPERS.iter().map(|&(name, function, parameters)| {
        let signature = "(<-tables: A, grid: B, span: C, ?q: D, ?ahead: D, ?smoothing: D, ?trend: D) => E";
        declare(name, signature, move |call| over_time(call, function, parameters))
    });
    let on_groups = GROUP_HELPERS.iter().map(|&(name, read_function)| {
        declare(name, "(<-tables: A, ?labels: B, ?mode: C, ?q: D, ?k: D) => E", move |call| {
            call.then(Op::AcrossSeries(AcrossSeries { labels: grouping(call)?, function: read_function(call)? }))
        })
    });
    on_ranges.chain(on_groups).collect()
}

fn over_time(call: &Call, function: RangeFunction, parameters: &[&str]) -> Result<Value> {
    let span: Duration = call.get("span")?;
    let range @ 1.. = span.approximate() else { bail!("the span must be longer than zero") };
    let parameters = parameters.iter().map(|name| step_parameter(call, name)).collect::<Result<_>>()?;
    let spec = OverTime { function, steps: step_times(call, range)?, range, parameters, keeps_weights: false };
    let by_time = Op::Sort(Sort { columns: vec![TIME.into()], descending: false, satisfied: false });
    call.node(Op::OverTime(spec), vec![Node::new(by_time, vec![call.input()?], call.site)?])
}
