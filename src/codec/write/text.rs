//! Single values as text, appended to a buffer without allocating.

use std::io::Write;

use chrono::{Datelike, NaiveDate};

use crate::time::{DAY, SECOND};

/// Appends an integer in decimal.
pub(crate) fn push_integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Flux's name for NaN or an infinity.
pub(crate) fn non_finite(value: f64) -> Option<&'static str> {
    match value {
        _ if value.is_finite() => None,
        f64::INFINITY => Some("+Inf"),
        f64::NEG_INFINITY => Some("-Inf"),
        _ => Some("NaN"),
    }
}

/// Appends a small whole number, the commonest float in metrics, by the quicker route for integers.
fn push_whole(out: &mut Vec<u8>, value: f64) -> bool {
    let whole = value as i64;
    let exact = (whole as f64).to_bits() == value.to_bits() && whole.unsigned_abs() < 10u64.pow(15);
    if exact {
        push_integer(out, whole);
    }
    exact
}

/// Appends a number of up to six decimals, as measurements mostly are. With at most 15 digits, a decimal that reads
/// back as the value is the only one that short.
fn push_short(out: &mut Vec<u8>, value: f64) -> bool {
    const SCALE: i64 = 1_000_000;
    let millionths = (value.abs() * SCALE as f64 + 0.5) as i64;
    if !(100..10i64.pow(15)).contains(&millionths) || millionths as f64 / SCALE as f64 != value.abs() {
        return false;
    }
    out.extend((value < 0.0).then_some(b'-'));
    push_integer(out, millionths / SCALE);
    let fraction = (millionths % SCALE) as u32;
    let [[a, b], [c, d], [e, f]] = [fraction / 10_000, fraction / 100 % 100, fraction % 100].map(two_digits);
    let text = [b'.', a, b, c, d, e, f, b'0'];
    let zeros = (u64::from_le_bytes(text) ^ u64::from_le_bytes([b'0'; 8])).leading_zeros() as usize / 8;
    out.extend_from_slice(&text);
    out.truncate(out.len() - zeros);
    true
}

/// The shortest exact digits, without an exponent or a needless `.0`, as Flux prints floats.
pub(crate) fn push_float(out: &mut Vec<u8>, value: f64) {
    if push_whole(out, value) {
        return;
    }
    match non_finite(value) {
        Some(name) => out.extend_from_slice(name.as_bytes()),
        None if (1e-4..1e15).contains(&value.abs()) => push_typed_float(out, value),
        None => drop(write!(out, "{value}")),
    }
}

/// The shortest exact digits, with a point or an exponent so that no reader takes them for an integer.
pub(crate) fn push_typed_float(out: &mut Vec<u8>, value: f64) {
    match non_finite(value) {
        Some(name) => out.extend_from_slice(name.as_bytes()),
        None if push_whole(out, value) => out.extend_from_slice(b".0"),
        None if push_short(out, value) => {}
        None => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
    }
}

/// Appends a text in quotes, with JSON's escapes.
pub(crate) fn push_json_string(out: &mut Vec<u8>, text: &str) {
    // Writing to a vector cannot fail.
    drop(serde_json::to_writer(out, text));
}

/// A CSV field in quotes.
pub(crate) fn push_quoted(out: &mut Vec<u8>, parts: &[&[u8]]) {
    out.push(b'"');
    for piece in parts.iter().flat_map(|part| part.split_inclusive(|&byte| byte == b'"')) {
        out.extend_from_slice(piece);
        out.extend(piece.ends_with(b"\"").then_some(b'"'));
    }
    out.push(b'"');
}

/// Formats times as RFC 3339 without trailing fractional zeros. It remembers the last date, which rarely changes.
pub(crate) struct TimeFormatter {
    day: i64,
    date: [u8; 10],
}

impl Default for TimeFormatter {
    fn default() -> TimeFormatter {
        TimeFormatter { day: 0, date: *b"1970-01-01" }
    }
}

fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

impl TimeFormatter {
    #[inline]
    pub(crate) fn push(&mut self, out: &mut Vec<u8>, time: i64) {
        let (day, within) = (time.div_euclid(DAY), time.rem_euclid(DAY));
        if day != self.day {
            let date = NaiveDate::from_epoch_days(day as i32).unwrap_or_default();
            let year = date.year() as u32;
            let [[a, b], [c, d], [e, f], [g, h]] = [year / 100, year % 100, date.month(), date.day()].map(two_digits);
            *self = TimeFormatter { day, date: [a, b, c, d, b'-', e, f, b'-', g, h] };
        }
        let (seconds, mut nanos) = ((within / SECOND) as u32, (within % SECOND) as u32);
        let [[a, b], [c, d], [e, f]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
        out.extend_from_slice(&self.date);
        out.extend_from_slice(&[b'T', a, b, b':', c, d, b':', e, f, if nanos == 0 { b'Z' } else { b'.' }]);
        if nanos == 0 {
            return;
        }
        while nanos > 0 {
            out.push(b'0' + (nanos / 100_000_000) as u8);
            nanos = nanos % 100_000_000 * 10;
        }
        out.push(b'Z');
    }
}
