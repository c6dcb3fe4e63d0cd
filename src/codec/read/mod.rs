//! Decodes files into points or plain rows. `provider::files` finds the files, and sorts the points into series.
//!
//! Text is streamed in chunks that end between rows. Each thread cuts a chunk into a grid of cells and converts only
//! the cells that the query needs. What a column holds is guessed from the start of each file; when a later cell
//! contradicts the guess, the files are surveyed in full and read again.

pub(crate) mod annotated;
mod block;
mod chunks;
pub(crate) mod columnar;
mod csv;
mod csv_tables;
pub(crate) mod events;
mod extended;
mod factor;
pub(crate) mod gather;
mod grid;
mod header;
pub(crate) mod held;
mod input;
mod json;
mod label;
mod layout;
pub(crate) mod lookup;
mod margins;
mod names;
mod number;
pub(crate) mod plain;
pub(crate) mod points;
mod profile;
mod quantity;
mod reading;
pub(crate) mod remote;
mod repeated_hour;
pub(crate) mod roles;
mod sample;
mod spelling;
mod stamp;
mod timing;
mod typed;
mod untyped;
pub(crate) mod workbook;
mod zones;
#[cfg(test)]
mod tests;

use encoding_rs::Encoding;

use crate::diagnostic::{Result, invalid};
use crate::frame::Name;
use crate::time::{self, Zone};
pub(crate) use csv_tables::CsvMode;
pub(crate) use input::{Format, Input};
pub(crate) use layout::{ColumnLayout, ColumnRole, TableLayout, TimeLayout, TimeSpelling};
pub(crate) use margins::{LeftOut, Margin};
pub use number::Decimal;
pub(super) use profile::is_value;
pub(crate) use reading::argument;
pub use stamp::DateOrder;

/// What the user says about files, where the rules would decide otherwise or cannot decide.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The column that holds each row's time.
    pub time_column: Option<Name>,
    /// The column whose times of day complete the dates of the time column.
    pub time_of_day: Option<Name>,
    /// Columns that tell series apart.
    pub tags: Vec<Name>,
    /// Columns that hold values.
    pub fields: Vec<Name>,
    /// The measurement of rows that name none. The default is the bucket's name.
    pub measurement: Option<Name>,
    /// Those of the columns above that were named for several buckets at once, so that this one may lack them.
    pub optional: Vec<Name>,
    /// The zone of times that name none.
    pub zone: Zone,
    /// The order of day, month and year in dates.
    pub date_order: Option<DateOrder>,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// Further spellings of a missing value, for columns that are not text.
    pub missing: Vec<String>,
    /// The encoding of text that is not UTF-8. [`encoding`] finds one by name.
    pub encoding: Option<&'static Encoding>,
    /// Nanoseconds in one unit of a time that is written as a number.
    pub precision: Option<i64>,
    /// The part of an InfluxDB export to read.
    pub database: Option<String>,
    /// The names of the columns of CSV that has no header.
    pub columns: Vec<Name>,
    /// The array that holds the rows of a JSON document, as keys joined by dots.
    pub json_array: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// Whether the table is a lookup, whatever its columns hold.
    pub lookup: bool,
}

/// An encoding by any of its WHATWG labels.
pub fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| invalid!("unknown encoding \"{label}\": try windows-1252, utf-16le or shift_jis"))
}

/// A zone by name, or an offset such as `+01:00`.
pub fn zone(name: &str) -> Result<Zone> {
    stamp::offset(name).map_or_else(|| Zone::new(name, 0), |seconds| Zone::new("UTC", seconds * time::SECOND))
}
