//! A block holds points of many series in three items: a header, a directory, and the chunks of times and values.
//! Each series in it is in time order. Blocks never change; compaction replaces them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array as _, LargeStringArray};
use arrow::buffer::Buffer;
use prost::Message;

use super::chunk::Encoding;
use super::database::{Address, Kind};
use super::encoding::{StoredList, decode, decompress, sums};
use super::{Bucket, Region, Snapshot, Transaction};
use crate::diagnostic::Result;
use crate::frame::offsets_of;
use crate::time::Interval;

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Header {
    #[prost(int64, tag = 1)]
    pub id: i64,
    /// The run that it belongs to. A later run's points win.
    #[prost(int64, tag = 2)]
    pub run: i64,
    /// Its place in the run.
    #[prost(uint32, tag = 3)]
    pub position: u32,
    /// Deletions numbered up to this one do not apply to it.
    #[prost(int64, tag = 4)]
    pub clean: i64,
    /// Whether its chunks are compressed as well as they can be, rather than quickly.
    #[prost(bool, tag = 5)]
    pub settled: bool,
    #[prost(uint32, tag = 6)]
    pub lowest_series: u32,
    #[prost(uint32, tag = 7)]
    pub highest_series: u32,
    #[prost(sint64, tag = 8)]
    pub start: i64,
    #[prost(sint64, tag = 9)]
    pub stop: i64,
    /// What merging it takes: its points, plus shares for its series and the length of its strings.
    #[prost(uint64, tag = 10)]
    pub weight: u64,
}

impl Header {
    pub fn extent(&self) -> Interval {
        Interval { start: self.start, stop: self.stop }
    }

    /// Whether a deletion may hide some of its points.
    pub fn is_hit_by(&self, deletion: &Region) -> bool {
        deletion.sequence > self.clean
            && !deletion.range.intersect(self.extent()).is_empty()
            && deletion.series.range(self.lowest_series..=self.highest_series).next().is_some()
    }

    pub fn is_covered_by(&self, deletion: &Region) -> bool {
        deletion.sequence > self.clean
            && deletion.range.intersect(self.extent()) == self.extent()
            && deletion.series.contains_range(self.lowest_series..=self.highest_series)
    }
}

/// Within a chunk, timelines and values lie end to end in the order in which they are listed here.
#[derive(Clone, PartialEq, Message)]
pub struct StoredDirectory {
    /// For each series: the difference from the previous one's number, and from its timeline and its chunk.
    #[prost(sint64, repeated, tag = 1)]
    pub series: Vec<i64>,
    #[prost(sint64, repeated, tag = 2)]
    pub timelines: Vec<i64>,
    #[prost(sint64, repeated, tag = 3)]
    pub value_chunks: Vec<i64>,
    #[prost(uint32, repeated, tag = 4)]
    pub families: Vec<u32>,
    /// For each timeline: its length, and the differences from the previous one's chunk, start and stop.
    #[prost(uint32, repeated, tag = 5)]
    pub lengths: Vec<u32>,
    #[prost(sint64, repeated, tag = 6)]
    pub time_chunks: Vec<i64>,
    #[prost(sint64, repeated, tag = 7)]
    pub starts: Vec<i64>,
    #[prost(sint64, repeated, tag = 8)]
    pub stops: Vec<i64>,
    /// For each chunk: its encoding and its size. The block's strings follow the last chunk.
    #[prost(bytes, tag = 9)]
    pub chunk_encodings: Vec<u8>,
    #[prost(uint32, repeated, tag = 10)]
    pub chunk_bytes: Vec<u32>,
}

/// Where some words start.
#[derive(Clone, Copy)]
pub struct Place {
    pub chunk: u32,
    pub offset: u32,
}

/// Times that any number of a block's series share.
pub struct Timeline {
    pub place: Place,
    pub length: u32,
    pub extent: Interval,
}

pub struct Entry {
    pub series: u32,
    pub family: u32,
    pub timeline: u32,
    pub values: Place,
}

pub struct Directory {
    /// By ascending series.
    pub entries: Vec<Entry>,
    pub timelines: Vec<Timeline>,
    pub chunks: Vec<Encoding>,
    chunk_offsets: Vec<usize>,
}

impl Directory {
    fn new(stored: StoredDirectory, settled: bool) -> Result<Directory> {
        let mut filled = vec![0; stored.chunk_encodings.len()];
        let mut place = |chunk: i64, length: u32| {
            let offset = filled[chunk as usize];
            filled[chunk as usize] += length;
            Place { chunk: chunk as u32, offset }
        };
        let extents = sums(&stored.starts).zip(sums(&stored.stops)).map(|(start, stop)| Interval { start, stop });
        let timelines: Vec<Timeline> = (stored.lengths.iter().zip(sums(&stored.time_chunks)).zip(extents))
            .map(|((&length, chunk), extent)| Timeline { place: place(chunk, length), length, extent })
            .collect();
        let places = sums(&stored.timelines).zip(sums(&stored.value_chunks));
        let entry = |((series, &family), (timeline, chunk)): ((i64, &u32), (i64, i64))| {
            let values = place(chunk, timelines[timeline as usize].length);
            Entry { series: series as u32, family, timeline: timeline as u32, values }
        };
        let entries = sums(&stored.series).zip(&stored.families).zip(places).map(entry).collect();
        let chunks = stored.chunk_encodings.iter().map(|&it| Encoding::numbered(it, settled)).collect::<Result<_>>()?;
        let chunk_offsets = offsets_of(stored.chunk_bytes.iter().map(|&bytes| bytes as usize));
        Ok(Directory { entries, timelines, chunks, chunk_offsets })
    }
}

/// A block whose directory has been read.
pub struct Block {
    pub header: Header,
    pub directory: Arc<Directory>,
    data: Address,
}

impl Block {
    /// The slots of the cache for a block's data, after which come its chunks by number.
    const BYTES: i64 = -2;
    const STRINGS: i64 = -1;

    fn with_bytes<T>(&self, snapshot: &Snapshot, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let load = || snapshot.item(self.data).map(|bytes| (bytes.len(), bytes)).map(|(size, bytes)| (bytes, size));
        let bytes = snapshot.cache().get((self.data, Block::BYTES), load)?;
        Ok(read(&bytes[range.start..range.end.min(bytes.len())]))
    }

    pub fn chunk(&self, snapshot: &Snapshot, chunk: u32) -> Result<Arc<Buffer>> {
        snapshot.cache().get((self.data, chunk.into()), || {
            let (Directory { chunks, chunk_offsets, .. }, chunk) = (&*self.directory, chunk as usize);
            let decode = |bytes: &[u8]| chunks[chunk].decode(bytes);
            let words = self.with_bytes(snapshot, chunk_offsets[chunk]..chunk_offsets[chunk + 1], decode)??;
            let bytes = words.capacity();
            Ok((words, bytes))
        })
    }

    pub fn strings(&self, snapshot: &Snapshot) -> Result<Arc<LargeStringArray>> {
        snapshot.cache().get((self.data, Block::STRINGS), || {
            let start = self.directory.chunk_offsets[self.directory.chunks.len()];
            let strings = self.with_bytes(snapshot, start..usize::MAX, decompress::<StoredList>)??.into_strings()?;
            let bytes = strings.get_array_memory_size();
            Ok((strings, bytes))
        })
    }
}

/// A block that is ready to be stored. Its header has yet to be given a number and a place.
pub struct Packed {
    pub header: Header,
    pub directory: Vec<u8>,
    pub data: Vec<u8>,
}

impl Snapshot {
    /// A bucket's blocks, oldest first.
    pub(super) fn headers(&self, bucket: &Bucket) -> Result<Arc<Vec<Header>>> {
        self.cache().get((Address(bucket.id, Kind::Header, 0), self.sequence), || {
            let stored = self.items(bucket.id, Kind::Header, 0..=i64::MAX)?;
            let mut headers = stored.iter().map(|(_, bytes)| decode(bytes)).collect::<Result<Vec<Header>>>()?;
            headers.sort_by_key(|header| (header.run, header.position));
            let bytes = size_of_val(&headers[..]);
            Ok((headers, bytes))
        })
    }

    pub(super) fn block(&self, bucket: &Bucket, header: Header) -> Result<Block> {
        let address = Address(bucket.id, Kind::Directory, header.id);
        let directory = self.cache().get((address, 0), || {
            let directory = Directory::new(decompress(&self.item(address)?)?, header.settled)?;
            let bytes = size_of_val(&directory.entries[..]) + size_of_val(&directory.timelines[..]);
            Ok((directory, bytes))
        })?;
        Ok(Block { header, directory, data: Address(bucket.id, Kind::Data, header.id) })
    }
}

impl Transaction<'_> {
    pub(super) fn put_block(&mut self, bucket: &Bucket, Packed { header, directory, data }: Packed) -> Result<()> {
        let id = self.next_number();
        self.put_item(Address(bucket.id, Kind::Header, id), Header { id, ..header }.encode_to_vec())?;
        self.put_item(Address(bucket.id, Kind::Directory, id), directory)?;
        self.put_item(Address(bucket.id, Kind::Data, id), data)
    }

    pub(super) fn remove_block(&mut self, bucket: &Bucket, id: i64) -> Result<()> {
        [Kind::Header, Kind::Directory, Kind::Data]
            .into_iter()
            .try_for_each(|it| self.remove_items(bucket.id, it, id, id))
    }
}
