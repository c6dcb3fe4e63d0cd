//! Millrace's tables in ClickHouse: creating them, checking their format, and the settings of statements on them.
//!
//! Invariant: each row has a key and a version, so inserting it twice changes nothing.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::client::{Client, Statement};
use super::clock::VersionClock;
use super::fault::{Fault, UNKNOWN_DATABASE, UNKNOWN_TABLE};
use super::records::BucketCache;
use super::replication::{InsertTarget, completeness_test};
use super::settings;
use super::sql::quote;
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::time::WEEK;

const FORMAT_VERSION: u32 = 1;
const FORMAT_KEY: &str = "format";
/// How long one server may take over a lookup, and over an insert or a change to tables.
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);
const CHANGE_LIMIT: Duration = Duration::from_secs(120);

/// Releases from this year on take several inserts with a quorum at once, and know the settings that speed `FINAL` up.
const RECENT_YEAR: u32 = 22;

/// Queries avoid a replica that lacks rows which are this many seconds old. It is the least that ClickHouse can tell.
const STALE_SECONDS: u64 = 1;

/// One of the three tables.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Table {
    /// The key of each series, once for each week in which it has points.
    Series,
    Points,
    /// Buckets' settings, tokens and the like. They all lie on one shard, so a change to several is atomic.
    Records,
}

impl Table {
    pub(super) const ALL: [Table; 3] = [Table::Series, Table::Points, Table::Records];

    /// Its name within the database.
    pub(super) fn name(self) -> &'static str {
        match self {
            Table::Series => "series",
            Table::Points => "points",
            Table::Records => "records",
        }
    }

    /// Its columns, in the order in which inserts give them.
    pub(super) fn columns(self) -> &'static str {
        match self {
            Table::Series => {
                "bucket UInt64, week Int64, field UInt64, tags_high UInt64, tags_low UInt64, version UInt64, \
                 measurement String, field_name String, tag_set String, tag_names Array(String), \
                 tag_values Array(String)"
            }
            Table::Points => {
                "bucket UInt64, field UInt64, tags_high UInt64, tags_low UInt64, time Int64, arrival UInt64, \
                 version UInt64, state UInt8, float_value Float64, int_value Int64, string_value String"
            }
            Table::Records => "slot UInt8, key String, version UInt64, removed UInt8, value String",
        }
    }

    /// The expression for the week of a row, by which it is partitioned.
    pub(super) fn week(self) -> String {
        if matches!(self, Table::Points) { format!("intDiv(time, {WEEK})") } else { "week".into() }
    }

    fn arrangement(self) -> String {
        let order = match self {
            Table::Series => "measurement, field_name, field, tags_high, tags_low",
            Table::Points => "field, tags_high, tags_low, time, arrival",
            Table::Records => return "ORDER BY key".into(),
        };
        format!("PARTITION BY (bucket, {}) ORDER BY ({order})", self.week())
    }

    fn sharding_key(self) -> &'static str {
        if matches!(self, Table::Records) { "slot" } else { "tags_high" }
    }
}

/// The record that says how the tables were made. Later versions may only add fields.
#[derive(PartialEq, Serialize, Deserialize)]
struct Format {
    version: u32,
    cluster: Option<String>,
    /// The weight of each shard. Together they decide where a series lies.
    weights: Vec<u64>,
}

/// The tables of one database, which exist and have this release's format.
pub(super) struct Tables {
    pub client: Arc<Client>,
    database: String,
    cluster: Option<String>,
    pub shard_count: usize,
    pub targets: Vec<InsertTarget>,
    completeness_test: Option<Arc<str>>,
    /// The first part of the server's version. A server refuses the settings of later releases.
    year: u32,
    pub clock: VersionClock,
    pub buckets: BucketCache,
    /// How often this process has changed records.
    pub record_changes: AtomicU64,
}

impl Tables {
    /// Creates the tables unless they exist. Refuses those of a newer format, or of other shards.
    pub(super) fn open(client: Arc<Client>, database: &str, cluster: Option<&str>) -> Result<Tables> {
        let lookup = |sql: String| Statement { sql, attempt_limit: Some(LOOKUP_LIMIT), ..Statement::default() };
        let (clock, asked_at) = (VersionClock::default(), Instant::now());
        let greeting = lookup("SELECT toString(version()), toUInt64(now())".into());
        let years = client.rows(greeting, |[release, now], row| {
            clock.observe(now.words[row], asked_at);
            release.text(row).split('.').next()?.parse::<u32>().ok()
        })?;
        let mut sizes = vec![(1, 1)];
        if let Some(cluster) = cluster {
            let sql = format!(
                "SELECT toUInt64(any(shard_weight)), count() FROM system.clusters WHERE cluster = {} \
                 GROUP BY shard_num ORDER BY shard_num",
                quote(cluster)
            );
            sizes = client.rows(lookup(sql), |[weight, replicas], row| (weight.words[row], replicas.words[row]))?;
            if sizes.iter().all(|(weight, _)| *weight == 0) {
                bail!("ClickHouse's `remote_servers` has no cluster \"{cluster}\"");
            }
        }
        let year = years.into_iter().flatten().next().unwrap_or_default();
        let tables = Tables {
            client,
            database: database.into(),
            cluster: cluster.map(String::from),
            completeness_test: cluster.map(|cluster| completeness_test(cluster, database, sizes.len()).into()),
            shard_count: sizes.len(),
            targets: InsertTarget::all(&sizes, year >= RECENT_YEAR),
            year,
            clock,
            buckets: BucketCache::default(),
            record_changes: AtomicU64::new(0),
        };
        let weights = sizes.iter().map(|(weight, _)| *weight).collect();
        tables.require_format(&Format { version: FORMAT_VERSION, cluster: tables.cluster.clone(), weights })?;
        Ok(tables)
    }

    fn require_format(&self, own: &Format) -> Result<()> {
        let sql = format!("SELECT value FROM {} FINAL WHERE key = '{FORMAT_KEY}'", self.name(Table::Records));
        let stored = match self.client.rows(self.lookup(sql), |[value], row| value.bytes(row).to_vec()) {
            Err(fault) if fault.is_any_of(&[UNKNOWN_TABLE, UNKNOWN_DATABASE]) => None,
            found => found?.pop(),
        };
        let Some(stored) = stored else {
            self.create().map_err(|fault| Error::from(fault).context("cannot create Millrace's tables"))?;
            // The format comes last, so whoever finds it finds all the tables.
            let format = serde_json::to_vec(own).map_err(Error::internal)?;
            return self.put_records(&[(FORMAT_KEY, Some(&format))], 1);
        };
        let refuse = |why: String| Error::new(ErrorKind::Io, format!("ClickHouse's database {} {why}", self.database));
        let stored: Format = serde_json::from_slice(&stored).map_err(|_| refuse("is not Millrace's".into()))?;
        if stored.version > own.version {
            return Err(refuse(format!("has format {}, which is newer than this Millrace", stored.version)));
        }
        if stored.cluster != own.cluster {
            let option = stored.cluster.map_or("without --cluster".into(), |name| format!("with --cluster {name}"));
            return Err(refuse(format!("was made {option}, and must be opened so")));
        }
        if stored.weights != own.weights {
            let why = format!("was made for shards of the weights {:?}, not {:?}", stored.weights, own.weights);
            return Err(refuse(why).help("to change the shards, copy the buckets to a new database"));
        }
        Ok(())
    }

    fn create(&self) -> Result<(), Fault> {
        let run = |sql| self.client.execute(&self.change(sql));
        let (database, on_cluster) = (&self.database, self.on_cluster());
        run(self.database_creation())?;
        for table in Table::ALL {
            let (name, local, columns) = (table.name(), self.local_name(table), table.columns());
            let create = |name: &str, engine: String| {
                run(format!("CREATE TABLE IF NOT EXISTS {name}{on_cluster} ({columns}) ENGINE = {engine}"))
            };
            let Some(cluster) = &self.cluster else {
                create(&local, format!("ReplacingMergeTree(version) {}", table.arrangement()))?;
                continue;
            };
            let path = format!("'/clickhouse/tables/{{shard}}/{database}/{name}', '{{replica}}'");
            create(&local, format!("ReplicatedReplacingMergeTree({path}, version) {}", table.arrangement()))?;
            let parts = format!("{}, '{database}', '{name}_local', {}", quote(cluster), table.sharding_key());
            create(&self.name(table), format!("Distributed({parts})"))?;
        }
        Ok(())
    }

    /// The statement that creates the database on every server that lacks it.
    pub(super) fn database_creation(&self) -> String {
        format!("CREATE DATABASE IF NOT EXISTS `{}`{}", self.database, self.on_cluster())
    }

    fn on_cluster(&self) -> String {
        self.cluster.as_ref().map(|cluster| format!(" ON CLUSTER {}", quote(cluster))).unwrap_or_default()
    }

    /// The name by which a table is read and written, across all shards.
    pub(super) fn name(&self, table: Table) -> String {
        name_in(&self.database, table)
    }

    fn local_name(&self, table: Table) -> String {
        self.name(table) + if self.cluster.is_some() { "_local" } else { "" }
    }

    /// A statement with the settings that Millrace's promises rest on, whatever the user's profile says.
    pub(super) fn statement<'a>(&self, sql: String, query: Option<&'a Context>) -> Statement<'a> {
        let settings = settings::required(self.year).map(|(name, value)| (name, value.into())).collect();
        let statement = Statement {
            sql,
            query,
            settings,
            completeness_test: self.completeness_test.clone(),
            ..Statement::default()
        }
        .with("max_replica_delay_for_distributed_queries", STALE_SECONDS)
        .with("fallback_to_stale_replicas_for_distributed_queries", 0)
        .with("connect_timeout_with_failover_ms", 1000)
        .with("max_bytes_before_external_sort", 1 << 30)
        .with("max_bytes_before_external_group_by", 1 << 30);
        if self.year < RECENT_YEAR {
            return statement;
        }
        statement
            .with("async_insert", 0)
            .with("max_partitions_per_insert_block", 0)
            .with("do_not_merge_across_partitions_select_final", 1)
    }

    /// A statement that reads a few rows, and so tells a server that hangs from one that is at work.
    pub(super) fn lookup(&self, sql: String) -> Statement<'static> {
        Statement { attempt_limit: Some(LOOKUP_LIMIT), ..self.statement(sql, None) }
    }

    /// A statement that changes tables or their rows.
    pub(super) fn change(&self, sql: String) -> Statement<'static> {
        Statement { attempt_limit: Some(CHANGE_LIMIT), completeness_test: None, ..self.statement(sql, None) }
    }

    /// The sum of the shards' weights.
    pub(super) fn slot_count(&self) -> u64 {
        self.targets.last().map_or(1, |last| last.slots.end)
    }

    /// The position of the target that has the shard of a row with this sharding key.
    pub(super) fn target_of(&self, key: u64) -> usize {
        let slot = key % self.slot_count();
        self.targets.partition_point(|target| target.slots.end <= slot)
    }

    /// Alters a table. On a cluster the servers do so in the background, each once it is up.
    pub(super) fn alter(&self, table: Table, action: &str) -> Result<()> {
        let sql = format!("ALTER TABLE {}{} {action}", self.local_name(table), self.on_cluster());
        Ok(self.client.execute(&self.change(sql).with("distributed_ddl_task_timeout", 0))?)
    }
}

/// The name of a table of `database`.
pub(super) fn name_in(database: &str, table: Table) -> String {
    format!("`{database}`.{}", table.name())
}
