//! The page-level Parquet reader against the same series held in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use crate::codec::read::{Input, Options};
use crate::context::{Cancel, Context, Resources};
use crate::plan::tests::rules::{answer, pipeline};
use crate::provider::Provider;
use crate::provider::files::mount;
use crate::provider::parquet::{ColumnRoles, Fields};
use crate::testing::run_on;
use crate::testing::series::{Series, engine, random_series, source};
use crate::time::{MILLISECOND, SECOND};

const TAGS: [&str; 4] = ["_field", "_measurement", "host", "rack"];

fn write(series: &[Series], path: &Path, random: &mut Rng) {
    write_tags(series, &TAGS, path, random)
}

/// Writes the points by series, by time or shuffled, with random sizes and encodings.
fn write_tags(series: &[Series], tags: &[&'static str], path: &Path, random: &mut Rng) {
    let mut rows: Vec<_> =
        series.iter().flat_map(|series| series.points.iter().map(move |point| (series, point))).collect();
    match random.u8(0..3) {
        0 => {}
        1 => rows.sort_by_key(|(_, point)| point.0),
        _ => random.shuffle(&mut rows),
    }
    let tag = |name: &str| -> ArrayRef {
        let value = |series: &Series| series.tags.iter().find(|tag| tag.0 == name).map(|tag| tag.1.clone());
        Arc::new(rows.iter().map(|(series, _)| value(series)).collect::<StringArray>())
    };
    let times = TimestampMillisecondArray::from_iter_values(rows.iter().map(|(_, point)| point.0 / MILLISECOND));
    let values: Float64Array = rows.iter().map(|(_, point)| point.1).collect();
    let numbers: [(&str, ArrayRef); 2] = [("_time", Arc::new(times)), ("_value", Arc::new(values))];
    let batch =
        RecordBatch::try_from_iter(numbers.into_iter().chain(tags.iter().map(|&name| (name, tag(name))))).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(random.usize(5..300)))
        .set_data_page_row_count_limit(random.usize(3..100))
        .set_write_batch_size(3)
        .set_dictionary_enabled(random.u8(0..4) > 0)
        .set_dictionary_page_size_limit(if random.bool() { 20 } else { 1 << 20 })
        .set_statistics_enabled(if random.u8(0..4) > 0 { EnabledStatistics::Chunk } else { EnabledStatistics::None })
        .set_writer_version(if random.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
        .set_compression(if random.bool() { Compression::SNAPPY } else { Compression::UNCOMPRESSED });
    let file = std::fs::File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

/// The page-level reader of local files.
pub(crate) fn open(paths: &[PathBuf], roles: &ColumnRoles) -> crate::Result<Option<Arc<dyn Provider>>> {
    let context = Context::new(Resources::new(1)?, Cancel::default());
    let inputs = paths.iter().map(|path| Input::open(path, &Options::default(), &context));
    super::open(&inputs.collect::<crate::Result<Vec<_>>>()?, roles, &context)
}

fn layout(fields: Fields) -> ColumnRoles {
    ColumnRoles { time: "_time".into(), tags: TAGS.map(Into::into).into(), folder_tags: 0, fields, measurement: None }
}

#[test]
fn pages_give_the_series_that_were_written() {
    let folder = tempfile::tempdir().unwrap();
    let engines = [engine(1 << 16, 1, true), engine(2, 3, true)];
    let queries = [
        "range(start: 0, stop: 40)",
        r#"range(start: 7, stop: 31) |> filter(fn: (r) => r._field == "b" and r.host != "h2")"#,
        r#"range(start: 7, stop: 31) |> filter(fn: (r) => r.host == "h1" or r.host == "h0") |> sum()"#,
        r#"range(start: 0, stop: 40) |> filter(fn: (r) => r.rack == "r1") |> group() |> count()"#,
    ];
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let (series, path) = (random_series(random), folder.path().join(format!("{seed}.parquet")));
        write(&series, &path, random);
        let file = open(&[path], &layout(Fields::Long)).unwrap().unwrap();
        for (engine, query) in engines.iter().flat_map(|engine| queries.map(|query| (engine, query))) {
            engine.mount("file", file.clone());
            engine.mount("memory", source(&series));
            let answer = |bucket| run_on(engine, &format!("from(bucket: \"{bucket}\") |> {query}"));
            assert_eq!(answer("file"), answer("memory"), "seed {seed}: {query}");
        }
    }
}

#[test]
fn tags_from_folders_give_the_series_that_columns_would() {
    let (folder, context) = (tempfile::tempdir().unwrap(), Context::new(Resources::new(1).unwrap(), Cancel::default()));
    let mut engines = [engine(1 << 16, 1, true), engine(2, 2, true)];
    engines[1].resources.working_limit = Some(4 << 10);
    let queries = [
        "range(start: 0, stop: 40)",
        r#"range(start: 7, stop: 31) |> filter(fn: (r) => r._field == "b" and r.host != "h2")"#,
        r#"range(start: 0, stop: 40) |> filter(fn: (r) => r.rack == "r1") |> group() |> count()"#,
    ];
    for seed in 0..24 {
        let (random, stored) = (&mut Rng::with_seed(seed), seed as usize % TAGS.len());
        let mut series = random_series(random);
        series.retain(|series| series.tags.len() == TAGS.len());
        series.sort_by(|a, b| a.tags[stored..].cmp(&b.tags[stored..]));
        let save = |(number, own): (usize, &[Series])| {
            let path = folder.path().join(format!("{seed}-{number}.parquet"));
            write_tags(own, &TAGS[..stored], &path, random);
            let tags = own[0].tags[stored..].iter().map(|(name, value)| ((*name).into(), value.as_str().into()));
            Input::open(&path, &Options::default(), &context).unwrap().with_tags(tags.collect())
        };
        let inputs: Vec<_> =
            series.chunk_by(|a, b| a.tags[stored..] == b.tags[stored..]).enumerate().map(save).collect();
        let roles = ColumnRoles { folder_tags: TAGS.len() - stored, ..layout(Fields::Long) };
        let files = super::open(&inputs, &roles, &context).unwrap().unwrap();
        for (engine, query) in engines.iter().flat_map(|engine| queries.map(|query| (engine, query))) {
            engine.mount("files", files.clone());
            engine.mount("memory", source(&series));
            let answer = |bucket| run_on(engine, &format!("from(bucket: \"{bucket}\") |> {query}"));
            assert_eq!(answer("files"), answer("memory"), "seed {seed}: {query}");
        }
    }
}

#[test]
fn long_series_are_read_in_pieces_without_changing_any_pipeline() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), engine(1 << 16, 1, false));
    let (mut tight, mut answered) = ([engine(1, 2, true), engine(2, 2, true), engine(1 << 16, 2, true)], 0);
    tight[1].resources.memory_limit = 5 << 10;
    let cases = std::env::var("MILLRACE_TEST_CASES").map_or(200, |count| count.parse().unwrap());
    for seed in 0..cases {
        let random = &mut Rng::with_seed(seed);
        let (mut series, path) = (random_series(random), folder.path().join(format!("{seed}.parquet")));
        let has_rack = random.bool();
        series.retain(|series| has_rack == (series.tags.len() == TAGS.len()));
        write(&series, &path, random);
        plain.mount("b", source(&series));
        let script = pipeline(random);
        let Some(expected) = answer(&plain, &script) else { continue };
        for engine in &tight {
            engine.mount("b", open(std::slice::from_ref(&path), &layout(Fields::Long)).unwrap().unwrap());
            match answer(engine, &script) {
                Some(found) => {
                    assert_eq!(found, expected, "seed {seed}: {script}");
                    answered += 1;
                }
                None => assert!(run_on(engine, &script).contains("more memory"), "seed {seed}: {script}"),
            }
        }
    }
    assert!(answered > cases * 2, "only {answered} pipelines ran");
}

#[test]
fn windows_of_long_series_are_joined_in_pieces() {
    let (plain, mut tight) = (engine(1 << 16, 1, false), engine(2, 2, true));
    tight.resources.memory_limit = 8 << 10;
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let data = source(&random_series(random));
        let mut side = |field| {
            let (every, stamp) = (random.u8(1..9), random.choice(["_start", "_stop"]).unwrap());
            let (reducer, empty) = (random.choice(["sum", "last", "spread"]).unwrap(), random.bool());
            format!(
                r#"from(bucket: "b") |> range(start: 1, stop: 37)
                |> filter(fn: (r) => r._field == "{field}" and exists r.rack and r._value > 1.0) |> drop(columns: ["_field"])
                |> aggregateWindow(every: {every}s, fn: {reducer}, createEmpty: {empty}, timeSrc: "{stamp}")"#
            )
        };
        let join = "fn: (left, right) => ({left with other: right._value})";
        let join = format!("promql.join(left: {}, right: {}, {join})", side("a"), side("b"));
        let script = format!("import \"internal/promql\"\n{join}");
        [&plain, &tight].iter().for_each(|engine| engine.mount("b", data.clone()));
        assert_eq!(run_on(&tight, &script), run_on(&plain, &script), "seed {seed}: {script}");
    }
}

/// Many series that mostly share their times, with so many tags that their codes fill more than a word.
fn series_on_a_grid(tags: &[&'static str], random: &mut Rng) -> Vec<Series> {
    let gaps = random.choice([0, 1, 30]).unwrap();
    let series = |number: usize| {
        let value = |at: usize| format!("v{}", number * (at + 1) % 61);
        let seconds = if random.u8(0..9) > 0 { 0..12 } else { random.i64(0..6)..random.i64(6..12) };
        let point = |second| (random.u8(..) >= gaps).then(|| (second * SECOND, Some(f64::from(random.i8(..)))));
        Series {
            tags: tags.iter().enumerate().map(|(at, &name)| (name, value(at))).collect(),
            points: seconds.filter_map(point).collect(),
        }
    };
    (0..60).map(series).collect()
}

#[test]
fn series_that_take_turns_read_the_same_in_memory_and_spilled() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n"];
    let (folder, plain) = (tempfile::tempdir().unwrap(), engine(1 << 16, 1, false));
    let mut small = engine(40, 2, true);
    small.resources.memory_limit = 16 << 10;
    let engines = [engine(1 << 16, 2, true), small];
    let queries = [
        "data |> difference() |> last()",
        r#"data |> range(start: 3, stop: 9) |> filter(fn: (r) => r.b =~ /[1-7]$/) |> sum()"#,
        r#"union(tables: [data |> filter(fn: (r) => r.a == "v1") |> count(), data |> filter(fn: (r) => r.b == "v4") |> first()])"#,
    ];
    for seed in 0..30 {
        let random = &mut Rng::with_seed(seed);
        let (tags, path) = (&names[..random.choice([2, 14]).unwrap()], folder.path().join(format!("{seed}.parquet")));
        let series = series_on_a_grid(tags, random);
        write_tags(&series, tags, &path, random);
        plain.mount("b", source(&series));
        for (engine, query) in engines.iter().flat_map(|engine| queries.map(|query| (engine, query))) {
            engine.mount("b", mount("b", path.to_str().unwrap(), Default::default()).unwrap());
            let script = format!(
                "data = from(bucket: \"b\") |> range(start: 0, stop: 12)\n{query} |> drop(fn: (column) => column =~ /^_[fm]/)"
            );
            assert_eq!(run_on(engine, &script), run_on(&plain, &script), "seed {seed}: {query}");
        }
    }
}

#[test]
fn an_empty_cell_of_a_field_column_is_no_point() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(16, 2, true);
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let (mut series, path) = (random_series(random), folder.path().join(format!("{seed}.parquet")));
        series.retain(|series| series.tags[0].1 == "a");
        write(&series, &path, random);
        let wide = ColumnRoles {
            tags: TAGS[1..].iter().map(|&tag| tag.into()).collect(),
            ..layout(Fields::Wide(vec!["_value".into()]))
        };
        engine.mount("file", open(&[path], &wide).unwrap().unwrap());
        for series in &mut series {
            series.tags[0].1 = "_value".into();
            series.points.retain(|point| point.1.is_some());
        }
        engine.mount("memory", source(&series));
        for step in ["limit(n: 99)", "count()"] {
            let answer =
                |bucket| run_on(&engine, &format!("from(bucket: \"{bucket}\") |> range(start: 3, stop: 38) |> {step}"));
            assert_eq!(answer("file"), answer("memory"), "seed {seed}: {step}");
        }
    }
}

#[test]
fn a_damaged_file_is_an_error_or_an_answer_but_no_panic() {
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(3));
    let (engine, mut failures) = (engine(64, 1, true), 0);
    for case in 0..200 {
        let path = folder.path().join(format!("{case}.parquet"));
        write(&random_series(random), &path, random);
        let mut bytes = std::fs::read(&path).unwrap();
        for _ in 0..4 {
            *random.choice(&mut bytes).unwrap() = random.u8(..);
        }
        std::fs::write(&path, bytes).unwrap();
        let Ok(Some(file)) = open(&[path], &layout(Fields::Long)) else { continue };
        engine.mount("b", file);
        failures += usize::from(engine.query("from(bucket: \"b\") |> range(start: 0, stop: 40)").is_err());
    }
    assert!(failures > 10);
}

#[test]
fn a_page_of_another_kind_than_its_header_is_an_error() {
    let (folder, engine) = (tempfile::tempdir().unwrap(), engine(64, 1, true));
    let (path, random) = (folder.path().join("a.parquet"), &mut Rng::with_seed(1));
    write(&random_series(random), &path, random);
    let mut bytes = std::fs::read(&path).unwrap();
    // The first header follows the magic number, and starts with its kind: 0 for data and 6 for data of version 2.
    bytes[5] = if bytes[5] == 0 { 6 } else { 0 };
    std::fs::write(&path, bytes).unwrap();
    engine.mount("b", open(&[path], &layout(Fields::Long)).unwrap().unwrap());
    assert!(run_on(&engine, "from(bucket: \"b\") |> range(start: 0, stop: 40)").contains("damaged"));
}

#[test]
fn a_missing_or_impossible_time_is_an_error() {
    let (folder, engine) = (tempfile::tempdir().unwrap(), engine(64, 1, true));
    for (time, cause) in [(None, "has no time"), (Some(i64::MAX / 1000), "outside the years")] {
        let times: ArrayRef = Arc::new(TimestampMillisecondArray::from(vec![Some(0), time]));
        let batch =
            RecordBatch::try_from_iter([("_time", times), ("_value", Arc::new(Float64Array::from(vec![1.0, 2.0])))])
                .unwrap();
        let path = folder.path().join(cause);
        let mut writer = ArrowWriter::try_new(std::fs::File::create(&path).unwrap(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        engine.mount("b", open(&[path], &ColumnRoles { tags: Vec::new(), ..layout(Fields::Long) }).unwrap().unwrap());
        assert!(run_on(&engine, "from(bucket: \"b\") |> count()").contains(cause));
    }
}
