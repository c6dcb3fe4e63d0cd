//! What becomes of a batch that has one odd line.

use super::fixture::start;

#[test]
fn lines_that_influxdb_keeps_are_stored() {
    let server = start();
    let odd_lines: [&[u8]; 5] = [
        b"n s=\"caf\xe9\" 2",
        br#"n s="{"a":1}" 2"#,
        b"n,t=a\\\nb v=2 2",
        b"n,_start=a v=2 2",
        b"# CONTEXT-DATABASE:a\nn v=2 2\n# CONTEXT-DATABASE:b",
    ];
    for (number, odd) in odd_lines.into_iter().enumerate() {
        for (route, bucket) in [("/api/v2/write?bucket", format!("two{number}")), ("/write?db", format!("one{number}"))]
        {
            server
                .post(&format!("{route}={bucket}&precision=s"), [b"m v=1 1\n", odd, b"\no v=3 3"].concat())
                .expect(204);
            assert_eq!(server.points(&bucket).split(' ').count(), 3, "{bucket}");
        }
    }
    assert!(server.points("two0").contains("2=café"));
    server.write("tags", b"m,t=\xe8 v=1 1\nm,t=\xe9 v=2 1").expect(204);
    assert_eq!(server.points("tags"), "1=1 1=2");
}

#[test]
fn a_dropped_line_is_reported_and_leaves_no_trace() {
    let server = start();
    let long = format!("m v=\"{}\" 2", "a".repeat((1 << 20) + 1));
    let reply = server.write("b", format!("{long}\nm v=1 1\nm v=3 3")).expect(422);
    assert!(reply.text.contains("partial write") && reply.text.contains("dropped=1"), "{reply}");
    let reply = server.write("b", format!("{long}\nm w=\"text\",x= 4\nm w=5 5")).expect(400);
    assert!(reply.text.contains("line 2, column 14") && reply.text.contains("dropped=2"), "{reply}");
    assert_eq!(server.points("b"), "1=1 3=3 5=5");
    assert!(!server.write("never", "<html>").expect(400).text.contains("partial write"));
    server.flux(r#"from(bucket: "never") |> range(start: 0)"#).expect(404);
}

#[test]
fn a_string_that_is_not_closed_costs_only_its_line() {
    let server = start();
    for (bucket, later) in [("a", " indented"), ("b", ",comma"), ("c", "plain")] {
        let reply = server.write(bucket, format!("m p=\"C:\\\" 1\nm v=1 2\nm v=2 3\nm p=\"{later}\" 4")).expect(400);
        assert!(reply.text.contains("line 1,") && reply.text.contains("dropped=1"), "{reply}");
        let counted = format!(r#"from(bucket: "{bucket}") |> range(start: 0) |> count() |> group() |> sum()"#);
        assert!(server.flux(&counted).expect(200).text.trim_end().ends_with(",3"));
    }
}
