//! Cuts a join into slices, each a statement of its own, so that ClickHouse never holds more than a few million rows.
//!
//! Invariant: the slices of one table come in time order.

use std::ops::Range;

use hashbrown::HashMap;

use super::super::ids::SeriesId;
use super::super::relation::Relation;
use super::super::source::ListedPoints;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::time::Interval;

/// The rows that a shard holds for one slice. A small hash table is quicker, but without an index of series each slice
/// may have to go through rows that it does not need.
const INDEXED_ROWS: u64 = 1 << 19;
const UNINDEXED_ROWS: u64 = 1 << 22;

/// Some consecutive tables, in a stretch of time.
pub(super) struct Slice {
    pub tables: Range<usize>,
    pub range: Interval,
}

/// How many rows there are at most, and their times.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub rows: u64,
    pub extent: Interval,
}

impl Size {
    fn plus(self, other: Size) -> Size {
        Size { rows: self.rows + other.rows, extent: self.extent.hull(other.extent) }
    }
}

/// Cuts slices by counting rows.
pub(super) struct Slicer<'a> {
    pub points: &'a dyn ListedPoints,
    /// A series of each table.
    pub ids: &'a [SeriesId],
    /// The relations that ClickHouse would hold for a slice.
    pub held: &'a dyn Fn(&Slice) -> Vec<Relation>,
    pub context: &'a Context,
}

impl Slicer<'_> {
    /// Slices that make up `whole`.
    pub(super) fn cut(&self, whole: Slice) -> Result<Vec<Slice>> {
        let is_indexed = self.points.indexes_series();
        let most_rows = self.points.shard_count() as u64 * if is_indexed { INDEXED_ROWS } else { UNINDEXED_ROWS };
        let sizes = sizes_by(self.points, &(self.held)(&whole), |it| it.tags_high.clone(), self.context)?;
        let mut runs: Vec<(Range<usize>, Option<Size>)> = Vec::new();
        for table in whole.tables {
            let own = sizes.get(&self.ids[table].tags_high).copied();
            let rows = |size: Option<Size>| size.map_or(0, |size| size.rows);
            match runs.last_mut() {
                Some((tables, size)) if !is_indexed || rows(*size) + rows(own) <= most_rows => {
                    tables.end = table + 1;
                    *size = size.iter().copied().chain(own).reduce(Size::plus);
                }
                _ => runs.push((table..table + 1, own)),
            }
        }
        let mut slices = Vec::new();
        for (tables, size) in runs {
            let pieces = size.map_or(vec![whole.range], |size| pieces_of(whole.range, size, most_rows));
            if let [range] = pieces[..] {
                slices.push(Slice { tables, range });
                continue;
            }
            // Rows need not be spread evenly, so each piece is counted again.
            for range in pieces {
                slices.extend(self.cut(Slice { tables: tables.clone(), range })?);
            }
        }
        Ok(slices)
    }
}

/// The size of the rows of `relations`, for each value of the number that `key` spells.
pub(super) fn sizes_by(
    points: &dyn ListedPoints,
    relations: &[Relation],
    key: fn(&Relation) -> String,
    context: &Context,
) -> Result<HashMap<u64, Size>> {
    let mut sizes: HashMap<u64, Size> = HashMap::new();
    for relation @ Relation { from, filter, time, .. } in relations {
        // Counting overwritten points too is several times as quick.
        let (from, key) = (from.strip_suffix(" FINAL").unwrap_or(from), key(relation));
        let sql = format!(
            "SELECT {key} AS _m_key, count(), min({time}), max({time}) FROM {from} WHERE {filter} GROUP BY _m_key"
        );
        let found = points.client().rows(points.statement(sql, context), |[keys, rows, first, last], at| {
            let extent = Interval { start: first.words[at] as i64, stop: (last.words[at] as i64).saturating_add(1) };
            (keys.words[at], Size { rows: rows.words[at], extent })
        })?;
        for (key, size) in found {
            sizes.entry(key).and_modify(|known| *known = known.plus(size)).or_insert(size);
        }
    }
    Ok(sizes)
}

/// Cuts `range` into stretches that would each have up to `most_rows`, if its rows were spread evenly.
fn pieces_of(range: Interval, Size { rows, extent }: Size, most_rows: u64) -> Vec<Interval> {
    if rows <= most_rows {
        return vec![range];
    }
    let length = extent.stop.abs_diff(extent.start);
    // With some room, a piece seldom has to be cut again.
    let count = (rows + rows / 4).div_ceil(most_rows).min(length).max(1);
    let edge = |at: u64| match at {
        0 => range.start,
        _ if at == count => range.stop,
        _ => extent.start.wrapping_add((u128::from(length) * u128::from(at) / u128::from(count)) as i64),
    };
    (0..count).map(|at| Interval { start: edge(at), stop: edge(at + 1) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_the_range_and_end_at_one_instant() {
        let starts = |rows, start, stop| {
            let pieces = pieces_of(Interval::ALL, Size { rows, extent: Interval { start, stop } }, 10);
            assert!(pieces.windows(2).all(|pair| pair[0].stop == pair[1].start));
            assert_eq!((pieces[0].start, pieces[pieces.len() - 1].stop), (Interval::ALL.start, Interval::ALL.stop));
            pieces[1..].iter().map(|piece| piece.start).collect::<Vec<_>>()
        };
        assert_eq!(starts(10, 0, 90), [0; 0]);
        assert_eq!(starts(24, 0, 90), [30, 60]);
        assert_eq!(starts(11, i64::MIN, i64::MAX), [-1]);
        assert_eq!(starts(1000, 5, 6), [0; 0]);
    }
}
