//! Set operators and vector matching. Each series is walked beside its partners and keeps its own table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::cardinality::{CardinalityCheck, MatchGroup};
use super::{by_groups, declare, grouping};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::eval::{Builtin, Call};
use crate::exec::promql::{
    BY_GROUP, MatchWatch, SeriesBuilder, SeriesView, apply_by_group, by_series, groups, normalized, normalized_chunks,
    overlaps, timeline,
};
use crate::expr::{Expr, Rows};
use crate::frame::{Chunks, Column, FIELD, Frame, Names, Role, RowOrder, Sorter, Spool, TableOrder, coalesce};
use crate::plan::{KeyChange, Transform};
use crate::value::Value;

pub(crate) fn kernels() -> Vec<Builtin> {
    vec![
        declare("whereMatched", "(<-tables: A, other: B, labels: C, ?mode: D, ?matched: E) => F", where_matched),
        declare("oneInEachGroup", "(<-tables: A, other: B, labels: C, ?mode: D, ?side: D) => A", one_in_each_group),
        declare(
            "joinMany",
            "(<-tables: A, one: B, labels: C, ?mode: D, ?side: D, fn: E, ?when: F, ?without: G) => H",
            join_many,
        ),
    ]
}

/// The frames of two inputs, end to end, and how many the first has.
fn both(mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<(Vec<Frame>, u32)> {
    let second = normalized(coalesce(inputs.remove(1))?, context)?;
    let first = normalized(inputs.remove(0), context)?;
    let count = first.len() as u32;
    Ok(([first, second].concat(), count))
}

/// A group's series from the first input, and those from the second.
fn sides<'a, 'b>(members: &'b [SeriesView<'a>], boundary: u32) -> (&'b [SeriesView<'a>], &'b [SeriesView<'a>]) {
    members.split_at(members.partition_point(|series| series.at.frame < boundary))
}

/// Whether any group has series of both inputs.
fn has_pair(groups: &[Vec<SeriesView>], boundary: u32) -> bool {
    groups.iter().map(|members| sides(members, boundary)).any(|(first, second)| !first.is_empty() && !second.is_empty())
}

fn where_matched(call: &Call) -> Result<Value> {
    let (key, wanted) = (grouping(call)?, call.or::<bool>("matched", true)?);
    let watch = Arc::new(MatchWatch::new(key.clone(), call.site.span, call.context));
    let watched = watch.clone();
    let keep = by_groups(&key.clone(), move |inputs, context| {
        let ((frames, boundary), mut output) = (both(inputs, context)?, SeriesBuilder::default());
        let groups = groups(&frames, &key);
        // With `unless` and `or`, series without a partner are what is wanted.
        watch.saw(frames.split_at(boundary as usize).into(), !wanted || has_pair(&groups, boundary));
        let partnered: Vec<Vec<i64>> = groups.iter().map(|members| timeline(sides(members, boundary).1)).collect();
        let own = groups
            .iter()
            .zip(&partnered)
            .flat_map(|(members, times)| sides(members, boundary).0.iter().map(move |it| (it, times)));
        let mut own: Vec<_> = own.collect();
        own.sort_by_key(|(series, _)| series.at.frame);
        for (series, times) in own {
            let mut done = 0;
            overlaps(times, series.times, |_, rows| {
                output.copy(series, if wanted { rows.clone() } else { done..rows.start });
                done = rows.end;
            });
            output.copy(series, if wanted { 0..0 } else { done..series.times.len() });
            output.close(series.at);
        }
        output.frames(&frames)
    });
    call.node(keep.warning(move || watched.warning().map(Error::info)), vec![call.input()?, call.get("other")?])
}

/// Pairs of tables from two frames, and the stretches of their rows that have equal times.
#[derive(Default)]
struct MatchedRows {
    tables: [Vec<u32>; 2],
    rows: [Vec<Range<usize>>; 2],
    lengths: Vec<usize>,
}

impl MatchedRows {
    fn side(&self, side: usize, frame: &Frame) -> Frame {
        let take = |column: &Column| match column.role {
            Role::Row => column.with_array(column.array.take_ranges(&self.rows[side])),
            _ => column.with_array(column.array.take(&self.tables[side])),
        };
        Frame::new(frame.columns().iter().map(take).collect(), crate::frame::offsets_of(self.lengths.iter().copied()))
    }
}

fn pair(frames: &[Frame], groups: &[MatchGroup]) -> BTreeMap<[u32; 2], MatchedRows> {
    let mut all: Vec<(&SeriesView, &[SeriesView])> =
        groups.iter().flat_map(|group| group.many.iter().map(|it| (it, group.ones))).collect();
    // In their stored order, whole tables need no copying.
    all.sort_by_key(|(series, _)| (series.at.frame, series.at.table));
    let mut pairs = BTreeMap::<_, MatchedRows>::new();
    for (series, ones) in all {
        for one in ones {
            let (pairs, mut length) = (pairs.entry([series.at.frame, one.at.frame]).or_default(), 0);
            let [left, right] = [series, one].map(|it| frames[it.at.frame as usize].range(it.at.table as usize).start);
            overlaps(one.times, series.times, |slot, rows| {
                pairs.rows[0].push(left + rows.start..left + rows.end);
                pairs.rows[1].push(right + slot..right + slot + rows.len());
                length += rows.len();
            });
            if length > 0 {
                pairs.tables[0].push(series.at.table);
                pairs.tables[1].push(one.at.table);
                pairs.lengths.push(length);
            }
        }
    }
    pairs.retain(|_, pairs| !pairs.lengths.is_empty());
    pairs
}

/// Sees all of both inputs before it gives anything, since the join after it would skip the groups that have no partner.
fn one_in_each_group(call: &Call) -> Result<Value> {
    let key = grouping(call)?;
    let detail = format!("kernel, by: {key}");
    let check = {
        let (key, check) = (key.clone(), CardinalityCheck::new(key.clone(), call.or("side", "right")?));
        Arc::new(move |inputs: Vec<Vec<Frame>>, context: &Context| -> Result<()> {
            let (frames, boundary) = both(inputs, context)?;
            check.batch(&frames, &match_groups(&groups(&frames, &key), boundary), context)
        })
    };
    let stream = {
        let (key, check) = (key.clone(), check.clone());
        move |mut inputs: Vec<Chunks>, context: &Context| {
            let ones = Arc::new(Spool::of(inputs.remove(1), context)?);
            let sides = [inputs.remove(0), ones.clone().chunks(context)];
            let series = sides.map(|side| normalized_chunks(side, &Names::ALL, context));
            let check_only = |inputs: Vec<Vec<Frame>>, context: &Context| check(inputs, context).map(|()| Vec::new());
            apply_by_group(series.into(), &key, context, check_only)?.try_for_each(|chunk| chunk.map(drop))?;
            Sorter::sort(ones.chunks(context), RowOrder::of_tables(TableOrder::Key), context)
        }
    };
    let run = Transform::new(move |inputs, context| {
        let ones = inputs[1].clone();
        if groups(&normalized(ones.clone(), context)?, &key).iter().any(|members| members.len() > 1) {
            check(inputs, context)?;
        }
        Ok(ones)
    });
    call.node(run.detail(detail).streaming(BY_GROUP, stream), vec![call.get("other")?, call.input()?])
}

fn match_groups<'a>(groups: &'a [Vec<SeriesView<'a>>], boundary: u32) -> Vec<MatchGroup<'a>> {
    groups.iter().map(|members| sides(members, boundary)).map(|(many, ones)| MatchGroup { many, ones }).collect()
}

fn join_many(call: &Call) -> Result<Value> {
    const SIDES: &[&str] = &["left", "right"];
    let key = grouping(call)?;
    let kept = Names::except(call.columns("without", &[FIELD])?);
    let check = CardinalityCheck::new(key.clone(), call.or("side", "right")?);
    let combine = call.row_function("fn", SIDES)?;
    let when: Option<Arc<Expr>> =
        call.optional::<&Value>("when")?.map(|_| call.row_function("when", SIDES)).transpose()?;
    let stable = key.intersect(&kept).intersect(&combine.passes(0));
    let keys = KeyChange { stable: stable.clone(), rewritten: stable.complement(), added: Names::ALL };
    let detail = format!("kernel, by: {key}");
    let watch = Arc::new(MatchWatch::new(key.clone(), call.site.span, call.context));
    let (watched, is_mirrored) = (watch.clone(), call.or::<&str>("side", "right")? == "left");
    // Results of different match groups may come to have the same labels, unless they differ in the stable ones.
    let join = by_groups(&stable, move |inputs, context| {
        let (frames, boundary) = both(inputs, context)?;
        let groups = groups(&frames, &key);
        let (many, ones) = frames.split_at(boundary as usize);
        watch.saw(if is_mirrored { [ones, many] } else { [many, ones] }, has_pair(&groups, boundary));
        let groups = match_groups(&groups, boundary);
        check.batch(&frames, &groups, context)?;
        let joined = context.parallel(pair(&frames, &groups).into_iter().collect(), |(at, pairs)| {
            let [left, right] = [0, 1].map(|side| pairs.side(side, &frames[at[side] as usize]));
            let sides = [&left, &right];
            let joined = left.with_columns(Rows::new(&sides, context).columns(&combine)?);
            when.as_ref()
                .map_or(Ok(joined.clone()), |when| Ok(joined.filter(&Rows::new(&sides, context).test_rows(when)?)))
        })?;
        by_series(joined, &kept, context)
    });
    call.node(join.keys(keys).detail(detail).warning(move || watched.warning()), vec![call.input()?, call.get("one")?])
}
