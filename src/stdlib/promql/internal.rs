//! The functions of `internal/promql`. They behave as InfluxDB's do, which is not always as Prometheus does.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Timelike, Utc};

use super::reductions::{
    count_pairs, extrapolated_rate, holt_winters, instant_rate, linear_regression, numbers, with_values,
};
use crate::context::Context;
use crate::diagnostic::{Result, bail};
use crate::eval::{Builtin, Call};
use crate::exec::promql::formulas::{HistogramBucket, differs, interpolate_buckets, seconds};
use crate::flux::pattern::compile_regex;
use crate::frame::*;
use crate::plan::{KeyChange, Transform};
use crate::value::Value;

const SAME_KEY: &str = "two tables would have the same group key";

const ON_VALUES: &str = "(<-tables: stream[{A with _value: float}]) => stream[{B with _value: float}]";

pub(crate) fn builtins() -> Vec<Builtin> {
    vec![
        super::join(),
        Builtin::new("changes", ON_VALUES, "How often each table's value changes.", |call| count_pairs(call, differs)),
        Builtin::new("resets", ON_VALUES, "How often each table's value falls.", |call| {
            count_pairs(call, |a, b| b < a)
        }),
        Builtin::new(
            "emptyTable",
            "() => stream[{_start: time, _stop: time, _time: time, _value: float}]",
            "One table without rows.",
            |call| call.node(Transform::source(|_| Ok(vec![empty_table()])), Vec::new()),
        ),
        Builtin::new(
            "extrapolatedRate",
            "(<-tables: stream[{A with _start: time, _stop: time, _time: time, _value: float}], ?isCounter: bool, \
             ?isRate: bool) => stream[{B with _value: float}]",
            "The change in each window, extended towards its edges as in Prometheus 2.",
            extrapolated_rate,
        ),
        Builtin::new(
            "instantRate",
            "(<-tables: stream[{A with _time: time, _value: float}], ?isRate: bool) => stream[{B with _value: float}]",
            "The change between each table's last two samples, or with `isRate`, a counter's rise for each second.",
            instant_rate,
        ),
        Builtin::new(
            "holtWinters",
            "(<-tables: stream[{A with _time: time, _value: float}], ?smoothingFactor: float, ?trendFactor: float) \
             => stream[{B with _value: float}]",
            "Each table's last value after double exponential smoothing.",
            holt_winters,
        ),
        Builtin::new(
            "linearRegression",
            "(<-tables: stream[{A with _time: time, _stop: time, _value: float}], ?predict: bool, ?fromNow: float) \
             => stream[{B with _value: float}]",
            "Each window's slope for each second, or with `predict`, the value `fromNow` seconds after its stop.",
            linear_regression,
        ),
        Builtin::new(
            "promHistogramQuantile",
            "(<-tables: stream[A], ?quantile: float, ?countColumn: string, ?upperBoundColumn: string, \
             ?valueColumn: string) => stream[B] where A: Record, B: Record",
            "A quantile of each table, whose rows are cumulative buckets with their bounds as text.",
            histogram_quantile,
        ),
        Builtin::new(
            "labelReplace",
            "(<-tables: stream[{A with _value: float}], source: string, destination: string, regex: string, \
             replacement: string) => stream[{B with _value: float}]",
            "Sets a key column from the parts of another, where `regex` matches all of it. Only the key and `_value` remain.",
            label_replace,
        ),
        Builtin::new(
            "timestamp",
            "(<-tables: stream[{A with _value: float}]) => stream[{A with _value: float}]",
            "Replaces each value with its time, in seconds.",
            timestamp,
        ),
        calendar("promqlYear", "The year of Unix seconds, in UTC.", |time| time.year() as f64),
        calendar("promqlMonth", "The month of Unix seconds, from 1, in UTC.", |time| time.month().into()),
        calendar("promqlDaysInMonth", "The length of the month of Unix seconds, in UTC.", |it| {
            it.num_days_in_month().into()
        }),
        calendar("promqlDayOfMonth", "The day of the month of Unix seconds, in UTC.", |time| time.day().into()),
        calendar("promqlDayOfWeek", "The weekday of Unix seconds, from 0 for Sunday, in UTC.", |time| {
            time.weekday().num_days_from_sunday().into()
        }),
        calendar("promqlHour", "The hour of Unix seconds, in UTC.", |time| time.hour().into()),
        calendar("promqlMinute", "The minute of Unix seconds, in UTC.", |time| time.minute().into()),
    ]
}

fn calendar(name: &'static str, help: &'static str, part: fn(DateTime<Utc>) -> f64) -> Builtin {
    Builtin::scalar(name, "(timestamp: float) => float", help, move |given| {
        let seconds: f64 = given.get("timestamp")?;
        Ok(DateTime::from_timestamp(seconds as i64, 0).filter(|_| !seconds.is_nan()).map_or(f64::NAN, part).into())
    })
}

fn empty_table() -> Frame {
    let bound = |name| Column::key(name, Array::from_times(vec![0]));
    let rows = [Column::row(TIME, Array::from_times(Vec::new())), Column::row(VALUE, Vec::<f64>::new())];
    Frame::new([bound(START), bound(STOP)].into_iter().chain(rows).collect(), [0, 0])
}

fn timestamp(call: &Call) -> Result<Value> {
    let stamp = |frame: &Frame, _: &Context| {
        let (_, times) = frame.times(if frame.column(TIME).is_some() { TIME } else { STOP })?;
        let values: Array = times.cells().map(|time| time.as_time().map(seconds)).collect();
        Ok(frame.clone().with_column(Column::row(VALUE, values)))
    };
    call.then(Transform::per_frame(stamp).row_wise())
}

fn histogram_quantile(call: &Call) -> Result<Value> {
    let q: f64 = call.get("quantile")?;
    let name = |parameter, default| call.or::<Name>(parameter, default);
    let (count, bound, value) =
        (name("countColumn", VALUE)?, name("upperBoundColumn", "le")?, name("valueColumn", VALUE)?);
    call.then(Transform::per_frame(move |frame, _| {
        let counts = numbers(frame, &count)?;
        if frame.values(&count)?.nulls().is_some() {
            bail!("column \"{count}\" holds a null");
        }
        let of_table = |table| {
            let bounds = frame.column(&bound)?;
            let parse = |row| {
                Some(HistogramBucket { bound: bounds.cell(table, row).as_str()?.parse().ok()?, count: counts[row] })
            };
            Some(bucket_quantile(q, frame.range(table).map(|row| parse(row).unwrap_or_default()).collect()))
        };
        Ok(with_values(frame, &value, (0..frame.tables()).map(of_table).collect()))
    }))
}

fn bucket_quantile(q: f64, mut buckets: Vec<HistogramBucket>) -> f64 {
    buckets.sort_by(|a, b| a.bound.total_cmp(&b.bound));
    let mut highest = f64::NEG_INFINITY;
    let merge = |equal: &[HistogramBucket]| {
        let (bound, count) = (equal[0].bound, equal.iter().map(|bucket| bucket.count).sum());
        highest = highest.max(count);
        HistogramBucket { bound, count: if bound == f64::INFINITY { count } else { highest } }
    };
    match q {
        ..0.0 => f64::NEG_INFINITY,
        _ if q > 1.0 => f64::INFINITY,
        _ => interpolate_buckets(q, &buckets.chunk_by(|a, b| a.bound == b.bound).map(merge).collect::<Vec<_>>()),
    }
}

fn label_replace(call: &Call) -> Result<Value> {
    let (source, target, template): (Name, Name, Name) =
        (call.get("source")?, call.get("destination")?, call.get("replacement")?);
    let regex = compile_regex(&format!("^(?:{})$", call.get::<&str>("regex")?))?;
    let keys = KeyChange::adding(Names::only([&target]));
    let relabel = move |frame: &Frame| -> Result<[Frame; 3]> {
        let frame = frame.with_rows(frame.offsets(), [Column::row(VALUE, frame.values(VALUE)?)]);
        let label = |table| {
            let text = frame.key(&source).and_then(|key| key.array.cell(table).as_str()).unwrap_or_default();
            regex.is_match(text).then(|| regex.replace(text, &*template).into_owned())
        };
        let labels: Vec<Option<String>> = (0..frame.tables()).map(label).collect();
        let where_empty = |empty| frame.filter_tables(|table| labels[table].as_ref().map(String::is_empty) == empty);
        let [removed, set] = [true, false].map(|empty| where_empty(Some(empty)).retain_columns(|it| it.name != target));
        let values = Array::from_strs(labels.iter().flatten().filter(|label| !label.is_empty()).map(|label| &**label));
        Ok([where_empty(None), removed, set.with_column(Column::key(target.clone(), values))])
    };
    let relabel = Arc::new(relabel);
    let stream = {
        let relabel = relabel.clone();
        move |mut inputs: Vec<Chunks>, context: &Context| relabel_chunks(inputs.remove(0), &*relabel, context)
    };
    let run = move |inputs: Vec<Vec<Frame>>, _: &_| {
        let frames = inputs.concat().iter().map(&*relabel).collect::<Result<Vec<_>>>()?.concat();
        if !Ranks::of_keys(&frames, KeyEquality::Strict).all_distinct() {
            bail!("{SAME_KEY}");
        }
        Ok(frames)
    };
    call.then(Transform::new(run).keys(keys).reading([VALUE]).streaming("external sort", stream))
}

/// Gives tables new keys, and sorts them. A second sort, of one row for each table, finds any that come to share a key.
fn relabel_chunks(chunks: Chunks, relabel: impl Fn(&Frame) -> Result<[Frame; 3]>, context: &Context) -> Result<Chunks> {
    let [mut tables, mut keys] = [(); 2].map(|()| Sorter::new(RowOrder::of_tables(TableOrder::Key), context));
    let mut previous: Option<Frame> = None;
    for chunk in chunks {
        let chunk = chunk?;
        let first_new = usize::from(previous.is_some_and(|previous| chunk.continues(&previous)));
        let new_tables = chunk.slice_tables(first_new..chunk.tables());
        let one_row_each = new_tables.with_single_rows([Column::row(VALUE, vec![0.0; new_tables.tables()])]);
        relabel(&one_row_each)?.into_iter().try_for_each(|frame| keys.push(frame))?;
        relabel(&chunk)?.into_iter().try_for_each(|frame| tables.push(frame))?;
        previous = Some(chunk);
    }
    let mut previous: Option<Frame> = None;
    for chunk in tidy_pieces(keys.into_chunks()?) {
        let chunk = chunk?;
        if chunk.rows() > chunk.tables() || previous.is_some_and(|previous| chunk.continues(&previous)) {
            bail!("{SAME_KEY}");
        }
        previous = Some(chunk);
    }
    tables.into_chunks()
}
