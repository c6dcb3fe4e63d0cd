//! Reads parts of a file by their position. A mapped file would kill the process if it were cut short meanwhile.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::codec::read::remote::RemoteFile;
use crate::context::Context;
use crate::diagnostic::Error;
use crate::frame::read_exact_at;

/// A folder may have more files than a process may keep open. Those past this number are opened for each read.
const MOST_OPEN: usize = 128;

/// Enough for nearly any page header.
const HEADER_BYTES: usize = 512;

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// The bytes of a file, as they were when it was opened. Any number of threads may read them at once.
#[derive(Clone)]
pub(crate) enum Positioned {
    Disk(Arc<DiskFile>),
    Memory(Bytes),
    Remote(RemoteFile),
}

pub(crate) struct DiskFile {
    path: PathBuf,
    /// While it is open, the file stays readable even if another takes its name.
    open: Option<File>,
    version: Version,
}

#[derive(PartialEq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(metadata: &Metadata) -> Version {
        Version { len: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl DiskFile {
    fn read_exact_at(&self, buffer: &mut [u8], start: u64) -> io::Result<()> {
        let file = match &self.open {
            Some(file) => file,
            None => &File::open(&self.path)?,
        };
        let outcome = read_exact_at(file, buffer, start);
        // Checked afterwards, so that bytes of two versions are never mixed.
        if Version::of(&file.metadata()?) != self.version {
            return Err(io::Error::other("the file changed while it was being read"));
        }
        outcome
    }
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        OPEN.fetch_sub(usize::from(self.open.is_some()), Relaxed);
    }
}

impl PartialEq for Positioned {
    fn eq(&self, other: &Positioned) -> bool {
        match (self, other) {
            (Positioned::Disk(own), Positioned::Disk(other)) => Arc::ptr_eq(own, other),
            (Positioned::Memory(own), Positioned::Memory(other)) => own == other,
            (Positioned::Remote(own), Positioned::Remote(other)) => own == other,
            _ => false,
        }
    }
}

impl Positioned {
    /// A copy of what can be read only in order. More than a batch goes to a temporary file.
    pub(crate) fn copy_of(mut reader: impl Read, context: &Context) -> crate::Result<Positioned> {
        /// No more than this is worth holding to spare a file.
        const MOST_HELD: usize = 64 << 20;
        let (mut block, size) = (Vec::new(), context.batch_bytes().min(MOST_HELD));
        if reader.by_ref().take(size as u64).read_to_end(&mut block)? < size {
            return Ok(Positioned::Memory(block.into()));
        }
        let no_room = |error: io::Error| {
            Error::limit(format!("cannot copy it to a temporary file: {error}"))
                .help("set TMPDIR to a folder with room")
        };
        let mut file = tempfile::tempfile().map_err(no_room)?;
        while !block.is_empty() {
            context.check()?;
            file.write_all(&block).map_err(no_room)?;
            block.clear();
            reader.by_ref().take(size as u64).read_to_end(&mut block)?;
        }
        let version = Version::of(&file.metadata()?);
        OPEN.fetch_add(1, Relaxed);
        Ok(Positioned::Disk(Arc::new(DiskFile { path: PathBuf::new(), open: Some(file), version })))
    }

    pub(crate) fn open(path: &Path) -> io::Result<Positioned> {
        let file = File::open(path)?;
        let version = Version::of(&file.metadata()?);
        let has_room = OPEN.fetch_update(Relaxed, Relaxed, |open| (open < MOST_OPEN).then_some(open + 1)).is_ok();
        Ok(Positioned::Disk(Arc::new(DiskFile { path: path.into(), open: has_room.then_some(file), version })))
    }

    /// Reads on from `position`.
    pub(crate) fn cursor(&self, position: u64) -> PositionedCursor {
        PositionedCursor { file: self.clone(), position, planned: Some(0..0) }
    }

    /// The object that it reads, if it lies in object storage.
    pub(crate) fn remote(&self) -> Option<&RemoteFile> {
        if let Positioned::Remote(file) = self { Some(file) } else { None }
    }

    /// Fails if a request for its bytes has. That error is the cause of whatever a decoder then reported.
    pub(crate) fn check_reads(&self) -> crate::Result<()> {
        self.remote().and_then(RemoteFile::failure).map_or(Ok(()), Err)
    }
}

impl Length for Positioned {
    fn len(&self) -> u64 {
        match self {
            Positioned::Disk(file) => file.version.len,
            Positioned::Memory(bytes) => bytes.len() as u64,
            Positioned::Remote(file) => file.object.version.size,
        }
    }
}

impl ChunkReader for Positioned {
    type T = BufReader<PositionedCursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_BYTES, PositionedCursor { planned: None, ..self.cursor(start) }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("a part of the file lies past its end".into()));
        }
        match self {
            Positioned::Disk(file) => {
                let mut buffer = vec![0; length];
                file.read_exact_at(&mut buffer, start)?;
                Ok(buffer.into())
            }
            Positioned::Memory(bytes) => bytes.get_bytes(start, length),
            Positioned::Remote(file) => Ok(file.read(start..start + length as u64).map_err(io::Error::other)?),
        }
    }
}

pub(crate) struct PositionedCursor {
    file: Positioned,
    position: u64,
    /// In object storage, the positions from which it need not plan to read ahead again. `None` if it never does.
    planned: Option<Range<u64>>,
}

impl Read for PositionedCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.file.len());
        let mut len = (self.file.len() - start).min(buffer.len() as u64) as usize;
        match &self.file {
            Positioned::Disk(file) => file.read_exact_at(&mut buffer[..len], start)?,
            Positioned::Memory(bytes) => buffer[..len].copy_from_slice(&bytes[start as usize..][..len]),
            Positioned::Remote(_) if len == 0 => {}
            Positioned::Remote(file) => {
                if let Some(planned) = self.planned.as_mut().filter(|planned| !planned.contains(&start)) {
                    *planned = start..file.plan_stream(start).map_err(io::Error::other)?;
                }
                let bytes = file.read_some(start..start + len as u64).map_err(io::Error::other)?;
                len = bytes.len();
                buffer[..len].copy_from_slice(&bytes);
            }
        }
        self.position += len as u64;
        Ok(len)
    }
}

impl io::Seek for PositionedCursor {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::End(offset) => self.file.len().checked_add_signed(offset),
            io::SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or_else(|| io::Error::other("the file is cut short"))?;
        Ok(self.position)
    }
}
