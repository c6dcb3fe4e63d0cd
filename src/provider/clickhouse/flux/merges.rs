//! Finds the tables that a later step makes one, so that ClickHouse can reduce their rows together.
//!
//! Invariant: Millrace compares the keys, and ClickHouse only gets numbers.

use hashbrown::{HashMap, HashSet};

use super::super::ids::SeriesId;
use super::super::relation::Relation;
use super::super::sql::list;
use super::class::TableClass;
use crate::frame::{Column, FIELD, Frame, KeyEquality, MEASUREMENT, Ranks, Role, START, STOP};
use crate::provider::Merge;

/// How many series one statement maps to groups, which keeps it below ClickHouse's default of 256 kB.
pub(super) const MAPPED_SERIES: usize = 1 << 12;
/// The same where statements may be longer, and each would go through the rows of all series.
pub(super) const MOST_MAPPED_SERIES: usize = 1 << 15;

/// The group of each table, and its place in it.
pub(super) struct Merges {
    /// By the table's id.
    places: HashMap<SeriesId, Place>,
    /// Whether groups do not depend on tags, so that a series that is newer than the listing would be in the right one.
    ignores_tags: bool,
    /// Whether it is enough to give the best rows of each group: their order is known, and leaving out a table cannot
    /// change the columns of the merged one.
    pub can_select: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    group: u32,
    rank: u32,
}

/// The groups of the series of one relation.
pub(super) struct GroupMap {
    /// An expression for the position of a row's group in `representatives`, unless there is just one.
    pub number: Option<String>,
    /// A series of each group.
    pub representatives: Vec<SeriesId>,
}

/// Numbers the tables of all classes, end to end, by the columns that `counts` accepts.
fn group_ids(classes: &[TableClass], counts: impl Fn(&Column) -> bool) -> Ranks {
    let keyed = |class: &TableClass| {
        let columns = class.frame.columns().iter().filter(|column| column.role != Role::Row && counts(column));
        class.frame.with_columns(columns.map(|column| Column { role: Role::Key, ..column.clone() }))
    };
    Ranks::of_keys(&classes.iter().map(keyed).collect::<Vec<_>>(), KeyEquality::Strict)
}

/// Whether tables may meet whose classes differ in `property`.
pub(super) fn mixes<T: PartialEq>(classes: &[TableClass], merge: &Merge, property: &[T]) -> bool {
    let groups = group_ids(classes, |column| column.is_key() && merge.key.contains(&column.name));
    let owners = classes.iter().zip(property).flat_map(|(class, own)| std::iter::repeat_n(own, class.frame.tables()));
    let mut seen = vec![None; groups.count];
    groups.ids.iter().zip(owners).any(|(&group, own)| *seen[group as usize].get_or_insert(own) != own)
}

impl Merges {
    /// There are none if no two of several tables meet.
    pub(super) fn new(classes: &[TableClass], merge: &Merge) -> Option<Merges> {
        let counts = |column: &Column| merge.key.contains(&column.name) && (merge.regroups || column.is_key());
        let groups =
            Some(group_ids(classes, counts)).filter(|groups| groups.ids.len() == 1 || !groups.all_distinct())?;
        let frames: Vec<Frame> = classes.iter().map(|class| class.frame.clone()).collect();
        let ranks = merge.order.unwrap_or_default().rank(&frames).ids;
        let ids = classes.iter().flat_map(|class| class.inputs[0].ids.iter().copied());
        let places = groups.ids.iter().zip(ranks).map(|(&group, rank)| Place { group, rank });
        let mut columns = frames.iter().flat_map(Frame::columns).filter(|it| it.role != Role::Row && counts(it));
        Some(Merges {
            places: ids.zip(places).collect(),
            ignores_tags: columns.all(|column| [FIELD, MEASUREMENT, START, STOP].contains(&&*column.name)),
            can_select: merge.order.is_some() && frames.iter().all(|frame| frame.same_schema(&frames[0])),
        })
    }

    /// The group of each field of some series, if they are all the pairs of their fields and tag sets, and a field's
    /// series are all in one group.
    fn by_field(&self, series: &[SeriesId]) -> Option<Vec<(u64, u32)>> {
        let pairs: HashSet<(u64, u32)> = series.iter().map(|id| (id.field.0, self.places[id].group)).collect();
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_unstable();
        let tag_sets = series.iter().map(SeriesId::tags).collect::<HashSet<_>>().len();
        let are_distinct = pairs.windows(2).all(|pair| pair[0].0 != pair[1].0);
        (self.ignores_tags && are_distinct && pairs.len() * tag_sets == series.len()).then_some(pairs)
    }

    /// Whether [`Merges::groups`] of any relation for these series is short, however many they are.
    pub(super) fn is_one_field_of_one_group(&self, series: &[SeriesId]) -> bool {
        self.by_field(series).is_some_and(|fields| fields.len() == 1)
    }

    /// How a statement finds the group of each row of a relation.
    pub(super) fn groups(&self, relation: &Relation) -> Option<GroupMap> {
        let (mut numbers, mut representatives) = (HashMap::new(), Vec::new());
        for id in &relation.series {
            numbers.entry(self.places[id].group).or_insert_with(|| {
                representatives.push(*id);
                representatives.len() as u32 - 1
            });
        }
        let number = match self.by_field(&relation.series) {
            Some(_) if representatives.len() == 1 => None,
            Some(fields) => {
                // The last pair makes the array as wide as the field.
                let keys = list(fields.iter().map(|(field, _)| *field).chain([u64::MAX]));
                let groups = list(fields.iter().map(|(_, group)| numbers[group]).chain([u32::MAX]));
                Some(format!("transform({}, [{keys}], [{groups}], {})", relation.field, u32::MAX))
            }
            None => Some(relation.group_number(|id| numbers[&self.places[id].group])?),
        };
        Some(GroupMap { number, representatives })
    }

    /// An expression that orders the series of a relation by group and then by rank, given one for their short id, and
    /// the number of groups. Divided by [`MOST_MAPPED_SERIES`], it numbers the groups.
    pub(super) fn places(&self, relation: &Relation, short_id: &str) -> (String, usize) {
        let mut sorted: Vec<(Place, SeriesId)> = relation.series.iter().map(|id| (self.places[id], *id)).collect();
        sorted.sort_unstable();
        let mut numbers = HashMap::new();
        let groups: Vec<_> = sorted.chunk_by(|a, b| a.0.group == b.0.group).collect();
        for (group, members) in groups.iter().enumerate() {
            numbers.extend(
                members.iter().enumerate().map(|(rank, (_, id))| (*id, (group * MOST_MAPPED_SERIES + rank) as u32)),
            );
        }
        (relation.number_by_short_id(short_id, |id| numbers[id]), groups.len())
    }
}
