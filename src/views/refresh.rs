//! Brings a view's stored rows up to date, in steps that each fit in memory and commit by themselves.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::steps::{InputMeter, step_bytes};
use super::{Maintenance, View, ViewPart, ViewQuery};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::engine::{BucketAction, Catalog};
use crate::eval::LANGUAGE_REVISION;
use crate::points::Batch;
use crate::store::{Effort, Matcher, Snapshot, Store, Transaction};
use crate::time::Interval;

/// Stores all that was pending when it began, a replacement included. If it is stopped, the next call goes on from there.
/// The context's progress counts input rows.
pub(crate) fn refresh(catalog: &Catalog, name: &str, context: &Context) -> Result<()> {
    let store = catalog.store_for(BucketAction::Manage, name)?;
    // A replacement that fails must not hold up the view.
    let replaced = super::replace::resume(store, name, context);
    refresh_in(store, name, context).and(replaced)
}

/// As [`refresh`], for work that has been authorized.
pub(super) fn refresh_in(store: &Store, name: &str, context: &Context) -> Result<()> {
    let _account = context.enter();
    let mut begun_at = None;
    loop {
        let snapshot = store.snapshot()?;
        let view = View::require(&snapshot, name)?;
        let is_first = begun_at.is_none();
        let caught_up = view.sequence >= *begun_at.get_or_insert(snapshot.sequence());
        if view.is_fresh(&snapshot)? || caught_up && !view.has_work_left() {
            return Ok(());
        }
        let query = match Maintenance::of(&view, store, &snapshot, context)? {
            Maintenance::Possible(query) => query,
            Maintenance::Stopped(reason) => {
                if view.has_unseen_changes(&snapshot)? {
                    let step = RefreshStep::put_off(&snapshot, &view, vec![ViewPart::of_all_series(Interval::ALL)]);
                    store.transact(|transaction| step.commit(transaction, &view, context))?;
                }
                return Err(reason);
            }
        };
        let step = RefreshStep::compute(store, snapshot, &view, &query, is_first, context)?;
        store.transact(|transaction| step.commit(transaction, &view, context))?;
        store.compact_after_commit(Effort::Busy, context);
    }
}

/// Notes a view's stale parts in its record without computing them, so that its sources need not remember each change
/// for as long as its query fails.
pub(super) fn set_aside_changes(store: &Store, name: &str, context: &Context) -> Result<()> {
    let snapshot = store.snapshot()?;
    let view = View::require(&snapshot, name)?;
    if view.has_unseen_changes(&snapshot)?
        && let Maintenance::Possible(query) = Maintenance::of(&view, store, &snapshot, context)?
    {
        let step = RefreshStep::put_off(&snapshot, &view, view.stale(&snapshot, &query.reach, Vec::new())?);
        store.transact(|transaction| step.commit(transaction, &view, context))?;
    }
    Ok(())
}

/// What one commit of a refresh stores.
pub(super) struct RefreshStep {
    /// The parts whose rows are replaced by `points`.
    parts: Vec<ViewPart>,
    points: Batch,
    /// The view's record once they are.
    after: View,
}

impl RefreshStep {
    /// Marks parts that cover all that is stale as pending, so that the sources need not remember each change.
    fn put_off(snapshot: &Snapshot, view: &View, pending: Vec<ViewPart>) -> RefreshStep {
        let after = View { sequence: snapshot.sequence(), pending, ..view.clone() };
        RefreshStep { parts: Vec::new(), points: Batch::default(), after }
    }

    /// Puts rows from elsewhere in the place of one part.
    pub(super) fn of_rows(view: &View, part: ViewPart, points: Batch) -> RefreshStep {
        RefreshStep { parts: vec![part], points, after: view.clone() }
    }

    /// Computes as much of what is stale as fits in one step. The first step of a refresh also measures the rest.
    pub(super) fn compute(
        store: &Store,
        snapshot: Arc<Snapshot>,
        view: &View,
        query: &ViewQuery,
        is_first: bool,
        context: &Context,
    ) -> Result<RefreshStep> {
        Store::pin(context, snapshot.clone());
        let step = RefreshStep::compute_pinned(store, &snapshot, view, query, is_first, context);
        Store::release(context);
        step
    }

    /// The memory that its rows take.
    pub(super) fn bytes(&self) -> usize {
        self.points.bytes()
    }

    fn compute_pinned(
        store: &Store,
        snapshot: &Snapshot,
        view: &View,
        query: &ViewQuery,
        is_first: bool,
        context: &Context,
    ) -> Result<RefreshStep> {
        let mut after =
            View { sequence: snapshot.sequence(), pending: Vec::new(), revision: LANGUAGE_REVISION, ..view.clone() };
        let (mut budget, mut parts, mut points) = (step_bytes(context), Vec::new(), Batch::default());
        let meter = InputMeter { store, view, reach: &query.reach, context };
        let stale = view.stale(snapshot, &query.reach, Vec::new())?.into_iter().map(|part| (part, false));
        for (whole, is_backlog) in stale.chain(view.backlog(snapshot)?.map(|part| (part, true))) {
            let size = meter.measure(&whole)?;
            context.progress().add_total(if is_first { size.rows as u64 } else { 0 });
            if budget == 0 {
                after.pending.extend((!is_backlog).then_some(whole));
                continue;
            }
            let (part, size) = meter.first_step(&whole, size, budget)?;
            let rest = whole.after(&part);
            budget = if rest.is_some() { 0 } else { budget.saturating_sub(size.bytes) };
            if is_backlog {
                after.unfilled = rest.map(|rest| rest.start)
            } else {
                after.pending.extend(rest)
            }
            points.append(query.compute(&part, context)?);
            context.progress().advance(size.rows as u64);
            parts.push(part);
        }
        Ok(RefreshStep { parts, points, after })
    }

    fn commit(self, transaction: &mut Transaction, before: &View, context: &Context) -> Result<()> {
        self.replace_rows(transaction, before, context)?;
        forget_seen_changes(transaction, &before.sources)
    }

    /// Replaces the parts and records that, unless another process has refreshed the view meanwhile.
    pub(super) fn replace_rows(self, transaction: &mut Transaction, before: &View, context: &Context) -> Result<()> {
        if View::require(transaction, &before.name)?.encode()? != before.encode()? {
            return Ok(());
        }
        let bucket = transaction.require(&before.name)?;
        let series = |part: &ViewPart| {
            let groups = transaction.find(&bucket, &Matcher::of_request(&part.request(context)), part.range())?;
            Ok((part.range(), groups.into_iter().flat_map(|group| group.series).collect()))
        };
        // Nothing is stored yet where the backfill has not been.
        let stored = self.parts.iter().filter(|part| before.unfilled.is_none_or(|start| part.start < start));
        let replaced = stored.map(series).collect::<Result<_>>()?;
        transaction.delete_series(&bucket, replaced)?;
        transaction.write_view(&before.name, self.points)?;
        transaction.put(&View::key(&before.name), &self.after.encode()?)
    }
}

/// Clears the changes to `sources` that all their views have seen.
pub(super) fn forget_seen_changes<'a>(
    transaction: &mut Transaction,
    sources: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    for source in BTreeSet::from_iter(sources) {
        let source = transaction.require(source)?;
        // A view whose record cannot be read may have seen nothing.
        let seen = |name: &String| View::require(transaction, name).map_or(0, |view| view.sequence);
        let seen_by_all = source.watchers.iter().map(seen).min().unwrap_or(0);
        transaction.clear_touched(&source, seen_by_all)?;
    }
    Ok(())
}
