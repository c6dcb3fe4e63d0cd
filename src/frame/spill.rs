//! Keeps arrays in memory while there is room, and then in a temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::buffer::{MutableBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::ToByteSlice;
use parking_lot::Mutex;

use super::{Array, Data, Type, offsets_of};
use crate::context::{Context, memory_in_use};
use crate::diagnostic::{Error, Result};

/// Decides where the rows of one scan are kept.
pub struct Spill {
    memory_limit: usize,
    bytes_in_memory: AtomicUsize,
    file: Arc<TemporaryFile>,
}

pub enum Kept {
    InMemory(Array),
    Spilled(Spilled),
}

/// Words from `offset` on. For strings they say where each starts, and the text comes after them.
pub struct Spilled {
    file: Arc<TemporaryFile>,
    offset: u64,
    ty: Type,
    len: usize,
    nulls: Option<NullBuffer>,
}

impl Spill {
    pub fn new(context: &Context) -> Spill {
        let (bytes_in_memory, file) = Default::default();
        Spill { memory_limit: context.resources().memory_limit, bytes_in_memory, file }
    }

    /// Whether `bytes` more may stay in memory.
    pub fn admits(&self, bytes: usize) -> bool {
        let limit = self.memory_limit;
        self.bytes_in_memory.fetch_add(bytes, Relaxed) < limit / 4 && memory_in_use() < limit / 3
    }

    pub fn keep(&self, array: Array) -> Result<Kept> {
        if self.admits(array.bytes()) { Ok(Kept::InMemory(array)) } else { self.write(array) }
    }

    pub fn write(&self, array: Array) -> Result<Kept> {
        let offset = match (array.words(), array.data()) {
            (Some(words), _) => self.file.append(&[words.to_byte_slice()])?,
            (_, Data::Str(strings)) => {
                let texts = || (0..array.len()).map(|row| strings.get(row));
                let starts: Vec<u64> = offsets_of(texts().map(str::len)).into_iter().map(|at| at as u64).collect();
                self.file.append(&[starts.to_byte_slice(), texts().collect::<String>().as_bytes()])?
            }
            // Booleans, like nulls, take one bit a row.
            _ => return Ok(Kept::InMemory(array)),
        };
        let (ty, len, nulls) = (array.ty(), array.len(), array.nulls().cloned());
        Ok(Kept::Spilled(Spilled { file: self.file.clone(), offset, ty, len, nulls }))
    }
}

impl Kept {
    pub fn slice(&self, rows: Range<usize>) -> Result<Array> {
        match self {
            Kept::InMemory(array) => Ok(array.slice(rows)),
            Kept::Spilled(spilled) => spilled.read(rows),
        }
    }
}

impl Spilled {
    fn read(&self, rows: Range<usize>) -> Result<Array> {
        let nulls = self.nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
        let words =
            |count: usize| self.file.read(self.offset + 8 * rows.start as u64, 8 * count).map(ScalarBuffer::from);
        if self.ty != Type::Str {
            return Ok(Array::new(Data::from_buffer(self.ty, words(rows.len())?), nulls));
        }
        let starts = words(rows.len() + 1)?;
        let at = |start: u64| (start - starts[0]) as usize;
        let bytes = self.file.read(self.offset + 8 * (self.len as u64 + 1) + starts[0], at(starts[rows.len()]))?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(Array::from_strs(starts.windows(2).map(|ends| &text[at(ends[0])..at(ends[1])])).with_nulls(nulls.as_ref()))
    }
}

/// Made at the first write. It has no name, so it goes when its arrays do, or the process.
#[derive(Default)]
struct TemporaryFile(Mutex<Option<File>>);

impl TemporaryFile {
    fn append(&self, parts: &[&[u8]]) -> Result<u64> {
        self.with(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            parts.iter().try_for_each(|part| file.write_all(part)).map(|()| start)
        })
    }

    fn read(&self, offset: u64, len: usize) -> Result<MutableBuffer> {
        let mut bytes = MutableBuffer::from_len_zeroed(len);
        self.with(|file| file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)))?;
        Ok(bytes)
    }

    fn with<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let outcome = match &mut *self.0.lock() {
            Some(file) => work(file),
            vacant => tempfile::tempfile().and_then(|file| work(vacant.insert(file))),
        };
        outcome.map_err(|error| {
            Error::limit(format!("the selected rows fit neither in memory nor in a temporary file: {error}"))
                .help("narrow the range, raise --memory-limit, or set TMPDIR to a folder with room")
        })
    }
}
