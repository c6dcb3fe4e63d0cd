//! Parquet and Arrow IPC, through the Arrow readers.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{Array as _, ArrayRef, AsArray, LargeStringArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float64Type, Int64Type, Schema, SchemaRef, TimeUnit, UInt32Type, UInt64Type};
use arrow::ipc::reader::{FileReader, StreamReader};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::gather::{Filter, Gatherer, Part};
use super::header::check_names;
use super::roles::{self, Kind, Roles};
use super::stamp::Style;
use super::typed::{self, Typed};
use super::{Format, Input, Options};
use crate::context::{Context, guard_decoder};
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{Array, Builder, Cell, Data, Dictionary, Frame, Name, Strings, Type, offsets_of};
use crate::time::{self, DAY};

fn damaged(error: impl std::fmt::Display) -> Error {
    invalid!("cannot read the file: {error}")
}

enum Content {
    Parquet(Bytes, ArrowReaderMetadata),
    Arrow(Vec<RecordBatch>),
}

/// A file of batches that can be read apart.
pub struct Columnar<'a> {
    input: &'a Input,
    options: &'a Options,
    content: Content,
    pub columns: Vec<(Name, Kind)>,
    /// Where each row group or batch begins.
    starts: Vec<usize>,
}

impl<'a> Columnar<'a> {
    pub fn open(input: &'a Input, options: &'a Options, context: &Context) -> Result<Columnar<'a>> {
        let bytes = input.bytes(context)?;
        let open = || {
            let (schema, content) =
                if input.format == Format::Parquet { parquet(bytes)? } else { ipc(bytes, context)? };
            let starts = match &content {
                Content::Parquet(_, file) => offsets_of(
                    file.metadata().row_groups().iter().map(|it| it.num_rows().clamp(0, u32::MAX.into()) as usize),
                ),
                Content::Arrow(batches) => offsets_of(batches.iter().map(RecordBatch::num_rows)),
            };
            let mut columns: Vec<(Name, Kind)> =
                schema.fields().iter().map(|it| (it.name().as_str().into(), kind_of(it.data_type()))).collect();
            check_names(&columns.iter().map(|column| column.0.clone()).collect::<Vec<_>>())?;
            let file = Columnar { input, options, content, columns: Vec::new(), starts };
            typed::find_times(&mut columns, |column| file.first_values(column), options)?;
            Ok(Columnar { columns, ..file })
        };
        guard_decoder(open).map_err(|error| input.blame(error))
    }

    /// The ascending `columns` of a row group or batch.
    fn batches(&self, group: usize, columns: &[usize]) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>>>> {
        Ok(match &self.content {
            Content::Arrow(batches) => Box::new([batches[group].project(columns).map_err(damaged)].into_iter()),
            Content::Parquet(bytes, file) => {
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), file.clone());
                let mask = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
                let builder = builder.with_projection(mask).with_row_groups(vec![group]).with_batch_size(1 << 17);
                let mut reader = guard_decoder(|| builder.build().map_err(damaged))?;
                Box::new(std::iter::from_fn(move || {
                    guard_decoder(|| reader.next().transpose().map_err(damaged)).transpose()
                }))
            }
        })
    }

    fn first_values(&self, column: usize) -> Result<Array> {
        let group = self.starts.windows(2).position(|ends| ends[0] < ends[1]);
        let batch =
            group.map(|group| self.batches(group, &[column])).transpose()?.and_then(|mut it| it.next()).transpose()?;
        batch.map_or_else(|| Ok(Array::from_strs([])), |batch| convert(batch.column(0), self.options))
    }

    pub fn roles(&self, bucket: &Name) -> Result<Roles> {
        Roles::decide(&self.columns, self.input, bucket, self.options).map_err(|error| self.input.blame(error))
    }

    /// Whether Parquet's statistics show that each row has a time and, in a wide table, a value.
    pub fn has_whole_rows(&self, roles: &Roles) -> bool {
        let Content::Parquet(_, file) = &self.content else { return false };
        file.metadata().row_groups().iter().filter(|group| group.num_rows() > 0).all(|group| {
            let is_full = |column: usize| {
                let chunk = group.columns().iter().find(|it| it.column_path().parts() == [&*roles.names[column]]);
                chunk.is_some_and(|it| {
                    it.column_descr().max_def_level() == 0
                        || it.statistics().and_then(|statistics| statistics.null_count_opt()) == Some(0)
                })
            };
            roles.time.is_some_and(is_full)
                && (roles.is_long() || roles.fields.iter().filter_map(|field| field.column).any(is_full))
        })
    }

    /// One state for each row group or batch, which has seen the `wanted` columns of its rows.
    fn fold<S: Send>(
        &self,
        wanted: &[usize],
        time: Option<usize>,
        context: &Context,
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &Typed, usize) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let blame = |error| self.input.blame(error);
        let style = |column: usize| {
            Ok((column, typed::style(&self.columns[column].0, &self.first_values(column)?, self.options)?))
        };
        let time = time.map(style).transpose().map_err(blame)?;
        let groups = self.starts.len() - 1;
        let share = self.input.size / groups.max(1) as u64;
        context.progress().add_total(share * groups as u64);
        context.parallel((0..groups).collect(), |group| {
            let (mut state, mut first_row) = (start(), self.starts[group]);
            for batch in self.batches(group, wanted).map_err(blame)? {
                context.check()?;
                let (batch, mut arrays) = (batch.map_err(blame)?, vec![Array::from_strs([]); self.columns.len()]);
                for (&column, array) in wanted.iter().zip(batch.columns()) {
                    let name = &self.columns[column].0;
                    arrays[column] = convert(array, self.options)
                        .map_err(|error| blame(error.context(format!("column \"{name}\""))))?;
                }
                let place = &|row: usize| format!("{}, row {}", self.input.name, first_row + row + 1);
                work(
                    &mut state,
                    &Typed { columns: &self.columns, arrays, len: batch.num_rows(), time, place },
                    first_row,
                )?;
                first_row += batch.num_rows();
            }
            context.progress().advance(share);
            Ok(state)
        })
    }

    pub fn gather(&self, file: usize, bucket: &Name, filter: Filter, context: &Context) -> Result<Vec<Part>> {
        let roles = self.roles(bucket)?;
        let needs_all = roles.may_have_bare_rows() && filter.may_want(&roles.fallback);
        let fields = roles.fields.iter().filter(|it| needs_all || filter.may_want(it)).filter_map(|it| it.column);
        let mut wanted: Vec<usize> = fields.chain(roles.time).chain(roles.tags.iter().copied()).collect();
        wanted.sort_unstable();
        let start = || Gatherer::new(&roles, filter, self.options.default_time);
        let gatherers = self
            .fold(&wanted, roles.time, context, start, |gatherer, rows, first| gatherer.add(rows, [file, first, 0]))?;
        Ok(gatherers.into_iter().map(|gatherer| gatherer.part).collect())
    }

    pub fn table(&self, context: &Context) -> Result<Vec<Frame>> {
        let (all, time): (Vec<usize>, _) =
            ((0..self.columns.len()).collect(), roles::sole_time(&self.columns, self.options));
        Ok(self
            .fold(&all, time, context, Vec::new, |frames, rows, _| rows.table().map(|frame| frames.push(frame)))?
            .concat())
    }
}

fn parquet(bytes: Bytes) -> Result<(SchemaRef, Content)> {
    let file = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new()).map_err(damaged)?;
    // Asking for dictionaries spares the reader from writing out every string.
    let encoded = file.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 => Arc::new(
            (**field).clone().with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
        ),
        _ => field.clone(),
    });
    let options = ArrowReaderOptions::new().with_schema(Schema::new(encoded.collect::<Vec<_>>()).into());
    let file = ArrowReaderMetadata::try_new(file.metadata().clone(), options).map_err(damaged)?;
    Ok((file.schema().clone(), Content::Parquet(bytes, file)))
}

fn ipc(bytes: Bytes, context: &Context) -> Result<(SchemaRef, Content)> {
    let reader: Box<dyn arrow::array::RecordBatchReader> = match bytes.starts_with(b"ARROW1") {
        true => Box::new(FileReader::try_new(Cursor::new(bytes), None).map_err(damaged)?),
        false => Box::new(StreamReader::try_new(Cursor::new(bytes), None).map_err(damaged)?),
    };
    let schema = reader.schema();
    let batches = reader.map(|batch| context.check().and_then(|()| batch.map_err(damaged)));
    Ok((schema, Content::Arrow(batches.collect::<Result<_>>()?)))
}

fn kind_of(ty: &DataType) -> Kind {
    match ty {
        DataType::Dictionary(_, values) => kind_of(values),
        DataType::Null => Kind::Empty,
        DataType::Boolean => Kind::Bool,
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Kind::Time,
        DataType::Duration(_) | DataType::Decimal128(_, 0) => Kind::Integer,
        ty if ty.is_integer() => Kind::Integer,
        ty if ty.is_numeric() => Kind::Number,
        _ => Kind::Text,
    }
}

fn cast(array: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, ty, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|error| invalid!("{error}"))
}

fn convert(array: &ArrayRef, options: &Options) -> Result<Array> {
    let integers = || Ok::<_, Error>(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone());
    let nanos = |unit: i64, is_local: bool| {
        let style = Style { zone: if is_local { options.zone } else { time::Zone::UTC }, ..Style::default() };
        let scale = |(row, &count): (usize, &i64)| match count.checked_mul(unit).and_then(|local| style.local(local)) {
            None if array.is_valid(row) => {
                Err(invalid!("a time is outside the years 1677 to 2262, or is one that the clocks skip"))
            }
            time => Ok(time.unwrap_or_default()),
        };
        integers()?.iter().enumerate().map(scale).collect::<Result<_>>()
    };
    let length = |unit: &TimeUnit| match unit {
        TimeUnit::Second => time::SECOND,
        TimeUnit::Millisecond => time::MILLISECOND,
        TimeUnit::Microsecond => time::MICROSECOND,
        TimeUnit::Nanosecond => 1,
    };
    let data = match array.data_type() {
        DataType::Dictionary(_, values) if kind_of(values) != Kind::Text => {
            return convert(&cast(array, values)?, options);
        }
        DataType::Timestamp(unit, zone) => Data::Time(nanos(length(unit), zone.is_none())?),
        DataType::Date32 => Data::Time(nanos(DAY, true)?),
        DataType::Date64 => Data::Time(nanos(time::MILLISECOND, true)?),
        DataType::Duration(unit) => Data::Int(nanos(length(unit), false)?),
        DataType::Boolean => Data::Bool(array.as_boolean().values().clone()),
        ty if ty.is_unsigned_integer() => {
            Data::UInt(cast(array, &DataType::UInt64)?.as_primitive::<UInt64Type>().values().clone())
        }
        ty if kind_of(ty) == Kind::Integer => Data::Int(integers()?),
        ty if ty.is_numeric() => {
            Data::Float(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone())
        }
        DataType::Dictionary(..) => Data::Str(dictionary(array)?),
        ty if ty.is_nested() => {
            let mut builder = Builder::new(Type::Str);
            json(array, options)?.iter().for_each(|value| builder.push(Cell::Str(&value.to_string())));
            builder.finish().data().clone()
        }
        _ => Array::from_strs(texts(array)?.iter().map(Option::unwrap_or_default)).data().clone(),
    };
    Ok(Array::new(data, array.logical_nulls()))
}

/// Sixteen fixed bytes are a UUID. Other bytes that are not UTF-8 are written in hexadecimal.
fn texts(array: &ArrayRef) -> Result<LargeStringArray> {
    let spell: fn(&[u8]) -> String = match array.data_type() {
        DataType::FixedSizeBinary(16) => {
            |bytes| [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
        }
        DataType::FixedSizeBinary(_) | DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            |bytes| str::from_utf8(bytes).map_or_else(|_| format!("0x{}", hex::encode(bytes)), str::to_string)
        }
        _ => return Ok(cast(array, &DataType::LargeUtf8)?.as_string::<i64>().clone()),
    };
    Ok(cast(array, &DataType::LargeBinary)?.as_binary::<i64>().iter().map(|bytes| bytes.map(spell)).collect())
}

fn dictionary(array: &ArrayRef) -> Result<Strings> {
    let encoded = array.as_any_dictionary();
    let texts = texts(encoded.values())?;
    let texts = if texts.is_empty() { LargeStringArray::from(vec![""]) } else { texts };
    let keys = cast(&arrow::array::make_array(encoded.keys().to_data()), &DataType::UInt32)?;
    let codes =
        keys.as_primitive::<UInt32Type>().values().iter().map(|&code| code.min(texts.len() as u32 - 1)).collect();
    Ok(Strings { codes, dictionary: Dictionary::new(texts) }.compact())
}

/// Nested values as JSON.
fn json(array: &ArrayRef, options: &Options) -> Result<Vec<serde_json::Value>> {
    use serde_json::Value;
    let object = |pairs: &mut dyn Iterator<Item = (String, Value)>| Value::Object(pairs.collect());
    let values: Vec<Value> = match array.data_type() {
        DataType::Struct(fields) => {
            let members = array.as_struct().columns().iter().map(|it| json(it, options)).collect::<Result<Vec<_>>>()?;
            let row = |row: usize| {
                object(
                    &mut fields.iter().zip(&members).map(|(field, values)| (field.name().clone(), values[row].clone())),
                )
            };
            (0..array.len()).map(row).collect()
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = (convert(map.keys(), options)?, json(map.values(), options)?);
            let row = |ends: &[i32]| {
                object(
                    &mut (ends[0] as usize..ends[1] as usize).map(|at| (keys.cell(at).to_string(), values[at].clone())),
                )
            };
            map.value_offsets().windows(2).map(row).collect()
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let lists = cast(array, &DataType::LargeList(item.clone()))?;
            let (offsets, items) =
                (lists.as_list::<i64>().value_offsets(), json(lists.as_list::<i64>().values(), options)?);
            offsets.windows(2).map(|ends| items[ends[0] as usize..ends[1] as usize].into()).collect()
        }
        ty if ty.is_nested() => return Err(invalid!("the type {ty} is not supported")),
        _ => {
            let value = |cell: Cell| match cell {
                Cell::Bool(value) => value.into(),
                Cell::Int(value) => value.into(),
                Cell::UInt(value) => value.into(),
                Cell::Float(value) if value.is_finite() => value.into(),
                cell => cell.to_string().into(),
            };
            convert(array, options)?.cells().map(value).collect()
        }
    };
    let nulls = array.logical_nulls();
    let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    Ok(values.into_iter().enumerate().map(|(row, value)| if is_null(row) { Value::Null } else { value }).collect())
}
