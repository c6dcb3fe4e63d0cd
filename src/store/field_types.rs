//! Keeps each field of a measurement to one type within each of the bucket's shard periods, as InfluxDB does.
//! Unlike there, a period also takes the types of the one before, so that one odd line at its start costs no others.
//!
//! The points themselves say which type a period has, so nothing more is stored. They are consulted only for a family
//! that has been given several types.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::block_list::BlockList;
use super::fingerprint;
use super::fragments::Fragments;
use super::{Bucket, Matcher, Snapshot};
use crate::diagnostic::Result;
use crate::frame::{FIELD, MEASUREMENT, Type};
use crate::points::Key;
use crate::time::Interval;

/// The types that some periods of some families are known to have.
#[derive(Default)]
pub(super) struct PeriodTypes {
    /// By a family's fingerprint and a period's bounds: each type, with the time of a point that has it.
    known: HashMap<(u128, i64, i64), Vec<(Type, i64)>>,
    /// The bucket's latest deletion when they were learnt. Only a deletion or expiry can free a period.
    last_deletion: i64,
}

/// Points of a series whose period has another type.
pub(super) struct TypeConflict {
    pub period: Interval,
    pub known: Type,
}

impl PeriodTypes {
    /// The periods in which the points of `key` at the ascending `times` cannot be stored. The others take its type.
    pub(crate) fn claim(
        &mut self,
        snapshot: &Snapshot,
        bucket: &Bucket,
        key: Key,
        times: &[i64],
    ) -> Result<Vec<TypeConflict>> {
        if self.last_deletion != bucket.last_deletion {
            *self = PeriodTypes { last_deletion: bucket.last_deletion, ..PeriodTypes::default() };
        }
        let lacks_type = |types: &[(Type, i64)]| types.iter().all(|(ty, _)| *ty != key.ty);
        let (mut times, mut conflicts) = (&times[snapshot.retained(bucket).locate(times)], Vec::new());
        while let Some(&first) = times.first() {
            let period = bucket.period_of(first);
            let (inside, later) = times.split_at(period.locate(times).end);
            times = later;
            let types = self.types(snapshot, bucket, key, period)?;
            if let Some(&(known, _)) = types.first()
                && lacks_type(types)
                && lacks_type(self.types(snapshot, bucket, key, bucket.period_of(period.start.saturating_sub(1)))?)
            {
                conflicts.push(TypeConflict { period, known });
                continue;
            }
            let (types, last) = (self.types(snapshot, bucket, key, period)?, inside[inside.len() - 1]);
            match types.iter_mut().find(|(ty, _)| *ty == key.ty) {
                Some((_, time)) => *time = last.max(*time),
                None => types.push((key.ty, last)),
            }
        }
        Ok(conflicts)
    }

    fn types(
        &mut self,
        snapshot: &Snapshot,
        bucket: &Bucket,
        key: Key,
        period: Interval,
    ) -> Result<&mut Vec<(Type, i64)>> {
        let retained = snapshot.retained(bucket);
        let read = || snapshot.stored_types(bucket, key, period.intersect(retained));
        let types = match self.known.entry((fingerprint::of_family(key), period.start, period.stop)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(read()?),
        };
        if types.iter().any(|&(_, time)| time < retained.start) {
            *types = read()?;
        }
        Ok(types)
    }
}

impl Snapshot {
    /// The types that a key's family has in `range`, each with the time of a point.
    fn stored_types(&self, bucket: &Bucket, key: Key, range: Interval) -> Result<Vec<(Type, i64)>> {
        let measurement = key.measurement();
        let tests = [(MEASUREMENT, true, &*measurement), (FIELD, true, key.field)];
        let mut types: Vec<(Type, i64)> = Vec::new();
        for group in self.find(bucket, &Matcher::tags(&tests), range)? {
            if types.iter().all(|(ty, _)| *ty != group.ty) {
                types.extend(self.some_time(bucket, &group.series, range)?.map(|time| (group.ty, time)));
            }
        }
        Ok(types)
    }

    /// The time of a recently written point in `range` of the ascending `series`, if they have any that is not deleted.
    pub(super) fn some_time(&self, bucket: &Bucket, series: &[u32], range: Interval) -> Result<Option<i64>> {
        for header in self.headers(bucket)?.iter().rev().filter(|it| !it.extent().intersect(range).is_empty()) {
            let series = &series[header.positions_in(series)];
            if series.is_empty() {
                continue;
            }
            let blocks = BlockList::new(self, bucket, std::slice::from_ref(header), range)?;
            let positions: Vec<usize> = (0..series.len()).collect();
            let points = Fragments::find(self, &blocks, series, range)?.read_times(self, &positions, range)?;
            if let Some(&time) = points.times.iter().max() {
                return Ok(Some(time));
            }
        }
        Ok(None)
    }
}
