//! The settings of a bucket that change none of its points.

use super::{BucketAction, Catalog};
use crate::diagnostic::Result;
use crate::provider::storage::RegistryChange;

/// Settings to give a bucket. One that is absent stays as it is.
pub(crate) struct BucketDetails {
    pub description: Option<String>,
    /// In nanoseconds. Zero stands for the usual one.
    pub shard_duration: Option<i64>,
}

impl BucketDetails {
    /// Creates a bucket that merges points and has them.
    pub(super) fn create_bucket(
        &self,
        transaction: &mut dyn RegistryChange,
        name: &str,
        retention: Option<i64>,
    ) -> Result<()> {
        transaction.add_bucket(name, false, retention)?;
        self.apply(transaction, name)
    }

    fn apply(&self, transaction: &mut dyn RegistryChange, name: &str) -> Result<()> {
        transaction.describe_bucket(name, self.description.as_deref(), self.shard_duration)
    }
}

impl Catalog {
    /// As [`Catalog::create`], for a bucket that merges points and has `details`.
    pub(crate) fn create_with(&self, name: &str, retention: Option<i64>, details: &BucketDetails) -> Result<()> {
        let storage = self.storage_to_change(BucketAction::Create, name)?;
        storage.transact(|transaction| details.create_bucket(transaction, name, retention))
    }

    /// Changes the details of a stored bucket.
    pub(crate) fn set_details(&self, name: &str, details: &BucketDetails) -> Result<()> {
        self.storage_to_change(BucketAction::Manage, name)?.transact(|transaction| details.apply(transaction, name))
    }
}
