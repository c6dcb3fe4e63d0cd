//! An existing table as a source of points. Its series are listed by grouping the rows in the range by their tags.
//!
//! Invariant: Millrace applies the whole predicate to the keys, so a test in SQL only has to pass the rows that are
//! wanted. Of the keys that do not pass, nothing is kept.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::column::TableColumn;
use super::mapping::{SeriesMapping, hash};
use super::packed::{pack, pack_one, unpack_next};
use super::points::{ListedRows, TablePoints};
use super::server::Connection;
use super::types::BaseType;
use crate::diagnostic::Result;
use crate::frame::{FIELD, MEASUREMENT, Name, Type};
use crate::plan::Scan;
use crate::points::{Key, KeyGrouper, key_groups, spell};
use crate::provider::ScanRequest;
use crate::provider::clickhouse::ids::{FieldId, SeriesId};
use crate::provider::clickhouse::native::Values;
use crate::provider::clickhouse::relation::Relation;
use crate::provider::clickhouse::source::{Listing, PointSource};
use crate::provider::clickhouse::sql::{LISTED_IDS, list};
use crate::time::Interval;

/// The most bytes of tests on tags. With lists of ids, two relations must fit in a statement of 256 kB.
const TEST_BYTES: usize = 32 << 10;

/// A table whose rows give points, as a bucket.
pub(super) struct TableSource {
    pub bucket: Name,
    pub identity: String,
    pub mapping: Arc<SeriesMapping>,
    pub connection: Arc<Connection>,
}

/// For columns of the group key, the only values that are wanted.
type Lookups = [(Name, Vec<Name>)];

impl SeriesMapping {
    /// Tests of the raw columns for as many of `lookups` as fit.
    fn tag_tests(&self, lookups: &Lookups) -> Vec<String> {
        let (mut tests, mut bytes) = (Vec::new(), 0);
        for (name, tags) in lookups.iter().filter(|(_, tags)| tags.len() <= LISTED_IDS) {
            let column = self.keys.iter().find(|key| key.name == *name);
            let test = column.and_then(|column| column.is_among(tags.iter().map(|tag| &**tag)));
            if let Some(test) = test.filter(|test| bytes + test.len() <= TEST_BYTES && !tests.contains(test)) {
                bytes += test.len();
                tests.push(test);
            }
        }
        tests
    }

    /// The positions of the `values` that `lookups` may want.
    fn wanted_sources(&self, lookups: &Lookups) -> Vec<usize> {
        let allows = |column: &str, constant: &Option<Name>| {
            let mut own = lookups.iter().filter(|(name, _)| &**name == column);
            constant.as_ref().is_none_or(|constant| own.all(|(_, allowed)| allowed.contains(constant)))
        };
        let is_wanted = |at: &usize| allows(MEASUREMENT, &self.measurement) && allows(FIELD, &self.values[*at].field);
        (0..self.values.len()).filter(is_wanted).collect()
    }

    /// The statement that gives each set of keys with the three parts of its id, its `selector` and its packed tags.
    fn list_sql(&self, range: Interval, lookups: &Lookups, selector: &str) -> String {
        let tests: Vec<String> = [self.time.within(range)].into_iter().chain(self.tag_tests(lookups)).collect();
        let ([high, low], field) = (self.tag_hashes(), self.field_hash().unwrap_or("toUInt64(0)".into()));
        let tags = pack(self.keys.iter().map(|key| pack_one(&key.text(), None)));
        let select = format!(
            "SELECT {field}, {high}, {low}, {selector}, {tags} FROM {} WHERE {}",
            self.from,
            tests.join(" AND ")
        );
        if self.keys.is_empty() {
            return select + " LIMIT 1";
        }
        // Grouping by the raw column is quicker, but not all types allow it.
        let group = |key: &TableColumn| match key.ty.base {
            BaseType::Nested | BaseType::Other => key.text(),
            _ => key.raw(),
        };
        format!("{select} GROUP BY {} ORDER BY {high}, {low}, {field}", list(self.keys.iter().map(group)))
    }
}

/// The series of a table that a request selects, as far as the reply has been read.
#[derive(Default)]
struct FoundSeries {
    keys: KeyGrouper,
    ids: Vec<SeriesId>,
    rows: ListedRows,
    /// The id of the latest row. A null and an empty tag give two rows with the same one.
    latest: Option<SeriesId>,
    /// For each tested column, the tags of the series that passed, until there are too many to list.
    passed_tags: Vec<BTreeSet<Name>>,
}

/// Reads the reply that lists a table's series.
struct ListReader<'a> {
    mapping: &'a SeriesMapping,
    request: &'a ScanRequest,
    sources: Vec<usize>,
    /// The positions of the keys that decide whether a series is wanted.
    tested: Vec<usize>,
}

/// One row of that reply.
struct ListedRow {
    id: SeriesId,
    selector: u64,
    /// The value of each of the mapping's keys.
    tags: Vec<String>,
    tag_set: String,
    field: String,
}

impl ListReader<'_> {
    fn row(&self, [fields, highs, lows, selectors, packed]: &[Values; 5], at: usize) -> Result<ListedRow> {
        let (rest, keys) = (&mut packed.bytes(at), &self.mapping.keys);
        let tags = keys.iter().map(|key| Ok(key.tag(unpack_next(rest)?.unwrap_or_default())));
        let tags: Vec<String> = tags.collect::<Result<_>>()?;
        let (mut measurement, mut field) = (self.mapping.measurement.as_deref().unwrap_or_default(), String::new());
        let (mut pairs, mut tag_set) = (Vec::new(), String::new());
        for (key, tag) in keys.iter().zip(&tags) {
            match &*key.name {
                MEASUREMENT => measurement = tag,
                FIELD => field.clone_from(tag),
                name => pairs.push((name, tag)),
            }
        }
        spell(measurement, &mut pairs, &mut tag_set)?;
        let id = SeriesId { field: FieldId(fields.words[at]), tags_high: highs.words[at], tags_low: lows.words[at] };
        Ok(ListedRow { id, selector: selectors.words[at], tags, tag_set, field })
    }

    fn add(&self, found: &mut FoundSeries, block: &[Values; 5]) -> Result<()> {
        let mut rows = Vec::new();
        for at in 0..block[0].words.len() {
            let row = self.row(block, at)?;
            if found.latest.replace(row.id) != Some(row.id) {
                rows.push(row);
            }
        }
        let mut has_passed = vec![false; rows.len()];
        for &source in &self.sources {
            self.request.context.check()?;
            let (own, rows) = (&self.mapping.values[source], &rows);
            let key = |at: usize| Key {
                tag_set: &rows[at].tag_set,
                field: own.field.as_deref().unwrap_or(&rows[at].field),
                ty: own.ty,
            };
            for group in key_groups((0..rows.len()).map(|at| (at as u32, key(at)))) {
                let selected = self.request.select(&group.keys)?;
                let passed = || selected.set_indices().map(|table| group.series[table] as usize);
                found.keys.extend((found.ids.len() as u32..).zip(passed().map(key)));
                for at in passed() {
                    found.ids.push(found.rows.series_of(rows[at].id, source));
                    has_passed[at] = true;
                }
            }
        }
        found.passed_tags.resize_with(self.tested.len(), BTreeSet::new);
        for (row, has_passed) in rows.iter().zip(has_passed) {
            found.rows.count(row.id, row.selector, has_passed);
            for (&key, tags) in self.tested.iter().zip(&mut found.passed_tags) {
                if has_passed && tags.len() <= LISTED_IDS && !tags.contains(&*row.tags[key]) {
                    tags.insert(row.tags[key].as_str().into());
                }
            }
        }
        Ok(())
    }
}

impl PointSource for TableSource {
    fn name(&self) -> &str {
        &self.bucket
    }

    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn list(&self, request: &ScanRequest) -> Result<Listing> {
        let (mapping, mut lookups, read) = (&*self.mapping, request.lookups(), request.tested_columns());
        let is_tested = |at: &usize| &*mapping.keys[*at].name == FIELD || read.contains(&mapping.keys[*at].name);
        let tested: Vec<usize> = (0..mapping.keys.len()).filter(is_tested).collect();
        let selector = hash("cityHash64", tested.iter().map(|&at| &mapping.keys[at]));
        let reader = ListReader { mapping, request, sources: mapping.wanted_sources(&lookups), tested };
        let mut found = FoundSeries::default();
        if !reader.sources.is_empty() && !request.range.is_empty() {
            let statement =
                self.connection.statement(mapping.list_sql(request.range, &lookups, &selector), &request.context);
            let statement = statement.with("max_block_size", 8192);
            found = self
                .connection
                .client
                .select(statement, FoundSeries::default, |found, block| reader.add(found, block))?;
        }
        // A predicate that SQL was not given, such as a pattern, can still skip granules by the tags that passed it.
        if found.rows.has_rejected() {
            let names = reader.tested.iter().map(|&at| mapping.keys[at].name.clone());
            lookups.extend(names.zip(found.passed_tags.into_iter().map(Vec::from_iter)));
        }
        let points = TablePoints {
            mapping: self.mapping.clone(),
            connection: self.connection.clone(),
            tests: mapping.tag_tests(&lookups),
            selector,
            row_order: mapping.row_order(&found.rows.sources()),
            rows: found.rows,
        };
        Ok(Listing {
            groups: found.keys.finish(),
            ids: found.ids.into(),
            range: request.range,
            points: Arc::new(points),
        })
    }

    fn example(&self, scan: &Scan) -> (String, Relation) {
        let (mapping, range) = (&self.mapping, scan.range.unwrap_or(Interval::ALL));
        let lookups: Vec<_> = scan.predicate.iter().flat_map(|predicate| predicate.allowed_values()).collect();
        let sources = mapping.wanted_sources(&lookups);
        let source = sources.iter().find(|&&at| mapping.values[at].ty == Type::Float).or(sources.first());
        let tests = mapping.tag_tests(&lookups).into_iter().chain(["<those series>".into()]);
        (mapping.list_sql(range, &lookups, "<tested tags>"), mapping.relation(source.map_or(0, |at| *at), range, tests))
    }
}

#[cfg(test)]
mod tests {
    use super::super::clock::TimeColumn;
    use super::super::name::TableName;
    use super::super::schema::TableSchema;
    use super::*;
    use crate::codec::read::roles::{Field, Roles};
    use crate::time::DAY;

    /// The statements for a table of a time, a tag and a value.
    fn statements(tag: &str, field: Option<&str>) -> String {
        let columns = [("time", "DateTime"), (tag, "LowCardinality(String)"), ("v`", "Nullable(Float32)")];
        let columns = columns.map(|(name, ty)| TableColumn::of(name, ty)).to_vec();
        let (time, names) =
            (TimeColumn::Typed(columns[0].clone()), Vec::from_iter(columns.iter().map(|it| it.name.clone())));
        let name = TableName::parse("clickhouse:web.hits").unwrap();
        let schema = TableSchema { name, columns, all_names: names.clone(), needs_final: true, is_local: true };
        let roles = Roles {
            names,
            time: Some(0),
            tags: vec![1],
            constants: vec![(MEASUREMENT.into(), "m".into())],
            fields: vec![Field { name: field.map(Name::from), column: Some(2) }],
            fallback: Field { name: field.map(|_| "count".into()), column: None },
        };
        let mapping = SeriesMapping::new(&schema, &roles, time);
        let (range, lookups) = (Interval { start: 100 * DAY, stop: 101 * DAY }, [(tag.into(), vec!["a'".into()])]);
        let points = mapping.wanted_sources(&lookups).into_iter().map(|source| {
            let relation = mapping.relation(source, range, mapping.tag_tests(&lookups).into_iter());
            let Relation { field, time, value, is_null, .. } = &relation;
            format!("{field}; {time}; {value}; {is_null:?}; {}", relation.clauses())
        });
        [mapping.list_sql(range, &lookups, "<selector>")].into_iter().chain(points).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_wide_table_has_a_relation_for_each_field_and_one_for_bare_rows() {
        insta::assert_snapshot!(statements("host", Some("v`")));
    }

    #[test]
    fn a_long_table_keeps_its_nulls() {
        insta::assert_snapshot!(statements(FIELD, None));
    }
}
