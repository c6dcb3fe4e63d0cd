//! A dashboard's query: its steps, and the last steps of its pipeline, which give Grafana the tables that it wants.

use super::scalar::LoweredScalar;
use super::selector::{bucket, selector_of};
use super::vector::{FIELD, Naming, label_value};
use super::{Lowering, StepGrid, Vector};
use crate::diagnostic::{FileId, Result, invalid};
use crate::flux::quote_string;
use crate::promql::ast::{METRIC_NAME, PromExpr};
use crate::promql::variables::TextPart;
use crate::promql::{PanelSteps, ResultType, Shape, VariableOptions, check, parser};

const BY_SERIES: &str = r#"group(columns: ["_time", "_value"], mode: "except")"#;

impl Lowering<'_> {
    /// The Flux for the grid of a panel.
    pub(super) fn panel_grid(&mut self, grid: &StepGrid) -> Result<String> {
        let panel = &self.query.panel;
        let mut seconds = LoweredScalar::atom(format!("seconds(t: {})", self.panel_step));
        if let Some(text) = &panel.min_step {
            let unreadable = |error| invalid!("the minimum step `{text}` is not valid: {error}");
            let least = parser::parse(text, FileId::HIDDEN, &panel.variables).map_err(unreadable)?;
            let length = check::check_duration(&least).and_then(|()| self.length(&least, grid)).map_err(unreadable)?;
            seconds = LoweredScalar::atom(format!("math.mMax(x: {}, y: seconds(t: {}))", seconds.text, length.text));
            // Grafana's own intervals say nothing of how often a target is scraped.
            self.min_step = self.variable_duration(&least).is_none().then_some(length.text);
        }
        if panel.step_factor != 1.0 {
            seconds = seconds.combine("*", &panel.step_factor.into());
        }
        if panel.min_step.is_some() || panel.step_factor != 1.0 {
            self.panel_step = self.define("step", "", (format!("lasting(n: {})", seconds.text), Vec::new()));
        }
        let step = &self.panel_step;
        Ok(match panel.steps {
            PanelSteps::FromStart => {
                format!("{{start: date.time(t: v.timeRangeStart), end: date.time(t: v.timeRangeStop), step: {step}}}")
            }
            PanelSteps::Aligned => {
                format!("alignedSteps(start: v.timeRangeStart, stop: v.timeRangeStop, step: {step})")
            }
            PanelSteps::Instant => "instantAt(t: date.time(t: v.timeRangeStop))".into(),
        })
    }

    /// The options of a variable that lists what a selector finds.
    pub(super) fn listing(&mut self, expr: &PromExpr, options: &VariableOptions) -> Result<Vector> {
        let rows = bucket(&self.text(&self.query.bucket)?, expr.span);
        let rows = rows.pipe("range(start: v.timeRangeStart, stop: v.timeRangeStop)");
        let series = self.matching(rows, selector_of(expr)?)?.pipe("first()").pipe("samples()");
        let options = match options {
            VariableOptions::LabelValues(label) => {
                series.pipe(format!("map(fn: (r) => ({{_value: {}}}))", self.label_value(label)?))
            }
            VariableOptions::LabelNames => series.pipe("labelNames()"),
            VariableOptions::Series | VariableOptions::Samples => series.pipe("spelt(withSample: false)"),
        };
        Ok(options.pipe("asOptions()"))
    }

    /// Gives the result of a query the shape that its panel wants.
    pub(super) fn shaped(&mut self, result: Vector, ty: ResultType) -> Result<Vector> {
        Ok(match &self.query.panel.shape {
            Shape::Plain => result,
            Shape::Series { legend } => self.with_legend(result, legend)?,
            Shape::Heatmap { legend } => self.with_legend(result.pipe("perBucket()"), legend)?,
            Shape::Table { value_column } => result.pipe(format!("asTable(values: {})", quote_string(value_column))),
            Shape::Annotations { title, text, tag_labels, value_is_time } => {
                let tags = tag_labels.iter().map(|label| self.label_value(label)).collect::<Result<Vec<_>>>()?;
                let tags = tags.iter().map(|value| format!("({value})")).collect::<Vec<_>>().join(" + \",\" + ");
                let timed = "time(v: int(v: r._value) * 1000000)";
                let events = result.filter("r._value != 0.0");
                let events = if *value_is_time { events.assign("_time", timed) } else { events };
                let row = format!(
                    "time: r._from, timeEnd: r._to, title: {}, text: {}, tags: {}",
                    self.labelled(title)?,
                    self.labelled(text)?,
                    if tags.is_empty() { "\"\"" } else { &tags },
                );
                events.pipe("stretches(step: grid.step)").pipe(format!("map(fn: (r) => ({{{row}}}))")).pipe("group()")
            }
            Shape::Options(_) if ty == ResultType::Scalar => {
                result.pipe("toString()").pipe("keep(columns: [\"_value\"])")
            }
            Shape::Options(_) => result.pipe("spelt(withSample: true)").pipe("group()"),
        })
    }

    /// Grafana names a series after its `_field`, and takes only key columns for labels.
    fn with_legend(&mut self, series: Vector, legend: &str) -> Result<Vector> {
        if legend.is_empty() {
            return Ok(if series.filled.is_empty() { series } else { series.pipe(BY_SERIES) });
        }
        // Series that differ in their names alone must stay apart.
        let name = (series.naming == Naming::Mixed).then(|| format!(", {METRIC_NAME}: {}", label_value(FIELD)));
        let fields = format!("{FIELD}: {}{}", self.labelled(legend)?, name.unwrap_or_default());
        Ok(series.pipe(format!("map(fn: (r) => ({{r with {fields}}}))")).pipe(BY_SERIES))
    }

    /// A Flux string for the row `r`, from text with labels in it as `{{job}}`.
    fn labelled(&mut self, mut template: &str) -> Result<String> {
        let mut terms = Vec::new();
        while let Some((before, rest)) = template.split_once("{{")
            && let Some((label, after)) = rest.split_once("}}")
        {
            // In `{{${name}}}` the first brace that closes is the variable's.
            let inner = if label.contains("${") && after.starts_with('}') { label.len() + 1 } else { label.len() };
            terms.extend(self.shown(before)?);
            terms.push(format!("({})", self.label_value(rest[..inner].trim())?));
            template = &rest[inner + 2..];
        }
        terms.extend(self.shown(template)?);
        Ok(if terms.is_empty() { quote_string("") } else { terms.join(" + ") })
    }

    /// The terms for text that a person reads, in which Grafana's own durations are welcome too.
    fn shown(&mut self, text: &str) -> Result<Vec<String>> {
        let parts = self.query.panel.variables.split(text);
        let term = |part| match &part {
            TextPart::Variable(reference) if reference.time_variable().is_some() => {
                let number = self.variable_number(reference)?.text;
                let unit = if reference.is_duration() { " + \"s\"" } else { "" };
                Ok(format!("string(v: {number}){unit}"))
            }
            _ => self.concatenation(&[part]),
        };
        parts.into_iter().map(term).collect()
    }
}
