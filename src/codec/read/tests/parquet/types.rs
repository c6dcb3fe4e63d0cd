//! Every type, encoding, compression and page version that the Rust writer offers, against Arrow's reader.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, Float64Array, Int64Array, Int64Builder,
    IntervalDayTimeArray, IntervalYearMonthArray, ListArray, MapBuilder, NullArray, RecordBatch, StringArray,
    StringBuilder, StructArray, UInt64Array,
};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, IntervalDayTime, IntervalDayTimeType, IntervalUnit};
use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use super::{Cells, agreed, by_time, table, write};
use crate::provider::parquet::tests::open;
use crate::provider::parquet::{ColumnRoles, Fields};
use crate::time::{DAY, MILLISECOND};

fn all_types() -> Vec<DataType> {
    use DataType::*;
    let item = || Arc::new(Field::new_list_field(Int64, true));
    let mut types = vec![Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
    types.extend([Float16, Float32, Float64, Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView]);
    types.extend([FixedSizeBinary(3), Date32, Date64, Time32(Second), Time32(Millisecond)]);
    types.extend([Time64(Microsecond), Time64(Nanosecond)]);
    types.extend([Interval(IntervalUnit::YearMonth), Interval(IntervalUnit::DayTime)]);
    for scale in [0, 2] {
        types.extend([Decimal32(9, scale), Decimal64(18, scale), Decimal128(8, scale), Decimal128(30, scale)]);
        types.push(Decimal256(50, scale));
    }
    for unit in [Second, Millisecond, Microsecond, Nanosecond] {
        types.extend([Duration(unit), Timestamp(unit, None), Timestamp(unit, Some("+02:00".into()))]);
    }
    types.extend([Utf8, Int64, Float64].map(|values| Dictionary(Int8.into(), values.into())));
    types.extend([List(item()), LargeList(item()), FixedSizeList(item(), 2), ListView(item())]);
    types.push(Struct(vec![Field::new("n", Int64, true)].into()));
    types.push(MapBuilder::new(None, StringBuilder::new(), Int64Builder::new()).finish().data_type().clone());
    types
}

/// Values that come in runs or do not, with few, many or no nulls.
fn column(ty: &DataType, rows: usize, random: &mut Rng) -> ArrayRef {
    let (nulls, changes, mut last) = (random.choice([0, 0, 30, 220]).unwrap(), random.choice([20, 255]).unwrap(), 0);
    let mut next = |_| {
        last = if random.u8(..) < changes { random.i64(0..100) } else { last };
        (random.u8(..) >= nulls).then_some(last)
    };
    let seeds: Vec<Option<i64>> = (0..rows).map(&mut next).collect();
    let integers = |make: fn(i64) -> i64| Int64Array::from_iter(seeds.iter().map(|seed| seed.map(make)));
    let each = || seeds.iter().copied();
    let plain: ArrayRef = match ty {
        DataType::Null => Arc::new(NullArray::new(rows)),
        DataType::Boolean => Arc::new(BooleanArray::from_iter(each().map(|it| Some(it? % 2 == 0)))),
        DataType::Int64 => Arc::new(integers(|it| (it - 50) * (i64::MAX / 50))),
        DataType::UInt64 => Arc::new(UInt64Array::from_iter(each().map(|it| Some(u64::MAX / 99 * it? as u64)))),
        DataType::UInt32 => Arc::new(integers(|it| it * 43_000_000)),
        DataType::Date64 => Arc::new(integers(|it| it * (DAY / MILLISECOND))),
        DataType::Date32 | DataType::Time32(_) => cast(&integers(|it| it * 800), &DataType::Int32).unwrap(),
        DataType::FixedSizeBinary(_) => {
            let bytes = each().map(|it| Some(format!("b{:02}", it?)));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 3).unwrap())
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            Arc::new(IntervalYearMonthArray::from_iter(each().map(|it| Some(it? as i32))))
        }
        DataType::Interval(_) => {
            Arc::new(IntervalDayTimeArray::from_iter(each().map(|it| Some(IntervalDayTime::new(it? as i32, 250)))))
        }
        DataType::Struct(fields) => {
            let members: ArrayRef = Arc::new(integers(|it| it));
            Arc::new(StructArray::new(fields.clone(), vec![members.clone()], members.nulls().cloned()))
        }
        DataType::Map(..) => {
            let mut maps = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
            for seed in each() {
                maps.keys().extend(seed.map(|_| Some("n")));
                maps.values().extend(seed.map(Some));
                maps.append(seed.is_some()).unwrap();
            }
            Arc::new(maps.finish())
        }
        DataType::Dictionary(_, values) => column(values, rows, random),
        ty if ty.is_nested() => {
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(each().map(|it| Some([Some(it?), None]))))
        }
        ty if ty.is_string() || ty.is_binary() => {
            Arc::new(StringArray::from_iter(each().map(|it| Some(format!("é {}", it?)))))
        }
        ty if ty.is_unsigned_integer() || matches!(ty, DataType::Time64(_)) => Arc::new(integers(|it| it * 2)),
        ty if ty.is_numeric() && !ty.is_integer() => {
            Arc::new(Float64Array::from_iter(each().map(|it| Some((it? - 50) as f64 / 4.0))))
        }
        _ => Arc::new(integers(|it| it - 50)),
    };
    cast(&plain, ty).unwrap()
}

/// What the manual says that a cell of Arrow's becomes.
fn expected(array: &ArrayRef, row: usize) -> Option<String> {
    use DataType::*;
    let cell = array.slice(row, 1);
    let to = |ty: DataType| cast(&cell, &ty).unwrap();
    let text = |array: &ArrayRef| array_value_to_string(array, 0).unwrap();
    let count = |array: ArrayRef| cast(&array, &Int64).unwrap().as_primitive::<Int64Type>().value(0).to_string();
    (cell.logical_null_count() == 0).then_some(())?;
    Some(match cell.data_type() {
        Dictionary(_, values) => return expected(&to((**values).clone()), 0),
        Timestamp(_, zone) => count(to(Timestamp(Nanosecond, zone.clone()))),
        Date32 | Date64 => count(to(Timestamp(Nanosecond, None))),
        Duration(_) => count(to(Duration(Nanosecond))),
        Interval(IntervalUnit::DayTime) => {
            let IntervalDayTime { days, milliseconds } = cell.as_primitive::<IntervalDayTimeType>().value(0);
            (i64::from(days) * DAY + i64::from(milliseconds) * MILLISECOND).to_string()
        }
        Decimal32(_, 0) | Decimal64(_, 0) | Decimal128(_, 0) | Decimal256(_, 0) => text(&cell),
        FixedSizeBinary(_) => String::from_utf8(cell.as_fixed_size_binary().value(0).into()).unwrap(),
        Struct(_) | Map(..) => text(&cell).replace("n: ", "\"n\":"),
        ty if ty.is_nested() => text(&cell).replace(", ]", ",null]"),
        ty if ty.is_unsigned_integer() => text(&cell) + "u",
        ty if ty.is_numeric() && !ty.is_integer() => {
            format!("{:?}", to(Float64).as_primitive::<Float64Type>().value(0))
        }
        ty if ty.is_binary() => text(&to(Utf8)),
        _ => text(&cell),
    })
}

/// The encodings of a physical type, besides a dictionary.
fn encodings(physical: Physical) -> &'static [Encoding] {
    use Encoding::*;
    match physical {
        Physical::BOOLEAN => &[PLAIN, RLE],
        Physical::INT32 | Physical::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
        Physical::FLOAT | Physical::DOUBLE => &[PLAIN, BYTE_STREAM_SPLIT, ALP],
        Physical::BYTE_ARRAY => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        Physical::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
        Physical::INT96 => &[PLAIN],
    }
}

/// `encoding` counts through those of each column and then the dictionary. All else is random.
fn properties(batch: &RecordBatch, encoding: usize, version: WriterVersion, random: &mut Rng) -> WriterProperties {
    let compressions = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
    ];
    let mut properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_max_row_group_row_count(Some(random.usize(20..80)))
        .set_data_page_row_count_limit(random.usize(5..50))
        .set_write_batch_size(5)
        .set_dictionary_page_size_limit(if random.u8(0..3) == 0 { 40 } else { 1 << 20 })
        .set_statistics_enabled(random.choice([EnabledStatistics::Chunk, EnabledStatistics::Page]).unwrap());
    for column in ArrowSchemaConverter::new().convert(&batch.schema()).unwrap().columns() {
        let (path, encoding) = (column.path(), encodings(column.physical_type()).get(encoding));
        properties = properties
            .set_column_compression(path.clone(), random.choice(compressions).unwrap())
            .set_column_dictionary_enabled(path.clone(), encoding.is_none())
            .set_column_encoding(path.clone(), encoding.copied().unwrap_or(Encoding::PLAIN));
    }
    properties.build()
}

/// The cells that Arrow's reader finds, and the compressions that the file uses.
fn by_arrow(bytes: &[u8], compressions: &mut BTreeSet<String>) -> Cells {
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(bytes)).unwrap();
    let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    compressions.extend(chunks.map(|chunk| chunk.compression().to_string()));
    let schema = reader.schema().clone();
    let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
    let (batch, mut cells) = (concat_batches(&schema, &batches).unwrap(), Cells::new());
    for (field, array) in schema.fields().iter().zip(batch.columns()).skip(1) {
        cells.extend(
            (0..array.len()).filter_map(|row| Some(((row as i64, field.name().clone()), expected(array, row)?))),
        );
    }
    cells
}

/// Whether the page-level reader takes a file with the columns of `batch`.
fn is_read_by_page(batch: &RecordBatch, bytes: &[u8]) -> bool {
    let is_text = |ty: &DataType| ty.is_string() || matches!(ty, DataType::Dictionary(_, it) if it.is_string());
    let names = |are_tags: bool| {
        let fields = batch.schema_ref().fields().iter().skip(1).filter(|it| is_text(it.data_type()) == are_tags);
        fields.map(|field| field.name().as_str().into()).collect()
    };
    let layout = ColumnRoles {
        time: "time".into(),
        tags: names(true),
        folder_tags: 0,
        fields: Fields::Wide(names(false)),
        measurement: None,
    };
    open(&[super::super::folder(&[("a", bytes)]).path().join("a")], &layout).unwrap().is_some()
}

#[test]
fn all_routes_agree_with_arrows_reader() {
    let (by_page, others): (Vec<_>, Vec<_>) = all_types().into_iter().partition(|ty| {
        let batch = table(9, [("x".into(), column(ty, 9, &mut Rng::with_seed(1)))]);
        is_read_by_page(&batch, &write(&batch, Default::default()))
    });
    let usual = [DataType::Int32, DataType::Float32, DataType::Utf8, DataType::Duration(Microsecond)];
    assert!(usual.iter().all(|ty| by_page.contains(ty)), "{by_page:?}");
    let (all, mut compressions) = ([&by_page[..], &others].concat(), BTreeSet::new());
    let cases = std::env::var("MILLRACE_TEST_CASES").map_or(16, |count| count.parse().unwrap());
    for seed in 0..cases {
        // Sixteen seeds go through each reader, encoding and version together.
        let (random, types) = (&mut Rng::with_seed(seed as u64), [&by_page, &all][seed % 2]);
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][seed / 2 % 2];
        let rows = random.usize(20..90);
        let batch = table(rows, types.iter().enumerate().map(|(at, ty)| (format!("c{at}"), column(ty, rows, random))));
        let bytes = write(&batch, properties(&batch, seed / 4 % 4, version, random));
        assert_eq!(is_read_by_page(&batch, &bytes), seed % 2 == 0, "seed {seed}");
        let (found, expected) = (agreed(&bytes, &by_time()), by_arrow(&bytes, &mut compressions));
        for place @ (_, name) in expected.keys().chain(found.cells.keys()) {
            let field = batch.schema_ref().field_with_name(name).unwrap();
            assert_eq!(found.cells.get(place), expected.get(place), "seed {seed}: {place:?} of {field}");
        }
        assert_eq!(found.warnings, [""; 0], "seed {seed}");
    }
    assert_eq!(compressions.len(), 7, "{compressions:?}");
}
