//! The functions of templates.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::TemplateValue::{self, Bool, Float, Int, Map, Text};
use super::format::{printf, significant};
use crate::diagnostic::{Result, bail, invalid};
use crate::flux::pattern::compile_regex;

/// An entry of [`FUNCTIONS`].
pub(super) struct TemplateFunction {
    pub name: &'static str,
    /// How many arguments it takes.
    pub arity: RangeInclusive<usize>,
    pub run: fn(&[TemplateValue]) -> Result<TemplateValue>,
}

const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    run: fn(&[TemplateValue]) -> Result<TemplateValue>,
) -> TemplateFunction {
    TemplateFunction { name, arity, run }
}

const MANY: usize = usize::MAX;
const LARGE_PREFIXES: [&str; 8] = ["k", "M", "G", "T", "P", "E", "Z", "Y"];
const BINARY_PREFIXES: [&str; 8] = ["ki", "Mi", "Gi", "Ti", "Pi", "Ei", "Zi", "Yi"];
const SMALL_PREFIXES: [&str; 8] = ["m", "u", "n", "p", "f", "a", "z", "y"];

/// Every function that can be expanded.
pub(super) static FUNCTIONS: &[TemplateFunction] = &[
    function("humanize", 1..=1, |it| humanized(&it[0], humanize)),
    function("humanize1024", 1..=1, |it| humanized(&it[0], |value| scaled_down(value, 1024.0, BINARY_PREFIXES))),
    function("humanizeDuration", 1..=1, |it| humanized(&it[0], humanize_duration)),
    function("humanizeTimestamp", 1..=1, |it| humanized(&it[0], humanize_timestamp)),
    function("humanizePercentage", 1..=1, |it| Ok(Text(significant(it[0].number()? * 100.0, Some(4)) + "%"))),
    function("printf", 1..=MANY, |it| printf(it[0].text()?, &it[1..]).map(Text)),
    function("print", 0..=MANY, |it| Ok(Text(print(it)))),
    function("toUpper", 1..=1, |it| Ok(Text(it[0].text()?.to_uppercase()))),
    function("toLower", 1..=1, |it| Ok(Text(it[0].text()?.to_lowercase()))),
    function("title", 1..=1, |it| Ok(Text(title(it[0].text()?)))),
    function("stripPort", 1..=1, |it| Ok(Text(split_port(it[0].text()?).0.into()))),
    function("stripDomain", 1..=1, |it| Ok(Text(strip_domain(it[0].text()?)))),
    function("match", 2..=2, |it| Ok(Bool(compile_regex(it[0].text()?)?.is_match(it[1].text()?)))),
    function("reReplaceAll", 3..=3, |it| {
        Ok(Text(compile_regex(it[0].text()?)?.replace_all(it[2].text()?, it[1].text()?).into()))
    }),
    function("urlquery", 1..=MANY, |it| Ok(Text(url_query(&print(it))))),
    function("urlQueryEscape", 1..=1, |it| Ok(Text(url_query(it[0].text()?)))),
    function("index", 2..=2, |it| it[0].field(it[1].text()?)),
    function("len", 1..=1, |it| Ok(Int(if let Map(all) = &it[0] { all.len() } else { it[0].text()?.len() } as i64))),
    function("not", 1..=1, |it| Ok(Bool(!it[0].is_true()))),
    function("and", 1..=MANY, |it| Ok(it.iter().find(|value| !value.is_true()).unwrap_or(&it[it.len() - 1]).clone())),
    function("or", 1..=MANY, |it| Ok(it.iter().find(|value| value.is_true()).unwrap_or(&it[it.len() - 1]).clone())),
    function("eq", 2..=MANY, |it| Ok(Bool(it[1..].iter().any(|other| order(&it[0], other) == Some(Ordering::Equal))))),
    function("ne", 2..=2, |it| Ok(Bool(order(&it[0], &it[1]) != Some(Ordering::Equal)))),
    function("lt", 2..=2, |it| Ok(Bool(order(&it[0], &it[1]).is_some_and(Ordering::is_lt)))),
    function("le", 2..=2, |it| Ok(Bool(order(&it[0], &it[1]).is_some_and(Ordering::is_le)))),
    function("gt", 2..=2, |it| Ok(Bool(order(&it[0], &it[1]).is_some_and(Ordering::is_gt)))),
    function("ge", 2..=2, |it| Ok(Bool(order(&it[0], &it[1]).is_some_and(Ordering::is_ge)))),
];

fn order(a: &TemplateValue, b: &TemplateValue) -> Option<Ordering> {
    match (a, b) {
        (Text(a), Text(b)) => Some(a.cmp(b)),
        (Bool(a), Bool(b)) => Some(a.cmp(b)),
        (Float(_) | Int(_), Float(_) | Int(_)) => a.number().ok()?.partial_cmp(&b.number().ok()?),
        _ => None,
    }
}

/// The values end to end, with a space between two of which neither is text.
fn print(values: &[TemplateValue]) -> String {
    let spaced = |(at, value): (usize, &TemplateValue)| {
        let is_apart = at > 0 && values[at - 1].text().is_err() && value.text().is_err();
        format!("{}{value}", if is_apart { " " } else { "" })
    };
    values.iter().enumerate().map(spaced).collect()
}

/// What `spell` makes of a finite number.
fn humanized(value: &TemplateValue, spell: fn(f64) -> Result<String>) -> Result<TemplateValue> {
    let value = value.number()?;
    Ok(Text(if value.is_finite() { spell(value)? } else { significant(value, None) }))
}

fn humanize(value: f64) -> Result<String> {
    if value == 0.0 || value.abs() >= 1.0 { scaled_down(value, 1000.0, LARGE_PREFIXES) } else { Ok(scaled_up(value)) }
}

fn scaled_down(mut value: f64, base: f64, prefixes: [&str; 8]) -> Result<String> {
    let mut prefix = "";
    for next in prefixes {
        if value.abs() >= base {
            value /= base;
            prefix = next;
        }
    }
    Ok(significant(value, Some(4)) + prefix)
}

fn scaled_up(mut value: f64) -> String {
    let mut prefix = "";
    for next in SMALL_PREFIXES {
        if value.abs() < 1.0 {
            value *= 1000.0;
            prefix = next;
        }
    }
    significant(value, Some(4)) + prefix
}

fn humanize_duration(seconds: f64) -> Result<String> {
    let (sign, whole) = (if seconds < 0.0 { "-" } else { "" }, seconds.abs() as u64);
    Ok(match (whole / 86_400, whole / 3600 % 24, whole / 60 % 60, whole % 60) {
        (0, 0, 0, 0) if seconds != 0.0 => scaled_up(seconds) + "s",
        (0, 0, 0, _) => significant(seconds, Some(4)) + "s",
        (0, 0, minutes, seconds) => format!("{sign}{minutes}m {seconds}s"),
        (0, hours, minutes, seconds) => format!("{sign}{hours}h {minutes}m {seconds}s"),
        (days, hours, minutes, seconds) => format!("{sign}{days}d {hours}h {minutes}m {seconds}s"),
    })
}

fn humanize_timestamp(seconds: f64) -> Result<String> {
    if seconds.abs() > i64::MAX as f64 / 1e9 {
        bail!("the time is out of range");
    }
    let millis = (seconds * 1e9) as i64 / 1_000_000;
    let time = chrono::DateTime::from_timestamp_millis(millis).ok_or_else(|| invalid!("the time is out of range"))?;
    let fraction = format!(".{:03}", millis.rem_euclid(1000));
    Ok(format!(
        "{}{} +0000 UTC",
        time.format("%Y-%m-%d %H:%M:%S"),
        fraction.trim_end_matches('0').trim_end_matches('.')
    ))
}

fn title(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    words.flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1))).collect()
}

/// The host of `host:port` or `[host]:port`, and the port. Any other text is all host.
fn split_port(address: &str) -> (&str, Option<&str>) {
    match address.rsplit_once(':') {
        Some((host, port)) if host.starts_with('[') && host.ends_with(']') => (&host[1..host.len() - 1], Some(port)),
        Some((host, port)) if !host.contains(':') => (host, Some(port)),
        _ => (address, None),
    }
}

fn strip_domain(address: &str) -> String {
    let (host, port) = split_port(address);
    if host.parse::<std::net::IpAddr>().is_ok() {
        return address.into();
    }
    let name = host.split('.').next().unwrap_or_default();
    port.map_or(name.into(), |port| format!("{name}:{port}"))
}

fn url_query(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
