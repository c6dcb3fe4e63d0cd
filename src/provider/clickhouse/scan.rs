//! A bucket in ClickHouse as the provider that `from` reads.
//!
//! A scan lists its series from the table of series, and Millrace applies the predicate to their keys, so that it means
//! what it does in the store. Only the points of the series that pass are asked for.

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;

use super::ClickHouse;
use super::fetch::{FetchedRows, PointFetch};
use super::ids::{FieldId, SeriesId};
use super::records::Records;
use super::select::PointSelect;
use super::sql;
use super::tables::{Table, Tables, name_in};
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::frame::{FIELD, Frame, MEASUREMENT, Name, Type, VALUE};
use crate::plan::Scan;
use crate::points::{Key, KeyGroup, KeyGrouper, key_groups};
use crate::provider::mixed::{PointProbes, open_mixed};
use crate::provider::storage::BucketSettings;
use crate::provider::{Demand, Provider, ScanRequest, SeriesSet, cuts_between};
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
pub(super) struct Listing {
    /// They number their series by position in `ids`.
    keys: KeyGrouper,
    pub ids: Vec<SeriesId>,
    /// The fields of which a series did not pass.
    partial_fields: HashSet<FieldId>,
    has_tested_tags: bool,
}

impl Listing {
    /// Whether it has all the series of its fields.
    pub(super) fn has_whole_fields(&self) -> bool {
        !self.has_tested_tags && self.ids.iter().all(|id| !self.partial_fields.contains(&id.field))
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
    ) -> Result<Listing> {
        let has_tested_tags = lookups.iter().any(|(name, _)| ![MEASUREMENT, FIELD].contains(&&**name));
        let start = || Listing { has_tested_tags, ..Listing::default() };
        let sql = sql::list_series(&self.name(Table::Series), bucket, range, lookups);
        let statement = self.statement(sql, query).with("max_block_size", 8192);
        Ok(self.client.select(statement, start, |listing, [tag_sets, names, fields]| {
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

impl Provider for RemoteBucket {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let tables = self.clickhouse.tables()?;
        let bucket = Records::new(tables.clone()).require(&self.settings.name)?;
        let range = request.range.intersect(bucket.retained(time::wall_clock()));
        let accept = |group: &KeyGroup| match self.only_type {
            Some(ty) if ty != group.ty => Ok(Vec::new()),
            _ => Ok(request.select(&group.keys)?.set_indices().collect()),
        };
        let listing = tables.list_series(bucket.id, range, &request.lookups(), Some(&request.context), accept)?;
        let whole_fields = listing.has_whole_fields();
        let Listing { keys, ids, .. } = listing;
        let fetch = |request: &ScanRequest, whole_fields| PointFetch {
            tables: tables.clone(),
            bucket: bucket.clone(),
            request: ScanRequest { range, ..request.clone() },
            whole_fields,
        };
        let any = ScanRequest { demand: Demand::Any, needs_value: false, ..request.clone() };
        let probes = PointProbes {
            surely_empty: &|series| {
                let rows = fetch(&any, false).run(&Vec::from_iter(series.iter().map(|it| ids[it as usize])))?;
                Ok((0..).zip(series).filter(|(at, _)| rows.size(*at).is_none()).map(|(_, series)| series).collect())
            },
            some_time: &|series| Ok(fetch(&any, false).run(&[ids[series as usize]])?.size(0).map(|it| it.1.start)),
        };
        open_mixed(&bucket.name, keys.finish(), request, probes, &|groups, request| {
            let own: Vec<SeriesId> = groups.iter().flat_map(|it| &it.series).map(|&it| ids[it as usize]).collect();
            Ok(Arc::new(RemoteSeries {
                fetch: fetch(request, whole_fields && own.len() == ids.len()),
                types: groups.iter().map(|group| group.ty).collect(),
                keys: groups.into_iter().map(|group| group.keys).collect(),
                ids: own,
                rows: OnceLock::new(),
            }))
        })
    }

    fn keeps_summaries(&self) -> bool {
        true
    }

    fn describe_scan(&self, scan: &Scan) -> Option<String> {
        let (database, bucket) = (&self.clickhouse.0.database, &self.settings);
        let range = scan.range.unwrap_or(Interval::ALL).intersect(bucket.retained(time::wall_clock()));
        let lookups: Vec<_> = scan.predicate.iter().flat_map(|predicate| predicate.allowed_values()).collect();
        let series = sql::list_series(&name_in(database, Table::Series), bucket.id, range, &lookups);
        let points = PointSelect {
            table: &name_in(database, Table::Points),
            filter: &format!("{} AND <those series>", sql::points_in(bucket.id, range)),
            range,
            ty: Type::Float,
            append: bucket.append,
            needs_value: scan.columns.contains(VALUE),
            demand: &scan.demand,
        };
        Some(format!("in ClickHouse: {series}; then, for floats: {}", points.sql()))
    }
}

/// The series that a scan found. Their rows are fetched together, when they are first needed.
struct RemoteSeries {
    fetch: PointFetch,
    keys: Vec<Frame>,
    /// For each frame of keys.
    types: Vec<Type>,
    ids: Vec<SeriesId>,
    rows: OnceLock<Result<FetchedRows>>,
}

impl RemoteSeries {
    fn rows(&self) -> Result<&FetchedRows> {
        self.rows.get_or_init(|| self.fetch.run(&self.ids)).as_ref().map_err(Clone::clone)
    }
}

impl SeriesSet for RemoteSeries {
    fn keys(&self) -> &[Frame] {
        &self.keys
    }

    fn size(&self, series: u32) -> (usize, Interval) {
        let range = self.fetch.request.range;
        match self.rows() {
            Ok(rows) => rows.size(series).unwrap_or((0, Interval { start: range.start, stop: range.start })),
            // The series is then read, which reports the fault.
            Err(_) => (1, range),
        }
    }

    fn is_known_to_have_rows(&self, series: u32) -> bool {
        self.rows().is_ok_and(|rows| rows.size(series).is_some())
    }

    fn row_bytes(&self, series: u32) -> usize {
        POINT_BYTES + self.rows().map_or(0, |rows| rows.text_bytes_per_row(series))
    }

    fn cuts(&self, series: u32, piece_rows: usize) -> Vec<i64> {
        self.rows().map(|rows| cuts_between(rows.extents(series), piece_rows)).unwrap_or_default()
    }

    fn read(&self, mut series: &[u32], range: Interval) -> Result<Vec<Frame>> {
        let (rows, mut frames, mut first) = (self.rows()?, Vec::new(), 0);
        for (keys, &ty) in self.keys.iter().zip(&self.types) {
            let end = first + keys.tables() as u32;
            let (own, later) = series.split_at(series.partition_point(|&it| it < end));
            if !own.is_empty() {
                let tables: Vec<u32> = own.iter().map(|series| series - first).collect();
                let keys = keys.keys().map(|key| key.with_array(key.array.take(&tables)));
                frames.push(keys.fold(rows.read(own, ty, range, &self.fetch.request)?, Frame::with_column));
            }
            series = later;
            first = end;
        }
        Ok(frames)
    }
}
