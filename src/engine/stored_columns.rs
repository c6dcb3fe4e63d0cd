//! The roles and types that a bucket's points show, for columns that were written without a schema.

use hashbrown::HashMap;

use crate::codec::read::events::{EventRole, EventSchema};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{FIELD, Frame, MEASUREMENT, Type};
use crate::points::KeyGroup;
use crate::provider::storage::{BucketSettings, Storage};

/// How the series of some measurements use a name.
#[derive(Default)]
struct NameUse {
    /// As a field: the number and type of its series that is numbered last, which in the store is the newest.
    field: Option<(u32, Type)>,
    /// As a tag, with a value that spells no number.
    has_words: bool,
}

/// The columns of a bucket's series. If some have the measurement that events get, only those count.
///
/// A name that is both a field and a tag is a field if the tag's values all spell numbers, which were sent as text.
pub(super) fn stored_columns(storage: &dyn Storage, bucket: &BucketSettings, context: &Context) -> Result<EventSchema> {
    let (mut own, mut others) = (HashMap::new(), HashMap::new());
    for KeyGroup { keys, ty, series } in storage.list_series(bucket, context)? {
        context.check()?;
        for (table, &number) in series.iter().enumerate() {
            let measurement = keys.key(MEASUREMENT).and_then(|column| column.array.cell(table).as_str());
            add_series(
                &keys,
                table,
                (number, ty),
                if measurement == Some(&bucket.name) { &mut own } else { &mut others },
            );
        }
    }
    let role = |(name, NameUse { field, has_words })| match field {
        Some((_, ty)) if !has_words || ty == Type::Str => (name, EventRole::Field(Some(ty))),
        _ => (name, EventRole::Tag),
    };
    Ok(if own.is_empty() { others } else { own }.into_iter().map(role).collect())
}

fn add_series(keys: &Frame, table: usize, series: (u32, Type), uses: &mut HashMap<String, NameUse>) {
    for column in keys.keys() {
        match (&*column.name, column.array.cell(table).as_str()) {
            (MEASUREMENT, _) | (_, None) => {}
            (FIELD, Some(field)) => {
                let known = &mut uses.entry_ref(field).or_default().field;
                *known = (*known).max(Some(series));
            }
            (tag, Some(value)) => {
                let known = uses.entry_ref(tag).or_default();
                known.has_words = known.has_words || value.parse::<f64>().is_err();
            }
        }
    }
}
