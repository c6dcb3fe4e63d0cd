//! Which of PromQL's functions ClickHouse computes, and the whole statement for each.

use super::super::relation::{NO_GROUP, Relation};
use super::super::sql::list;
use super::changes::Change;
use super::folds::{Cells, Fold, FoldedRows};
use super::grid::{SERIES, WindowGrid};
use crate::plan::{GroupFunction, RangeFunction, seconds};
use crate::provider::StepDemand;
use crate::time::MILLISECOND;

/// The longest array of cells that a series may need.
const MOST_CELLS: i64 = 250_000;
/// The most pairs of a step and a window that holds it. A counter's restarts may cost that much for each series.
const MOST_OVERLAPS: i64 = 1_000_000;

/// What is computed of each window.
#[derive(Clone, Copy)]
enum WindowFunction {
    OfValues(Fold),
    /// Of the samples' times, in seconds.
    OfTimes(Fold),
    Change(Change),
}

/// What is computed of each group at each step.
#[derive(Clone, Copy)]
struct GroupFold {
    fold: Fold,
    /// Whether the result stands for as many series as gave it. Otherwise it stands for one.
    is_weighted: bool,
}

/// A [`StepDemand`] that ClickHouse can meet.
pub(super) struct StepSelect {
    grid: WindowGrid,
    function: WindowFunction,
    sees_staleness: bool,
    across: Option<GroupFold>,
}

impl StepSelect {
    /// There is none if ClickHouse could not give the kernels' results, or only with too much memory.
    pub(super) fn of(demand: &StepDemand) -> Option<StepSelect> {
        use RangeFunction::*;
        use WindowFunction::{OfTimes, OfValues};
        let (spec, grid) = (&demand.over_time, WindowGrid::of(&demand.over_time)?);
        let change = |is_counter, per| WindowFunction::Change(Change { is_counter, per });
        let function = match spec.function {
            Latest | Last => OfValues(Fold::Last),
            First => OfValues(Fold::First),
            TimeOfLatest | TimeOfLast => OfTimes(Fold::Last),
            TimeOfFirst => OfTimes(Fold::First),
            Count => OfValues(Fold::Count),
            Present => OfValues(Fold::Present),
            Sum => OfValues(Fold::Sum),
            Avg => OfValues(Fold::Avg),
            Min => OfValues(Fold::Min),
            Max => OfValues(Fold::Max),
            Rate => change(true, seconds(spec.range)),
            Increase => change(true, 1.0),
            Delta => change(false, 1.0),
            _ => return None,
        };
        let across = match &demand.across {
            Some(across) => Some(GroupFold::of(&across.function)?),
            None => None,
        };
        let select = StepSelect { grid, function, sees_staleness: spec.function.sees_staleness(), across };
        let is_bounded = if select.gathers_samples() {
            grid.count.saturating_mul(grid.windows_per_sample()) <= MOST_OVERLAPS
        } else {
            select.states(f64::INFINITY, u64::MAX) <= MOST_CELLS as f64
        };
        (is_bounded || !grid.overlaps()).then_some(select)
    }

    /// About how many of a series' `samples` ClickHouse holds at once.
    pub(super) fn gathered(&self, samples: f64) -> f64 {
        if self.gathers_samples() { samples * (self.grid.range as f64 / self.grid.step as f64).min(1.0) } else { 0.0 }
    }

    /// Whether the shards hold the samples in windows, and not just their partial aggregates.
    pub(super) fn gathers_samples(&self) -> bool {
        matches!(self.function, WindowFunction::Change(_))
    }

    /// About how many windows or cells ClickHouse holds for a series with so many `samples` in `span` nanoseconds.
    pub(super) fn states(&self, samples: f64, span: u64) -> f64 {
        let grid = self.grid;
        let steps = (span / grid.step as u64).min(grid.count as u64) as f64;
        if grid.overlaps() && !self.gathers_samples() {
            let Cells { per_step, per_window } = Cells::of(grid);
            return steps * per_step as f64 + per_window as f64;
        }
        let per_sample = grid.windows_per_sample() as f64;
        (steps + per_sample).min(samples * per_sample).min(grid.count as f64)
    }

    /// What follows `FROM` to give [`SERIES`], `_m_step`, which numbers the steps from 0, and `_m_result`. Subqueries are
    /// nested no deeper than they must be, since ClickHouse 18 analyses each once more for every level around it.
    fn windows(&self, relation: &Relation) -> String {
        let mut relation = self.grid.restrict(relation.clone());
        if let Some(is_null) = relation.is_null.take_if(|_| !self.sees_staleness) {
            relation.filter += &format!(" AND NOT {is_null}");
        }
        let (fold, value) = match self.function {
            WindowFunction::Change(change) => return change.in_windows(&relation, self.grid),
            WindowFunction::OfValues(fold) => (fold, format!("toFloat64({})", relation.value)),
            WindowFunction::OfTimes(fold) => (fold, format!("(intDiv({}, {MILLISECOND}) / 1e3)", relation.time)),
        };
        let rank = format!("({})", list([&relation.time].into_iter().chain(&relation.tie_breakers)));
        let rows = FoldedRows { fold, value, rank, is_stale: relation.is_null.clone() };
        format!("({})", rows.in_windows(&relation, self.grid))
    }

    fn step_time(&self) -> String {
        format!("toInt64({}) + _m_step * toInt64({}) AS _m_time", self.grid.start, self.grid.step)
    }

    /// The statement for each series' values, with the columns of a [`super::super::fetch::RowSelect`].
    pub(super) fn for_each_series(&self, relation: &Relation) -> String {
        format!(
            "SELECT {SERIES}, {}, toUInt8(0) AS _m_null, toUInt8(1) AS _m_weight, _m_result FROM {} \
             ORDER BY {SERIES}, _m_time",
            self.step_time(),
            self.windows(relation)
        )
    }

    /// The same for the partial aggregates of groups, if those are demanded. `group` gives a number below `groups`, or
    /// [`NO_GROUP`], from [`SERIES`]. The parts of a group's id are `statement`, its number, and 0.
    pub(super) fn for_each_group(
        &self,
        relation: &Relation,
        statement: usize,
        group: &str,
        groups: usize,
    ) -> Option<String> {
        let GroupFold { fold, is_weighted } = self.across?;
        let narrowest = |number: usize| if number <= usize::from(u8::MAX) { "toUInt8" } else { "toUInt64" };
        let value = FoldedRows { fold, value: "_m_result".into(), rank: String::new(), is_stale: None }.aggregate();
        Some(format!(
            "SELECT {}({statement}) AS _m_statement, {}({group} AS _m_group) AS _m_number, toUInt8(0) AS _m_zero, {}, \
             toUInt8(0) AS _m_null, {} AS _m_weight, {value} AS _m_value FROM {} \
             GROUP BY _m_group, _m_step HAVING _m_group != {NO_GROUP} ORDER BY _m_number, _m_time",
            narrowest(statement),
            narrowest(groups),
            self.step_time(),
            // ClickHouse 18 fails if nothing uses the aggregates that a `WITH` defines.
            if is_weighted { "count(_m_result)" } else { "toUInt8(1)" },
            self.windows(relation)
        ))
    }
}

impl GroupFold {
    fn of(function: &GroupFunction) -> Option<GroupFold> {
        let (fold, is_weighted) = match function {
            GroupFunction::Sum => (Fold::Sum, false),
            GroupFunction::Avg => (Fold::Avg, true),
            GroupFunction::Count | GroupFunction::Group => (Fold::Present, true),
            GroupFunction::Min => (Fold::Min, false),
            GroupFunction::Max => (Fold::Max, false),
            _ => return None,
        };
        Some(GroupFold { fold, is_weighted })
    }
}

#[cfg(test)]
mod tests {
    use super::super::super::relation::tests::relation;
    use super::*;
    use crate::frame::{Names, Type};
    use crate::plan::{AcrossSeries, OverTime, StepTimes};

    fn select(function: RangeFunction, range: i64, end: i64, across: Option<GroupFunction>) -> Option<StepSelect> {
        let steps = StepTimes { start: 100, end, step: 10 };
        StepSelect::of(&StepDemand {
            over_time: OverTime { function, steps, range, parameters: Vec::new(), keeps_weights: false },
            across: across.map(|function| AcrossSeries { function, labels: Names::NONE }),
        })
    }

    #[test]
    fn each_shape_has_its_statement() {
        let cases = [
            (RangeFunction::Avg, 4, 200, Type::Int, false),
            (RangeFunction::Latest, 30, 100, Type::Float, true),
            (RangeFunction::Max, 15, 205, Type::Float, false),
            (RangeFunction::Delta, 10, 200, Type::UInt, true),
            (RangeFunction::Increase, 50, 200, Type::Float, false),
        ];
        let mut statements = Vec::from(cases.map(|(function, range, end, ty, append)| {
            select(function, range, end, None).unwrap().for_each_series(&relation(ty, append))
        }));
        let grouped = select(RangeFunction::Count, 10, 200, Some(GroupFunction::Avg)).unwrap();
        statements.extend(grouped.for_each_group(&relation(Type::Float, false), 3, "GROUP_OF_SERIES", 256));
        insta::assert_snapshot!(statements.join("\n\n"));
    }

    #[test]
    fn what_is_inexact_or_unbounded_is_left_to_the_kernels() {
        assert!(select(RangeFunction::Stddev, 10, 200, None).is_none());
        assert!(select(RangeFunction::Sum, 10, 200, Some(GroupFunction::Stddev)).is_none());
        assert!(select(RangeFunction::Sum, 10, i64::MAX, None).is_none());
        assert!(select(RangeFunction::Sum, 10 * MOST_CELLS, 200, None).is_none());
        assert!(select(RangeFunction::Rate, 20_000, 20_000, None).is_none());
        assert!(select(RangeFunction::Rate, 10, 100_000_000, None).is_some());
    }
}
