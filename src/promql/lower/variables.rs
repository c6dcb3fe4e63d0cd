//! A dashboard's variables as Flux.
//!
//! Invariant: Grafana is asked for a value only inside a regex literal. Text, numbers and durations are made from that
//! literal, so no value can become code.

use super::Lowering;
use super::scalar::{LoweredScalar, duration};
use super::selector::anchored;
use super::vector::{GroupingColumns, column, label_value};
use crate::diagnostic::{Result, bail, invalid};
use crate::flux::{quote_regex, quote_string};
use crate::promql::ast::{Grouping, PromExpr, PromExprKind};
use crate::promql::variables::{Reference, TextPart, TimeVariable};

/// The formats of Grafana's that give a value as it is, and several with a separator between them.
const PLAIN_FORMATS: [&str; 4] = ["raw", "csv", "pipe", "value"];

impl Lowering<'_> {
    pub(super) fn has_variables(&self, text: &str) -> bool {
        self.query.panel.variables.occur_in(text)
    }

    /// The name of a string that holds the variable's value, or several as `(a|b)`.
    fn variable_text(&mut self, reference: &Reference) -> Result<String> {
        require_text(reference)?;
        let value = format!("variableText(escaped: /^{}$/)", reference.in_regex());
        Ok(self.define(&stem(&reference.name), "", (value, Vec::new())))
    }

    /// A Flux string.
    pub(super) fn text(&mut self, text: &str) -> Result<String> {
        let parts = self.query.panel.variables.split(text);
        self.concatenation(&parts)
    }

    pub(super) fn concatenation(&mut self, parts: &[TextPart]) -> Result<String> {
        let mut terms = Vec::new();
        for part in parts {
            terms.push(match part {
                TextPart::Literal(text) => quote_string(text),
                TextPart::Variable(reference) => self.variable_text(reference)?,
            });
        }
        Ok(if terms.is_empty() { quote_string("") } else { terms.join(" + ") })
    }

    /// A Flux regex that matches `text` alone. Where a variable has several values, any of them will do.
    pub(super) fn equal_to(&self, text: &str) -> Result<String> {
        let escaped = |part| match part {
            TextPart::Literal(text) => Ok(escape_pattern(text)),
            TextPart::Variable(reference) => require_text(&reference).map(|()| reference.in_regex()),
        };
        let pattern: String = self.query.panel.variables.split(text).into_iter().map(escaped).collect::<Result<_>>()?;
        Ok(quote_regex(&format!("^{pattern}$")))
    }

    /// A Flux regex for a pattern of PromQL's.
    pub(super) fn pattern(&mut self, pattern: &str) -> Result<String> {
        let variables = &self.query.panel.variables;
        let parts = variables.split(pattern);
        let spelt = |variable: fn(&Reference) -> String| {
            let spell = |part: &TextPart| match part {
                TextPart::Literal(text) => text.to_string(),
                TextPart::Variable(reference) => variable(reference),
            };
            parts.iter().map(spell).collect::<String>()
        };
        // A group stands in for each value.
        let (_, literal) = anchored(&spelt(|_| "(?:x)".into()))?;
        if !variables.occur_in(pattern) {
            return Ok(literal);
        }
        let is_literal = |part: &TextPart| match part {
            // Grafana's escapes would not hold after a backslash, nor between `\Q` and `\E`.
            TextPart::Literal(text) => !text.ends_with('\\') && !text.contains(r"\Q"),
            TextPart::Variable(reference) if reference.time_variable().is_some() => false,
            TextPart::Variable(Reference { format, .. }) if !format.is_empty() => format == "regex",
            TextPart::Variable(reference) => variables.get(reference).is_some_and(|it| it.is_multiple),
        };
        if parts.iter().all(is_literal) {
            return Ok(quote_regex(&format!("^(?s:{})$", spelt(Reference::in_regex))));
        }
        // Grafana does not escape the other values for Prometheus, so they are patterns themselves.
        let mut terms = vec![quote_string("^(?s:")];
        for part in &parts {
            terms.push(match part {
                TextPart::Variable(reference) if is_literal(part) => {
                    format!("string(v: /(?:{})/)", reference.in_regex())
                }
                _ => self.concatenation(std::slice::from_ref(part))?,
            });
        }
        terms.push(quote_string(")$"));
        Ok(self.define("pattern", "", (format!("regexp.compile(v: {})", terms.join(" + ")), Vec::new())))
    }

    /// A label's value in the row `r`, with a missing label as "".
    pub(super) fn label_value(&mut self, label: &str) -> Result<String> {
        if self.has_variables(label) {
            return Ok(format!("labelOf(r: r, label: {})", self.text(label)?));
        }
        Ok(label_value(&column(label)?))
    }

    pub(super) fn grouping(&mut self, grouping: &Grouping) -> Result<GroupingColumns> {
        let (variable, fixed): (Vec<String>, _) =
            grouping.labels.iter().cloned().partition(|it| self.has_variables(it));
        let mut key = GroupingColumns::new(&Grouping { labels: fixed, except: grouping.except })?;
        for label in variable {
            let value = format!("labelColumns(names: {})", self.text(&label)?);
            key.variable_columns.push(self.define("labels", "", (value, Vec::new())));
        }
        Ok(key)
    }

    /// A variable as a number. A duration counts in seconds.
    pub(super) fn variable_number(&mut self, reference: &Reference) -> Result<LoweredScalar> {
        let (seconds, units) = match reference.time_variable() {
            Some((meaning, units)) => (format!("seconds(t: {})", self.time_variable(meaning)), units),
            None => {
                let value = format!("variableNumber(text: {})", self.variable_text(reference)?);
                (self.define(&stem(&reference.name), "", (value, Vec::new())), 1.0)
            }
        };
        let seconds = LoweredScalar::atom(seconds);
        Ok(if units == 1.0 { seconds } else { seconds.combine("*", &units.into()) })
    }

    /// The Flux duration for an expression that is just one of Grafana's own durations.
    pub(super) fn variable_duration(&mut self, expr: &PromExpr) -> Option<String> {
        let PromExprKind::Variable(reference, 1.0) = &expr.kind else { return None };
        match reference.time_variable()? {
            (meaning @ (TimeVariable::Interval | TimeVariable::RateInterval | TimeVariable::Range), 1.0) => {
                Some(self.time_variable(meaning))
            }
            _ => None,
        }
    }

    /// A Flux duration or time.
    fn time_variable(&mut self, meaning: TimeVariable) -> String {
        let (name, value) = match meaning {
            TimeVariable::Interval => return self.panel_step.clone(),
            TimeVariable::From => return "date.time(t: v.timeRangeStart)".into(),
            TimeVariable::To => return "date.time(t: v.timeRangeStop)".into(),
            TimeVariable::Range => ("range", "rangeLength(start: v.timeRangeStart, stop: v.timeRangeStop)".into()),
            TimeVariable::RateInterval => {
                let scrape = self.min_step.clone().unwrap_or(duration(self.query.panel.scrape_interval));
                ("rate_interval", format!("rateInterval(step: {}, scrape: {scrape})", self.panel_step))
            }
        };
        self.define(name, "", (value, Vec::new()))
    }
}

/// Fails unless Grafana gives Prometheus the variable's own text here.
fn require_text(reference: &Reference) -> Result<()> {
    let Reference { name, format } = reference;
    if reference.time_variable().is_some() {
        bail!("`${name}` can be translated only as a duration or a number");
    }
    if !format.is_empty() && format != "regex" && !PLAIN_FORMATS.contains(&&**format) {
        let error = invalid!("the format `{format}` of the variable `{name}` cannot be translated");
        return Err(error.help("leave the format out, or use `regex`, `pipe`, `csv` or `raw`"));
    }
    Ok(())
}

/// The start of a Flux name for the variable `name`.
fn stem(name: &str) -> String {
    let stem = name.replace('.', "_");
    if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { stem } else { format!("variable_{stem}") }
}

/// `text` as a pattern for both RE2 and the `regex` crate, which would escape more than RE2 allows.
fn escape_pattern(text: &str) -> String {
    let backslash = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
    text.chars().flat_map(|c| backslash(c).into_iter().chain([c])).collect()
}
