//! Finds where the parts of a line end, without reading their values.
//!
//! Invariant: a search that fails stops by the next string's start, so a text of faulty lines takes linear time.

/// Whether a value may end before this byte.
#[inline]
pub(super) fn ends_value(byte: u8) -> bool {
    matches!(byte, b',' | b' ' | b'\n' | b'\r' | b'\t')
}

/// The space or line break that ends the measurement and tags at `start`, or else the end of the text.
#[inline]
pub(super) fn tag_set_end(bytes: &[u8], start: usize) -> usize {
    let mut ends = memchr::memchr2_iter(b' ', b'\n', &bytes[start..]).map(|end| start + end);
    ends.find(|&end| end == start || bytes[end - 1] != b'\\').unwrap_or(bytes.len())
}

/// The first line break, or byte that `is_stop` accepts, that follows no backslash. Without one, the text's length.
pub(super) fn find_unescaped(text: &str, is_stop: impl Fn(u8) -> bool) -> usize {
    let bytes = text.as_bytes();
    let stops = |&at: &usize| (bytes[at] == b'\n' || is_stop(bytes[at])) && (at == 0 || bytes[at - 1] != b'\\');
    (0..bytes.len()).find(stops).unwrap_or(bytes.len())
}

/// Why a string has no length.
#[derive(PartialEq)]
pub(super) enum BadString {
    /// The text ends inside it.
    Unclosed,
    /// Something other than the end of the value follows its last quote.
    Trailing,
}

/// The length of the string that `bytes` starts with, including both quotes.
/// As in InfluxDB, it may hold unescaped quotes in pairs: `"{"a":1}"`.
#[inline]
pub(super) fn string_length(bytes: &[u8]) -> Result<usize, BadString> {
    let end = after_closing_quote(bytes, 1)?;
    if bytes.get(end).is_none_or(|&byte| ends_value(byte)) { Ok(end) } else { length_with_inner_quotes(bytes, end) }
}

#[inline]
fn after_closing_quote(bytes: &[u8], mut at: usize) -> Result<usize, BadString> {
    loop {
        at += bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)).ok_or(BadString::Unclosed)?;
        if bytes[at] == b'"' {
            return Ok(at + 1);
        }
        at += 2;
    }
}

/// Goes on from `end`, which follows a quote that does not end the value.
#[cold]
fn length_with_inner_quotes(bytes: &[u8], mut end: usize) -> Result<usize, BadString> {
    let mut spans_lines = bytes[..end].contains(&b'\n');
    while bytes.get(end).is_some_and(|&byte| !ends_value(byte)) {
        // This quote opens a string on a later line, so the first string was never closed.
        if spans_lines && bytes[..end].ends_with(b"=\"") {
            return Err(BadString::Trailing);
        }
        let inner = bytes[end..].iter().position(|&byte| matches!(byte, b'"' | b'=') || ends_value(byte));
        let quote = inner.map(|length| end + length).filter(|&at| bytes[at] == b'"').ok_or(BadString::Trailing)?;
        end = after_closing_quote(bytes, quote + 1)?;
        spans_lines |= bytes[quote..end].contains(&b'\n');
    }
    Ok(end)
}

/// Where the next line starts, after the line at `start` that has a fault at `fault`.
/// Strings that are closed are passed over, so that text after a line break in one is not taken for points.
pub(super) fn after_faulty_line(bytes: &[u8], start: usize, fault: usize) -> usize {
    let mut at = tag_set_end(bytes, start);
    while let Some(distance) = memchr::memchr2(b'\n', b'"', &bytes[at..]) {
        at += distance;
        if bytes[at] == b'\n' && at >= fault {
            return at + 1;
        }
        let opens_string = bytes[at] == b'"' && bytes[..at].ends_with(b"=");
        let length = if opens_string { string_length(&bytes[at..]).unwrap_or(1) } else { 1 };
        // A string that ends where one opens on a later line was never closed.
        if bytes[at..at + length].ends_with(b"=\"")
            && let Some(line_break) = memchr::memchr(b'\n', &bytes[at..at + length])
        {
            return at + line_break + 1;
        }
        at += length;
    }
    bytes.len()
}
