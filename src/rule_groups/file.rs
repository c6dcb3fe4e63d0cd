//! Reads a file of rules, plain or as Kubernetes's `PrometheusRule`, and translates each group to the script of a task.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::script::task_script;
use super::template::Template;
use super::{Labels, Rule, RuleGroup, RuleKind};
use crate::diagnostic::{Error, Result, Sources, bail, invalid};
use crate::promql::{self, Findings, Query};
use crate::time::SECOND;

/// What a file does not say about its rules.
pub(crate) struct RuleTarget {
    /// The bucket, layout and lookback of every query.
    pub query: Query,
    /// The interval of a group that has none, in nanoseconds.
    pub interval: i64,
    /// The URLs that alerts are posted to.
    pub alertmanagers: Vec<String>,
}

/// One group, translated.
pub(crate) struct GroupScript {
    pub group: RuleGroup,
    pub flux: String,
}

/// The keys of a mapping that have no meaning there.
type UnknownKeys = BTreeMap<String, IgnoredAny>;

/// A YAML document: a file of rules, a Kubernetes object, or a list of those.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    kind: Option<String>,
    metadata: Option<Metadata>,
    spec: Option<Box<Document>>,
    groups: Option<Vec<WrittenGroup>>,
    items: Option<Vec<Document>>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct WrittenGroup {
    name: Option<String>,
    interval: Option<String>,
    query_offset: Option<String>,
    limit: Option<usize>,
    labels: Option<WrittenLabels>,
    rules: Option<Vec<WrittenRule>>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Deserialize)]
struct WrittenRule {
    record: Option<String>,
    alert: Option<String>,
    expr: Option<String>,
    #[serde(rename = "for")]
    hold: Option<String>,
    keep_firing_for: Option<String>,
    labels: Option<WrittenLabels>,
    annotations: Option<WrittenLabels>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

type WrittenLabels = BTreeMap<String, Option<String>>;

struct FileTranslator<'a> {
    target: &'a RuleTarget,
    sources: &'a Sources,
    findings: &'a mut Findings,
    scripts: Vec<GroupScript>,
    /// The IDs of the groups so far.
    ids: BTreeSet<String>,
    /// The namespace of the first Kubernetes object of each name.
    namespaces: BTreeMap<String, String>,
}

/// The groups of a file that have any rule that can be translated, in order. `file` is its name without an extension.
pub(crate) fn translate_file(
    file: &str,
    yaml: &str,
    target: &RuleTarget,
    sources: &Sources,
    findings: &mut Findings,
) -> Result<Vec<GroupScript>> {
    let unreadable = |error: serde_saphyr::Error| invalid!("this is not a valid file of rules: {error}");
    // Hundreds of rules may share one anchor. The other limits still bound what aliases expand to.
    let options = serde_saphyr::options! { budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false } };
    let documents: Vec<Document> = serde_saphyr::from_multiple_with_options(yaml, options).map_err(unreadable)?;
    let (scripts, ids, namespaces) = Default::default();
    let mut translator = FileTranslator { target, sources, findings, scripts, ids, namespaces };
    if documents.is_empty() {
        bail!("the file is empty");
    }
    documents.into_iter().for_each(|document| translator.document(document, file));
    Ok(translator.scripts)
}

impl FileTranslator<'_> {
    fn document(&mut self, document: Document, file: &str) {
        let name = document.metadata.and_then(|metadata| self.name_of(metadata));
        let file = name.as_deref().unwrap_or(file);
        if document.kind.is_none() && document.groups.is_some() {
            self.findings.warnings.extend(document.unknown.keys().map(|key| invalid!("`{key}` is left out")));
        }
        match (document.spec.and_then(|spec| spec.groups).or(document.groups), document.items) {
            (Some(groups), _) => groups.into_iter().for_each(|group| self.group(group, file)),
            (None, Some(items)) => items.into_iter().for_each(|item| self.document(item, file)),
            (None, None) => {
                let kind = document.kind.unwrap_or("document".into());
                self.findings.failures.push(invalid!("the {kind} {file:?} has no `groups` of rules"));
            }
        }
    }

    /// An object's name, after its namespace if an earlier one in another has the same.
    fn name_of(&mut self, metadata: Metadata) -> Option<String> {
        let (name, namespace) = (metadata.name?, metadata.namespace.unwrap_or_default());
        let first = self.namespaces.entry(name.clone()).or_insert_with(|| namespace.clone());
        Some(if *first == namespace { name } else { format!("{namespace}.{name}") })
    }

    fn group(&mut self, written: WrittenGroup, file: &str) {
        let place = format!("group {:?}", written.name.as_deref().unwrap_or_default());
        if let Err(error) = self.translate_group(written, file, &place) {
            self.findings.failures.push(error.context(place));
        }
    }

    fn translate_group(&mut self, written: WrittenGroup, file: &str, place: &str) -> Result<()> {
        let interval =
            Some(duration(&written.interval, "interval")?).filter(|it| *it > 0).unwrap_or(self.target.interval);
        let offset = duration(&written.query_offset, "query_offset")?;
        if interval % SECOND != 0 || offset % SECOND != 0 {
            bail!("a task's interval and offset must be whole seconds");
        }
        let mut group = RuleGroup {
            name: written.name.filter(|name| !name.trim().is_empty()).ok_or_else(|| invalid!("it has no `name`"))?,
            file: file.into(),
            bucket: self.target.query.bucket.clone(),
            interval,
            limit: written.limit.unwrap_or(0),
            rules: Vec::new(),
        };
        if !self.ids.insert(group.id()) {
            bail!("an earlier group has the same name");
        }
        // Such keys belong to other evaluators, as Thanos's `partial_response_strategy` does.
        self.findings.warnings.extend(written.unknown.keys().map(|key| invalid!("{place}: `{key}` is left out")));
        let (shared_labels, mut queries) = (labels(written.labels), Vec::new());
        for rule in written.rules.unwrap_or_default() {
            let place = format!("{place}, rule {:?}", rule.record.as_ref().or(rule.alert.as_ref()).map_or("", |it| it));
            match self.translate_rule(rule, &shared_labels, &place) {
                Ok((rule, query)) => {
                    group.rules.push(rule);
                    queries.push(query);
                }
                Err(error) => self.findings.failures.push(error.context(place)),
            }
        }
        if group.rules.is_empty() {
            self.findings.warnings.push(invalid!("{place}: it has no rule to run, so it gets no task"));
            return Ok(());
        }
        let flux = task_script(&group, &queries, offset, self.target)?;
        self.scripts.push(GroupScript { group, flux });
        Ok(())
    }

    /// The rule, and its query as a Flux function.
    fn translate_rule(&mut self, written: WrittenRule, shared_labels: &Labels, place: &str) -> Result<(Rule, String)> {
        if let Some(key) = written.unknown.keys().next() {
            let known = ["record", "alert", "expr", "for", "keep_firing_for", "labels", "annotations"];
            return Err(invalid!("a rule has no key `{key}`").suggest(key, known));
        }
        let (kind, name) = match (written.record, written.alert) {
            (Some(name), None) if !name.is_empty() => (RuleKind::Recording, name),
            (None, Some(name)) if !name.is_empty() => (RuleKind::Alerting, name),
            _ => bail!("a rule needs exactly one of `record` and `alert`"),
        };
        let rule = Rule {
            kind,
            name,
            expr: written.expr.ok_or_else(|| invalid!("it has no `expr`"))?.trim().into(),
            hold: duration(&written.hold, "for")?,
            keep_firing: duration(&written.keep_firing_for, "keep_firing_for")?,
            labels: shared_labels.clone().into_iter().chain(labels(written.labels)).collect(),
            annotations: labels(written.annotations),
        };
        if kind == RuleKind::Recording && (rule.hold > 0 || rule.keep_firing > 0 || !rule.annotations.is_empty()) {
            bail!("a recording rule takes no `for`, `keep_firing_for` or `annotations`");
        }
        let query = Query { text: rule.expr.clone(), ..self.target.query.clone() };
        let function = promql::translate_to_function(&query, self.sources.add("expr", &rule.expr))?;
        for (name, text) in rule.labels.iter().chain(&rule.annotations).filter(|_| kind == RuleKind::Alerting) {
            let warning = |cause: Error| invalid!("{place}: a part of `{name}` stays as text: {cause}");
            self.findings.warnings.extend(Template::parse(text).problems.into_iter().map(warning));
        }
        Ok((rule, function))
    }
}

fn labels(written: Option<WrittenLabels>) -> Labels {
    written.into_iter().flatten().map(|(name, value)| (name, value.unwrap_or_default())).collect()
}

/// The nanoseconds of the key `name`, which are 0 if it is left out.
fn duration(text: &Option<String>, name: &str) -> Result<i64> {
    match text.as_deref().map(str::trim) {
        None | Some("" | "0") => Ok(0),
        Some(text) => {
            promql::parse_duration(text).ok_or_else(|| invalid!("`{name}` must be a duration such as 5m, not `{text}`"))
        }
    }
}
