//! Frees the space of expired points, deleted buckets and removed records.
//!
//! Invariant: it drops only what a record says is gone, never what merely has no record.

use std::sync::Arc;

use super::fault::{DDL_TIMEOUT, Fault};
use super::ids::{bucket_id, week_of};
use super::records::{BucketRecord, Records};
use super::sql::{self, LISTED_IDS, quote};
use super::tables::{Table, Tables};
use crate::diagnostic::Result;
use crate::time::{self, DAY, WEEK};

/// ClickHouse 18 hands a drop to any one replica, where it fails if that is not the leader and the leader asks for a
/// password. So the weeks that remain are dropped again, this often, and then at the next sweep.
const DROP_ATTEMPTS: usize = 8;
/// How long to wait for every server to work through the statements `ON CLUSTER`. One that is down never does.
const DDL_WAIT_SECONDS: u64 = 10;

/// A bucket's weeks that nobody can read.
struct DeadWeeks {
    bucket: u64,
    /// If the bucket exists, its name and the first week that it keeps.
    kept: Option<(String, i64)>,
}

impl DeadWeeks {
    /// Those of a bucket, and of the deleted ones of its name.
    fn of(record: BucketRecord) -> Vec<DeadWeeks> {
        let deleted = |generation| DeadWeeks { bucket: bucket_id(&record.name, generation), kept: None };
        let mut all: Vec<DeadWeeks> = (0..record.generation).map(deleted).collect();
        let bucket = record.settings();
        if bucket.retention.is_some() {
            let first_kept = week_of(bucket.retained(time::wall_clock()).start);
            all.push(DeadWeeks { bucket: bucket.id, kept: Some((bucket.name, first_kept)) });
        }
        all
    }

    fn condition(&self, table: Table) -> String {
        let bucket = self.bucket;
        match (&self.kept, table) {
            (None, _) => format!("bucket = {bucket}"),
            // The test on the time lets ClickHouse skip the later partitions.
            (Some((_, week)), Table::Points) => {
                format!("(bucket = {bucket} AND time < {} AND {} < {week})", week * WEEK, table.week())
            }
            (Some((_, week)), _) => format!("(bucket = {bucket} AND week < {week})"),
        }
    }
}

impl Tables {
    /// Drops the weeks that have wholly expired, all those of deleted buckets, and records that were removed long ago.
    pub(super) fn sweep(self: &Arc<Self>) -> Result<()> {
        let records = Records::new(self.clone());
        let dead: Vec<DeadWeeks> = records.bucket_records()?.into_iter().flat_map(DeadWeeks::of).collect();
        for _ in 0..DROP_ATTEMPTS {
            let mut has_dropped = false;
            for some in dead.chunks(LISTED_IDS / 4) {
                has_dropped |= self.drop_weeks(Table::Points, some)?;
                has_dropped |= self.drop_weeks(Table::Series, some)?;
            }
            if !has_dropped || !self.await_drops()? {
                break;
            }
        }
        self.purge_removed_records()
    }

    /// Begins to drop those of the `dead` weeks that a table has, and says whether there were any.
    fn drop_weeks(&self, table: Table, dead: &[DeadWeeks]) -> Result<bool> {
        let any = dead.iter().map(|weeks| weeks.condition(table)).collect::<Vec<_>>().join(" OR ");
        let sql = format!("SELECT DISTINCT bucket, {} FROM {} WHERE {any}", table.week(), self.name(table));
        let statement = self.statement(sql, None);
        let stored = self.client.rows(statement, |[bucket, week], row| (bucket.words[row], week.words[row] as i64))?;
        for &(bucket, week) in &stored {
            if let Some((name, _)) = dead.iter().find(|weeks| weeks.bucket == bucket).and_then(|it| it.kept.as_ref())
                && let Some(current) = self.bucket(name)?.filter(|current| current.settings.id == bucket)
                && week >= week_of(current.settings.retained(time::wall_clock()).start)
            {
                // Its retention period has been lengthened meanwhile.
                continue;
            }
            self.alter(table, &format!("DROP PARTITION ({bucket}, {week})"))?;
        }
        Ok(!stored.is_empty())
    }

    /// Waits for the drops that any front end has begun. False means that some server has not done them all.
    pub(super) fn await_drops(&self) -> Result<bool, Fault> {
        // Servers run such statements in order, and this one changes nothing.
        let statement = self.change(self.database_creation()).with("distributed_ddl_task_timeout", DDL_WAIT_SECONDS);
        match self.client.execute(&statement) {
            Err(fault) if fault.is_any_of(&[DDL_TIMEOUT]) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Deletes the rows that say that a record was removed, once they are a day old and hide no other row.
    fn purge_removed_records(&self) -> Result<()> {
        let old = format!("version < {}", self.clock.next_version().saturating_sub(DAY as u64));
        let sql = format!(
            "SELECT key FROM {} GROUP BY key HAVING count() = countIf(removed = 1 AND {old}) LIMIT 10000",
            self.name(Table::Records)
        );
        let keys = self.client.rows(self.statement(sql, None), |[key], row| quote(key.bytes(row)))?;
        // Keys may be long, and a statement may not.
        keys.chunks(100).try_for_each(|some| {
            self.alter(Table::Records, &format!("DELETE WHERE removed = 1 AND {old} AND key IN ({})", sql::list(some)))
        })
    }
}
