//! Calls of functions that give a vector.

use super::range::RangeVector;
use super::scalar::LoweredScalar;
use super::vector::{GroupingColumns, column, label_value};
use super::{Lowering, StepGrid, Vector};
use crate::diagnostic::{Result, Span, bail};
use crate::flux::quote_string;
use crate::promql::ast::{LabelMatcher, METRIC_NAME, PromExpr, PromExprKind, RangeSource};
use crate::promql::functions::{FunctionForm, PromFunction, unsupported};

impl Lowering<'_> {
    pub(super) fn call(
        &mut self,
        function: &PromFunction,
        arguments: &[PromExpr],
        grid: &StepGrid,
        span: Span,
    ) -> Result<Vector> {
        if let FunctionForm::ToVector = function.form {
            return self.scalar_series(&arguments[0], grid);
        }
        let scalars = self.scalars(arguments, grid)?;
        let value = LoweredScalar::atom("r._value");
        let with_value = |vector: Vector, template, first: LoweredScalar| {
            vector.with_value(&LoweredScalar::template(template, &[&[first], &scalars[..]].concat()))
        };
        let mut operand = |at: usize| Ok::<_, crate::Error>(self.vector(&arguments[at], grid)?.at(span));
        Ok(match function.form {
            FunctionForm::Date(template) if arguments.is_empty() => {
                with_value(grid.steps(span), template, LoweredScalar::atom("seconds(t: r._time)"))
            }
            FunctionForm::Value(template) | FunctionForm::Date(template) => with_value(operand(0)?, template, value),
            FunctionForm::Clamp => {
                let vector = match scalars[1].combine("<", &scalars[0]) {
                    LoweredScalar { known: Some(0.0), .. } => operand(0)?,
                    crossed => operand(0)?.filter(&format!("({}) == 0.0", crossed.text)),
                };
                with_value(vector, "math.mMax(x: $1, y: math.mMin(x: $2, y: $0))", value)
            }
            FunctionForm::Round if scalars.is_empty() => operand(0)?.with_value("math.floor(x: r._value + 0.5)"),
            FunctionForm::Round => {
                let inverse = LoweredScalar::from(1.0).combine("/", &scalars[0]);
                let rounded =
                    LoweredScalar::atom(format!("math.floor(x: {} + 0.5)", value.combine("*", &inverse).text));
                operand(0)?.with_value(&rounded.combine("/", &inverse).text)
            }
            FunctionForm::Sort { .. } | FunctionForm::SortByLabel { .. } => operand(0)?,
            FunctionForm::Timestamp => match &arguments[0].kind {
                PromExprKind::Selector(matchers, modifiers) => {
                    self.instant(matchers, modifiers, "timeOfLatest", grid, span)?.name_dropped()
                }
                _ => operand(0)?.with_value("seconds(t: r._time)"),
            },
            FunctionForm::LabelReplace => {
                let vector = operand(0)?;
                self.label_replace(vector, arguments)?
            }
            FunctionForm::LabelJoin => {
                let vector = operand(0)?;
                self.label_join(vector, arguments)?
            }
            FunctionForm::Histogram(helper, names) => histogram(operand(names.len())?, helper, names, &scalars),
            FunctionForm::HistogramQuantiles => {
                let buckets = operand(0)?;
                self.histogram_quantiles(buckets, &column(arguments[1].text())?, &scalars)
            }
            FunctionForm::Absent => self.absent(arguments, grid, span)?,
            FunctionForm::Pick(helper) => {
                let samples = self.samples(arguments, grid)?;
                samples.placement.restore(samples.reduce(helper, &[], span), grid)
            }
            FunctionForm::OverTime(helper, names) => {
                let samples = self.samples(arguments, grid)?;
                match &scalars[..] {
                    [q] if samples.placement.pinned && q.varies() => pinned_quantile(&samples, q, grid, span),
                    _ => over_time(&samples, helper, names.iter().copied().zip(scalars).collect(), grid, span)?,
                }
            }
            FunctionForm::Smoothing => {
                let message = "the smoothing and trend factors must lie between 0 and 1";
                let factor =
                    |it: LoweredScalar| it.require(|it| it > 0.0 && it < 1.0, "$0 > 0.0 and $0 < 1.0", message);
                let factors = vec![("smoothing", factor(scalars[0].clone())?), ("trend", factor(scalars[1].clone())?)];
                over_time(&self.samples(arguments, grid)?, "smoothed", factors, grid, span)?
            }
            FunctionForm::PredictLinear => self.predict_linear(arguments, &scalars[0], grid, span)?,
            FunctionForm::Scalar { .. } | FunctionForm::ToScalar | FunctionForm::ToVector => {
                bail!("expected an instant vector")
            }
        })
    }

    /// The prediction counts from the step, wherever `offset` or `@` put the samples.
    fn predict_linear(
        &mut self,
        arguments: &[PromExpr],
        ahead: &LoweredScalar,
        grid: &StepGrid,
        span: Span,
    ) -> Result<Vector> {
        let samples = self.samples(arguments, grid)?;
        let predict = |ahead| over_time(&samples, "predictLinear", vec![("ahead", ahead)], grid, span);
        match &samples.placement.offset {
            _ if samples.placement.pinned => {}
            Some(offset) => {
                return predict(ahead.combine("+", &LoweredScalar::atom(format!("seconds(t: {})", offset.text))));
            }
            None => return predict(ahead.clone()),
        }
        let (level, slope) = (predict(0.0.into())?, over_time(&samples, "deriv", Vec::new(), grid, span)?);
        let since = LoweredScalar::atom(format!("secondsBetween(a: {}.start, b: r._time)", samples.placement.grid));
        let rise = slope.with_value(&LoweredScalar::atom("r._value").combine("*", &since.combine("+", ahead)).text);
        let sum = "(left, right) => ({left with _value: left._value + right._value})";
        let join = format!("promql.join(left: {}, right: {}, fn: {sum})", self.name(&level), self.name(&rise));
        Ok(level.restart(join, span))
    }

    fn histogram_quantiles(&mut self, buckets: Vector, label: &str, quantiles: &[LoweredScalar]) -> Vector {
        let (name, span) = (self.name(&buckets), buckets.source);
        let one = |q: &LoweredScalar| {
            let vector = histogram(
                buckets.clone().restart(name.clone(), span),
                "bucketQuantile",
                &["q"],
                std::slice::from_ref(q),
            );
            vector.with_label(label, &format!("floatLabel(x: {})", q.text)).pipe("bySeries()")
        };
        let mut all: Vec<Vector> = quantiles.iter().map(one).collect();
        if all.len() == 1 {
            return all.remove(0);
        }
        let names: Vec<String> = all.iter().map(|vector| self.name(vector)).collect();
        all.remove(0).restart(format!("union(tables: [{}])", names.join(", ")), span).pipe("bySeries()")
    }

    fn label_replace(&mut self, vector: Vector, arguments: &[PromExpr]) -> Result<Vector> {
        let target = column(arguments[1].text()).map_err(|error| error.at(arguments[1].span))?;
        let source = match arguments[3].text() {
            "" => "\"\"".to_string(),
            label => self.label_value(label).map_err(|error| error.at(arguments[3].span))?,
        };
        let pattern = self.pattern(arguments[4].text()).map_err(|error| error.at(arguments[4].span))?;
        let replacement = self.text(arguments[2].text()).map_err(|error| error.at(arguments[2].span))?;
        let replaced = format!("regexp.replaceAllString(r: {pattern}, v: {source}, t: {replacement})");
        let value = format!("if ({source}) =~ {pattern} then {replaced} else {}", label_value(&target));
        Ok(vector.with_label(&target, &value).pipe("bySeries()"))
    }

    fn label_join(&mut self, vector: Vector, arguments: &[PromExpr]) -> Result<Vector> {
        let target = column(arguments[1].text()).map_err(|error| error.at(arguments[1].span))?;
        let separator = format!(" + {} + ", self.text(arguments[2].text())?);
        let mut parts = Vec::new();
        for source in &arguments[3..] {
            parts.push(format!("({})", self.label_value(source.text()).map_err(|error| error.at(source.span))?));
        }
        let joined = if parts.is_empty() { quote_string("") } else { parts.join(&separator) };
        Ok(vector.with_label(&target, &joined).pipe("bySeries()"))
    }

    fn absent(&mut self, arguments: &[PromExpr], grid: &StepGrid, span: Span) -> Result<Vector> {
        let (present, matchers) = match &arguments[0].kind {
            PromExprKind::Range(range) => {
                let samples = self.samples(arguments, grid)?;
                let matchers = if let RangeSource::Selector(matchers) = &range.source { &matchers[..] } else { &[] };
                (samples.placement.restore(samples.reduce("lastOverTime", &[], span), grid), matchers)
            }
            PromExprKind::Selector(matchers, _) => (self.vector(&arguments[0], grid)?, &matchers[..]),
            _ => (self.vector(&arguments[0], grid)?, &[][..]),
        };
        let nothing = GroupingColumns::of(Vec::new(), false);
        let mut vector = present.at(span).pipe(format!("absent(grid: {grid})")).reduced_to(&nothing);
        let is_alone =
            |matcher: &LabelMatcher| matchers.iter().filter(|other| other.label == matcher.label).count() == 1;
        let is_fixed =
            |it: &&LabelMatcher| it.label != METRIC_NAME && !it.negated && !it.is_regex && !it.value.is_empty();
        let fixed: Vec<&LabelMatcher> = matchers.iter().filter(is_fixed).filter(|it| is_alone(it)).collect();
        for LabelMatcher { label, value, .. } in &fixed {
            vector = vector.pipe(format!("set(key: {}, value: {})", self.text(label)?, self.text(value)?));
        }
        Ok(if fixed.is_empty() { vector } else { vector.pipe("bySeries()") })
    }
}

fn over_time(
    samples: &RangeVector,
    helper: &str,
    parameters: Vec<(&str, LoweredScalar)>,
    grid: &StepGrid,
    span: Span,
) -> Result<Vector> {
    if samples.placement.pinned && parameters.iter().any(|(_, value)| value.varies()) {
        return Err(unsupported("factors that change from step to step on a range with `@` are"));
    }
    Ok(samples.placement.restore(samples.reduce(helper, &parameters, span).name_dropped(), grid))
}

/// The same samples at every step, with another quantile each time: each sample is made a series of its own.
fn pinned_quantile(samples: &RangeVector, q: &LoweredScalar, grid: &StepGrid, span: Span) -> Vector {
    let each = samples.raw().at(span).unnamed().assign("_sample", "string(v: r._time)");
    let quantile = format!("quantileSeries({}, labels: [\"_sample\"], mode: \"except\")", q.argument("q"));
    each.pipe(format!("onEveryStep(grid: {grid})")).pipe(quantile)
}

fn histogram(buckets: Vector, helper: &str, names: &[&str], scalars: &[LoweredScalar]) -> Vector {
    let arguments: Vec<String> = names.iter().zip(scalars).map(|(name, value)| value.argument(name)).collect();
    let key = GroupingColumns::of(vec!["le".into()], true);
    buckets.pipe(format!("{helper}({})", arguments.join(", "))).reduced_to(&key)
}
