//! Reads a view: its stored rows, with the stale parts computed afresh.
//!
//! The reader needs a right to the view alone. Its sources are read with the rights of whoever created it, so nothing
//! of them may come out but the view's rows.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::steps::{InputMeter, step_bytes};
use super::{Maintenance, View, ViewPart, ViewQuery, ViewReach};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
use crate::engine::ViewErrors;
use crate::frame::{Frame, TIME, merge_equal_keys};
use crate::points::{Batch, Repeats};
use crate::provider::{Demand, Loaded, Provider, ScanRequest, SeriesSet, SpooledSeries, United};
use crate::store::{Snapshot, Store};
use crate::time::MINUTE;

const ASK_THE_OPERATOR: &str = "a token that may read all buckets is told why";

struct ViewProvider {
    store: Store,
    name: String,
    errors: ViewErrors,
}

/// The provider that reads the view `name`.
pub(crate) fn open(store: &Store, name: &str, errors: ViewErrors) -> Arc<dyn Provider> {
    Arc::new(ViewProvider { store: store.clone(), name: name.to_string(), errors })
}

/// A view's query, if it is needed, and the parts where its stored rows do not hold, because of its own backlog or
/// that of the views that it reads.
fn outdated(
    view: &View,
    store: &Store,
    snapshot: &Snapshot,
    errors: ViewErrors,
    context: &Context,
) -> Result<Option<(ViewQuery, Vec<ViewPart>)>> {
    let mut upstream = Vec::new();
    for source in &view.sources {
        if let Some(source) = View::find(snapshot, source)? {
            upstream
                .extend(outdated(&source, store, snapshot, errors, context)?.into_iter().flat_map(|(_, parts)| parts));
        }
    }
    if upstream.is_empty() && view.is_fresh(snapshot)? {
        return Ok(None);
    }
    let query = match Maintenance::of(view, store, snapshot, context)? {
        Maintenance::Possible(query) => *query,
        Maintenance::Stopped(reason) => {
            context.warn(match errors {
                ViewErrors::WithCause => reason,
                ViewErrors::WithoutCause => invalid!("a view is not kept up to date").help(ASK_THE_OPERATOR),
            });
            return Ok(None);
        }
    };
    let parts = view.stale(snapshot, &query.reach, upstream)?.into_iter().chain(view.backlog(snapshot)?).collect();
    Ok(Some((query, parts)))
}

impl Provider for ViewProvider {
    fn keeps_summaries(&self) -> bool {
        true
    }

    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        self.stored_and_fresh(request).map_err(|error| match self.errors {
            ViewErrors::WithCause => error,
            ViewErrors::WithoutCause => {
                Error::new(error.kind, format!("the view \"{}\" could not be computed", self.name))
                    .help(ASK_THE_OPERATOR)
            }
        })
    }
}

impl ViewProvider {
    fn stored_and_fresh(&self, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let (context, stored) = (&request.context, self.store.source(&self.name));
        let snapshot = self.store.snapshot_of(context)?;
        let Some(view) = View::find(&snapshot, &self.name)? else { return stored.scan(request) };
        let Some((query, parts)) = outdated(&view, &self.store, &snapshot, self.errors, context)? else {
            return stored.scan(request);
        };
        // Stale rows are taken out one by one, so none may stand for others.
        let request = ScanRequest { needs_time: true, needs_value: true, demand: Demand::All, ..request.clone() };
        let parts: Vec<ViewPart> = parts.iter().filter_map(|part| part.within(request.range)).collect();
        let meter = InputMeter { store: &self.store, view: &view, reach: &query.reach, context };
        let sets = [stored.scan(&request)?, compute(&query, &parts, &meter, &request)?];
        let context = context.clone();
        Ok(Arc::new(United::new(sets, move |stored, fresh| {
            let current = stored.iter().map(|frame| without_stale_rows(frame, &parts, &context));
            let merged = merge_equal_keys([current.collect::<Result<_>>()?, fresh].concat(), &context)?;
            merged.into_iter().map(Frame::in_time_order).collect()
        })))
    }
}

/// The rows of the ascending `parts`. They are computed step by step, and spill if they are many.
fn compute(
    query: &ViewQuery,
    parts: &[ViewPart],
    meter: &InputMeter,
    request: &ScanRequest,
) -> Result<Arc<dyn SeriesSet>> {
    let (context, budget) = (&request.context, step_bytes(&request.context));
    let (mut points, mut spooled) = (Batch::default(), None);
    for part in parts {
        let mut rest = Some(part.clone());
        while let Some(whole) = rest {
            let step = if is_brief(&whole, &query.reach) {
                whole.clone()
            } else {
                meter.first_step(&whole, meter.measure(&whole)?, budget)?.0
            };
            if points.bytes() > budget {
                let frames = std::mem::take(&mut points).into_frames(Repeats::Keep)?;
                spooled.get_or_insert_with(|| SpooledSeries::new(context)).add(&frames)?;
            }
            points.append(query.compute(&step, context)?);
            rest = whole.after(&step);
        }
    }
    let frames = points.into_frames(Repeats::Keep)?;
    let Some(mut spooled) = spooled else { return Arc::new(Loaded(frames)).scan(request) };
    spooled.add(&frames)?;
    request.subset_of(Arc::new(spooled))
}

/// Whether a part is no more than what a minute of writes makes stale. That is the usual case under a server, where
/// measuring the input would be much of the cost of a read.
fn is_brief(part: &ViewPart, reach: &ViewReach) -> bool {
    part.stop.saturating_sub(part.start) <= reach.time.saturating_mul(2).saturating_add(MINUTE)
}

fn without_stale_rows(frame: &Frame, stale: &[ViewPart], context: &Context) -> Result<Frame> {
    let ((times, _), mut current) = (frame.times(TIME)?, vec![true; frame.rows()]);
    for part in stale {
        for table in part.request(context).select(frame)?.set_indices() {
            current[frame.range(table)][part.range().locate(&times[frame.range(table)])].fill(false);
        }
    }
    Ok(frame.filter(&BooleanBuffer::from(current)))
}
