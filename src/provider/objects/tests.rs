//! Objects in `object_store`'s in-memory store against the same files on a disk.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{StoreClient, path};
use crate::Engine;
use crate::codec::read::Options;
use crate::codec::read::remote::{Delivery, InFlight, ObjectStorage, ObjectVersion};
use crate::context::{Context, Resources};
use crate::diagnostic::{ErrorKind, Result};
use crate::provider::files::{DataPath, Dataset, ObjectPath, mount, mount_dataset};
use crate::testing::{folder, run_on};

const ALL: &str = r#"from(bucket: "b") |> range(start: 0, stop: 2100-01-01)"#;

/// A tag without a value makes this go through the general reader, not that of pages.
const GENERAL: &str = "k=/a.parquet";

/// A store that notes what is fetched.
struct Recorder {
    client: StoreClient,
    fetched: Mutex<Vec<(String, Range<u64>)>>,
    /// Replaces an object after so many more fetches.
    replacement: Mutex<Option<(usize, Vec<u8>)>>,
    /// Whether fetches get no answer. Each holds a clone of `stalled` until it is stopped.
    stalls: AtomicBool,
    stalled: Arc<()>,
}

impl Recorder {
    fn new(files: &[(&str, &[u8])]) -> Arc<Recorder> {
        let client = StoreClient::new(Arc::new(InMemory::new()), None).unwrap();
        let (fetched, replacement, stalls, stalled) = Default::default();
        let store = Recorder { client, fetched, replacement, stalls, stalled };
        files.iter().for_each(|(key, bytes)| store.put(key, bytes));
        Arc::new(store)
    }

    fn put(&self, key: &str, bytes: &[u8]) {
        self.client.runtime.block_on(self.client.store.put(&path(key).unwrap(), bytes.to_vec().into())).unwrap();
    }

    /// An engine with `pattern` as the bucket `b`.
    fn engine(self: &Arc<Self>, pattern: &str) -> Engine {
        let engine = Engine::with_resources(Resources::new(2).unwrap());
        let paths = vec![DataPath::Objects(ObjectPath::new(self.clone(), "store", pattern))];
        engine.mount("b", mount_dataset(Dataset::new(paths, "b", Options::default())));
        engine
    }

    /// The requests and the bytes since the last call.
    fn take_counts(&self) -> (usize, usize) {
        let fetched = std::mem::take(&mut *self.fetched.lock());
        (fetched.len(), fetched.iter().map(|(_, range)| (range.end - range.start) as usize).sum())
    }
}

impl ObjectStorage for Recorder {
    fn list(&self, folder: &str, context: &Context) -> Result<Vec<ObjectVersion>> {
        self.client.list(folder, context)
    }

    fn find(&self, key: &str, context: &Context) -> Result<Option<ObjectVersion>> {
        self.client.find(key, context)
    }

    fn fetch(&self, object: &ObjectVersion, range: Range<u64>, buffer: Vec<u8>, deliver: Delivery) -> InFlight {
        self.fetched.lock().push((object.key.clone(), range.clone()));
        match &mut *self.replacement.lock() {
            Some((0, bytes)) => self.put(&object.key, bytes),
            Some((left, _)) => *left -= 1,
            None => {}
        }
        if self.stalls.load(Relaxed) {
            return Box::new(self.stalled.clone());
        }
        self.client.fetch(object, range, buffer, deliver)
    }
}

/// Eight hosts with the fields `x`, `y` and `z` for so many seconds, in the order of hosts or of times.
fn table(seconds: i64, is_by_host: bool) -> RecordBatch {
    let mut rows: Vec<(i64, i64)> = (0..8).flat_map(|host| (0..seconds).map(move |time| (host, time))).collect();
    if !is_by_host {
        rows.sort_by_key(|row| row.1);
    }
    let field = |factor: i64| -> ArrayRef {
        Arc::new(rows.iter().map(|(host, time)| (host + time * factor) as f64).collect::<Float64Array>())
    };
    let times = TimestampSecondArray::from_iter_values(rows.iter().map(|row| row.1 + 1));
    let times = arrow::compute::cast(&times, &"Timestamp(ms)".parse().unwrap()).unwrap();
    let hosts: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| format!("h{}", row.0))));
    let columns = [("time", times), ("host", hosts), ("x", field(1)), ("y", field(2)), ("z", field(3))];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Eight row groups, without compression.
fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(batch.num_rows() / 8))
        .set_data_page_row_count_limit(1000)
        .set_dictionary_enabled(false)
        .set_column_dictionary_enabled("host".into(), true);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn csv(rows: usize) -> Vec<u8> {
    let row = |row| format!("{},host number {} with a name that takes room,{row}\n", 1_700_000_000 + row, row % 3);
    std::iter::once("time,host,x\n".to_string()).chain((0..rows).map(row)).collect::<String>().into()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// What a script gives for `pattern` among `files` on a disk, with their folder spelt as the store's bucket.
fn local_answer(files: &[(&str, &[u8])], pattern: &str, script: &str) -> String {
    let (folder, engine) = (folder(files), Engine::new().unwrap());
    engine.mount("b", mount("b", &format!("{}/{pattern}", folder.path().display()), Options::default()).unwrap());
    run_on(&engine, script).replace(&folder.path().display().to_string(), "s3://store")
}

#[test]
fn every_format_gives_the_answers_of_a_local_file() {
    let (by_host, by_time, text) = (parquet(&table(400, true)), parquet(&table(400, false)), csv(12_000));
    let mut arrow = arrow::ipc::writer::FileWriter::try_new(Vec::new(), &table(1, true).schema()).unwrap();
    arrow.write(&table(1200, false)).unwrap();
    let files: &[(&str, &[u8])] = &[
        ("hosts.parquet", &by_host),
        ("times.parquet", &by_time),
        ("folders/site=a/times.parquet", &by_time),
        (GENERAL, &by_time),
        ("packed.parquet", &gzip(&by_host)),
        ("unnamed", &by_host),
        ("a.arrow", &arrow.into_inner().unwrap()),
        ("a.csv", &text),
        ("a.csv.gz", &gzip(&text)),
        ("a.json", br#"[{"time": 1700000000, "host": "h1", "x": 2}]"#),
        ("a.lp.zst", &zstd::encode_all(&b"m,host=h1 x=1 200000000000\n"[..], 1).unwrap()),
        ("a.prom", b"# TYPE x gauge\nx{host=\"h1\"} 1 200000\n"),
        ("empty.csv", b""),
        ("cut.parquet", &by_host[..5000]),
    ];
    let store = Recorder::new(files);
    let narrow = r#"from(bucket: "b") |> range(start: 120, stop: 310) |> filter(fn: (r) => r.host == "h1") |> last()"#;
    for (key, _) in files {
        let pattern = key.split_once('/').map_or(key.to_string(), |(folder, _)| format!("{folder}*"));
        let pattern = &*pattern;
        for script in [&format!("{ALL} |> sum()"), narrow] {
            let expected = local_answer(files, pattern, script);
            assert_eq!(expected.contains("rror"), *key == "cut.parquet", "{key}: {expected}");
            for working_limit in [None, Some(200_000)] {
                let mut engine = store.engine(pattern);
                engine.resources.working_limit = working_limit;
                assert_eq!(run_on(&engine, script), expected, "{key} within {working_limit:?}");
            }
        }
    }
}

#[test]
fn folders_and_globs_find_what_they_do_on_a_disk() {
    let names = [
        "d/a.csv",
        "d/a/b.csv",
        "d/a.b/c.csv",
        "d/.hidden/a.csv",
        "d/_SUCCESS",
        "d/notes.txt",
        "d/k=a%20b/j=1/a.csv",
        "d/k=c/é +#?.csv",
        "d/[1].csv",
        "d2/a.csv",
    ];
    let texts: Vec<String> = (0..names.len()).map(|at| format!("time,file\n{},{at}\n", 1_700_000_000 + at)).collect();
    let files: Vec<(&str, &[u8])> = names.into_iter().zip(texts.iter().map(|text| text.as_bytes())).collect();
    let store = Recorder::new(&files);
    store.put("d/a", b"");
    let patterns = ["", "d", "d/", "d/*", "d/*.csv", "d/**/*.csv", "d*/a.csv", "d/k=*", "d/k=c", "d/[1].csv", "d/*.lp"];
    for pattern in patterns.into_iter().chain(["d/notes.txt", "d/*/*/?.csv"]) {
        assert_eq!(run_on(&store.engine(pattern), ALL), local_answer(&files, pattern, ALL), "{pattern}");
    }
    assert!(run_on(&store.engine("d/b.csv"), ALL).contains("s3://store/d/b.csv: there is no such object or folder"));
}

#[test]
fn only_the_needed_chunks_are_fetched_and_each_once() {
    let (by_host, by_time) = (parquet(&table(6000, true)), parquet(&table(6000, false)));
    let one_host = format!(r#"{ALL} |> filter(fn: (r) => r.host == "h2" and r._field == "y") |> last()"#);
    let one_eighth =
        r#"from(bucket: "b") |> range(start: 800, stop: 900) |> filter(fn: (r) => r._field == "y") |> last()"#;
    for key in ["d/a.parquet", "d/site=a/a.parquet", &format!("d/{GENERAL}")] {
        for (bytes, script) in [(&by_host, &*one_host), (&by_time, one_eighth)] {
            let files: &[(&str, &[u8])] = &[(key, bytes)];
            let (store, chunk) = (Recorder::new(files), bytes.len() / 32);
            let engine = store.engine("d");
            assert_eq!(run_on(&engine, script), local_answer(files, "d", script));
            let (first_requests, _) = store.take_counts();
            run_on(&engine, script);
            let (requests, fetched) = store.take_counts();
            assert_eq!(requests + 1, first_requests, "{key}: the footer is fetched once");
            assert!(
                requests <= 3 && (chunk..chunk * 5 / 2).contains(&fetched),
                "{key}: {requests} for {fetched} bytes"
            );
            run_on(&engine, &format!("{ALL} |> last()"));
            let (requests, fetched) = store.take_counts();
            // One for the tags of each row group, and one for what lies around those in either thread's half.
            assert!(requests <= 8 + 2 * 5 && fetched <= bytes.len(), "{key}: {requests} for {fetched} bytes");
        }
    }
}

#[test]
fn folders_that_the_predicate_rules_out_are_not_opened() {
    let bytes = parquet(&table(10, true));
    let keys = ["site=a/day=1/f.parquet", "site=b/day=1/f.parquet", "site=b/day=2/f.parquet", "site=c/f.parquet"];
    let files = keys.map(|key| (key, &bytes[..]));
    let cases: [(&str, &[usize]); 6] = [
        (r#"r.site == "b""#, &[1, 2]),
        (r#"r.site =~ /b|c/ and r.host == "h1""#, &[1, 2, 3]),
        (r#"r.day >= "2""#, &[2, 3]),
        (r#"r.site == "c" and r._field == "x" or r.site == "a" and r._field == "y""#, &[3]),
        (r#"r.site == "c" or r.host == "h1""#, &[1, 2, 3]),
        (r#"r.site == "none""#, &[]),
    ];
    for (predicate, opened) in cases {
        let (store, script) = (Recorder::new(&files), format!("{ALL} |> filter(fn: (r) => {predicate}) |> sum()"));
        assert_eq!(run_on(&store.engine(""), &script), local_answer(&files, "", &script), "{predicate}");
        // The first object is always opened, for its columns.
        let is_fetched = |&at: &usize| store.fetched.lock().iter().any(|(key, _)| key == keys[at]);
        assert_eq!((1..keys.len()).filter(is_fetched).collect::<Vec<_>>(), opened, "{predicate}");
    }
}

#[test]
fn a_column_counts_before_a_folder_of_its_name() {
    let bytes = parquet(&table(10, true));
    let files = ["host=a/f.parquet", "host=b/f.parquet"].map(|key| (key, &bytes[..]));
    let script = format!(r#"{ALL} |> filter(fn: (r) => r.host == "h1") |> group() |> count()"#);
    assert!(run_on(&Recorder::new(&files).engine(""), &script).contains("60"));
}

#[test]
fn blocks_that_have_left_the_temporary_files_are_fetched_again() {
    let bytes = parquet(&table(6000, true));
    let (store, script) = (Recorder::new(&[("a.parquet", &bytes)]), format!("{ALL} |> last()"));
    let mut engine = store.engine("a.parquet");
    engine.resources.working_limit = Some(1 << 20);
    assert_eq!(run_on(&engine, &script), local_answer(&[("a.parquet", &bytes)], "a.parquet", &script));
    assert!(store.fetched.lock().iter().all(|(_, range)| range.end - range.start <= 8 << 10));
}

#[test]
fn later_queries_see_new_and_changed_objects() {
    let (small, large) = (parquet(&table(1, true)), parquet(&table(2, true)));
    for (name, small, large, counts) in
        [("parquet", small, large, [24, 48, 72]), ("csv", csv(11), csv(22), [11, 22, 33])]
    {
        let store = Recorder::new(&[(&format!("d/a.{name}"), &small)]);
        let mut session = store.engine("d").session();
        let mut check = |count: usize| {
            let program = session.compile("test.flux", &format!("{ALL} |> group() |> count()")).unwrap();
            let answer = program.collect().unwrap()[0].to_string();
            assert!(answer.contains(&count.to_string()), "{count}: {answer}");
        };
        check(counts[0]);
        store.put(&format!("d/b.{name}"), &small);
        check(counts[1]);
        store.put(&format!("d/a.{name}"), &large);
        check(counts[2]);
    }
}

fn error_of(engine: &Engine, script: &str) -> crate::Error {
    engine.session().compile("test.flux", script).and_then(|program| program.collect()).map(drop).unwrap_err()
}

#[test]
fn an_object_that_changes_during_a_query_is_an_error() {
    let bytes = parquet(&table(1000, true));
    for (key, bytes) in [("a.parquet", &bytes), (GENERAL, &bytes), ("a.csv", &csv(12_000))] {
        for fetches in 0..2 {
            let store = Recorder::new(&[(key, bytes)]);
            *store.replacement.lock() = Some((fetches, bytes.clone()));
            let error = error_of(&store.engine(""), &format!("{ALL} |> sum()"));
            assert_eq!(error.kind, ErrorKind::Io, "{error}");
            assert!(error.message.ends_with(&format!("{key}: the object changed while it was being read")), "{error}");
        }
    }
}

#[test]
fn a_timeout_stops_the_requests() {
    let bytes = parquet(&table(3000, true));
    for key in ["a.parquet", GENERAL] {
        let (store, script) = (Recorder::new(&[(key, &bytes)]), format!("{ALL} |> sum()"));
        let mut engine = store.engine("");
        run_on(&engine, &script);
        store.stalls.store(true, Relaxed);
        engine.resources.timeout = Some(Duration::from_millis(500));
        let mut session = engine.session();
        let outcome = session.compile("test.flux", &script).and_then(|program| program.collect());
        assert_eq!(outcome.map(drop).unwrap_err().kind, ErrorKind::Timeout);
        assert_eq!(Arc::strong_count(&store.stalled), 1);
    }
}

#[test]
fn a_script_cannot_name_object_storage() {
    let script = "import \"millrace/file\"\nfile.from(path: \"s3:///a.csv\")";
    assert_eq!(error_of(&Engine::new().unwrap(), script).kind, ErrorKind::Forbidden);
}
