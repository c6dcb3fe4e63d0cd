//! Finds the columns of a text table that say when a row happened, and joins them into one time.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate, Weekday};

use super::names::{self, Unit};
use super::profile::{Profile, Sign};
use super::reading::argument;
use super::roles::{self, ColumnKind};
use super::sample::Sample;
use super::stamp::{Clock, DateOrder, Instants, Style};
use super::{Options, spelling, zones};
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{Name, START, STOP, TIME};
use crate::time::{HOUR, MINUTE, SECOND, Zone};

/// In more rows than this, it is no chance if a column never changes, or never repeats.
pub(crate) const MANY_ROWS: usize = 16;

/// What a column adds to the date or the year in the time column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimePart {
    Count(Unit),
    Clock,
    /// A time of day such as `930` or `9.30`, with the number of digits in the longest.
    DigitClock(usize),
    /// `AM` or `PM`.
    HalfOfDay,
    /// The hours since midnight, of which a day has 25 when the clocks go back.
    ElapsedHours,
    /// An offset from UTC, or the abbreviation of one.
    Zone,
}

#[derive(Clone, Debug)]
pub(crate) struct TimeColumns {
    pub column: usize,
    /// From the coarsest to the finest, each with its column.
    pub parts: Vec<(TimePart, usize)>,
}

pub(crate) struct Search<'a> {
    pub columns: &'a [(Name, ColumnKind)],
    pub profiles: Vec<&'a Profile>,
    pub sample: &'a Sample,
    pub options: &'a Options,
    /// Whether a time is needed. If not, only columns that plainly hold one are taken for it.
    pub insists: bool,
    /// The columns that name a row's series and date, once they are needed.
    pub keys: OnceCell<Vec<usize>>,
}

fn counts(unit: Unit) -> RangeInclusive<f64> {
    match unit {
        Unit::Year => 1678.0..=2261.0,
        Unit::Quarter => 1.0..=4.0,
        Unit::Month => 1.0..=12.0,
        Unit::Week => 1.0..=53.0,
        Unit::Day => 1.0..=366.0,
        Unit::Hour => 0.0..=24.0,
        Unit::Minute | Unit::Second => 0.0..=60.0,
    }
}

impl Search<'_> {
    pub(crate) fn find(&self) -> Result<Option<TimeColumns>> {
        let position = |name: &Name| self.columns.iter().position(|column| column.0 == *name);
        let (mut named, mut clock) = (
            self.options.time_column.as_ref().and_then(position),
            self.options.time_of_day.as_ref().and_then(position),
        );
        // Naming one part of a time means the whole of it.
        if let Some(part) = named.filter(|_| self.insists) {
            let wholes = self.select(|at| at != part && (self.is_bare_date(at) || self.holds(Unit::Year, at)));
            let nearest = wholes.iter().rfind(|&&at| at < part).or(wholes.first()).copied();
            let is_count = [Unit::Quarter, Unit::Month, Unit::Week, Unit::Day].iter().any(|&it| self.holds(it, part));
            let is_clock = self.columns[part].1 == ColumnKind::Clock || self.is_digit_clock(part) || self.is_hour(part);
            if let Some(whole) = nearest.filter(|&whole| is_clock || is_count && self.holds(Unit::Year, whole)) {
                (named, clock) = (Some(whole), clock.or(Some(part).filter(|_| is_clock)));
            }
        }
        let column = match named.or_else(|| position(&TIME.into())).map_or_else(|| self.candidates(), |at| vec![at])[..]
        {
            _ if self.options.lookup => return Ok(None),
            [column] => column,
            [_, _, ..] if !self.insists => return Ok(None),
            [] => return Ok(None),
            ref several => return Err(self.several_times(several)),
        };
        self.check_spans_of_years(column)?;
        let mut parts = if self.insists && self.holds_years(column) { self.calendar(column)? } else { Vec::new() };
        if self.is_bare_date(column) || parts.iter().any(|part| part.0 == TimePart::Count(Unit::Day)) {
            parts.extend(self.time_of_day(column, clock)?);
        } else if let Some(clock) = clock {
            let (date, clock) = (&self.columns[column].0, &self.columns[clock].0);
            return Err(invalid!("\"{clock}\" cannot be the time of day, since \"{date}\" does not hold bare dates"));
        }
        if self.insists {
            parts.extend(self.zone(column, &parts)?.map(|at| (TimePart::Zone, at)));
        }
        Ok(Some(TimeColumns { column, parts }))
    }

    /// A financial year such as `2010-11` is no November.
    fn check_spans_of_years(&self, at: usize) -> Result<()> {
        let (name, own) = (self.name(at), self.profiles[at]);
        let are_spans = spelling::is_span_of_years(own.example()) && !own.has(Sign::NotSpanOfYears);
        if are_spans && (names::is_yearly(name) || own.has(Sign::Varied) && !Unit::Month.is_named(name)) {
            let error = invalid!("column \"{name}\": {} spans two years, from a day that is not given", own.example());
            return Err(
                error.option_help("save the first days, such as 2010-04-01, or read the rows with --lookup BUCKET")
            );
        }
        Ok(())
    }

    /// The column that says which zone the times of day are in.
    fn zone(&self, time: usize, parts: &[(TimePart, usize)]) -> Result<Option<usize>> {
        let has_clock = self.profiles[time].has(Sign::TimeOfDay)
            || parts.iter().any(|part| !matches!(part.0, TimePart::Count(unit) if unit < Unit::Hour));
        let is_stated = |at: usize| {
            self.profiles[at].has(Sign::Offset) || matches!(zones::in_name(self.name(at), Zone::UTC), Ok(Some(_)))
        };
        if !has_clock || is_stated(time) || parts.iter().any(|part| is_stated(part.1)) {
            return Ok(None);
        }
        let named = self.select(|at| names::is_zone(self.name(at)));
        let example = |at: usize| self.profiles[at].example();
        let is_offset = |at: usize| zones::offset(example(at)).is_some() && names::time_unit(self.name(at)).is_none();
        if let Some(&at) = named.iter().find(|&&at| is_offset(at) || zones::is_shared(example(at))) {
            // A column that says UTC throughout changes nothing, and stays a tag.
            let is_idle = zones::offset(example(at)) == Some(0) && !self.profiles[at].has(Sign::Varied);
            return Ok(Some(at).filter(|_| !is_idle || self.options.zone != Zone::UTC));
        }
        // A place may be where a user or a device is, beside times in UTC.
        match named.iter().find(|&&at| zones::of_place(example(at)).is_some() && !example(at).ends_with("UTC")) {
            Some(&at) if self.options.zone == Zone::UTC => {
                let (name, place) = (self.name(at), example(at));
                let error = invalid!("the times name no zone, and may or may not be in that of \"{name}\"");
                Err(error
                    .option_help(format!("give --timezone {place} if they are, or --tag {} for UTC", argument(name))))
            }
            _ => Ok(None),
        }
    }

    /// Small numbers beside dates are no times since 1970, so choosing them must not be advised.
    fn several_times(&self, candidates: &[usize]) -> Error {
        let error = roles::several_times(candidates.iter().map(|&at| &self.columns[at].0));
        let Some(&at) = candidates.iter().find(|&&at| self.profiles[at].is_within(0.0..=1e7)) else { return error };
        let name = argument(self.name(at));
        error.option_help(format!(
            "if numbers such as {} are measured, give --field {name}; if they are times of day, --time-of-day {name}",
            self.profiles[at].example()
        ))
    }

    /// The columns that pass a test, of those that the options give no other role.
    fn select(&self, test: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_free = |name: &Name| {
            !self.options.tags.contains(name)
                && !self.options.fields.contains(name)
                && ![START, STOP].contains(&&**name)
        };
        (0..self.columns.len()).filter(|&at| is_free(&self.columns[at].0) && test(at)).collect()
    }

    fn name(&self, at: usize) -> &str {
        &self.columns[at].0
    }

    /// Each kind of column counts only where there is none of the kinds before it.
    fn candidates(&self) -> Vec<usize> {
        let mut plain = roles::time_candidates(self.columns, self.options);
        if !self.insists {
            return plain;
        }
        if !self.select(|at| self.is_bare_date(at) || self.holds(Unit::Day, at)).is_empty() {
            plain.retain(|&at| !self.is_digit_clock(at) && !self.is_hour(at) && !self.holds_slots(at));
        }
        let is_named = |at: usize| names::mentions_time(self.name(at)) && !roles::is_named_for_id(self.name(at));
        let own = |at: usize| self.profiles[at];
        let kinds: [&dyn Fn(usize) -> bool; 4] = [
            &|at| plain.contains(&at),
            &|at| is_named(at) && (own(at).may_be_epoch() || own(at).may_be_compact_dates()),
            &|at| {
                own(at).holds_rare_times()
                    || self.holds_short_months(at)
                    || names::is_calendar(self.name(at)) && own(at).may_be_compact_months()
            },
            &|at| own(at).may_be_years() && (Unit::Year.is_named(self.name(at)) || names::is_time(self.name(at))),
        ];
        // The time of an export is the same in all rows, and yields to a column that is named for their own time.
        if let [at] = plain[..]
            && !own(at).has(Sign::Varied)
            && !names::is_time(self.name(at))
        {
            let is_own = |other: usize| {
                (names::is_time(self.name(other)) || Unit::Month.is_named(self.name(other)))
                    && (own(other).has(Sign::Varied) || names::is_update(self.name(at)))
            };
            if let [other] = self.select(|it| it != at && is_own(it) && kinds.iter().any(|test| test(it)))[..] {
                return vec![other];
            }
        }
        kinds.iter().map(|test| self.select(test)).find(|found| !found.is_empty()).unwrap_or(plain)
    }

    fn holds_short_months(&self, at: usize) -> bool {
        names::is_month_or_period(self.name(at)) && spelling::short_month(self.profiles[at].example()).is_some()
    }

    fn holds_years(&self, at: usize) -> bool {
        self.profiles[at].may_be_years() && !self.profiles[at].has(Sign::NotWhole) && self.options.precision.is_none()
    }

    /// Whether a column is named for a unit, and its cells can be counts of it.
    fn holds(&self, unit: Unit, at: usize) -> bool {
        let own = self.profiles[at];
        let are_months = || unit == Unit::Month && own.has_only_words() && !own.has(Sign::NotMonthName);
        let are_counts = own.is_within(counts(unit)) && !own.has(Sign::NotWhole);
        let are_marked = spelling::part_of_year(own.example()).is_some_and(|part| part.0 == unit);
        let is_paired = || self.columns.iter().any(|other| names::are_counterparts(self.name(at), &other.0));
        are_counts && unit.is_named(self.name(at)) && !is_paired()
            || are_months() && (unit.is_named(self.name(at)) || names::is_month_or_period(self.name(at)))
            || are_marked && names::is_calendar(self.name(at))
    }

    /// Spreadsheets and databases write midnight after a date that has no time of day.
    fn is_bare_date(&self, at: usize) -> bool {
        let own = self.profiles[at];
        let is_short =
            self.options.date_order == Some(DateOrder::Ymd) && own.longest == 6 && names::is_calendar(self.name(at));
        let is_compact =
            is_short || own.may_be_compact_dates() && own.is_within(0.0..=1e8) && names::mentions_time(self.name(at));
        (self.columns[at].1 == ColumnKind::Time || own.holds_rare_times()) && !own.has(Sign::NotMidnight) || is_compact
    }

    fn has_repeated_dates(&self) -> bool {
        let is_date = |at: usize| self.is_bare_date(at) || self.holds(Unit::Day, at);
        (0..self.columns.len()).any(|at| self.profiles[at].has(Sign::Repeat) && is_date(at))
    }

    /// Whether rows of one series and one date differ in this column, as they do in a finer part of the time.
    fn tells_rows_apart(&self, at: usize) -> bool {
        let (sample, name) = (self.sample, |at: usize| &self.columns[at].0);
        let is_tag = |other: usize| {
            let is_label = matches!(self.columns[other].1, ColumnKind::Text | ColumnKind::Digits)
                && !self.profiles[other].holds_quantities()
                || roles::is_named_for_id(name(other))
                || self.options.tags.contains(name(other));
            is_label && (sample.rows() <= MANY_ROWS || sample.distinct([name(other)]) < sample.rows())
        };
        let is_date = |other: usize| {
            self.is_bare_date(other) || [Unit::Year, Unit::Month, Unit::Day].iter().any(|&it| self.holds(it, other))
        };
        let keys = self.keys.get_or_init(|| (0..self.columns.len()).filter(|&it| is_date(it) || is_tag(it)).collect());
        let keys: Vec<&Name> = keys.iter().filter(|&&other| other != at).map(|&other| name(other)).collect();
        // With very many series, the first rows may all be of one time.
        let is_one_time = sample.is_partial && sample.distinct([name(at)]) == 1;
        is_one_time || sample.distinct(keys.iter().copied().chain([name(at)])) > sample.distinct(keys)
    }

    /// Whether the table measures anything if this column and the units of time before it are the time.
    fn has_other_field(&self, at: usize) -> bool {
        (0..self.columns.len()).filter(|&other| other != at).any(|other| {
            let (name, kind) = &self.columns[other];
            let is_time = other < at && names::is_calendar(name) || self.is_bare_date(other);
            let is_measured =
                matches!(kind, ColumnKind::Integer | ColumnKind::Number | ColumnKind::Digits | ColumnKind::Bool);
            (is_measured || self.profiles[other].holds_quantities()) && !is_time && !roles::is_named_for_id(name)
        })
    }

    /// Whether the rows show that numbers divide the day. A name that measurements have too takes more to show it.
    fn divides_days(&self, at: usize) -> bool {
        match names::is_doubtful_unit(self.name(at)) || roles::is_named_for_time(self.name(at)) {
            true => self.has_other_field(at) && self.tells_rows_apart(at),
            false => self.has_repeated_dates(),
        }
    }

    fn holds_small_counts(&self, at: usize) -> bool {
        let own = self.profiles[at];
        own.is_within(0.0..=99.0) && own.longest <= 2 && !own.has(Sign::Fraction)
    }

    /// Whether the column numbers the parts of a day past 24, as the hours of a long day or half hours.
    fn holds_slots(&self, at: usize) -> bool {
        let (name, own) = (self.name(at), self.profiles[at]);
        own.is_within(0.0..=100.0)
            && !own.is_within(counts(Unit::Hour))
            && !own.has(Sign::Fraction)
            && (self.holds_small_counts(at) || own.has(Sign::NotDigitClock))
            && (names::is_time_of_day(name) || Unit::Hour.is_named(name))
            && self.divides_days(at)
    }

    fn is_hour(&self, at: usize) -> bool {
        let (name, own) = (self.name(at), self.profiles[at]);
        if self.holds(Unit::Hour, at) {
            return !names::is_doubtful_unit(name) || own.has(Sign::Padded) || self.divides_days(at);
        }
        own.is_within(counts(Unit::Hour))
            && !own.has(Sign::Fraction)
            && names::is_time_of_day(name)
            && self.divides_days(at)
    }

    /// Numbers that pass for times of day by chance have no leading zeros, and no date is in two rows beside them.
    fn is_digit_clock(&self, at: usize) -> bool {
        let own = self.profiles[at];
        let is_named = names::is_time_of_day(self.name(at)) || Unit::Hour.is_named(self.name(at));
        let is_telling = own.has(Sign::Fraction) || [4, 6].contains(&own.longest) && !own.is_within(1.0..=f64::MAX);
        let is_shown = || own.has(Sign::Padded) || own.has_only_words() || self.divides_days(at);
        own.total() > 0
            && !own.has(Sign::NotDigitClock)
            && (!self.holds_small_counts(at) || own.is_within(counts(Unit::Hour)))
            && self.columns[at].1 != ColumnKind::Time
            && (is_named && is_shown() || own.has(Sign::Padded) && is_telling && self.has_repeated_dates())
    }

    /// The columns that make dates of years.
    fn calendar(&self, year: usize) -> Result<Vec<(TimePart, usize)>> {
        let of = |unit: Unit, after: usize| self.count_of(unit, after).map(|at| (TimePart::Count(unit), at));
        let month = of(Unit::Month, year);
        let is_ordinal =
            |at: usize| self.has_other_field(at) && names::is_day_of_year(self.name(at)) || self.tells_rows_apart(at);
        let day = of(Unit::Day, month.map_or(year, |month| month.1)).filter(|day| month.is_some() || is_ordinal(day.1));
        let parts: Vec<_> = match (month, day) {
            (None, None) => of(Unit::Week, year).or(of(Unit::Quarter, year)).into_iter().collect(),
            (month, day) => month.into_iter().chain(day).collect(),
        };
        let is_unread = |at: usize| {
            let (name, own) = (self.name(at), self.profiles[at]);
            let is_period = [Unit::Quarter, Unit::Week].iter().any(|unit| unit.is_named(name))
                || names::is_time(name) && own.has_digits();
            self.columns[at].1 == ColumnKind::Text
                && own.total() > 0
                && !own.holds_quantities()
                && (Unit::Month.is_named(name) && month.is_none() && !self.holds(Unit::Month, at)
                    || is_period && parts.is_empty())
        };
        match self.select(|at| at != year && is_unread(at)).first() {
            None => Ok(parts),
            Some(&at) => {
                let error = invalid!("column \"{}\": not all its cells are months, quarters or weeks", self.name(at));
                Err(error.option_help(advice_on_periods(self.name(at))))
            }
        }
    }

    /// A short name such as `mm` or `min` may mean other things, unless it follows the next larger unit and leaves the
    /// table something to measure.
    fn count_of(&self, unit: Unit, after: usize) -> Option<usize> {
        let is_meant = |at: usize| at.abs_diff(after) == 1 || self.name(at).len() > 3 || unit == Unit::Day;
        let is_measured = |at: usize| {
            names::is_doubtful_unit(self.name(at))
                && at + 1 == self.columns.len()
                && !self.profiles[at].has(Sign::Padded)
                && !self.has_other_field(at)
        };
        self.select(|at| at != after && self.holds(unit, at) && is_meant(at) && !is_measured(at)).first().copied()
    }

    /// Of numbers that go past 24, only the hours of a day on which the clocks go back can be placed.
    fn slots(&self, at: usize) -> Result<TimePart> {
        let (name, are_hours) = (self.name(at), self.profiles[at].is_within(1.0..=25.0));
        let as_tag = format!("--tag {} keeps the numbers, and gives each row its date alone", argument(name));
        match (are_hours, self.options.zone.fixed_offset()) {
            (true, None) => Ok(TimePart::ElapsedHours),
            (true, Some(_)) => Err(invalid!("column \"{name}\": a day has an hour 25 only where the clocks go back")
                .option_help("name the zone, as with --timezone Europe/Madrid")),
            (false, _) => Err(invalid!("column \"{name}\": its numbers are neither hours nor times of day")
                .help(format!("save times of day such as 09:30 in it; {as_tag}"))),
        }
    }

    fn time_of_day(&self, date: usize, named: Option<usize>) -> Result<Vec<(TimePart, usize)>> {
        let Some(at) = named.map_or_else(|| self.clock(date), |at| Ok(Some(at)))? else { return Ok(Vec::new()) };
        let own = self.profiles[at];
        let mut parts = if self.columns[at].1 == ColumnKind::Clock {
            vec![(TimePart::Clock, at)]
        } else if own.is_within(counts(Unit::Hour)) && own.longest <= 2 {
            let minute = self.count_of(Unit::Minute, at);
            let second = minute.and_then(|minute| self.count_of(Unit::Second, minute));
            let counts = [(Unit::Hour, Some(at)), (Unit::Minute, minute), (Unit::Second, second)];
            counts.into_iter().filter_map(|(unit, at)| Some((TimePart::Count(unit), at?))).collect()
        } else if self.holds_small_counts(at) || self.holds_slots(at) {
            vec![(self.slots(at)?, at)]
        } else {
            vec![(TimePart::DigitClock(own.longest), at)]
        };
        let is_half = |at: usize| self.profiles[at].has_only_words() && !self.profiles[at].has(Sign::NotHalfOfDay);
        parts.extend(self.select(is_half).first().map(|&at| (TimePart::HalfOfDay, at)));
        Ok(parts)
    }

    /// The column with the times of day that go with `date`.
    fn clock(&self, date: usize) -> Result<Option<usize>> {
        let is_named = |at: usize| names::is_time_of_day(self.name(at));
        // Under another name, such as `Sleep` or `Sunrise`, the rows must show that it is their time.
        let is_meant = |at: usize| {
            is_named(at)
                || names::is_time(self.name(at))
                || Unit::Hour.is_named(self.name(at))
                || names::have_one_subject(self.name(date), self.name(at))
                || names::is_made_up(self.name(at))
                || self.tells_rows_apart(at)
        };
        let is_clock = |at: usize| match self.columns[at].1 {
            ColumnKind::Clock => {
                !names::is_duration(self.name(at))
                    && (!self.profiles[date].has(Sign::TimeOfDay) || is_named(at))
                    && is_meant(at)
            }
            _ => self.insists && at != date && !self.holds(Unit::Hour, at) && self.is_digit_clock(at),
        };
        let mut clocks = self.select(is_clock);
        if self.insists && !clocks.iter().any(|&at| is_named(at)) {
            clocks.extend(
                self.select(|at| self.is_hour(at) || self.holds_slots(at)).first().filter(|_| clocks.len() != 1),
            );
        }
        let has_other_dates = self.select(|at| self.is_bare_date(at)).len() > 1;
        let tests: [&dyn Fn(usize) -> bool; 5] = [
            &|_| true,
            &|at| roles::is_named_for_time(self.name(at)),
            &|at| has_other_dates && at == date + 1,
            &|at| names::is_start(self.name(at)),
            &|at| is_named(at) || self.is_hour(at),
        ];
        let sole = tests.iter().find_map(|test| {
            let mut passing = clocks.iter().filter(|&&at| test(at));
            passing.next().filter(|_| passing.next().is_none())
        });
        if sole.is_some() || !self.insists {
            return Ok(sole.copied());
        }
        if let Some(&first) = clocks.first() {
            let error = invalid!(
                "several columns hold times of day: {}",
                roles::list(clocks.iter().map(|&at| &self.columns[at].0))
            );
            let advice = format!("choose one, as with --time-of-day {}", argument(self.name(first)));
            return Err(error.option_help(format!("{advice}, or name each with --field if the date alone is the time")));
        }
        let is_unread = |at: usize| {
            self.columns[at].1 == ColumnKind::Text
                && self.profiles[at].has_digits()
                && (is_named(at) || Unit::Hour.is_named(self.name(at)))
        };
        match self.select(|at| at != date && is_unread(at)).first() {
            None => Ok(None),
            Some(&at) => {
                let error = invalid!(
                    "column \"{}\": cannot read {:?} as a time of day",
                    self.name(at),
                    self.profiles[at].example()
                );
                Err(error.option_help(format!(
                    "times of day look like 09:30; if these are none, --field {} gives each row its date alone",
                    argument(self.name(at))
                )))
            }
        }
    }
}

fn advice_on_periods(name: &str) -> String {
    format!("remove any rows of totals; --tag {} keeps the cells, and gives each row its year alone", argument(name))
}

impl TimeColumns {
    /// What may help if the parts of a row's time do not join.
    pub(crate) fn advice<'a>(&self, name: impl Fn(usize) -> &'a Name) -> Option<String> {
        match *self.parts.last()? {
            (TimePart::Count(Unit::Quarter | Unit::Month | Unit::Week), at) => Some(advice_on_periods(name(at))),
            (TimePart::ElapsedHours, _) => Some("the day has fewer hours in the zone that --timezone names".into()),
            (TimePart::Zone, at) => {
                Some(format!("if the zone is the cause, name it with --timezone and give --tag {}", argument(name(at))))
            }
            _ => None,
        }
    }

    /// The time of a row, from the days since 1970 and the time of day that its time column gives.
    pub(crate) fn join<'a>(
        &self,
        (days, mut clock): (i64, Clock),
        cell: impl Fn(usize) -> &'a str,
        style: Style,
    ) -> Option<Instants> {
        let mut date = NaiveDate::from_epoch_days(days.try_into().ok()?)?;
        if clock.nanos != 0 && !matches!(self.parts[..], [(TimePart::Zone, _)]) {
            return None;
        }
        let mut has_month = false;
        for &(part, column) in &self.parts {
            let text = cell(column);
            let count = || text.strip_suffix(".0").unwrap_or(text).parse::<u32>().ok();
            let marked =
                |unit: Unit| count().or_else(|| spelling::part_of_year(text).filter(|it| it.0 == unit).map(|it| it.1));
            let up_to = |most: u32| count().filter(|&count| count <= most).map(i64::from);
            match part {
                TimePart::Count(Unit::Year) => date = date.with_year(count()?.try_into().ok()?)?,
                TimePart::Count(Unit::Quarter) => {
                    date = date.with_month0(marked(Unit::Quarter)?.checked_sub(1)?.checked_mul(3)?)?
                }
                TimePart::Count(Unit::Month) => {
                    date = date.with_month(marked(Unit::Month).or_else(|| spelling::month(text))?)?;
                    has_month = true;
                }
                TimePart::Count(Unit::Week) => {
                    date = NaiveDate::from_isoywd_opt(date.year(), marked(Unit::Week)?, Weekday::Mon)?
                }
                TimePart::Count(Unit::Day) if has_month => date = date.with_day(count()?)?,
                TimePart::Count(Unit::Day) => date = date.with_ordinal(count()?)?,
                TimePart::Count(Unit::Hour) => clock.nanos += up_to(24)? * HOUR,
                TimePart::Count(Unit::Minute) => clock.nanos += up_to(60)? * MINUTE,
                TimePart::Count(Unit::Second) => clock.nanos += up_to(60)? * SECOND,
                TimePart::Clock => {
                    let own = spelling::clock(text)?;
                    clock = Clock { offset: own.offset.or(clock.offset), ..own };
                }
                TimePart::DigitClock(digits) => clock.nanos = spelling::digit_clock(text, digits)?.nanos,
                TimePart::ElapsedHours => {
                    let midnight = |days: i64| style.zone.to_utc(days.saturating_mul(24 * HOUR));
                    let days = i64::from(date.to_epoch_days());
                    let time = midnight(days).checked_add(up_to(25)? * HOUR)?;
                    return (time <= midnight(days + 1)).then_some((time, time));
                }
                TimePart::Zone if text.is_empty() || zones::is_shared(text) && style.zone != Zone::UTC => {}
                TimePart::Zone => clock.offset = Some(clock.offset.or_else(|| zones::offset(text))?),
                TimePart::HalfOfDay => {
                    let half = ["am", "pm"].iter().position(|half| text.eq_ignore_ascii_case(half))?;
                    clock.nanos = clock.nanos % (12 * HOUR) + half as i64 * 12 * HOUR;
                }
            }
        }
        style.instants(date.to_epoch_days().into(), clock)
    }
}
