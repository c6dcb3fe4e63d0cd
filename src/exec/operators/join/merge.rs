//! The merge join of whole tables. Invariant: both inputs ascend by their `on` columns, nulls first; this module never sorts rows.
//! Tables pair up by group key, and the join's function sees only rows that are in the output.

use std::collections::BTreeMap;

use arrow::buffer::{NullBuffer, ScalarBuffer};

use super::asof;
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::exec::operators::match_counts::MatchCounts;
use crate::exec::operators::matching::{MatchKeys, always_rises, look_up, merge, rank_both};
use crate::expr::Rows;
use crate::frame::{
    Array, Cell, Column, Frame, KeyEquality, NO_ROW, Names, Ranks, Role, START, STOP, TableRef, coalesce,
    merge_equal_keys, tables_of,
};
use crate::plan::Join;

/// For each pair of frames, their tables with equal keys. A side is absent for tables without a partner.
type Pairings = BTreeMap<[Option<u32>; 2], [Vec<u32>; 2]>;

/// `samples` show the columns of each side, for an outer join to fill with nulls where that side is absent.
pub(crate) fn join(
    inputs: [&Vec<Frame>; 2],
    samples: &[Vec<Frame>; 2],
    spec: &Join,
    counts: &MatchCounts,
    context: &Context,
) -> Result<Vec<Frame>> {
    let mut pairings = pair_tables(inputs, spec);
    let merged;
    let mut inputs = inputs;
    // Scattered partners would make a small frame for each pair of frames.
    if pairings.len() > 2 * (inputs[0].len() + inputs[1].len()) {
        merged = [coalesce(inputs[0].clone())?, coalesce(inputs[1].clone())?];
        inputs = merged.each_ref();
        pairings = pair_tables(inputs, spec);
    }
    let joined = context.parallel(pairings.into_iter().collect(), |(frames, tables)| {
        let own = |side: usize| frames[side].map(|frame| inputs[side][frame as usize].take_tables(&tables[side]));
        let sides = match (own(0), own(1)) {
            (Some(left), Some(right)) => [left, right],
            (Some(left), None) => [left.clone(), stand_in(&left, 1, samples, spec)],
            (None, Some(right)) => [stand_in(&right, 0, samples, spec), right],
            (None, None) => return Ok(None),
        };
        let rows = sides.each_ref().map(Frame::rows);
        let (matched, pairs) = match spec.asof {
            Some(asof) => asof::match_rows(sides, asof, spec.outer[0], &spec.combine)?,
            None => match_rows(sides, spec, context)?,
        };
        if frames.iter().all(Option::is_some) {
            counts.add(rows, pairs);
        }
        let matched = matched.map(|side| side.without_empty_tables());
        (matched[0].tables() > 0).then(|| combine(&matched, spec, context)).transpose()
    })?;
    let joined = joined.into_iter().flatten().collect();
    match spec.key_equality {
        KeyEquality::Strict => Ok(joined),
        KeyEquality::IgnoreEmpty => merge_equal_keys(joined, context),
    }
}

fn pair_tables(inputs: [&Vec<Frame>; 2], spec: &Join) -> Pairings {
    let tables = inputs.map(|frames| tables_of(frames));
    let mut pairings = Pairings::new();
    let mut add = |pair: [Option<TableRef>; 2]| {
        let lists = pairings.entry(pair.map(|side| side.map(|at| at.frame))).or_default();
        (0..2).for_each(|side| lists[side].extend(pair[side].map(|at| at.table)));
    };
    let ranks = Ranks::of_keys(inputs.into_iter().flatten(), spec.key_equality);
    let buckets = ranks.buckets();
    // Going by the left's order leaves its rows where they are.
    for (position, &rank) in ranks.ids.iter().enumerate() {
        let members = buckets.get(rank as usize);
        let (lefts, rights) = members.split_at(members.partition_point(|&at| (at as usize) < tables[0].len()));
        let right = |at: usize| Some(tables[1][at - tables[0].len()]);
        match tables[0].get(position).copied() {
            Some(left) if rights.is_empty() && spec.outer[0] => add([Some(left), None]),
            Some(left) => rights.iter().for_each(|&at| add([Some(left), right(at as usize)])),
            None if lefts.is_empty() && spec.outer[1] => add([None, right(position)]),
            None => {}
        }
    }
    pairings
}

/// Empty partners on `side` for `present`'s tables, with the columns that this side has elsewhere or is asked for.
fn stand_in(present: &Frame, side: usize, samples: &[Vec<Frame>; 2], spec: &Join) -> Frame {
    let empty = present.with_rows(vec![0; present.tables() + 1], []);
    let known = samples[side].iter().flat_map(Frame::columns).map(|it| (&it.name, it.ty()));
    let asked =
        if let Names::Only(names) = spec.combine.reads_for(side, &Names::NONE) { names } else { Default::default() };
    let unknown = spec.on[side].iter().chain(&asked);
    let matched = unknown.map(|name| (name, present.column(name).map_or(crate::frame::Type::Float, Column::ty)));
    known.chain(matched).fold(empty, |frame, (name, ty)| match frame.column(name) {
        Some(_) => frame,
        None => frame.with_column(Column::row(name.clone(), Array::constant(ty, Cell::Null, 0))),
    })
}

fn match_keys(sides: &[Frame; 2], spec: &Join) -> Result<[MatchKeys; 2]> {
    let columns = |side: usize| spec.on[side].iter().map(|name| sides[side].values(name)).collect::<Result<Vec<_>>>();
    let columns = [columns(0)?, columns(1)?];
    let nulls = |side: usize| NullBuffer::union_many(columns[side].iter().map(Array::nulls));
    if let ([left], [right]) = (&columns[0][..], &columns[1][..])
        && let (Some(left), Some(right)) = (left.times(), right.times())
    {
        return Ok([0, 1].map(|side| MatchKeys { values: [left, right][side].clone(), nulls: nulls(side) }));
    }
    let rows = sides[0].rows();
    let both = |(left, right)| rank_both([left, right]);
    let ranks = columns[0].iter().zip(&columns[1]).map(both).fold(Ranks::equal(rows + sides[1].rows()), Ranks::then);
    let values: ScalarBuffer<i64> = ranks.ids.into_iter().map(i64::from).collect();
    let (left, right) = (values.slice(0, rows), values.slice(rows, values.len() - rows));
    Ok([MatchKeys { values: left, nulls: nulls(0) }, MatchKeys { values: right, nulls: nulls(1) }])
}

/// Both sides rearranged so that row `i` of one is the partner of row `i` of the other, and how many pairs matched.
fn match_rows(sides: [Frame; 2], spec: &Join, context: &Context) -> Result<([Frame; 2], usize)> {
    let keys = match_keys(&sides, spec)?;
    let has_nulls = keys.iter().any(|keys| keys.nulls.is_some());
    let is_lookup = !has_nulls && sides[1].ranges().all(|rows| always_rises(&keys[1].values[rows]));
    if is_lookup && sides[0].offsets() == sides[1].offsets() && keys[0].values == keys[1].values {
        return Ok((sides, keys[0].values.len()));
    }
    let is_lookup = is_lookup && !spec.outer[1];
    let mut rows = [0, 1].map(|_| Vec::with_capacity(sides[0].rows()));
    let mut offsets = vec![0];
    for (left, right) in sides[0].ranges().zip(sides[1].ranges()) {
        if is_lookup {
            look_up(&keys, [left, right], spec.outer[0], &mut rows);
        } else {
            merge(&keys, [left, right], spec.outer, &mut rows, context)?;
        }
        offsets.push(rows[0].len());
    }
    let rearranged = |side: usize| match side == 0 && is_lookup && rows[0].len() == sides[0].rows() {
        true => sides[0].clone(),
        false => sides[side].take_rows(&rows[side], &offsets[..]),
    };
    let gaps = |side: usize| rows[side].iter().filter(|&&row| row == NO_ROW).count();
    let unmatched: usize = (0..2).filter(|side| spec.outer[1 - side]).map(gaps).sum();
    Ok(([0, 1].map(rearranged), rows[0].len() - unmatched))
}

fn combine([left, right]: &[Frame; 2], spec: &Join, context: &Context) -> Result<Frame> {
    let mut joined = left.with_columns(Rows::new(&[left, right], context).columns(&spec.combine)?);
    for key in left.keys() {
        let is_blank =
            |cell: Cell| spec.key_equality == KeyEquality::IgnoreEmpty && matches!(cell, Cell::Null | Cell::Str(""));
        let holds = |made: Option<&Column>, table: usize| {
            let (wanted, rows) = (key.array.cell(table), left.range(table));
            let checked = if made.is_some_and(|made| made.role == Role::Row) { rows.len() } else { 1 };
            let found = |row| made.map_or(Cell::Null, |made| made.cell(table, row));
            rows.take(checked)
                .map(found)
                .all(|found| found == wanted && made.is_some() || is_blank(found) && is_blank(wanted))
        };
        let made = joined.column(&key.name);
        // A `group` may keep the bounds in the key without naming them, so the function need not name them either.
        let is_implied = made.is_none() && [START, STOP].contains(&&*key.name);
        let untouched = is_implied || spec.combine.passes(0).contains(&key.name);
        if !untouched && !(0..left.tables()).all(|table| holds(made, table)) {
            let change = if made.is_some() { "changes" } else { "leaves out" };
            return Err(invalid!("the join's function {change} the group key column \"{}\"", key.name).help(
                "start the record from one side, as in `({left with ...})`, and change key columns after the join",
            ));
        }
        joined = joined.with_column(key.clone());
    }
    Ok(joined.sorted_by_name())
}
