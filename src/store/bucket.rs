//! Buckets and their settings.

use prost::Message;

use super::database::ItemKind;
use super::encoding::{decode, seal};
use super::index::IndexState;
use super::{Region, Snapshot, Store, Transaction, public_name};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::points::Repeats;
use crate::provider::storage::{
    ShardPeriods, existing_bucket, require_bucket_name, require_retention_period, unknown_bucket, view_is_read_only,
};
use crate::time::Interval;

/// The id of the one organization that InfluxDB's clients are shown.
pub(crate) const ORGANIZATION_ID: &str = "0000000000000001";

/// The id that InfluxDB's clients are shown for any bucket, in the store or not.
pub(crate) fn bucket_id(name: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh64::xxh64(name.as_bytes(), 0))
}

/// The settings of a new bucket. [`Bucket`] explains each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BucketOptions {
    pub append: bool,
    pub retention: Option<i64>,
    pub view: bool,
}

/// A bucket's settings and counters, as they are stored.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Bucket {
    /// Never reused, unlike a name.
    #[prost(int64, tag = 1)]
    pub id: i64,
    #[prost(string, tag = 2)]
    pub name: String,
    /// Whether it keeps all the points that share a series and a time.
    #[prost(bool, tag = 3)]
    pub append: bool,
    /// For how many nanoseconds points are kept.
    #[prost(int64, optional, tag = 4)]
    pub retention: Option<i64>,
    /// Whether it holds a view's rows, which only a refresh may change.
    #[prost(bool, tag = 5)]
    pub view: bool,
    /// The views that depend on it. While there are any, it records what each commit touches.
    #[prost(string, repeated, tag = 6)]
    pub watchers: Vec<String>,
    #[prost(int64, tag = 7)]
    pub created: i64,
    /// The number that its next new series gets.
    #[prost(uint32, tag = 8)]
    pub(super) next_series: u32,
    /// The series up to which the postings reach.
    #[prost(uint32, tag = 9)]
    pub(super) indexed: u32,
    /// Before format 3: a bitmap of the series that were emptied, and whose field then took another type.
    #[prost(bytes, tag = 10)]
    pub(super) retired: Vec<u8>,
    /// How far earlier retention periods got.
    #[prost(int64, optional, tag = 11)]
    pub(super) expired: Option<i64>,
    #[prost(string, tag = 12)]
    pub description: String,
    /// What a client has set in place of the usual length of its [`ShardPeriods`].
    #[prost(int64, optional, tag = 13)]
    pub shard_duration: Option<i64>,
    #[prost(message, required, tag = 14)]
    pub(super) index: IndexState,
    /// The number of the latest change that deleted points, unless it is a view's.
    #[prost(int64, tag = 15)]
    pub(super) last_deletion: i64,
}

impl Bucket {
    /// How many series it has, counting those that lost their last point since keys were last dropped.
    pub(crate) fn series(&self) -> u64 {
        self.index.keys.unwrap_or(self.next_series.into())
    }

    /// The period that holds `time`, within which a field keeps its type.
    pub(super) fn period_of(&self, time: i64) -> Interval {
        ShardPeriods::new(self.retention, self.shard_duration).around(time)
    }

    /// Whether two of its keys may differ in nothing but their type.
    pub(super) fn has_mixed_types(&self) -> bool {
        self.index.has_mixed_types || !self.retired.is_empty()
    }

    pub(super) fn repeats(&self) -> Repeats {
        if self.append { Repeats::Keep } else { Repeats::LastWins }
    }

    /// The views that read it, or will once their drafts are published.
    pub(crate) fn readers(&self) -> Vec<&str> {
        let mut seen = hashbrown::HashSet::new();
        self.watchers.iter().map(|watcher| public_name(watcher)).filter(|name| seen.insert(*name)).collect()
    }

    /// Fails if the bucket is a view's.
    pub(crate) fn refuse_view(&self) -> Result<()> {
        if self.view { Err(view_is_read_only(&self.name)) } else { Ok(()) }
    }
}

impl Snapshot {
    /// In order of name.
    pub(crate) fn buckets(&self) -> Result<Vec<Bucket>> {
        self.named("SELECT name, state FROM buckets ORDER BY name", ())?.iter().map(|row| decode(&row.1)).collect()
    }

    /// The bucket of that name, if there is one.
    pub(crate) fn bucket(&self, name: &str) -> Result<Option<Bucket>> {
        self.named("SELECT name, state FROM buckets WHERE name = ?", [name])?
            .pop()
            .map(|row| decode(&row.1))
            .transpose()
    }

    /// The bucket of that name, or an error. It names no other, since only the catalog knows which the caller may see.
    pub(crate) fn require(&self, name: &str) -> Result<Bucket> {
        self.bucket(name)?.ok_or_else(|| unknown_bucket(name, &[]))
    }

    /// The times that a bucket keeps.
    pub(crate) fn retained(&self, bucket: &Bucket) -> Interval {
        Interval { start: bucket.retention.map_or(i64::MIN, |period| self.now.saturating_sub(period)), stop: i64::MAX }
    }

    /// The time before which retention has taken points from a bucket, if it ever had a retention period.
    pub(crate) fn expired_before(&self, bucket: &Bucket) -> Option<i64> {
        bucket.expired.max(bucket.retention.map(|_| self.retained(bucket).start))
    }
}

impl Store {
    /// Commits a change to the present state of a bucket, unless it has been deleted. The default stands for that.
    pub(super) fn change_bucket<T: Default>(
        &self,
        bucket: &Bucket,
        change: impl FnOnce(&mut Transaction, &mut Bucket) -> Result<T>,
    ) -> Result<T> {
        self.transact(|transaction| {
            let Some(before) = transaction.bucket(&bucket.name)?.filter(|it| it.id == bucket.id) else {
                return Ok(T::default());
            };
            let mut bucket = before.clone();
            let outcome = change(transaction, &mut bucket)?;
            if bucket != before {
                transaction.save(&bucket)?;
            }
            Ok(outcome)
        })
    }
}

impl Transaction<'_> {
    pub(super) fn save(&self, bucket: &Bucket) -> Result<()> {
        let state = seal(bucket.name.as_bytes(), bucket.encode_to_vec());
        self.execute("REPLACE INTO buckets VALUES (?, ?)", (&bucket.name, state))
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut Self, &mut Bucket) -> Result<()>) -> Result<()> {
        let mut bucket = self.require(name)?;
        change(self, &mut bucket)?;
        self.has_changes = true;
        self.save(&bucket)
    }

    /// Creates an empty bucket. The name must be free.
    pub(crate) fn create_bucket(&mut self, name: &str, options: BucketOptions) -> Result<Bucket> {
        let bucket = self.new_bucket(name, options)?;
        self.changes_catalog = true;
        self.save(&bucket)?;
        self.set_retention(name, options.retention)?;
        self.require(name)
    }

    /// A bucket with an id of its own and no retention period, which is not listed until it is saved.
    pub(super) fn new_bucket(&mut self, name: &str, options: BucketOptions) -> Result<Bucket> {
        require_bucket_name(name)?;
        if self.bucket(name)?.is_some() {
            return Err(existing_bucket(name));
        }
        Ok(Bucket { append: options.append, view: options.view, ..self.empty_bucket(name) })
    }

    /// As [`Transaction::new_bucket`], with the default settings and any name.
    pub(super) fn empty_bucket(&mut self, name: &str) -> Bucket {
        let index = IndexState { unused_keys: Some(0), ..IndexState::default() };
        Bucket { id: self.next_number(), name: name.into(), created: self.now, index, ..Bucket::default() }
    }

    /// Points that have expired stay gone, however long the new period is.
    pub(crate) fn set_retention(&mut self, name: &str, retention: Option<i64>) -> Result<()> {
        require_retention_period(retention)?;
        self.update(name, |transaction, bucket| {
            let range = Interval { start: i64::MIN, stop: transaction.retained(bucket).start };
            let series = transaction.series_in(bucket, range)?;
            let gone = Region { sequence: transaction.next_number(), range, series };
            bucket.last_deletion = gone.sequence;
            bucket.expired = transaction.expired_before(bucket);
            bucket.retention = retention;
            transaction.put_regions(bucket, ItemKind::Deletion, vec![gone])
        })
    }

    /// Changes those of a bucket's description and shard duration that are given. A duration of 0 is the usual one.
    pub(crate) fn describe_bucket(
        &mut self,
        name: &str,
        description: Option<&str>,
        shard_duration: Option<i64>,
    ) -> Result<()> {
        self.update(name, |_, bucket| {
            if let Some(description) = description {
                bucket.description = description.into();
            }
            if let Some(duration) = shard_duration {
                bucket.shard_duration = (duration > 0).then_some(duration);
            }
            Ok(())
        })
    }

    /// Turns a view's bucket into a plain one, or back.
    pub(crate) fn set_view(&mut self, name: &str, view: bool) -> Result<()> {
        self.update(name, |_, bucket| {
            bucket.view = view;
            Ok(())
        })
    }

    /// Adds `watcher` to a bucket's [`Bucket::watchers`], or takes it off.
    pub(crate) fn watch(&mut self, name: &str, watcher: &str, watches: bool) -> Result<()> {
        self.update(name, |transaction, bucket| {
            bucket.watchers.retain(|known| known != watcher);
            bucket.watchers.extend(watches.then(|| watcher.to_string()));
            if bucket.watchers.is_empty() { transaction.clear_touched(bucket, i64::MAX) } else { Ok(()) }
        })
    }

    /// Refuses a view, and a bucket that a view depends on.
    pub(crate) fn delete_bucket(&mut self, name: &str) -> Result<()> {
        let bucket = self.require(name)?;
        bucket.refuse_view()?;
        if !bucket.watchers.is_empty() {
            let message = format!("\"{name}\" is needed by these views: {}", bucket.readers().join(", "));
            return Err(Error::new(ErrorKind::Conflict, message).help("detach or delete them first"));
        }
        self.has_changes = true;
        self.changes_catalog = true;
        self.remove_all_items(bucket.id)?;
        self.execute("DELETE FROM buckets WHERE name = ?", [name])
    }
}
