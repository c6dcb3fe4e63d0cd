//! The options that declare the columns of a bucket's events, and the listing of those.

use super::store::field_type;
use super::{Options, usage};
use crate::codec::read::events::{EventRole, EventSchema};
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Frame, Type};

#[derive(clap::Args)]
pub(crate) struct FieldTypes {
    /// Make a column a field of type float, int, uint, bool or string [default: that of its first values]
    #[arg(long = "field-type", value_name = "FIELD=TYPE", value_parser = field_type)]
    field_types: Vec<(String, Type)>,
}

/// The columns that `--time-column`, `--time-of-day`, `--tag`, `--field` and `--field-type` name.
pub(super) fn declared(options: &Options, bucket: &str, types: FieldTypes) -> Result<EventSchema> {
    let given = options.mount.read_options(bucket)?;
    let untyped = (given.time_column.iter().map(|name| (name, EventRole::DeclaredTime)))
        .chain(given.time_of_day.iter().map(|name| (name, EventRole::TimeOfDay)))
        .chain(given.tags.iter().map(|name| (name, EventRole::Tag)))
        .chain(given.fields.iter().map(|name| (name, EventRole::Field(None))))
        .map(|(name, role)| (name.to_string(), role));
    let typed = types.field_types.into_iter().map(|(name, ty)| (name, EventRole::Field(Some(ty))));
    let mut schema = EventSchema::new();
    for (name, role) in untyped.chain(typed) {
        if let Some(other) = schema.insert(name.clone(), role).filter(|other| other.name() != role.name()) {
            return Err(usage(format!("\"{name}\" cannot be both a {} and a {}", other.name(), role.name())));
        }
    }
    Ok(schema)
}

/// One row for each column. A field that has had no value yet has no type.
pub(super) fn listing(schema: &EventSchema) -> Frame {
    let ty = |role: &EventRole| match role {
        EventRole::Time | EventRole::DeclaredTime => Type::Time.name(),
        EventRole::TimeOfDay | EventRole::Tag => Type::Str.name(),
        EventRole::Field(ty) => ty.map_or("", Type::name),
    };
    let columns = vec![
        Column::row("column", Array::from_strs(schema.keys().map(String::as_str))),
        Column::row("role", Array::from_strs(schema.values().map(|role| role.name()))),
        Column::row("type", Array::from_strs(schema.values().map(ty))),
    ];
    Frame::new(columns, [0, schema.len()])
}
