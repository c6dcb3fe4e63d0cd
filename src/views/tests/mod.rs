//! Views.

mod asof;
mod background;
mod promise;
mod replace;
mod retention;
mod types;
mod upgrade;

use insta::assert_snapshot;

use crate::Engine;
use crate::codec::line_protocol::{ParseOptions, parse};
use crate::context::{Cancel, Context};
use crate::engine::Permissions;
use crate::store::{Store, WriteOptions};
use crate::testing::run_on;
use crate::time::{self, DAY, HOUR};
use crate::views::{self, View};

const HEAD: &str = r#"import "date"
import "join" import "millrace/asof"
import "timezone"
read = (bucket) => from(bucket) |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
"#;

fn engine() -> Engine {
    let mut engine = Engine::new().unwrap();
    engine.set_store(Store::temporary().unwrap());
    engine
}

fn context(engine: &Engine) -> Context {
    Context::new(engine.resources.clone(), Cancel::default())
}

fn write(engine: &Engine, bucket: &str, field: &str, host: &str, time: i64, value: i64) {
    let row = format!(
        r#"{{_measurement: "m", _field: "{field}", host: "{host}", _time: time(v: {time}), _value: {value}.0}}"#
    );
    engine.query(&format!("import \"array\"\narray.from(rows: [{row}]) |> to(bucket: \"{bucket}\")")).unwrap();
}

fn load(engine: &Engine, bucket: &str, lines: &str) {
    let batch = parse(lines.as_bytes(), &ParseOptions::default(), &context(engine)).unwrap();
    engine.catalog(Permissions::ALL).write(bucket, batch, WriteOptions::default(), &context(engine)).unwrap();
}

/// Nothing, or the refusal as a user would read it.
fn create(engine: &Engine, name: &str, query: &str) -> String {
    let mut session = engine.session();
    let outcome = views::create(&mut session, name, "view.flux", &format!("{HEAD}{query}"));
    outcome.err().map_or(String::new(), |error| session.sources.render_error(&error, false))
}

fn refresh(engine: &Engine, name: &str) {
    views::refresh(&engine.catalog(Permissions::ALL), name, &context(engine)).unwrap();
}

fn values(engine: &Engine, bucket: &str) -> String {
    let listing = run_on(engine, &format!(r#"from(bucket: "{bucket}") |> group() |> keep(columns: ["_value"])"#));
    listing.lines().skip(2).map(str::trim).collect::<Vec<_>>().join(" ")
}

/// The values in a view's bucket, without those that a read would compute, in ascending order.
fn stored_values(engine: &Engine, view: &str) -> String {
    engine.mount("stored", engine.store().source(view));
    let listing = run_on(engine, r#"from(bucket: "stored") |> group() |> keep(columns: ["_value"]) |> sort()"#);
    listing.lines().skip(2).map(str::trim).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_cannot_keep_the_promise_is_refused() {
    let engine = engine();
    write(&engine, "a", "x", "h", 0, 1);
    assert_eq!(
        create(&engine, "hourly", r#"read(bucket: "a") |> aggregateWindow(every: 1h, fn: sum, createEmpty: false)"#),
        ""
    );
    let refusals = [
        r#"read(bucket: "a") |> cumulativeSum()"#,
        r#"read(bucket: "a") |> filter(fn: (r) => r._time < now())"#,
        r#"from(bucket: "a") |> range(start: -1h)"#,
        r#"read(bucket: "a") |> to(bucket: "b")"#,
        r#"read(bucket: "a") |> aggregateWindow(every: 1h, fn: sum)"#,
        r#"read(bucket: "a") |> window(every: 1h) |> sum()"#,
        r#"read(bucket: "hourly") |> aggregateWindow(every: 1d, fn: sum, createEmpty: false)"#,
        r#"read(bucket: "a") |> window(every: 1h) |> sum() |> duplicate(column: "_stop", as: "_time") |> window(every: 1d)"#,
 r#"read(bucket: "demo")"#,
    ]
    .map(|query| create(&engine, "refused", query));
    assert!(refusals.iter().all(|refusal| refusal.starts_with("error")), "{refusals:#?}");
    assert_snapshot!(refusals.join("\n"));
}

#[test]
fn a_source_can_go_only_once_its_view_is_detached() {
    let engine = engine();
    write(&engine, "a", "x", "h", 0, 1);
    create(&engine, "copy", r#"read(bucket: "a")"#);
    create(&engine, "doubled", r#"read(bucket: "copy") |> map(fn: (r) => ({r with _value: r._value * 2.0}))"#);
    let delete_source = || engine.store().transact(|transaction| transaction.delete_bucket("a"));
    assert!(delete_source().unwrap_err().message.ends_with("views: copy"));
    assert!(views::delete(&engine.catalog(Permissions::ALL), "copy").unwrap_err().message.ends_with("views: doubled"));
    write(&engine, "a", "x", "h", 5, 4);
    views::detach(&engine.catalog(Permissions::ALL), "copy", &context(&engine)).unwrap();
    delete_source().unwrap();
    assert_eq!((values(&engine, "copy"), values(&engine, "doubled")), ("1 4".into(), "2 8".into()));
}

#[test]
fn a_rollup_is_frozen_once_its_input_expires() {
    let (engine, old) = (engine(), (time::wall_clock() / DAY - 10) * DAY);
    [1, 20].into_iter().for_each(|hour| write(&engine, "a", "x", "h", old + hour * HOUR, hour));
    create(
        &engine,
        "daily",
        r#"read(bucket: "a") |> aggregateWindow(every: 1d, fn: sum, createEmpty: false, timeSrc: "_start")"#,
    );
    refresh(&engine, "daily");
    let retention = time::wall_clock() - (old + 12 * HOUR);
    engine.store().transact(|transaction| transaction.set_retention("a", Some(retention))).unwrap();
    write(&engine, "a", "x", "h", old + 21 * HOUR, 100);
    write(&engine, "a", "x", "h", old + 5 * DAY, 7);
    assert_eq!(values(&engine, "daily"), "21 7");
    refresh(&engine, "daily");
    assert_eq!(values(&engine, "daily"), "21 7");
    assert!(
        View::require(&engine.store().snapshot().unwrap(), "daily")
            .unwrap()
            .is_fresh(&engine.store().snapshot().unwrap())
            .unwrap()
    );
}

#[test]
fn a_window_stays_open_until_its_input_expires() {
    let (engine, now) = (engine(), time::wall_clock());
    write(&engine, "a", "x", "h", now, 1);
    engine.store().transact(|transaction| transaction.set_retention("a", Some(25 * HOUR))).unwrap();
    let rollup = |every, stamp| {
        format!(
            r#"read(bucket: "a") |> aggregateWindow(every: {every}, fn: sum, createEmpty: false, timeSrc: "{stamp}")"#
        )
    };
    for stamp in ["_start", "_stop"] {
        create(&engine, stamp, &rollup("1d", stamp));
        refresh(&engine, stamp);
    }
    write(&engine, "a", "x", "h", now - 1, 2);
    assert_eq!([values(&engine, "_start"), values(&engine, "_stop")], ["3", "3"]);
    assert!(create(&engine, "weekly", &rollup("1w", "_start")).contains("would never be complete"));
}

#[test]
fn effects_are_refused_however_they_are_reached() {
    let engine = engine();
    write(&engine, "a", "x", "h", 0, 1);
    let refusal = |body: &str| {
        let imports = ["array", "experimental", "http", "system", "date/boundaries", "universe"];
        let imports = imports.map(|path| format!("import \"{path}\"\n")).concat();
        let script = format!("{imports}{HEAD}a = read(bucket: \"a\")\nlookup = findRecord\n{body}");
        let outcome = views::create(&mut engine.session(), "v", "view.flux", &script);
        outcome
            .and_then(|()| views::delete(&engine.catalog(Permissions::ALL), "v"))
            .err()
            .map_or(String::new(), |it| it.message.clone())
    };
    let with = |value: &str| format!("a |> map(fn: (r) => ({{r with x: {value}}}))");
    let summing = |term: &str| {
        format!(
            r#"a |> window(every: 1h) |> reduce(identity: {{n: 0}}, fn: (r, accumulator) => ({{n: {term}}}))
            |> duplicate(column: "_start", as: "_time")"#
        )
    };
    let found = "int(v: (a |> lookup(fn: (key) => true, idx: 0))._value)";
    let cases = [
        (format!("k = {found}\n{}", with("k")), "look values up"),
        (with(&format!("if r._value > 9.0 then {found} else 0")), "look values up"),
        (summing(found), "look values up"),
        (format!("k = experimental.catch(fn: () => {found})\na"), "look values up"),
        (r#"k = a |> universe.findColumn(fn: (key) => true, column: "_value") a"#.into(), "look values up"),
        (format!(r#"a |> drop(fn: (column) => column == "y" and {found} > 0)"#), "look values up"),
        (format!("clock = now\n{}", with("date.year(t: clock()) > 0")), "current time"),
        (with("boundaries.yesterday().start"), "current time"),
        (with("date.add(d: duration(v: int(v: r._value)), to: -1h)"), "current time"),
        (with("date.hour(t: duration(v: int(v: r._value)))"), "current time"),
        (format!("t = system.time()\n{}", summing("int(v: t)")), "current time"),
        ("join.time(left: a, right: a, as: (l, r) => ({l with t: system.time()}))".into(), "current time"),
        (r#"from(bucket: "a") |> range(start: 2020-01-01)"#.into(), "current time"),
        (summing(r#"http.post(url: "")"#), "the network"),
    ];
    for (body, reason) in cases {
        assert!(refusal(&body).contains(reason), "{body}: {}", refusal(&body));
    }
    let harmless = [
        format!("k = array.from(rows: [{{n: 2}}]) |> lookup(fn: (key) => true, idx: 0)\n{}", with("k.n")),
        r#"option now = () => 2020-01-01 from(bucket: "a") |> range(start: -1y)"#.into(),
        "a |> map(fn: (r) => ({r with _time: experimental.addDuration(d: 1h, to: r._time)}))".into(),
    ];
    for body in harmless {
        assert_eq!(refusal(&body), "", "{body}");
    }
}

#[test]
fn a_read_computes_many_stale_rows_in_steps_and_spills_them() {
    let mut engine = engine();
    let line = |at: i64| format!("m,host=h{} x={at},note=\"n{}\" {}\n", at % 3, at % 5, at * 7 * time::MINUTE);
    load(&engine, "a", &(0..300).map(line).collect::<String>());
    let rollup = r#"filter(fn: (r) => r._field == "x") |> aggregateWindow(every: 1h, fn: sum, createEmpty: false)"#;
    for (name, steps) in [("copy", "yield()"), ("hourly", rollup)] {
        assert_eq!(create(&engine, name, &format!(r#"read(bucket: "a") |> {steps}"#)), "");
        let read = format!(r#"from(bucket: "{name}") |> range(start: 3600, stop: 120000)"#);
        engine.resources.working_limit = None;
        let at_once = run_on(&engine, &read);
        engine.resources.working_limit = Some(4000);
        let program = engine.session().compile("read", &read).unwrap();
        assert_eq!(program.collect().unwrap()[0].to_string(), at_once);
        let scan_alone = context(&engine);
        engine.catalog(Permissions::ALL).series_keys(name, &scan_alone).unwrap();
        assert!(crate::frame::SpilledBytes::of(&scan_alone) > 0, "{name}");
        refresh(&engine, name);
        assert!(at_once.lines().count() > 50 && run_on(&engine, &read) == at_once, "{at_once}");
    }
}
