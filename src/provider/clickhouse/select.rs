//! Turns what a scan demands into the `SELECT` that gives it the fewest rows.
//!
//! Invariant: rows come by series and then in time order, with the columns of a [`super::fetch::SeriesSelect`].
//! Where one row stands for several, they lie in one window, and the steps after the scan get the same result from it.

use super::relation::Relation;
use super::sql::{list, stretch_number};
use crate::frame::Type;
use crate::plan::Reducer;
use crate::provider::{Demand, Edge};
use crate::time::{Interval, Windows, Zone};

const SERIES: &str = "_m_field, _m_high, _m_low";
/// With more windows of uneven length than this, rows are not reduced.
const MOST_UNEVEN_WINDOWS: i64 = 100_000;

/// A query for the points of a relation.
pub(super) struct PointSelect<'a> {
    pub relation: &'a Relation,
    pub needs_value: bool,
    pub demand: &'a Demand,
}

impl PointSelect<'_> {
    /// The statement.
    pub(super) fn sql(&self) -> String {
        let reduced = match (self.demand, self.demand.edge()) {
            (Demand::Aggregate { reducer, windows }, _) => self.aggregate(reducer, windows.as_ref()),
            (_, Some(edge)) => self.edge(edge),
            _ => None,
        };
        let clauses = self.relation.clauses();
        reduced.unwrap_or_else(|| {
            format!("SELECT {} {clauses} ORDER BY {SERIES}, {}", self.plain_columns(), self.arrival_order(""))
        })
    }

    fn value(&self) -> &str {
        if self.needs_value { &self.relation.value } else { "toUInt8(0)" }
    }

    fn is_null(&self) -> &str {
        self.relation.is_null.as_deref().unwrap_or("toUInt8(0)")
    }

    fn columns(&self, [time, is_null, weight, value]: [&str; 4]) -> String {
        let Relation { field, tags_high, tags_low, .. } = self.relation;
        format!(
            "{field} AS _m_field, {tags_high} AS _m_high, {tags_low} AS _m_low, {time} AS _m_time, {is_null} AS _m_null, \
             {weight} AS _m_weight, {value} AS _m_value"
        )
    }

    fn plain_columns(&self) -> String {
        self.columns([&self.relation.time, self.is_null(), "toUInt8(1)", self.value()])
    }

    /// What orders a series' rows, each followed by `direction`.
    fn arrival_order(&self, direction: &str) -> String {
        list([&self.relation.time].into_iter().chain(&self.relation.tie_breakers).map(|it| format!("{it}{direction}")))
    }

    /// One row for each series and each value of the `groups`.
    fn grouped(&self, columns: [&str; 4], groups: &[String]) -> String {
        let groups: String = groups.iter().map(|group| format!(", {group}")).collect();
        let (columns, clauses) = (self.columns(columns), self.relation.clauses());
        format!("SELECT {columns} {clauses} GROUP BY {SERIES}{groups} ORDER BY {SERIES}, _m_time")
    }

    /// In each group, the first or the last row.
    fn picked_at_end(&self, from_end: bool, groups: &[String]) -> String {
        let (function, rank) = (if from_end { "argMax" } else { "argMin" }, self.arrival_order(""));
        let [time, is_null, value] =
            [&self.relation.time, self.is_null(), self.value()].map(|it| format!("{function}({it}, ({rank}))"));
        self.grouped([&time, &is_null, "toUInt8(1)", &value], groups)
    }

    /// In each group, the earliest row with the lowest or the highest number.
    fn picked_extreme(&self, highest: bool, mut groups: Vec<String>) -> String {
        let (time, value, is_float) = (&self.relation.time, self.value(), self.relation.ty == Type::Float);
        // NaN has no rank, so it gets a row of its own, which wins only where there is nothing else.
        groups.extend(is_float.then(|| format!("isNaN({value})")));
        let rank = if is_float { format!("if(isNaN({value}), 0, {value})") } else { value.into() };
        let best = if highest { format!("max(({rank}, bitNot({time})))") } else { format!("min(({rank}, {time}))") };
        let (mut picked, mut time) = (format!("tupleElement({best}, 1)"), format!("tupleElement({best}, 2)"));
        if highest {
            time = format!("bitNot({time})");
        }
        if is_float {
            picked = format!("if(isNaN(any({value})), any({value}), {picked})");
        }
        self.grouped([&time, &format!("max({})", self.is_null()), "toUInt8(1)", &picked], &groups)
    }

    fn edge(&self, Edge { rows, from_end, skips_nulls }: Edge) -> Option<String> {
        if rows == 1 {
            return Some(
                self.picked_at_end(from_end, self.relation.is_null.clone().filter(|_| skips_nulls).as_slice()),
            );
        }
        if skips_nulls || rows > u32::MAX as usize {
            return None;
        }
        let order = self.arrival_order(if from_end { " DESC" } else { "" });
        let ties = self.relation.tie_breakers.iter().enumerate();
        let named_ties: String = ties.clone().map(|(at, it)| format!(", {it} AS _m_tie{at}")).collect();
        let tie_names: String = ties.map(|(at, _)| format!(", _m_tie{at}")).collect();
        Some(format!(
            "SELECT {SERIES}, _m_time, _m_null, _m_weight, _m_value FROM (SELECT {}{named_ties} {} ORDER BY {SERIES}, \
             {order} LIMIT {rows} BY {SERIES}) ORDER BY {SERIES}, _m_time{tie_names}",
            self.plain_columns(),
            self.relation.clauses(),
        ))
    }

    fn aggregate(&self, reducer: &Reducer, windows: Option<&Windows>) -> Option<String> {
        let Relation { time, ty, range, .. } = self.relation;
        let mut groups = Vec::from_iter(self.relation.is_null.clone());
        if let Some(windows) = windows.filter(|windows| !windows.is_infinite()) {
            let (origin, length) = grid(windows, *range)?;
            groups.push(stretch_number(time, origin, length));
        }
        let (value, is_null) = (self.value(), self.is_null());
        let totals = |weight: &str, value: String, groups: &[String]| {
            self.grouped([&format!("min({time})"), &format!("max({is_null})"), weight, &value], groups)
        };
        Some(match reducer {
            Reducer::Count => totals("count()", format!("any({value})"), &groups),
            Reducer::First | Reducer::Last => self.picked_at_end(matches!(reducer, Reducer::Last), &groups),
            _ if !ty.is_numeric() || !self.needs_value => return None,
            Reducer::Sum | Reducer::Mean => {
                if matches!(reducer, Reducer::Mean) && *ty != Type::Float {
                    // A sum of integers wraps around and their mean does not, so large ones are not added up here.
                    let row = self.arrival_order("");
                    groups.push(format!("if(abs(toFloat64({value})) < 4e9, 0, cityHash64({row}))"));
                }
                totals(&format!("countIf({is_null} = 0)"), format!("sum({value})"), &groups)
            }
            Reducer::Min | Reducer::Max => self.picked_extreme(matches!(reducer, Reducer::Max), groups),
            Reducer::Custom(_) => return None,
        })
    }
}

/// The origin and length of equal stretches that cover `range`, none of which crosses the edge of a window.
/// Millrace computes the edges, so zones and months mean the same everywhere: months in UTC become days, for example.
pub(super) fn grid(windows: &Windows, range: Interval) -> Option<(i64, u64)> {
    let mut numbers = windows.overlapping(range);
    let origin = Some(windows.get(numbers.start).start).filter(|&it| it > i64::MIN && it <= range.start)?;
    if windows.zone == Zone::UTC && windows.every.months == 0 && windows.offset.months == 0 {
        return Some((origin, windows.every.nanos.unsigned_abs()));
    }
    if numbers.end.checked_sub(numbers.start)? > MOST_UNEVEN_WINDOWS {
        return None;
    }
    let length = numbers.try_fold(0, |length, number| {
        let Interval { start, stop } = Some(windows.get(number)).filter(|window| window.stop < i64::MAX)?;
        Some([start, stop].iter().fold(length, |length, edge| common_divisor(length, edge.abs_diff(origin))))
    })?;
    (length > 0).then_some((origin, length))
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::super::relation::tests::relation;
    use super::*;
    use crate::time::{DAY, Duration, HOUR};

    fn tiles(months: i64, nanos: i64) -> Windows {
        let (mut every, zero) = (Duration::from_nanos(nanos), Duration::from_nanos(0));
        every.months = months;
        Windows::new(every, zero, zero, Zone::UTC).unwrap()
    }

    #[test]
    fn a_grid_never_crosses_a_window() {
        let range = Interval { start: 40 * DAY + 1, stop: 400 * DAY };
        assert_eq!(grid(&tiles(0, HOUR), range), Some((40 * DAY, HOUR as u64)));
        assert_eq!(grid(&tiles(1, 0), range), Some((31 * DAY, DAY as u64)));
        assert_eq!(grid(&tiles(0, HOUR), Interval::ALL), None);
    }

    #[test]
    fn each_demand_has_its_statement() {
        let aggregate = |reducer| Demand::Aggregate { reducer, windows: Some(tiles(0, 10)) };
        let tail = Demand::Edge(Edge { rows: 3, from_end: true, skips_nulls: false });
        let cases = [
            (Type::Str, true, Demand::All),
            (Type::Float, false, Demand::Any),
            (Type::Int, true, tail),
            (Type::Float, false, aggregate(Reducer::Sum)),
            (Type::UInt, false, aggregate(Reducer::Mean)),
            (Type::Float, false, aggregate(Reducer::Max)),
            (Type::Bool, false, aggregate(Reducer::Sum)),
        ];
        let statements = cases.map(|(ty, append, demand)| {
            PointSelect { relation: &relation(ty, append), needs_value: true, demand: &demand }.sql()
        });
        insta::assert_snapshot!(statements.join("\n"));
    }
}
