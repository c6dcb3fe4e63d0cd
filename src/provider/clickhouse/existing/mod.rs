//! Users' existing tables in ClickHouse, as read-only buckets.
//!
//! Invariants: a table means what a file with the same rows does, and only a table that was mounted can be read.
//!
//! | Job | Modules, from the caller down |
//! |---|---|
//! | Series and their points | `listing`, `points`, `mapping` |
//! | The roles of columns; lookup tables | `survey`, `export` |
//! | Columns in SQL | `clock`, `column`, `types`, `packed` |
//! | The table and its server | `schema`, `name`, `server` |

mod clock;
mod column;
mod export;
mod listing;
mod mapping;
mod name;
mod packed;
mod points;
mod schema;
mod server;
mod survey;
mod types;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::codec::read::{Options, TableLayout};
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::frame::Name;
use crate::plan::{Plan, Scan};
use crate::provider::files::{self, Dataset};
use crate::provider::{Lookup, Provider, RemoteQuery, ScanRequest, SeriesSet, StepDemand};
use export::{Export, ExportedRows};
use listing::TableSource;
pub(crate) use name::TABLE_SCHEME;
use name::TableName;
use schema::{TableDefinition, TableSchema};
use server::Connection;
pub(crate) use server::TableServer;
use survey::{Access, TableSurvey};

/// `from` always looks at a table's columns again. A scan does so if that was longer ago than this.
const SCHEMA_LIFETIME: Duration = Duration::from_secs(1);

/// A table as a bucket. Nothing is sent before a query reads it.
pub(crate) struct MountedTable {
    server: Arc<TableServer>,
    name: TableName,
    bucket: Name,
    options: Options,
    /// Tells it from other mounts, also of the same table.
    identity: String,
    /// The table as it was last seen, and when that was.
    latest: Mutex<Option<(Instant, Arc<OpenTable>)>>,
}

/// What serves queries for as long as the table's columns and the connection stay the same.
struct OpenTable {
    connection: Arc<Connection>,
    definition: TableDefinition,
    schema: TableSchema,
    survey: TableSurvey,
    /// The provider of its series, if SQL can spell them.
    series: Option<Arc<dyn Provider>>,
}

impl MountedTable {
    /// `path` is `clickhouse:DATABASE.TABLE`.
    pub(crate) fn new(server: Arc<TableServer>, bucket: &str, path: &str, options: Options) -> Result<MountedTable> {
        let name = TableName::parse(path)?;
        let identity = format!("{name} {:032x}", fastrand::u128(..));
        Ok(MountedTable { server, name, bucket: bucket.into(), options, identity, latest: Mutex::default() })
    }

    /// How its columns are read. A lookup table has no time.
    pub(crate) fn layout(&self, context: &Context) -> Result<TableLayout> {
        Ok(self.open(Duration::ZERO, context)?.survey.layout.clone())
    }

    /// The table as it was at most `age` ago.
    fn open(&self, age: Duration, context: &Context) -> Result<Arc<OpenTable>> {
        let latest = self.latest.lock().clone();
        if let Some((_, table)) = latest.as_ref().filter(|(since, _)| since.elapsed() < age) {
            return Ok(table.clone());
        }
        let outcome = self.reopen(latest.map(|(_, table)| table), context);
        *self.latest.lock() = outcome.as_ref().ok().map(|table| (Instant::now(), table.clone()));
        outcome
    }

    fn reopen(&self, earlier: Option<Arc<OpenTable>>, context: &Context) -> Result<Arc<OpenTable>> {
        let connection = self.server.connect(context)?;
        let definition = TableDefinition::load(&self.name, &connection, context)?;
        let is_current = |table: &Arc<OpenTable>| {
            table.definition == definition && Arc::ptr_eq(&table.connection, &connection) && !table.survey.is_guess
        };
        if let Some(table) = earlier.filter(is_current) {
            return Ok(table);
        }
        let schema = definition.schema(&self.name, &self.options, &connection, context)?;
        let survey = TableSurvey::of(&schema, &self.bucket, &self.options, &connection, context)?;
        let mut series = None;
        if let Access::Series(mapping) = &survey.access {
            let (bucket, identity) = (self.bucket.clone(), self.identity.clone());
            let source = TableSource { bucket, identity, mapping: mapping.clone(), connection: connection.clone() };
            series = Some(super::scan::provider(source));
        }
        Ok(Arc::new(OpenTable { connection, definition, schema, survey, series }))
    }

    fn last_seen(&self) -> Option<Arc<OpenTable>> {
        self.latest.lock().as_ref().map(|(_, table)| table.clone())
    }

    fn export<'a>(&'a self, table: &'a OpenTable) -> Export<'a> {
        Export { schema: &table.schema, options: &self.options, rows: ExportedRows::All }
    }

    /// A copy of all the rows, as a file.
    fn copy(&self, table: &OpenTable, context: &Context) -> Result<Dataset> {
        let (input, _) = self.export(table).run(&table.connection, context)?;
        Ok(Dataset::of_input(input, &self.bucket, self.options.clone()))
    }
}

impl Provider for MountedTable {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let table = self.open(SCHEMA_LIFETIME, &request.context)?;
        match (&table.series, &table.survey.access) {
            (Some(series), _) => series.clone().scan(request),
            (_, Access::Lookup) => Err(invalid!("{} is a lookup table, which has no series", self.name)),
            _ => files::mount_dataset(self.copy(&table, &request.context)?).scan(request),
        }
    }

    fn accept(&self, subplan: &Plan, context: &Context) -> Option<Arc<dyn RemoteQuery>> {
        self.last_seen()?.series.as_ref()?.accept(subplan, context)
    }

    fn backend(&self) -> Option<&str> {
        Some(&self.identity)
    }

    fn reads_unselected_rows(&self) -> bool {
        self.last_seen().is_some_and(|table| table.series.is_none())
    }

    fn keeps_summaries(&self) -> bool {
        self.last_seen().is_some_and(|table| table.series.is_some())
    }

    fn reduces_across_series(&self) -> bool {
        self.keeps_summaries()
    }

    fn computes_steps(&self, demand: &StepDemand) -> bool {
        self.last_seen().is_some_and(|table| table.series.as_ref().is_some_and(|it| it.computes_steps(demand)))
    }

    fn describe_scan(&self, scan: &Scan) -> Option<String> {
        let table = self.last_seen()?;
        match table.survey.access {
            Access::Copy(reason) => Some(format!("copied whole, since {reason}: {}", self.export(&table).sql())),
            _ => table.series.as_ref()?.describe_scan(scan),
        }
    }

    fn as_lookup(self: Arc<Self>, context: &Context) -> Option<Lookup> {
        // A fault is left for the scan to report.
        let table = self.open(Duration::ZERO, context).ok()?;
        matches!(table.survey.access, Access::Lookup)
            .then(|| Box::new(move |context: &Context| self.copy(&table, context)?.table(context)) as Lookup)
    }
}
