//! The script of a group's task: writes it, and finds the group in it again without running it.

use super::{Labels, PACKAGE_PATH, Rule, RuleGroup, RuleKind, RuleTarget};
use crate::context::with_deep_stack;
use crate::diagnostic::{FileId, Result};
use crate::flux::ast::{Expr, ExprKind, Property, StatementKind};
use crate::flux::{self, quote_string};
use crate::promql::{self, MetricLayout};
use crate::time::Duration;

/// `queries` has a Flux function for each rule. `offset` is how long after its time an evaluation starts.
pub(super) fn task_script(group: &RuleGroup, queries: &[String], offset: i64, target: &RuleTarget) -> Result<String> {
    let task = arguments([
        ("name", Some(quote_string(&group.id()))),
        ("every", duration(group.interval)),
        ("offset", duration(offset)),
    ]);
    let has_alerts = group.rules.iter().any(|rule| rule.kind == RuleKind::Alerting);
    let alertmanagers: Vec<_> =
        target.alertmanagers.iter().filter(|_| has_alerts).map(|url| quote_string(url)).collect();
    let layout = Some(target.query.layout).filter(|layout| *layout != MetricLayout::default());
    let rules: Vec<String> = group.rules.iter().zip(queries).map(|(rule, query)| rule_call(rule, query)).collect();
    let call = arguments([
        ("file", Some(quote_string(&group.file))),
        ("group", Some(quote_string(&group.name))),
        ("interval", Some("task.every".into())),
        ("limit", (group.limit > 0).then(|| group.limit.to_string())),
        ("bucket", Some(quote_string(&group.bucket))),
        ("layout", layout.map(|layout| quote_string(layout.name()))),
        ("alertmanagers", (!alertmanagers.is_empty()).then(|| format!("[{}]", alertmanagers.join(", ")))),
        ("rules", Some(format!("[{}]", rules.join(", ")))),
    ]);
    let body = format!("option task = {{{task}}}\n\ngrid = instantAt(t: now())\n\nrules.evaluate({call})");
    with_deep_stack(|| promql::short_script(&body, &[PACKAGE_PATH]))
}

fn rule_call(rule: &Rule, query: &str) -> String {
    let fields = arguments([
        (if rule.kind == RuleKind::Alerting { "alert" } else { "record" }, Some(quote_string(&rule.name))),
        ("expr", Some(quote_string(&rule.expr))),
        ("for", duration(rule.hold)),
        ("keepFiringFor", duration(rule.keep_firing)),
        ("labels", dictionary(&rule.labels)),
        ("annotations", dictionary(&rule.annotations)),
        ("query", Some(query.into())),
    ]);
    format!("rules.rule({fields})")
}

fn arguments<const N: usize>(all: [(&str, Option<String>); N]) -> String {
    let given = all.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    given.collect::<Vec<_>>().join(", ")
}

fn duration(nanos: i64) -> Option<String> {
    (nanos > 0).then(|| Duration::from_nanos(nanos).to_string())
}

fn dictionary(labels: &Labels) -> Option<String> {
    let entries = labels.iter().map(|(name, value)| format!("{}: {}", quote_string(name), quote_string(value)));
    (!labels.is_empty()).then(|| format!("[{}]", entries.collect::<Vec<_>>().join(", ")))
}

/// The groups that a task's script evaluates, as far as it spells them in literals. They have no interval.
pub(crate) fn groups_in(script: &str) -> Vec<RuleGroup> {
    if !script.contains(PACKAGE_PATH) {
        return Vec::new();
    }
    with_deep_stack(|| {
        let file = flux::parse(script, FileId::HIDDEN).unwrap_or_default();
        let Some(package) = file.imports.iter().find(|import| &*import.path == PACKAGE_PATH) else { return Vec::new() };
        let calls = file.body.iter().filter_map(|statement| match &statement.kind {
            StatementKind::Expr(call) => WrittenCall::to(package.name(), call),
            _ => None,
        });
        calls.filter_map(|call| call.group(package.name())).collect()
    })
}

/// The arguments of a call, as syntax.
struct WrittenCall<'a>(&'a [Property]);

impl<'a> WrittenCall<'a> {
    /// `expr`, if it calls a function of the package that is imported as `package`.
    fn to(package: &str, expr: &'a Expr) -> Option<WrittenCall<'a>> {
        let ExprKind::Call { callee, arguments, .. } = &expr.kind else { return None };
        let ExprKind::Member { object, .. } = &callee.kind else { return None };
        matches!(&object.kind, ExprKind::Ident(name) if &**name == package).then_some(WrittenCall(arguments))
    }

    fn group(&self, package: &str) -> Option<RuleGroup> {
        let ExprKind::Array(rules) = self.get("rules")? else { return None };
        Some(RuleGroup {
            name: self.text("group")?,
            file: self.text("file").unwrap_or_default(),
            bucket: self.text("bucket")?,
            interval: 0,
            limit: if let Some(ExprKind::Int(limit)) = self.get("limit") { *limit as usize } else { 0 },
            rules: rules.iter().filter_map(|rule| WrittenCall::to(package, rule)?.rule()).collect(),
        })
    }

    fn rule(&self) -> Option<Rule> {
        Some(Rule {
            kind: if self.get("alert").is_some() { RuleKind::Alerting } else { RuleKind::Recording },
            name: self.text("alert").or(self.text("record"))?,
            expr: self.text("expr").unwrap_or_default(),
            hold: self.nanos("for"),
            keep_firing: self.nanos("keepFiringFor"),
            labels: self.labels("labels"),
            annotations: self.labels("annotations"),
        })
    }

    fn get(&self, name: &str) -> Option<&'a ExprKind> {
        self.0.iter().find(|argument| &*argument.key.name == name).map(|argument| &argument.value.kind)
    }

    fn text(&self, name: &str) -> Option<String> {
        literal_text(self.get(name)?)
    }

    fn nanos(&self, name: &str) -> i64 {
        if let Some(ExprKind::Duration(duration)) = self.get(name) { duration.approximate() } else { 0 }
    }

    fn labels(&self, name: &str) -> Labels {
        let Some(ExprKind::Dict(entries)) = self.get(name) else { return Labels::new() };
        entries.iter().filter_map(|(name, value)| literal_text(&name.kind).zip(literal_text(&value.kind))).collect()
    }
}

fn literal_text(expr: &ExprKind) -> Option<String> {
    if let ExprKind::Str(text) = expr { Some(text.to_string()) } else { None }
}
