//! What the steps after a scan do with its rows, which lets a provider that keeps summaries read fewer of them.
//!
//! Invariant: the steps stay in the plan, so a provider that gives every row all the same is right too.

use crate::frame::{Name, Names, TableOrder, VALUE};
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
    /// window. For a selector it is the row that would be picked. Otherwise it has a time in that window and their sum,
    /// and in [`WEIGHT`] their number for a count, or that of their values for a mean.
    ///
    /// Of tables that merge, a sum may be given in any one, and a row that cannot be picked may be left out.
    Aggregate { reducer: Reducer, windows: Option<Windows>, usage: AggregateUse },
    /// The first `count` rows in a stable sort by `_value`, of each table or of those that merge. Any others may follow.
    Top { count: usize, descending: bool, merge: Option<Merge> },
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

/// More about the aggregate that rows go to.
#[derive(Clone)]
pub(crate) struct AggregateUse {
    /// The column that is reduced. For a scan it is `_value`.
    pub column: Name,
    /// Whether the time of a picked row shows. Otherwise any time in its window will do.
    pub shows_times: bool,
    pub merge: Option<Merge>,
}

impl Default for AggregateUse {
    fn default() -> AggregateUse {
        AggregateUse { column: VALUE.into(), shows_times: true, merge: None }
    }
}

/// Tables become one before their rows are reduced. Only a provider that
/// [reduces across series](super::Provider::reduces_across_series) is told.
#[derive(Clone)]
pub(crate) struct Merge {
    /// The columns on which they agree.
    pub key: Names,
    /// Whether columns outside the group key count too, as in a `group`.
    pub regroups: bool,
    /// The order in which their rows follow each other, if it is known.
    pub order: Option<TableOrder>,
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
            Demand::All | Demand::Top { .. } | Demand::Aggregate { .. } | Demand::Steps(_) => None,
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
            Demand::Top { count, descending, .. } => {
                Some(format!("only the {count} {} values", if *descending { "highest" } else { "lowest" }))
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
