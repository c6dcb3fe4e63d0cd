//! Holds rows that have been sorted into series: in memory while there is room, and then in a temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::buffer::{MutableBuffer, NullBuffer};
use arrow::datatypes::ToByteSlice;
use parking_lot::Mutex;

use super::numbers::Words;
use crate::context::{Context, memory_in_use};
use crate::diagnostic::{Error, Result};
use crate::frame::{Array, Data, Type};
use crate::time::Interval;

/// A block of rows, all with times inside the requested range.
pub struct Held {
    /// The time column and then the fields, as far as they are wanted.
    pub columns: Vec<Option<HeldColumn>>,
    pub extent: Interval,
}

pub enum HeldColumn {
    InMemory(Array),
    Spilled(Spilled),
}

pub struct Spilled {
    ty: Type,
    offset: u64,
    nulls: Option<NullBuffer>,
}

/// Decides where the columns of one scan are held. Its file has no name, so it goes when the scan or the process does.
#[derive(Default)]
pub struct Spill {
    bytes_in_memory: AtomicUsize,
    file: Mutex<Option<File>>,
}

impl Spill {
    pub fn keep(&self, ty: Type, words: Words, context: &Context) -> Result<HeldColumn> {
        let (bytes, limit) = (words.words.to_byte_slice(), context.resources().memory_limit);
        if self.bytes_in_memory.fetch_add(bytes.len(), Relaxed) < limit / 4 && memory_in_use() < limit / 3 {
            return Ok(HeldColumn::InMemory(words.into_array(ty)));
        }
        let offset =
            self.with_file(|file| file.seek(SeekFrom::End(0)).and_then(|end| file.write_all(bytes).map(|()| end)))?;
        Ok(HeldColumn::Spilled(Spilled { ty, offset, nulls: words.nulls }))
    }

    pub fn read(&self, column: &Spilled, rows: Range<usize>) -> Result<Array> {
        let mut words = MutableBuffer::from(vec![0u64; rows.len()]);
        self.with_file(|file| {
            file.seek(SeekFrom::Start(column.offset + 8 * rows.start as u64))?;
            file.read_exact(words.as_slice_mut())
        })?;
        let nulls = column.nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
        Ok(Array::new(Data::from_buffer(column.ty, words.into()), nulls))
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let outcome = match &mut *self.file.lock() {
            Some(file) => work(file),
            vacant => tempfile::tempfile().and_then(|file| work(vacant.insert(file))),
        };
        outcome.map_err(|error| {
            Error::limit(format!("the selected rows fit neither in memory nor in a temporary file: {error}"))
                .help("narrow the range, raise --memory-limit, or set TMPDIR to a folder with room")
        })
    }
}
