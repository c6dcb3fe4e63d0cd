//! Opens a Parquet file for every reader, and decodes its row groups into Arrow's arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array as _, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::binary;
use arrow::datatypes::{
    DataType, FieldRef, IntervalDayTime, IntervalDayTimeType, IntervalUnit, IntervalYearMonthType, Schema, SchemaRef,
    TimeUnit, TimestampNanosecondType, TimestampSecondType,
};
use arrow::error::ArrowError;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;

use super::{Batches, Meaning, Positioned, unreadable};
use crate::codec::read::remote::RemoteRange;
use crate::context::guard_decoder;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::Name;
use crate::time::{Interval, SECOND};

/// A file whose footer has been checked: each row group's count of rows fits a `u32`, and no offset is negative.
/// The decoder checks the checksum of every page that has one.
pub(crate) struct ParquetFile {
    pub bytes: Arc<Positioned>,
    footer: ParquetFooter,
}

/// A checked footer, with the schemas to decode by. Clones share it.
#[derive(Clone)]
pub(crate) struct ParquetFooter {
    fine: ArrowReaderMetadata,
    /// Arrow holds only a part of an INT96 or an INTERVAL: its nanoseconds wrap around, and its months are dropped.
    /// Such columns are decoded again with this schema, as seconds and as months.
    coarse: Option<ArrowReaderMetadata>,
}

impl ParquetFooter {
    fn read(bytes: &Positioned) -> Result<ParquetFooter> {
        guard_decoder(|| {
            let metadata = checked(ParquetMetaDataReader::new().parse_and_finish(bytes).map_err(unreadable)?)?;
            let found = ArrowReaderMetadata::try_new(metadata.into(), ArrowReaderOptions::new()).map_err(unreadable)?;
            let (fine, coarse) = (retyped(&found, |ty, _| ty.clone()), retyped(&found, coarse_type));
            let coarse = (coarse != fine).then(|| with_schema(&found, coarse)).transpose()?;
            Ok(ParquetFooter { fine: with_schema(&found, fine)?, coarse })
        })
    }
}

impl ParquetFile {
    /// The footer of an object in object storage is read only once.
    pub(crate) fn open(bytes: Positioned) -> Result<ParquetFile> {
        let kept = bytes.remote().map(|file| &file.object.footer);
        let footer = kept.and_then(|kept| kept.get().cloned()).map_or_else(|| ParquetFooter::read(&bytes), Ok)?;
        if let Some(kept) = kept {
            kept.get_or_init(|| footer.clone());
        }
        Ok(ParquetFile { bytes: bytes.into(), footer })
    }

    pub(crate) fn metadata(&self) -> &ParquetMetaData {
        self.footer.fine.metadata()
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        self.footer.fine.schema()
    }

    /// A column that has one plain value in each row: its position among a row group's chunks, and its meaning.
    pub(crate) fn flat_column(&self, name: &str) -> Option<(usize, Meaning)> {
        let columns = self.footer.fine.parquet_schema().columns();
        let position = columns.iter().position(|it| it.path().parts() == [name] && it.max_rep_level() == 0)?;
        let root = self.footer.fine.parquet_schema().get_column_root_idx(position);
        Some((position, Meaning::of(self.schema().field(root).data_type())))
    }

    /// The position of a flat column of UTF-8. Bytes that are not marked as such may have to be spelled out.
    pub(crate) fn text_column(&self, name: &str) -> Option<usize> {
        let (position, meaning) = self.flat_column(name)?;
        let is_marked = self.footer.fine.parquet_schema().column(position).converted_type() == ConvertedType::UTF8;
        (meaning == Meaning::Text && is_marked).then_some(position)
    }

    /// The positions of the chunks that make up the ascending `columns`.
    pub(super) fn leaves(&self, columns: &[usize]) -> impl Iterator<Item = usize> {
        let schema = self.footer.fine.parquet_schema();
        (0..schema.num_columns()).filter(move |&leaf| columns.binary_search(&schema.get_column_root_idx(leaf)).is_ok())
    }

    /// An interval that holds the times of a chunk, whose integers count `unit` nanoseconds. Also whether statistics
    /// prove that every row has a time that nanoseconds can hold.
    pub(crate) fn time_extent(&self, group: usize, position: usize, unit: i64) -> (Interval, bool) {
        match self.metadata().row_group(group).column(position).statistics() {
            Some(Statistics::Int64(it)) if let Some((low, high)) = it.min_opt().zip(it.max_opt()) => {
                let (start, stop) = (low.saturating_mul(unit), high.saturating_mul(unit).saturating_add(1));
                (Interval { start, stop }, it.null_count_opt() == Some(0) && start > i64::MIN && stop < i64::MAX)
            }
            _ => (Interval::ALL, false),
        }
    }

    /// False if statistics show that a chunk of a [`ParquetFile::text_column`] has none of `values`.
    pub(crate) fn may_hold(&self, group: usize, position: usize, values: &[Name]) -> bool {
        let statistics = self.metadata().row_group(group).column(position).statistics();
        let statistics = statistics.filter(|it| !it.is_min_max_deprecated());
        let bounds = statistics.and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt()));
        bounds.is_none_or(|(low, high)| values.iter().any(|it| (low..=high).contains(&it.as_bytes())))
    }

    /// Where the chunks at `positions` of a row group lie in object storage, in ascending order. None do on a disk.
    pub(crate) fn remote_ranges(&self, group: usize, positions: impl Iterator<Item = usize>) -> Vec<RemoteRange> {
        let Some(file) = self.bytes.remote() else { return Vec::new() };
        let range = |position: usize| {
            let (start, len) = self.metadata().row_group(group).column(position).byte_range();
            start..start + len
        };
        let mut ranges: Vec<Range<u64>> = positions.map(range).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.into_iter().map(|range| (file.object.clone(), range)).collect()
    }

    /// Makes sure that object storage is asked for whole chunks, also where no scan has planned to read them.
    pub(crate) fn plan_chunks(&self, group: usize, positions: impl Iterator<Item = usize>) {
        if let Some(file) = self.bytes.remote() {
            file.plan(self.remote_ranges(group, positions).into_iter().map(|(_, range)| range));
        }
    }

    /// The least and the greatest value of an INT64 column in each row group, as far as statistics tell.
    pub(super) fn extremes(&self, position: usize) -> impl Iterator<Item = i64> {
        let ends = move |group: &RowGroupMetaData| match group.column(position).statistics() {
            Some(Statistics::Int64(it)) => [it.min_opt().copied(), it.max_opt().copied()],
            _ => [None; 2],
        };
        self.metadata().row_groups().iter().flat_map(ends).flatten()
    }

    /// The mean bytes that a row of a group has in the ascending `columns`, without compression.
    pub(super) fn row_bytes(&self, group: usize, columns: &[usize]) -> usize {
        let group = self.metadata().row_group(group);
        let sizes = self.leaves(columns).map(|leaf| group.column(leaf).uncompressed_size());
        let bytes = sizes.fold(0, i64::saturating_add) / group.num_rows().max(1);
        bytes.clamp(0, i32::MAX.into()) as usize
    }

    /// The ascending `columns` of a row group, `rows` at a time.
    pub(super) fn batches(&self, group: usize, columns: &[usize], rows: usize) -> Result<Batches> {
        self.plan_chunks(group, self.leaves(columns));
        let fine = self.decode(&self.footer.fine, group, columns, rows)?;
        let Some(coarse) = &self.footer.coarse else { return Ok(fine) };
        let is_partial = |&column: &usize| coarse.schema().field(column) != self.schema().field(column);
        let partial: Vec<usize> = columns.iter().copied().filter(is_partial).collect();
        if partial.is_empty() {
            return Ok(fine);
        }
        let positions: Vec<usize> = (0..columns.len()).filter(|&at| is_partial(&columns[at])).collect();
        Ok(Box::new(fine.zip(self.decode(coarse, group, &partial, rows)?).map(move |(fine, coarse)| {
            let (schema, mut arrays, _) = fine?.into_parts();
            for (&at, coarse) in positions.iter().zip(coarse?.columns()) {
                arrays[at] = saturated(&arrays[at], coarse).map_err(unreadable)?;
            }
            RecordBatch::try_new(schema, arrays).map_err(unreadable)
        })))
    }

    fn decode(&self, footer: &ArrowReaderMetadata, group: usize, columns: &[usize], rows: usize) -> Result<Batches> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata((*self.bytes).clone(), footer.clone());
        let mask = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
        let builder = builder.with_projection(mask).with_row_groups(vec![group]).with_batch_size(rows);
        let mut reader = guard_decoder(|| builder.build().map_err(unreadable))?;
        let mut rows_left = self.metadata().row_group(group).num_rows() as usize;
        let mut next = move || {
            let batch = guard_decoder(|| reader.next().transpose().map_err(unreadable))?;
            match &batch {
                Some(batch) => rows_left = rows_left.checked_sub(batch.num_rows()).ok_or_else(miscounted)?,
                None if rows_left > 0 => return Err(miscounted()),
                None => {}
            }
            Ok(batch)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

fn miscounted() -> Error {
    invalid!("the file is damaged: a row group does not have as many rows as it says")
}

/// Refuses a footer that makes no sense, and mends the known slips of old writers.
fn checked(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let file = metadata.file_metadata().clone();
    let groups = metadata.into_builder().take_row_groups().into_iter().map(checked_group);
    let groups = groups.collect::<Result<Vec<_>>>()?;
    // Some writers leave the file's own count at zero, and Arrow's reader stops at it.
    let file = FileMetaData::new(
        file.version(),
        groups.iter().map(RowGroupMetaData::num_rows).sum(),
        file.created_by().map(Into::into),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, groups))
}

fn checked_group(mut group: RowGroupMetaData) -> Result<RowGroupMetaData> {
    let hides_rows = group.num_rows() == 0 && group.columns().iter().any(|chunk| chunk.num_values() > 0);
    if hides_rows || u32::try_from(group.num_rows()).is_err() {
        return Err(miscounted());
    }
    group.columns_mut().iter_mut().try_for_each(check_chunk).map(|()| group)
}

fn check_chunk(chunk: &mut ColumnChunkMetaData) -> Result<()> {
    // Some writers give a missing dictionary the offset 0, which is where the magic number stands.
    if chunk.dictionary_page_offset() == Some(0) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build().map_err(unreadable)?;
    }
    if chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) < 0 || chunk.compressed_size() < 0 {
        return Err(invalid!("the file is damaged: a column lies outside it"));
    }
    Ok(())
}

fn with_schema(footer: &ArrowReaderMetadata, schema: Schema) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_schema(schema.into());
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(unreadable)
}

/// The schema to decode with, in which `leaf` has changed the type of each plain value.
fn retyped(footer: &ArrowReaderMetadata, leaf: fn(&DataType, Physical) -> DataType) -> Schema {
    let mut stored = footer.parquet_schema().columns().iter().map(|column| column.physical_type());
    let mut next_leaf = |ty: &DataType| stored.next().map_or_else(|| ty.clone(), |physical| leaf(ty, physical));
    let column = |field: &FieldRef| {
        let field = with_leaves(field, &mut next_leaf);
        // Asking for dictionaries spares the reader from writing out every string.
        let encoded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        if *field.data_type() == DataType::Utf8 { Arc::new((*field).clone().with_data_type(encoded)) } else { field }
    };
    Schema::new(footer.schema().fields().iter().map(column).collect::<Vec<_>>())
}

/// A field without dictionaries, whose plain types `leaf` has changed in the order of the file's columns.
fn with_leaves(field: &FieldRef, leaf: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|it| with_leaves(it, leaf)).collect()),
        DataType::Map(entries, sorted) => DataType::Map(with_leaves(entries, leaf), *sorted),
        DataType::List(item) => DataType::List(with_leaves(item, leaf)),
        DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => DataType::LargeList(with_leaves(item, leaf)),
        DataType::Dictionary(_, values) => leaf(values),
        ty => leaf(ty),
    };
    Arc::new((**field).clone().with_data_type(ty))
}

fn coarse_type(ty: &DataType, physical: Physical) -> DataType {
    match (ty, physical) {
        (DataType::Timestamp(TimeUnit::Nanosecond, _), Physical::INT96) => DataType::Timestamp(TimeUnit::Second, None),
        (DataType::Interval(IntervalUnit::DayTime), _) => DataType::Interval(IntervalUnit::YearMonth),
        _ => ty.clone(),
    }
}

/// `fine`, with the greatest value of its type wherever `coarse` shows that it could not hold the real one.
fn saturated(fine: &ArrayRef, coarse: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match fine.data_type() {
        ty if ty == coarse.data_type() => fine.clone(),
        DataType::Timestamp(_, zone) => {
            let (nanos, seconds) =
                (fine.as_primitive::<TimestampNanosecondType>(), coarse.as_primitive::<TimestampSecondType>());
            let whole = |nanos: i64, seconds: i64| if seconds.abs_diff(nanos / SECOND) <= 1 { nanos } else { i64::MAX };
            Arc::new(binary::<_, _, _, TimestampNanosecondType>(nanos, seconds, whole)?.with_timezone_opt(zone.clone()))
        }
        DataType::Interval(_) => {
            let (lengths, months) =
                (fine.as_primitive::<IntervalDayTimeType>(), coarse.as_primitive::<IntervalYearMonthType>());
            let whole = |length, months| if months == 0 { length } else { IntervalDayTime::MAX };
            Arc::new(binary::<_, _, _, IntervalDayTimeType>(lengths, months, whole)?)
        }
        _ => {
            let (fine, coarse) = (fine.to_data(), coarse.to_data());
            let children = fine.child_data().iter().zip(coarse.child_data());
            let children = children
                .map(|(fine, coarse)| Ok(saturated(&make_array(fine.clone()), &make_array(coarse.clone()))?.to_data()))
                .collect::<Result<_, ArrowError>>()?;
            make_array(fine.into_builder().child_data(children).build()?)
        }
    })
}
