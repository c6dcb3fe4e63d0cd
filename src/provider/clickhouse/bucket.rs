//! A bucket in Millrace's own tables, as a source of points.
//!
//! Its series are listed from the table of series, and Millrace applies the predicate to their keys, so that it means
//! what it does in the store. Only the points of the series that pass are asked for.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::ClickHouse;
use super::client::{Client, Statement};
use super::fetch::STATEMENTS_AT_ONCE;
use super::ids::{FieldId, SeriesId};
use super::records::Records;
use super::relation::Relation;
use super::source::{ListedPoints, Listing, PointSource};
use super::sql::{self, DELETED, STALE};
use super::tables::{Table, Tables, name_in};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{FIELD, MEASUREMENT, Name, Names, Type};
use crate::plan::Scan;
use crate::points::{Key, KeyGroup, KeyGrouper, key_groups};
use crate::provider::ScanRequest;
use crate::provider::storage::BucketSettings;
use crate::time::{self, Interval};

/// A bucket in ClickHouse.
pub(super) struct RemoteBucket {
    pub clickhouse: ClickHouse,
    /// As they were when the script named the bucket. A scan looks them up again.
    pub settings: BucketSettings,
    /// If it shows only the series of one type, that.
    pub only_type: Option<Type>,
}

/// The series of a bucket that pass a test.
#[derive(Default)]
pub(super) struct StoredSeries {
    /// They number their series by position in `ids`.
    pub keys: KeyGrouper,
    pub ids: Vec<SeriesId>,
    /// The fields of which a series did not pass.
    partial_fields: HashSet<FieldId>,
}

impl StoredSeries {
    /// Whether no series of its fields was rejected.
    pub(super) fn has_whole_fields(&self) -> bool {
        self.ids.iter().all(|id| !self.partial_fields.contains(&id.field))
    }
}

impl Tables {
    /// The series that may have points in `range`, pass `lookups`, and whose positions in a group `accept` returns.
    pub(super) fn list_series(
        &self,
        bucket: u64,
        range: Interval,
        lookups: &[(Name, Vec<Name>)],
        query: Option<&Context>,
        accept: impl Fn(&KeyGroup) -> Result<Vec<usize>>,
    ) -> Result<StoredSeries> {
        let sql = sql::list_series(&self.name(Table::Series), bucket, range, lookups);
        let statement = self.statement(sql, query).with("max_block_size", 8192);
        Ok(self.client.select(statement, StoredSeries::default, |listing, [tag_sets, names, fields]| {
            let texts: Vec<_> = (0..fields.words.len()).map(|row| (tag_sets.text(row), names.text(row))).collect();
            let key = |row: usize| {
                Some(Key { tag_set: &texts[row].0, field: &texts[row].1, ty: FieldId(fields.words[row]).ty()? })
            };
            let mut is_accepted = vec![false; texts.len()];
            for group in key_groups((0..texts.len()).filter_map(|row| Some((row as u32, key(row)?)))) {
                accept(&group)?.into_iter().for_each(|table| is_accepted[group.series[table] as usize] = true);
            }
            let rows = |accepted: bool| is_accepted.iter().enumerate().filter(move |(_, it)| **it == accepted);
            listing.partial_fields.extend(rows(false).map(|(row, _)| FieldId(fields.words[row])));
            let accepted = || rows(true).filter_map(|(row, _)| key(row));
            listing.keys.extend((listing.ids.len() as u32..).zip(accepted()));
            listing.ids.extend(accepted().map(|key| SeriesId::of(bucket, key)));
            Ok(())
        })?)
    }
}

impl RemoteBucket {
    /// The names of the table of points, across all shards and on one.
    fn point_tables(&self) -> [String; 2] {
        let name = name_in(&self.clickhouse.0.database, Table::Points);
        [name.clone(), name + if self.clickhouse.0.cluster.is_some() { "_local" } else { "" }]
    }
}

impl PointSource for RemoteBucket {
    fn name(&self) -> &str {
        &self.settings.name
    }

    fn identity(&self) -> String {
        format!("{} {} {:?}", self.point_tables()[0], self.settings.id, self.only_type)
    }

    fn list(&self, request: &ScanRequest) -> Result<Listing> {
        let tables = self.clickhouse.tables()?;
        let bucket = Records::new(tables.clone()).require(&self.settings.name)?;
        let range = request.range.intersect(bucket.retained(time::wall_clock()));
        let accept = |group: &KeyGroup| match self.only_type {
            Some(ty) if ty != group.ty => Ok(Vec::new()),
            _ => Ok(request.select(&group.keys)?.set_indices().collect()),
        };
        let found = tables.list_series(bucket.id, range, &request.lookups(), Some(&request.context), accept)?;
        let mut whole_fields: HashMap<FieldId, Vec<u64>> = HashMap::new();
        // A series that appears after the listing may then be read too, so it must be one that the request selects.
        let tests_tags = request.tested_columns().without([MEASUREMENT, FIELD]) != Names::NONE;
        if found.has_whole_fields() && !tests_tags {
            found.ids.iter().for_each(|id| whole_fields.entry(id.field).or_default().push(id.tags_high));
            whole_fields.values_mut().for_each(|tags| tags.sort_unstable());
        }
        let points = Arc::new(BucketPoints { tables, names: self.point_tables(), bucket, whole_fields });
        Ok(Listing { groups: found.keys.finish(), ids: found.ids.into(), range, points })
    }

    fn example(&self, scan: &Scan) -> (String, Relation) {
        let (database, bucket) = (&self.clickhouse.0.database, &self.settings);
        let range = scan.range.unwrap_or(Interval::ALL).intersect(bucket.retained(time::wall_clock()));
        let lookups: Vec<_> = scan.predicate.iter().flat_map(|predicate| predicate.allowed_values()).collect();
        let series = sql::list_series(&name_in(database, Table::Series), bucket.id, range, &lookups);
        let filter = format!("{} AND <those series>", sql::points_in(bucket.id, range));
        (series, points_relation(&self.point_tables(), filter, range, Type::Float, bucket.append))
    }
}

/// The points of the series that one scan has listed.
struct BucketPoints {
    tables: Arc<Tables>,
    names: [String; 2],
    bucket: BucketSettings,
    /// If all the series of some fields were listed, the ascending `tags_high` of each field's.
    whole_fields: HashMap<FieldId, Vec<u64>>,
}

impl BucketPoints {
    /// If `series` are all that their fields have between their lowest and highest `tags_high`, a condition for that.
    /// It is shorter and quicker to test than a list.
    fn span_condition(&self, series: &[SeriesId]) -> Option<String> {
        let (low, high) = (series.first()?.tags_high, series.last()?.tags_high);
        let fields: std::collections::BTreeSet<FieldId> = series.iter().map(|id| id.field).collect();
        let (mut inside, mut all) = (0, 0);
        for field in &fields {
            let tags = self.whole_fields.get(field)?;
            inside += tags.partition_point(|&it| it <= high) - tags.partition_point(|&it| it < low);
            all += tags.len();
        }
        let span =
            if inside < all { format!(" AND tags_high >= {low} AND tags_high <= {high}") } else { String::new() };
        (inside == series.len() && fields.len() <= sql::LISTED_IDS)
            .then(|| format!("field IN ({}){span}", sql::list(fields.iter().map(|field| field.0))))
    }
}

impl ListedPoints for BucketPoints {
    fn relations(&self, series: &[SeriesId], range: Interval) -> Vec<Relation> {
        let Some(ty) = series.first().and_then(|id| id.field.ty()) else { return Vec::new() };
        let relation = |(condition, some): (String, &[SeriesId])| {
            let filter = format!("{} AND {condition}", sql::points_in(self.bucket.id, range));
            Relation { series: some.to_vec(), ..points_relation(&self.names, filter, range, ty, self.bucket.append) }
        };
        let mut relations = Vec::new();
        for some in side_by_side(series) {
            match self.span_condition(some) {
                Some(condition) => relations.push(relation((condition, some))),
                None => relations.extend(sql::series_conditions(&mut some.to_vec(), false).into_iter().map(relation)),
            }
        }
        relations
    }

    fn indexes_series(&self) -> bool {
        true
    }

    fn shard_count(&self) -> usize {
        self.tables.shard_count
    }

    fn client(&self) -> &Client {
        &self.tables.client
    }

    fn statement<'a>(&self, sql: String, query: &'a Context) -> Statement<'a> {
        self.tables.statement(sql, Some(query))
    }
}

/// Cuts many series between tag sets, for statements that run at once: ClickHouse 18 applies `FINAL` on one thread.
fn side_by_side(mut series: &[SeriesId]) -> Vec<&[SeriesId]> {
    let length = series.len().div_ceil(series.len().div_ceil(sql::LISTED_IDS).clamp(1, STATEMENTS_AT_ONCE));
    let mut parts = Vec::new();
    while let Some(last) = series.get(length.saturating_sub(1)).or(series.last()) {
        let (part, later) = series.split_at(series.partition_point(|id| id.tags_high <= last.tags_high));
        parts.push(part);
        series = later;
    }
    parts
}

/// The points that pass `filter` in the table that has the names `tables`, across all shards and on one.
pub(super) fn points_relation(
    tables: &[String; 2],
    filter: String,
    range: Interval,
    ty: Type,
    append: bool,
) -> Relation {
    let value = match ty {
        Type::Float => "float_value",
        Type::Str => "string_value",
        Type::UInt => "toUInt64(int_value)",
        _ => "int_value",
    };
    Relation {
        // `FINAL` keeps only the newest version of each point, whether or not its parts have been merged.
        from: format!("{} FINAL", tables[0]),
        shard_from: Some(format!("{} FINAL", tables[1])),
        takes_settings: true,
        filter: format!("{filter} AND state != {DELETED}"),
        field: "field".into(),
        tags_high: "tags_high".into(),
        tags_low: "tags_low".into(),
        time: "time".into(),
        value: value.into(),
        is_null: (ty == Type::Float).then(|| format!("(state = {STALE})")),
        tie_breakers: if append { vec!["version".into(), "arrival".into()] } else { Vec::new() },
        ty,
        range,
        series: Vec::new(),
    }
}
