//! Keeps what was read from a store or a server for a moment, so that not every request reads it again.
//!
//! Invariant: a lease counts from before the read. So whoever commits a change, in any process, and then sleeps for one
//! lease knows that no cache has the old value. What does not exist is never kept, so it shows as soon as it does, and
//! strangers cannot fill the cache.

use std::hash::Hash;
use std::time::{Duration, Instant};

use hashbrown::{Equivalent, HashMap};
use parking_lot::RwLock;

use crate::diagnostic::Result;

/// Values that are each trusted for `MILLISECONDS`.
pub(crate) struct LeaseCache<K, V, const MILLISECONDS: u64>(RwLock<HashMap<K, (V, Instant)>>);

impl<K, V, const MILLISECONDS: u64> Default for LeaseCache<K, V, MILLISECONDS> {
    fn default() -> Self {
        LeaseCache(RwLock::default())
    }
}

impl<K: Hash + Eq, V: Clone, const MILLISECONDS: u64> LeaseCache<K, V, MILLISECONDS> {
    const LEASE: Duration = Duration::from_millis(MILLISECONDS);

    /// The value of `key`, if its lease has not ended.
    pub(crate) fn get(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<V> {
        self.0.read().get(key).filter(|(_, end)| Instant::now() < *end).map(|(value, _)| value.clone())
    }

    /// The value of `key`, from the cache or else from `read`.
    pub(crate) fn get_or_read(&self, key: K, read: impl FnOnce() -> Result<Option<V>>) -> Result<Option<V>> {
        if let Some(known) = self.get(&key) {
            return Ok(Some(known));
        }
        let now = Instant::now();
        let Some(value) = read()? else { return Ok(None) };
        let mut entries = self.0.write();
        if entries.len() == entries.capacity() {
            entries.retain(|_, (_, end)| now < *end);
        }
        entries.insert(key, (value.clone(), now + Self::LEASE));
        Ok(Some(value))
    }

    /// Returns when no cache of this type, in any process, holds anything that was read before this call.
    pub(crate) fn outwait() {
        std::thread::sleep(Self::LEASE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_exists_is_kept() {
        let cache = LeaseCache::<u8, u8, 3_600_000>::default();
        let values = [None, Some(1), Some(2)].map(|stored| cache.get_or_read(0, || Ok(stored)).unwrap());
        assert_eq!(values, [None, Some(1), Some(1)]);
    }

    #[test]
    fn a_lease_ends_and_its_entry_goes() {
        type Brief = LeaseCache<u32, u32, 1>;
        let cache = Brief::default();
        for key in 0..30 {
            cache.get_or_read(key, || Ok(Some(key))).unwrap();
            Brief::outwait();
            assert_eq!(cache.get(&key), None);
        }
        assert!(cache.0.read().len() < 10);
    }
}
