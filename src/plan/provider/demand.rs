//! What the steps after a scan do with its rows, which lets a provider that keeps summaries read fewer of them.
//!
//! Invariant: the steps stay in the plan, so a provider that gives every row all the same is right too.

use crate::plan::{AcrossSeries, OverTime, Reducer};
use crate::time::Windows;

/// A column of integers that says how many rows each row stands for. No column from a script or a file is named like
/// this. A scan gives it in all of its frames or in none.
pub(crate) const WEIGHT: &str = "\0weight";

/// The rows of each series that a scan must give.
#[derive(Clone, Default)]
pub(crate) enum Demand {
    #[default]
    All,
    /// One row, unless [`SeriesSet::is_known_to_have_rows`](super::SeriesSet::is_known_to_have_rows).
    Any,
    /// The rows at one end. They may be followed by any others, which are never looked at.
    Edge(Edge),
    /// Enough to reduce `_value`, in each window if there are any. One row may stand for consecutive rows of one
    /// window. For a selector it is the row that would be picked. Otherwise it has the time of the first and their sum,
    /// and in [`WEIGHT`] their number for a count, or that of their values for a mean.
    Aggregate { reducer: Reducer, windows: Option<Windows> },
    /// Enough for a range function of PromQL.
    Steps(StepDemand),
}

/// The PromQL functions that a scan's rows go to. The scan's range is [`OverTime::covered_times`].
///
/// Instead of its samples, a series may have the results of `over_time` as floats. A [`WEIGHT`] of 1 marks them as such.
#[derive(Clone)]
pub(crate) struct StepDemand {
    pub over_time: OverTime,
    /// An aggregation of those results. Unless any series merge when `over_time` drops key columns, one may then stand
    /// for others of its group: the aggregation gets the same from [`WEIGHT`] series with its value as from theirs.
    pub across: Option<AcrossSeries>,
}

/// The first or last rows of a series.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub rows: usize,
    pub from_end: bool,
    /// Whether rows without a value do not count.
    pub skips_nulls: bool,
}

impl Demand {
    /// Whether rows may come with a [`WEIGHT`].
    pub(crate) fn has_weights(&self) -> bool {
        matches!(self, Demand::Aggregate { reducer: Reducer::Count | Reducer::Mean, .. })
    }

    /// The rows at one end that satisfy it, if any do.
    pub(crate) fn edge(&self) -> Option<Edge> {
        match self {
            Demand::Any => Some(Edge { rows: 1, from_end: false, skips_nulls: false }),
            Demand::Edge(edge) => Some(*edge),
            Demand::All | Demand::Aggregate { .. } | Demand::Steps(_) => None,
        }
    }

    /// How `explain` shows it.
    pub(crate) fn describe(&self) -> Option<String> {
        match self {
            Demand::All => None,
            Demand::Steps(StepDemand { over_time, across }) => {
                let across = across.as_ref().map(|across| format!("{} of ", across.function.name()));
                Some(format!("{}{} at each step", across.unwrap_or_default(), over_time.function.name()))
            }
            Demand::Any => Some("only whether there are rows".into()),
            Demand::Edge(Edge { rows, from_end, skips_nulls }) => {
                let end = if *from_end { "last" } else { "first" };
                let noun = if *skips_nulls { "value" } else { "row" };
                Some(if *rows == 1 {
                    format!("only the {end} {noun}")
                } else {
                    format!("only the {end} {rows} {noun}s")
                })
            }
            Demand::Aggregate { reducer, .. } => Some(format!("{} from summaries", reducer.name())),
        }
    }
}
