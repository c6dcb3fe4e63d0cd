//! The templates in an alert's labels and annotations: the common forms of Go's `text/template`, with Prometheus's
//! functions. What cannot be expanded stays as it is written.

mod format;
mod functions;
mod parser;

use std::collections::BTreeMap;

use super::Labels;
use crate::diagnostic::{Error, Result, bail, invalid};
pub(super) use format::exponential;
use functions::TemplateFunction;

/// A parsed template.
pub(super) struct Template {
    nodes: Vec<Node>,
    /// Why some parts of it will stay as text.
    pub problems: Vec<Error>,
}

/// A stretch of a template.
struct Node {
    /// As it is written.
    source: String,
    /// What it does. Without this, it gives its source.
    action: Option<Action>,
}

enum Action {
    Print(Term),
    /// `$name := value`, or with `=`.
    Assign(String, Term),
    If(Block),
    With(Block),
    /// With the variables for the name and the value of each label.
    Range(Vec<String>, Block),
}

struct Block {
    subject: Term,
    body: Vec<Node>,
    otherwise: Vec<Node>,
}

enum Term {
    Constant(TemplateValue),
    /// A variable, or `.`, and the fields that are read from it.
    Path(String, Vec<String>),
    Call(&'static TemplateFunction, Vec<Term>),
}

#[derive(Clone, Debug, PartialEq)]
enum TemplateValue {
    Text(String),
    Float(f64),
    Int(i64),
    Bool(bool),
    Map(BTreeMap<String, TemplateValue>),
}

/// The variables that Prometheus defines for every template, each with its field of `.`.
const PREDEFINED: [(&str, &str); 4] = [
    ("$labels", "Labels"),
    ("$value", "Value"),
    ("$externalLabels", "ExternalLabels"),
    ("$externalURL", "ExternalURL"),
];

/// The variables that are in scope, innermost last. `.` is one of them.
type Scope = Vec<(String, TemplateValue)>;

impl Template {
    pub(super) fn parse(text: &str) -> Template {
        parser::parse(text)
    }

    /// The text for a series with these labels and this value.
    pub(super) fn expand(&self, labels: &Labels, value: f64) -> String {
        if self.nodes.iter().all(|node| node.action.is_none()) {
            return self.nodes.iter().map(|node| &*node.source).collect();
        }
        let labels = labels.iter().map(|(name, value)| (name.clone(), TemplateValue::Text(value.clone())));
        let values = [
            TemplateValue::Map(labels.collect()),
            TemplateValue::Float(value),
            TemplateValue::Map(BTreeMap::new()),
            TemplateValue::Text(String::new()),
        ];
        let root =
            TemplateValue::Map(PREDEFINED.iter().map(|(_, field)| field.to_string()).zip(values.clone()).collect());
        let mut scope: Scope = PREDEFINED.iter().map(|(name, _)| name.to_string()).zip(values).collect();
        scope.extend([("$".into(), root.clone()), (".".into(), root)]);
        expand_all(&self.nodes, &mut scope, Vec::new())
    }
}

/// The text of `nodes`, which see the variables `bound` too.
fn expand_all(nodes: &[Node], scope: &mut Scope, bound: Scope) -> String {
    let outer = scope.len();
    scope.extend(bound);
    let mut text = String::new();
    for node in nodes {
        let expanded = node.action.as_ref().and_then(|action| action.expand(scope).ok());
        text += expanded.as_ref().unwrap_or(&node.source);
    }
    scope.truncate(outer);
    text
}

impl Action {
    fn expand(&self, scope: &mut Scope) -> Result<String> {
        Ok(match self {
            Action::Print(term) => term.evaluate(scope)?.to_string(),
            Action::Assign(name, term) => {
                let value = term.evaluate(scope)?;
                match scope.iter_mut().rfind(|(known, _)| known == name) {
                    Some((_, known)) => *known = value,
                    None => scope.push((name.clone(), value)),
                }
                String::new()
            }
            Action::If(block) | Action::With(block) | Action::Range(_, block) => {
                let subject = block.subject.evaluate(scope)?;
                match (self, subject) {
                    (_, subject) if !subject.is_true() => expand_all(&block.otherwise, scope, Vec::new()),
                    (Action::If(_), _) => expand_all(&block.body, scope, Vec::new()),
                    (Action::With(_), subject) => expand_all(&block.body, scope, vec![(".".into(), subject)]),
                    (Action::Range(names, _), TemplateValue::Map(entries)) => {
                        let pass = |(key, value): (String, TemplateValue)| {
                            let named = names.iter().rev().cloned().zip([value.clone(), TemplateValue::Text(key)]);
                            expand_all(&block.body, scope, named.chain([(".".into(), value)]).collect())
                        };
                        entries.into_iter().map(pass).collect()
                    }
                    _ => bail!("`range` needs labels"),
                }
            }
        })
    }
}

impl Term {
    fn evaluate(&self, scope: &Scope) -> Result<TemplateValue> {
        match self {
            Term::Constant(value) => Ok(value.clone()),
            Term::Path(name, fields) => {
                let (_, start) =
                    scope.iter().rfind(|(known, _)| known == name).ok_or_else(|| invalid!("no `{name}`"))?;
                fields.iter().try_fold(start.clone(), |value, field| value.field(field))
            }
            Term::Call(function, arguments) => {
                (function.run)(&arguments.iter().map(|term| term.evaluate(scope)).collect::<Result<Vec<_>>>()?)
            }
        }
    }
}

impl TemplateValue {
    /// A label that is missing is empty.
    fn field(&self, name: &str) -> Result<TemplateValue> {
        let TemplateValue::Map(entries) = self else { bail!("this has no field `{name}`") };
        Ok(entries.get(name).cloned().unwrap_or(TemplateValue::Text(String::new())))
    }

    fn is_true(&self) -> bool {
        match self {
            TemplateValue::Text(text) => !text.is_empty(),
            TemplateValue::Float(value) => *value != 0.0,
            TemplateValue::Int(value) => *value != 0,
            TemplateValue::Bool(value) => *value,
            TemplateValue::Map(entries) => !entries.is_empty(),
        }
    }

    fn text(&self) -> Result<&str> {
        if let TemplateValue::Text(text) = self { Ok(text) } else { bail!("expected text") }
    }

    /// Text may spell a number.
    fn number(&self) -> Result<f64> {
        match self {
            TemplateValue::Float(value) => Ok(*value),
            TemplateValue::Int(value) => Ok(*value as f64),
            _ => self.text()?.parse().map_err(|_| invalid!("expected a number")),
        }
    }
}
