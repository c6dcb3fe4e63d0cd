//! Parses InfluxDB's line protocol into batches of points.

mod extent;
mod line;
mod text;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub(crate) use text::parse;
pub(crate) use text::{DroppedLines, ParseOptions, parse_request, parse_stream, precision};
