//! The `millrace/rules` package, which evaluates Prometheus's recording and alerting rules.
//!
//! Each rule's samples are committed before the next rule runs, which can then read them. Evaluating a group again at
//! the same time writes the same samples, so a run that fails halfway is mended by its retry.

use std::collections::BTreeMap;
use std::time::Instant;

use super::http::client::HttpRequest;
use crate::codec::prometheus::{labels_of, metric_series};
use crate::context::Language;
use crate::diagnostic::{ErrorKind, Result, bail, invalid};
use crate::eval::{Builtin, Call, Package};
use crate::frame::{Array, Cell, Column, Frame, VALUE};
use crate::plan::Transform;
use crate::points::Batch;
use crate::promql::MetricLayout;
use crate::rule_groups::{self, GroupState, Labels, Rule, RuleGroup, RuleKind, RuleState, Sample, StoredStates};
use crate::time::{self, Duration, SECOND};
use crate::value::{DictKey, Effects, Record, Value};

pub(super) static PACKAGE: Package =
    Package::new(rule_groups::PACKAGE_PATH, "Prometheus's recording and alerting rules.", builtins, "");

/// How long an Alertmanager may take to answer.
const POST_TIMEOUT: i64 = 10 * SECOND;
/// How many alerts go in one request.
const ALERTS_PER_POST: usize = 256;

fn builtins() -> Vec<Builtin> {
    vec![
        Builtin::new(
            "rule",
            "(?record: string, ?alert: string, expr: string, query: () => stream[A], ?for: duration, \
             ?keepFiringFor: duration, ?labels: [string: string], ?annotations: [string: string]) => {expr: string} \
             where A: Record",
            "A rule that records the series of `query` under a name, or makes an alert of each. `expr` is only shown.",
            |call| Ok(Record::from_iter(call.names.iter().cloned().zip(call.values.iter().cloned())).into()),
        ),
        Builtin::new(
            "evaluate",
            "(group: string, ?file: string, interval: duration, ?limit: int, bucket: string, ?layout: string, \
             ?alertmanagers: [string], rules: [{expr: string}]) => stream[{rule: string, error: string}]",
            "Evaluates rules in order at `now()`, writes their series and posts their alerts. Gives a row for each.",
            evaluate,
        )
        .effects(Effects::CLOCK | Effects::READS | Effects::WRITES)
        .effects_if(Effects::NETWORK | Effects::SENDS, |it| it.names.iter().any(|name| &**name == "alertmanagers")),
    ]
}

fn read_rule(record: &Record) -> Result<Rule> {
    let nanos = |name| record.get(name).map_or(Ok(0), |value| value.read::<Duration>().map(Duration::approximate));
    let labels = |name| -> Result<Labels> {
        let entries = record.get(name).map(Value::read::<&BTreeMap<DictKey, Value>>).transpose()?;
        let text = |value: &Value| value.read::<&str>().map(String::from);
        entries.into_iter().flatten().map(|(name, value)| Ok((text(name.value())?, text(value)?))).collect()
    };
    let (kind, name) = match (record.get("record"), record.get("alert")) {
        (Some(name), None) => (RuleKind::Recording, name),
        (None, Some(name)) => (RuleKind::Alerting, name),
        _ => bail!("a rule needs exactly one of `record` and `alert`"),
    };
    Ok(Rule {
        kind,
        name: name.read::<&str>()?.into(),
        expr: record.read::<&str>("expr")?.into(),
        hold: nanos("for")?,
        keep_firing: nanos("keepFiringFor")?,
        labels: labels("labels")?,
        annotations: labels("annotations")?,
    })
}

/// One evaluation of a group.
struct Evaluation<'a> {
    call: &'a Call<'a>,
    group: RuleGroup,
    layout: MetricLayout,
    now: i64,
}

fn evaluate(call: &Call) -> Result<Value> {
    let written: Vec<&Record> = call.get("rules")?;
    let group = RuleGroup {
        name: call.get::<&str>("group")?.into(),
        file: call.or::<&str>("file", "")?.into(),
        bucket: call.get::<&str>("bucket")?.into(),
        interval: call.get::<Duration>("interval")?.approximate(),
        limit: call.or::<i64>("limit", 0)?.try_into().map_err(|_| invalid!("`limit` must not be negative"))?,
        rules: written.iter().map(|rule| read_rule(rule)).collect::<Result<_>>()?,
    };
    let layout = call.optional::<&str>("layout")?.map_or(Ok(MetricLayout::default()), str::parse)?;
    let posts = call.optional::<Vec<&str>>("alertmanagers")?.into_iter().flatten().map(|url| alert_post(call, url));
    let posts: Vec<HttpRequest> = posts.collect::<Result<_>>()?;
    call.require(Effects::WRITES)?;
    if call.evaluator.permissions().dry_run {
        return outcomes(call, Vec::new());
    }
    let (host, permissions) = (&call.evaluator.host, call.evaluator.permissions());
    let evaluation = Evaluation { call, group, layout, now: call.evaluator.now() };
    let Evaluation { group, now, .. } = &evaluation;
    let mut state = StoredStates::decode(host.rule_state(permissions, group)?)?.before(*now, group.interval);
    evaluation.write(state.retire_all_but(group))?;
    let mut errors = Vec::new();
    for ((rule, key), written) in group.rules.iter().zip(group.rule_keys()).zip(written) {
        let state = state.rules.entry(key).or_default();
        evaluation.run_rule(rule, written.read("query")?, state)?;
        errors.push((rule.name.clone(), state.error.clone().unwrap_or_default()));
    }
    let delivered = evaluation.notify(&state, posts)?;
    state.forget_resolved(delivered);
    host.change_rule_state(permissions, group, &|stored| {
        let mut states = StoredStates::decode(stored)?;
        states.keep(state.clone());
        states.encode()
    })?;
    outcomes(call, errors)
}

/// A table of each rule's name and error, which is empty if it had none.
fn outcomes(call: &Call, errors: Vec<(String, String)>) -> Result<Value> {
    let columns = vec![
        Column::row("rule", Array::from_strs(errors.iter().map(|(name, _)| &**name))),
        Column::row("error", Array::from_strs(errors.iter().map(|(_, error)| &**error))),
    ];
    let table = Frame::new(columns, [0, errors.len()]);
    call.node(Transform::source(move |_: &_| Ok(vec![table.clone()])), Vec::new())
}

/// A request to the Alertmanager at `url`, without its body.
fn alert_post(call: &Call, url: &str) -> Result<HttpRequest> {
    const PATH: &str = "/api/v2/alerts";
    let mut request =
        HttpRequest::to(call, "POST", &format!("{}{PATH}", url.trim_end_matches('/').trim_end_matches(PATH)))?;
    request.headers.push(("Content-Type".into(), "application/json".into()));
    request.timeout = POST_TIMEOUT;
    Ok(request)
}

impl Evaluation<'_> {
    /// A fault of the rule's own is noted in its state, and holds up no other rule.
    fn run_rule(&self, rule: &Rule, query: &Value, state: &mut RuleState) -> Result<()> {
        let began = Instant::now();
        let outcome = self.series(query).and_then(|result| {
            let mut next = state.clone();
            self.write(next.evaluate(rule, result, self.group.limit, self.now)?).map(|()| next)
        });
        match outcome {
            Ok(next) => *state = next,
            Err(error) if error.kind.may_pass() && error.kind != ErrorKind::Memory => return Err(error),
            Err(error) if error.kind == ErrorKind::Forbidden => return Err(error),
            Err(error) => {
                state.error = Some(error.to_string());
                self.call.context.warn(error.context(format!("the rule {:?} failed", rule.name)));
            }
        }
        state.seconds = began.elapsed().as_secs_f64();
        Ok(())
    }

    /// What a rule's query gives. That it finds nothing is usual, so its warnings are dropped.
    fn series(&self, query: &Value) -> Result<Vec<(Labels, f64)>> {
        let context = self.call.context;
        let (language, warnings) = (context.language(), context.take_warnings());
        context.set_language(Language::Promql);
        let frames = self.call.invoke(query, &[]).and_then(|stream| self.call.collect(&stream.read()?));
        context.set_language(language);
        context.take_warnings();
        warnings.into_iter().for_each(|warning| context.warn(warning));
        let mut series = Vec::new();
        for frame in frames?.iter().filter(|frame| frame.rows() > 0) {
            let values =
                frame.values(VALUE)?.to_floats().ok_or_else(|| invalid!("a rule's query must give numbers"))?;
            for (table, row) in frame.ranges().enumerate().flat_map(|(table, rows)| rows.map(move |row| (table, row))) {
                context.check()?;
                let labels = labels_of(frame, table, row).into_iter().map(|(name, value)| (name.into(), value.into()));
                series.push((labels.collect(), values[row]));
            }
        }
        Ok(series)
    }

    fn write(&self, samples: Vec<Sample>) -> Result<()> {
        if samples.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::default();
        for (labels, value) in &samples {
            let series =
                metric_series(&mut batch, labels.iter().map(|(name, value)| (&**name, &**value)), self.layout)?;
            batch.push(series, self.now, value.map_or(Cell::Null, Cell::Float));
        }
        let (evaluator, bucket) = (self.call.evaluator, &self.group.bucket);
        let written = evaluator.host.write_now(evaluator.permissions(), bucket, batch, self.call.context)?;
        written.warning(bucket).into_iter().for_each(|warning| self.call.context.warn(warning));
        Ok(())
    }

    /// Posts the group's alerts, and says whether every Alertmanager took them. One that fails holds up no other.
    fn notify(&self, state: &GroupState, posts: Vec<HttpRequest>) -> Result<bool> {
        let (alerts, context) = (state.notifications(self.group.interval, time::wall_clock()), self.call.context);
        let mut delivered = true;
        for mut post in posts {
            let sent = alerts.chunks(ALERTS_PER_POST).try_for_each(|alerts| {
                post.body = serde_json::Value::from(alerts).to_string().into_bytes();
                post.download(context).map(drop)
            });
            context.check()?;
            if let Err(error) = sent {
                context.warn(error.context("an Alertmanager did not take the alerts"));
                delivered = false;
            }
        }
        Ok(delivered)
    }
}
