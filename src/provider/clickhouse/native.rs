//! ClickHouse's columnar format, `Native`, for the few types that Millrace's tables have.
//!
//! A stream is blocks. A block is its numbers of columns and rows, and then each column's name, type and values.
//! Invariant: a length that the server sends is believed only as far as bytes arrive.

use std::io::{self, BufRead, Read};

use crate::codec::read::columnar::text_of_bytes;

/// The most of an error's text that is kept.
const MESSAGE_BYTES: u64 = 32 << 10;

/// Appends one block to a stream. Exactly the announced columns must follow, each with the announced rows.
pub(super) struct BlockWriter<'a>(&'a mut Vec<u8>);

impl<'a> BlockWriter<'a> {
    /// Begins a block.
    pub(super) fn new(out: &'a mut Vec<u8>, columns: usize, rows: usize) -> BlockWriter<'a> {
        let mut writer = BlockWriter(out);
        writer.length(columns);
        writer.length(rows);
        writer
    }

    fn length(&mut self, length: usize) {
        prost::encoding::encode_varint(length as u64, self.0);
    }

    fn text(&mut self, text: &[u8]) {
        self.length(text.len());
        self.0.extend_from_slice(text);
    }

    fn column(&mut self, name: &str, ty: &str) {
        self.text(name.as_bytes());
        self.text(ty.as_bytes());
    }

    /// A column of `ty`, which is `UInt64`, `Int64` or `Float64`, from the values' bits.
    pub(super) fn words(&mut self, name: &str, ty: &str, words: impl IntoIterator<Item = u64>) {
        self.column(name, ty);
        words.into_iter().for_each(|word| self.0.extend_from_slice(&word.to_le_bytes()));
    }

    /// A column of `UInt8`.
    pub(super) fn bytes(&mut self, name: &str, bytes: impl IntoIterator<Item = u8>) {
        self.column(name, "UInt8");
        self.0.extend(bytes);
    }

    /// A column of `String`.
    pub(super) fn texts(&mut self, name: &str, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.column(name, "String");
        texts.into_iter().for_each(|text| self.text(text.as_ref()));
    }

    /// A column of `Array(String)`: how many strings each row has, and the strings of all rows.
    pub(super) fn lists(
        &mut self,
        name: &str,
        lengths: impl IntoIterator<Item = usize>,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        let ends = lengths.into_iter().scan(0, |end, length| {
            *end += length as u64;
            Some(*end)
        });
        self.words(name, "Array(String)", ends);
        texts.into_iter().for_each(|text| self.text(text.as_ref().as_bytes()));
    }
}

/// One column of a reply.
#[derive(Default)]
pub(super) struct Values {
    /// For each row a number's bits, or where its string ends in `text`.
    pub words: Vec<u64>,
    text: Option<Vec<u8>>,
}

impl Values {
    /// The string in a row. A number has none.
    pub(super) fn bytes(&self, row: usize) -> &[u8] {
        let start = row.checked_sub(1).map_or(0, |previous| self.words[previous]);
        self.text.as_ref().map_or(&[], |text| &text[start as usize..self.words[row] as usize])
    }

    /// The string in a row. Bytes that are not UTF-8 are spelt as in a file.
    pub(super) fn text(&self, row: usize) -> std::borrow::Cow<'_, str> {
        text_of_bytes(self.bytes(row))
    }
}

/// What comes next in a reply.
pub(super) enum Next {
    /// Columns of equal length.
    Block(Vec<Values>),
    /// The text of an error, which the server appends to a reply that it has begun.
    Exception(String),
    End,
}

/// Reads what comes next in a reply whose blocks have `columns` columns. That must be fewer than ten, so that no text
/// begins like a block.
pub(super) fn read_next(input: &mut dyn BufRead, columns: usize) -> io::Result<Next> {
    match input.fill_buf()?.first() {
        None => return Ok(Next::End),
        Some(&first) if usize::from(first) != columns => return read_message(input).map(Next::Exception),
        Some(_) => input.consume(1),
    }
    let rows = read_length(input)?;
    (0..columns).map(|_| read_column(input, rows)).collect::<Result<_, _>>().map(Next::Block)
}

/// The rest of a reply as text, as far as it arrives. A server may cut the connection after an error.
pub(super) fn read_message(input: &mut dyn BufRead) -> io::Result<String> {
    let mut message = Vec::new();
    match input.take(MESSAGE_BYTES).read_to_end(&mut message) {
        Err(error) if memchr::memmem::find(&message, b"Exception").is_none() => Err(error),
        _ => Ok(String::from_utf8_lossy(&message).into_owned()),
    }
}

fn read_length(input: &mut dyn BufRead) -> io::Result<u64> {
    let mut length = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte)?;
        length |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(length);
        }
    }
    Err(io::Error::other("a length in the reply is too long"))
}

fn read_bytes(input: &mut dyn BufRead, length: u64, out: &mut Vec<u8>) -> io::Result<()> {
    if input.take(length).read_to_end(out)? as u64 == length {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

fn read_text(input: &mut dyn BufRead, out: &mut Vec<u8>) -> io::Result<()> {
    let length = read_length(input)?;
    read_bytes(input, length, out)
}

fn read_column(input: &mut dyn BufRead, rows: u64) -> io::Result<Values> {
    let (mut name, mut ty, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    read_text(input, &mut name)?;
    read_text(input, &mut ty)?;
    let words = match &ty[..] {
        b"UInt8" => {
            read_bytes(input, rows, &mut bytes)?;
            bytes.into_iter().map(u64::from).collect()
        }
        b"UInt64" | b"Int64" | b"Float64" => {
            read_bytes(input, rows.saturating_mul(8), &mut bytes)?;
            bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
        }
        b"String" => {
            let end = |_| read_text(input, &mut bytes).map(|()| bytes.len() as u64);
            let words = (0..rows).map(end).collect::<Result<_, _>>()?;
            return Ok(Values { words, text: Some(bytes) });
        }
        _ => return Err(io::Error::other("a column of the reply has an unexpected type")),
    };
    Ok(Values { words, text: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block() -> Vec<u8> {
        let mut out = Vec::new();
        let mut block = BlockWriter::new(&mut out, 3, 2);
        block.words("a", "Int64", [1, u64::MAX]);
        block.bytes("b", [0, 2]);
        block.texts("c", ["", &"é".repeat(100)]);
        out
    }

    #[test]
    fn a_block_reads_back() {
        let bytes = block();
        let input = &mut &bytes[..];
        let Ok(Next::Block(columns)) = read_next(input, 3) else { panic!("no block") };
        assert_eq!((&columns[0].words[..], &columns[1].words[..]), (&[1, u64::MAX][..], &[0, 2][..]));
        assert_eq!([columns[2].text(0), columns[2].text(1)], ["", &"é".repeat(100)]);
        assert!(matches!(read_next(input, 3), Ok(Next::End)));
    }

    #[test]
    fn lists_are_ends_and_then_strings() {
        let mut out = Vec::new();
        BlockWriter::new(&mut out, 1, 2).lists("l", [0, 2], ["a", "bc"]);
        assert_eq!(out, b"\x01\x02\x01l\x0dArray(String)\0\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01a\x02bc");
    }

    #[test]
    fn a_block_that_is_cut_short_is_an_error() {
        let bytes = block();
        assert!((1..bytes.len()).all(|end| read_next(&mut &bytes[..end], 3).is_err()));
        let endless = b"\x01\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x01a\x05Int64";
        assert!(read_next(&mut &endless[..], 1).is_err());
    }

    #[test]
    fn text_after_a_block_is_an_exception() {
        for text in ["Code: 241, e.displayText() = DB::Exception: x", "\r\n__exception__\r\ntag\r\nCode: 241. x"] {
            let bytes = [block(), text.into()].concat();
            let input = &mut &bytes[..];
            assert!(matches!(read_next(input, 3), Ok(Next::Block(_))));
            assert!(matches!(read_next(input, 3), Ok(Next::Exception(message)) if message == text));
        }
    }
}
