//! Streams the rows of some series from ClickHouse into a [`Spool`], which holds in memory only what fits.
//!
//! Invariant: no row is used before its whole reply has arrived, so a reply that breaks off is simply asked for again.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use hashbrown::HashMap;

use super::ids::{FieldId, SeriesId};
use super::native::Values;
use super::source::ListedPoints;
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Data, Frame, Spool, TIME, TemporaryFile, Type, VALUE};
use crate::provider::{ScanRequest, WEIGHT};
use crate::time::Interval;

/// Pages are small, so that reading a few series loads little else.
const MOST_PAGE_BYTES: usize = 32 << 10;

/// A statement that gives the rows of some series.
pub(super) struct SeriesSelect {
    /// Its columns are the three parts of the id, the time, whether the value is null, the weight and the value. Each
    /// series' rows ascend by time, and are best kept together.
    pub sql: String,
    /// The type of its values.
    pub ty: Type,
    /// The rows of any other series are dropped.
    pub series: Vec<SeriesId>,
}

/// The columns of a reply that are kept, besides the time.
#[derive(Clone, Copy)]
pub(super) struct RowShape {
    pub has_values: bool,
    pub has_weights: bool,
}

impl RowShape {
    /// The columns that a scan must give.
    pub(super) fn of(request: &ScanRequest) -> RowShape {
        RowShape { has_values: request.needs_value, has_weights: request.demand.has_weights() }
    }
}

/// Consecutive rows of one series, in one page.
#[derive(Clone)]
struct PageSlice {
    series: u32,
    page: usize,
    rows: Range<usize>,
    extent: Interval,
    text_bytes: usize,
}

/// The rows of series that are numbered from 0.
pub(super) struct FetchedRows {
    pages: Spool,
    /// By series, and then in order of time.
    slices: Vec<PageSlice>,
}

/// Turns the reply to one statement into pages.
struct ReplyReader<'a> {
    ty: Type,
    shape: RowShape,
    /// The number of each series whose rows are kept.
    wanted: HashMap<SeriesId, u32>,
    context: &'a Context,
}

impl ReplyReader<'_> {
    /// Adds the rows of the wanted series in a block of the reply.
    fn add(&self, fetched: &mut FetchedRows, block: &[Values; 7]) -> Result<()> {
        let [fields, highs, lows, times, _, _, values] = block;
        let id = |row: usize| SeriesId {
            field: FieldId(fields.words[row]),
            tags_high: highs.words[row],
            tags_low: lows.words[row],
        };
        let (context, count) = (self.context, times.words.len());
        let (page_bytes, mut row) = (context.chunk_bytes().min(MOST_PAGE_BYTES), 0);
        while row < count {
            let (first, page, known_slices) = (row, fetched.pages.frame_count(), fetched.slices.len());
            let mut bytes = 0;
            while row < count && bytes < page_bytes {
                let (start, series, mut text_bytes) = (row, id(row), 0);
                while row < count && bytes < page_bytes && id(row) == series {
                    text_bytes += values.bytes(row).len();
                    bytes += POINT_BYTES + values.bytes(row).len();
                    row += 1;
                }
                let extent = Interval { start: times.words[start] as i64, stop: times.words[row - 1] as i64 + 1 };
                let rows = start - first..row - first;
                fetched.slices.extend(self.wanted.get(&series).map(|&series| PageSlice {
                    series,
                    page,
                    rows,
                    extent,
                    text_bytes,
                }));
            }
            if fetched.slices.len() > known_slices {
                fetched.pages.push(&self.page(block, first..row), context)?;
            }
        }
        Ok(())
    }

    /// Some rows of a block, as one table.
    fn page(&self, [.., times, are_null, weights, values]: &[Values; 7], rows: Range<usize>) -> Frame {
        let ty = self.ty;
        let integers = |column: &Values| column.words[rows.clone()].iter().map(|&it| it as i64).collect::<Vec<_>>();
        let mut columns = vec![Column::row(TIME, Array::from_times(integers(times)))];
        if self.shape.has_values {
            let data = if ty == Type::Str {
                let texts: Vec<_> = rows.clone().map(|row| values.text(row)).collect();
                Array::from_strs(texts.iter().map(|text| &**text)).data().clone()
            } else {
                Data::from_words(ty, values.words[rows.clone()].into())
            };
            let is_valid: BooleanBuffer = are_null.words[rows.clone()].iter().map(|&it| it == 0).collect();
            let nulls = (is_valid.count_set_bits() < rows.len()).then(|| is_valid.into());
            columns.push(Column::row(VALUE, Array::new(data, nulls)));
        }
        if self.shape.has_weights {
            columns.push(Column::row(WEIGHT, integers(weights)));
        }
        Frame::new(columns, [0, rows.len()])
    }
}

impl FetchedRows {
    /// Runs `selects`, and numbers their series by position in `ids`. Of two statements that are for the same series,
    /// the earlier must give the earlier rows.
    pub(super) fn fetch(
        points: &dyn ListedPoints,
        selects: &[SeriesSelect],
        ids: &[SeriesId],
        shape: RowShape,
        context: &Context,
    ) -> Result<FetchedRows> {
        let file = TemporaryFile::new(context);
        let empty = || FetchedRows { pages: Spool::in_file(file.clone()), slices: Vec::new() };
        let mut all = empty();
        let numbers: HashMap<SeriesId, u32> = ids.iter().copied().zip(0..).collect();
        for select in selects {
            let wanted = select.series.iter().filter_map(|id| Some((*id, *numbers.get(id)?))).collect();
            let reader = ReplyReader { ty: select.ty, shape, wanted, context };
            // A block is held whole, and a string may be of any length.
            let has_strings = select.ty == Type::Str && shape.has_values;
            let block_rows = if has_strings { 256 } else { (context.chunk_bytes() / POINT_BYTES).max(256) };
            let statement = points.statement(select.sql.clone(), context).with("max_block_size", block_rows);
            all.append(points.client().select(statement, empty, |rows, block| reader.add(rows, block))?);
        }
        all.slices.sort_by_key(|slice| slice.series);
        Ok(all)
    }

    fn append(&mut self, later: FetchedRows) {
        let pages = self.pages.frame_count();
        self.slices.extend(later.slices.into_iter().map(|slice| PageSlice { page: pages + slice.page, ..slice }));
        self.pages.append(later.pages);
    }

    fn slices_of(&self, series: u32) -> &[PageSlice] {
        let from_series = &self.slices[self.slices.partition_point(|slice| slice.series < series)..];
        &from_series[..from_series.partition_point(|slice| slice.series == series)]
    }

    /// The times and the number of rows of each of a series' slices.
    pub(super) fn extents(&self, series: u32) -> Vec<(Interval, usize)> {
        self.slices_of(series).iter().map(|slice| (slice.extent, slice.rows.len())).collect()
    }

    /// How many rows a series has and their times, if it has any.
    pub(super) fn size(&self, series: u32) -> Option<(usize, Interval)> {
        let sizes = self.slices_of(series).iter().map(|slice| (slice.rows.len(), slice.extent));
        sizes.reduce(|a, b| (a.0 + b.0, a.1.hull(b.1)))
    }

    /// The mean length of a series' strings.
    pub(super) fn text_bytes_per_row(&self, series: u32) -> usize {
        let bytes: usize = self.slices_of(series).iter().map(|slice| slice.text_bytes).sum();
        self.size(series).map_or(0, |(rows, _)| bytes / rows)
    }

    /// A table without a key for each of some series of the type `ty`, with its rows in `range`.
    pub(super) fn read(
        &self,
        series: &[u32],
        ty: Type,
        range: Interval,
        shape: RowShape,
        context: &Context,
    ) -> Result<Frame> {
        let mut columns = vec![(TIME, Type::Time, Vec::new())];
        columns.extend(shape.has_values.then(|| (VALUE, ty, Vec::new())));
        columns.extend(shape.has_weights.then(|| (WEIGHT, Type::Int, Vec::new())));
        let (mut offsets, mut row_count) = (vec![0], 0);
        for &series in series {
            context.check()?;
            let slices = self.slices_of(series);
            let from_start = &slices[slices.partition_point(|slice| slice.extent.stop <= range.start)..];
            for slice in from_start.iter().take_while(|slice| slice.extent.start < range.stop) {
                let page = self.pages.frame(slice.page)?;
                let inside = range.locate(&page.times(TIME)?.0[slice.rows.clone()]);
                let rows = slice.rows.start + inside.start..slice.rows.start + inside.end;
                for ((.., arrays), column) in columns.iter_mut().zip(page.columns()) {
                    // A copy lets go of a page that was loaded from disk.
                    arrays.push(column.array.slice(rows.clone()).detached());
                }
                row_count += rows.len();
            }
            offsets.push(row_count);
        }
        let columns = columns.into_iter().map(|(name, ty, arrays)| Column::row(name, Array::concat(ty, &arrays)));
        Ok(Frame::new(columns.collect(), offsets))
    }
}
