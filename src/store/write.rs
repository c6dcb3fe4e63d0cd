//! Adds a batch of points to a bucket, as one new run, within one transaction.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use roaring::RoaringBitmap;

use super::database::ItemKind;
use super::header::BlockHeader;
use super::pack::{SeriesSlice, pack};
use super::sorted::SortedBatch;
use super::{Bucket, BucketOptions, Region, Store, Transaction};
use crate::context::CommitGroup;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::points::Batch;
use crate::provider::Written;
use crate::provider::storage::{Droppable, WriteOptions};
use crate::time::Interval;

/// A batch this large is compressed at once.
const COMPRESSED_POINTS: usize = 8 << 20;

/// A write that the next holder of the lock will make.
pub(super) struct QueuedWrite {
    bucket: String,
    sorted: SortedBatch,
    options: WriteOptions,
}

impl Store {
    /// Writes durably, creating the bucket if need be. Writes from several threads share one commit.
    pub(crate) fn write(&self, bucket: &str, batch: Batch, options: WriteOptions) -> Result<Written> {
        self.0.points.fetch_add(batch.len() as u64, Relaxed);
        let write = |transaction: &mut Transaction, it: &QueuedWrite| {
            transaction.write_named(&it.bucket, &it.sorted, it.options.append, it.options.droppable())
        };
        let commit_all = |group: &mut CommitGroup<QueuedWrite, _>| {
            let together: Result<Vec<Written>> = self.transact(|transaction| {
                (0..).map_while(|position| Some(write(transaction, group.get(position)?))).collect()
            });
            match together {
                Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
                // Those that arrived meanwhile have waited for the same lock.
                Err(error) if error.kind == ErrorKind::Timeout => {
                    (0..).map_while(|position| group.get(position).map(|_| Err(error.clone()))).collect()
                }
                Err(error) if group.items().len() == 1 => vec![Err(error)],
                // One write's mistake must not fail the others.
                Err(_) => group.items().map(|alone| self.transact(|transaction| write(transaction, alone))).collect(),
            }
        };
        let outcome = self
            .0
            .queue
            .submit(QueuedWrite { bucket: bucket.into(), sorted: SortedBatch::new(batch), options }, commit_all);
        outcome.unwrap_or_else(|| Err(Error::internal("a shared commit was abandoned")))
    }
}

impl Transaction<'_> {
    /// Creates the bucket if need be. Refuses a view.
    #[cfg(test)]
    pub(crate) fn write(&mut self, name: &str, batch: Batch, options: WriteOptions) -> Result<Written> {
        self.write_named(name, &SortedBatch::new(batch), options.append, options.droppable())
    }

    /// Writes the points that have not expired to a bucket that exists, even if it is a view's.
    pub(crate) fn write_view(&mut self, name: &str, batch: Batch) -> Result<Written> {
        self.write_sorted(self.require(name)?, &SortedBatch::new(batch), Droppable::Expired)
    }

    pub(super) fn write_named(
        &mut self,
        name: &str,
        sorted: &SortedBatch,
        append: bool,
        droppable: Droppable,
    ) -> Result<Written> {
        let bucket = match self.bucket(name)? {
            Some(bucket) => bucket,
            None => self.create_bucket(name, BucketOptions { append, ..BucketOptions::default() })?,
        };
        bucket.refuse_view()?;
        self.write_sorted(bucket, sorted, droppable)
    }

    fn write_sorted(&mut self, before: Bucket, sorted: &SortedBatch, droppable: Droppable) -> Result<Written> {
        let mut bucket = before.clone();
        let admitted = self.admit(&mut bucket, sorted, droppable, None)?;
        if bucket != before {
            self.save(&bucket)?;
        }
        let (slices, points, written) = (admitted.slices(), &admitted.points, admitted.written.clone());
        let run = self.next_number();
        if !bucket.watchers.is_empty() {
            self.put_regions(&bucket, ItemKind::Touched, touched_by(&slices, run))?;
        }
        for (position, block) in (0..).zip(pack(slices, &points.strings, written.points >= COMPRESSED_POINTS)?) {
            let header = self.put_block_body(bucket.id, block)?;
            self.put_header(bucket.id, &BlockHeader { run, position, clean: run, ..header })?;
            self.has_changes = true;
        }
        Ok(written)
    }
}

/// Each series' times are split at wide gaps, so that one late point does not mark all the time since.
fn touched_by(slices: &[SeriesSlice], sequence: i64) -> Vec<Region> {
    const MOST_INTERVALS: u64 = 16;
    let mut touched = BTreeMap::<(i64, i64), RoaringBitmap>::new();
    for &SeriesSlice { series, times, .. } in slices {
        let wide = times[times.len() - 1].abs_diff(times[0]) / MOST_INTERVALS;
        for close in times.chunk_by(|a, b| b.abs_diff(*a) <= wide) {
            touched.entry((close[0], close[close.len() - 1] + 1)).or_default().insert(series);
        }
    }
    touched
        .into_iter()
        .map(|((start, stop), series)| Region { sequence, range: Interval { start, stop }, series })
        .collect()
}
