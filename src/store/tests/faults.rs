//! Faults of the store's files, and what must not grow over a long life.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::durability::database_in;
use super::{batch, context, read, write};
use crate::diagnostic::ErrorKind;
use crate::store::{Effort, FILE_NAME, Store, WriteOptions};

fn item_count(store: &Store) -> i64 {
    store.snapshot().unwrap().rows("SELECT count(*) FROM items", (), |row| row.get(0)).unwrap()[0]
}

#[cfg(unix)]
#[test]
fn a_write_fails_once_a_file_is_removed_or_replaced() {
    for name in [FILE_NAME, "store.db-wal", "store.db-shm"] {
        for fate in ["removed", "replaced"] {
            let store = Store::temporary().unwrap();
            write(&store, "b", "m x=1 1");
            let mut under_way = store.begin().unwrap();
            under_way.put("key", b"value").unwrap();
            let (path, aside) = (store.directory().unwrap().join(name), store.directory().unwrap().join("aside"));
            std::fs::rename(&path, &aside).unwrap();
            if fate == "replaced" {
                std::fs::copy(&aside, &path).unwrap();
            }
            let committed = under_way.commit();
            let written = store.write("b", batch("m x=2 2"), WriteOptions::default()).map(drop);
            for outcome in [committed, written, store.check_health()] {
                assert_eq!(outcome.unwrap_err().message, format!("{name} was {fate} while the store was in use"));
            }
            std::fs::rename(&aside, &path).unwrap();
            write(&store, "b", "m x=3 3");
            store.check_health().unwrap();
            assert_eq!(read(&store, "b").len(), 2);
        }
    }
}

#[test]
fn a_write_fails_once_a_file_is_written_over() {
    let store_with = |writes| {
        let store = Store::temporary().unwrap();
        (0..writes).for_each(|time| write(&store, "b", &format!("m x=1 {time}")));
        store.compact(Effort::Full, &context()).unwrap();
        store
    };
    let bytes_of = |store: Store| std::fs::read(store.directory().unwrap().join(FILE_NAME)).unwrap();
    let (earlier, later) = (bytes_of(store_with(1)), bytes_of(store_with(60)));
    for (name, bytes) in [(FILE_NAME, earlier), (FILE_NAME, later), (FILE_NAME, vec![]), ("store.db-wal", vec![])] {
        let store = store_with(30);
        write(&store, "b", "m x=2 100");
        std::fs::write(store.directory().unwrap().join(name), bytes).unwrap();
        let error = store.transact(|it| it.put("key", b"value")).unwrap_err();
        assert_eq!(error.message, format!("{name} was overwritten while the store was in use"));
        assert!(store.compact(Effort::Full, &context()).is_err() && store.check_health().is_err());
    }
}

#[test]
fn a_large_bucket_is_unlisted_at_once_and_its_items_go_later() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path());
    let fill = |transaction: &mut crate::store::Transaction, time| {
        transaction.write("b", batch(&format!("m x=1 {time}")), WriteOptions::default()).map(drop)
    };
    store.transact(|it| (0..400).try_for_each(|time| fill(it, time))).unwrap();
    store.transact(|it| it.delete_bucket("b")).unwrap();
    assert!(store.snapshot().unwrap().buckets().unwrap().is_empty() && item_count(&store) > 1000);
    drop(store);
    let store = Store::open(directory.path());
    write(&store, "b", "m x=2 2");
    store.compact(Effort::Busy, &context()).unwrap();
    assert!(item_count(&store) < 10 && store.snapshot().unwrap().records("").unwrap().is_empty());
    assert_eq!(read(&store, "b").len(), 1);
}

#[test]
fn a_process_that_is_stopping_gives_up_on_the_lock() {
    let store = Store::temporary().unwrap();
    write(&store, "b", "m x=1 1");
    let rival = database_in(store.directory().unwrap());
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    store.stop_waiting_for_lock();
    let started = Instant::now();
    for _ in 0..100 {
        assert_eq!(store.begin().err().unwrap().kind, ErrorKind::Timeout);
    }
    assert!(started.elapsed() < Duration::from_secs(50));
}

/// Each reader begins before the last one ends, and a write comes in between.
#[test]
fn readers_that_overlap_do_not_make_the_log_grow_for_ever() {
    const MEGABYTES: usize = 240;
    let (store, stop) = (Store::temporary().unwrap(), AtomicBool::new(false));
    write(&store, "b", "m x=1 1");
    let longest = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut readers = std::collections::VecDeque::new();
            while !stop.load(Relaxed) {
                readers.push_back(store.snapshot().unwrap());
                if readers.len() > 4 {
                    readers.pop_front();
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let step = |round: usize| {
            store.transact(|it| it.put("key", &vec![round as u8; 2 << 20]))?;
            store.compact(Effort::Busy, &context()).map(|()| store.metrics().disk.log)
        };
        let lengths: crate::Result<Vec<u64>> = (0..MEGABYTES / 2).map(step).collect();
        stop.store(true, Relaxed);
        lengths.unwrap().into_iter().max().unwrap()
    });
    assert!(longest < 160 << 20, "{longest}");
}
