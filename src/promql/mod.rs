//! PromQL: its parser and checker, and its translation to Flux, which is its only implementation.

mod ast;
mod check;
mod functions;
pub(crate) mod helpers;
mod lexer;
mod lower;
mod panel;
mod parser;
mod translation;
mod variables;
#[cfg(test)]
mod tests;

use crate::context::with_deep_stack;
use crate::diagnostic::{Error, FileId, Result, invalid};
use crate::time::MINUTE;
pub(crate) use ast::{METRIC_NAME, ResultType};
pub(crate) use lexer::{parse_duration, unquote};
pub(crate) use lower::series_script;
pub(crate) use panel::{DEFAULT_SCRAPE_INTERVAL, PanelQuery, PanelSteps, Shape, VariableOptions};
pub(crate) use translation::{Findings, Form, Translation, comment, for_grafana, short_script};
pub(crate) use variables::{Variable, VariableContent, Variables};

/// A PromQL expression, and where and when to evaluate it. Times and durations are in nanoseconds.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub text: String,
    pub bucket: String,
    pub layout: MetricLayout,
    pub timing: Timing,
    /// How far back an instant selector looks for a sample.
    pub lookback: i64,
    pub panel: PanelQuery,
}

/// The times at which a query is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    /// An instant query at `now()`.
    Now,
    Instant(i64),
    Range {
        start: i64,
        end: i64,
        step: i64,
    },
    /// A range query over `v.timeRangeStart`, `v.timeRangeStop` and `v.windowPeriod`.
    Dashboard,
}

/// Where a bucket keeps the metric name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(feature = "cli", value(rename_all = "snake_case"))]
pub(crate) enum MetricLayout {
    /// In `_field`
    #[default]
    Field,
    /// In `_measurement`, with fields such as `counter`, `gauge` or `value`
    Measurement,
    /// In both, joined by an underscore
    MeasurementField,
}

/// In [`MetricLayout::MeasurementField`], the field of a metric whose whole name is its measurement.
const WHOLE_NAME_FIELD: &str = METRIC_NAME;

impl MetricLayout {
    const ALL: [MetricLayout; 3] = [MetricLayout::Field, MetricLayout::Measurement, MetricLayout::MeasurementField];

    /// Its name in options and scripts.
    pub(crate) fn name(self) -> &'static str {
        ["field", "measurement", "measurement_field"][self as usize]
    }

    /// The measurement and field to store a metric under, so that it is read back with its name and meets no other.
    pub(crate) fn measurement_and_field(self, metric: &str) -> (&str, &str) {
        match self {
            MetricLayout::Field => ("prometheus", metric),
            MetricLayout::Measurement => (metric, "value"),
            MetricLayout::MeasurementField => metric
                .split_once('_')
                .filter(|(_, field)| *field != WHOLE_NAME_FIELD)
                .unwrap_or((metric, WHOLE_NAME_FIELD)),
        }
    }
}

impl std::str::FromStr for MetricLayout {
    type Err = Error;

    fn from_str(name: &str) -> Result<MetricLayout> {
        let unknown = || invalid!("unknown layout `{name}`: use field, measurement or measurement_field");
        MetricLayout::ALL.into_iter().find(|layout| layout.name() == name).ok_or_else(unknown)
    }
}

impl Query {
    /// A query with the default layout and Prometheus's lookback of five minutes.
    pub(crate) fn new(text: impl Into<String>, bucket: impl Into<String>, timing: Timing) -> Query {
        Query {
            text: text.into(),
            bucket: bucket.into(),
            layout: MetricLayout::Field,
            timing,
            lookback: 5 * MINUTE,
            panel: PanelQuery::default(),
        }
    }

    fn is_instant(&self) -> bool {
        match self.timing {
            Timing::Now | Timing::Instant(_) => true,
            Timing::Range { .. } => false,
            Timing::Dashboard => self.panel.steps == PanelSteps::Instant,
        }
    }

    fn checked(&self, file: FileId) -> Result<ast::PromExpr> {
        let expr = parser::parse_query(&self.text, file, &self.panel.variables)?;
        check::check(&expr).map(|()| expr)
    }
}

/// The names of all functions and aggregations.
pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    functions::FUNCTIONS.iter().map(|it| it.name).chain(functions::AGGREGATIONS.iter().map(|it| it.name))
}

/// The Flux program that answers a query. Errors point into `file`, which holds the query's text.
pub(crate) fn translate(query: &Query, form: Form, file: FileId) -> Result<Translation> {
    with_deep_stack(|| {
        let expr = query.checked(file)?;
        let (statements, result) = lower::lower(query, &expr)?;
        Translation::new(query, form, statements, result, expr.span)
    })
}

/// A Flux function without parameters that gives the series of an instant query, for use in a [`short_script`].
pub(crate) fn translate_to_function(query: &Query, file: FileId) -> Result<String> {
    with_deep_stack(|| {
        let expr = query.checked(file)?;
        check::expect(&expr, &[ResultType::Scalar, ResultType::Vector], "a rule")?;
        lower::lower_to_function(query, &expr)
    })
}
