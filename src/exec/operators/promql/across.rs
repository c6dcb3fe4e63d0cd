//! Aggregations across the series of a group, step by step. No rows are moved: each group has one slot for each step.
//!
//! A large group is never held. Each batch of series is reduced to a partial aggregate while it is in the cache, under
//! the key of one of the group's series so that it stays in its partition, and then those are merged.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::accumulators::{CompensatedMean, CompensatedSum, Extreme, FloatAccumulator, ValueCount, Variance};
use super::builder::SeriesBuilder;
use super::formulas::quantile_of;
use super::select::select_series;
use super::series::{RELABELLED, SeriesView, floats, groups, narrowed, normalized};
use super::spill::{BY_GROUP, apply_by_group};
use super::steps::{overlaps, parameter_at, timeline};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operator::{Operator, Strategy};
use crate::exec::operators::operator_for;
use crate::exec::step::Step;
use crate::exec::stream::Stream;
use crate::frame::accumulator::Accumulator;
use crate::frame::{Cell, Chunks, Frame, Names, TIME, VALUE, float_order, offsets_of};
use crate::plan::{AcrossSeries, GroupFunction, Op, StepParameter, Transform};
use crate::provider::WEIGHT;

/// The columns that hold the fields of an accumulator's state. No label is named like them.
const STATE_COLUMNS: [&str; 4] = [VALUE, "\0second", "\0third", "\0fourth"];

/// An aggregation in two stages. Both take [`normalized`] tables.
trait TwoStages: Send + Sync {
    /// What the second stage needs of some of the series.
    fn partial(&self, series: &[Frame], labels: &Names, context: &Context) -> Result<Vec<Frame>>;

    /// The result, from the partial aggregates of whole groups.
    fn finish(&self, partials: &[Frame], labels: &Names, context: &Context) -> Result<Vec<Frame>>;

    /// Whether partial aggregates are states. Otherwise they are series, and the first stage may be left out.
    fn has_states(&self) -> bool {
        false
    }
}

fn stages_of(function: &GroupFunction) -> Arc<dyn TwoStages> {
    fn accumulated<A: FloatAccumulator>() -> Arc<dyn TwoStages> {
        Arc::new(Accumulated::<A>(PhantomData))
    }
    match function {
        GroupFunction::Sum => accumulated::<CompensatedSum>(),
        GroupFunction::Avg => accumulated::<CompensatedMean>(),
        GroupFunction::Count => accumulated::<ValueCount<true>>(),
        GroupFunction::Group => accumulated::<ValueCount<false>>(),
        GroupFunction::Min => accumulated::<Extreme<false>>(),
        GroupFunction::Max => accumulated::<Extreme<true>>(),
        GroupFunction::Stdvar => accumulated::<Variance<false>>(),
        GroupFunction::Stddev => accumulated::<Variance<true>>(),
        GroupFunction::Quantile(q) => Arc::new(GroupQuantile(q.clone())),
        GroupFunction::TopK(k) => Arc::new(Selected { k: k.clone(), score: float_order }),
        GroupFunction::BottomK(k) => Arc::new(Selected { k: k.clone(), score: |value: f64| float_order(-value) }),
        GroupFunction::LimitK(k) => Arc::new(Selected { k: k.clone(), score: |_: f64| 0_u64 }),
    }
}

/// As an operator it is the second stage, and [`Operator::open`] puts the first before it.
impl Operator for AcrossSeries {
    fn apply(&self, mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        let stages = stages_of(&self.function);
        let partials = if stages.has_states() {
            // States of the pieces of one table have been put end to end.
            inputs[0].iter().map(|frame| frame.sorted(&[TIME.into()], false, context)).collect()
        } else {
            normalized(inputs.remove(0), context)?
        };
        stages.finish(&partials, &self.labels, context)
    }

    fn strategy(&self) -> Strategy {
        let has_states = stages_of(&self.function).has_states();
        Strategy::Streaming(if has_states { "partial aggregates, may spill" } else { BY_GROUP })
    }

    /// Large inputs have always been through the first stage, so their labels are in the key.
    fn stream(self: Arc<Self>, inputs: Vec<Chunks>, context: &Context) -> Result<Chunks> {
        apply_by_group(inputs, &self.labels, context, |inputs, context| self.apply(inputs, context))
    }

    fn open(&self, step: &Step, inputs: &[Stream]) -> Result<Option<Stream>> {
        let (stages, labels) = (stages_of(&self.function), self.labels.clone());
        if !stages.has_states() {
            let direct = step.connect(Arc::new(self.clone()), inputs.to_vec())?;
            if !direct.has_large() {
                return Ok(Some(direct));
            }
        }
        let partial = move |mut inputs: Vec<Vec<Frame>>, context: &Context| {
            stages.partial(&normalized(inputs.remove(0), context)?, &labels, context)
        };
        let first_stage = step.stage(Op::from(Transform::new(partial).keys(RELABELLED).row_wise()));
        let partials = first_stage.open(operator_for(&first_stage.node.op), inputs.to_vec())?;
        step.connect(Arc::new(self.clone()), vec![partials]).map(Some)
    }
}

/// The times of a group, and for each of them the merged states that `states_of` gives for its members' rows.
fn merge_group<'a, A: Accumulator, I: Iterator<Item = A::State>>(
    members: &[SeriesView<'a>],
    states_of: impl Fn(&SeriesView<'a>, Range<usize>) -> I,
) -> (Vec<i64>, Vec<A::State>) {
    let times = timeline(members);
    let mut states = vec![A::EMPTY; times.len()];
    for series in members {
        overlaps(&times, series.times, |slot, rows| {
            let pairs = states[slot..].iter_mut().zip(states_of(series, rows));
            pairs.for_each(|(state, later)| *state = A::merge(*state, later));
        });
    }
    (times, states)
}

/// The states of some rows of a series among `frames`. A row stands for as many series as its [`WEIGHT`] says, or for one.
fn weighted_states<'a, A: Accumulator<Value = f64>>(
    frames: &'a [Frame],
    series: SeriesView<'a>,
    rows: Range<usize>,
) -> impl Iterator<Item = A::State> + use<'a, A> {
    let frame = &frames[series.at.frame as usize];
    let (weights, first) = (frame.column(WEIGHT), frame.range(series.at.table as usize).start);
    rows.map(move |row| match weights.map(|weights| weights.array.cell(first + row)) {
        Some(Cell::Int(weight)) => repeated::<A>(A::of(series.values[row]), weight),
        _ => A::of(series.values[row]),
    })
}

/// The state of `count` copies of the values that `state` stands for.
fn repeated<A: Accumulator>(state: A::State, count: i64) -> A::State {
    if count <= 1 {
        return state;
    }
    let pairs = repeated::<A>(A::merge(state, state), count / 2);
    if count % 2 == 1 { A::merge(pairs, state) } else { pairs }
}

/// An aggregation whose partial aggregate is the state of `A` at each step.
struct Accumulated<A>(PhantomData<fn() -> A>);

impl<A: FloatAccumulator> Accumulated<A> {
    fn state_columns() -> &'static [&'static str] {
        &STATE_COLUMNS[..A::EMPTY.as_ref().len()]
    }
}

impl<A: FloatAccumulator> TwoStages for Accumulated<A> {
    fn partial(&self, series: &[Frame], labels: &Names, context: &Context) -> Result<Vec<Frame>> {
        let mut output = SeriesBuilder::default();
        let has_weights = series.iter().any(|frame| frame.column(WEIGHT).is_some());
        for members in groups(series, labels) {
            let (times, states) = if has_weights {
                merge_group::<A, _>(&members, |member, rows| weighted_states::<A>(series, *member, rows))
            } else {
                merge_group::<A, _>(&members, |member, rows| member.values[rows].iter().copied().map(A::of))
            };
            output.times.extend(times);
            states.iter().for_each(|state| output.values.extend(state.as_ref()));
            output.close(members[0].at);
        }
        context.check()?;
        output.frames_of(series, Self::state_columns())
    }

    fn finish(&self, partials: &[Frame], labels: &Names, _: &Context) -> Result<Vec<Frame>> {
        let mut output = SeriesBuilder::default();
        let names = Self::state_columns();
        let columns: Vec<Vec<&[f64]>> =
            partials.iter().map(|frame| names.iter().map(|name| floats(frame, name)).collect()).collect();
        for members in groups(partials, labels) {
            let (times, states) = merge_group::<A, _>(&members, |series, rows| {
                let (frame, table) = (series.at.frame as usize, series.at.table as usize);
                let (columns, first) = (&columns[frame], partials[frame].range(table).start);
                rows.map(move |row| {
                    let mut state = A::EMPTY;
                    state.as_mut().iter_mut().zip(columns).for_each(|(field, column)| *field = column[first + row]);
                    state
                })
            });
            output.times.extend(times);
            output.values.extend(states.into_iter().map(A::finish));
            output.close(members[0].at);
        }
        output.frames(&narrowed(partials, labels))
    }

    fn has_states(&self) -> bool {
        true
    }
}

/// An exact quantile. It needs every value, so its partial aggregate saves only the labels.
struct GroupQuantile(StepParameter);

/// The values of a group, time by time. Those at `times[i]` are `values[offsets[i]..offsets[i + 1]]`.
struct ValuesByStep {
    times: Vec<i64>,
    offsets: Vec<usize>,
    values: Vec<f64>,
}

impl ValuesByStep {
    fn of(members: &[SeriesView]) -> ValuesByStep {
        let (times, counts) = merge_group::<ValueCount<true>, _>(members, |_, rows| rows.map(|_| [1.0]));
        let offsets = offsets_of(counts.iter().map(|&[count]| count as usize));
        let mut values = vec![0.0; offsets[times.len()]];
        let mut next = offsets.clone();
        for series in members {
            overlaps(&times, series.times, |slot, rows| {
                for (place, &value) in next[slot..].iter_mut().zip(&series.values[rows]) {
                    values[*place] = value;
                    *place += 1;
                }
            });
        }
        ValuesByStep { times, offsets, values }
    }
}

impl TwoStages for GroupQuantile {
    fn partial(&self, series: &[Frame], labels: &Names, _: &Context) -> Result<Vec<Frame>> {
        let mut output = SeriesBuilder::default();
        for members in groups(series, labels) {
            let ValuesByStep { times, offsets, values } = ValuesByStep::of(&members);
            for (time, ends) in times.into_iter().zip(offsets.windows(2)) {
                output.times.extend(std::iter::repeat_n(time, ends[1] - ends[0]));
            }
            output.values.extend(values);
            output.close(members[0].at);
        }
        output.frames(series)
    }

    fn finish(&self, partials: &[Frame], labels: &Names, context: &Context) -> Result<Vec<Frame>> {
        let mut output = SeriesBuilder::default();
        for members in groups(partials, labels) {
            let ValuesByStep { times, offsets, mut values } = ValuesByStep::of(&members);
            let steps = parameter_at(&self.0, &times, context)?.into_iter().zip(offsets.windows(2));
            output.values.extend(steps.map(|(q, ends)| quantile_of(q, &mut values[ends[0]..ends[1]])));
            output.times.extend(times);
            output.close(members[0].at);
        }
        output.frames(&narrowed(partials, labels))
    }
}

/// The `k` series with the highest `score`. The best of all are among the best of each batch.
struct Selected<F> {
    k: StepParameter,
    score: F,
}

impl<F: Fn(f64) -> u64 + Send + Sync> TwoStages for Selected<F> {
    fn partial(&self, series: &[Frame], labels: &Names, context: &Context) -> Result<Vec<Frame>> {
        select_series(series, labels, &self.k, &self.score, context)
    }

    fn finish(&self, partials: &[Frame], labels: &Names, context: &Context) -> Result<Vec<Frame>> {
        self.partial(partials, labels, context)
    }
}
