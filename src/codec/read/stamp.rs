//! Dates and times as files write them.

use std::borrow::Cow;

use chrono::NaiveDate;

use super::grid::unreadable;
use super::{number, spelling};
use crate::codec::scan;
use crate::diagnostic::Error;
use crate::time::{DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND, Zone};

/// Whether `03/04/2024` is in April or in March.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum DateOrder {
    /// Day first: 3 April.
    #[cfg_attr(feature = "cli", value(alias = "day-first"))]
    Dmy,
    /// Month first: 4 March.
    #[cfg_attr(feature = "cli", value(alias = "month-first"))]
    Mdy,
    /// For years of two digits, as in `24/04/03`.
    #[cfg_attr(feature = "cli", value(alias = "year-first"))]
    Ymd,
}

#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    /// Days since 1970 with the day first, and with the month first. At least one is a date.
    pub days: [Option<i64>; 2],
    pub clock: Option<Clock>,
    /// Whether it names its zone by an abbreviation that several share, such as `IST`.
    pub needs_zone: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    pub nanos: i64,
    /// Seconds ahead of UTC.
    pub offset: Option<i64>,
}

impl Clock {
    pub(crate) fn has_offset(self) -> bool {
        self.offset.is_some()
    }
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn eat(&mut self, any: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    fn skip(&mut self, any: &[u8]) {
        while self.eat(any).is_some() {}
    }

    /// A number of up to `most` digits, and how many it has.
    #[inline(always)]
    fn digits(&mut self, most: usize) -> Option<(i64, usize)> {
        let (mut value, mut len) = (0, 0);
        while let Some(digit) = self.0.get(len).filter(|byte| len < most && byte.is_ascii_digit()) {
            (value, len) = (10 * value + i64::from(digit - b'0'), len + 1);
        }
        self.0 = &self.0[len..];
        (len > 0).then_some((value, len))
    }

    #[inline(always)]
    fn pair(&mut self) -> Option<i64> {
        let &[tens @ b'0'..=b'9', ones @ b'0'..=b'9', ref rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(i64::from(10 * (tens - b'0') + ones - b'0'))
    }

    fn word(&mut self, word: &str) -> bool {
        let split =
            self.0.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        split.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    /// The position, from 1, of the English name that comes next, in full or as three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        self.0.first().filter(|first| first.is_ascii_alphabetic())?;
        names.iter().position(|name| self.word(name) || self.word(&name[..3])).map(|at| at as i64 + 1)
    }

    fn year(&mut self) -> Option<i64> {
        match self.digits(4)? {
            (year, 4) => Some(year),
            // In `May 1 14:00`, which has no year, these are the hour.
            (year, 2) if self.0.first() != Some(&b':') => Some(year + if year < 69 { 2000 } else { 1900 }),
            _ => None,
        }
    }

    fn date(&mut self) -> Option<[Option<i64>; 2]> {
        let days = |year: i64, month: i64, day: i64| {
            NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32).map(|date| date.to_epoch_days().into())
        };
        if self.name(&WEEKDAYS).is_some() {
            self.skip(b", ");
        }
        if let Some(month) = self.name(&MONTHS) {
            self.skip(b". -");
            let day = self.digits(2)?.0;
            self.eat(b", -")?;
            self.skip(b" ");
            return Some([days(self.year()?, month, day); 2]);
        }
        let (first, first_len) = self.digits(8)?;
        if first_len == 8 {
            return Some([days(first / 10_000, first / 100 % 100, first % 100); 2]);
        }
        let separator = self.eat(b"-/. ")?;
        self.skip(b" ");
        let (second, second_len) = match self.name(&MONTHS) {
            Some(month) => (month, 0),
            None => self.digits(2).filter(|_| separator != b' ')?,
        };
        self.eat(if second_len == 0 { b"-/., " } else { std::slice::from_ref(&separator) })?;
        self.skip(b" ");
        if first_len == 4 {
            return Some([days(first, second, self.digits(2)?.0); 2]);
        }
        let before = self.0.len();
        let year = self.year().filter(|_| first_len <= 2)?;
        if second_len == 0 {
            return Some([days(year, second, first); 2]);
        }
        let is_version = separator != b'/' && first_len + second_len + before - self.0.len() < 6;
        (!is_version).then(|| [days(year, second, first), days(year, first, second)])
    }

    /// A time of day that fills the rest of the text.
    #[inline(always)]
    fn clock(mut self) -> Option<Clock> {
        let mut hour = self.digits(2)?.0;
        let separated = self.eat(b":").is_some();
        let minute = self.pair()?;
        let second = match separated {
            true if self.eat(b":").is_some() => self.pair()?,
            true => 0,
            false => self.pair().unwrap_or(0),
        };
        let mut nanos = 0;
        if self.eat(b".,").is_some() {
            let (fraction, len) = self.digits(9)?;
            nanos = fraction * 10i64.pow(9 - len as u32);
            self.skip(b"0");
        }
        let offset = match self.0 {
            [] => None,
            [b'Z'] => Some(0),
            _ => {
                while self.eat(b" ").is_some() || self.word("\u{202f}") || self.word("\u{a0}") {}
                let is_next = |word: &&str| self.word(word) || self.0.len() == 1 && self.word(&word[..1]);
                if let Some(half) = ["am", "pm"].iter().position(is_next) {
                    hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i64)?;
                    self.skip(b" ");
                }
                if self.0.is_empty() { None } else { Some(self.offset()?) }
            }
        };
        nanos += hour * HOUR + minute * MINUTE + second * SECOND;
        (minute < 60 && second <= 60 && nanos <= DAY).then_some(Clock { nanos, offset })
    }

    /// An offset in seconds that fills the rest of the text.
    fn offset(mut self) -> Option<i64> {
        if (self.word("z") || self.word("utc") || self.word("gmt")) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.eat(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.digits(2)?.0;
        self.eat(b":");
        let minutes = self.pair().unwrap_or(0);
        // Go follows the offset with the zone's abbreviation, which adds nothing.
        let is_whole = self.0.is_empty() || self.eat(b" ").is_some() && self.0.iter().all(u8::is_ascii_uppercase);
        (is_whole && hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }
}

pub(crate) fn offset(text: &str) -> Option<i64> {
    Cursor(text.as_bytes()).offset()
}

/// A time of day by itself, such as `9:30 PM`.
pub(crate) fn clock(text: &str) -> Option<Clock> {
    Cursor(text.as_bytes()).clock().filter(|_| text.contains(':'))
}

impl Stamp {
    pub(crate) fn parse(text: &str) -> Option<Stamp> {
        let mut cursor = Cursor(text.as_bytes());
        let days = cursor.date().filter(|days| *days != [None; 2])?;
        if cursor.0.is_empty() {
            return Some(Stamp { days, clock: None, needs_zone: false });
        }
        cursor.skip(b"Tt ,:_");
        Some(Stamp { days, clock: Some(cursor.clock()?), needs_zone: false })
    }

    /// Also reads the rarer spellings.
    pub(crate) fn parse_any(text: &str) -> Option<Stamp> {
        Stamp::parse(text).or_else(|| spelling::stamp(text))
    }
}

/// How a column writes its times.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Style {
    pub zone: Zone,
    pub order: Option<DateOrder>,
    /// Whether numbers count from 1970.
    pub epoch: bool,
    /// Whether what looks like an offset, as in `00:15-00:30`, is the end of an interval.
    pub intervals: bool,
    /// Whether numbers are years or months, and `Jan-24` is a month.
    pub calendar: bool,
    pub precision: Option<i64>,
}

impl Style {
    /// Without a precision, the unit is the coarsest in which the time is before the year 2262.
    #[inline]
    pub(crate) fn unit(&self, count: i64) -> i64 {
        let fitting = || [SECOND, MILLISECOND, MICROSECOND].into_iter().find(|unit| count.checked_mul(*unit).is_some());
        self.precision.or_else(fitting).unwrap_or(1)
    }

    #[inline]
    pub(crate) fn after_epoch(&self, count: i64) -> Option<i64> {
        count.checked_mul(self.unit(count))
    }

    fn number(&self, text: &str) -> Option<i64> {
        if let Ok(count) = text.parse() {
            return self.after_epoch(count);
        }
        if text.contains(['e', 'E']) {
            return self.number(&number::float(text)?.to_string());
        }
        let (whole, fraction) = text.split_once(['.', ','])?;
        let count = whole.parse().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
        let (fraction, len) = Cursor(fraction.as_bytes()).digits(9)?;
        let nanos = (i128::from(fraction) * i128::from(self.unit(count)) / 10i128.pow(len as u32)) as i64;
        self.after_epoch(count)?.checked_add(if whole.starts_with('-') { -nanos } else { nanos })
    }

    /// A reading of the local clock that the zone skips is no time. One that it repeats is the earlier.
    #[inline]
    pub(crate) fn local(&self, local: i64) -> Option<i64> {
        self.instants(0, Clock { nanos: local, offset: None }).map(|instants| instants.0)
    }

    #[inline]
    pub(crate) fn instants(&self, days: i64, clock: Clock) -> Option<Instants> {
        let local = i128::from(days) * i128::from(DAY) + i128::from(clock.nanos);
        match clock.offset.map(|seconds| seconds * SECOND).or(self.zone.fixed_offset()) {
            Some(offset) => (local - i128::from(offset)).try_into().ok().map(|time| (time, time)),
            None => self.zone.instants(local.try_into().ok()?),
        }
    }

    /// The days since 1970 and the time of day of anything but a count from 1970.
    pub(crate) fn parse(&self, text: &str) -> Option<(i64, Clock)> {
        if let Some(local) = self.calendar.then(|| spelling::numbered_period(text)).flatten() {
            return Some((local.div_euclid(DAY), Clock { nanos: local.rem_euclid(DAY), offset: None }));
        }
        let has_short_year = self.order == Some(DateOrder::Ymd) && spelling::short_date(text).is_some();
        let text = &if has_short_year {
            format!("{}{text}", if text < "69" { 20 } else { 19 }).into()
        } else {
            Cow::from(text)
        };
        match Stamp::parse_any(text) {
            Some(stamp) if stamp.needs_zone && self.zone == Zone::UTC => None,
            Some(stamp) => Some((self.days(stamp)?, stamp.clock.unwrap_or_default())),
            None => {
                let start = spelling::period(text).or_else(|| spelling::short_month(text).filter(|_| self.calendar))?;
                Some((start.to_epoch_days().into(), Clock::default()))
            }
        }
    }

    fn days(&self, stamp: Stamp) -> Option<i64> {
        match self.order {
            Some(DateOrder::Dmy) => stamp.days[0],
            Some(DateOrder::Mdy) => stamp.days[1],
            Some(DateOrder::Ymd) | None => stamp.days[0].filter(|_| stamp.days[0] == stamp.days[1]),
        }
    }

    /// Why `text` is no time.
    pub(crate) fn explain(&self, text: &str) -> Error {
        let error = unreadable(text, "a time");
        let stamp = Stamp::parse_any(text);
        if stamp.is_some_and(|stamp| stamp.needs_zone) && self.zone == Zone::UTC {
            return error.option_help("several zones have that abbreviation, so name this one with --timezone");
        }
        match stamp.map(|stamp| self.days(stamp)) {
            None => error.help("times look like 2024-01-31T09:30:00Z, 2024-01-31 09:30 or 31/01/2024"),
            Some(None) if self.order.is_none() => {
                error.option_help("say whether the day or the month comes first, with --date-order dmy or mdy")
            }
            Some(None) => error.help("the other dates in this column have the day and the month the other way round"),
            Some(Some(days)) if days.abs() < i64::MAX / DAY => {
                error.help(format!("the clocks of {} skip this time", self.zone))
            }
            Some(Some(_)) => error.help("times run from the year 1677 to 2262"),
        }
    }
}

/// The first and the last instant that a time may stand for. They differ only in the hour that the clocks repeat.
pub(crate) type Instants = (i64, i64);

/// Reads the times of a column. Neighbouring rows mostly share the date, and often the whole time.
pub(crate) struct Times<'a> {
    style: Style,
    last: (&'a str, Instants),
    date: ([u8; 10], i64),
}

impl<'a> Times<'a> {
    pub(crate) fn new(style: Style) -> Times<'a> {
        Times { style, last: ("", (0, 0)), date: (*b"1970-01-01", 0) }
    }

    #[inline]
    pub(crate) fn read(&mut self, text: &'a str) -> Option<i64> {
        self.instants(text).map(|instants| instants.0)
    }

    #[inline]
    pub(crate) fn instants(&mut self, text: &'a str) -> Option<Instants> {
        if !scan::same(text.as_bytes(), self.last.0.as_bytes()) {
            let start = if self.style.intervals { text.rsplit_once('-')?.0 } else { text };
            let clock = match start.as_bytes().split_first_chunk() {
                Some((date, [b'T' | b' ', clock @ ..])) if *date == self.date.0 => Cursor(clock).clock(),
                _ => None,
            };
            let instants = match clock {
                Some(clock) => self.style.instants(self.date.1, clock),
                None => self.read_afresh(start),
            };
            self.last = (text, instants?);
        }
        Some(self.last.1)
    }

    fn read_afresh(&mut self, text: &str) -> Option<Instants> {
        if let Some(time) = self.style.epoch.then(|| self.style.number(text)).flatten() {
            return Some((time, time));
        }
        let (days, clock) = self.style.parse(text)?;
        if let Some(date @ [_, _, _, _, b'-', _, _, b'-', _, b'0'..=b'9']) = text.as_bytes().first_chunk() {
            self.date = (*date, days);
        }
        self.style.instants(days, clock)
    }
}
