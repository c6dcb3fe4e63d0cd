//! Reads series straight from the pages of Parquet files.
//!
//! A scan decodes only the tags, to learn which rows each series has. Where those are long runs, times and values
//! are decoded later, page by page, as series are asked for. Where series are interleaved, the selected rows are
//! sorted into series at once.

mod cache;
mod hybrid;
mod index;
mod interleaved;
mod listing;
mod numbers;
mod pages;
mod series;
mod tag_sets;
mod tags;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::{Request, SeriesSet, Source};
use crate::context::{Context, guard_decoder};
use crate::diagnostic::{Error, Result};
use crate::frame::{Array, Cell, Column, FIELD, Frame, MEASUREMENT, Name, Spill, Type, VALUE};
use crate::time::{Interval, MICROSECOND, MILLISECOND};
use pages::{Chunk, unreadable};

/// What the columns of a file mean.
#[derive(Clone, Debug)]
pub struct Layout {
    pub time: Name,
    /// The columns that tell series apart, with `_field` and `_measurement` if the file has them.
    pub tags: Vec<Name>,
    pub fields: Fields,
    /// The measurement, if no column gives it.
    pub measurement: Option<Name>,
}

#[derive(Clone, Debug)]
pub enum Fields {
    /// Each row is one point, with its value in `_value`.
    Long,
    /// Each of these columns is a field.
    Wide(Vec<Name>),
}

impl Layout {
    /// The keys of `count` series that have the numbered `tags`, and their values in `column` of the file's numbers.
    fn keys(&self, tags: &[(usize, Array)], column: usize, count: usize) -> Frame {
        let field = if let Fields::Wide(names) = &self.fields { names.get(column - 1) } else { None };
        let constants = [(MEASUREMENT, self.measurement.as_ref()), (FIELD, field)]
            .into_iter()
            .filter_map(|(name, value)| Some(Column::key(name, Array::constant(Type::Str, Cell::Str(value?), count))));
        let tags = tags.iter().map(|(tag, values)| Column::key(self.tags[*tag].clone(), values.clone()));
        constants.fold(Frame::single_rows(tags.collect(), count), Frame::with_column).sorted_by_name()
    }
}

/// `None` if the files need the general reader: unless each has all of the layout's columns, with text for tags,
/// a timestamp for time, and numbers or booleans of the same types for fields.
pub fn open(paths: &[PathBuf], layout: &Layout) -> Result<Option<Arc<dyn Source>>> {
    let open = |path: &PathBuf| File::open(path, layout).map_err(|error| error.context(path.display()));
    let Some(files) = paths.iter().map(open).collect::<Result<Option<Vec<File>>>>()? else { return Ok(None) };
    let types = |file: &File| file.numbers.iter().map(|column| column.ty).collect::<Vec<_>>();
    if files.is_empty() || files.iter().any(|file| types(file) != types(&files[0])) {
        return Ok(None);
    }
    Ok(Some(Arc::new(Files { files, layout: layout.clone() })))
}

struct Files {
    files: Vec<File>,
    layout: Layout,
}

struct File {
    path: PathBuf,
    map: Arc<Mmap>,
    bytes: Arc<Bytes>,
    meta: ParquetMetaData,
    tags: Vec<usize>,
    /// The time column, and then the fields.
    numbers: Vec<NumberColumn>,
}

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The position of the time column in [`File::numbers`].
const TIMES: usize = 0;

#[derive(Clone, Copy)]
struct NumberColumn {
    position: usize,
    ty: Type,
    /// What to multiply by, to turn a timestamp into nanoseconds.
    scale: i64,
}

/// A row group that may hold rows that the scan wants.
#[derive(Clone, Copy)]
struct Group {
    file: usize,
    number: usize,
    rows: usize,
    extent: Interval,
    /// Its statistics prove that every row has a time in the requested range.
    inside: bool,
}

impl File {
    fn open(path: &PathBuf, layout: &Layout) -> Result<Option<File>> {
        // SAFETY: the mapping is only read. As with any mapped file, it must not be truncated while a query runs.
        let map = Arc::new(unsafe { Mmap::map(&std::fs::File::open(path)?)? });
        let bytes = Bytes::from_owner(SharedMap(map.clone()));
        let meta = guard_decoder(|| ParquetMetaDataReader::new().parse_and_finish(&bytes).map_err(unreadable))?;
        let columns = meta.file_metadata().schema_descr().columns();
        let find = |name: &str| columns.iter().position(|it| it.path().parts() == [name] && it.max_rep_level() == 0);
        let tag = |name: &Name| find(name).filter(|&at| columns[at].converted_type() == ConvertedType::UTF8);
        let number = |name: &Name| find(name).and_then(|position| NumberColumn::new(position, &columns[position]));
        let fields = if let Fields::Wide(names) = &layout.fields { &names[..] } else { &[VALUE.into()] };
        let tags = layout.tags.iter().map(tag).collect::<Option<Vec<_>>>();
        let numbers = [&layout.time].into_iter().chain(fields).map(number).collect::<Option<Vec<_>>>();
        let plausible = |numbers: &Vec<NumberColumn>| {
            numbers.iter().enumerate().all(|(at, column)| (column.ty == Type::Time) == (at == TIMES))
                && meta.row_groups().iter().all(|group| u32::try_from(group.num_rows()).is_ok())
                && meta.row_groups().iter().flat_map(|group| group.columns()).all(|chunk| {
                    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) >= 0
                        && chunk.compressed_size() >= 0
                })
        };
        let Some((tags, numbers)) = tags.zip(numbers.filter(plausible)) else { return Ok(None) };
        Ok(Some(File { path: path.clone(), map, bytes: Arc::new(bytes), meta, tags, numbers }))
    }

    fn chunk(&self, group: Group, position: usize) -> Chunk<'_> {
        Chunk { file: &self.bytes, meta: self.meta.row_group(group.number).column(position), rows: group.rows }
    }

    /// Unmaps a chunk that has been read, so that a large file does not count towards the process's memory.
    fn release(&self, group: Group, position: usize, context: &Context) {
        let (start, length) = self.chunk(group, position).meta.byte_range();
        #[cfg(unix)]
        if self.map.len() > context.resources().memory_limit / 8
            && start.saturating_add(length) <= self.map.len() as u64
        {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is shared and never written, so these bytes read the same when they are mapped again.
            _ = unsafe { self.map.unchecked_advise_range(advice, start as usize, length as usize) };
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.context(self.path.display())
    }
}

impl NumberColumn {
    fn new(position: usize, column: &ColumnDescriptor) -> Option<NumberColumn> {
        let (ty, scale) = match (column.physical_type(), column.logical_type_ref(), column.converted_type()) {
            (Physical::INT64, Some(LogicalType::Timestamp(stamp)), _) => match stamp.unit {
                TimeUnit::MILLIS => (Type::Time, MILLISECOND),
                TimeUnit::MICROS => (Type::Time, MICROSECOND),
                TimeUnit::NANOS => (Type::Time, 1),
            },
            (Physical::INT64, _, ConvertedType::UINT_64) => (Type::UInt, 1),
            (Physical::INT32 | Physical::INT64, None, ConvertedType::NONE)
            | (_, _, ConvertedType::INT_8 | ConvertedType::INT_16 | ConvertedType::INT_32 | ConvertedType::INT_64) => {
                (Type::Int, 1)
            }
            (Physical::FLOAT | Physical::DOUBLE, ..) => (Type::Float, 1),
            (Physical::BOOLEAN, ..) => (Type::Bool, 1),
            _ => return None,
        };
        Some(NumberColumn { position, ty, scale })
    }
}

impl Files {
    /// The time column, and then the fields. Their types are the same in every file.
    fn numbers(&self) -> &[NumberColumn] {
        &self.files[0].numbers
    }

    /// The row groups that statistics cannot rule out.
    fn groups(&self, request: &Request) -> Vec<Group> {
        let lookups = request.lookups();
        let mut groups = Vec::new();
        for (position, file) in self.files.iter().enumerate() {
            for (number, meta) in file.meta.row_groups().iter().enumerate() {
                let time = file.numbers[TIMES];
                let (extent, complete) = match meta.column(time.position).statistics() {
                    Some(Statistics::Int64(it)) if let Some((low, high)) = it.min_opt().zip(it.max_opt()) => {
                        let stop = high.saturating_mul(time.scale).saturating_add(1);
                        (
                            Interval { start: low.saturating_mul(time.scale), stop },
                            it.null_count_opt() == Some(0) && stop < i64::MAX && low.checked_mul(time.scale).is_some(),
                        )
                    }
                    _ => (Interval::ALL, false),
                };
                let may_hold = |(name, values): &(Name, Vec<Name>)| {
                    let column =
                        self.layout.tags.iter().position(|tag| tag == name).map(|tag| meta.column(file.tags[tag]));
                    let statistics = column.and_then(|it| it.statistics()).filter(|it| !it.is_min_max_deprecated());
                    let bounds = statistics.and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt()));
                    bounds.is_none_or(|(low, high)| values.iter().any(|it| (low..=high).contains(&it.as_bytes())))
                };
                let wanted = extent.intersect(request.range);
                if meta.num_rows() > 0 && !wanted.is_empty() && lookups.iter().all(may_hold) {
                    let (rows, inside) = (meta.num_rows() as usize, complete && wanted == extent);
                    groups.push(Group { file: position, number, rows, extent: wanted, inside });
                }
            }
        }
        groups
    }
}

impl Source for Files {
    fn scan(self: Arc<Self>, request: &Request) -> Result<Arc<dyn SeriesSet>> {
        let groups = self.groups(request);
        // Each share meets every series of an interleaved file again, so there are only a few.
        let shares: Vec<&[Group]> = groups.chunks(groups.len().div_ceil(request.context.threads()).max(1)).collect();
        let spill = Spill::new(&request.context);
        let indexes = request.context.parallel(shares, |groups| index::Index::build(&self, groups, request, &spill))?;
        let listing = listing::Listing::new(&self, indexes, index::stripe_rows(request));
        Ok(Arc::new(series::Selected { files: self, request: request.clone(), listing }))
    }
}
