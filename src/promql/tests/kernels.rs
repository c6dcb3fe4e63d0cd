//! Each kernel against the Flux body of its helper, on series with gaps, restarts, churn and staleness markers.

use fastrand::Rng;

use super::{BUCKET, Labels, Stored, agree, answer, as_written, mount, sorted};
use crate::Engine;
use crate::engine::ExplainFormat;
use crate::promql::{METRIC_NAME, Query, Timing};
use crate::time::{MILLISECOND, SECOND};

pub(crate) const ON_RANGES: &str = "avg_over_time changes count_over_time delta deriv first_over_time idelta increase irate \
    last_over_time mad_over_time max_over_time min_over_time present_over_time rate resets stddev_over_time \
    stdvar_over_time sum_over_time ts_of_first_over_time ts_of_last_over_time ts_of_max_over_time ts_of_min_over_time \
    absent_over_time";

pub(crate) const ACROSS: [&str; 12] = [
    "sum(",
    "avg(",
    "count(",
    "group(",
    "min(",
    "max(",
    "stddev(",
    "stdvar(",
    "quantile(0.3, ",
    "topk(2, ",
    "bottomk(time() % 3, ",
    "limitk(1, ",
];

pub(crate) const OTHERS: [&str; 22] = [
    "a",
    "timestamp(a offset 7s)",
    "a @ 100",
    "quantile_over_time(time() / 300, a[70s])",
    "predict_linear(a[1m] offset 20s, 30)",
    "double_exponential_smoothing(a[1m], 0.3, 0.6)",
    "max_over_time(sum by (job) (a)[50s:20s])",
    "a and b",
    "a unless on (job) b",
    "a or ignoring (host) b",
    "a / b",
    "a > b",
    "a - on (job) b",
    "a * on (job) group_left (kind) info",
    "info < ignoring (kind, host, zone) group_right a",
    "a * on (job) group_left b",
    "-{__name__=~'a|b'}",
    "label_replace(a, 'host', '', 'zone', '.+')",
    "sum without (host) (label_replace(a, 'zone', '', 'host', 'x') or b)",
    "count_values('n', round(a / 100))",
    "histogram_quantile(time() / 300, h)",
    "a / scalar(b{job='j',host='x'})",
];

pub(crate) fn generate(rng: &mut Rng) -> Vec<Stored> {
    let mut names: Vec<Vec<(&str, &str)>> = Vec::new();
    for job in ["j", "k"] {
        for (metric, host) in [("a", "x"), ("a", "y"), ("a", "z"), ("b", "x"), ("b", "z")] {
            names.push(
                [(METRIC_NAME, metric), ("job", job), ("host", host)]
                    .into_iter()
                    .chain((host == "z").then_some(("zone", "1")))
                    .collect(),
            );
        }
        names.push(vec![(METRIC_NAME, "info"), ("job", job), ("kind", job)]);
        names.extend(["0.5", "1", "1.0", "+Inf", "wrong"].map(|le| vec![(METRIC_NAME, "h"), ("job", job), ("le", le)]));
    }
    let series = |labels: Vec<(&str, &str)>| {
        let (regular, odd, mut value) = (rng.bool(), rng.u8(..4) == 0, rng.u8(..3) as f64 * 50.0);
        let steps = if regular { 0..24 } else { rng.i64(0..12)..rng.i64(10..24) };
        let point = |step: i64| {
            value = if rng.u8(..10) == 0 { 0.0 } else { value } + f64::from(rng.u8(..20));
            let special = [None, Some(f64::NAN), Some(f64::INFINITY), Some(-3.5)][rng.usize(..4)];
            let time = step * 10 * SECOND + if regular { 0 } else { rng.i64(0..3) * 700 * MILLISECOND };
            (regular || rng.u8(..6) > 0).then_some((time, if odd && rng.u8(..7) == 0 { special } else { Some(value) }))
        };
        (
            labels.iter().map(|&(name, value)| (name.into(), value.into())).collect::<Labels>(),
            steps.filter_map(point).collect(),
        )
    };
    names.into_iter().map(series).collect()
}

#[test]
fn kernels_give_what_their_helpers_give() {
    for seed in 0..6 {
        let (mut rng, mut engine) = (Rng::with_seed(seed), Engine::new().unwrap());
        engine.resources.frame_rows = [1, 60, 1 << 16][seed as usize % 3];
        mount(&engine, &generate(&mut rng));
        let mut queries = OTHERS.map(String::from).to_vec();
        queries.extend(ON_RANGES.split_whitespace().map(|name| format!("{name}(a[{}s])", rng.u8(8..90))));
        queries.extend(ACROSS.map(|call| format!("{call}a) {}", ["", "by (zone)", "without (host)"][rng.usize(..3)])));
        for query in queries {
            let (start, step) = (rng.i64(-2..5) * 5 * SECOND, rng.i64(3..9) * 5 * SECOND);
            let timing = if rng.u8(..6) == 0 {
                Timing::Instant(start + 4 * step)
            } else {
                Timing::Range { start, end: 260 * SECOND, step }
            };
            let [quick, plain] =
                [&engine, &as_written(&engine)].map(|engine| answer(engine, &query, timing).map(sorted));
            let same = match (&quick, &plain) {
                (Ok(quick), Ok(plain)) => agree(quick, plain, |a, b| (a - b).abs() < 1e-9 * (1.0 + a.abs())),
                (quick, plain) => [quick, plain].iter().all(|it| {
                    it.as_ref()
                        .is_err_and(|it| it.message.contains("duplicate") || it.message.contains("same labelset"))
                }),
            };
            assert!(same, "seed {seed}: {query} on {timing:?}\n{quick:?}\n{plain:?}");
        }
    }
}

fn plan_of(script: &str) -> String {
    let engine = Engine::new().unwrap();
    mount(&engine, &[]);
    engine.session().compile("script", script).unwrap().explain(ExplainFormat::Text, false).unwrap()
}

fn rate_script() -> String {
    let timing = Timing::Range { start: 0, end: 3600 * SECOND, step: 60 * SECOND };
    Engine::new()
        .unwrap()
        .session()
        .translate("query", &Query::new("sum by (job) (rate(x[5m]))", BUCKET, timing), crate::promql::Form::Standard)
        .unwrap()
        .flux
}

#[test]
fn a_summed_rate_builds_no_table_for_a_window_or_a_step() {
    insta::assert_snapshot!(plan_of(&rate_script()));
}

#[test]
fn an_edited_helper_runs_as_it_is_written() {
    let script = rate_script();
    assert_eq!(plan_of(&script.replace("// ", "// Note: ").replace("|> ", "\n|>  ")), plan_of(&script));
    let uses_window = |script: &str| plan_of(script).to_lowercase().contains("window");
    assert!(!uses_window(&script));
    assert!(uses_window(&script.replace("interval * 1.1", "interval * 1.2")), "a helper that `rate` calls was edited");
    assert!(
        uses_window(&script.replace("\nafter = ", "\ntoFloat = (tables=<-) => tables\nafter = ")),
        "a builtin was hidden"
    );
}
