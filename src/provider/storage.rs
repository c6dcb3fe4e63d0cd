//! Where an engine keeps the buckets that can be written, and the small records that go with them.
//! The embedded store and ClickHouse both implement [`Storage`], and the catalog knows them only by it.

use std::sync::Arc;

use super::{BucketWriter, Provider, WriteRequest, Written};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, bail, invalid};
use crate::frame::{Cell, Frame, Name};
use crate::points::{Batch, Key, KeyGroup, Repeats};
use crate::time::{DAY, HOUR, Interval};

const MAX_NAME_BYTES: usize = 255;

/// Keeps buckets and their points. It does not check who is asking.
pub(crate) trait Storage: Send + Sync {
    /// The list of buckets and the records. Let it go soon.
    fn registry(&self) -> Result<Arc<dyn Registry>>;

    /// A number that changes whenever this process commits a change to the registry.
    fn registry_version(&self) -> u64;

    /// Calls `change` once, and commits all that it does, or nothing if it fails.
    fn change_registry(&self, change: &mut dyn FnMut(&mut dyn RegistryChange) -> Result<()>) -> Result<()>;

    /// What reads a bucket's points.
    fn provider(&self, bucket: &BucketSettings) -> Arc<dyn Provider>;

    /// If a series of the bucket may have changed its type, a provider for each type. Otherwise none.
    fn providers_by_type(&self, bucket: &BucketSettings) -> Result<Vec<Arc<dyn Provider>>>;

    /// How many series a bucket has. Some may have lost their last point.
    fn count_series(&self, bucket: &BucketSettings) -> Result<u64>;

    /// The keys and types of a bucket's series. Some may have lost their last point.
    fn list_series(&self, bucket: &BucketSettings, context: &Context) -> Result<Vec<KeyGroup>>;

    /// Opens a write of any size to a bucket, which its commit creates if need be.
    fn writer(&self, name: &str, request: &WriteRequest) -> Box<dyn BucketWriter>;

    /// Writes one batch durably, creating the bucket if need be.
    fn write_batch(&self, name: &str, batch: Batch, options: WriteOptions, context: &Context) -> Result<Written>;

    /// Fails if a bucket has series, but none with one of these key columns.
    fn require_tags(&self, name: &str, tags: &[&str]) -> Result<()>;

    /// Deletes the points in `range` of the series that pass all `conditions`, and returns how many series those are.
    fn delete_points(&self, name: &str, range: Interval, conditions: &[TagCondition]) -> Result<u64>;

    /// Frees the space of expired points and deleted buckets, where compacting the local store does not.
    fn drop_expired(&self) -> Result<()> {
        Ok(())
    }

    /// Why it cannot be used now, if it is on other servers and cannot. Anyone may ask, so it does not say where they are.
    fn remote_fault(&self) -> Option<String> {
        None
    }

    /// Whether it is the local store, the only one that records what views need to stay right.
    fn is_local(&self) -> bool;
}

impl dyn Storage + '_ {
    /// [`Storage::change_registry`], for a change that has a result.
    pub(crate) fn transact<T>(&self, change: impl FnOnce(&mut dyn RegistryChange) -> Result<T>) -> Result<T> {
        let (mut change, mut outcome) = (Some(change), None);
        self.change_registry(&mut |registry| {
            outcome = change.take().map(|change| change(registry)).transpose()?;
            Ok(())
        })?;
        outcome.ok_or_else(|| Error::internal("a change was not made exactly once"))
    }
}

/// The buckets' settings, and records such as tokens.
pub(crate) trait Registry {
    /// The bucket of that name, if there is one.
    fn settings(&self, name: &str) -> Result<Option<BucketSettings>>;

    /// All buckets, in order of name.
    fn all_settings(&self) -> Result<Vec<BucketSettings>>;

    /// The value of the record `key`.
    fn record(&self, key: &str) -> Result<Option<Vec<u8>>>;

    /// The records whose keys start with `prefix`, in order of key.
    fn records(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>>;

    /// What follows `prefix` in the keys that start with it, in order. A damaged record is listed too.
    fn record_names(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.records(prefix)?.iter().map(|(key, _)| key[prefix.len()..].to_string()).collect())
    }
}

/// Changes that commit together. As a [`Registry`] it sees them already.
pub(crate) trait RegistryChange: Registry {
    /// Stores a record.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()>;

    /// Removes a record, if there is one.
    fn remove(&mut self, key: &str) -> Result<()>;

    /// Removes the records whose keys start with `prefix`.
    fn remove_prefix(&mut self, prefix: &str) -> Result<()> {
        self.record_names(prefix)?.iter().try_for_each(|name| self.remove(&format!("{prefix}{name}")))
    }

    /// Creates an empty bucket. The name must be free.
    fn add_bucket(&mut self, name: &str, append: bool, retention: Option<i64>) -> Result<()>;

    /// Changes those of a bucket's description and shard duration that are given. A duration of 0 is the usual one.
    fn describe_bucket(&mut self, name: &str, description: Option<&str>, shard_duration: Option<i64>) -> Result<()>;

    /// Points that have expired stay gone, however long the new period is.
    fn set_retention(&mut self, name: &str, retention: Option<i64>) -> Result<()>;

    /// Deletes a bucket and its points. Refuses a view, and a bucket that a view depends on.
    fn delete_bucket(&mut self, name: &str) -> Result<()>;
}

/// A bucket's settings.
#[derive(Clone, Default)]
pub(crate) struct BucketSettings {
    /// Never reused, unlike a name. In the local store, ids ascend in order of creation.
    pub id: u64,
    pub name: String,
    /// Whether it keeps all the points that share a series and a time.
    pub append: bool,
    /// For how many nanoseconds points are kept.
    pub retention: Option<i64>,
    /// Whether it holds a view's rows.
    pub view: bool,
    pub created: i64,
    pub description: String,
    /// What a client has set in place of the usual length of its [`ShardPeriods`].
    pub shard_duration: Option<i64>,
}

impl BucketSettings {
    /// The periods within which a field keeps its type.
    pub(crate) fn periods(&self) -> ShardPeriods {
        ShardPeriods::new(self.retention, self.shard_duration)
    }

    /// What becomes of points that share a series and a time.
    pub(crate) fn repeats(&self) -> Repeats {
        if self.append { Repeats::Keep } else { Repeats::LastWins }
    }

    /// The times that it keeps at the time `now`.
    pub(crate) fn retained(&self, now: i64) -> Interval {
        Interval { start: self.retention.map_or(i64::MIN, |period| now.saturating_sub(period)), stop: i64::MAX }
    }
}

/// The periods within which a field keeps its type. They are InfluxDB's shard groups.
#[derive(Clone, Copy)]
pub(crate) struct ShardPeriods {
    /// In nanoseconds.
    pub length: i64,
}

impl ShardPeriods {
    /// Those of a bucket with these settings.
    pub(crate) fn new(retention: Option<i64>, shard_duration: Option<i64>) -> ShardPeriods {
        let usual = match retention {
            Some(period) if period < 2 * DAY => HOUR,
            Some(period) if period < 180 * DAY => DAY,
            _ => 7 * DAY,
        };
        ShardPeriods { length: shard_duration.map_or(usual, |duration| duration.max(HOUR)) }
    }

    /// The period that holds `time`.
    pub(crate) fn around(self, time: i64) -> Interval {
        /// Periods count from the start of the year 1, which makes weeks start on Mondays.
        const ORIGIN: i128 = -719_162 * DAY as i128;
        let length = i128::from(self.length);
        let start = i128::from(time) - (i128::from(time) - ORIGIN).rem_euclid(length);
        let clamp = |time: i128| time.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        Interval { start: clamp(start), stop: clamp(start + length) }
    }
}

/// A column, whether it must equal the value or differ from it, and the value.
pub(crate) type TagCondition = (String, bool, String);

/// Whether one table of a frame of keys passes all `conditions`. A missing tag counts as empty.
pub(crate) fn passes_all<S: AsRef<str>>(keys: &Frame, table: usize, conditions: &[(S, bool, S)]) -> bool {
    conditions.iter().all(|(name, equal, value)| {
        let found = keys.key(name.as_ref()).and_then(|column| column.array.cell(table).as_str());
        (found.unwrap_or_default() == value.as_ref()) == *equal
    })
}

/// The columns that `conditions` limit to one value, for an index to narrow the search by.
pub(crate) fn lookups_of<S: AsRef<str>>(conditions: &[(S, bool, S)]) -> Vec<(Name, Vec<Name>)> {
    let equalities = conditions.iter().filter(|(_, equal, _)| *equal);
    equalities.map(|(name, _, value)| (name.as_ref().into(), vec![value.as_ref().into()])).collect()
}

/// How a batch is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WriteOptions {
    /// Whether the bucket is an append bucket, if it has to be created. Such a write drops expired points.
    pub append: bool,
    /// Whether points that have expired, or whose type conflicts, are dropped instead of failing the write.
    pub partial: bool,
}

/// Which points a write may leave out and count, instead of failing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Droppable {
    Nothing,
    /// A moment later they would have gone anyway.
    Expired,
    /// Expired points, and those whose type conflicts or whose time cannot be stored.
    Any,
}

impl WriteOptions {
    /// Which points such a write may leave out.
    pub(crate) fn droppable(self) -> Droppable {
        match self {
            WriteOptions { partial: true, .. } => Droppable::Any,
            WriteOptions { append: true, .. } => Droppable::Expired,
            _ => Droppable::Nothing,
        }
    }
}

impl Written {
    /// Counts points as dropped if that is allowed, and otherwise fails.
    pub(crate) fn drop_points(&mut self, count: usize, may_drop: bool, reason: impl FnOnce() -> Error) -> Result<()> {
        if !may_drop {
            return Err(reason());
        }
        self.dropped += count;
        self.reason.get_or_insert_with(reason);
        Ok(())
    }

    /// [`Written::drop_points`] for those of a series' ascending `times` that lie outside `retained`.
    pub(crate) fn drop_unretained(
        &mut self,
        key: Key,
        times: &[i64],
        retained: Interval,
        droppable: Droppable,
    ) -> Result<()> {
        let count = times.len() - retained.locate(times).len();
        if count == 0 {
            return Ok(());
        }
        let (first, last) = (times[0], times[times.len() - 1]);
        if last < retained.stop {
            // InfluxDB's clients look for the words "points beyond retention policy".
            let reason = || invalid!("points beyond retention policy: `{key}` at {}", Cell::Time(first));
            self.drop_points(count, droppable != Droppable::Nothing, reason)
        } else {
            let reason = || invalid!("a time beyond the latest that can be stored: `{key}` at {}", Cell::Time(last));
            self.drop_points(count, droppable == Droppable::Any, reason)
        }
    }
}

/// Fails unless a bucket can have this name.
pub(crate) fn require_bucket_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        bail!("a bucket's name takes 1 to {MAX_NAME_BYTES} bytes, without control characters");
    }
    Ok(())
}

/// Fails unless a bucket can have this retention period.
pub(crate) fn require_retention_period(retention: Option<i64>) -> Result<()> {
    if retention.is_some_and(|period| period <= 0) {
        bail!("a retention period must be longer than zero");
    }
    Ok(())
}

/// The error for creating a bucket whose name is taken.
pub(crate) fn existing_bucket(name: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("the bucket \"{name}\" already exists"))
}

/// The error for a bucket that is not among `known`, which it lists.
pub(crate) fn unknown_bucket(name: &str, known: &[String]) -> Error {
    const SHOWN: usize = 20;
    let error = Error::new(ErrorKind::NotFound, format!("could not find bucket \"{name}\""));
    let (shown, more) = (known[..known.len().min(SHOWN)].join(", "), if known.len() > SHOWN { ", ..." } else { "" });
    if known.is_empty() { error } else { error.help(format!("the buckets are: {shown}{more}")).suggest(name, known) }
}

/// The error for a tag that is not among the `known` ones of a bucket.
pub(crate) fn unknown_tag<S: AsRef<str>>(bucket: &str, tag: &str, known: impl IntoIterator<Item = S>) -> Error {
    Error::invalid(format!("no series of \"{bucket}\" has the tag \"{tag}\"")).suggest(tag, known)
}

/// The error for changing a view's bucket.
pub(crate) fn view_is_read_only(name: &str) -> Error {
    let message = format!("\"{name}\" is a view, which only its query may change");
    Error::new(ErrorKind::Forbidden, message).help("`millrace view` detaches and deletes views")
}
