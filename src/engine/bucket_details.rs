//! The settings of a bucket that change none of its points.

use super::{BucketAction, Catalog};
use crate::diagnostic::Result;
use crate::store::{BucketOptions, Transaction};

/// Settings to give a bucket. One that is absent stays as it is.
pub(crate) struct BucketDetails {
    pub description: Option<String>,
    /// In nanoseconds. Zero stands for the usual one.
    pub shard_duration: Option<i64>,
}

impl BucketDetails {
    /// Creates a bucket that has them.
    pub(super) fn create_bucket(
        &self,
        transaction: &mut Transaction,
        name: &str,
        options: BucketOptions,
    ) -> Result<()> {
        transaction.create_bucket(name, options)?;
        self.apply(transaction, name)
    }

    fn apply(&self, transaction: &mut Transaction, name: &str) -> Result<()> {
        transaction.describe_bucket(name, self.description.as_deref(), self.shard_duration)
    }
}

impl Catalog {
    /// As [`Catalog::create`], for a bucket that merges points and has `details`.
    pub(crate) fn create_with(&self, name: &str, retention: Option<i64>, details: &BucketDetails) -> Result<()> {
        let options = BucketOptions { retention, ..BucketOptions::default() };
        let store = self.store_to_change(BucketAction::Create, name)?;
        store.transact(|transaction| details.create_bucket(transaction, name, options))
    }

    /// Changes the details of a bucket of the store.
    pub(crate) fn set_details(&self, name: &str, details: &BucketDetails) -> Result<()> {
        self.store_to_change(BucketAction::Manage, name)?.transact(|transaction| details.apply(transaction, name))
    }
}
