//! The windows of a range function, in numbers that SQL can divide.
//!
//! Invariant: a sample's *offset* is its distance from the first nanosecond of the first window. Window `j` holds the
//! offsets from `j * step` up to, but without, `j * step + range`. No offset or edge comes near overflowing.

use super::super::relation::Relation;
use crate::plan::OverTime;

/// The columns that tell a series from all others in every subquery.
pub(super) const SERIES: &str = "_m_field, _m_high, _m_low";

/// The windows of an [`OverTime`]. Lengths are in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct WindowGrid {
    /// The time of the first step.
    pub start: i64,
    pub range: i64,
    pub step: i64,
    /// How many windows there are.
    pub count: i64,
}

impl WindowGrid {
    /// There is none for windows that span more than about 70 years.
    pub(super) fn of(spec: &OverTime) -> Option<WindowGrid> {
        let count = i64::try_from(spec.steps.count()).ok()?;
        let step = if count == 1 { spec.range } else { spec.steps.step };
        let extent = count.checked_mul(step)?.checked_add(spec.range)?;
        let fits = extent < i64::MAX / 4 && spec.steps.start.checked_sub(spec.range).is_some();
        fits.then_some(WindowGrid { start: spec.steps.start, range: spec.range, step, count })
    }

    /// Whether a sample can be in several windows.
    pub(super) fn overlaps(self) -> bool {
        self.range > self.step
    }

    /// The most windows that one sample is in.
    pub(super) fn windows_per_sample(self) -> i64 {
        ((self.range - 1) / self.step + 1).min(self.count)
    }

    /// A row's offset, as an `Int64`.
    pub(super) fn offset(self, relation: &Relation) -> String {
        format!("({} - toInt64({}))", relation.time, self.start - self.range + 1)
    }

    /// How many whole steps a row's offset has, as an `Int64`. Unless windows overlap, it is the row's window.
    pub(super) fn whole_steps(self, relation: &Relation) -> String {
        format!("toInt64(intDiv(toUInt64({}), {}))", self.offset(relation), self.step)
    }

    /// What is left of a row's offset after its whole steps.
    pub(super) fn remainder(self, relation: &Relation) -> String {
        format!("({} - {} * toInt64({}))", self.offset(relation), self.whole_steps(relation), self.step)
    }

    /// The rows of `relation` that are in a window. None may lie before the first.
    pub(super) fn restrict(self, mut relation: Relation) -> Relation {
        let last_step = self.start + (self.count - 1) * self.step;
        let mut tests = format!(" AND {} <= {last_step}", relation.time);
        if self.range < self.step {
            tests += &format!(" AND {} < {}", self.remainder(&relation), self.range);
        }
        relation.filter += &tests;
        relation
    }
}

/// Selects [`SERIES`] and `columns` from `relation`. `grouping` follows `GROUP BY` and the series.
///
/// Where no series lies on two shards, each shard finishes its own. Groups that are whole series are aggregated in two
/// levels, which passes them on in 256 blocks instead of one, so the arrays that `columns` make take little memory.
pub(super) fn select_by_series(relation: &Relation, columns: &str, grouping: &str) -> String {
    let Relation { field, tags_high, tags_low, .. } = relation;
    let mut select = format!(
        "SELECT {field} AS _m_field, {tags_high} AS _m_high, {tags_low} AS _m_low, {columns} {} \
         GROUP BY {SERIES}{grouping}",
        relation.clauses()
    );
    if relation.takes_settings {
        select += &format!(" SETTINGS distributed_group_by_no_merge = {}", u8::from(relation.shard_from.is_some()));
        select += if grouping.is_empty() { ", group_by_two_level_threshold = 16" } else { "" };
    }
    select
}
