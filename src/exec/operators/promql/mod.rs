//! PromQL's range functions and aggregations, and what its other kernels share with them.
//!
//! Invariant: a missing, a null and an empty label are the same here, as they are in PromQL.

mod accumulators;
mod across;
mod builder;
pub(crate) mod formulas;
mod merge;
mod over_time;
mod range_functions;
mod select;
mod series;
mod spill;
mod steps;
mod unmatched;
mod windows;

pub(crate) use builder::SeriesBuilder;
pub(crate) use merge::{by_series, describe_series, duplicate_series, merge_series, refuse_repeated_times};
pub(crate) use over_time::OverTimeOperator;
pub(crate) use series::{RELABELLED, SeriesView, groups, narrowed, normalized, normalized_chunks, series_of};
pub(crate) use spill::{BY_GROUP, apply_by_group};
pub(crate) use steps::{all_steps, overlaps, parameter_at, timeline};
pub(crate) use unmatched::{MatchWatch, explain_unmatched};
