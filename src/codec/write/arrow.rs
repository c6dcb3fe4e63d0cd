//! Frames as Arrow record batches, and Arrow's IPC file and stream.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, Int64Array, LargeStringArray, RecordBatch,
    RecordBatchOptions, RecordBatchWriter, TimestampNanosecondArray, UInt64Array,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};

use super::flat::{FlatColumn, FlatSchema, FlatTable, FlatValues};
use super::slices::{JobSize, Slice, cut, pipeline};
use super::{Out, library_error};
use crate::context::{Context, Reservation};
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Data, Frame, Interner, Role, Strings, Type};

/// Marks, in a field's metadata, the columns of the group key.
const GROUP_KEY: &str = "millrace:group_key";
const BATCH_ROWS: usize = 1 << 16;

fn data_type(ty: Type) -> DataType {
    match ty {
        Type::Bool => DataType::Boolean,
        Type::Int => DataType::Int64,
        Type::UInt => DataType::UInt64,
        Type::Float => DataType::Float64,
        Type::Str => DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::LargeUtf8)),
        Type::Time => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
    }
}

/// The same buffers as an Arrow array.
pub(crate) fn to_arrow(array: &Array) -> ArrayRef {
    let nulls = array.nulls().cloned();
    match array.data().clone() {
        Data::Bool(values) => Arc::new(BooleanArray::new(values, nulls)),
        Data::Int(values) => Arc::new(Int64Array::new(values, nulls)),
        Data::UInt(values) => Arc::new(UInt64Array::new(values, nulls)),
        Data::Float(values) => Arc::new(Float64Array::new(values, nulls)),
        Data::Time(values) => Arc::new(TimestampNanosecondArray::new(values, nulls).with_timezone("UTC")),
        Data::Str(Strings { codes, dictionary }) => Arc::new(DictionaryArray::new(
            Int32Array::new(codes.into_inner().into(), nulls),
            Arc::new((**dictionary).clone()),
        )),
    }
}

fn batch(schema: SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, arrays, &options).map_err(library_error)
}

/// A frame's rows. Columns with a value for each row share its buffers, and key columns are repeated.
pub(crate) fn record_batch(frame: &Frame) -> Result<RecordBatch> {
    let field = |column: &Column| {
        let marks = column.is_key().then(|| (GROUP_KEY.to_string(), "true".to_string()));
        Field::new(&*column.name, data_type(column.ty()), true).with_metadata(HashMap::<_, _>::from_iter(marks))
    };
    let schema = Schema::new(frame.columns().iter().map(field).collect::<Vec<_>>());
    let arrays = frame.columns().iter().map(|column| to_arrow(&frame.expand(column))).collect();
    batch(Arc::new(schema), arrays, frame.rows())
}

/// The field for a column of the flat table.
pub(crate) fn field(column: &FlatColumn) -> Field {
    Field::new(&*column.label, data_type(column.ty), true)
}

/// The strings of one field throughout the file, which may hold only one dictionary for it.
struct FieldDictionary {
    codes: hashbrown::HashMap<Box<str>, u32>,
    entries: Strings,
    _reservation: Reservation,
}

impl FieldDictionary {
    /// A dictionary for each column of strings whose distinct values fit in memory.
    fn collect(schema: &FlatSchema, table: &FlatTable, context: &Context) -> Result<Vec<Option<FieldDictionary>>> {
        let start =
            |column: &FlatColumn| (column.ty == Type::Str).then(|| (Interner::default(), context.reservation()));
        let mut all: Vec<_> = schema.columns.iter().map(start).collect();
        table.replay(&mut |frames| {
            for frame in frames {
                context.check()?;
                for column in frame.columns().iter().filter(|column| column.ty() == Type::Str) {
                    all[schema.position(column)].take_if(|(texts, room)| !intern_all(frame, column, texts, room));
                }
            }
            Ok(())
        })?;
        let finish = |(texts, reservation): (Interner, Reservation)| {
            let codes = (0..texts.len() as u32).map(|code| (texts.get(code).into(), code)).collect();
            FieldDictionary { codes, entries: texts.finish(Vec::new()), _reservation: reservation }
        };
        Ok(all.into_iter().map(|dictionary| dictionary.map(finish)).collect())
    }

    fn recode(&self, array: Array) -> Array {
        let Data::Str(strings) = array.data() else { return array };
        let mut codes = Vec::with_capacity(array.len());
        for run in strings.codes.chunk_by(|a, b| a == b) {
            let code = self.codes.get(strings.dictionary.value(run[0] as usize)).copied();
            codes.resize(codes.len() + run.len(), code.unwrap_or_default());
        }
        Array::new(Data::Str(self.entries.with_codes(codes)), array.nulls().cloned())
    }
}

/// Adds the strings that a column's rows show, and says whether there was room for them.
fn intern_all(frame: &Frame, column: &Column, texts: &mut Interner, room: &mut Reservation) -> bool {
    /// What an entry takes beyond its text, which is held up to three times.
    const ENTRY_BYTES: usize = 64;
    let is_shown = |at: &usize| column.role == Role::Row || !frame.range(*at).is_empty();
    let mut before = None;
    for text in (0..column.array.len()).filter(is_shown).filter_map(|at| column.array.cell(at).as_str()) {
        if before.replace(text).is_some_and(|before| std::ptr::eq(before, text)) {
            continue;
        }
        let known = texts.len();
        texts.intern(text);
        if texts.len() > known && !room.try_grow(3 * text.len() + ENTRY_BYTES) {
            return false;
        }
    }
    true
}

/// Writes the flat table as an IPC file.
pub(crate) fn write(out: &mut Out, table: &FlatTable, context: &Context) -> Result<()> {
    write_batches(table, context, |schema| FileWriter::try_new(out, schema))
}

/// Writes the flat table as an IPC stream.
pub(crate) fn write_stream(out: &mut Out, table: &FlatTable, context: &Context) -> Result<()> {
    write_batches(table, context, |schema| StreamWriter::try_new(out, schema))
}

/// Strings are dictionaries, unless a column has too many to hold.
fn write_batches<W: RecordBatchWriter>(
    table: &FlatTable,
    context: &Context,
    open: impl FnOnce(&Schema) -> Result<W, ArrowError>,
) -> Result<()> {
    let flat = table.schema();
    let dictionaries = FieldDictionary::collect(&flat, table, context)?;
    let typed = |(column, dictionary): (&FlatColumn, &Option<FieldDictionary>)| match dictionary {
        None if column.ty == Type::Str => field(column).with_data_type(DataType::LargeUtf8),
        _ => field(column),
    };
    let schema = Arc::new(Schema::new(flat.columns.iter().zip(&dictionaries).map(typed).collect::<Vec<_>>()));
    let mut writer = open(&schema).map_err(library_error)?;
    let make = |slices: &Vec<Slice>| {
        let array = |(values, dictionary): (&FlatValues, &Option<FieldDictionary>)| -> ArrayRef {
            let array = values.gather();
            match dictionary {
                Some(dictionary) => to_arrow(&dictionary.recode(array)),
                None if values.ty == Type::Str => {
                    Arc::new(array.cells().map(|cell| cell.as_str()).collect::<LargeStringArray>())
                }
                None => to_arrow(&array),
            }
        };
        let rows = slices.iter().map(|slice| slice.rows.len()).sum();
        batch(schema.clone(), flat.values(slices).iter().zip(&dictionaries).map(array).collect(), rows)
    };
    let size = JobSize::of_file(BATCH_ROWS, 8 * flat.columns.len(), context);
    table.replay(&mut |frames| {
        let write = |batch: RecordBatch| writer.write(&batch).map_err(library_error);
        pipeline(&cut(frames, size), size.wave(context.threads(), context), context, make, write)
    })?;
    writer.close().map_err(library_error)
}
