//! The boundary between a script and the engine that runs it.

use std::sync::Arc;

use super::{Package, Permissions};
use crate::codec::read;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Frame;
use crate::plan::{Plan, Rules};
use crate::provider::{BucketWriter, Provider, WriteRequest};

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
