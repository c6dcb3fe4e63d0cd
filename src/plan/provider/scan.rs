//! Reading a bucket. A scan lists its series first, and reads their rows on demand.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::Demand;
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::expr::{Expr, Rows};
use crate::frame::{Frame, Name, Names, TIME, VALUE};
use crate::plan::Scan;
use crate::time::Interval;

/// What the planner has pushed into a scan.
#[derive(Clone)]
pub(crate) struct ScanRequest {
    pub range: Interval,
    /// A predicate on key columns alone, which cannot fail.
    pub predicate: Option<Arc<Expr>>,
    /// Another that may fail. Series that it rejects need not be listed.
    pub hint: Option<Arc<Expr>>,
    /// Whether anything reads `_time`, and `_value`. A column that nothing reads may be left out.
    /// Without `_time`, the order of rows does not matter either.
    pub needs_time: bool,
    pub needs_value: bool,
    /// Whether a series that has numbers of several types is read as floats. Otherwise that is an error.
    pub widens_numbers: bool,
    /// The rows that matter. Giving all the others too is never wrong.
    pub demand: Demand,
    pub context: Context,
}

impl Scan {
    /// What it asks of its provider.
    pub(crate) fn request(&self, context: &Context) -> ScanRequest {
        ScanRequest {
            range: self.range.unwrap_or(Interval::ALL),
            predicate: self.predicate.clone(),
            hint: self.hint.clone(),
            needs_time: self.columns.contains(TIME),
            needs_value: self.columns.contains(VALUE),
            widens_numbers: self.widens_numbers,
            demand: self.demand.clone(),
            context: context.clone(),
        }
    }
}

impl ScanRequest {
    /// Every row of every series.
    pub(crate) fn everything(context: &Context) -> ScanRequest {
        ScanRequest {
            range: Interval::ALL,
            predicate: None,
            hint: None,
            needs_time: true,
            needs_value: true,
            widens_numbers: false,
            demand: Demand::All,
            context: context.clone(),
        }
    }

    /// One bit for each table of `keys`, set if the series is wanted.
    pub(crate) fn select(&self, keys: &Frame) -> Result<BooleanBuffer> {
        let test = |predicate: Option<Arc<Expr>>| match predicate {
            Some(predicate) => Ok(Rows::new(&[&keys.with_single_rows([])], &self.context).test(&predicate)?.1),
            None => Ok(BooleanBuffer::new_set(keys.tables())),
        };
        match test(self.narrowest_predicate()) {
            // The series that the hint failed on may have no rows in the range, and then there is no error to report.
            Err(_) if self.hint.is_some() => test(self.predicate.clone()),
            selected => selected,
        }
    }

    /// The key columns that [`ScanRequest::select`] looks at.
    pub(crate) fn tested_columns(&self) -> Names {
        self.narrowest_predicate().map_or(Names::NONE, |predicate| predicate.reads(0))
    }

    /// The predicate and the hint together.
    pub(crate) fn narrowest_predicate(&self) -> Option<Arc<Expr>> {
        Expr::all(self.predicate.iter().chain(&self.hint).cloned())
    }

    /// Columns that the predicate limits to a few strings, for indexes and statistics to narrow the search by.
    pub(crate) fn lookups(&self) -> Vec<(Name, Vec<Name>)> {
        self.predicate.iter().flat_map(|predicate| predicate.allowed_values()).collect()
    }
}

/// The series that a scan found, numbered by their position in [`SeriesSet::keys`]. Series that are stored close
/// together should have close numbers, since those are read together.
pub(crate) trait SeriesSet: Send + Sync {
    /// One table for each series, with a unique key. Only key columns are looked at.
    fn keys(&self) -> &[Frame];

    /// An estimate of a series' rows in the requested range, and an interval that holds all of their times.
    fn size(&self, series: u32) -> (usize, Interval);

    /// Whether a series is known to have a row in the requested range, without reading it.
    fn is_known_to_have_rows(&self, _series: u32) -> bool {
        false
    }

    /// An estimate of the bytes that one row of a series takes when it is read, with the text of a string.
    fn row_bytes(&self, _series: u32) -> usize {
        POINT_BYTES
    }

    /// Ascending times at which a very long series can be cut, so that its pieces are read apart.
    fn cuts(&self, series: u32, piece_rows: usize) -> Vec<i64> {
        let (rows, Interval { start, stop }) = self.size(series);
        let pieces = (rows / piece_rows) as i128;
        (1..pieces)
            .map(|at| (i128::from(start) + (i128::from(stop) - i128::from(start)) * at / pieces) as i64)
            .collect()
    }

    /// The rows in `range`, which lies within the requested one, of the ascending `series`.
    ///
    /// Each series is one table in time order, with the columns `_time`, `_value` and then its key, sorted by name.
    /// A series without such rows may be left out. If `_time` is not needed, a row may come with any one of the
    /// ranges that together cover the requested one. Several threads call this at once.
    fn read(&self, series: &[u32], range: Interval) -> Result<Vec<Frame>>;
}
