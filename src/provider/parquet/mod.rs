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
mod read_ahead;
mod series;
mod stripes;
mod tag_sets;
mod tags;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;

use parquet::basic::Type as Physical;
use parquet::file::statistics::Statistics;

use super::{Provider, ScanRequest, SeriesSet};
use crate::codec::read::Input;
use crate::codec::read::columnar::{Meaning, ParquetFile};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Array, Cell, Column, FIELD, Frame, MEASUREMENT, Name, Spill, Type, VALUE};
use crate::time::Interval;
use index::ScanIndex;
use listing::Listing;
use pages::ColumnChunk;
use series::ParquetSeries;

/// What the columns of a file mean.
#[derive(Clone, Debug)]
pub(crate) struct ColumnRoles {
    pub time: Name,
    /// The columns that tell series apart, with `_field` and `_measurement` if the file has them.
    pub tags: Vec<Name>,
    /// How many of the `tags`, at their end, are no columns but come from the names of each file's folders.
    pub folder_tags: usize,
    pub fields: Fields,
    /// The measurement, if no column gives it.
    pub measurement: Option<Name>,
}

#[derive(Clone, Debug)]
pub(crate) enum Fields {
    /// Each row is one point, with its value in `_value`.
    Long,
    /// Each of these columns is a field.
    Wide(Vec<Name>),
}

impl ColumnRoles {
    /// The key columns that no column of the file gives, for the series in `column` of the file's numbers.
    fn constants(&self, column: usize) -> impl Iterator<Item = (&'static str, &Name)> {
        let field = if let Fields::Wide(names) = &self.fields { names.get(column - 1) } else { None };
        let both = [(MEASUREMENT, self.measurement.as_ref()), (FIELD, field)];
        both.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// The keys of `count` series that have the numbered `tags`, and their values in `column` of the file's numbers.
    fn keys(&self, tags: &[(usize, Array)], column: usize, count: usize) -> Frame {
        let constant =
            |(name, value): (&str, &Name)| Column::key(name, Array::constant(Type::Str, Cell::Str(value), count));
        let constants = self.constants(column).map(constant);
        let tags = tags.iter().map(|(tag, values)| Column::key(self.tags[*tag].clone(), values.clone()));
        constants.fold(Frame::single_rows(tags.collect(), count), Frame::with_column).sorted_by_name()
    }
}

/// `None` if the files need the general reader: unless each has all of the columns that `roles` names, with text for tags,
/// a timestamp for time, and numbers or booleans of the same types for fields.
pub(crate) fn open(inputs: &[Input], roles: &ColumnRoles, context: &Context) -> Result<Option<Arc<dyn Provider>>> {
    let open = |input: &Input| MountedFile::open(input, roles, context);
    let Some(files) = inputs.iter().map(open).collect::<Result<Option<Vec<MountedFile>>>>()? else { return Ok(None) };
    let types = |file: &MountedFile| file.numbers.iter().map(|column| column.ty).collect::<Vec<_>>();
    if files.is_empty() || files.iter().any(|file| types(file) != types(&files[0])) {
        return Ok(None);
    }
    Ok(Some(Arc::new(ParquetFiles { files, roles: roles.clone() })))
}

struct ParquetFiles {
    files: Vec<MountedFile>,
    roles: ColumnRoles,
}

struct MountedFile {
    name: String,
    parquet: ParquetFile,
    tags: Vec<usize>,
    /// The values of the tags that follow those.
    folder_tags: Vec<Name>,
    /// The time column, and then the fields.
    numbers: Vec<NumberColumn>,
}

/// The position of the time column in [`MountedFile::numbers`].
const TIMES: usize = 0;

#[derive(Clone, Copy)]
struct NumberColumn {
    position: usize,
    ty: Type,
    /// What to multiply by, to turn a timestamp or a duration into nanoseconds.
    scale: i64,
}

/// A row group that may hold rows that the scan wants.
#[derive(Clone, Copy)]
struct RowGroup {
    file: usize,
    number: usize,
    rows: usize,
    extent: Interval,
    /// Its statistics prove that every row has a time that nanoseconds can hold.
    is_bounded: bool,
    /// Its statistics prove that every row has a time in the requested range.
    inside: bool,
}

impl MountedFile {
    fn open(input: &Input, roles: &ColumnRoles, context: &Context) -> Result<Option<MountedFile>> {
        let parquet = ParquetFile::open(input.positioned(context)?).map_err(|error| error.context(&input.name))?;
        let fields = if let Fields::Wide(names) = &roles.fields { &names[..] } else { &[VALUE.into()] };
        let (stored, of_folders) = roles.tags.split_at(roles.tags.len() - roles.folder_tags);
        let tags = stored.iter().map(|name| parquet.text_column(name)).collect::<Option<Vec<_>>>();
        let value = |name: &Name| input.tags.iter().find(|tag| tag.0 == *name).map(|tag| tag.1.clone());
        let Some(folder_tags) = of_folders.iter().map(value).collect() else { return Ok(None) };
        let numbers = [&roles.time].into_iter().chain(fields).map(|name| NumberColumn::find(&parquet, name));
        let has_one_time = |numbers: &Vec<NumberColumn>| {
            numbers.iter().enumerate().all(|(at, column)| (column.ty == Type::Time) == (at == TIMES))
        };
        let numbers = numbers.collect::<Option<Vec<_>>>().filter(has_one_time);
        Ok(tags.zip(numbers).map(|(tags, numbers)| MountedFile {
            name: input.name.clone(),
            parquet,
            tags,
            folder_tags,
            numbers,
        }))
    }

    fn chunk(&self, group: RowGroup, position: usize) -> ColumnChunk<'_> {
        let meta = self.parquet.metadata().row_group(group.number).column(position);
        ColumnChunk { file: &self.parquet.bytes, meta, rows: group.rows }
    }

    fn blame(&self, error: Error) -> Error {
        self.parquet.bytes.check_reads().err().unwrap_or(error).context(&self.name)
    }
}

impl NumberColumn {
    /// `None` unless the column is stored as plain numbers that need at most a multiplication.
    fn find(file: &ParquetFile, name: &str) -> Option<NumberColumn> {
        let (position, meaning) = file.flat_column(name)?;
        let scale = meaning.scale();
        let always_fits = || {
            file.metadata().row_groups().iter().all(|group| match group.column(position).statistics() {
                Some(it) if it.null_count_opt() == Some(group.num_rows() as u64) => true,
                Some(Statistics::Int64(it)) => {
                    [it.min_opt(), it.max_opt()].iter().all(|end| end.and_then(|end| end.checked_mul(scale)).is_some())
                }
                _ => false,
            })
        };
        let is_plain = match (meaning, file.metadata().file_metadata().schema_descr().column(position).physical_type())
        {
            // One that nanoseconds cannot hold becomes null, which the general reader sees to.
            (Meaning::Duration { .. }, Physical::INT64) => scale == 1 || always_fits(),
            (Meaning::Time { .. } | Meaning::Int | Meaning::UInt, Physical::INT64)
            | (Meaning::Int, Physical::INT32)
            | (Meaning::Float, Physical::FLOAT | Physical::DOUBLE)
            | (Meaning::Bool, Physical::BOOLEAN) => true,
            _ => false,
        };
        is_plain.then_some(NumberColumn { position, ty: meaning.ty(), scale })
    }
}

impl ParquetFiles {
    /// The time column, and then the fields. Their types are the same in every file.
    fn numbers(&self) -> &[NumberColumn] {
        &self.files[0].numbers
    }

    /// The row groups that statistics cannot rule out.
    fn groups(&self, request: &ScanRequest) -> Vec<RowGroup> {
        let lookups = request.lookups();
        let mut groups = Vec::new();
        for (position, file) in self.files.iter().enumerate() {
            for (number, meta) in file.parquet.metadata().row_groups().iter().enumerate() {
                let time = file.numbers[TIMES];
                let (extent, is_bounded) = file.parquet.time_extent(number, time.position, time.scale);
                let may_hold = |(name, values): &(Name, Vec<Name>)| {
                    let tag = self.roles.tags.iter().position(|tag| tag == name);
                    tag.is_none_or(|tag| match file.tags.get(tag) {
                        Some(&position) => file.parquet.may_hold(number, position, values),
                        None => values.contains(&file.folder_tags[tag - file.tags.len()]),
                    })
                };
                let wanted = extent.intersect(request.range);
                if meta.num_rows() > 0 && !wanted.is_empty() && lookups.iter().all(may_hold) {
                    let (rows, inside) = (meta.num_rows() as usize, is_bounded && wanted == extent);
                    groups.push(RowGroup { file: position, number, rows, extent: wanted, is_bounded, inside });
                }
            }
        }
        groups
    }
}

impl ParquetFiles {
    /// The index of each share of the row groups, in file order.
    fn index(&self, request: &ScanRequest) -> Result<Vec<ScanIndex>> {
        /// About what it takes to number one set of tags.
        const TAG_SET_BYTES: usize = 64;
        let (groups, context) = (self.groups(request), &request.context);
        self.plan_tags(&groups, request);
        let attempt = |shares: Vec<&[RowGroup]>, most_tag_sets: usize| {
            let spill = Spill::new(context);
            let indexes =
                context.parallel(shares, |groups| ScanIndex::build(self, groups, most_tag_sets, request, &spill))?;
            Ok::<_, Error>(indexes.into_iter().collect::<Option<Vec<_>>>())
        };
        // Each share meets every series of an interleaved file again, so there are only a few, and only one if the
        // series are too many to number on every thread.
        let shares: Vec<&[RowGroup]> = groups.chunks(groups.len().div_ceil(context.threads()).max(1)).collect();
        if shares.len() > 1
            && let Some(indexes) = attempt(shares, context.batch_bytes() / TAG_SET_BYTES)?
        {
            return Ok(indexes);
        }
        Ok(attempt(vec![&groups], usize::MAX)?.unwrap_or_default())
    }
}

impl Provider for ParquetFiles {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let indexes = self.index(request)?;
        self.plan_rows_in_place(&indexes, request);
        let listing = Listing::new(&self, indexes, request)?;
        Ok(Arc::new(ParquetSeries {
            files: self,
            request: request.clone(),
            listing,
            repeat_warning: Default::default(),
        }))
    }
}
