//! `translate` for dashboards and rule files, and rules as tasks.

use super::pipe::session;
use crate::folder::folder;

const RULES: &str = "groups:
- name: loads
  rules:
  - {record: 'load:doubled', expr: load * 2}
  - {record: native, expr: histogram_count(waits)}
- name: ../alerts
  interval: 2m
  rules:
  - {alert: High, expr: 'load:doubled > 1', annotations: {text: '{{ query \"up\" }}'}}
";

#[test]
fn a_dashboard_is_written_even_if_a_query_fails() {
    let board = br#"{"panels": [{"id": 7, "title": "Waits", "targets": [{"refId": "A", "expr": "rat(x[5m])"}]}]}"#;
    let folder = folder(&[("board.json", board), ("other.json", b"[]")]);
    let steps = [
        ("translate board.json --bucket metrics", ""),
        ("translate other.json --bucket metrics", ""),
        ("translate missing.json --bucket metrics", ""),
        ("translate a+on(x)b --bucket metrics --short", ""),
        ("translate rate(a{job=~\"$job\"}[$__rate_interval]) --bucket metrics --short --dashboard", ""),
        ("translate rate(a[$__rate_interval]) --bucket metrics", ""),
    ];
    insta::assert_snapshot!(session(folder.path(), &steps));
}

#[test]
fn rules_become_files_or_tasks() {
    let folder = folder(&[("rules.yml", RULES.as_bytes())]);
    let steps = [
        ("write --bucket metrics -", "prometheus load=1 60000000000"),
        ("translate rules.yml --bucket metrics", ""),
        ("translate rules.yml --bucket metrics -o tasks --alertmanager http://127.0.0.1:9093", ""),
        ("task create rules.yml --bucket metrics", ""),
        ("task create rules.yml --bucket metrics", ""),
        ("task create rules.yml --bucket other --replace", ""),
        ("task backfill rules/loads --start 1970-01-01T00:00:00Z --end 1970-01-01T00:02:00Z", ""),
        ("task backfill rules/../alerts --start 1970-01-01T00:00:00Z --end 1970-01-01T00:02:00Z", ""),
        ("promql {__name__=~'ALERTS|load.+'} --bucket metrics --time 1970-01-01T00:02:00Z --format json", ""),
    ];
    insta::assert_snapshot!(session(folder.path(), &steps));
    assert_eq!(folder.path().join("tasks").read_dir().unwrap().count(), 2);
}
