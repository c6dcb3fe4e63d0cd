//! Finds where some series' points lie in some blocks, and merges them. Queries and compaction share it.
//!
//! A fragment is one series' points in one block, or in one unit of the calendar there.
//! Invariant: a series' fragments are listed oldest first, so that where
//! two have a point at the same time, the later one wins.

mod chunk_reader;

use std::num::NonZeroU32;
use std::sync::Arc;

use super::block::{BlockData, ChunkOffset, Timeline};
use super::block_list::{BlockList, BlockMatch};
use super::shortcut::{Shortcuts, overlapping};
use super::summary::SummaryRow;
use super::{Region, Snapshot};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Type, offsets_of};
use crate::points::{Points, Repeats};
use crate::provider::{Demand, Edge};
use crate::time::Interval;
use chunk_reader::ChunkReader;

#[derive(Clone, Copy, Default)]
struct SeriesFragment {
    /// A position in [`Fragments::timelines`], which also tells the block.
    timeline: u32,
    values: ChunkOffset,
    /// One more than the position in [`Fragments::summary_rows`] of the row that is read in its place.
    summary_row: Option<NonZeroU32>,
}

/// About how many rows could be read in the time that it takes to reach those at one end of a fragment.
const SEEK_ROWS: usize = 128;

/// The fragments of some series, which methods know by their position. It keeps no directory alive.
pub(crate) struct Fragments {
    /// Each series' number and family.
    series: Vec<(u32, u32)>,
    /// Each with the deletions that apply to it.
    blocks: Vec<(BlockData, Vec<Arc<Region>>)>,
    /// Each with its block's position.
    timelines: Vec<(u32, Timeline)>,
    /// Series by series.
    fragments: Vec<SeriesFragment>,
    offsets: Vec<usize>,
    repeats: Repeats,
    summary_rows: Vec<SummaryRow>,
    /// The rows that are read of each fragment, if not all.
    edge: Option<Edge>,
    /// If the edge skips nulls: for each series, whether it may have any. Then its fragments are read whole.
    has_nulls: Vec<bool>,
}

/// Gathers fragments block by block.
pub(crate) struct FragmentsBuilder {
    bucket: i64,
    built: Fragments,
    shortcuts: Option<Shortcuts>,
    /// Each with its series' position.
    found: Vec<(u32, SeriesFragment)>,
}

impl FragmentsBuilder {
    /// The most memory that a series takes.
    pub(crate) const SERIES_BYTES: usize = 32;

    /// A builder of the fragments that give what is demanded of `series` in `range`.
    pub(crate) fn new(blocks: &BlockList, series: &[u32], range: Interval, demand: &Demand) -> FragmentsBuilder {
        let edge = demand.edge();
        let built = Fragments {
            series: series.iter().map(|&series| (series, 0)).collect(),
            blocks: Vec::new(),
            timelines: Vec::new(),
            fragments: Vec::new(),
            offsets: Vec::new(),
            repeats: blocks.repeats,
            summary_rows: Vec::new(),
            edge,
            has_nulls: vec![false; if edge.is_some_and(|it| it.skips_nulls) { series.len() } else { 0 }],
        };
        FragmentsBuilder { bucket: blocks.bucket, built, shortcuts: Shortcuts::new(demand, range), found: Vec::new() }
    }

    /// The most memory that a fragment takes.
    pub(crate) fn fragment_bytes(&self) -> usize {
        80 + if self.shortcuts.is_some() { size_of::<SummaryRow>() } else { 0 }
    }

    pub(crate) fn add(&mut self, block: BlockMatch) {
        let Fragments { series, blocks, timelines, summary_rows, has_nulls, .. } = &mut self.built;
        let directory = block.directory;
        // The timelines that were copied lately, which neighbouring series mostly share, each with its copy's position.
        let mut copied = [(u32::MAX, 0); 32];
        for &(position, entry) in block.pairs {
            let row = self.shortcuts.as_mut().and_then(|shortcuts| shortcuts.row_for(&block, entry as usize));
            let summary_row = row.and_then(|row| {
                summary_rows.push(row);
                NonZeroU32::new(summary_rows.len() as u32)
            });
            if let Some(has_nulls) = has_nulls.get_mut(position as usize) {
                *has_nulls |= directory.may_have_nulls(entry as usize);
            }
            let entry = &directory.entries[entry as usize];
            let copy = &mut copied[entry.timeline as usize % 32];
            if copy.0 != entry.timeline {
                *copy = (entry.timeline, timelines.len() as u32);
                timelines.push((blocks.len() as u32, directory.timelines[entry.timeline as usize]));
            }
            series[position as usize].1 = entry.family;
            self.found.push((position, SeriesFragment { timeline: copy.1, values: entry.values, summary_row }));
        }
        blocks.push((BlockData::new(self.bucket, block.header, directory), block.deletions));
    }

    pub(crate) fn finish(self) -> Fragments {
        let mut counts = vec![0; self.built.series.len()];
        self.found.iter().for_each(|&(position, _)| counts[position as usize] += 1);
        let offsets = offsets_of(counts);
        let (mut next, mut fragments) = (offsets.clone(), vec![SeriesFragment::default(); self.found.len()]);
        for (position, fragment) in self.found {
            fragments[next[position as usize]] = fragment;
            next[position as usize] += 1;
        }
        let mut built = Fragments { fragments, offsets, ..self.built };
        if built.has_summary_rows() {
            built.drop_overlapping_summaries();
        }
        built
    }
}

/// How to read some series' points.
#[derive(Clone, Copy)]
pub(crate) struct ReadOptions<'a> {
    pub range: Interval,
    /// Otherwise the points' words are zero.
    pub with_values: bool,
    /// About how many points there are.
    pub expected_points: usize,
    /// The limits to keep to. A read without any holds only the chunk in use.
    pub context: Option<&'a Context>,
}

impl Fragments {
    /// The fragments of the ascending `series` that reach into `range`.
    pub(crate) fn find(snapshot: &Snapshot, blocks: &BlockList, series: &[u32], range: Interval) -> Result<Fragments> {
        let mut builder = FragmentsBuilder::new(blocks, series, range, &Demand::All);
        blocks.visit(snapshot, series, range, None, |block| {
            builder.add(block);
            Ok(())
        })?;
        Ok(builder.finish())
    }

    /// Fragments that overlap must be merged point by point, since one may overwrite the other.
    fn drop_overlapping_summaries(&mut self) {
        let mut extents = Vec::new();
        for position in 0..self.series.len() {
            extents.clear();
            extents.extend(self.of(position).map(|(_, timeline, _)| timeline.extent));
            for fragment in overlapping(&extents) {
                self.fragments[self.offsets[position] + fragment].summary_row = None;
            }
        }
    }

    /// Whether one row may be read in the place of some fragment.
    pub(crate) fn has_summary_rows(&self) -> bool {
        !self.summary_rows.is_empty()
    }

    #[inline]
    fn summary_row(&self, fragment: &SeriesFragment) -> Option<&SummaryRow> {
        fragment.summary_row.map(|number| &self.summary_rows[number.get() as usize - 1])
    }

    /// The rows that are read of each of a series' fragments, if not all.
    fn edge_of(&self, position: usize) -> Option<Edge> {
        self.edge.filter(|_| self.has_nulls.get(position) != Some(&true))
    }

    /// The block and timeline of each of a series' fragments.
    fn of(&self, position: usize) -> impl Iterator<Item = (u32, &Timeline, &SeriesFragment)> {
        self.fragments[self.offsets[position]..self.offsets[position + 1]].iter().map(|fragment| {
            let (block, timeline) = &self.timelines[fragment.timeline as usize];
            (*block, timeline, fragment)
        })
    }

    /// A series' family and type, unless it has no fragments.
    pub(crate) fn family_and_type(&self, position: usize) -> Option<(u32, Type)> {
        let (block, _, fragment) = self.of(position).next()?;
        Some((self.series[position].1, self.blocks[block as usize].0.chunk_type(fragment.values.chunk)))
    }

    /// An interval that holds a series' points, unless it has no fragments.
    pub(crate) fn extent(&self, position: usize) -> Option<Interval> {
        self.of(position).map(|(_, timeline, _)| timeline.extent).reduce(Interval::hull)
    }

    /// For each of a series' fragments: its extent, and an estimate of the rows that are read of it in `range`.
    pub(crate) fn sizes(&self, position: usize, range: Interval) -> impl Iterator<Item = (Interval, usize)> {
        let most = self.edge_of(position).map_or(usize::MAX, |edge| edge.rows.saturating_add(SEEK_ROWS));
        self.of(position).map(move |(_, timeline, fragment)| match self.summary_row(fragment) {
            Some(row) => (timeline.extent, usize::from(range.contains(row.sample.time))),
            None => (timeline.extent, timeline.points_in(range).min(most)),
        })
    }

    /// An estimate of the rows that are read of a series in `range`.
    pub(crate) fn points_in(&self, position: usize, range: Interval) -> usize {
        self.sizes(position, range).map(|(_, rows)| rows).sum()
    }

    /// How many points each row stands for, of those that were read of the series at `positions`.
    pub(crate) fn weights(&self, positions: &[usize], points: &Points) -> Vec<i64> {
        let mut weights = vec![1; points.times.len()];
        for (at, &position) in positions.iter().enumerate() {
            let rows = points.rows(at);
            let (times, mut next) = (&points.times[rows.clone()], 0);
            for summary in self.of(position).filter_map(|(_, _, fragment)| self.summary_row(fragment)) {
                // No other row has its time, since its fragment overlaps none.
                let time = &summary.sample.time;
                if let Ok(row) = if times.get(next) == Some(time) { Ok(next) } else { times.binary_search(time) } {
                    weights[rows.start + row] = summary.weight.into();
                    next = row + 1;
                }
            }
        }
        weights
    }

    /// As [`Fragments::read`], for a few points without their values.
    pub(crate) fn read_times(&self, snapshot: &Snapshot, positions: &[usize], range: Interval) -> Result<Points> {
        self.read(snapshot, positions, ReadOptions { range, with_values: false, expected_points: 0, context: None })
    }

    /// The points of the series at `positions` that are neither overwritten nor deleted.
    pub(crate) fn read(&self, snapshot: &Snapshot, positions: &[usize], options: ReadOptions) -> Result<Points> {
        let ReadOptions { range, expected_points, context, .. } = options;
        let (times, words) = (Vec::with_capacity(expected_points), Vec::with_capacity(expected_points));
        let mut points = Points { times, words, ..Points::default() };
        let mut chunks = ChunkReader::new(self, snapshot, context.map_or(0, Context::batch_bytes));
        for &position in positions {
            let (series, start, mut is_ordered) = (self.series[position].0, points.times.len(), true);
            for (block, timeline, fragment) in self.of(position) {
                if timeline.extent.intersect(range).is_empty() {
                    continue;
                }
                let before = points.times.len();
                match self.summary_row(fragment) {
                    None => chunks.append(position, (block, timeline, fragment.values), options, &mut points)?,
                    Some(SummaryRow { sample, .. }) if range.contains(sample.time) => {
                        // Strings are only ever counted, so any will do.
                        let is_text = self.blocks[block as usize].0.chunk_type(fragment.values.chunk) == Type::Str;
                        points.times.push(sample.time);
                        points.words.push(if is_text { points.strings.intern("").into() } else { sample.word });
                    }
                    Some(_) => {}
                }
                is_ordered &=
                    before == start || points.times.get(before).is_none_or(|&it| points.times[before - 1] < it);
            }
            if is_ordered {
                points.series.push((series, points.times.len()))
            } else {
                points.close(series, self.repeats)
            }
        }
        Ok(points)
    }
}
