//! Remembers which bucket a database of InfluxDB 1 leads to, so that not every write reads the store for that.
//!
//! Invariant: this process's changes show at once, and another's within one [`LEASE`].

use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::RwLock;

use crate::diagnostic::Result;
use crate::store::Store;

const LEASE: Duration = Duration::from_millis(100);

/// By database and policy. Only buckets that exist are kept.
#[derive(Default)]
pub(super) struct DatabaseCache(RwLock<HashMap<(String, Option<String>), CachedBucket>>);

struct CachedBucket {
    name: String,
    catalog_version: u64,
    until: Instant,
}

impl DatabaseCache {
    /// The bucket of a database and policy, if it exists. `find` reads that from `store`.
    pub(super) fn get(
        &self,
        store: &Store,
        (database, policy): (&str, Option<&str>),
        find: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let key = (database.to_string(), policy.map(String::from));
        let (catalog_version, now) = (store.catalog_version(), Instant::now());
        let is_current = |it: &CachedBucket| it.catalog_version == catalog_version && now < it.until;
        if let Some(known) = self.0.read().get(&key).filter(|it| is_current(it)) {
            return Ok(Some(known.name.clone()));
        }
        let Some(name) = find()? else { return Ok(None) };
        let mut cached = self.0.write();
        if cached.len() == cached.capacity() {
            cached.retain(|_, it| is_current(it));
        }
        cached.insert(key, CachedBucket { name: name.clone(), catalog_version, until: now + LEASE });
        Ok(Some(name))
    }
}
