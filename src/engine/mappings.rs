//! Maps InfluxDB 1's databases and retention policies to buckets.
//!
//! A bucket's name gives it a virtual mapping: `DB/POLICY`, or `DB` for the policy `autogen`. Stored mappings come first.
//! Invariant: a stored mapping's bucket exists, and among a database's no two share a policy or are both the default.

use serde::{Deserialize, Serialize};

use super::{BucketAction, BucketDetails, Catalog};
use crate::context::LeaseCache;
use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::provider::storage::{Registry, RegistryChange, unknown_bucket, view_is_read_only};
use crate::store::bucket_id;

/// The policy of a database that was created without naming one.
const AUTOGEN: &str = "autogen";
const PREFIX: &str = "mapping/";
const MAX_NAME_BYTES: usize = 255;

/// The bucket of a database and policy, so that not every write reads the registry for that. The key also has the
/// registry's version, so this process's changes show at once, and another's within the lease.
pub(super) type DatabaseCache = LeaseCache<(String, Option<String>, u64), String, 100>;

/// Says which bucket is a retention policy of a database.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mapping {
    pub id: String,
    pub database: String,
    pub policy: String,
    /// Whether a write that names no policy uses it.
    pub is_default: bool,
    pub bucket: String,
    /// Whether it only follows from the bucket's name.
    #[serde(skip)]
    pub is_virtual: bool,
}

/// The settings that `CREATE DATABASE ... WITH` gives a database's default policy.
#[derive(Default, PartialEq)]
pub(crate) struct PolicySettings {
    pub name: Option<String>,
    pub retention: Option<i64>,
    pub shard_duration: Option<i64>,
}

impl Mapping {
    fn of_bucket(name: &str) -> Mapping {
        let parts = name.split_once('/').filter(|(database, policy)| !database.is_empty() && !policy.is_empty());
        let (database, policy) = parts.unwrap_or((name, AUTOGEN));
        Mapping {
            id: bucket_id(name),
            database: database.into(),
            policy: policy.into(),
            is_default: parts.is_none(),
            bucket: name.into(),
            is_virtual: true,
        }
    }

    fn new(database: &str, policy: &str, bucket: &str, is_default: bool) -> Mapping {
        let (database, policy, bucket) = (database.into(), policy.into(), bucket.into());
        Mapping { id: format!("{:016x}", fastrand::u64(1..)), database, policy, is_default, bucket, is_virtual: false }
    }

    fn key(&self) -> String {
        format!("{}{}", prefix_of(&self.database), self.id)
    }

    fn put(&self, transaction: &mut dyn RegistryChange) -> Result<()> {
        transaction.put(&self.key(), &serde_json::to_vec(self).map_err(Error::internal)?)
    }

    /// Stores it, new or changed, and returns it as it then is.
    fn save(&self, transaction: &mut dyn RegistryChange) -> Result<Mapping> {
        let is_valid = |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        if !is_valid(&self.database) || !is_valid(&self.policy) {
            bail!(
                "the names of a database and its policy take 1 to {MAX_NAME_BYTES} bytes, without control characters"
            );
        }
        for other in stored(transaction, &prefix_of(&self.database))?.into_iter().filter(|other| other.id != self.id) {
            if other.policy == self.policy {
                let message = format!("the policy \"{}\" of \"{}\" is already mapped", self.policy, self.database);
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            if other.is_default && self.is_default {
                Mapping { is_default: false, ..other }.put(transaction)?;
            }
        }
        self.put(transaction)?;
        let promoted = ensure_default(transaction, &self.database, &self.id)?;
        Ok(promoted.filter(|promoted| promoted.id == self.id).unwrap_or_else(|| self.clone()))
    }

    fn remove(&self, transaction: &mut dyn RegistryChange) -> Result<()> {
        transaction.remove(&self.key())?;
        ensure_default(transaction, &self.database, &self.id).map(drop)
    }
}

fn prefix_of(database: &str) -> String {
    format!("{PREFIX}{}/", hex::encode(database))
}

fn stored(registry: &dyn Registry, prefix: &str) -> Result<Vec<Mapping>> {
    let records = registry.records(prefix)?;
    records.iter().map(|(_, bytes)| serde_json::from_slice(bytes).map_err(Error::internal)).collect()
}

/// The buckets whose names make them a policy of a database, the one that counts first.
fn bucket_names(database: &str, policy: Option<&str>) -> Vec<String> {
    match policy {
        None | Some(AUTOGEN) => vec![database.into(), format!("{database}/{AUTOGEN}")],
        Some(policy) => vec![format!("{database}/{policy}")],
    }
}

/// If a database has no default, makes one of its mappings that, and returns it. The `changed` one is the last choice.
fn ensure_default(transaction: &mut dyn RegistryChange, database: &str, changed: &str) -> Result<Option<Mapping>> {
    let mut candidates = stored(transaction, &prefix_of(database))?;
    if candidates.iter().any(|mapping| mapping.is_default) {
        return Ok(None);
    }
    // Writes that go to a bucket by its name keep going there, unless a mapping replaces its policy.
    for name in bucket_names(database, None) {
        if transaction.settings(&name)?.is_some() {
            candidates.retain(|mapping| mapping.policy == AUTOGEN);
        }
    }
    let chosen = candidates.into_iter().min_by_key(|mapping| (mapping.id == changed, mapping.policy != AUTOGEN));
    let Some(chosen) = chosen else { return Ok(None) };
    let promoted = Mapping { is_default: true, ..chosen };
    promoted.put(transaction).map(|()| Some(promoted))
}

/// Removes the mappings of a bucket that has been deleted.
pub(super) fn remove_all_to(transaction: &mut dyn RegistryChange, bucket: &str) -> Result<()> {
    let mappings = stored(transaction, PREFIX)?;
    mappings.iter().filter(|mapping| mapping.bucket == bucket).try_for_each(|mapping| mapping.remove(transaction))
}

impl Catalog {
    /// The mappings of the buckets that the caller may read: the stored ones, then the virtual ones that none replaces.
    pub(crate) fn mappings(&self) -> Result<Vec<Mapping>> {
        let mut all = stored(&*self.storage.registry()?, PREFIX)?;
        all.sort_by(|a, b| (&a.database, &a.policy).cmp(&(&b.database, &b.policy)));
        for mut mapping in self.names()?.iter().map(|name| Mapping::of_bucket(name)) {
            let same_database = || all.iter().filter(|other| other.database == mapping.database);
            if same_database().all(|other| other.policy != mapping.policy) {
                mapping.is_default &= same_database().all(|other| !other.is_default);
                all.push(mapping);
            }
        }
        all.retain(|mapping| self.authorize(BucketAction::Read, &mapping.bucket).is_ok());
        Ok(all)
    }

    /// The one of [`Catalog::mappings`] with this ID.
    pub(crate) fn mapping(&self, id: &str) -> Result<Mapping> {
        self.mappings()?.into_iter().find(|mapping| mapping.id == id).ok_or_else(unknown_mapping)
    }

    /// The bucket that a write to a database goes to, which need not exist yet. Fails unless the caller may write it.
    pub(crate) fn bucket_for_database(&self, database: &str, policy: Option<&str>) -> Result<String> {
        let find = || self.existing_bucket(&*self.storage.registry()?, database, policy);
        let key = (database.into(), policy.map(String::from), self.storage.registry_version());
        let found = self.databases.get_or_read(key, find)?;
        let candidates = found.map_or_else(|| bucket_names(database, policy), |bucket| vec![bucket]);
        // The error does not name the bucket, of which the caller may know nothing.
        candidates.into_iter().find(|name| self.authorize(BucketAction::Write, name).is_ok()).ok_or_else(|| {
            Error::new(ErrorKind::Forbidden, format!("the token may not write to the database \"{database}\""))
        })
    }

    /// The bucket that a database is mapped to, or else the one that has its name.
    fn existing_bucket(&self, registry: &dyn Registry, database: &str, policy: Option<&str>) -> Result<Option<String>> {
        let is_wanted = |mapping: &Mapping| policy.map_or(mapping.is_default, |policy| mapping.policy == policy);
        if let Some(mapping) = stored(registry, &prefix_of(database))?.into_iter().find(is_wanted) {
            return Ok(Some(mapping.bucket));
        }
        for name in bucket_names(database, policy) {
            if self.mounted(&name).is_some() || registry.settings(&name)?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Creates a database's bucket unless it exists. Without settings, that takes no more right than a first write.
    pub(crate) fn create_database(&self, database: &str, settings: &PolicySettings) -> Result<()> {
        let policy = settings.name.as_deref();
        let name = self.bucket_for_database(database, policy)?;
        let action = if *settings == PolicySettings::default() { BucketAction::Write } else { BucketAction::Create };
        self.storage_to_change(action, &name)?.transact(|transaction| match transaction.settings(&name)? {
            Some(bucket) if settings.retention.is_some() && settings.retention != bucket.retention => {
                Err(Error::new(ErrorKind::Conflict, format!("\"{database}\" exists with another retention period")))
            }
            Some(_) => Ok(()),
            None => {
                let details = BucketDetails { description: None, shard_duration: settings.shard_duration };
                details.create_bucket(transaction, &name, settings.retention)?;
                match policy.filter(|policy| *policy != AUTOGEN) {
                    Some(policy) => Mapping::new(database, policy, &name, false).save(transaction).map(drop),
                    None => Ok(()),
                }
            }
        })
    }

    /// Maps a database and policy to a stored bucket. Since that can divert others' writes, it counts as managing.
    pub(crate) fn create_mapping(&self, database: &str, policy: &str, bucket: &str, default: bool) -> Result<Mapping> {
        self.storage_to_change(BucketAction::Manage, bucket)?.transact(|transaction| {
            if transaction.settings(bucket)?.ok_or_else(|| unknown_bucket(bucket, &[]))?.view {
                return Err(view_is_read_only(bucket));
            }
            Mapping::new(database, policy, bucket, default).save(transaction)
        })
    }

    /// Changes those of a stored mapping's policy and default that are given.
    pub(crate) fn update_mapping(&self, id: &str, policy: Option<String>, default: Option<bool>) -> Result<Mapping> {
        self.change_mapping(id, |old, transaction| {
            let (policy, is_default) = (policy.unwrap_or(old.policy), default.unwrap_or(old.is_default));
            Mapping { policy, is_default, ..old }.save(transaction)
        })
    }

    /// Deletes a stored mapping, and leaves its bucket.
    pub(crate) fn delete_mapping(&self, id: &str) -> Result<()> {
        self.change_mapping(id, |mapping, transaction| mapping.remove(transaction))
    }

    fn change_mapping<T>(
        &self,
        id: &str,
        change: impl FnOnce(Mapping, &mut dyn RegistryChange) -> Result<T>,
    ) -> Result<T> {
        let seen = self.mapping(id)?;
        let storage = self.storage_for(BucketAction::Manage, &seen.bucket)?;
        if seen.is_virtual {
            bail!("a virtual mapping follows from its bucket's name; create a mapping to replace it");
        }
        storage.transact(|transaction| {
            let current = stored(transaction, &seen.key())?.pop().ok_or_else(unknown_mapping)?;
            change(current, transaction)
        })
    }
}

fn unknown_mapping() -> Error {
    Error::new(ErrorKind::NotFound, "unable to find DBRP")
}
