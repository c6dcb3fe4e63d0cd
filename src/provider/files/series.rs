//! The series of one scan of files, whose points have been sorted into runs.

use arrow::buffer::BooleanBuffer;
use parking_lot::Mutex;

use super::Dataset;
use super::keys::{KeyNumbering, KeyShape};
use super::runs::{TypedRuns, UnsortedPoints};
use crate::codec::read::gather::{PointFilter, PointRequest};
use crate::codec::read::{Input, points};
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::{Result, invalid};
use crate::frame::{Cell, Column, Frame, NO_ROW, Spill, TIME, Type, VALUE};
use crate::provider::repeats::RepeatWarning;
use crate::provider::series_list::{FRAME_SERIES, SeriesBatch, SeriesList};
use crate::provider::sorter::{SeriesSegments, SortedRun, always_rises};
use crate::provider::{SeriesSet, cuts_between};
use crate::time::Interval;

/// Series in the order in which the files first give them, as far as their keys have the same columns.
pub(crate) struct SortedSeries {
    /// A series' id is its slot in the runs, and a frame shares the type of its values.
    list: SeriesList<Type>,
    runs: Vec<TypedRuns>,
    /// Set if reading is to warn of rows that share a series and a time.
    pub repeat_warning: Option<RepeatWarning>,
    context: Context,
}

impl SortedSeries {
    /// Reads the points of `inputs` that pass `filter`.
    pub(crate) fn scan(
        dataset: &Dataset,
        inputs: &[Input],
        filter: PointFilter,
        context: &Context,
    ) -> Result<SortedSeries> {
        SortedSeries::gather(filter, context, |request| {
            let of_point_files = points::gather(inputs, &dataset.options, request)?;
            let tables = dataset.gather_tables(inputs, request)?;
            Ok(UnsortedPoints::new(of_point_files, tables.points))
        })
    }

    /// Sorts the points that `read` gathers.
    pub(super) fn gather(
        filter: PointFilter,
        context: &Context,
        read: impl FnOnce(PointRequest) -> Result<UnsortedPoints>,
    ) -> Result<SortedSeries> {
        let (numbering, spill) = (Mutex::<KeyNumbering>::default(), &Spill::new(context));
        let number = &|keys: &Frame| numbering.lock().number(keys);
        let points = read(PointRequest { filter, number, spill, context })?;
        let numbering = numbering.into_inner();
        let (count, shapes) = (numbering.count(), numbering.into_shapes());
        let ranks = points.order_of_appearance(count, context)?;
        let runs = points.sort(ranks.iter().filter(|&&rank| rank != NO_ROW).count(), spill, context)?;
        let mut series = SortedSeries { list: SeriesList::new(), runs, repeat_warning: None, context: context.clone() };
        shapes.into_iter().try_for_each(|shape| series.list_shape(&shape, &ranks, filter))?;
        Ok(series)
    }

    fn list_shape(&mut self, shape: &KeyShape, ranks: &[u32], filter: PointFilter) -> Result<()> {
        let slot = |key: u32| shape.numbers[key as usize];
        let types = |key: u32| self.runs.iter().filter(move |runs| runs.rows(slot(key)) > 0).map(|runs| runs.ty);
        let mut keys: Vec<u32> = (0..shape.numbers.len() as u32).filter(|&key| types(key).next().is_some()).collect();
        keys.sort_unstable_by_key(|&key| (types(key).next(), ranks[slot(key) as usize]));
        let alike = keys.chunk_by(|&a, &b| types(a).next() == types(b).next());
        for keys in alike.flat_map(|keys| keys.chunks(FRAME_SERIES)) {
            self.context.check()?;
            let columns = shape.columns.iter().enumerate().map(|(tag, (name, dictionary))| {
                (name.clone(), dictionary, keys.iter().map(|&key| shape.codes.code(key, tag)).collect())
            });
            let (frame, ty) = (self.list.key_frame(columns, keys.len()), types(keys[0]).next().unwrap_or(Type::Float));
            let clash = |(table, &key): (usize, &u32)| Some((table, types(key).find(|&other| other != ty)?));
            if let Some((table, other)) = keys.iter().enumerate().find_map(clash) {
                let error = invalid!("the series {} holds both {ty} and {other} values", frame.describe_key(table));
                return Err(error.help("mount the files that differ as buckets of their own"));
            }
            // Now that they are known to have points, an error of the predicate counts.
            let accepted =
                filter.select.map_or_else(|| Ok(BooleanBuffer::new_set(keys.len())), |select| select(&frame))?;
            let tables: Vec<u32> = accepted.set_indices_u32().collect();
            let slots: Vec<u32> = tables.iter().map(|&table| slot(keys[table as usize])).collect();
            self.list.push(frame.take_tables(&tables), ty, &slots);
        }
        Ok(())
    }

    /// Those of the runs that have rows of a series, with its slot.
    fn runs_of(&self, series: u32) -> impl Iterator<Item = (&TypedRuns, u32)> {
        let (slot, _) = self.list.get(series);
        self.runs.iter().filter(move |runs| runs.rows(slot) > 0).map(move |runs| (runs, slot))
    }

    fn frame(&self, SeriesBatch { keys, shared: ty, ids }: SeriesBatch<Type>, range: Interval) -> Result<Frame> {
        let mut wanted: Vec<(u32, u32)> = ids.into_iter().zip(0..).collect();
        wanted.sort_unstable();
        let (slots, series): (Vec<u32>, Vec<u32>) = wanted.into_iter().unzip();
        let own = self.runs.iter().filter(|runs| runs.ty == ty);
        let blocks: Vec<(&SortedRun, bool)> =
            own.flat_map(|runs| runs.runs.iter().map(|run| (run, runs.last_wins))).collect();
        let mut found = Vec::new();
        for ((run, _), block) in blocks.iter().zip(0..) {
            run.find((&slots, &series), range, block, &mut found)?;
        }
        let (segments, run) = (SeriesSegments::new(found, slots.len()), |block: u32| blocks[block as usize].0);
        self.context.reserve_cells(segments.rows(), 2)?;
        let times = segments.times(|block, spans, out| run(block).append(0, spans, out))?;
        let values = segments.values(ty, |block, spans, out| run(block).append(1, spans, out))?;
        let points = [Column::row(TIME, times), Column::row(VALUE, values)];
        let frame = Frame::new(points.into_iter().chain(keys.columns().iter().cloned()).collect(), segments.offsets());
        let (times, _) = frame.times(TIME)?;
        if frame.ranges().all(|rows| always_rises(&times[rows])) {
            let is_inside = segments.blocks().all(|block| run(block).extent.intersect(range) == run(block).extent);
            return if is_inside { Ok(frame) } else { frame.during(range) };
        }
        let replaceable = segments.values(Type::Bool, |block, spans, out| {
            out.repeat(Cell::Bool(blocks[block as usize].1), spans.iter().map(|rows| rows.len()).sum());
            Ok(())
        })?;
        let frame =
            in_time_order(&frame, &times, |row| replaceable.cell(row as usize) == Cell::Bool(true)).during(range)?;
        self.repeat_warning.iter().for_each(|warning| warning.check(&frame, &self.context));
        Ok(frame)
    }

    /// Hands over every series in order, about [`Context::chunk_bytes`] at a time. A long one comes in pieces of time.
    pub(crate) fn each_piece(&self, take: &mut dyn FnMut(Vec<Frame>) -> Result<()>) -> Result<()> {
        /// About what a series' key takes once it is written out.
        const KEY_BYTES: usize = 64;
        let (mut pieces, most) = (Vec::new(), self.context.chunk_bytes());
        let (mut first, mut bytes) = (0, 0);
        for series in 0..self.list.count() {
            let own = KEY_BYTES + self.size(series).0 * self.row_bytes(series);
            if bytes + own > most && first < series {
                pieces.push((first..series, Interval::ALL));
                (first, bytes) = (series, 0);
            }
            bytes += own;
            if own > most {
                let mut start = Interval::ALL.start;
                for stop in
                    self.cuts(series, most.div_ceil(self.row_bytes(series))).into_iter().chain([Interval::ALL.stop])
                {
                    pieces.push((series..series + 1, Interval { start, stop }));
                    start = stop;
                }
                (first, bytes) = (series + 1, 0);
            }
        }
        pieces.extend((first < self.list.count()).then(|| (first..self.list.count(), Interval::ALL)));
        for some in pieces.chunks(self.context.threads()) {
            let read =
                |(series, range): (std::ops::Range<u32>, Interval)| self.read(&series.collect::<Vec<_>>(), range);
            self.context.parallel(some.to_vec(), read)?.into_iter().try_for_each(&mut *take)?;
        }
        Ok(())
    }
}

/// Each table's rows by their `times`. Of the replaceable rows at one time, which come first, only the last stays.
fn in_time_order(frame: &Frame, times: &[i64], is_replaceable: impl Fn(u32) -> bool) -> Frame {
    let mut sorted = Vec::new();
    frame.pick_rows(|rows, out| {
        sorted.clear();
        sorted.extend(rows.map(|row| row as u32));
        sorted.sort_by_key(|&row| times[row as usize]);
        let replaces = |&row: &u32, &next: &u32| times[row as usize] == times[next as usize] && is_replaceable(next);
        out.extend(sorted.chunk_by(replaces).map(|same| same[same.len() - 1]));
    })
}

impl SeriesSet for SortedSeries {
    fn keys(&self) -> &[Frame] {
        self.list.keys()
    }

    fn size(&self, series: u32) -> (usize, Interval) {
        let sizes = self.runs_of(series).map(|(runs, slot)| (runs.rows(slot), runs.extent));
        sizes.reduce(|a, b| (a.0 + b.0, a.1.hull(b.1))).unwrap_or((0, Interval::ALL))
    }

    fn row_bytes(&self, series: u32) -> usize {
        self.runs_of(series).map(|(runs, slot)| runs.row_bytes(slot)).max().unwrap_or(POINT_BYTES)
    }

    fn cuts(&self, series: u32, piece_rows: usize) -> Vec<i64> {
        let mut extents = Vec::new();
        for (runs, slot) in self.runs_of(series) {
            // A failure will come again when the series is read.
            _ = runs.runs.iter().try_for_each(|run| run.extents(slot, &mut extents));
        }
        cuts_between(extents, piece_rows)
    }

    fn read(&self, series: &[u32], range: Interval) -> Result<Vec<Frame>> {
        self.list.batches(series).map(|batch| self.frame(batch, range)).collect()
    }
}
