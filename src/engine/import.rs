//! Imports files into a bucket, all or nothing.

use super::Engine;
use crate::codec::read;
use crate::codec::read::events::{EventRole, EventSchema, time_column};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::frame::Type;
use crate::points::{Batch, Key, Shape};
use crate::provider::WriteRequest;
use crate::provider::files::{Dataset, Import};

/// How an import treats its points.
#[derive(Clone, Debug, Default)]
pub(crate) struct ImportOptions {
    /// Keep rows that share a series and a time, in an append bucket.
    pub append: bool,
    /// Types to convert fields to. A field is named as `FIELD` or `MEASUREMENT.FIELD`.
    pub field_types: Vec<(String, Type)>,
    /// Fields whose strings and booleans are stored as `FIELD_string` and `FIELD_bool`, apart from their numbers.
    pub split_fields: Vec<String>,
    /// The schema of the bucket's events, whose types the fields of tables take.
    pub schema: EventSchema,
}

fn is_named(key: Key, name: &str) -> bool {
    name == key.field || name == format!("{}.{}", key.measurement(), key.field)
}

impl ImportOptions {
    /// Makes the columns of tables take the roles and types in `schema`. Options that contradict it are refused.
    pub(crate) fn follow(&mut self, schema: &EventSchema, reading: &mut read::Options) -> Result<()> {
        if let Some(name) = time_column(schema).filter(|_| reading.time_column.is_none()) {
            reading.time_column = Some(name.into());
            reading.optional.push(name.into());
        }
        for (name, role) in schema.iter().filter(|(name, _)| reading.time_column.as_deref() != Some(name)) {
            let (own, other) = match role {
                EventRole::Tag => (&mut reading.tags, &reading.fields),
                EventRole::Field(_) => (&mut reading.fields, &reading.tags),
                EventRole::Time | EventRole::DeclaredTime | EventRole::TimeOfDay => continue,
            };
            let (column, ty) = (name.as_str().into(), role.field_type());
            let is_retyped = |(field, given): &(String, Type)| field == name && ty.is_some_and(|ty| ty != *given);
            if other.contains(&column) || self.field_types.iter().any(is_retyped) {
                let ty = ty.map(|ty| format!(" of type {ty}")).unwrap_or_default();
                return Err(invalid!("in the bucket's schema, \"{name}\" is a {}{ty}", role.name())
                    .help("leave the option out, or change the schema with `millrace bucket update`"));
            }
            if !own.contains(&column) {
                own.push(column.clone());
                reading.optional.push(column);
            }
        }
        self.schema = schema.clone();
        Ok(())
    }

    /// Converts the fields of a table to the types in the schema.
    fn conform(&self, batch: Batch) -> Result<Batch> {
        let stored = |ty: Type| if ty == Type::Time { Type::Int } else { ty };
        let wanted = |key: Key| {
            let ty = self.schema.get(key.field)?.field_type().map(stored)?;
            (ty != key.ty && self.split_name(key).is_none()).then_some(ty)
        };
        if batch.keys().iter().any(|key| wanted(key).is_some()) { batch.cast(wanted) } else { Ok(batch) }
    }

    fn type_of(&self, key: Key) -> Option<Type> {
        self.field_types.iter().rfind(|(name, _)| is_named(key, name)).map(|(_, ty)| *ty)
    }

    fn split_name(&self, key: Key) -> Option<String> {
        let is_split = matches!(key.ty, Type::Str | Type::Bool) && self.split_fields.iter().any(|it| is_named(key, it));
        is_split.then(|| format!("{}_{}", key.field, key.ty))
    }

    /// Splits and converts the fields that the options name.
    fn apply(&self, mut batch: Batch) -> Result<Batch> {
        if !self.split_fields.is_empty() {
            batch = batch.rename_fields(|key| self.split_name(key));
        }
        if !self.field_types.is_empty() {
            batch = batch.cast(|key| self.type_of(key))?;
        }
        Ok(batch)
    }
}

fn with_advice(error: Error) -> Error {
    match error.kind {
        ErrorKind::Conflict => error.help(
            "convert the field with --field-type FIELD=TYPE, where TYPE is float, int, uint, bool or string; \
             if some series hold numbers and others words, give --split-field FIELD, which \
             stores the words as FIELD_string",
        ),
        _ => error,
    }
}

impl Engine {
    /// Adds a dataset's points to a bucket, which it creates if need be, and returns how many it stored.
    /// Points that have expired are dropped, with a warning that counts them.
    pub(crate) fn import(
        &self,
        bucket: &str,
        dataset: &Dataset,
        options: &ImportOptions,
        context: &Context,
    ) -> Result<usize> {
        let _account = context.enter();
        let request = WriteRequest { append: options.append, context: context.clone() };
        let mut writer = self.host.catalog.writer(bucket, &request)?;
        let appends = writer.appends()?;
        if options.append && !appends {
            return Err(invalid!("\"{bucket}\" exists, and is not an append bucket")
                .help("leave out --append, or write to a new bucket"));
        }
        let mut write = |batch| writer.write(options.apply(batch)?).map_err(with_advice);
        dataset.import(context, &mut |piece| match piece {
            Import::Points(batch) => write(batch),
            Import::Series(frames) => {
                if !appends && let Some(rows) = dataset.find_repeat(&frames, context)? {
                    return Err(invalid!("one row would overwrite another: {rows}")
                        .help("tell them apart with --tag COLUMN, or keep both in a new bucket with --append"));
                }
                frames.iter().try_for_each(|frame| {
                    let mut batch = Batch::default();
                    batch.add_rows(frame, &Shape::of_bucket(frame)?)?;
                    write(options.conform(batch)?)
                })
            }
        })?;
        let written = writer.commit().map_err(with_advice)?;
        if let Some(warning) = written.warning(bucket) {
            context.warn(warning);
        }
        Ok(written.points)
    }
}
