//! The body of a successful reply from Prometheus's query API.

use super::labels_of;
use crate::codec::write::text::{push_float, push_integer, push_json_string};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{Frame, TIME, VALUE};
use crate::promql::ResultType;
use crate::time::MILLISECOND;

/// About how many points go into one piece.
const PIECE_POINTS: usize = 1 << 14;
/// The usual size of a point's text.
const POINT_BYTES: usize = 36;

/// The body for the result of a translation, in pieces that are written in parallel. It has the query's warnings.
pub(crate) fn json_chunks(result: ResultType, frames: &[Frame], context: &Context) -> Result<Vec<Vec<u8>>> {
    let mut pieces = Vec::new();
    for frame in frames.iter().filter(|frame| frame.rows() > 0) {
        let length = (PIECE_POINTS * frame.tables()).div_ceil(frame.rows());
        pieces.extend(
            (0..frame.tables()).step_by(length).map(|first| (frame, first..frame.tables().min(first + length))),
        );
    }
    let mut chunks = context.parallel(pieces, |(frame, tables)| write_tables(result, frame, tables, context))?;
    // Every item starts with a comma.
    if let Some(first) = chunks.iter_mut().find(|chunk| !chunk.is_empty()) {
        first.remove(0);
    }
    let (open, close) = if matches!(result, ResultType::Vector | ResultType::Matrix) { ("[", "]}") } else { ("", "}") };
    let close = format!("{close}{}}}", notices(context.warnings()));
    let head = format!(r#"{{"status":"success","data":{{"resultType":"{}","result":{open}"#, result.name());
    Ok([head.into_bytes()].into_iter().chain(chunks).chain([close.into()]).collect())
}

/// The members `warnings` and `infos`, each after a comma, unless it would be empty.
fn notices(all: Vec<Error>) -> String {
    let spelt = |notice: &Error| match &notice.clone().for_client().help {
        Some(help) => format!("{notice} ({help})"),
        None => notice.to_string(),
    };
    let member = |(name, is_info): (&str, bool)| {
        let texts: Vec<String> = all.iter().filter(|notice| notice.is_info == is_info).map(spelt).collect();
        (!texts.is_empty()).then(|| format!(",\"{name}\":{}", serde_json::Value::from(texts)))
    };
    [("warnings", false), ("infos", true)].into_iter().filter_map(member).collect()
}

fn write_tables(
    result: ResultType,
    frame: &Frame,
    tables: std::ops::Range<usize>,
    context: &Context,
) -> Result<Vec<u8>> {
    let frame = &frame.take_tables(&tables.map(|table| table as u32).collect::<Vec<_>>());
    let ((times, _), values) = (frame.times(TIME)?, frame.values(VALUE)?);
    context.reserve(frame.rows() * POINT_BYTES)?;
    let (mut out, mut stamps) = (Vec::with_capacity(frame.rows() * POINT_BYTES), Stamps::default());
    if let (ResultType::String, Some(text)) = (result, values.cell(0).as_str()) {
        out.extend(b",[");
        push_time(&mut out, times[0]);
        out.push(b',');
        push_json_string(&mut out, text);
        out.push(b']');
        return Ok(out);
    }
    let values = values.to_floats().ok_or_else(|| invalid!("a PromQL result holds floats, not {}", values.ty()))?;
    for (table, rows) in frame.ranges().enumerate() {
        let points_per_item = if result == ResultType::Matrix { rows.len().max(1) } else { 1 };
        for first in rows.step_by(points_per_item) {
            out.push(b',');
            if result != ResultType::Scalar {
                push_metric(&mut out, &labels_of(frame, table, first));
                out.extend(if result == ResultType::Matrix { &b",\"values\":["[..] } else { b",\"value\":" });
            }
            let rows = first..first + points_per_item;
            for (stamp, &value) in stamps.of(&times[rows.clone()]).iter().zip(&values[rows]) {
                stamp.push(&mut out);
                push_value(&mut out, value);
                out.extend(b"\"],");
            }
            out.pop();
            out.extend(match result {
                ResultType::Matrix => &b"]}"[..],
                ResultType::Vector => b"}",
                _ => b"",
            });
        }
    }
    Ok(out)
}

fn push_metric(out: &mut Vec<u8>, labels: &[(&str, &str)]) {
    out.extend(b"{\"metric\":{");
    for (at, (name, value)) in labels.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        push_json_string(out, name);
        out.push(b':');
        push_json_string(out, value);
    }
    out.push(b'}');
}

/// Seconds, with three decimals unless they are all zero.
fn push_time(out: &mut Vec<u8>, time: i64) {
    let millis = time.div_euclid(MILLISECOND);
    let fraction = millis.unsigned_abs() % 1000;
    out.extend((millis < 0).then_some(b'-'));
    push_integer(out, millis.unsigned_abs() / 1000);
    if fraction > 0 {
        out.push(b'.');
        out.extend([100, 10, 1].map(|unit| b'0' + (fraction / unit % 10) as u8));
    }
}

/// An exponent appears only below 1e-6 and from 1e21 up, with a sign and at least two digits.
fn push_value(out: &mut Vec<u8>, value: f64) {
    if (1e-6..1e21).contains(&value.abs()) || value == 0.0 || !value.is_finite() {
        return push_float(out, value);
    }
    let text = format!("{value:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    out.extend(format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()).bytes());
}

/// A point's text up to its value, such as `[1700000000,"`.
#[derive(Clone, Copy)]
struct PointPrefix {
    text: [u8; 23],
    length: u8,
}

impl PointPrefix {
    fn push(&self, out: &mut Vec<u8>) {
        // Copying a fixed size is quicker than copying the exact one.
        out.extend_from_slice(&self.text);
        out.truncate(out.len() - self.text.len() + usize::from(self.length));
    }
}

/// The stamps of the last series, which most often are also those of the next.
#[derive(Default)]
struct Stamps<'a> {
    times: &'a [i64],
    stamps: Vec<PointPrefix>,
}

impl<'a> Stamps<'a> {
    fn of(&mut self, times: &'a [i64]) -> &[PointPrefix] {
        if self.times != times {
            let mut buffer = Vec::new();
            let stamp = |&time: &i64| {
                buffer.clear();
                buffer.push(b'[');
                push_time(&mut buffer, time);
                buffer.extend(b",\"");
                let mut stamp = PointPrefix { text: [0; 23], length: buffer.len() as u8 };
                stamp.text[..buffer.len()].copy_from_slice(&buffer);
                stamp
            };
            *self = Stamps { times, stamps: times.iter().map(stamp).collect() };
        }
        &self.stamps
    }
}
