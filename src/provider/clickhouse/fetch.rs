//! Streams the rows of some series from ClickHouse into a [`Spool`], which holds in memory only what fits.
//!
//! Invariant: no row is used before its whole reply has arrived, so a reply that breaks off is simply asked for again.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use hashbrown::HashMap;

use super::ids::{FieldId, SeriesId, TYPES};
use super::native::Values;
use super::select::PointSelect;
use super::sql::{self, PRESENT};
use super::tables::{Table, Tables};
use crate::context::POINT_BYTES;
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Data, Frame, Spool, TIME, TemporaryFile, Type, VALUE};
use crate::provider::storage::BucketSettings;
use crate::provider::{ScanRequest, WEIGHT};
use crate::time::Interval;

/// Pages are small, so that reading a few series loads little else.
const MOST_PAGE_BYTES: usize = 32 << 10;

/// What to fetch of each series.
pub(super) struct PointFetch {
    pub tables: Arc<Tables>,
    pub bucket: BucketSettings,
    pub request: ScanRequest,
    /// Whether the series are all those of their fields, so that ClickHouse need not be told their tags.
    pub whole_fields: bool,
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

impl PointFetch {
    /// Fetches the rows of `ids`, and numbers them by position.
    pub(super) fn run(&self, ids: &[SeriesId]) -> Result<FetchedRows> {
        let ScanRequest { range, needs_value, ref demand, ref context, .. } = self.request;
        let (file, table) = (TemporaryFile::new(context), self.tables.name(Table::Points));
        let empty = || FetchedRows { pages: Spool::in_file(file.clone()), slices: Vec::new() };
        let mut all = empty();
        let numbers: HashMap<SeriesId, u32> = ids.iter().copied().zip(0..).collect();
        for ty in TYPES.into_iter().filter(|_| !range.is_empty()) {
            let mut of_type: Vec<SeriesId> = ids.iter().copied().filter(|id| id.field.ty() == Some(ty)).collect();
            for (condition, some) in sql::series_conditions(&mut of_type, self.whole_fields) {
                let filter = &format!("{} AND {condition}", sql::points_in(self.bucket.id, range));
                let append = self.bucket.append;
                let select = PointSelect { table: &table, filter, range, ty, append, needs_value, demand };
                // A block is held whole, and a string may be of any length.
                let block_rows = if ty == Type::Str && needs_value { 256 } else { context.chunk_bytes() / POINT_BYTES };
                let statement = self.tables.statement(select.sql(), Some(context));
                let wanted: HashMap<SeriesId, u32> = some.iter().map(|id| (*id, numbers[id])).collect();
                let statement = statement.with("max_block_size", block_rows.max(256));
                all.append(
                    self.tables.client.select(statement, empty, |rows, block| self.add(rows, block, ty, &wanted))?,
                );
            }
        }
        all.slices.sort_by_key(|slice| slice.series);
        Ok(all)
    }

    /// Adds the rows of the `wanted` series in a block of the reply.
    fn add(
        &self,
        fetched: &mut FetchedRows,
        block: &[Values; 7],
        ty: Type,
        wanted: &HashMap<SeriesId, u32>,
    ) -> Result<()> {
        let [fields, highs, lows, times, _, _, values] = block;
        let id = |row: usize| SeriesId {
            field: FieldId(fields.words[row]),
            tags_high: highs.words[row],
            tags_low: lows.words[row],
        };
        let (context, count) = (&self.request.context, times.words.len());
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
                fetched.slices.extend(wanted.get(&series).map(|&series| PageSlice {
                    series,
                    page,
                    rows,
                    extent,
                    text_bytes,
                }));
            }
            if fetched.slices.len() > known_slices {
                fetched.pages.push(&self.page(block, ty, first..row), context)?;
            }
        }
        Ok(())
    }

    /// Some rows of a block, as one table.
    fn page(&self, [.., times, states, weights, values]: &[Values; 7], ty: Type, rows: Range<usize>) -> Frame {
        let integers = |column: &Values| column.words[rows.clone()].iter().map(|&it| it as i64).collect::<Vec<_>>();
        let mut columns = vec![Column::row(TIME, Array::from_times(integers(times)))];
        if self.request.needs_value && ty == Type::Str {
            let texts: Vec<_> = rows.clone().map(|row| values.text(row)).collect();
            columns.push(Column::row(VALUE, Array::from_strs(texts.iter().map(|text| &**text))));
        } else if self.request.needs_value {
            let is_valid: BooleanBuffer =
                states.words[rows.clone()].iter().map(|&it| it == u64::from(PRESENT)).collect();
            let nulls = (is_valid.count_set_bits() < rows.len()).then(|| is_valid.into());
            columns
                .push(Column::row(VALUE, Array::new(Data::from_words(ty, values.words[rows.clone()].into()), nulls)));
        }
        if self.request.demand.has_weights() {
            columns.push(Column::row(WEIGHT, integers(weights)));
        }
        Frame::new(columns, [0, rows.len()])
    }
}

impl FetchedRows {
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
    pub(super) fn read(&self, series: &[u32], ty: Type, range: Interval, request: &ScanRequest) -> Result<Frame> {
        let mut columns = vec![(TIME, Type::Time, Vec::new())];
        columns.extend(request.needs_value.then(|| (VALUE, ty, Vec::new())));
        columns.extend(request.demand.has_weights().then(|| (WEIGHT, Type::Int, Vec::new())));
        let (mut offsets, mut row_count) = (vec![0], 0);
        for &series in series {
            request.context.check()?;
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
