//! The series that statements compute, as a [`SeriesSet`]. Their rows are fetched together, when they are first needed.

use std::sync::{Arc, OnceLock};

use super::fetch::{FetchedRows, RowSelect};
use super::ids::SeriesId;
use super::source::{ListedPoints, Listing};
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::frame::{Frame, Name, TIME, Type};
use crate::provider::{SeriesSet, WEIGHT, cuts_between};
use crate::time::Interval;

/// Tables that have the same columns.
pub(super) struct TableShape {
    /// The columns that have one value for each table.
    pub keys: Frame,
    /// The columns that come from ClickHouse besides `_time`, in the order of its replies.
    pub values: Vec<(Name, Type)>,
    /// The names of all columns, in order.
    pub order: Vec<Name>,
}

/// Tables whose keys Millrace has, and whose rows come from ClickHouse.
pub(super) struct RemoteSeries {
    points: Arc<dyn ListedPoints>,
    selects: Vec<RowSelect>,
    has_weights: bool,
    range: Interval,
    context: Context,
    /// Those of the shapes.
    keys: Vec<Frame>,
    shapes: Vec<TableShape>,
    ids: Arc<[SeriesId]>,
    rows: OnceLock<Result<FetchedRows>>,
}

impl RemoteSeries {
    /// The tables of `shapes`, whose keys must differ. The rows of each are those that `selects` give for the id at the
    /// same position in `listing`.
    pub(super) fn new(
        listing: Listing,
        shapes: Vec<TableShape>,
        selects: Vec<RowSelect>,
        has_weights: bool,
        context: &Context,
    ) -> RemoteSeries {
        let Listing { points, range, ids, .. } = listing;
        let keys = shapes.iter().map(|shape| shape.keys.clone()).collect();
        RemoteSeries {
            points,
            selects,
            has_weights,
            range,
            context: context.clone(),
            keys,
            shapes,
            ids,
            rows: OnceLock::new(),
        }
    }

    /// All their rows.
    pub(super) fn rows(&self) -> Result<&FetchedRows> {
        let fetch = || FetchedRows::fetch(&*self.points, &self.selects, &self.ids, self.has_weights, &self.context);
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
        for TableShape { keys, values, order } in &self.shapes {
            let end = first + keys.tables() as u32;
            let (own, later) = series.split_at(series.partition_point(|&it| it < end));
            if !own.is_empty() {
                let tables: Vec<u32> = own.iter().map(|series| series - first).collect();
                let weight = self.has_weights.then(|| (WEIGHT.into(), Type::Int));
                let columns: Vec<_> =
                    [(TIME.into(), Type::Time)].into_iter().chain(values.clone()).chain(weight).collect();
                let keys = keys.columns().iter().map(|key| key.with_array(key.array.take(&tables)));
                let frame = keys.fold(rows.read(own, &columns, range, &self.context)?, Frame::with_column);
                frames.push(frame.with_leading_columns(order));
            }
            series = later;
            first = end;
        }
        Ok(frames)
    }
}
