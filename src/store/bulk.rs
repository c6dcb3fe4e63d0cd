//! Writes more points to a bucket than one hold of the write lock should take.
//!
//! Each staged batch gets its series' numbers in a short transaction, and is packed into pending blocks without the
//! lock. Invariant: no point shows before [`BulkWrite::publish`], nor does a bucket that the write creates. In a bucket
//! that exists, the new series' keys do, as those of series without points, which go if the write fails.

use hashbrown::HashMap;
use roaring::RoaringBitmap;

use super::admit::UnpublishedTypes;
use super::database::ItemKind;
use super::fingerprint;
use super::pack::{SeriesSlice, plan_blocks};
use super::pending::PendingBlocks;
use super::staging::{StagedBatch, Staging};
use super::{Bucket, BucketOptions, Region, Snapshot, Store, Transaction};
use crate::context::Context;
use crate::diagnostic::{Result, Span};
use crate::points::Key;
use crate::provider::Written;
use crate::provider::storage::Droppable;

/// A write whose blocks are all packed. Like [`PendingBlocks`], it must outlive the transaction that publishes it.
pub(super) struct BulkWrite {
    store: Store,
    bucket: Bucket,
    /// Whether the write creates the bucket, which is not listed until then.
    is_new: bool,
    /// Until they are published, their runs are numbered from 0.
    blocks: PendingBlocks,
    runs: usize,
    next_position: u32,
    /// The last series and time of the last run, if more blocks may join that run.
    run_end: Option<(u32, i64)>,
    /// For each of its sources.
    pub written: Vec<Written>,
}

impl BulkWrite {
    /// Packs the points of `sources`, oldest first, each with the call to blame. There is no result if the bucket was
    /// deleted meanwhile. `append` is for a bucket that has to be created.
    pub(crate) fn prepare(
        store: &Store,
        name: &str,
        append: bool,
        sources: &[(&Staging, Span)],
        context: &Context,
    ) -> Result<Option<BulkWrite>> {
        let (bucket, is_new) = store.transact(|transaction| {
            let known = transaction.bucket(name)?;
            let is_new = known.is_none();
            let bucket = match known {
                Some(bucket) => bucket,
                None => transaction.new_bucket(name, BucketOptions { append, ..BucketOptions::default() })?,
            };
            Ok((bucket, is_new))
        })?;
        if let Some((_, span)) = sources.first() {
            bucket.refuse_view().map_err(|error| error.at(*span))?;
        }
        let mut write = BulkWrite {
            store: store.clone(),
            blocks: PendingBlocks::new(store, bucket.id, context),
            bucket,
            is_new,
            runs: 0,
            next_position: 0,
            run_end: None,
            written: Vec::new(),
        };
        write.blocks.claim_keys(is_new)?;
        let mut types = UnpublishedTypes { mixed: mixed_fields(sources), period_types: Default::default() };
        for (staging, span) in sources {
            let mut written = Written::default();
            for (position, batch) in staging.batches.iter().enumerate() {
                context.check()?;
                // Batches that overlap will be merged, so compressing them now would be wasted.
                let compressed = batch.continues || staging.batches.get(position + 1).is_some_and(|it| it.continues);
                match write.add(batch, compressed, &mut types, context).map_err(|error| error.at(*span))? {
                    Some(added) => written.add(added),
                    None => return Ok(None),
                }
            }
            write.written.push(written);
        }
        Ok(Some(write))
    }

    /// The bucket as it is now, unless its name has come to mean another or none.
    fn current_bucket(&self, snapshot: &Snapshot) -> Result<Option<Bucket>> {
        Ok(match snapshot.bucket(&self.bucket.name)? {
            None if self.is_new => Some(self.bucket.clone()),
            listed => listed.filter(|listed| listed.id == self.bucket.id),
        })
    }

    fn add(
        &mut self,
        batch: &StagedBatch,
        compressed: bool,
        types: &mut UnpublishedTypes,
        context: &Context,
    ) -> Result<Option<Written>> {
        let batch = batch.load()?;
        let registered = self.store.transact(|transaction| {
            let Some(before) = self.current_bucket(transaction)? else { return Ok(None) };
            let mut bucket = before.clone();
            let admitted = transaction.admit(&mut bucket, &batch, Droppable::Expired, Some(types))?;
            // If the write fails, they never get points. A bucket that it creates goes whole then.
            if !self.is_new && bucket != before {
                bucket.note_unused_keys(bucket.series() - before.series());
                transaction.save(&bucket)?;
            }
            Ok(Some((bucket, admitted)))
        })?;
        let Some((bucket, admitted)) = registered else { return Ok(None) };
        self.bucket = bucket;
        let (slices, points) = (admitted.slices(), &admitted.points);
        self.choose_run(&slices, compressed);
        let plans = plan_blocks(slices, &points.strings);
        for mut block in context.parallel(plans, |plan| plan.pack(&points.strings, compressed))? {
            block.header.run = self.runs as i64 - 1;
            block.header.position = self.next_position;
            self.next_position += 1;
            self.blocks.push(block)?;
        }
        Ok(Some(admitted.written.clone()))
    }

    /// Compressed slices that all come after the last run's join it, so that compaction need not merge them.
    /// Others start a new run.
    fn choose_run(&mut self, slices: &[SeriesSlice], compressed: bool) {
        let (Some(first), Some(last)) = (slices.first(), slices.last()) else { return };
        if !(compressed && self.run_end.is_some_and(|end| end < (first.series, first.times[0]))) {
            self.runs += 1;
            self.next_position = 0;
        }
        self.run_end = compressed.then(|| (last.series, last.times[last.times.len() - 1]));
    }

    /// Whether the bucket is still the one that the blocks were made for.
    pub(crate) fn can_publish(&self, snapshot: &Snapshot) -> Result<bool> {
        Ok(self.current_bucket(snapshot)?.is_some_and(|bucket| !bucket.view))
    }

    /// Makes the points the bucket's newest. [`BulkWrite::can_publish`] must hold in `transaction`.
    pub(crate) fn publish(&mut self, transaction: &mut Transaction) -> Result<()> {
        if self.is_new {
            transaction.changes_catalog = true;
            transaction.save(&self.bucket)?;
        }
        let bucket = transaction.require(&self.bucket.name)?;
        let runs: Vec<i64> = (0..self.runs).map(|_| transaction.next_number()).collect();
        let (sequence, mut touched) = (transaction.next_number(), Vec::new());
        self.blocks.publish(transaction, |header| {
            header.run = runs[header.run as usize];
            header.clean = header.run;
            if !bucket.watchers.is_empty() {
                touched.push(Region { sequence, range: header.extent(), series: RoaringBitmap::clone(&header.series) });
            }
        })?;
        transaction.has_changes = true;
        transaction.put_regions(&bucket, ItemKind::Touched, touched)
    }
}

impl Drop for BulkWrite {
    /// The compaction that follows needs the memory more than the next write needs the index at hand.
    fn drop(&mut self) {
        self.store.0.writer.lock().remove(&self.bucket.id);
    }
}

/// A key for each type of the families to which `sources` give several.
fn mixed_fields<'a>(sources: &[(&'a Staging, Span)]) -> Vec<Key<'a>> {
    let mut families: HashMap<u128, Vec<Key>> = HashMap::new();
    for key in sources.iter().flat_map(|(staging, _)| staging.fields.iter()) {
        let keys = families.entry(fingerprint::of_family(key)).or_default();
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    families.into_values().filter(|keys| keys.len() > 1).flatten().collect()
}
