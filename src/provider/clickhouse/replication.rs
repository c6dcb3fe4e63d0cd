//! Inserts rows so that every front end reads them, whichever replica answers and whichever are down.
//!
//! An insert first asks for a quorum of all its shard's replicas. If one does not take part, the rows are inserted
//! without a quorum, and acknowledged only once they are old enough for ClickHouse to call a replica that lacks them
//! stale. Queries avoid stale replicas. Invariant: a replica that lacks an acknowledged row is stale, and has an insert
//! without a quorum in its replication queue.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::client::Statement;
use super::fault::{EARLIER_QUORUM_PENDING, REPLICATION_PATIENCE, TOO_FEW_LIVE_REPLICAS, UNKNOWN_STATUS_OF_INSERT};
use super::sql::{self, quote};
use super::tables::{Table, Tables};
use crate::context::{CommitQueue, Context};
use crate::diagnostic::{Error, Result};
use crate::time::{self, SECOND};

/// Replicas get a second to fetch an insert, and one more for every so many bytes.
const FETCHED_BYTES_PER_SECOND: usize = 8 << 20;
/// How long they get for rows of unknown size.
const LONG_FETCH: Duration = Duration::from_secs(5);
/// How long an insert waits for an earlier one's quorum, if a replica has just missed one.
const BRIEF_WAIT: Duration = Duration::from_millis(200);
/// By how much the servers' clocks may differ.
const CLOCK_MARGIN: Duration = Duration::from_millis(100);

/// Which replicas of a shard are known to have an insert.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
pub(super) enum Reached {
    All,
    /// It must not be acknowledged before [`Tables::await_visibility`].
    AtLeastOne,
}

/// The shards that one insert goes to.
pub(super) struct InsertTarget {
    /// It takes the sharding keys that leave a remainder in this range, when divided by the sum of all weights.
    pub slots: Range<u64>,
    replicas: u64,
    writers: [TableWriters; Table::ALL.len()],
}

/// What this process's inserts into one table of one target share.
#[derive(Default)]
struct TableWriters {
    /// Inserts that come together share one statement, since ClickHouse makes a part of each.
    queue: CommitQueue<Bytes, Result<Reached>>,
    last_missed_quorum: AtomicBool,
}

impl InsertTarget {
    /// The targets for shards of these weights and numbers of replicas. Usually each shard is one, so that a lost replica
    /// concerns only its own.
    ///
    /// Old servers ask for the quorum on every shard, even one that gets no rows, and take one insert with a quorum at a
    /// time. Inserts for different shards would fail each other there, so all shards are one target.
    pub(super) fn all(shards: &[(u64, u64)], is_recent: bool) -> Vec<InsertTarget> {
        let target = |slots, replicas| InsertTarget { slots, replicas, writers: Default::default() };
        let most_replicas = shards.iter().map(|(_, replicas)| *replicas).max().unwrap_or(1);
        if !is_recent && most_replicas > 1 {
            return vec![target(0..shards.iter().map(|(weight, _)| weight).sum(), most_replicas)];
        }
        let mut targets: Vec<InsertTarget> = Vec::new();
        for &(weight, replicas) in shards {
            let first = targets.last().map_or(0, |previous| previous.slots.end);
            targets.push(target(first..first + weight, replicas));
        }
        targets
    }
}

/// A `SELECT` that gives 1 if each shard has a replica that lacks no acknowledged row, stale or not.
///
/// A replica that dies during an insert leaves the others stale, waiting for rows that only it has, until ZooKeeper
/// notices. Such an insert was never acknowledged, so queries may then go on with the least stale replica. That one is
/// complete too, since nothing without a quorum is acknowledged while all replicas are stale.
pub(super) fn completeness_test(cluster: &str, database: &str, shards: usize) -> String {
    // A replica that has not read its log yet gives the time of day as its delay.
    format!(
        "SELECT toUInt64(count() = {}) FROM cluster({}, system, replicas) WHERE database = '{database}' \
         AND table IN ({}) AND NOT is_readonly AND NOT is_session_expired AND absolute_delay < 1000000000 \
         AND table NOT IN (SELECT table FROM system.replication_queue WHERE database = '{database}' \
         AND type = 'GET_PART' AND required_quorum < 2)",
        shards * Table::ALL.len(),
        quote(cluster),
        sql::list(Table::ALL.map(|table| format!("'{}_local'", table.name()))),
    )
}

impl Tables {
    /// Inserts blocks whose rows all belong to `target`.
    pub(super) fn insert(
        &self,
        table: Table,
        target: usize,
        blocks: Bytes,
        query: Option<&Context>,
    ) -> Result<Reached> {
        let outcome = self.targets[target].writers[table as usize].queue.submit(blocks, |group| {
            let waiting: Vec<Bytes> = (0..).map_while(|position| group.get(position).cloned()).collect();
            // One query's end must not fail the others.
            let (data, query) = match &waiting[..] {
                [only] => (only.clone(), query),
                several => (several.concat().into(), None),
            };
            let fetch_time = Duration::from_secs(1 + (data.len() / FETCHED_BYTES_PER_SECOND) as u64);
            let sql = format!("INSERT INTO {} FORMAT Native", self.name(table));
            let statement = Statement { data: Some(data), query, ..self.change(sql) };
            vec![self.replicate(table, target, statement, fetch_time); waiting.len()]
        });
        outcome.unwrap_or_else(|| Err(Error::internal("a shared insert was abandoned")))
    }

    /// Inserts the points that `select` gives, target by target. It must end in a `WHERE` clause.
    pub(super) fn insert_selected_points(&self, select: &str) -> Result<()> {
        let (points, count) = (self.name(Table::Points), self.slot_count());
        let mut has_missed_quorum = false;
        for (target, InsertTarget { slots, .. }) in self.targets.iter().enumerate() {
            let own = format!("tags_high % {count} >= {} AND tags_high % {count} < {}", slots.start, slots.end);
            let statement = self.change(format!("INSERT INTO {points} {select} AND {own}"));
            // It takes as long as there are points.
            let statement = Statement { attempt_limit: None, ..statement };
            has_missed_quorum |= self.replicate(Table::Points, target, statement, LONG_FETCH)? != Reached::All;
        }
        if has_missed_quorum { self.await_visibility(&[Table::Points], None) } else { Ok(()) }
    }

    /// Runs an insert on all replicas if they fetch it within `fetch_time`, and otherwise on any one.
    fn replicate(&self, table: Table, target: usize, statement: Statement, fetch_time: Duration) -> Result<Reached> {
        // ClickHouse would skip a repeated block even if the only replica that had it is gone.
        let statement = statement
            .with("insert_deduplicate", 0)
            .with("insert_distributed_sync", 1)
            .with("insert_quorum_timeout", fetch_time.as_millis());
        let InsertTarget { replicas, writers, .. } = &self.targets[target];
        let last_missed_quorum = &writers[table as usize].last_missed_quorum;
        let longest_wait = if last_missed_quorum.load(Relaxed) { BRIEF_WAIT } else { 2 * fetch_time };
        let (started, mut reached) = (Instant::now(), Reached::All);
        loop {
            let quorum = if reached == Reached::All && *replicas > 1 { *replicas } else { 0 };
            let Err(fault) = self.client.execute(&statement.clone().with("insert_quorum", quorum)) else {
                last_missed_quorum.store(reached != Reached::All, Relaxed);
                return Ok(reached);
            };
            let is_about_quorum =
                fault.is_any_of(&[EARLIER_QUORUM_PENDING, TOO_FEW_LIVE_REPLICAS, UNKNOWN_STATUS_OF_INSERT]);
            // Old servers take one insert with a quorum at a time.
            let must_take_turns = fault.is_any_of(&[EARLIER_QUORUM_PENDING]) && started.elapsed() < longest_wait;
            if is_about_quorum && quorum > 0 && !must_take_turns {
                reached = Reached::AtLeastOne;
            } else if is_about_quorum && started.elapsed() < REPLICATION_PATIENCE {
                sleep(Duration::from_millis(fastrand::u64(5..25)));
            } else {
                return Err(fault.into());
            }
        }
    }

    /// Returns once the rows that have been inserted into `tables` are on a replica that is not stale, and every replica
    /// that lacks them is.
    ///
    /// ClickHouse counts a replica's delay in whole seconds, so that is when its clock has reached the next one. It is
    /// not enough that the other replicas are down: one may come back and be asked before it has fetched the rows.
    pub(super) fn await_visibility(&self, tables: &[Table], query: Option<&Context>) -> Result<()> {
        let number = |statement| -> Result<u64> {
            let statement = Statement { query, completeness_test: None, ..statement };
            Ok(self.client.rows(statement, |[number], row| number.words[row])?.iter().sum())
        };
        let second = || number(self.lookup("SELECT toUInt64(now())".into()));
        let inserted = second()?;
        // The local clock tells when it is worth asking again.
        let rest = ((inserted as i64 + 1) * SECOND - time::wall_clock()).clamp(0, SECOND);
        sleep(Duration::from_nanos(rest as u64));
        while second()? == inserted {
            sleep(CLOCK_MARGIN / 2);
        }
        sleep(CLOCK_MARGIN);
        for &table in tables {
            let nothing = if matches!(table, Table::Records) { "key = ''" } else { "bucket = 0" };
            number(self.lookup(format!("SELECT count() FROM {} WHERE {nothing}", self.name(table))))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_servers_with_replicas_take_all_shards_in_one_insert() {
        let targets = |shards: &[(u64, u64)], is_recent| -> Vec<_> {
            InsertTarget::all(shards, is_recent).into_iter().map(|target| (target.slots, target.replicas)).collect()
        };
        assert_eq!(targets(&[(1, 2), (3, 3)], true), [(0..1, 2), (1..4, 3)]);
        assert_eq!(targets(&[(1, 2), (3, 3)], false), [(0..4, 3)]);
        assert_eq!(targets(&[(1, 1), (3, 1)], false), [(0..1, 1), (1..4, 1)]);
    }
}
