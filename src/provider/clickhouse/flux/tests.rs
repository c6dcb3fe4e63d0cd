//! The statements that scripts lead to, as `explain` shows them.

use insta::assert_snapshot;

use super::super::relation::tests::relation;
use super::super::scan::provider;
use super::*;
use crate::engine::ExplainFormat;
use crate::frame::Type;
use crate::testing::series::engine;

/// A bucket that can only be explained.
struct Unreachable {
    append: bool,
}

impl PointSource for Unreachable {
    fn name(&self) -> &str {
        "b"
    }

    fn identity(&self) -> String {
        "b".into()
    }

    fn list(&self, _: &ScanRequest) -> Result<Listing> {
        Err(Error::internal("a plan is made without asking"))
    }

    fn example(&self, _: &Scan) -> (String, Relation) {
        ("<list>".into(), relation(Type::Float, self.append))
    }
}

/// Each pipeline, with the operators at the bottom of its plan and their statements for rows.
fn explained(append: bool, pipelines: &[&str]) -> String {
    let engine = engine(1 << 16, 1, true);
    engine.mount("b", provider(Unreachable { append }));
    let explain = |pipeline: &&str| {
        let script = format!(
            r#"import "join" import "math" import "millrace/asof"
            all = () => from(bucket: "b") |> range(start: 0, stop: 1)
            one = (f) => all() |> filter(fn: (r) => r._field == f)
            side = (f) => one(f) |> drop(columns: ["_field"])
            joined = () => join.time(left: side(f: "a"), right: side(f: "b"),
                as: (l, r) => ({{l with _value: l._value * r._value}}))
            pivoted = () => all() |> filter(fn: (r) => r._field == "a" or r._field == "b")
                |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")
            {pipeline}"#
        );
        let plan = engine.session().compile("test.flux", &script).unwrap().explain(ExplainFormat::Text, false).unwrap();
        let leaves = plan.lines().filter_map(|line| {
            let operator = line.split(' ').find(|word| ["Scan", "Remote"].contains(word))?;
            Some(format!("  {operator}, {}\n", line.split_once("then, ")?.1.rsplit_once("  {")?.0))
        });
        format!("{pipeline}\n{}", leaves.collect::<String>())
    };
    pipelines.iter().map(explain).collect()
}

#[test]
fn each_demand_has_its_statement() {
    let pipelines = [
        r#"one(f: "a")"#,
        r#"one(f: "a") |> last()"#,
        r#"one(f: "a") |> tail(n: 3)"#,
        r#"one(f: "a") |> max()"#,
        r#"one(f: "a") |> aggregateWindow(every: 1m, fn: min)"#,
        r#"one(f: "a") |> aggregateWindow(every: 1mo, fn: mean)"#,
        r#"one(f: "a") |> group() |> count()"#,
        r#"one(f: "a") |> group(columns: ["_measurement"]) |> aggregateWindow(every: 1m, fn: max)"#,
        r#"one(f: "a") |> keep(columns: ["_time", "_value"]) |> sum()"#,
        r#"one(f: "a") |> bottom(n: 3)"#,
        r#"one(f: "a") |> group() |> top(n: 3)"#,
    ];
    assert_snapshot!(explained(false, &pipelines));
}

#[test]
fn steps_become_relations() {
    let pipelines = [
        r#"one(f: "a") |> filter(fn: (r) => r._value > 1 or not exists r._value)"#,
        r#"one(f: "a") |> filter(fn: (r) => r._value + "" == "" or r._value == "'")"#,
        r#"one(f: "a") |> map(fn: (r) => ({r with _value: r._value})) |> filter(fn: (r) => r._value == "');--")"#,
        r#"one(f: "a") |> map(fn: (r) => ({r with _value: math.abs(x: r._value * 1.8)})) |> sum()"#,
        r#"one(f: "a") |> map(fn: (r) => ({r with _value: r._value % 7})) |> sum()"#,
        r#"joined() |> group() |> aggregateWindow(every: 1m, fn: sum)"#,
        r#"pivoted() |> filter(fn: (r) => r.a > r.b)"#,
        r#"pivoted() |> map(fn: (r) => ({r with _value: r.a / r.b})) |> mean()"#,
    ];
    assert_snapshot!(explained(false, &pipelines));
}

#[test]
fn rows_with_equal_times_keep_their_order() {
    let pipelines = [r#"one(f: "a") |> max()"#, "joined()", r#"pivoted() |> filter(fn: (r) => r.a > r.b)"#];
    assert_snapshot!(explained(true, &pipelines));
}

#[test]
fn an_as_of_join_is_not_taken_for_an_exact_one() {
    let join = r#"asof.join(left: side(f: "a"), right: side(f: "b"), as: (l, r) => ({l with _value: r._value}))"#;
    let plan = explained(false, &[&format!("{join} |> sum()")]);
    assert!(!plan.contains("Remote") && plan.matches("Scan").count() == 2, "{plan}");
}

#[test]
fn what_may_differ_or_gains_nothing_is_not_pushed() {
    let pipelines = [
        r#"one(f: "a") |> map(fn: (r) => ({r with _value: r._value * 2.0}))"#,
        r#"one(f: "a") |> map(fn: (r) => ({r with _value: 7 / r._value})) |> sum()"#,
        r#"one(f: "a") |> map(fn: (r) => ({r with _value: math.sin(x: r._value)})) |> sum()"#,
        r#"one(f: "a") |> filter(fn: (r) => r._value =~ /a/)"#,
        r#"one(f: "a") |> filter(fn: (r) => r._value > 1, onEmpty: "keep")"#,
        r#"pivoted()"#,
        r#"pivoted() |> filter(fn: (r) => r.a > 1 or r.b > 1)"#,
    ];
    let plans = explained(false, &pipelines);
    assert!(!plans.contains("Remote") && plans.matches("Scan").count() == pipelines.len(), "{plans}");
}
