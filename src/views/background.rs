//! Refreshes views as data arrives, for a process that keeps running.
//!
//! Reads are right without a refresh, so waiting costs little and lets one refresh cover many writes. Refreshes come
//! in rounds that share a commit, and the more views a round had, the longer the pause after it.
//! Invariant: no view waits while retention is near its stale rows, which would freeze them at an old value.

use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::refresh::{RefreshStep, forget_seen_changes, refresh_in, set_aside_changes};
use super::steps::step_bytes;
use super::{Maintenance, View};
use crate::context::{Cancel, Context, Resources};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::Engine;
use crate::store::{Effort, Snapshot, Store, is_draft, public_name};
use crate::time::MINUTE;

/// How often the views are looked at.
const TICK: Duration = Duration::from_millis(250);
/// The pause after a round, for each view that it refreshed, and at most.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(45);
/// A view does not wait if retention would reach its stale rows within this time.
const NEAR_EXPIRY: i64 = 10 * MINUTE;
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// How long the round at a stop may take.
const LAST_ROUND: Duration = Duration::from_secs(3);

/// Refreshes every view as data arrives, until `cancel` is set. One that fails is reported, and holds up no other.
pub(crate) fn keep_fresh(engine: &Engine, cancel: &Cancel, report: impl Fn(Error)) {
    let mut refresher = Refresher {
        store: engine.store(),
        resources: engine.resources.clone(),
        cancel: cancel.clone(),
        report: &report,
        resting: HashMap::new(),
        lookback: HashMap::new(),
        computed: Vec::new(),
    };
    refresher.resources.timeout = None;
    let (watch, mut next_round, mut could_list) = (refresher.context(), Instant::now(), true);
    while !watch.check().is_err_and(|error| error.kind == ErrorKind::Cancelled) {
        let is_round = Instant::now() >= next_round;
        let due = refresher.due(is_round);
        if could_list && let Err(error) = &due {
            report(error.clone().context("cannot refresh views"));
        }
        could_list = due.is_ok();
        let due = due.unwrap_or_default();
        due.iter().for_each(|name| refresher.refresh(name));
        refresher.commit();
        if is_round {
            next_round = Instant::now() + (PAUSE_FOR_EACH * due.len() as u32).min(LONGEST_PAUSE);
        }
        std::thread::sleep(TICK);
    }
    refresher.finish();
}

/// A step of a view's refresh that waits for a shared commit.
struct ComputedStep {
    before: View,
    step: RefreshStep,
    context: Context,
}

struct Refresher<'a> {
    store: &'a Store,
    resources: Resources,
    cancel: Cancel,
    report: &'a dyn Fn(Error),
    /// The views that have failed, and when each is tried again.
    resting: HashMap<String, Instant>,
    /// For each view's script, how far before a changed point the input of the rows that it makes stale can begin.
    lookback: HashMap<String, i64>,
    computed: Vec<ComputedStep>,
}

impl Refresher<'_> {
    fn context(&self) -> Context {
        Context::new(self.resources.clone(), self.cancel.clone())
    }

    /// The views to refresh now, each after those that it reads. Between rounds, these are the ones that cannot wait.
    fn due(&mut self, is_round: bool) -> Result<Vec<String>> {
        self.resting.retain(|_, until| *until > Instant::now());
        let snapshot = self.store.snapshot()?;
        let (mut due, mut changes, mut lookback) = (Vec::new(), SourceChanges::new(&snapshot)?, HashMap::new());
        for name in View::names(&snapshot)? {
            let mut is_due = || -> Result<bool> {
                let view = View::require(&snapshot, &name)?;
                let known = self.lookback.get(&view.script).copied();
                lookback.extend(known.map(|known| (view.script.clone(), known)));
                if view.has_work_left() || is_draft(&name) {
                    return Ok(true);
                }
                if is_round {
                    return Ok(view.sources.iter().any(|it| due.contains(it)) || changes.oldest(&view)?.is_some());
                }
                changes.is_near_expiry(&view, known)
            };
            // The refresh reports what is wrong with a view.
            if is_due().unwrap_or(true) && !self.resting.contains_key(&name) {
                due.push(name);
            }
        }
        self.lookback = lookback;
        Ok(due)
    }

    /// Refreshes a view, or leaves it to the next [`Refresher::commit`].
    fn refresh(&mut self, name: &str) {
        if let Err(error) = self.compute(name) {
            self.fail(name, error);
        }
    }

    fn compute(&mut self, name: &str) -> Result<()> {
        if is_draft(name) {
            self.commit();
            return super::replace::resume(self.store, public_name(name), &self.context());
        }
        let (context, sources) = (self.context(), View::require(&*self.store.snapshot()?, name)?.sources);
        let held: usize = self.computed.iter().map(|it| it.step.bytes()).sum();
        if held >= step_bytes(&context) || self.computed.iter().any(|it| sources.contains(&it.before.name)) {
            self.commit();
        }
        let (_account, snapshot) = (context.enter(), self.store.snapshot()?);
        let before = View::require(&snapshot, name)?;
        if !before.has_work_left()
            && let Maintenance::Possible(query) = Maintenance::of(&before, self.store, &snapshot, &context)?
        {
            self.lookback.insert(before.script.clone(), query.reach.time.saturating_add(query.reach.behind));
            if before.has_unseen_changes(&snapshot)? {
                let step = RefreshStep::compute(self.store, snapshot, &before, &query, true, &context)?;
                self.computed.push(ComputedStep { before, step, context });
            }
            return Ok(());
        }
        drop(snapshot);
        refresh_in(self.store, name, &context)
    }

    /// Stores the steps that wait, in one transaction.
    fn commit(&mut self) {
        let computed = std::mem::take(&mut self.computed);
        if computed.is_empty() {
            return;
        }
        let views: Vec<View> = computed.iter().map(|it| it.before.clone()).collect();
        let together = self.store.transact(|transaction| {
            for ComputedStep { before, step, context } in computed {
                step.replace_rows(transaction, &before, &context)?;
            }
            forget_seen_changes(transaction, views.iter().flat_map(|view| &view.sources))
        });
        match together {
            Ok(()) => self.store.compact_after_commit(Effort::Busy, &self.context()),
            // A fault of the store is the same for all of them.
            Err(error) if self.store.check_health().is_err() || error.kind == ErrorKind::Timeout => {
                self.resting.extend(views.into_iter().map(|view| (view.name, Instant::now() + AFTER_FAILURE)));
                (self.report)(error.context("cannot refresh views"));
            }
            // One view's mistake must not fail the others.
            Err(_) => {
                for view in views {
                    if let Err(error) = refresh_in(self.store, &view.name, &self.context()) {
                        self.fail(&view.name, error);
                    }
                }
            }
        }
    }

    fn fail(&mut self, name: &str, error: Error) {
        if error.kind == ErrorKind::Cancelled {
            return;
        }
        self.resting.insert(name.into(), Instant::now() + AFTER_FAILURE);
        if !error.kind.may_pass() || error.kind == ErrorKind::Memory {
            // The view's own error is the one to report.
            _ = set_aside_changes(self.store, name, &self.context());
        }
        (self.report)(error);
    }

    /// Stores what has been waiting, since retention may reach it before the next start.
    fn finish(mut self) {
        let deadline = Instant::now() + LAST_ROUND;
        self.cancel = Cancel::default();
        self.resources.timeout = Some(LAST_ROUND);
        for name in self.due(true).unwrap_or_default() {
            let view = self.store.snapshot().and_then(|snapshot| View::require(&snapshot, &name));
            if Instant::now() < deadline && view.is_ok_and(|view| !view.has_work_left()) {
                self.refresh(&name);
            }
        }
        self.commit();
    }
}

/// What has changed in the sources of views, read once for all the views that have seen the same.
struct SourceChanges<'a> {
    snapshot: &'a Snapshot,
    /// The latest time before which retention has taken rows from a view that other views read.
    expired_in_chains: Option<i64>,
    /// By source and last change seen.
    oldest: HashMap<(String, i64), Option<i64>>,
}

impl SourceChanges<'_> {
    fn new(snapshot: &Snapshot) -> Result<SourceChanges<'_>> {
        let buckets = snapshot.buckets()?;
        let read_views = buckets.iter().filter(|bucket| bucket.view && !bucket.watchers.is_empty());
        let expired_in_chains = read_views.filter_map(|bucket| snapshot.expired_before(bucket)).max();
        Ok(SourceChanges { snapshot, expired_in_chains, oldest: HashMap::new() })
    }

    /// The earliest time among the changes that `view` has not seen.
    fn oldest(&mut self, view: &View) -> Result<Option<i64>> {
        let mut times = Vec::new();
        for source in &view.sources {
            let key = (source.clone(), view.sequence);
            if !self.oldest.contains_key(&key) {
                let regions = self.snapshot.touched(&self.snapshot.require(source)?, view.sequence)?;
                self.oldest.insert(key.clone(), regions.iter().map(|region| region.range.start).min());
            }
            times.extend(self.oldest[&key]);
        }
        Ok(times.into_iter().min())
    }

    /// Whether retention may soon freeze rows that are stale, in `view` or in one that reads it. If its `lookback` is
    /// not known yet, any may be.
    fn is_near_expiry(&mut self, view: &View, lookback: Option<i64>) -> Result<bool> {
        let mut expired = self.expired_in_chains;
        for source in &view.sources {
            expired = expired.max(self.snapshot.expired_before(&self.snapshot.require(source)?));
        }
        let Some(expired) = expired else { return Ok(false) };
        let Some(oldest) = self.oldest(view)? else { return Ok(false) };
        Ok(lookback.is_none_or(|lookback| oldest.saturating_sub(lookback) < expired.saturating_add(NEAR_EXPIRY)))
    }
}
