//! The warnings and infos of a query, which speak of PromQL alone.

use insta::assert_snapshot;

use super::BUCKET;
use crate::promql::{Query, Timing};
use crate::testing::engine_with_metrics;
use crate::time::MINUTE;

#[test]
fn a_query_that_finds_nothing_says_why_in_its_own_language() {
    let engine = engine_with_metrics(
        "m,job=a,code=500 errors=1 0\nm,job=a requests=2 0\nm,job=a requests=4 60000000000\n\
         m,job=b other=1 0\nm,job=a,zone=x zoned=1 0\nm,job=b,zone=y zoned=1 0\nm,job=a,zone=y crossed=1 0\nm,job=b,zone=x crossed=1 0",
    );
    let queries = [
        "errors / requests",
        "errors / ignoring (code) requests",
        "requests / on (job) other",
        "errors * on (code) group_left requests",
        "zoned + crossed",
        "errors unless requests",
        "errors > ignoring (code) requests",
        "errors / absent_metric",
        "rate(requests[1m])",
        "sum(increase(requests[30s]))",
        "rate(requests[2m])",
        "max_over_time(requests[30s])",
    ];
    let messages = |text: &str| {
        let mut session = engine.session();
        let (program, _) = session.compile_promql("query", &Query::new(text, BUCKET, Timing::Instant(MINUTE))).unwrap();
        program.collect().unwrap();
        let shown = session.take_warnings().into_iter().map(|warning| session.sources.render_warning(&warning, false));
        format!("# {text}\n{}", shown.collect::<String>())
    };
    assert_snapshot!(queries.map(messages).join("\n"));
}
