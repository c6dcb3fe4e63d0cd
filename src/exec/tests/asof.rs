//! The as-of join against a nested loop, and its messages.

use fastrand::Rng;
use insta::assert_snapshot;

use crate::Engine;
use crate::engine::ExplainFormat;
use crate::testing::series::{Series, engine, engines, source};
use crate::testing::spilling::assert_steps_spill_alike;
use crate::testing::{run, run_on};

const DIRECTIONS: [&str; 3] = ["backward", "forward", "nearest"];

#[derive(Clone, Copy)]
struct Row {
    host: u8,
    time: Option<i64>,
    id: i64,
}

#[derive(Clone, Copy, Debug)]
struct Options {
    direction: &'static str,
    method: &'static str,
    tolerance: Option<i64>,
}

impl Options {
    /// Every direction and method in turn, each with and without a tolerance.
    fn of(seed: u64, tolerance: i64) -> Options {
        Options {
            direction: DIRECTIONS[seed as usize % 3],
            method: ["inner", "left"][seed as usize / 3 % 2],
            tolerance: (seed / 6 % 2 == 1).then_some(tolerance),
        }
    }

    fn join(&self, left: &str, right: &str) -> String {
        let Options { direction, method, tolerance } = self;
        let tolerance = tolerance.map_or(String::new(), |nanos| format!("tolerance: {nanos}ns,"));
        format!(
            r#"import "csv" import "millrace/asof"
            asof.join(left: {left}, right: {right}, direction: "{direction}", method: "{method}", {tolerance}
                      as: (l, r) => ({{l with partner: r._value, at: r._time}}))"#
        )
    }

    /// The host, id, partner's id and partner's time of each row of the join.
    fn nested_loop(&self, left: &[Row], right: &[Row]) -> Vec<String> {
        let mut left = left.to_vec();
        left.sort_by_key(|row| (row.host, row.time));
        let line = |row: &Row| {
            let gap = |other: &Row| Some(i128::from(other.time?) - i128::from(row.time?));
            let is_allowed = |gap: i128| {
                !(self.direction == "backward" && gap > 0 || self.direction == "forward" && gap < 0)
                    && self.tolerance.is_none_or(|tolerance| gap.abs() <= tolerance.into())
            };
            let candidates = right.iter().rev().filter(|it| it.host == row.host && gap(it).is_some_and(is_allowed));
            match candidates.min_by_key(|it| gap(it).map(|gap| (gap.abs(), gap))) {
                Some(it) => Some(format!("h{} {} {} {}", row.host, row.id, it.id, crate::time::format(it.time?))),
                None => (self.method == "left").then(|| format!("h{} {}  ", row.host, row.id)),
            }
        };
        left.iter().filter_map(line).collect()
    }
}

fn joined_rows(engine: &Engine, script: &str) -> Vec<String> {
    let mut found = Vec::new();
    for frame in &engine.query(script).unwrap()[0].frames {
        let columns = ["host", "_value", "partner", "at"].map(|name| frame.values(name).unwrap());
        found.extend((0..frame.rows()).map(|row| columns.each_ref().map(|it| it.cell(row).to_string()).join(" ")));
    }
    found
}

/// With rules on and off, in pieces of several sizes, and with little or no room in memory.
fn all_engines() -> Vec<Engine> {
    let cramped = [(1, true), (6_000, false), (6_000, true), (40_000, true)].map(|(bytes, rules)| {
        let mut engine = engine(1 << 16, 2, rules);
        engine.resources.working_limit = Some(bytes);
        engine
    });
    engines().into_iter().chain(cramped).collect()
}

/// Shuffled rows, dense or sparse, with repeated times and long gaps.
fn random_rows(random: &mut Rng) -> Vec<Row> {
    let (hosts, spread) = (random.u8(1..4), random.choice([3, 40, 400]).unwrap());
    let count = random.choice([0, 2, 30, 120, 120]).unwrap();
    let row = |id| Row { host: random.u8(0..hosts), time: Some(random.i64(0..spread) + 500 * random.i64(-1..2)), id };
    (0..count).map(row).collect()
}

fn as_csv(rows: &[Row]) -> String {
    let line =
        |row: &Row| format!(",,0,h{},{},{}\n", row.host, row.time.map_or(String::new(), crate::time::format), row.id);
    format!(
        "csv.from(csv: \"#datatype,string,long,string,dateTime:RFC3339,long\n#group,false,false,false,false,false\n\
         #default,_result,,,,\n,result,table,host,_time,_value\n{}\") |> group(columns: [\"host\"])",
        rows.iter().map(line).collect::<String>()
    )
}

fn as_series(rows: &[Row]) -> Vec<Series> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| (row.host, row.time));
    let series = |rows: &[Row]| Series {
        tags: vec![("host", format!("h{}", rows[0].host))],
        points: rows.iter().map(|row| (row.time.unwrap(), Some(row.id as f64))).collect(),
    };
    rows.chunk_by(|a, b| a.host == b.host).map(series).collect()
}

#[test]
fn unsorted_rows_join_as_in_a_nested_loop() {
    let (engines, mut rows) = (all_engines(), 0);
    for seed in 0..48 {
        let random = &mut Rng::with_seed(seed);
        let [left, right] = [(); 2].map(|()| {
            let mut rows = random_rows(random);
            // Times at the ends of the range are further apart than an integer can say.
            let odd_times = [None, None, Some(i64::MIN + 2), Some(i64::MAX - 1)];
            rows.iter_mut().step_by(9).for_each(|row| row.time = random.choice(odd_times).unwrap());
            rows
        });
        let options = Options::of(seed, random.choice([0, 2, 30, i64::MAX - 1]).unwrap());
        let (script, expected) = (options.join(&as_csv(&left), &as_csv(&right)), options.nested_loop(&left, &right));
        rows += expected.len();
        for (number, engine) in engines.iter().enumerate() {
            assert_eq!(joined_rows(engine, &script), expected, "seed {seed}, engine {number}, {options:?}");
        }
    }
    assert!(rows > 1000);
}

#[test]
fn series_join_as_in_a_nested_loop() {
    let (engines, mut rows) = (all_engines(), 0);
    for seed in 0..96 {
        let random = &mut Rng::with_seed(seed);
        let (left, right) = (random_rows(random), random_rows(random));
        let options = Options::of(seed, random.choice([0, 2, 30, 600]).unwrap());
        let [read_left, read_right] =
            ["l", "r"].map(|name| format!(r#"from(bucket: "{name}") |> range(start: -1, stop: 1)"#));
        let (script, expected) = (options.join(&read_left, &read_right), options.nested_loop(&left, &right));
        rows += expected.len();
        for (number, engine) in engines.iter().enumerate() {
            engine.mount("l", source(&as_series(&left)));
            engine.mount("r", source(&as_series(&right)));
            assert_eq!(joined_rows(engine, &script), expected, "seed {seed}, engine {number}, {options:?}");
        }
    }
    assert!(rows > 2000);
}

#[test]
fn later_steps_spill_alike() {
    let head = r#"import "join" import "millrace/asof"
        right = from(bucket: "b") |> range(start: 0, stop: 40) |> filter(fn: (r) => r._value > 2.0 and r.host != "h1")"#;
    for (direction, record, then) in [
        ("backward", "{l with _value: r._value}", "aggregateWindow(every: 7s, fn: sum)"),
        ("forward", "{l with _value: r._value}", "join.time(right, as: (l, r) => ({l with other: r._value}))"),
        ("nearest", "{l with _value: r._value}", "asof.join(right, as: (l, r) => ({l with at: r._time}))"),
        (
            "nearest",
            "{l with _time: r._time}",
            "filter(fn: (r) => exists r._time) |> aggregateWindow(every: 3s, fn: count)",
        ),
        ("backward", "{r with _time: l._time}", "group() |> count()"),
    ] {
        for method in ["inner", "left"] {
            let join =
                format!(r#"asof.join(right, direction: "{direction}", method: "{method}", as: (l, r) => ({record}))"#);
            assert_steps_spill_alike(head, &format!("{join} |> {then}"));
        }
    }
}

const SIDES: &str = r#"import "array" import "join" import "millrace/asof"
at = (second) => time(v: second * 1000000000)
speeds = array.from(rows: [{_time: at(second: 10), _field: "speed", _value: 88}, {_time: at(second: 30), _field: "speed", _value: 91}])
places = array.from(rows: [{_time: at(second: 7), _field: "place", _value: "depot"}])
byField = (tables=<-) => tables |> group(columns: ["_field"])
as = (l, r) => ({l with place: r._value, seen: r._time})
"#;

#[test]
fn results_and_messages() {
    let calls = [
        r#"speeds |> asof.join(right: places, as, tolerance: 3s, method: "left")"#,
        r#"speeds |> asof.join(right: places, as, tolerance: inf)"#,
        r#"speeds |> asof.join(right: places, as, tolerance: 2s)"#,
        r#"speeds |> asof.join(right: places, as, direction: "forward")"#,
        r#"speeds |> byField() |> asof.join(right: places |> byField(), as, method: "left")"#,
        r#"speeds |> asof.join(right: places |> drop(columns: ["_time"]), as)"#,
        r#"speeds |> asof.join(right: places |> map(fn: (r) => ({r with _time: 7})), as)"#,
        r#"speeds |> asof.join(right: places, as, tolerance: -1s)"#,
        r#"speeds |> asof.join(right: places, as, tolerance: 1mo)"#,
        r#"speeds |> asof.join(right: places, as, direction: "back")"#,
        r#"speeds |> asof.join(right: places, as, method: "full")"#,
    ];
    assert_snapshot!(calls.map(|call| run(&format!("{SIDES}{call}"))).join("\n"));
}

#[test]
fn explain_shows_the_search_and_the_sorts() {
    let engine = engine(1 << 16, 1, true);
    engine.mount("b", source(&[]));
    let read = r#"from(bucket: "b") |> range(start: 0, stop: 1)"#;
    let options = Options { direction: "nearest", method: "left", tolerance: Some(5_000_000_000) };
    let program = engine.session().compile("plan", &options.join(read, &format!("{read} |> group()"))).unwrap();
    assert_snapshot!(program.explain(ExplainFormat::Text, false).unwrap());
}

#[test]
fn a_join_on_time_that_matches_hardly_anything_suggests_it() {
    let warns = |call: &str, rows: [i64; 2], shared: i64| {
        let side = |rows: i64, offset: i64| {
            let row = |id| Row { host: 0, time: Some(2 * id + if id < shared { 0 } else { offset }), id };
            source(&as_series(&(0..rows).map(row).collect::<Vec<_>>()))
        };
        let script = format!(
            r#"import "internal/promql" import equal "join"
            left = from(bucket: "l") |> range(start: 0, stop: 1)
            right = from(bucket: "r") |> range(start: 0, stop: 1)
            {call} |> count(column: "_time")"#
        );
        let outcomes = all_engines().into_iter().map(|engine| {
            engine.mount("l", side(rows[0], 0));
            engine.mount("r", side(rows[1], 1));
            let output = run_on(&engine, &script);
            assert!(!output.contains("error"), "{output}");
            output.contains("under 1%") && output.contains("asof.join")
        });
        let outcomes: Vec<bool> = outcomes.collect();
        assert!(outcomes.iter().all(|&it| it == outcomes[0]), "{call}: {outcomes:?}");
        outcomes[0]
    };
    let calls = [
        "equal.time(left, right, as: (l, r) => l)",
        r#"equal.time(left, right, as: (l, r) => l, method: "left")"#,
        r#"join(tables: {left, right}, on: ["_time", "host"])"#,
    ];
    for call in calls {
        assert!(warns(call, [300, 300], 2), "{call}");
        assert!(!warns(call, [300, 300], 4), "{call}");
        assert!(!warns(call, [300, 2], 2), "{call}");
        assert!(!warns(call, [300, 0], 0), "{call}");
        assert!(!warns(call, [20, 20], 0), "{call}");
    }
    assert!(!warns("promql.join(left, right, fn: (left, right) => left)", [300, 300], 2));
}
