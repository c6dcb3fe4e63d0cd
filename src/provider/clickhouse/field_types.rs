//! Keeps each field of a measurement to one type within each of the bucket's shard periods, by the store's rule: a
//! period takes a type if it has no points yet, or if it or the period before has points of that type.
//!
//! The points themselves say which types a period has. Nothing is locked, so two writes that overlap in time can both
//! be first.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};

use super::ids::FieldId;
use super::sql::{self, DELETED, LISTED_IDS};
use super::tables::{Table, Tables};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::provider::storage::BucketSettings;
use crate::time::{self, Interval};

/// The types that one write knows periods to have, from stored points and from its own.
#[derive(Default)]
pub(super) struct FieldTypes {
    /// By family and the start of the period.
    periods: HashMap<(u64, i64), Vec<FieldId>>,
    /// The fields that the write has.
    written: HashSet<FieldId>,
}

impl FieldTypes {
    /// Learns what [`FieldTypes::claim`] needs for some fields and periods.
    pub(super) fn load(
        &mut self,
        tables: &Tables,
        bucket: &BucketSettings,
        wanted: &HashSet<(FieldId, i64)>,
        context: &Context,
    ) -> Result<()> {
        let periods = bucket.periods();
        let Some(starts) = Interval::around(wanted.iter().map(|(_, start)| *start)) else { return Ok(()) };
        let origin = periods.around(starts.start.saturating_sub(1)).start;
        let range = Interval { start: origin, stop: periods.around(starts.stop - 1).stop };
        let filter = sql::points_in(bucket.id, range.intersect(bucket.retained(time::wall_clock())));
        let points = tables.name(Table::Points);
        let fields: BTreeSet<FieldId> = wanted.iter().map(|(field, _)| *field).collect();
        self.written.extend(&fields);

        // Nearly always a field has never had another type, which ClickHouse's index shows without reading its points.
        let others = |field: &FieldId| {
            let field = *field;
            FieldId::all_of(field.family()).filter(move |other| *other != field)
        };
        let rivals: Vec<FieldId> = fields.iter().flat_map(others).collect();
        let mut mixed: BTreeSet<u64> =
            rivals.iter().filter(|it| self.written.contains(*it)).map(|it| it.family()).collect();
        for some in rivals.chunks(LISTED_IDS) {
            let list = sql::list(some.iter().map(|field| field.0));
            let sql = format!("SELECT DISTINCT field FROM {points} WHERE {filter} AND field IN ({list})");
            let statement = tables.statement(sql, Some(context));
            mixed.extend(tables.client.rows(statement, |[field], row| FieldId(field.words[row]).family())?);
        }

        for some in Vec::from_iter(mixed.into_iter().flat_map(FieldId::all_of)).chunks(LISTED_IDS) {
            let sql = format!(
                "SELECT field, min(time) AS earliest FROM {points} FINAL WHERE {filter} AND field IN ({}) \
                 AND state != {DELETED} GROUP BY field, {} ORDER BY earliest",
                sql::list(some.iter().map(|field| field.0)),
                sql::stretch_number("time", origin, periods.length as u64)
            );
            let statement = tables.statement(sql, Some(context));
            for (field, time) in
                tables.client.rows(statement, |[field, time], row| (field.words[row], time.words[row]))?
            {
                self.add(FieldId(field), periods.around(time as i64).start);
            }
        }
        Ok(())
    }

    /// Notes that the period from `start` has points of `field`.
    pub(super) fn add(&mut self, field: FieldId, start: i64) {
        let types = self.periods.entry((field.family(), start)).or_default();
        if !types.contains(&field) {
            types.push(field);
        }
    }

    /// Whether the period from `start` has points of `field`.
    pub(super) fn has(&self, field: FieldId, start: i64) -> bool {
        self.periods.get(&(field.family(), start)).is_some_and(|types| types.contains(&field))
    }

    /// Gives the period from `start` the type of `field`, or returns the field with the type that it has instead.
    pub(super) fn claim(&mut self, bucket: &BucketSettings, field: FieldId, start: i64) -> Result<(), FieldId> {
        if self.has(field, start) {
            return Ok(());
        }
        if let Some(&known) = self.periods.get(&(field.family(), start)).and_then(|types| types.first())
            && !self.has(field, bucket.periods().around(start.saturating_sub(1)).start)
        {
            return Err(known);
        }
        self.add(field, start);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::WEEK;

    #[test]
    fn a_period_takes_its_first_type_and_those_of_the_one_before() {
        let (bucket, mut types) = (BucketSettings::default(), FieldTypes::default());
        let (float, int, start) = (FieldId(8), FieldId(9), bucket.periods().around(0).start);
        assert_eq!(types.claim(&bucket, float, start), Ok(()));
        assert_eq!(types.claim(&bucket, int, start), Err(float));
        assert_eq!(types.claim(&bucket, int, start + WEEK), Ok(()));
        assert_eq!(types.claim(&bucket, float, start + WEEK), Ok(()));
        assert_eq!(types.claim(&bucket, FieldId(17), start), Ok(()));
    }
}
