//! Prometheus's formats: the JSON of its query replies, and its text exposition.

mod exposition;
mod json;
mod reply;

use crate::frame::{Column, FIELD, Frame, MEASUREMENT, VALUE};
use crate::promql::METRIC_NAME;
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

fn named_columns(frame: &Frame) -> impl Iterator<Item = (&str, &Column)> {
    let columns = frame.columns().iter().filter(|column| ![VALUE, MEASUREMENT].contains(&&*column.name));
    columns.map(|column| (if &*column.name == FIELD { METRIC_NAME } else { &*column.name }, column))
}
