//! Creates, replaces, lists, detaches and deletes views.

use super::refresh::refresh_in;
use super::replace::{discard_draft, replace, unwatch_sources};
use super::retention::{affected_views, is_shorter, set_retention};
use super::{Maintenance, View, ViewQuery};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{BucketAction, Catalog, Session};
use crate::store::{Bucket, BucketOptions, Snapshot, Store, Transaction, draft_name, is_draft};

/// A view as a user gives it.
pub(crate) struct ViewDefinition<'a> {
    pub name: &'a str,
    /// What errors call the script.
    pub file_name: &'a str,
    pub script: &'a str,
    /// Its retention period if one is given, in which `None` is for ever. Otherwise a replaced view keeps its own.
    pub retention: Option<Option<i64>>,
}

/// What [`install`] has done.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Installed {
    /// The view reads correctly, and [`refresh`](super::refresh()) backfills it.
    Created,
    /// The new rows are complete.
    Replaced,
}

/// Stores a view. With `may_replace`, one of that name gets the new query once the rows of that are complete.
pub(crate) fn install(
    session: &mut Session,
    definition: &ViewDefinition,
    may_replace: bool,
    context: &Context,
) -> Result<Installed> {
    let (&ViewDefinition { name, file_name, script, retention }, catalog) = (definition, session.catalog());
    let store = catalog.store_to_change(BucketAction::Manage, name)?;
    let is_view = store.snapshot()?.bucket(name)?.is_some_and(|bucket| bucket.view && !is_draft(name));
    let installed = if is_view && may_replace {
        let new = define(session, store, name, file_name, script)?;
        if let Some(retention) = retention {
            affected_views(store, &*store.snapshot()?, name, retention, context)?;
            // A longer period comes first, so that the new rows reach that far back. A shorter one waits for success.
            if !is_shorter(retention, store.snapshot()?.require(name)?.retention) {
                set_retention(&catalog, name, retention, context)?;
            }
        }
        replace(store, new, context).map(|()| Installed::Replaced)?
    } else {
        create(session, name, file_name, script).map(|()| Installed::Created)?
    };
    retention.map_or(Ok(()), |retention| set_retention(&catalog, name, retention, context)).map(|()| installed)
}

fn define(session: &mut Session, store: &Store, name: &str, file_name: &str, script: &str) -> Result<View> {
    let file = session.sources.add(file_name, script);
    let view = ViewQuery::define(session, name, file, script, &*store.snapshot()?)?;
    view.sources.iter().try_for_each(|source| session.catalog().authorize(BucketAction::Read, source))?;
    Ok(view)
}

/// Stores a view. It reads correctly at once; [`refresh`](super::refresh()) backfills it.
pub(crate) fn create(session: &mut Session, name: &str, file_name: &str, script: &str) -> Result<()> {
    let catalog = session.catalog();
    let store = catalog.store_to_change(BucketAction::Manage, name)?;
    let view = define(session, store, name, file_name, script)?;
    store.transact(|transaction| {
        // A source's retention period may have been shortened since the check.
        if let Maintenance::Stopped(_) = Maintenance::of(&view, store, transaction, &session.evaluator.context())? {
            return Err(Error::new(ErrorKind::Conflict, "the view's sources changed while it was being created"));
        }
        transaction.create_bucket(name, BucketOptions { append: true, retention: None, view: true })?;
        view.sources.iter().try_for_each(|source| transaction.watch(source, name, true))?;
        transaction.put(&View::key(name), &view.encode()?)
    })
}

/// How a view stands.
pub(crate) struct ViewStatus {
    /// Its query. There is none if its record is damaged, nor any source.
    pub script: Option<String>,
    /// The query that is about to replace it.
    pub pending_script: Option<String>,
    /// The buckets and views that it reads.
    pub sources: Vec<String>,
    /// The views that read it.
    pub readers: Vec<String>,
    pub retention: Option<i64>,
    /// Whether its stored rows are up to date. The error says why they cannot be brought up to date.
    pub is_fresh: Result<bool>,
}

/// The names of the views, each after those that it reads.
pub(crate) fn names(catalog: &Catalog) -> Result<Vec<String>> {
    let mut views = catalog.list_stored()?;
    views.retain(|bucket| bucket.view);
    if let Some(first) = views.first() {
        let ordered = View::names(&*catalog.store_for(BucketAction::Read, &first.name)?.snapshot()?)?;
        views.sort_by_cached_key(|bucket| ordered.iter().position(|name| *name == bucket.name));
    }
    Ok(views.into_iter().map(|bucket| bucket.name).collect())
}

/// How the view `name` stands. What is wrong with the view itself is part of the answer.
pub(crate) fn status(catalog: &Catalog, name: &str, context: &Context) -> Result<ViewStatus> {
    let store = catalog.store_for(BucketAction::Read, name)?;
    let snapshot = store.snapshot()?;
    let bucket = require_view_bucket(&snapshot, name)?;
    let view = View::require(&snapshot, name);
    let is_fresh = view.clone().and_then(|view| match Maintenance::of(&view, store, &snapshot, context)? {
        Maintenance::Possible(_) => view.is_fresh(&snapshot),
        Maintenance::Stopped(reason) => Err(reason),
    });
    let (script, sources) = view.map_or((None, Vec::new()), |view| (Some(view.script), view.sources));
    Ok(ViewStatus {
        script,
        pending_script: View::find(&snapshot, &draft_name(name)).ok().flatten().map(|draft| draft.script),
        sources,
        readers: bucket.readers().into_iter().map(String::from).collect(),
        retention: bucket.retention,
        is_fresh,
    })
}

fn require_view_bucket(snapshot: &Snapshot, name: &str) -> Result<Bucket> {
    snapshot.bucket(name)?.filter(|bucket| bucket.view && !is_draft(name)).ok_or_else(|| View::unknown(snapshot, name))
}

/// Turns a view into a plain bucket that holds what it read as.
pub(crate) fn detach(catalog: &Catalog, name: &str, context: &Context) -> Result<()> {
    let store = catalog.store_for(BucketAction::Manage, name)?;
    loop {
        let involved = to_refresh_with(store, name, context)?;
        involved.iter().try_for_each(|view| refresh_in(store, view, context))?;
        let mut transaction = store.begin()?;
        let freshness = involved.iter().map(|view| View::require(&transaction, view)?.is_fresh(&transaction));
        if !freshness.collect::<Result<Vec<_>>>()?.contains(&false) {
            release(&mut transaction, name)?;
            return transaction.commit();
        }
    }
}

/// The views that must be fresh for the stored rows of `name` to be what it reads as, each after those that it reads.
fn to_refresh_with(store: &Store, name: &str, context: &Context) -> Result<Vec<String>> {
    let snapshot = store.snapshot()?;
    View::require(&snapshot, name)?;
    let (mut read, mut involved) = (vec![name.to_string()], Vec::new());
    for name in View::names(&snapshot)?.into_iter().rev() {
        if !read.contains(&name) {
            continue;
        }
        let view = View::require(&snapshot, &name)?;
        match Maintenance::of(&view, store, &snapshot, context)? {
            Maintenance::Possible(_) => {
                read.extend(view.sources);
                involved.insert(0, name);
            }
            Maintenance::Stopped(reason) => context.warn(reason.help("its rows were taken as they were stored")),
        }
    }
    Ok(involved)
}

/// Turns a view into a plain bucket that holds its stored rows, however stale. Its query and record are not needed.
pub(crate) fn detach_stored(catalog: &Catalog, name: &str) -> Result<()> {
    catalog.store_for(BucketAction::Manage, name)?.transact(|transaction| release(transaction, name))
}

/// Removes a view and its rows.
pub(crate) fn delete(catalog: &Catalog, name: &str) -> Result<()> {
    let store = catalog.store_for(BucketAction::Manage, name)?;
    store.transact(|transaction| release(transaction, name).and_then(|()| transaction.delete_bucket(name)))
}

/// Makes a view's bucket a plain one, and frees its sources.
fn release(transaction: &mut Transaction, name: &str) -> Result<()> {
    require_view_bucket(transaction, name)?;
    discard_draft(transaction, name)?;
    unwatch_sources(transaction, name)?;
    transaction.set_view(name, false)?;
    transaction.remove(&View::key(name))
}
