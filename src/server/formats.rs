//! The formats in which results go out as rows, and which of them a request asks for. The writers are the command line's.

use std::io::{self, Write};

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;

use super::request::offers;
use crate::codec::write::{Format, Screen, Writer, arrow_stream_writer};
use crate::diagnostic::Result;
use crate::engine::Program;

/// A format for all the rows of a script's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowFormat {
    /// `{"data": [rows]}`.
    Json,
    Csv,
    Ndjson,
    Parquet,
    ArrowFile,
    ArrowStream,
}

/// The media types by which `Accept` asks for a format. `None` is InfluxDB's annotated CSV. InfluxDB's clients ask for
/// `application/json` and expect that CSV, so it is not here.
const MEDIA_TYPES: [(&str, Option<RowFormat>); 10] = [
    ("text/csv", None),
    ("application/csv", None),
    ("application/x-ndjson", Some(RowFormat::Ndjson)),
    ("application/ndjson", Some(RowFormat::Ndjson)),
    ("application/jsonl", Some(RowFormat::Ndjson)),
    ("application/vnd.apache.parquet", Some(RowFormat::Parquet)),
    ("application/x-parquet", Some(RowFormat::Parquet)),
    ("application/parquet", Some(RowFormat::Parquet)),
    ("application/vnd.apache.arrow.file", Some(RowFormat::ArrowFile)),
    ("application/vnd.apache.arrow.stream", Some(RowFormat::ArrowStream)),
];

impl RowFormat {
    /// The endings of a pipe's path.
    pub(super) const EXTENSIONS: [(&str, RowFormat); 5] = [
        ("json", RowFormat::Json),
        ("csv", RowFormat::Csv),
        ("ndjson", RowFormat::Ndjson),
        ("parquet", RowFormat::Parquet),
        ("arrow", RowFormat::ArrowFile),
    ];

    /// The format that `Accept` prefers to annotated CSV, if there is one. Among equal weights a named type goes
    /// before a wildcard, and then the first wins.
    pub(super) fn accepted(headers: &HeaderMap) -> Option<RowFormat> {
        let (mut best, mut best_rank) = (None, (0.0, true));
        for (name, weight) in offers(headers, ACCEPT) {
            let named = MEDIA_TYPES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
            let rank = (weight, named.is_some());
            if (named.is_some() || name.ends_with("/*")) && rank > best_rank {
                best = named.and_then(|(_, format)| *format);
                best_rank = rank;
            }
        }
        best
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            RowFormat::Json => "application/json",
            RowFormat::Csv => "text/csv; charset=utf-8",
            RowFormat::Ndjson => "application/x-ndjson",
            RowFormat::Parquet => "application/vnd.apache.parquet",
            RowFormat::ArrowFile => "application/vnd.apache.arrow.file",
            RowFormat::ArrowStream => "application/vnd.apache.arrow.stream",
        }
    }

    /// Whether gzip would make it smaller.
    pub(super) fn is_compressible(self) -> bool {
        self != RowFormat::Parquet
    }

    /// Runs a program, and writes its results to `out`.
    pub(super) fn write(self, program: &Program, out: &mut (dyn Write + Send)) -> Result<()> {
        let context = program.context();
        let run = |mut writer: Box<dyn Writer + '_>| program.run(&mut *writer).and_then(|()| writer.finish());
        let format = match self {
            RowFormat::Csv => Format::Csv,
            RowFormat::Ndjson => Format::Ndjson,
            RowFormat::Parquet => Format::Parquet,
            RowFormat::ArrowFile => Format::Arrow,
            RowFormat::ArrowStream => return run(arrow_stream_writer(out, &context)),
            RowFormat::Json => {
                out.write_all(b"{\"data\": [")?;
                RowFormat::Ndjson.write(program, &mut ArrayItems { out, separator: b"\n" })?;
                return Ok(out.write_all(b"\n]}\n")?);
            }
        };
        run(format.writer(out, &context, Screen::default())?)
    }
}

/// Turns lines of JSON into the items of an array.
struct ArrayItems<'a> {
    out: &'a mut (dyn Write + Send),
    /// What goes before the next byte.
    separator: &'static [u8],
}

impl Write for ArrayItems<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(std::mem::take(&mut self.separator))?;
        let Some(end) = memchr::memchr(b'\n', bytes) else { return self.out.write(bytes) };
        self.separator = b",\n";
        self.out.write_all(&bytes[..end]).map(|()| end + 1)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
