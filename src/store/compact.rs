//! Compaction: merging runs, applying deletions and retention, keeping up the index of series, and giving space back.
//!
//! New blocks are made from a snapshot, without the lock. They replace the old ones only if those are all still there.
//! Invariant: compaction never changes what a query gives.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use roaring::MultiOps;

use super::block::PackedBlock;
use super::block_list::BlockList;
use super::database::ItemKind;
use super::header::BlockHeader;
use super::merge::RUN_WEIGHT;
use super::pack::{BLOCK_SERIES, BLOCK_WEIGHT, SeriesSlice, WEIGHT_BYTES, pack};
use super::pending::PendingBlocks;
use super::selection::{SelectedPoints, SeriesSelection};
use super::{Bucket, Region, Snapshot, Store};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::time::Interval;

/// While writes go on, deletions are applied when there are this many.
const BUSY_DELETIONS: usize = 128;
/// The weight that goes into a block, leaving room so that few series are split.
const UNIT_WEIGHT: u64 = BLOCK_WEIGHT * 2 / 3;
/// The most series that a merge looks at together.
const SELECTED_SERIES: usize = 8 * BLOCK_SERIES;

/// How long one compaction goes on rewriting blocks of older formats, and how many it rewrites at a time.
const FULL_UPGRADE: Duration = Duration::from_secs(10);
const BUSY_UPGRADE: Duration = Duration::from_millis(100);
const UPGRADE_BLOCKS: usize = 16;

/// How much a compaction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Just enough to keep reads quick while writes go on.
    Busy,
    /// Compress everything, and return free space to the file system.
    Full,
}

/// One compaction of the store.
struct CompactionPass {
    effort: Effort,
    /// The last change that it covers, and the time that it counts retention from.
    up_to: i64,
    now: i64,
    upgrades_until: Instant,
}

impl Store {
    /// Compacts every bucket. One that fails does not hold up the others. What is written meanwhile is left for the
    /// next time, so that this ends however fast writes come.
    pub(crate) fn compact(&self, effort: Effort, context: &Context) -> Result<()> {
        let _account = context.enter();
        self.reclaim_around(effort, context, |store| store.compact_buckets(effort, context))
    }

    fn compact_buckets(&self, effort: Effort, context: &Context) -> Result<()> {
        let start = self.snapshot()?;
        let (buckets, up_to, now) = (start.buckets()?, start.sequence(), start.now);
        drop(start);
        let upgrades_until = Instant::now() + if effort == Effort::Full { FULL_UPGRADE } else { BUSY_UPGRADE };
        let pass = CompactionPass { effort, up_to, now, upgrades_until };
        let compact = |bucket: &Bucket| {
            // On a full disk this may fail until the next step has made room.
            let mut indexed = self.extend_index(&bucket.name, effort, context);
            while self.compact_step(&bucket.name, &pass, context)? {
                // Queries read every key that waits to be indexed, so those of a long pass do not wait for its end.
                indexed = indexed.and(self.extend_index(&bucket.name, Effort::Busy, context));
            }
            indexed?;
            self.sweep(&bucket.name, effort, context)?;
            self.merge_lookup(&bucket.name, context)
        };
        let outcomes: Vec<Result<()>> = buckets.iter().map(compact).collect();
        outcomes.into_iter().collect()
    }

    /// Compacts after a commit, unless a [`super::compactor::Compactor`] will. The points are safe, so a failure is only a warning.
    pub(crate) fn compact_after_commit(&self, effort: Effort, context: &Context) {
        if !self.has_compactor()
            && let Err(error) = self.compact(effort, context)
        {
            context.warn(error.context("the change is stored, but compacting it failed"));
        }
    }

    /// Does the most pressing piece of work, and says whether there was one.
    fn compact_step(&self, name: &str, pass: &CompactionPass, context: &Context) -> Result<bool> {
        let CompactionPass { effort, up_to, .. } = *pass;
        context.check()?;
        self.shorten_log(context)?;
        let snapshot = self.private_snapshot()?;
        snapshot.cache().reserve_from(context.resources());
        let Some(bucket) = snapshot.bucket(name)? else { return Ok(false) };
        let headers = snapshot.headers(&bucket)?;
        let headers = &headers[..headers.partition_point(|it| it.run <= up_to)];
        let mut deletions = snapshot.regions(&bucket, ItemKind::Deletion, 0)?;
        let is_due = effort == Effort::Full || deletions.len() >= BUSY_DELETIONS;
        deletions.retain(|deletion| is_due && deletion.sequence <= up_to);
        let purge = || self.using_reserve().purge(&snapshot, &bucket, &deletions, pass, context);
        // Each block in use is in the cache twice: as it is stored, and decoded.
        let Some(blocks) = snapshot.choose_merge_that_fits(&bucket, headers, effort, 2 * context.query_bytes())? else {
            return purge();
        };
        // On a disk that is nearly full the merge may fail, so what frees space goes first.
        if snapshot.disk_usage()?.needs_reserve() && purge()? {
            return Ok(true);
        }
        self.merge(&snapshot, &bucket, &headers[blocks], context).map(|()| true)
    }

    /// Makes one compressed run of the blocks of neighbouring runs.
    fn merge(&self, snapshot: &Snapshot, bucket: &Bucket, old: &[BlockHeader], context: &Context) -> Result<()> {
        let (mut new, mut position) = (PendingBlocks::new(self, bucket.id, context), 0);
        rewrite(snapshot, bucket, old, true, context, &mut |mut block| {
            block.header.run = old[old.len() - 1].run;
            block.header.position = position;
            position += 1;
            new.push(block)
        })?;
        self.replace(bucket, old, &mut new)
    }

    /// Rewrites some of the blocks that hold deleted or expired points or have an older format, and drops the deletions
    /// that no block needs. Says whether it rewrote any.
    fn purge(
        &self,
        snapshot: &Snapshot,
        bucket: &Bucket,
        deletions: &[Region],
        pass: &CompactionPass,
        context: &Context,
    ) -> Result<bool> {
        let headers = snapshot.headers(bucket)?;
        let is_due = |it: &&BlockHeader| has_expired(it, bucket, pass.now) || deletions.iter().any(|d| it.is_hit_by(d));
        let most = snapshot.most_rewritten_blocks()?.min((RUN_WEIGHT / BLOCK_WEIGHT) as usize);
        let mut old: Vec<BlockHeader> = headers.iter().filter(is_due).take(most).cloned().collect();
        if old.is_empty()
            && let Some(last) = deletions.last()
        {
            // Whatever has replaced a block since the snapshot holds no more of the deleted points than it did.
            self.transact(|transaction| transaction.remove_items(bucket.id, ItemKind::Deletion, 0, last.sequence))?;
        }
        if old.is_empty() && Instant::now() < pass.upgrades_until {
            old.extend(headers.iter().filter(|header| !header.is_current()).take(UPGRADE_BLOCKS.min(most)).cloned());
        }
        if !old.is_empty() {
            let in_place = |header: BlockHeader| {
                let mut blocks = Vec::new();
                rewrite(
                    snapshot,
                    bucket,
                    std::slice::from_ref(&header),
                    header.compressed,
                    context,
                    &mut |mut block| {
                        block.header.run = header.run;
                        block.header.position = header.position;
                        blocks.push(block);
                        Ok(())
                    },
                )?;
                Ok(blocks)
            };
            let mut new = PendingBlocks::new(self, bucket.id, context);
            pack_in_parallel(&old, context, in_place, &mut |block| new.push(block))?;
            self.replace(bucket, &old, &mut new)?;
        }
        Ok(!old.is_empty())
    }

    pub(super) fn replace(&self, bucket: &Bucket, old: &[BlockHeader], new: &mut PendingBlocks) -> Result<()> {
        self.change_bucket(bucket, |transaction, bucket| {
            let present: HashSet<i64> = transaction.headers(bucket)?.iter().map(|header| header.id).collect();
            if old.iter().all(|header| present.contains(&header.id)) {
                old.iter().try_for_each(|header| transaction.remove_block(bucket.id, header.id))?;
                let mut gone = old.iter().map(|header| &*header.series).union();
                new.publish(transaction, |header| gone -= &*header.series)?;
                bucket.note_unused_keys(gone.len());
            }
            Ok(())
        })
    }
}

/// Whether a block is worth rewriting for its expired points: they span half of its time, or the oldest expired half a
/// retention period ago. The second holds whatever else is in the block, such as points far in the future.
fn has_expired(header: &BlockHeader, bucket: &Bucket, now: i64) -> bool {
    bucket.retention.is_some_and(|period| {
        let kept_from = now.saturating_sub(period);
        header.start.midpoint(header.stop) < kept_from || header.start < kept_from.saturating_sub(period / 2)
    })
}

/// Hands `emit` the points of `old` that are neither overwritten, deleted nor expired, in new blocks.
fn rewrite(
    snapshot: &Snapshot,
    bucket: &Bucket,
    old: &[BlockHeader],
    compressed: bool,
    context: &Context,
    emit: &mut dyn FnMut(PackedBlock) -> Result<()>,
) -> Result<()> {
    let retained = snapshot.retained(bucket);
    let blocks = Arc::new(BlockList::new(snapshot, bucket, old, retained)?);
    let mut all_series = blocks.series().into_iter().peekable();
    while all_series.peek().is_some() {
        let series = all_series.by_ref().take(SELECTED_SERIES).collect();
        let selection = SeriesSelection::new(snapshot, blocks.clone(), series, retained, context)?;
        let repack = |(positions, range): (Range<usize>, Interval)| {
            let positions: Vec<usize> = positions.collect();
            let SelectedPoints { points, families, .. } = selection.read(snapshot, &positions, range, true)?;
            let slices = families.iter().enumerate().filter_map(|(at, family)| {
                let ((family, ty), rows) = ((*family)?, points.rows(at));
                let (times, words) = (&points.times[rows.clone()], &points.words[rows]);
                Some(SeriesSlice { series: points.series[at].0, family, ty, times, words })
            });
            let mut packed = pack(slices, &points.strings, compressed)?;
            packed.iter_mut().for_each(|block| block.header.clean = snapshot.sequence());
            Ok(packed)
        };
        pack_in_parallel(&units(snapshot, &selection)?, context, repack, emit)?;
    }
    Ok(())
}

/// Packs `units` on all threads, and hands `emit` their blocks in order. It takes a few units at a time, since their
/// blocks wait in memory.
fn pack_in_parallel<T: Clone + Send>(
    units: &[T],
    context: &Context,
    pack: impl Fn(T) -> Result<Vec<PackedBlock>> + Sync,
    emit: &mut dyn FnMut(PackedBlock) -> Result<()>,
) -> Result<()> {
    let for_each_thread = (context.batch_bytes() / (BLOCK_WEIGHT * WEIGHT_BYTES) as usize).max(1);
    for some in units.chunks(for_each_thread * context.threads()) {
        context.parallel(some.to_vec(), &pack)?.into_iter().flatten().try_for_each(&mut *emit)?;
    }
    Ok(())
}

/// Cuts a selection into work for about one block each: several short series, or part of a long one.
fn units(snapshot: &Snapshot, selection: &SeriesSelection) -> Result<Vec<(Range<usize>, Interval)>> {
    let (mut units, mut short, mut filled) = (Vec::new(), 0..0, 0);
    for position in 0..selection.series.len() {
        let weight = selection.weight(position);
        if !short.is_empty() && (filled + weight > UNIT_WEIGHT || short.len() == BLOCK_SERIES) {
            units.push((short, Interval::ALL));
            short = position..position;
            filled = 0;
        }
        if weight <= UNIT_WEIGHT {
            short.end += 1;
            filled += weight;
            continue;
        }
        let mut start = i64::MIN;
        for stop in selection.cuts(snapshot, position, UNIT_WEIGHT)?.into_iter().chain([i64::MAX]) {
            units.push((position..position + 1, Interval { start, stop }));
            start = stop;
        }
        short = position + 1..position + 1;
    }
    units.extend((!short.is_empty()).then_some((short, Interval::ALL)));
    Ok(units)
}
