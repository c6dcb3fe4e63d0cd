//! Cuts time into equal stretches, which ClickHouse can number by a division.

use crate::time::{Interval, Windows, Zone};

/// With more windows of uneven length than this, rows are not reduced.
const MOST_UNEVEN_WINDOWS: i64 = 100_000;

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
}
