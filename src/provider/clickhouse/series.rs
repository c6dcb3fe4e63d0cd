//! The series that statements compute, as a [`SeriesSet`]. Their rows are fetched together, when they are first needed.

use std::sync::{Arc, OnceLock};

use super::fetch::{FetchedRows, RowShape, SeriesSelect};
use super::ids::SeriesId;
use super::source::{ListedPoints, Listing};
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::frame::{Frame, Type};
use crate::points::KeyGroup;
use crate::provider::{SeriesSet, cuts_between};
use crate::time::Interval;

/// Tables whose keys Millrace has, and whose rows come from ClickHouse.
pub(super) struct RemoteSeries {
    points: Arc<dyn ListedPoints>,
    selects: Vec<SeriesSelect>,
    shape: RowShape,
    range: Interval,
    context: Context,
    keys: Vec<Frame>,
    /// For each frame of keys.
    types: Vec<Type>,
    ids: Vec<SeriesId>,
    rows: OnceLock<Result<FetchedRows>>,
}

impl RemoteSeries {
    /// A table for each member of `groups`, with its key and type. Its rows are those that `selects` give under the id
    /// that it has in `listing`. The keys need not be those that were listed, but must differ.
    pub(super) fn new(
        listing: &Listing,
        groups: Vec<KeyGroup>,
        selects: Vec<SeriesSelect>,
        shape: RowShape,
        context: &Context,
    ) -> RemoteSeries {
        RemoteSeries {
            points: listing.points.clone(),
            selects,
            shape,
            range: listing.range,
            context: context.clone(),
            ids: listing.typed_ids(&groups).into_iter().map(|(_, id)| id).collect(),
            types: groups.iter().map(|group| group.ty).collect(),
            keys: groups.into_iter().map(|group| group.keys).collect(),
            rows: OnceLock::new(),
        }
    }

    fn rows(&self) -> Result<&FetchedRows> {
        let fetch = || FetchedRows::fetch(&*self.points, &self.selects, &self.ids, self.shape, &self.context);
        self.rows.get_or_init(fetch).as_ref().map_err(Clone::clone)
    }
}

impl SeriesSet for RemoteSeries {
    fn keys(&self) -> &[Frame] {
        &self.keys
    }

    fn size(&self, series: u32) -> (usize, Interval) {
        let range = self.range;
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
                frames.push(keys.fold(rows.read(own, ty, range, self.shape, &self.context)?, Frame::with_column));
            }
            series = later;
            first = end;
        }
        Ok(frames)
    }
}
