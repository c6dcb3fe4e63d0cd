//! Reads a body of events by its bucket's schema, which it extends with the columns that are new.

use std::sync::Arc;

use super::stored_columns::stored_columns;
use super::{BucketAction, Catalog};
use crate::codec::read::events::{EventRules, Events, OnNewColumn, new_columns, propose, read_events};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::provider::storage::{BucketSettings, require_bucket_name, view_is_read_only};
use crate::time;

impl Catalog {
    /// The events in `text`, for the caller to write to the bucket `name`, and whether that keeps repeated rows.
    pub(crate) fn read_events<'a>(
        &self,
        name: &str,
        text: &'a str,
        time_column: Option<&str>,
        context: &Context,
    ) -> Result<(Events<'a>, bool)> {
        let storage = self.storage_to_change(BucketAction::Write, name)?;
        require_bucket_name(name)?;
        // The version is read first, so that nothing older is cached under it.
        let (version, registry) = (storage.registry_version(), storage.registry()?);
        let stored = registry.settings(name)?;
        let mut schema = match &stored {
            Some(bucket) if bucket.view => return Err(view_is_read_only(name)),
            Some(bucket) => self.cached_schema(&*registry, bucket, version)?,
            None => Arc::default(),
        };
        drop(registry);

        let arrival = time::wall_clock();
        let created = BucketSettings { append: true, ..BucketSettings::default() };
        let bucket = stored.as_ref().unwrap_or(&created);
        let (retained, overwrites) = (bucket.retained(arrival), !bucket.append);
        let rules = EventRules { measurement: name, time_column, arrival, retained, overwrites };
        if let Some(events) = read_events(text, &schema, &rules, OnNewColumn::Stop, context)? {
            return Ok((events, bucket.append));
        }

        let columns = new_columns(text, &schema, &rules, context)?;
        if !columns.is_empty() {
            let shown = stored.as_ref().map(|bucket| stored_columns(storage, bucket, context)).transpose()?;
            schema = self.extend_schema(name, &propose(&columns, &schema, &shown.unwrap_or_default())?)?.into();
        }
        let events = read_events(text, &schema, &rules, OnNewColumn::Reject, context)?;
        Ok((events.ok_or_else(|| Error::internal("reading events stopped"))?, bucket.append))
    }
}
