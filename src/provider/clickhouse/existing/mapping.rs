//! How a table's rows become points: the SQL for their tags, their fields and the ids of their series.
//!
//! Invariant: an id is computed by ClickHouse alone, from the same expressions when series are listed and read.

use super::clock::TimeColumn;
use super::column::TableColumn;
use super::schema::TableSchema;
use super::types::BaseType;
use crate::codec::read::roles::{Field, Roles};
use crate::frame::{FIELD, Name, Type};
use crate::provider::clickhouse::relation::Relation;
use crate::provider::clickhouse::sql::list;
use crate::time::Interval;

/// A table whose rows give points.
pub(super) struct SeriesMapping {
    /// What follows `FROM`.
    pub from: String,
    /// Whether the server that is asked has all the rows.
    is_local: bool,
    pub time: TimeColumn,
    /// The columns that tell series apart, with `_field` and `_measurement` if the table has them.
    pub keys: Vec<TableColumn>,
    /// The measurement, unless a column gives it.
    pub measurement: Option<Name>,
    pub values: Vec<ValueSource>,
}

/// What gives the values of one field, or in a table with the column `_field` those of one type.
pub(super) struct ValueSource {
    pub field: Option<Name>,
    pub ty: Type,
    value: String,
    /// The condition for rows that give a point, unless all do.
    gives_point: Option<String>,
    is_null: Option<String>,
}

impl ValueSource {
    fn of(field: &Field, columns: &[TableColumn], keeps_nulls: bool) -> ValueSource {
        let (column, field) = (field.column.map(|at| &columns[at]), field.name.clone());
        let Some(column) = column else {
            let value = "materialize(toInt64(1))".into();
            return ValueSource { field, ty: Type::Int, value, gives_point: None, is_null: None };
        };
        let (ty, value, has_value) = (column.value_type(), column.value(), column.has_value());
        if keeps_nulls {
            let is_null = has_value.map(|has_value| format!("({has_value} = 0)"));
            return ValueSource { field, ty, value, gives_point: None, is_null };
        }
        ValueSource { field, ty, value, gives_point: has_value, is_null: None }
    }

    /// A table has no order of its own, so rows of one series and time ascend by value. NaN and then null come last.
    fn tie_breakers(&self) -> Vec<String> {
        let value = &self.value;
        let by_value = match self.ty {
            Type::Float => vec![format!("isNaN({value})"), format!("if(isNaN({value}), 0, {value})")],
            _ => vec![value.clone()],
        };
        self.is_null.iter().cloned().chain(by_value).collect()
    }
}

/// A hash of some columns' values. With no columns it is 0, but not a constant, by which old servers would not group.
pub(super) fn hash<'a>(function: &str, columns: impl IntoIterator<Item = &'a TableColumn>) -> String {
    let argument = |column: &TableColumn| match column.ty.base {
        BaseType::Integer(_) if !column.ty.is_nullable => column.value(),
        _ => column.text(),
    };
    match list(columns.into_iter().map(argument)) {
        arguments if arguments.is_empty() => "materialize(toUInt64(0))".into(),
        arguments => format!("{function}({arguments})"),
    }
}

impl SeriesMapping {
    /// `roles` are those of the schema's columns.
    pub(super) fn new(schema: &TableSchema, roles: &Roles, time: TimeColumn) -> SeriesMapping {
        let keys: Vec<TableColumn> = roles.tags.iter().map(|&at| schema.columns[at].clone()).collect();
        let source = |field| ValueSource::of(field, &schema.columns, roles.keeps_nulls());
        let mut values: Vec<ValueSource> = roles.fields.iter().map(source).collect();
        // A row that has a tag but no value is counted.
        let optional: Option<Vec<&str>> = values.iter().map(|it| it.gives_point.as_deref()).collect();
        if let Some(optional) = optional.filter(|_| roles.may_have_bare_rows() && !roles.may_have_count()) {
            let tagged: Vec<String> = keys.iter().map(|key| format!("notEmpty({})", key.text())).collect();
            let is_bare = format!("NOT ({}) AND ({})", optional.join(" OR "), tagged.join(" OR "));
            values.push(ValueSource { gives_point: Some(is_bare), ..source(&roles.fallback) });
        }
        let measurement = roles.constants.first().map(|(_, value)| value.clone());
        SeriesMapping { from: schema.relation(), is_local: schema.is_local, time, keys, measurement, values }
    }

    /// The two hashes of a row's measurement and tags.
    pub(super) fn tag_hashes(&self) -> [String; 2] {
        ["cityHash64", "metroHash64"].map(|function| hash(function, self.keys.iter().filter(|it| &*it.name != FIELD)))
    }

    /// The hash of a row's `_field`, if the table has that column. It is unlike that of a tag with the same text.
    pub(super) fn field_hash(&self) -> Option<String> {
        let column = self.keys.iter().find(|key| &*key.name == FIELD)?;
        Some(format!("intHash64({})", hash("cityHash64", [column])))
    }

    /// What orders the rows of one series and time alike for all of `sources`, so that a pivot keeps one row whole.
    /// A single source needs none.
    pub(super) fn row_order(&self, sources: &[usize]) -> Option<String> {
        let own = || sources.iter().map(|&source| &self.values[source]);
        let parts = own().flat_map(|it| [&it.value].into_iter().chain(&it.gives_point).chain(&it.is_null));
        (sources.len() > 1).then(|| format!("cityHash64({})", list(parts)))
    }

    /// The points that `values[source]` gives in `range`, in rows that pass all the `tests`. A field's id is its hash,
    /// or else 0, with the bits of `source` flipped.
    pub(super) fn relation(&self, source: usize, range: Interval, tests: impl Iterator<Item = String>) -> Relation {
        let (own, [tags_high, tags_low]) = (&self.values[source], self.tag_hashes());
        let tests: Vec<String> =
            [self.time.within(range)].into_iter().chain(tests).chain(own.gives_point.clone()).collect();
        let number = format!("toUInt64({source})");
        Relation {
            from: self.from.clone(),
            shard_from: self.is_local.then(|| self.from.clone()),
            takes_settings: false,
            filter: tests.join(" AND "),
            field: self
                .field_hash()
                .map_or(format!("materialize({number})"), |hash| format!("bitXor({hash}, {number})")),
            tags_high,
            tags_low,
            time: self.time.nanoseconds(),
            value: own.value.clone(),
            is_null: own.is_null.clone(),
            tie_breakers: own.tie_breakers(),
            ty: own.ty,
            range,
            series: Vec::new(),
        }
    }
}
