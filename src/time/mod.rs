//! Times, calendar durations, zones and windows. A time is nanoseconds since the Unix epoch, as an `i64`.

mod duration;
mod truncate;
mod window;
mod zone;

use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};

pub use duration::Duration;
pub(crate) use truncate::{floor, require_unit, truncation};
pub(crate) use window::Windows;
pub(crate) use zone::Clock;
pub use zone::Zone;

pub(crate) const MICROSECOND: i64 = 1_000;
pub(crate) const MILLISECOND: i64 = 1_000 * MICROSECOND;
pub(crate) const SECOND: i64 = 1_000 * MILLISECOND;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;
pub(crate) const WEEK: i64 = 7 * DAY;

/// The times from `start` up to, but not including, `stop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub start: i64,
    pub stop: i64,
}

impl Interval {
    /// Every time.
    pub(crate) const ALL: Interval = Interval { start: i64::MIN, stop: i64::MAX };

    pub(crate) fn is_empty(self) -> bool {
        self.start >= self.stop
    }

    pub(crate) fn contains(self, time: i64) -> bool {
        self.start <= time && time < self.stop
    }

    /// Whether it has all the times of `other`, which is not empty.
    pub(crate) fn covers(self, other: Interval) -> bool {
        self.start <= other.start && other.stop <= self.stop
    }

    /// The times that lie in both.
    pub(crate) fn intersect(self, other: Interval) -> Interval {
        Interval { start: self.start.max(other.start), stop: self.stop.min(other.stop) }
    }

    /// The shortest interval that holds all of `times`, if there are any.
    pub(crate) fn around(times: impl IntoIterator<Item = i64>) -> Option<Interval> {
        times.into_iter().map(|start| Interval { start, stop: start.saturating_add(1) }).reduce(Interval::hull)
    }

    /// The shortest interval that holds both.
    pub(crate) fn hull(self, other: Interval) -> Interval {
        Interval { start: self.start.min(other.start), stop: self.stop.max(other.stop) }
    }

    /// The positions in ascending `times` that lie inside.
    pub(crate) fn locate(self, times: &[i64]) -> std::ops::Range<usize> {
        let first = times.partition_point(|&time| time < self.start);
        first..first + times[first..].partition_point(|&time| time < self.stop)
    }
}

/// Arithmetic on times stops at the ends of what can be held. This refuses such a result where it would be data.
#[inline]
pub(crate) fn within_range(time: i64) -> crate::Result<i64> {
    match time {
        i64::MIN | i64::MAX => Err(crate::Error::invalid("the time is outside the years 1677 to 2262")),
        _ => Ok(time),
    }
}

/// The present time.
pub(crate) fn wall_clock() -> i64 {
    Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX)
}

/// Reads RFC 3339, or a bare date as midnight UTC. Times outside the years 1677 to 2262 give `None`.
pub fn parse(text: &str) -> Option<i64> {
    match DateTime::parse_from_rfc3339(text) {
        Ok(time) => time.timestamp_nanos_opt(),
        Err(_) => text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc().timestamp_nanos_opt(),
    }
}

/// RFC 3339 with all nine fractional digits, as Flux's `string()` gives.
pub(crate) fn format_nanos(time: i64) -> String {
    DateTime::from_timestamp_nanos(time).to_rfc3339_opts(SecondsFormat::Nanos, true)
}

/// RFC 3339 without trailing fractional zeros.
pub fn format(time: i64) -> String {
    let full = format_nanos(time);
    format!("{}Z", full.trim_end_matches('Z').trim_end_matches('0').trim_end_matches('.'))
}

fn saturate(wide: i128) -> i64 {
    wide.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
