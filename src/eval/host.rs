//! The boundary between a script and the engine that runs it.

use std::sync::Arc;

use super::{Package, Permissions};
use crate::codec::read;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Frame;
use crate::plan::{Plan, Rules};
use crate::points::Batch;
use crate::provider::{BucketWriter, Provider, WriteRequest, Written};
use crate::rule_groups::RuleGroup;

/// Gives the new bytes of a record, from the old ones if it exists.
pub(crate) type StateChange<'a> = &'a dyn Fn(Option<Vec<u8>>) -> Result<Vec<u8>>;

/// A bucket in a listing.
#[derive(Clone, Debug)]
pub(crate) struct BucketInfo {
    pub name: String,
    /// For how many nanoseconds points are kept.
    pub retention: Option<i64>,
}

/// What a script can reach outside itself.
pub(crate) trait Host: Send + Sync {
    /// A package of the standard library.
    fn package(&self, path: &str) -> Result<&'static Package>;

    /// The builtin that stands in for a function that a script defines, if it is a helper of PromQL's.
    fn kernel(&self, name: &str, function: &crate::value::Value) -> Option<&'static super::Builtin>;

    /// What reads a bucket. `now` is where generated data ends.
    fn bucket(&self, permissions: Permissions, name: &str, now: i64) -> Result<Arc<dyn Provider>>;

    /// Opens a write to a bucket, which need not exist yet.
    fn writer(&self, permissions: Permissions, name: &str, request: &WriteRequest) -> Result<Box<dyn BucketWriter>>;

    /// Commits a write at once, so that the scans which the query opens from now on see it.
    fn write_now(&self, permissions: Permissions, name: &str, points: Batch, query: &Context) -> Result<Written>;

    /// What a group of rules has stored about itself.
    fn rule_state(&self, permissions: Permissions, group: &RuleGroup) -> Result<Option<Vec<u8>>>;

    /// Replaces that with what `change` makes of it, in one transaction.
    fn change_rule_state(&self, permissions: Permissions, group: &RuleGroup, change: StateChange) -> Result<()>;

    /// Every bucket that the caller may read, in order of name.
    fn buckets(&self, permissions: Permissions) -> Result<Vec<BucketInfo>>;

    /// The name of the bucket with this ID, if the caller may read or write it.
    fn bucket_with_id(&self, id: &str) -> Result<Option<String>>;

    /// How files that a script names are read.
    fn read_options(&self) -> read::Options;

    /// Optimises a stream and runs it now. Tables are in order.
    fn collect(&self, stream: &Plan, rules: &Rules, context: &Context) -> Result<Vec<Frame>>;

    /// Optimises a stream and runs it now for its effects, without keeping its tables.
    fn drain(&self, stream: &Plan, rules: &Rules, context: &Context) -> Result<()>;
}
