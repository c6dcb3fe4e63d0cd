//! Cuts JSON objects into cells. They may stand one to a line, follow each other freely, or fill an array.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::chunks::TextChunk;
use super::grid::{CellGrid, CellSpan, MAX_COLUMNS, too_many_columns, unreadable};
use super::{Options, label};
use crate::codec::scan::{find, same};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Interner, Name};

/// The end of the last whole object.
pub(crate) fn cut(bytes: &[u8]) -> Option<usize> {
    // No string holds a line break, and inside a value a comma would stand between these braces.
    let is_between = |&end: &usize| {
        bytes[end..].trim_ascii_start().starts_with(b"{") && bytes[..end].trim_ascii_end().ends_with(b"}")
    };
    if let Some(end) = memchr::memrchr_iter(b'\n', bytes).take(256).find(is_between) {
        return Some(end + 1);
    }
    let (mut at, mut depth, mut end) = (0, 0usize, None);
    while let Some(found) = memchr::memchr3(b'"', b'{', b'}', &bytes[at..]) {
        at += found + 1;
        match bytes[at - 1] {
            b'{' => depth += 1,
            b'}' if depth > 1 => depth -= 1,
            b'}' => (depth, end) = (0, Some(at)),
            _ => at = string_end(bytes, at).map_or(bytes.len(), |(quote, _)| quote + 1),
        }
    }
    end
}

/// The quote that ends the string whose text begins at `start`, and whether the text has escapes.
#[inline(always)]
pub(super) fn string_end(bytes: &[u8], start: usize) -> Option<(usize, bool)> {
    let mut from = start;
    loop {
        let at = find(bytes, from, [b'"', b'\\', b' ']);
        match bytes.get(at)? {
            b'"' => return Some((at, from > start)),
            b'\\' => from = at + 2,
            _ => return None,
        }
    }
}

/// The keys met so far, which are the columns.
#[derive(Clone, Default)]
pub(crate) struct ObjectKeys {
    names: Interner,
    /// Each key as it is usually written, up to its colon.
    written: Vec<Box<[u8]>>,
    /// The keys whose objects give a column for each member, named as in `main.temp`.
    opened: Vec<Name>,
}

/// The keys whose objects are read member by member: those that the options reach into and, for `measurements`, those
/// with a fraction inside, or with numbers for at least half of their members.
pub(crate) fn objects_to_open(grid: &CellGrid, names: &[Name], options: &Options, measurements: bool) -> Vec<Name> {
    const OBJECTS: usize = 32;
    fn has_fraction(value: &Value) -> bool {
        value.is_f64() || value.as_object().is_some_and(|members| members.values().any(has_fraction))
    }
    fn is_numeric(value: &Value) -> bool {
        let measures = |(key, value): &(&String, &Value)| {
            !label::is_named_for_label(key) && (value.is_number() || is_numeric(value))
        };
        value.as_object().is_some_and(|all| !all.is_empty() && 2 * all.iter().filter(measures).count() >= all.len())
    }
    let named: Vec<&Name> = options.time_column.iter().chain(&options.tags).chain(&options.fields).collect();
    let is_opened = |&(at, name): &(usize, &Name)| {
        let objects = grid.column(at).filter(|&span| grid.is_object(span)).take(OBJECTS);
        let mut objects = objects.filter_map(|span| serde_json::from_str::<Value>(grid.text(span)).ok()).peekable();
        let reaches_in = |other: &&Name| other.strip_prefix(&**name).is_some_and(|rest| rest.starts_with('.'));
        objects.peek().is_some()
            && !named.contains(&name)
            && (named.iter().any(reaches_in)
                || measurements && objects.any(|object| has_fraction(&object) || is_numeric(&object)))
    };
    names.iter().enumerate().filter(is_opened).map(|(_, name)| name.clone()).collect()
}

impl ObjectKeys {
    pub(crate) fn of(names: &[Name], opened: &[Name]) -> ObjectKeys {
        let mut keys = ObjectKeys { opened: opened.into(), ..ObjectKeys::default() };
        names.iter().for_each(|name| _ = keys.column(name));
        keys
    }

    pub(crate) fn len(&self) -> usize {
        self.written.len()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as u32).map(|code| self.names.get(code))
    }

    fn column(&mut self, name: &str) -> usize {
        let column = self.names.intern(name) as usize;
        if column == self.len() {
            self.written.push(format!("{}:", Value::from(name)).into_bytes().into());
        }
        column
    }

    /// The objects of a chunk, and how many more arrays it opens around them than it closes.
    pub(crate) fn rows<'a>(&mut self, chunk: TextChunk<'a>, context: &Context) -> Result<(CellGrid<'a>, isize)> {
        let mut parser =
            Parser { bytes: chunk.text.as_bytes(), grid: CellGrid::new(chunk, self.len().max(1)), keys: self, context };
        parser.grid.cells.reserve(chunk.text.len() / 12);
        let (mut at, mut depth) = (0, 0);
        while let Some(&byte) = parser.bytes.get(at) {
            match byte {
                b'{' => at = parser.object(at)?,
                b'[' => depth += 1,
                b']' => depth -= 1,
                b',' | b' ' | b'\t' | b'\r' | b'\n' | 0x1e => {}
                _ => return Err(parser.expected(at, "an object")),
            }
            at += 1;
        }
        Ok((parser.grid, depth))
    }
}

struct Parser<'a, 'k> {
    bytes: &'a [u8],
    grid: CellGrid<'a>,
    keys: &'k mut ObjectKeys,
    context: &'k Context,
}

impl Parser<'_, '_> {
    #[cold]
    fn expected(&self, at: usize, wanted: &str) -> Error {
        let chunk = self.grid.chunk;
        let before = chunk.text[..at].trim_end();
        match chunk.text[at..].chars().next() {
            // The fault is on the line that was cut short, not on the one that follows.
            Some('{') if wanted != "an object" && chunk.text[before.len()..at].contains('\n') => {}
            Some(found) => return chunk.error_at(at, format!("expected {wanted}, found {found:?}")),
            None => {}
        }
        chunk.error_at(before.len(), format!("expected {wanted}, but the object breaks off"))
    }

    /// The next byte that is not a space, or zero at the end.
    #[inline(always)]
    fn peek(&self, at: &mut usize) -> u8 {
        loop {
            match self.bytes.get(*at) {
                Some(&byte) if byte <= b' ' && byte.is_ascii_whitespace() => *at += 1,
                byte => return byte.copied().unwrap_or(0),
            }
        }
    }

    /// Returns the position of the closing brace.
    #[inline(always)]
    fn object(&mut self, begin: usize) -> Result<usize> {
        if self.grid.rows() % 1024 == 1023 {
            self.context.check()?;
        }
        if self.grid.cells.len() + self.grid.width > self.grid.cells.capacity() {
            self.reserve_doubling()?;
        }
        self.grid.starts.push(begin as u32);
        self.grid.cells.resize(self.grid.cells.len() + self.grid.width, CellSpan::default());
        let (mut at, mut column) = (begin + 1, 0);
        if self.peek(&mut at) == b'}' {
            return Ok(at);
        }
        loop {
            let key = at;
            match self.keys.written.get(column) {
                Some(written) if self.bytes.get(at..at + written.len()).is_some_and(|key| same(key, written)) => {
                    at += written.len()
                }
                _ => (column, at) = self.key(at)?,
            }
            let (span, end) = match self.peek(&mut at) {
                b'"' => self.string(at)?,
                b'0'..=b'9' | b'-' => {
                    let end = find(self.bytes, at, [b',', b'}', b'#']);
                    (CellSpan::new(at, end), end)
                }
                b'{' if !self.keys.opened.is_empty() => self.nested_object(at, column)?,
                _ => self.other_value(at)?,
            };
            let slot = self.grid.cells.len() - self.grid.width + column;
            if !std::mem::replace(&mut self.grid.cells[slot], span).is_empty() {
                return Err(self.grid.chunk.error_at(key, "the object has this key twice"));
            }
            (at, column) = (end, column + 1);
            match self.peek(&mut at) {
                b',' => at += 1,
                b'}' => return Ok(at),
                _ => return Err(self.expected(at, "a comma or a closing brace")),
            }
            self.peek(&mut at);
        }
    }

    /// The column of a key that is not the one expected, and the position after its colon.
    fn key(&mut self, mut at: usize) -> Result<(usize, usize)> {
        if self.peek(&mut at) != b'"' {
            return Err(self.expected(at, "a key in double quotes"));
        }
        let (name, mut at) = self.string(at)?;
        if self.peek(&mut at) != b':' {
            return Err(self.expected(at, "a colon"));
        }
        let column = self.keys.column(self.grid.text(name));
        self.make_room(column, at)?;
        Ok((column, at + 1))
    }

    /// Asks for room for a grid of twice the size. Objects with many different keys make one far larger than their text.
    #[cold]
    fn reserve_doubling(&self) -> Result<()> {
        const SMALL_BYTES: usize = 1 << 20;
        let bytes = size_of_val(&*self.grid.cells);
        if bytes > SMALL_BYTES { self.context.reserve(2 * bytes) } else { Ok(()) }
    }

    fn make_room(&mut self, column: usize, at: usize) -> Result<()> {
        let width = self.grid.width;
        if column >= MAX_COLUMNS {
            return Err(too_many_columns().context(self.grid.chunk.line_at(at)));
        }
        if column >= width {
            self.reserve_doubling()?;
            let widened = |row: &[CellSpan]| [row, &vec![CellSpan::default(); width]].concat();
            self.grid.cells = self.grid.cells.chunks(width).flat_map(widened).collect();
            self.grid.width *= 2;
        }
        Ok(())
    }

    /// An object that is the value of `column`. If it is opened, its own cell stays empty.
    fn nested_object(&mut self, at: usize, column: usize) -> Result<(CellSpan, usize)> {
        let (span, end) = self.other_value(at)?;
        let name = self.keys.names.get(column as u32);
        let Some(name) = self.keys.opened.iter().find(|opened| &***opened == name).cloned() else {
            return Ok((span, end));
        };
        let object = serde_json::from_str(self.grid.text(span));
        let object = object.map_err(|_| self.grid.chunk.error_at(at, "this nested value is not valid JSON"))?;
        self.add_member(&name, object, at).map(|()| (CellSpan::default(), end))
    }

    fn add_member(&mut self, name: &str, value: Value, at: usize) -> Result<()> {
        let span = match value {
            Value::Object(members) => {
                return members
                    .into_iter()
                    .try_for_each(|(key, value)| self.add_member(&format!("{name}.{key}"), value, at));
            }
            Value::Null => return Ok(()),
            Value::String(text) => self.grid.keep(&text).as_text(),
            Value::Array(_) => self.grid.keep(&value.to_string()).as_text(),
            Value::Bool(_) | Value::Number(_) => self.grid.keep(&value.to_string()),
        };
        let column = self.keys.column(name);
        self.make_room(column, at)?;
        let slot = self.grid.cells.len() - self.grid.width + column;
        match std::mem::replace(&mut self.grid.cells[slot], span).is_empty() {
            true => Ok(()),
            false => Err(self.grid.chunk.error_at(at, format!("the object has the key \"{name}\" twice"))),
        }
    }

    #[inline(always)]
    fn string(&mut self, open: usize) -> Result<(CellSpan, usize)> {
        let chunk = &self.grid.chunk;
        match string_end(self.bytes, open + 1) {
            Some((close, false)) => Ok((CellSpan::new(open + 1, close).as_text(), close + 1)),
            Some((close, true)) => match serde_json::from_str::<String>(&chunk.text[open..=close]) {
                Ok(text) => Ok((self.grid.keep(&text).as_text(), close + 1)),
                Err(_) => Err(chunk.error_at(open, "this string has a faulty escape")),
            },
            None => Err(chunk.error_at(open, "this string is not closed, or holds a control character")),
        }
    }

    /// A word, or a nested value, which stays JSON text.
    fn other_value(&self, at: usize) -> Result<(CellSpan, usize)> {
        let chunk = self.grid.chunk;
        let rest = &chunk.text[at..];
        if rest.starts_with(['{', '[']) {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            return match values.next() {
                Some(Ok(_)) => Ok((CellSpan::new(at, at + values.byte_offset()).as_text(), at + values.byte_offset())),
                _ => Err(chunk.error_at(at, "this nested value is not valid JSON")),
            };
        }
        let end = find(self.bytes, at, [b',', b'}', b'!']);
        match &chunk.text[at..end] {
            "" => Err(self.expected(at, "a value")),
            "null" => Ok((CellSpan::default(), end)),
            "true" | "false" | "NaN" | "Infinity" => Ok((CellSpan::new(at, end), end)),
            word => Err(chunk.error_at(at, unreadable(word, "a JSON value").to_string())),
        }
    }
}
