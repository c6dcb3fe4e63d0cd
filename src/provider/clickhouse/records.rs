//! The registry in ClickHouse: records, among which are the buckets' settings.
//!
//! Invariant: a change is one insert, with a version above that of every record it replaces, whatever the clocks say.
//! Nothing is locked, so of two changes that front ends make to one record at the same moment, one wins.
//! Buckets are cached, so a change to one returns only after the lease, when every front end goes by it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::ids::bucket_id;
use super::native::BlockWriter;
use super::replication::Reached;
use super::sql::{self, quote};
use super::tables::{Table, Tables};
use crate::context::LeaseCache;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::provider::storage::{
    BucketSettings, Registry, RegistryChange, existing_bucket, require_bucket_name, require_retention_period,
    unknown_bucket,
};
use crate::time::{self, Interval};

const BUCKETS: &str = "bucket/";
/// Its version says when points were last deleted from a bucket.
const DELETIONS: &str = "deletion/";

/// The buckets that exist, by name, so that not every write and scan looks its bucket up.
pub(super) type BucketCache = LeaseCache<String, Destination, 250>;

/// The record of a bucket, as JSON. It outlives the bucket. Later versions may only add fields.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct BucketRecord {
    pub name: String,
    /// How many buckets of this name have been deleted.
    pub generation: u64,
    pub exists: bool,
    append: bool,
    retention: Option<i64>,
    created: i64,
    description: String,
    shard_duration: Option<i64>,
}

impl BucketRecord {
    fn decode(bytes: &[u8]) -> Result<BucketRecord> {
        let damaged = |error| Error::new(ErrorKind::Io, format!("a bucket's record in ClickHouse is damaged: {error}"));
        serde_json::from_slice(bytes).map_err(damaged)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::internal)
    }

    /// The record of the next bucket of this name.
    fn created(self, append: bool, retention: Option<i64>) -> Result<BucketRecord> {
        require_bucket_name(&self.name)?;
        Ok(BucketRecord { exists: true, append, retention, created: time::wall_clock(), ..self })
    }

    /// The settings of the bucket, as it is or would be created.
    pub(super) fn settings(self) -> BucketSettings {
        let BucketRecord { name, generation, append, retention, created, description, shard_duration, .. } = self;
        let id = bucket_id(&name, generation);
        BucketSettings { id, name, append, retention, view: false, created, description, shard_duration }
    }
}

/// A bucket as a write finds it.
#[derive(Clone)]
pub(super) struct Destination {
    pub settings: BucketSettings,
    /// It changes with the settings and with each deletion, and so tells when what is known of the bucket is outdated.
    pub revision: u64,
    /// If the bucket does not exist, the record that creates it.
    pub creation: Option<BucketRecord>,
}

struct StoredRecord {
    key: String,
    version: u64,
    /// Absent if it has been removed.
    value: Option<Vec<u8>>,
}

impl Tables {
    fn records_where(&self, condition: &str) -> Result<Vec<StoredRecord>> {
        let records = self.name(Table::Records);
        let sql =
            format!("SELECT key, version, removed, value, toUInt64(now()) FROM {records} FINAL WHERE {condition}");
        let asked_at = Instant::now();
        Ok(self.client.rows(self.lookup(sql), |[key, version, removed, value, now], row| {
            self.clock.observe(now.words[row], asked_at);
            StoredRecord {
                key: key.text(row).into_owned(),
                version: version.words[row],
                value: (removed.words[row] == 0).then(|| value.bytes(row).to_vec()),
            }
        })?)
    }

    /// Stores records, or removes those without a value, all at once.
    pub(super) fn put_records(&self, records: &[(&str, Option<&[u8]>)], version: u64) -> Result<()> {
        let mut bytes = Vec::new();
        let mut block = BlockWriter::new(&mut bytes, 5, records.len());
        block.bytes("slot", records.iter().map(|_| 0));
        block.texts("key", records.iter().map(|(key, _)| key));
        block.words("version", "UInt64", records.iter().map(|_| version));
        block.bytes("removed", records.iter().map(|(_, value)| value.is_none().into()));
        block.texts("value", records.iter().map(|(_, value)| value.unwrap_or_default()));
        if self.insert(Table::Records, self.target_of(0), bytes.into(), None)? != Reached::All {
            self.await_visibility(&[Table::Records], None)?;
        }
        self.record_changes.fetch_add(1, Release);
        Ok(())
    }

    /// The bucket `name`, if it exists.
    pub(super) fn bucket(&self, name: &str) -> Result<Option<Destination>> {
        if require_bucket_name(name).is_err() {
            return Ok(None);
        }
        Ok(Some(self.destination(name, false)?).filter(|bucket| bucket.creation.is_none()))
    }

    /// The bucket `name`, or the one that a write would create.
    pub(super) fn destination(&self, name: &str, append: bool) -> Result<Destination> {
        require_bucket_name(name)?;
        let mut new_bucket = None;
        let existing = self.buckets.get_or_read(name.into(), || {
            let found = self.read_destination(name, append)?;
            if found.creation.is_none() {
                return Ok(Some(found));
            }
            new_bucket = Some(found);
            Ok(None)
        })?;
        existing.or(new_bucket).ok_or_else(|| Error::internal("a bucket was neither found nor missing"))
    }

    fn read_destination(&self, name: &str, append: bool) -> Result<Destination> {
        let keys = [BUCKETS, DELETIONS].map(|prefix| format!("{prefix}{name}"));
        let found = self.records_where(&format!("key IN ({})", sql::list(keys.iter().map(quote))))?;
        let revision = found.iter().fold(0, |sum: u64, record| sum.wrapping_add(record.version));
        let stored = found.iter().find(|record| record.key == keys[0]).and_then(|record| record.value.as_deref());
        let record =
            stored.map_or(Ok(BucketRecord { name: name.into(), ..Default::default() }), BucketRecord::decode)?;
        if record.exists {
            return Ok(Destination { settings: record.settings(), revision, creation: None });
        }
        let record = record.created(append, None)?;
        Ok(Destination { settings: record.clone().settings(), revision, creation: Some(record) })
    }

    /// Creates a bucket for its first write. It takes the lowest version that will do, so that it gives way to whoever
    /// creates the bucket with settings of their choice at the same moment.
    pub(super) fn create_for_write(&self, record: &BucketRecord) -> Result<()> {
        let key = format!("{BUCKETS}{}", record.name);
        let stored = self.records_where(&format!("key = {}", quote(&key)))?.pop();
        let known = stored.as_ref().and_then(|it| it.value.as_deref()).map(BucketRecord::decode).transpose()?;
        if known.is_some_and(|known| known.exists || known.generation != record.generation) {
            return Ok(());
        }
        self.put_records(&[(&key, Some(&record.encode()?))], stored.map_or(0, |it| it.version) + 1)
    }
}

/// The records as they are at each call, with any changes that have not been committed.
pub(super) struct Records {
    tables: Arc<Tables>,
    changes: BTreeMap<String, Option<Vec<u8>>>,
    /// Whether they concern a bucket that front ends may have cached.
    outdates_caches: bool,
}

impl Records {
    /// Without changes.
    pub(super) fn new(tables: Arc<Tables>) -> Records {
        Records { tables, changes: BTreeMap::new(), outdates_caches: false }
    }

    /// Stores the changes.
    pub(super) fn commit(self) -> Result<()> {
        let changes: Vec<_> = self.changes.iter().map(|(key, value)| (key.as_str(), value.as_deref())).collect();
        let (Some((first, _)), Some((last, _))) = (changes.first(), changes.last()) else { return Ok(()) };
        let (records, first, last) = (self.tables.name(Table::Records), quote(first), quote(last));
        let sql = format!("SELECT max(version) FROM {records} WHERE key >= {first} AND key <= {last}");
        let replaced = self.tables.client.rows(self.tables.lookup(sql), |[version], row| version.words[row])?;
        let version = replaced.iter().fold(self.tables.clock.next_version(), |version, old| version.max(old + 1));
        self.tables.put_records(&changes, version)?;
        if self.outdates_caches {
            BucketCache::outwait();
        }
        Ok(())
    }

    /// The records of all buckets, even of deleted ones.
    pub(super) fn bucket_records(&self) -> Result<Vec<BucketRecord>> {
        self.records(BUCKETS)?.iter().map(|(_, bytes)| BucketRecord::decode(bytes)).collect()
    }

    /// Notes that points have been deleted from a bucket.
    pub(super) fn note_deletion(&mut self, name: &str) -> Result<()> {
        self.outdates_caches = true;
        self.put(&format!("{DELETIONS}{name}"), &[])
    }

    /// The bucket of that name, or an error. It names no other, since only the catalog knows which the caller may see.
    pub(super) fn require(&self, name: &str) -> Result<BucketSettings> {
        self.settings(name)?.ok_or_else(|| unknown_bucket(name, &[]))
    }

    fn bucket_record(&self, name: &str) -> Result<BucketRecord> {
        let never_used = BucketRecord { name: name.into(), ..BucketRecord::default() };
        if require_bucket_name(name).is_err() {
            return Ok(never_used);
        }
        self.record(&format!("{BUCKETS}{name}"))?.map_or(Ok(never_used), |bytes| BucketRecord::decode(&bytes))
    }

    /// The record of a bucket that exists, and is about to change.
    fn existing(&mut self, name: &str) -> Result<BucketRecord> {
        self.outdates_caches |= !self.has_changed(name);
        Some(self.bucket_record(name)?).filter(|record| record.exists).ok_or_else(|| unknown_bucket(name, &[]))
    }

    fn has_changed(&self, bucket: &str) -> bool {
        self.changes.contains_key(&format!("{BUCKETS}{bucket}"))
    }

    fn save(&mut self, record: &BucketRecord) -> Result<()> {
        self.put(&format!("{BUCKETS}{}", record.name), &record.encode()?)
    }
}

impl Registry for Records {
    fn settings(&self, name: &str) -> Result<Option<BucketSettings>> {
        if !self.has_changed(name) {
            return Ok(self.tables.bucket(name)?.map(|bucket| bucket.settings));
        }
        Ok(Some(self.bucket_record(name)?).filter(|record| record.exists).map(BucketRecord::settings))
    }

    fn all_settings(&self) -> Result<Vec<BucketSettings>> {
        Ok(self.bucket_records()?.into_iter().filter(|record| record.exists).map(BucketRecord::settings).collect())
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        if let Some(changed) = self.changes.get(key) {
            return Ok(changed.clone());
        }
        Ok(self.tables.records_where(&format!("key = {}", quote(key)))?.pop().and_then(|record| record.value))
    }

    fn records(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let (first, end) = (quote(prefix), quote([prefix.as_bytes(), b"\xff"].concat()));
        let stored = self.tables.records_where(&format!("key >= {first} AND key < {end}"))?;
        let mut all: BTreeMap<_, _> = stored.into_iter().map(|record| (record.key, record.value)).collect();
        all.extend(self.changes.clone().into_iter().filter(|(key, _)| key.starts_with(prefix)));
        Ok(all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}

impl RegistryChange for Records {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.changes.insert(key.into(), Some(value.into()));
        Ok(())
    }

    fn remove(&mut self, key: &str) -> Result<()> {
        self.changes.insert(key.into(), None);
        Ok(())
    }

    fn add_bucket(&mut self, name: &str, append: bool, retention: Option<i64>) -> Result<()> {
        let record = self.bucket_record(name)?;
        if record.exists {
            return Err(existing_bucket(name));
        }
        require_retention_period(retention)?;
        self.save(&record.created(append, retention)?)
    }

    fn describe_bucket(&mut self, name: &str, description: Option<&str>, shard_duration: Option<i64>) -> Result<()> {
        let mut record = self.existing(name)?;
        if let Some(description) = description {
            record.description = description.into();
        }
        if let Some(duration) = shard_duration {
            record.shard_duration = (duration > 0).then_some(duration);
        }
        self.save(&record)
    }

    fn set_retention(&mut self, name: &str, retention: Option<i64>) -> Result<()> {
        require_retention_period(retention)?;
        let record = self.existing(name)?;
        if record.retention.is_some_and(|old| retention.is_none_or(|new| new > old)) {
            // Nobody can see these points, so deleting them ahead of the commit does no harm.
            let bucket = record.clone().settings();
            let expired = Interval { start: i64::MIN, stop: bucket.retained(time::wall_clock()).start };
            self.tables.mark_deleted(bucket.id, expired, None)?;
            // A drop that is still to come would take the points that the longer period lets in.
            self.tables.await_drops()?;
        }
        self.save(&BucketRecord { retention, ..record })
    }

    fn delete_bucket(&mut self, name: &str) -> Result<()> {
        let generation = self.existing(name)?.generation + 1;
        self.save(&BucketRecord { name: name.into(), generation, ..BucketRecord::default() })
    }
}
