//! Files are read in pieces of bounded size, and give the points that were written in whatever order they have them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use fastrand::Rng;
use parquet::file::properties::WriterProperties;

use super::{Dataset, Import, mount};
use crate::codec::read::Options;
use crate::context::{Cancel, Context, Resources};
use crate::frame::{Frame, TIME, VALUE};
use crate::provider::ScanRequest;
use crate::time::{Interval, SECOND};

/// A host, a second and a value. The value is a number unless it starts with a letter.
type Point = (String, i64, String);

/// By host, the seconds and values in the order in which they were read.
type Found = BTreeMap<String, Vec<(i64, String)>>;

const FIRST_SECOND: i64 = 1_700_000_000;
const TABLES: [&str; 5] = ["a.csv", "a.json", "a.parquet", "a.parquet.zst", "a.arrow"];

/// Its chunks are 2 kB.
fn tight() -> Context {
    let mut resources = Resources::new(2).unwrap();
    resources.working_limit = Some(256 << 10);
    Context::new(resources, Cancel::default())
}

fn options() -> Options {
    Options { fields: vec!["v".into()], ..Options::default() }
}

fn record_batch(points: &[Point], is_text: bool) -> RecordBatch {
    let times = TimestampMillisecondArray::from_iter_values(points.iter().map(|point| point.1 * 1000));
    let values: ArrayRef = if is_text {
        Arc::new(StringArray::from_iter_values(points.iter().map(|point| &point.2)))
    } else {
        Arc::new(Float64Array::from_iter_values(points.iter().map(|point| point.2.parse().unwrap())))
    };
    let hosts = Arc::new(StringArray::from_iter_values(points.iter().map(|point| &point.0)));
    let columns: [(&str, ArrayRef); 3] =
        [("time", Arc::new(times.with_timezone("UTC"))), ("host", hosts), ("v", values)];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn encode(name: &str, points: &[Point]) -> Vec<u8> {
    let is_text = points[0].2.starts_with(char::is_alphabetic);
    let quote = if is_text { "\"" } else { "" };
    let lines = |line: &dyn Fn(&Point) -> String| points.iter().map(line).collect::<Vec<_>>();
    match name {
        "a.csv" => format!("time,host,v\n{}", lines(&|(host, time, v)| format!("{time},{host},{v}\n")).concat()).into(),
        "a.json" => {
            let rows = lines(&|(host, time, v)| format!(r#"{{"time":{time},"host":"{host}","v":{quote}{v}{quote}}}"#));
            format!(r#"{{"note": "]}}\"", "data": [{}], "next": null}}"#, rows.join(",\n")).into()
        }
        "a.lp" => {
            lines(&|(host, time, v)| format!("m,host={host} v={quote}{v}{quote} {}\n", time * SECOND)).concat().into()
        }
        "a.prom" => {
            (lines(&|(host, time, v)| format!("v{{host=\"{host}\"}} {v} {time}\n")).concat() + "# EOF\n").into()
        }
        "a.parquet" => {
            let batch = record_batch(points, is_text);
            let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1700)).build();
            let mut writer =
                parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
            writer.write(&batch).unwrap();
            writer.into_inner().unwrap()
        }
        "a.arrow" => {
            let schema = record_batch(points, is_text).schema();
            let mut writer = arrow::ipc::writer::FileWriter::try_new(Vec::new(), &schema).unwrap();
            points.chunks(1700).for_each(|some| writer.write(&record_batch(some, is_text)).unwrap());
            writer.into_inner().unwrap()
        }
        _ => zstd::encode_all(&encode(name.trim_end_matches(".zst"), points)[..], 1).unwrap(),
    }
}

fn save(folder: &Path, name: &str, points: &[Point]) -> String {
    std::fs::write(folder.join(name), encode(name, points)).unwrap();
    folder.join(name).display().to_string()
}

/// Adds the rows of `frames`, and returns about how many bytes they take.
fn collect(frames: &[Frame], found: &mut Found) -> usize {
    let mut bytes = 0;
    for frame in frames {
        let [hosts, times, values] = ["host", TIME, VALUE].map(|name| frame.require(name).unwrap());
        for (table, row) in frame.ranges().enumerate().flat_map(|(table, rows)| rows.map(move |row| (table, row))) {
            let (time, value) = (times.cell(table, row).as_time().unwrap(), values.cell(table, row));
            found.entry(hosts.cell(table, row).to_string()).or_default().push((time / SECOND, value.to_string()));
            bytes += 16 + value.as_str().map_or(0, str::len);
        }
    }
    bytes
}

/// Reads a mounted file as the executor does. Also gives the bytes of the largest piece.
fn read_in_pieces(path: &str, context: &Context) -> (Found, usize) {
    let set = mount("b", path, options()).unwrap().scan(&ScanRequest::everything(context)).unwrap();
    let (mut found, mut largest) = (Found::new(), 0);
    let all: Vec<u32> = (0..set.keys().iter().map(Frame::tables).sum::<usize>() as u32).collect();
    let (long, short): (Vec<u32>, Vec<u32>) =
        all.into_iter().partition(|&series| set.size(series).0 * set.row_bytes(series) > context.chunk_bytes());
    for series in long {
        let mut start = Interval::ALL.start;
        for stop in set.cuts(series, context.chunk_bytes() / set.row_bytes(series)).into_iter().chain([i64::MAX]) {
            largest = largest.max(collect(&set.read(&[series], Interval { start, stop }).unwrap(), &mut found));
            start = stop;
        }
    }
    for some in short.chunks(37) {
        collect(&set.read(some, Interval::ALL).unwrap(), &mut found);
    }
    (found, largest)
}

fn expected(points: &[Point], last_wins: bool) -> Found {
    let mut all = Found::new();
    points.iter().for_each(|(host, time, value)| all.entry(host.clone()).or_default().push((*time, value.clone())));
    for points in all.values_mut() {
        points.sort_by_key(|point| point.0);
        *points = points.chunk_by(|a, b| last_wins && a.0 == b.0).map(|same| same[same.len() - 1].clone()).collect();
    }
    all
}

/// So many series and points in each: by series, by time, newest first, and shuffled.
fn in_each_order(series: usize, each: usize, prefix: &str) -> [Vec<Point>; 4] {
    let point = |at: usize| (format!("h{}", at / each), FIRST_SECOND + (at % each) as i64, format!("{prefix}{at}.5"));
    let by_series: Vec<Point> = (0..series * each).map(point).collect();
    let (mut by_time, mut shuffled) = (by_series.clone(), by_series.clone());
    by_time.sort_by_key(|point| point.1);
    Rng::with_seed(1).shuffle(&mut shuffled);
    let newest_first = by_time.iter().rev().cloned().collect();
    [by_series, by_time, newest_first, shuffled]
}

#[test]
fn long_series_come_in_small_pieces() {
    let (folder, context) = (tempfile::tempdir().unwrap(), tight());
    for (each, prefix) in [(2000, String::new()), (200, "x".repeat(300))] {
        for (order, points) in in_each_order(2, each, &prefix).iter().enumerate() {
            for name in TABLES.into_iter().chain(["a.lp"]) {
                let (found, largest) = read_in_pieces(&save(folder.path(), name, points), &context);
                assert!(found == expected(points, false), "{name}, order {order}");
                // A piece of shuffled strings takes a few from every run.
                let most = context.batch_bytes() * if order == 3 && !prefix.is_empty() { 4 } else { 1 };
                assert!(largest <= most, "{name}, order {order}: {largest} bytes");
            }
        }
    }
}

#[test]
fn many_short_series_keep_their_points() {
    let (folder, context) = (tempfile::tempdir().unwrap(), tight());
    for (order, points) in in_each_order(4200, 2, "").iter().enumerate() {
        for name in ["a.csv", "a.parquet", "a.lp"] {
            let (found, _) = read_in_pieces(&save(folder.path(), name, points), &context);
            assert!(found == expected(points, false), "{name}, order {order}");
        }
    }
}

#[test]
fn the_last_write_wins_in_files_of_points_and_tables_keep_every_row() {
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(2));
    let point = |at: usize| (format!("h{}", random.u8(..3)), FIRST_SECOND + random.i64(0..400), format!("{at}.5"));
    let points: Vec<Point> = (0..4000).map(point).collect();
    for (name, last_wins) in
        [("a.lp", true), ("a.lp.zst", true), ("a.prom", true), ("a.csv", false), ("a.parquet", false)]
    {
        let (found, _) = read_in_pieces(&save(folder.path(), name, &points), &tight());
        assert!(found == expected(&points, last_wins), "{name}");
    }
}

#[test]
fn an_import_comes_in_small_pieces_and_finds_a_repeated_row() {
    let (folder, context) = (tempfile::tempdir().unwrap(), tight());
    let [_, mut points, ..] = in_each_order(3, 1500, "");
    points.push((points[1000].0.clone(), points[1000].1, points[999].2.clone()));
    for name in TABLES {
        let dataset = Dataset::open(&[save(folder.path(), name, &points)], "b", options()).unwrap();
        let (mut found, mut repeats) = (Found::new(), Vec::new());
        let outcome = dataset.import(&context, &mut |piece| {
            let Import::Series(frames) = piece else { panic!("{name} gave points") };
            assert!(collect(&frames, &mut found) <= context.batch_bytes(), "{name}");
            repeats.extend(dataset.find_repeat(&frames, &context)?);
            Ok(())
        });
        outcome.unwrap();
        assert!(found == expected(&points, false), "{name}");
        let place = if name == "a.csv" { "line 1002 and" } else { " 1001 and" };
        assert!(repeats.len() == 1 && repeats[0].contains(place) && repeats[0].contains("host=h1"), "{repeats:?}");
    }
}

#[test]
fn line_protocol_is_kept_between_queries_while_memory_is_ample() {
    let ample = Context::new(Resources::new(1).unwrap(), Cancel::default());
    let large = |format| [super::Input::of_bytes("large", vec![b'\n'; 9 << 20].into(), format)];
    assert!(super::is_worth_caching(&large(super::Format::LineProtocol), &ample));
    assert!(!super::is_worth_caching(&large(super::Format::LineProtocol), &tight()));
    assert!(!super::is_worth_caching(&large(super::Format::Csv), &ample));
}
