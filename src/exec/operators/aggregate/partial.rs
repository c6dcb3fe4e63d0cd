//! Aggregates in two steps, for groups and series too large to hold. The first step reduces each batch of input
//! where it lies, so no rows are merged; the second aggregates what is left.
//!
//! A partial sum, count or mean is a row with two [accumulators'](crate::frame::accumulator) states: a sum and a count.
//! A selector's partial aggregate is the rows that it may still pick.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::reducers::{RowCounter, reduce};
use super::whole::{aggregate, refuse_key_column};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operators::group::{group, groupable};
use crate::exec::operators::group_ids::GroupIds;
use crate::exec::operators::segments::Segments;
use crate::frame::accumulator::{FloatSum, GreatestWord, IntegerSum};
use crate::frame::{Array, Column, Data, Frame, NO_ROW, Name, Role, Type, float_order, int_order, merge_equal_keys};
use crate::plan::{Aggregate, CustomReducer, Group, Reduced, Reducer, Window};

/// How many values a partial sum stands for. No column from a script or a file is named like this.
const COUNT: &str = "\0count";

/// The partial aggregate of one frame.
pub(crate) fn partial_aggregate(frame: &Frame, spec: &Aggregate, context: &Context) -> Result<Frame> {
    if spec.group.is_none() {
        refuse_key_column(frame, spec)?;
    }
    let frame = &spec.group.as_ref().map_or(frame.clone(), |group| groupable(frame, group));
    let window = spec.window.as_ref().map(|window| Window { create_empty: false, ..window.clone() });
    if spec.reducer.selects() {
        return candidates(frame, spec, window, context);
    }
    let (frame, stretches, offsets, times) = match &window {
        _ if !row_keys(frame, spec).is_empty() => return Ok(merge_states(&row_states(frame, spec)?, spec)),
        Some(window) => {
            let Segments { frame, rows, starts, offsets, .. } = Segments::new(frame, window, context)?;
            (frame, rows, offsets, Some(Column::row(window.time_column.clone(), Array::from_times(starts))))
        }
        None => (frame.clone(), frame.ranges().collect(), (0..=frame.tables()).collect(), None),
    };
    let values = frame.column(&spec.column).map(|column| frame.expand(column));
    let counter = RowCounter::of(&frame);
    let count = |rows: &std::ops::Range<usize>| match (&spec.reducer, &values) {
        (Reducer::Count, _) => counter.count(rows, None),
        (_, Some(values)) => counter.count(rows, values.nulls()),
        (_, None) => 0,
    };
    let counts = Array::from(stretches.iter().map(count).collect::<Vec<_>>());
    let sums = match values.map(|values| summands(&values, &frame, spec)).transpose()? {
        Some(Some(values)) if let Reduced::Values(sums) = reduce(&Reducer::Sum, &frame, &values, &stretches)? => {
            Some(sums)
        }
        present => present.map(|_| counts.clone()),
    };
    let per_table = frame.columns().iter().filter(|it| it.role != Role::Row && it.name != spec.column).cloned();
    let rows = times
        .into_iter()
        .chain(sums.map(|sums| Column::row(spec.column.clone(), sums)))
        .chain([Column::row(COUNT, counts)]);
    Ok(merge_states(&rows.fold(Frame::new(per_table.collect(), offsets), Frame::with_column), spec))
}

/// The values to add up, or `None` if only their number matters.
fn summands(values: &Array, frame: &Frame, spec: &Aggregate) -> Result<Option<Array>> {
    // This refuses types that cannot be added, in the reducer's own words.
    reduce(&spec.reducer, frame, &values.slice(0..0), &[])?;
    Ok(match (&spec.reducer, values.to_floats().filter(|_| matches!(spec.reducer, Reducer::Mean))) {
        (Reducer::Count, _) => None,
        (_, Some(floats)) => Some(Array::new(Data::Float(floats), values.nulls().cloned())),
        _ => Some(values.clone()),
    })
}

/// Each row as a partial sum of its own.
fn row_states(frame: &Frame, spec: &Aggregate) -> Result<Frame> {
    let values = frame.column(&spec.column).map(|column| frame.expand(column));
    let counts: Vec<i64> = match (&spec.reducer, values.as_ref().map(Array::nulls)) {
        (Reducer::Count, _) | (_, Some(None)) => vec![1; frame.rows()],
        (_, Some(Some(nulls))) => nulls.iter().map(i64::from).collect(),
        (_, None) => vec![0; frame.rows()],
    };
    let counts = Array::from(counts);
    let sums = values.map(|values| summands(&values, frame, spec)).transpose()?;
    let sums = sums.map(|sums| Column::row(spec.column.clone(), sums.unwrap_or(counts.clone())));
    Ok(sums.into_iter().chain([Column::row(COUNT, counts)]).fold(frame.clone(), Frame::with_column))
}

fn in_key(column: &Column, spec: &Aggregate) -> bool {
    &*column.name != COUNT && spec.group.as_ref().map_or(column.is_key(), |group| group.key.contains(&column.name))
}

/// The columns of the new key that vary within a table.
fn row_keys<'a>(frame: &'a Frame, spec: &Aggregate) -> Vec<&'a Column> {
    frame.columns().iter().filter(|column| column.role == Role::Row && in_key(column, spec)).collect()
}

/// Adds up the partial sums that belong to one row of the result.
fn merge_states(frame: &Frame, spec: &Aggregate) -> Frame {
    let mut row_keys = row_keys(frame, spec);
    let time = spec.window.as_ref().and_then(|window| frame.column(&window.time_column));
    row_keys.extend(time.filter(|time| row_keys.iter().all(|key| key.name != time.name)));
    let ids = group_ids(frame, row_keys.into_iter().map(|key| Column::row(key.name.clone(), frame.expand(key))), spec);
    let total = |column: &Column| {
        column.with_array(match column.array.data() {
            Data::Float(values) => ids.accumulate::<FloatSum>(&column.array.zeroed(values)).into(),
            _ => {
                let words = column.array.zeroed(column.array.words().unwrap_or_default());
                Data::from_words(column.ty(), ids.accumulate::<IntegerSum>(&words)).into()
            }
        })
    };
    let sums = [&*spec.column, COUNT].into_iter().filter_map(|name| frame.column(name)).map(total);
    let order: Vec<Name> = frame.columns().iter().map(|column| column.name.clone()).collect();
    sums.fold(ids.distinct(), Frame::with_column).with_leading_columns(&order)
}

/// Numbers rows by those columns of the new key that their tables fix, and then by `row_keys`.
fn group_ids(frame: &Frame, row_keys: impl IntoIterator<Item = Column>, spec: &Aggregate) -> GroupIds {
    let fixed = GroupIds::key_columns(frame, |column| column.role != Role::Row && in_key(column, spec));
    GroupIds::new(row_keys.into_iter().fold(fixed, Frame::with_column))
}

/// Drops rows that a selector cannot pick. The rest stay in their tables, so ties are settled as they would have been.
fn candidates(frame: &Frame, spec: &Aggregate, window: Option<Window>, context: &Context) -> Result<Frame> {
    let row_keys = row_keys(frame, spec);
    if frame.column(&spec.column).is_none() || !row_keys.is_empty() && window.is_some() {
        return Ok(frame.clone());
    }
    if !row_keys.is_empty() {
        return extremes_only(frame, row_keys.into_iter().cloned(), spec);
    }
    let (frame, stretches, offsets, starts) = match window {
        Some(window) => Segments::new(frame, &window, context).map(|it| (it.frame, it.rows, it.offsets, it.starts))?,
        None => (frame.clone(), frame.ranges().collect(), (0..=frame.tables()).collect(), vec![0; frame.tables()]),
    };
    let Reduced::Rows(picked) = reduce(&spec.reducer, &frame, &frame.values(&spec.column)?, &stretches)? else {
        return Ok(frame);
    };
    let mut tables = offsets.windows(2);
    let frame = frame.pick_rows(|_, out| {
        out.extend(tables.next().iter().flat_map(|it| &picked[it[0]..it[1]]).filter(|&&row| row != NO_ROW))
    });
    let starts = starts.into_iter().zip(picked).filter(|(_, row)| *row != NO_ROW).map(|(start, _)| start);
    extremes_only(&frame, [Column::row(COUNT, Array::from_times(starts.collect()))], spec)
}

/// For `min` and `max`, the rows that no other in their group beats.
fn extremes_only(frame: &Frame, row_keys: impl IntoIterator<Item = Column>, spec: &Aggregate) -> Result<Frame> {
    let values = frame.values(&spec.column)?;
    let flip = match spec.reducer {
        Reducer::Min => u64::MAX,
        Reducer::Max => 0,
        _ => return Ok(frame.clone()),
    };
    let scores: Vec<u64> = match values.data() {
        Data::Float(values) => values.iter().map(|&it| if it.is_nan() { 0 } else { float_order(it) ^ flip }).collect(),
        Data::Int(values) => values.iter().map(|&value| int_order(value) ^ flip).collect(),
        _ => return Ok(frame.clone()),
    };
    let (scores, ids) = (values.zeroed(&scores), group_ids(frame, row_keys, spec));
    let best = ids.spread(&ids.accumulate::<GreatestWord>(&scores));
    Ok(frame.filter(&BooleanBuffer::collect_bool(frame.rows(), |row| scores[row] == best[row])))
}

/// The aggregate of what [`partial_aggregate`] left.
pub(crate) fn final_aggregate(frames: Vec<Frame>, spec: &Aggregate, context: &Context) -> Result<Vec<Frame>> {
    let mut frames = frames;
    let mut last = Aggregate { group: None, ..spec.clone() };
    if !spec.reducer.selects() {
        // Merged with a table that has one more of the new key's columns, a table would gain a null there.
        let mut alike: BTreeMap<BTreeSet<Name>, Vec<Frame>> = BTreeMap::new();
        for frame in frames {
            let names = frame.columns().iter().filter(|column| in_key(column, spec)).map(|column| column.name.clone());
            alike.entry(names.collect()).or_default().push(frame);
        }
        let merged = alike.into_values().map(|frames| merge_equal_keys(frames, context));
        frames =
            context.parallel(merged.collect::<Result<Vec<_>>>()?.concat(), |frame| Ok(merge_states(&frame, spec)))?;
        last.reducer = final_reducer(spec.reducer.clone());
    }
    let grouped = match &spec.group {
        Some(by) => group(
            frames,
            &Group { key: by.key.without([COUNT]), carried: by.carried.with([COUNT]), ..by.clone() },
            context,
        )?,
        None => merge_equal_keys(frames, context)?,
    };
    aggregate(grouped, &last, context)
}

/// What `reducer` gives, from partial sums and their counts.
fn final_reducer(reducer: Reducer) -> Reducer {
    let name = reducer.name();
    let run = move |frame: &Frame, sums: &Array, stretches: &[std::ops::Range<usize>]| {
        let sum = |values: &Array| match reduce(&Reducer::Sum, frame, values, stretches)? {
            Reduced::Values(totals) => Ok(totals),
            Reduced::Rows(_) => Err(crate::diagnostic::Error::internal("a sum picked rows")),
        };
        let counts = sum(&frame.values(COUNT)?)?;
        let count = counts.words().unwrap_or_default();
        let present = BooleanBuffer::collect_bool(count.len(), |at| count[at] > 0).into();
        Ok(Reduced::Values(match (&reducer, &sum(sums)?) {
            (Reducer::Count, _) => Data::from_words(Type::Int, count.to_vec()).into(),
            (Reducer::Mean, totals) if let Data::Float(totals) = totals.data() => {
                Array::from(totals.iter().zip(count).map(|(total, &it)| total / it as f64).collect::<Vec<_>>())
                    .with_nulls(Some(&present))
            }
            (_, totals) => totals.with_nulls(Some(&present)),
        }))
    };
    Reducer::Custom(Arc::new(CustomReducer {
        name,
        selects: false,
        reads: vec![COUNT.into()],
        run: Box::new(run),
        long_table: None,
    }))
}
