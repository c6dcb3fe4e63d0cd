//! The JSON of a reply, and the text exposition.

use insta::assert_snapshot;

use super::BUCKET;
use crate::codec::prometheus::{json_chunks, read_exposition};
use crate::promql::{Query, Timing};
use crate::testing::engine_with_metrics;
use crate::time::MILLISECOND;

#[test]
fn replies_have_the_shape_and_digits_that_prometheus_gives() {
    let engine = engine_with_metrics("m,job=\"x\" a=1.5 0\nm a=2 0");
    let (instant, range) = (
        Timing::Instant(1_020 * MILLISECOND),
        Timing::Range { start: 0, end: 500 * MILLISECOND, step: 500 * MILLISECOND },
    );
    let reply = |(text, timing)| {
        let (program, result) = engine.session().compile_promql("query", &Query::new(text, BUCKET, timing)).unwrap();
        let chunks = json_chunks(result, &program.collect().unwrap()[0].frames, &program.context()).unwrap();
        let body = String::from_utf8(chunks.concat()).unwrap();
        serde_json::from_str::<serde_json::Value>(&body).unwrap();
        format!("{text}\n{body}")
    };
    let instants = ["a", "sort(a)", "a[1m]", "none", "'te\"xt'", "1e21", "1e20", "-1.5e-7", "0.000001", "0/0", "-1/0"]
        .map(|it| (it, instant));
    assert_snapshot!(
        instants.into_iter().chain([("a", range), ("time()", range)]).map(reply).collect::<Vec<_>>().join("\n")
    );
}

fn read(text: &str) -> String {
    let mut lines = Vec::new();
    let outcome = read_exposition(text, &mut |it| {
        lines.push(format!("{} {:?} {} {:?}", it.name, it.labels, it.value, it.time));
        Ok(())
    });
    outcome.map_or_else(|error| error.to_string(), |()| lines.join("\n"))
}

#[test]
fn both_text_formats_are_read() {
    assert_snapshot!(read("\u{feff}# HELP a x\r\na 1\r\n\r\nb { z = \"\\\"\\n\\\\\", y=\"\", x=\"}\", } +Inf 1700000000123\n{\"c.d\",\"e f\"=\"g\"} NaN"), @r#"
    a [] 1 None
    b [("x", "}"), ("z", "\"\n\\")] inf Some(1700000000123000000)
    c.d [("e f", "g")] NaN None
    "#);
    assert_snapshot!(read("a_total 1e3 1700000000.123 # {id=\"7\"} 1 2\na_total 2 1700000001\n# EOF\n"), @r"
    a_total [] 1000 Some(1700000000123000000)
    a_total [] 2 Some(1700000001000000000)
    ");
}

#[test]
fn a_wrong_line_is_named() {
    let texts = ["\na", "a one", "a{b=c} 1", "a{b=\"c} 1", "a{b=\"1\",b=\"2\"} 1", "{} 1", "a 1 2 3", "a 1 1700000000"];
    assert_snapshot!(texts.map(read).join("\n"), @r#"
    line 2: `a` has no value
    line 1: `one` is not a number
    line 1: expected text in double quotes
    line 1: a quote is not closed
    line 1: the label `b` is given twice
    line 1: expected one metric name, as in `name{label="value"} 1`
    line 1: unexpected `3` after the timestamp
    line 1: the timestamp 1700000000 looks like seconds, but Prometheus text has milliseconds
    "#);
}
