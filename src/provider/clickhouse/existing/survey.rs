//! Decides how a table is read. The reader of Arrow files gives the columns their roles, from a copy of a few rows.
//!
//! Invariant: a table whose points SQL cannot spell exactly as that reader would is copied whole instead.

use std::sync::Arc;

use super::clock::TimeColumn;
use super::column::TableColumn;
use super::export::{Export, ExportedRows};
use super::mapping::SeriesMapping;
use super::schema::TableSchema;
use super::server::Connection;
use super::types::BaseType;
use crate::codec::read::columnar::Columnar;
use crate::codec::read::held::HeldRows;
use crate::codec::read::plain::Purpose;
use crate::codec::read::{Options, TableLayout, TimeSpelling, lookup};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Name, Spill, Type};

/// What the aliases in statements begin with. In ClickHouse an alias hides any column of its name.
const ALIAS_PREFIX: &str = "_m_";

/// How a table's rows reach a query.
pub(super) enum Access {
    /// As series, by SQL that takes over what it can.
    Series(Arc<SeriesMapping>),
    /// As series, from a copy of all the rows, for this reason.
    Copy(&'static str),
    /// As they are, since they have no time.
    Lookup,
}

/// What has been decided about a table.
pub(super) struct TableSurvey {
    pub access: Access,
    pub layout: TableLayout,
    /// Whether it depends on what the rows hold, and there were none.
    pub is_guess: bool,
}

impl TableSurvey {
    /// Reads no rows if the options and the columns' types settle everything.
    pub(super) fn of(
        schema: &TableSchema,
        bucket: &Name,
        options: &Options,
        connection: &Connection,
        context: &Context,
    ) -> Result<TableSurvey> {
        let survey = |rows| {
            let (input, row_count) = Export { schema, options, rows }.run(connection, context)?;
            let file = Columnar::open(&input, options, Purpose::Series, context)?;
            if options.lookup || !file.has_times() && is_lookup(&file, options, context)? {
                let layout = Columnar::open(&input, options, Purpose::Table, context)?.layout(None)?;
                return Ok(TableSurvey { access: Access::Lookup, layout, is_guess: false });
            }
            let layout = file.layout(Some(bucket))?;
            let access = series_access(schema, &file, &layout, bucket, options, row_count)?;
            Ok(TableSurvey { access, layout, is_guess: row_count == 0 })
        };
        let has_whole_time = |survey: &TableSurvey| match &survey.access {
            Access::Series(mapping) if matches!(mapping.time, TimeColumn::Epoch(..)) => options.precision.is_some(),
            _ => survey.layout.time.as_ref().is_some_and(|it| it.spelling == TimeSpelling::Typed { is_local: false }),
        };
        match survey(ExportedRows::None) {
            Ok(by_types) if options.lookup || has_whole_time(&by_types) && options.time_of_day.is_none() => {
                Ok(TableSurvey { is_guess: false, ..by_types })
            }
            _ => survey(ExportedRows::Sample),
        }
    }
}

fn is_lookup(file: &Columnar, options: &Options, context: &Context) -> Result<bool> {
    let first = file.table(&Spill::new(context), context)?.into_iter().next();
    Ok(first.map(HeldRows::into_frame).transpose()?.is_some_and(|rows| lookup::is_lookup(&rows, options)))
}

fn series_access(
    schema: &TableSchema,
    file: &Columnar,
    layout: &TableLayout,
    bucket: &Name,
    options: &Options,
    row_count: usize,
) -> Result<Access> {
    let roles = file.roles(bucket)?;
    let Some(at) = roles.time.filter(|_| layout.time.as_ref().is_some_and(|time| time.columns.len() == 1)) else {
        return Ok(Access::Copy("its time is spread over several columns"));
    };
    let (column, style): (&TableColumn, _) = (&schema.columns[at], file.style(at)?);
    let time = match &column.ty.base {
        _ if column.value_type() == Type::Time => TimeColumn::Typed(column.clone()),
        BaseType::Integer(values) if style.epoch => TimeColumn::epoch(column, values, style.precision),
        BaseType::Integer(values) if row_count == 0 => TimeColumn::epoch(column, values, options.precision),
        _ => return Ok(Access::Copy("its time is not a date, a time or a whole count from 1970")),
    };
    if schema.all_names.iter().any(|name| name.starts_with(ALIAS_PREFIX)) {
        return Ok(Access::Copy("a column's name begins with _m_, as those in Millrace's statements do"));
    }
    if roles.is_long() && roles.fields.iter().any(|field| field.name.is_some()) {
        return Ok(Access::Copy("both a column and _field name its fields"));
    }
    Ok(Access::Series(Arc::new(SeriesMapping::new(schema, &roles, time))))
}
