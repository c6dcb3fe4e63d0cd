//! Gives a view another query. The new rows are built in a draft, which is a hidden view, and one commit publishes it.
//!
//! Invariant: until that commit nothing about the view changes, and in it all the views that read it become stale.
//! A draft that outlives its process is finished by the next refresh, as a backfill is.

use super::refresh::{RefreshStep, forget_seen_changes, refresh_in};
use super::steps::{InputMeter, step_bytes};
use super::{Maintenance, View, ViewPart, ViewQuery};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flux::quote_string;
use crate::store::{Effort, Snapshot, Store, Transaction, draft_name, is_draft, public_name};
use crate::time::Interval;

/// Makes `new` the view of its name. If that fails, the view is as it was.
pub(super) fn replace(store: &Store, new: View, context: &Context) -> Result<()> {
    let name = new.name.clone();
    let Some(id) = begin(store, new, context)? else { return Ok(()) };
    if let Err(error) = complete(store, &name, id, context) {
        let discarded = store.using_reserve().transact(|transaction| match draft_id(transaction, &name)? {
            Some(current) if current == id => discard_draft(transaction, &name),
            _ => Ok(()),
        });
        discarded.unwrap_or_else(|error| context.warn(error.context("the replacement is still pending")));
        return Err(error.context("the view keeps its old query"));
    }
    if store.snapshot()?.bucket(&name)?.is_none_or(|bucket| bucket.id != id) {
        return Err(Error::new(ErrorKind::Conflict, format!("the view \"{name}\" was replaced or removed meanwhile")));
    }
    let readers = readers_of(&*store.snapshot()?, &name)?;
    for reader in readers.iter().filter(|reader| !is_draft(reader)) {
        refresh_in(store, reader, context).unwrap_or_else(|error| context.warn(error));
    }
    Ok(())
}

/// Stores `new` as its view's draft, in place of any other, and returns its id. There is none if nothing would change.
pub(super) fn begin(store: &Store, new: View, context: &Context) -> Result<Option<i64>> {
    store.transact(|transaction| {
        let old = View::require(transaction, &new.name)?;
        discard_draft(transaction, &new.name)?;
        if old.script == new.script && !can_restore_rows(store, transaction, &new, context)? {
            return Ok(None);
        }
        checked_readers(store, transaction, &new, context)?;
        let draft = View { name: draft_name(&new.name), sequence: transaction.sequence(), ..new };
        let id = transaction.create_draft(&old.name)?;
        draft.sources.iter().try_for_each(|source| transaction.watch(source, &draft.name, true))?;
        transaction.put(&View::key(&draft.name), &draft.encode()?).map(|()| Some(id))
    })
}

/// Whether an earlier, shorter retention period took rows that the view would now keep, and can compute again.
fn can_restore_rows(store: &Store, snapshot: &Snapshot, view: &View, context: &Context) -> Result<bool> {
    let bucket = snapshot.require(&view.name)?;
    let Some(expired) = snapshot.expired_before(&bucket) else { return Ok(false) };
    let frozen = view.frozen_before(snapshot, &compile(view, store, snapshot, context)?.reach)?;
    Ok(expired > frozen.max(snapshot.retained(&bucket).start))
}

/// Completes the replacement of the view `name`, if one is pending.
pub(super) fn resume(store: &Store, name: &str, context: &Context) -> Result<()> {
    let id = draft_id(&*store.snapshot()?, name)?;
    let outcome = id.map_or(Ok(()), |id| complete(store, name, id, context));
    outcome.map_err(|error| error.context("the pending replacement"))
}

fn draft_id(snapshot: &Snapshot, name: &str) -> Result<Option<i64>> {
    Ok(snapshot.bucket(&draft_name(name))?.map(|draft| draft.id))
}

/// Fills the draft `id` and publishes it. It is no failure if another process publishes or discards it first.
fn complete(store: &Store, name: &str, id: i64, context: &Context) -> Result<()> {
    let _account = context.enter();
    let outcome = refresh_in(store, &draft_name(name), context)
        .and_then(|()| copy_frozen_rows(store, name, id, context))
        .and_then(|()| store.transact(|transaction| publish(store, transaction, name, id, context)));
    if outcome.is_err() && draft_id(&*store.snapshot()?, name)? == Some(id) {
        return outcome;
    }
    store.compact_after_commit(Effort::Busy, context);
    Ok(())
}

fn require_draft(snapshot: &Snapshot, name: &str, id: i64) -> Result<View> {
    if draft_id(snapshot, name)? != Some(id) {
        return Err(Error::new(ErrorKind::Conflict, "the replacement is no longer pending"));
    }
    View::require(snapshot, &draft_name(name))
}

fn compile(view: &View, store: &Store, snapshot: &Snapshot, context: &Context) -> Result<Box<ViewQuery>> {
    match Maintenance::of(view, store, snapshot, context)? {
        Maintenance::Possible(query) => Ok(query),
        Maintenance::Stopped(reason) => Err(reason),
    }
}

/// Where the new query's input has begun to expire, the draft gets the view's old rows, which nothing could give again.
fn copy_frozen_rows(store: &Store, name: &str, id: i64, context: &Context) -> Result<()> {
    let snapshot = store.snapshot()?;
    let draft = require_draft(&snapshot, name, id)?;
    let stop = draft.frozen_before(&snapshot, &compile(&draft, store, &snapshot, context)?.reach)?;
    let script =
        format!("from(bucket: {}) |> range(start: v.timeRangeStart, stop: v.timeRangeStop)", quote_string(name));
    let copy = View { script, sources: vec![name.into()], ..draft };
    let query = compile(&copy, store, &snapshot, context)?;
    drop(snapshot);
    let meter = InputMeter { store, view: &copy, reach: &query.reach, context };
    let mut rest = ViewPart::of_all_series(Interval::ALL).within(Interval { start: i64::MIN, stop });
    while let Some(whole) = rest {
        let step = meter.measure(&whole).and_then(|size| {
            let (part, _) = meter.first_step(&whole, size, step_bytes(context))?;
            Ok((query.compute(&part, context)?, part))
        });
        Store::release(context);
        let (points, part) = step?;
        rest = whole.after(&part);
        store.transact(|transaction| {
            let draft = require_draft(transaction, name, id)?;
            RefreshStep::of_rows(&draft, part, points).replace_rows(transaction, &draft, context)
        })?;
    }
    Ok(())
}

fn publish(store: &Store, transaction: &mut Transaction, name: &str, id: i64, context: &Context) -> Result<()> {
    let new = View { name: name.into(), ..require_draft(transaction, name, id)? };
    let frozen = new.frozen_before(transaction, &compile(&new, store, transaction, context)?.reach)?;
    for mut reader in checked_readers(store, transaction, &new, context)? {
        // The others follow as these are refreshed.
        if reader.sources.contains(&new.name) {
            reader.pending = vec![ViewPart::of_all_series(Interval::ALL)];
        }
        transaction.put(&View::key(&reader.name), &reader.encode()?)?;
    }
    // The draft lets go of its sources last, since one without watchers forgets the changes that it has yet to see.
    unwatch_sources(transaction, name)?;
    new.sources.iter().try_for_each(|source| transaction.watch(source, name, true))?;
    unwatch_sources(transaction, &draft_name(name))?;
    transaction.remove(&View::key(&draft_name(name)))?;
    transaction.put(&View::key(name), &new.encode()?)?;
    transaction.publish_draft(name, frozen)?;
    forget_seen_changes(transaction, &new.sources)
}

/// Removes the draft of the view `name`, if it has one.
pub(super) fn discard_draft(transaction: &mut Transaction, name: &str) -> Result<()> {
    let draft = draft_name(name);
    if transaction.bucket(&draft)?.is_none() {
        return Ok(());
    }
    unwatch_sources(transaction, &draft)?;
    transaction.remove(&View::key(&draft))?;
    transaction.set_view(&draft, false)?;
    transaction.delete_bucket(&draft)
}

/// Takes the view `name` off the watchers of all buckets. Its record is not needed.
pub(super) fn unwatch_sources(transaction: &mut Transaction, name: &str) -> Result<()> {
    let buckets = transaction.buckets()?;
    let mut sources = buckets.iter().filter(|bucket| bucket.watchers.iter().any(|view| view == name));
    sources.try_for_each(|source| transaction.watch(&source.name, name, false))
}

/// The views and drafts that read the view `name`, directly or through others, each after those that it reads.
fn readers_of(snapshot: &Snapshot, name: &str) -> Result<Vec<String>> {
    let (mut reached, mut readers) = (snapshot.require(name)?.watchers, Vec::new());
    for view in View::names(snapshot)? {
        if reached.contains(&view) {
            reached.extend(snapshot.require(&view)?.watchers);
            readers.push(view);
        }
    }
    Ok(readers)
}

/// The records of a view's readers once it is `new`. Fails if it would read itself, or if one of them would be refused.
fn checked_readers(store: &Store, snapshot: &Snapshot, new: &View, context: &Context) -> Result<Vec<View>> {
    let conflict = |message: String| Error::new(ErrorKind::Conflict, message);
    let (name, names) = (&new.name, readers_of(snapshot, &new.name)?);
    if let Some(source) = new.sources.iter().find(|source| *source == name || names.contains(source)) {
        let through = if source == name { String::new() } else { format!(", through \"{source}\"") };
        return Err(conflict(format!("the view \"{name}\" would read itself{through}")));
    }
    let mut readers: Vec<View> = Vec::new();
    for reader in &names {
        let mut reader = View::require(snapshot, reader)?;
        if let Maintenance::Possible(query) = Maintenance::of(&reader, store, snapshot, context)? {
            let stamped_at_end = |source: &str| match readers.iter().chain([new]).find(|view| view.name == source) {
                Some(changed) => changed.stamped_at_end,
                None => View::find(snapshot, source).is_ok_and(|view| view.is_some_and(|view| view.stamped_at_end)),
            };
            let refused = |mut error: Error| {
                error.kind = ErrorKind::Conflict;
                error.context(format!("the view \"{}\" could not read the new rows", public_name(&reader.name)))
            };
            reader.stamped_at_end = query.reach_given(&stamped_at_end).map_err(refused)?.stamped_at_end;
        }
        readers.push(reader);
    }
    Ok(readers)
}
