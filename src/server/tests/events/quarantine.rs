//! Rows that do not fit, and rows that come again.

use insta::assert_snapshot;
use serde_json::json;

use super::{outcome, quarantined, send, stored};
use crate::engine::bucket_id;
use crate::server::tests::fixture::{engine, start, start_with};
use crate::time;

#[test]
fn a_faulty_row_costs_only_itself() {
    let server = start();
    let lines: [&[u8]; 14] = [
        b"\xef\xbb\xbf{\"timestamp\": 1, \"v\": 1}",
        br#"{"timestamp": 2, "v":"#,
        br#"{"timestamp": 3, "v": 3}"#,
        b"plain words",
        b"[1, 2]",
        br#"{"timestamp": 4, "v": 4x}"#,
        br#"{"timestamp": 4, "v": 4, "v": 5}"#,
        b"{\"timestamp\": 4, \"city\": \"K\xf6ln\"}",
        br#"{"timestamp": "soon", "v": 4}"#,
        br#"{"timestamp": "03/04/2024", "v": 4}"#,
        br#"{"timestamp": 4, "": 4}"#,
        b"[{\n  \"timestamp\": 4,\n  \"v\": oops,\n  \"inner\":\n  {\"v\": 4}\n},",
        b"{\n  \"timestamp\": 5,\n  \"v\": 5\n}]",
        br#"{"timestamp": 6, "v": 6}"#,
    ];
    assert_eq!(send(&server, "b", lines.join(&b"\r\n"[..])), (4, 10));
    assert_snapshot!(outcome(&server, "b"));
}

#[test]
fn a_faulty_element_of_an_array_on_one_line_costs_only_itself() {
    let server = start();
    let faulty = ["null", r#"{"v": 1e999}"#, r#"{"s": "\ud800\"},{"}"#, r#""a, {}""#, r#"{"v": x, "w": [{}, {}]}"#];
    let sound = |time: usize| format!(r#"{{"timestamp": {time}, "v": 1}}"#);
    let pairs: Vec<String> = faulty.iter().enumerate().map(|(at, row)| format!("{row}, {}", sound(at + 1))).collect();
    assert_eq!(send(&server, "b", format!("[{}]", pairs.join(","))), (5, 5));
    assert_eq!(quarantined(&server, "b", "row"), faulty);
}

#[test]
fn expired_rows_are_quarantined_and_counted_one_by_one() {
    let server = start();
    server
        .json("POST", "/api/v2/buckets", json!({"name": "b", "retentionRules": [{"everySeconds": 3600}]}))
        .expect(201);
    let new = json!({"timestamp": time::format(time::wall_clock()), "ms": 3});
    assert_eq!(
        send(&server, "b", format!("{{\"timestamp\": 1, \"ms\": 2}} {new} {{\"timestamp\": 1, \"kb\": 2}}")),
        (1, 2)
    );
    assert_snapshot!(outcome(&server, "b"));
    let quarantine = server.get(&format!("/api/v2/buckets/{}", bucket_id("b_quarantine"))).expect(200).json();
    assert_eq!(quarantine["retentionRules"][0]["everySeconds"], 30 * 86_400);
}

#[test]
fn a_repeat_changes_nothing_in_a_bucket_where_the_last_write_wins() {
    let server = start();
    server.json("POST", "/api/v2/buckets", json!({"name": "b"})).expect(201);
    let rows = "{\"timestamp\": 1, \"v\": 1}\n{\"v\": 2}\n{\"v\": 2}\n{\"timestamp\": 1, \"v\": 1}";
    assert_eq!(send(&server, "b", rows), (2, 2));
    let first = outcome(&server, "b");
    assert_snapshot!(first);
    assert_eq!(send(&server, "b", rows), (2, 2));
    assert_eq!(outcome(&server, "b"), first);
}

#[test]
fn rows_without_a_time_are_all_kept_unless_the_request_names_one() {
    let server = start();
    server.json("POST", "/api/v2/buckets", json!({"name": "plain"})).expect(201);
    assert_eq!(send(&server, "log", r#"{"timestamp": 1, "v": 1} {"timestamp": 1, "v": 1}"#), (2, 0));
    for (bucket, points) in [("plain", 2), ("log", 4)] {
        assert_eq!(send(&server, bucket, r#"{"v": 1} {"v": 1}"#), (2, 0));
        assert_eq!(stored(&server, bucket).lines().count(), points);
    }
    assert_eq!(send(&server, "log&time_column=sent", r#"{"timestamp": 1, "v": 1}"#), (0, 1));
}

#[test]
fn the_right_to_write_a_bucket_fills_its_quarantine_and_gives_no_other() {
    let server = start();
    let permission = json!({"action": "write", "resource": {"type": "buckets", "name": "b"}});
    let created = server.json("POST", "/api/v2/authorizations", json!({"permissions": [permission]})).expect(201);
    let writer = server.with_token(created.json()["token"].as_str().unwrap());
    assert_eq!(
        [r#"{"v": 1}"#, r#"{"v": "x", "w": 1} {"w": 2}"#].map(|rows| send(&writer, "b", rows)),
        [(1, 0), (1, 1)]
    );
    assert_eq!(quarantined(&server, "b", "row"), [r#"{"v": "x", "w": 1}"#]);
    writer.post("/v0/events?name=b_quarantine", "{}").expect(403);
    writer.flux(r#"from(bucket: "b_quarantine") |> range(start: 0)"#).expect(403);
}

#[test]
fn nothing_is_stored_if_the_quarantine_cannot_take_a_row() {
    let engine = engine();
    engine.mount_empty("b_quarantine");
    let server = start_with(engine, |_| {});
    for bucket in ["b", &"n".repeat(250)] {
        let refusal = server.post(&format!("/v0/events?name={bucket}"), "{\"v\": 1}\nwords").expect(422);
        assert!(refusal.text.contains("not a JSON object") && refusal.text.contains("no row was stored"), "{refusal}");
        assert_eq!(stored(&server, bucket), "");
    }
}
