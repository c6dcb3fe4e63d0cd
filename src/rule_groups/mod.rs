//! Prometheus's recording and alerting rules: their files, the scripts that those become, and what a group of rules
//! remembers from one evaluation to the next. The package `millrace/rules` evaluates them.

mod alert;
mod file;
mod script;
mod state;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use alert::{Alert, AlertPhase};
pub(crate) use file::{GroupScript, RuleTarget, translate_file};
pub(crate) use script::groups_in;
pub(crate) use state::{GroupState, RuleState, Sample, StoredStates};

/// The import path of the package.
pub(crate) const PACKAGE_PATH: &str = "millrace/rules";

/// The labels of a series or an alert. None is empty.
pub(crate) type Labels = BTreeMap<String, String>;

/// Rules that are evaluated in order, at one interval.
#[derive(Clone, Debug, Default)]
pub(crate) struct RuleGroup {
    pub name: String,
    /// Where it comes from. Groups of different files may share a name.
    pub file: String,
    pub bucket: String,
    /// The nanoseconds between evaluations.
    pub interval: i64,
    /// The most series or alerts that a rule may give, or 0 for any number.
    pub limit: usize,
    pub rules: Vec<Rule>,
}

/// A rule, without its query.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rule {
    pub kind: RuleKind,
    /// That of the metric or the alert.
    pub name: String,
    /// The PromQL, for people to read.
    pub expr: String,
    /// For how many nanoseconds an alert is pending before it fires.
    pub hold: i64,
    /// For how many nanoseconds an alert goes on firing once its series has gone.
    pub keep_firing: i64,
    /// An alert's are templates.
    pub labels: Labels,
    pub annotations: Labels,
}

/// What a rule does with the series of its query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RuleKind {
    #[default]
    Recording,
    Alerting,
}

impl RuleGroup {
    /// What tells it from the other groups of its bucket. Its task has this name.
    pub(crate) fn id(&self) -> String {
        if self.file.is_empty() { self.name.clone() } else { format!("{}/{}", self.file, self.name) }
    }

    /// For each rule, a key for its state. A rule keeps that when others come and go, or when its query is edited.
    pub(crate) fn rule_keys(&self) -> Vec<String> {
        let mut counts = BTreeMap::<String, usize>::new();
        let key = |rule: &Rule| {
            let identity = serde_json::json!([rule.kind == RuleKind::Alerting, rule.name, rule.labels]).to_string();
            let count = counts.entry(identity.clone()).or_default();
            *count += 1;
            format!("{identity}{count}")
        };
        self.rules.iter().map(key).collect()
    }
}
