//! The store: one SQLite database that holds buckets of compressed blocks, and small named records.
//!
//! Each write adds a run of blocks and takes the next number in one sequence, which settles which point is newest.
//! Compaction merges neighbouring runs. Reading goes through a [`Snapshot`], and changing through a [`Transaction`].
//!
//! | Job | Modules, from the caller down |
//! |---|---|
//! | Read | `provider`, `matcher`, `postings`, `keys`, `selection`, `header_list`, `block_list`, `fragments`, `block`, `packed`, `chunk` |
//! | Read less | `edge`, `shortcut`, `summary`, `calendar` |
//! | Write a batch | `write`, `sorted`, `admit`, `series_cache`, `lookup`, `field_types`, `pack` |
//! | Write any amount | `writer`, `staging`, `bulk`, `pending` |
//! | Replace a view's rows | `draft` |
//! | Compact | `compactor`, `compact`, `merge`, `index`, `sweep`, `lookup_merge` |
//! | Keep room on the disk | `reclaim`, `disk`, `checkpoint`, `recent` |
//! | Notice faults | `health`, `files`, `raw`, `lock` |
//! | Back up and restore | `backup`, `restore`, `archive` |

mod admit;
mod archive;
mod backup;
mod block;
mod block_list;
mod bucket;
mod bulk;
mod cache;
mod checkpoint;
mod calendar;
mod chunk;
mod compact;
mod compactor;
mod database;
mod disk;
mod draft;
mod edge;
mod encoding;
mod field_types;
mod files;
mod fingerprint;
mod fragments;
mod header;
mod health;
mod index;
mod header_list;
mod keys;
mod lock;
mod lookup;
mod lookup_merge;
mod matcher;
mod merge;
mod pack;
mod packed;
mod pending;
mod postings;
mod preview;
mod provider;
mod raw;
mod recent;
mod reclaim;
mod region;
mod restore;
mod selection;
mod series_cache;
mod snapshot;
mod sorted;
mod staging;
mod storage;
mod sweep;
mod shortcut;
mod summary;
mod transaction;
mod write;
mod writer;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use crate::context::{CommitQueue, Context, Resources};
use crate::diagnostic::{Error, Result};
pub(crate) use crate::provider::Written;
pub(crate) use crate::provider::storage::{WriteOptions, unknown_bucket};
pub(crate) use backup::BackupSummary;
pub(crate) use bucket::{Bucket, BucketOptions, ORGANIZATION_ID, bucket_id};
use cache::ItemCache;
pub(crate) use compact::Effort;
pub(crate) use compactor::Compactor;
use database::Database;
#[cfg(test)]
pub(crate) use database::{FILE_NAME, FORMAT_VERSION};
pub(crate) use draft::{draft_name, is_draft, public_name};
pub(crate) use health::StoreMetrics;
pub(crate) use matcher::Matcher;
pub(crate) use region::Region;
pub(crate) use snapshot::Snapshot;
pub(crate) use transaction::Transaction;

/// Clones are handles on the same store. The default one has no directory: it reads as empty and refuses writes.
#[derive(Clone, Default)]
pub(crate) struct Store(Arc<StoreState>, RoomClaim);

/// How much of the disk the transactions of a handle may use.
#[derive(Clone, Copy, Default, PartialEq)]
enum RoomClaim {
    /// What is free beyond the room that is kept for deleting.
    #[default]
    Ordinary,
    /// All that is free, for compaction.
    Headroom,
    /// The reserve too, for work that frees space. Another program may take it meanwhile, so nothing else gets it.
    Reserve,
}

#[derive(Default)]
struct StoreState {
    database: Database,
    cache: Arc<ItemCache>,
    /// How many queries this process has begun, and how many points it has written.
    queries: AtomicU64,
    points: AtomicU64,
    has_compactor: AtomicBool,
    /// The memory limit that its caches are sized for.
    memory_limit: AtomicUsize,
    /// Holding this is the right to write, within this process.
    writer: Mutex<series_cache::SeriesCaches>,
    /// How often a thread has given up waiting for another process's lock.
    lockouts: AtomicU64,
    queue: CommitQueue<write::QueuedWrite, Result<Written>>,
    commits: Mutex<u64>,
    catalog_version: AtomicU64,
    /// When a commit last found the files in place, and how the disk stood if it had ample room.
    files_in_place: recent::Recent<()>,
    ample_disk: recent::Recent<disk::DiskUsage>,
    /// When and why the latest commit failed, if it did.
    failed_commit: Mutex<Option<(Instant, Error)>>,
    /// Why the checkpoint after a commit failed, until the compactor has reported it.
    failed_checkpoint: Mutex<Option<Error>>,
    compaction_failures: AtomicU64,
    /// Last, so that the database is closed before it is removed.
    _temporary: Option<tempfile::TempDir>,
}

/// The snapshots that one query has opened.
#[derive(Default)]
struct PinnedSnapshots(Mutex<Vec<Arc<Snapshot>>>);

impl Store {
    /// Touches nothing yet. The first write creates the directory.
    pub(crate) fn open(directory: impl Into<PathBuf>) -> Store {
        let state = StoreState { database: Database::new(directory.into()), ..StoreState::default() };
        Store(Arc::new(state), RoomClaim::Ordinary)
    }

    /// A store that is removed when its last handle goes.
    pub(crate) fn temporary() -> Result<Store> {
        let directory = tempfile::tempdir()?;
        let database = Database::new(directory.path().into());
        let state = StoreState { database, _temporary: Some(directory), ..StoreState::default() };
        Ok(Store(Arc::new(state), RoomClaim::Ordinary))
    }

    /// A handle for work that frees space, whose transactions may use the room that is kept for that.
    pub(crate) fn using_reserve(&self) -> Store {
        Store(self.0.clone(), RoomClaim::Reserve)
    }

    /// Where the store is, if it has a place.
    pub(crate) fn directory(&self) -> Option<&Path> {
        self.0.database.directory.as_deref()
    }

    /// Creates the directory, for its owner alone, unless it exists.
    pub(crate) fn create_directory(&self) -> Result<&Path> {
        self.0.database.create_directory()
    }

    /// The store as it is now. Space cannot be reused while a snapshot lives, so let it go soon.
    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Snapshot::begin(self, None).map(Arc::new)
    }

    /// The one snapshot that all the reads of a query share, from the first until [`Store::release`].
    pub(crate) fn snapshot_of(&self, query: &Context) -> Result<Arc<Snapshot>> {
        let pinned = query.attached::<PinnedSnapshots>();
        let mut pinned = pinned.0.lock();
        if let Some(snapshot) = pinned.iter().find(|it| Arc::ptr_eq(&it.store.0, &self.0)) {
            return Ok(snapshot.clone());
        }
        // A process that asks only once would fill a large cache for nothing.
        self.0.cache.grow_to(if self.0.queries.fetch_add(1, Relaxed) > 0 { usize::MAX } else { 0 });
        self.fit_caches_to(query.resources());
        Ok(pinned.push_mut(self.snapshot()?).clone())
    }

    /// A number that rises whenever this process changes a record, or creates or deletes a bucket.
    pub(crate) fn catalog_version(&self) -> u64 {
        self.0.catalog_version.load(std::sync::atomic::Ordering::Acquire)
    }

    /// Lets the caches grow as far as a process with these resources can afford.
    pub(crate) fn fit_caches_to(&self, resources: &Resources) {
        self.0.memory_limit.store(resources.working_limit.unwrap_or(resources.memory_limit), Relaxed);
        self.0.cache.reserve_from(resources);
    }

    /// A snapshot for upkeep, whose reads stay out of the queries' cache.
    fn private_snapshot(&self) -> Result<Snapshot> {
        Snapshot::begin(self, Some(snapshot::SnapshotUse::Compact))
    }

    /// Whether a thread of this process compacts the store in the background.
    fn has_compactor(&self) -> bool {
        self.0.has_compactor.load(Relaxed)
    }

    /// Makes `snapshot` the one that a query reads, so that several queries can see the same state.
    pub(crate) fn pin(query: &Context, snapshot: Arc<Snapshot>) {
        query.attached::<PinnedSnapshots>().0.lock().insert(0, snapshot);
    }

    /// Lets go of a query's snapshots.
    pub(crate) fn release(query: &Context) {
        query.attached::<PinnedSnapshots>().0.lock().clear();
    }
}
