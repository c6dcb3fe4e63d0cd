//! Spells a table's time column in SQL, and ranges of it.
//!
//! Invariant: a range passes exactly the rows whose time lies in it, and tests the raw column, so that ClickHouse can
//! skip partitions and granules. A row whose time is null, or beyond the years 1677 to 2262, lies in no range.

use std::ops::RangeInclusive;

use super::column::TableColumn;
use super::types::BaseType;
use crate::time::{DAY, Interval, MICROSECOND, MILLISECOND, SECOND};

/// ClickHouse applies a key's functions, such as `toDate`, to the bounds of a range. Outside these times, which are
/// 1970 to 2099, some of them wrap around, and the wrong rows would be skipped.
const PRUNABLE: RangeInclusive<i128> = 32 * DAY as i128..=47_400 * DAY as i128;

/// The column that gives rows their time.
#[derive(Clone, Debug)]
pub(super) enum TimeColumn {
    /// A date or a time.
    Typed(TableColumn),
    /// An integer that counts from 1970, with the nanoseconds in the unit of each stretch of its values.
    Epoch(TableColumn, Vec<(RangeInclusive<i128>, i64)>),
}

impl TimeColumn {
    /// An integer with the possible `values`. Without a `precision`, each count has the coarsest unit that puts it
    /// before the year 2262, as in a file.
    pub(super) fn epoch(column: &TableColumn, values: &RangeInclusive<i128>, precision: Option<i64>) -> TimeColumn {
        let units = precision.map_or(vec![SECOND, MILLISECOND, MICROSECOND, 1], |unit| vec![unit]);
        let (mut stretches, mut coarser) = (Vec::new(), None);
        for unit in units {
            let most = i128::from(i64::MAX / unit);
            let own = coarser.map_or(vec![-most..=most], |taken: i128| vec![taken + 1..=most, -most..=-taken - 1]);
            stretches.extend(own.iter().map(|counts| (overlap(counts, values), unit)).filter(|it| !it.0.is_empty()));
            coarser = Some(most);
        }
        TimeColumn::Epoch(column.clone(), stretches)
    }

    /// A row's time in nanoseconds, as an `Int64`.
    pub(super) fn nanoseconds(&self) -> String {
        let (column, stretches) = match self {
            TimeColumn::Typed(column) => return column.value(),
            TimeColumn::Epoch(column, stretches) => (column, stretches),
        };
        let count = column.ticks();
        if let [(_, unit)] = stretches[..] {
            return format!("({count} * {unit})");
        }
        let case = |unit: i64| format!("abs({count}) <= {}, {unit}", i64::MAX / unit);
        format!("({count} * multiIf({}, 1))", [SECOND, MILLISECOND, MICROSECOND].map(case).join(", "))
    }

    /// The condition for rows in `range`.
    pub(super) fn within(&self, range: Interval) -> String {
        match self {
            TimeColumn::Typed(column) => {
                let [first, end] = [range.start, range.stop].map(|time| first_tick_from(column, time));
                let mut tests = vec![compare(column, ">=", first), compare(column, "<", end)];
                tests.extend(column.is_not_null());
                tests.join(" AND ")
            }
            TimeColumn::Epoch(column, stretches) => {
                let test = |(counts, unit): &(RangeInclusive<i128>, i64)| {
                    let inside = overlap(counts, &(divide_up(range.start, *unit)..=divide_up(range.stop, *unit) - 1));
                    let (raw, first, last) = (column.raw(), inside.start(), inside.end());
                    (first <= last).then(|| format!("{raw} >= {first} AND {raw} <= {last}"))
                };
                let tests: Vec<String> = stretches.iter().filter_map(test).collect();
                if tests.is_empty() { "0".into() } else { format!("({})", tests.join(" OR ")) }
            }
        }
    }
}

fn overlap(a: &RangeInclusive<i128>, b: &RangeInclusive<i128>) -> RangeInclusive<i128> {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

fn divide_up(time: i64, unit: i64) -> i128 {
    -(-i128::from(time)).div_euclid(unit.into())
}

/// The least stored count of a date or time that is not before `time`.
fn first_tick_from(column: &TableColumn, time: i64) -> i128 {
    let in_utc = divide_up(time, column.tick_nanos());
    if column.tick_nanos() != DAY {
        return in_utc;
    }
    let start_of = |day: i128| i64::try_from(day * i128::from(DAY)).ok().map(|local| column.zone.to_utc(local));
    (in_utc - 2..in_utc + 2).find(|&day| start_of(day).is_some_and(|start| start >= time)).unwrap_or(in_utc)
}

/// Compares a date or time with a stored count.
fn compare(column: &TableColumn, operator: &str, ticks: i128) -> String {
    if !PRUNABLE.contains(&(ticks * i128::from(column.tick_nanos()))) {
        return format!("{} {operator} {ticks}", column.ticks());
    }
    let bound = match column.ty.base {
        BaseType::Date => format!("toDate({ticks})"),
        BaseType::Date32 => format!("toDate32({ticks})"),
        BaseType::DateTime64(digits) => format!("reinterpret(toInt64({ticks}), 'DateTime64({digits})')"),
        _ => format!("toDateTime({ticks})"),
    };
    format!("{} {operator} {bound}", column.raw())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{HOUR, Zone};

    #[test]
    fn a_range_is_rounded_to_what_the_column_stores() {
        let range = Interval { start: 20_000 * DAY - HOUR + 1, stop: 20_002 * DAY - HOUR };
        let typed = |ty| TimeColumn::Typed(TableColumn::of("t", ty));
        let in_paris = TableColumn { zone: Zone::new("Europe/Paris", 0).unwrap(), ..TableColumn::of("t", "Date") };
        let epoch = |bits: u32, unit| TimeColumn::epoch(&TableColumn::of("t", "UInt64"), &(0..=(1 << bits) - 1), unit);
        let tests = [
            typed("DateTime").within(range),
            typed("DateTime").within(Interval::ALL),
            typed("DateTime64(3)").within(range),
            typed("Date32").within(range),
            TimeColumn::Typed(in_paris).within(range),
            epoch(32, None).within(range),
            epoch(32, Some(MILLISECOND)).within(range),
            epoch(48, None).within(range),
        ];
        insta::assert_snapshot!(tests.join("\n"), @r"
        `t` >= toDateTime(1727996401) AND `t` < toDateTime(1728169200)
        toInt64(`t`) >= -9223372036 AND toInt64(`t`) < 9223372037
        `t` >= reinterpret(toInt64(1727996400001), 'DateTime64(3)') AND `t` < reinterpret(toInt64(1728169200000), 'DateTime64(3)')
        `t` >= toDate32(20000) AND `t` < toDate32(20002)
        `t` >= toDate(20001) AND `t` < toDate(20003)
        (`t` >= 1727996401 AND `t` <= 1728169199)
        0
        (`t` >= 1727996401 AND `t` <= 1728169199 OR `t` >= 1727996400001 AND `t` <= 1728169199999)
        ");
    }
}
