//! Turns what a scan demands into the `SELECT` that gives it the fewest rows.
//!
//! Invariant: rows come by series and then in time order, as field, tags_high, tags_low, time, state, weight and value.
//! Where one row stands for several, they lie in one window, and the steps after the scan get the same result from it.

use super::sql::{DELETED, PRESENT, stretch_number};
use crate::frame::Type;
use crate::plan::Reducer;
use crate::provider::{Demand, Edge};
use crate::time::{Interval, Windows, Zone};

const SERIES: &str = "field, tags_high, tags_low";
/// With more windows of uneven length than this, rows are not reduced.
const MOST_UNEVEN_WINDOWS: i64 = 100_000;

/// A query for the points of one type.
pub(super) struct PointSelect<'a> {
    pub table: &'a str,
    /// Which points, as a condition.
    pub filter: &'a str,
    /// It holds the times of all those points.
    pub range: Interval,
    pub ty: Type,
    pub append: bool,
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
        reduced.unwrap_or_else(|| {
            format!("SELECT {} {} ORDER BY {SERIES}, {}", self.plain_columns(), self.source(), self.arrival_order(""))
        })
    }

    fn value(&self) -> &'static str {
        match self.ty {
            _ if !self.needs_value => "toUInt8(0)",
            Type::Float => "float_value",
            Type::Str => "string_value",
            Type::UInt => "toUInt64(int_value)",
            _ => "int_value",
        }
    }

    fn plain_columns(&self) -> String {
        format!("{SERIES}, time, state, toUInt8(1) AS row_weight, {} AS row_value", self.value())
    }

    /// `FINAL` keeps only the newest version of each point, whether or not its parts have been merged.
    fn source(&self) -> String {
        format!("FROM {} FINAL WHERE {} AND state != {DELETED}", self.table, self.filter)
    }

    /// The columns that order a series' rows, each followed by `direction`.
    fn arrival_order(&self, direction: &str) -> String {
        let columns: &[&str] = if self.append { &["time", "version", "arrival"] } else { &["time"] };
        columns.iter().map(|column| format!("{column}{direction}")).collect::<Vec<_>>().join(", ")
    }

    /// One row for each series and each value of the `groups`.
    fn grouped(&self, [time, state, weight, value]: [&str; 4], groups: &[String]) -> String {
        let groups: String = groups.iter().map(|group| format!(", {group}")).collect();
        format!(
            "SELECT {SERIES}, {time} AS row_time, {state} AS row_state, {weight} AS row_weight, {value} AS row_value \
             {} GROUP BY {SERIES}{groups} ORDER BY {SERIES}, row_time",
            self.source()
        )
    }

    /// In each group, the first or the last row.
    fn picked_at_end(&self, from_end: bool, groups: &[String]) -> String {
        let (function, rank) = (if from_end { "argMax" } else { "argMin" }, self.arrival_order(""));
        let [time, state, value] = ["time", "state", self.value()].map(|it| format!("{function}({it}, ({rank}))"));
        self.grouped([&time, &state, "toUInt8(1)", &value], groups)
    }

    /// In each group, the earliest row with the lowest or the highest number.
    fn picked_extreme(&self, highest: bool, mut groups: Vec<String>) -> String {
        let (value, is_float) = (self.value(), self.ty == Type::Float);
        // NaN has no rank, so it gets a row of its own, which wins only where there is nothing else.
        groups.extend(is_float.then(|| format!("isNaN({value})")));
        let rank = if is_float { format!("if(isNaN({value}), 0, {value})") } else { value.into() };
        let best = if highest { format!("max(({rank}, bitNot(time)))") } else { format!("min(({rank}, time))") };
        let (mut picked, mut time) = (format!("tupleElement({best}, 1)"), format!("tupleElement({best}, 2)"));
        if highest {
            time = format!("bitNot({time})");
        }
        if is_float {
            picked = format!("if(isNaN(any({value})), any({value}), {picked})");
        }
        self.grouped([&time, "any(state)", "toUInt8(1)", &picked], &groups)
    }

    /// The group that keeps staleness markers apart from values. Only floats have them.
    fn by_staleness(&self) -> Option<String> {
        (self.ty == Type::Float).then(|| format!("state = {PRESENT}"))
    }

    fn edge(&self, Edge { rows, from_end, skips_nulls }: Edge) -> Option<String> {
        if rows == 1 {
            return Some(self.picked_at_end(from_end, self.by_staleness().filter(|_| skips_nulls).as_slice()));
        }
        if skips_nulls || rows > u32::MAX as usize {
            return None;
        }
        let (columns, order) = (self.plain_columns(), self.arrival_order(if from_end { " DESC" } else { "" }));
        Some(format!(
            "SELECT {SERIES}, time, state, row_weight, row_value FROM (SELECT {columns}{} {} ORDER BY {SERIES}, \
             {order} LIMIT {rows} BY {SERIES}) ORDER BY {SERIES}, {}",
            if self.append { ", version, arrival" } else { "" },
            self.source(),
            self.arrival_order("")
        ))
    }

    fn aggregate(&self, reducer: &Reducer, windows: Option<&Windows>) -> Option<String> {
        let mut groups = Vec::from_iter(self.by_staleness());
        if let Some(windows) = windows.filter(|windows| !windows.is_infinite()) {
            let (origin, length) = grid(windows, self.range)?;
            groups.push(stretch_number(origin, length));
        }
        let (value, is_float) = (self.value(), self.ty == Type::Float);
        let totals = |weight: &str, value: String, groups: &[String]| {
            self.grouped(["min(time)", "any(state)", weight, &value], groups)
        };
        Some(match reducer {
            Reducer::Count => totals("count()", format!("any({value})"), &groups),
            Reducer::First | Reducer::Last => self.picked_at_end(matches!(reducer, Reducer::Last), &groups),
            _ if !self.ty.is_numeric() || !self.needs_value => return None,
            Reducer::Sum | Reducer::Mean => {
                if matches!(reducer, Reducer::Mean) && !is_float {
                    // A sum of integers wraps around and their mean does not, so large ones are not added up here.
                    groups.push(format!("if(abs(toFloat64({value})) < 4e9, 0, cityHash64(time, arrival))"));
                }
                totals(&format!("countIf(state = {PRESENT})"), format!("sum({value})"), &groups)
            }
            Reducer::Min | Reducer::Max => self.picked_extreme(matches!(reducer, Reducer::Max), groups),
            Reducer::Custom(_) => return None,
        })
    }
}

/// The origin and length of equal stretches that cover `range`, none of which crosses the edge of a window.
/// Millrace computes the edges, so zones and months mean the same everywhere: months in UTC become days, for example.
fn grid(windows: &Windows, range: Interval) -> Option<(i64, u64)> {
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
        let range = Interval { start: 5, stop: 50 };
        let statements = cases.map(|(ty, append, demand)| {
            PointSelect { table: "points", filter: "1", range, ty, append, needs_value: true, demand: &demand }.sql()
        });
        insta::assert_snapshot!(statements.join("\n"));
    }
}
