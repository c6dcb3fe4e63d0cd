//! A provider that takes over sub-plans gives the answers that the executor does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use insta::assert_snapshot;
use parking_lot::Mutex;

use super::rules::{answer, pipeline};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{Engine, ExplainFormat};
use crate::frame::{Array, Column, Frame, START, STOP};
use crate::plan::provider::{Demand, Provider, RemoteQuery, ScanRequest, SeriesSet};
use crate::plan::{Limit, Op, Plan, Rules, Scan, explain_text};
use crate::provider::Loaded;
use crate::testing::run_on;
use crate::testing::series::{engine, random_series, source};
use crate::testing::spilling::assert_same_when_spilled;

const READ: &str = r#"read = (bucket) => from(bucket) |> range(start: 2, stop: 38)
"#;

/// A bucket that runs a `limit` of its own scans.
struct Database {
    series: Arc<dyn Provider>,
    backend: Option<&'static str>,
    offers: Mutex<Vec<String>>,
    runs: Arc<AtomicUsize>,
    outcome: Outcome,
}

/// What a query does when it is opened.
#[derive(Clone, Copy)]
enum Outcome {
    Answers,
    Declines,
    Fails,
}

impl Database {
    fn new(seed: u64) -> Database {
        let series = source(&random_series(&mut Rng::with_seed(seed)));
        Database { series, backend: None, offers: Mutex::default(), runs: Arc::default(), outcome: Outcome::Answers }
    }
}

impl Provider for Database {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        self.series.clone().scan(request)
    }

    fn backend(&self) -> Option<&str> {
        self.backend
    }

    fn accept(&self, subplan: &Plan, _: &Context) -> Option<Arc<dyn RemoteQuery>> {
        let drawn = explain_text(std::slice::from_ref(subplan), &|_| String::new(), None);
        self.offers.lock().push(drawn.split(' ').next()?.to_string());
        let Op::Limit(Limit { count: limit @ 1.., offset: 0, from_end: false }) = subplan.op else { return None };
        let Op::Scan(scan @ Scan { range: Some(_), .. }) = &subplan.inputs[0].op else { return None };
        Some(Arc::new(FirstRows { scan: scan.clone(), limit, runs: self.runs.clone(), outcome: self.outcome }))
    }
}

/// The first `limit` rows of each series.
struct FirstRows {
    scan: Scan,
    limit: usize,
    runs: Arc<AtomicUsize>,
    outcome: Outcome,
}

impl RemoteQuery for FirstRows {
    fn describe(&self, _: &Demand) -> String {
        format!("SELECT * FROM {} LIMIT {} BY series", self.scan.bucket, self.limit)
    }

    fn open(&self, _: &Demand, context: &Context) -> Result<Option<Arc<dyn SeriesSet>>> {
        self.runs.fetch_add(1, Relaxed);
        match self.outcome {
            Outcome::Answers => {}
            Outcome::Declines => return Ok(None),
            Outcome::Fails => return Err(Error::new(ErrorKind::Io, "the connection was lost")),
        }
        let request = ScanRequest { needs_time: true, ..self.scan.request(context) };
        let found = self.scan.provider.clone().scan(&request)?;
        let mut frames = Vec::new();
        for series in (0..found.keys().iter().map(Frame::tables).sum::<usize>() as u32).rev() {
            for table in found.read(&[series], request.range)?.iter().filter(|table| table.rows() > 0) {
                let bounds = [(START, request.range.start), (STOP, request.range.stop)];
                let bounds = bounds.map(|(name, time)| Column::key(name, Array::from_times(vec![time])));
                let table = table.with_columns(bounds.into_iter().chain(table.columns().iter().cloned()));
                frames.push(table.carve(None, std::slice::from_ref(&(0..self.limit.min(table.rows())))));
            }
        }
        Arc::new(Loaded(frames)).scan(&ScanRequest::everything(context)).map(Some)
    }
}

/// An engine with the rule, and one without it.
fn engines(buckets: &[(&str, &Arc<Database>)]) -> [Engine; 2] {
    let (with, mut without) = (engine(1 << 16, 2, true), engine(1 << 16, 2, true));
    without.rules = Rules::default().without("remote-queries").unwrap();
    for &(name, database) in buckets {
        with.mount(name, database.clone());
        without.mount(name, database.clone());
    }
    [with, without]
}

/// The plan of a script, once its answer has been compared with the rule on and off.
fn checked_plan([with, without]: &[Engine; 2], script: &str) -> String {
    let script = format!("{READ}{script}");
    let expected = run_on(without, &script);
    assert!(expected.contains("_value:"), "{expected}");
    assert_eq!(run_on(with, &script), expected, "{script}");
    with.session().compile("test.flux", &script).unwrap().explain(ExplainFormat::Text, false).unwrap()
}

#[test]
fn random_pipelines_give_the_same_answer_with_the_rule_on_and_off() {
    let (mut answered, mut runs) = (0, 0);
    for seed in 0..60 {
        let (random, database) = (&mut Rng::with_seed(seed), Arc::new(Database::new(seed)));
        let [with, without] = engines(&[("b", &database)]);
        let first_step = ["limit(n: 9)", r#"filter(fn: (r) => r.host != "h1") |> limit(n: 30)"#][seed as usize % 2];
        let mut steps: Vec<String> = pipeline(random).split("\n |> ").map(String::from).collect();
        steps.insert(2, first_step.into());
        let script = steps.join("\n |> ");
        let Some(expected) = answer(&without, &script) else { continue };
        assert_eq!(database.runs.load(Relaxed), 0, "the rule is off");
        assert_eq!(answer(&with, &script), Some(expected), "seed {seed}: {script}");
        answered += 1;
        runs += database.runs.load(Relaxed);
    }
    assert!(answered > 30 && runs >= answered, "{runs} remote queries in {answered} pipelines");
}

#[test]
fn explain_shows_what_the_provider_runs() {
    let engines = engines(&[("a", &Arc::new(Database::new(1)))]);
    let plans = [
        r#"read(bucket: "a") |> filter(fn: (r) => r.host == "h2") |> limit(n: 1)"#,
        r#"read(bucket: "a") |> limit(n: 3) |> map(fn: (r) => ({r with _value: r._value * 2.0})) |> yield(name: "x")"#,
        r#"a = read(bucket: "a") |> limit(n: 4)  union(tables: [a |> sum(), a |> mean()])"#,
        r#"read(bucket: "a") |> sum()"#,
    ];
    assert_snapshot!(plans.map(|script| checked_plan(&engines, script)).join("\n"));
}

#[test]
fn the_largest_sub_plan_is_offered_first_and_effects_never() {
    let offers = |steps: &str| {
        let database = Arc::new(Database::new(1));
        let [engine, _] = engines(&[("b", &database)]);
        let script = format!("import \"http\"\n{READ}read(bucket: \"b\") |> {steps}");
        engine.session().compile("test.flux", &script).unwrap();
        database.offers.lock().join(" ")
    };
    assert_eq!(offers("limit(n: 2) |> sum() |> yield()"), "Aggregate Limit");
    assert_eq!(offers("sum()"), "Aggregate Scan");
    assert_eq!(offers(r#"to(bucket: "out") |> count()"#), "Scan");
    assert_eq!(offers(r#"map(fn: (r) => ({r with status: http.post(url: "")})) |> count()"#), "Scan");
}

#[test]
fn only_buckets_of_one_backend_are_offered_together() {
    let on_server = |seed| Arc::new(Database { backend: Some("server"), ..Database::new(seed) });
    for (other, offers) in [(on_server(2), "Union Scan"), (Arc::new(Database::new(2)), "Scan")] {
        let first = on_server(1);
        let [engine, _] = engines(&[("a", &first), ("b", &other)]);
        let script = format!("{READ}union(tables: [read(bucket: \"a\"), read(bucket: \"b\")])");
        engine.session().compile("test.flux", &script).unwrap();
        assert_eq!(first.offers.lock().join(" "), offers);
    }
}

#[test]
fn a_remote_result_is_the_same_when_later_steps_spill() {
    let database = Arc::new(Database::new(1));
    let script = format!("{READ}read(bucket: \"b\") |> limit(n: 30) |> group() |> sort()");
    let spilled = assert_same_when_spilled(&(database.clone() as Arc<dyn Provider>), &script);
    assert!(spilled.unwrap() > 0 && database.runs.load(Relaxed) > 1);
}

#[test]
fn a_query_that_declines_is_replaced_by_its_sub_plan() {
    let database = Arc::new(Database { outcome: Outcome::Declines, ..Database::new(1) });
    let plan = checked_plan(&engines(&[("b", &database)]), r#"read(bucket: "b") |> limit(n: 3) |> sum()"#);
    assert!(plan.contains("Remote") && database.runs.load(Relaxed) == 1);
}

#[test]
fn a_remote_failure_fails_the_query() {
    let [engine, _] = engines(&[("b", &Arc::new(Database { outcome: Outcome::Fails, ..Database::new(1) }))]);
    let error = engine.query(&format!("{READ}read(bucket: \"b\") |> limit(n: 3)")).unwrap_err();
    assert_eq!((error.kind, &*error.message), (ErrorKind::Io, "the connection was lost"));
}

#[test]
fn an_empty_remote_result_is_explained_by_its_scan() {
    let [engine, _] = engines(&[("b", &Arc::new(Database::new(1)))]);
    let script = format!("{READ}read(bucket: \"b\") |> filter(fn: (r) => r.host == \"h9\") |> limit(n: 1)");
    let mut session = engine.session();
    session.compile("test.flux", &script).unwrap().explain_empty_results(&[false]);
    assert_eq!(session.take_warnings()[0].message, r#"no rows: no series in "b" has host = "h9""#);
}
