//! Dashboards in, and out either their JSON or what their queries give once Grafana has filled them in.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::translate_dashboard;
use crate::diagnostic::Sources;
use crate::plan::Rules;
use crate::promql::{Findings, Form, Query, Timing};
use crate::testing::{METRICS, engine_with_metrics, run_on};

/// Samples at 0, 60 and 120 seconds.
const LINES: &str = r#"m,job=api,host=a up=1,hits=0 0
m,job=api,host=a up=0,hits=60 60000000000
m,job=api,host=a up=1,hits=180 120000000000
m,job=db,host=b up=1,hits=5 0
m,job=db,host=b up=1,hits=5 120000000000
m,le=1 wait_bucket=2 0
m,le=10 wait_bucket=5 0
m,le=+Inf wait_bucket=6 0"#;

/// The translated dashboard, and what was reported.
fn translated(dashboard: &Value, form: Form) -> (Value, String) {
    let (base, mut findings) = (Query::new("", METRICS, Timing::Dashboard), Findings::default());
    let json = translate_dashboard(&dashboard.to_string(), &base, form, &Sources::default(), &mut findings).unwrap();
    let warnings = findings.warnings.iter().map(|warning| format!("warning: {warning}\n"));
    let failures = findings.failures.iter().map(|failure| format!("error: {failure}\n"));
    (serde_json::from_str(&json).unwrap(), warnings.chain(failures).collect())
}

/// Each variable's name and the values that are chosen.
type Chosen<'a> = [(&'a str, &'a [&'a str])];

/// A query as Grafana sends it, for 10 to 130 seconds at an interval of a minute.
fn filled_in(query: &str, chosen: &Chosen) -> String {
    let escaped =
        |value: &&str| regex::Regex::new(r"[\\^$*+?.()|\[\]{}/]").unwrap().replace_all(value, r"\$0").into_owned();
    let query = chosen.iter().fold(query.to_string(), |query, (name, values)| {
        let choices = values.iter().map(escaped).collect::<Vec<_>>().join("|");
        query.replace(&format!("${{{name}:regex}}"), &if values.len() > 1 { format!("({choices})") } else { choices })
    });
    let query = query.replace("v.timeRangeStart", "1970-01-01T00:00:10Z");
    query.replace("v.timeRangeStop", "1970-01-01T00:02:10Z").replace("v.windowPeriod", "1m0s")
}

/// What the Flux at `pointer` gives, which must be the same in both forms, with kernels and without.
#[track_caller]
fn answer(lines: &str, mut dashboard: Value, pointer: &str, chosen: &Chosen) -> String {
    let declared =
        chosen.iter().map(|(name, values)| json!({"name": name, "type": "custom", "multi": values.len() > 1}));
    let given = dashboard["templating"]["list"].as_array().cloned().unwrap_or_default();
    dashboard["templating"] = json!({"list": given.into_iter().chain(declared).collect::<Value>()});
    let [short, standard] = [Form::Short, Form::Standard].map(|form| {
        let (dashboard, report) = translated(&dashboard, form);
        assert_eq!(report, "");
        filled_in(dashboard.pointer(pointer).unwrap().as_str().unwrap(), chosen)
    });
    let mut engine = engine_with_metrics(lines);
    let answer = run_on(&engine, &short);
    assert_eq!(run_on(&engine, &standard), answer, "the forms differ");
    engine.rules = Rules::default().without("helper-kernels").unwrap();
    assert_eq!(run_on(&engine, &standard), answer, "the answer changes without kernels");
    answer
}

#[track_caller]
fn target_answer(lines: &str, target: Value, chosen: &Chosen) -> String {
    answer(lines, json!({"panels": [{"targets": [target]}]}), "/panels/0/targets/0/query", chosen)
}

#[test]
fn targets_get_the_tables_that_their_panels_want() {
    let targets = [
        json!({"expr": "up"}),
        json!({"expr": "up", "legendFormat": "{{ job }} on {{host}}{{missing}} \"${x}\""}),
        json!({"expr": "{host='a'}", "legendFormat": "{{job}}", "instant": true}),
        json!({"expr": "sort_desc(hits)", "format": "table", "instant": true}),
        json!({"expr": "wait_bucket", "format": "heatmap", "instant": true}),
        json!({"expr": "sum(up)", "interval": "2m"}),
        json!({"expr": "sum(up)", "intervalFactor": 2}),
        json!({"expr": "42", "instant": true, "legendFormat": "all"}),
    ];
    assert_snapshot!(
        targets.map(|target| format!("{target}\n{}", target_answer(LINES, target.clone(), &[]))).join("\n")
    );
}

#[test]
fn the_times_of_a_panel_are_grafanas() {
    let value = |expr: &str, least: &str| {
        let rows = target_answer(LINES, json!({"expr": expr, "instant": true, "interval": least}), &[]);
        rows.trim_end().rsplit(' ').next().unwrap().to_string()
    };
    for (expr, least, expected) in [
        ("vector($__interval_ms)", "", "60000"),
        ("vector($__interval)", "5m", "300"),
        ("vector($__rate_interval)", "", "75"),
        ("vector($__rate_interval_ms)", "30s", "120000"),
        ("vector($__range_s + ${__range_ms})", "", "120120"),
        ("vector($__to - $__from)", "", "120000"),
        ("sum(count_over_time(up[$__range]))", "", "3"),
        ("sum(count_over_time(up[${__range_s}s]))", "", "3"),
        ("sum(up offset $__interval)", "", "1"),
    ] {
        assert_eq!(value(expr, least), expected, "{expr}");
    }
}

#[test]
fn variables_stand_for_values_names_numbers_and_durations() {
    let cases: [(&str, &Chosen); 9] = [
        ("up{job='$job'}", &[("job", &["api"])]),
        ("up{job=~\"${job}\", host!~\"[[host]]\"}", &[("job", &["api", "db"]), ("host", &["a", "c"])]),
        ("up{job=~'$prefix.*'}", &[("prefix", &["a|x"])]),
        ("sum by ($label) (hits)", &[("label", &["job"])]),
        ("sum without (${labels:csv}) (hits)", &[("labels", &["job", "host"])]),
        ("hits{$label='b'}", &[("label", &["host"])]),
        ("sum(${metric}{job='api'})", &[("metric", &["hits"])]),
        ("increase(hits{job='api'}[$window]) > $least", &[("window", &["2m"]), ("least", &["1.5"])]),
        ("topk($count, hits)", &[("count", &["1"])]),
    ];
    let run =
        |(expr, chosen)| format!("{expr}\n{}", target_answer(LINES, json!({"expr": expr, "instant": true}), chosen));
    assert_snapshot!(cases.map(run).join("\n"));
}

#[test]
fn a_variables_options_say_whether_it_is_a_number_or_a_metric() {
    let declared = [("n", "low : 80,90"), ("m", "up,hits")];
    let list = declared.map(|(name, query)| json!({"name": name, "type": "custom", "query": query}));
    for (expr, value) in [("$n", 80), ("sum($m * 100)", 200), ("count($m > 0)", 2), ("sum($n * $m)", 160)] {
        let board = json!({"templating": {"list": list}, "panels": [{"targets": [{"expr": expr, "instant": true}]}]});
        let (board, report) = translated(&board, Form::Short);
        let query =
            filled_in(board["panels"][0]["targets"][0]["query"].as_str().unwrap(), &[("n", &["80"]), ("m", &["up"])]);
        let rows = run_on(&engine_with_metrics(LINES), &query);
        assert!(report.is_empty() && rows.ends_with(&format!(", {value}\n")), "{expr}\n{report}{rows}");
    }
}

#[test]
fn data_sources_that_have_only_a_name_are_told_apart_by_their_use() {
    let variable = |name, query| json!({"name": name, "type": "query", "datasource": name, "query": query});
    let board = json!({
        "templating": {"list": [variable("Main", "label_values(job)"), variable("Graphite", "servers")]},
        "panels": [
            {"datasource": "Main", "targets": [{"expr": "up", "legendFormat": "{{job}}"}, {"refId": "A", "expr": "1"}]},
            {"datasource": "Staging", "targets": [{"expr": "up"}]},
            {"datasource": "Logs", "type": "logs", "targets": [{"expr": "{app=\"x\"}"}]},
        ],
    });
    let (after, report) = translated(&board, Form::Short);
    assert_eq!(after["templating"]["list"][1]["datasource"]["type"], "influxdb");
    assert_eq!(after["templating"]["list"][2], board["templating"]["list"][1]);
    assert_eq!(after["panels"][2], board["panels"][2]);
    assert_eq!(after["panels"][0]["fieldConfig"]["overrides"][0]["matcher"]["options"], "B");
    assert_snapshot!(report, @r#"
    warning: variable "Graphite": no panel asks its data source for PromQL, so it stays as it is
    warning: the data sources: "Main", "Staging" all become `influxdb`, and read one bucket
    "#);
}

#[test]
fn a_variables_value_stays_text() {
    let mut random = fastrand::Rng::with_seed(19);
    let pieces = ["\"", "/", "\\d", "${x}", ")", "(", "|", ".*", "$1", "é", "^", "]", "//", "'", "{", "-", "a"];
    for _ in 0..25 {
        let value: String = (0..4).map(|_| random.choice(pieces).unwrap()).chain(["z"]).collect();
        let lines = format!("m,job={value} up=1 0\nm,job=other up=2 0");
        for (expr, values) in [("up{job='$job'}", &[&*value][..]), ("up{job=~'$job'}", &[&*value, "none"])] {
            let rows =
                target_answer(&lines, json!({"expr": format!("sum({expr})"), "instant": true}), &[("job", values)]);
            assert!(rows.ends_with(", 1\n"), "{value}\n{rows}");
        }
        let named = json!({"expr": "vector(1)", "instant": true, "legendFormat": "<$job>"});
        let rows = target_answer(&lines, named, &[("job", &[&value])]);
        assert!(rows.contains(&format!("[_field=<{value}>]")), "{value}\n{rows}");
    }
}

#[test]
fn names_that_grafana_would_replace_are_spelt_another_way() {
    let target = json!({"expr": "up{bucket='x.bucket', path=~'v.organization.*'}", "legendFormat": "{{bucket}}"});
    let (dashboard, _) = translated(&json!({"panels": [{"targets": [target.clone()]}]}), Form::Short);
    let query = dashboard["panels"][0]["targets"][0]["query"].as_str().unwrap();
    let mut code = query.lines().filter(|line| !line.starts_with("//"));
    assert!(code.all(|line| !line.contains(".bucket") && !line.contains(".organization")), "{query}");
    let rows = target_answer("m,bucket=x.bucket,path=v.organization up=1 0", target, &[]);
    assert!(rows.contains("_field=x.bucket"), "{rows}");
}

#[test]
fn variable_queries_give_their_options() {
    let queries = [
        "label_values(job)",
        "label_values(up{host=~'$host'}, job)",
        "label_values({host='a'}, __name__)",
        "label_names()",
        "label_names(wait)",
        "metrics(^h|^u)",
        "query_result(topk(1, hits))",
        "query_result(sum by (job) (up))",
        "up{job='db'}",
    ];
    let run = |query: &str| {
        let dashboard =
            json!({"panels": [], "templating": {"list": [{"name": "x", "type": "query", "query": {"query": query}}]}});
        let lines = format!("{LINES}\nm,le=1 wait_bucket=2 60000000000");
        format!("{query}\n{}", answer(&lines, dashboard, "/templating/list/1/query", &[("host", &["b"])]))
    };
    assert_snapshot!(queries.map(run).join("\n"));
}

#[test]
fn annotations_give_a_row_for_each_stretch() {
    let annotation =
        json!({"expr": "up", "titleFormat": "{{job}} is up", "textFormat": "on {{host}}", "tagKeys": "job, host"});
    let dashboard = json!({"panels": [], "annotations": {"list": [annotation]}});
    assert_snapshot!(answer(LINES, dashboard, "/annotations/list/0/target/query", &[]));
}

#[test]
fn all_else_is_kept_and_what_fails_is_listed() {
    let prometheus = json!({"type": "prometheus", "uid": "P1"});
    let loki = json!({"type": "loki", "uid": "L1"});
    let dashboard = json!({
        "uid": "board",
        "__inputs": [{"name": "DS", "type": "datasource", "pluginId": "prometheus", "pluginName": "Prometheus"}],
        "templating": {"list": [{"name": "filters", "type": "adhoc", "datasource": prometheus}]},
        "rows": [{"panels": [{"id": 1, "title": "Old", "datasource": "${DS}", "targets": [{"refId": "A", "expr": "up", "step": 4}]}]}],
        "panels": [
            {"id": 2, "type": "row", "panels": [{
                "id": 3, "title": "Nested", "datasource": prometheus, "gridPos": {"h": 8},
                "targets": [
                    {"refId": "A", "expr": "up", "legendFormat": "{{job}}", "hide": true, "exemplar": true},
                    {"refId": "B", "expr": "histogram_count(waits)"},
                ],
            }]},
            {"id": 4, "title": "Mixed", "datasource": {"type": "datasource", "uid": "-- Mixed --"}, "targets": [
                {"refId": "A", "datasource": loki, "expr": "{job=\"api\"} |= \"error\""},
                {"refId": "B", "datasource": prometheus, "expr": "sum("},
            ]},
            {"id": 5, "title": "Shared", "libraryPanel": {"uid": "elsewhere"}},
            {"id": 6, "type": "text", "options": {"content": "$job"}},
        ],
    });
    let (dashboard, report) = translated(&dashboard, Form::Short);
    assert_snapshot!(format!("{report}{dashboard:#}"));
}

#[test]
fn odd_json_gives_an_error_or_stays_as_it_is() {
    let odd = [json!(null), json!(1), json!("x"), json!([]), json!([1, null, [{}]]), json!({})];
    let whole = json!({
        "__inputs": [{}], "__requires": [{}], "__elements": {"a": {"model": {}}},
        "templating": {"list": [{"type": "query", "query": "metrics(.)", "allValue": ".*"}]},
        "annotations": {"list": [{"expr": "up", "target": {}}]},
        "panels": [{"fieldConfig": {"overrides": []}, "datasource": {}, "targets": [{"expr": "up", "legendFormat": "a"}]}],
    });
    let mut pointers = vec![String::new()];
    while let Some(pointer) = pointers.pop() {
        match whole.pointer(&pointer).unwrap() {
            Value::Object(members) => pointers.extend(members.keys().map(|key| format!("{pointer}/{key}"))),
            Value::Array(items) => pointers.extend((0..items.len()).map(|at| format!("{pointer}/{at}"))),
            _ => {}
        }
        for value in &odd {
            let mut dashboard = whole.clone();
            *dashboard.pointer_mut(&pointer).unwrap() = value.clone();
            let (base, findings) = (Query::new("", METRICS, Timing::Dashboard), &mut Findings::default());
            let outcome =
                translate_dashboard(&dashboard.to_string(), &base, Form::Short, &Sources::default(), findings);
            assert_eq!(outcome.is_ok(), dashboard["panels"].is_array(), "{dashboard}");
        }
    }
}
