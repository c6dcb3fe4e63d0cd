//! Deletes points, and frees the space of those that have expired or whose bucket is gone.
//!
//! A point is deleted by writing a marker over it, so a deletion is as durable as a write and needs no more replicas.
//! Invariant: a marker's version is one above its point's, so any later write wins over it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ids::{bucket_id, week_of};
use super::records::Records;
use super::sql::{self, DELETED, LISTED_IDS};
use super::tables::{Table, Tables};
use crate::diagnostic::Result;
use crate::frame::{FIELD, MEASUREMENT};
use crate::points::KeyGroup;
use crate::provider::storage::{BucketSettings, TagCondition, lookups_of, passes_all, unknown_tag};
use crate::time::{self, Interval, WEEK};

impl Tables {
    /// Fails if a bucket has series, but none with one of these key columns.
    pub(super) fn require_tags(&self, bucket: &BucketSettings, tags: &[&str]) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        let names = format!("arrayJoin(arrayConcat(tag_names, ['{FIELD}', '{MEASUREMENT}']))");
        let sql = format!("SELECT DISTINCT {names} FROM {} WHERE bucket = {}", self.name(Table::Series), bucket.id);
        let known = self.client.rows(self.statement(sql, None), |[name], row| name.text(row).into_owned())?;
        let known = BTreeSet::from_iter(known);
        match tags.iter().find(|tag| !known.is_empty() && !known.contains(**tag)) {
            Some(tag) => Err(unknown_tag(&bucket.name, tag, &known)),
            None => Ok(()),
        }
    }

    /// Deletes the points in `range` of the series that pass all `conditions`, and returns how many series those are.
    pub(super) fn delete_points(&self, bucket: u64, range: Interval, conditions: &[TagCondition]) -> Result<u64> {
        let accept = |group: &KeyGroup| {
            Ok((0..group.series.len()).filter(|&table| passes_all(&group.keys, table, conditions)).collect())
        };
        let mut listing = self.list_series(bucket, range, &lookups_of(conditions), None, accept)?;
        let whole_fields = listing.has_whole_fields();
        // Each condition tests either the field or the tag set, so any pair of those that pass does too.
        for (series, _) in sql::series_conditions(&mut listing.ids, whole_fields) {
            self.mark_deleted(bucket, range, Some(&series))?;
        }
        Ok(listing.ids.len() as u64)
    }

    /// Deletes a bucket's points in `range`, of all series or of those that pass a condition.
    pub(super) fn mark_deleted(&self, bucket: u64, range: Interval, series: Option<&str>) -> Result<()> {
        self.insert_selected_points(&format!(
            "SELECT bucket, field, tags_high, tags_low, time, arrival, version + 1, toUInt8({DELETED}), toFloat64(0), \
             toInt64(0), '' FROM {} FINAL WHERE {} AND {} AND state != {DELETED}",
            self.name(Table::Points),
            sql::points_in(bucket, range),
            series.unwrap_or("1")
        ))
    }

    /// Drops the weeks that have wholly expired, and all those of deleted buckets. It drops only what a record says is
    /// gone, never what merely has no record.
    pub(super) fn drop_expired(self: &Arc<Self>) -> Result<()> {
        let (now, mut gone) = (time::wall_clock(), Vec::new());
        for record in Records::new(self.clone()).bucket_records()? {
            gone.extend((0..record.generation).map(|generation| (bucket_id(&record.name, generation), None)));
            let bucket = record.settings();
            gone.extend(bucket.retention.map(|_| (bucket.id, Some(week_of(bucket.retained(now).start)))));
        }
        for table in [Table::Points, Table::Series] {
            let condition = |&(bucket, kept_week): &(u64, Option<i64>)| match (kept_week, table) {
                (None, _) => format!("bucket = {bucket}"),
                // The test on the time lets ClickHouse skip the later partitions.
                (Some(week), Table::Points) => {
                    format!("(bucket = {bucket} AND time < {} AND {} < {week})", week * WEEK, table.week())
                }
                (Some(week), _) => format!("(bucket = {bucket} AND week < {week})"),
            };
            for some in gone.chunks(LISTED_IDS / 4) {
                let any = some.iter().map(condition).collect::<Vec<_>>().join(" OR ");
                let sql = format!("SELECT DISTINCT bucket, {} FROM {} WHERE {any}", table.week(), self.name(table));
                let statement = self.statement(sql, None);
                let found = self.client.rows(statement, |[bucket, week], row| (bucket.words[row], week.words[row]))?;
                found.into_iter().try_for_each(|(bucket, week)| self.drop_partition(table, bucket, week as i64))?;
            }
        }
        Ok(())
    }
}
