//! The routes that report the rules which tasks evaluate, and their alerts.

use axum::response::Response;
use serde_json::{Value, json};

use super::series::send;
use super::{Inquiry, success};
use crate::engine::Session;
use crate::rule_groups::{Alert, AlertPhase, GroupState, Rule, RuleGroup, RuleKind, RuleState};
use crate::server::failure::Outcome;
use crate::server::reply::Reply;
use crate::tasks;
use crate::time::{self, SECOND};

/// How Prometheus writes the time of an evaluation that has not happened.
const NEVER: &str = "0001-01-01T00:00:00Z";

pub(super) async fn rules(inquiry: Inquiry) -> Response {
    let work = |inquiry: &Inquiry, _: &mut Session, reply: &mut Reply| {
        let mut groups = Vec::new();
        for (group, state) in tasks::rule_groups(&inquiry.engine, &inquiry.target.bucket)? {
            if is_wanted(inquiry, "rule_group[]", &group.name) && is_wanted(inquiry, "file[]", &group.file) {
                groups.extend(describe_group(inquiry, &group, state.as_ref())?);
            }
        }
        send(&success(json!({"groups": groups})), reply)
    };
    inquiry.answer(work).await
}

pub(super) async fn alerts(inquiry: Inquiry) -> Response {
    let work = |inquiry: &Inquiry, _: &mut Session, reply: &mut Reply| {
        let groups = tasks::rule_groups(&inquiry.engine, &inquiry.target.bucket)?;
        let rules = groups.iter().filter_map(|(_, state)| state.as_ref()).flat_map(|state| state.rules.values());
        send(&success(json!({"alerts": rules.flat_map(active_alerts).map(describe_alert).collect::<Value>()})), reply)
    };
    inquiry.answer(work).await
}

/// Whether the parameter `filter` is left out, or has `value` among its values.
fn is_wanted(inquiry: &Inquiry, filter: &str, value: &str) -> bool {
    let wanted: Vec<&str> = inquiry.parameters.all(filter).collect();
    wanted.is_empty() || wanted.contains(&value)
}

/// Nothing, if the request's filters leave it no rule.
fn describe_group(inquiry: &Inquiry, group: &RuleGroup, state: Option<&GroupState>) -> Outcome<Option<Value>> {
    let kinds = [("alert", RuleKind::Alerting), ("record", RuleKind::Recording)];
    let kind_named = |text: &str| kinds.into_iter().find(|(name, _)| text.eq_ignore_ascii_case(name));
    let kind = inquiry.parameters.read("type", "`alert` or `record`", kind_named)?;
    let with_alerts = inquiry.parameters.get("exclude_alerts") != Some("true");
    let mut rules = Vec::new();
    for (rule, key) in group.rules.iter().zip(group.rule_keys()) {
        if kind.is_none_or(|(_, kind)| kind == rule.kind) && is_wanted(inquiry, "rule_name[]", &rule.name) {
            let last = state.and_then(|state| Some((state.time, state.rules.get(&key)?)));
            rules.push(describe_rule(rule, last, with_alerts));
        }
    }
    let described = json!({
        "name": group.name,
        "file": group.file,
        "rules": rules,
        "interval": group.interval / SECOND,
        "limit": group.limit,
        "evaluationTime": state.map_or(0.0, |state| state.rules.values().map(|rule| rule.seconds).sum()),
        "lastEvaluation": state.map_or(NEVER.into(), |state| time::format(state.time)),
    });
    Ok((!rules.is_empty()).then_some(described))
}

/// `last` is the time of its last evaluation, and the state that this left.
fn describe_rule(rule: &Rule, last: Option<(i64, &RuleState)>, with_alerts: bool) -> Value {
    let state = last.map(|(_, state)| state);
    let mut described = json!({
        "type": if rule.kind == RuleKind::Alerting { "alerting" } else { "recording" },
        "name": rule.name,
        "query": rule.expr,
        "labels": rule.labels,
        "health": state.map_or("unknown", |state| if state.error.is_some() { "err" } else { "ok" }),
        "evaluationTime": state.map_or(0.0, |state| state.seconds),
        "lastEvaluation": last.map_or(NEVER.into(), |(time, _)| time::format(time)),
    });
    if let Some(error) = state.and_then(|state| state.error.as_deref()) {
        described["lastError"] = error.into();
    }
    if rule.kind == RuleKind::Alerting {
        let alerts = || state.into_iter().flat_map(active_alerts);
        described["state"] = alerts().map(Alert::phase).max().unwrap_or(AlertPhase::Inactive).name().into();
        described["duration"] = seconds(rule.hold);
        described["keepFiringFor"] = seconds(rule.keep_firing);
        described["annotations"] = json!(rule.annotations);
        described["alerts"] = alerts().filter(|_| with_alerts).map(describe_alert).collect();
    }
    described
}

fn seconds(nanos: i64) -> Value {
    if nanos % SECOND == 0 { (nanos / SECOND).into() } else { (nanos as f64 / SECOND as f64).into() }
}

fn active_alerts(rule: &RuleState) -> impl Iterator<Item = &Alert> {
    rule.alerts.iter().filter(|alert| alert.phase() != AlertPhase::Inactive)
}

fn describe_alert(alert: &Alert) -> Value {
    let mut described = json!({
        "labels": alert.labels,
        "annotations": alert.annotations,
        "state": alert.phase().name(),
        "activeAt": time::format(alert.active_at),
        "value": alert.value_text(),
    });
    if let Some(since) = alert.keep_firing_since {
        described["keepFiringSince"] = time::format(since).into();
    }
    described
}
