//! The points of the series that one scan of an existing table has listed.
//!
//! A table has no index of ids, so each statement reads the range again, and series are asked for in as few as can be.
//! A *selector* helps with that. It is a hash of the columns that the predicate reads, and so stands for many series.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;

use super::mapping::SeriesMapping;
use super::server::Connection;
use crate::context::Context;
use crate::provider::clickhouse::client::{Client, Statement};
use crate::provider::clickhouse::ids::{FieldId, SeriesId};
use crate::provider::clickhouse::relation::Relation;
use crate::provider::clickhouse::source::ListedPoints;
use crate::provider::clickhouse::sql::{LISTED_IDS, list};
use crate::time::Interval;

/// The sets of keys that a listing gave. Each has an id, from which those of its series follow.
#[derive(Default)]
pub(super) struct ListedRows {
    /// The selector of each that has a wanted series, and for each such selector the number of sets that have it.
    selectors: HashMap<SeriesId, u64>,
    sizes: HashMap<u64, usize>,
    /// How many there were, wanted or not.
    total: usize,
    /// The position of each field's source of values.
    sources: HashMap<FieldId, usize>,
}

/// Turns the id of a set of keys into that of its series from `source`, and back.
fn flipped(id: SeriesId, source: usize) -> SeriesId {
    SeriesId { field: FieldId(id.field.0 ^ source as u64), ..id }
}

impl ListedRows {
    /// Notes a set of keys.
    pub(super) fn count(&mut self, id: SeriesId, selector: u64, is_wanted: bool) {
        self.total += 1;
        if is_wanted {
            self.selectors.insert(id, selector);
            *self.sizes.entry(selector).or_default() += 1;
        }
    }

    /// The id of the series that a source of values gives a set of keys.
    pub(super) fn series_of(&mut self, id: SeriesId, source: usize) -> SeriesId {
        let series = flipped(id, source);
        self.sources.insert(series.field, source);
        series
    }

    /// The sources of values that have a series, in order.
    pub(super) fn sources(&self) -> Vec<usize> {
        self.sources.values().copied().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether any set of keys has no wanted series.
    pub(super) fn has_rejected(&self) -> bool {
        self.selectors.len() < self.total
    }

    /// `series` by their selectors, if they are all the series of `source` that have those.
    fn by_selector(&self, series: &[SeriesId], source: usize) -> Option<Vec<(u64, Vec<SeriesId>)>> {
        let mut members: BTreeMap<u64, Vec<SeriesId>> = BTreeMap::new();
        for &id in series {
            members.entry(*self.selectors.get(&flipped(id, source))?).or_default().push(id);
        }
        let are_whole = members.iter().all(|(selector, own)| self.sizes.get(selector) == Some(&own.len()));
        are_whole.then(|| members.into_iter().collect())
    }
}

/// What it takes to read the listed series.
pub(super) struct TablePoints {
    pub mapping: Arc<SeriesMapping>,
    pub connection: Arc<Connection>,
    /// Tests of raw columns, which all the wanted series pass, and which are no looser than those of the listing.
    pub tests: Vec<String>,
    /// The expression for a row's selector.
    pub selector: String,
    pub rows: ListedRows,
    /// As [`SeriesMapping::row_order`], for the sources that have listed series.
    pub row_order: Option<String>,
}

impl TablePoints {
    /// Conditions that between them select `series`, which share a source, each with the series that it is for.
    fn conditions(&self, series: Vec<SeriesId>, source: usize) -> Vec<(Option<String>, Vec<SeriesId>)> {
        if series.len() == self.rows.total {
            return vec![(None, series)];
        }
        if let Some(members) = self.rows.by_selector(&series, source) {
            let condition = |some: &[(u64, Vec<SeriesId>)]| {
                let mut series: Vec<SeriesId> = some.iter().flat_map(|it| &it.1).copied().collect();
                series.sort_unstable_by_key(|id| (id.tags(), id.field));
                (Some(format!("{} IN ({})", self.selector, list(some.iter().map(|it| it.0)))), series)
            };
            return members.chunks(LISTED_IDS).map(condition).collect();
        }
        let ([tags_high, _], field) = (self.mapping.tag_hashes(), self.mapping.field_hash());
        let condition = |some: &[SeriesId]| {
            let among = |hash: &String, part: fn(SeriesId) -> u64| {
                format!(
                    "{hash} IN ({})",
                    list(some.iter().map(|&id| part(flipped(id, source))).collect::<BTreeSet<_>>())
                )
            };
            let fields = field.as_ref().map(|field| format!(" AND {}", among(field, |id| id.field.0)));
            (Some(among(&tags_high, |id| id.tags_high) + &fields.unwrap_or_default()), some.to_vec())
        };
        series.chunks(LISTED_IDS).map(condition).collect()
    }
}

impl ListedPoints for TablePoints {
    fn relations(&self, series: &[SeriesId], range: Interval) -> Vec<Relation> {
        let mut by_source: BTreeMap<usize, Vec<SeriesId>> = BTreeMap::new();
        for id in series {
            self.rows.sources.get(&id.field).into_iter().for_each(|&it| by_source.entry(it).or_default().push(*id));
        }
        let mut relations = Vec::new();
        for (source, series) in by_source {
            for (condition, series) in self.conditions(series, source) {
                let tests = self.tests.iter().cloned().chain(condition);
                let mut relation = Relation { series, ..self.mapping.relation(source, range, tests) };
                if let Some(row_order) = &self.row_order {
                    relation.tie_breakers = vec![row_order.clone()];
                }
                relations.push(relation);
            }
        }
        relations
    }

    fn client(&self) -> &Client {
        &self.connection.client
    }

    fn statement<'a>(&self, sql: String, query: &'a Context) -> Statement<'a> {
        self.connection.statement(sql, query)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_stands_only_for_all_of_its_series() {
        let id = |tags| SeriesId { field: FieldId(0), tags_high: tags, tags_low: tags };
        let mut rows = ListedRows::default();
        [(1, 7), (2, 7), (3, 8), (4, 9)]
            .into_iter()
            .for_each(|(tags, selector)| rows.count(id(tags), selector, tags < 4));
        let series = [1, 2, 3].map(|tags| rows.series_of(id(tags), 5));
        assert!(rows.has_rejected());
        assert_eq!(rows.by_selector(&series, 5), Some(vec![(7, series[..2].to_vec()), (8, series[2..].to_vec())]));
        assert_eq!(rows.by_selector(&series[1..], 5), None);
    }
}
