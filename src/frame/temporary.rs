//! The file that spilled data goes to.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::buffer::MutableBuffer;
use parking_lot::RwLock;

use crate::context::Context;
use crate::diagnostic::{Error, Result};

/// How many bytes a query has written to temporary files.
#[derive(Default)]
pub(crate) struct SpilledBytes(AtomicUsize);

impl SpilledBytes {
    /// The count so far.
    pub(crate) fn of(query: &Context) -> usize {
        query.attached::<SpilledBytes>().0.load(Relaxed)
    }
}

/// A file in `TMPDIR` that is made at the first write. It has no name, so it goes with this value or the process.
pub(crate) struct TemporaryFile {
    /// Any number of threads may read at once.
    file: RwLock<Option<File>>,
    spilled: Arc<SpilledBytes>,
}

impl TemporaryFile {
    /// A file whose bytes count as spilled by `query`.
    pub(crate) fn new(query: &Context) -> Arc<TemporaryFile> {
        Arc::new(TemporaryFile { file: RwLock::default(), spilled: query.attached() })
    }

    /// Writes `parts` end to end, and returns the offset of the first.
    pub(crate) fn append(&self, parts: &[&[u8]]) -> Result<u64> {
        self.spilled.0.fetch_add(parts.iter().map(|part| part.len()).sum(), Relaxed);
        let append = |file: &mut File| {
            let start = file.seek(SeekFrom::End(0))?;
            parts.iter().try_for_each(|part| file.write_all(part)).map(|()| start)
        };
        let outcome = match &mut *self.file.write() {
            Some(file) => append(file),
            vacant => tempfile::tempfile().and_then(|file| append(vacant.insert(file))),
        };
        outcome.map_err(no_room)
    }

    /// Reads bytes that were appended, into a buffer that is aligned for any value.
    pub(crate) fn read(&self, offset: u64, len: usize) -> Result<MutableBuffer> {
        let mut bytes = MutableBuffer::from_len_zeroed(len);
        if let Some(file) = &*self.file.read() {
            read_exact_at(file, &mut bytes, offset).map_err(no_room)?;
        }
        Ok(bytes)
    }
}

fn no_room(error: io::Error) -> Error {
    Error::limit(format!("the rows fit neither in memory nor in a temporary file: {error}"))
        .help_or_option("narrow the range", "raise --memory-limit, or set TMPDIR to a folder with room")
}

/// Fills `buffer` from a place in a file, in one system call.
#[cfg(unix)]
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], start: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, start)
}

#[cfg(windows)]
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], start: u64) -> io::Result<()> {
    let len = std::os::windows::fs::FileExt::seek_read(file, buffer, start)?;
    if len == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
