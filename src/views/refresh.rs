//! Brings a view's stored rows up to date, in steps that each fit in memory and commit by themselves.

use std::time::{Duration, Instant};

use super::steps::{InputMeter, step_bytes};
use super::{Maintenance, View, ViewPart, ViewQuery};
use crate::context::{Cancel, Context};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{BucketAction, Catalog, Engine};
use crate::eval::LANGUAGE_REVISION;
use crate::points::Batch;
use crate::store::{Effort, Matcher, Snapshot, Store, Transaction};
use crate::time::Interval;

/// Stores all that was pending when it began. If it is stopped, the next call goes on from there.
/// The context's progress counts input rows.
pub(crate) fn refresh(catalog: &Catalog, name: &str, context: &Context) -> Result<()> {
    refresh_in(catalog.store_for(BucketAction::Manage, name)?, name, context)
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
                    store.transact(|transaction| {
                        RefreshStep::put_off(&snapshot, &view).commit(transaction, &view, context)
                    })?;
                }
                return Err(reason);
            }
        };
        Store::pin(context, snapshot.clone());
        let step = RefreshStep::compute(store, &snapshot, &view, &query, is_first, context);
        Store::release(context);
        drop(snapshot);
        store.transact(|transaction| step?.commit(transaction, &view, context))?;
        store.compact_after_commit(Effort::Busy, context);
    }
}

/// What one commit of a refresh stores.
struct RefreshStep {
    /// The parts whose rows are replaced by `points`.
    parts: Vec<ViewPart>,
    points: Batch,
    /// The view's record once they are.
    after: View,
}

impl RefreshStep {
    /// Marks all of a view as pending, so that its sources need not remember each change for it.
    fn put_off(snapshot: &Snapshot, view: &View) -> RefreshStep {
        let pending = vec![ViewPart::of_all_series(Interval::ALL)];
        let after = View { sequence: snapshot.sequence(), pending, ..view.clone() };
        RefreshStep { parts: Vec::new(), points: Batch::default(), after }
    }

    /// Computes as much of what is stale as fits in one step. The first step of a refresh also measures the rest.
    fn compute(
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

    /// Replaces the parts and records that, unless another process has refreshed the view meanwhile.
    fn commit(self, transaction: &mut Transaction, before: &View, context: &Context) -> Result<()> {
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
        transaction.put(&View::key(&before.name), &self.after.encode()?)?;
        for source in &before.sources {
            let source = transaction.require(source)?;
            // A view whose record cannot be read may have seen nothing.
            let seen = |name: &String| View::require(transaction, name).map_or(0, |view| view.sequence);
            let seen_by_all = source.watchers.iter().map(seen).min().unwrap_or(0);
            transaction.clear_touched(&source, seen_by_all)?;
        }
        Ok(())
    }
}

/// Refreshes every view as data arrives, until `cancel` is set. One that fails is reported, and holds up no other.
pub(crate) fn keep_fresh(engine: &Engine, cancel: &Cancel, report: impl Fn(Error)) {
    /// Reads are right without a refresh, so waiting costs little and lets one refresh cover many writes.
    const PAUSE: Duration = Duration::from_millis(250);
    const AFTER_FAILURE: Duration = Duration::from_secs(30);
    let mut resources = engine.resources.clone();
    resources.timeout = None;
    let (store, watch) = (engine.store(), Context::new(resources.clone(), cancel.clone()));
    let mut resting: hashbrown::HashMap<String, Instant> = hashbrown::HashMap::new();
    let mut could_list = true;
    while !watch.check().is_err_and(|error| error.kind == ErrorKind::Cancelled) {
        resting.retain(|_, until| *until > Instant::now());
        let names = store.snapshot().and_then(|snapshot| View::names(&snapshot));
        if could_list && let Err(error) = &names {
            report(error.clone().context("cannot refresh views"));
        }
        could_list = names.is_ok();
        for name in names.unwrap_or_default() {
            if !resting.contains_key(&name)
                && let Err(error) = refresh_in(store, &name, &Context::new(resources.clone(), cancel.clone()))
                && error.kind != ErrorKind::Cancelled
            {
                resting.insert(name, Instant::now() + AFTER_FAILURE);
                report(error);
            }
        }
        std::thread::sleep(PAUSE);
    }
}
