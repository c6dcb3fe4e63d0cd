//! Writes and reads that are far larger than the memory that they are given.

use fastrand::Rng;

use super::{batch, context, describe, read, read_in, write};
use crate::context::{Cancel, Context, Resources};
use crate::diagnostic::{ErrorKind, Span};
use crate::frame::Frame;
use crate::provider::{BucketWriter, ScanRequest, WriteRequest};
use crate::store::block::StoredDirectory;
use crate::store::bulk::BulkWrite;
use crate::store::database::{ItemAddress, ItemKind};
use crate::store::encoding::{compress, decompress};
use crate::store::staging::Staging;
use crate::store::{BucketOptions, Effort, FILE_NAME, Matcher, Store};
use crate::time::Interval;

/// Staged batches have a sixteenth of `bytes`, and all but the first few spill.
fn within(bytes: usize) -> Context {
    let mut resources: Resources = context().resources().clone();
    resources.working_limit = Some(bytes);
    Context::new(resources, Cancel::default())
}

fn writer_with(store: &Store, context: &Context, lines: &[String]) -> Box<dyn BucketWriter> {
    let mut writer = store.source("b").writer(&WriteRequest { append: false, context: context.clone() }).unwrap();
    lines.chunks(20).for_each(|some| writer.write(batch(&some.concat())).unwrap());
    writer
}

/// Random points of ten series, some at the same time. They come series by series if `is_ordered`.
fn random_lines(random: &mut Rng, is_ordered: bool) -> Vec<String> {
    let mut points: Vec<_> = (0..600).map(|_| (random.u8(..5), random.bool(), random.i64(-100..100))).collect();
    if is_ordered {
        points.sort();
    }
    let line = |(host, is_text, time)| {
        let field =
            if is_text { format!("s=\"{}\"", "é".repeat(random.usize(..30))) } else { format!("x={}", random.u8(..)) };
        format!("m,host={host} {field} {time}\n")
    };
    points.into_iter().map(line).collect()
}

fn item_count(store: &Store) -> i64 {
    store.snapshot().unwrap().rows("SELECT count(*) FROM items", (), |row| row.get(0)).unwrap()[0]
}

#[test]
fn a_spilled_write_stores_what_a_small_one_does() {
    for seed in 0..8 {
        let (mut random, append, is_ordered) = (Rng::with_seed(seed), seed & 1 == 1, seed & 2 == 2);
        let stores = [Store::temporary().unwrap(), Store::temporary().unwrap()];
        for store in stores.iter().filter(|_| append) {
            store.transact(|it| it.create_bucket("b", BucketOptions { append, ..BucketOptions::default() })).unwrap();
        }
        for _ in 0..2 {
            let (lines, small) = (random_lines(&mut random, is_ordered), within(random.usize(4_000..40_000)));
            write(&stores[0], "b", &lines.concat());
            writer_with(&stores[1], &small, &lines).commit().unwrap();
            assert!(small.take_warnings().is_empty() && stores[1].claims().unwrap().is_empty());
            let expected = read(&stores[0], "b");
            assert_eq!(read(&stores[1], "b"), expected, "seed {seed}");
            assert_eq!(describe(&read_in(&within(64), &stores[1], "b", Interval::ALL).unwrap()), expected);
        }
    }
}

#[test]
fn points_that_come_series_by_series_need_no_merging() {
    let (store, context) = (Store::temporary().unwrap(), within(16_000));
    let mut staging = Staging::new(&context);
    for start in (0..1000).step_by(50) {
        let lines: String = (start..start + 50).map(|n| format!("m,host={} x=1 {n}\n", n / 130)).collect();
        staging.add(batch(&lines)).unwrap();
    }
    publish(&store, &mut prepare(&store, &mut staging, &context));
    let snapshot = store.snapshot().unwrap();
    let headers = snapshot.headers(&snapshot.require("b").unwrap()).unwrap();
    assert!(headers.len() > 10 && headers.iter().all(|it| it.compressed && it.run == headers[0].run));
    assert_eq!(read(&store, "b").len(), 1000);
}

fn prepare(store: &Store, staging: &mut Staging, context: &Context) -> BulkWrite {
    staging.flush().unwrap();
    BulkWrite::prepare(store, "b", false, &[(staging, Span::default())], context).unwrap().unwrap()
}

/// A write of `m x=1` at the times up to 300, of which all is done but the last commit.
fn prepared(store: &Store) -> BulkWrite {
    let context = within(1600);
    let mut staging = Staging::new(&context);
    for first in 0..6 {
        staging.add(batch(&(0..50).map(|n| format!("m x=1 {}\n", 6 * n + first)).collect::<String>())).unwrap();
    }
    prepare(store, &mut staging, &context)
}

fn publish(store: &Store, bulk: &mut BulkWrite) {
    assert!(bulk.can_publish(&store.snapshot().unwrap()).unwrap());
    store.transact(|transaction| bulk.publish(transaction)).unwrap();
}

/// Two handles share nothing in memory, like two processes.
fn two_processes() -> (tempfile::TempDir, Store, Store) {
    let directory = tempfile::tempdir().unwrap();
    let (importer, other) = (Store::open(directory.path()), Store::open(directory.path()));
    (directory, importer, other)
}

#[test]
fn others_write_delete_and_compact_during_a_large_write() {
    let (_directory, importer, other) = two_processes();
    write(&other, "b", "m,host=a x=2 0");
    let mut bulk = prepared(&importer);
    assert!(other.claims().unwrap().len() > 1);
    assert_eq!(read(&other, "b").len(), 1);
    other.transact(|it| it.delete("b", Interval::ALL, &Matcher::all())).unwrap();
    write(&other, "b", "m x=2 7\nm x=2 1000\nm,host=b x=2 0");
    other.compact(Effort::Full, &context()).unwrap();
    other.transact(|it| it.watch("b", "view", true)).unwrap();
    publish(&importer, &mut bulk);
    drop(bulk);
    // The large write committed last, so it wins at time 7, and the deletion does not touch it.
    let points = read(&other, "b");
    assert_eq!((points.len(), points.iter().filter(|it| it.ends_with("Float(1.0)")).count()), (302, 300));
    let snapshot = other.snapshot().unwrap();
    let touched = snapshot.touched(&snapshot.require("b").unwrap(), 0).unwrap();
    assert!((0..300).all(|time| touched.iter().any(|it| it.range.contains(time) && it.series.iter().eq([1]))));
}

#[test]
fn a_large_write_that_is_dropped_or_killed_leaves_nothing() {
    let (store, copy) = (Store::temporary().unwrap(), tempfile::tempdir().unwrap());
    write(&store, "other", "m x=1 1");
    store.compact(Effort::Full, &context()).unwrap();
    let before = item_count(&store);
    let bulk = prepared(&store);
    // A copy made now is the store as a killed process leaves it.
    let database = rusqlite::Connection::open(store.directory().unwrap().join(FILE_NAME)).unwrap();
    database.execute("VACUUM INTO ?", [copy.path().join(FILE_NAME).to_str()]).unwrap();
    let killed = Store::open(copy.path());
    assert!(item_count(&killed) > before + 12 && killed.snapshot().unwrap().bucket("b").unwrap().is_none());
    killed.compact(Effort::Full, &context()).unwrap();
    drop(bulk);
    assert_eq!([item_count(&killed), item_count(&store)], [before; 2]);
}

#[test]
fn a_large_write_notices_that_its_bucket_has_changed() {
    let changes: [fn(&Store); 2] =
        [|store| write(store, "b", "n x=1 1"), |store| store.transact(|it| it.delete_bucket("b")).unwrap()];
    for (number, change) in changes.into_iter().enumerate() {
        let (_directory, importer, other) = two_processes();
        if number > 0 {
            write(&other, "b", "n x=1 1");
        }
        let bulk = prepared(&importer);
        change(&other);
        assert!(!bulk.can_publish(&importer.snapshot().unwrap()).unwrap(), "change {number}");
    }
}

#[test]
fn a_large_write_with_a_type_conflict_leaves_no_keys() {
    let store = Store::temporary().unwrap();
    write(&store, "b", "old x=1 1");
    store.compact(Effort::Full, &context()).unwrap();
    let before = item_count(&store);
    for last in ["old,host=a x=1i 1\n", "m,host=a x=1i 1\n"] {
        let lines: Vec<String> = (0..200).map(|host| format!("m,host={host} x=1 1\n")).chain([last.into()]).collect();
        assert_eq!(writer_with(&store, &within(16_000), &lines).commit().unwrap_err().kind, ErrorKind::Conflict);
        store.compact(Effort::Full, &context()).unwrap();
        // The one new item lists the series that have keys.
        assert_eq!((item_count(&store), store.snapshot().unwrap().require("b").unwrap().series()), (before + 1, 1));
    }
}

#[test]
fn a_series_of_strings_is_sized_and_cut_by_its_bytes() {
    let store = Store::temporary().unwrap();
    let length = |time| if time < 3000 { 5 } else { 10_000 };
    let lines: Vec<String> =
        (0..3600).map(|time| format!("m s=\"{time:0width$}\" {time}\n", width = length(time))).collect();
    lines.chunks(300).for_each(|some| write(&store, "b", &some.concat()));
    let check = |store: &Store| {
        let found = store.source("b").scan(&ScanRequest::everything(&context())).unwrap();
        assert!((1600..1750).contains(&found.row_bytes(0)), "{}", found.row_bytes(0));
        let edges = [vec![0], found.cuts(0, 300), vec![3600]].concat();
        let (mut rows, most_bytes) = (0, 2 * 300 * found.row_bytes(0));
        for ends in edges.windows(2) {
            rows += found
                .read(&[0], Interval { start: ends[0], stop: ends[1] })
                .unwrap()
                .iter()
                .map(Frame::rows)
                .sum::<usize>();
            assert!((ends[0]..ends[1]).map(length).sum::<usize>() < most_bytes + 20_000, "{edges:?}");
        }
        assert_eq!(rows, 3600);
    };
    check(&store);
    // Early stores do not record the length of a series' strings.
    let strip = |transaction: &mut crate::store::Transaction| {
        let bucket = transaction.require("b")?;
        for (number, bytes) in transaction.items(bucket.id, ItemKind::Directory, 0..=i64::MAX)? {
            let directory = StoredDirectory { text_bytes: Vec::new(), ..decompress(&bytes)? };
            transaction.put_item(ItemAddress(bucket.id, ItemKind::Directory, number), compress(&directory)?)?;
        }
        Ok(())
    };
    store.transact(strip).unwrap();
    check(&Store::open(store.directory().unwrap()));
}
