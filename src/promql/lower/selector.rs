//! Matchers as filters on a bucket, in each layout.

use super::range::Length;
use super::vector::{FIELD, Naming, column, member};
use super::{Lowering, StepGrid, Vector};
use crate::diagnostic::{FileId, Result, Span, invalid};
use crate::flux::pattern::{Regex, compile_regex};
use crate::flux::{quote_regex, quote_string};
use crate::promql::ast::{LabelMatcher, METRIC_NAME, Modifiers, PromExpr, PromExprKind};
use crate::promql::{MetricLayout, Query, Timing, Variables, WHOLE_NAME_FIELD, parser, short_script};
use crate::time::{self, Interval};

/// Labels that the `measurement` layout makes from fields.
const FROM_FIELDS: [&str; 2] = ["le", "quantile"];

/// A pattern as PromQL reads it: matching the whole text, with `.` matching a newline too.
pub(crate) fn anchored(pattern: &str) -> Result<(Regex, String)> {
    // Alone, so that a stray `)` cannot close the anchoring group.
    if pattern.contains(')') {
        compile_regex(pattern)?;
    }
    let pattern = format!("^(?s:{pattern})$");
    Ok((compile_regex(&pattern)?, quote_regex(&pattern)))
}

/// A matcher as a test on the row `r`.
struct MatcherTest {
    /// Absent if every series passes.
    text: Option<String>,
    passes_missing: bool,
}

/// The test for a matcher without variables.
fn fixed_test(matcher: &LabelMatcher) -> Result<MatcherTest> {
    /// More alternatives than this stay a pattern.
    const MOST_TERMS: usize = 16;
    let LabelMatcher { label, negated, is_regex, value, .. } = matcher;
    let member = member("r", &column(label)?);
    let equals =
        |negated, value: &str| format!("{member} {} {}", if negated { "!=" } else { "==" }, quote_string(value));
    let is_plain = |it: char| it.is_alphanumeric() || "_-:/@=,;% |".contains(it);
    let (text, matches_empty) = match &**value {
        _ if !is_regex => (equals(*negated, value), value.is_empty()),
        ".*" if !negated => return Ok(MatcherTest { text: None, passes_missing: true }),
        ".+" => (equals(!negated, ""), false),
        _ if value.chars().all(is_plain) && value.split('|').count() <= MOST_TERMS => {
            let terms: Vec<String> = value.split('|').map(|choice| equals(*negated, choice)).collect();
            (format!("({})", terms.join(if *negated { " and " } else { " or " })), value.split('|').any(str::is_empty))
        }
        _ => {
            let (regex, literal) = anchored(value)?;
            (format!("{member} {} {literal}", if *negated { "!~" } else { "=~" }), regex.is_match(""))
        }
    };
    let passes_missing = matches_empty != *negated;
    let text = match passes_missing {
        true if label != METRIC_NAME => format!("(not exists {member} or {text})"),
        _ => text,
    };
    Ok(MatcherTest { text: Some(text), passes_missing })
}

/// The measurements and fields that the metric `name` could be stored under, as a predicate.
fn candidates(name: &str, layout: MetricLayout) -> String {
    let measurement = |name| format!("r._measurement == {}", quote_string(name));
    let split = |(at, _)| match &name[at + 1..] {
        "bucket" if layout == MetricLayout::Measurement => measurement(&name[..at]),
        field => format!("{} and r._field == {}", measurement(&name[..at]), quote_string(field)),
    };
    let terms: Vec<String> = name.match_indices('_').map(split).chain([measurement(name)]).collect();
    format!("({})", terms.join(" or "))
}

fn unselective() -> crate::diagnostic::Error {
    invalid!("a selector needs a matcher that does not match the empty string")
        .help("name a metric, or write {__name__=~\".+\"} for all of them")
}

/// The rows of the bucket whose name the Flux string `name` holds.
pub(super) fn bucket(name: &str, span: Span) -> Vector {
    Vector::new(format!("from(bucket: {name})"), span)
}

/// The matchers of an expression that must be a selector and no more.
pub(super) fn selector_of(expr: &PromExpr) -> Result<&[LabelMatcher]> {
    match &expr.kind {
        PromExprKind::Selector(matchers, _) if matchers.is_empty() => Err(unselective().at(expr.span)),
        PromExprKind::Selector(matchers, Modifiers { offset: None, at: None }) => Ok(matchers),
        _ => Err(invalid!("this is not a series selector").at(expr.span)),
    }
}

impl Lowering<'_> {
    /// The stored rows that windows of `length` on `grid` need.
    pub(super) fn select(
        &mut self,
        matchers: &[LabelMatcher],
        grid: &StepGrid,
        length: &Length,
        span: Span,
    ) -> Result<Vector> {
        let rows = bucket(&self.text(&self.query.bucket)?, span);
        let rows = rows.pipe(format!("covering(grid: {grid}, span: {})", length.text));
        if matchers.is_empty() { Err(unselective()) } else { self.matching(rows, matchers) }.map_err(|it| it.at(span))
    }

    fn test(&mut self, matcher: &LabelMatcher) -> Result<MatcherTest> {
        let LabelMatcher { label, negated, is_regex, value, .. } = matcher;
        if !self.has_variables(label) && !self.has_variables(value) {
            return fixed_test(matcher);
        }
        // Straight from a bucket, a pattern takes a missing tag for an empty one, as PromQL does.
        let subject = if self.has_variables(label) { self.label_value(label)? } else { member("r", &column(label)?) };
        let pattern = if *is_regex { self.pattern(value)? } else { self.equal_to(value)? };
        let text = format!("{subject} {} {pattern}", if *negated { "!~" } else { "=~" });
        Ok(MatcherTest { text: Some(text), passes_missing: false })
    }

    /// Narrows a bucket's `rows` to the series that pass, and puts their names in `_field`.
    pub(super) fn matching(&mut self, rows: Vector, matchers: &[LabelMatcher]) -> Result<Vector> {
        let layout = self.query.layout;
        let is_exact = |it: &&LabelMatcher| !it.negated && !it.is_regex && !self.has_variables(&it.value);
        let name = matchers.iter().filter(is_exact).find(|it| it.label == METRIC_NAME).map(|it| &*it.value);
        let mut stored: Vec<String> =
            name.filter(|_| layout != MetricLayout::Field).map(|it| candidates(it, layout)).into_iter().collect();
        let (mut derived, mut is_selective) = (Vec::new(), matchers.is_empty());
        for matcher in matchers {
            let MatcherTest { text, passes_missing } = self.test(matcher).map_err(|error| error.at(matcher.span))?;
            let may_be_name = matcher.label == METRIC_NAME || self.has_variables(&matcher.label);
            let is_derived = match layout {
                MetricLayout::Field => false,
                MetricLayout::Measurement => may_be_name || FROM_FIELDS.contains(&&*matcher.label),
                MetricLayout::MeasurementField => may_be_name,
            };
            if is_derived { &mut derived } else { &mut stored }.extend(text);
            is_selective |= !passes_missing;
        }
        if !is_selective {
            return Err(unselective());
        }
        let filter =
            |rows: Vector, terms: Vec<String>| if terms.is_empty() { rows } else { rows.filter(&terms.join(" and ")) };
        let mut rows = with_names(filter(rows, stored), name, layout);
        if let Some(name) = name.filter(|name| name.starts_with(|it: char| it.is_ascii_alphabetic())) {
            rows.stem = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        }
        Ok(filter(rows, derived).named(if name.is_some() { Naming::Single } else { Naming::Mixed }))
    }
}

/// Puts the metric's name in `_field`. `name` is the one that the selector asks for, if it asks for just one.
fn with_names(mut rows: Vector, name: Option<&str>, layout: MetricLayout) -> Vector {
    match layout {
        MetricLayout::Field => rows,
        MetricLayout::MeasurementField => {
            let whole = quote_string(WHOLE_NAME_FIELD);
            rows.assign(
                FIELD,
                &format!("if r._field == {whole} then r._measurement else r._measurement + \"_\" + r._field"),
            )
        }
        MetricLayout::Measurement => {
            rows.filled.extend(FROM_FIELDS.map(String::from));
            rows.pipe(format!("namedByMeasurement(summary: {})", name.is_some_and(|name| !name.ends_with("_bucket"))))
        }
    }
}

/// Flux that gives one row for each series that has samples in `range` and passes any of the selectors, or for
/// every series if there are none.
pub(crate) fn series_script(selectors: &[String], name: &str, layout: MetricLayout, range: Interval) -> Result<String> {
    let parse = |text: &String| {
        let expr = parser::parse(text, FileId::HIDDEN, &Variables::Off)?;
        selector_of(&expr).map(<[_]>::to_vec).map_err(|error| error.context(format!("`{text}`")))
    };
    let query = Query { layout, ..Query::new("", name, Timing::Now) };
    let pipeline = |matchers: &Vec<LabelMatcher>| {
        let (start, stop) = (time::format(range.start), time::format(range.stop));
        let rows = bucket(&quote_string(name), Span::default()).pipe(format!("range(start: {start}, stop: {stop})"));
        Ok(Lowering::new(&query).matching(rows, matchers)?.pipe("first()").pipe("samples()").into_parts().0)
    };
    let mut selectors = selectors.iter().map(parse).collect::<Result<Vec<_>>>()?;
    selectors.resize(selectors.len().max(1), Vec::new());
    let all = match &selectors.iter().map(pipeline).collect::<Result<Vec<_>>>()?[..] {
        [only] => only.clone(),
        several => format!("union(tables: [{}])", several.join(", ")),
    };
    short_script(&format!("{all} |> drop(columns: [\"_start\", \"_stop\", \"_measurement\"]) |> limit(n: 1)"), &[])
}
