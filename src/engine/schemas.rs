//! The schemas of buckets that take events. Each column is a record of its own, so that writers who add different
//! columns at once never undo each other.
//!
//! Invariant: a column is in the schema before any event is stored by it, and only a user changes a settled one.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::stored_columns::stored_columns;
use super::{BucketAction, Catalog};
use crate::codec::read::events::{EventRole, EventSchema, MAX_SCHEMA_COLUMNS, schema_is_full};
use crate::context::{Context, LeaseCache};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::Type;
use crate::provider::storage::{BucketSettings, Registry, RegistryChange, view_is_read_only};
use crate::store::bucket_id;

/// By the bucket's id and the registry's version, so this process's changes show at once, and another's within the lease.
type SchemasByBucket = LeaseCache<(u64, u64), Arc<EventSchema>, 100>;

/// The schemas that were used lately.
#[derive(Default)]
pub(super) struct SchemaCache {
    schemas: SchemasByBucket,
    /// Held while one is extended. ClickHouse locks nothing.
    extending: Mutex<()>,
}

/// The record of a column, as JSON. Later versions may only add fields.
#[derive(Serialize, Deserialize)]
struct ColumnRecord {
    name: String,
    role: String,
    #[serde(rename = "type")]
    ty: Option<String>,
}

/// What the keys of a bucket's columns start with.
pub(super) fn schema_prefix(bucket: &str) -> String {
    format!("schema/{}/", bucket_id(bucket))
}

fn load(registry: &dyn Registry, bucket: &str) -> Result<EventSchema> {
    let decode = |bytes: &[u8]| {
        let ColumnRecord { name, role, ty } = serde_json::from_slice(bytes).ok()?;
        Some((name, EventRole::from_name(&role, ty.as_deref().and_then(Type::from_name))?))
    };
    let damaged = || Error::new(ErrorKind::Io, format!("the schema of \"{bucket}\" is damaged"));
    registry.records(&schema_prefix(bucket))?.iter().map(|(_, bytes)| decode(bytes).ok_or_else(damaged)).collect()
}

fn save(transaction: &mut dyn RegistryChange, bucket: &str, column: &str, role: EventRole) -> Result<()> {
    let ty = role.field_type().map(|ty| ty.name().into());
    let record = serde_json::to_vec(&ColumnRecord { name: column.into(), role: role.name().into(), ty });
    transaction.put(&(schema_prefix(bucket) + &hex::encode(column)), &record.map_err(Error::internal)?)
}

/// Gives columns the roles that a user has chosen. A field that is given no type keeps the one it has.
fn declare(transaction: &mut dyn RegistryChange, bucket: &str, columns: &EventSchema) -> Result<()> {
    let mut schema = load(transaction, bucket)?;
    if columns.values().any(|role| *role == EventRole::DeclaredTime) {
        for (replaced, _) in schema.iter().filter(|(_, role)| **role == EventRole::DeclaredTime) {
            save(transaction, bucket, replaced, EventRole::Time)?;
        }
    }
    for (column, &role) in columns {
        role.check_name(column)?;
        let before = schema.insert(column.clone(), role);
        if before.is_none() && schema.len() > MAX_SCHEMA_COLUMNS {
            return Err(schema_is_full(column));
        }
        if role.is_settled() || !matches!(before, Some(EventRole::Field(_))) {
            save(transaction, bucket, column, role)?;
        }
    }
    Ok(())
}

/// Creates a bucket unless it exists, or another front end creates it first.
pub(super) fn ensure_bucket(
    transaction: &mut dyn RegistryChange,
    name: &str,
    append: bool,
    retention: Option<i64>,
) -> Result<()> {
    if transaction.settings(name)?.is_some() {
        return Ok(());
    }
    let created = transaction.add_bucket(name, append, retention);
    created.or_else(|error| if error.kind == ErrorKind::Conflict { Ok(()) } else { Err(error) })
}

impl Catalog {
    /// The schema that writes to a bucket go by.
    pub(super) fn cached_schema(
        &self,
        registry: &dyn Registry,
        bucket: &BucketSettings,
        version: u64,
    ) -> Result<Arc<EventSchema>> {
        let read = || Ok(Some(Arc::new(load(registry, &bucket.name)?)).filter(|schema| !schema.is_empty()));
        Ok(self.schemas.schemas.get_or_read((bucket.id, version), read)?.unwrap_or_default())
    }

    /// The schema of a bucket that the caller may write to. It is empty until columns are declared or events arrive.
    pub(crate) fn schema_for_writing(&self, name: &str) -> Result<EventSchema> {
        load(&*self.storage_for(BucketAction::Write, name)?.registry()?, name)
    }

    /// Settles those of the `proposed` columns that nobody has settled meanwhile, and returns the whole schema.
    /// A bucket that does not exist is created as an append bucket.
    pub(super) fn extend_schema(&self, name: &str, proposed: &EventSchema) -> Result<EventSchema> {
        let extending = self.schemas.extending.lock();
        let schema = self.storage_to_change(BucketAction::Write, name)?.transact(|transaction| {
            ensure_bucket(transaction, name, true, None)?;
            let mut schema = load(transaction, name)?;
            for (column, &proposal) in proposed {
                let role = match schema.get(column) {
                    None if schema.len() < MAX_SCHEMA_COLUMNS => proposal,
                    // It may have been declared a field since the proposal was made.
                    Some(EventRole::Field(None)) => EventRole::Field(proposal.field_type().or(Some(Type::Str))),
                    _ => continue,
                };
                save(transaction, name, column, role)?;
                schema.insert(column.clone(), role);
            }
            Ok(schema)
        })?;
        drop(extending);
        if self.storage.is_local() {
            return Ok(schema);
        }
        // Of two front ends that settle a column at once, the later wins. The other waits to see that, and follows it.
        SchemasByBucket::outwait();
        self.schema_for_writing(name)
    }

    /// Creates an empty bucket whose events have these columns, and any others that they turn out to have.
    /// `retention` is for how many nanoseconds it keeps points.
    pub(crate) fn create(&self, name: &str, append: bool, retention: Option<i64>, columns: &EventSchema) -> Result<()> {
        self.storage_to_change(BucketAction::Create, name)?.transact(|transaction| {
            transaction.add_bucket(name, append, retention)?;
            declare(transaction, name, columns)
        })
    }

    /// Gives columns other roles for the events that are sent once this returns. Stored points stay as they are.
    pub(crate) fn change_schema(&self, name: &str, columns: &EventSchema, context: &Context) -> Result<()> {
        let storage = self.storage_to_change(BucketAction::Manage, name)?;
        let bucket = self.require_stored(&*storage.registry()?, name)?;
        if bucket.view {
            return Err(view_is_read_only(name));
        }
        if columns.values().any(|role| role.field_type().is_some()) {
            require_stored_types(columns, &stored_columns(storage, &bucket, context)?)?;
        }
        storage.transact(|transaction| {
            self.require_stored(transaction, name)?;
            declare(transaction, name, columns)
        })?;
        SchemasByBucket::outwait();
        Ok(())
    }

    /// A bucket's schema, with the columns that so far only its points show, and that events would take from those.
    pub(crate) fn schema(&self, name: &str, context: &Context) -> Result<EventSchema> {
        let storage = self.storage_for(BucketAction::Read, name)?;
        let bucket = self.require_stored(&*storage.registry()?, name)?;
        let mut schema = stored_columns(storage, &bucket, context)?;
        for (column, role) in load(&*storage.registry()?, name)? {
            if role.is_settled() || schema.get(&column).is_none_or(|shown| *shown == EventRole::Tag) {
                schema.insert(column, role);
            }
        }
        Ok(schema)
    }
}

/// Fails if one of `columns` is a field whose stored points have another type, beside which new ones would be refused.
fn require_stored_types(columns: &EventSchema, stored: &EventSchema) -> Result<()> {
    for (column, role) in columns {
        if let (Some(wanted), Some(known)) = (role.field_type(), stored.get(column).and_then(|it| it.field_type()))
            && wanted != known
        {
            let message = format!("the field \"{column}\" has points of type {known}, so it cannot become {wanted}");
            return Err(Error::new(ErrorKind::Conflict, message).help("delete those points, or use another name"));
        }
    }
    Ok(())
}
