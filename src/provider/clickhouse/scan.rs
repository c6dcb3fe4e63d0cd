//! Any [`PointSource`] as the provider that `from` reads.

use std::sync::Arc;

use hashbrown::HashMap;
use roaring::RoaringBitmap;

use super::flux;
use super::ids::SeriesId;
use super::promql;
use super::relation::Relation;
use super::source::{Listing, PointSource};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Type;
use crate::plan::{Plan, Scan};
use crate::points::KeyGroup;
use crate::provider::mixed::{PointProbes, open_mixed};
use crate::provider::{Demand, Provider, RemoteQuery, ScanRequest, SeriesSet, StepDemand};

struct SourceProvider {
    source: Arc<dyn PointSource>,
    identity: String,
}

/// The provider that reads `source`, and leaves to ClickHouse all that it can.
pub(super) fn provider(source: impl PointSource + 'static) -> Arc<dyn Provider> {
    Arc::new(SourceProvider { identity: source.identity(), source: Arc::new(source) })
}

impl Listing {
    /// The ids of the series of `groups`, in order, each with its type.
    pub(super) fn typed_ids(&self, groups: &[KeyGroup]) -> Vec<(Type, SeriesId)> {
        groups.iter().flat_map(|it| it.series.iter().map(|&series| (it.ty, self.ids[series as usize]))).collect()
    }

    /// Relations that between them have the points of `series`, with each series in exactly one.
    pub(super) fn relations(&self, mut series: Vec<(Type, SeriesId)>) -> Vec<Relation> {
        if self.range.is_empty() {
            return Vec::new();
        }
        series.sort_unstable_by_key(|(ty, id)| (*ty as u8, id.tags(), id.field));
        let of_type = |some: &[(Type, SeriesId)]| {
            self.points.relations(&some.iter().map(|(_, id)| *id).collect::<Vec<_>>(), self.range)
        };
        series.chunk_by(|a, b| a.0 == b.0).flat_map(of_type).collect()
    }

    /// Those of `series` that have points, each with the time of one.
    fn probe(&self, series: &RoaringBitmap, request: &ScanRequest) -> Result<HashMap<u32, i64>> {
        let request = ScanRequest { demand: Demand::Any, needs_value: false, ..request.clone() };
        let narrowed = |group: &KeyGroup| group.clone().narrow(|table| series.contains(group.series[table]));
        let groups: Vec<KeyGroup> = self.groups.iter().filter_map(narrowed).collect();
        let opened = flux::open_scan(self, &groups, &request)?;
        let (rows, numbered) = (opened.rows()?, groups.iter().flat_map(|group| &group.series).zip(0..));
        Ok(numbered.filter_map(|(&series, at)| Some((series, rows.size(at)?.1.start))).collect())
    }
}

impl Provider for SourceProvider {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let listing = self.source.list(request)?;
        let probes = PointProbes {
            surely_empty: &|series| {
                let filled = listing.probe(series, request)?;
                Ok(series.iter().filter(|series| !filled.contains_key(series)).collect())
            },
            some_time: &|series| Ok(listing.probe(&[series].into(), request)?.remove(&series)),
        };
        open_mixed(self.source.name(), listing.groups.clone(), request, probes, &|groups, request| {
            if let Demand::Steps(demand) = &request.demand
                && let Some(computed) = promql::open(demand, &listing, &groups, &request.context)?
            {
                return Ok(Arc::new(computed));
            }
            Ok(Arc::new(flux::open_scan(&listing, &groups, request)?))
        })
    }

    fn accept(&self, subplan: &Plan, context: &Context) -> Option<Arc<dyn RemoteQuery>> {
        flux::accept(subplan, &self.source, context)
    }

    fn reduces_across_series(&self) -> bool {
        true
    }

    fn backend(&self) -> Option<&str> {
        Some(&self.identity)
    }

    fn keeps_summaries(&self) -> bool {
        true
    }

    fn computes_steps(&self, demand: &StepDemand) -> bool {
        promql::can_meet(demand)
    }

    fn describe_scan(&self, scan: &Scan) -> Option<String> {
        flux::describe_scan(scan, &*self.source, |relation| match &scan.demand {
            Demand::Steps(demand) => promql::describe(demand, relation),
            _ => None,
        })
    }
}
