//! A block holds points of many series in three items: a header, a directory, and the chunks of times and values.
//! Each series in it is in time order, as one or more fragments. Blocks never change; compaction replaces them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array as _, LargeStringArray};
use arrow::buffer::Buffer;
use prost::Message;

use super::chunk::ChunkEncoding;
use super::database::{ItemAddress, ItemKind};
use super::encoding::{StoredList, decompress};
use super::header::BlockHeader;
use super::pack::{SERIES_WEIGHT, WEIGHT_BYTES};
use super::packed::{unpack_differences, unpack_numbers};
use super::summary::{StoredSummaries, Summary};
use super::{Snapshot, Transaction};
use crate::diagnostic::Result;
use crate::frame::{Type, offsets_of};
use crate::time::Interval;

/// Within a chunk, timelines and values lie end to end in the order in which they are listed here.
/// Lists of numbers are [packed](super::packed).
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredDirectory {
    /// For each fragment: the difference from the previous one's series, and from its timeline and its chunk.
    #[prost(bytes, tag = 1)]
    pub series: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub timelines: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub value_chunks: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub families: Vec<u8>,
    /// For each timeline: its length, and the differences from the previous one's chunk, start and stop.
    #[prost(bytes, tag = 5)]
    pub lengths: Vec<u8>,
    #[prost(bytes, tag = 6)]
    pub time_chunks: Vec<u8>,
    #[prost(bytes, tag = 7)]
    pub starts: Vec<u8>,
    #[prost(bytes, tag = 8)]
    pub stops: Vec<u8>,
    /// For each chunk: its encoding and its size. The block's strings follow the last chunk.
    #[prost(bytes, tag = 9)]
    pub chunk_encodings: Vec<u8>,
    #[prost(bytes, tag = 10)]
    pub chunk_bytes: Vec<u8>,
    /// For each fragment, the length of all its strings. Blocks without strings lack it, and so do early ones.
    #[prost(uint32, repeated, tag = 11)]
    pub text_bytes: Vec<u32>,
    /// The positions of the fragments that have nulls, ascending. Blocks before format 3 lack it.
    #[prost(uint32, repeated, tag = 12)]
    pub with_nulls: Vec<u32>,
    #[prost(message, optional, tag = 13)]
    pub summaries: Option<StoredSummaries>,
}

/// Where some words start.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChunkOffset {
    pub chunk: u32,
    pub offset: u32,
}

/// Times that any number of a block's series share.
#[derive(Clone, Copy)]
pub(crate) struct Timeline {
    pub times: ChunkOffset,
    pub length: u32,
    pub extent: Interval,
}

impl Timeline {
    /// An estimate of its points in `range`, taking them to be evenly spread. It is zero only if there are none.
    #[inline]
    pub(crate) fn points_in(&self, range: Interval) -> usize {
        let width = |interval: Interval| interval.stop.abs_diff(interval.start) as f64;
        match self.extent.intersect(range) {
            inside if inside.is_empty() => 0,
            inside if inside == self.extent => self.length as usize,
            inside => (f64::from(self.length) * width(inside) / width(self.extent)) as usize + 2,
        }
    }
}

/// One fragment of a block.
pub(crate) struct DirectoryEntry {
    pub series: u32,
    pub family: u32,
    pub timeline: u32,
    pub values: ChunkOffset,
}

/// Where a block's chunks lie in its data, and how they are encoded.
struct ChunkTable {
    encodings: Vec<ChunkEncoding>,
    offsets: Vec<usize>,
}

/// Where each series' points lie in a block.
pub(crate) struct BlockDirectory {
    /// By ascending series, and then by time.
    pub entries: Vec<DirectoryEntry>,
    pub timelines: Vec<Timeline>,
    /// As in [`StoredDirectory`], but present whenever there are strings.
    text_bytes: Vec<u32>,
    /// As in [`StoredDirectory`], unless that is not known.
    with_nulls: Option<Vec<u32>>,
    /// Each with its entry's position, ascending.
    summaries: Vec<(u32, Summary)>,
    chunks: Arc<ChunkTable>,
}

impl BlockDirectory {
    fn new(stored: StoredDirectory, header: &BlockHeader) -> Result<BlockDirectory> {
        let mut filled = vec![0; stored.chunk_encodings.len()];
        let mut place = |chunk: i64, length: u32| {
            let offset = filled[chunk as usize];
            filled[chunk as usize] += length;
            ChunkOffset { chunk: chunk as u32, offset }
        };
        let extents = unpack_differences(&stored.starts).zip(unpack_differences(&stored.stops));
        let timeline = |((length, chunk), (start, stop))| {
            let length = length as u32;
            Timeline { times: place(chunk, length), length, extent: Interval { start, stop } }
        };
        let time_places = unpack_numbers(&stored.lengths).zip(unpack_differences(&stored.time_chunks));
        let timelines: Vec<Timeline> = time_places.zip(extents).map(timeline).collect();
        let value_places = unpack_differences(&stored.timelines).zip(unpack_differences(&stored.value_chunks));
        let entry = |((series, family), (timeline, chunk))| {
            let values = place(chunk, timelines[timeline as usize].length);
            DirectoryEntry { series: series as u32, family: family as u32, timeline: timeline as u32, values }
        };
        let owners = unpack_differences(&stored.series).zip(unpack_numbers(&stored.families));
        let entries = owners.zip(value_places).map(entry).collect();
        let encodings = stored.chunk_encodings.iter().map(|&it| ChunkEncoding::numbered(it, header.compressed));
        let offsets = offsets_of(unpack_numbers(&stored.chunk_bytes).map(|bytes| bytes as usize));
        let chunks = Arc::new(ChunkTable { encodings: encodings.collect::<Result<_>>()?, offsets });
        let (text_bytes, with_nulls) = (stored.text_bytes, header.is_current().then_some(stored.with_nulls));
        let mut directory =
            BlockDirectory { entries, timelines, text_bytes, with_nulls, summaries: Vec::new(), chunks };
        if let Some(summaries) = stored.summaries {
            directory.summaries = summaries.decode(|entry| *directory.timeline_of(entry))?;
        }
        if !directory.has_text() && directory.chunks.encodings.iter().any(|it| it.ty == Type::Str) {
            directory.text_bytes = directory.estimate_text_bytes(header);
        }
        Ok(directory)
    }

    /// Shares out the part of the block's weight that its points and series do not explain among its strings.
    fn estimate_text_bytes(&self, header: &BlockHeader) -> Vec<u32> {
        let entries = 0..self.entries.len();
        let points = |entry: usize| u64::from(self.timeline_of(entry).length);
        let strings = |entry: usize| if self.type_of(entry) == Type::Str { points(entry) } else { 0 };
        let explained: u64 = entries.clone().map(|entry| points(entry) + SERIES_WEIGHT).sum();
        let all_bytes = header.weight.saturating_sub(explained) * WEIGHT_BYTES;
        let all_strings = entries.clone().map(strings).sum::<u64>().max(1);
        entries.map(|entry| u32::try_from(all_bytes * strings(entry) / all_strings).unwrap_or(u32::MAX)).collect()
    }

    #[inline]
    pub(crate) fn timeline_of(&self, entry: usize) -> &Timeline {
        &self.timelines[self.entries[entry].timeline as usize]
    }

    /// The type of an entry's values.
    #[inline]
    pub(crate) fn type_of(&self, entry: usize) -> Type {
        self.chunks.encodings[self.entries[entry].values.chunk as usize].ty
    }

    /// An entry's summary. Only long series of numbers in compressed blocks have them.
    #[inline]
    pub(crate) fn summary_of(&self, entry: usize) -> Option<&Summary> {
        let position = if self.summaries.len() == self.entries.len() {
            entry
        } else {
            self.summaries.binary_search_by_key(&(entry as u32), |(entry, _)| *entry).ok()?
        };
        Some(&self.summaries[position].1)
    }

    /// Whether any of an entry's values may be null.
    #[inline]
    pub(crate) fn may_have_nulls(&self, entry: usize) -> bool {
        match &self.with_nulls {
            Some(entries) => entries.binary_search(&(entry as u32)).is_ok(),
            None => self.type_of(entry) == Type::Float,
        }
    }

    /// About the memory that it takes.
    fn bytes(&self) -> usize {
        size_of_val(&self.entries[..])
            + size_of_val(&self.timelines[..])
            + size_of_val(&self.text_bytes[..])
            + size_of_val(self.with_nulls.as_deref().unwrap_or_default())
            + size_of_val(&self.summaries[..])
    }

    pub(crate) fn has_text(&self) -> bool {
        !self.text_bytes.is_empty()
    }

    /// An estimate of the length of the strings in so many of an entry's points.
    pub(crate) fn text_bytes(&self, entry: usize, points: usize) -> u64 {
        let all = self.text_bytes.get(entry).map_or(0, |&bytes| u64::from(bytes));
        all * points as u64 / u64::from(self.timeline_of(entry).length)
    }
}

/// Reads a block's chunks and strings, through the cache.
pub(crate) struct BlockData {
    address: ItemAddress,
    chunks: Arc<ChunkTable>,
}

impl BlockData {
    /// The parts of a block's data in the cache, after which come its chunks by number.
    const BYTES: i64 = -2;
    const STRINGS: i64 = -1;

    pub(crate) fn new(bucket: i64, header: &BlockHeader, directory: &BlockDirectory) -> BlockData {
        BlockData { address: ItemAddress(bucket, ItemKind::Data, header.id), chunks: directory.chunks.clone() }
    }

    #[inline]
    pub(crate) fn chunk_type(&self, chunk: u32) -> Type {
        self.chunks.encodings[chunk as usize].ty
    }

    fn with_bytes<T>(&self, snapshot: &Snapshot, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let bytes = snapshot.cache().get((self.address, BlockData::BYTES), || {
            let bytes = snapshot.item(self.address)?;
            let size = bytes.len();
            Ok((bytes, size))
        })?;
        Ok(read(&bytes[range.start..range.end.min(bytes.len())]))
    }

    pub(crate) fn chunk(&self, snapshot: &Snapshot, chunk: u32) -> Result<Arc<Buffer>> {
        snapshot.cache().get((self.address, chunk.into()), || {
            let (ChunkTable { encodings, offsets }, chunk) = (&*self.chunks, chunk as usize);
            let decode = |bytes: &[u8]| encodings[chunk].decode(bytes);
            let words = self.with_bytes(snapshot, offsets[chunk]..offsets[chunk + 1], decode)??;
            let bytes = words.capacity();
            Ok((words, bytes))
        })
    }

    pub(crate) fn strings(&self, snapshot: &Snapshot) -> Result<Arc<LargeStringArray>> {
        snapshot.cache().get((self.address, BlockData::STRINGS), || {
            let start = self.chunks.offsets[self.chunks.encodings.len()];
            let strings = self.with_bytes(snapshot, start..usize::MAX, decompress::<StoredList>)??.into_strings()?;
            let bytes = strings.get_array_memory_size();
            Ok((strings, bytes))
        })
    }
}

/// A block that is ready to be stored. Its header has yet to be given a number and a place.
pub(crate) struct PackedBlock {
    pub header: BlockHeader,
    pub directory: Vec<u8>,
    pub data: Vec<u8>,
}

impl Snapshot {
    /// Whether a block's directory is in the cache.
    pub(super) fn has_directory(&self, bucket: i64, header: &BlockHeader) -> bool {
        self.cache().peek::<BlockDirectory>((ItemAddress(bucket, ItemKind::Directory, header.id), 0)).is_some()
    }

    pub(super) fn directory(&self, bucket: i64, header: &BlockHeader) -> Result<Arc<BlockDirectory>> {
        let address = ItemAddress(bucket, ItemKind::Directory, header.id);
        self.cache().get((address, 0), || {
            let directory = BlockDirectory::new(decompress(&self.item(address)?)?, header)?;
            let bytes = directory.bytes();
            Ok((directory, bytes))
        })
    }
}

impl Transaction<'_> {
    /// Stores a block's directory and data, and returns its header with the number that it got.
    pub(super) fn put_block_body(&mut self, bucket: i64, block: PackedBlock) -> Result<BlockHeader> {
        let id = self.next_number();
        self.put_item(ItemAddress(bucket, ItemKind::Directory, id), block.directory)?;
        self.put_item(ItemAddress(bucket, ItemKind::Data, id), block.data)?;
        Ok(BlockHeader { id, ..block.header })
    }

    pub(super) fn remove_block(&mut self, bucket: i64, id: i64) -> Result<()> {
        [ItemKind::Header, ItemKind::Directory, ItemKind::Data]
            .into_iter()
            .try_for_each(|it| self.remove_items(bucket, it, id, id))
    }
}
