//! Gives the series of a write their numbers in the bucket, and remembers those of recent writes.
//!
//! A family is the series of one field of one measurement. Their values tend to be alike, and mostly have one type.
//!
//! Invariant: a bucket's cache has every key that its lookup table lacks, so a series in neither is new. A cache can be
//! thrown away at any time, and is when it has grown large or old, when keys are dropped, or when its transaction fails.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::encoding::{FIELD_TYPES, type_number};
use super::field_types::PeriodTypes;
use super::fingerprint::{self, FingerprintTable};
use super::lookup::family_hash;
use super::sorted::SortedBatch;
use super::{Bucket, Transaction};
use crate::diagnostic::Result;
use crate::frame::Type;
use crate::points::Key;

/// By the id of their bucket.
pub(super) type SeriesCaches = HashMap<i64, SeriesCache>;

/// About what a series or a family takes in a cache, however long its key is.
const ENTRY_BYTES: usize = 36;
/// The caches may take this part of the memory limit, or else the least bytes.
const MEMORY_SHARE: usize = 8;
const LEAST_BYTES: usize = 8 << 20;
/// After this long a cache starts again, so that it holds only the series that are still written.
const LIFETIME: Duration = Duration::from_secs(3600);

/// What writing knows of a bucket's series.
pub(super) struct SeriesCache {
    series: FingerprintTable,
    /// For each of `series`, its number in the bucket and its position among the families.
    entries: Vec<(u32, u32)>,
    families: FingerprintTable,
    family_entries: Vec<Family>,
    pub period_types: PeriodTypes,
    /// The series number up to which keys have been read, and the bucket's count of sweeps then.
    loaded: u32,
    sweeps: i64,
    /// Whether it has all of the bucket's keys, so that the lookup table need not be searched.
    is_complete: bool,
    made: Instant,
    pub is_uncommitted: bool,
}

#[derive(Clone, Copy)]
struct Family {
    /// A bit for each type that its series may have.
    types: u8,
    /// Whether `types` has those in the lookup table.
    is_looked_up: bool,
    /// What blocks know it by. Families with the same label share chunks.
    label: u32,
}

/// What a bucket knows of a series that is written to it.
#[derive(Clone, Copy)]
pub(super) struct Resolved {
    /// Its number, unless it is new.
    pub series: Option<u32>,
    /// Its family's label.
    pub family: u32,
    /// Whether its family may have several types.
    pub is_mixed: bool,
    family_position: u32,
}

fn bit(ty: Type) -> u8 {
    1 << type_number(ty)
}

impl SeriesCache {
    fn new(bucket: &Bucket) -> SeriesCache {
        SeriesCache {
            series: FingerprintTable::default(),
            entries: Vec::new(),
            families: FingerprintTable::default(),
            family_entries: Vec::new(),
            period_types: PeriodTypes::default(),
            loaded: bucket.index.hashed,
            sweeps: bucket.index.sweeps,
            is_complete: bucket.index.segments.is_empty(),
            made: Instant::now(),
            is_uncommitted: true,
        }
    }

    fn bytes(&self) -> usize {
        (self.entries.len() + self.family_entries.len()) * ENTRY_BYTES
    }

    /// The position of a key's family, which from now on may have the key's type.
    fn note_family(&mut self, key: Key) -> u32 {
        /// Labels take three bytes in a block's directory.
        const LABEL_BITS: u32 = 21;
        let fingerprint = fingerprint::of_family(key);
        let guess = self.entries.last().map_or(0, |entry| entry.1);
        let position = self.families.find(fingerprint, guess).unwrap_or_else(|| {
            let label = family_hash(key) >> (u32::BITS - LABEL_BITS);
            self.family_entries.push(Family { types: 0, is_looked_up: self.is_complete, label });
            self.families.add(fingerprint)
        });
        self.family_entries[position as usize].types |= bit(key.ty);
        position
    }

    fn add(&mut self, fingerprint: u128, series: u32, family: u32) {
        self.series.add(fingerprint);
        self.entries.push((series, family));
    }

    /// Completes the types of the families at `positions`. `key` gives a key of the family at a place among them.
    fn look_up_families<'a>(
        &mut self,
        transaction: &Transaction,
        bucket: &Bucket,
        positions: impl Iterator<Item = u32>,
        key: impl Fn(u32) -> Key<'a>,
    ) -> Result<()> {
        let (mut keys, mut families) = (Vec::new(), Vec::new());
        for (place, position) in (0..).zip(positions) {
            let family = &mut self.family_entries[position as usize];
            if family.is_looked_up {
                continue;
            }
            family.is_looked_up = true;
            for ty in FIELD_TYPES.into_iter().filter(|&ty| family.types & bit(ty) == 0) {
                keys.push(Key { ty, ..key(place) });
                families.push(position);
            }
        }
        for found in transaction.look_up_families(bucket, &keys)? {
            self.family_entries[families[found] as usize].types |= bit(keys[found].ty);
        }
        Ok(())
    }

    /// Finds each series of a batch. `others` are further keys of the same write, whose types count too.
    pub(crate) fn resolve(
        &mut self,
        transaction: &Transaction,
        bucket: &Bucket,
        batch: &SortedBatch,
        others: &[Key],
    ) -> Result<Vec<Resolved>> {
        others.iter().for_each(|&key| _ = self.note_family(key));
        let (mut resolved, mut missing) = (Vec::with_capacity(batch.keys.len()), Vec::new());
        // Writers mostly send their series in the same order each time.
        let mut guess = 0;
        for (position, &fingerprint) in (0..).zip(&batch.fingerprints) {
            let (series, family_position) = match self.series.find(fingerprint, guess) {
                Some(entry) => {
                    guess = entry + 1;
                    let (series, family) = self.entries[entry as usize];
                    (Some(series), family)
                }
                None => {
                    missing.push(position);
                    (None, self.note_family(batch.keys.get(position)))
                }
            };
            resolved.push(Resolved { series, family_position, family: 0, is_mixed: false });
        }
        if !self.is_complete {
            let keys: Vec<Key> = missing.iter().map(|&position| batch.keys.get(position)).collect();
            for (position, series) in missing.into_iter().zip(transaction.look_up_series(bucket, &keys)?) {
                let Some(series) = series else { continue };
                let found = &mut resolved[position as usize];
                found.series = Some(series);
                self.add(batch.fingerprints[position as usize], series, found.family_position);
            }
            let families = resolved.iter().map(|it| it.family_position);
            self.look_up_families(transaction, bucket, families, |position| batch.keys.get(position))?;
        }
        for found in &mut resolved {
            let family = self.family_entries[found.family_position as usize];
            found.family = family.label;
            found.is_mixed = !family.types.is_power_of_two();
        }
        Ok(resolved)
    }

    /// Stores the keys of the new series at `positions` of a batch, and numbers them. The caller must save `bucket`.
    pub(crate) fn register(
        &mut self,
        transaction: &mut Transaction,
        bucket: &mut Bucket,
        batch: &SortedBatch,
        positions: &[u32],
        resolved: &mut [Resolved],
    ) -> Result<()> {
        let keys: Vec<Key> = positions.iter().map(|&position| batch.keys.get(position)).collect();
        self.is_uncommitted |= !keys.is_empty();
        for (&position, series) in positions.iter().zip(transaction.append_keys(bucket, &keys)?) {
            let new = &mut resolved[position as usize];
            new.series = Some(series);
            bucket.index.has_mixed_types |= new.is_mixed;
            self.add(batch.fingerprints[position as usize], series, new.family_position);
        }
        self.loaded = bucket.next_series;
        Ok(())
    }
}

impl Transaction<'_> {
    /// Takes a bucket's cache out, up to date with what other processes have written. The caller puts it back once its
    /// work has succeeded, and must save `bucket`.
    pub(super) fn take_series_cache(&mut self, bucket: &mut Bucket) -> Result<SeriesCache> {
        self.trim_series_caches();
        let is_usable =
            |cache: &SeriesCache| cache.sweeps == bucket.index.sweeps && cache.loaded >= bucket.index.hashed;
        let mut cache = match self.indexes.remove(&bucket.id).filter(is_usable) {
            Some(cache) => cache,
            None => self.hash_full_groups(bucket).map(|()| SeriesCache::new(bucket))?,
        };
        let unread = cache.loaded..bucket.next_series;
        if unread.is_empty() {
            return Ok(cache);
        }
        for page in self.pages_in(bucket, unread.clone()) {
            let page = page?;
            let keys = page.keys(unread.clone());
            for ((series, key), fingerprint) in keys.clone().zip(fingerprint::of_series(keys.map(|it| it.1))) {
                let family = cache.note_family(key);
                cache.add(fingerprint, series, family);
            }
        }
        cache.loaded = unread.end;
        Ok(cache)
    }

    /// Throws away the old caches, and then the largest until the rest fit.
    fn trim_series_caches(&mut self) {
        let most_bytes = (self.store.0.memory_limit.load(Relaxed) / MEMORY_SHARE).max(LEAST_BYTES);
        let now = Instant::now();
        self.indexes.retain(|_, cache| now - cache.made < LIFETIME);
        while self.indexes.values().map(SeriesCache::bytes).sum::<usize>() > most_bytes {
            let largest = self.indexes.iter().max_by_key(|(_, cache)| cache.bytes()).map(|(id, _)| *id);
            self.indexes.retain(|id, _| Some(*id) != largest);
        }
    }
}
