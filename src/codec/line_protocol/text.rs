//! Parses a text on all threads, a window at a time, including the headers of InfluxDB's exports.
//!
//! Invariant: points are handed over in the order of their lines, wherever the text is cut.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use super::extent::after_faulty_line;
use super::line::{Fault, LineParser, UNCLOSED_STRING};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, bail, invalid};
use crate::points::Batch;
use crate::time;

/// How a text is read.
#[derive(Clone, Debug)]
pub(crate) struct ParseOptions {
    /// Nanoseconds in one unit of a timestamp.
    pub precision: i64,
    /// The time of lines that have none.
    pub now: i64,
    /// The part of an export to read, as `DATABASE` or `DATABASE/POLICY`.
    pub database: Option<String>,
}

impl Default for ParseOptions {
    fn default() -> ParseOptions {
        ParseOptions { precision: 1, now: time::wall_clock(), database: None }
    }
}

/// Nanoseconds in a unit as InfluxDB 1 or 2 names it.
pub(crate) fn precision(unit: &str) -> Result<i64> {
    Ok(match unit {
        "n" | "ns" => 1,
        "u" | "us" => time::MICROSECOND,
        "ms" => time::MILLISECOND,
        "s" => time::SECOND,
        "m" => time::MINUTE,
        "h" => time::HOUR,
        _ => bail!("invalid precision \"{unit}\": use ns, us, ms or s"),
    })
}

/// All the points of a file's text that is in memory.
#[cfg(test)]
pub(crate) fn parse(bytes: &[u8], options: &ParseOptions, context: &Context) -> Result<Batch> {
    parse_whole(bytes, TextKind::File, options, context).map(|(batch, _)| batch)
}

/// The lines of a request that gave no points.
pub(crate) struct DroppedLines {
    pub count: usize,
    /// The first mistake in syntax, or without one the first [`ErrorKind::Limit`].
    pub reason: Error,
}

/// The points of an agent's request, in which a faulty line costs only itself.
pub(crate) fn parse_request(
    bytes: &[u8],
    options: &ParseOptions,
    context: &Context,
) -> Result<(Batch, Option<DroppedLines>)> {
    let (batch, dropped) = parse_whole(bytes, TextKind::Request, options, context)?;
    if dropped.is_none() {
        return Ok((batch, None));
    }
    // A dropped line must not give its fields their types.
    context.reserve(batch.bytes())?;
    Ok((batch.without_empty_series(), dropped))
}

fn parse_whole(
    bytes: &[u8],
    kind: TextKind,
    options: &ParseOptions,
    context: &Context,
) -> Result<(Batch, Option<DroppedLines>)> {
    let mut all = Batch::default();
    let take = &mut |batch| {
        all.append(batch);
        Ok(())
    };
    let mut parser = TextParser::new(kind, options, context, take);
    parser.parse(bytes, true)?;
    parser.sections.check(options)?;
    let dropped = parser.dropped;
    Ok((all, dropped))
}

/// Hands over the points of a text of any length, in order. Only one window of it is in memory.
pub(crate) fn parse_stream(
    reader: &mut dyn Read,
    options: &ParseOptions,
    context: &Context,
    take: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let mut parser = TextParser::new(TextKind::File, options, context, take);
    let mut window = Vec::new();
    loop {
        // What is left in the window is an unfinished line, so the window doubles until a long one fits.
        let wanted = (longest_stretch(context) * context.threads()).max(window.len());
        context.reserve(wanted)?;
        window.reserve_exact(wanted);
        if reader.take(wanted as u64).read_to_end(&mut window)? < wanted {
            parser.parse(&window, true)?;
            return parser.sections.check(options);
        }
        // A name goes on past a line break that follows a backslash.
        let last_break = memchr::memrchr_iter(b'\n', &window).find(|&at| !window[..at].ends_with(b"\\"));
        let lines_end = last_break.map_or(0, |at| at + 1);
        let parsed = parser.parse(&window[..lines_end], false)?;
        parser.lines_before += memchr::memchr_iter(b'\n', &window[..parsed]).count();
        window.drain(..parsed);
    }
}

/// The most bytes of text that one thread parses at once.
fn longest_stretch(context: &Context) -> usize {
    (context.frame_rows() * 128).min(context.batch_bytes().div_ceil(2))
}

/// Where a text comes from, which decides what becomes of odd lines.
#[derive(Clone, Copy, PartialEq)]
enum TextKind {
    /// Its reader can mend it and try again, so any fault fails it all. It may be an export of several databases.
    File,
    /// Its sender will not send it again, so all that can be kept is. Every comment is only a comment.
    Request,
}

/// What is carried from one window of a text to the next.
struct TextParser<'a> {
    kind: TextKind,
    options: &'a ParseOptions,
    context: &'a Context,
    take: &'a mut dyn FnMut(Batch) -> Result<()>,
    sections: ExportSections,
    lines_before: usize,
    dropped: Option<DroppedLines>,
}

impl<'a> TextParser<'a> {
    fn new(
        kind: TextKind,
        options: &'a ParseOptions,
        context: &'a Context,
        take: &'a mut dyn FnMut(Batch) -> Result<()>,
    ) -> TextParser<'a> {
        TextParser { kind, options, context, take, sections: ExportSections::default(), lines_before: 0, dropped: None }
    }

    /// Parses whole lines, and returns how many bytes they take. Unless the window is the last, it stops short of a
    /// string that goes on in the next.
    fn parse(&mut self, window: &[u8], is_last: bool) -> Result<usize> {
        let TextParser { kind, options, context, lines_before, .. } = *self;
        let bytes = window.strip_prefix("\u{feff}".as_bytes()).filter(|_| lines_before == 0).unwrap_or(window);
        let mark_bytes = window.len() - bytes.len();
        let text = match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) if kind == TextKind::Request => Cow::Owned(with_stray_bytes_as_latin_1(bytes, context)?),
            Err(error) => {
                return Err(describe(bytes, lines_before, Fault::new(error.valid_up_to(), "the text is not UTF-8")));
            }
        };
        let (text, bytes) = (&*text, text.as_bytes());
        let step = text.len().div_ceil(context.threads()).max(context.frame_rows() * 16).min(longest_stretch(context));
        let mut at = 0;
        while at < text.len() {
            let mut end = at;
            let stretches = std::iter::from_fn(|| {
                let start = end;
                end = next_line(bytes, start + step);
                (start < text.len()).then_some(start..end)
            });
            let stretches = stretches.take(context.threads()).collect();
            for (start, parsed) in
                context.parallel(stretches, |it: Range<usize>| Ok((it.start, stretch(text, it, kind, options))))?
            {
                // A cut inside a string with a line break is found out here, and what follows it is parsed again.
                if start != at {
                    break;
                }
                let (items, end) = match parsed {
                    Err(fault) if !is_last && fault.is_open_string(text) => return Ok(mark_bytes + at),
                    parsed => parsed.map_err(|fault| describe(bytes, lines_before, fault))?,
                };
                at = end;
                items.into_iter().try_for_each(|item| self.accept(item, bytes))?;
            }
        }
        Ok(window.len())
    }

    fn accept(&mut self, item: ParsedItem, bytes: &[u8]) -> Result<()> {
        match item {
            ParsedItem::Database(name) => {
                self.sections.database = name.into();
                self.sections.policy.clear();
            }
            ParsedItem::Policy(name) => self.sections.policy = name.into(),
            ParsedItem::Points(batch) if !batch.is_empty() && self.sections.admit(self.options) => (self.take)(*batch)?,
            ParsedItem::Points(_) => {}
            ParsedItem::Dropped(count, fault) => match &mut self.dropped {
                None => self.dropped = Some(DroppedLines { count, reason: describe(bytes, self.lines_before, fault) }),
                Some(dropped) => {
                    dropped.count += count;
                    if dropped.reason.kind == ErrorKind::Limit && !fault.is_too_large {
                        dropped.reason = describe(bytes, self.lines_before, fault);
                    }
                }
            },
        }
        Ok(())
    }
}

/// Reads each byte that is not part of UTF-8 as Latin-1. One replacement character for them all would merge series.
fn with_stray_bytes_as_latin_1(bytes: &[u8], context: &Context) -> Result<String> {
    let length = bytes.len() + bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>();
    context.reserve(length)?;
    let mut text = String::with_capacity(length);
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|&byte| char::from(byte)));
    }
    Ok(text)
}

fn next_line(bytes: &[u8], from: usize) -> usize {
    bytes.get(from..).and_then(|rest| memchr::memchr(b'\n', rest)).map_or(bytes.len(), |at| from + at + 1)
}

enum ParsedItem<'a> {
    Points(Box<Batch>),
    Database(&'a str),
    Policy(&'a str),
    /// How many lines were dropped, and the fault that [`DroppedLines::reason`] would name.
    Dropped(usize, Fault),
}

/// Parses the lines that start in `range`, and returns where the last of them ends.
fn stretch<'a>(
    text: &'a str,
    range: Range<usize>,
    kind: TextKind,
    options: &'a ParseOptions,
) -> Result<(Vec<ParsedItem<'a>>, usize), Fault> {
    let (bytes, mut items, mut at) = (text.as_bytes(), Vec::new(), range.start);
    let mut parser = LineParser::new(text, options, range.len() / 64);
    let (mut dropped, mut reason) = (0, None::<Fault>);
    while at < range.end {
        at = parser.skip_blanks(at);
        let is_statement = |start: &str| text[at..].starts_with(start);
        let is_skipped = match bytes.get(at) {
            None | Some(b'\n' | b'#') => true,
            Some(b'C') => is_statement("CREATE DATABASE ") || is_statement("CREATE RETENTION POLICY "),
            Some(_) => false,
        };
        if !is_skipped {
            let points_before = parser.batch.len();
            match parser.line(at) {
                Ok(next) => at = next,
                Err(fault) if kind == TextKind::File => return Err(fault),
                Err(fault) => {
                    parser.batch.truncate(points_before);
                    at = after_faulty_line(bytes, at, fault.at);
                    let is_blamed_on_later_line = fault.at >= at && at < bytes.len();
                    let fault = if is_blamed_on_later_line { Fault::new(at - 1, UNCLOSED_STRING) } else { fault };
                    dropped += 1;
                    if reason.as_ref().is_none_or(|known| known.is_too_large && !fault.is_too_large) {
                        reason = Some(fault);
                    }
                }
            }
            continue;
        }
        // A carriage return ends a comment too, so that none can hide the points after it.
        let line = text[at..].split_inclusive(['\n', '\r']).next().unwrap_or_default();
        at += line.len();
        let database = line.strip_prefix("# CONTEXT-DATABASE:").map(|name| ParsedItem::Database(name.trim()));
        let policy = line.strip_prefix("# CONTEXT-RETENTION-POLICY:").map(|name| ParsedItem::Policy(name.trim()));
        if let Some(header) = database.or(policy).filter(|_| kind == TextKind::File) {
            items.extend([
                ParsedItem::Points(std::mem::replace(&mut parser, LineParser::new(text, options, 0)).batch.into()),
                header,
            ]);
        }
    }
    items.push(ParsedItem::Points(parser.batch.into()));
    items.extend(reason.map(|fault| ParsedItem::Dropped(dropped, fault)));
    Ok((items, at.min(text.len())))
}

/// Where an export has got to, and which of its parts had points. Two parts may hold the same series and times.
#[derive(Default)]
struct ExportSections {
    database: String,
    policy: String,
    found: Vec<String>,
    chosen: Vec<String>,
}

impl ExportSections {
    fn admit(&mut self, options: &ParseOptions) -> bool {
        if self.database.is_empty() {
            return true;
        }
        let name = format!("{}/{}", self.database, self.policy).trim_end_matches('/').to_string();
        let is_wanted = options.database.as_ref().is_none_or(|wanted| *wanted == self.database || *wanted == name);
        if !self.found.contains(&name) {
            self.chosen.extend(is_wanted.then(|| name.clone()));
            self.found.push(name);
        }
        is_wanted && self.chosen.len() == 1
    }

    fn check(&self, options: &ParseOptions) -> Result<()> {
        let error = match (&self.chosen[..], &options.database) {
            ([], Some(wanted)) if !self.found.is_empty() => invalid!("the export has no database \"{wanted}\""),
            ([_, _, ..], _) => invalid!("the export holds several databases or retention policies"),
            _ => return Ok(()),
        };
        Err(error.option_help(format!("choose one with --database: {}", self.found.join(", "))))
    }
}

/// InfluxDB's clients look for the words "unable to parse".
fn describe(bytes: &[u8], lines_before: usize, Fault { at, cause, is_too_large }: Fault) -> Error {
    const SHOWN_LETTERS: usize = 120;
    let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
    let line = lines_before + memchr::memchr_iter(b'\n', &bytes[..start]).count() + 1;
    let column = String::from_utf8_lossy(&bytes[start..at]).chars().count() + 1;
    let text = String::from_utf8_lossy(&bytes[start..next_line(bytes, start).min(start + 4 * SHOWN_LETTERS)]);
    let shown: String = text.trim_end().chars().filter(|it| !it.is_control()).take(SHOWN_LETTERS).collect();
    let kind = if is_too_large { ErrorKind::Limit } else { ErrorKind::Invalid };
    Error::new(kind, format!("unable to parse '{shown}': line {line}, column {column}: {cause}"))
}
