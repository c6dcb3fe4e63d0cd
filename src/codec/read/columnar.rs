//! Parquet and Arrow IPC, through the Arrow readers.

mod ipc;
mod layout;
mod meaning;
mod parquet;
mod positioned;
mod selection;
mod times;
mod values;

use arrow::array::RecordBatch;

pub(crate) use self::parquet::{ParquetFile, ParquetFooter};
use super::gather::{Gathered, Gatherer, PointRequest};
use super::header::check_names;
use super::held::HeldRows;
use super::plain::Purpose;
use super::remote::plan_reads;
use super::repeated_hour::RepeatedHours;
use super::roles::{self, ColumnKind, Roles};
use super::stamp::Style;
use super::timing::{self, TimeColumns};
use super::typed::{self, Typed};
use super::{Format, Input, Options};
use crate::context::{Context, guard_decoder};
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{Array, Column, Name, Spill, offsets_of};
use crate::time::Zone;
use ipc::IpcFile;
pub(crate) use meaning::Meaning;
pub(crate) use positioned::Positioned;
use times::LocalTimes;
use values::Converter;
pub(crate) use values::text_of_bytes;

/// A failure of Arrow's or Parquet's decoder.
pub(crate) fn unreadable(error: impl std::fmt::Display) -> Error {
    invalid!("cannot read the file: {error}")
}

/// How much is decoded at once, at most.
#[derive(Clone, Copy)]
struct BatchSize {
    rows: usize,
    bytes: usize,
}

impl BatchSize {
    /// Enough to show what a column of text holds.
    const SAMPLE: BatchSize = BatchSize { rows: 4096, bytes: 4 << 20 };

    fn of_work(context: &Context) -> BatchSize {
        BatchSize { rows: 1 << 17, bytes: context.batch_bytes() }
    }

    /// The rows in a batch, if the file takes `stored_bytes` for each.
    fn rows_of(self, stored_bytes: usize, columns: usize) -> usize {
        /// What it takes to tell which series a row belongs to.
        const KEY_BYTES: usize = 64;
        (self.bytes / (stored_bytes.max(8 * columns) + KEY_BYTES)).clamp(1, self.rows)
    }
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

enum ColumnarFile {
    Parquet(ParquetFile),
    Arrow(IpcFile),
}

/// A file of batches that can be read apart.
pub(crate) struct Columnar<'a> {
    input: &'a Input,
    /// With the time column, if it took a search to find it.
    options: Options,
    content: ColumnarFile,
    pub columns: Vec<(Name, ColumnKind)>,
    meanings: Vec<Meaning>,
    /// The columns that complete the time column.
    parts: Vec<(timing::TimePart, usize)>,
    /// Where each row group or batch begins.
    starts: Vec<usize>,
}

/// What to read of each row.
struct WantedColumns<'a> {
    /// In ascending order.
    columns: Vec<usize>,
    /// The row groups that need not be read, in ascending order.
    skipped_groups: Vec<usize>,
    time: Option<usize>,
    /// The columns that tell series apart.
    tags: &'a [usize],
    /// Whether a time that cannot be held is an error. Otherwise it is null with a warning, as in other columns.
    needs_time: bool,
}

impl WantedColumns<'_> {
    fn skips(&self, group: usize) -> bool {
        self.skipped_groups.binary_search(&group).is_ok()
    }
}

impl<'a> Columnar<'a> {
    pub(crate) fn open(
        input: &'a Input,
        options: &Options,
        purpose: Purpose,
        context: &Context,
    ) -> Result<Columnar<'a>> {
        let bytes = input.positioned(context)?;
        let open = || {
            let (schema, starts, content) = if input.format == Format::Parquet {
                let file = ParquetFile::open(bytes)?;
                let starts = offsets_of(file.metadata().row_groups().iter().map(|it| it.num_rows() as usize));
                (file.schema().clone(), starts, ColumnarFile::Parquet(file))
            } else {
                let file = IpcFile::open(bytes, context)?;
                (file.schema.clone(), file.starts(), ColumnarFile::Arrow(file))
            };
            let names: Vec<Name> = schema.fields().iter().map(|field| field.name().as_str().into()).collect();
            check_names(&names)?;
            let meanings: Vec<Meaning> = schema.fields().iter().map(|field| Meaning::of(field.data_type())).collect();
            let mut columns: Vec<_> = names.into_iter().zip(meanings.iter().map(|meaning| meaning.kind())).collect();
            let (parts, own) = (Vec::new(), options.clone());
            let file = Columnar { input, options: own, content, columns: Vec::new(), meanings, parts, starts };
            typed::find_times(&mut columns, |column| file.first_values(column), options)?;
            Columnar { columns, ..file }.with_time_parts(purpose)
        };
        guard_decoder(open).map_err(|error| input.blame(error))
    }

    /// The ascending `columns` of a row group or batch.
    fn batches(&self, group: usize, columns: &[usize], size: BatchSize) -> Result<Batches> {
        match &self.content {
            ColumnarFile::Arrow(file) => file.batches(group, columns, size),
            ColumnarFile::Parquet(file) => {
                file.batches(group, columns, size.rows_of(file.row_bytes(group, columns), columns.len()))
            }
        }
    }

    /// Whether a page of the `columns` may be so large that only one thread should hold one.
    fn has_large_pages(&self, columns: &[usize], context: &Context) -> bool {
        /// Writers look at the size of a page once in this many rows.
        const PAGE_ROWS: usize = 1024;
        let ColumnarFile::Parquet(file) = &self.content else { return false };
        (0..self.starts.len() - 1).any(|group| PAGE_ROWS * file.row_bytes(group, columns) > context.batch_bytes())
    }

    /// The first values of a column. Times that name no zone are as the file has them.
    fn first_values(&self, column: usize) -> Result<Array> {
        let Some(group) = self.starts.windows(2).position(|ends| ends[0] < ends[1]) else {
            return Ok(Array::from_strs([]));
        };
        let Some(batch) = self.batches(group, &[column], BatchSize::SAMPLE)?.next().transpose()? else {
            return Ok(Array::from_strs([]));
        };
        guard_decoder(|| Converter::new(Zone::UTC).convert(batch.column(0)))
    }

    /// How the time column writes its times.
    pub(crate) fn style(&self, column: usize) -> Result<Style> {
        match self.meanings[column] {
            Meaning::Time { is_local: true, .. } => Ok(Style { zone: self.options.zone, ..Style::default() }),
            Meaning::Time { is_local: false, .. } => Ok(Style::default()),
            _ => typed::style(&self.columns[column].0, &self.first_values(column)?, &self.options),
        }
    }

    /// Whether any column may be the time.
    pub(crate) fn has_times(&self) -> bool {
        !roles::time_candidates(&self.columns, &self.options).is_empty()
    }

    pub(crate) fn roles(&self, bucket: &Name) -> Result<Roles> {
        Roles::decide(&self.columns, self.input, bucket, &self.options).map_err(|error| self.input.blame(error))
    }

    /// Whether Parquet's statistics show that each row has a time in one column and, in a wide table, a value.
    pub(crate) fn has_whole_rows(&self, roles: &Roles) -> bool {
        let ColumnarFile::Parquet(file) = &self.content else { return false };
        file.metadata().row_groups().iter().filter(|group| group.num_rows() > 0).all(|group| {
            let is_full = |column: usize| {
                let chunk = group.columns().iter().find(|it| it.column_path().parts() == [&*roles.names[column]]);
                chunk.is_some_and(|it| {
                    it.column_descr().max_def_level() == 0
                        || it.statistics().and_then(|statistics| statistics.null_count_opt()) == Some(0)
                })
            };
            self.parts.is_empty()
                && roles.time.is_some_and(is_full)
                && (roles.is_long() || roles.fields.iter().filter_map(|field| field.column).any(is_full))
        })
    }

    /// The selected columns of a batch that starts at `first_row`. The local times of `unplaced` stay as they are.
    fn convert(
        &self,
        (batch, first_row): (&RecordBatch, usize),
        selection: &WantedColumns,
        unplaced: Option<usize>,
        context: &Context,
    ) -> Result<Vec<Array>> {
        let mut arrays = vec![Array::from_strs([]); self.columns.len()];
        for (&column, array) in selection.columns.iter().zip(batch.columns()) {
            let (file, name) = (&self.input.name, &self.columns[column].0);
            let mut converter = Converter::new(if unplaced == Some(column) { Zone::UTC } else { self.options.zone });
            let values = guard_decoder(|| converter.convert(array))
                .map_err(|error| error.context(format!("{file}: column \"{name}\"")))?;
            match converter.loss {
                Some(loss) if selection.needs_time && selection.time == Some(column) => {
                    let row = (0..values.len()).find(|&row| array.is_valid(row) && !values.is_valid(row));
                    return Err(invalid!("{}, column \"{name}\": {loss}", self.place(first_row + row.unwrap_or(0))));
                }
                Some(loss) => {
                    context.warn(invalid!("{file}, column \"{name}\": {loss}").help("such cells are read as null"))
                }
                None => {}
            }
            arrays[column] = values;
        }
        Ok(arrays)
    }

    fn place(&self, row: usize) -> String {
        format!("{}, row {}", self.input.name, row + 1)
    }

    /// One state for each row group or batch, which has seen the selected columns of its rows.
    fn fold<S: Send>(
        &self,
        selection: &WantedColumns,
        context: &Context,
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Typed, usize) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let blame = |error| self.input.blame(error);
        let time = selection.time.map(|column| Ok((column, self.style(column)?))).transpose().map_err(blame)?;
        let is_unsettled = |style: Style| !self.parts.is_empty() || !style.epoch && style.zone.fixed_offset().is_none();
        let unsettled = time.filter(|&(_, style)| is_unsettled(style));
        let timing = unsettled.map(|(column, style)| (TimeColumns { column, parts: self.parts.clone() }, style));
        let groups = self.starts.len() - 1;
        let share = self.input.size / groups.max(1) as u64;
        let read_group = |group: usize, hours: &RepeatedHours| {
            let (mut state, mut first_row) = (start(), self.starts[group]);
            if selection.skips(group) {
                context.progress().advance(share);
                return Ok(state);
            }
            for batch in self.batches(group, &selection.columns, BatchSize::of_work(context)).map_err(blame)? {
                context.check()?;
                let batch = batch.map_err(blame)?;
                let arrays = self.convert((&batch, first_row), selection, unsettled.map(|time| time.0), context)?;
                let place = &|row: usize| self.place(first_row + row);
                let mut rows = Typed { columns: &self.columns, arrays, len: batch.num_rows(), time, place };
                if let Some((timing, style)) = &timing {
                    let times = LocalTimes { timing, style: *style, tags: selection.tags, hours };
                    rows.arrays[timing.column] = times.read(&rows, first_row)?;
                }
                work(&mut state, rows, first_row)?;
                first_row += batch.num_rows();
            }
            context.progress().advance(share);
            Ok(state)
        };
        let workers = if self.has_large_pages(&selection.columns, context) { &context.serial() } else { context };
        let pass = |hours: &RepeatedHours| {
            context.progress().add_total(share * groups as u64);
            workers.parallel((0..groups).collect(), |group| read_group(group, hours))
        };
        RepeatedHours::settle(pass)
    }

    /// The points of each row group or batch. `file` is the position of this one among the files.
    pub(crate) fn gather(&self, file: usize, bucket: &Name, request: PointRequest) -> Result<Vec<Gathered>> {
        let PointRequest { filter, context, .. } = request;
        let roles = self.roles(bucket)?;
        let selection = self.select(&roles, filter);
        let start = || Gatherer::new(&roles, request);
        let gatherers =
            self.fold(&selection, context, start, |gatherer, rows, first| gatherer.add(&rows, [file, first, 0]))?;
        Ok(gatherers.into_iter().map(|gatherer| gatherer.gathered).collect())
    }

    /// The rows in their order.
    pub(crate) fn table(&self, spill: &Spill, context: &Context) -> Result<Vec<HeldRows>> {
        let (all, time) = (0..self.columns.len(), roles::sole_time(&self.columns, &self.options));
        let tags: Vec<usize> = all.clone().filter(|&at| self.columns[at].1 == ColumnKind::Text).collect();
        let selection =
            WantedColumns { columns: all.collect(), skipped_groups: Vec::new(), time, tags: &tags, needs_time: false };
        plan_reads(self.remote_ranges_of(&selection), context);
        let is_shown = |column: &Column| self.parts.iter().all(|part| self.columns[part.1].0 != column.name);
        let add = |held: &mut Vec<HeldRows>, rows: Typed, _| {
            HeldRows::hold(&rows.table()?.retain_columns(is_shown), spill, context).map(|rows| held.extend(rows))
        };
        Ok(self.fold(&selection, context, Vec::new, add)?.into_iter().flatten().collect())
    }
}
