//! Pushes steps of Flux down to ClickHouse, for any [`PointSource`].
//!
//! Millrace works out the keys and columns of the result from the listed series, and ClickHouse computes its rows.
//! Invariant: what cannot be proven to give the store's answer is declined, at the latest once types are known.
//!
//! | Job | Modules |
//! |---|---|
//! | From a sub-plan to classes of tables | `derive`, `class`, `example` |
//! | From those to statements | `statements`, `merges`, `slices`, `edges` |
//! | The SQL | `select`, `combine`, `term`, `grid` |

mod class;
mod combine;
mod derive;
mod edges;
mod example;
mod grid;
mod merges;
mod select;
mod slices;
mod statements;
mod term;

use std::sync::Arc;

use super::ids::SeriesId;
use super::relation::Relation;
use super::series::RemoteSeries;
use super::source::{Listing, PointSource};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::plan::{Op, Plan, Projection, Scan};
use crate::points::KeyGroup;
use crate::provider::{Demand, Edge, RemoteQuery, ScanRequest, SeriesSet};
use crate::time::Interval;
use class::{Combination, TableClass};
use derive::{derive, scans_of};
use edges::EdgeFinder;
use example::Example;
use merges::{MAPPED_SERIES, MOST_MAPPED_SERIES};
use slices::{Slice, Slicer};
use statements::{RowsOf, ScannedPoints, Statements};

/// The series of `groups`, which are among those of `listing`, with the rows that `request` demands.
pub(super) fn open_scan(listing: &Listing, groups: &[KeyGroup], request: &ScanRequest) -> Result<RemoteSeries> {
    let class = |group| TableClass::of_series(group, &listing.ids, 0, None).with_values_if(request.needs_value);
    let listed = ListedScans { listings: std::slice::from_ref(listing), context: &request.context };
    let series = listed.open(&groups.iter().map(class).collect::<Vec<_>>(), &request.demand)?;
    series.ok_or_else(|| Error::internal("a scan has no statement"))
}

/// The statements of a scan, for `explain`. `select` may give another for its rows.
pub(super) fn describe_scan(
    scan: &Scan,
    source: &dyn PointSource,
    select: impl FnOnce(&Relation) -> Option<String>,
) -> Option<String> {
    let example = Example::of_scan(scan, source);
    Some(example.describe(&select(&example.first_scan().1).or_else(|| example.select(&scan.demand))?))
}

/// Takes over a sub-plan of filters, maps, projections, a join or a pivot, if it suits series of some type.
pub(super) fn accept(plan: &Plan, source: &Arc<dyn PointSource>, context: &Context) -> Option<Arc<dyn RemoteQuery>> {
    // These may merge tables or cost nothing, and a demand reaches past them.
    if matches!(plan.op, Op::Scan(_) | Op::Sort(_) | Op::Project(Projection::Keep(_))) {
        return None;
    }
    let example = Example::of_plan(plan, &scans_of(plan)?, &**source, context)?;
    Some(Arc::new(PushedPlan { plan: plan.clone(), source: source.clone(), example }))
}

/// A sub-plan that ClickHouse runs if its series allow it.
struct PushedPlan {
    plan: Plan,
    source: Arc<dyn PointSource>,
    example: Example,
}

impl RemoteQuery for PushedPlan {
    fn is_worthwhile(&self, demand: &Demand) -> bool {
        (self.example.drops_rows() || !matches!(demand, Demand::All)) && self.example.select(demand).is_some()
    }

    fn describe(&self, demand: &Demand) -> String {
        self.example.select(demand).map_or("runs in Millrace".into(), |select| self.example.describe(&select))
    }

    fn open(&self, demand: &Demand, context: &Context) -> Result<Option<Arc<dyn SeriesSet>>> {
        let scans = scans_of(&self.plan).unwrap_or_default();
        let listings = scans.iter().map(|scan| self.source.list(&scan.request(context))).collect::<Result<Vec<_>>>()?;
        let listed: Vec<_> = listings.iter().map(|listing| (&listing.groups[..], &listing.ids[..])).collect();
        let Some(classes) = derive(&self.plan, &listed, context) else { return context.check().map(|()| None) };
        let Some(series) = ListedScans { listings: &listings, context }.open(&classes, demand)? else {
            return Ok(None);
        };
        // Millrace explains a join that matches nothing.
        let is_bare_join = |class: &TableClass| {
            class.combination == Combination::Join
                && class.filters.is_empty()
                && class.inputs.iter().all(|input| input.filters.is_empty())
        };
        if classes.iter().any(is_bare_join) && series.rows()?.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(series)))
    }
}

/// The listings of a sub-plan's scans, of which there is at least one.
struct ListedScans<'a> {
    listings: &'a [Listing],
    context: &'a Context,
}

impl ListedScans<'_> {
    fn open(&self, classes: &[TableClass], demand: &Demand) -> Result<Option<RemoteSeries>> {
        let Some(Statements { shapes, ids, selects }) = statements::plan(classes, demand, self)? else {
            return Ok(None);
        };
        let listing = Listing {
            groups: Vec::new(),
            ids: ids.into(),
            range: self.range(),
            points: self.listings[0].points.clone(),
        };
        Ok(Some(RemoteSeries::new(listing, shapes, selects, demand.has_weights(), self.context)))
    }
}

impl ScannedPoints for ListedScans<'_> {
    fn range(&self) -> Interval {
        self.listings.iter().fold(Interval::ALL, |range, listing| range.intersect(listing.range))
    }

    fn relations(&self, scan: usize, series: &[SeriesId], range: Interval) -> Vec<Relation> {
        self.listings[scan].points.relations(series, range)
    }

    fn most_mapped_series(&self) -> usize {
        let points = &self.listings[0].points;
        let allowed = points.statement(String::new(), self.context).allowed_settings;
        let takes_long_statements = allowed.is_none_or(|allowed| allowed.contains("max_query_size"));
        if takes_long_statements && !points.indexes_series() { MOST_MAPPED_SERIES } else { MAPPED_SERIES }
    }

    fn slices(&self, ids: &[SeriesId], whole: Slice, held: &dyn Fn(&Slice) -> Vec<Relation>) -> Result<Vec<Slice>> {
        Slicer { points: &*self.listings[0].points, ids, held, context: self.context }.cut(whole)
    }

    fn ranges_for_edge(
        &self,
        series: Vec<SeriesId>,
        edge: Edge,
        rows: &RowsOf,
    ) -> Result<Vec<(Vec<SeriesId>, Interval)>> {
        let points = &*self.listings[0].points;
        // Without an index, measuring a few series costs as much as reading all.
        if !points.indexes_series() {
            return Ok(vec![(series, self.range())]);
        }
        EdgeFinder { points, edge, rows, context: self.context }.divide(series, self.range())
    }
}

#[cfg(test)]
mod tests;
