//! What a group remembers, and what each evaluation makes of that. The store keeps it as JSON, to which later versions
//! may only add fields.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::Template;
use super::{Alert, AlertPhase, Labels, Rule, RuleGroup, RuleKind};
use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::promql::METRIC_NAME;
use crate::time::{HOUR, MINUTE, SECOND};

/// After a longer gap than this between evaluations, nothing is known of the time between, so pending alerts start again.
const OUTAGE_TOLERANCE: i64 = HOUR;
/// For how long an Alertmanager that cannot be reached is still owed the end of an alert.
const RESOLVED_RETENTION: i64 = 15 * MINUTE;

/// A series and its value at the time of an evaluation. Without a value it is a staleness marker.
pub(crate) type Sample = (Labels, Option<f64>);

/// A group as one evaluation left it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GroupState {
    pub time: i64,
    /// By [key](RuleGroup::rule_keys).
    pub rules: BTreeMap<String, RuleState>,
}

/// A rule as its last evaluation left it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RuleState {
    /// The series that it wrote, each of which is marked as stale when it no longer does.
    series: BTreeSet<Labels>,
    pub alerts: Vec<Alert>,
    /// Why it failed.
    pub error: Option<String>,
    /// How long it took.
    pub seconds: f64,
}

/// The states of one group. A backfill has its own, so that it leaves the alerts of the present alone.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredStates {
    pub latest: Option<GroupState>,
    backfill: Option<GroupState>,
}

impl StoredStates {
    /// Reads what [`StoredStates::encode`] gave. A group that was never evaluated has nothing.
    pub(crate) fn decode(bytes: Option<Vec<u8>>) -> Result<StoredStates> {
        let damaged = |error| Error::new(ErrorKind::Io, format!("the state of a rule group is damaged: {error}"));
        bytes.map_or(Ok(StoredStates::default()), |bytes| serde_json::from_slice(&bytes).map_err(damaged))
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::internal)
    }

    /// The state that an evaluation at `now` goes on from.
    pub(crate) fn before(&self, now: i64, interval: i64) -> GroupState {
        let earlier = [&self.latest, &self.backfill].into_iter().flatten().find(|state| state.time <= now);
        let mut state = earlier.cloned().unwrap_or_default();
        if now - state.time > interval.saturating_add(OUTAGE_TOLERANCE) {
            state.rules.values_mut().for_each(|rule| rule.alerts.retain(|alert| alert.phase() != AlertPhase::Pending));
        }
        GroupState { time: now, ..state }
    }

    pub(crate) fn keep(&mut self, state: GroupState) {
        let is_past = self.latest.as_ref().is_some_and(|latest| latest.time > state.time);
        *if is_past { &mut self.backfill } else { &mut self.latest } = Some(state);
    }
}

impl GroupState {
    /// Ends the series and alerts of the rules that `group` no longer has, and gives the markers to write.
    pub(crate) fn retire_all_but(&mut self, group: &RuleGroup) -> Vec<Sample> {
        let (keys, now, mut markers) = (BTreeSet::from_iter(group.rule_keys()), self.time, Vec::new());
        for (_, rule) in self.rules.iter_mut().filter(|(key, _)| !keys.contains(*key)) {
            rule.alerts = rule.alerts.drain(..).filter_map(|alert| alert.without_series(0, now)).collect();
            markers.extend(rule.write(BTreeMap::new()));
        }
        self.rules.retain(|key, rule| keys.contains(key) || !rule.alerts.is_empty());
        markers
    }

    /// What to tell an Alertmanager: all alerts that fire, and those whose end it has not heard of.
    pub(crate) fn notifications(&self, interval: i64, wall_clock: i64) -> Vec<Value> {
        // Three posts in a row may fail before it takes a firing alert to have ended.
        let expiry = self.time.max(wall_clock).saturating_add(interval.max(MINUTE).saturating_mul(4));
        self.rules.values().flat_map(|rule| &rule.alerts).filter_map(|alert| alert.notification(expiry)).collect()
    }

    /// Forgets the alerts that have ended: all of them if that was `delivered`, and else the old ones.
    pub(crate) fn forget_resolved(&mut self, delivered: bool) {
        let limit = if delivered { i64::MAX } else { self.time - RESOLVED_RETENTION };
        self.rules.values_mut().for_each(|rule| rule.alerts.retain(|alert| !alert.is_resolved_before(limit)));
    }
}

impl RuleState {
    /// Takes in what the rule's query gives at `now`, and gives the samples to write. After an error it is unchanged.
    pub(crate) fn evaluate(
        &mut self,
        rule: &Rule,
        result: Vec<(Labels, f64)>,
        limit: usize,
        now: i64,
    ) -> Result<Vec<Sample>> {
        if limit > 0 && result.len() > limit {
            let what = if rule.kind == RuleKind::Alerting { "alerts" } else { "series" };
            bail!("exceeded limit of {limit} with {} {what}", result.len());
        }
        let samples = match rule.kind {
            RuleKind::Recording => recorded(rule, result)?,
            RuleKind::Alerting => {
                self.alerts = self.alerts_after(rule, result, now)?;
                self.alerts.iter().flat_map(alert_series).collect()
            }
        };
        self.error = None;
        Ok(self.write(samples))
    }

    /// `samples`, and a marker for each series that was among the last ones and is not among these.
    fn write(&mut self, samples: BTreeMap<Labels, f64>) -> Vec<Sample> {
        let before = std::mem::replace(&mut self.series, samples.keys().cloned().collect());
        let ended = before.into_iter().filter(|labels| !self.series.contains(labels)).map(|labels| (labels, None));
        ended.chain(samples.into_iter().map(|(labels, value)| (labels, Some(value)))).collect()
    }

    fn alerts_after(&self, rule: &Rule, result: Vec<(Labels, f64)>, now: i64) -> Result<Vec<Alert>> {
        let mut before: BTreeMap<&Labels, &Alert> = self.alerts.iter().map(|alert| (&alert.labels, alert)).collect();
        let [label_templates, annotation_templates] = [&rule.labels, &rule.annotations]
            .map(|texts| texts.iter().map(|(name, text)| (name, Template::parse(text))).collect::<Vec<_>>());
        let mut alerts = BTreeMap::new();
        for (series, value) in result {
            let expanded = |templates: &[(&String, Template)]| -> Labels {
                templates.iter().map(|(name, template)| (name.to_string(), template.expand(&series, value))).collect()
            };
            let mut labels = relabelled(series.clone(), &expanded(&label_templates));
            labels.remove(METRIC_NAME);
            labels.insert("alertname".into(), rule.name.clone());
            let earlier = before.remove(&labels);
            let mut alert = Alert::found(labels.clone(), expanded(&annotation_templates), value, earlier, now);
            alert.advance(rule, now);
            if alerts.insert(labels, alert).is_some() {
                bail!("vector contains metrics with the same labelset after applying alert labels");
            }
        }
        let ended = before.into_values().filter_map(|alert| alert.clone().without_series(rule.keep_firing, now));
        Ok(alerts.into_values().chain(ended).collect())
    }
}

/// `labels` with the values of `changes`, in which an empty one removes its label.
fn relabelled(mut labels: Labels, changes: &Labels) -> Labels {
    labels.extend(changes.clone());
    labels.retain(|_, value| !value.is_empty());
    labels
}

fn recorded(rule: &Rule, result: Vec<(Labels, f64)>) -> Result<BTreeMap<Labels, f64>> {
    let mut samples = BTreeMap::new();
    for (labels, value) in result {
        let mut labels = relabelled(labels, &rule.labels);
        labels.insert(METRIC_NAME.into(), rule.name.clone());
        if samples.insert(labels, value).is_some() {
            bail!("vector contains metrics with the same labelset after applying rule labels");
        }
    }
    Ok(samples)
}

/// The samples of `ALERTS` and `ALERTS_FOR_STATE` for an alert that is pending or firing.
fn alert_series(alert: &Alert) -> Vec<(Labels, f64)> {
    let named = |more: &[(&str, &str)]| {
        relabelled(alert.labels.clone(), &more.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    };
    match alert.phase() {
        AlertPhase::Inactive => Vec::new(),
        phase => vec![
            (named(&[(METRIC_NAME, "ALERTS"), ("alertstate", phase.name())]), 1.0),
            (named(&[(METRIC_NAME, "ALERTS_FOR_STATE")]), alert.active_at.div_euclid(SECOND) as f64),
        ],
    }
}
