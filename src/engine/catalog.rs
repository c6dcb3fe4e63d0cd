//! The catalog: finds a bucket by name, and checks that the caller may do what it asks.
//!
//! A name is looked for among the mounts, then among the buckets and views of its [`Storage`], and last it may be `demo`.
//! Invariant: whatever names a bucket passes [`Catalog::authorize`] first, and nothing else decides who may use one.
//! Neither a list nor an error tells the caller of a bucket outside its scope, not even whether a name is taken.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::mappings::DatabaseCache;
use super::quarantine::QuarantineClock;
use super::schemas::{SchemaCache, schema_prefix};
use super::{Caller, ResourceKind, Right, TokenAction};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::eval::{BucketInfo, Permissions};
use crate::frame::Frame;
use crate::points::Batch;
use crate::provider::files::{DEMO, demo};
use crate::provider::storage::{BucketSettings, Registry, Storage, TagCondition, WriteOptions, unknown_bucket};
use crate::provider::{BucketWriter, Provider, ScanRequest, Widening, WriteRequest, Written};
use crate::store::{Store, bucket_id};
use crate::time::{self, Interval};
use crate::value::Effects;

/// Gives the provider that reads a view of a store. Views are built on the engine, which knows them only by this.
pub(crate) type OpenView = fn(&Store, &str, ViewErrors) -> Arc<dyn Provider>;

/// How much the reader of a view is told when it cannot be computed. The cause may quote its sources' names and rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ViewErrors {
    WithCause,
    WithoutCause,
}

/// An engine's buckets, as one caller may use them. Clones are handles on the same buckets.
#[derive(Clone)]
pub(crate) struct Catalog {
    pub(super) caller: Arc<Caller>,
    /// Those of the script that asks. They can only take from what the caller may do.
    permissions: Permissions,
    mounts: Arc<RwLock<BTreeMap<String, Arc<dyn Provider>>>>,
    /// The local store, which holds views and tasks.
    pub(super) store: Store,
    /// Where buckets, tokens and mappings are kept: the local store, or ClickHouse.
    pub(super) storage: Arc<dyn Storage>,
    pub(super) databases: Arc<DatabaseCache>,
    pub(super) schemas: Arc<SchemaCache>,
    pub(super) quarantine_clock: Arc<QuarantineClock>,
    open_view: OpenView,
}

/// What a caller wants to do with a bucket.
#[derive(Clone, Copy)]
pub(crate) enum BucketAction {
    /// Read its points, or see that it exists.
    Read,
    /// Add or delete points. The first write also creates the bucket.
    Write,
    /// Create it with settings of the caller's choice. This takes the right to write to all buckets.
    Create,
    /// Change its settings or delete it. That concerns the views that read it, so it takes all rights to all buckets.
    Manage,
}

/// Points to delete from a bucket.
pub(crate) struct PointDeletion {
    pub range: Interval,
    /// The tests that their series pass.
    pub conditions: Vec<TagCondition>,
    /// Whether `=` on a tag that no series has is an error. `!=` on one always is, since it would match them all.
    pub refuses_unknown_tags: bool,
}

impl Catalog {
    /// A catalog with no bucket but `demo`, for a caller who may do anything.
    pub(super) fn new(open_view: OpenView) -> Catalog {
        let (caller, mounts, store): (_, _, Store) = Default::default();
        let (storage, databases) = (Arc::new(store.clone()), Arc::default());
        let (schemas, quarantine_clock) = Default::default();
        Catalog {
            caller,
            permissions: Permissions::ALL,
            mounts,
            store,
            storage,
            databases,
            schemas,
            quarantine_clock,
            open_view,
        }
    }

    /// The same buckets, for a script with these permissions.
    pub(super) fn with_permissions(&self, permissions: Permissions) -> Catalog {
        Catalog { permissions, ..self.clone() }
    }

    /// The same buckets, in a catalog whose later mounts no other sees.
    pub(super) fn with_own_mounts(&self) -> Catalog {
        Catalog { mounts: Arc::new(self.mounts.read().clone().into()), ..self.clone() }
    }

    /// Makes `provider` the bucket `name`, for every caller.
    pub(super) fn mount(&self, name: &str, provider: Arc<dyn Provider>) {
        self.mounts.write().insert(name.to_string(), provider);
    }

    /// Fails unless the caller may do `action` with the bucket `name`, whether or not it exists.
    pub(crate) fn authorize(&self, action: BucketAction, name: &str) -> Result<()> {
        let scope = &self.caller.scope;
        let to_all = |action| Right::to_all(action, ResourceKind::Buckets);
        match action {
            BucketAction::Read => scope.require(&Right::to_bucket(TokenAction::Read, name)),
            BucketAction::Write => {
                scope.require(&Right::to_bucket(TokenAction::Write, name))?;
                self.permissions.allow(Effects::WRITES)
            }
            BucketAction::Create | BucketAction::Manage if !self.permissions.writes => {
                let message = format!("creating, changing or deleting \"{name}\" needs the permission to write");
                Err(Error::new(ErrorKind::Forbidden, message))
            }
            BucketAction::Create => scope.require(&to_all(TokenAction::Write)),
            BucketAction::Manage => {
                scope.require(&to_all(TokenAction::Write))?;
                scope.require(&to_all(TokenAction::Read))
            }
        }
    }

    /// The storage, for doing `action` with its bucket `name`.
    pub(super) fn storage_for(&self, action: BucketAction, name: &str) -> Result<&dyn Storage> {
        self.authorize(action, name).map(|()| &*self.storage)
    }

    /// As [`Catalog::storage_for`], and refuses a name that a mount hides.
    pub(super) fn storage_to_change(&self, action: BucketAction, name: &str) -> Result<&dyn Storage> {
        let storage = self.storage_for(action, name)?;
        if self.mounted(name).is_some() { Err(read_only(name)) } else { Ok(storage) }
    }

    /// Whether its buckets are those of the local store, and so can have views.
    pub(crate) fn can_have_views(&self) -> bool {
        self.storage.is_local()
    }

    /// The local store, for doing `action` with its view `name`, or with a bucket that views may read.
    pub(crate) fn store_for(&self, action: BucketAction, name: &str) -> Result<&Store> {
        self.authorize(action, name)?;
        if self.can_have_views() {
            return Ok(&self.store);
        }
        Err(Error::new(ErrorKind::Unsupported, "buckets in ClickHouse cannot have views").help(
            "use a task instead: begin the script with `option task = {name: \"NAME\", every: 1h}`, read \
             `range(start: -task.every)`, end with `|> to(bucket: \"NAME\")`, and give it to `millrace task create`",
        ))
    }

    /// As [`Catalog::store_for`], and refuses a name that a mount hides.
    pub(crate) fn store_to_change(&self, action: BucketAction, name: &str) -> Result<&Store> {
        self.storage_to_change(action, name)?;
        self.store_for(action, name)
    }

    /// The provider that is mounted under a name.
    pub(super) fn mounted(&self, name: &str) -> Option<Arc<dyn Provider>> {
        self.mounts.read().get(name).cloned()
    }

    fn may_read(&self, name: &str) -> bool {
        self.caller.scope.allows(&Right::to_bucket(TokenAction::Read, name))
    }

    fn view_errors(&self) -> ViewErrors {
        let reads_all = self.caller.scope.allows(&Right::to_all(TokenAction::Read, ResourceKind::Buckets));
        if reads_all { ViewErrors::WithCause } else { ViewErrors::WithoutCause }
    }
}

/// Reading and listing.
impl Catalog {
    /// What reads the bucket `name`. `now` is where generated data ends.
    pub(crate) fn provider(&self, name: &str, now: i64) -> Result<Arc<dyn Provider>> {
        self.authorize(BucketAction::Read, name)?;
        if let Some(provider) = self.mounted(name) {
            return Ok(provider);
        }
        match self.storage.registry()?.settings(name)? {
            Some(bucket) if bucket.view => Ok((self.open_view)(&self.store, name, self.view_errors())),
            Some(bucket) => Ok(self.storage.provider(&bucket)),
            None if name == DEMO => Ok(demo(now)),
            None => Err(unknown_bucket(name, &self.names()?)),
        }
    }

    /// Fails unless the bucket exists and the caller may read it.
    pub(crate) fn require(&self, name: &str) -> Result<()> {
        self.provider(name, time::wall_clock()).map(drop)
    }

    /// The stored bucket or view `name`, or an error that lists those that the caller may read.
    pub(crate) fn require_stored(&self, registry: &dyn Registry, name: &str) -> Result<BucketSettings> {
        if let Some(bucket) = registry.settings(name)? {
            return Ok(bucket);
        }
        let names = registry.all_settings()?.into_iter().map(|bucket| bucket.name);
        Err(unknown_bucket(name, &names.filter(|name| self.may_read(name)).collect::<Vec<_>>()))
    }

    /// The names of buckets that together hold the points of `name`, and in which no series changes its type.
    /// It may mount them, so an engine that lives on should first take [mounts of its own](Catalog::with_own_mounts).
    pub(crate) fn split_by_type(&self, name: &str) -> Result<Vec<String>> {
        self.require(name)?;
        let stored = self.storage.registry()?.settings(name)?.filter(|_| self.mounted(name).is_none());
        let Some(bucket) = stored else { return Ok(vec![name.into()]) };
        let mut providers = self.storage.providers_by_type(&bucket)?;
        if providers.is_empty() {
            return Ok(vec![name.into()]);
        }
        if bucket.view {
            // A view's stale rows are computed as one, so its numbers are widened instead.
            providers = vec![Arc::new(Widening(self.provider(name, time::wall_clock())?))];
        }
        let mut parts = Vec::new();
        for provider in providers {
            // No other bucket's name has a control character.
            let part = format!("{name}\0{}", parts.len());
            self.mount(&part, provider);
            parts.push(part);
        }
        Ok(parts)
    }

    /// The keys of a bucket's series, with one table for each.
    pub(crate) fn series_keys(&self, name: &str, context: &Context) -> Result<Vec<Frame>> {
        let request = ScanRequest { needs_time: false, needs_value: false, ..ScanRequest::everything(context) };
        Ok(self.provider(name, time::wall_clock())?.scan(&request)?.keys().to_vec())
    }

    /// Every bucket that the caller may read, in order of name.
    pub(crate) fn list(&self) -> Result<Vec<BucketInfo>> {
        let mut buckets = self.list_unchecked()?;
        buckets.retain(|bucket| self.may_read(&bucket.name));
        Ok(buckets)
    }

    /// The name of the bucket with this ID, if it exists and the caller may read or write it.
    pub(crate) fn name_with_id(&self, id: &str) -> Result<Option<String>> {
        let found = self.list_unchecked()?.into_iter().map(|bucket| bucket.name).find(|name| bucket_id(name) == id);
        let may_write = |name: &str| self.caller.scope.allows(&Right::to_bucket(TokenAction::Write, name));
        Ok(found.filter(|name| self.may_read(name) || may_write(name)))
    }

    fn list_unchecked(&self) -> Result<Vec<BucketInfo>> {
        let mut all = BTreeMap::from([(DEMO.to_string(), None)]);
        all.extend(self.storage.registry()?.all_settings()?.into_iter().map(|bucket| (bucket.name, bucket.retention)));
        all.extend(self.mounts.read().keys().map(|name| (name.clone(), None)));
        Ok(all.into_iter().map(|(name, retention)| BucketInfo { name, retention }).collect())
    }

    /// The names in [`Catalog::list`].
    pub(crate) fn names(&self) -> Result<Vec<String>> {
        Ok(self.list()?.into_iter().map(|bucket| bucket.name).collect())
    }

    /// The stored buckets and views that the caller may read, in order of name, even those that a mount hides.
    pub(crate) fn list_stored(&self) -> Result<Vec<BucketSettings>> {
        let mut buckets = self.storage.registry()?.all_settings()?;
        buckets.retain(|bucket| self.may_read(&bucket.name));
        Ok(buckets)
    }

    /// How many series one of [`Catalog::list_stored`] has.
    pub(crate) fn count_series(&self, bucket: &BucketSettings) -> Result<u64> {
        self.storage_for(BucketAction::Read, &bucket.name)?.count_series(bucket)
    }
}

/// Writing.
impl Catalog {
    /// Opens a write of any size to a bucket, which need not exist yet.
    pub(crate) fn writer(&self, name: &str, request: &WriteRequest) -> Result<Box<dyn BucketWriter>> {
        let storage = self.storage_for(BucketAction::Write, name)?;
        match self.mounted(name) {
            Some(provider) => provider.writer(request).ok_or_else(|| read_only(name)),
            None => Ok(storage.writer(name, request)),
        }
    }

    /// Writes one batch durably, creating the bucket if need be.
    pub(crate) fn write(&self, name: &str, batch: Batch, options: WriteOptions, context: &Context) -> Result<Written> {
        if self.mounted(name).is_some() {
            let mut writer = self.writer(name, &WriteRequest { append: options.append, context: context.clone() })?;
            writer.write(batch)?;
            return writer.commit();
        }
        self.storage_for(BucketAction::Write, name)?.write_batch(name, batch, options, context)
    }

    /// Deletes points, and returns how many series passed the conditions.
    pub(crate) fn delete_points(&self, name: &str, deletion: &PointDeletion) -> Result<u64> {
        let storage = self.storage_to_change(BucketAction::Write, name)?;
        // A transaction would create a store that does not exist yet.
        self.require_stored(&*storage.registry()?, name)?;
        let checked = deletion.conditions.iter().filter(|(_, equal, _)| deletion.refuses_unknown_tags || !equal);
        storage.require_tags(name, &Vec::from_iter(checked.map(|(column, ..)| column.as_str()))).map_err(
            |mut error| {
                // The hint names one of the bucket's tags.
                error.help.take_if(|_| !self.may_read(name));
                error
            },
        )?;
        storage.delete_points(name, deletion.range, &deletion.conditions)
    }

    /// Stores a description, such as Prometheus's type and help, for each of some metrics in a bucket that exists.
    pub(crate) fn describe_metrics(&self, name: &str, descriptions: &[(String, Vec<u8>)]) -> Result<()> {
        let prefix = metric_prefix(name);
        self.storage_for(BucketAction::Write, name)?.transact(|transaction| {
            // It may have been deleted since the write that brought them.
            if transaction.settings(name)?.is_none() {
                return Ok(());
            }
            descriptions.iter().try_for_each(|(metric, bytes)| transaction.put(&format!("{prefix}{metric}"), bytes))
        })
    }

    /// What [`Catalog::describe_metrics`] has stored for a bucket, in order of metric.
    pub(crate) fn metric_descriptions(&self, name: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let prefix = metric_prefix(name);
        let records = self.storage_for(BucketAction::Read, name)?.registry()?.records(&prefix)?;
        Ok(records.into_iter().map(|(key, bytes)| (key[prefix.len()..].to_string(), bytes)).collect())
    }
}

/// Managing. A retention period concerns the views that read a bucket, so `views::set_retention` changes it.
impl Catalog {
    /// Changes the retention period of a bucket that [cannot have views](Catalog::can_have_views).
    pub(crate) fn set_retention(&self, name: &str, retention: Option<i64>) -> Result<()> {
        self.storage_to_change(BucketAction::Manage, name)?.transact(|transaction| {
            self.require_stored(transaction, name)?;
            transaction.set_retention(name, retention)
        })
    }

    /// Deletes a stored bucket and all that is kept under its name, unless it is a view or a view reads it.
    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        let storage = self.storage_to_change(BucketAction::Manage, name)?;
        // A transaction would create a store that does not exist yet.
        self.require_stored(&*storage.registry()?, name)?;
        storage.transact(|transaction| {
            transaction.delete_bucket(name)?;
            super::mappings::remove_all_to(transaction, name)?;
            transaction.remove_prefix(&schema_prefix(name))?;
            transaction.remove_prefix(&super::rule_states::rule_state_prefix(name))?;
            transaction.remove_prefix(&metric_prefix(name))
        })
    }
}

pub(super) fn read_only(name: &str) -> Error {
    Error::new(ErrorKind::Forbidden, format!("the bucket \"{name}\" is mounted, so it is read-only"))
}

fn metric_prefix(bucket: &str) -> String {
    format!("metric/{}/", bucket_id(bucket))
}
