//! Fields that change their type.

use insta::assert_snapshot;

use super::{batch, context, engine_on, write};
use crate::diagnostic::ErrorKind;
use crate::store::{BucketOptions, Effort, Matcher, Store, WriteOptions};
use crate::testing::run_on;
use crate::time::{self, DAY, HOUR, Interval, wall_clock};

const PARTIAL: WriteOptions = WriteOptions { append: false, partial: true };

/// Days from the start of a Monday.
fn day(days: i64) -> i64 {
    time::parse("2024-01-01T00:00:00Z").unwrap() + days * DAY
}

/// How many points are stored, and how many are refused for their type.
fn offer(store: &Store, lines: &[(&str, i64)]) -> (usize, usize) {
    let text: String = lines.iter().map(|(line, time)| format!("{line} {time}\n")).collect();
    let written = store.write("b", batch(&text), PARTIAL).unwrap();
    assert!(written.reason.is_none_or(|reason| reason.kind == ErrorKind::Conflict));
    (written.points, written.dropped)
}

#[test]
fn a_field_keeps_its_type_for_one_period() {
    let directory = tempfile::tempdir().unwrap();
    let stores = [Store::open(directory.path()), Store::open(directory.path())];
    assert_eq!(offer(&stores[0], &[("m,host=a v=1i", day(3))]), (1, 0));
    // The conflict holds across tags, and ends with the week.
    let floats = [-7 * DAY - 1, 0, 7 * DAY - 1, 7 * DAY].map(|offset| ("m,host=b v=1.5", day(0) + offset));
    assert_eq!(offer(&stores[1], &floats), (2, 2));
    assert_eq!(offer(&stores[0], &[("m,host=a v=1.5", day(40)), ("m,host=c v=1i", day(41))]), (1, 1));
    assert_eq!(offer(&Store::open(directory.path()), &[("m v=1i", day(41)), ("n v=1i", day(41))]), (1, 1));
    stores[1].transact(|it| it.delete("b", Interval { start: day(35), stop: day(42) }, &Matcher::all())).unwrap();
    assert_eq!(offer(&stores[0], &[("m v=1i", day(41))]), (1, 0));
}

#[test]
fn periods_are_shorter_under_a_short_retention() {
    let (store, now) = (Store::temporary().unwrap(), wall_clock());
    store.transact(|it| it.create_bucket("b", BucketOptions { retention: Some(DAY), ..Default::default() })).unwrap();
    assert_eq!(offer(&store, &[("m v=1i", now - HOUR), ("m v=1.5", now), ("m v=t", now)]), (2, 1));
}

#[test]
fn an_odd_line_at_the_start_of_a_period_costs_no_others() {
    let store = Store::temporary().unwrap();
    assert_eq!(offer(&store, &[("m v=1.5", day(6))]), (1, 0));
    assert_eq!(offer(&store, &[("m v=\"N/A\"", day(7))]), (1, 0));
    assert_eq!(offer(&store, &[("m v=2.5", day(8)), ("m v=1i", day(8))]), (1, 1));
}

#[test]
fn the_types_of_series_that_are_not_loaded_count_too() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path());
    write(&store, "b", &(0..66_000).map(|n| format!("m,n={n} {}=1i 1\n", ["v", "w"][n / 60_000])).collect::<String>());
    store.compact(Effort::Busy, &context()).unwrap();
    let store = Store::open(directory.path());
    assert_eq!(offer(&store, &[("m v=1.5", 2), ("m,n=7 v=2i", 2), ("m v=1.5", day(0))]), (2, 1));
    assert_eq!(store.snapshot().unwrap().require("b").unwrap().series(), 66_001);
}

#[test]
fn a_query_that_spans_two_types_is_told_the_cure() {
    let store = Store::temporary().unwrap();
    let lines = [("m v=1i,w=1i,s=1", day(0)), ("m v=1.5,w=2i,s=\"x\"", day(40)), ("m v=3i", day(80))];
    assert_eq!(offer(&store, &lines), (7, 0));
    store.compact(Effort::Full, &context()).unwrap();
    let from = |start, field| {
        format!(
            r#"from(bucket: "b") |> range(start: {start}, stop: 2024-03-01) |> filter(fn: (r) => r._field =~ /{field}/)"#
        )
    };
    let scripts = [
        from("2024-02-01", "."),
        from("2024-01-01", "v"),
        from("2024-01-01", "v|w") + " |> toFloat()",
        from("2024-01-01", "v") + " |> map(fn: (r) => ({r with _value: float(v: r._value / r._value)}))",
        from("2024-01-01", "s") + " |> toFloat()",
        "import \"influxdata/influxdb/schema\"\nschema.fieldKeys(bucket: \"b\", start: 0)".into(),
        "import \"influxdata/influxdb\"\ninfluxdb.cardinality(bucket: \"b\", start: 0)".into(),
    ];
    assert_snapshot!(scripts.map(|script| format!("> {script}\n{}", run_on(&engine_on(&store), &script))).join("\n"));
}
