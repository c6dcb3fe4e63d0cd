//! Finds where some series' points lie in some blocks, and merges them. Queries and compaction share it.
//!
//! A fragment is one series' points in one block. Invariant: a series' fragments are listed oldest first, so that where
//! two have a point at the same time, the later one wins.

use std::sync::Arc;

use arrow::array::LargeStringArray;
use arrow::buffer::Buffer;
use arrow::datatypes::ArrowNativeType;
use hashbrown::HashMap;
use roaring::{MultiOps, RoaringBitmap};

use super::block::{BlockData, BlockDirectory, ChunkOffset, Timeline};
use super::cache::DEFAULT_BYTES;
use super::database::ItemKind;
use super::header::BlockHeader;
use super::{Bucket, Region, Snapshot};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Type, offsets_of};
use crate::points::{Points, Repeats};
use crate::time::Interval;

/// Blocks of one bucket, oldest first, and the deletions that may apply to them.
pub(crate) struct BlockList {
    bucket: i64,
    repeats: Repeats,
    headers: Vec<BlockHeader>,
    deletions: Vec<Arc<Region>>,
}

/// The fragments that one block has of the series that are sought.
pub(crate) struct BlockMatch<'a> {
    header: &'a BlockHeader,
    pub directory: &'a BlockDirectory,
    deletions: Vec<Arc<Region>>,
    /// For each fragment, its series' position among those sought and its entry's position in the directory.
    pub pairs: &'a [(u32, u32)],
}

impl BlockList {
    /// Those of `headers` that may have points in `range`.
    pub(crate) fn new(
        snapshot: &Snapshot,
        bucket: &Bucket,
        headers: &[BlockHeader],
        range: Interval,
    ) -> Result<BlockList> {
        let deletions: Vec<_> = snapshot.regions(bucket, ItemKind::Deletion, 0)?.into_iter().map(Arc::new).collect();
        let is_live = |header: &&BlockHeader| {
            !range.intersect(header.extent()).is_empty() && !deletions.iter().any(|it| header.is_covered_by(it))
        };
        let headers: Vec<BlockHeader> = headers.iter().filter(is_live).cloned().collect();
        // Fresh runs are in order of time, not series, so a pass over the series keeps returning to all of them.
        let fresh_weight: u64 = headers.iter().filter(|it| !it.compressed).map(|it| it.weight).sum();
        snapshot.cache().grow_to(DEFAULT_BYTES + 32 * fresh_weight as usize);
        Ok(BlockList { bucket: bucket.id, repeats: bucket.repeats(), headers, deletions })
    }

    /// All the series that the blocks may hold.
    pub(crate) fn series(&self) -> RoaringBitmap {
        self.headers.iter().map(|header| &*header.series).union()
    }

    /// Shows `visit` each block that has points of the ascending `series` in `range`. It holds one directory at a time.
    pub(crate) fn visit(
        &self,
        snapshot: &Snapshot,
        series: &[u32],
        range: Interval,
        mut visit: impl FnMut(BlockMatch) -> Result<()>,
    ) -> Result<()> {
        let mut pairs = Vec::new();
        for header in self.headers.iter().filter(|header| !range.intersect(header.extent()).is_empty()) {
            let wanted = header.positions_in(series);
            if wanted.is_empty() {
                continue;
            }
            let directory = snapshot.directory(self.bucket, header)?;
            let deletions: Vec<_> = self.deletions.iter().filter(|it| header.is_hit_by(it)).cloned().collect();
            let (entries, mut position, mut entry) = (&directory.entries, wanted.start, 0);
            pairs.clear();
            while position < wanted.end && entry < entries.len() {
                let (sought, held) = (series[position], &entries[entry]);
                if held.series < sought {
                    entry += skip(&entries[entry..], |it| it.series < sought);
                } else if sought < held.series {
                    position += skip(&series[position..], |&it| it < held.series);
                } else {
                    let extent = directory.timelines[held.timeline as usize].extent.intersect(range);
                    let hides = |it: &Arc<Region>| it.range.intersect(extent) == extent && it.series.contains(sought);
                    if !extent.is_empty() && !deletions.iter().any(hides) {
                        pairs.push((position as u32, entry as u32));
                    }
                    position += 1;
                    entry += 1;
                }
            }
            if !pairs.is_empty() {
                visit(BlockMatch { header, directory: &directory, deletions, pairs: &pairs })?;
            }
        }
        Ok(())
    }
}

/// How many leading items are `before`, which the first is. It is quick when they are few.
fn skip<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while items.get(reach).is_some_and(&before) {
        reach *= 2;
    }
    items[..reach.min(items.len())].partition_point(before)
}

#[derive(Clone, Copy, Default)]
struct SeriesFragment {
    /// A position in [`Fragments::timelines`], which also tells the block.
    timeline: u32,
    values: ChunkOffset,
}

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
}

/// Gathers fragments block by block.
pub(crate) struct FragmentsBuilder {
    bucket: i64,
    built: Fragments,
    /// Each with its series' position.
    found: Vec<(u32, SeriesFragment)>,
}

impl FragmentsBuilder {
    /// The most memory that a series takes, and a fragment.
    pub(crate) const SERIES_BYTES: usize = 32;
    pub(crate) const FRAGMENT_BYTES: usize = 80;

    pub(crate) fn new(blocks: &BlockList, series: &[u32]) -> FragmentsBuilder {
        let built = Fragments {
            series: series.iter().map(|&series| (series, 0)).collect(),
            blocks: Vec::new(),
            timelines: Vec::new(),
            fragments: Vec::new(),
            offsets: Vec::new(),
            repeats: blocks.repeats,
        };
        FragmentsBuilder { bucket: blocks.bucket, built, found: Vec::new() }
    }

    pub(crate) fn add(&mut self, BlockMatch { header, directory, deletions, pairs }: BlockMatch) {
        let Fragments { series, blocks, timelines, .. } = &mut self.built;
        // The timeline that was copied last, which neighbours mostly share.
        let mut copied = None;
        for &(position, entry) in pairs {
            let entry = &directory.entries[entry as usize];
            if copied != Some(entry.timeline) {
                copied = Some(entry.timeline);
                timelines.push((blocks.len() as u32, directory.timelines[entry.timeline as usize]));
            }
            series[position as usize].1 = entry.family;
            self.found.push((position, SeriesFragment { timeline: timelines.len() as u32 - 1, values: entry.values }));
        }
        blocks.push((BlockData::new(self.bucket, header, directory), deletions));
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
        Fragments { fragments, offsets, ..self.built }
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
        let mut builder = FragmentsBuilder::new(blocks, series);
        blocks.visit(snapshot, series, range, |block| {
            builder.add(block);
            Ok(())
        })?;
        Ok(builder.finish())
    }

    /// The block, timeline and values of each of a series' fragments.
    fn of(&self, position: usize) -> impl Iterator<Item = (u32, &Timeline, ChunkOffset)> {
        self.fragments[self.offsets[position]..self.offsets[position + 1]].iter().map(|fragment| {
            let (block, timeline) = &self.timelines[fragment.timeline as usize];
            (*block, timeline, fragment.values)
        })
    }

    /// A series' family and type, unless it has no fragments.
    pub(crate) fn family_and_type(&self, position: usize) -> Option<(u32, Type)> {
        let (block, _, values) = self.of(position).next()?;
        Some((self.series[position].1, self.blocks[block as usize].0.chunk_type(values.chunk)))
    }

    /// An interval that holds a series' points, unless it has no fragments.
    pub(crate) fn extent(&self, position: usize) -> Option<Interval> {
        self.of(position).map(|(_, timeline, _)| timeline.extent).reduce(Interval::hull)
    }

    /// An estimate of a series' points in `range`.
    pub(crate) fn points_in(&self, position: usize, range: Interval) -> usize {
        self.of(position).map(|(_, timeline, _)| timeline.points_in(range)).sum()
    }

    /// As [`Fragments::read`], for a few points without their values.
    pub(crate) fn read_times(&self, snapshot: &Snapshot, positions: &[usize], range: Interval) -> Result<Points> {
        self.read(snapshot, positions, ReadOptions { range, with_values: false, expected_points: 0, context: None })
    }

    /// The points of the series at `positions` that are neither overwritten nor deleted.
    pub(crate) fn read(&self, snapshot: &Snapshot, positions: &[usize], options: ReadOptions) -> Result<Points> {
        let ReadOptions { range, with_values, expected_points, context } = options;
        let (times, words) = (Vec::with_capacity(expected_points), Vec::with_capacity(expected_points));
        let mut points = Points { times, words, ..Points::default() };
        let mut chunks = ChunkReader::new(self, snapshot, context.map_or(0, Context::batch_bytes));
        for &position in positions {
            let (series, start, mut is_ordered) = (self.series[position].0, points.times.len(), true);
            for (number, timeline, values) in self.of(position) {
                if timeline.extent.intersect(range).is_empty() {
                    continue;
                }
                let (block, deletions) = &self.blocks[number as usize];
                let (before, mut rows) = (points.times.len(), 0..timeline.length as usize);
                if timeline.length == 1 {
                    points.times.push(timeline.extent.start);
                } else {
                    let times = chunks.words(TIMES, number, timeline.times, timeline.length)?;
                    if timeline.extent.intersect(range) != timeline.extent {
                        rows = range.locate(times);
                    }
                    points.times.extend_from_slice(&times[rows.clone()]);
                }
                if !with_values || rows.is_empty() {
                    points.words.resize(points.times.len(), 0);
                } else {
                    match &chunks.words(VALUES, number, values, timeline.length)?[rows] {
                        // Fresh writes hold many fragments of one point, for which a call to copy costs most.
                        [only] => points.words.push(*only),
                        words => points.words.extend_from_slice(words),
                    }
                }
                for deletion in deletions.iter().filter(|deletion| deletion.series.contains(series)) {
                    let gone = deletion.range.locate(&points.times[before..]);
                    points.times.drain(before + gone.start..before + gone.end);
                    points.words.drain(before + gone.start..before + gone.end);
                }
                if with_values && block.chunk_type(values.chunk) == Type::Str {
                    let strings = chunks.strings(number, context)?;
                    for same in points.words[before..].chunk_by_mut(|a, b| a == b) {
                        same.fill(points.strings.intern(strings.value(same[0] as usize)).into());
                    }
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

/// The chunks that one read has used lately, which spares it the shared cache's lock.
struct ChunkReader<'a> {
    fragments: &'a Fragments,
    snapshot: &'a Snapshot,
    held: Vec<Buffer>,
    /// The position in `held` by block and chunk.
    positions: HashMap<(u32, u32), u32>,
    /// For each block, the chunk of times and of values that was used last, and its position.
    latest: Vec<[(u32, u32); 2]>,
    /// The block whose strings were used last, and those.
    strings: Option<(u32, Arc<LargeStringArray>)>,
    bytes: usize,
    most_bytes: usize,
}

const TIMES: usize = 0;
const VALUES: usize = 1;
const UNUSED: (u32, u32) = (u32::MAX, 0);

impl<'a> ChunkReader<'a> {
    fn new(fragments: &'a Fragments, snapshot: &'a Snapshot, most_bytes: usize) -> ChunkReader<'a> {
        let latest = vec![[UNUSED; 2]; fragments.blocks.len()];
        // Each block has a chunk in use, so with many blocks more are worth holding.
        let most_bytes = most_bytes.min((8 << 20) + (32 << 10) * latest.len());
        ChunkReader {
            fragments,
            snapshot,
            held: Vec::new(),
            positions: HashMap::new(),
            latest,
            strings: None,
            bytes: 0,
            most_bytes,
        }
    }

    #[inline(always)]
    fn words<T: ArrowNativeType>(&mut self, role: usize, block: u32, start: ChunkOffset, length: u32) -> Result<&[T]> {
        if self.latest[block as usize][role].0 != start.chunk {
            self.latest[block as usize][role] = (start.chunk, self.hold(block, start.chunk)?);
        }
        let chunk = &self.held[self.latest[block as usize][role].1 as usize];
        Ok(&chunk.typed_data()[start.offset as usize..][..length as usize])
    }

    /// Equal strings are held once, so no estimate tells ahead what a read takes. It is checked at each block instead.
    fn strings(&mut self, block: u32, context: Option<&Context>) -> Result<&LargeStringArray> {
        let current = match self.strings.take().filter(|(known, _)| *known == block) {
            Some(current) => current,
            None => {
                context.map_or(Ok(()), Context::check)?;
                (block, self.fragments.blocks[block as usize].0.strings(self.snapshot)?)
            }
        };
        Ok(&self.strings.insert(current).1)
    }

    fn hold(&mut self, block: u32, chunk: u32) -> Result<u32> {
        if let Some(&position) = self.positions.get(&(block, chunk)) {
            return Ok(position);
        }
        if self.bytes > self.most_bytes {
            self.held.clear();
            self.positions.clear();
            self.latest.fill([UNUSED; 2]);
            self.bytes = 0;
        }
        let words = self.fragments.blocks[block as usize].0.chunk(self.snapshot, chunk)?;
        self.bytes += words.len();
        self.positions.insert((block, chunk), self.held.len() as u32);
        self.held.push(Buffer::clone(&words));
        Ok(self.held.len() as u32 - 1)
    }
}
