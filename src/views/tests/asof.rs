//! A view of an as-of join equals its query after each write, overwrite and delete.

use fastrand::Rng;
use insta::assert_snapshot;

use super::promise::points;
use super::{create, engine, load, refresh};
use crate::Engine;
use crate::store::Matcher;
use crate::time::{Interval, SECOND};
use crate::views::{Maintenance, View};

/// The join of `a` with `b`, whose `record` may use `l` and `r`.
fn join(arguments: &str, record: &str) -> String {
    let side = |bucket| format!(r#"read(bucket: "{bucket}") |> drop(columns: ["_field"])"#);
    format!("asof.join(left: {}, right: {}, {arguments} as: (l, r) => ({record}))", side("a"), side("b"))
}

/// Each view's name, its query, and the same without reading any view.
fn definitions(direction: &str, method: &str) -> Vec<(&'static str, String, String)> {
    let arguments = format!(r#"direction: "{direction}", method: "{method}", tolerance: 3s,"#);
    let rollup =
        |every| format!(r#" |> aggregateWindow(every: {every}, fn: sum, createEmpty: false, timeSrc: "_start")"#);
    let paired = "_value: l._value * 100.0 + (if exists r._value then r._value else 0.0)";
    let joined = join(&arguments, &format!("{{l with {paired}}}"));
    let restamped =
        join(&arguments, &format!("{{l with {paired}, _time: if exists r._time then r._time else l._time}}"));
    vec![
        ("joined", joined.clone(), joined.clone()),
        ("restamped", restamped.clone(), restamped),
        ("fine", format!(r#"read(bucket: "joined"){}"#, rollup("4s")), format!("{joined}{}", rollup("4s"))),
        ("coarse", format!(r#"read(bucket: "fine"){}"#, rollup("12s")), format!("{joined}{}", rollup("12s"))),
    ]
}

/// Writes a point, which may overwrite another, or deletes a few.
fn change(engine: &Engine, bucket: &str, random: &mut Rng) {
    let (host, time) = (random.choice(["h1", "h2"]).unwrap(), random.i64(-10..30) * SECOND);
    if random.u8(0..5) > 0 {
        return load(engine, bucket, &format!("m,host={host} x={} {time}", random.u8(1..100)));
    }
    let (range, tags) = (Interval { start: time, stop: time + 3 * SECOND }, [("host", true, host)]);
    engine.store().transact(|transaction| transaction.delete(bucket, range, &Matcher::tags(&tags)).map(drop)).unwrap();
}

fn read(engine: &Engine, view: &str) -> Vec<String> {
    points(engine, &format!(r#"from(bucket: "{view}") |> range(start: -99, stop: 99)"#), Interval::ALL)
}

#[test]
fn a_view_equals_its_query_after_each_change() {
    let mut compared = 0;
    for seed in 0..6 {
        let (mut engine, random) = (engine(), &mut Rng::with_seed(seed));
        // Tiny frames make a refresh take several steps.
        engine.resources.frame_rows = if seed < 3 { 1 << 16 } else { 1 };
        let definitions =
            definitions(["backward", "forward", "nearest"][seed as usize % 3], ["inner", "left"][seed as usize % 2]);
        for bucket in ["a", "b"] {
            load(&engine, bucket, "m,host=h1 x=1 0");
            (0..25).for_each(|_| change(&engine, bucket, random));
        }
        definitions.iter().for_each(|(name, query, _)| assert_eq!(create(&engine, name, query), ""));
        for step in 0..16 {
            change(&engine, random.choice(["a", "b", "b"]).unwrap(), random);
            for (name, _, direct) in &definitions {
                if random.bool() {
                    refresh(&engine, name);
                }
                let expected = points(&engine, direct, Interval::ALL);
                assert_eq!(read(&engine, name), expected, "seed {seed}, step {step}, view {name}");
                compared += expected.len();
            }
        }
    }
    assert!(compared > 2000);
}

#[test]
fn a_late_point_makes_only_its_own_series_stale_within_the_tolerance() {
    let engine = engine();
    let lines =
        |offset: i64| (0..200_i64).map(move |at| format!("m,host=h{} x=1 {}\n", at % 2, (at + offset) * SECOND));
    load(&engine, "a", &lines(0).collect::<String>());
    load(&engine, "b", &lines(1).collect::<String>());
    assert_eq!(create(&engine, "joined", &join("tolerance: 3s,", "{l with _value: r._value}")), "");
    refresh(&engine, "joined");
    load(&engine, "b", &format!("m,host=h1 x=2 {}", 50 * SECOND));
    let (snapshot, context) = (engine.store().snapshot().unwrap(), super::context(&engine));
    let view = View::require(&snapshot, "joined").unwrap();
    let Ok(Maintenance::Possible(query)) = Maintenance::of(&view, engine.store(), &snapshot, &context) else {
        panic!()
    };
    let [stale] = &view.stale(&snapshot, &query.reach, Vec::new()).unwrap()[..] else { panic!() };
    assert_eq!(stale.range(), Interval { start: 47 * SECOND, stop: 53 * SECOND + 1 });
    assert!(stale.predicate().unwrap().show(&["r"]).to_string().contains(r#"r.host == "h1""#));
}

#[test]
fn a_row_that_takes_a_time_which_was_not_matched_follows_its_partner() {
    let engine = engine();
    load(&engine, "a", &format!("m x=1 {}", 20 * SECOND));
    load(&engine, "b", &format!("m x=2 {}", 10 * SECOND));
    let query = r#"join.time(
        left: read(bucket: "a") |> map(fn: (r) => ({r with due: date.add(d: 10s, to: r._time)})),
        right: read(bucket: "b") |> map(fn: (r) => ({r with _time: date.add(d: 10s, to: r._time)})),
        as: (l, r) => ({l with _time: l.due, _value: r._value}))"#;
    assert_eq!(create(&engine, "joined", query), "");
    refresh(&engine, "joined");
    load(&engine, "b", &format!("m x=3 {}", 10 * SECOND));
    assert_eq!(super::values(&engine, "joined"), "3");
}

#[test]
fn a_view_needs_a_tolerance() {
    let engine = engine();
    ["a", "b"].into_iter().for_each(|bucket| load(&engine, bucket, "m x=1 0"));
    assert_snapshot!(create(&engine, "joined", &join("", "{l with _value: r._value}")));
}
