//! Buckets and their records in ClickHouse, on one server or on a sharded and replicated cluster.
//!
//! Invariant: front ends share nothing but the tables, and every statement can be sent again without harm.
//!
//! | Job | Modules, from the caller down |
//! |---|---|
//! | Read | `scan`, `series`, `fetch`, `relation`, `sql` |
//! | Push down | `flux`, `promql` |
//! | What is read | `source`, `bucket`, `existing` |
//! | Write | `writer`, `field_types`, `staged`, `arrivals`, `insert`, `known`, `replication`, `clock` |
//! | Delete | `delete`, `sweep` |
//! | The stored format | `records`, `tables`, `ids` |
//! | The connection | `client`, `fault`, `address`, `native`, `settings` |

mod address;
mod arrivals;
mod bucket;
mod client;
mod clock;
mod delete;
pub(crate) mod existing;
mod fault;
mod fetch;
mod field_types;
mod flux;
mod ids;
mod insert;
mod known;
mod native;
mod promql;
mod records;
mod relation;
mod replication;
mod scan;
mod series;
mod settings;
mod source;
mod sql;
mod staged;
mod sweep;
mod tables;
mod writer;

use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};

use super::storage::{BucketSettings, Droppable, Registry, RegistryChange, Storage, TagCondition, WriteOptions};
use super::{BucketWriter, Provider, WriteRequest, Written};
use crate::context::{Context, LeaseCache};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::Type;
use crate::points::{Batch, KeyGroup};
use crate::time::Interval;
use bucket::RemoteBucket;
use client::Client;
use ids::{FieldId, TYPES};
use known::KnownFacts;
use records::Records;
use tables::{Table, Tables};
use writer::RemoteWriter;

/// One database of ClickHouse. Clones are handles on the same one.
#[derive(Clone)]
pub(crate) struct ClickHouse(Arc<ClickHouseState>);

struct ClickHouseState {
    client: Arc<Client>,
    database: String,
    cluster: Option<String>,
    tables: OnceLock<Arc<Tables>>,
    known: Arc<KnownFacts>,
    /// What is wrong, if anything. Anyone may ask, so not every question reaches ClickHouse.
    health: LeaseCache<(), Option<&'static str>, 500>,
}

impl ClickHouse {
    /// `urls` is a list with commas, and `cluster` one of ClickHouse's `remote_servers`. Nothing is sent yet.
    pub(crate) fn new(urls: &str, cluster: Option<&str>) -> Result<ClickHouse> {
        let (addresses, database) = address::parse(urls)?;
        if addresses.len() > 1 && cluster.is_none() {
            return Err(Error::new(ErrorKind::Usage, "several addresses of ClickHouse need --cluster")
                .help("without it, each server would hold buckets of its own"));
        }
        let (client, cluster) = (Arc::new(Client::new(addresses)), cluster.map(String::from));
        let (tables, known, health) = Default::default();
        Ok(ClickHouse(Arc::new(ClickHouseState { client, database, cluster, tables, known, health })))
    }

    /// The tables, which the first call that succeeds creates or checks.
    fn tables(&self) -> Result<Arc<Tables>> {
        let ClickHouseState { client, database, cluster, tables, .. } = &*self.0;
        if let Some(tables) = tables.get() {
            return Ok(tables.clone());
        }
        let opened = Tables::open(client.clone(), database, cluster.as_deref())?;
        Ok(tables.get_or_init(|| Arc::new(opened)).clone())
    }

    fn bucket(&self, settings: &BucketSettings, only_type: Option<Type>) -> Arc<dyn Provider> {
        scan::provider(RemoteBucket { clickhouse: self.clone(), settings: settings.clone(), only_type })
    }

    /// The one column of numbers that an expression gives over a bucket's rows in the table of series.
    fn select_from_series(&self, expression: &str, bucket: &BucketSettings) -> Result<Vec<u64>> {
        let tables = self.tables()?;
        let sql = format!("SELECT {expression} FROM {} WHERE bucket = {}", tables.name(Table::Series), bucket.id);
        Ok(tables.client.rows(tables.statement(sql, None), |[column], row| column.words[row])?)
    }
}

impl Storage for ClickHouse {
    fn registry(&self) -> Result<Arc<dyn Registry>> {
        Ok(Arc::new(Records::new(self.tables()?)))
    }

    fn registry_version(&self) -> u64 {
        self.0.tables.get().map_or(0, |tables| tables.record_changes.load(Acquire))
    }

    fn change_registry(&self, change: &mut dyn FnMut(&mut dyn RegistryChange) -> Result<()>) -> Result<()> {
        let mut records = Records::new(self.tables()?);
        change(&mut records)?;
        records.commit()
    }

    fn provider(&self, bucket: &BucketSettings) -> Arc<dyn Provider> {
        self.bucket(bucket, None)
    }

    fn providers_by_type(&self, bucket: &BucketSettings) -> Result<Vec<Arc<dyn Provider>>> {
        let mut fields = self.select_from_series("DISTINCT field", bucket)?;
        fields.sort_unstable();
        let is_mixed = fields.windows(2).any(|pair| FieldId(pair[0]).family() == FieldId(pair[1]).family());
        Ok(TYPES.iter().filter(|_| is_mixed).map(|&ty| self.bucket(bucket, Some(ty))).collect())
    }

    fn count_series(&self, bucket: &BucketSettings) -> Result<u64> {
        Ok(self.select_from_series("uniqExact(field, tags_high, tags_low)", bucket)?.iter().sum())
    }

    fn list_series(&self, bucket: &BucketSettings, context: &Context) -> Result<Vec<KeyGroup>> {
        let all = |group: &KeyGroup| Ok((0..group.series.len()).collect());
        let range = bucket.retained(crate::time::wall_clock());
        Ok(self.tables()?.list_series(bucket.id, range, &[], Some(context), all)?.keys.finish())
    }

    fn writer(&self, name: &str, request: &WriteRequest) -> Box<dyn BucketWriter> {
        Box::new(RemoteWriter::new(self, name, request, Droppable::Expired))
    }

    fn write_batch(&self, name: &str, batch: Batch, options: WriteOptions, context: &Context) -> Result<Written> {
        let request = WriteRequest { append: options.append, context: context.clone() };
        let mut writer = Box::new(RemoteWriter::new(self, name, &request, options.droppable()));
        writer.stage(batch)?;
        writer.commit()
    }

    fn require_tags(&self, name: &str, tags: &[&str]) -> Result<()> {
        let tables = self.tables()?;
        tables.require_tags(&Records::new(tables.clone()).require(name)?, tags)
    }

    fn delete_points(&self, name: &str, range: Interval, conditions: &[TagCondition]) -> Result<u64> {
        let tables = self.tables()?;
        let mut records = Records::new(tables.clone());
        let matched = tables.delete_points(records.require(name)?.id, range, conditions)?;
        records.note_deletion(name)?;
        records.commit().map(|()| matched)
    }

    fn drop_expired(&self) -> Result<()> {
        self.tables()?.sweep()
    }

    fn remote_fault(&self) -> Option<String> {
        let check = || {
            if !self.0.client.is_reachable() {
                return Some("ClickHouse cannot be reached, or refuses the password");
            }
            self.tables().err().map(|_| "Millrace's tables in ClickHouse cannot be opened")
        };
        self.0.health.get_or_read((), || Ok(Some(check()))).ok()??.map(String::from)
    }

    fn is_local(&self) -> bool {
        false
    }
}
