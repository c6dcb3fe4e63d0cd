//! Decides which points of a batch a bucket takes, and numbers their series.
//!
//! Invariant: a series none of whose points is taken gets no key.

use std::borrow::Cow;
use std::ops::Range;

use super::field_types::PeriodTypes;
use super::pack::SeriesSlice;
use super::series_cache::Resolved;
use super::sorted::SortedBatch;
use super::{Bucket, Snapshot, Transaction};
use crate::diagnostic::Result;
use crate::points::{Key, Keys, Points, Repeats};
use crate::provider::Written;
use crate::provider::storage::Droppable;
use crate::time::Interval;

/// What a large write carries from batch to batch, since its earlier points cannot be read yet.
pub(super) struct UnpublishedTypes<'a> {
    /// A key for each type of the families to which it gives several.
    pub mixed: Vec<Key<'a>>,
    pub period_types: PeriodTypes,
}

/// The part of a batch that a bucket takes.
pub(super) struct Admitted<'a> {
    keys: &'a Keys,
    pub points: Cow<'a, Points>,
    /// For each series of the batch.
    resolved: Vec<Resolved>,
    kept_rows: Vec<Range<usize>>,
    pub written: Written,
}

impl Admitted<'_> {
    /// The points, by ascending series.
    pub(crate) fn slices(&self) -> Vec<SeriesSlice<'_>> {
        let mut slices = Vec::with_capacity(self.resolved.len());
        for ((position, resolved), rows) in (0..).zip(&self.resolved).zip(&self.kept_rows) {
            let Some(series) = resolved.series.filter(|_| !rows.is_empty()) else { continue };
            let (times, words) = (&self.points.times[rows.clone()], &self.points.words[rows.clone()]);
            slices.push(SeriesSlice { series, family: resolved.family, ty: self.keys.ty(position), times, words });
        }
        slices.sort_by_key(|slice| slice.series);
        slices
    }

    /// Takes out the points whose field has another type in their period.
    fn drop_conflicts(
        &mut self,
        snapshot: &Snapshot,
        bucket: &Bucket,
        types: &mut PeriodTypes,
        droppable: Droppable,
    ) -> Result<()> {
        let mut refused: Vec<Range<usize>> = Vec::new();
        for position in 0..self.keys.len() {
            if !self.resolved[position].is_mixed {
                continue;
            }
            let (key, rows) = (self.keys.get(position as u32), self.points.rows(position));
            for conflict in types.claim(snapshot, bucket, key, &self.points.times[rows.clone()])? {
                let inside = conflict.period.locate(&self.points.times[rows.clone()]);
                self.written.drop_points(inside.len(), droppable == Droppable::Any, || key.conflict(conflict.known))?;
                refused.push(rows.start + inside.start..rows.start + inside.end);
            }
        }
        if !refused.is_empty() {
            self.points = Cow::Owned(without_rows(&self.points, &refused));
        }
        Ok(())
    }

    /// Keeps each series' points in `retained`.
    fn drop_unretained(&mut self, retained: Interval, droppable: Droppable) -> Result<()> {
        for position in 0..self.keys.len() {
            let rows = self.points.rows(position);
            let kept = match &self.points.times[rows.clone()] {
                [only] if retained.contains(*only) => 0..1,
                times => retained.locate(times),
            };
            self.written.points += kept.len();
            self.kept_rows.push(rows.start + kept.start..rows.start + kept.end);
            if kept.len() == rows.len() {
                continue;
            }
            let key = self.keys.get(position as u32);
            self.written.drop_unretained(key, &self.points.times[rows], retained, droppable)?;
        }
        Ok(())
    }
}

/// The same series, less the ascending ranges of rows in `refused`.
fn without_rows(points: &Points, refused: &[Range<usize>]) -> Points {
    let mut is_kept = vec![true; points.times.len()];
    refused.iter().for_each(|rows| is_kept[rows.clone()].fill(false));
    let mut kept = Points { strings: points.strings.clone(), ..Points::default() };
    for (position, &(series, _)) in points.series.iter().enumerate() {
        for row in points.rows(position).filter(|&row| is_kept[row]) {
            kept.times.push(points.times[row]);
            kept.words.push(points.words[row]);
        }
        kept.close(series, Repeats::Keep);
    }
    kept
}

impl Transaction<'_> {
    /// Stores the keys of a batch's new series. A point that is neither taken nor `droppable` is an error. The caller
    /// must save `bucket` if this changes it.
    pub(super) fn admit<'a>(
        &mut self,
        bucket: &mut Bucket,
        batch: &'a SortedBatch,
        droppable: Droppable,
        unpublished: Option<&mut UnpublishedTypes>,
    ) -> Result<Admitted<'a>> {
        let mut cache = self.take_series_cache(bucket)?;
        let resolved = cache.resolve(self, bucket, batch, unpublished.as_ref().map_or(&[], |it| &it.mixed))?;
        let mut admitted = Admitted {
            keys: &batch.keys,
            points: batch.points_for(bucket.repeats()),
            kept_rows: Vec::with_capacity(resolved.len()),
            resolved,
            written: Written::default(),
        };
        // A view holds whatever its query gives.
        if !bucket.view && admitted.resolved.iter().any(|it| it.is_mixed) {
            cache.is_uncommitted = true;
            let types = unpublished.map_or(&mut cache.period_types, |it| &mut it.period_types);
            admitted.drop_conflicts(self, bucket, types, droppable)?;
        }
        admitted.drop_unretained(self.retained(bucket), droppable)?;
        let is_new =
            |&at: &u32| admitted.resolved[at as usize].series.is_none() && !admitted.kept_rows[at as usize].is_empty();
        let new: Vec<u32> = (0..batch.keys.len() as u32).filter(is_new).collect();
        cache.register(self, bucket, batch, &new, &mut admitted.resolved)?;
        self.indexes.insert(bucket.id, cache);
        Ok(admitted)
    }
}
