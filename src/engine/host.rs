//! What an engine offers to the scripts that it evaluates.

use std::sync::Arc;

use parking_lot::RwLock;

use super::Catalog;
use super::run::collect;
use crate::codec::read;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::eval::{BucketInfo, Builtin, Host, Package, Permissions, StateChange};
use crate::frame::Frame;
use crate::plan::{Plan, Rules};
use crate::points::Batch;
use crate::provider::{BucketWriter, Provider, WriteRequest, Written};
use crate::rule_groups::RuleGroup;
use crate::stdlib;
use crate::store::Store;
use crate::value::Value;

/// The standard library, the catalog and the executor, behind the evaluator's [`Host`].
#[derive(Clone)]
pub(crate) struct EngineHost {
    pub catalog: Catalog,
    pub read_options: Arc<RwLock<read::Options>>,
}

impl Host for EngineHost {
    fn package(&self, path: &str) -> Result<&'static Package> {
        stdlib::package(path)
    }

    fn kernel(&self, name: &str, function: &Value) -> Option<&'static Builtin> {
        stdlib::promql::kernel(name, function)
    }

    fn bucket(&self, permissions: Permissions, name: &str, now: i64) -> Result<Arc<dyn Provider>> {
        self.catalog.with_permissions(permissions).provider(name, now)
    }

    fn writer(&self, permissions: Permissions, name: &str, request: &WriteRequest) -> Result<Box<dyn BucketWriter>> {
        self.catalog.with_permissions(permissions).writer(name, request)
    }

    fn write_now(&self, permissions: Permissions, name: &str, points: Batch, query: &Context) -> Result<Written> {
        let mut writer = self.writer(permissions, name, &WriteRequest { append: false, context: query.clone() })?;
        writer.write(points)?;
        Store::release(query);
        writer.commit()
    }

    fn rule_state(&self, permissions: Permissions, group: &RuleGroup) -> Result<Option<Vec<u8>>> {
        self.catalog.with_permissions(permissions).rule_state(group)
    }

    fn change_rule_state(&self, permissions: Permissions, group: &RuleGroup, change: StateChange) -> Result<()> {
        self.catalog.with_permissions(permissions).change_rule_state(group, change)
    }

    fn buckets(&self, permissions: Permissions) -> Result<Vec<BucketInfo>> {
        self.catalog.with_permissions(permissions).list()
    }

    fn bucket_with_id(&self, id: &str) -> Result<Option<String>> {
        self.catalog.name_with_id(id)
    }

    fn read_options(&self) -> read::Options {
        self.read_options.read().clone()
    }

    fn collect(&self, stream: &Plan, rules: &Rules, context: &Context) -> Result<Vec<Frame>> {
        collect(stream, rules, super::RunReport::Warnings, context)
    }

    fn drain(&self, stream: &Plan, rules: &Rules, context: &Context) -> Result<()> {
        let plan = super::run::OptimizedPlan::new(std::slice::from_ref(stream), rules, context);
        plan.run(super::RunReport::Warnings, context, |executor, _, root| executor.run(root, &mut |_, _| Ok(())))
            .map(drop)
    }
}
