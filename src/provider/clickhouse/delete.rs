//! Deletes points.
//!
//! A point is deleted by writing a marker over it, so a deletion is as durable as a write and needs no more replicas.
//! Invariant: a marker's version is one above its point's, so any later write wins over it.

use std::collections::BTreeSet;

use super::sql::{self, DELETED};
use super::tables::{Table, Tables};
use crate::diagnostic::Result;
use crate::frame::{FIELD, MEASUREMENT};
use crate::points::KeyGroup;
use crate::provider::storage::{BucketSettings, TagCondition, lookups_of, passes_all, unknown_tag};
use crate::time::Interval;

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
        // A series that appears after the listing may then lose points too, so it must be one that would pass.
        let tests_tags = conditions.iter().any(|(tag, ..)| ![MEASUREMENT, FIELD].contains(&tag.as_str()));
        let whole_fields = listing.has_whole_fields() && !tests_tags;
        // Each condition tests either the field or the tag set, so any pair of those that pass does too.
        for (series, _) in sql::series_conditions(&mut listing.ids, whole_fields) {
            self.mark_deleted(bucket, range, Some(&series))?;
        }
        Ok(listing.ids.len() as u64)
    }

    /// Deletes a bucket's points in `range`, of all series or of those that pass a condition.
    pub(super) fn mark_deleted(&self, bucket: u64, range: Interval, series: Option<&str>) -> Result<()> {
        let points = self.name(Table::Points);
        let filter = format!("{} AND {}", sql::points_in(bucket, range), series.unwrap_or("1"));
        let sql = format!("SELECT max(version) FROM {points} WHERE {filter}");
        let versions = self.client.rows(self.statement(sql, None), |[version], row| version.words[row])?;
        let Some(newest) = versions.into_iter().find(|&version| version > 0) else { return Ok(()) };
        // Markers are written again, since those of an attempt that failed may be on only one replica.
        self.insert_selected_points(&format!(
            "SELECT bucket, field, tags_high, tags_low, time, arrival, version + (state != {DELETED}), \
             toUInt8({DELETED}), toFloat64(0), toInt64(0), '' FROM {points} FINAL WHERE {filter}"
        ))?;
        // ClickHouse may never merge the parts of a past week, so the values under the markers are erased.
        self.alter(Table::Points, &format!("DELETE WHERE {filter} AND state != {DELETED} AND version <= {newest}"))
    }
}
