//! Cuts a body of events into rows, and rows into members. A fault costs only the row that has it.
//!
//! Objects may stand one to a line, follow each other freely, or fill an array.
//! Invariant: all the text but white space, and the commas and brackets between objects, is in exactly one row.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use encoding_rs::Encoding;
use serde::de::IgnoredAny;

use crate::codec::read::grid::unreadable;
use crate::codec::read::json::string_end;
use crate::codec::read::number;
use crate::codec::scan::{find, short_number};
use crate::diagnostic::{Error, Result, bail, invalid};
use crate::frame::{FIELD, TIME, VALUE};

/// A body as text. A byte that is not UTF-8 is spelt as in `\xe9`, which is not JSON, so its row is a faulty one.
pub(crate) fn body_text(body: &[u8]) -> Cow<'_, str> {
    let body = match Encoding::for_bom(body) {
        Some((encoding, mark)) if encoding == encoding_rs::UTF_8 => &body[mark..],
        Some((encoding, _)) => return encoding.decode_with_bom_removal(body).0,
        None => body,
    };
    if let Ok(text) = simdutf8::basic::from_utf8(body) {
        return text.into();
    }
    let mut text = String::with_capacity(body.len());
    for chunk in body.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text.into()
}

/// Cuts text into parts of at least `bytes`, where one line ends with a brace and the next begins with one. Inside an
/// object, a comma would stand between those.
pub(super) fn split(mut text: &str, bytes: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(later) = text.as_bytes().get(bytes..) {
        let mut starts = memchr::memmem::find_iter(later, b"\n{").map(|at| bytes + at + 1);
        let Some(start) = starts.find(|&start| text[..start].trim_ascii_end().ends_with('}')) else { break };
        parts.push(&text[..start]);
        text = &text[start..];
    }
    parts.push(text);
    parts
}

/// Which kind of JSON value a member has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JsonKind {
    Number(f64),
    Bool(bool),
    String,
    /// An object or an array.
    Nested,
}

/// A key of an object, and its value.
pub(super) struct Member<'a> {
    pub key: Cow<'a, str>,
    /// The contents of a string, or any other value as it is written.
    pub text: Cow<'a, str>,
    pub kind: JsonKind,
}

/// One event. Members that are null are left out.
#[derive(Default)]
pub(super) struct Row<'a> {
    /// Where its text lies.
    pub span: Range<usize>,
    pub members: Vec<Member<'a>>,
    /// Whether it had `_field` and `_value`. Those have become its last member, and the others are labels.
    pub is_long: bool,
}

impl Row<'_> {
    /// Makes an ordinary row of one in the shape of Flux's results.
    fn reshape(&mut self) -> Result<()> {
        let members = &mut self.members;
        let position = |members: &[Member], key: &str| members.iter().position(|member| member.key == key);
        let Some(field) = position(members, FIELD).map(|at| members.remove(at)) else { return Ok(()) };
        let Some(value) = position(members, VALUE).map(|at| members.remove(at)) else {
            bail!("the row has a \"{FIELD}\" but no \"{VALUE}\"");
        };
        if position(members, FIELD).is_some() {
            bail!("the row has the key \"{FIELD}\" twice");
        }
        if matches!(&members[..], [result, table, ..] if result.key == "result" && table.key == "table")
            && position(members, TIME).is_some()
        {
            members.drain(..2);
        }
        members.push(Member { key: field.text, ..value });
        self.is_long = true;
        Ok(())
    }
}

/// The rows of a body.
pub(super) struct Rows<'a> {
    text: &'a str,
    at: usize,
    /// Where the lines of the latest row end, once that has been needed.
    line_end: usize,
    /// After a fault, no row is followed past its own lines. Many unclosed rows would each be read to the body's end.
    has_failed: bool,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str) -> Rows<'a> {
        Rows { text, at: 0, line_end: 0, has_failed: false }
    }

    /// Reads the next row into `row`, if there is one. After an error, only its span is of use.
    pub(super) fn next(&mut self, row: &mut Row<'a>) -> Option<Result<()>> {
        let is_between = |byte: u8| matches!(byte, b'[' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' | 0x1e);
        let start = self.at + self.text[self.at..].bytes().position(|byte| !is_between(byte))?;
        let limit = if self.has_failed { self.end_of_lines(start) } else { self.text.len() };
        row.members.clear();
        row.is_long = false;
        let mut parser = Parser { text: &self.text[..limit], at: start };
        if let Err(error) = parser.object(&mut row.members) {
            let after_break = self.text[self.at..start].rfind(['\n', '\r']).map(|end| self.at + end + 1);
            let line_start = after_break.or((self.at == 0).then_some(0));
            let line_end = self.end_of_lines(start);
            row.span = match before_next_object(&self.text[start..line_end]) {
                Some(element) => start..start + element.len(),
                None => line_start.unwrap_or(start)..line_end,
            };
            self.has_failed = true;
            self.at = row.span.end;
            return Some(Err(error.context("not a JSON object")));
        }
        self.at = parser.at;
        row.span = start..self.at;
        Some(row.reshape())
    }

    /// Where the row from `start` ends, going by its layout: with its line or, if it is pretty-printed, with the brace
    /// after its indented lines.
    fn end_of_lines(&mut self, start: usize) -> usize {
        let bytes = self.text.as_bytes();
        let end_from = |at: usize| memchr::memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |len| at + len);
        if self.line_end <= start {
            self.line_end = end_from(start);
        }
        let mut end = self.line_end;
        if bytes[start] != b'{' || !bytes[start + 1..end].iter().all(u8::is_ascii_whitespace) {
            return end;
        }
        let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t');
        let own_indent = bytes[..start].iter().rev().take_while(is_blank).count();
        while let Some(breaks) = bytes[end..].iter().position(|byte| !matches!(byte, b'\n' | b'\r')) {
            let indent = bytes[end + breaks..].iter().take_while(is_blank).count();
            let first = end + breaks + indent;
            match bytes.get(first) {
                Some(b'}') if indent <= own_indent => {
                    end = first + 1;
                    break;
                }
                Some(b'{') if indent <= own_indent => break,
                _ => end = end_from(first),
            }
        }
        // Any other rows that start within these lines end with them too, so no line is looked at twice.
        self.line_end = end;
        end
    }
}

/// The faulty element that `text` starts with, if its quotes and brackets pair up and an object follows it, as in an
/// array on one line.
fn before_next_object(text: &str) -> Option<&str> {
    let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' if depth == 0 && text[..at].trim_ascii_end().ends_with([',', '}']) => {
                return Some(text[..at].trim_ascii_end().trim_end_matches(','));
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(byte) if byte.is_ascii_whitespace() => self.at += 1,
                byte => return byte.copied(),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[cold]
    fn expected(&self, wanted: &str) -> Error {
        let starts_line = self.text[..self.at].trim_end_matches([' ', '\t']).ends_with(['\n', '\r']);
        match self.text[self.at..].chars().next() {
            Some(found) if !starts_line => invalid!("expected {wanted}, found {found:?}"),
            _ => invalid!("expected {wanted}, but the line ends"),
        }
    }

    fn object(&mut self, members: &mut Vec<Member<'a>>) -> Result<()> {
        if !self.eat(b'{') {
            bail!("it does not begin with a brace");
        }
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            if self.peek() != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            let key = self.string()?;
            if !self.eat(b':') {
                return Err(self.expected("a colon"));
            }
            if let Some((text, kind)) = self.value()? {
                members.push(Member { key, text, kind });
            }
            if !self.eat(b',') {
                return if self.eat(b'}') { Ok(()) } else { Err(self.expected("a comma or a closing brace")) };
            }
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>> {
        let open = self.at;
        let Some((close, has_escapes)) = string_end(self.text.as_bytes(), open + 1) else {
            bail!("a string is not closed, or holds a control character");
        };
        self.at = close + 1;
        if !has_escapes {
            return Ok(self.text[open + 1..close].into());
        }
        let unescaped = serde_json::from_str::<String>(&self.text[open..=close]);
        unescaped.map(Cow::Owned).map_err(|_| invalid!("a string has a faulty escape, or bytes that are not UTF-8"))
    }

    /// `None` for null.
    #[inline(always)]
    fn value(&mut self) -> Result<Option<(Cow<'a, str>, JsonKind)>> {
        let (first, start) = (self.peek(), self.at);
        let rest = &self.text[start..];
        match first {
            Some(b'"') => return Ok(Some((self.string()?, JsonKind::String))),
            Some(b'{' | b'[') => {
                let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
                let Some(Ok(_)) = values.next() else { bail!("a nested value is faulty") };
                self.at += values.byte_offset();
                return Ok(Some((rest[..values.byte_offset()].into(), JsonKind::Nested)));
            }
            _ => self.at = find(self.text.as_bytes(), start, [b',', b'}', b'!']),
        }
        let word = &self.text[start..self.at];
        let number = match word {
            "" => return Err(self.expected("a value")),
            "null" => return Ok(None),
            "true" | "false" => return Ok(Some((word.into(), JsonKind::Bool(word == "true")))),
            _ => short_number(rest.as_bytes(), word.len()).or_else(|| spelt_number(word)),
        };
        let number = number.ok_or_else(|| unreadable(word, "a JSON value"))?;
        Ok(Some((word.into(), JsonKind::Number(number))))
    }
}

/// The number that text spells as programs write it. JSON has no NaN or infinity, but its writers have these words.
pub(super) fn spelt_number(text: &str) -> Option<f64> {
    number::float(text)
        .filter(|value| value.is_finite() || ["NaN", "Infinity", "-Infinity", "+Inf", "-Inf"].contains(&text))
}
