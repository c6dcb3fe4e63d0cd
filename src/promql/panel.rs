//! How a dashboard asks for a query: with which variables and steps, and in what shape it wants the result.

use std::sync::Arc;

use super::Variables;
use crate::time::SECOND;

/// What Grafana's Prometheus data source assumes unless it is told otherwise.
pub(crate) const DEFAULT_SCRAPE_INTERVAL: i64 = 15 * SECOND;

/// The settings of a query with [`Timing::Dashboard`](super::Timing::Dashboard).
#[derive(Clone, Debug)]
pub(crate) struct PanelQuery {
    pub variables: Arc<Variables>,
    pub steps: PanelSteps,
    /// The shortest step, as a duration of PromQL that may use variables. It also stands for the scrape interval.
    pub min_step: Option<String>,
    /// What the step is multiplied by.
    pub step_factor: f64,
    /// What `$__rate_interval` is worked out from.
    pub scrape_interval: i64,
    pub shape: Shape,
}

/// Where in a dashboard's range a query is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PanelSteps {
    /// At its start, and every step after that.
    FromStart,
    /// At the multiples of the step, as Grafana asks Prometheus.
    Aligned,
    /// At its end alone.
    Instant,
}

/// The tables that a dashboard wants. A legend or a title is text with labels in it, as in `{{job}}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Those of any other query.
    Plain,
    /// One for each series, with the legend as its `_field` unless that is empty.
    Series { legend: String },
    /// The same for a histogram's buckets, each without the counts of the lower ones.
    Heatmap { legend: String },
    /// One, with `Time`, the labels, and the values under this name.
    Table { value_column: String },
    /// One, with a row for each stretch of steps at which a series is not zero.
    Annotations { title: String, text: String, tag_labels: Vec<String>, value_is_time: bool },
    /// The options of a variable, in `_value`.
    Options(VariableOptions),
}

/// What a variable offers. But for the last, its query is a selector, which is looked for in the dashboard's range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum VariableOptions {
    LabelValues(String),
    LabelNames,
    /// Each series, as `name{label="value"}`.
    Series,
    /// The same for the result of an instant query, followed by the value and the time in milliseconds.
    Samples,
}

impl Default for PanelQuery {
    fn default() -> PanelQuery {
        PanelQuery {
            variables: Arc::default(),
            steps: PanelSteps::FromStart,
            min_step: None,
            step_factor: 1.0,
            scrape_interval: DEFAULT_SCRAPE_INTERVAL,
            shape: Shape::Plain,
        }
    }
}
