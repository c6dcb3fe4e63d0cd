//! Puts the series of a range result in the order of their labels, as Prometheus does.

use crate::codec::prometheus::label_columns;
use crate::frame::Frame;

/// The same tables, ordered by the first label in which they differ, by its name and then its value.
pub(super) fn sort_by_labels(frames: Vec<Frame>) -> Vec<Frame> {
    let columns: Vec<_> = frames.iter().map(label_columns).collect();
    let labels = |(frame, table): (usize, usize)| {
        let row = frames[frame].range(table).start;
        columns[frame].iter().filter_map(move |(name, column)| {
            Some((*name, column.cell(table, row).as_str().filter(|value| !value.is_empty())?))
        })
    };
    let mut series = Vec::new();
    for (number, frame) in frames.iter().enumerate() {
        series.extend((0..frame.tables()).filter(|&table| !frame.range(table).is_empty()).map(|table| (number, table)));
    }
    series.sort_by(|a, b| labels(*a).cmp(labels(*b)));
    if series.is_sorted() {
        return frames;
    }
    let take = |neighbours: &[(usize, usize)]| {
        let tables: Vec<u32> = neighbours.iter().map(|(_, table)| *table as u32).collect();
        frames[neighbours[0].0].take_tables(&tables)
    };
    series.chunk_by(|a, b| a.0 == b.0).map(take).collect()
}
