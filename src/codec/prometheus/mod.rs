//! Prometheus's formats: the JSON of its query replies, and its text exposition.

mod exposition;
mod json;
mod reply;

use crate::diagnostic::{Result, invalid};
use crate::frame::{Column, FIELD, Frame, MEASUREMENT, Type, VALUE};
use crate::points::{Batch, unreserved};
use crate::promql::{METRIC_NAME, MetricLayout};
pub(crate) use exposition::{Sample, counts_seconds, read_exposition, read_lines};
pub(crate) use json::json_chunks;
pub(crate) use reply::read_reply;

/// The labels of a row in `table`, sorted by name: its text columns that are not blank, with `_field` as the name.
pub(crate) fn labels_of(frame: &Frame, table: usize, row: usize) -> Vec<(&str, &str)> {
    let labels = named_columns(frame)
        .filter_map(|(name, column)| Some((name, column.cell(table, row).as_str().filter(|value| !value.is_empty())?)));
    let mut labels: Vec<_> = labels.collect();
    labels.sort_unstable();
    labels
}

/// The columns of a frame that hold labels, each with its label's name, in order of name.
pub(crate) fn label_columns(frame: &Frame) -> Vec<(&str, &Column)> {
    let mut columns: Vec<_> = named_columns(frame).collect();
    columns.sort_unstable_by_key(|(name, _)| *name);
    columns
}

/// The number in `batch` of the series with these labels. The layout says where its name goes, and the rest are tags.
pub(crate) fn metric_series<'a>(
    batch: &mut Batch,
    labels: impl ExactSizeIterator<Item = (&'a str, &'a str)>,
    layout: MetricLayout,
) -> Result<u32> {
    let (mut metric, mut tags) = (None, Vec::with_capacity(labels.len()));
    for (name, value) in labels {
        if name == METRIC_NAME { metric = Some(value) } else { tags.push((unreserved(name), value)) }
    }
    let metric = metric.ok_or_else(|| invalid!("a series has no `{METRIC_NAME}` label"))?;
    let (measurement, field) = layout.measurement_and_field(metric);
    batch.series(measurement, &mut tags, field, Type::Float).map_err(|error| error.context(metric))
}

fn named_columns(frame: &Frame) -> impl Iterator<Item = (&str, &Column)> {
    let columns = frame.columns().iter().filter(|column| ![VALUE, MEASUREMENT].contains(&&*column.name));
    columns.map(|column| (if &*column.name == FIELD { METRIC_NAME } else { &*column.name }, column))
}
