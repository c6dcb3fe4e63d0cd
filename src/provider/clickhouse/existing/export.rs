//! Copies a table's rows into an Arrow file, so that the readers of files decide what its columns mean.
//!
//! Invariant: a copy that is larger than a batch lies in a temporary file.

use std::io::Seek;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryBuilder, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use tempfile::SpooledTempFile;

use super::column::TableColumn;
use super::packed::{pack, pack_one, unpack_next};
use super::schema::TableSchema;
use super::server::Connection;
use super::types::BaseType;
use crate::codec::read::roles::is_named_for_id;
use crate::codec::read::{Format, Input, Options};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::Type;
use crate::provider::clickhouse::native::Values;
use crate::provider::clickhouse::sql::list;

/// Enough rows, and enough of each text, to show what a column holds.
const SAMPLE_ROWS: usize = 1024;
const SAMPLE_TEXT_BYTES: usize = 256;

/// Which rows to copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExportedRows {
    /// None. The server is not asked.
    None,
    Sample,
    /// All, in the order of their values, since a table has no order of its own.
    All,
}

/// The Arrow type that ClickHouse's own export would give a column, as far as its meaning depends on that.
fn arrow_type(column: &TableColumn, options: &Options) -> DataType {
    let in_utc = |unit| DataType::Timestamp(unit, Some("+00:00".into()));
    let is_label = is_named_for_id(&column.name) || options.tags.contains(&column.name);
    match (&column.ty.base, column.value_type()) {
        (BaseType::Date | BaseType::Date32, _) => DataType::Date32,
        (BaseType::DateTime64(7..), _) => in_utc(TimeUnit::Nanosecond),
        (_, Type::Time) => in_utc(TimeUnit::Microsecond),
        (BaseType::WideInteger, _) if is_label => DataType::LargeBinary,
        (_, Type::Bool) => DataType::Boolean,
        (_, Type::Int) => DataType::Int64,
        (_, Type::UInt) => DataType::UInt64,
        (_, Type::Float) => DataType::Float64,
        (_, Type::Str) => DataType::LargeBinary,
    }
}

/// An expression for the text that [`parse`] reads as `ty`.
fn cell_text(column: &TableColumn, ty: &DataType) -> String {
    let count = |unit: i64| format!("toString({} * {})", column.ticks(), column.tick_nanos() / unit);
    match ty {
        DataType::Date32 => count(column.tick_nanos()),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => count(1),
        DataType::Timestamp(..) => count(crate::time::MICROSECOND),
        _ => column.text(),
    }
}

fn parse(texts: ArrayRef, ty: &DataType) -> Result<ArrayRef, ArrowError> {
    let steps: &[&DataType] = match ty {
        DataType::LargeBinary => &[],
        DataType::Date32 => &[&DataType::LargeUtf8, &DataType::Int32, ty],
        DataType::Timestamp(..) => &[&DataType::LargeUtf8, &DataType::Int64, ty],
        _ => &[&DataType::LargeUtf8, ty],
    };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    steps.iter().try_fold(texts, |array, ty| cast_with_options(&array, ty, &strict))
}

fn cannot_copy(error: impl std::fmt::Display) -> Error {
    invalid!("cannot copy the table's rows: {error}")
}

/// A copy of some of a table's rows.
pub(super) struct Export<'a> {
    pub schema: &'a TableSchema,
    pub options: &'a Options,
    pub rows: ExportedRows,
}

impl Export<'_> {
    /// The statement, which gives each row as one string.
    pub(super) fn sql(&self) -> String {
        // Without a condition, old servers cannot read a `Distributed` table with `FINAL`.
        let (columns, from) = (&self.schema.columns, self.schema.relation() + " WHERE 1");
        let cell = |column: &TableColumn| {
            let ty = arrow_type(column, self.options);
            // Nanoseconds cannot hold every time, but the reader warns of those that other units bring.
            let in_nanoseconds = matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _));
            let is_present = if in_nanoseconds { column.has_value() } else { column.is_not_null() };
            let text = cell_text(column, &ty);
            if self.rows == ExportedRows::Sample && ty == DataType::LargeBinary {
                return pack_one(&format!("substring({text}, 1, {SAMPLE_TEXT_BYTES})"), is_present);
            }
            pack_one(&text, is_present)
        };
        let row = pack(columns.iter().map(cell));
        match self.rows {
            ExportedRows::All => {
                let order = list(columns.iter().map(TableColumn::value));
                format!("SELECT {row} FROM {from} ORDER BY {order}, {row}")
            }
            ExportedRows::None | ExportedRows::Sample => format!("SELECT {row} FROM {from} LIMIT {SAMPLE_ROWS}"),
        }
    }

    /// Makes the copy, and counts its rows.
    pub(super) fn run(&self, connection: &Connection, context: &Context) -> Result<(Input, usize)> {
        let field = |column: &TableColumn| Field::new(&*column.name, arrow_type(column, self.options), true);
        let schema = Arc::new(Schema::new(self.schema.columns.iter().map(field).collect::<Vec<_>>()));
        let start = || {
            let file = SpooledTempFile::new(context.batch_bytes());
            (StreamWriter::try_new(file, &schema).map_err(cannot_copy), 0)
        };
        let (writer, rows) = if self.rows == ExportedRows::None {
            start()
        } else {
            let statement = connection.statement(self.sql(), context).with("max_block_size", SAMPLE_ROWS);
            connection.client.select(statement, start, |(writer, rows), [packed]| {
                *rows += packed.words.len();
                writer.as_mut().map_err(|error| error.clone())?.write(&batch(&schema, packed)?).map_err(cannot_copy)
            })?
        };
        let mut file = writer?.into_inner().map_err(cannot_copy)?;
        file.rewind().map_err(cannot_copy)?;
        Ok((Input::copy_of(&self.schema.name.to_string(), file, Format::Arrow, context)?, rows))
    }
}

fn batch(schema: &SchemaRef, packed: &Values) -> Result<RecordBatch> {
    let mut texts: Vec<_> = schema.fields().iter().map(|_| LargeBinaryBuilder::new()).collect();
    for row in 0..packed.words.len() {
        let rest = &mut packed.bytes(row);
        for column in &mut texts {
            column.append_option(unpack_next(rest)?);
        }
    }
    let columns =
        texts.iter_mut().zip(schema.fields()).map(|(it, field)| parse(Arc::new(it.finish()), field.data_type()));
    columns
        .collect::<Result<_, _>>()
        .and_then(|columns| RecordBatch::try_new(schema.clone(), columns))
        .map_err(cannot_copy)
}
