//! Stores from other versions, and damaged ones.

use std::path::Path;

use insta::assert_snapshot;

use super::{batch, context, describe, engine_on, read, read_in, write};
use crate::points::Repeats;
use crate::store::{Effort, FILE_NAME, FORMAT_VERSION, Store};
use crate::testing::run_on;
use crate::time::Interval;

/// Each was written by its format version, and must never be made again.
pub(super) const VERSION_1: &[u8] = include_bytes!("version-1.db");
pub(super) const VERSION_2: &[u8] = include_bytes!("version-2.db");

pub(super) fn store_of(bytes: &[u8], directory: &Path) -> Store {
    std::fs::write(directory.join(FILE_NAME), bytes).unwrap();
    Store::open(directory)
}

pub(super) fn contents(store: &Store) -> crate::Result<String> {
    let (snapshot, mut lines) = (store.snapshot()?, Vec::new());
    for bucket in snapshot.buckets()? {
        let crate::store::Bucket { name, append, retention, view, watchers, .. } = &bucket;
        lines.push(format!("{name}: append {append}, retention {retention:?}, view {view}, watchers {watchers:?}"));
        lines.extend(snapshot.touched(&bucket, 0)?.iter().map(|it| format!("touched {:?} {:?}", it.range, it.series)));
        lines.extend(describe(&read_in(&context(), store, name, Interval::ALL)?));
    }
    lines.extend(snapshot.records("")?.iter().map(|(key, value)| format!("{key} = {}", value.escape_ascii())));
    Ok(lines.join("\n"))
}

#[test]
fn a_store_of_version_1_opens_whole() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_of(VERSION_1, directory.path());
    let before = contents(&store).unwrap();
    assert_snapshot!(before);
    let by_postings =
        r#"from(bucket: "metrics") |> range(start: 0) |> filter(fn: (r) => r.host == "b" and r._field == "load")"#;
    assert!(run_on(&engine_on(&store), by_postings).contains("host=b"));
    store.compact(Effort::Full, &context()).unwrap();
    assert_eq!(contents(&store).unwrap(), before);
    write(&store, "metrics", "cpu,host=a load=8 99");
    assert!(read(&store, "metrics").contains(&"_field=load, _measurement=cpu, host=a: 99 Float(8.0)".into()));
}

pub(super) fn database_in(directory: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(directory.join(FILE_NAME)).unwrap()
}

#[test]
fn a_store_is_upgraded_by_its_first_write() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_of(VERSION_1, directory.path());
    let version = || database_in(directory.path()).pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0));
    let mut points = read(&store, "metrics");
    drop(store.begin().unwrap());
    assert_eq!(version(), Ok(1));
    write(&store, "metrics", "new zeal=1 1");
    assert_eq!(version(), Ok(FORMAT_VERSION));
    points.push("_field=zeal, _measurement=new: 1 Float(1.0)".into());
    assert_eq!(read(&Store::open(directory.path()), "metrics"), points);
    store.compact(Effort::Full, &context()).unwrap();
    assert_eq!(read(&Store::open(directory.path()), "metrics"), points);
}

/// It has a page of keys with new keys after it, and chunks of every encoding.
#[test]
fn a_store_of_version_2_opens_whole() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_of(VERSION_2, directory.path());
    let mut lines = String::new();
    for host in ["a", "b", "c"] {
        for n in 0..300 {
            let fields = format!("f={}.5,i={}i,u={}u,b={},s=\"{}\"", n, 50 - n * n, n * 7, n % 3 == 0, n % 5);
            lines += &format!("m,host={host} {fields} {}\n", n * 1000 + n % 2);
        }
    }
    let expected = describe(&batch(&lines).into_frames(Repeats::LastWins).unwrap());
    assert_eq!(read(&store, "b"), expected);
    store.compact(Effort::Full, &context()).unwrap();
    assert_eq!(read(&store, "b"), expected);
}

#[test]
fn an_upgrade_by_another_program_is_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path());
    write(&store, "b", "m x=1 1");
    database_in(directory.path()).pragma_update(None, "user_version", FORMAT_VERSION + 1).unwrap();
    for error in [store.snapshot().err(), store.begin().err()] {
        assert!(error.unwrap().message.contains(&format!("it has format version {}", FORMAT_VERSION + 1)));
    }
}

#[test]
fn a_newer_store_or_another_file_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let error = |bytes: &[u8]| store_of(bytes, directory.path()).snapshot().err().unwrap().message.clone();
    // SQLite's header has the version at byte 60.
    let newer = [&VERSION_1[..60], &(FORMAT_VERSION + 1).to_be_bytes(), &VERSION_1[64..]].concat();
    assert!(error(&newer).contains(&format!("it has format version {}", FORMAT_VERSION + 1)));
    assert!(error(b"").ends_with("store.db is not a Millrace store"));
    assert!(error(&[b'x'; 9000]).contains("the store is damaged"));
}

#[test]
fn a_copy_without_a_log_takes_writes() {
    let (original, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write(&Store::open(original.path()), "b", "m x=1 1");
    let database = database_in(original.path());
    database.execute("VACUUM INTO ?", [copy.path().join(FILE_NAME).to_str()]).unwrap();
    write(&Store::open(copy.path()), "b", "m x=2 2");
    assert_eq!(read(&Store::open(copy.path()), "b").len(), 2);
}

#[test]
fn damage_is_reported_and_never_misread() {
    assert_eq!([VERSION_1, VERSION_2].map(damage_each_item), [38, 19]);
}

/// Changes one bit of each stored item in turn, and returns how many there are.
fn damage_each_item(fixture: &[u8]) -> usize {
    let directory = tempfile::tempdir().unwrap();
    let sound = contents(&store_of(fixture, directory.path())).unwrap();
    let database = database_in(directory.path());
    let mut query = database.prepare("SELECT rowid, kind, bytes FROM items").unwrap();
    let items: Vec<(i64, i64, Vec<u8>)> =
        query.query_map((), |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for (row, kind, bytes) in &items {
        let mut damaged = bytes.clone();
        damaged[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
        database.execute("UPDATE items SET bytes = ? WHERE rowid = ?", (damaged, row)).unwrap();
        match contents(&Store::open(directory.path())) {
            // Reading everything needs no postings.
            Ok(found) => assert_eq!((*kind, &found), (2, &sound)),
            Err(error) => assert!(error.message.starts_with("the store is damaged"), "{error}"),
        }
        database.execute("UPDATE items SET bytes = ? WHERE rowid = ?", (bytes, row)).unwrap();
    }
    items.len()
}

#[test]
fn missing_keys_are_reported() {
    for gone in ["kind = 1", "kind = 8 AND number = 5", "kind = 8 AND number = 10"] {
        let directory = tempfile::tempdir().unwrap();
        let store = store_of(VERSION_2, directory.path());
        assert_eq!(database_in(directory.path()).execute(&format!("DELETE FROM items WHERE {gone}"), ()), Ok(1));
        assert!(contents(&store).unwrap_err().message.starts_with("the store is damaged"));
    }
}
