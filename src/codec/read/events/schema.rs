//! The roles and types of the columns of a bucket's events.

use std::collections::BTreeMap;

use crate::diagnostic::{Error, Result, bail};
use crate::frame::{FIELD, MEASUREMENT, START, STOP, TIME, Type, VALUE};

/// The most columns that a schema has.
pub(crate) const MAX_SCHEMA_COLUMNS: usize = 1000;
const MAX_NAME_BYTES: usize = 255;

/// What becomes of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventRole {
    /// The time of the event. If a row has several such columns, the others are stored as fields.
    Time,
    /// The time of the event by a user's choice. It goes before the others, and rows must have it.
    DeclaredTime,
    /// What completes a time that is only a date.
    TimeOfDay,
    Tag,
    /// Without a type, the next rows that have the column decide it.
    Field(Option<Type>),
}

impl EventRole {
    /// Its name in the stored schema and in listings.
    pub(crate) fn name(self) -> &'static str {
        match self {
            EventRole::Time => "time",
            EventRole::DeclaredTime => "declared time",
            EventRole::TimeOfDay => "time of day",
            EventRole::Tag => "tag",
            EventRole::Field(_) => "field",
        }
    }

    /// The role with that [name](EventRole::name), and with `ty` if it is a field.
    pub(crate) fn from_name(name: &str, ty: Option<Type>) -> Option<EventRole> {
        let all =
            [EventRole::Time, EventRole::DeclaredTime, EventRole::TimeOfDay, EventRole::Tag, EventRole::Field(ty)];
        all.into_iter().find(|role| role.name() == name)
    }

    /// The type of a field that has one.
    pub(crate) fn field_type(self) -> Option<Type> {
        if let EventRole::Field(ty) = self { ty } else { None }
    }

    /// Whether rows have nothing left to decide about it.
    pub(crate) fn is_settled(self) -> bool {
        self != EventRole::Field(None)
    }

    /// Fails unless a column of this name can have the role.
    pub(crate) fn check_name(self, name: &str) -> Result<()> {
        check_column_name(name)?;
        if [MEASUREMENT, FIELD, START, STOP].contains(&name) || self == EventRole::Tag && [TIME, VALUE].contains(&name)
        {
            bail!("a column named \"{name}\" cannot be a {}", self.name());
        }
        Ok(())
    }
}

/// A bucket's columns, by name.
pub(crate) type EventSchema = BTreeMap<String, EventRole>;

pub(super) fn check_column_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        bail!("a column's name takes 1 to {MAX_NAME_BYTES} bytes");
    }
    Ok(())
}

/// The error for a column that a schema has no room for.
pub(crate) fn schema_is_full(column: &str) -> Error {
    Error::limit(format!("column \"{column}\" is new, and a schema has at most {MAX_SCHEMA_COLUMNS} columns"))
}
