//! The library's entry point: source text in, tables out. Every interface goes through here.

mod bucket_details;
mod catalog;
mod empty;
mod events;
mod host;
mod import;
mod mappings;
mod program;
mod promql;
mod quarantine;
mod results;
mod rule_states;
mod run;
mod schemas;
mod scope;
mod session;
mod stored_columns;
mod test_data;
mod upkeep;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::codec::read;
use crate::context::{Context, Resources};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::plan::Rules;
use crate::provider::Loaded;
use crate::provider::clickhouse::ClickHouse;
pub(crate) use crate::provider::clickhouse::existing::TABLE_SCHEME;
use crate::provider::clickhouse::existing::{MountedTable, TableServer};
use crate::provider::storage::Storage;
use crate::source::Source;
use crate::store::{Compactor, Effort, Store};
pub(crate) use bucket_details::BucketDetails;
use catalog::OpenView;
pub(crate) use catalog::{BucketAction, Catalog, PointDeletion, ViewErrors};
pub(crate) use empty::key_values;
use host::EngineHost;
pub(crate) use import::ImportOptions;
pub(crate) use mappings::{Mapping, PolicySettings};
pub use program::{ExplainFormat, Program};
pub(crate) use quarantine::quarantine_of;
pub use results::QueryResult;
pub(crate) use run::{RunReport, collect};
pub(crate) use scope::{Caller, ResourceKind, Right, TokenAction, TokenScope};
pub use session::Session;
pub(crate) use test_data::TestBucket;

// What the front ends need from the modules beneath the engine, which they do not use themselves.
pub(crate) use crate::eval::{BucketInfo, Permissions};
pub(crate) use crate::provider::Written;
pub(crate) use crate::provider::files::{DEMO, Dataset};
pub(crate) use crate::provider::storage::{BucketSettings, TagCondition, WriteOptions};
pub(crate) use crate::stdlib::secret_names;
pub(crate) use crate::stdlib::testing::FAILURES as TEST_FAILURES;
pub(crate) use crate::store::{ORGANIZATION_ID, bucket_id};

/// Buckets and resources that any number of sessions share. Clones are handles on the same engine.
#[derive(Clone)]
pub struct Engine {
    /// Threads and limits. A session keeps those that the engine had when it was made.
    pub resources: Resources,
    pub(crate) rules: Rules,
    host: EngineHost,
    table_server: Option<Arc<TableServer>>,
}

impl Engine {
    /// An engine with no buckets but `demo`. [`Engine::new`], in the crate's root, passes in how views are read.
    pub(crate) fn assemble(resources: Resources, open_view: OpenView) -> Engine {
        let host = EngineHost { catalog: Catalog::new(open_view), read_options: Arc::default() };
        Engine { resources, rules: Rules::default(), host, table_server: None }
    }

    /// Makes `source` the bucket `name`, which is read-only and hides a stored bucket of that name.
    pub fn mount(&self, name: &str, source: impl Into<Source>) {
        self.host.catalog.mount(name, source.into().0);
    }

    /// The same engine, but what is mounted on either from now on does not show in the other.
    pub(crate) fn with_own_mounts(&self) -> Engine {
        let mut engine = self.clone();
        engine.host.catalog = self.host.catalog.with_own_mounts();
        engine
    }

    /// Makes `name` a bucket without series.
    pub(crate) fn mount_empty(&self, name: &str) {
        self.mount(name, Arc::new(Loaded(Vec::new())));
    }

    /// The same engine, working for `caller`. Its sessions, catalogs, imports, tasks and tokens keep to that scope.
    pub(crate) fn for_caller(&self, caller: Arc<Caller>) -> Engine {
        let mut engine = self.clone();
        engine.host.catalog.caller = caller;
        engine
    }

    /// Whom it works for.
    pub(crate) fn caller(&self) -> &Caller {
        &self.host.catalog.caller
    }

    /// The buckets, as its caller may use them.
    pub(crate) fn own_catalog(&self) -> &Catalog {
        &self.host.catalog
    }

    /// The buckets, as its caller may use them from a script with these permissions.
    pub(crate) fn catalog(&self, permissions: Permissions) -> Catalog {
        self.host.catalog.with_permissions(permissions)
    }

    /// Sets how `file.from` reads files.
    pub(crate) fn set_read_options(&self, options: read::Options) {
        *self.host.read_options.write() = options;
    }

    /// Uses the store in `directory`, which the first write creates. A new engine has no store.
    pub fn open_store(&mut self, directory: impl Into<PathBuf>) {
        self.set_store(Store::open(directory));
    }

    /// Uses a store that is already open.
    pub(crate) fn set_store(&mut self, store: Store) {
        self.host.catalog.storage = Arc::new(store.clone());
        self.host.catalog.store = store;
        self.host.catalog.databases = Arc::default();
        self.host.catalog.schemas = Arc::default();
    }

    /// From now on keeps buckets, tokens and mappings in ClickHouse, and only tasks in the store that is open.
    pub(crate) fn use_clickhouse(&mut self, urls: &str, cluster: Option<&str>) -> Result<()> {
        self.host.catalog.storage = Arc::new(ClickHouse::new(urls, cluster)?);
        self.host.catalog.databases = Arc::default();
        self.host.catalog.schemas = Arc::default();
        Ok(())
    }

    /// Names the ClickHouse server whose existing tables can be mounted.
    pub(crate) fn set_table_server(&mut self, urls: &str) -> Result<()> {
        self.table_server = Some(Arc::new(TableServer::new(urls)?));
        Ok(())
    }

    /// The table `clickhouse:DATABASE.TABLE` of that server, to be mounted as `bucket`.
    pub(crate) fn existing_table(&self, bucket: &str, path: &str, options: read::Options) -> Result<Arc<MountedTable>> {
        let server = self.table_server.clone().ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("the bucket \"{bucket}\" needs the address of its ClickHouse server"))
                .help("give it in --clickhouse-tables or MILLRACE_CLICKHOUSE_TABLES")
        })?;
        MountedTable::new(server, bucket, path, options).map(Arc::new)
    }

    /// Where tokens are kept. Buckets are reached through [`Engine::catalog`].
    pub(crate) fn storage(&self) -> &dyn Storage {
        &*self.host.catalog.storage
    }

    /// Frees the space of expired points and deleted buckets, where compacting the store does not.
    pub(crate) fn drop_expired(&self) -> Result<()> {
        self.storage().drop_expired().map_err(|error| error.context("cannot free the space of old points"))
    }

    /// The store itself, for views, tasks and commits. Buckets are reached through [`Engine::catalog`].
    pub(crate) fn store(&self) -> &Store {
        &self.host.catalog.store
    }

    /// Creates the store's directory, for its owner alone, unless it exists.
    pub(crate) fn create_data_directory(&self) -> Result<&Path> {
        self.store().create_directory()
    }

    /// Compacts the store, so that what was deleted leaves the disk. A failure is only a warning to `context`.
    pub(crate) fn compact(&self, context: &Context) {
        if self.storage().is_local() {
            self.store().compact_after_commit(Effort::Full, context);
        }
        self.drop_expired().unwrap_or_else(|error| context.warn(error));
    }

    /// Compacts the store on a thread of its own, until the result is stopped or dropped.
    pub(crate) fn compact_in_background(&self, report: impl Fn(Error) + Send + Sync + 'static) -> Compactor {
        self.store().start_compactor(self.resources.memory_limit, report)
    }

    /// A new session, with no definitions and every permission.
    pub fn session(&self) -> Session {
        Session::new(self.clone(), Arc::new(self.host.clone()))
    }

    /// Runs a Flux script and returns all of its results.
    pub fn query(&self, script: &str) -> Result<Vec<QueryResult>> {
        self.session().compile("query", script)?.collect()
    }
}
