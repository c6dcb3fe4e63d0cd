//! The operators, one to a file or folder.

mod aggregate;
mod combine;
mod equi_join;
mod filter;
mod group;
mod group_ids;
mod join;
mod limit;
mod map;
mod match_counts;
mod matching;
mod pivot;
mod project;
pub(crate) mod promql;
mod range;
mod rounds;
mod segments;
mod sort;
mod top_k;
mod transform;
mod union;
mod unwindow;
mod window;
mod write;

use std::sync::Arc;

use super::operator::Operator;
use crate::plan::Op;
pub(crate) use aggregate::reduce;
pub(crate) use combine::{combine_equal_rows, in_position_order, peek, with_positions};
pub(crate) use limit::rows_between;
pub(crate) use map::map_columns;
pub(crate) use range::{has_bounds, with_bounds};

/// The operator that runs `op`. A scan's stream comes from its provider, so its operator is only described.
pub(crate) fn operator_for(op: &Op) -> Arc<dyn Operator> {
    match op.clone() {
        Op::Scan(_) | Op::Remote(_) | Op::Yield(_) => Arc::new(union::PassThrough),
        Op::Range { range, keep_empty } => Arc::new(range::TimeRange { range, keep_empty }),
        Op::Filter(filter) => Arc::new(filter),
        Op::Project(projection) => Arc::new(projection),
        Op::Map(record) => Arc::new(map::Map(record)),
        Op::Group(group) => Arc::new(group),
        Op::Sort(sort) => Arc::new(sort),
        Op::TopK { sort, count, merged_by } => Arc::new(top_k::TopK { sort, count, merged_by }),
        Op::Limit(limit) => Arc::new(limit),
        Op::Window(window) => Arc::new(window),
        Op::Unwindow(unwindow) => Arc::new(unwindow),
        Op::Aggregate(aggregate) => Arc::new(aggregate),
        Op::OverTime(spec) => Arc::new(promql::OverTimeOperator::new(spec)),
        Op::AcrossSeries(spec) => Arc::new(spec),
        Op::Union => Arc::new(union::Union),
        Op::MergeJoin(join) => Arc::new(join::MergeJoin::new(join)),
        Op::Write(write) => Arc::new(write),
        Op::EquiJoin(join) => Arc::new(equi_join::EquiJoinOperator::new(join)),
        Op::Pivot(pivot) => Arc::new(pivot::PivotOperator::new(pivot)),
        Op::Custom(transform) => transform,
    }
}
