//! Writes results. The bytes never depend on the number of threads.

mod annotated;
mod arrow;
mod chart;
mod csv;
mod flat;
mod line_protocol;
mod ndjson;
mod parquet;
mod rows;
pub(crate) mod screen;
mod slices;
mod table;
pub(crate) mod text;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::Path;

use super::Sink;
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::{Frame, TableRef, concat_tables};
pub(crate) use annotated::{AnnotatedCsv, Dialect};
pub(crate) use arrow::record_batch;
pub use screen::Screen;

/// A sink that makes one document of all results.
pub trait Writer: Sink {
    /// Completes the document. Some formats write nothing before this.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// An output format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// Aligned tables, for people to read
    Table,
    /// A line chart in text
    Chart,
    /// A line chart in SVG
    Svg,
    /// CSV with one header
    Csv,
    /// InfluxDB's CSV, which keeps types and group keys
    AnnotatedCsv,
    /// One JSON object for each row
    Ndjson,
    /// InfluxDB's line protocol
    Lp,
    /// A Parquet file
    Parquet,
    /// An Arrow IPC file
    Arrow,
    /// A reply of Prometheus's, for PromQL only
    Json,
}

impl Format {
    /// The file extensions that stand for a format.
    pub(crate) const EXTENSIONS: [(&str, Format); 11] = [
        ("txt", Format::Table),
        ("svg", Format::Svg),
        ("csv", Format::Csv),
        ("ndjson", Format::Ndjson),
        ("jsonl", Format::Ndjson),
        ("lp", Format::Lp),
        ("parquet", Format::Parquet),
        ("arrow", Format::Arrow),
        ("feather", Format::Arrow),
        ("ipc", Format::Arrow),
        ("json", Format::Json),
    ];

    /// The format that a file's extension stands for.
    pub(crate) fn of_path(path: &Path) -> Option<Format> {
        let extension = path.extension()?;
        Format::EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)).map(|(_, format)| *format)
    }

    /// Whether the output is not text.
    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Format::Parquet | Format::Arrow)
    }

    /// A sink that writes this format to `out`. Call [`Writer::finish`] after the last result.
    pub fn writer<'a>(
        self,
        out: impl Write + Send + 'a,
        context: &Context,
        screen: Screen,
    ) -> Result<Box<dyn Writer + 'a>> {
        let out: Out<'a> = Box::new(out);
        Ok(match self {
            Format::Table => Box::new(table::TableWriter::new(out, screen, context)),
            Format::Chart => Box::new(chart::Charts::new(out, Some(screen), context)),
            Format::Svg => Box::new(chart::Charts::new(out, None, context)),
            Format::Csv => Box::new(flat::Flat::new(out, csv::write, context)),
            Format::Parquet => Box::new(flat::Flat::new(out, parquet::write, context)),
            Format::Arrow => Box::new(flat::Flat::new(out, arrow::write, context)),
            Format::AnnotatedCsv => Box::new(AnnotatedCsv::new(out, Dialect::default(), context)),
            Format::Ndjson => Box::new(ndjson::Ndjson::new(out, context)),
            Format::Lp => Box::new(line_protocol::LineProtocol::new(out, context)),
            Format::Json => {
                let error = Error::new(ErrorKind::Usage, "`json` is the format of Prometheus's replies, for PromQL");
                return Err(error.help("use `--format ndjson` for one JSON object a row"));
            }
        })
    }
}

/// As [`Format::Arrow`]'s writer, for Arrow's streaming format, which has no footer.
pub(crate) fn arrow_stream_writer<'a>(out: impl Write + Send + 'a, context: &Context) -> Box<dyn Writer + 'a> {
    Box::new(flat::Flat::new(Box::new(out), arrow::write_stream, context))
}

type Out<'a> = Box<dyn Write + Send + 'a>;

/// The name of a result that the script did not name.
const DEFAULT_RESULT: &str = "_result";

/// The error for a failure of the Arrow or Parquet library, which keeps a closed pipe recognisable.
fn library_error(error: impl std::error::Error + 'static) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let kind = causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind).next();
    std::io::Error::new(kind.unwrap_or(std::io::ErrorKind::Other), error.to_string()).into()
}

/// Adds frames to those held, as [`Sink::write`] passes them, so that each table is whole.
pub(crate) fn append(held: &mut Vec<Frame>, frames: &[Frame], continued: bool) -> Result<()> {
    let (true, Some(before), [after, rest @ ..]) = (continued, held.last(), frames) else {
        held.extend_from_slice(frames);
        return Ok(());
    };
    let (last, pair) = (before.tables() - 1, [before.clone(), after.clone()]);
    let halves = [TableRef { frame: 0, table: last as u32 }, TableRef { frame: 1, table: 0 }];
    let pieces =
        [before.filter_tables(|it| it < last), concat_tables(&pair, &[&halves])?, after.filter_tables(|it| it > 0)];
    held.pop();
    held.extend(pieces.into_iter().filter(|frame| frame.tables() > 0).chain(rest.iter().cloned()));
    Ok(())
}
