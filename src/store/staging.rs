//! Holds the points of one write until its commit: in memory while the pool allows, and then in a temporary file.
//!
//! Invariant: staging never touches the store, so a write that fails before its commit leaves no trace.

use std::sync::Arc;

use super::sorted::SortedBatch;
use crate::context::{Context, Reservation};
use crate::diagnostic::Result;
use crate::frame::TemporaryFile;
use crate::points::{Batch, Keys};

/// The most bytes of points that are sorted at once, or written under one hold of the write lock.
pub(super) fn staged_batch_bytes(context: &Context) -> usize {
    /// About four million numbers. Larger batches would be no quicker, and hold the lock for longer.
    const MOST_BYTES: usize = 80 << 20;
    MOST_BYTES.min(context.query_bytes())
}

/// A sorted batch that waits for its commit. Clones are handles on the same points.
#[derive(Clone)]
pub(super) struct StagedBatch {
    location: StagedLocation,
    /// Its size in memory.
    pub bytes: usize,
    /// Whether it seems to go on where the batch before it ended, as it does if points come series by series.
    pub continues: bool,
}

#[derive(Clone)]
enum StagedLocation {
    Memory(Arc<SortedBatch>),
    File { file: Arc<TemporaryFile>, offset: u64, length: usize },
}

impl StagedBatch {
    pub(crate) fn load(&self) -> Result<Arc<SortedBatch>> {
        match &self.location {
            StagedLocation::Memory(batch) => Ok(batch.clone()),
            StagedLocation::File { file, offset, length } => {
                SortedBatch::from_bytes(&file.read(*offset, *length)?).map(Arc::new)
            }
        }
    }
}

/// The points of one write.
pub(super) struct Staging {
    /// Oldest first.
    pub batches: Vec<StagedBatch>,
    /// The newest points, which are not sorted yet.
    open: Batch,
    /// One key, without tags, for each measurement, field and type.
    pub fields: Keys,
    /// The fingerprints of the last batch, and the last time of its last series.
    previous: (Vec<u128>, i64),
    file: Arc<TemporaryFile>,
    reservation: Reservation,
    context: Context,
}

impl Staging {
    pub(crate) fn new(context: &Context) -> Staging {
        Staging {
            batches: Vec::new(),
            open: Batch::default(),
            fields: Keys::default(),
            previous: (Vec::new(), i64::MIN),
            file: TemporaryFile::new(context),
            reservation: context.reservation(),
            context: context.clone(),
        }
    }

    pub(crate) fn add(&mut self, points: Batch) -> Result<()> {
        self.context.check()?;
        self.open.append(points);
        if self.open.bytes() >= staged_batch_bytes(&self.context) { self.flush() } else { Ok(()) }
    }

    /// Makes a staged batch of the newest points. A write without points has one too, which creates its bucket.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.open.is_empty() && !self.batches.is_empty() {
            return Ok(());
        }
        let bytes = self.open.bytes();
        let batch = SortedBatch::new(std::mem::take(&mut self.open));
        for key in batch.keys.iter() {
            self.fields.intern(key.without_tags());
        }
        let continues = self.is_continued_by(&batch);
        self.previous = (batch.fingerprints.clone(), batch.points.times.last().copied().unwrap_or(i64::MIN));
        let location = if self.reservation.try_grow(bytes) {
            StagedLocation::Memory(Arc::new(batch))
        } else {
            let spilled = batch.to_bytes();
            StagedLocation::File {
                file: self.file.clone(),
                offset: self.file.append(&[&spilled])?,
                length: spilled.len(),
            }
        };
        self.batches.push(StagedBatch { location, bytes, continues });
        Ok(())
    }

    /// Judges by the first series of `batch` alone.
    fn is_continued_by(&self, batch: &SortedBatch) -> bool {
        let (fingerprints, last_time) = &self.previous;
        match (fingerprints.last(), batch.fingerprints.first()) {
            (Some(last), Some(first)) if last == first => batch.times(0).first() > Some(last_time),
            (Some(_), Some(first)) => !fingerprints.contains(first),
            _ => false,
        }
    }
}
