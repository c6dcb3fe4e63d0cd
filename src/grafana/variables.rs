//! A dashboard's variables, and the queries that give their options.

use serde_json::Value;

use super::{DashboardTranslator, items, text};
use crate::diagnostic::invalid;
use crate::promql::{
    METRIC_NAME, PanelQuery, PanelSteps, Shape, Variable, VariableContent, VariableOptions, Variables,
};

/// The selector for all series.
const EVERYTHING: &str = r#"{__name__=~".+"}"#;

/// What the dashboard says of each of its variables.
pub(super) fn declared(dashboard: &Value) -> Variables {
    let describe = |variable: &Value| {
        let (_, options) = read_query(query_text(variable));
        let listed = listed_values(variable);
        let are_all = |test: fn(&str) -> bool| !listed.is_empty() && listed.iter().all(|value| test(value));
        let holds = if are_all(|value| value.parse::<f64>().is_ok()) {
            VariableContent::Numbers
        } else if are_all(is_name) || options == VariableOptions::LabelValues(METRIC_NAME.into()) {
            VariableContent::Names
        } else {
            VariableContent::Unknown
        };
        let described = Variable { is_multiple: variable["multi"] == true || variable["includeAll"] == true, holds };
        (text(variable, "name").to_string(), described)
    };
    Variables::Declared(items(dashboard, "/templating/list").map(describe).collect())
}

/// The values of a variable whose author has typed them in. An option may have a title, as in `title : value`.
fn listed_values(variable: &Value) -> Vec<&str> {
    if !matches!(text(variable, "type"), "custom" | "constant" | "textbox") {
        return Vec::new();
    }
    let options = query_text(variable).split(',');
    options.map(|option| option.rsplit(" : ").next().unwrap_or(option).trim()).filter(|it| !it.is_empty()).collect()
}

/// Whether a value could name a metric or a label, and so is neither a number nor a duration.
fn is_name(value: &str) -> bool {
    value.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && value.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | ':'))
}

/// Newer dashboards keep it in an object.
fn query_text(variable: &Value) -> &str {
    variable["query"].as_str().unwrap_or(text(&variable["query"], "query")).trim()
}

/// The PromQL in a variable's query, and what of its result the variable offers.
fn read_query(query: &str) -> (String, VariableOptions) {
    let argument =
        |function: &str| Some(query.strip_prefix(function)?.trim().strip_prefix('(')?.strip_suffix(')')?.trim());
    // Grafana looks for such a pattern anywhere in a name.
    let named_like = |pattern: &str| {
        format!(r#"{{{METRIC_NAME}!="", {METRIC_NAME}=~{}}}"#, Value::from(format!(".*(?:{pattern}).*")))
    };
    if let Some(arguments) = argument("label_values") {
        let (selector, label) = arguments.rsplit_once(',').unwrap_or(("", arguments));
        let selector = if selector.trim().is_empty() { EVERYTHING } else { selector };
        (selector.into(), VariableOptions::LabelValues(label.trim().trim_matches('"').into()))
    } else if let Some(metrics) = argument("label_names") {
        let selector = match metrics {
            "" => EVERYTHING.into(),
            selector if selector.ends_with('}') && selector.contains('=') => selector.into(),
            pattern => named_like(pattern),
        };
        (selector, VariableOptions::LabelNames)
    } else if let Some(pattern) = argument("metrics") {
        (named_like(pattern), VariableOptions::LabelValues(METRIC_NAME.into()))
    } else if let Some(expr) = argument("query_result") {
        (expr.into(), VariableOptions::Samples)
    } else {
        (query.into(), VariableOptions::Series)
    }
}

impl DashboardTranslator<'_> {
    pub(super) fn variable(&mut self, variable: &mut Value) {
        let place = format!("variable {:?}", text(variable, "name"));
        let means_prometheus = self.data_sources.means_prometheus(&variable["datasource"]);
        if let Some(all) = variable["allValue"].as_str().filter(|_| means_prometheus != Some(false)) {
            // Grafana does not escape this value. It stood in a string of PromQL's, and now stands in a regex literal.
            variable["allValue"] = all.replace(r"\\", r"\").replace(r"\/", "/").replace('/', r"\/").into();
        }
        if means_prometheus == Some(false) {
            return;
        }
        if means_prometheus.is_none() && !self.data_sources.is_asked_for_promql(&variable["datasource"]) {
            return self.warn(&place, "no panel asks its data source for PromQL, so it stays as it is");
        }
        if let Some(nested) = listed_values(variable).into_iter().find(|value| value.starts_with('$')) {
            self.warn(
                &place,
                format!("its option {nested:?} is a variable itself, which a Flux query does not expand"),
            );
        }
        if variable["type"] == "adhoc" {
            self.fail(&place, invalid!("Grafana applies ad hoc filters to no Flux query"));
        }
        if variable["type"] != "query" {
            return;
        }
        if !query_text(variable).is_empty() {
            let (promql, options) = read_query(query_text(variable));
            let settings =
                PanelQuery { steps: PanelSteps::Instant, shape: Shape::Options(options), ..self.base.panel.clone() };
            let (flux, _) = self.flux(&place, &promql, settings);
            if !text(variable, "definition").is_empty() {
                variable["definition"] = flux.clone().into();
            }
            variable["query"] = flux.into();
        }
        variable["datasource"] = self.data_sources.replacement(&variable["datasource"]);
    }
}
