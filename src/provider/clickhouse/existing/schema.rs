//! Asks the server for a table's columns, and whether its rows are settled only by `FINAL`.

use super::column::TableColumn;
use super::name::TableName;
use super::server::Connection;
use super::types::{BaseType, ColumnType};
use crate::codec::read::Options;
use crate::codec::read::roles::list;
use crate::context::Context;
use crate::diagnostic::{Result, bail, invalid};
use crate::frame::Name;
use crate::provider::clickhouse::sql::quote;

/// ClickHouse's code for `FINAL` on a table whose engine has no use for it.
const ILLEGAL_FINAL: u32 = 181;
/// These engines pass a statement on to other tables, which may lie on other servers.
const FORWARDING_ENGINES: [&str; 4] = ["Distributed", "MaterializedView", "Merge", "Buffer"];

/// A table as the server lists it. While this stays the same, so does the way in which it is read.
#[derive(Clone, PartialEq)]
pub(super) struct TableDefinition {
    engine: String,
    /// The name, the type and the kind of default of each.
    columns: Vec<[String; 3]>,
}

/// What is read of a table.
pub(super) struct TableSchema {
    pub name: TableName,
    pub columns: Vec<TableColumn>,
    /// The names of all its columns, also of those that are not read.
    pub all_names: Vec<Name>,
    /// Whether merges replace or combine rows, so that `FINAL` must do the same to those that still wait.
    pub needs_final: bool,
    /// Whether the server that is asked computes all of a statement itself.
    pub is_local: bool,
}

impl TableDefinition {
    /// Fails if there is no such table.
    pub(super) fn load(name: &TableName, connection: &Connection, context: &Context) -> Result<TableDefinition> {
        let (database, table) = (quote(&name.database), quote(&name.table));
        let ask = |sql: String| connection.lookup(sql, context);
        let sql = format!(
            "SELECT name, type, default_kind FROM system.columns WHERE database = {database} AND table = {table}"
        );
        let columns =
            connection.client.rows(ask(sql), |texts: &[_; 3], row| texts.each_ref().map(|it| it.text(row).into()))?;
        let sql = format!("SELECT engine FROM system.tables WHERE database = {database} AND name = {table}");
        match connection.client.rows(ask(sql), |[engine], row| engine.text(row).into_owned())?.pop() {
            Some(engine) if !columns.is_empty() => Ok(TableDefinition { engine, columns }),
            _ => Err(invalid!("{name}: there is no such table, or the user may not read it")),
        }
    }

    /// The columns of `SELECT *` that have values, and any others that the options name.
    pub(super) fn columns(&self, options: &Options, is_server_recent: bool) -> Result<Vec<TableColumn>> {
        let named =
            || options.time_column.iter().chain(&options.time_of_day).chain(&options.tags).chain(&options.fields);
        let mut columns = Vec::new();
        for [name, ty, default_kind] in &self.columns {
            let column = TableColumn {
                name: name.as_str().into(),
                ty: ColumnType::parse(ty),
                zone: options.zone,
                is_server_recent,
            };
            let is_named = named().any(|it| *it == column.name);
            if column.ty.base == BaseType::Unreadable || default_kind == "EPHEMERAL" {
                if is_named && !options.optional.contains(&column.name) {
                    bail!("the column \"{name}\", of the type {ty}, has no values to read");
                }
            } else if is_named || !["MATERIALIZED", "ALIAS"].contains(&default_kind.as_str()) {
                columns.push(column);
            }
        }
        let known: Vec<Name> = self.names();
        match named().find(|name| !known.contains(name) && !options.optional.contains(name)) {
            Some(name) => Err(invalid!("there is no column \"{name}\"")
                .help(format!("the columns are {}", list(&known)))
                .suggest(name, &known)),
            None if columns.is_empty() => Err(invalid!("no column has values to read")),
            None => Ok(columns),
        }
    }

    fn names(&self) -> Vec<Name> {
        self.columns.iter().map(|[name, ..]| name.as_str().into()).collect()
    }

    /// What is read of it under these options.
    pub(super) fn schema(
        &self,
        name: &TableName,
        options: &Options,
        connection: &Connection,
        context: &Context,
    ) -> Result<TableSchema> {
        let columns = self.columns(options, connection.is_recent).map_err(|error| error.context(name.to_string()))?;
        let is_local = !FORWARDING_ENGINES.contains(&self.engine.as_str());
        let needs_final = match self.engine.as_str() {
            "MergeTree" | "ReplicatedMergeTree" | "SharedMergeTree" => false,
            engine if engine.ends_with("MergeTree") => true,
            _ if !is_local => {
                let probe = connection.statement(format!("SELECT count() FROM {} FINAL WHERE 0", name.sql()), context);
                match connection.client.rows(probe, |[_], _| ()) {
                    Err(fault) if fault.is_any_of(&[ILLEGAL_FINAL]) => false,
                    outcome => outcome.map(|_| true)?,
                }
            }
            _ => false,
        };
        Ok(TableSchema { name: name.clone(), columns, all_names: self.names(), needs_final, is_local })
    }
}

impl TableSchema {
    /// What follows `FROM`.
    pub(super) fn relation(&self) -> String {
        self.name.sql() + if self.needs_final { " FINAL" } else { "" }
    }
}
