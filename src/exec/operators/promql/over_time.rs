//! Runs a range function on each series. One that is too long for memory goes through in pieces, of which only the
//! samples that later steps need are held. Rows that have a [`WEIGHT`] are a provider's own results, and are passed on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::builder::SeriesBuilder;
use super::merge::merge_series;
use super::range_functions::compute;
use super::series::{narrowed, series_of, with_floats, without_nulls};
use super::spill::apply_by_group;
use super::steps::parameter_at;
use super::windows::{Requirement, StepWindows};
use crate::context::{Context, Language, POINT_BYTES};
use crate::diagnostic::{Result, Span, invalid};
use crate::exec::operator::{Operator, Strategy};
use crate::exec::step::Step;
use crate::exec::stream::Stream;
use crate::frame::{
    Array, Chunks, Column, Frame, Names, TIME, TableMap, VALUE, concat_pieces, generate_chunks, map_tables,
};
use crate::plan::{OverTime, StepTimes};
use crate::provider::WEIGHT;
use crate::time::Duration;

/// An [`OverTime`], with what is known once its input is.
pub(crate) struct OverTimeOperator {
    spec: OverTime,
    /// Whether series may differ only in the key columns that are dropped.
    may_merge: bool,
    growth: usize,
    /// The call in the query, once the operator is open.
    span: Arc<OnceLock<Span>>,
    seen: Arc<RowsSeen>,
}

/// Whether a range function has been given any row, and whether it has given one.
#[derive(Default)]
struct RowsSeen {
    input: AtomicBool,
    output: AtomicBool,
}

/// Sets `flag` if any of `frames` has a row.
fn note_rows(flag: &AtomicBool, frames: &[Frame]) {
    if frames.iter().any(|frame| frame.rows() > 0) {
        flag.store(true, Relaxed);
    }
}

impl OverTimeOperator {
    pub(crate) fn new(spec: OverTime) -> OverTimeOperator {
        OverTimeOperator { spec, may_merge: false, growth: 1, span: Arc::default(), seen: Arc::default() }
    }

    /// The same chunks, whose rows set the flag that `flag` picks.
    fn noting(&self, chunks: Chunks, flag: fn(&RowsSeen) -> &AtomicBool) -> Chunks {
        let seen = self.seen.clone();
        Box::new(
            chunks.inspect(move |chunk| {
                chunk.iter().for_each(|frame| note_rows(flag(&seen), std::slice::from_ref(frame)))
            }),
        )
    }

    fn kept_keys(&self) -> Names {
        Names::except(self.spec.dropped_keys())
    }
}

impl Operator for OverTimeOperator {
    fn apply(&self, mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        note_rows(&self.seen.input, &inputs[0]);
        let frames = evaluate_tables(&self.spec, inputs.remove(0), context)?;
        note_rows(&self.seen.output, &frames);
        let kept = self.kept_keys();
        if differ_only_in(&frames, &kept) { Ok(narrowed(&frames, &kept)) } else { merge_series(&frames, &kept) }
    }

    fn strategy(&self) -> Strategy {
        const HOW: &str = "holds a range of samples";
        // By table, the executor would put series that merge end to end, and not notice that they clash.
        if self.may_merge { Strategy::Streaming(HOW) } else { Strategy::ByTable(HOW) }
    }

    fn long_table(self: Arc<Self>, pieces: Chunks, context: &Context) -> Result<Chunks> {
        let kept = self.kept_keys();
        let output = evaluate_pieces(&self.spec, self.noting(pieces, |seen| &seen.input), context);
        let output = self.noting(output, |seen| &seen.output);
        Ok(Box::new(output.map(move |piece| Ok(narrowed(&[piece?], &kept).remove(0)))))
    }

    fn stream(self: Arc<Self>, mut inputs: Vec<Chunks>, context: &Context) -> Result<Chunks> {
        let each_series = EachSeries { spec: self.spec.clone(), context: context.clone() };
        let unmerged = map_tables(self.noting(inputs.remove(0), |seen| &seen.input), false, context, each_series);
        let unmerged = self.noting(unmerged, |seen| &seen.output);
        let kept = self.kept_keys();
        apply_by_group(vec![unmerged], &kept, context, |inputs, _| merge_series(&inputs[0], &kept))
    }

    fn growth(&self) -> usize {
        self.growth
    }

    fn open(&self, step: &Step, inputs: &[Stream]) -> Result<Option<Stream>> {
        let input = &inputs[0];
        let may_vary = |name: &&str| {
            let is_constant = input.keys[0].key(name).is_some_and(|key| Array::are_constant([Some(&key.array)]));
            input.properties.key_names.contains(name) && !is_constant
        };
        let operator = OverTimeOperator {
            spec: self.spec.clone(),
            may_merge: self.spec.dropped_keys().iter().any(may_vary),
            growth: growth_of(&self.spec, input),
            span: self.span.clone(),
            seen: self.seen.clone(),
        };
        self.span.get_or_init(|| step.node.site.span);
        step.connect(Arc::new(operator), vec![input.clone()]).map(Some)
    }

    fn report(&self, context: &Context) {
        let needs_two = !matches!(Requirement::of(self.spec.function), Requirement::OneSample | Requirement::NotStale);
        let gave_nothing = self.seen.input.load(Relaxed) && !self.seen.output.load(Relaxed);
        if needs_two && gave_nothing && context.language() == Language::Promql {
            let range = Duration::from_nanos(self.spec.range);
            let info =
                invalid!("no range of {range} holds two samples, which this function needs, so it gives nothing");
            let info = info.help("make the range at least four times the scrape interval");
            context.warn(info.at(self.span.get().copied().unwrap_or_default()).info());
        }
    }
}

/// The most points that a series of so many `samples` gives.
fn most_points(spec: &OverTime, samples: usize) -> usize {
    samples.saturating_mul(spec.steps.count_within(spec.range as u64)).min(spec.steps.count())
}

/// How many points a sample gives, on average. It is known only if each partition is one series.
fn growth_of(spec: &OverTime, input: &Stream) -> usize {
    if !input.properties.is_exact {
        return 1;
    }
    let points = input.partitions.iter().map(|partition| most_points(spec, partition.bytes / POINT_BYTES));
    (points.fold(0, usize::saturating_add) / (input.bytes() / POINT_BYTES).max(1)).max(1)
}

/// Whether all tables agree on the key columns that are not `kept`, so that dropping those merges none.
fn differ_only_in(frames: &[Frame], kept: &Names) -> bool {
    let is_dropped = |key: &&Column| !kept.contains(&key.name);
    let agrees = |frame: &Frame, key: &Column| {
        frame.key(&key.name).is_some_and(|own| own.array.cells().all(|cell| cell == key.array.cell(0)))
    };
    let dropped = || frames.iter().take(1).flat_map(Frame::keys).filter(is_dropped);
    frames.iter().all(|frame| {
        frame.keys().filter(is_dropped).count() == dropped().count() && dropped().all(|key| agrees(frame, key))
    })
}

/// Evaluates the series of a stream under their full keys.
struct EachSeries {
    spec: OverTime,
    context: Context,
}

impl TableMap for EachSeries {
    fn whole(&self, frames: Vec<Frame>) -> Result<Vec<Frame>> {
        evaluate_tables(&self.spec, frames, &self.context)
    }

    fn long(&self, pieces: Chunks) -> Result<Chunks> {
        Ok(evaluate_pieces(&self.spec, pieces, &self.context))
    }
}

/// The rows that the function sees, with float values. Text and booleans are not samples.
fn samples_of(spec: &OverTime, frame: &Frame) -> Result<Option<Frame>> {
    if frame.column(VALUE).is_some_and(|column| !column.ty().is_numeric()) {
        return Ok(None);
    }
    let frame = with_floats(frame)?;
    Ok(Some(if spec.function.sees_staleness() { frame } else { without_nulls(&frame, VALUE) }))
}

/// Whether its rows are results already, which a provider has given for a [`crate::provider::StepDemand`].
fn is_evaluated(frame: &Frame) -> bool {
    frame.column(WEIGHT).is_some()
}

fn passed_on(spec: &OverTime, evaluated: Frame) -> Frame {
    evaluated.retain_columns(|column| spec.keeps_weights || &*column.name != WEIGHT)
}

/// The function of whole tables, under their full keys.
fn evaluate_tables(spec: &OverTime, frames: Vec<Frame>, context: &Context) -> Result<Vec<Frame>> {
    let evaluate_frame = |frame: Frame| {
        if is_evaluated(&frame) {
            return Ok(vec![passed_on(spec, frame)]);
        }
        samples_of(spec, &frame)?.map_or(Ok(Vec::new()), |samples| evaluate(spec, samples, context))
    };
    Ok(context.parallel(frames, evaluate_frame)?.concat())
}

/// The function of tables that have been through [`samples_of`]. Neighbours with the same times share their windows.
fn evaluate(spec: &OverTime, samples: Frame, context: &Context) -> Result<Vec<Frame>> {
    let frames = [samples];
    let all = series_of(&frames);
    let values = &frames[0].require(VALUE)?.array;
    let points = all.iter().map(|series| most_points(spec, series.times.len())).fold(0, usize::saturating_add);
    context.reserve_cells(points, 4)?;
    let mut output = SeriesBuilder::default();
    output.times.reserve(points);
    output.values.reserve(points);
    let mut windows = StepWindows::default();
    for alike in all.chunk_by(|a, b| values.nulls().is_none() && a.times == b.times) {
        let first_row = frames[0].range(alike[0].at.table as usize).start;
        windows.locate(spec, alike[0].times, |row| values.is_valid(first_row + row));
        let parameters = spec.parameters.iter().map(|parameter| parameter_at(parameter, &windows.steps, context));
        windows.parameters = parameters.collect::<Result<_>>()?;
        let series_values: Vec<&[f64]> = alike.iter().map(|series| series.values).collect();
        compute(spec.function, &windows, &series_values, &mut output.values);
        for series in alike {
            output.times.extend(&windows.steps);
            output.close(series.at);
        }
        context.check()?;
    }
    output.frames(&frames)
}

/// The function of one table that comes in `pieces`, under its full key.
fn evaluate_pieces(spec: &OverTime, pieces: Chunks, context: &Context) -> Chunks {
    let mut pieces = pieces.peekable();
    if matches!(pieces.peek(), Some(Ok(first)) if is_evaluated(first)) {
        let spec = spec.clone();
        return Box::new(pieces.map(move |piece| Ok(passed_on(&spec, piece?))));
    }
    let pieces = Box::new(pieces);
    let mut series =
        LongSeries { spec: spec.clone(), pieces, carried: None, is_finished: false, context: context.clone() };
    generate_chunks(move || if series.is_finished { Ok(None) } else { series.advance().map(Some) })
}

/// A series that is being evaluated in pieces.
struct LongSeries {
    /// Its steps are those that have not been evaluated yet.
    spec: OverTime,
    pieces: Chunks,
    /// The samples from earlier pieces that those steps need.
    carried: Option<Frame>,
    is_finished: bool,
    context: Context,
}

impl LongSeries {
    /// Reads more samples, and evaluates the steps that no later sample can affect.
    fn advance(&mut self) -> Result<Vec<Frame>> {
        let Some(samples) = self.read_more()? else { return Ok(Vec::new()) };
        let (times, _) = samples.times(TIME)?;
        let values = samples.values(VALUE)?;
        let resumed = StepWindows::first_unfinished(&self.spec, &times, |row| values.is_valid(row));
        let Some(resumed) = resumed.filter(|_| !self.is_finished) else {
            self.is_finished = true;
            return evaluate(&self.spec, samples, &self.context);
        };
        let needed = times.partition_point(|&time| time <= resumed.saturating_sub(self.spec.range));
        self.carried = Some(samples.slice_rows(needed..times.len()).detached());
        let steps = self.spec.steps;
        if resumed == steps.start {
            return Ok(Vec::new());
        }
        self.spec.steps.start = resumed;
        let finished = OverTime { steps: StepTimes { end: resumed - 1, ..steps }, ..self.spec.clone() };
        evaluate(&finished, samples, &self.context)
    }

    /// The carried samples and some new ones: enough that copying the carried ones again takes linear time in all.
    fn read_more(&mut self) -> Result<Option<Frame>> {
        let mut held: Vec<Frame> = self.carried.take().into_iter().collect();
        let mut rows: usize = held.iter().map(Frame::rows).sum();
        let wanted_rows = rows + rows / 2 + 1;
        while rows < wanted_rows && !self.is_finished {
            self.context.reserve(rows * POINT_BYTES)?;
            let piece = self.pieces.next().transpose()?;
            match piece.map(|piece| samples_of(&self.spec, &piece)).transpose()?.flatten() {
                Some(samples) => {
                    rows += samples.rows();
                    held.push(samples.retain_columns(|it| it.is_key() || [TIME, VALUE].contains(&&*it.name)));
                }
                None => self.is_finished = true,
            }
        }
        if rows == 0 { Ok(None) } else { concat_pieces(&held).map(Some) }
    }
}
