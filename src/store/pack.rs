//! Lays series out in blocks and chunks.
//!
//! A point weighs 1, and a string 1 more for every 8 bytes. Invariant: blocks are cut by weight, so none is large in
//! memory, whatever it holds.

use std::sync::Arc;

use hashbrown::HashMap;

use super::block::{PackedBlock, StoredDirectory};
use super::calendar::{SUMMARY_POINTS, cut_by_calendar};
use super::chunk::{ChunkCompression, ChunkEncoding};
use super::encoding::{StoredList, bitmap_of, compress, compress_quickly};
use super::header::{BLOCK_FORMAT, BlockHeader};
use super::packed::{pack_differences, pack_numbers};
use super::summary::{StoredSummaries, Summary};
use crate::diagnostic::Result;
use crate::frame::{Interner, Type};
use crate::points::has_null_word;

/// The bytes that weigh 1.
pub(crate) const WEIGHT_BYTES: u64 = 8;
/// The most that a block weighs, give or take a string.
pub(crate) const BLOCK_WEIGHT: u64 = 3 << 16;
/// The most series in a block, so that finding one of them reads a small directory.
pub(crate) const BLOCK_SERIES: usize = 1 << 13;
/// What a series' entry in the directory adds to a finished block's weight.
pub(crate) const SERIES_WEIGHT: u64 = 2;
/// Series share a chunk until it has this many words, since shorter ones compress badly.
const CHUNK_WORDS: usize = 1024;
/// The fragments of one series share a chunk until it has this many, since each chunk repeats pco's tables.
const LONG_CHUNK_WORDS: usize = 32 << 10;
/// Where a block has fewer points than this for each summary, they are kept only if they are small.
const AMPLE_POINTS: usize = 2048;
/// Small summaries take at most one byte for this many of their block's data.
const DATA_PER_SUMMARY_BYTE: usize = 28;
/// In a fresh block, fewer words than this are written sooner than pco starts.
const QUICK_WORDS: usize = 256;

/// Points of one series, in time order.
#[derive(Clone, Copy)]
pub(crate) struct SeriesSlice<'a> {
    pub series: u32,
    pub family: u32,
    pub ty: Type,
    pub times: &'a [i64],
    pub words: &'a [u64],
}

/// The points that one block will hold.
pub(crate) struct BlockPlan<'a> {
    members: Vec<SeriesSlice<'a>>,
    weight: u64,
}

impl BlockPlan<'_> {
    pub(crate) fn pack(&self, strings: &Interner, compressed: bool) -> Result<PackedBlock> {
        pack_block(&self.members, strings, self.weight, compressed)
    }
}

/// Makes blocks of slices of ascending series. `strings` is what the words of strings refer to.
pub(crate) fn pack<'a>(
    slices: impl IntoIterator<Item = SeriesSlice<'a>>,
    strings: &Interner,
    compressed: bool,
) -> Result<Vec<PackedBlock>> {
    plan_blocks(slices, strings).iter().map(|plan| plan.pack(strings, compressed)).collect()
}

/// The first step of [`pack`], after which each block can be packed on its own.
pub(crate) fn plan_blocks<'a>(
    slices: impl IntoIterator<Item = SeriesSlice<'a>>,
    strings: &Interner,
) -> Vec<BlockPlan<'a>> {
    let slices = slices.into_iter();
    let (mut plans, mut members, mut weight) =
        (Vec::new(), Vec::with_capacity(slices.size_hint().0.min(BLOCK_SERIES)), 0);
    for mut rest in slices {
        while !rest.times.is_empty() {
            let mut taken = 0;
            if rest.ty == Type::Str {
                while taken < rest.words.len() && weight < BLOCK_WEIGHT {
                    weight += 1 + strings.get(rest.words[taken] as u32).len() as u64 / WEIGHT_BYTES;
                    taken += 1;
                }
            } else {
                taken = rest.times.len().min((BLOCK_WEIGHT - weight) as usize);
                weight += taken as u64;
            }
            members.push(SeriesSlice { times: &rest.times[..taken], words: &rest.words[..taken], ..rest });
            rest.times = &rest.times[taken..];
            rest.words = &rest.words[taken..];
            if weight >= BLOCK_WEIGHT || members.len() == BLOCK_SERIES {
                plans.push(BlockPlan { members: std::mem::take(&mut members), weight: std::mem::take(&mut weight) });
            }
        }
    }
    if !members.is_empty() {
        plans.push(BlockPlan { members, weight });
    }
    plans
}

/// The fragments of a block in the making.
#[derive(Default)]
struct FragmentPlan<'a> {
    fragments: Vec<SeriesSlice<'a>>,
    /// For each: the length at which a chunk is too full to take it.
    chunk_limits: Vec<usize>,
    /// Each with its fragment's position.
    summaries: Vec<(u32, Summary)>,
}

impl<'a> FragmentPlan<'a> {
    /// Cuts the long ones among `members` into fragments, and summarises those.
    fn new(members: &[SeriesSlice<'a>]) -> FragmentPlan<'a> {
        let mut plan = FragmentPlan::default();
        for member in members {
            if member.times.len() < SUMMARY_POINTS {
                plan.fragments.push(*member);
                plan.chunk_limits.push(CHUNK_WORDS);
                continue;
            }
            for rows in cut_by_calendar(member.times) {
                plan.chunk_limits.push(match rows.start {
                    0 => CHUNK_WORDS,
                    start if member.times.len() - start < LONG_CHUNK_WORDS / 2 => usize::MAX,
                    _ => LONG_CHUNK_WORDS,
                });
                let fragment =
                    SeriesSlice { times: &member.times[rows.clone()], words: &member.words[rows], ..*member };
                plan.summaries.extend(Summary::of(&fragment).map(|summary| (plan.fragments.len() as u32, summary)));
                plan.fragments.push(fragment);
            }
        }
        plan
    }

    /// The summaries, if they are worth their room beside so many bytes of chunks.
    fn stored_summaries(&self, data_bytes: usize) -> Result<Option<StoredSummaries>> {
        if self.summaries.is_empty() {
            return Ok(None);
        }
        let stored = StoredSummaries::new(&self.summaries, &self.fragments);
        let points: usize = self.fragments.iter().map(|fragment| fragment.times.len()).sum();
        let are_few = points >= AMPLE_POINTS * self.summaries.len();
        Ok((are_few || compress(&stored)?.len() * DATA_PER_SUMMARY_BYTE <= data_bytes).then_some(stored))
    }
}

/// The chunks of a block in the making.
#[derive(Default)]
struct ChunkBuilder {
    filled: Vec<(ChunkEncoding, Vec<u64>)>,
    /// The chunk that each type and family is filling.
    open: HashMap<(Type, u32), usize>,
    latest: Option<((Type, u32), usize)>,
    compressed: bool,
}

impl ChunkBuilder {
    /// Adds `words` to a chunk that has fewer than `limit`, and gives its number.
    #[inline]
    fn add(&mut self, ty: Type, family: u32, limit: usize, words: impl ExactSizeIterator<Item = u64>) -> i64 {
        // Differences are small only within one series, and not between the bits of floats.
        if words.len() >= QUICK_WORDS && !self.compressed && ty != Type::Float {
            self.filled.push((ChunkEncoding { ty, compression: ChunkCompression::Quick }, words.collect()));
            return self.filled.len() as i64 - 1;
        }
        let known = self.latest.filter(|latest| latest.0 == (ty, family)).map(|latest| latest.1);
        let known = known.or_else(|| self.open.get(&(ty, family)).copied());
        let chunk = known.filter(|&chunk| self.filled[chunk].1.len() < limit).unwrap_or_else(|| {
            self.open.insert((ty, family), self.filled.len());
            self.filled.push((ChunkEncoding { ty, compression: ChunkCompression::usual(self.compressed) }, Vec::new()));
            self.filled.len() - 1
        });
        self.latest = Some(((ty, family), chunk));
        self.filled[chunk].1.extend(words);
        chunk as i64
    }
}

fn pack_block(members: &[SeriesSlice], strings: &Interner, weight: u64, compressed: bool) -> Result<PackedBlock> {
    let (mut chunks, mut own_strings) = (ChunkBuilder { compressed, ..ChunkBuilder::default() }, Interner::default());
    let mut family_words = HashMap::<u32, usize>::new();
    members.iter().filter(|_| compressed).for_each(|it| *family_words.entry(it.family).or_default() += it.words.len());
    let (mut timelines, mut timeline_numbers) = (Vec::<&[i64]>::new(), HashMap::new());
    let (mut timeline_of, mut value_chunks) = (Vec::with_capacity(members.len()), Vec::with_capacity(members.len()));
    let mut time_chunks = Vec::new();
    // A fresh block is soon rewritten, so each of its series is one fragment without a summary.
    let plan = if compressed { FragmentPlan::new(members) } else { FragmentPlan::default() };
    let (fragments, mut with_nulls) = (if compressed { &plan.fragments } else { members }, Vec::new());
    for (entry, &SeriesSlice { family, ty, times, words, .. }) in fragments.iter().enumerate() {
        let limit = plan.chunk_limits.get(entry).copied().unwrap_or(CHUNK_WORDS);
        if ty == Type::Float && has_null_word(words) {
            with_nulls.push(entry as u32);
        }
        let previous = timeline_of.last().copied().filter(|&it: &i64| timelines[it as usize].iter().eq(times));
        timeline_of.push(previous.unwrap_or_else(|| {
            *timeline_numbers.entry(times).or_insert_with(|| {
                time_chunks.push(chunks.add(Type::Time, 0, limit, times.iter().map(|&time| time as u64)));
                timelines.push(times);
                timelines.len() as i64 - 1
            })
        }));
        // Families too small for a chunk of their own go together.
        let company = family_words.get(&family).filter(|&&words| words >= CHUNK_WORDS / 8).map_or(u32::MAX, |_| family);
        value_chunks.push(match ty {
            Type::Str => chunks.add(
                ty,
                company,
                limit,
                words.iter().map(|&word| own_strings.intern(strings.get(word as u32)).into()),
            ),
            _ => chunks.add(ty, company, limit, words.iter().copied()),
        });
    }
    let (starts, stops) = (timelines.iter().map(|it| it[0]), timelines.iter().map(|it| it[it.len() - 1] + 1));
    let header = BlockHeader {
        compressed,
        lowest_series: members[0].series,
        highest_series: members[members.len() - 1].series,
        series: Arc::new(bitmap_of(members.iter().map(|member| member.series))),
        format: BLOCK_FORMAT,
        start: starts.clone().min().unwrap_or_default(),
        stop: stops.clone().max().unwrap_or_default(),
        weight: weight + SERIES_WEIGHT * members.len() as u64,
        ..BlockHeader::default()
    };
    let mut directory = StoredDirectory {
        series: pack_differences(fragments.iter().map(|fragment| fragment.series.into())),
        timelines: pack_differences(timeline_of),
        value_chunks: pack_differences(value_chunks),
        families: pack_numbers(fragments.iter().map(|fragment| fragment.family.into())),
        lengths: pack_numbers(timelines.iter().map(|times| times.len() as u64)),
        time_chunks: pack_differences(time_chunks),
        starts: pack_differences(starts),
        stops: pack_differences(stops),
        with_nulls,
        ..StoredDirectory::default()
    };
    let (mut data, mut chunk_bytes) = (Vec::new(), Vec::new());
    for (encoding, words) in chunks.filled {
        let before = data.len();
        encoding.encode(words, &mut data)?;
        directory.chunk_encodings.push(encoding.number());
        chunk_bytes.push((data.len() - before) as u64);
    }
    directory.chunk_bytes = pack_numbers(chunk_bytes);
    if !own_strings.is_empty() {
        let text_bytes = |fragment: &SeriesSlice| {
            let codes = if fragment.ty == Type::Str { fragment.words } else { &[] };
            u32::try_from(codes.iter().map(|&code| strings.get(code as u32).len()).sum::<usize>()).unwrap_or(u32::MAX)
        };
        directory.text_bytes = fragments.iter().map(text_bytes).collect();
        data.extend(compress(&StoredList::of((0..own_strings.len() as u32).map(|code| own_strings.get(code))))?);
    }
    directory.summaries = plan.stored_summaries(data.len())?;
    let directory = if compressed { compress(&directory)? } else { compress_quickly(&directory)? };
    Ok(PackedBlock { header, directory, data })
}
