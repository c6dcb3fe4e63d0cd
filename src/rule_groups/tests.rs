//! Files of rules in, and out their scripts, the series and alerts that those give, and expanded templates.

use insta::assert_snapshot;
use serde_json::Value;

use super::template::Template;
use super::{GroupScript, Labels, RuleTarget, groups_in, translate_file};
use crate::Engine;
use crate::diagnostic::Sources;
use crate::eval::Permissions;
use crate::promql::{Findings, Query, Timing};
use crate::store::Store;
use crate::testing::webhook::Webhook;
use crate::testing::{METRICS, run_on};
use crate::time::{self, MINUTE};

/// The scripts, and what was reported.
fn translated(yaml: &str, alertmanagers: &[&str]) -> (Vec<GroupScript>, String) {
    let alertmanagers = alertmanagers.iter().map(|url| url.to_string()).collect();
    let target = RuleTarget { query: Query::new("", METRICS, Timing::Now), interval: MINUTE, alertmanagers };
    let mut findings = Findings::default();
    let scripts = translate_file("file", yaml, &target, &Sources::default(), &mut findings);
    let scripts = scripts.map_err(|error| findings.failures.push(error)).unwrap_or_default();
    let warnings = findings.warnings.iter().map(|warning| format!("warning: {warning}\n"));
    (scripts, warnings.chain(findings.failures.iter().map(|failure| format!("error: {failure}\n"))).collect())
}

/// A store with the metric `load`, which has one value a minute for each host, and the script of one group.
struct Trial {
    engine: Engine,
    script: String,
}

impl Trial {
    fn new(loads: &[(&str, &[f64])], rules: &str, alertmanagers: &[&str]) -> Trial {
        let mut engine = Engine::new().unwrap();
        engine.set_store(Store::temporary().unwrap());
        let row = |host: &str, (minute, value): (usize, &f64)| {
            let time = time::format(minute as i64 * MINUTE);
            format!(
                r#"{{_time: {time}, _measurement: "prometheus", _field: "load", host: "{host}", _value: {value:?}}}"#
            )
        };
        let rows = loads.iter().flat_map(|(host, values)| values.iter().enumerate().map(|point| row(host, point)));
        let rows = rows.collect::<Vec<_>>().join(", ");
        engine.query(&format!("import \"array\" array.from(rows: [{rows}]) |> to(bucket: \"{METRICS}\")")).unwrap();
        let mut trial = Trial { engine, script: String::new() };
        trial.set_rules(rules, alertmanagers);
        trial
    }

    fn set_rules(&mut self, rules: &str, alertmanagers: &[&str]) {
        let (mut scripts, report) = translated(&format!("groups: [{{name: g, rules: [{rules}]}}]"), alertmanagers);
        assert_eq!(report, "");
        self.script = scripts.remove(0).flux;
    }

    /// Evaluates the group, and gives its warnings.
    fn at(&self, minute: i64) -> String {
        let mut session = self.engine.session();
        (session.now, session.permissions) = (Some(minute * MINUTE), Permissions::ALL);
        session.compile("rules.flux", &self.script).unwrap().collect().unwrap();
        session.take_warnings().iter().map(|warning| format!("{warning}\n")).collect()
    }

    /// Each series of a query, with its value or `-` at each of the first minutes.
    fn timeline(&self, query: &str, minutes: i64) -> String {
        let timing = Timing::Range { start: 0, end: (minutes - 1) * MINUTE, step: MINUTE };
        let (program, _) = self.engine.session().compile_promql("query", &Query::new(query, METRICS, timing)).unwrap();
        let mut lines = Vec::new();
        for frame in program.collect().unwrap().iter().flat_map(|result| &result.frames) {
            for (table, rows) in frame.ranges().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                let labels = crate::codec::prometheus::labels_of(frame, table, rows.start);
                let mut values = vec!["-".to_string(); minutes as usize];
                for row in rows {
                    let cell = |name| frame.require(name).unwrap().cell(table, row);
                    values[(cell("_time").as_time().unwrap() / MINUTE) as usize] =
                        cell("_value").as_float().unwrap().to_string();
                }
                let labels: Vec<&str> = labels.iter().map(|(_, value)| *value).collect();
                lines.push(format!("{}: {}\n", labels.join(" "), values.join(" ")));
            }
        }
        lines.sort();
        lines.concat()
    }
}

#[test]
fn a_group_becomes_a_task_that_shows_its_rules_again() {
    let yaml = r#"
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: web}
spec:
  groups:
  - name: errors
    interval: 30s
    query_offset: 1m
    limit: 10
    labels: {team: web}
    rules:
    - record: job:errors:ratio
      expr: sum by (job) (rate(errors[5m])) / sum by (job) (rate(requests[5m]))
    - alert: ManyErrors
      expr: |
        job:errors:ratio > 0.1
      for: 10m
      keep_firing_for: 1h30m
      labels: {severity: page, level: 1, urgent: yes}
      annotations: {summary: '{{ $labels.job }} fails "${often}"'}
"#;
    let (scripts, report) = translated(yaml, &["http://127.0.0.1:9093"]);
    assert_snapshot!(report + &scripts[0].flux);
    let found = super::RuleGroup { interval: scripts[0].group.interval, ..groups_in(&scripts[0].flux).remove(0) };
    assert_eq!(format!("{found:?}"), format!("{:?}", scripts[0].group));
}

#[test]
fn what_cannot_be_translated_is_listed_and_the_rest_is_kept() {
    let files = [
        "groups:
- name: a
  partial_response_strategy: warn
  rules:
  - {record: good, expr: 1}
  - {record: native, expr: histogram_count(x)}
  - {record: ranged, expr: 'x[5m]'}
  - {record: both, alert: Both, expr: x}
  - {alert: Typo, expr: x, anotations: {}}
  - {alert: Slow, expr: x, for: soon}
  - {alert: Asks, expr: x, annotations: {text: '{{ query \"up\" | first }} and {{ $value }}'}}
- {name: a, rules: [{record: again, expr: x}]}
- {name: empty}
- {name: quick, interval: 500ms, rules: [{record: x, expr: y}]}",
        "kind: List\nitems: [{kind: PrometheusRule, spec: {groups: [{name: a, rules: [{record: x, expr: y}]}]}}]\n---\nkind: Service",
        "groups: {name: a}",
        "groups:\n\t- name: a",
        "",
    ];
    let outcome = |yaml: &str| {
        let (scripts, report) = translated(yaml, &[]);
        let rules = scripts.iter().flat_map(|script| &script.group.rules);
        format!("kept {:?}\n{report}", rules.map(|rule| &rule.name).collect::<Vec<_>>())
    };
    assert_snapshot!(files.map(outcome).join("\n"));
}

#[test]
fn many_rules_may_share_an_anchor_and_objects_a_name() {
    let aliases = "  - {record: b, expr: x, labels: *l}\n".repeat(150);
    let yaml =
        format!("grops: []\ngroups:\n- name: g\n  rules:\n  - {{record: a, expr: x, labels: &l {{s: c}}}}\n{aliases}");
    let (scripts, report) = translated(&yaml, &[]);
    assert_eq!((scripts[0].group.rules.len(), &*report), (151, "warning: `grops` is left out\n"));

    let spec = "spec: {groups: [{name: g, rules: [{record: x, expr: y}]}]}";
    let objects =
        ["a", "b"].map(|it| format!("kind: PrometheusRule\nmetadata: {{name: web, namespace: {it}}}\n{spec}"));
    let (scripts, _) = translated(&objects.join("\n---\n"), &[]);
    assert_eq!(Vec::from_iter(scripts.iter().map(|script| script.group.id())), ["web/g", "b.web/g"]);
}

#[test]
fn a_rule_reads_what_the_one_before_has_just_recorded_and_its_series_end_at_once() {
    let rules = "{record: high, expr: load > 1, labels: {zone: z}}, {record: total, expr: sum(high) * 10}";
    let trial = Trial::new(&[("a", &[2.0, 3.0, 0.0, 4.0]), ("b", &[5.0, 0.0, 0.0, 0.0])], rules, &[]);
    assert_eq!((0..4).map(|minute| trial.at(minute)).collect::<String>(), "");
    assert_eq!(
        trial.timeline("{__name__=~'high|total'}", 4),
        "high a z: 2 3 - 4\nhigh b z: 5 - - -\ntotal: 70 30 - 40\n"
    );
}

#[test]
fn alerts_wait_fire_and_keep_firing() {
    let rules = "{alert: High, expr: load > 0, for: 2m, keep_firing_for: 2m}";
    let loads: [(&str, &[f64]); 2] =
        [("a", &[1.0, 1.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]), ("b", &[1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0])];
    let trial = Trial::new(&loads, rules, &[]);
    // A slot that is run again changes nothing.
    assert_eq!((0..18).map(|turn| trial.at(turn / 2)).collect::<String>(), "");
    assert_eq!(
        trial.timeline("ALERTS", 9),
        "ALERTS High firing a: - - 1 1 1 1 1 - -\nALERTS High firing b: - - - - - 1 1 1 1\n\
         ALERTS High pending a: 1 1 - - - - - - 1\nALERTS High pending b: 1 1 - 1 1 - - - -\n"
    );
}

#[test]
fn an_alertmanager_hears_of_firing_and_resolved_alerts() {
    let alertmanager = Webhook::start();
    let rules = "{alert: High, expr: load > 1, for: 1m, labels: {who: '{{ $labels.host }}'}, annotations: {at: '{{ $value }}'}}";
    let mut trial = Trial::new(&[("a", &[2.0, 3.0, 0.0, 0.0, 2.0, 2.5, 2.0])], rules, &[&alertmanager.url]);
    let posted = |trial: &Trial, minute| {
        assert_eq!(trial.at(minute), "");
        let alerts =
            alertmanager.take_bodies().into_iter().flat_map(|body| serde_json::from_str::<Vec<Value>>(&body).unwrap());
        let described = alerts.map(|alert| {
            let [start, end] = ["startsAt", "endsAt"].map(|key| time::parse(alert[key].as_str().unwrap()).unwrap());
            let end = if end > time::wall_clock() { "later".into() } else { (end / MINUTE).to_string() };
            format!("{} {} from {} to {end}", alert["labels"], alert["annotations"], start / MINUTE)
        });
        format!("{minute}: {}\n", described.collect::<String>())
    };
    let mut posts: String = (0..6).map(|minute| posted(&trial, minute)).collect();
    trial.set_rules("{alert: Other, expr: load > 9}", &[&alertmanager.url]);
    posts += &posted(&trial, 6);
    assert_snapshot!(posts + &trial.timeline("ALERTS", 7));
}

#[test]
fn a_rule_that_fails_holds_up_no_other() {
    let rules = "{record: same, expr: load, labels: {host: all}}, {record: fine, expr: count(load)}";
    let trial = Trial::new(&[("a", &[1.0]), ("b", &[1.0])], rules, &[]);
    let warning =
        "the rule \"same\" failed: vector contains metrics with the same labelset after applying rule labels\n";
    assert_eq!((&*trial.at(0), &*trial.timeline("{__name__=~'same|fine'}", 1)), (warning, "fine: 2\n"));
}

#[test]
fn a_run_in_the_past_leaves_the_alerts_of_the_present_alone() {
    let trial = Trial::new(&[("a", &[1.0; 12])], "{alert: High, expr: load > 0, for: 2m}", &[]);
    assert_eq!([8, 9, 0, 1, 2, 10, 11].map(|minute| trial.at(minute)).concat(), "");
    assert!(trial.timeline("ALERTS{alertstate='firing'}", 12).ends_with("- - 1 1\n"));
}

#[test]
fn the_state_of_a_group_does_not_grow_with_the_series_that_it_has_seen() {
    let rules = r#"{alert: New, expr: 'count_values("minute", vector(time()))'}"#;
    let trial = Trial::new(&[("a", &[1.0])], rules, &[]);
    let size_after = |minutes: std::ops::Range<i64>| {
        assert_eq!(minutes.map(|minute| trial.at(minute)).collect::<String>(), "");
        trial.engine.own_catalog().rule_state(&groups_in(&trial.script)[0]).unwrap().unwrap().len()
    };
    let (early, late) = (size_after(0..20), size_after(20..120));
    assert!(late < early + 50, "{early} bytes became {late}");
}

#[test]
fn rules_need_the_right_to_write() {
    let trial = Trial::new(&[("a", &[1.0])], "{record: x, expr: load}", &[]);
    let mut session = trial.engine.session();
    (session.now, session.permissions) =
        (Some(0), Permissions { files: false, network: false, secrets: false, writes: false, dry_run: false });
    assert!(session.compile("rules.flux", &trial.script).is_err());
    assert_eq!(trial.timeline("x", 1), "");
    assert_eq!(run_on(&trial.engine, &trial.script), "_result []\n  rule:string, error:string\n  x, \n");
}

#[test]
fn templates_expand_as_in_go() {
    let labels = Labels::from([("instance".into(), "db.example.org:9100".into()), ("job".into(), "{{ x }}".into())]);
    for (template, value, expected) in [
        ("{{ $labels.job }}|{{ .Labels.missing }}|{{ index $labels \"job\" }}", 0.0, "{{ x }}||{{ x }}"),
        ("{{ $value }} {{ .Value }}", 0.25, "0.25 0.25"),
        ("{{ $value }}", 1_234_567.0, "1.234567e+06"),
        ("{{ $value }}", 0.000_012, "1.2e-05"),
        ("{{ printf \"%.2f%% %5.1f|%-4s|%03d\" $value 2.0 \"a\" 7 }}", 99.999, "100.00%   2.0|a   |007"),
        ("{{ $value | printf \"%.4g\" }}", 123_456.0, "1.235e+05"),
        ("{{ printf \"%.0f\" $value }}", f64::INFINITY, "+Inf"),
        ("{{ humanize $value }} {{ humanize1024 $value }}", 1_048_576.0, "1.049M 1Mi"),
        ("{{ humanize $value }} {{ humanizePercentage $value }}", 0.012_345_6, "12.35m 1.235%"),
        ("{{ humanizeDuration $value }}; {{ \"43200\" | humanizeDuration }}", 90_061.0, "1d 1h 1m 1s; 12h 0m 0s"),
        ("{{ humanizeDuration $value }}", 0.25, "250ms"),
        ("{{ humanizeTimestamp $value }}", 1_435_065_584.128, "2015-06-23 13:19:44.128 +0000 UTC"),
        ("a {{- with $labels.instance }} on {{ . | stripPort }}{{ end -}} .", 0.0, "a on db.example.org."),
        ("{{ if gt $value 1.0 }}many{{ else if eq $value 1.0 }}one{{ else }}none{{ end }}", 1.0, "one"),
        ("{{ range $name, $text := $labels }}{{ $name }};{{ end }}", 0.0, "instance;job;"),
        ("{{ $host := reReplaceAll \"[.].*\" \"\" $labels.instance }}{{ toUpper $host }}{{/* note */}}", 0.0, "DB"),
        ("{{ query \"up\" }} is {{ $value }}", 1.0, "{{ query \"up\" }} is 1"),
        ("{{ if $value }}open", 1.0, "{{ if $value }}open"),
    ] {
        assert_eq!(Template::parse(template).expand(&labels, value), expected);
    }
}

#[test]
fn any_text_is_a_template_and_what_is_left_of_it_is_reported() {
    let pieces = [
        "{{",
        "}}",
        "{{ end }}",
        "{{ else }}",
        "{{ if 1 }}",
        "-",
        " ",
        "(",
        ")",
        "|",
        "$value",
        "printf",
        "\"%é\"",
        ":=",
    ];
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..9)).map(|_| random.choice(pieces).unwrap()).collect();
        let template = Template::parse(&text);
        let is_left = template.expand(&Labels::new(), 1.0).contains("{{");
        assert!(!is_left || !template.problems.is_empty() || text.contains("printf"), "{text}");
    }
}
