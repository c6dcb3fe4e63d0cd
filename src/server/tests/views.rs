//! Views over HTTP.

use serde_json::json;

use super::fixture::start;
use crate::time::{self, DAY, SECOND};

fn mapped(value: &str) -> String {
    let all = r#"from(bucket: "b") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)"#;
    format!("{all} |> map(fn: (r) => ({{r with _value: {value}}}))")
}

#[test]
fn a_view_is_created_shown_replaced_and_removed() {
    let (server, now) = (start(), time::wall_clock() / SECOND);
    let old = now - 10 * DAY / SECOND;
    server.write("b", format!("m,host=h v=1 1\nm,host=h v=2 {old}\nm,host=h v=3 {now}")).expect(204);
    let steps = [
        ("POST", "", json!({"name": "v", "flux": mapped("r._value"), "retention": "30d"})),
        ("POST", "", json!({"name": "v", "flux": mapped("0")})),
        ("POST", "", json!({"name": "w", "flux": mapped("nothing")})),
        ("POST", "", json!({"name": "w", "flux": mapped("0"), "retention": "30"})),
        ("POST", "", json!({"name": "w", "query": mapped("0")})),
        ("PUT", "/v", json!({"flux": mapped("int(v: r.host)"), "retention": "1d"})),
        ("PUT", "/v", json!({"flux": mapped("r._value * 10.0")})),
        ("PUT", "/b", json!({"flux": mapped("0")})),
        ("PATCH", "/b", json!({"retention": "1d"})),
        ("PATCH", "/v", json!({"flux": mapped("0")})),
        ("PATCH", "/v", json!({"retention": "1d"})),
        ("POST", "/v/refresh", json!({})),
        ("GET", "/w", json!({})),
        ("GET", "", json!({})),
        ("POST", "/v/detach", json!({})),
        ("DELETE", "/v", json!({})),
    ];
    let run = |(method, path, body): (&str, &str, serde_json::Value)| {
        let body = if method == "GET" || method == "DELETE" { String::new() } else { body.to_string() };
        let reply = server.send(method, &format!("/v0/views{path}"), body);
        let points = server.points("v").replace(&old.to_string(), "old").replace(&now.to_string(), "now");
        format!("{method} /v0/views{path}\n  {reply}\n  {points}\n")
    };
    insta::assert_snapshot!(steps.map(run).concat());
}
