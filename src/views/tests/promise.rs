//! A read of a view equals its query run directly, whatever happened before.

use fastrand::Rng;

use super::{HEAD, create, refresh, write};
use crate::Engine;
use crate::store::{Matcher, Store};
use crate::time::{Interval, SECOND};
use crate::value::{Record, Value};

const SIDES: &str = r#"side = (bucket) => read(bucket) |> drop(columns: ["_field"])
ratio = (method) => join.time(left: side(bucket: "a"), right: side(bucket: "b"), method, as: (l, r) =>
    ({_measurement: l._measurement, _start: l._start, _stop: l._stop, host: l.host,
      _time: if exists l._time then l._time else r._time, left: l._value, right: r._value}))
"#;

/// A view's query, and the same without reading any view.
fn definitions() -> Vec<(&'static str, String, String)> {
    let same = |name, query: &str| (name, format!("{SIDES}{query}"), format!("{SIDES}{query}"));
    let rollup =
        |every| format!(r#" |> aggregateWindow(every: {every}, fn: sum, createEmpty: false, timeSrc: "_start")"#);
    let fine = format!(r#"read(bucket: "a"){}"#, rollup("4s"));
    vec![
        same("inner", r#"ratio(method: "inner")"#),
        same("outer", r#"ratio(method: "full")"#),
        same(
            "wide",
            r#"union(tables: [read(bucket: "a"), read(bucket: "b")]) |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")"#,
        ),
        same(
            "sliding",
            r#"read(bucket: "b") |> group() |> aggregateWindow(every: 3s, period: 7s, fn: count, createEmpty: false)"#,
        ),
        same("merged", r#"read(bucket: "b") |> drop(columns: ["host"])"#),
        same("fine", &fine),
        same(
            "rounded",
            r#"read(bucket: "a") |> truncateTimeColumn(unit: 5s) |> group(columns: ["_time", "_field"]) |> sum()"#,
        ),
        ("coarse", format!(r#"read(bucket: "fine"){}"#, rollup("12s")), format!("{fine}{}", rollup("12s"))),
    ]
}

/// The points that a result amounts to, inside `range`.
pub(super) fn points(engine: &Engine, query: &str, range: Interval) -> Vec<String> {
    let mut session = engine.session();
    let all_time = [("timeRangeStart", Value::Time(-1000 * SECOND)), ("timeRangeStop", Value::Time(1000 * SECOND))];
    session.define("v", Record::from_iter(all_time).into());
    let mut points = Vec::new();
    for frame in &session.compile("query", &format!("{HEAD}{query}")).unwrap().collect().unwrap()[0].frames {
        for (table, row) in frame.ranges().enumerate().flat_map(|(table, rows)| rows.map(move |row| (table, row))) {
            let text = |name| frame.column(name).map(|column| column.cell(table, row).to_string());
            let time = frame.column("_time").unwrap().cell(table, row).as_time().unwrap();
            for column in frame.columns().iter().filter(|it| ["_value", "left", "right", "x", "y"].contains(&&*it.name))
            {
                let (field, value) = (text("_field").unwrap_or(column.name.to_string()), column.cell(table, row));
                points.extend(
                    (range.contains(time) && !value.is_null())
                        .then(|| format!("{:?} {field} {time} {value}", text("host"))),
                );
            }
        }
    }
    points.sort();
    points
}

#[test]
fn every_read_equals_the_direct_query() {
    let (definitions, mut compared) = (definitions(), 0);
    for seed in 0..4 {
        let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(seed));
        let mut engine = Engine::new().unwrap();
        // Tiny frames make a refresh take several steps.
        engine.resources.frame_rows = if seed % 2 == 0 { 1 } else { 1 << 16 };
        engine.set_store(Store::open(folder.path()));
        let write_one = |engine: &Engine, random: &mut Rng| {
            let (bucket, field) = random.choice([("a", "x"), ("b", "y")]).unwrap();
            write(
                engine,
                bucket,
                field,
                random.choice(["h1", "h2"]).unwrap(),
                random.i64(-10..30) * SECOND,
                random.i64(0..100),
            );
        };
        (0..if seed % 2 == 0 { 160 } else { 12 }).for_each(|_| write_one(&engine, random));
        definitions.iter().for_each(|(name, query, _)| assert_eq!(create(&engine, name, query), ""));
        for step in 0..150 {
            let (name, _, direct) = random.choice(&definitions).unwrap();
            let start = random.i64(-15..30) * SECOND;
            match random.u8(0..20) {
                0..6 => write_one(&engine, random),
                6 => {
                    let (range, host) = (Interval { start, stop: start + 5 * SECOND }, [("host", random.bool(), "h1")]);
                    let bucket = random.choice(["a", "b"]).unwrap();
                    engine
                        .store()
                        .transact(|transaction| transaction.delete(bucket, range, &Matcher::tags(&host)).map(drop))
                        .unwrap();
                }
                7..12 => refresh(&engine, name),
                12 => engine.set_store(Store::open(folder.path())),
                _ => {
                    let range = Interval { start: if random.bool() { start } else { -99 * SECOND }, stop: 31 * SECOND };
                    let read = format!(r#"from(bucket: "{name}") |> range(start: {}, stop: 31)"#, range.start / SECOND);
                    let expected = points(&engine, direct, range);
                    assert_eq!(
                        points(&engine, &read, Interval::ALL),
                        expected,
                        "seed {seed}, step {step}, view {name}"
                    );
                    compared += expected.len();
                }
            }
        }
    }
    assert!(compared > 1000);
}
