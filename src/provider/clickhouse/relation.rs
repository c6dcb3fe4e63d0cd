//! Points as the parts of a `SELECT`. A step that is pushed down turns one such relation into another.
//!
//! Invariant: each expression can follow an operator without brackets of its own, and defines no alias. The aliases
//! that statements give begin with `_m_`, since in ClickHouse an alias hides any column of its name.

use hashbrown::HashSet;

use super::ids::SeriesId;
use super::sql::list;
use crate::frame::Type;
use crate::time::Interval;

/// The points of some series of one type.
#[derive(Clone)]
pub(super) struct Relation {
    /// What follows `FROM`.
    pub from: String,
    /// The same as each shard must name it to get only its own rows, if all the fields of a tag set lie on one shard.
    /// On a single server it equals `from`. Without it, nothing is joined.
    pub shard_from: Option<String>,
    /// Whether a statement may have a `SETTINGS` clause. A user may be forbidden that, and it would reach into a view.
    pub takes_settings: bool,
    /// What follows `WHERE`, such that `AND` can follow it.
    pub filter: String,
    /// The parts of a row's [`SeriesId`], each a `UInt64`.
    pub field: String,
    pub tags_high: String,
    pub tags_low: String,
    /// Nanoseconds, as an `Int64`.
    pub time: String,
    /// A `Float64`, `Int64`, `UInt64` or `String`, and never `Nullable`. A boolean is an integer that is 0 or 1.
    pub value: String,
    /// If a row's value may be null, as a staleness marker's is, the condition for that. It is 0 or 1. The `value` of
    /// such a row is 0.
    pub is_null: Option<String>,
    /// What orders the rows of a series that have the same time. It is empty only if there are no such rows.
    pub tie_breakers: Vec<String>,
    pub ty: Type,
    /// It holds the times of all rows.
    pub range: Interval,
    /// The series that it is for. It may also have rows of any other pair of their fields and tag sets, and of series
    /// that have appeared since they were listed.
    pub series: Vec<SeriesId>,
}

/// The group of a row whose series is in none.
pub(super) const NO_GROUP: u32 = u32::MAX;

impl Relation {
    /// The `FROM` and `WHERE` clauses.
    pub(super) fn clauses(&self) -> String {
        format!("FROM {} WHERE {}", self.from, self.filter)
    }

    /// An expression for the number that `group_of` gives a row's series, or [`NO_GROUP`] if it is not one of `series`.
    /// It takes about 27 bytes for each series. There is none in the unlikely case that it would confuse two of them.
    pub(super) fn group_number(&self, group_of: impl Fn(&SeriesId) -> u32) -> Option<String> {
        let mut seen = HashSet::new();
        let are_distinct = self.series.iter().all(|id| seen.insert(id.short()));
        are_distinct.then(|| self.number_by_short_id(&self.short_id(), group_of))
    }

    /// An expression for a row's [`SeriesId::short`].
    pub(super) fn short_id(&self) -> String {
        format!("bitXor({}, {})", self.field, self.tags_high)
    }

    /// As [`Relation::group_number`], from an expression for short ids, which must differ.
    pub(super) fn number_by_short_id(&self, short_id: &str, number_of: impl Fn(&SeriesId) -> u32) -> String {
        // The last pair makes both arrays as wide as their other arguments.
        let keys = list(self.series.iter().map(SeriesId::short).chain([u64::MAX]));
        let numbers = list(self.series.iter().map(number_of).chain([NO_GROUP]));
        format!("transform({short_id}, [{keys}], [{numbers}], {NO_GROUP})")
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::super::bucket::points_relation;
    use super::super::ids::FieldId;
    use super::*;

    /// Two series of Millrace's own tables.
    pub(in super::super) fn relation(ty: Type, append: bool) -> Relation {
        let id = |tags| SeriesId { field: FieldId(8), tags_high: tags, tags_low: tags };
        let tables = ["points".into(), "points_local".into()];
        let relation = points_relation(&tables, "1".into(), Interval { start: 5, stop: 50 }, ty, append);
        Relation { series: vec![id(1), id(2)], ..relation }
    }

    #[test]
    fn series_are_mapped_to_groups() {
        let number = relation(Type::Float, false).group_number(|id| id.tags_high as u32 - 1);
        insta::assert_snapshot!(number.unwrap(), @"transform(bitXor(field, tags_high), [9, 10, 18446744073709551615], [0, 1, 4294967295], 4294967295)");
    }
}
