//! Compaction: merging runs, applying deletions and retention, extending the postings and giving space back.
//!
//! New blocks are made from a snapshot, without the lock. They replace the old ones only if those are all still there.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashbrown::HashSet;

use super::block::{Header, Packed};
use super::database::{Kind, LOCK_WAIT};
use super::pack::{BLOCK_SERIES, BLOCK_WEIGHT, Stretch, pack};
use super::selection::Selection;
use super::snapshot::Purpose;
use super::{Bucket, Region, Snapshot, Store};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Type;
use crate::time::Interval;

/// No merge makes a heavier run, which bounds its time and memory.
const RUN_WEIGHT: u64 = 32 << 20;
/// The same for fresh runs, which a merge holds in memory.
const FRESH_WEIGHT: u64 = 8 << 20;
/// While writes go on, runs of one kind are merged when there are this many.
const BUSY_RUNS: usize = 32;
/// While writes go on, deletions are applied when there are this many.
const BUSY_DELETIONS: usize = 128;
/// The points that go into a block, leaving room so that few series are split.
const UNIT_POINTS: usize = BLOCK_WEIGHT as usize * 2 / 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Just enough to keep reads quick while writes go on.
    Busy,
    /// Compress everything, and return free space to the file system.
    Full,
}

impl Store {
    /// Compacts every bucket. One that fails does not hold up the others. What is written meanwhile is left for the
    /// next time, so that this ends however fast writes come.
    pub fn compact(&self, effort: Effort, context: &Context) -> Result<()> {
        let (buckets, up_to) = self.snapshot().and_then(|snapshot| Ok((snapshot.buckets()?, snapshot.sequence())))?;
        let compact = |bucket: &Bucket| {
            for _ in bucket.unindexed_groups() {
                context.check()?;
                self.transact(|transaction| transaction.index(&bucket.name))?;
            }
            while self.compact_step(&bucket.name, up_to, effort, context)? {}
            Ok(())
        };
        let outcomes: Vec<Result<()>> = buckets.iter().map(compact).collect();
        if effort == Effort::Full {
            self.shrink()?;
        }
        outcomes.into_iter().collect()
    }

    /// Compacts after a commit, unless a [`super::Keeper`] will. The points are safe, so a failure is only a warning.
    pub fn tidy(&self, effort: Effort, context: &Context) {
        if !self.0.has_keeper.load(Relaxed)
            && let Err(error) = self.compact(effort, context)
        {
            context.warn(error.context("the change is stored, but compacting it failed"));
        }
    }

    /// Does the most pressing piece of work, and says whether there was one.
    fn compact_step(&self, name: &str, up_to: i64, effort: Effort, context: &Context) -> Result<bool> {
        context.check()?;
        let snapshot = Snapshot::begin(self, Some(Purpose::Compact))?;
        let Some(bucket) = snapshot.bucket(name)? else { return Ok(false) };
        let headers = snapshot.headers(&bucket)?;
        if let Some(window) = choose(&headers[..headers.partition_point(|it| it.run <= up_to)], effort) {
            let (old, run) = (&headers[window.clone()], headers[window.end - 1].run);
            let mut new = rewrite(&snapshot, &bucket, old, true, context)?;
            (0..).zip(&mut new).for_each(|(position, it)| (it.header.run, it.header.position) = (run, position));
            return self.replace(&bucket, old, new).map(|()| true);
        }
        let mut deletions = snapshot.regions(&bucket, Kind::Deletion, 0)?;
        let is_due = effort == Effort::Full || deletions.len() >= BUSY_DELETIONS;
        deletions.retain(|deletion| is_due && deletion.sequence <= up_to);
        self.purge(&snapshot, &bucket, &deletions, context)
    }

    /// Rewrites some of the blocks that hold deleted or mostly expired points, or else drops spent deletions.
    fn purge(&self, snapshot: &Snapshot, bucket: &Bucket, deletions: &[Region], context: &Context) -> Result<bool> {
        let (headers, kept_from) = (snapshot.headers(bucket)?, snapshot.retained(bucket).start);
        let is_due = |header: &&Header| {
            header.start.midpoint(header.stop) < kept_from || deletions.iter().any(|it| header.is_hit_by(it))
        };
        let old: Vec<Header> =
            headers.iter().filter(is_due).take((RUN_WEIGHT / BLOCK_WEIGHT) as usize).copied().collect();
        if !old.is_empty() {
            let in_place = |header: Header| {
                let mut new = rewrite(snapshot, bucket, &[header], header.settled, context)?;
                new.iter_mut().for_each(|it| (it.header.run, it.header.position) = (header.run, header.position));
                Ok(new)
            };
            self.replace(bucket, &old, context.parallel(old.clone(), in_place)?.into_iter().flatten().collect())?;
        } else if let Some(last) = deletions.last() {
            // Whatever has replaced a block since the snapshot holds no more of the deleted points than it did.
            self.transact(|transaction| transaction.remove_items(bucket.id, Kind::Deletion, 0, last.sequence))?;
        }
        Ok(!old.is_empty())
    }

    fn replace(&self, bucket: &Bucket, old: &[Header], new: Vec<Packed>) -> Result<()> {
        self.transact(|transaction| {
            let present: HashSet<i64> = transaction.headers(bucket)?.iter().map(|header| header.id).collect();
            if old.iter().all(|header| present.contains(&header.id)) {
                old.iter().try_for_each(|header| transaction.remove_block(bucket, header.id))?;
                new.into_iter().try_for_each(|block| transaction.put_block(bucket, block))?;
            }
            Ok(())
        })
    }

    fn shrink(&self) -> Result<()> {
        let free_pages: Option<i64> = self.snapshot()?.rows("PRAGMA freelist_count", (), |row| row.get(0))?.pop();
        if free_pages > Some(0) {
            self.transact(|transaction| transaction.execute("PRAGMA incremental_vacuum", ()))?;
        }
        let Some(connection) = self.0.database.connect()? else { return Ok(()) };
        // Waiting for readers would hold up writers, so the log is emptied only if nobody is using it.
        connection.busy_timeout(Duration::ZERO)?;
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", (), |_| Ok(()))?;
        connection.busy_timeout(LOCK_WAIT)?;
        self.0.database.recycle(connection);
        Ok(())
    }
}

/// The blocks of the newest stretch of runs that is worth merging. A settled run joins only newer ones of about
/// its weight, so that a point is rewritten a logarithmic number of times.
fn choose(headers: &[Header], effort: Effort) -> Option<Range<usize>> {
    let runs: Vec<&[Header]> = headers.chunk_by(|a, b| a.run == b.run).collect();
    let weights: Vec<u64> = runs.iter().map(|run| run.iter().map(|header| header.weight).sum()).collect();
    for end in (1..=runs.len()).rev() {
        let (mut start, mut weight, mut fresh) = (end, 0, 0);
        while let Some(older) = start.checked_sub(1) {
            let is_settled = runs[older][0].settled;
            let joins = (!is_settled || weights[older] <= 2 * weight)
                && (effort == Effort::Full || is_settled == runs[end - 1][0].settled)
                && fresh < FRESH_WEIGHT
                && weight + weights[older] <= RUN_WEIGHT;
            if start < end && !joins {
                break;
            }
            (start, weight) = (older, weight + weights[older]);
            fresh += if is_settled { 0 } else { weights[older] };
        }
        let is_due = match effort {
            Effort::Busy => end - start >= BUSY_RUNS || fresh >= FRESH_WEIGHT,
            Effort::Full => end - start > 1 || fresh > 0,
        };
        if is_due {
            let blocks = |runs: &[&[Header]]| runs.iter().map(|run| run.len()).sum();
            return Some(blocks(&runs[..start])..blocks(&runs[..end]));
        }
    }
    None
}

/// The points of `old` that are neither overwritten, deleted nor expired, in new blocks.
fn rewrite(
    snapshot: &Snapshot,
    bucket: &Bucket,
    old: &[Header],
    settled: bool,
    context: &Context,
) -> Result<Vec<Packed>> {
    let selection = Selection::new(snapshot, bucket, old, None, snapshot.retained(bucket))?;
    let repack = |(positions, range): (Vec<usize>, Interval)| {
        let points = selection.read(snapshot, &positions, range, true)?;
        let stretches = positions.iter().enumerate().filter_map(|(at, &position)| {
            let ((family, ty), rows) = (selection.kind(position)?, points.rows(at));
            let (times, words) = (&points.times[rows.clone()], &points.words[rows]);
            Some(Stretch { series: selection.series[position], family, ty, times, words })
        });
        pack(stretches, &points.strings, settled)
    };
    let units = units(&selection, snapshot.retained(bucket));
    let mut new: Vec<Packed> = context.parallel(units, repack)?.into_iter().flatten().collect();
    new.iter_mut().for_each(|block| block.header.clean = snapshot.sequence());
    Ok(new)
}

/// Cuts a selection into work for about one block each: several short series, or part of a long one.
fn units(selection: &Selection, range: Interval) -> Vec<(Vec<usize>, Interval)> {
    /// What a string is taken to weigh.
    const STRING_WEIGHT: usize = 4;
    let (mut units, mut short, mut filled) = (Vec::new(), Vec::new(), 0);
    for position in 0..selection.series.len() {
        let Some((_, ty)) = selection.kind(position) else { continue };
        let each = if ty == Type::Str { STRING_WEIGHT } else { 1 };
        let weight = selection.size(position, range).0 * each;
        if !short.is_empty() && (filled + weight > UNIT_POINTS || short.len() == BLOCK_SERIES) {
            units.push((std::mem::take(&mut short), range));
            filled = 0;
        }
        if weight <= UNIT_POINTS {
            short.push(position);
            filled += weight;
            continue;
        }
        let mut extents: Vec<(usize, Interval)> = selection.extents(position).collect();
        extents.sort_by_key(|(_, extent)| extent.start);
        let (mut start, mut taken) = (range.start, 0);
        for (points, extent) in extents {
            if taken >= UNIT_POINTS && extent.start > start {
                units.push((vec![position], Interval { start, stop: extent.start }));
                (start, taken) = (extent.start, 0);
            }
            taken += points * each;
        }
        units.push((vec![position], Interval { start, stop: range.stop }));
    }
    units.extend((!short.is_empty()).then_some((short, range)));
    units
}
