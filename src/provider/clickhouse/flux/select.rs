//! Turns what a plan demands of some rows into the `SELECT` that gives it the fewest.
//!
//! Invariant: each series' rows come in time order, with the columns of a [`RowSelect`]. Where one row stands for
//! several, they lie in one window, and the steps that read it get the same result from it.

use super::super::fetch::{Naming, RowSelect};
use super::super::relation::{NO_GROUP, Relation};
use super::super::sql::{list, stretch_number};
use super::combine::ComputedRows;
use super::grid::grid;
use super::merges::{MOST_MAPPED_SERIES, Merges};
use super::term::{ALWAYS, NEVER, Term, not, zero};
use crate::frame::Type;
use crate::plan::Reducer;
use crate::provider::{Demand, Edge};
use crate::time::Windows;

/// The weight of a row that stands for itself.
const ONE: &str = "toUInt8(1)";
/// A window's number and a kind of value share one key, which hashes quicker than two.
const KINDS: u64 = 4;

/// A query for some rows. What is demanded of them concerns their first column.
pub(super) struct Select<'a> {
    /// At least one. They have the same series and types.
    pub branches: &'a [ComputedRows],
    pub demand: &'a Demand,
    pub merges: Option<&'a Merges>,
}

/// The expressions for a row of the reply.
struct ReplyRow {
    id: String,
    time: String,
    nulls: String,
    weight: String,
    values: Vec<String>,
}

impl ReplyRow {
    /// Each row as it is.
    fn of(rows: &ComputedRows) -> ReplyRow {
        let nullable = rows.columns.iter().enumerate().filter(|(_, column)| column.is_null != NEVER);
        let bits: Vec<String> = nullable
            .map(|(at, it)| if at == 0 { it.is_null.clone() } else { format!("{} * {}", it.is_null, 1 << at) })
            .collect();
        ReplyRow {
            id: rows.relation.short_id(),
            time: rows.relation.time.clone(),
            nulls: format!("toUInt8({})", if bits.is_empty() { NEVER.into() } else { bits.join(" + ") }),
            weight: ONE.into(),
            values: rows.columns.iter().map(|column| column.value.clone()).collect(),
        }
    }

    /// The list that follows `SELECT`. ClickHouse 18 cannot unite constants that differ, so `is_united` hides them.
    fn named(&self, is_united: bool) -> String {
        let all = [&self.id, &self.time, &self.nulls, &self.weight].into_iter().chain(&self.values);
        let column =
            |(sql, name)| if is_united { format!("materialize({sql}) AS {name}") } else { format!("{sql} AS {name}") };
        list(all.zip(column_names(self.values.len())).map(column))
    }
}

fn column_names(values: usize) -> Vec<String> {
    let fixed = ["_m_id", "_m_time", "_m_nulls", "_m_weight"].map(String::from);
    fixed.into_iter().chain((0..values).map(|at| format!("_m_v{at}"))).collect()
}

/// What orders the rows of a series.
fn arrival_order(relation: &Relation) -> Vec<String> {
    [&relation.time].into_iter().chain(&relation.tie_breakers).cloned().collect()
}

/// The origin and length of the stretches within which rows are reduced, if they are not all reduced together.
type Stretches = Option<(i64, u64)>;

/// The earliest time that a row's stretch can have. Unlike the earliest that it does have, it needs no aggregate.
fn first_time(relation: &Relation, stretches: Stretches) -> String {
    let start = format!("toInt64({})", relation.range.start);
    let Some((origin, length)) = stretches else { return format!("materialize({start})") };
    let number = stretch_number(&relation.time, origin, length);
    format!("greatest(toInt64({number} * {length} + toInt64({origin})), {start})")
}

impl Select<'_> {
    /// The statement.
    pub(super) fn statement(&self) -> Option<RowSelect> {
        let (rows, is_single) = (&self.branches[0], self.branches.len() == 1);
        match (self.demand, self.demand.edge()) {
            (Demand::Aggregate { reducer, windows, usage }, _) if let Some(stretches) = self.stretches(windows) => {
                self.aggregate(reducer, stretches, usage.shows_times)
            }
            (Demand::Top { count, descending, .. }, _) if is_single => self.top(*count, *descending),
            (_, Some(Edge { rows: 1, from_end, skips_nulls })) if is_single => {
                self.for_each_series(|rows| self.picked_at_end(rows, from_end, skips_nulls, None))
            }
            (_, Some(Edge { rows: count, from_end, skips_nulls: false })) if is_single => {
                let direction = if from_end { " DESC" } else { "" };
                let order = arrival_order(&rows.relation).into_iter().map(|key| key + direction);
                self.limited("", &format!("ORDER BY _m_id, {} LIMIT {count} BY _m_id", list(order)))
            }
            _ => self.all_rows(),
        }
    }

    fn stretches(&self, windows: &Option<Windows>) -> Option<Stretches> {
        match windows.filter(|windows| !windows.is_infinite()) {
            Some(windows) => grid(&windows, self.branches[0].relation.range).filter(|it| it.1 >= KINDS).map(Some),
            None => Some(None),
        }
    }

    fn reply(&self, sql: String, merges_shards: bool) -> Option<RowSelect> {
        let ComputedRows { relation, columns } = &self.branches[0];
        let types = columns.iter().map(|column| column.ty).collect::<Option<_>>()?;
        let series = relation.series.clone();
        Some(RowSelect { sql, sql_for_missing: None, types, naming: Naming::Short, series, merges_shards })
    }

    fn named(&self, row: &ReplyRow) -> String {
        row.named(self.branches.len() > 1)
    }

    /// The rows that `select` gives for all branches, in no order.
    fn united(&self, select: impl Fn(&ComputedRows) -> String) -> String {
        match self.branches {
            [only] => select(only),
            all => self.reading(&all.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ")),
        }
    }

    /// The columns of the reply from a subquery.
    fn reading(&self, subquery: &str) -> String {
        format!("SELECT {} FROM ({subquery})", list(column_names(self.branches[0].columns.len())))
    }

    /// Whether a series may lie on several shards, whose rows the server that is asked must then put together.
    fn spans_shards(&self) -> bool {
        self.branches[0].relation.shard_from.is_none()
    }

    fn all_rows(&self) -> Option<RowSelect> {
        let sql = self.united(|rows| format!("SELECT {} {}", self.named(&ReplyRow::of(rows)), rows.relation.clauses()));
        let ties: String = self.branches[0].relation.tie_breakers.iter().map(|tie| format!(", {tie}")).collect();
        self.reply(format!("{sql} ORDER BY _m_id, _m_time{ties}"), self.spans_shards())
    }

    /// The rows that `limit` leaves on each shard. `extra` is further columns that it needs.
    fn limited(&self, extra: &str, limit: &str) -> Option<RowSelect> {
        let rows = &self.branches[0];
        let ties = rows.relation.tie_breakers.iter().enumerate();
        let named_ties: String = ties.clone().map(|(at, tie)| format!(", {tie} AS _m_tie{at}")).collect();
        let tie_names: String = ties.map(|(at, _)| format!(", _m_tie{at}")).collect();
        let (columns, clauses) = (self.named(&ReplyRow::of(rows)), rows.relation.clauses());
        let sql = self.reading(&format!("SELECT {columns}{named_ties}{extra} {clauses} {limit}"));
        self.reply(format!("{sql} ORDER BY _m_id, _m_time{tie_names}"), false)
    }

    /// The first rows of a stable sort, in which nulls come first and NaN is the lowest number.
    fn top(&self, count: usize, descending: bool) -> Option<RowSelect> {
        let ComputedRows { relation, columns } = &self.branches[0];
        let Some(Term { ty, value, is_null }) = columns.first() else { return self.all_rows() };
        let mut order = Vec::new();
        // Adding zero makes -0 the same as 0.
        let mut rank = if *ty == Some(Type::Float) { format!("({value} + toFloat64(0))") } else { value.clone() };
        if is_null != NEVER {
            order.push(format!("{is_null} DESC"));
            rank = format!("if({is_null}, {}, {rank})", zero(*ty));
        }
        order.push(rank + if descending { " DESC NULLS LAST" } else { " ASC NULLS FIRST" });
        let (order, arrival) = (list(order), list(arrival_order(relation)));
        let Some(merges) = self.merges.filter(|merges| merges.can_select) else {
            return self.limited("", &format!("ORDER BY _m_id, {order}, {arrival} LIMIT {count} BY _m_id"));
        };
        let (place, groups) = merges.places(relation, "_m_id");
        let (extra, order) = (format!(", {place} AS _m_place"), format!("{order}, _m_place, {arrival} LIMIT {count}"));
        if groups == 1 {
            return self.limited(&extra, &format!("AND _m_place != {NO_GROUP} ORDER BY {order}"));
        }
        let extra = format!("{extra}, intDiv(_m_place, {MOST_MAPPED_SERIES}) AS _m_group");
        self.limited(&extra, &format!("ORDER BY _m_group, {order} BY _m_group"))
    }

    fn aggregate(&self, reducer: &Reducer, stretches: Stretches, shows_times: bool) -> Option<RowSelect> {
        let ty = self.branches[0].columns.first().and_then(|column| column.ty);
        let is_number = ty.is_some_and(Type::is_numeric);
        let from_end = matches!(reducer, Reducer::Last);
        let picked = match reducer {
            Reducer::Count => return self.totals(reducer, stretches),
            Reducer::Sum if is_number => return self.totals(reducer, stretches),
            Reducer::Mean if ty == Some(Type::Float) => return self.totals(reducer, stretches),
            Reducer::First | Reducer::Last => self.united(|rows| self.picked_at_end(rows, from_end, true, stretches)),
            Reducer::Min | Reducer::Max if is_number || ty == Some(Type::Time) => {
                let highest = matches!(reducer, Reducer::Max);
                self.united(|rows| self.picked_extreme(rows, highest, stretches, shows_times))
            }
            // A sum of integers wraps around, and their mean does not.
            Reducer::Mean if is_number => return self.all_rows(),
            Reducer::Custom(_) => return self.all_rows(),
            // The aggregate fails, and one row is enough for that.
            _ => return self.for_each_series(|rows| self.picked_at_end(rows, false, true, stretches)),
        };
        let sql = match (self.merges.filter(|merges| merges.can_select), stretches) {
            (Some(merges), Some(stretches)) => self.best_of_groups(&picked, reducer, merges, stretches),
            _ => picked,
        };
        self.reply(format!("{sql} ORDER BY _m_id, _m_time"), self.spans_shards())
    }

    fn for_each_series(&self, select: impl Fn(&ComputedRows) -> String) -> Option<RowSelect> {
        self.reply(format!("{} ORDER BY _m_id, _m_time", self.united(select)), self.spans_shards())
    }

    /// One row for each id, stretch and kind. `kind` is an expression below [`KINDS`].
    fn grouped(&self, rows: &ComputedRows, row: &ReplyRow, has_ids: bool, stretches: Stretches, kind: &str) -> String {
        let stretch = stretches.map(|(origin, length)| stretch_number(&rows.relation.time, origin, length));
        let key = match (stretch, kind) {
            (stretch, NEVER | ALWAYS) => stretch,
            (Some(stretch), _) => Some(format!("{stretch} * {KINDS} + {kind}")),
            (None, _) => Some(kind.into()),
        };
        let keys = list(has_ids.then(|| "_m_id".to_string()).into_iter().chain(key));
        // Without keys there would be a row even for no input.
        let grouping = if keys.is_empty() { "HAVING count() > 0".into() } else { format!("GROUP BY {keys}") };
        format!("SELECT {} {} {grouping}", self.named(row), rows.relation.clauses())
    }

    /// Counts or sums, for each series or for each group.
    fn totals(&self, reducer: &Reducer, stretches: Stretches) -> Option<RowSelect> {
        let groups_of = |rows: &ComputedRows| self.merges.map(|merges| merges.groups(&rows.relation));
        let groups = match groups_of(&self.branches[0]) {
            Some(groups) => Some(groups?),
            None => None,
        };
        let select = |rows: &ComputedRows| {
            let mut row = ReplyRow { time: first_time(&rows.relation, stretches), ..ReplyRow::of(rows) };
            row.weight = "count()".into();
            row.nulls = "toUInt8(0)".into();
            row.values = rows.columns.iter().map(|column| zero(column.ty).into()).collect();
            if let (Reducer::Sum | Reducer::Mean, [Term { value, is_null, .. }]) = (reducer, &rows.columns[..]) {
                row.values[0] = format!("sum({value})");
                if is_null != NEVER {
                    row.values[0] = format!("sumIf({value}, {})", not(is_null));
                    row.weight = format!("countIf({})", not(is_null));
                    row.nulls = format!("({} = 0)", row.weight);
                }
            }
            if matches!(reducer, Reducer::Sum) {
                row.weight = ONE.into();
            }
            let number = groups_of(rows).flatten().map(|groups| groups.number);
            if let Some(number) = &number {
                row.id = format!("toUInt64({})", number.as_deref().unwrap_or("0"));
            }
            self.grouped(rows, &row, number != Some(None), stretches, NEVER)
        };
        let statement = |branches| format!("{} ORDER BY _m_id, _m_time", Select { branches, ..*self }.united(select));
        // The later branches of a pivot often have only nulls, which add nothing to a series that has a total.
        let (first, later) = self.branches.split_at(1);
        let is_null = |rows: &ComputedRows| matches!(&rows.columns[..], [only] if only.is_null == ALWAYS);
        let skips_nulls = matches!(reducer, Reducer::Sum | Reducer::Mean);
        let can_wait = skips_nulls && stretches.is_none() && !later.is_empty() && later.iter().all(is_null);
        let sql = statement(if can_wait { first } else { self.branches });
        let mut reply = self.reply(sql, groups.is_some() || self.spans_shards())?;
        reply.sql_for_missing = can_wait.then(|| statement(later));
        Some(match groups {
            Some(groups) => RowSelect { naming: Naming::Position, series: groups.representatives, ..reply },
            None => reply,
        })
    }

    /// The first or the last row of each series and stretch. With `skips_nulls`, both that with a value and that without.
    fn picked_at_end(&self, rows: &ComputedRows, from_end: bool, skips_nulls: bool, stretches: Stretches) -> String {
        let (end, pick) = if from_end { ("max", "argMax") } else { ("min", "argMin") };
        let (plain, order) = (ReplyRow::of(rows), list(arrival_order(&rows.relation)));
        let picked = |column: &String| format!("{pick}({column}, ({order}))");
        let row = ReplyRow {
            time: format!("{end}({})", plain.time),
            nulls: if rows.columns.iter().all(|it| it.is_null == NEVER) {
                plain.nulls.clone()
            } else {
                picked(&plain.nulls)
            },
            values: plain.values.iter().map(picked).collect(),
            ..plain
        };
        let kind = rows.columns.first().filter(|_| skips_nulls).map_or(NEVER, |column| &column.is_null);
        self.grouped(rows, &row, true, stretches, kind)
    }

    /// The earliest row with the lowest or highest value in each series and stretch. Nulls and NaN have no rank, so
    /// each get a row of their own, which wins only where there is nothing else.
    fn picked_extreme(&self, rows: &ComputedRows, highest: bool, stretches: Stretches, shows_times: bool) -> String {
        let (Term { ty, value, is_null }, plain) = (&rows.columns[0], ReplyRow::of(rows));
        let (is_float, is_alone) = (*ty == Some(Type::Float), rows.columns.len() == 1);
        let unless_null = |kind: String| match &**is_null {
            NEVER => kind,
            ALWAYS => ALWAYS.into(),
            _ => format!("greatest({is_null} * 3, {kind})"),
        };
        let nulls = format!("max({})", plain.nulls);
        if !shows_times && is_alone && rows.relation.tie_breakers.is_empty() {
            // Comparing tuples is slow. Equal values then differ only in the sign of a zero.
            let (mut best, mut kind) = (format!("{}({value})", if highest { "max" } else { "min" }), is_null.clone());
            if is_float {
                best = format!("if({best} = 0, argMinIf({value}, {}, {value} = 0), {best})", plain.time);
                kind = unless_null(format!("isNaN({value})"));
            }
            let row = ReplyRow { time: format!("min({})", plain.time), nulls, values: vec![best], ..plain };
            return self.grouped(rows, &row, true, stretches, &kind);
        }
        let reversed = |number: &str| match (highest, is_float) {
            (false, _) => number.to_string(),
            (true, true) => format!("negate({number})"),
            (true, false) => format!("bitNot({number})"),
        };
        let mut parts = [vec![reversed(value)], arrival_order(&rows.relation)].concat();
        let first_other = parts.len() + 1;
        parts.extend(plain.values[1..].iter().chain([&plain.nulls]).filter(|_| !is_alone).cloned());
        let part = |at: usize| format!("tupleElement(min(({})), {at})", list(&parts));
        let row = ReplyRow {
            time: part(2),
            nulls: if is_alone { nulls } else { part(parts.len()) },
            values: [reversed(&part(1))].into_iter().chain((first_other..parts.len()).map(part)).collect(),
            ..plain
        };
        let kind = if is_float { unless_null(format!("isNaN({value})")) } else { is_null.clone() };
        self.grouped(rows, &row, true, stretches, &kind)
    }

    /// Of the rows that were `picked` for each series, the one that a selector would pick in each group and stretch.
    fn best_of_groups(&self, picked: &str, reducer: &Reducer, merges: &Merges, (origin, length): (i64, u64)) -> String {
        let ComputedRows { relation, columns } = &self.branches[0];
        let value = if columns[0].ty == Some(Type::Float) { "_m_v0 + toFloat64(0)" } else { "_m_v0" };
        let order = match reducer {
            Reducer::Min => format!("{value} ASC NULLS LAST, _m_place, _m_time"),
            Reducer::Max => format!("{value} DESC NULLS LAST, _m_place, _m_time"),
            Reducer::Last => "_m_place DESC".into(),
            _ => "_m_place".into(),
        };
        self.reading(&format!(
            "SELECT {}, {} AS _m_place, intDiv(_m_place, {MOST_MAPPED_SERIES}) AS _m_group, {} AS _m_stretch FROM ({picked}) \
             ORDER BY _m_group, _m_stretch, bitAnd(_m_nulls, 1), {order} LIMIT 1 BY _m_group, _m_stretch",
            list(column_names(columns.len())),
            merges.places(relation, "_m_id").0,
            stretch_number("_m_time", origin, length)
        ))
    }
}
