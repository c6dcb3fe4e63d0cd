//! Reads cron patterns as InfluxDB does, by respelling those that `croner` would read differently.

use croner::Cron;
use croner::parser::CronParser;

use crate::diagnostic::{Result, invalid};

/// The short forms that `croner` lacks.
const ALIASES: [(&str, &str); 5] = [
    ("@every_second", "* * * * * *"),
    ("@every_minute", "* * * * *"),
    ("@every_hour", "@hourly"),
    ("@every_day", "@daily"),
    ("@midnight", "@daily"),
];

const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

/// Reads a pattern of five to seven fields, or a short form other than `@every DURATION`.
pub(super) fn parse(pattern: &str) -> Result<Cron> {
    let pattern = pattern.trim().to_lowercase();
    let pattern = ALIASES.iter().find(|(alias, _)| *alias == pattern).map_or(&*pattern, |(_, meaning)| meaning);
    let mut fields: Vec<String> = pattern.split_whitespace().map(String::from).collect();
    let weekday_position = if fields.len() == 5 { 4 } else { 5 };
    if let Some(weekdays) = fields.get_mut(weekday_position) {
        let items = weekdays.split(',').map(|item| respell_weekdays(item).unwrap_or_else(|| item.to_string()));
        *weekdays = items.collect::<Vec<_>>().join(",");
    }
    // Unlike in Unix cron, both the day of the month and the day of the week must match.
    let parser = CronParser::builder().dom_and_dow(true).sloppy_ranges(true).build();
    parser.parse(&fields.join(" ")).map_err(|error| invalid!("cannot read the cron pattern: {error}"))
}

/// A day, or a range of days with or without a step, in numbers. Any other item is left to `croner`.
///
/// Steps count from Sunday, not from the start of the range, so `1-6/2` is Tuesday, Thursday and Saturday.
fn respell_weekdays(item: &str) -> Option<String> {
    if let Some(day) = weekday(item) {
        return Some(day.to_string());
    }
    let (range, step) = item.split_once('/').unwrap_or((item, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, "6"));
    let (first, last, step) = (weekday(first)?, weekday(last)?, step.parse::<usize>().ok()?);
    let last = if last == 0 && first > 0 { 7 } else { last };
    let first = first.checked_next_multiple_of(step).filter(|first| *first <= last)?;
    Some(format!("{first}-{last}/{step}"))
}

/// A number, or at least three letters of a name. Sunday is 0.
fn weekday(text: &str) -> Option<usize> {
    text.parse().ok().or_else(|| WEEKDAYS.iter().position(|name| text.len() >= 3 && name.starts_with(text)))
}
