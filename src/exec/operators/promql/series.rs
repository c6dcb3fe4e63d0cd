//! Frames seen as series, and series sorted into groups.

use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::frame::{
    Array, Chunks, Column, Data, Frame, KeyEquality, Names, Ranks, Role, TIME, TableRef, VALUE, map_chunks, regroup,
};
use crate::plan::KeyChange;
use crate::provider::WEIGHT;

/// Keys stay, and columns outside them may join them.
pub(crate) const RELABELLED: KeyChange = KeyChange { stable: Names::ALL, rewritten: Names::NONE, added: Names::ALL };

/// The samples of one table, which is `at` that place among some frames.
#[derive(Clone, Copy)]
pub(crate) struct SeriesView<'a> {
    pub at: TableRef,
    pub times: &'a [i64],
    pub values: &'a [f64],
}

fn is_label(column: &Column) -> bool {
    ![TIME, VALUE, WEIGHT].contains(&&*column.name)
}

/// The same rows with `_time` and a float `_value` in each, and without those that lack a time.
pub(crate) fn with_floats(frame: &Frame) -> Result<Frame> {
    let ((_, times), values) = (frame.times(TIME)?, frame.values(VALUE)?);
    let floats = values.to_floats().ok_or_else(|| invalid!("column \"{VALUE}\" holds {}, not numbers", values.ty()))?;
    let floats = Array::new(Data::Float(floats), values.nulls().cloned());
    Ok(without_nulls(
        &frame.clone().with_column(Column::row(TIME, times)).with_column(Column::row(VALUE, floats)),
        TIME,
    ))
}

/// The rows that have a value in the column `name`.
pub(crate) fn without_nulls(frame: &Frame, name: &str) -> Frame {
    frame
        .column(name)
        .and_then(|column| column.array.nulls())
        .map_or_else(|| frame.clone(), |nulls| frame.filter(nulls.inner()))
}

/// Non-empty tables in time order, keyed by all but `_time` and a float `_value`. Two of them may share a key.
pub(crate) fn normalized(mut frames: Vec<Frame>, context: &Context) -> Result<Vec<Frame>> {
    if frames.iter().flat_map(Frame::columns).any(|column| column.role == Role::Row && is_label(column)) {
        frames = regroup(frames, context, |frame| Ok((frame.clone(), Names::except([TIME, VALUE]))))?;
    }
    let normalize = |frame: &Frame| {
        let frame = without_nulls(&with_floats(frame)?, VALUE).without_empty_tables();
        let keyed =
            |column: &Column| Column { role: if is_label(column) { Role::Key } else { Role::Row }, ..column.clone() };
        Ok(frame.with_columns(frame.columns().iter().map(keyed)).sorted(&[TIME.into()], false, context))
    };
    frames.iter().map(normalize).collect()
}

/// Each chunk [`normalized`] by itself, without the columns outside its key that are not `kept`.
pub(crate) fn normalized_chunks(chunks: Chunks, kept: &Names, context: &Context) -> Chunks {
    let (kept, query) = (kept.clone(), context.clone());
    map_chunks(chunks, context.chunk_bytes(), context, move |chunk| {
        normalized(vec![chunk.retain_columns(|column| column.is_key() || kept.contains(&column.name))], &query)
    })
}

/// The values of a float column that has one in each row.
pub(crate) fn floats<'a>(frame: &'a Frame, name: &str) -> &'a [f64] {
    if let Some(Data::Float(values)) = frame.column(name).map(|column| column.array.data()) { values } else { &[] }
}

/// Every table of frames that have been through [`with_floats`], end to end.
pub(crate) fn series_of(frames: &[Frame]) -> Vec<SeriesView<'_>> {
    let mut all = Vec::with_capacity(frames.iter().map(Frame::tables).sum());
    for (frame, position) in frames.iter().zip(0..) {
        let times = frame.column(TIME).and_then(|column| column.array.times()).map_or(&[][..], |times| times);
        let values = floats(frame, VALUE);
        all.extend(frame.ranges().zip(0..).map(|(rows, table)| SeriesView {
            at: TableRef { frame: position, table },
            times: &times[rows.clone()],
            values: &values[rows],
        }));
    }
    all
}

/// The same tables with only the labels in `key`. They are not merged.
pub(crate) fn narrowed(frames: &[Frame], key: &Names) -> Vec<Frame> {
    frames
        .iter()
        .map(|frame| frame.clone().retain_columns(|column| !is_label(column) || key.contains(&column.name)))
        .collect()
}

/// The series that agree on `key`, with the groups and their members in the order of `frames`.
pub(crate) fn groups<'a>(frames: &'a [Frame], key: &Names) -> Vec<Vec<SeriesView<'a>>> {
    let (all, buckets) =
        (series_of(frames), Ranks::of_keys(&narrowed(frames, key), KeyEquality::IgnoreEmpty).buckets());
    let mut groups: Vec<&[u32]> = buckets.iter().collect();
    groups.sort_unstable_by_key(|members| members[0]);
    groups.iter().map(|members| members.iter().map(|&member| all[member as usize]).collect()).collect()
}
