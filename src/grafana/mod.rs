//! Translates a Grafana dashboard for Prometheus into one for the InfluxDB data source in Flux mode.
//!
//! The dashboard is edited as JSON, so that all which has nothing to do with Prometheus stays as it was.

mod annotations;
mod data_sources;
mod panels;
mod variables;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

use crate::diagnostic::{Error, Result, Sources, bail, invalid};
use crate::flux::quote_string;
use crate::promql::{self, Findings, Form, PanelQuery, Query};
use data_sources::DataSources;

struct DashboardTranslator<'a> {
    /// The bucket, layout and settings that all queries share.
    base: Query,
    form: Form,
    data_sources: DataSources,
    /// The IDs of the library panels that the file holds.
    exported_panels: Vec<String>,
    sources: &'a Sources,
    findings: &'a mut Findings,
}

/// The translated dashboard, as JSON. `base` gives the bucket, layout, lookback and scrape interval of its queries.
pub(crate) fn translate_dashboard(
    json: &str,
    base: &Query,
    form: Form,
    sources: &Sources,
    findings: &mut Findings,
) -> Result<String> {
    let mut file: Value = serde_json::from_str(json).map_err(|error| invalid!("this is not valid JSON: {error}"))?;
    // Grafana's API wraps a dashboard, and its page for imports takes a bare one.
    let mut dashboard = file.get_mut("dashboard").map(Value::take).unwrap_or(file);
    if !["panels", "rows"].iter().any(|key| dashboard[key].is_array()) {
        bail!("this is not a dashboard in Grafana's classic JSON model: it has no `panels`");
    }
    let variables = Arc::new(variables::declared(&dashboard));
    let base = Query { panel: PanelQuery { variables, ..base.panel.clone() }, ..base.clone() };
    let mut translator = DashboardTranslator {
        base,
        form,
        data_sources: DataSources::of(&dashboard),
        exported_panels: panels::exported_panels(&dashboard),
        sources,
        findings,
    };
    items_mut(&mut dashboard, "/templating/list").for_each(|variable| translator.variable(variable));
    items_mut(&mut dashboard, "/annotations/list").for_each(|annotation| translator.annotation(annotation));
    translator.panels_in(&mut dashboard);
    translator.library_panels(&mut dashboard);
    translator.data_sources.declare_in(&mut dashboard);
    if let Some(warning) = translator.data_sources.merged() {
        translator.warn("the data sources", warning);
    }
    Ok(format!("{dashboard:#}\n"))
}

impl DashboardTranslator<'_> {
    /// The Flux for the query at `place`, and whether it could be translated. If not, the Flux fails with the cause, so
    /// that the dashboard shows that too.
    fn flux(&mut self, place: &str, text: &str, panel: PanelQuery) -> (String, bool) {
        let query = Query { text: text.into(), panel, ..self.base.clone() };
        match promql::translate(&query, self.form, self.sources.add("query", text)) {
            Ok(translation) => {
                for call in &translation.nonstandard {
                    self.warn(place, format!("InfluxDB lacks {call}, so this query runs only on Millrace"));
                }
                (translation.flux, true)
            }
            Err(error) => {
                let cause = query.panel.variables.defused(&format!("this query could not be translated: {error}"));
                let script =
                    format!("{}die(msg: {})\n", promql::comment(&format!("PromQL: {text}")), quote_string(&cause));
                self.fail(place, error);
                (promql::for_grafana(&script, &query.panel.variables).unwrap_or_default(), false)
            }
        }
    }

    fn fail(&mut self, place: &str, error: Error) {
        self.findings.failures.push(error.context(place));
    }

    fn warn(&mut self, place: &str, message: impl Into<String>) {
        self.findings.warnings.push(Error::invalid(message).context(place));
    }
}

/// The objects in the array at a JSON pointer. There are none if it is anything else.
fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

/// As [`items_mut`], for reading.
fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten().filter(|item| item.is_object())
}

/// The string under `key`, or else an empty one.
fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn remove_keys(object: &mut Value, keys: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|key, _| !keys.contains(&&**key));
    }
}

/// The object under `key`, which is made if there is none.
fn object_mut<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent[key].is_object() {
        parent[key] = Value::Object(serde_json::Map::new());
    }
    &mut parent[key]
}
