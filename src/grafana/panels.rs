//! Panels and their queries, which Grafana's JSON calls targets.

use serde_json::{Value, json};

use super::data_sources::seems_promql;
use super::{DashboardTranslator, items, items_mut, object_mut, remove_keys, text};
use crate::diagnostic::invalid;
use crate::promql::{PanelQuery, PanelSteps, Shape};

/// The keys of a target that the Flux takes the place of.
const PROMETHEUS_KEYS: [&str; 11] = [
    "expr",
    "legendFormat",
    "format",
    "instant",
    "range",
    "interval",
    "intervalFactor",
    "step",
    "metric",
    "editorMode",
    "exemplar",
];

impl DashboardTranslator<'_> {
    /// Translates the panels of a dashboard or of a row, at any depth.
    pub(super) fn panels_in(&mut self, parent: &mut Value) {
        items_mut(parent, "/rows").for_each(|row| self.panels_in(row));
        items_mut(parent, "/panels").for_each(|panel| self.panel(panel));
    }

    /// Translates the library panels that were exported with a dashboard.
    pub(super) fn library_panels(&mut self, dashboard: &mut Value) {
        let elements: Vec<&mut Value> = match dashboard.get_mut("__elements") {
            Some(Value::Object(by_uid)) => by_uid.values_mut().collect(),
            Some(Value::Array(all)) => all.iter_mut().collect(),
            _ => Vec::new(),
        };
        for model in elements.into_iter().filter_map(|element| element.get_mut("model")).filter(|it| it.is_object()) {
            self.panel(model);
        }
    }

    fn panel(&mut self, panel: &mut Value) {
        self.panels_in(panel);
        let place = format!("panel {:?} (id {})", text(panel, "title"), panel["id"]);
        if let Some(uid) = panel["libraryPanel"]["uid"].as_str() {
            if self.exported_panels.iter().any(|known| known == uid) {
                self.warn(&place, "it is a library panel, so Grafana uses its own copy if it has one");
            } else if panel["targets"].is_null() {
                let error = invalid!("it is a library panel, whose queries are not in the file");
                self.fail(&place, error.help("export the dashboard for use in another instance"));
            }
        }
        let (own_source, panel_type) = (panel["datasource"].clone(), text(panel, "type").to_string());
        let taken: Vec<Value> = items(panel, "/targets").map(|target| target["refId"].clone()).collect();
        let mut free_ids = ('A'..='Z').map(|letter| Value::from(letter.to_string())).filter(|id| !taken.contains(id));
        let tables = items(panel, "/targets").filter(|it| it["format"] == "table" && it["hide"] != true).count();
        let (mut legends, mut has_promql) = (Vec::new(), false);
        for target in items_mut(panel, "/targets") {
            let is_mixed = own_source == "-- Mixed --" || own_source["uid"] == "-- Mixed --";
            let source =
                if target["datasource"].is_null() && !is_mixed { &own_source } else { &target["datasource"] }.clone();
            if !self.data_sources.means_prometheus(&source).unwrap_or(seems_promql(&panel_type, target)) {
                continue;
            }
            // Grafana would give it one when it loads the panel, but the legend's override must name it now.
            if text(target, "refId").is_empty() {
                target["refId"] = free_ids.next().unwrap_or_default();
            }
            has_promql |= !is_mixed;
            if self.target(target, &place, tables > 1) {
                legends.push(name_by_field(&target["refId"]));
            }
            target["datasource"] = self.data_sources.replacement(&source);
        }
        if self.data_sources.means_prometheus(&own_source).unwrap_or(has_promql) {
            // A panel without a data source of its own follows its first query.
            let first = items(panel, "/targets").next().map(|target| target["datasource"].clone());
            let followed = first.filter(|_| own_source.is_null());
            panel["datasource"] = followed.unwrap_or_else(|| self.data_sources.replacement(&own_source));
        }
        if !legends.is_empty() && text(&panel["fieldConfig"]["defaults"], "displayName").is_empty() {
            // They go first, so that the panel's own overrides find the series under their legends.
            legends.extend(items(panel, "/fieldConfig/overrides").cloned());
            let field_config = object_mut(panel, "fieldConfig");
            object_mut(field_config, "defaults");
            field_config["overrides"] = legends.into();
        }
    }

    /// Says whether its series have a legend.
    fn target(&mut self, target: &mut Value, panel: &str, is_one_of_tables: bool) -> bool {
        let (id, expr) = (text(target, "refId"), text(target, "expr"));
        let place = format!("{panel}, query {id}");
        if expr.trim().is_empty() {
            // Grafana sends no query that is empty.
            remove_keys(target, &PROMETHEUS_KEYS);
            return false;
        }
        let legend = Some(text(target, "legendFormat")).filter(|legend| *legend != "__auto").unwrap_or_default();
        let shape = match text(target, "format") {
            "table" if is_one_of_tables => Shape::Table { value_column: format!("Value #{id}") },
            "table" => Shape::Table { value_column: "Value".into() },
            "heatmap" => Shape::Heatmap { legend: if legend.is_empty() { "{{le}}" } else { legend }.into() },
            _ => Shape::Series { legend: legend.into() },
        };
        let has_legend = matches!(&shape, Shape::Series { legend } | Shape::Heatmap { legend } if !legend.is_empty());
        let is_instant = target["instant"] == true && target["range"] != true;
        if target["instant"] == true && !is_instant {
            self.warn(&place, "it is both a range and an instant query, and only the range is kept");
        }
        if target["exemplar"] == true && !is_instant {
            self.warn(&place, "exemplars are left out");
        }
        let settings = PanelQuery {
            steps: if is_instant { PanelSteps::Instant } else { PanelSteps::Aligned },
            min_step: min_step(&target["interval"]),
            step_factor: target["intervalFactor"].as_f64().filter(|factor| *factor >= 1.0).unwrap_or(1.0),
            shape,
            ..self.base.panel.clone()
        };
        let (flux, is_translated) = self.flux(&place, expr, settings);
        if is_translated {
            remove_keys(target, &PROMETHEUS_KEYS);
        }
        target["query"] = flux.into();
        has_legend && is_translated
    }
}

/// A step as Grafana keeps it: text such as `1m` or `>1m`, or seconds.
pub(super) fn min_step(written: &Value) -> Option<String> {
    let text = written.as_str().map(String::from).or(written.as_f64().map(|seconds| seconds.to_string()))?;
    Some(text.trim_matches([' ', '<', '>']).to_string()).filter(|text| !text.is_empty())
}

/// An override that shows a query's series under their `_field` alone. Grafana would add their labels.
fn name_by_field(query_id: &Value) -> Value {
    json!({
        "matcher": {"id": "byFrameRefID", "options": query_id},
        "properties": [{"id": "displayName", "value": "${__field.name}"}],
    })
}

/// The IDs of the library panels that were exported with a dashboard.
pub(super) fn exported_panels(dashboard: &Value) -> Vec<String> {
    let by_uid = dashboard["__elements"].as_object().into_iter().flat_map(|all| all.values());
    by_uid.chain(items(dashboard, "/__elements")).map(|element| text(element, "uid").into()).collect()
}
