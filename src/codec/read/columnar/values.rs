//! Turns Arrow's arrays into the engine's, as their [`Meaning`] says.

use std::borrow::Cow;

use arrow::array::{Array as _, ArrayRef, AsArray, Int64Array, LargeStringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Float64Type, Int64Type, IntervalDayTimeType, IntervalMonthDayNanoType, IntervalUnit, UInt32Type,
    UInt64Type,
};
use serde_json::Value;

use super::Meaning;
use crate::codec::read::stamp::Style;
use crate::diagnostic::{Result, invalid};
use crate::frame::{Array, Builder, Cell, Data, Dictionary, Strings, Type};
use crate::time::{self, DAY, MILLISECOND, Zone};

const OUTSIDE_THE_YEARS: &str = "is outside the years 1677 to 2262";
const OUTSIDE_OR_SKIPPED: &str = "is outside the years 1677 to 2262, or is one that the clocks skip";

/// Converts the arrays of one column. A time or duration that nanoseconds cannot hold becomes null.
pub(crate) struct Converter {
    zone: Zone,
    /// What is wrong with the cells that have become null, if any have.
    pub loss: Option<String>,
}

impl Converter {
    /// `zone` is that of times that name none.
    pub(crate) fn new(zone: Zone) -> Converter {
        Converter { zone, loss: None }
    }

    pub(crate) fn convert(&mut self, array: &ArrayRef) -> Result<Array> {
        let meaning = Meaning::of(array.data_type());
        let data = match (array.data_type(), meaning) {
            (DataType::Dictionary(..), Meaning::Text) => Data::Str(dictionary(array)?),
            (DataType::Dictionary(_, values), _) => return self.convert(&cast(array, values)?),
            (DataType::RunEndEncoded(_, values), _) => return self.convert(&cast(array, values.data_type())?),
            (_, Meaning::Time { unit, is_local }) => return self.times(array, unit, is_local),
            (_, Meaning::Duration { unit }) => return self.durations(array, unit),
            (_, Meaning::Bool) => Data::Bool(array.as_boolean().values().clone()),
            (_, Meaning::Int) => Data::Int(integers(array)?.values().clone()),
            (_, Meaning::UInt) => {
                Data::UInt(cast(array, &DataType::UInt64)?.as_primitive::<UInt64Type>().values().clone())
            }
            (_, Meaning::Float) => {
                Data::Float(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone())
            }
            (_, Meaning::Nested) => {
                let mut builder = Builder::new(Type::Str);
                self.json(array)?.iter().for_each(|value| builder.push(Cell::Str(&value.to_string())));
                builder.finish().data().clone()
            }
            (_, Meaning::Empty | Meaning::Clock | Meaning::Text) => {
                Array::from_strs(texts(array)?.iter().map(Option::unwrap_or_default)).data().clone()
            }
        };
        Ok(Array::new(data, array.logical_nulls()))
    }

    fn times(&mut self, array: &ArrayRef, unit: i64, is_local: bool) -> Result<Array> {
        let style = Style { zone: if is_local { self.zone } else { Zone::UTC }, ..Style::default() };
        let instant = |count: i64| style.local(time::within_range(count.checked_mul(unit)?).ok()?);
        let times: Int64Array = integers(array)?.unary_opt(instant);
        if times.null_count() > array.null_count() {
            let cause = if style.zone.fixed_offset().is_some() { OUTSIDE_THE_YEARS } else { OUTSIDE_OR_SKIPPED };
            self.loss = Some(format!("a time {cause}"));
        }
        Ok(Array::new(Data::Time(times.values().clone()), nulls(&times)))
    }

    fn durations(&mut self, array: &ArrayRef, unit: i64) -> Result<Array> {
        let after_days = |days: i32, nanos: i64| i64::from(days).checked_mul(DAY)?.checked_add(nanos);
        let lengths: Int64Array = match array.data_type() {
            DataType::Interval(IntervalUnit::DayTime) => array
                .as_primitive::<IntervalDayTimeType>()
                .unary_opt(|it| after_days(it.days, i64::from(it.milliseconds) * MILLISECOND)),
            DataType::Interval(_) => array
                .as_primitive::<IntervalMonthDayNanoType>()
                .unary_opt(|it| after_days(it.days, it.nanoseconds).filter(|_| it.months == 0)),
            _ => integers(array)?.unary_opt(|count| count.checked_mul(unit)),
        };
        if lengths.null_count() > array.null_count() {
            self.loss = Some("a duration counts months or is longer than 292 years".into());
        }
        Ok(Array::new(Data::Int(lengths.values().clone()), nulls(&lengths)))
    }

    /// Nested values as JSON.
    fn json(&mut self, array: &ArrayRef) -> Result<Vec<Value>> {
        let values: Vec<Value> = match array.data_type() {
            DataType::Struct(fields) => {
                let members = array.as_struct().columns().iter().map(|it| self.json(it)).collect::<Result<Vec<_>>>()?;
                let row = |row: usize| {
                    let pairs = fields.iter().zip(&members);
                    pairs.map(|(field, values)| (field.name().clone(), values[row].clone())).collect()
                };
                (0..array.len()).map(row).collect()
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (keys, values) = (self.convert(map.keys())?, self.json(map.values())?);
                let row = |ends: &[i32]| {
                    let entries = ends[0] as usize..ends[1] as usize;
                    entries.map(|at| (keys.cell(at).to_string(), values[at].clone())).collect()
                };
                map.value_offsets().windows(2).map(row).collect()
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => {
                let lists = cast(array, &DataType::LargeList(item.clone()))?;
                let lists = lists.as_list::<i64>();
                let items = self.json(lists.values())?;
                lists.value_offsets().windows(2).map(|ends| items[ends[0] as usize..ends[1] as usize].into()).collect()
            }
            ty if ty.is_nested() => return Err(invalid!("the type {ty} is not supported")),
            _ => {
                let value = |cell: Cell| match cell {
                    Cell::Null => Value::Null,
                    Cell::Bool(value) => value.into(),
                    Cell::Int(value) => value.into(),
                    Cell::UInt(value) => value.into(),
                    Cell::Float(value) if value.is_finite() => value.into(),
                    cell => cell.to_string().into(),
                };
                self.convert(array)?.cells().map(value).collect()
            }
        };
        let nulls = array.logical_nulls();
        let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        Ok(values.into_iter().enumerate().map(|(row, value)| if is_null(row) { Value::Null } else { value }).collect())
    }
}

fn cast(array: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, ty, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|error| invalid!("{error}"))
}

fn integers(array: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn nulls(array: &Int64Array) -> Option<arrow::buffer::NullBuffer> {
    array.nulls().filter(|nulls| nulls.null_count() > 0).cloned()
}

/// Bytes as text. Those that are not UTF-8 are written in hexadecimal.
pub(crate) fn text_of_bytes(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| format!("0x{}", hex::encode(bytes)).into(), Cow::from)
}

/// Sixteen fixed bytes are a UUID.
fn texts(array: &ArrayRef) -> Result<LargeStringArray> {
    let spell: fn(&[u8]) -> String = match array.data_type() {
        DataType::FixedSizeBinary(16) => {
            |bytes| [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
        }
        DataType::FixedSizeBinary(_) | DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            |bytes| text_of_bytes(bytes).into_owned()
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
