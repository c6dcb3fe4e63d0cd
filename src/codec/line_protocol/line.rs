//! Parses one line of points.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::ParseOptions;
use super::extent::{BadString, ends_value, find_unescaped, string_length, tag_set_end};
use crate::codec::scan;
use crate::frame::{Cell, FIELD, MEASUREMENT, Type};
use crate::points::{Batch, is_reserved, spell, unreserved};

/// The most that a measurement, its tags and one field's name may take together.
pub(crate) const MAX_KEY_BYTES: usize = 65_535;
pub(crate) const MAX_STRING_BYTES: usize = 1 << 20;

const TAG_ESCAPES: &str = ", =";
const NAME_ESCAPES: &str = ", =\"";

pub(super) const UNCLOSED_STRING: &str = "this string has no closing quote";

/// What is wrong with a line.
pub(crate) struct Fault {
    /// The byte of the text at which it is.
    pub at: usize,
    pub cause: String,
    /// Whether the line is well formed, and only too large to store.
    pub is_too_large: bool,
}

impl Fault {
    /// A mistake in a line's syntax.
    pub(crate) fn new(at: usize, cause: impl Into<String>) -> Fault {
        Fault { at, cause: cause.into(), is_too_large: false }
    }

    /// Whether the fault is at a string that `text` ends inside, and which more text could still close in time.
    pub(crate) fn is_open_string(&self, text: &str) -> bool {
        let rest = text.as_bytes().get(self.at..).unwrap_or_default();
        // Each byte of a string may be escaped.
        rest.starts_with(b"\"")
            && rest.len() <= 2 * MAX_STRING_BYTES + 1
            && string_length(rest) == Err(BadString::Unclosed)
    }
}

#[cold]
fn fault<T>(at: usize, cause: impl Into<String>) -> Result<T, Fault> {
    Err(Fault::new(at, cause))
}

pub(crate) struct LineParser<'a> {
    text: &'a str,
    options: &'a ParseOptions,
    pub batch: Batch,
    /// The tag sets seen so far, as they were written.
    tag_sets: HashMap<&'a str, u32>,
    /// The previous line's tag set with the space after it, and its code.
    previous: (&'a str, u32),
    /// By its code, each field as it was last written, with its `=`, and the field that came after it.
    fields: Vec<(&'a str, u32)>,
    previous_field: u32,
}

impl<'a> LineParser<'a> {
    pub(crate) fn new(text: &'a str, options: &'a ParseOptions, expected_lines: usize) -> LineParser<'a> {
        let expected_series = expected_lines.min(7000);
        let (tag_sets, batch) =
            (HashMap::with_capacity(expected_series), Batch::with_capacity(expected_series, expected_lines));
        LineParser { text, options, batch, tag_sets, previous: ("\n", 0), fields: Vec::new(), previous_field: 0 }
    }

    #[inline(always)]
    fn has_at(&self, start: usize, expected: &str) -> bool {
        let found = self.text.as_bytes().get(start..start + expected.len());
        found.is_some_and(|found| scan::same(found, expected.as_bytes()))
    }

    /// The end of the text reads as the end of a line.
    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(b'\n')
    }

    #[inline]
    pub(crate) fn skip_blanks(&self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\t' | b'\r') {
            at += 1;
        }
        at
    }

    /// Adds the points of the line that starts at `start`, and returns where the next line does.
    #[inline(always)]
    pub(crate) fn line(&mut self, start: usize) -> Result<usize, Fault> {
        if !self.has_at(start, self.previous.0) {
            self.previous = self.tag_set(start)?;
        }
        let (mut at, first) = (self.skip_blanks(start + self.previous.0.len()), self.batch.len());
        loop {
            let (name, field) = self.field(at)?;
            if self.previous.0.len() + name.len() > MAX_KEY_BYTES + 2 {
                return fault(start, format!("the series key is longer than the limit of {MAX_KEY_BYTES} bytes"));
            }
            at = self.value(at + name.len(), field)?;
            if self.byte(at) != b',' {
                break;
            }
            at += 1;
        }
        let (time, end) = self.timestamp(self.skip_blanks(at))?;
        self.batch.times[first..].fill(time);
        match self.skip_blanks(end) {
            end if self.byte(end) == b'\n' => Ok(end + 1),
            end => fault(end, "expected the end of the line after the timestamp"),
        }
    }

    #[inline(never)]
    fn tag_set(&mut self, start: usize) -> Result<(&'a str, u32), Fault> {
        let end = tag_set_end(self.text.as_bytes(), start);
        if self.byte(end) != b' ' {
            return fault(end, "expected a space and then fields, as in `cpu,host=a usage=0.5`");
        }
        let written = &self.text[start..end];
        let code = match self.tag_sets.entry(written) {
            hashbrown::hash_map::Entry::Occupied(known) => *known.get(),
            hashbrown::hash_map::Entry::Vacant(new) if is_canonical(written) => {
                *new.insert(self.batch.keys.tag_sets.intern(written))
            }
            hashbrown::hash_map::Entry::Vacant(new) => {
                *new.insert(self.batch.keys.tag_sets.intern(&respell(written, start)?))
            }
        };
        Ok((&self.text[start..=end], code))
    }

    #[inline(always)]
    fn field(&mut self, start: usize) -> Result<(&'a str, u32), Fault> {
        let expected = self.fields.get(self.previous_field as usize).map(|previous| previous.1);
        self.previous_field = match expected.filter(|&code| self.has_at(start, self.fields[code as usize].0)) {
            Some(code) => code,
            None => self.unexpected_field(start)?,
        };
        Ok((self.fields[self.previous_field as usize].0, self.previous_field))
    }

    #[inline(never)]
    fn unexpected_field(&mut self, start: usize) -> Result<u32, Fault> {
        let rest = &self.text[start..];
        let length = find_unescaped(rest, |byte| matches!(byte, b'=' | b',' | b' '));
        if length == 0 || self.byte(start + length) != b'=' {
            return fault(start, "expected a field, as in `usage=0.5`");
        }
        let code = self.batch.keys.fields.intern(&unescape(&rest[..length], NAME_ESCAPES));
        self.fields.resize(self.batch.keys.fields.len(), ("", code));
        self.fields[code as usize].0 = &rest[..=length];
        self.fields[self.previous_field as usize].1 = code;
        Ok(code)
    }

    /// Adds the value at `start` as a point without a time yet, and returns where it ends.
    #[inline(always)]
    fn value(&mut self, start: usize, field: u32) -> Result<usize, Fault> {
        let Some((ty, word, length)) = short_number(&self.text.as_bytes()[start..]) else {
            return self.any_value(start, field);
        };
        let series = self.batch.keys.number(self.previous.1, field, ty);
        self.batch.push_word(series, 0, word);
        Ok(start + length)
    }

    #[inline(never)]
    fn any_value(&mut self, start: usize, field: u32) -> Result<usize, Fault> {
        let rest = &self.text[start..];
        let string;
        let (value, length) = if self.byte(start) == b'"' {
            let length = match string_length(rest.as_bytes()) {
                Ok(length) => length,
                Err(BadString::Unclosed) => return fault(start, UNCLOSED_STRING),
                Err(BadString::Trailing) => return fault(start, "this string does not end at a closing quote"),
            };
            string = unescape(&rest[1..length - 1], "\"\\");
            if string.len() > MAX_STRING_BYTES {
                let cause = format!("this string is longer than the limit of {MAX_STRING_BYTES} bytes");
                return Err(Fault { is_too_large: true, ..Fault::new(start, cause) });
            }
            (Cell::Str(&string), length)
        } else {
            number(rest).or_else(|| boolean(rest)).unwrap_or((Cell::Null, 0))
        };
        if value.is_null() || !ends_value(self.byte(start + length)) {
            let help = "expected a number in range (1.5, 2i, 3u), a boolean or a string in double quotes";
            return fault(start, help);
        }
        let series = self.batch.keys.number(self.previous.1, field, value.ty().unwrap_or(Type::Float));
        self.batch.push(series, 0, value);
        Ok(start + length)
    }

    #[inline(always)]
    fn timestamp(&mut self, start: usize) -> Result<(i64, usize), Fault> {
        let ParseOptions { precision, now, .. } = *self.options;
        if self.byte(start) == b'\n' {
            self.batch.has_clock_times = true;
            return Ok((now - now.rem_euclid(precision), start));
        }
        let sign = usize::from(self.byte(start) == b'-');
        let (magnitude, length) = scan::whole_number(&self.text.as_bytes()[start + sign..]);
        let end = start + sign + length;
        if length == 0 || !ends_value(self.byte(end)) {
            return fault(start, "expected a timestamp, which is a whole number");
        }
        let time = magnitude.and_then(|it| i64::try_from(it).ok()?.checked_mul(precision)).filter(|&it| it < i64::MAX);
        match time {
            Some(time) => Ok((if sign == 1 { -time } else { time }, end)),
            None => fault(start, "the timestamp is outside the years 1677 to 2262; check the precision"),
        }
    }
}

/// The type, word and length of the usual values: short floats, and integers without a sign.
#[inline(always)]
fn short_number(bytes: &[u8]) -> Option<(Type, u64, usize)> {
    let length = scan::find(bytes, 0, [b',', b'i', b'!']);
    match *bytes.get(length)? {
        b'i' => {
            let (whole, digits) = scan::whole_number(bytes);
            let is_whole = digits == length && length > 0 && ends_value(*bytes.get(length + 1)?);
            whole.filter(|&whole| is_whole && i64::try_from(whole).is_ok()).map(|whole| (Type::Int, whole, length + 1))
        }
        b',' | b' ' | b'\n' => Some((Type::Float, scan::short_number(bytes, length)?.to_bits(), length)),
        _ => None,
    }
}

fn number(text: &str) -> Option<(Cell<'static>, usize)> {
    let (float, length): (f64, _) = fast_float2::parse_partial(text).ok().filter(|_| !text.starts_with('+'))?;
    match text.as_bytes().get(length) {
        Some(b'i') => Some((Cell::Int(text[..length].parse().ok()?), length + 1)),
        Some(b'u') => Some((Cell::UInt(text[..length].parse().ok()?), length + 1)),
        _ => float.is_finite().then_some((Cell::Float(float), length)),
    }
}

fn boolean(text: &str) -> Option<(Cell<'static>, usize)> {
    let length = text.bytes().position(ends_value).unwrap_or(text.len());
    match &text[..length] {
        "t" | "T" | "true" | "True" | "TRUE" => Some((Cell::Bool(true), length)),
        "f" | "F" | "false" | "False" | "FALSE" => Some((Cell::Bool(false), length)),
        _ => None,
    }
}

/// Drops each backslash that comes before one of `escapes`.
fn unescape<'a>(text: &'a str, escapes: &str) -> Cow<'a, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut plain, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        plain.push(letters.next_if(|&next| letter == '\\' && escapes.contains(next)).unwrap_or(letter));
    }
    plain.into()
}

/// Whether a tag set is valid and already spelt as keys are, which is the usual case.
fn is_canonical(written: &str) -> bool {
    let bytes = written.as_bytes();
    let (mut start, mut previous, mut in_name) = (0, &bytes[..0], false);
    for at in scan::positions(bytes, *b",=\\") {
        if at == start || bytes[at] != if in_name { b'=' } else { b',' } {
            return false;
        }
        if in_name {
            let name = &written[start..at];
            if name.bytes().le(previous.iter().copied()) || name == "time" || is_reserved(name) {
                return false;
            }
            previous = name.as_bytes();
        }
        (start, in_name) = (at + 1, !in_name);
    }
    !in_name && start < bytes.len()
}

/// Spells a tag set that starts at byte `offset` of the text as keys are.
fn respell(written: &str, offset: usize) -> Result<String, Fault> {
    let mut at = find_unescaped(written, |byte| byte == b',');
    if at == 0 {
        return fault(offset, "expected a measurement");
    }
    let (measurement, mut tags) = (unescape(&written[..at], NAME_ESCAPES), Vec::new());
    while at < written.len() {
        let rest = &written[at + 1..];
        let tag = &rest[..find_unescaped(rest, |byte| byte == b',')];
        let (name, value) = tag.split_at(find_unescaped(tag, |byte| byte == b'='));
        let value = value.get(1..).unwrap_or_default();
        // InfluxDB lets a value start with `=`.
        let inner = value.strip_prefix('=').unwrap_or(value);
        if name.is_empty() || value.is_empty() || find_unescaped(inner, |byte| byte == b'=') < inner.len() {
            return fault(offset + at + 1, "expected a tag with a name and a value, as in `host=a`");
        }
        if ["time", FIELD, MEASUREMENT].contains(&name) {
            return fault(offset + at + 1, format!("a tag cannot be named \"{name}\""));
        }
        tags.push((unescape(unreserved(name), TAG_ESCAPES), unescape(value, TAG_ESCAPES)));
        at += 1 + tag.len();
    }
    let mut spelt = String::with_capacity(written.len());
    spell(&measurement, &mut tags, &mut spelt).map_err(|error| Fault::new(offset, error.to_string()))?;
    Ok(spelt)
}
