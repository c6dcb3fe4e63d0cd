//! The format of a backup: a store's rows and token files, in one stream with a checksum.
//!
//! After the magic line come entries, each a length, the length's complement and a Protocol Buffers message. A length
//! of 0 ends them, and the XXH3 of all the bytes so far ends the file. Numbers are little-endian.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use prost::Message;
use xxhash_rust::xxh3::Xxh3;

use super::encoding::{is_intact, label_of};
use crate::diagnostic::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"Millrace backup 1\n";
const BUFFER_BYTES: usize = 256 << 10;

/// One thing in a backup. Values are as the store has them, with their checksums.
#[derive(Clone, PartialEq, prost::Oneof)]
pub(super) enum BackupEntry {
    /// The store's format version. It comes first.
    #[prost(int32, tag = 1)]
    Format(i32),
    #[prost(int64, tag = 2)]
    Clock(i64),
    #[prost(message, tag = 3)]
    Bucket(NamedValue),
    #[prost(message, tag = 4)]
    Record(NamedValue),
    #[prost(message, tag = 5)]
    Item(ItemRow),
    /// A file of the data directory.
    #[prost(message, tag = 6)]
    File(NamedValue),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct NamedValue {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(bytes, tag = 2)]
    pub bytes: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ItemRow {
    #[prost(int64, tag = 1)]
    pub bucket: i64,
    #[prost(int64, tag = 2)]
    pub kind: i64,
    #[prost(int64, tag = 3)]
    pub number: i64,
    #[prost(bytes, tag = 4)]
    pub bytes: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct StoredEntry {
    #[prost(oneof = "BackupEntry", tags = "1, 2, 3, 4, 5, 6")]
    entry: Option<BackupEntry>,
}

impl BackupEntry {
    /// What it is, if its value fails the store's checksum.
    pub(super) fn damage(&self) -> Option<String> {
        match self {
            BackupEntry::Bucket(NamedValue { name, bytes }) | BackupEntry::Record(NamedValue { name, bytes }) => {
                (!is_intact(name.as_bytes(), bytes)).then(|| format!("the entry for \"{name}\""))
            }
            BackupEntry::Item(ItemRow { bucket, kind, number, bytes }) => {
                let label = label_of(*bucket, *kind, *number);
                (!is_intact(&label, bytes)).then(|| format!("item {number} (kind {kind})"))
            }
            BackupEntry::Format(_) | BackupEntry::Clock(_) | BackupEntry::File(_) => None,
        }
    }
}

/// Writes a backup, which is complete after [`ArchiveWriter::finish`].
pub(super) struct ArchiveWriter<'a> {
    out: BufWriter<&'a File>,
    checksum: Xxh3,
}

impl ArchiveWriter<'_> {
    pub(super) fn new(file: &File) -> Result<ArchiveWriter<'_>> {
        let mut writer = ArchiveWriter { out: BufWriter::with_capacity(BUFFER_BYTES, file), checksum: Xxh3::new() };
        writer.write(MAGIC)?;
        Ok(writer)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        Ok(self.out.write_all(bytes)?)
    }

    fn write_with_length(&mut self, bytes: &[u8]) -> Result<()> {
        // SQLite holds no value of 4 GB.
        let length = bytes.len() as u32;
        self.write(&length.to_le_bytes())?;
        self.write(&(!length).to_le_bytes())?;
        self.write(bytes)
    }

    pub(super) fn add(&mut self, entry: BackupEntry) -> Result<()> {
        self.write_with_length(&StoredEntry { entry: Some(entry) }.encode_to_vec())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.write_with_length(&[])?;
        self.out.write_all(&self.checksum.digest().to_le_bytes())?;
        Ok(self.out.flush()?)
    }
}

/// Whether the file at `path` starts with `magic`.
pub(super) fn starts_with(path: &Path, magic: &[u8]) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(magic.len() as u64).read_to_end(&mut start)?;
    Ok(start == magic)
}

/// Whether the file at `path` starts as a backup does.
pub(super) fn is_archive(path: &Path) -> Result<bool> {
    starts_with(path, MAGIC)
}

/// Hands `take` each entry of a backup. They can be trusted only once this has succeeded.
pub(super) fn read_archive(path: &Path, take: &mut dyn FnMut(BackupEntry) -> Result<()>) -> Result<()> {
    let mut reader =
        ArchiveReader { input: BufReader::with_capacity(BUFFER_BYTES, File::open(path)?), checksum: Xxh3::new() };
    reader.read(MAGIC.len())?;
    loop {
        let (length, complement) = (reader.read_u32()?, reader.read_u32()?);
        if length != !complement {
            return Err(damaged_backup("a length is wrong"));
        }
        if length == 0 {
            break;
        }
        let stored = StoredEntry::decode(&reader.read(length as usize)?[..]).map_err(damaged_backup)?;
        take(stored.entry.ok_or_else(|| damaged_backup("an entry is of no known kind"))?)?;
    }
    let expected = reader.checksum.digest().to_le_bytes();
    if reader.read(expected.len())? != expected {
        return Err(damaged_backup("it fails its checksum"));
    }
    if reader.input.read(&mut [0])? > 0 {
        return Err(damaged_backup("it goes on after its end"));
    }
    Ok(())
}

struct ArchiveReader {
    input: BufReader<File>,
    checksum: Xxh3,
}

impl ArchiveReader {
    fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        // The length is not trusted with more memory than the file has bytes.
        let mut bytes = Vec::with_capacity(length.min(16 * BUFFER_BYTES));
        if self.input.by_ref().take(length as u64).read_to_end(&mut bytes)? < length {
            return Err(damaged_backup("it is cut short"));
        }
        self.checksum.update(&bytes);
        Ok(bytes)
    }

    fn read_u32(&mut self) -> Result<u32> {
        let bytes = self.read(4)?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }
}

pub(super) fn damaged_backup(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("the backup is damaged: {what}"))
}
