//! Streams the rows of some series from ClickHouse into a [`Spool`], which holds in memory only what fits.
//!
//! Invariant: no row is used before its whole reply has arrived, so a reply that breaks off is simply asked for again.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::buffer::BooleanBuffer;
use hashbrown::{HashMap, HashSet};

use super::client::{Client, Statement};
use super::ids::SeriesId;
use super::native::Values;
use super::source::ListedPoints;
use crate::context::{Context, POINT_BYTES};
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Data, Frame, Name, Spool, TIME, TemporaryFile, Type};
use crate::provider::WEIGHT;
use crate::time::Interval;

/// Pages are small, so that reading a few series loads little else.
const MOST_PAGE_BYTES: usize = 32 << 10;

/// How many statements of one read ClickHouse gets at a time.
pub(super) const STATEMENTS_AT_ONCE: usize = 4;
/// The most columns of values in a reply.
pub(super) const MOST_COLUMNS: usize = 5;

/// A statement that gives the rows of some series.
pub(super) struct RowSelect {
    /// Its columns are those that name the series, the time, a bit for each value that is null, the weight, and the
    /// values. Each series' rows ascend by time, and are best kept together.
    pub sql: String,
    /// A statement like it, whose rows are nulls that show only that their series has rows. It runs afterwards, and
    /// only if some series got none.
    pub sql_for_missing: Option<String>,
    /// The type of each column of values.
    pub types: Vec<Type>,
    pub naming: Naming,
    /// The rows of any other series are dropped.
    pub series: Vec<SeriesId>,
    /// Whether the results of shards must be merged. Otherwise each shard does all the work on its own rows.
    pub merges_shards: bool,
}

/// How the rows of a reply name their series.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Naming {
    /// By the three parts of its id.
    Full,
    /// By [`SeriesId::short`].
    Short,
    /// By its position in [`RowSelect::series`].
    Position,
}

impl Naming {
    fn columns(self) -> usize {
        if self == Naming::Full { 3 } else { 1 }
    }

    /// What those columns hold for a series, followed by zeros.
    fn name(self, position: usize, id: &SeriesId) -> [u64; 3] {
        match self {
            Naming::Full => [id.field.0, id.tags_high, id.tags_low],
            Naming::Short => [id.short(), 0, 0],
            Naming::Position => [position as u64, 0, 0],
        }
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
    select: &'a RowSelect,
    has_weights: bool,
    /// The number of each series whose rows are kept, by its name in the reply.
    wanted: HashMap<[u64; 3], u32>,
    context: &'a Context,
}

impl ReplyReader<'_> {
    fn read(&self, points: &dyn ListedPoints, file: &Arc<TemporaryFile>) -> Result<FetchedRows> {
        let mut rows = self.run(&self.select.sql, points, file)?;
        if let Some(sql) = &self.select.sql_for_missing
            && HashSet::<u32>::from_iter(rows.slices.iter().map(|slice| slice.series)).len() < self.wanted.len()
        {
            rows.append(self.run(sql, points, file)?);
        }
        Ok(rows)
    }

    fn run(&self, sql: &str, points: &dyn ListedPoints, file: &Arc<TemporaryFile>) -> Result<FetchedRows> {
        let RowSelect { types, naming, merges_shards, .. } = self.select;
        // A block is held whole, and a string may be of any length.
        let most_rows = if types.contains(&Type::Str) { 0 } else { self.context.chunk_bytes() / POINT_BYTES };
        let statement = points
            .statement(sql.into(), self.context)
            .with("max_block_size", most_rows.max(256))
            .with("max_query_size", 4 << 20)
            .with("join_use_nulls", 0)
            .with("distributed_group_by_no_merge", u8::from(!merges_shards));
        let run = match naming.columns() + 3 + types.len() {
            4 => Self::run_with_columns::<4>,
            5 => Self::run_with_columns::<5>,
            6 => Self::run_with_columns::<6>,
            7 => Self::run_with_columns::<7>,
            8 => Self::run_with_columns::<8>,
            _ => Self::run_with_columns::<9>,
        };
        run(self, points.client(), statement, file)
    }

    fn run_with_columns<const N: usize>(
        &self,
        client: &Client,
        statement: Statement,
        file: &Arc<TemporaryFile>,
    ) -> Result<FetchedRows> {
        Ok(client.select::<_, N>(statement, || FetchedRows::new(file), |rows, block| self.add(rows, block))?)
    }

    /// Adds the rows of the wanted series in a block of the reply.
    fn add(&self, fetched: &mut FetchedRows, block: &[Values]) -> Result<()> {
        let (names, block) = block.split_at(self.select.naming.columns());
        let (times, values) = (&block[0], &block[3..]);
        let id = |row: usize| std::array::from_fn::<u64, 3, _>(|at| names.get(at).map_or(0, |part| part.words[row]));
        let (context, count) = (self.context, times.words.len());
        let (page_bytes, mut row) = (context.chunk_bytes().min(MOST_PAGE_BYTES), 0);
        while row < count {
            let (first, page, known_slices) = (row, fetched.pages.frame_count(), fetched.slices.len());
            let mut bytes = 0;
            while row < count && bytes < page_bytes {
                let (start, series, mut text_bytes) = (row, id(row), 0);
                while row < count && bytes < page_bytes && id(row) == series {
                    let text: usize = values.iter().map(|column| column.bytes(row).len()).sum();
                    text_bytes += text;
                    bytes += POINT_BYTES + text;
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

    /// Some rows of a block, as one table. The block begins with its times.
    fn page(&self, block: &[Values], rows: Range<usize>) -> Frame {
        let integers = |column: &Values| column.words[rows.clone()].iter().map(|&it| it as i64).collect::<Vec<_>>();
        let mut columns = vec![Column::row(TIME, Array::from_times(integers(&block[0])))];
        for (at, (values, &ty)) in block[3..].iter().zip(&self.select.types).enumerate() {
            let array = if ty == Type::Str {
                let texts: Vec<_> = rows.clone().map(|row| values.text(row)).collect();
                Array::from_strs(texts.iter().map(|text| &**text))
            } else {
                Data::from_words(ty, values.words[rows.clone()].into()).into()
            };
            let is_valid: BooleanBuffer =
                block[1].words[rows.clone()].iter().map(|nulls| nulls >> at & 1 == 0).collect();
            let nulls = (is_valid.count_set_bits() < rows.len()).then(|| is_valid.into());
            columns.push(Column::row(at.to_string(), array.with_nulls(nulls.as_ref())));
        }
        columns.extend(self.has_weights.then(|| Column::row(WEIGHT, integers(&block[2]))));
        Frame::new(columns, [0, rows.len()])
    }
}

/// Gives each of `items` to `work`, on up to `threads` threads of their own, since it mostly waits.
/// After a failure no more are begun.
fn at_once<T: Sync, U: Send + Sync>(
    items: &[T],
    threads: usize,
    context: &Context,
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let (next, outcomes) = (AtomicUsize::new(0), Vec::from_iter(items.iter().map(|_| OnceLock::new())));
    let take_turns = || {
        let _account = context.enter();
        while let at = next.fetch_add(1, Relaxed)
            && at < items.len()
        {
            if outcomes[at].get_or_init(|| work(&items[at])).is_err() {
                next.store(items.len(), Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        // Where no thread can be started, this one does it all.
        (1..threads.min(items.len())).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, take_turns));
        take_turns();
    });
    outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
}

impl FetchedRows {
    fn new(file: &Arc<TemporaryFile>) -> FetchedRows {
        FetchedRows { pages: Spool::in_file(file.clone()), slices: Vec::new() }
    }

    /// Runs `selects`, and numbers their series by position in `ids`. Of two statements that are for the same series,
    /// the earlier must give the earlier rows.
    pub(super) fn fetch(
        points: &dyn ListedPoints,
        selects: &[RowSelect],
        ids: &[SeriesId],
        has_weights: bool,
        context: &Context,
    ) -> Result<FetchedRows> {
        let file = TemporaryFile::new(context);
        let numbers: HashMap<SeriesId, u32> = ids.iter().copied().zip(0..).collect();
        let replies = at_once(selects, STATEMENTS_AT_ONCE.min(context.threads()), context, |select| {
            let numbered = |(at, id)| Some((select.naming.name(at, id), *numbers.get(id)?));
            let wanted = select.series.iter().enumerate().filter_map(numbered).collect();
            ReplyReader { select, has_weights, wanted, context }.read(points, &file)
        })?;
        let mut all = FetchedRows::new(&file);
        replies.into_iter().for_each(|rows| all.append(rows));
        all.slices.sort_by_key(|slice| slice.series);
        Ok(all)
    }

    /// Whether no series has a row.
    pub(super) fn is_empty(&self) -> bool {
        self.slices.is_empty()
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

    /// A table without a key for each of some series, with its rows in `range`. `columns` names and types the time, each
    /// value and any weight.
    pub(super) fn read(
        &self,
        series: &[u32],
        columns: &[(Name, Type)],
        range: Interval,
        context: &Context,
    ) -> Result<Frame> {
        let mut columns: Vec<_> = columns.iter().map(|(name, ty)| (name.clone(), *ty, Vec::new())).collect();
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
