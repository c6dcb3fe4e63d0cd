use insta::assert_snapshot;
use prost::encoding::{bytes, double, int64};
use serde_json::json;

use super::fixture::{Client, Reply, engine, start, start_with};
use crate::diagnostic::Sources;
use crate::promql::{Findings, MetricLayout, Query, Timing};
use crate::rule_groups::{RuleTarget, translate_file};

const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

fn field(number: u32, content: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(number, &content.into(), &mut encoded);
    encoded
}

/// One series of a write request, with its samples at whole seconds.
fn series(labels: &[(&str, &str)], samples: &[(i64, f64)]) -> Vec<u8> {
    let labels = labels.iter().flat_map(|&(name, value)| field(1, [field(1, name), field(2, value)].concat()));
    let samples = samples.iter().flat_map(|(seconds, value)| {
        let mut sample = Vec::new();
        double::encode(1, value, &mut sample);
        int64::encode(2, &(seconds * 1000), &mut sample);
        field(2, sample)
    });
    field(1, labels.chain(samples).collect::<Vec<_>>())
}

fn send(client: &Client, path: &str, parts: &[Vec<u8>]) -> Reply {
    client
        .with("content-encoding", "snappy")
        .post(path, snap::raw::Encoder::new().compress_vec(&parts.concat()).unwrap())
}

fn transcript(client: &Client, requests: &[&str]) -> String {
    requests.iter().map(|request| format!("{request}\n  {}\n", client.get(&format!("/api/v1/{request}")))).collect()
}

#[test]
fn remote_write_keeps_special_values_and_staleness() {
    let server = start();
    let samples = [(10, 1.0), (20, f64::NAN), (30, f64::INFINITY), (40, f64::NEG_INFINITY), (50, STALE), (70, 2.0)];
    send(&server, "/api/v1/write", &[series(&[("__name__", "x"), ("job", "a")], &samples)]).expect(204);
    let reply = server.post("/api/v1/query_range", "query=x&start=10&end=1970-01-01T00:01:10Z&step=10s");
    assert_eq!(
        reply.json()["data"]["result"].to_string(),
        r#"[{"metric":{"__name__":"x","job":"a"},"values":[[10,"1"],[20,"NaN"],[30,"+Inf"],[40,"-Inf"],[70,"2"]]}]"#
    );
}

/// Each series of an instant query at the second 10, as `name=value`.
fn named_values(client: &Client, query: &str) -> Vec<String> {
    let reply = client.post("/api/v1/query", format!("time=10&query={query}")).expect(200).json();
    let named = |it: &serde_json::Value| format!("{}={}", it["metric"]["__name__"], it["value"][1]).replace('"', "");
    let mut all: Vec<String> = reply["data"]["result"].as_array().unwrap().iter().map(named).collect();
    all.sort();
    all
}

#[test]
fn every_metric_comes_back_under_its_name_in_every_layout() {
    let mut names: Vec<&str> = "up foo foo_value foo_value_value foo_ _foo _ foo__ foo___name__ __name__ value \
        foo_bucket foo_sum foo_gauge foo_1 job:rate5m my.metric prometheus prometheus_up"
        .split(' ')
        .collect();
    names.sort_unstable();
    for layout in [MetricLayout::Field, MetricLayout::Measurement, MetricLayout::MeasurementField] {
        let server = start_with(engine(), |config| config.layout = layout);
        let mut parts = vec![field(3, [vec![0x08, 2], field(2, "up")].concat())];
        parts.extend(
            names.iter().zip(0..).map(|(name, n)| series(&[("__name__", name), ("job", "a")], &[(10, n.into())])),
        );
        send(&server, "/api/v1/write", &parts).expect(204);
        let data = |request: &str| server.get(&format!("/api/v1/{request}")).expect(200).json()["data"].take();
        let mut all = Vec::new();
        for (name, n) in names.iter().zip(0..) {
            let selector = format!("%7B__name__=%22{name}%22%7D");
            assert_eq!(named_values(&server, &selector), [format!("{name}={n}")], "{layout:?}");
            assert_eq!(data(&format!("series?match[]={selector}")), json!([{"__name__": name, "job": "a"}]));
            all.push(format!("{name}={n}"));
        }
        all.sort();
        assert_eq!(named_values(&server, "{job='a'}"), all, "{layout:?}");
        assert_eq!(data("label/__name__/values"), json!(names), "{layout:?}");
        assert_eq!(data("labels?match[]=up"), json!(["__name__", "job"]), "{layout:?}");
        assert_eq!(data("metadata?metric=up")["up"][0]["type"], "gauge");
    }
}

#[test]
fn fields_named_value_keep_their_names_beside_remote_write() {
    let server = start_with(engine(), |config| config.layout = MetricLayout::MeasurementField);
    // The last two lines are how earlier releases stored `up` and `foo_value`.
    server.write("prometheus", "cpu usage_idle=1 10\ntemp value=2 10\nup value=3 5\nfoo value=4 5").expect(204);
    let parts = [("temp", 5.0), ("up", 6.0), ("foo_value", 7.0)];
    send(&server, "/api/v1/write", &parts.map(|(name, value)| series(&[("__name__", name)], &[(10, value)])))
        .expect(204);
    let all = ["cpu_usage_idle=1", "foo_value=7", "temp=5", "temp_value=2", "up=6", "up_value=3"];
    assert_eq!(named_values(&server, "{__name__!=''}"), all);
    assert_eq!(named_values(&server, "first_over_time(foo_value[1m])"), ["foo_value=4"]);

    let upgrade = r#"from(bucket: "prometheus")
        |> range(start: 0)
        |> filter(fn: (r) => r._measurement == "up" and r._field == "value")
        |> set(key: "_field", value: "__name__")
        |> to(bucket: "prometheus")"#;
    server.flux(upgrade).expect(200);
    assert_eq!(named_values(&server, "first_over_time(up[1m])"), ["up=3"]);
}

#[test]
fn a_bad_series_does_not_cost_the_others() {
    let server = start();
    let parts = [series(&[("job", "nameless")], &[(1, 1.0)]), series(&[("__name__", "x")], &[(1, 2.0)])];
    assert!(send(&server, "/prom/other/api/v1/write", &parts).expect(400).text.contains("__name__"));
    send(&server, "/prom/other/api/v1/write", &[vec![0x0a, 0x7f]]).expect(400);
    assert_eq!(server.points("other"), "1=2");
    server.get("/prom/missing/api/v1/query?query=x").expect(404);
}

#[test]
fn the_default_bucket_is_empty_until_written() {
    let requests = ["query?query=1%2B1&time=4", "query?query=up", "labels", "series?match[]=up", "metadata"];
    assert_snapshot!(transcript(&start(), &requests));
}

#[test]
fn series_labels_and_limits() {
    let server = start();
    let metadata = field(3, [vec![0x08, 2], field(2, "up"), field(4, "Whether it answers.")].concat());
    let parts = [
        series(&[("__name__", "up"), ("job", "a")], &[(10, 1.0)]),
        series(&[("__name__", "up"), ("job", "b"), ("k8s.pod_name", "p")], &[(20, 0.0)]),
        series(&[("__name__", "load"), ("job", "c")], &[(30, 0.5)]),
        metadata,
    ];
    send(&server, "/api/v1/write", &parts).expect(204);
    let requests = [
        "series?match[]=up&match[]=%7Bjob=~%22b%7Cc%22%7D",
        "series?match[]=up&start=20&end=20",
        "labels",
        "labels?match[]=load",
        "label/__name__/values?start=-62135596800&end=9999-01-01T00:00:00Z",
        "label/job/values?limit=2",
        "label/U__k8s_2e_pod__name/values",
        "metadata",
        "query?query=up&time=30&limit=1",
        "query?query=up&time=30&lookback_delta=15",
        "query_range?query=up&start=20&end=21&step=1&limit=1",
    ];
    assert_snapshot!(transcript(&server, &requests));
}

#[test]
fn mistakes() {
    let server = start();
    let parts = ["a", "b"].map(|job| series(&[("__name__", "up"), ("job", job)], &[(1, 1.0)]));
    send(&server, "/api/v1/write", &parts).expect(204);
    server.get("/api/v1/query_range?query=1&start=0&end=11000&step=1").expect(200);
    assert_eq!(server.get("/api/v1/query?query=up%2Bon()up&time=2").expect(422).json()["errorType"], "execution");
    let requests = [
        "query",
        "query?query=sum(",
        "query?query=up&time=noon",
        "query_range?query=1&start=0&end=11001&step=1",
        "query_range?query=1&start=2&end=1&step=1",
        "query_range?query=1&start=1&end=2&step=0",
        "series",
        "series?match[]=%7Bjob=%22%22%7D",
    ];
    assert_snapshot!(transcript(&server, &requests));
}

#[test]
fn an_odd_sample_or_label_costs_at_most_itself() {
    let server = start();
    send(&server, "/api/v1/write", &[series(&[("__name__", "x"), ("_field", "a")], &[(10, 1.0)])]).expect(204);
    assert_eq!(named_values(&server, "x%7B_field_=%22a%22%7D"), ["x=1"]);
    send(&server, "/api/v1/write", &[series(&[("__name__", "y")], &[(1 << 50, 1.0), (10, 2.0)])]).expect(400);
    assert_eq!(named_values(&server, "y"), ["y=2"]);
}

#[test]
fn range_results_are_sorted_by_labels() {
    let server = start();
    let sorted: [&[(&str, &str)]; 6] = [
        &[("Zone", "z"), ("__name__", "y")],
        &[("__name__", "x")],
        &[("__name__", "x"), ("a", "1"), ("b", "2")],
        &[("__name__", "x"), ("a", "2")],
        &[("__name__", "x"), ("b", "1")],
        &[("__name__", "y"), ("a", "1"), ("b", "1")],
    ];
    let parts: Vec<_> = sorted.iter().zip(0..6).rev().map(|(labels, n)| series(labels, &[(10, n.into())])).collect();
    send(&server, "/api/v1/write", &parts).expect(204);
    let values = |limit: usize| {
        let form = format!("query=%7B__name__=~%22x|y%22%7D&start=10&end=10&step=1&limit={limit}");
        let reply = server.post("/api/v1/query_range", form).expect(200).json();
        let all = reply["data"]["result"].as_array().unwrap().iter();
        all.map(|series| series["values"][0][1].as_str().unwrap()).collect::<String>()
    };
    assert_eq!([values(0), values(3)], ["012345", "012"]);
}

#[test]
fn the_earliest_and_latest_times_are_understood() {
    let server = start();
    send(&server, "/api/v1/write", &[series(&[("__name__", "x")], &[(10, 1.0)])]).expect(204);
    let all_time = "start=-292273086-05-16T16:47:06Z&end=292277025-08-18T07:12:54.999999999Z";
    assert_eq!(
        server.get(&format!("/api/v1/label/__name__/values?{all_time}")).expect(200).json()["data"],
        json!(["x"])
    );
}

#[test]
fn replies_have_warnings_and_infos() {
    let server = start();
    server.write("prometheus", "prometheus,job=a,code=500 errors=1 0\nprometheus,job=a requests=2 0").expect(204);
    let requests =
        ["query?query=errors/requests&time=1", "query_range?query=rate(requests[1m])&start=0&end=60&step=30"];
    assert_snapshot!(transcript(&server, &requests));
}

#[test]
fn rules_and_alerts_are_reported() {
    let server = start();
    server.write("prometheus", "prometheus,host=a load=2 0\nprometheus,host=b load=3 0").expect(204);
    let rules = "groups: [{name: g, interval: 1000w, rules: [{record: one, expr: load, labels: {host: all}}, \
        {alert: High, expr: load > 2, for: 1m, annotations: {text: '{{ $value }}'}}]}]";
    let query = Query::new("", "prometheus", Timing::Now);
    let target = RuleTarget { query, interval: 0, alertmanagers: Vec::new() };
    let scripts = translate_file("file", rules, &target, &Sources::default(), &mut Findings::default()).unwrap();
    let flux = &scripts[0].flux;
    server.json("POST", "/api/v2/tasks", json!({"flux": flux})).expect(201);
    let before = transcript(&server, &["rules?type=record", "alerts"]);
    server.json("POST", "/api/v2/query", json!({"query": flux, "now": "1970-01-01T00:00:30Z"})).expect(200);
    let after = transcript(&server, &["rules", "alerts", "rules?rule_name[]=none", "rules?type=other"]);
    let seconds = regex::Regex::new(r#""evaluationTime":[^,}]*"#).unwrap();
    assert_snapshot!(seconds.replace_all(&(before + &after), r#""evaluationTime":*"#));
    assert_eq!(server.get("/prom/prometheus/api/v1/alerts").json()["data"]["alerts"][0]["state"], "pending");
}
