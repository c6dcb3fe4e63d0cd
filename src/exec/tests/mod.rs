//! The operators that the planner knows.

mod asof;
mod join;
mod kernels;
mod spilling;

use insta::assert_snapshot;

use crate::testing::{run, series};

const DATA: &str = r#"
import "array"
import "internal/promql"
data = array.from(rows: [
    {_time: 2024-01-01T00:00:20Z, _field: "a", host: "x", _value: 3.0},
    {_time: 2024-01-01T00:00:00Z, _field: "a", host: "x", _value: 1.0},
    {_time: 2024-01-01T00:00:05Z, _field: "a", host: "y", _value: 2.0},
    {_time: 2024-01-01T00:00:00Z, _field: "b", host: "x", _value: 10.0},
    {_time: 2024-01-01T00:00:20Z, _field: "b", host: "x", _value: 30.0},
]) |> group(columns: ["_field", "host"]) |> range(start: 2024-01-01T00:00:00Z, stop: 2024-01-01T00:00:30Z)
field = (name) => data |> filter(fn: (r) => r._field == name)
"#;

#[track_caller]
fn query(text: &str) -> String {
    run(&format!("{DATA}{text}"))
}

#[test]
fn join_sorts_its_inputs() {
    assert_snapshot!(query(
        r#"promql.join(
            left: field(name: "a") |> drop(columns: ["_field"]),
            right: field(name: "b") |> drop(columns: ["_field"]),
            fn: (left, right) => return {left with _value: left._value + right._value})"#
    ));
}

#[test]
fn join_explains_a_forgotten_field() {
    assert_snapshot!(query(
        r#"promql.join(left: field(name: "a"), right: field(name: "b"), fn: (left, right) => left)"#
    ));
}

#[test]
fn empty_windows_get_rows() {
    assert_snapshot!(query(
        r#"field(name: "a") |> aggregateWindow(every: 10s, fn: mean) |> yield(name: "mean")
           field(name: "b") |> aggregateWindow(every: 10s, fn: max) |> yield(name: "max")"#
    ));
}

#[test]
fn branches_fail_only_for_rows_that_take_them() {
    assert_snapshot!(query(
        r#"data |> group() |> map(fn: (r) => ({host: r.host, v: if r._value > 99.0 then die(msg: "big") else r._value * 2.0}))
            |> sort(columns: ["host", "v"], desc: true) |> limit(n: 3)"#
    ));
}

#[test]
fn join_explains_times_that_never_coincide() {
    assert_snapshot!(query(
        r#"a = field(name: "a") |> drop(columns: ["_field"])
promql.join(left: a, right: a |> map(fn: (r) => ({r with _time: 2024-01-01T00:00:01Z})), fn: (left, right) => left)"#
    ));
}

#[test]
fn join_refuses_a_changed_key() {
    assert_snapshot!(query(r#"promql.join(left: data, right: data, fn: (left, right) => ({left with host: "z"}))"#));
}

#[test]
fn a_missing_column_is_blamed_on_its_call() {
    assert_snapshot!(query(r#"data |> sort() |> mean(column: "_valeu") |> limit(n: 1)"#));
}

#[test]
fn pivot_keeps_first_seen_order_and_leaves_gaps() {
    assert_snapshot!(query(
        r#"data |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value") |> yield(name: "by key")
           data |> group() |> pivot(rowKey: ["_field"], columnKey: ["host"], valueColumn: "_value") |> yield(name: "by row")"#
    ));
}

#[test]
fn reduce_folds_tables_of_different_lengths() {
    assert_snapshot!(query(
        r#"data |> reduce(identity: {n: 0, sum: 0.5}, fn: (r, accumulator) => ({n: accumulator.n + 1, sum: r._value + accumulator.sum}))
            |> yield(name: "totals")
           data |> reduce(identity: {text: ">"}, fn: (r, accumulator) => ({text: "${accumulator.text} ${r._value}"}))
            |> yield(name: "text")"#
    ));
}

#[test]
fn two_fields_of_a_bucket_join() {
    let engine = series::engine(1 << 16, 1, true);
    let one_point = |field, value| series::Series {
        tags: vec![("_field", String::from(field)), ("_measurement", "m".into())],
        points: vec![(crate::time::parse("2029-12-31T23:30:00Z").unwrap(), Some(value))],
    };
    engine.mount("my-bucket", series::source(&[one_point("a", 1.0), one_point("b", 2.0)]));
    let side = |name| {
        format!(
            r#"{name} = from(bucket: "my-bucket") |> range(start: -1h) |> filter(fn: (r) => r._field == "{name}")
                |> drop(columns: ["_field"]) |> rename(columns: {{_value: "value_{name}"}})"#
        )
    };
    let join = "promql.join(left: a, right: b, fn: (left, right) =>\n return {left with value_b: right.value_b}\n)";
    let script = format!("import \"internal/promql\"\n{}\n{}\n{join}", side("a"), side("b"));
    assert_snapshot!(crate::testing::run_on(&engine, &script));
}

#[test]
fn times_beyond_the_representable_are_errors_but_ranges_reach_that_far() {
    assert!(query("data |> timeShift(duration: 290y)").contains("outside the years"));
    assert!(run("import \"date\"\ndate.add(d: 290y, to: 2024-01-01)").contains("outside the years"));
    assert!(
        run("import \"array\"\narray.from(rows: [{_time: 1700-01-01}]) |> range(start: -331y)")
            .contains("\n  1700-01-01")
    );
}

#[test]
fn a_fused_group_takes_a_time_that_has_left_the_key() {
    let steps = r#"|> group(columns: ["_time"]) |> map(fn: (r) => ({r with sign: r._value > 2.0})) |> group(columns: ["sign"])"#;
    assert_snapshot!(query(&format!("data {steps} |> aggregateWindow(every: 15s, fn: sum)")));
}

#[test]
fn a_fused_group_tells_an_absent_column_from_a_null() {
    let script = r#"tagged = data |> filter(fn: (r) => r.host == "y") |> set(key: "rack", value: "r") |> group(columns: ["_field"])
        union(tables: [data |> group(columns: ["_field"]), tagged]) |> group(columns: ["rack"]) |> sum()"#;
    assert_snapshot!(query(script));
}

#[test]
fn an_empty_table_is_grouped_only_by_its_key() {
    let empty = r#"data |> group(columns: ["_field", "_time"]) |> limit(n: 0)"#;
    assert!(query(&format!(r#"{empty} |> group(columns: ["_field"]) |> count()"#)).contains("_field=b"));
    let by_former_key = r#"|> group(columns: ["_field"]) |> limit(n: 1) |> group(columns: ["_time"]) |> count()"#;
    assert_eq!(query(&format!("{empty} {by_former_key}")), "");
    assert_eq!(query(&format!(r#"{empty} |> set(key: "a", value: "b") |> group(columns: ["a"]) |> count()"#)), "");
}
