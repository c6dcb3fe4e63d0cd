//! Summaries and skipped blocks change no result, and spare the reads that they should.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::durability::{VERSION_1, VERSION_2, store_of};
use super::{context, engine_on, write};
use crate::Engine;
use crate::context::{Cancel, Context};
use crate::engine::ExplainFormat;
use crate::frame::{Cell, Frame, TIME, Type, VALUE};
use crate::plan::{Reducer, Rules, USE_SUMMARIES};
use crate::points::Batch;
use crate::provider::storage::Droppable;
use crate::provider::{Demand, ScanRequest, WEIGHT};
use crate::store::database::ItemKind;
use crate::store::{BucketOptions, Effort, Matcher, Store, WriteOptions};
use crate::testing::run_on;
use crate::time::{DAY, HOUR, Interval, MINUTE, SECOND};

const TYPES: [Type; 5] = [Type::Float, Type::Int, Type::UInt, Type::Bool, Type::Str];
const HOSTS: [&str; 2] = ["a", "b"];
const REDUCERS: [&str; 7] = ["count", "sum", "mean", "min", "max", "first", "last"];
/// The points of a random store lie on a grid of so many steps.
const STEPS: i64 = 6000;

/// The values of each host at each time, oldest first.
type Model = BTreeMap<(&'static str, i64), Vec<Cell<'static>>>;

/// A store with one field, and what it should hold.
struct Scenario {
    store: Store,
    model: Model,
    ty: Type,
    append: bool,
    step: i64,
    random: Rng,
}

impl Scenario {
    fn new(seed: u64) -> Scenario {
        let (store, append) = (Store::temporary().unwrap(), seed % 3 == 2);
        store.transact(|it| it.create_bucket("b", BucketOptions { append, ..BucketOptions::default() })).unwrap();
        let ty = TYPES.get(seed as usize).copied().unwrap_or(Type::Float);
        let step = [45 * SECOND, 20 * MINUTE][seed as usize % 2];
        Scenario { store, model: Model::new(), ty, append, step, random: Rng::with_seed(seed) }
    }

    /// Values tie often, and their sums are exact in any order. `oddity` picks what a write has besides plain ones.
    fn value(&mut self, oddity: u8) -> Cell<'static> {
        let (small, is_rare) = (self.random.i64(-400..400), self.random.u16(..700) == 0);
        match (self.ty, oddity) {
            (Type::Float, 0) => Cell::Null,
            (Type::Float, 1) if small < 200 => Cell::Null,
            (Type::Float, 2) => [Cell::Float(f64::NAN), Cell::Null][usize::from(is_rare)],
            (Type::Float, 3) if is_rare => {
                Cell::Float([f64::NAN, f64::INFINITY, -f64::INFINITY][self.random.usize(..3)])
            }
            (Type::Float, 4) => Cell::Float([0.0, -0.0][self.random.usize(..2)]),
            (Type::Float, _) => Cell::Float(small as f64 / 4.0),
            (Type::Int, _) => Cell::Int((small + 100) << 50),
            (Type::UInt, _) => Cell::UInt(small.unsigned_abs() << 45),
            (Type::Bool, _) => Cell::Bool(small > 0),
            _ => Cell::Str(["", "x", "a longer string"][self.random.usize(..3)]),
        }
    }

    /// Half of them fall where fragments are cut.
    fn time(&mut self) -> i64 {
        let time = self.random.i64(-STEPS / 2..STEPS / 2) * self.step;
        if self.random.bool() { time / DAY * DAY } else { time }
    }

    fn interval(&mut self) -> Interval {
        let (a, b) = (self.time(), self.time());
        Interval { start: a.min(b), stop: a.max(b) + self.random.i64(0..2).max((a == b).into()) }
    }

    fn write(&mut self, host: &'static str, steps: std::ops::Range<i64>, oddity: u8) {
        let mut batch = Batch::default();
        let series = batch.series("m", &mut [("host", host)], "x", self.ty).unwrap();
        for step in steps {
            let value = self.value(oddity);
            batch.push(series, step * self.step, value);
            let values = self.model.entry((host, step * self.step)).or_default();
            values.retain(|_| self.append);
            values.push(value);
        }
        self.store.write("b", batch, WriteOptions::default()).unwrap();
    }

    fn change(&mut self) {
        let (host, oddity) = (self.random.choice(HOSTS).unwrap(), self.random.u8(..7));
        match self.random.u8(..6) {
            0..3 => {
                let length = self.random.choice([1, 3, 40, 2000]).unwrap();
                let anywhere = self.time() / self.step;
                let start = self.random.choice([anywhere, -STEPS / 2, STEPS / 2 - length, STEPS / 2]).unwrap();
                self.write(host, start..start + length, oddity);
            }
            3 => {
                let (anywhere, length) = (self.time(), self.random.i64(1..1500) * self.step);
                let start =
                    self.random.choice([anywhere, -STEPS / 2 * self.step, STEPS / 2 * self.step - length]).unwrap();
                let range = Interval { start, stop: start + length };
                self.store.transact(|it| it.delete("b", range, &Matcher::tags(&[("host", true, host)]))).unwrap();
                self.model.retain(|key, _| key.0 != host || !range.contains(key.1));
            }
            _ => self.store.compact(Effort::Full, &context()).unwrap(),
        }
    }

    /// What follows the `range` of a query.
    fn steps(&mut self) -> String {
        let reducer = self.random.choice(REDUCERS).unwrap();
        let every = if self.step < MINUTE { ["1d", "2d", "1mo"] } else { ["1mo", "1y", "45d"] };
        let every = self.random.choice(every).unwrap();
        let shift = ["", "", ", offset: 1h", r#", location: {zone: "Europe/Paris", offset: 0h}"#];
        let shift = self.random.choice(shift).unwrap();
        let group = self.random.choice(["", "", "|> group()", r#"|> group(columns: ["host"])"#]).unwrap();
        let (count, offset) = (self.random.choice([0, 1, 1, 5, 1700]).unwrap(), self.random.choice([0, 0, 2]).unwrap());
        match self.random.u8(..7) {
            0 => format!("{group} |> {reducer}()"),
            1 => format!("{group} |> {}()", self.random.choice(["first", "last"]).unwrap()),
            2 | 3 => format!("{group} |> aggregateWindow(every: {every}{shift}, fn: {reducer})"),
            4 => format!("{group} |> window(every: {every}{shift}) |> {reducer}()"),
            5 => format!("{group} |> limit(n: {count}, offset: {offset})"),
            _ => format!("{group} |> tail(n: {count}, offset: {offset})"),
        }
    }

    /// The count and the last value of each host that has points in `range`, with its time.
    fn expected(&self, range: Interval) -> (Vec<String>, Vec<String>) {
        let (mut counts, mut lasts) = (Vec::new(), Vec::new());
        for host in HOSTS {
            let times = self.model.range((host, range.start)..(host, range.stop));
            let points: Vec<_> = times.flat_map(|(key, values)| values.iter().map(|value| (key.1, value))).collect();
            counts.extend((!points.is_empty()).then(|| format!("{:?}", Cell::Int(points.len() as i64))));
            let last = points.iter().rfind(|(_, value)| !matches!(value, Cell::Null));
            lasts.extend(last.map(|(time, value)| format!("{:?} {value:?}", Cell::Time(*time))));
        }
        (counts, lasts)
    }
}

fn from(range: Interval) -> String {
    format!(r#"from(bucket: "b") |> range(start: time(v: {}), stop: time(v: {}))"#, range.start, range.stop)
}

/// The times and values of a result, by host.
fn rows(engine: &Engine, script: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for frame in &engine.query(script).unwrap()[0].frames {
        for (table, range) in frame.ranges().enumerate() {
            let columns = || [TIME, VALUE].into_iter().filter_map(|name| frame.column(name));
            let row = |row| columns().map(|it| format!("{:?}", it.cell(table, row))).collect::<Vec<_>>().join(" ");
            rows.extend(range.map(|at| (frame.describe_key(table), row(at))));
        }
    }
    rows.sort();
    rows.into_iter().map(|(_, row)| row).collect()
}

/// Counts each host's points by their weights, in two pieces of time, with no room to keep fragments between reads.
fn counts_without_memory(store: &Store, range: Interval) -> Vec<String> {
    let mut resources = context().resources().clone();
    resources.working_limit = Some(1);
    let everything = ScanRequest::everything(&Context::new(resources, Cancel::default()));
    let demand = Demand::Aggregate { reducer: Reducer::Count, windows: None, usage: Default::default() };
    let found = store.source("b").scan(&ScanRequest { range, demand, ..everything }).unwrap();
    let middle = range.start.midpoint(range.stop);
    let count = |series: u32| -> u64 {
        let pieces = [Interval { stop: middle, ..range }, Interval { start: middle, ..range }];
        let frames = pieces.into_iter().flat_map(|piece| found.read(&[series], piece).unwrap());
        frames.map(|frame| frame.values(WEIGHT).unwrap().words().unwrap().iter().sum::<u64>()).sum()
    };
    let counts = (0..found.keys().iter().map(Frame::tables).sum::<usize>() as u32).map(count);
    counts.filter(|&count| count > 0).map(|count| format!("{:?}", Cell::Int(count as i64))).collect()
}

fn without_summaries(store: &Store) -> Engine {
    let mut engine = engine_on(store);
    engine.rules = Rules::default().without(USE_SUMMARIES).unwrap();
    engine
}

#[test]
fn summaries_agree_with_all_points_and_with_a_map() {
    for seed in 0..9 {
        let mut scenario = Scenario::new(seed);
        HOSTS.into_iter().for_each(|host| scenario.write(host, -STEPS / 2..STEPS / 2, 6));
        scenario.store.compact(Effort::Full, &context()).unwrap();
        let (roomy, plain) = (engine_on(&scenario.store), without_summaries(&scenario.store));
        let mut cramped = engine_on(&scenario.store);
        cramped.resources.working_limit = Some(400_000);
        for round in 0..8 {
            for attempt in 0..6 {
                let all = Interval { start: -400 * DAY, stop: 400 * DAY };
                let range = if scenario.random.bool() { all } else { scenario.interval() };
                let script = format!("{} {}", from(range), scenario.steps());
                let engine = if attempt == 0 { &cramped } else { &roomy };
                assert_eq!(run_on(engine, &script), run_on(&plain, &script), "seed {seed}, round {round}: {script}");
                if attempt < 1 {
                    let found = ["count", "last"].map(|it| rows(&roomy, &format!("{} |> {it}()", from(range))));
                    assert_eq!(
                        found,
                        <[_; 2]>::from(scenario.expected(range)),
                        "seed {seed}, round {round}: {range:?}"
                    );
                    let hosts = format!(
                        r#"import "influxdata/influxdb/schema"
                        schema.tagValues(bucket: "b", tag: "host", start: time(v: {}), stop: time(v: {}))"#,
                        range.start, range.stop
                    );
                    assert_eq!(rows(&roomy, &hosts).len(), found[0].len(), "seed {seed}, round {round}: {range:?}");
                }
            }
            let range = scenario.interval();
            assert_eq!(counts_without_memory(&scenario.store, range), scenario.expected(range).0, "seed {seed}");
            scenario.change();
        }
    }
}

/// Runs a script as a new process would, and counts the directories and the chunks that it reads.
fn reads(store: &Store, script: &str) -> (usize, usize) {
    let cold = Store::open(store.directory().unwrap());
    assert_eq!(run_on(&engine_on(&cold), script), run_on(&without_summaries(store), script), "{script}");
    let keys = cold.0.cache.keys();
    let count = |kind| keys.iter().filter(|(address, part)| address.1 == kind && *part >= 0).count();
    (count(ItemKind::Directory), count(ItemKind::Data))
}

#[test]
fn only_the_blocks_and_chunks_that_matter_are_read() {
    // Four blocks, with 52 days.
    let (store, mut batch) = (Store::temporary().unwrap(), Batch::default());
    let series = batch.series("m", &mut [("host", "a")], "x", Type::Float).unwrap();
    (0..600_000).for_each(|step| batch.push(series, step * 15 * SECOND / 2, Cell::Float((step % 977) as f64)));
    store.write("b", batch, WriteOptions::default()).unwrap();
    store.compact(Effort::Full, &context()).unwrap();
    let snapshot = store.snapshot().unwrap();
    let blocks = snapshot.headers(&snapshot.require("b").unwrap()).unwrap().len();
    assert!(blocks >= 4);
    let all = |steps: &str| reads(&store, &format!("{} |> {steps}", from(Interval { start: 0, stop: 99 * DAY })));
    for steps in ["first()", "last()", "group() |> last()", "limit(n: 1)", "tail(n: 1)"] {
        assert_eq!(all(steps), (1, 0), "{steps}");
    }
    for steps in ["limit(n: 10, offset: 5)", "tail(n: 10)"] {
        assert_eq!(all(steps), (1, 2), "{steps}");
    }
    let windows = ["aggregateWindow(every: 1mo, fn: mean)", "group() |> window(every: 1d) |> min()"];
    for steps in ["count()", "max()", "group() |> sum()"].into_iter().chain(windows) {
        assert_eq!(all(steps), (blocks, 0), "{steps}");
    }
    // An edge that is not at midnight takes one chunk of times and one of values.
    assert_eq!(
        all(r#"aggregateWindow(every: 1mo, fn: mean, location: {zone: "Asia/Tokyo", offset: 0h})"#),
        (blocks, 2)
    );
    let cut = from(Interval { start: DAY + HOUR, stop: 99 * DAY });
    assert_eq!(reads(&store, &format!("{cut} |> mean()")), (blocks, 2));
    let hosts = r#"import "influxdata/influxdb/schema" schema.tagValues(bucket: "b", tag: "host", start: 0)"#;
    assert_eq!(reads(&store, hosts), (0, 0));
    assert_eq!(reads(&store, r#"import "influxdata/influxdb" influxdb.cardinality(bucket: "b", start: 0)"#), (1, 0));
    // A late point costs its own chunk, and those of the day that it falls in.
    write(&store, "b", &format!("m,host=a x=5000 {}", 20 * DAY + HOUR));
    assert_eq!(all("max()"), (blocks + 1, 3));
}

#[test]
fn a_block_that_ends_one_series_and_starts_the_next_does_not_mislead() {
    let (store, mut batch) = (Store::temporary().unwrap(), Batch::default());
    for host in ["a", "b"] {
        let series = batch.series("m", &mut [("host", host)], "x", Type::Int).unwrap();
        (0..500_000).for_each(|step| batch.push(series, step * 10 * SECOND, Cell::Int(step)));
    }
    // A large write packs its blocks full, whatever series they then hold.
    let compressed = |transaction: &mut crate::store::Transaction| {
        transaction.write("b", Batch::default(), WriteOptions::default())?;
        let (mut bucket, sorted) = (transaction.require("b")?, crate::store::sorted::SortedBatch::new(batch));
        let admitted = transaction.admit(&mut bucket, &sorted, Droppable::Nothing, None)?;
        for (position, block) in (0..).zip(crate::store::pack::pack(admitted.slices(), &admitted.points.strings, true)?)
        {
            let header = transaction.put_block_body(bucket.id, block)?;
            transaction.put_header(bucket.id, &crate::store::header::BlockHeader { position, ..header })?;
        }
        transaction.save(&bucket)
    };
    store.transact(compressed).unwrap();
    for steps in ["first()", "last()", "limit(n: 10)", "tail(n: 10)"] {
        let script = format!("{} |> {steps}", from(Interval { start: 0, stop: 99 * DAY }));
        let (directories, chunks) = reads(&store, &script);
        assert!(directories == 2 && chunks <= 4, "{steps}: {directories} directories, {chunks} chunks");
    }
}

#[test]
fn the_last_value_is_sought_past_staleness_markers() {
    let mut scenario = Scenario::new(0);
    let engine = engine_on(&scenario.store);
    let range = Interval { start: 0, stop: DAY };
    // Each write is a block. The last ones have only markers, which also overwrite the newest values.
    for (steps, oddity) in [(0..10, 6), (10..20, 6), (20..30, 6), (30..40, 0), (29..30, 0), (15..29, 0), (0..15, 0)] {
        scenario.write("a", steps, oddity);
        assert_eq!(rows(&engine, &format!("{} |> last()", from(range))), scenario.expected(range).1);
    }
}

#[test]
fn blocks_of_older_formats_give_the_same_answers() {
    for bytes in [VERSION_1, VERSION_2] {
        let directory = tempfile::tempdir().unwrap();
        let store = store_of(bytes, directory.path());
        let (engine, plain) = (engine_on(&store), without_summaries(&store));
        for bucket in store.snapshot().unwrap().buckets().unwrap() {
            for steps in ["first()", "last()", "count()", "limit(n: 2)", "tail(n: 1)"] {
                let script = format!(r#"from(bucket: "{}") |> range(start: 0) |> {steps}"#, bucket.name);
                assert_eq!(run_on(&engine, &script), run_on(&plain, &script), "{script}");
            }
        }
    }
}

#[test]
fn expired_points_are_in_no_summary() {
    let (store, now) = (Store::temporary().unwrap(), crate::time::wall_clock());
    // Retention ends in the gap between the two halves, which lie in one fragment.
    let times = (0..700).flat_map(|step| [now - 3 * HOUR + step, now - HOUR + step]);
    write(&store, "b", &times.map(|time| format!("m x={}i {time}\n", (now - time - 1) / HOUR)).collect::<String>());
    store.compact(Effort::Full, &context()).unwrap();
    let answer = |reducer: &str| {
        let script = format!(r#"from(bucket: "b") |> range(start: 0) |> {reducer}() |> keep(columns: ["_value"])"#);
        rows(&engine_on(&store), &script).concat()
    };
    assert_eq!(["count", "max", "first"].map(answer), ["Int(1400)", "Int(2)", "Int(2)"]);
    store.transact(|it| it.set_retention("b", Some(2 * HOUR))).unwrap();
    assert_eq!(["count", "max", "first"].map(answer), ["Int(700)", "Int(0)", "Int(0)"]);
}

#[test]
fn explain_shows_what_a_scan_is_asked_for() {
    let store = Store::temporary().unwrap();
    write(&store, "b", "m x=1 1");
    let scan = |engine: &Engine, steps: &str| {
        let program = engine.session().compile("plan", &format!("{} |> {steps}", from(Interval { start: 0, stop: 9 })));
        let plan = program.unwrap().explain(ExplainFormat::Text, false).unwrap();
        plan.lines().last().unwrap().split_once("Z)").unwrap().1.replace("  {streams}", "")
    };
    let engine = engine_on(&store);
    assert_eq!(scan(&engine, "last()"), ", only the last value");
    assert_eq!(scan(&engine, "limit(n: 3, offset: 2)"), ", only the first 5 rows");
    assert_eq!(scan(&engine, "group() |> aggregateWindow(every: 1mo, fn: mean)"), ", mean from summaries");
    assert_eq!(scan(&engine, "filter(fn: (r) => r._value > 0.0) |> last()"), "");
    assert_eq!(scan(&engine, "window(every: 1h, period: 2h) |> max()"), "");
    assert_eq!(scan(&without_summaries(&store), "last()"), "");
}

#[test]
fn a_commit_costs_only_its_own_headers() {
    let store = Store::temporary().unwrap();
    let headers = |snapshot: &crate::store::Snapshot| snapshot.headers(&snapshot.require("b").unwrap()).unwrap();
    write(&store, "b", "m x=1 1");
    let earlier = store.snapshot().unwrap();
    let first = headers(&earlier);
    // What a transaction has seen must not outlive it, since its numbers are used again.
    let mut abandoned = store.begin().unwrap();
    abandoned.write("b", super::batch("m x=2 2"), WriteOptions::default()).unwrap();
    assert_eq!(headers(&abandoned).len(), 2);
    drop(abandoned);
    write(&store, "b", "m x=3 3");
    let second = headers(&store.snapshot().unwrap());
    assert_eq!(second.iter().map(|header| header.start).collect::<Vec<_>>(), [1, 3]);
    assert!(std::sync::Arc::ptr_eq(&first[0].series, &second[0].series), "a header was read again");
    store.compact(Effort::Full, &context()).unwrap();
    assert_eq!(headers(&store.snapshot().unwrap()).len(), 1);
    assert_eq!(headers(&earlier), first);
}
