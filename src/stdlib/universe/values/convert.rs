//! The conversions between basic types. Each looks through a dynamic value, and keeps a null.

use arrow::array::LargeStringArray;
use arrow::buffer::OffsetBuffer;

use crate::codec::write::text::{push_float, push_integer};
use crate::eval::Builtin;
use crate::expr::Primitive;
use crate::frame::{Array, Data, Dictionary, Strings, Type};
use crate::time::{self, Duration};
use crate::value::Value;

pub(crate) fn builtins() -> Vec<Builtin> {
    let declare = |name, signature, help, convert: fn(&Value) -> Option<Value>| {
        let ty = Type::from_name(name);
        Builtin::scalar(name, signature, help, move |it| match it.get::<&Value>("v")?.undynamic() {
            Value::Null(_) if name != "bytes" => Ok(Value::Null(ty)),
            value => convert(value).ok_or_else(|| value.cannot_convert(name)),
        })
        .kernel(move |operands| cast(operands.array("v")?, ty?))
    };
    vec![
        declare("bool", "(v: A) => bool", "Converts 0, 1, \"true\" or \"false\" to a boolean.", to_bool),
        declare("bytes", "(v: A) => bytes", "Converts a string to its UTF-8 bytes.", to_bytes).seeing_nulls(),
        declare("duration", "(v: A) => duration", "Converts nanoseconds, or text such as \"1h30m\".", to_duration),
        declare("float", "(v: A) => float", "Converts a number, boolean or numeric text to a float.", to_float)
            .with(|scalar| scalar.keeps_column_order = true)
            .with(|scalar| scalar.primitive = Some(Primitive::ToFloat)),
        declare("int", "(v: A) => int", "Converts to an integer. Floats are cut, and times give nanoseconds.", to_int),
        declare("string", "(v: A) => string", "Converts a basic value to text.", |it| Some(it.text().ok()?.into())),
        declare("time", "(v: A) => time", "Converts Unix nanoseconds, or RFC 3339 text, to a time.", to_time),
        declare("uint", "(v: A) => uint", "Converts to an unsigned integer. Negative numbers wrap around.", to_uint),
    ]
}

fn to_bool(value: &Value) -> Option<Value> {
    Some(Value::Bool(match value {
        Value::Bool(value) => *value,
        Value::Str(text) => text.parse().ok()?,
        _ => value.cell()?.as_float().filter(|number| *number == 0.0 || *number == 1.0)? == 1.0,
    }))
}

fn to_bytes(value: &Value) -> Option<Value> {
    match value {
        Value::Bytes(_) => Some(value.clone()),
        Value::Str(text) => Some(Value::Bytes(text.as_bytes().into())),
        _ => None,
    }
}

fn to_duration(value: &Value) -> Option<Value> {
    Some(Value::Duration(match value {
        Value::Duration(duration) => *duration,
        Value::Int(nanos) => Duration::from_nanos(*nanos),
        Value::UInt(nanos) => Duration::from_nanos(*nanos as i64),
        Value::Str(text) => Duration::parse(text)?,
        _ => return None,
    }))
}

fn to_float(value: &Value) -> Option<Value> {
    let overflowed = |number: f64, text: &str| number.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
    Some(Value::Float(match value {
        Value::Bool(value) => u8::from(*value).into(),
        Value::Str(text) => text.parse().ok().filter(|&number| !overflowed(number, text))?,
        _ => value.cell()?.as_float()?,
    }))
}

const TWO_TO_63: f64 = (1u64 << 63) as f64;

/// NaN and floats out of range give the lowest integer, as they do in InfluxDB on x86.
#[inline]
fn float_to_int(value: f64) -> i64 {
    if value < TWO_TO_63 { value as i64 } else { i64::MIN }
}

#[inline]
fn float_to_uint(value: f64) -> u64 {
    if (TWO_TO_63..2.0 * TWO_TO_63).contains(&value) { value as u64 } else { float_to_int(value) as u64 }
}

fn to_int(value: &Value) -> Option<Value> {
    Some(Value::Int(match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(value) | Value::Time(value) => *value,
        Value::UInt(value) => *value as i64,
        Value::Float(value) => float_to_int(*value),
        Value::Duration(duration) => duration.approximate(),
        Value::Str(text) => text.parse().ok()?,
        _ => return None,
    }))
}

fn to_uint(value: &Value) -> Option<Value> {
    Some(Value::UInt(match value {
        Value::Float(value) => float_to_uint(*value),
        Value::Str(text) => text.parse().ok()?,
        _ => to_int(value)?.read::<i64>().ok()? as u64,
    }))
}

fn to_time(value: &Value) -> Option<Value> {
    Some(Value::Time(match value {
        Value::Int(nanos) | Value::Time(nanos) => *nanos,
        Value::UInt(nanos) => *nanos as i64,
        Value::Str(text) => time::parse(text)?,
        _ => return None,
    }))
}

/// The conversions of whole columns that cannot fail.
fn cast(array: &Array, target: Type) -> Option<Array> {
    let data = match (array.data(), target) {
        _ if array.ty() == target => return Some(array.clone()),
        (Data::Int(_) | Data::UInt(_), Type::Float) => Data::Float(array.to_floats()?),
        (Data::Float(values), Type::Int) => Data::Int(values.iter().map(|&it| float_to_int(it)).collect()),
        (Data::Float(values), Type::UInt) => Data::UInt(values.iter().map(|&it| float_to_uint(it)).collect()),
        (Data::Bool(bits), Type::Float) => Data::Float(bits.iter().map(|bit| f64::from(u8::from(bit))).collect()),
        (Data::Bool(bits), Type::Int | Type::UInt) => Data::from_words(target, bits.iter().map(u64::from).collect()),
        (Data::Int(values) | Data::Time(values), Type::Int) => Data::Int(values.clone()),
        (Data::Float(values), Type::Str) => Data::Str(spelt(values, push_float)?),
        (Data::Int(values), Type::Str) => Data::Str(spelt(values, push_integer)?),
        (Data::Int(values), Type::Time) => Data::Time(values.clone()),
        (Data::Int(values) | Data::Time(values), Type::UInt) => Data::UInt(values.inner().clone().into()),
        (Data::UInt(values), Type::Int) => Data::Int(values.inner().clone().into()),
        (Data::UInt(values), Type::Time) => Data::Time(values.inner().clone().into()),
        _ => return None,
    };
    Some(data.into())
}

fn spelt<T: Copy>(values: &[T], push: impl Fn(&mut Vec<u8>, T)) -> Option<Strings> {
    let mut text = Vec::new();
    let length = |&value: &T| {
        let start = text.len();
        push(&mut text, value);
        text.len() - start
    };
    let offsets = OffsetBuffer::from_lengths(values.iter().map(length));
    let entries = LargeStringArray::try_new(offsets, text.into(), None).ok().filter(|_| !values.is_empty())?;
    Some(Strings { codes: (0..values.len() as u32).collect(), dictionary: Dictionary::new(entries) })
}
