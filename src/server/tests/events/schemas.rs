//! How columns get their roles and types, and keep them.

use insta::assert_snapshot;

use super::{outcome, send, stored};
use crate::server::tests::fixture::start;

#[test]
fn later_rows_take_the_roles_and_types_of_the_first() {
    let server = start();
    let first = r#"{"timestamp": 1, "car": "a", "speed": 1, "odometer": 9007199254740993, "on": true, "trip_id": 7}"#;
    assert_eq!(send(&server, "b", first), (1, 0));
    let later = [
        r#"{"timestamp": 2, "car": "a", "speed": "88", "odometer": "12", "on": "false", "trip_id": 7.0}"#,
        r#"{"timestamp": 3, "car": 5, "speed": 1.5, "odometer": 2.0, "on": null, "later": null}"#,
        r#"{"timestamp": 4, "car": {"vin": [1, 2]}, "speed": "", "later": 3}"#,
        r#"{"timestamp": 5, "car": "a"}"#,
        r#"{"timestamp": 6, "speed": "fast"}"#,
        r#"{"timestamp": 6, "speed": {"kmh": 1}, "only_here": 1}"#,
        r#"{"timestamp": 6, "speed": true}"#,
        r#"{"timestamp": 6, "speed": 9007199254740993}"#,
        r#"{"timestamp": 6, "odometer": 2.5}"#,
        r#"{"timestamp": 6, "odometer": 9223372036854775808}"#,
        r#"{"timestamp": 6, "on": 1}"#,
        r#"{"timestamp": 7, "only_here": "text"}"#,
    ];
    later.iter().for_each(|row| _ = send(&server, "b", row));
    assert_snapshot!(outcome(&server, "b"));
}

#[test]
fn most_of_a_columns_first_values_decide() {
    let server = start();
    let rows = r#"{"timestamp": 1, "speed": "88", "zip": "02134", "serial": 1, "big": 1, "seen": "1970-01-02"}
        {"timestamp": 2, "speed": "fast"}
        {"timestamp": 3, "speed": 3, "zip": 10001, "serial": 18446744073709551615, "big": 123456789012345678901}"#;
    assert_eq!(send(&server, "b", rows), (2, 1));
    assert_snapshot!(outcome(&server, "b"));
}

#[test]
fn the_time_is_found_by_name_or_by_its_values() {
    let server = start();
    let two_times = r#"{"timestamp": "1970-01-01T00:00:01Z", "sent": "1970-01-01T00:00:02Z", "ms": 1}"#;
    let cases = [
        ("usual", two_times),
        ("named&time_column=sent", two_times),
        ("named", two_times),
        ("other", r#"{"sent": "1970-01-01 00:00:03", "ms": 1}"#),
        ("other", r#"{"sent": 4, "due": "1970-01-01T00:00:05Z"} {"ms": 2}"#),
        ("parts", r#"{"date": "13/01/1970", "time": "09:30", "ms": 1} {"date": 19700114, "ms": 2}"#),
        ("long", r#"{"result": "r", "table": 0, "_time": 1, "_start": 0, "_field": "f", "_value": "x", "floor": 2}"#),
    ];
    cases.iter().for_each(|(target, rows)| assert_eq!(send(&server, target, rows).1, 0, "{rows}"));
    assert_snapshot!(["usual", "named", "other", "parts", "long"].map(|bucket| stored(&server, bucket)).join("\n"));
    let refusal = server.post("/v0/events?name=unclear", two_times.replace("timestamp", "due")).expect(400);
    assert!(refusal.text.contains("the parameter time_column"), "{refusal}");
}

#[test]
fn a_learned_time_column_holds_when_a_usual_one_appears_beside_it() {
    let server = start();
    send(&server, "b", r#"{"time": 1, "v": 1}"#);
    send(&server, "b", r#"{"time": 2, "timestamp": "1970-01-01T00:00:09Z", "v": 2}"#);
    assert_snapshot!(stored(&server, "b"), @r"
    timestamp: long 9000000000 at 00:00:02Z
    v: double 1 at 00:00:01Z
    v: double 2 at 00:00:02Z
    ");
}

#[test]
fn a_bucket_written_without_a_schema_keeps_the_roles_that_its_points_show() {
    let server = start();
    server
        .write("b", "b,floor=1,speed=88 n=1i,note=\"a\" 1\nb,room=hall speed=2,room=101 1\nother n=1.5 1")
        .expect(204);
    let row = r#"{"timestamp": 2, "floor": 2, "n": 2, "note": "b", "speed": "3", "room": 102}"#;
    assert_eq!(send(&server, "b", row), (1, 0));
    let added = stored(&server, "b").lines().filter(|line| line.ends_with("02Z")).collect::<Vec<_>>().join("\n");
    assert_snapshot!(added, @r"
    floor=2 room=102 n: long 2 at 00:00:02Z
    floor=2 room=102 note: string b at 00:00:02Z
    floor=2 room=102 speed: double 3 at 00:00:02Z
    ");
}

#[test]
fn a_field_that_has_changed_its_type_keeps_the_newest() {
    let server = start();
    server.write("b", "b v=1.5 1").expect(204);
    server.write("b", "b v=true 1700000000").expect(204);
    assert_eq!(
        send(&server, "b", r#"{"timestamp": 1700000001, "v": false} {"timestamp": 1700000002, "v": 2.5}"#),
        (1, 1)
    );
}

#[test]
fn writers_who_come_first_together_agree() {
    let server = start();
    for bucket in ["a", "b", "c"] {
        let (client, barrier) = (&*server, &std::sync::Barrier::new(6));
        std::thread::scope(|scope| {
            for value in ["1", "\"1\"", "1", "\"1\"", "1", "\"1\""] {
                scope.spawn(move || {
                    barrier.wait();
                    assert_eq!(send(client, bucket, format!(r#"{{"timestamp": 1, "v": {value}}}"#)), (1, 0));
                });
            }
        });
        let points = stored(&server, bucket);
        assert_eq!(points, format!("{}\n", points.lines().next().unwrap()).repeat(6));
    }
}

#[test]
fn a_schema_is_bounded_and_goes_with_its_bucket() {
    let server = start();
    let rows: String = (0..1001).map(|at| format!("{{\"k{at}\": 1}}\n")).collect();
    assert_eq!(send(&server, "b", rows), (1000, 1));
    assert_eq!(send(&server, "b", r#"{"k0": 1, "new": 1} {"k0": 2, "new": null} {"k0": "x"}"#), (1, 2));
    assert!(super::quarantined(&server, "b", "cause")[1].ends_with("a schema has at most 1000 columns"));
    server.send("DELETE", &format!("/api/v2/buckets/{}", crate::engine::bucket_id("b")), "").expect(204);
    assert_eq!(send(&server, "b", r#"{"k0": "x", "new": 1}"#), (1, 0));
}

#[test]
fn a_tag_that_is_new_in_nearly_every_row_is_reported() {
    let server = start();
    let warnings = |ids: std::ops::Range<usize>| {
        let rows: String = ids.map(|id| format!("{{\"event id\": \"e{id}\", \"car\": \"c{}\"}}\n", id % 100)).collect();
        server.post("/v0/events?name=b", rows).expect(202).json()["warnings"].clone()
    };
    assert!((0..9).all(|request| warnings(50 * request..50 * request + 50).is_null()));
    let reported = warnings(450..500);
    assert_eq!(reported.as_array().unwrap().len(), 1);
    assert!(reported[0].as_str().unwrap().contains("`millrace bucket update b --field 'event id'`"), "{reported}");
    assert!(warnings(0..500).is_null());
}

#[test]
fn unknown_parameters_are_refused() {
    let server = start();
    let refusal = |query: &str| {
        server.post(&format!("/v0/events?name=b&{query}"), "{}").expect(400).json()["message"].to_string()
    };
    assert_snapshot!(["timecolumn=t", "tag=", "wait=yes", "format=csv"].map(refusal).join("\n"));
    server.flux(r#"from(bucket: "b") |> range(start: 0)"#).expect(404);
    server.post("/v0/events?name=b&wait=True&format=ndjson", "").expect(200);
}
