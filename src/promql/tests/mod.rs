//! PromQL: its grammar, translations, kernels and formats, and Prometheus's own test scripts.

mod conformance;
mod formats;
mod grammar;
mod kernels;
mod matching;
mod messages;
mod nested;
mod queries;
mod spilling;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::codec::prometheus::labels_of;
use crate::engine::Program;
use crate::frame::{Cell, TIME, Type, VALUE};
use crate::plan::Rules;
use crate::points::{Batch, Repeats};
use crate::promql::{METRIC_NAME, Query, Timing};
use crate::provider::Loaded;
use crate::{Engine, Result};

type Labels = BTreeMap<String, String>;
type Points = Vec<(i64, f64)>;
/// Series, in the order in which a result first shows them.
type Answer = Vec<(Labels, Points)>;

const BUCKET: &str = crate::testing::METRICS;

/// Stored samples. One without a value is a staleness marker.
type Stored = (Labels, Vec<(i64, Option<f64>)>);

fn mount(engine: &Engine, stored: &[Stored]) {
    let mut batch = Batch::default();
    for (labels, points) in stored {
        let tags = labels.iter().filter(|(name, _)| *name != METRIC_NAME).map(|(name, value)| (&**name, &**value));
        let name = labels.get(METRIC_NAME).map_or("unnamed", |name| name);
        let series = batch.series("prometheus", &mut tags.collect::<Vec<_>>(), name, Type::Float).unwrap();
        points.iter().for_each(|&(time, value)| batch.push(series, time, value.map_or(Cell::Null, Cell::Float)));
    }
    engine.mount(BUCKET, Arc::new(Loaded(batch.into_frames(Repeats::LastWins).unwrap())));
}

/// An engine that runs a translation as InfluxDB would have to: as it is written, with no sorts added.
fn as_written(engine: &Engine) -> Engine {
    let mut engine = engine.clone();
    engine.rules = Rules::default().without("helper-kernels").and_then(|rules| rules.without("insert-sorts")).unwrap();
    engine
}

fn answer(engine: &Engine, text: &str, timing: Timing) -> Result<Answer> {
    let (program, _) = engine.session().compile_promql("query", &Query::new(text, BUCKET, timing))?;
    answer_of(&program)
}

fn answer_of(program: &Program) -> Result<Answer> {
    let mut answer = Answer::new();
    for frame in program.collect()?.iter().flat_map(|result| &result.frames) {
        for (table, row) in frame.ranges().enumerate().flat_map(|(table, rows)| rows.map(move |row| (table, row))) {
            let mut labels: Labels = labels_of(frame, table, row).iter().map(|&(a, b)| (a.into(), b.into())).collect();
            let (time, value) = (frame.require(TIME)?.cell(table, row), frame.require(VALUE)?.cell(table, row));
            labels.extend(value.as_str().map(|text| ("string".into(), text.into())));
            let point = (time.as_time().unwrap(), value.as_float().unwrap_or_default());
            match answer.iter_mut().find(|(known, _)| *known == labels) {
                Some((_, points)) => points.push(point),
                None => answer.push((labels, vec![point])),
            }
        }
    }
    Ok(answer)
}

fn sorted(mut answer: Answer) -> Answer {
    answer.sort_by(|a, b| a.0.cmp(&b.0));
    answer.iter_mut().for_each(|(_, points)| points.sort_by_key(|point| point.0));
    answer
}

/// Whether both have the same series and times, with values that are `close`.
fn agree(a: &Answer, b: &Answer, close: fn(f64, f64) -> bool) -> bool {
    let same = |(a, b): (&(i64, f64), &(i64, f64))| {
        a.0 == b.0 && (a.1 == b.1 || a.1.is_nan() && b.1.is_nan() || close(a.1, b.1))
    };
    a.len() == b.len()
        && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && a.1.len() == b.1.len() && a.1.iter().zip(&b.1).all(same))
}
