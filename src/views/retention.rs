//! Changes retention periods without breaking the views that depend on them.

use super::reach::Shortfall;
use super::refresh::refresh_in;
use super::{Maintenance, View};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{BucketAction, Catalog};
use crate::store::{Snapshot, Store, public_name};
use crate::time::Duration;

const FOREVER: &str = "forever";

/// The nanoseconds in a period such as `30d`, or none for `forever`. The error says what is expected.
pub(crate) fn parse_retention(text: &str) -> Result<Option<i64>, &'static str> {
    match text {
        FOREVER => Ok(None),
        // A bare number would be seconds, and expire nearly everything of someone who meant days.
        _ if text.ends_with(|last: char| last.is_ascii_digit()) => Err("expected a unit, as in 30d, or `forever`"),
        _ => {
            let period = Duration::parse(text).map(Duration::approximate).filter(|period| *period > 0);
            period.map(Some).ok_or("expected a positive duration such as 30d, or `forever`")
        }
    }
}

/// A period as [`parse_retention`] reads it.
pub(crate) fn format_retention(retention: Option<i64>) -> String {
    retention.map_or(FOREVER.into(), |period| Duration::from_nanos(period).to_string())
}

/// As [`set_retention`], and refuses a plain bucket.
pub(crate) fn set_view_retention(
    catalog: &Catalog,
    name: &str,
    retention: Option<i64>,
    context: &Context,
) -> Result<()> {
    View::require(&*catalog.store_for(BucketAction::Manage, name)?.snapshot()?, name)?;
    set_retention(catalog, name, retention, context)
}

/// Changes the retention period of a bucket or a view, unless that would cut into the windows of a view that reads it.
pub(crate) fn set_retention(catalog: &Catalog, name: &str, retention: Option<i64>, context: &Context) -> Result<()> {
    if !catalog.can_have_views() {
        return catalog.set_retention(name, retention);
    }
    let store = catalog.store_to_change(BucketAction::Manage, name)?;
    catalog.require_stored(&*store.snapshot()?, name)?;
    // Rows freeze as their input expires, so what is pending is stored while the input is still there.
    let affected = affected_views(store, &*store.snapshot()?, name, retention, context)?;
    for view in affected {
        // A shorter period frees space, so a full disk must not stand in its way.
        match refresh_in(&store.using_reserve(), &view, context) {
            Err(error) if error.kind.may_pass() => return Err(error),
            Err(error) => context.warn(error),
            Ok(()) => {}
        }
    }
    store.transact(|transaction| {
        affected_views(store, transaction, name, retention, context)?;
        transaction.set_retention(name, retention)
    })
}

pub(super) fn is_shorter(new: Option<i64>, old: Option<i64>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}

/// The views whose input a new retention period shortens. Fails if it is too short for one of them.
/// A view that reads such a view has that one's stored rows, and so is not among them.
pub(super) fn affected_views(
    store: &Store,
    snapshot: &Snapshot,
    name: &str,
    retention: Option<i64>,
    context: &Context,
) -> Result<Vec<String>> {
    let bucket = snapshot.require(name)?;
    if !is_shorter(retention, bucket.retention) {
        return Ok(Vec::new());
    }
    let mut affected = Vec::new();
    for watcher in bucket.watchers {
        let Maintenance::Possible(query) =
            Maintenance::of(&View::require(snapshot, &watcher)?, store, snapshot, context)?
        else {
            continue;
        };
        if let Some(Shortfall { kept, window }) = query.reach.shortfall(retention) {
            let watcher = public_name(&watcher);
            let message = format!(
                "the view \"{watcher}\" has windows of {window}, which would never be complete if \"{name}\" kept \
                 points for {kept}"
            );
            return Err(Error::new(ErrorKind::Conflict, message)
                .help(format!("keep points for at least {window}, or detach or delete the view first")));
        }
        affected.push(watcher);
    }
    Ok(affected)
}
