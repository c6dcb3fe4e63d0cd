//! The store as the catalog's [`Storage`].

use std::sync::Arc;

use super::{Bucket, BucketOptions, Effort, Matcher, Snapshot, Store, Transaction, is_draft};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::points::{Batch, KeyGroup};
use crate::provider::storage::{BucketSettings, Registry, RegistryChange, Storage, TagCondition, WriteOptions};
use crate::provider::{BucketWriter, Provider, ScanRequest, WriteRequest, Written};
use crate::time::Interval;

impl Storage for Store {
    fn registry(&self) -> Result<Arc<dyn Registry>> {
        Ok(self.snapshot()?)
    }

    fn registry_version(&self) -> u64 {
        self.catalog_version()
    }

    fn change_registry(&self, change: &mut dyn FnMut(&mut dyn RegistryChange) -> Result<()>) -> Result<()> {
        self.transact(|transaction| change(transaction))
    }

    fn provider(&self, bucket: &BucketSettings) -> Arc<dyn Provider> {
        self.source(&bucket.name)
    }

    fn providers_by_type(&self, bucket: &BucketSettings) -> Result<Vec<Arc<dyn Provider>>> {
        let is_mixed = self.snapshot()?.bucket(&bucket.name)?.is_some_and(|it| it.has_mixed_types());
        Ok(if is_mixed { self.sources_by_type(&bucket.name).into() } else { Vec::new() })
    }

    fn count_series(&self, bucket: &BucketSettings) -> Result<u64> {
        Ok(self.snapshot()?.bucket(&bucket.name)?.map_or(0, |bucket| bucket.series()))
    }

    fn list_series(&self, bucket: &BucketSettings, context: &Context) -> Result<Vec<KeyGroup>> {
        let snapshot = self.snapshot()?;
        let Some(bucket) = snapshot.bucket(&bucket.name)? else { return Ok(Vec::new()) };
        let range = snapshot.retained(&bucket);
        let groups = snapshot.find(&bucket, &Matcher::of_request(&ScanRequest::everything(context)), range)?;
        let all = groups.iter().flat_map(|group| &group.series).collect();
        let empty = snapshot.surely_empty(&bucket, &all, range, context)?;
        let with_points = |group: KeyGroup| {
            let has_points: Vec<bool> = group.series.iter().map(|&series| !empty.contains(series)).collect();
            group.narrow(|at| has_points[at])
        };
        Ok(groups.into_iter().filter_map(with_points).collect())
    }

    fn writer(&self, name: &str, request: &WriteRequest) -> Box<dyn BucketWriter> {
        Box::new(super::writer::StoreWriter::new(self, name, request))
    }

    /// Writes that come together share a commit.
    fn write_batch(&self, name: &str, batch: Batch, options: WriteOptions, context: &Context) -> Result<Written> {
        self.fit_caches_to(context.resources());
        let written = self.write(name, batch, options)?;
        self.compact_after_commit(Effort::Busy, context);
        Ok(written)
    }

    fn require_tags(&self, name: &str, tags: &[&str]) -> Result<()> {
        let snapshot = self.snapshot()?;
        snapshot.require_tags(&snapshot.require(name)?, tags.iter().copied())
    }

    fn delete_points(&self, name: &str, range: Interval, conditions: &[TagCondition]) -> Result<u64> {
        self.transact(|transaction| transaction.delete(name, range, &Matcher::tags(conditions)))
    }

    fn is_local(&self) -> bool {
        true
    }
}

impl Bucket {
    fn into_settings(self) -> BucketSettings {
        let Bucket { id, name, append, retention, view, created, description, shard_duration, .. } = self;
        BucketSettings { id: id as u64, name, append, retention, view, created, description, shard_duration }
    }
}

impl Registry for Snapshot {
    fn settings(&self, name: &str) -> Result<Option<BucketSettings>> {
        Ok(self.bucket(name)?.filter(|_| !is_draft(name)).map(Bucket::into_settings))
    }

    fn all_settings(&self) -> Result<Vec<BucketSettings>> {
        Ok(self.buckets()?.into_iter().filter(|bucket| !is_draft(&bucket.name)).map(Bucket::into_settings).collect())
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Snapshot::record(self, key)
    }

    fn records(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        Snapshot::records(self, prefix)
    }

    fn record_names(&self, prefix: &str) -> Result<Vec<String>> {
        Snapshot::record_names(self, prefix)
    }
}

impl Registry for Transaction<'_> {
    fn settings(&self, name: &str) -> Result<Option<BucketSettings>> {
        self.snapshot.settings(name)
    }

    fn all_settings(&self) -> Result<Vec<BucketSettings>> {
        self.snapshot.all_settings()
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.snapshot.record(key)
    }

    fn records(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        self.snapshot.records(prefix)
    }

    fn record_names(&self, prefix: &str) -> Result<Vec<String>> {
        self.snapshot.record_names(prefix)
    }
}

impl RegistryChange for Transaction<'_> {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        Transaction::put(self, key, value)
    }

    fn remove(&mut self, key: &str) -> Result<()> {
        Transaction::remove(self, key)
    }

    fn remove_prefix(&mut self, prefix: &str) -> Result<()> {
        Transaction::remove_prefix(self, prefix)
    }

    fn add_bucket(&mut self, name: &str, append: bool, retention: Option<i64>) -> Result<()> {
        self.create_bucket(name, BucketOptions { append, retention, view: false }).map(drop)
    }

    fn describe_bucket(&mut self, name: &str, description: Option<&str>, shard_duration: Option<i64>) -> Result<()> {
        Transaction::describe_bucket(self, name, description, shard_duration)
    }

    fn set_retention(&mut self, name: &str, retention: Option<i64>) -> Result<()> {
        Transaction::set_retention(self, name, retention)
    }

    fn delete_bucket(&mut self, name: &str) -> Result<()> {
        Transaction::delete_bucket(self, name)
    }
}
