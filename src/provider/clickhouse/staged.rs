//! Points that wait for their commit, as frames that can be spooled.

use std::ops::Range;

use super::ids::SeriesId;
use crate::frame::{Array, Column, Data, FIELD, Frame, TIME, Type, VALUE, offsets_of};
use crate::points::{Key, Points, value_array};

/// A series of a batch, and the ascending rows that its bucket takes.
pub(super) struct StagedSeries<'a> {
    pub key: Key<'a>,
    pub id: SeriesId,
    pub rows: Vec<Range<usize>>,
}

/// Series of one type, a table each, in the order of ClickHouse's table, which spares it a sort. The columns are the
/// tag set, the field, the times, the values and, for an append bucket, each point's position in its write.
pub(super) struct StagedFrame(pub Frame);

impl StagedFrame {
    /// Some series of `points`. `position` is that of the first of all `points`, if positions are needed.
    pub(super) fn new(ty: Type, mut series: Vec<&StagedSeries>, points: &Points, position: Option<u64>) -> StagedFrame {
        series.sort_unstable_by_key(|series| series.id);
        let ranges = || series.iter().flat_map(|series| &series.rows).cloned();
        let (mut times, mut words) = (Vec::new(), Vec::new());
        for rows in ranges() {
            times.extend_from_slice(&points.times[rows.clone()]);
            words.extend_from_slice(&points.words[rows]);
        }
        let mut columns = vec![
            Column::key("tag_set", Array::from_strs(series.iter().map(|series| series.key.tag_set))),
            Column::key(FIELD, Array::from_strs(series.iter().map(|series| series.key.field))),
            Column::row(TIME, Array::from_times(times)),
            Column::row(VALUE, value_array(ty, words, |codes| points.strings.clone().finish(codes))),
        ];
        if let Some(first) = position {
            let positions = ranges().flatten().map(|row| first + row as u64).collect();
            columns.push(Column::row("position", Data::from_words(Type::UInt, positions)));
        }
        StagedFrame(Frame::new(columns, offsets_of(series.iter().map(|it| it.rows.iter().map(Range::len).sum()))))
    }

    /// The key of one table.
    pub(super) fn key(&self, table: usize) -> Key<'_> {
        let [tag_set, field] = [0, 1].map(|at| self.0.columns()[at].array.cell(table).as_str().unwrap_or_default());
        Key { tag_set, field, ty: self.values().ty() }
    }

    /// The key of each table.
    pub(super) fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        (0..self.0.tables()).map(|table| self.key(table))
    }

    /// The time of each row.
    pub(super) fn times(&self) -> &[i64] {
        self.0.columns()[2].array.times().map_or(&[], |times| times)
    }

    /// The value of each row. A null is a staleness marker.
    pub(super) fn values(&self) -> &Array {
        &self.0.columns()[3].array
    }

    /// The position of each row in its write, for an append bucket.
    pub(super) fn positions(&self) -> Option<&[u64]> {
        self.0.columns().get(4)?.array.words()
    }
}
