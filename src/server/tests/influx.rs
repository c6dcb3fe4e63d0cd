use insta::assert_snapshot;
use serde_json::json;

use super::fixture::{gzip, lines, start};

const SMALL: &str = r#"from(bucket: "b") |> range(start: 0) |> keep(columns: ["host", "_value"])"#;

#[test]
fn dialects() {
    let server = start();
    server.write("b", "m,host=a v=1.5 1\nm,host=b v=2 1").expect(204);
    let with = |dialect| server.json("POST", "/api/v2/query", json!({"query": SMALL, "dialect": dialect})).to_string();
    let dialects = [
        json!(null),
        json!({"annotations": ["group", "datatype", "default"], "commentPrefix": "#"}),
        json!({"header": false, "delimiter": ";"}),
        json!({"delimiter": "ab"}),
        json!({"annotations": ["colour"]}),
    ];
    assert_snapshot!(dialects.map(with).join("\n"));
    assert_eq!(server.flux(SMALL).headers["content-type"], "text/csv; charset=utf-8");
}

#[test]
fn failures_before_the_first_byte_are_json() {
    let server = start();
    server.write("b", "m v=0i 1").expect(204);
    let dividing = r#"from(bucket: "b") |> range(start: 0) |> map(fn: (r) => ({x: 1 / r._value}))"#;
    let scripts = ["x = 1\ny = (", "1 + 1", "", r#"from(bucket: "none") |> range(start: 0)"#, dividing];
    assert_snapshot!(scripts.map(|script| server.flux(script).to_string()).join("\n"));
    assert_eq!(server.post("/api/v2/query", "{").expect(400).headers["x-platform-error-code"], "invalid");
    assert_eq!(server.get("/api/v2/query").expect(405).json()["code"], "method not allowed");
    assert_eq!(server.get("/nowhere").expect(404).json()["code"], "not found");
}

#[test]
fn a_late_failure_follows_the_rows_in_band() {
    let server = start();
    server.write("b", lines(10, 1000)).expect(204);
    let script = r#"from(bucket: "b") |> range(start: 0) |> yield(name: "good")
        |> map(fn: (r) => ({x: 1 / r._value})) |> yield(name: "bad")"#;
    for encoding in ["gzip", "identity"] {
        let reply = server.with("accept-encoding", encoding).flux(script).expect(200);
        let (rows, error) = reply.text.split_once(",error,reference\r\n").unwrap();
        assert_eq!(rows.matches(",good,").count(), 10_000);
        assert!(rows.ends_with("\r\n\r\n") && error.contains("zero"), "{error}");
    }
}

#[test]
fn extern_and_params_stay_values() {
    let server = start();
    let hostile = "\" ${die(msg: \"ran\")} \\";
    let option = |name, init| {
        let assignment = json!({"type": "VariableAssignment", "id": {"name": name}, "init": init});
        json!({"type": "OptionStatement", "assignment": assignment})
    };
    let hour = json!({"type": "DurationLiteral", "values": [{"magnitude": 3_600_000_000_u64, "unit": "us"}]});
    let back = json!({"type": "UnaryExpression", "operator": "-", "argument": hour});
    let present = json!({"type": "CallExpression", "callee": {"type": "Identifier", "name": "now"}});
    let range = [json!({"key": {"name": "back"}, "value": back}), json!({"key": {"name": "stop"}, "value": present})];
    let body = [
        option("s", json!({"type": "StringLiteral", "value": hostile})),
        option("n", json!({"type": "IntegerLiteral", "value": "9007199254740993"})),
        option("v", json!({"type": "ObjectExpression", "properties": range})),
        option("own", json!({"type": "BooleanLiteral", "value": true})),
    ];
    let query = r#"import "array"
        option own = "script"
        array.from(rows: [{s, n, own, back: string(v: v.back), stop: v.stop, p: params.s, x: params.xs[0] + 0.5}])"#;
    let request = json!({
        "query": query,
        "now": "2024-01-01T00:00:00Z",
        "extern": {"imports": [{"path": {"value": "array"}}], "body": body},
        "params": {"s": hostile, "xs": [2, 2.5]},
    });
    assert_snapshot!(server.json("POST", "/api/v2/query", request));
}

#[test]
fn writes() {
    let server = start();
    server.with("content-encoding", "gzip").write("b", gzip(b"m v=1 1")).expect(204);
    server.post("/write?db=b&rp=autogen&precision=m", "m v=2 1").expect(204);
    server.post("/api/v2/write?bucket=b", "m v=3 70000000000").expect(204);
    server.post("/write?db=b&rp=week&precision=h", "m v=4 1").expect(204);
    server.write("b", "").expect(204);
    let refused = [
        server.write("b", "m v=8 8\nm v= 9"),
        server.write("b", "m v=\"text\" 5\nm v=6 6"),
        server.post("/api/v2/write?bucket=b&precision=m", "m v=7 7"),
        server.post("/api/v2/write", "m v=7 7"),
        server.with("content-encoding", "gzip").write("b", "m v=7 7"),
        server.with("content-encoding", "br").write("b", "m v=7 7"),
    ];
    assert_snapshot!(refused.map(|reply| reply.to_string()).join("\n"));
    assert_eq!(server.points("b"), "1=1 6=6 8=8 60=2 70=3");
    assert_eq!(server.points("b/week"), "3600=4");
}

#[test]
fn deletes_include_both_ends_and_refuse_what_they_cannot_read() {
    let server = start();
    server.write("b", "m,k=a v=1 1\nm,k=a v=2 2\nm,k=a v=3 3\nm,k=b\"\\ c v=4 1\nn,k=a v=5 1").expect(204);
    let span =
        |predicate| json!({"start": "1970-01-01T00:00:01Z", "stop": "1970-01-01T00:00:02Z", "predicate": predicate});
    let delete = |predicate| server.json("POST", "/api/v2/delete?bucket=b", span(predicate));
    for unreadable in [
        r#"k="a" OR k="b""#,
        "k=~/a/",
        "k",
        r#"k="a" AND"#,
        r#"(k="a""#,
        r#"k="a"#,
        r#"k="a" android="b""#,
        r#"_value!="1""#,
        "k=a AND _time!=1",
        "misspelt!=a",
    ] {
        delete(unreadable).expect(400);
    }
    let misspelt = json!({"start": "1970-01-01T00:00:00Z", "stop": "1971-01-01T00:00:00Z", "predicates": "k=a"});
    server.json("POST", "/api/v2/delete?bucket=b", misspelt).expect(400);
    server.json("POST", "/api/v2/delete?bucket=none", span("")).expect(404);
    assert_eq!(server.points("b"), "1=1 2=2 3=3 1=4 1=5");
    delete(r#"("_measurement" = m and k != "b\" c")"#).expect(204);
    assert_eq!(server.points("b"), "3=3 1=4 1=5");
    delete("").expect(204);
    assert_eq!(server.points("b"), "3=3");
}

#[test]
fn buckets() {
    let server = start();
    let rules = |seconds| json!([{"type": "expire", "everySeconds": seconds, "shardGroupDurationSeconds": 3600}]);
    let create = || server.json("POST", "/api/v2/buckets", json!({"name": "b", "retentionRules": rules(60)}));
    let id = create().expect(201).json()["id"].as_str().unwrap().to_string();
    let path = format!("/api/v2/buckets/{id}");
    assert_eq!(create().expect(422).json()["code"], "conflict");
    assert!(server.flux("buckets()").text.contains(&id));
    assert_eq!(server.get("/api/v2/buckets?name=b").json()["buckets"][0]["retentionRules"], rules(60));
    server.write("b", "m v=1 1").expect(422);
    server.json("PATCH", &path, json!({"retentionRules": rules(0)})).expect(200);
    server.write(&id, "m v=1 1").expect(204);
    assert_eq!(server.points("b"), "1=1");
    server.send("DELETE", &path, "").expect(204);
    server.get(&path).expect(404);
    server.get("/api/v2/buckets?name=b&org=any").expect(404);
    assert_eq!(server.get("/api/v2/orgs?org=Acme").json()["orgs"][0]["name"], "Acme");
}

#[test]
fn a_change_to_a_bucket_leaves_what_it_does_not_name() {
    let server = start();
    let settings = json!({"name": "b", "description": "agents", "retentionRules": [{"everySeconds": 2_592_000}]});
    let created = server.json("POST", "/api/v2/buckets", settings).expect(201).json();
    let path = format!("/api/v2/buckets/{}", created["id"].as_str().unwrap());
    let shown = |bucket: serde_json::Value| {
        let rule = &bucket["retentionRules"][0];
        format!("{} {} {}", bucket["description"], rule["everySeconds"], rule["shardGroupDurationSeconds"])
    };
    assert_eq!(shown(created), r#""agents" 2592000 86400"#);
    for (change, expected) in [
        (json!({"retentionRules": []}), r#""agents" 2592000 86400"#),
        (json!({"retentionRules": [{"shardGroupDurationSeconds": 7200}]}), r#""agents" 2592000 7200"#),
        (json!({"description": "new", "retentionRules": null}), r#""new" 2592000 7200"#),
        (json!({"retentionRules": [{"everySeconds": 0}]}), r#""new" 0 7200"#),
        (json!({"description": "", "retentionRules": [{"shardGroupDurationSeconds": 0}]}), "null 0 604800"),
    ] {
        assert_eq!(shown(server.json("PATCH", &path, change).expect(200).json()), expected);
        assert_eq!(shown(server.get(&path).json()), expected);
    }
}

#[test]
fn probes_need_no_token() {
    let server = start();
    let anonymous = super::fixture::Client::anonymous(server.address);
    assert_eq!(anonymous.get("/api/v2/setup").expect(200).json(), json!({"allowed": false}));
    for path in ["/-/ready", "/-/healthy", "/prom/any/-/ready", "/prom/any/-/healthy"] {
        anonymous.get(path).expect(200);
        anonymous.send("HEAD", path, "").expect(200);
    }
}

#[test]
#[cfg(unix)]
fn a_server_without_its_store_is_alive_but_not_ready() {
    let engine = super::fixture::engine();
    let file = engine.store().directory().unwrap().join("store.db");
    let server = super::fixture::start_with(engine, |_| {});
    server.write("b", "m v=1 1").expect(204);
    let elsewhere = file.with_extension("moved");
    std::fs::rename(&file, &elsewhere).unwrap();
    super::fixture::wait_for(|| server.get("/-/ready").status == 503);
    server.get("/-/healthy").expect(200);
    std::fs::rename(&elsewhere, &file).unwrap();
}

#[test]
fn metrics_count_requests_and_points() {
    let server = start();
    server.write("b", "m v=1,w=2 1").expect(204);
    let text = server.get("/metrics").expect(200).text;
    assert!(text.contains("millrace_http_requests_total{route=\"/api/v2/write\",status=\"204\"} 1\n"), "{text}");
    assert!(text.contains("millrace_points_written_total 2\n"), "{text}");
}

#[test]
fn a_retention_period_shorter_than_the_windows_of_a_view_is_refused() {
    let engine = super::fixture::engine();
    let server = super::fixture::start_with(engine.clone(), |_| {});
    server.write("raw", "m f=1").expect(204);
    let daily = r#"from(bucket: "raw") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
        |> aggregateWindow(every: 1d, fn: sum, createEmpty: false)"#;
    crate::views::create(&mut engine.session(), "daily", "daily.flux", daily).unwrap();
    let path = format!("/api/v2/buckets/{}", crate::store::bucket_id("raw"));
    let keep = |hours: i64| server.json("PATCH", &path, json!({"retentionRules": [{"everySeconds": hours * 3600}]}));
    let refusal = keep(12).expect(422).json();
    assert!(refusal["message"].as_str().unwrap().starts_with("the view \"daily\" has windows of 1d"), "{refusal}");
    keep(48).expect(200);
}
