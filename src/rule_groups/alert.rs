//! One alert, from the first evaluation that finds its series until an Alertmanager has heard of its end.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::template::exponential;
use super::{Labels, Rule};
use crate::time;

/// What an alerting rule knows of one set of labels. Times are those of evaluations.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Alert {
    pub labels: Labels,
    pub annotations: Labels,
    /// The bits of its series' last value, since JSON has no NaN.
    value_bits: u64,
    pub active_at: i64,
    fired_at: Option<i64>,
    /// Since when it has been firing without a series.
    pub keep_firing_since: Option<i64>,
    resolved_at: Option<i64>,
}

/// How far an alert has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AlertPhase {
    Inactive,
    Pending,
    Firing,
}

impl AlertPhase {
    /// Prometheus's word for it.
    pub(crate) fn name(self) -> &'static str {
        ["inactive", "pending", "firing"][self as usize]
    }
}

impl Alert {
    /// The alert for a series that the rule finds at `now`. `before` is the one that had its labels until then.
    pub(super) fn found(labels: Labels, annotations: Labels, value: f64, before: Option<&Alert>, now: i64) -> Alert {
        let before = before.filter(|alert| alert.resolved_at.is_none());
        Alert {
            labels,
            annotations,
            value_bits: value.to_bits(),
            active_at: before.map_or(now, |alert| alert.active_at),
            fired_at: before.and_then(|alert| alert.fired_at),
            keep_firing_since: None,
            resolved_at: None,
        }
    }

    /// Fires once it has been active for as long as the rule asks.
    pub(super) fn advance(&mut self, rule: &Rule, now: i64) {
        let has_waited = now - self.active_at >= rule.hold;
        self.fired_at = has_waited.then(|| self.fired_at.unwrap_or(now));
    }

    /// What is left of it at an evaluation that does not find its series.
    pub(super) fn without_series(mut self, keep_firing: i64, now: i64) -> Option<Alert> {
        match self.phase() {
            AlertPhase::Pending => return None,
            AlertPhase::Firing if now - *self.keep_firing_since.get_or_insert(now) >= keep_firing => {
                self.resolved_at = Some(now);
            }
            AlertPhase::Firing | AlertPhase::Inactive => {}
        }
        Some(self)
    }

    /// Whether it ended before `time`.
    pub(super) fn is_resolved_before(&self, time: i64) -> bool {
        self.resolved_at.is_some_and(|resolved| resolved < time)
    }

    pub(crate) fn phase(&self) -> AlertPhase {
        match (self.fired_at, self.resolved_at) {
            (_, Some(_)) => AlertPhase::Inactive,
            (Some(_), None) => AlertPhase::Firing,
            (None, None) => AlertPhase::Pending,
        }
    }

    /// Its series' last value, as Prometheus reports it.
    pub(crate) fn value_text(&self) -> String {
        exponential(f64::from_bits(self.value_bits), None)
    }

    /// What an Alertmanager is told, unless it is pending. One that fires ends by itself at `expiry`.
    pub(super) fn notification(&self, expiry: i64) -> Option<Value> {
        Some(json!({
            "labels": self.labels,
            "annotations": self.annotations,
            "startsAt": time::format(self.fired_at?),
            "endsAt": time::format(self.resolved_at.unwrap_or(expiry)),
        }))
    }
}
