//! Mounted files that change under a running server.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, Float64Array, RecordBatch, TimestampSecondArray};

use super::fixture::{engine, start_with};
use crate::provider::files::mount;

const ROWS: i64 = 2000;

/// The same points in each format.
fn files() -> Vec<(&'static str, Vec<u8>)> {
    let seconds = || 1_700_000_000..1_700_000_000 + ROWS;
    let lines = |line: fn(i64) -> String| seconds().map(line).collect::<String>();
    let times: ArrayRef = Arc::new(TimestampSecondArray::from_iter_values(seconds()).with_timezone("UTC"));
    let values: ArrayRef = Arc::new(Float64Array::from_iter_values(seconds().map(|_| 1.5)));
    let batch = RecordBatch::try_from_iter([("time", times), ("v", values)]).unwrap();
    let mut parquet = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    parquet.write(&batch).unwrap();
    let mut ipc = arrow::ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    ipc.write(&batch).unwrap();
    let objects = lines(|time| format!("{{\"time\": {time}, \"v\": 1.5}},\n"));
    vec![
        ("a.lp", lines(|time| format!("m v=1.5 {time}000000000\n")).into()),
        ("a.prom", lines(|time| format!("v 1.5 {time}000\n")).into()),
        ("a.csv", format!("time,v\n{}", lines(|time| format!("{time},1.5\n"))).into()),
        ("a.json", format!("{{\"data\": [{}]}}", objects.trim_end_matches([',', '\n'])).into()),
        ("a.parquet", parquet.into_inner().unwrap()),
        ("a.arrow", ipc.into_inner().unwrap()),
    ]
}

#[test]
fn a_file_that_is_cut_short_or_overwritten_gives_an_error_or_an_answer() {
    let (folder, mut engine) = (tempfile::tempdir().unwrap(), engine());
    // Each file is then read in many blocks, by every query.
    engine.resources.working_limit = Some(1 << 20);
    let server = start_with(engine.clone(), |_| {});
    let client = &*server;
    for (name, bytes) in files() {
        let (path, is_done) = (folder.path().join(name), AtomicBool::new(false));
        std::fs::write(&path, &bytes).unwrap();
        engine.mount(name, mount(name, path.to_str().unwrap(), Default::default()).unwrap());
        let count = || client.flux(&format!("from(bucket: {name:?}) |> range(start: 0) |> count()"));
        let replies: Vec<_> = std::thread::scope(|scope| {
            let queries = scope.spawn(|| (0..15).map(|_| count()).collect());
            scope.spawn(|| {
                let mut random = fastrand::Rng::with_seed(1);
                while !is_done.load(Relaxed) {
                    // As `cp` does: the same file is emptied, and then filled again.
                    let mut file = std::fs::File::create(&path).unwrap();
                    for part in <[_; 2]>::from(bytes.split_at(random.usize(..bytes.len()))) {
                        file.write_all(part).unwrap();
                        std::thread::sleep(std::time::Duration::from_micros(random.u64(..4000)));
                    }
                }
            });
            let replies = queries.join();
            is_done.store(true, Relaxed);
            replies.unwrap()
        });
        for reply in replies {
            assert!([200, 400].contains(&reply.status) && !reply.text.contains("internal"), "{name}: {reply}");
        }
        let settled = count().expect(200);
        assert!(settled.text.contains(&format!(",{ROWS}")), "{name}: {settled}");
    }
}

#[test]
fn errors_advise_no_options_of_the_command_line() {
    let (folder, engine) = (tempfile::tempdir().unwrap(), engine());
    let path = folder.path().join("a.csv");
    std::fs::write(&path, "time,v\n03/04/2024,1\n").unwrap();
    engine.mount("unclear", mount("unclear", path.to_str().unwrap(), Default::default()).unwrap());
    let script = r#"from(bucket: "unclear") |> range(start: 0)"#;
    assert!(engine.query(script).err().unwrap().help.as_ref().unwrap().contains("--date-order"));
    let mut hurried = engine.clone();
    hurried.resources.timeout = Some(std::time::Duration::ZERO);
    let (server, hurried) = (start_with(engine, |_| {}), start_with(hurried, |_| {}));
    let replies = [(server.flux(script), "ambiguous"), (hurried.flux(script), "longer than its limit")];
    for (reply, cause) in replies {
        assert!(reply.text.contains(cause) && !reply.text.contains("--"), "{reply}");
    }
}
