//! How structures become bytes: Protocol Buffers, zstd where they can be large, and a checksum.

use std::cell::RefCell;
use std::fmt::Display;

use arrow::array::{LargeBinaryArray, LargeStringArray};
use arrow::buffer::OffsetBuffer;
use prost::Message;
use roaring::RoaringBitmap;
use zstd::bulk::{Compressor, Decompressor};

use super::database::ItemAddress;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::Type;

pub(crate) fn damaged(what: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("the store is damaged: {what}"))
        .help("restore it from a backup, or delete the bucket that is affected")
}

/// What a checksum covers besides the bytes, so that an item is never taken for another.
pub(crate) fn label(ItemAddress(bucket, kind, number): ItemAddress) -> Vec<u8> {
    label_of(bucket, kind as i64, number)
}

/// As [`label`], for an item whose kind is known only by its number.
pub(crate) fn label_of(bucket: i64, kind: i64, number: i64) -> Vec<u8> {
    [bucket, kind, number].map(i64::to_le_bytes).concat()
}

fn checksum(label: &[u8], bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(label);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

pub(crate) fn seal(label: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(checksum(label, &bytes));
    bytes
}

/// Whether sealed bytes are as they were.
pub(crate) fn is_intact(label: &[u8], sealed: &[u8]) -> bool {
    sealed.split_last_chunk().is_some_and(|(bytes, expected)| checksum(label, bytes) == *expected)
}

/// The bytes that were sealed, unless they have changed.
pub(crate) fn unseal(label: &[u8], mut sealed: Vec<u8>) -> Option<Vec<u8>> {
    if !is_intact(label, &sealed) {
        return None;
    }
    sealed.truncate(sealed.len() - size_of::<u32>());
    Some(sealed)
}

pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(damaged)
}

thread_local! {
    // Starting either takes longer than a small item does.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub(crate) fn compress(message: &impl Message) -> Result<Vec<u8>> {
    compress_at(1, message)
}

/// For what is soon rewritten. Below level 1, zstd builds no Huffman table, which is most of a small item's time.
pub(crate) fn compress_quickly(message: &impl Message) -> Result<Vec<u8>> {
    compress_at(-1, message)
}

fn compress_at(level: i32, message: &impl Message) -> Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(level)?;
        Ok(compressor.compress(&message.encode_to_vec())?)
    })
}

pub(crate) fn decompress<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    let length = zstd::zstd_safe::get_frame_content_size(bytes).map_err(damaged)?.unwrap_or(0);
    decode(&DECOMPRESSOR.with_borrow_mut(|it| it.decompress(bytes, length as usize)).map_err(damaged)?)
}

pub(crate) fn bitmap_bytes(mut bitmap: RoaringBitmap) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bitmap.optimize();
    bitmap.serialize_into(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn bitmap(bytes: &[u8]) -> Result<RoaringBitmap> {
    if bytes.is_empty() { Ok(RoaringBitmap::new()) } else { RoaringBitmap::deserialize_from(bytes).map_err(damaged) }
}

/// A bitmap of ascending numbers. It is quickest where they are consecutive.
pub(crate) fn bitmap_of(ascending: impl IntoIterator<Item = u32>) -> RoaringBitmap {
    let (mut bitmap, mut numbers) = (RoaringBitmap::new(), ascending.into_iter().peekable());
    while let Some(first) = numbers.next() {
        let mut last = first;
        while let Some(next) = numbers.next_if(|&next| next - last == 1) {
            last = next;
        }
        bitmap.insert_range(first..=last);
    }
    bitmap
}

/// A list of byte strings in one buffer.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredList {
    #[prost(bytes, tag = 1)]
    bytes: Vec<u8>,
    #[prost(uint32, repeated, tag = 2)]
    lengths: Vec<u32>,
}

impl StoredList {
    pub(crate) fn of(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> StoredList {
        let mut list = StoredList::default();
        for item in items {
            list.push(item.as_ref());
        }
        list
    }

    pub(crate) fn push(&mut self, item: &[u8]) {
        self.bytes.extend_from_slice(item);
        self.lengths.push(item.len() as u32);
    }

    pub(crate) fn append(&mut self, later: StoredList) {
        self.bytes.extend(later.bytes);
        self.lengths.extend(later.lengths);
    }

    fn offsets(&self) -> OffsetBuffer<i64> {
        OffsetBuffer::from_lengths(self.lengths.iter().map(|&length| length as usize))
    }

    pub(crate) fn into_bytes(self) -> Result<LargeBinaryArray> {
        LargeBinaryArray::try_new(self.offsets(), self.bytes.into(), None).map_err(damaged)
    }

    pub(crate) fn into_strings(self) -> Result<LargeStringArray> {
        LargeStringArray::try_new(self.offsets(), self.bytes.into(), None).map_err(damaged)
    }
}

/// The types that a field can have.
pub(crate) const FIELD_TYPES: [Type; 5] = [Type::Float, Type::Int, Type::UInt, Type::Bool, Type::Str];

/// The types by their number in the format.
const TYPES: [Type; 6] = {
    use Type::*;
    [Bool, Int, UInt, Float, Str, Time]
};

pub(crate) fn type_number(ty: Type) -> u8 {
    TYPES.iter().position(|&known| known == ty).unwrap_or_default() as u8
}

pub(crate) fn numbered_type(number: u8) -> Result<Type> {
    TYPES.get(usize::from(number)).copied().ok_or_else(|| damaged("an unknown type"))
}
