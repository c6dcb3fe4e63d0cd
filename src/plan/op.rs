//! The closed set of operators that rules understand, and the one open kind for all others.

use std::ops::Range;
use std::sync::Arc;

use super::provider::{Demand, Provider, Remote};
use super::{AcrossSeries, OverTime, Transform};
use crate::context::Context;
use crate::diagnostic::{Result, Span};
use crate::expr::Expr;
use crate::frame::{Array, Chunks, Frame, KeyEquality, Name, Names};
use crate::time::{Interval, Windows};

#[derive(Clone)]
pub(crate) enum Op {
    Scan(Scan),
    /// A read from a bucket has no table for a series without rows in the range; other streams keep it.
    Range {
        range: Interval,
        keep_empty: bool,
    },
    Filter(Filter),
    Project(Projection),
    Map(Arc<Expr>),
    Group(Group),
    Sort(Sort),
    /// The first rows of a sort.
    TopK {
        sort: Sort,
        count: usize,
        /// The key of a `group` that follows, before another of the same.
        merged_by: Option<Names>,
    },
    Limit(Limit),
    Window(Window),
    Unwindow(Unwindow),
    Aggregate(Aggregate),
    /// A range function or instant selector of PromQL.
    OverTime(OverTime),
    /// An aggregation of PromQL.
    AcrossSeries(AcrossSeries),
    Union,
    MergeJoin(Join),
    EquiJoin(EquiJoin),
    Pivot(Pivot),
    Yield(Name),
    Write(super::BucketWrite),
    /// A sub-plan that a provider runs.
    Remote(Remote),
    Custom(Arc<Transform>),
}

#[derive(Clone)]
pub(crate) struct Scan {
    pub bucket: Name,
    pub provider: Arc<dyn Provider>,
    /// A `range` that was pushed down, which also adds `_start` and `_stop`.
    pub range: Option<Interval>,
    /// A predicate on key columns, which cannot fail.
    pub predicate: Option<Arc<Expr>>,
    /// A predicate on key columns that may fail. It only lets the provider skip series: a filter above tests it again.
    pub hint: Option<Arc<Expr>>,
    /// The columns that anything reads.
    pub columns: Names,
    /// Whether its values end up as floats, whatever they are.
    pub widens_numbers: bool,
    /// The rows that anything reads.
    pub demand: Demand,
}

impl Scan {
    /// A scan of everything in a bucket.
    pub(crate) fn new(bucket: Name, provider: Arc<dyn Provider>) -> Scan {
        Scan {
            bucket,
            provider,
            range: None,
            predicate: None,
            hint: None,
            columns: Names::ALL,
            widens_numbers: false,
            demand: Demand::All,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Filter {
    pub predicate: Arc<Expr>,
    pub keep_empty: bool,
    /// Where the script wrote terms with operators alone. An `if` or a call may leave no trace in the predicate.
    pub plain_terms: Arc<[Span]>,
    /// Whether it wrote all of them so.
    pub is_plain: bool,
    /// Whether comparing `_value` with a constant of another type is false, rather than an error.
    pub skips_other_types: bool,
}

/// A change to columns that touches no row.
#[derive(Clone)]
pub(crate) enum Projection {
    Keep(Names),
    Rename(Vec<(Name, Name)>),
    Duplicate { column: Name, to: Name },
    Set { column: Name, value: Name },
}

#[derive(Clone)]
pub(crate) struct Group {
    /// The columns of the new key.
    pub key: Names,
    /// The other columns that anything reads.
    pub carried: Names,
    /// The columns that the script named, in its order.
    pub listed: Arc<[Name]>,
    /// Whether a table that lacks one of the listed tags gets it, as the empty string.
    pub adds_missing: bool,
}

#[derive(Clone)]
pub(crate) struct Sort {
    pub columns: Vec<Name>,
    pub descending: bool,
    /// The input is proven to be in this order already.
    pub satisfied: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub count: usize,
    pub offset: usize,
    pub from_end: bool,
}

#[derive(Clone)]
pub(crate) struct Window {
    pub windows: Windows,
    pub bounds: Interval,
    pub create_empty: bool,
    /// Whether rows outside the bounds are left out, and windows that are clipped to the same bounds each give a row.
    /// Otherwise a window has all of its rows, however it is clipped, and those with the same bounds are one.
    pub clips_rows: bool,
    pub time_column: Name,
    pub start_column: Name,
    pub stop_column: Name,
}

/// Stamps each window's rows with a time and joins a series' windows into one table again.
#[derive(Clone)]
pub(crate) struct Unwindow {
    pub bounds: Interval,
    pub time_source: Name,
    pub time_target: Name,
    /// Whether a window without rows gets one row of nulls.
    pub fill_empty: bool,
    /// Whether it ends an `aggregateWindow`, in which a count, sum or mean [clips rows](Window::clips_rows).
    pub may_clip_rows: bool,
}

/// Reduces each table to a row, together with the steps around it that were fused into it.
#[derive(Clone)]
pub(crate) struct Aggregate {
    pub reducer: Reducer,
    pub column: Name,
    pub group: Option<Group>,
    pub window: Option<Window>,
    pub unwindow: Option<Unwindow>,
}

impl Aggregate {
    pub(crate) fn new(reducer: Reducer, column: Name) -> Aggregate {
        Aggregate { reducer, column, group: None, window: None, unwindow: None }
    }

    /// Whether it can be put together from aggregates of parts of its tables.
    pub(crate) fn is_mergeable(&self) -> bool {
        let tiles = |window: &Window| window.windows.are_tiles() && window.time_column != self.column;
        !matches!(self.reducer, Reducer::Custom(_))
            && self.window.as_ref().is_none_or(|it| tiles(it) && self.unwindow.is_some())
    }
}

#[derive(Clone)]
pub(crate) enum Reducer {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    First,
    Last,
    Custom(Arc<CustomReducer>),
}

/// Reduces stretches of a frame's rows, given the aggregated column with one value per row. Stretches may overlap.
pub(crate) type Reduce = dyn Fn(&Frame, &Array, &[Range<usize>]) -> Result<Reduced> + Send + Sync;

pub(crate) struct CustomReducer {
    pub name: &'static str,
    /// Whether it gives [`Reduced::Rows`].
    pub selects: bool,
    /// The columns it reads besides the aggregated one.
    pub reads: Vec<Name>,
    pub run: Box<Reduce>,
    /// What it does with a table that is too long for memory. Without it, such a table is refused.
    pub long_table: Option<LongTableReducer>,
}

/// Reduces the named column of one table, which comes in pieces that each have at least one row.
pub(crate) type ReducePieces = dyn Fn(Chunks, &Name, &Context) -> Result<ReducedTable> + Send + Sync;

/// How a [`CustomReducer`] takes a table in pieces. It must give what it would for the whole table.
pub(crate) struct LongTableReducer {
    /// The method in a few words, for `explain`.
    pub how: &'static str,
    pub run: Box<ReducePieces>,
}

/// What a [`LongTableReducer`] makes of its table.
pub(crate) enum ReducedTable {
    /// An array of one value.
    Value(Array),
    /// The table with just the selected row, if there is one.
    Row(Option<Frame>),
}

pub(crate) enum Reduced {
    /// One value for each stretch.
    Values(Array),
    /// One row for each stretch, or [`crate::frame::NO_ROW`].
    Rows(Vec<u32>),
}

impl Reducer {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Reducer::Count => "count",
            Reducer::Sum => "sum",
            Reducer::Mean => "mean",
            Reducer::Min => "min",
            Reducer::Max => "max",
            Reducer::First => "first",
            Reducer::Last => "last",
            Reducer::Custom(custom) => custom.name,
        }
    }

    pub(crate) fn adds_up(&self) -> bool {
        matches!(self, Reducer::Count | Reducer::Sum | Reducer::Mean)
    }

    /// Whether it picks a whole row, rather than computing a value.
    pub(crate) fn selects(&self) -> bool {
        match self {
            Reducer::Count | Reducer::Sum | Reducer::Mean => false,
            Reducer::Min | Reducer::Max | Reducer::First | Reducer::Last => true,
            Reducer::Custom(custom) => custom.selects,
        }
    }
}

/// Joins the rows of equally keyed tables. Both inputs must ascend by their `on` columns.
#[derive(Clone)]
pub(crate) struct Join {
    /// The columns to match, on the left and on the right.
    pub on: [Vec<Name>; 2],
    /// If present, `on` is `_time`, and a left row meets the closest right row instead of all equal ones.
    pub asof: Option<super::AsOf>,
    /// Whether the left, and the right, keep rows that have no partner.
    pub outer: [bool; 2],
    /// A record made from the left row (0) and the right row (1).
    pub combine: Arc<Expr>,
    pub key_equality: KeyEquality,
}

impl Join {
    /// Whether the output has one side's `on` columns, and ascends by them.
    pub(crate) fn keeps_order_of(&self, side: usize) -> bool {
        let passed = self.combine.passes(side);
        !self.outer[1 - side] && self.on[side].iter().all(|name| passed.contains(name))
    }
}

/// Joins the rows that agree in some columns, whatever tables they are in.
#[derive(Clone)]
pub(crate) struct EquiJoin {
    /// The names of the left and the right stream. They become suffixes of the columns that both have.
    pub streams: [Name; 2],
    /// Sorted, since rows come out in the order of these columns.
    pub on: Vec<Name>,
}

/// Makes a row for each value of `row_key` and a column for each value of `column_key`.
#[derive(Clone)]
pub(crate) struct Pivot {
    pub row_key: Vec<Name>,
    pub column_key: Vec<Name>,
    /// The column that fills the new ones.
    pub value: Name,
}

impl Pivot {
    /// The key columns that stay in the key.
    pub(crate) fn kept(&self) -> Names {
        Names::except(self.column_key.iter().chain([&self.value]))
    }

    /// The columns that every table must have.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &Name> {
        self.row_key.iter().chain(&self.column_key).chain([&self.value])
    }
}
