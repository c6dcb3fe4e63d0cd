//! Cuts a long series into fragments at the edges of the UTC calendar, where windows have their edges too.
//!
//! Invariant: fragments have [`SUMMARY_POINTS`] points or more on average, so that their summaries take little room.

use std::ops::Range;

use crate::time::{DAY, Duration, HOUR, MINUTE, SECOND, floor};

/// The fewest points that are worth a summary.
pub(crate) const SUMMARY_POINTS: usize = 1280;

const UNITS: [Duration; 6] = [
    Duration::from_nanos(SECOND),
    Duration::from_nanos(MINUTE),
    Duration::from_nanos(HOUR),
    Duration::from_nanos(DAY),
    Duration { months: 1, nanos: 0 },
    Duration { months: 12, nanos: 0 },
];

/// The positions in the ascending `times` of each fragment, for the shortest unit that makes few enough of them.
pub(crate) fn cut_by_calendar(times: &[i64]) -> Vec<Range<usize>> {
    let most = times.len() / SUMMARY_POINTS;
    let cut = UNITS.into_iter().find_map(|unit| cut_by_unit(times, unit, most));
    cut.unwrap_or_else(|| std::iter::once(0..times.len()).collect())
}

fn cut_by_unit(times: &[i64], unit: Duration, most: usize) -> Option<Vec<Range<usize>>> {
    let (mut fragments, mut start) = (Vec::new(), 0);
    while start < times.len() {
        if fragments.len() == most {
            return None;
        }
        let edge = unit.add_to(floor(times[start], unit));
        let end = start + 1 + times[start + 1..].partition_point(|&time| time < edge);
        fragments.push(start..end);
        start = end;
    }
    Some(fragments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(step: i64, points: i64) -> Vec<usize> {
        cut_by_calendar(&(0..points).map(|it| it * step).collect::<Vec<_>>()).iter().map(Range::len).collect()
    }

    #[test]
    fn the_unit_follows_the_density() {
        assert_eq!(lengths(SECOND, 9000), [3600, 3600, 1800]);
        assert_eq!(lengths(10 * SECOND, 20_000), [8640, 8640, 2720]);
        assert_eq!(lengths(10 * MINUTE, 9000), [31 * 144, 28 * 144, 504]);
        assert_eq!(lengths(DAY, 9000), [9000]);
    }
}
