//! Refreshing in the background.

use std::time::{Duration, Instant};

use super::{create, engine, load, refresh, stored_values, values};
use crate::Engine;
use crate::context::Cancel;
use crate::store::BucketOptions;
use crate::time::{self, MINUTE};
use crate::views;

/// Runs `work` while views are kept fresh, and returns what was reported.
fn while_kept_fresh(engine: &Engine, work: impl FnOnce()) -> Vec<String> {
    let (stop, reports) = (Cancel::default(), parking_lot::Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        scope.spawn(|| views::keep_fresh(engine, &stop, |error| reports.lock().push(error.to_string())));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        stop.cancel();
        outcome.unwrap();
    });
    reports.into_inner()
}

fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn many_views_wait_for_their_round_unless_retention_is_near() {
    let engine = engine();
    let brief = BucketOptions { retention: Some(5 * MINUTE), ..BucketOptions::default() };
    engine.store().transact(|it| it.create_bucket("brief", brief).map(drop)).unwrap();
    load(&engine, "a", "m x=1 1");
    assert_eq!(create(&engine, "urgent", r#"read(bucket: "brief")"#), "");
    for number in 0..100 {
        assert_eq!(create(&engine, &format!("v{number}"), r#"read(bucket: "a")"#), "");
    }
    assert_eq!(create(&engine, "chained", r#"read(bucket: "v0")"#), "");
    let reports = while_kept_fresh(&engine, || {
        wait_until(|| stored_values(&engine, "chained") == "1");
        load(&engine, "a", "m x=2 2");
        load(&engine, "brief", &format!("m x=3 {}", time::wall_clock()));
        wait_until(|| stored_values(&engine, "urgent") == "3");
        assert_eq!(stored_values(&engine, "v0"), "1");
        assert_eq!([values(&engine, "v0"), values(&engine, "chained")], ["1 2"; 2]);
    });
    assert_eq!(reports, [""; 0]);
    assert_eq!(stored_values(&engine, "v0"), "1 2", "a stop stores what was waiting");
}

#[test]
fn a_view_that_keeps_failing_does_not_make_its_source_remember_each_change() {
    let engine = engine();
    load(&engine, "a", "m x=\"1\" 1");
    let parsed = r#"read(bucket: "a") |> map(fn: (r) => ({r with _value: int(v: r._value)}))"#;
    assert_eq!(create(&engine, "parsed", parsed), "");
    refresh(&engine, "parsed");
    load(&engine, "a", "m x=\"two\" 2\nm x=\"3\" 3");
    let has_changes = || {
        let snapshot = engine.store().snapshot().unwrap();
        !snapshot.touched(&snapshot.require("a").unwrap(), 0).unwrap().is_empty()
    };
    assert_eq!(while_kept_fresh(&engine, || wait_until(|| !has_changes())).len(), 1);
    load(&engine, "a", "m x=\"2\" 2");
    refresh(&engine, "parsed");
    assert_eq!(stored_values(&engine, "parsed"), "1 2 3");
}
