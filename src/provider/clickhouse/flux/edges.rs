//! Finds a short stretch of time that holds the first or last rows of long series, so that the rest need not be read.
//!
//! A few series suggest the stretch, and counting the rows in it shows for which series it is enough.

use hashbrown::HashSet;

use super::super::ids::SeriesId;
use super::super::relation::Relation;
use super::super::source::ListedPoints;
use super::slices::{Size, sizes_by};
use super::statements::RowsOf;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::provider::Edge;
use crate::time::Interval;

/// One in this many series is measured, and at most this many.
const PROBED_SERIES: usize = 32;
/// The stretch is for this many times the wanted rows, and a few more, since series differ.
const MARGIN: u64 = 4;
/// ClickHouse reads 8,192 rows at a time, so shorter series cannot be read in part.
const LONG_ROWS: u64 = 16_384;
/// Several rows of each series are picked by a sort, which is worth sparing from so many rows on.
const SORTED_ROWS: u64 = 200_000;

/// Looks for the rows at one edge.
pub(super) struct EdgeFinder<'a> {
    pub points: &'a dyn ListedPoints,
    pub edge: Edge,
    pub rows: &'a RowsOf<'a>,
    pub context: &'a Context,
}

impl EdgeFinder<'_> {
    /// Divides `series`, whose short ids differ, into lists that each have a part of `range` with all their edge's rows.
    pub(super) fn divide(&self, series: Vec<SeriesId>, range: Interval) -> Result<Vec<(Vec<SeriesId>, Interval)>> {
        let probed: Vec<_> =
            series.iter().copied().step_by((series.len() / PROBED_SERIES).max(PROBED_SERIES)).collect();
        let sizes = sizes_by(self.points, &(self.rows)(&probed, range), Relation::short_id, self.context)?;
        let Some(near) = stretch(self.edge, sizes.into_values().collect(), series.len() as u64, range) else {
            return Ok(vec![(series, range)]);
        };
        let mut complete = HashSet::new();
        for relation in (self.rows)(&series, near) {
            let nulls = relation.is_null.as_ref().filter(|_| self.edge.skips_nulls);
            let sql = format!(
                "SELECT {} AS _m_id {}{} GROUP BY _m_id HAVING count() >= {}",
                relation.short_id(),
                relation.clauses(),
                nulls.map(|is_null| format!(" AND NOT {is_null}")).unwrap_or_default(),
                self.edge.rows
            );
            let statement = self.points.statement(sql, self.context);
            complete.extend(self.points.client().rows(statement, |[id], row| id.words[row])?);
        }
        let (within, others): (Vec<_>, Vec<_>) = series.iter().partition(|id| complete.contains(&id.short()));
        Ok([(within, near), (others, range)].into_iter().filter(|(some, _)| !some.is_empty()).collect())
    }
}

/// The part of `range` that would hold the edge of most of `count` series, if they are like those that have `sizes`.
/// There is none if reading all of them costs little more.
fn stretch(edge: Edge, sizes: Vec<Size>, count: u64, range: Interval) -> Option<Interval> {
    let wanted = (edge.rows as u64).saturating_add(MARGIN).saturating_mul(MARGIN);
    let mean_rows = sizes.iter().map(|size| size.rows).sum::<u64>().checked_div(sizes.len() as u64)?;
    let is_large = mean_rows >= LONG_ROWS || edge.rows > 1 && mean_rows * count >= SORTED_ROWS;
    if !is_large || mean_rows / MARGIN < wanted {
        return None;
    }
    let cut = |Size { rows, extent }: &Size| {
        let whole = extent.stop.abs_diff(extent.start);
        let length = (whole / rows).max(1).saturating_mul(wanted).min(whole);
        if edge.from_end {
            extent.stop.wrapping_sub_unsigned(length)
        } else {
            extent.start.wrapping_add_unsigned(length)
        }
    };
    let mut cuts: Vec<i64> = sizes.iter().map(cut).collect();
    cuts.sort_unstable();
    // A few series that have ended, or begun late, must not make it long for all.
    let outliers = cuts.len() / 4;
    Some(if edge.from_end {
        Interval { start: cuts[outliers], stop: range.stop }
    } else {
        Interval { start: range.start, stop: cuts[cuts.len() - 1 - outliers] }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretch_suits_most_series_and_only_long_ones() {
        let size = |start, stop| Size { rows: (stop - start) as u64 / 10, extent: Interval { start, stop } };
        let near = |rows, from_end, sizes: &[Size], count| {
            let edge = Edge { rows, from_end, skips_nulls: false };
            stretch(edge, sizes.to_vec(), count, Interval { start: -5, stop: 2_000_000 }).map(|it| (it.start, it.stop))
        };
        let long = [size(0, 1_000_000), size(0, 1_000_000), size(500_000, 1_000_000), size(0, 300_000)];
        assert_eq!(near(1, true, &long, 4), Some((999_800, 2_000_000)));
        assert_eq!(near(6, false, &long, 4), Some((-5, 400)));
        assert_eq!(near(usize::MAX, false, &long, 4), None);
        assert_eq!(near(1, true, &[size(0, 10_000)], 1000), None);
        assert_eq!(near(2, true, &[size(0, 10_000)], 1000), Some((9760, 2_000_000)));
        assert_eq!(near(2, true, &[], 1000), None);
    }
}
