//! Series that come and go.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;

use super::{batch, context, describe, engine_on, read, read_in, write};
use crate::store::database::{ItemAddress, ItemKind};
use crate::store::keys::{GROUP_SERIES, PAGE_SERIES, SERIES_LIMIT};
use crate::store::{Bucket, BucketOptions, Effort, Matcher, Store, WriteOptions};
use crate::testing::run_on;
use crate::time::{DAY, HOUR, Interval, wall_clock};

fn pods(numbers: Range<u32>, time: i64) -> String {
    numbers.map(|pod| format!("m,pod={pod:06} x={pod}i {time}\n")).collect()
}

fn bucket(store: &Store) -> Bucket {
    store.snapshot().unwrap().require("b").unwrap()
}

fn count(store: &Store, kinds: &[ItemKind]) -> usize {
    let (snapshot, bucket) = (store.snapshot().unwrap(), bucket(store));
    kinds.iter().map(|&kind| snapshot.items(bucket.id, kind, 0..=i64::MAX).unwrap().len()).sum()
}

const INDEX: [ItemKind; 5] =
    [ItemKind::Keys, ItemKind::NewKeys, ItemKind::Postings, ItemKind::LookupPage, ItemKind::LookupFilter];

fn compact(store: &Store) {
    store.compact(Effort::Full, &context()).unwrap();
}

fn delete(store: &Store, range: Interval) {
    store.transact(|it| it.delete("b", range, &Matcher::all())).unwrap();
}

/// Leaves the bucket as if the series up to `next` had come and gone. Its last page must be full.
fn skip_to(store: &Store, next: u32) {
    let skipped = store.change_bucket(&bucket(store), |transaction, bucket| {
        assert!(bucket.next_series.is_multiple_of(PAGE_SERIES) && bucket.next_series <= next);
        let keyed = transaction.keyed_series(bucket)?;
        bucket.index.keys = Some(bucket.series());
        bucket.next_series = next;
        transaction.put_keyed_series(bucket, keyed)
    });
    skipped.unwrap();
}

fn skip_rest_of_group(store: &Store) {
    skip_to(store, bucket(store).next_series.next_multiple_of(GROUP_SERIES));
}

#[test]
fn keys_and_postings_leave_with_their_last_point() {
    let (store, now) = (Store::temporary().unwrap(), wall_clock());
    write(&store, "b", &pods(0..2048, now - 2 * DAY));
    skip_rest_of_group(&store);
    write(&store, "b", &(pods(2048..3072, now - 2 * HOUR) + &pods(7..8, now)));
    compact(&store);
    let mut sizes = vec![(bucket(&store).series(), count(&store, &[ItemKind::Keys]))];
    for period in [DAY, HOUR] {
        store.transact(|it| it.set_retention("b", Some(period))).unwrap();
        compact(&store);
        sizes.push((bucket(&store).series(), count(&store, &[ItemKind::Keys])));
    }
    assert_eq!(sizes, [(3072, 3), (1025, 2), (1, 1)]);
    assert_eq!(read(&store, "b"), [format!("_field=x, _measurement=m, pod=000007: {now} Int(7)")]);
    assert!(count(&store, &[ItemKind::Postings]) <= 3);
    delete(&store, Interval::ALL);
    compact(&store);
    assert_eq!((bucket(&store).series(), count(&store, &INDEX)), (0, 0));
}

#[test]
fn a_series_without_a_stored_point_gets_no_key() {
    let store = Store::temporary().unwrap();
    store.transact(|it| it.create_bucket("b", BucketOptions { retention: Some(DAY), ..Default::default() })).unwrap();
    let lines = pods(0..50, 1) + &pods(50..51, wall_clock()) + &format!("m x=1.5 {}", wall_clock());
    let written = store.write("b", batch(&lines), WriteOptions { append: false, partial: true }).unwrap();
    assert_eq!((written.points, written.dropped, bucket(&store).series()), (1, 51, 1));
}

#[test]
fn a_key_stays_until_the_views_have_seen_its_deletion() {
    let store = Store::temporary().unwrap();
    write(&store, "b", &pods(0..3, 1));
    store.transact(|it| it.watch("b", "v", true)).unwrap();
    delete(&store, Interval::ALL);
    compact(&store);
    let snapshot = store.snapshot().unwrap();
    let touched = snapshot.touched(&bucket(&store), 0).unwrap();
    assert_eq!(snapshot.keys(&bucket(&store), &touched[0].series).unwrap()[0].series, [0, 1, 2]);
    store.transact(|it| it.clear_touched(&it.require("b")?, i64::MAX)).unwrap();
    compact(&store);
    assert_eq!(bucket(&store).series(), 0);
}

#[test]
fn recent_queries_and_new_series_read_no_old_keys() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path());
    write(&store, "b", &pods(0..2048, 1));
    skip_rest_of_group(&store);
    compact(&store);
    let spoil = ItemAddress(bucket(&store).id, ItemKind::Keys, 0);
    store.transact(|it| it.put_item(spoil, b"unreadable".to_vec())).unwrap();

    let store = Store::open(directory.path());
    write(&store, "b", &(pods(2000..2001, 100) + &pods(5000..5010, 100)));
    assert_eq!(bucket(&store).series(), 2058);
    assert_eq!(describe(&read_in(&context(), &store, "b", Interval { start: 50, stop: 200 }).unwrap()).len(), 11);
    assert!(read_in(&context(), &store, "b", Interval::ALL).is_err());
}

#[test]
fn points_far_in_the_future_do_not_keep_expired_ones() {
    let (store, now) = (Store::temporary().unwrap(), wall_clock());
    let lines: String = (0..500).map(|step| pods(0..20, now - 2 * DAY + step)).collect();
    write(&store, "b", &(lines + &pods(0..20, now + 9000 * DAY)));
    compact(&store);
    // As if the period had always been there, and two days had passed.
    store.change_bucket(&bucket(&store), |_, bucket| Ok(bucket.retention.replace(DAY))).unwrap();
    compact(&store);
    let headers = store.snapshot().unwrap().headers(&bucket(&store)).unwrap();
    assert_eq!(headers.iter().map(|header| header.start).min(), Some(now + 9000 * DAY));
}

/// Each round fills a page in a new group, so a few rounds stand for billions of series.
#[test]
fn a_long_life_of_series_agrees_with_a_map() {
    for seed in 0..2 {
        let (mut random, directory) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut stores = [Store::open(directory.path()), Store::open(directory.path())];
        let (mut model, mut next_pod, mut most_items) = (BTreeMap::<u32, Vec<i64>>::new(), 0, 0);
        for round in 0..24 {
            let store = &mut stores[random.usize(..2)];
            let mut chosen: Vec<u32> = random.choose_multiple(model.keys().copied(), 20);
            chosen.extend(model.keys().take(3));
            // Some that have gone come back, which takes a new number only once their key has been dropped.
            chosen.extend((0..5).map(|_| random.u32(..=next_pod)));
            write(store, "b", &chosen.iter().map(|&pod| pods(pod..pod + 1, round)).collect::<String>());
            next_pod += 1;
            let room = PAGE_SERIES - bucket(store).next_series % PAGE_SERIES;
            write(store, "b", &pods(next_pod..next_pod + room, round));
            chosen.extend(next_pod..next_pod + room);
            next_pod += room;
            for pod in chosen {
                let times = model.entry(pod).or_default();
                times.extend((times.last() != Some(&round)).then_some(round));
            }
            skip_rest_of_group(store);

            let kept_from = round - random.i64(2..6);
            delete(store, Interval { start: i64::MIN, stop: kept_from });
            model.values_mut().for_each(|times| times.retain(|&time| time >= kept_from));
            model.retain(|_, times| !times.is_empty());
            match random.u8(..6) {
                _ if round == 8 => {
                    compact(store);
                    let near_end = SERIES_LIMIT - 3 * GROUP_SERIES;
                    skip_to(store, near_end);
                    let jumped = store.change_bucket(&bucket(store), |_, bucket| {
                        (bucket.indexed, bucket.index.hashed) = (near_end, near_end);
                        Ok(())
                    });
                    jumped.unwrap();
                }
                0 => *store = Store::open(directory.path()),
                1 => store.compact(Effort::Busy, &context()).unwrap(),
                _ => {
                    compact(store);
                    assert_eq!(bucket(store).series(), model.len() as u64, "seed {seed}, round {round}");
                    most_items = most_items.max(count(store, &[ItemKind::Keys, ItemKind::LookupPage]));
                }
            }

            let store = &stores[random.usize(..2)];
            let expected = model.iter().flat_map(|(pod, times)| {
                times.iter().map(move |time| format!("_field=x, _measurement=m, pod={pod:06}: {time} Int({pod})"))
            });
            assert!(read(store, "b").into_iter().eq(expected), "seed {seed}, round {round}");
            for (pod, times) in random.choose_multiple(model.iter(), 2).into_iter().chain(model.iter().take(1)) {
                let script =
                    format!(r#"from(bucket: "b") |> range(start: 0) |> filter(fn: (r) => r.pod == "{pod:06}")"#);
                let found = engine_on(store).query(&script).unwrap();
                assert_eq!(found[0].frames.iter().map(|it| it.rows()).sum::<usize>(), times.len());
            }
        }
        assert!(bucket(&stores[0]).next_series < 30 * GROUP_SERIES, "the numbers did not start again");
        assert!(most_items < 30, "{most_items}");
    }
}

#[test]
fn a_store_of_an_older_format_loses_its_dead_series() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(crate::store::FILE_NAME), include_bytes!("version-2.db")).unwrap();
    let store = Store::open(directory.path());
    store.transact(|it| it.delete("b", Interval::ALL, &Matcher::tags(&[("host", true, "b")]))).unwrap();
    let (before, points) = (bucket(&store).series(), read(&store, "b"));
    compact(&store);
    assert_eq!((before, bucket(&store).series()), (15, 10));
    assert!(store.snapshot().unwrap().headers(&bucket(&store)).unwrap().iter().all(|header| header.is_current()));
    assert_eq!(read(&store, "b"), points);
    let script = r#"from(bucket: "b") |> range(start: 0) |> filter(fn: (r) => r.host == "c") |> count()"#;
    assert_eq!(run_on(&engine_on(&store), script).matches("host=c").count(), 5);
}
