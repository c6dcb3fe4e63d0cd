//! A bounded cache of decoded items. What it holds stays true, so nothing is ever invalidated.
//!
//! Invariant: all that it holds beyond a few blocks is reserved from the memory pool.

use std::any::Any;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::database::ItemAddress;
use crate::context::{Evictable, Reservation, Resources};
use crate::diagnostic::{Error, Result};

/// How large a cache grows unless it is told that more is worth keeping.
pub(crate) const DEFAULT_BYTES: usize = 32 << 20;
/// Room for the blocks that are being read. Without it, each chunk would load its whole block again.
const UNRESERVED_BYTES: usize = 8 << 20;
/// What an entry costs beyond its value.
const ENTRY_BYTES: usize = 160;

/// An item, and which part or state of it.
pub(crate) type CacheKey = (ItemAddress, i64);
type CachedValue = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub(crate) struct ItemCache(Mutex<Generations>);

/// Entries are evicted from the old generation. When that is empty the young grow old, and use makes one young again.
#[derive(Default)]
struct Generations {
    young: HashMap<CacheKey, (CachedValue, usize)>,
    old: HashMap<CacheKey, (CachedValue, usize)>,
    bytes: usize,
    /// The size that is worth having, if it is above [`DEFAULT_BYTES`].
    wanted: usize,
    reservation: Option<Reservation>,
    /// The memory limit and working limit that the reservation was made under.
    limits: (usize, Option<usize>),
}

impl Generations {
    fn find(&mut self, key: CacheKey) -> Option<CachedValue> {
        if let Some((value, _)) = self.young.get(&key) {
            return Some(value.clone());
        }
        let (value, bytes) = self.old.remove(&key)?;
        self.young.insert(key, (value.clone(), bytes));
        Some(value)
    }

    fn insert(&mut self, key: CacheKey, value: CachedValue, bytes: usize) {
        // Another thread may have loaded it meanwhile.
        if self.find(key).is_some() {
            return;
        }
        self.bytes += bytes;
        while self.bytes > bytes && (self.bytes > self.wanted.max(DEFAULT_BYTES) || !self.try_reserve()) {
            self.evict_some();
        }
        self.young.insert(key, (value, bytes));
    }

    /// Fits the reservation to what is held, and says whether the pool allows that.
    fn try_reserve(&mut self) -> bool {
        let needed = self.bytes.saturating_sub(UNRESERVED_BYTES);
        let Some(reservation) = &mut self.reservation else { return needed == 0 };
        if needed > reservation.bytes() {
            return reservation.try_grow(needed - reservation.bytes());
        }
        reservation.shrink(reservation.bytes() - needed);
        true
    }

    /// Drops about a quarter of the bytes, so that the cost of going through the entries is spread.
    fn evict_some(&mut self) {
        if self.old.is_empty() {
            std::mem::swap(&mut self.old, &mut self.young);
        }
        let target = self.bytes - self.bytes.div_ceil(4);
        for (_, (_, bytes)) in self.old.extract_if(|_, _| true) {
            self.bytes -= bytes;
            if self.bytes <= target {
                break;
            }
        }
    }
}

impl ItemCache {
    /// Lets the cache grow as far as the pool of `resources` allows.
    pub(crate) fn reserve_from(self: &Arc<Self>, resources: &Resources) {
        let limits = (resources.memory_limit, resources.working_limit);
        if self.0.lock().limits == limits {
            return;
        }
        // The pool locks caches to evict them, so it must not be called under this one's lock.
        let reservation = resources.cache_reservation(Arc::<ItemCache>::downgrade(self));
        let mut generations = self.0.lock();
        generations.reservation = Some(reservation);
        generations.limits = limits;
    }

    /// Says that `bytes` are worth keeping, if there is room.
    pub(crate) fn grow_to(&self, bytes: usize) {
        let mut generations = self.0.lock();
        generations.wanted = generations.wanted.max(bytes);
    }

    /// The value at `key`, if it is held.
    pub(crate) fn peek<T: Any + Send + Sync>(&self, key: CacheKey) -> Option<Arc<T>> {
        self.0.lock().find(key)?.downcast().ok()
    }

    /// Holds `value`, which takes so many `bytes`, in the place of any other at `key`.
    pub(crate) fn replace<T: Any + Send + Sync>(&self, key: CacheKey, value: T, bytes: usize) {
        let mut generations = self.0.lock();
        let former = generations.young.remove(&key).or_else(|| generations.old.remove(&key));
        generations.bytes -= former.as_ref().map_or(0, |(_, bytes)| *bytes);
        generations.insert(key, Arc::new(value), bytes + ENTRY_BYTES);
        // Other threads need not wait while a large value is freed.
        drop(generations);
        drop(former);
    }

    /// The keys of all that it holds.
    #[cfg(test)]
    pub(crate) fn keys(&self) -> Vec<CacheKey> {
        let generations = self.0.lock();
        generations.young.keys().chain(generations.old.keys()).copied().collect()
    }

    /// `load` gives the value and its size in bytes.
    pub(crate) fn get<T: Any + Send + Sync>(
        &self,
        key: CacheKey,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        if let Some(value) = self.0.lock().find(key) {
            return value.downcast().map_err(|_| Error::internal("two kinds of value share a key of the cache"));
        }
        let (value, bytes) = load()?;
        let value = Arc::new(value);
        self.0.lock().insert(key, value.clone(), bytes + ENTRY_BYTES);
        Ok(value)
    }
}

impl Evictable for ItemCache {
    fn evict(&self) {
        let mut generations = self.0.lock();
        generations.young = HashMap::new();
        generations.old = HashMap::new();
        generations.bytes = 0;
        generations.try_reserve();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::database::ItemKind;

    #[test]
    fn the_cache_stays_within_its_reservation_and_keeps_what_is_in_use() {
        const MB: usize = 1 << 20;
        let (cache, mut resources) = (Arc::<ItemCache>::default(), Resources::new(1).unwrap());
        resources.working_limit = Some(64 * MB);
        cache.reserve_from(&resources);
        cache.grow_to(usize::MAX);
        let mut loads = 0;
        for number in (1..200).flat_map(|number| [0, number]) {
            let load = || {
                loads += usize::from(number == 0);
                Ok((number, MB))
            };
            assert_eq!(*cache.get((ItemAddress(1, ItemKind::Data, number), 0), load).unwrap(), number);
            assert!(cache.0.lock().bytes <= UNRESERVED_BYTES + 16 * MB);
        }
        assert!(cache.0.lock().bytes > 16 * MB && loads < 20, "{loads} loads");
        cache.evict();
        assert_eq!(cache.0.lock().reservation.as_ref().unwrap().bytes(), 0);
    }
}
