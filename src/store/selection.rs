//! Some series of a bucket over a range of time: how large each is, where to cut a long one, and their points.
//!
//! Invariant: it needs only a few bytes for each series. It also keeps the series' fragments while the pool allows,
//! and otherwise finds them again for each read.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::Snapshot;
use super::block_list::{BlockList, BlockMatch};
use super::edge::Cutoffs;
use super::fragments::{Fragments, FragmentsBuilder, ReadOptions};
use super::pack::WEIGHT_BYTES;
use crate::context::{Context, Reservation};
use crate::diagnostic::Result;
use crate::frame::Type;
use crate::points::Points;
use crate::provider::Demand;
use crate::time::Interval;

/// Methods know a series by its position in [`SeriesSelection::series`].
pub(crate) struct SeriesSelection {
    /// Ascending.
    pub series: Vec<u32>,
    /// An estimate of each series' points, which is zero only if it has none.
    points: Vec<u32>,
    /// The same for the bytes of its strings. It is empty if no series has any.
    text_bytes: Vec<u64>,
    range: Interval,
    /// An interval that holds the points of all series.
    extent: Interval,
    blocks: Arc<BlockList>,
    kept: Option<(Fragments, Reservation)>,
    demand: Demand,
    /// How deep each series is read, if only the rows at one end are demanded.
    cutoffs: Option<(Cutoffs, Reservation)>,
    /// If any row will do: the series that headers alone show to have one.
    proven: RoaringBitmap,
    context: Context,
}

/// The points that a read gives, and the family and type of each series that has fragments there.
pub(crate) struct SelectedPoints {
    pub points: Points,
    pub families: Vec<Option<(u32, Type)>>,
    /// How many points each row stands for. All reads of a selection have them, or none does.
    pub weights: Option<Vec<i64>>,
}

impl SeriesSelection {
    /// All the points of the ascending `series` in `range`.
    pub(crate) fn new(
        snapshot: &Snapshot,
        blocks: Arc<BlockList>,
        series: Vec<u32>,
        range: Interval,
        context: &Context,
    ) -> Result<SeriesSelection> {
        SeriesSelection::demanded(snapshot, blocks, series, range, &Demand::All, context)
    }

    /// As [`SeriesSelection::new`], with only as many rows as it takes to meet `demand`.
    pub(crate) fn demanded(
        snapshot: &Snapshot,
        blocks: Arc<BlockList>,
        series: Vec<u32>,
        range: Interval,
        demand: &Demand,
        context: &Context,
    ) -> Result<SeriesSelection> {
        let proven = if matches!(demand, Demand::Any) { blocks.series_surely_in(range) } else { RoaringBitmap::new() };
        let mut selection = SeriesSelection {
            points: vec![0; series.len()],
            series,
            text_bytes: Vec::new(),
            range,
            extent: range,
            blocks,
            kept: None,
            demand: demand.clone(),
            cutoffs: None,
            proven,
            context: context.clone(),
        };
        let mut reservation = context.reservation();
        if let Some(edge) = demand.edge()
            && reservation.try_grow(selection.series.len() * Cutoffs::SERIES_BYTES)
        {
            let (blocks, series) = (&selection.blocks, &selection.series);
            let is_proven = |position| selection.is_proven(position);
            let (cutoffs, blocks) = Cutoffs::find(snapshot, blocks, series, is_proven, (range, edge), context)?;
            reservation.shrink(series.len() * (Cutoffs::SERIES_BYTES - size_of::<i64>()));
            selection.cutoffs = Some((cutoffs, reservation));
            selection.blocks = Arc::new(blocks);
        }
        selection.measure(snapshot)?;
        Ok(selection)
    }

    /// Estimates the size of each series, and keeps the fragments if there is room.
    fn measure(&mut self, snapshot: &Snapshot) -> Result<()> {
        let (count, range) = (self.series.len(), self.range);
        let (mut points, mut text_bytes, mut extent) = (std::mem::take(&mut self.points), Vec::new(), None::<Interval>);
        let mut reservation = self.context.reservation();
        let fits = reservation.try_grow(count * FragmentsBuilder::SERIES_BYTES);
        let mut builder = fits.then(|| FragmentsBuilder::new(&self.blocks, &self.series, range, &self.demand));
        let measure_block = |block: BlockMatch| {
            for &(position, entry) in block.pairs {
                let (position, entry) = (position as usize, entry as usize);
                let timeline = block.directory.timeline_of(entry);
                let inside = timeline.points_in(range);
                points[position] = points[position].saturating_add(inside as u32);
                extent = Some(extent.map_or(timeline.extent, |known| known.hull(timeline.extent)));
                if block.directory.has_text() {
                    text_bytes.resize(count, 0);
                    text_bytes[position] += block.directory.text_bytes(entry, inside);
                }
            }
            match &mut builder {
                Some(builder) if reservation.try_grow(block.pairs.len() * builder.fragment_bytes()) => {
                    builder.add(block)
                }
                _ => builder = None,
            }
        };
        self.visit(snapshot, &self.series, |position| position, range, measure_block)?;
        self.kept = builder.map(|builder| (builder.finish(), reservation));
        if let Some(fragments) = self.reduced_fragments() {
            for (position, points) in points.iter_mut().enumerate().filter(|(_, points)| **points > 0) {
                let rows = fragments.points_in(position, range).min(*points as usize) as u32;
                if let Some(bytes) = text_bytes.get_mut(position) {
                    *bytes = bytes.div_ceil(u64::from(*points)) * u64::from(rows);
                }
                *points = rows;
            }
        }
        self.points = points;
        self.text_bytes = text_bytes;
        self.extent = extent.unwrap_or(range).intersect(range);
        Ok(())
    }

    /// As [`BlockList::visit`], without the fragments beyond the cutoffs. `position_of` leads from a position in
    /// `series` to that in the selection.
    fn visit(
        &self,
        snapshot: &Snapshot,
        series: &[u32],
        position_of: impl Fn(usize) -> usize,
        range: Interval,
        mut visit: impl FnMut(BlockMatch),
    ) -> Result<()> {
        let mut admitted = Vec::new();
        self.blocks.visit(snapshot, series, range, Some(&self.context), |block| {
            if let Some((cutoffs, _)) = &self.cutoffs {
                admitted.clear();
                admitted.extend(block.pairs.iter().copied().filter(|&(position, entry)| {
                    cutoffs.admits(position_of(position as usize), block.directory.timeline_of(entry as usize).extent)
                }));
                visit(BlockMatch { pairs: &admitted, ..block });
            } else {
                visit(block);
            }
            self.context.check()
        })
    }

    /// The fragments, if they are kept and fewer rows are read of them than they have.
    fn reduced_fragments(&self) -> Option<&Fragments> {
        let (fragments, _) = self.kept.as_ref()?;
        (fragments.has_summary_rows() || self.demand.edge().is_some()).then_some(fragments)
    }

    /// Whether headers alone show that a series has points. Then none need be read, and it counts as having none.
    pub(crate) fn is_proven(&self, position: usize) -> bool {
        self.proven.contains(self.series[position])
    }

    /// An estimate of a series' points, which is zero only if it has none.
    pub(crate) fn points(&self, position: usize) -> usize {
        self.points[position] as usize
    }

    /// An estimate of the mean length of a series' strings.
    pub(crate) fn text_bytes_per_point(&self, position: usize) -> usize {
        self.text_bytes.get(position).map_or(0, |bytes| bytes.div_ceil(self.points[position].max(1).into()) as usize)
    }

    /// An estimate of a series' weight, in the units of [`super::header::BlockHeader::weight`].
    pub(crate) fn weight(&self, position: usize) -> u64 {
        u64::from(self.points[position]) + self.text_bytes.get(position).map_or(0, |bytes| bytes / WEIGHT_BYTES)
    }

    /// An interval that holds a series' points.
    pub(crate) fn extent(&self, position: usize) -> Interval {
        let own = self.kept.as_ref().and_then(|(fragments, _)| fragments.extent(position));
        own.map_or(self.extent, |extent| extent.intersect(self.range))
    }

    /// Ascending times that cut a series into pieces that weigh up to about twice `weight`.
    pub(crate) fn cuts(&self, snapshot: &Snapshot, position: usize, weight: u64) -> Result<Vec<i64>> {
        let mut fragments = Vec::new();
        if let Some(reduced) = self.reduced_fragments() {
            let row_weight = 1 + self.text_bytes_per_point(position) as u64 / WEIGHT_BYTES;
            let weigh = |(extent, rows): (Interval, usize)| (extent.intersect(self.range), rows as u64 * row_weight);
            fragments.extend(reduced.sizes(position, self.range).map(weigh));
        } else {
            let weigh = |block: BlockMatch| {
                for &(_, entry) in block.pairs {
                    let timeline = block.directory.timeline_of(entry as usize);
                    let points = timeline.points_in(self.range);
                    let weight = points as u64 + block.directory.text_bytes(entry as usize, points) / WEIGHT_BYTES;
                    fragments.push((timeline.extent.intersect(self.range), weight));
                }
            };
            self.visit(snapshot, &self.series[position..=position], |_| position, self.range, weigh)?;
        }
        Ok(cut_by_weight(&fragments, weight))
    }

    /// The points in `range` of the series at the ascending `positions`. Without `with_values`, their words are zero.
    pub(crate) fn read(
        &self,
        snapshot: &Snapshot,
        positions: &[usize],
        range: Interval,
        with_values: bool,
    ) -> Result<SelectedPoints> {
        let range = range.intersect(self.range);
        let (found, renumbered): (Fragments, Vec<usize>);
        let (fragments, own_positions) = match &self.kept {
            Some((fragments, _)) => (fragments, positions),
            None => {
                let series: Vec<u32> = positions.iter().map(|&position| self.series[position]).collect();
                let mut builder = FragmentsBuilder::new(&self.blocks, &series, range, &self.demand);
                self.visit(snapshot, &series, |at| positions[at], range, |block| builder.add(block))?;
                found = builder.finish();
                renumbered = (0..series.len()).collect();
                (&found, &renumbered[..])
            }
        };
        let points_of = |(&position, &own): (&usize, &usize)| {
            if range == self.range { self.points(position) } else { fragments.points_in(own, range) }
        };
        let expected_points = positions.iter().zip(own_positions).map(points_of).sum();
        self.context.reserve_cells(expected_points, 2)?;
        let options = ReadOptions { range, with_values, expected_points, context: Some(&self.context) };
        let families = own_positions.iter().map(|&position| fragments.family_and_type(position)).collect();
        let points = fragments.read(snapshot, own_positions, options)?;
        let has_weights = self.demand.has_weights() && (self.kept.is_none() || fragments.has_summary_rows());
        let weights = has_weights.then(|| fragments.weights(own_positions, &points));
        Ok(SelectedPoints { points, families, weights })
    }
}

/// Cuts time into pieces of `weight` to twice that, taking each fragment's weight to be spread evenly over its extent.
/// It prefers the start of a fragment, since one that spans a cut is decoded on both sides.
fn cut_by_weight(fragments: &[(Interval, u64)], weight: u64) -> Vec<i64> {
    /// Weights have this many fractional bits, so that rates add up exactly however wide an extent is.
    const FRACTION: u32 = 64;
    let mut rate_changes = Vec::with_capacity(2 * fragments.len());
    for &(extent, weight) in fragments {
        let rate = (i128::from(weight) << FRACTION) / i128::from(extent.stop.abs_diff(extent.start));
        rate_changes.extend([(extent.start, rate), (extent.stop, -rate)]);
    }
    rate_changes.sort_unstable();
    let target = i128::from(weight.clamp(1, 1 << 60)) << FRACTION;
    let (mut cuts, mut now, mut rate, mut filled) = (Vec::new(), i128::from(i64::MIN), 0, 0);
    for (time, change) in rate_changes {
        while filled + rate * (i128::from(time) - now) > 2 * target {
            now += ((target - filled) / rate).max(1);
            cuts.push(now as i64);
            filled = 0;
        }
        filled += rate * (i128::from(time) - now);
        now = time.into();
        rate += change;
        // Rounding leaves a whole fragment just short of its weight.
        if change > 0 && filled >= target - target / 64 {
            cuts.push(time);
            filled = 0;
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cuts(fragments: &[(i64, i64, u64)], weight: u64) -> Vec<i64> {
        let fragments: Vec<_> = fragments.iter().map(|&(start, stop, it)| (Interval { start, stop }, it)).collect();
        cut_by_weight(&fragments, weight)
    }

    #[test]
    fn cuts_fall_between_fragments_where_they_can() {
        assert_eq!(cuts(&[(0, 7, 60), (7, 20, 60), (900, 903, 100), (903, 999, 10)], 100), [900, 903]);
        assert!(cuts(&[(i64::MIN, i64::MAX, 3), (5, 6, 150)], 100).is_empty());
    }

    #[test]
    fn heavy_and_overlapping_fragments_are_cut_inside() {
        assert_eq!(cuts(&[(0, 1024, 512)], 128), [256, 512]);
        assert_eq!(cuts(&[(0, 1024, 128); 4], 128), [256, 512]);
        assert_eq!(cuts(&[(0, 2, 1000)], 10), [1, 2]);
    }
}
