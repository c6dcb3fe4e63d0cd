//! Points that wait for their commit, as frames that can be spooled.

use std::ops::Range;

use super::ids::{FieldId, SeriesId};
use crate::frame::{Array, Column, Data, FIELD, Frame, TIME, Type, VALUE, offsets_of};
use crate::points::{Key, Keys, Points, value_array};

/// Rows of one series of a batch that lie in one shard period.
pub(super) struct PeriodRows {
    pub id: SeriesId,
    /// Its number in the batch.
    pub series: u32,
    /// When the period begins.
    pub start: i64,
    pub rows: Range<usize>,
}

/// Series of one type, a table each, in the order of ClickHouse's table, which spares it a sort. The columns are the
/// tag set, the field, the times, the values and the three parts of the id.
pub(super) struct StagedFrame(pub Frame);

impl StagedFrame {
    /// Some rows of `points`, in order of id and time.
    pub(super) fn new(ty: Type, taken: &[&PeriodRows], keys: &Keys, points: &Points) -> Self {
        let tables: Vec<&[&PeriodRows]> = taken.chunk_by(|a, b| a.series == b.series).collect();
        let offsets = offsets_of(tables.iter().map(|periods| periods.iter().map(|it| it.rows.len()).sum()));
        let count = offsets[tables.len()];
        let (mut times, mut words) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for PeriodRows { rows, .. } in taken {
            times.extend_from_slice(&points.times[rows.clone()]);
            words.extend_from_slice(&points.words[rows.clone()]);
        }
        let keys = || tables.iter().map(|periods| keys.get(periods[0].series));
        let id_column = |name: &str, part: fn(SeriesId) -> u64| {
            Column::key(name, Data::from_words(Type::UInt, tables.iter().map(|periods| part(periods[0].id)).collect()))
        };
        let columns = vec![
            Column::key("tag_set", Array::from_strs(keys().map(|key| key.tag_set))),
            Column::key(FIELD, Array::from_strs(keys().map(|key| key.field))),
            Column::row(TIME, Array::from_times(times)),
            Column::row(VALUE, value_array(ty, words, |codes| points.strings.clone().finish(codes))),
            id_column("field_id", |id| id.field.0),
            id_column("tags_high", |id| id.tags_high),
            id_column("tags_low", |id| id.tags_low),
        ];
        StagedFrame(Frame::new(columns, offsets))
    }

    /// The id of each table.
    pub(super) fn ids(&self) -> impl Iterator<Item = SeriesId> {
        let [fields, highs, lows] = [4, 5, 6].map(|at| self.0.columns()[at].array.words().unwrap_or_default());
        (0..fields.len()).map(|at| SeriesId { field: FieldId(fields[at]), tags_high: highs[at], tags_low: lows[at] })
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

    /// The value of one row, if it is a string.
    pub(super) fn text(&self, row: usize) -> &str {
        self.values().cell(row).as_str().unwrap_or_default()
    }
}
