//! Frees space: removes deleted buckets and dead blocks, and returns free pages to the file system.
//!
//! Invariant: each step is a transaction that is small beside the room on the disk, and that leaves a record of what
//! remains. So the work gets through on a full disk, and any later compaction resumes it after a kill.

use std::ops::Range;

use bytesize::MIB;

use super::database::{ItemKind, PAGE_BYTES, let_others_write};
use super::header::BlockHeader;
use super::merge::choose_merge;
use super::pending::PendingBlocks;
use super::{Bucket, Effort, RoomClaim, Snapshot, Store, Transaction};
use crate::context::Context;
use crate::diagnostic::Result;

/// The records under this prefix give the ids of deleted buckets that still have items.
const DELETED_BUCKETS: &str = "deleted-bucket/";
/// The most items that go in the transaction that deletes their bucket, and in each later one.
const FIRST_ITEMS: u64 = 64;
const STEP_ITEMS: u64 = 512;
/// The room that rewriting one block may take, in the log and in the file.
const REWRITE_BYTES: u64 = 8 * MIB;
/// While writes go on, free pages are left for them to use, up to this much or a quarter of the file.
const SPARE_BYTES: u64 = 256 * MIB;

impl Transaction<'_> {
    /// Removes the items of a bucket that is no longer listed. If they are many, compaction removes the rest.
    pub(super) fn remove_all_items(&mut self, bucket: i64) -> Result<()> {
        self.indexes.remove(&bucket);
        self.remove_some_items(bucket, FIRST_ITEMS).map(drop)
    }

    /// Says whether any are left.
    fn remove_some_items(&mut self, bucket: i64, most: u64) -> Result<bool> {
        // An item can change a page of the table and one of its index.
        let count = (self.usage.step_pages() / 2).min(most) as i64;
        let sql = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE bucket = ? LIMIT ?)";
        self.execute(sql, (bucket, count))?;
        let has_more = !self.rows("SELECT 1 FROM items WHERE bucket = ? LIMIT 1", [bucket], |_| Ok(()))?.is_empty();
        let key = format!("{DELETED_BUCKETS}{bucket}");
        if has_more {
            self.store_record(&key, &[])?;
        } else {
            self.execute("DELETE FROM records WHERE key = ?", [key])?;
        }
        Ok(has_more)
    }
}

impl Store {
    /// Frees what takes no room to free, then runs `compact_buckets`, and then returns the free pages. A failure of
    /// one of these does not stop the next.
    pub(super) fn reclaim_around(
        &self,
        effort: Effort,
        context: &Context,
        compact_buckets: impl FnOnce(&Store) -> Result<()>,
    ) -> Result<()> {
        let store = self.using_reserve();
        let freed = store.free_without_rewriting(effort, context);
        let compacted = compact_buckets(&Store(self.0.clone(), RoomClaim::Headroom));
        let returned = store.vacuum(effort, context);
        if self.0.database.is_open() {
            self.0.database.fill_reserve(&mut self.disk_usage()?);
        }
        freed.and(compacted).and(returned)
    }

    /// Compacts if the disk is tight and nothing does so in the background. Otherwise a write could be refused for
    /// ever over space that a killed or failed command did not get to return.
    pub(super) fn reclaim_if_tight(&self, context: &Context) {
        if !self.has_compactor() && self.disk_usage().is_ok_and(|usage| usage.is_tight()) {
            // The write reports whatever is still wrong.
            _ = self.compact(Effort::Full, context);
        }
    }

    fn free_without_rewriting(&self, effort: Effort, context: &Context) -> Result<()> {
        let deleted = self.snapshot()?.record_names(DELETED_BUCKETS)?;
        for bucket in deleted.iter().filter_map(|id| id.parse().ok()) {
            self.in_steps(context, || self.transact(|it| it.remove_some_items(bucket, STEP_ITEMS)))?;
        }
        let is_tight = self.disk_usage()?.is_tight();
        if effort == Effort::Full || is_tight {
            self.delete_orphans()?;
        }
        if is_tight {
            let buckets = self.snapshot()?.buckets()?;
            let remove = |bucket: &Bucket| self.in_steps(context, || self.remove_dead_blocks(&bucket.name, context));
            let outcomes: Vec<Result<()>> = buckets.iter().map(remove).collect();
            self.vacuum(effort, context)?;
            return outcomes.into_iter().collect();
        }
        if !deleted.is_empty() && effort == Effort::Busy {
            self.vacuum(Effort::Full, context)?;
        }
        Ok(())
    }

    /// Repeats `step` while it says that there is more to do.
    fn in_steps(&self, context: &Context, mut step: impl FnMut() -> Result<bool>) -> Result<()> {
        loop {
            context.check()?;
            self.shorten_log(context)?;
            if !step()? {
                return Ok(());
            }
            let_others_write();
        }
    }

    /// Removes some blocks whose points are all deleted or expired, and says whether there may be more.
    fn remove_dead_blocks(&self, name: &str, context: &Context) -> Result<bool> {
        // A block is three items.
        let most = (self.disk_usage()?.step_pages() / 6).max(1) as usize;
        let snapshot = self.private_snapshot()?;
        let Some(bucket) = snapshot.bucket(name)? else { return Ok(false) };
        let (deletions, kept) = (snapshot.regions(&bucket, ItemKind::Deletion, 0)?, snapshot.retained(&bucket));
        let is_dead =
            |header: &&BlockHeader| header.stop <= kept.start || deletions.iter().any(|it| header.is_covered_by(it));
        let dead: Vec<BlockHeader> = snapshot.headers(&bucket)?.iter().filter(is_dead).take(most).cloned().collect();
        drop(snapshot);
        if !dead.is_empty() {
            self.replace(&bucket, &dead, &mut PendingBlocks::new(self, bucket.id, context))?;
        }
        Ok(dead.len() == most)
    }

    /// Returns the pages that are free now to the file system, but for those that a busy store will soon use.
    fn vacuum(&self, effort: Effort, context: &Context) -> Result<()> {
        let usage = self.disk_usage()?;
        let returns_all = effort == Effort::Full || usage.is_tight() && usage.needs_reserve();
        let spare = if returns_all { 0 } else { SPARE_BYTES.max(usage.file / 4).min(usage.room() / 4) };
        let free: Option<u32> = self.snapshot()?.rows("PRAGMA freelist_count", (), |row| row.get(0))?.pop();
        let mut left = u64::from(free.unwrap_or(0)).saturating_sub(spare / PAGE_BYTES);
        let has_work = left > 0;
        if has_work {
            self.in_steps(context, || {
                self.transact(|transaction| {
                    let pages = transaction.usage.step_pages().min(left);
                    left -= pages;
                    transaction.execute(&format!("PRAGMA incremental_vacuum({pages})"), ())
                })?;
                Ok(left > 0)
            })?;
        }
        if effort == Effort::Full || has_work { self.0.database.empty_log() } else { Ok(()) }
    }
}

impl Snapshot {
    /// As [`choose_merge`], but only a merge whose new blocks will fit on the disk beside the old ones.
    pub(super) fn choose_merge_that_fits(
        &self,
        bucket: &Bucket,
        headers: &[BlockHeader],
        effort: Effort,
        memory: usize,
    ) -> Result<Option<Range<usize>>> {
        let Some(blocks) = choose_merge(headers, effort, memory) else { return Ok(None) };
        let mut usage = self.disk_usage()?;
        if !usage.is_tight() {
            return Ok(Some(blocks));
        }
        self.store.0.database.fill_reserve(&mut usage);
        // They are written twice: to the log, and to the file.
        let room = usage.room() / 2;
        let Some(blocks) = choose_merge(headers, effort, memory.min(room as usize)) else { return Ok(None) };
        let mut bytes = 0;
        for header in &headers[blocks.clone()] {
            let sql = "SELECT length(bytes) FROM items WHERE bucket = ? AND kind IN (?, ?) AND number = ?";
            let parameters = (bucket.id, ItemKind::Directory as i64, ItemKind::Data as i64, header.id);
            bytes += self.rows(sql, parameters, |row| row.get::<_, u32>(0))?.into_iter().map(u64::from).sum::<u64>();
        }
        Ok((bytes <= room).then_some(blocks))
    }

    /// How many blocks there is room to rewrite before the old ones are removed.
    pub(super) fn most_rewritten_blocks(&self) -> Result<usize> {
        Ok((self.disk_usage()?.working_room() / REWRITE_BYTES).clamp(1, u32::MAX.into()) as usize)
    }
}
