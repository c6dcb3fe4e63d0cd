//! Replacing a view's query.

use fastrand::Rng;

use super::{HEAD, context, create, engine, load, refresh, stored_values, values, write};
use crate::Engine;
use crate::engine::Permissions;
use crate::time::{self, DAY, HOUR, SECOND};
use crate::views::replace::begin;
use crate::views::{self, View, ViewDefinition, ViewQuery};

fn scaled(bucket: &str, factor: i64) -> String {
    format!("read(bucket: {bucket:?}) |> map(fn: (r) => ({{r with _value: r._value * {factor}.0}}))")
}

fn sums(bucket: &str, every: &str, stamp: &str) -> String {
    format!(
        "read(bucket: {bucket:?}) |> aggregateWindow(every: {every}, fn: sum, createEmpty: false, timeSrc: {stamp:?})"
    )
}

fn replace(engine: &Engine, name: &str, query: &str) -> Result<(), String> {
    let definition =
        ViewDefinition { name, file_name: "view.flux", script: &format!("{HEAD}{query}"), retention: None };
    views::install(&mut engine.session(), &definition, true, &context(engine))
        .map(drop)
        .map_err(|error| error.to_string())
}

/// Leaves the replacement pending, as a process does that is killed.
fn begin_only(engine: &Engine, name: &str, query: &str) {
    let (mut session, script) = (engine.session(), format!("{HEAD}{query}"));
    let file = session.sources.add("view.flux", &script);
    let new = ViewQuery::define(&mut session, name, file, &script, &engine.store().snapshot().unwrap()).unwrap();
    begin(engine.store(), new, &context(engine)).unwrap();
}

/// All the store's buckets, hidden or not, each with its watchers.
fn buckets(engine: &Engine) -> Vec<String> {
    let all = engine.store().snapshot().unwrap().buckets().unwrap();
    all.iter().map(|bucket| format!("{}:{}", bucket.name, bucket.watchers.join(","))).collect()
}

#[test]
fn readers_see_one_query_or_the_other_whatever_happens_meanwhile() {
    for seed in 0..4 {
        let (mut engine, random) = (engine(), &mut Rng::with_seed(seed));
        engine.resources.frame_rows = if seed < 2 { 1 << 16 } else { 1 };
        let mut points = [[1; 6], [2; 6]];
        for (bucket, values) in ["a", "b"].into_iter().zip(points) {
            (0..6).for_each(|at| load(&engine, bucket, &format!("m x={} {}", values[at], at as i64 * SECOND)));
        }
        for (name, query) in
            [("v", scaled("a", 1)), ("twice", scaled("v", 2)), ("total", sums("twice", "1h", "_start"))]
        {
            assert_eq!(create(&engine, name, &query), "");
        }
        // The position of the view's source, and its factor.
        let (mut current, mut pending) = ((0, 1), None);
        for step in 2..30 {
            let (source, at, action) = (random.usize(0..2), random.usize(0..6), random.u8(0..8));
            let bucket = ["a", "b"][source];
            match action {
                0 => {
                    replace(&engine, "v", &scaled(bucket, step)).unwrap();
                    (current, pending) = ((source, step), None);
                }
                1 | 2 => {
                    begin_only(&engine, "v", &scaled(bucket, step));
                    pending = Some((source, step));
                }
                3 if pending.is_some() => {
                    views::refresh::refresh_in(engine.store(), &crate::store::draft_name("v"), &context(&engine))
                        .unwrap();
                }
                4 => {
                    refresh(&engine, "v");
                    current = pending.take().unwrap_or(current);
                }
                5 => refresh(&engine, random.choice(["twice", "total"]).unwrap()),
                _ => {
                    points[source][at] = random.i64(1..100);
                    load(&engine, bucket, &format!("m x={} {}", points[source][at], at as i64 * SECOND));
                }
            }
            let expected = points[current.0].map(|value| value * current.1);
            assert_eq!(values(&engine, "v"), expected.map(|it| it.to_string()).join(" "), "seed {seed}, step {step}");
            assert_eq!(
                values(&engine, "total"),
                (2 * expected.iter().sum::<i64>()).to_string(),
                "seed {seed}, step {step}"
            );
            assert_eq!(engine.catalog(Permissions::ALL).names().unwrap(), ["a", "b", "demo", "total", "twice", "v"]);
            assert_eq!(views::names(&engine.catalog(Permissions::ALL)).unwrap(), ["v", "twice", "total"]);
        }
        replace(&engine, "v", &scaled("b", 100)).unwrap();
        assert_eq!(buckets(&engine), ["a:", "b:v", "total:", "twice:total", "v:twice"]);
        assert_eq!(stored_values(&engine, "total"), (200 * points[1].iter().sum::<i64>()).to_string());
    }
}

#[test]
fn a_replacement_that_fails_or_is_refused_changes_nothing() {
    let engine = engine();
    write(&engine, "a", "x", "h", 0, 1);
    create(&engine, "hourly", &sums("a", "1h", "_start"));
    create(&engine, "copy", &scaled("hourly", 1));
    create(&engine, "daily", &sums("copy", "1d", "_start"));
    let before = buckets(&engine);
    let failing = r#"read(bucket: "a") |> map(fn: (r) => ({r with _value: int(v: r.host)}))"#;
    for (query, reason) in [
        (failing.into(), "the view keeps its old query: view \"hourly\": "),
        (r#"read(bucket: "a") |> cumulativeSum()"#.into(), "one late point"),
        (scaled("hourly", 2), "the view \"hourly\" would read itself"),
        (scaled("daily", 2), "the view \"hourly\" would read itself, through \"daily\""),
        (sums("a", "1h", "_stop"), "the view \"daily\" could not read the new rows"),
    ] {
        let refusal = replace(&engine, "hourly", &query).unwrap_err();
        assert!(refusal.starts_with(reason), "{refusal}");
        assert_eq!((buckets(&engine), values(&engine, "daily")), (before.clone(), "1".into()));
    }
    assert!(replace(&engine, "a", &scaled("hourly", 2)).unwrap_err().contains("already exists"));

    // One that fails after its process has gone holds nothing up, and the present script withdraws it.
    begin_only(&engine, "hourly", failing);
    write(&engine, "a", "x", "h", 1, 2);
    assert!(views::refresh(&engine.catalog(Permissions::ALL), "hourly", &context(&engine)).is_err());
    assert_eq!(stored_values(&engine, "hourly"), "3");
    replace(&engine, "hourly", &sums("a", "1h", "_start")).unwrap();
    assert_eq!(buckets(&engine), before);

    begin_only(&engine, "daily", &scaled("a", 1));
    assert!(engine.catalog(Permissions::ALL).delete("a").unwrap_err().message.ends_with("views: hourly, daily"));
    views::delete(&engine.catalog(Permissions::ALL), "daily").unwrap();
    assert_eq!(buckets(&engine), ["a:hourly", "copy:", "hourly:copy"]);
    assert_eq!(View::names(&engine.store().snapshot().unwrap()).unwrap(), ["hourly", "copy"]);
}

#[test]
fn rows_whose_input_has_expired_are_kept() {
    for frame_rows in [1, 1 << 16] {
        let (mut engine, now) = (engine(), time::wall_clock());
        engine.resources.frame_rows = frame_rows;
        let old = (0..200).map(|at| format!("m,host=h x=1 {}\n", now - 20 * DAY + at * HOUR));
        load(&engine, "a", &format!("{}m,host=h x=3 {now}", String::from_iter(old)));
        create(&engine, "v", &scaled("a", 1));
        create(&engine, "twice", &scaled("v", 2));
        let keep = |name, days| {
            views::set_retention(&engine.catalog(Permissions::ALL), name, Some(days * DAY), &context(&engine))
        };
        keep("a", 2).and_then(|()| keep("v", 30)).unwrap();
        replace(&engine, "v", &scaled("a", 10)).unwrap();
        assert_eq!(values(&engine, "v"), format!("{}30", "1 ".repeat(200)));
        assert_eq!(values(&engine, "twice"), format!("{}60", "2 ".repeat(200)));
        assert_eq!(engine.store().snapshot().unwrap().require("v").unwrap().retention, Some(30 * DAY));
    }
}

#[test]
fn a_longer_period_brings_back_the_rows_whose_input_is_still_there() {
    let (engine, now) = (engine(), time::wall_clock());
    load(&engine, "a", &String::from_iter([30, 20, 10, 0].map(|age| format!("m x={age} {}\n", now - age * DAY))));
    create(&engine, "v", &scaled("a", 1));
    create(&engine, "twice", &scaled("v", 2));
    let catalog = engine.catalog(Permissions::ALL);
    views::set_retention(&catalog, "v", Some(2 * DAY), &context(&engine)).unwrap();
    views::set_retention(&catalog, "a", Some(25 * DAY), &context(&engine)).unwrap();
    assert_eq!(values(&engine, "v"), "0");
    let script = &format!("{HEAD}{}", scaled("a", 1));
    let definition = ViewDefinition { name: "v", file_name: "view.flux", script, retention: Some(None) };
    assert!(views::install(&mut engine.session(), &definition, true, &context(&engine)).is_ok());
    assert_eq!(values(&engine, "v"), "20 10 0");
    assert_eq!(values(&engine, "twice"), "60 40 20 0");
}

#[test]
fn rows_without_a_measurement_get_the_name_of_the_view() {
    let engine = engine();
    write(&engine, "a", "x", "h", 0, 1);
    create(&engine, "v", &scaled("a", 1));
    replace(&engine, "v", r#"read(bucket: "a") |> drop(columns: ["_measurement"])"#).unwrap();
    let named = r#"from(bucket: "v") |> filter(fn: (r) => r._measurement == "v")"#;
    assert_eq!(engine.query(named).unwrap()[0].frames[0].rows(), 1);
}
