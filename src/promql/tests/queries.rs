//! Translations and errors as a user reads them, and the layouts.

use insta::assert_snapshot;

use super::{BUCKET, answer, as_written};
use crate::diagnostic::FileId;
use crate::promql::{Form, MetricLayout, Query, Timing, series_script};
use crate::testing::{engine_with_metrics, run_on};
use crate::time::{Interval, MINUTE};
use crate::{Engine, flux};

fn translate(text: &str, timing: Timing) -> String {
    translate_to(Form::Standard, text, timing)
}

fn translate_to(form: Form, text: &str, timing: Timing) -> String {
    let query = Query::new(text, BUCKET, timing);
    let flux = Engine::new().unwrap().session().translate("query", &query, form).unwrap().flux;
    assert_eq!(flux::format(&flux, FileId(1)).unwrap(), flux, "the translation is not formatted");
    flux
}

/// The part after the helpers.
fn steps(text: &str) -> String {
    let flux = translate(text, Timing::Range { start: 0, end: 60 * MINUTE, step: MINUTE });
    format!("// {text}\n{}", flux.split_once("step: 1m}\n").unwrap().1)
}

#[test]
fn a_whole_translation() {
    assert_snapshot!(translate("errors{job=\"api\"}\n  / requests # per request", Timing::Dashboard));
}

#[test]
fn the_steps_of_translations() {
    let queries = [
        "a + on (x, y) b",
        "a > ignoring (x) b",
        "sum by (job) (rate(a{x!='', y=~'1|2', z!~'a.*', w=''}[5m] offset 1h)) * 100",
        "a * on (x) group_left (y) b or vector(0)",
        "topk(3, max_over_time(a[1h:5m] @ end())) / scalar(b)",
    ];
    assert_snapshot!(queries.map(steps).join("\n"));
}

#[test]
fn the_short_form_imports_its_helpers() {
    let queries = ["a + on (x) b", "sum by (job) (rate(a[5m]))", "clamp_min(a, 0) / b", "sort_by_label(a, 'x')"];
    assert_snapshot!(queries.map(|text| translate_to(Form::Short, text, Timing::Now)).join("\n"));
}

#[test]
fn the_helpers_are_formatted() {
    let helpers = include_str!("../helpers.flux");
    assert_eq!(flux::format(helpers, FileId(1)).unwrap(), helpers);
}

#[test]
fn a_dashboard_translation_takes_its_times_from_v() {
    let (engine, script) = (
        engine_with_metrics("m a=4 1893455900000000000"),
        translate("a * step() + count_over_time(a[range()])", Timing::Dashboard),
    );
    let script =
        script.replace("\nafter = ", "\nv = {timeRangeStart: -2m, timeRangeStop: now(), windowPeriod: 1m}\nafter = ");
    let expected = "_result []\n  _time:time, _value:float\n  2029-12-31T23:59:00Z, 241\n  2030-01-01T00:00:00Z, 241\n";
    assert_eq!([run_on(&engine, &script), run_on(&as_written(&engine), &script)], [expected; 2]);
}

#[test]
fn label_text_stays_text() {
    let engine = engine_with_metrics("m,a.b=${x}\"/\\é,if=1 my.metric=1 0");
    let query = r#"label_replace({"my.metric", "a.b"="${x}\"/\\é", "a.b"=~'\\$\\{x}"/.*', if="1"}, "c d", "${1}${y}", "a.b", "..(x).*/.*")"#;
    let (labels, _) = answer(&engine, query, Timing::Instant(0)).unwrap().remove(0);
    assert_eq!([&labels["a.b"], &labels["c d"], &labels["__name__"]], ["${x}\"/\\é", "x", "my.metric"]);
}

fn shown(engine: &Engine, query: &Query) -> String {
    let mut session = engine.session();
    let results = session.compile_promql("query", query).and_then(|(program, _)| program.collect());
    results.map_or_else(|error| session.sources.render_error(&error, false), |results| results[0].to_string())
}

#[test]
fn errors_point_into_the_promql() {
    let engine = engine_with_metrics(
        "m,job=x,host=1 a=1,b=2 0\nm,job=x,host=2 a=1,b=2 0\nn,job=x,host=2 c=1 0\no,job=x,host=2 c=1 0",
    );
    let queries = [
        "sum(a",
        "rat(a[5m])",
        "rate(a)",
        "a{job='x}",
        "a{job=~'('}",
        "{job=''}",
        "1 > 2",
        "a offset 1m [5m]",
        "a[0s]",
        "a[$__interval]",
        "histogram_count(a)",
        "info(a)",
        "a + fill(0) b",
        "rate(a[5m] smoothed)",
        "a{__type__='gauge'}",
        "sum by (_value) (a)",
        "a offset 290y @ 4e9",
        "1 + (a / on (job) b)",
        "a / on (job) group_left b",
        "1 + abs({job='x', __name__=~'a|b'})",
        "c",
        "topk(scalar(a), b)",
    ];
    assert_snapshot!(queries.map(|text| shown(&engine, &Query::new(text, BUCKET, Timing::Instant(0)))).join("\n"));
}

#[test]
fn each_layout_finds_its_metrics() {
    let engine = engine_with_metrics(
        "up,job=a gauge=1 0\nhits,__name__=hits value=7i 0\nwait 1=2,+Inf=4,count=4,sum=9 0\ngc 0.5=3,count=1 0\n\
         disk_io,job=a read_bytes=5u,state=\"ok\" 0",
    );
    let queries = [
        (MetricLayout::Measurement, "up or hits"),
        (MetricLayout::Measurement, "wait_sum / wait_count"),
        (MetricLayout::Measurement, "histogram_quantile(0.25, wait_bucket)"),
        (MetricLayout::Measurement, "gc{quantile='0.5'}"),
        (MetricLayout::MeasurementField, "disk_io_read_bytes"),
        (MetricLayout::MeasurementField, "{__name__=~'disk.*|up.*'}"),
        (MetricLayout::Field, "count{_measurement='gc'}"),
    ];
    let run = |(layout, text)| {
        format!("{text}\n{}", shown(&engine, &Query { layout, ..Query::new(text, BUCKET, Timing::Instant(0)) }))
    };
    assert_snapshot!(queries.map(run).join("\n"));
}

#[test]
fn series_are_listed_once_however_many_selectors_match() {
    let engine = engine_with_metrics("m,job=x a=1,b=2i,c=\"text\" 0\nm,job=y a=1,b=2i 0\nm,job=x a=3 1");
    let list = |selectors: &[&str]| {
        let selectors: Vec<String> = selectors.iter().map(|it| it.to_string()).collect();
        let script = series_script(&selectors, BUCKET, MetricLayout::Field, Interval { start: 0, stop: 9 }).unwrap();
        run_on(&engine, &script).lines().filter(|line| line.starts_with("_result")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        list(&["a", "{job='x'}"]),
        "_result [_field=a, job=x] _result [_field=a, job=y] _result [_field=b, job=x]"
    );
    assert_eq!(list(&[]).matches("_result").count(), 4);
}
