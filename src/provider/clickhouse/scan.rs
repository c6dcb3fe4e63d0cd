//! Any [`PointSource`] as the provider that `from` reads.

use std::sync::Arc;

use super::fetch::{FetchedRows, RowShape, SeriesSelect};
use super::ids::SeriesId;
use super::promql;
use super::relation::Relation;
use super::select::PointSelect;
use super::series::RemoteSeries;
use super::source::{Listing, PointSource};
use crate::diagnostic::Result;
use crate::frame::{Type, VALUE};
use crate::plan::Scan;
use crate::points::KeyGroup;
use crate::provider::mixed::{PointProbes, open_mixed};
use crate::provider::{Demand, Provider, ScanRequest, SeriesSet, StepDemand};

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

    /// The statements that give what `request` demands of `series`.
    fn selects(&self, series: Vec<(Type, SeriesId)>, request: &ScanRequest) -> Vec<SeriesSelect> {
        let select = |relation: Relation| {
            let sql =
                PointSelect { relation: &relation, needs_value: request.needs_value, demand: &request.demand }.sql();
            SeriesSelect { sql, ty: relation.ty, series: relation.series }
        };
        self.relations(series).into_iter().map(select).collect()
    }

    /// One row of each of some series that has any, numbered by position.
    fn probe(&self, series: impl Iterator<Item = u32>, request: &ScanRequest) -> Result<FetchedRows> {
        let request = ScanRequest { demand: Demand::Any, needs_value: false, ..request.clone() };
        let mut types = vec![Type::Float; self.ids.len()];
        self.groups.iter().for_each(|group| group.series.iter().for_each(|&it| types[it as usize] = group.ty));
        let typed: Vec<_> = series.map(|it| (types[it as usize], self.ids[it as usize])).collect();
        let ids: Vec<SeriesId> = typed.iter().map(|(_, id)| *id).collect();
        let shape = RowShape::of(&request);
        FetchedRows::fetch(&*self.points, &self.selects(typed, &request), &ids, shape, &request.context)
    }
}

impl Provider for SourceProvider {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let listing = self.source.list(request)?;
        let probes = PointProbes {
            surely_empty: &|series| {
                let rows = listing.probe(series.iter(), request)?;
                Ok((0..).zip(series).filter(|(at, _)| rows.size(*at).is_none()).map(|(_, series)| series).collect())
            },
            some_time: &|series| Ok(listing.probe([series].into_iter(), request)?.size(0).map(|it| it.1.start)),
        };
        open_mixed(self.source.name(), listing.groups.clone(), request, probes, &|groups, request| {
            if let Demand::Steps(demand) = &request.demand
                && let Some(computed) = promql::open(demand, &listing, &groups, &request.context)?
            {
                return Ok(Arc::new(computed));
            }
            let selects = listing.selects(listing.typed_ids(&groups), request);
            Ok(Arc::new(RemoteSeries::new(&listing, groups, selects, RowShape::of(request), &request.context)))
        })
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
        let (series, relation) = self.source.example(scan);
        let points =
            PointSelect { relation: &relation, needs_value: scan.columns.contains(VALUE), demand: &scan.demand };
        let computed = match &scan.demand {
            Demand::Steps(demand) => promql::describe(demand, &relation),
            _ => None,
        };
        Some(format!("in ClickHouse: {series}; then, for floats: {}", computed.unwrap_or_else(|| points.sql())))
    }
}
