//! How far in time one input row can change the output. Views find their stale rows by it, and the executor finds
//! the operators that can work on a long series in pieces.
//!
//! Each row has a place in time: at first its `_time`. If a step mixes only rows that share a window or a time, it
//! moves a row's influence by a bounded distance. The distances along a path add up.

use std::collections::{BTreeMap, BTreeSet};

use super::{AsOf, Filter, Join, Op, Projection, Transform, Window};
use crate::expr::{Expr, RowOp, TimeMove};
use crate::frame::{Name, Names, START, STOP, TIME};
use crate::time::{DAY, Duration, HOUR, Zone};

/// The input rows that one output row of an operator depends on.
enum RowScope<'a> {
    /// One row.
    Row,
    /// Rows that agree in some columns: the first list names them in the first input, and the second in the others.
    Matching([&'a [Name]; 2]),
    /// Rows whose times in some columns, named as for `Matching`, are a bounded distance apart.
    Nearby([&'a [Name]; 2]),
    /// Any rows of a table.
    Table,
}

impl Op {
    /// What an output row depends on. To run in pieces of time, an operator must also be in `keeps_time_order`.
    fn row_scope(&self) -> RowScope<'_> {
        match self {
            Op::Scan(_)
            | Op::Range { .. }
            | Op::Filter(_)
            | Op::Project(_)
            | Op::Map(_)
            | Op::Group(_)
            | Op::Sort(_)
            | Op::Window(_)
            | Op::Unwindow(_)
            | Op::Union
            | Op::Yield(_) => RowScope::Row,
            Op::MergeJoin(join) => match join.asof {
                None => RowScope::Matching([&join.on[0], &join.on[1]]),
                Some(AsOf { tolerance: Some(_), .. }) => RowScope::Nearby([&join.on[0], &join.on[1]]),
                Some(AsOf { tolerance: None, .. }) => RowScope::Table,
            },
            Op::Limit(_)
            | Op::TopK { .. }
            | Op::Aggregate(_)
            | Op::OverTime(_)
            | Op::AcrossSeries(_)
            | Op::Write(_)
            | Op::Remote(_) => RowScope::Table,
            Op::EquiJoin(join) => RowScope::Matching([&join.on, &join.on]),
            Op::Pivot(pivot) => RowScope::Matching([&pivot.row_key, &pivot.row_key]),
            Op::Custom(custom) if custom.is_row_wise => RowScope::Row,
            Op::Custom(_) => RowScope::Table,
        }
    }

    /// Whether the output rows in an interval of `_time` come from just the input rows in it, so that the outputs of
    /// consecutive intervals, put end to end, are the whole output.
    pub(crate) fn is_local_in_time(&self) -> bool {
        let reaches_no_other_time = match self.row_scope() {
            RowScope::Row => true,
            RowScope::Matching(on) => on.into_iter().all(is_just_time),
            RowScope::Nearby(_) | RowScope::Table => false,
        };
        reaches_no_other_time && self.keeps_time_order()
    }

    /// Whether rows keep their `_time` and still ascend by it, in tables that do not depend on which rows there are.
    fn keeps_time_order(&self) -> bool {
        match self {
            Op::Filter(Filter { keep_empty: false, .. }) | Op::Project(_) | Op::Map(_) | Op::Yield(_) => {
                self.passes_in_order().is_some_and(|passed| passed.contains(TIME))
            }
            Op::Sort(sort) => is_just_time(&sort.columns) && !sort.descending,
            Op::MergeJoin(join) => (0..2).any(|side| join.keeps_order_of(side)),
            _ => false,
        }
    }
}

fn is_just_time(columns: &[Name]) -> bool {
    matches!(columns, [only] if &**only == TIME)
}

/// How far the rows of a stream can be, in time, from the stored points that they depend on.
#[derive(Clone, Default)]
pub(crate) struct TimeReach {
    /// A row depends only on points at most this far from the time in any of its [`TimeColumn`]s.
    pub distance: i64,
    /// The longest stretch of points that one row needs, such as a window.
    pub widest: i64,
    columns: BTreeMap<Name, TimeColumn>,
    /// Those of `columns` that are in the group key. With one, a table covers a bounded time.
    keyed: BTreeSet<Name>,
}

/// A column that holds a time within reach of the row's input.
#[derive(Clone, Default)]
pub(crate) struct TimeColumn {
    /// How far before that time the input can begin.
    pub behind: i64,
    /// If it holds the ends of windows, the view or the step that made them.
    pub ends_of: Option<Name>,
    /// The longest unit that a row function has rounded it to.
    rounded_to: i64,
}

impl TimeColumn {
    fn moved(&self, by: i64) -> TimeColumn {
        TimeColumn {
            behind: self.behind.saturating_add(by.max(0)),
            ends_of: self.ends_of.clone().filter(|_| by >= 0),
            rounded_to: self.rounded_to,
        }
    }

    /// What holds for a column that takes its values from either.
    fn or(self, other: &TimeColumn) -> TimeColumn {
        TimeColumn {
            behind: self.behind.max(other.behind),
            ends_of: self.ends_of.or(other.ends_of.clone()),
            rounded_to: self.rounded_to.max(other.rounded_to),
        }
    }
}

impl TimeReach {
    /// The reach of a bucket's own rows. `ends_of` names the bucket if its times are the ends of windows.
    pub(crate) fn of_bucket(ends_of: Option<Name>) -> TimeReach {
        let time = TimeColumn { ends_of, ..TimeColumn::default() };
        TimeReach { columns: [(TIME.into(), time)].into(), ..TimeReach::default() }
    }

    /// The column `name`, if its times follow from those of the input.
    pub(crate) fn column(&self, name: &str) -> Option<&TimeColumn> {
        self.columns.get(name)
    }

    /// The reach of what `op` makes of its inputs. There is none if one point can change rows at any distance.
    pub(crate) fn after(op: &Op, inputs: &[&TimeReach]) -> Option<TimeReach> {
        let mut reach = TimeReach::where_inputs_meet(op, inputs)?;
        let (is_bounded, matched) = match op.row_scope() {
            RowScope::Row => (true, Vec::new()),
            RowScope::Matching(on) | RowScope::Nearby(on) => {
                let matched = matched_times(on, inputs);
                (!matched.is_empty(), matched)
            }
            RowScope::Table => (false, Vec::new()),
        };
        if !is_bounded && reach.keyed.is_empty() {
            return None;
        }
        reach.follow_columns(op, inputs, matched);
        let stable = op.key_change().stable;
        let is_keyed = |name: &&Name| match op {
            Op::Window(window) if window.written().contains(&&***name) => true,
            Op::Group(_) => stable.contains(name),
            _ => stable.contains(name) && reach.keyed.contains(*name),
        };
        reach.keyed = reach.columns.keys().filter(is_keyed).cloned().collect();
        Some(reach)
    }

    /// What holds for the rows of all the inputs.
    fn where_inputs_meet(op: &Op, inputs: &[&TimeReach]) -> Option<TimeReach> {
        let (&first, others) = inputs.split_first()?;
        let mut reach = first.clone();
        for other in others {
            // Rows that meet at one time come from input this far apart, as in a join with the day before.
            let apart = match (reach.column(TIME), other.column(TIME)) {
                (Some(left), Some(right)) if !matches!(op, Op::Union) => (left.behind - right.behind).abs(),
                _ => 0,
            };
            let common = |(name, column): (Name, TimeColumn)| Some((name.clone(), column.or(other.column(&name)?)));
            reach = TimeReach {
                distance: reach.distance.max(other.distance),
                widest: reach.widest.max(other.widest).max(apart),
                columns: reach.columns.into_iter().filter_map(common).collect(),
                keyed: &reach.keyed & &other.keyed,
            };
        }
        Some(reach)
    }

    /// Finds the time columns of `op`'s output. `matched` are those that it matches rows on.
    fn follow_columns(&mut self, op: &Op, inputs: &[&TimeReach], matched: Vec<Name>) {
        // What the rows that are mixed into one have in common.
        let agreed = Names::Only(inputs[0].keyed.clone()).with(matched);
        match op {
            Op::Sort(_) | Op::TopK { .. } | Op::Union => {}
            Op::Aggregate(aggregate) if aggregate.reducer.selects() => {}
            Op::Project(projection) => {
                self.keep(&op.passes_in_order().unwrap_or(Names::NONE));
                match projection {
                    Projection::Rename(pairs) => pairs.iter().for_each(|(from, to)| self.copy(inputs[0], from, to)),
                    Projection::Duplicate { column, to } => self.copy(inputs[0], column, to),
                    Projection::Keep(_) | Projection::Set { .. } => {}
                }
            }
            Op::Map(record) => self.follow_record(record, inputs),
            Op::MergeJoin(join) => self.follow_join(join, inputs),
            Op::Window(window) => self.follow_window(window),
            Op::Unwindow(unwindow) => {
                self.copy(inputs[0], &unwindow.time_source, &unwindow.time_target);
                self.keep(&Names::except([START, STOP]));
            }
            Op::Custom(transform) => self.follow_transform(transform, &agreed),
            _ => self.keep(&op.passes_in_order().unwrap_or(agreed)),
        }
    }

    fn keep(&mut self, names: &Names) {
        self.columns.retain(|name, _| names.contains(name));
    }

    fn copy(&mut self, input: &TimeReach, from: &str, to: &Name) {
        match input.column(from) {
            Some(column) => self.columns.insert(to.clone(), column.clone()),
            None => self.columns.remove(to),
        };
    }

    fn follow_record(&mut self, record: &Expr, inputs: &[&TimeReach]) {
        let fields = if let RowOp::Record { fields, .. } = &record.kind { &fields[..] } else { &[] };
        let names = inputs.iter().flat_map(|input| input.columns.keys()).chain(fields.iter().map(|(name, _)| name));
        let mut farthest_move = 0;
        self.columns.clear();
        for name in names {
            if let Some((column, moved_by)) = record.field(name).and_then(|field| as_time_column(&field, inputs)) {
                farthest_move = farthest_move.max(moved_by);
                self.widest = self.widest.max(column.rounded_to);
                self.columns.insert(name.clone(), column);
            }
        }
        self.distance = self.distance.saturating_add(farthest_move);
    }

    /// A joined row needs the input of both partners, whichever of them its times come from.
    fn follow_join(&mut self, join: &Join, inputs: &[&TimeReach]) {
        let sides = || inputs.iter().zip(&join.on).enumerate();
        // From a time that is not matched on, the way leads to its row's points, to the matched time, and on to the
        // partner's points.
        let reads_unmatched_time = sides().any(|(side, (input, on))| {
            let read = join.combine.reads(side);
            input.columns.keys().any(|name| read.contains(name) && !on.contains(name) && !self.keyed.contains(name))
        });
        self.distance = self.distance.saturating_mul(if reads_unmatched_time { 3 } else { 1 });
        self.follow_record(&join.combine, inputs);
        let partners = sides().flat_map(|(_, (input, on))| on.iter().filter_map(|name| input.column(name)));
        let behind = partners.map(|column| column.behind).max().unwrap_or(0);
        self.columns.values_mut().for_each(|column| column.behind = column.behind.max(behind));
        if let Some(asof) = join.asof.filter(|asof| asof.tolerance.is_some()) {
            let read = join.combine.reads(1);
            self.follow_search(asof, inputs[1].columns.keys().any(|name| read.contains(name)));
        }
    }

    /// A row of an as-of join needs all the right rows that it chose among. A time from the right may lie anywhere
    /// among those.
    fn follow_search(&mut self, asof: AsOf, reads_right_time: bool) {
        let [before, after] = asof.limits().map(|limit| limit as i64);
        let searched = before.saturating_add(after);
        let (distance, behind) = if reads_right_time { (searched, searched) } else { (before.max(after), before) };
        self.distance = self.distance.saturating_add(distance);
        self.widest = self.widest.saturating_add(searched);
        self.columns.values_mut().for_each(|column| *column = column.moved(behind));
    }

    fn follow_window(&mut self, window: &Window) {
        let start = self.column(&window.time_column).filter(|_| !window.windows.is_infinite()).cloned();
        self.keep(&Names::except(window.written()));
        let Some(start) = start else { return };
        let (period, is_zoned) = (window.windows.period, window.windows.zone != Zone::UTC);
        let summer_time = if is_zoned { HOUR } else { 0 };
        let anywhere = start.moved(longest(period, false).saturating_add(summer_time));
        self.distance = self.distance.saturating_add(longest(period, is_zoned));
        self.widest = self.widest.max(longest(period, false));
        self.columns.values_mut().for_each(|column| *column = column.clone().or(&anywhere));
        let stop = TimeColumn { ends_of: Some("the step before".into()), ..anywhere };
        self.columns.insert(window.stop_column.clone(), stop);
        self.columns.insert(window.start_column.clone(), start);
    }

    fn follow_transform(&mut self, transform: &Transform, agreed: &Names) {
        self.distance = self.distance.saturating_add(longest(transform.shift, false));
        if let Some((_, unit)) = &transform.rounds {
            self.distance = self.distance.saturating_add(longest(*unit, true));
            self.widest = self.widest.max(length(*unit));
        }
        let rounded = transform.rounds.iter().map(|(column, _)| column);
        match length(transform.shift) {
            0 => self.keep(&transform.passes.union(agreed).with(rounded)),
            shift => self.columns.values_mut().for_each(|column| *column = column.moved(shift)),
        }
    }
}

/// Those of the first input's columns in `on` that are time columns, as are their partners in the other inputs.
fn matched_times([first, others]: [&[Name]; 2], inputs: &[&TimeReach]) -> Vec<Name> {
    let are_times = |(own, partner): &(&Name, &Name)| {
        inputs[0].column(own).is_some() && inputs[1..].iter().all(|input| input.column(partner).is_some())
    };
    first.iter().zip(others).filter(are_times).map(|(own, _)| own.clone()).collect()
}

/// The time column that `expr` gives and how far it moves one, if that is bounded.
fn as_time_column(expr: &Expr, inputs: &[&TimeReach]) -> Option<(TimeColumn, i64)> {
    match &expr.kind {
        RowOp::Column(input, name) => Some((inputs[*input].column(name)?.clone(), 0)),
        RowOp::If(_, then, otherwise) => {
            let (then, then_moves) = as_time_column(then, inputs)?;
            let (otherwise, otherwise_moves) = as_time_column(otherwise, inputs)?;
            Some((then.or(&otherwise), then_moves.max(otherwise_moves)))
        }
        RowOp::Call { function, arguments, .. } => {
            let direction = match function.moves_time? {
                TimeMove::Add => 1,
                TimeMove::Subtract => -1,
                TimeMove::Truncate => 0,
            };
            let (constants, varying): (Vec<_>, Vec<_>) =
                arguments.iter().partition(|it| matches!(it.kind, RowOp::Const(_)));
            let values = || {
                constants.iter().filter_map(|it| if let RowOp::Const(value) = &it.kind { Some(value) } else { None })
            };
            let duration: Duration = values().find_map(|value| value.read().ok())?;
            let is_zoned = values().any(|value| value.read::<Zone>().is_ok_and(|zone| zone != Zone::UTC));
            let [time] = varying[..] else { return None };
            let (mut column, moved_by) = as_time_column(time, inputs)?;
            if function.moves_time == Some(TimeMove::Truncate) {
                column.rounded_to = column.rounded_to.max(length(duration));
            }
            let moved = column.moved(length(duration).saturating_mul(direction));
            Some((moved, moved_by.saturating_add(longest(duration, is_zoned))))
        }
        _ => None,
    }
}

/// The most that a duration lasts on a clock that never changes. It keeps its sign.
fn length(duration: Duration) -> i64 {
    duration.months.saturating_mul(31 * DAY).saturating_add(duration.nanos)
}

/// No less than a duration lasts anywhere. Some zones have skipped a whole day.
fn longest(duration: Duration, is_zoned: bool) -> i64 {
    length(duration).saturating_abs().saturating_add(if is_zoned { 25 * HOUR } else { 0 })
}
