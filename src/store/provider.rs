//! A bucket as the provider that `from` reads and `to` writes.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::block_list::BlockList;
use super::encoding::FIELD_TYPES;
use super::selection::{SelectedPoints, SeriesSelection};
use super::writer::StoreWriter;
use super::{Bucket, Matcher, Snapshot, Store};
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Frame, TIME, Type, VALUE, offsets_of};
use crate::points::{KeyGroup, value_array};
use crate::provider::mixed::{PointProbes, open_mixed};
use crate::provider::{BucketWriter, Provider, ScanRequest, SeriesSet, WEIGHT, WriteRequest};
use crate::time::Interval;

struct StoredBucket {
    store: Store,
    name: String,
    /// If it shows only the series of one type, that.
    only_type: Option<Type>,
}

impl Store {
    /// A bucket's stored points, as of the snapshot of whichever query reads them.
    pub(crate) fn source(&self, name: &str) -> Arc<dyn Provider> {
        Arc::new(StoredBucket { store: self.clone(), name: name.into(), only_type: None })
    }

    /// A bucket as one provider for each type, in none of which a series changes its type.
    pub(crate) fn sources_by_type(&self, name: &str) -> [Arc<dyn Provider>; 5] {
        FIELD_TYPES
            .map(|ty| Arc::new(StoredBucket { store: self.clone(), name: name.into(), only_type: Some(ty) }) as _)
    }
}

/// The series that a scan found.
struct StoredSeries {
    snapshot: Arc<Snapshot>,
    selection: SeriesSelection,
    keys: Vec<Frame>,
    /// For each frame of keys, the type of its series and the number of the first.
    types: Vec<Type>,
    starts: Vec<u32>,
    /// Each series' position in the selection.
    positions: Vec<u32>,
    needs_value: bool,
}

impl Provider for StoredBucket {
    fn writer(&self, request: &WriteRequest) -> Option<Box<dyn BucketWriter>> {
        Some(Box::new(StoreWriter::new(&self.store, &self.name, request)))
    }

    fn keeps_summaries(&self) -> bool {
        true
    }

    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let snapshot = self.store.snapshot_of(&request.context)?;
        let bucket = snapshot.require(&self.name)?;
        let range = request.range.intersect(snapshot.retained(&bucket));
        let mut groups = snapshot.find(&bucket, &Matcher::of_request(request), range)?;
        groups.retain(|group| self.only_type.is_none_or(|ty| ty == group.ty));
        let open =
            |groups, request: &ScanRequest| StoredSeries::open(snapshot.clone(), &bucket, groups, range, request);
        if bucket.has_mixed_types() {
            let probes = PointProbes {
                surely_empty: &|series| snapshot.surely_empty(&bucket, series, range, &request.context),
                some_time: &|series| snapshot.some_time(&bucket, &[series], range),
            };
            open_mixed(&bucket.name, groups, request, probes, &open)
        } else {
            open(groups, request)
        }
    }
}

impl Snapshot {
    /// Those of `series` whose blocks' directories show that they have no point in `range`.
    pub(super) fn surely_empty(
        &self,
        bucket: &Bucket,
        series: &RoaringBitmap,
        range: Interval,
        context: &Context,
    ) -> Result<RoaringBitmap> {
        let blocks = Arc::new(BlockList::new(self, bucket, &self.headers(bucket)?, range)?);
        let selection = SeriesSelection::new(self, blocks, series.iter().collect(), range, context)?;
        Ok(series.iter().enumerate().filter(|&(position, _)| selection.points(position) == 0).map(|it| it.1).collect())
    }
}

impl StoredSeries {
    /// Those of `groups` that have points in `range`.
    fn open(
        snapshot: Arc<Snapshot>,
        bucket: &Bucket,
        groups: Vec<KeyGroup>,
        range: Interval,
        request: &ScanRequest,
    ) -> Result<Arc<dyn SeriesSet>> {
        let mut series = groups.iter().map(|group| &group.series[..]).collect::<Vec<_>>().concat();
        series.sort();
        let blocks = Arc::new(BlockList::new(&snapshot, bucket, &snapshot.headers(bucket)?, range)?);
        let selection = SeriesSelection::demanded(&snapshot, blocks, series, range, &request.demand, &request.context)?;
        let (mut keys, mut types, mut starts, mut positions) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for mut group in groups {
            // From here on, the group lists its series by their position in the selection.
            group.series.iter_mut().for_each(|it| *it = selection.series.partition_point(|known| known < it) as u32);
            let may_have_points = |&it: &u32| selection.points(it as usize) > 0 || selection.is_proven(it as usize);
            let has_points: Vec<bool> = group.series.iter().map(may_have_points).collect();
            let Some(KeyGroup { keys: frame, ty, series }) = group.narrow(|at| has_points[at]) else { continue };
            keys.push(frame);
            types.push(ty);
            starts.push(positions.len() as u32);
            positions.extend(series);
        }
        let needs_value = request.needs_value;
        Ok(Arc::new(StoredSeries { snapshot, selection, keys, types, starts, positions, needs_value }))
    }

    fn position(&self, series: u32) -> usize {
        self.positions[series as usize] as usize
    }

    /// Reads ascending series of one frame of keys.
    fn read_group(&self, group: usize, series: &[u32], range: Interval) -> Result<Frame> {
        let positions: Vec<usize> = series.iter().map(|&series| self.position(series)).collect();
        let SelectedPoints { points, weights, .. } =
            self.selection.read(&self.snapshot, &positions, range, self.needs_value)?;
        let offsets = offsets_of((0..positions.len()).map(|position| points.rows(position).len()));
        let mut columns = vec![Column::row(TIME, Array::from_times(points.times))];
        if self.needs_value {
            let values = value_array(self.types[group], points.words, |codes| points.strings.finish(codes));
            columns.push(Column::row(VALUE, values));
        }
        columns.extend(weights.map(|weights| Column::row(WEIGHT, weights)));
        let tables: Vec<u32> = series.iter().map(|series| series - self.starts[group]).collect();
        columns.extend(self.keys[group].keys().map(|key| key.with_array(key.array.take(&tables))));
        Ok(Frame::new(columns, offsets))
    }
}

impl SeriesSet for StoredSeries {
    fn keys(&self) -> &[Frame] {
        &self.keys
    }

    fn size(&self, series: u32) -> (usize, Interval) {
        (self.selection.points(self.position(series)), self.selection.extent(self.position(series)))
    }

    fn is_known_to_have_rows(&self, series: u32) -> bool {
        self.selection.is_proven(self.position(series))
    }

    fn row_bytes(&self, series: u32) -> usize {
        POINT_BYTES + if self.needs_value { self.selection.text_bytes_per_point(self.position(series)) } else { 0 }
    }

    /// Pieces hold as many bytes as `piece_rows` rows of the mean size, so there are fewer rows where strings are long.
    fn cuts(&self, series: u32, piece_rows: usize) -> Vec<i64> {
        let position = self.position(series);
        let share = piece_rows as f64 / self.selection.points(position) as f64;
        let weight = (self.selection.weight(position) as f64 * share) as u64;
        // Reading the series meets the same fault, and reports it.
        self.selection.cuts(&self.snapshot, position, weight).unwrap_or_default()
    }

    fn read(&self, mut series: &[u32], range: Interval) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        while let Some(first) = series.first() {
            let group = self.starts.partition_point(|start| start <= first) - 1;
            let end = self.starts[group] + self.keys[group].tables() as u32;
            let (alike, rest) = series.split_at(series.partition_point(|&it| it < end));
            frames.push(self.read_group(group, alike, range)?);
            series = rest;
        }
        Ok(frames)
    }
}
