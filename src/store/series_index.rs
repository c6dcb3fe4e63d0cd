//! Gives the series of a write their numbers in the bucket, and keeps each field to one type.
//!
//! A family is the series of one field of one measurement. They have one type, and their values tend to be alike.
//! Invariant: an index mirrors the bucket's stored keys, or a prefix of them, unless it is marked as uncommitted.

use hashbrown::HashMap;
use roaring::RoaringBitmap;

use super::encoding::{bitmap, bitmap_bytes};
use super::fingerprint::{self, FingerprintTable};
use super::fragments::{BlockList, Fragments};
use super::sorted::SortedBatch;
use super::{Bucket, Transaction};
use crate::diagnostic::Result;
use crate::frame::Type;
use crate::points::Key;

/// By the id of their bucket.
pub(super) type SeriesIndexes = HashMap<i64, SeriesIndex>;

/// What writing needs to know of all a bucket's series. It takes about 30 bytes for each, however long its key is.
#[derive(Default)]
pub(super) struct SeriesIndex {
    series: FingerprintTable,
    /// Each series' family and type.
    family_of: Vec<u32>,
    type_of: Vec<Type>,
    families: FingerprintTable,
    family_types: Vec<Type>,
    /// As [`Bucket::retired`].
    retired: RoaringBitmap,
    pub is_uncommitted: bool,
}

/// What a bucket makes of a series that is written to it.
#[derive(Clone, Copy)]
pub(super) enum Registration {
    Accepted {
        series: u32,
        family: u32,
    },
    /// Its family has another type.
    Conflict {
        family: u32,
        known: Type,
    },
}

impl SeriesIndex {
    /// A new family takes the key's type.
    fn family(&mut self, key: Key) -> u32 {
        let fingerprint = fingerprint::of_family(key);
        let guess = self.family_of.last().copied().unwrap_or(0);
        self.families.find(fingerprint, guess).unwrap_or_else(|| {
            self.family_types.push(key.ty);
            self.families.add(fingerprint)
        })
    }

    fn add(&mut self, fingerprint: u128, family: u32, ty: Type) -> u32 {
        self.family_of.push(family);
        self.type_of.push(ty);
        self.series.add(fingerprint)
    }

    /// Looks up each series of a batch, and adds those that are new, whose keys also go to `added`.
    fn register<'a>(&mut self, batch: &'a SortedBatch, added: &mut Vec<Key<'a>>) -> Vec<Registration> {
        let mut registrations = Vec::with_capacity(batch.keys.len());
        // Writers mostly send their series in the same order each time.
        let mut guess = 0;
        for (position, &fingerprint) in (0..).zip(&batch.fingerprints) {
            let known = self.series.find(fingerprint, guess);
            let family = match known {
                Some(series) => self.family_of[series as usize],
                None => self.family(batch.keys.get(position)),
            };
            let ty = self.family_types[family as usize];
            if ty != batch.keys.ty(position) {
                registrations.push(Registration::Conflict { family, known: ty });
                continue;
            }
            let series = known.unwrap_or_else(|| {
                added.push(batch.keys.get(position));
                self.add(fingerprint, family, ty)
            });
            guess = series + 1;
            registrations.push(Registration::Accepted { series, family });
        }
        registrations
    }

    fn members(&self, family: u32) -> Vec<u32> {
        (0..self.series.len()).filter(|&series| self.family_of[series as usize] == family).collect()
    }

    /// Gives a family another type, and retires its series of all other types.
    fn retype(&mut self, family: u32, ty: Type) {
        for series in self.members(family) {
            if self.type_of[series as usize] == ty {
                self.retired.remove(series);
            } else {
                self.retired.insert(series);
            }
        }
        self.family_types[family as usize] = ty;
    }
}

impl Transaction<'_> {
    /// Takes a bucket's index out, up to date with what other processes have written. It is put back only once the
    /// work on it has succeeded.
    fn take_index(&mut self, bucket: &Bucket) -> Result<SeriesIndex> {
        let retired = bitmap(&bucket.retired)?;
        let known = self.indexes.remove(&bucket.id).filter(|index| index.retired == retired);
        let mut index = known.unwrap_or(SeriesIndex { retired, ..SeriesIndex::default() });
        while index.series.len() < bucket.series {
            let page = self.key_page(bucket, index.series.len())?;
            let keys = (index.series.len()..page.series.end).map(|series| page.key(series));
            for (key, fingerprint) in keys.clone().zip(fingerprint::of_series(keys)) {
                let family = index.family(key);
                let series = index.add(fingerprint, family, key.ty);
                if !index.retired.contains(series) {
                    index.family_types[family as usize] = key.ty;
                }
            }
        }
        Ok(index)
    }

    /// Numbers a batch's series, and stores the keys of the new ones. If that changes `bucket`, the caller must save
    /// it. The series in `pending` count as having points.
    pub(super) fn register(
        &mut self,
        bucket: &mut Bucket,
        batch: &SortedBatch,
        pending: &RoaringBitmap,
    ) -> Result<Vec<Registration>> {
        let (mut index, mut added) = (self.take_index(bucket)?, Vec::new());
        let mut registrations = index.register(batch, &mut added);
        if self.retype_empty_families(bucket, &mut index, batch, &registrations, pending)? {
            index.is_uncommitted = true;
            bucket.retired = bitmap_bytes(index.retired.clone())?;
            registrations = index.register(batch, &mut added);
        }
        index.is_uncommitted |= !added.is_empty();
        self.append_keys(bucket, &added)?;
        self.indexes.insert(bucket.id, index);
        Ok(registrations)
    }

    /// Gives each family in conflict the batch's type, if it has no points left and gets none. Says whether any did.
    fn retype_empty_families(
        &self,
        bucket: &Bucket,
        index: &mut SeriesIndex,
        batch: &SortedBatch,
        registrations: &[Registration],
        pending: &RoaringBitmap,
    ) -> Result<bool> {
        if registrations.iter().all(|it| matches!(it, Registration::Accepted { .. })) {
            return Ok(false);
        }
        let mut decided = RoaringBitmap::new();
        for registration in registrations {
            if let Registration::Accepted { family, .. } = *registration {
                decided.insert(family);
            }
        }
        let mut has_retyped = false;
        for (key, registration) in batch.keys.iter().zip(registrations) {
            let Registration::Conflict { family, .. } = *registration else { continue };
            if !decided.insert(family) {
                continue;
            }
            let members = index.members(family);
            if !members.iter().any(|&series| pending.contains(series)) && !self.has_points(bucket, &members)? {
                index.retype(family, key.ty);
                has_retyped = true;
            }
        }
        Ok(has_retyped)
    }

    /// Fails if the bucket holds points of a key's family that have another type. It changes nothing.
    pub(super) fn check_types<'a>(&mut self, bucket: &Bucket, keys: impl Iterator<Item = Key<'a>>) -> Result<()> {
        let index = self.take_index(bucket)?;
        for key in keys {
            let Some(family) = index.families.find(fingerprint::of_family(key), 0) else { continue };
            let known = index.family_types[family as usize];
            if known != key.ty && self.has_points(bucket, &index.members(family))? {
                return Err(key.conflict(known));
            }
        }
        self.indexes.insert(bucket.id, index);
        Ok(())
    }

    /// Whether any of the ascending `series` has a point that is neither deleted nor expired.
    fn has_points(&self, bucket: &Bucket, series: &[u32]) -> Result<bool> {
        let range = self.retained(bucket);
        for header in self.headers(bucket)?.iter().rev() {
            let series = &series[header.positions_in(series)];
            let blocks = BlockList::new(self, bucket, std::slice::from_ref(header), range)?;
            let positions: Vec<usize> = (0..series.len()).collect();
            if !Fragments::find(self, &blocks, series, range)?.read_times(self, &positions, range)?.times.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
