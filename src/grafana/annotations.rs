//! The queries that mark events on a dashboard's graphs.

use serde_json::{Value, json};

use super::panels::min_step;
use super::{DashboardTranslator, remove_keys, text};
use crate::promql::{PanelQuery, PanelSteps, Shape};

/// The keys of an annotation that the Flux takes the place of.
const PROMETHEUS_KEYS: [&str; 6] = ["expr", "step", "titleFormat", "textFormat", "tagKeys", "useValueForTime"];

/// The step of an annotation that names none.
const DEFAULT_STEP: &str = "60s";

impl DashboardTranslator<'_> {
    pub(super) fn annotation(&mut self, annotation: &mut Value) {
        // Newer dashboards keep the query in `target`.
        let expr = [&annotation["target"]["expr"], &annotation["expr"]].into_iter().find_map(Value::as_str);
        if !self.data_sources.means_prometheus(&annotation["datasource"]).unwrap_or(expr.is_some()) {
            return;
        }
        if let Some(expr) = expr.filter(|expr| !expr.trim().is_empty()) {
            let tag_labels = text(annotation, "tagKeys").split(',').map(str::trim).filter(|label| !label.is_empty());
            let shape = Shape::Annotations {
                title: text(annotation, "titleFormat").into(),
                text: text(annotation, "textFormat").into(),
                tag_labels: tag_labels.map(String::from).collect(),
                value_is_time: annotation["useValueForTime"] == true || annotation["useValueForTime"] == "on",
            };
            let step = min_step(&annotation["target"]["interval"]).or(min_step(&annotation["step"]));
            let min_step = step.or(Some(DEFAULT_STEP.into()));
            let settings = PanelQuery { steps: PanelSteps::Aligned, min_step, shape, ..self.base.panel.clone() };
            let (flux, is_translated) =
                self.flux(&format!("annotation {:?}", text(annotation, "name")), expr, settings);
            if is_translated {
                remove_keys(annotation, &PROMETHEUS_KEYS);
            }
            annotation["target"] = json!({"refId": "Anno", "query": flux});
        }
        annotation["datasource"] = self.data_sources.replacement(&annotation["datasource"]);
    }
}
