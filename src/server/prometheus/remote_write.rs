//! Remote write 1.0. The layout says where a metric's name goes, and its labels become tags.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use hashbrown::HashMap;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use serde_json::{Value, json};

use super::BucketPath;
use crate::codec::prometheus::metric_series;
use crate::context::{Context, Pacer};
use crate::diagnostic::{Error, Result, bail, invalid};
use crate::engine::{Catalog, WriteOptions};
use crate::frame::Cell;
use crate::points::Batch;
use crate::promql::{METRIC_NAME, MetricLayout};
use crate::server::ServerState;
use crate::server::failure::{Failure, Outcome};
use crate::server::ingest::{Destination, Ingest, partial_write};
use crate::server::work::blocking;
use crate::time::MILLISECOND;

/// The NaN that marks a series as ended. It is stored as a null.
const STALE_BITS: u64 = 0x7ff0_0000_0000_0002;

const METRIC_TYPES: [&str; 8] =
    ["unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"];

/// The numbers of the fields of a request, a series and a label. A field of two bytes can decode to sixty, so these
/// messages are read a field at a time.
const REQUEST_SERIES: u32 = 1;
const REQUEST_METADATA: u32 = 3;
const SERIES_LABEL: u32 = 1;
const SERIES_SAMPLE: u32 = 2;
const SERIES_HISTOGRAM: u32 = 4;
const LABEL_NAME: u32 = 1;
const LABEL_VALUE: u32 = 2;

#[derive(Message)]
struct RemoteSample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    milliseconds: i64,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(string, tag = "2")]
    family: String,
    #[prost(string, tag = "4")]
    help: String,
    #[prost(string, tag = "5")]
    unit: String,
}

/// What a request held besides the samples that are stored.
struct Remainder {
    /// The last entry for each metric.
    metadata: HashMap<String, Metadata>,
    refused: Option<Error>,
}

pub(super) async fn write(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    Path(BucketPath { bucket, .. }): Path<BucketPath>,
    request: Request,
) -> Outcome<StatusCode> {
    let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if media_type.contains("io.prometheus.write.v2") {
        return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "only version 1 of remote write is supported"));
    }
    let layout = shared.config.layout;
    let options = WriteOptions { append: false, partial: true };
    let ingest = Ingest {
        catalog: catalog.clone(),
        destination: Destination::Bucket(bucket.clone()),
        options,
        encoding: "snappy",
    };
    let stored = ingest.run(shared, request, move |body, context| decode(body, layout, context)).await;
    let (written, Remainder { metadata, refused }) = stored?;
    if !metadata.is_empty() {
        blocking(move || Ok(store_metadata(&catalog, &bucket, metadata)?)).await?;
    }
    // The protocol wants 400 when only some samples are kept.
    match (written.reason, refused) {
        (Some(reason), _) => Err(partial_write(StatusCode::BAD_REQUEST, &reason, written.dropped)),
        (None, Some(error)) => Err(Failure::invalid(format!("partial write: {error}"))),
        (None, None) => Ok(StatusCode::NO_CONTENT),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid!("the body is not a remote-write request: {cause}")
}

/// Calls `visit` with the number and bytes of each field of `message` that holds a message or a string.
fn for_each_field<'a>(
    mut message: &'a [u8],
    context: &Context,
    mut visit: impl FnMut(u32, &'a [u8]) -> Result<()>,
) -> Result<()> {
    let mut pacer = Pacer::new(context);
    while !message.is_empty() {
        let (number, wire_type) = decode_key(&mut message).map_err(damaged)?;
        if wire_type != WireType::LengthDelimited {
            pacer.step(1)?;
            skip_field(wire_type, number, &mut message, DecodeContext::default()).map_err(damaged)?;
            continue;
        }
        let length = prost::decode_length_delimiter(&mut message).map_err(damaged)?;
        let field = message.split_off(..length).ok_or_else(|| damaged("a field is cut short"))?;
        pacer.step(length)?;
        visit(number, field)?;
    }
    Ok(())
}

fn decode(body: Bytes, layout: MetricLayout, context: &Context) -> Result<(Batch, Remainder)> {
    let (mut batch, mut series) = (Batch::default(), RemoteSeries::default());
    let mut remainder = Remainder { metadata: HashMap::new(), refused: None };
    for_each_field(&body, context, |number, field| {
        if number == REQUEST_SERIES && !field.is_empty() {
            series.read(field, context)?;
            if let Err(error) = series.add_to(&mut batch, layout, context) {
                if error.kind.may_pass() {
                    return Err(error);
                }
                remainder.refused.get_or_insert(error);
            }
        } else if number == REQUEST_METADATA && !field.is_empty() {
            let mut entry = Metadata::decode(field).map_err(damaged)?;
            remainder.metadata.insert(std::mem::take(&mut entry.family), entry);
        }
        Ok(())
    })?;
    Ok((batch, remainder))
}

/// One series of a request. It is used again for the next, to keep its buffers.
#[derive(Default)]
struct RemoteSeries<'a> {
    /// Names and values. A label without a value is left out.
    labels: Vec<(&'a [u8], &'a [u8])>,
    samples: Vec<RemoteSample>,
    has_histograms: bool,
}

impl<'a> RemoteSeries<'a> {
    fn read(&mut self, message: &'a [u8], context: &Context) -> Result<()> {
        self.labels.clear();
        self.samples.clear();
        self.has_histograms = false;
        for_each_field(message, context, |number, field| {
            match number {
                SERIES_LABEL => self.labels.extend(read_label(field, context)?),
                SERIES_SAMPLE => self.samples.push(RemoteSample::decode(field).map_err(damaged)?),
                SERIES_HISTOGRAM => self.has_histograms = true,
                _ => {}
            }
            Ok(())
        })
    }

    fn add_to(&self, batch: &mut Batch, layout: MetricLayout, context: &Context) -> Result<()> {
        let text = |bytes| str::from_utf8(bytes).map_err(|_| invalid!("a label is not UTF-8"));
        context.reserve_text(size_of_val(&*self.labels) + size_of_val(&*self.samples))?;
        let labels = self.labels.iter().map(|&(name, value)| Ok((text(name)?, text(value)?)));
        let labels: Vec<(&str, &str)> = labels.collect::<Result<_>>()?;
        let metric = labels.iter().find(|(name, _)| *name == METRIC_NAME).map_or("", |(_, value)| value);
        let time_of = |sample: &RemoteSample| sample.milliseconds.checked_mul(MILLISECOND);
        let mut in_range = self.samples.iter().filter_map(|sample| Some((time_of(sample)?, sample.value))).peekable();
        if in_range.peek().is_some() {
            let id = metric_series(batch, labels.iter().copied(), layout)?;
            for (time, value) in in_range {
                batch.push(id, time, if value.to_bits() == STALE_BITS { Cell::Null } else { Cell::Float(value) });
            }
        }
        if let Some(sample) = self.samples.iter().find(|sample| time_of(sample).is_none()) {
            bail!("{metric}: the time {} ms is out of range", sample.milliseconds);
        }
        if self.has_histograms {
            bail!("{metric}: native histograms are not supported");
        }
        Ok(())
    }
}

/// A label's name and value, if it has a value.
fn read_label<'a>(message: &'a [u8], context: &Context) -> Result<Option<(&'a [u8], &'a [u8])>> {
    let (mut name, mut value): (&[u8], &[u8]) = (b"", b"");
    for_each_field(message, context, |number, field| {
        match number {
            LABEL_NAME => name = field,
            LABEL_VALUE => value = field,
            _ => {}
        }
        Ok(())
    })?;
    Ok((!value.is_empty()).then_some((name, value)))
}

fn store_metadata(catalog: &Catalog, bucket: &str, metadata: HashMap<String, Metadata>) -> Result<()> {
    let describe = |(family, Metadata { kind, help, unit, .. })| {
        let kind = METRIC_TYPES.get(kind as usize).unwrap_or(&METRIC_TYPES[0]);
        (family, json!({"type": kind, "help": help, "unit": unit}).to_string().into_bytes())
    };
    catalog.describe_metrics(bucket, &metadata.into_iter().map(describe).collect::<Vec<_>>())
}

/// Each metric's name, with its type, help and unit.
pub(super) fn stored_metadata(catalog: &Catalog, bucket: &str) -> Result<Vec<(String, Value)>> {
    let entry = |(name, bytes): (String, Vec<u8>)| Ok((name, serde_json::from_slice(&bytes).map_err(Error::internal)?));
    catalog.metric_descriptions(bucket)?.into_iter().map(entry).collect()
}
