//! Random nested queries. None may give an error of Flux's, and kernels must agree with plain Flux.
//!
//! `PROMQL_SEEDS=100..5000 cargo test --test suite nested` tries other seeds.

use std::sync::LazyLock;

use fastrand::Rng;

use super::{Answer, BUCKET, Stored, agree, answer_of, as_written, mount, sorted};
use crate::diagnostic::{ErrorKind, FileId};
use crate::engine::Session;
use crate::eval::{Builtin, Function};
use crate::promql::{METRIC_NAME, Query, Timing};
use crate::time::SECOND;
use crate::{Engine, Error, Result, flux};

const LABELS: [&str; 6] = ["job", "host", "zone", "le", "new", METRIC_NAME];

/// Writes well-typed PromQL. It keeps to functions that are exact on small whole numbers, since a difference in
/// rounding would change what a comparison or `topk` keeps.
struct Generator {
    rng: Rng,
    /// Every vector written so far.
    parts: Vec<String>,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    /// Up to two of the labels that are not `taken`.
    fn labels(&mut self, taken: &[&str]) -> Vec<&'static str> {
        let count = self.rng.usize(..3);
        self.rng.choose_multiple(LABELS.into_iter().filter(|label| !taken.contains(label)), count)
    }

    fn selector(&mut self) -> String {
        let name = self.pick(&["a", "a", "b", "b", "info", "h", "missing", ""]);
        let matcher = match name {
            "" => self.pick(&["__name__=~'a|b'", "job='j'", "__name__=~'a|info', zone=''"]),
            _ => self.pick(&["", "", "job='j'", "host='x'", "zone=''", "zone!=''", "host!~'x|y'", "job='k', host='z'"]),
        };
        format!("{name}{{{matcher}}}")
    }

    fn modifier(&mut self) -> &'static str {
        self.pick(&["", "", "", "", "", " offset 20s", " offset -10s", " @ 50", " @ end()", " @ start() offset 10s"])
    }

    fn range(&mut self, depth: u8) -> String {
        let length = self.pick(&["15s", "45s"]);
        match depth {
            0 => format!("{}[{length}]{}", self.selector(), self.modifier()),
            _ => format!("({})[{length}:{}]{}", self.vector(depth), self.pick(&["10s", "20s"]), self.modifier()),
        }
    }

    fn scalar(&mut self, depth: u8) -> String {
        match self.rng.u8(..if depth == 0 { 2 } else { 6 }) {
            0 => self.pick(&["0", "1", "2", "9", "9", "-3", "0.5"]).into(),
            1 => self.pick(&["time()", "(time() % 3)", "step()"]).into(),
            2 => format!("({} {} {})", self.scalar(depth - 1), self.pick(&["+", "*", "> bool"]), self.scalar(0)),
            _ => format!("scalar({})", self.vector(depth - 1)),
        }
    }

    fn vector(&mut self, depth: u8) -> String {
        if depth == 0 {
            return match self.rng.u8(..8) {
                0 => format!("vector({})", self.scalar(0)),
                1 => self.pick(&["absent(missing{zone='9'})", "absent(a)", "minute()"]).into(),
                _ => format!("{}{}", self.selector(), self.modifier()),
            };
        }
        let below = if self.rng.u8(..4) == 0 { self.rng.u8(..depth) } else { depth - 1 };
        let text = match self.rng.u8(..12) {
            0..=1 => self.relabelling(below),
            2..=3 => self.aggregation(below),
            4..=7 => self.binary(below),
            8 => self.over_time(below),
            _ => self.call(below),
        };
        self.parts.push(text.clone());
        text
    }

    fn relabelling(&mut self, depth: u8) -> String {
        let (inner, target, source) = (self.vector(depth), self.pick(&LABELS), self.pick(&LABELS));
        match self.rng.u8(..4) {
            0 => format!("label_join({inner}, '{target}', '{}', '{source}', 'host')", self.pick(&["", "-"])),
            1 => format!("label_replace({inner}, '{target}', '{}', '', '')", self.pick(&["", "x", "1"])),
            _ => {
                let (text, pattern) = (self.pick(&["$1", "x", ""]), self.pick(&["(.*)", "(.+)", "(x|j|1)", ""]));
                format!("label_replace({inner}, '{target}', '{text}', '{source}', '{pattern}')")
            }
        }
    }

    fn aggregation(&mut self, depth: u8) -> String {
        let clause = match self.rng.u8(..3) {
            0 => String::new(),
            1 => format!("by ({})", self.labels(&[]).join(", ")),
            _ => format!("without ({})", self.labels(&[]).join(", ")),
        };
        let (name, parameter) = match self.rng.u8(..8) {
            0..=1 => (self.pick(&["topk", "bottomk", "limitk"]), format!("{}, ", self.scalar(depth.min(1)))),
            2 => ("count_values", format!("'{}', ", self.pick(&LABELS))),
            3 => ("quantile", "0.5, ".into()),
            _ => (self.pick(&["sum", "min", "max", "count", "group"]), String::new()),
        };
        format!("{name} {clause} ({parameter}{})", self.vector(depth))
    }

    fn binary(&mut self, depth: u8) -> String {
        let is_set = self.rng.u8(..5) < 2;
        let operator = match is_set {
            true => self.pick(&["and", "or", "or", "unless"]),
            false => self.pick(&["+", "-", "*", ">=", "!=", "<", "== bool"]),
        };
        let (mode, labels) = (self.pick(&["", "on", "ignoring"]), self.labels(&[]));
        let mut matching = if mode.is_empty() { String::new() } else { format!("{mode} ({})", labels.join(", ")) };
        if !is_set && !mode.is_empty() && self.rng.bool() {
            let copied = self.labels(if mode == "on" { &labels } else { &[] }).join(", ");
            matching += &format!(" {} ({copied})", self.pick(&["group_left", "group_right"]));
        }
        let other = self.rng.u8(..=depth);
        let mut sides = [self.vector(depth), self.vector(other)];
        if !is_set && mode.is_empty() && self.rng.bool() {
            sides[1] = self.scalar(other);
        }
        self.rng.shuffle(&mut sides);
        format!("({}) {operator} {matching} ({})", sides[0], sides[1])
    }

    fn over_time(&mut self, depth: u8) -> String {
        let range = self.range(depth);
        match self.rng.u8(..6) {
            0 => format!("quantile_over_time({}, {range})", self.pick(&["0.5", "time() % 20 / 20"])),
            1 => format!("{}({range})", self.pick(&["changes", "resets", "idelta"])),
            _ => {
                let names = ["absent", "last", "first", "sum", "max", "count", "present", "mad", "ts_of_last"];
                format!("{}_over_time({range})", self.pick(&names))
            }
        }
    }

    fn call(&mut self, depth: u8) -> String {
        match self.rng.u8(..10) {
            0..=1 => format!("vector({})", self.scalar(depth + 1)),
            2..=3 => format!("absent({})", self.vector(depth)),
            4 => format!("clamp({}, {}, 9)", self.vector(depth), self.scalar(depth.min(1))),
            5 => format!("round(histogram_quantile(0.5, {}))", self.vector(depth)),
            6 => format!("round(histogram_fraction(0, 1, {}))", self.vector(depth)),
            7 => format!("round(histogram_quantiles({}, 'new', 0, 1))", self.vector(depth)),
            _ => format!("{}({})", self.pick(&["-", "abs", "timestamp", "sort", "sgn"]), self.vector(depth)),
        }
    }

    /// Series with different label names, some of which begin late or go stale.
    fn data(&mut self) -> Vec<Stored> {
        let mut all = Vec::new();
        for job in ["j", "k"] {
            let series: [(&str, &[(&str, &str)]); 8] = [
                ("a", &[("host", "x")]),
                ("a", &[("host", "y"), ("zone", "1")]),
                ("a", &[("host", "z"), ("zone", "1")]),
                ("b", &[("host", "x")]),
                ("b", &[("host", "z"), ("zone", "1")]),
                ("info", &[]),
                ("h", &[("le", "1")]),
                ("h", &[("le", "+Inf")]),
            ];
            for (name, labels) in series {
                let labels = [(METRIC_NAME, name), ("job", job)].into_iter().chain(labels.iter().copied());
                let (first, stale) = if self.rng.bool() { (0, 12) } else { (self.rng.i64(0..8), self.rng.i64(8..12)) };
                let samples = (first..stale).map(|step| (step * 10 * SECOND, Some(f64::from(self.rng.u8(1..7)))));
                let points = samples.chain([(stale * 10 * SECOND, None)]).collect();
                all.push((labels.map(|(name, value)| (name.into(), value.into())).collect(), points));
            }
        }
        all
    }
}

/// A translation raises Prometheus's run-time errors with `die`. This one gives them the kind that kernels give them,
/// which tells them apart from an error in the Flux itself.
static DIE: LazyLock<Builtin> = LazyLock::new(|| {
    Builtin::scalar("die", "(msg: string) => A", "", |it| Err(Error::new(ErrorKind::Conflict, it.get::<&str>("msg")?)))
        .seeing_nulls()
});

/// A session in which every helper is defined. A helper that calls another `die` is no longer run as a kernel, so
/// `die` is replaced either before the helpers or after them.
fn with_helpers(engine: &Engine, as_kernels: bool) -> Session {
    let mut session = if as_kernels { engine.session() } else { as_written(engine).session() };
    if !as_kernels {
        session.define("die", Function::Builtin(&DIE).into());
    }
    let helpers = flux::parse(include_str!("../helpers.flux"), FileId::HIDDEN).unwrap();
    session.compile_syntax(&helpers).unwrap();
    session.define("die", Function::Builtin(&DIE).into());
    session
}

fn run(session: &mut Session, query: &Query) -> Result<Answer> {
    let mut body = session.translate("query", query, crate::promql::Form::Standard)?.syntax()?;
    let is_helper = |name: &str| crate::promql::helpers::named(name).is_some();
    body.body.retain(|it| !matches!(&it.kind, flux::ast::StatementKind::Assign { name, .. } if is_helper(&name.name)));
    answer_of(&session.compile_syntax(&body)?).map(sorted)
}

fn fails_both_ways(sessions: &mut [Session; 2], text: &str, timing: Timing) -> bool {
    let query = Query::new(text, BUCKET, timing);
    sessions.iter_mut().all(|session| run(session, &query).is_err_and(|error| error.kind == ErrorKind::Conflict))
}

#[test]
fn nested_queries_give_no_flux_error_and_kernels_agree() {
    let seeds = std::env::var("PROMQL_SEEDS").unwrap_or("0..120".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let engines = [1, 1 << 16].map(|frame_rows| {
        let mut engine = Engine::new().unwrap();
        engine.resources.frame_rows = frame_rows;
        engine
    });
    let mut sessions = engines.each_ref().map(|engine| [true, false].map(|kernels| with_helpers(engine, kernels)));
    let (mut failures, mut answered, mut refused) = (Vec::new(), 0, 0);
    for seed in seeds.clone() {
        let (mut generator, which) = (Generator { rng: Rng::with_seed(seed), parts: Vec::new() }, seed as usize % 2);
        mount(&engines[which], &generator.data());
        let timing = match seed % 5 {
            0 => Timing::Instant(70 * SECOND),
            _ => Timing::Range { start: 10 * SECOND, end: 130 * SECOND, step: 30 * SECOND },
        };
        let query = Query::new(generator.vector(1 + (seed % 3) as u8), BUCKET, timing);
        // So that a panic can be traced to its query.
        println!("seed {seed} runs {}", query.text);
        match sessions[which].each_mut().map(|session| run(session, &query)) {
            [Ok(quick), Ok(plain)] if agree(&quick, &plain, |a, b| (a - b).abs() < 1e-9 * (1.0 + a.abs())) => {
                answered += usize::from(!quick.is_empty());
            }
            [Err(quick), Err(plain)] if [quick.kind, plain.kind] == [ErrorKind::Conflict; 2] => refused += 1,
            // A part that fails need not be run if nothing of it can reach the result, as beside an empty operand.
            [Ok(_), Err(error)] | [Err(error), Ok(_)]
                if error.kind == ErrorKind::Conflict
                    && generator.parts.iter().any(|part| fails_both_ways(&mut sessions[which], part, timing)) => {}
            [quick, plain] => failures.push(format!("seed {seed}: {}\n  {quick:?}\n  {plain:?}", query.text)),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(answered > seeds.count() / 3 && refused > 0, "only {answered} queries gave series, and {refused} an error");
}
