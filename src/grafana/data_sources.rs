//! Which of a dashboard's references mean Prometheus, and what takes their place.
//!
//! A variable or an input that chose a Prometheus data source now chooses an InfluxDB one. Any other reference gets a
//! new variable of that kind, so the dashboard imports wherever there is such a data source.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{items, items_mut, text};

const INFLUXDB: &str = "influxdb";

pub(super) struct DataSources {
    /// The plugin of each input and data source variable, by name.
    plugins: BTreeMap<String, String>,
    /// The names of the data sources that some panel seems to ask for PromQL.
    asked_for_promql: BTreeSet<String>,
    /// The name for a new variable, and those of the data sources that it stands for. The default's is empty.
    fallback: String,
    replaced: BTreeSet<String>,
}

/// The name or the ID in a reference, which is empty for the default data source.
fn name_of(reference: &Value) -> &str {
    reference.as_str().or(reference["uid"].as_str()).filter(|name| *name != "default").unwrap_or_default()
}

/// Whether a target seems to hold PromQL. Loki's queries have the same key.
pub(super) fn seems_promql(panel_type: &str, target: &Value) -> bool {
    target["expr"].is_string() && panel_type != "logs"
}

fn add_sources_of_promql(parent: &Value, names: &mut BTreeSet<String>) {
    for target in items(parent, "/targets").filter(|target| seems_promql(text(parent, "type"), target)) {
        names.extend([parent, target].map(|it| name_of(&it["datasource"]).to_string()));
    }
    items(parent, "/rows").chain(items(parent, "/panels")).for_each(|inner| add_sources_of_promql(inner, names));
}

/// Whether a plugin takes PromQL.
fn takes_promql(plugin: &str) -> bool {
    plugin.contains("prometheus") || plugin.contains("victoriametrics-") && !plugin.contains("logs")
}

impl DataSources {
    pub(super) fn of(dashboard: &Value) -> DataSources {
        let inputs = items(dashboard, "/__inputs").map(|input| (input, "pluginId"));
        let variables = items(dashboard, "/templating/list").map(|variable| (variable, "query"));
        let choosers = inputs.chain(variables).filter(|(chooser, _)| chooser["type"] == "datasource");
        let plugins =
            choosers.map(|(chooser, key)| (text(chooser, "name").into(), text(chooser, key).into())).collect();
        let mut fallback = String::from(INFLUXDB);
        while items(dashboard, "/templating/list").any(|variable| variable["name"] == fallback) {
            fallback.push('_');
        }
        let mut asked_for_promql = BTreeSet::from([String::new()]);
        add_sources_of_promql(dashboard, &mut asked_for_promql);
        DataSources { plugins, asked_for_promql, fallback, replaced: BTreeSet::new() }
    }

    /// The plugin of the variable or input that a reference names.
    fn chosen_plugin(&self, reference: &Value) -> Option<&str> {
        let id = reference.as_str().or(reference["uid"].as_str())?;
        id.starts_with(['$', '['])
            .then(|| self.plugins.get(id.trim_matches(['$', '{', '}', '[', ']'])))?
            .map(|it| &**it)
    }

    /// Whether a reference means Prometheus, if it says. Old dashboards give only a name, or nothing for the default.
    pub(super) fn means_prometheus(&self, reference: &Value) -> Option<bool> {
        let name = name_of(reference).to_lowercase();
        match self.chosen_plugin(reference).or(reference["type"].as_str()) {
            Some(plugin) => Some(takes_promql(plugin)),
            None if name.starts_with("-- ") || name.contains("loki") => Some(false),
            None => name.contains("prometheus").then_some(true),
        }
    }

    /// Whether a reference is to the default data source, or to one that a panel seems to ask for PromQL.
    pub(super) fn is_asked_for_promql(&self, reference: &Value) -> bool {
        self.asked_for_promql.contains(name_of(reference))
    }

    /// A warning, if the new variable stands for several data sources.
    pub(super) fn merged(&self) -> Option<String> {
        let names: Vec<_> = self.replaced.iter().filter(|name| !name.is_empty()).map(|it| format!("{it:?}")).collect();
        (names.len() > 1).then(|| format!("{} all become `{}`, and read one bucket", names.join(", "), self.fallback))
    }

    /// What takes the place of a reference that means Prometheus.
    pub(super) fn replacement(&mut self, reference: &Value) -> Value {
        if self.chosen_plugin(reference).is_some() {
            return json!({"type": INFLUXDB, "uid": reference.get("uid").unwrap_or(reference)});
        }
        self.replaced.insert(name_of(reference).into());
        json!({"type": INFLUXDB, "uid": format!("${{{}}}", self.fallback)})
    }

    /// Makes the dashboard's inputs, requirements and variables ask for InfluxDB.
    pub(super) fn declare_in(&self, dashboard: &mut Value) {
        for input in items_mut(dashboard, "/__inputs").filter(|input| takes_promql(text(input, "pluginId"))) {
            input["pluginId"] = INFLUXDB.into();
            input["pluginName"] = "InfluxDB".into();
            input["label"] = "InfluxDB".into();
        }
        for plugin in items_mut(dashboard, "/__requires").filter(|plugin| takes_promql(text(plugin, "id"))) {
            plugin["id"] = INFLUXDB.into();
            plugin["name"] = "InfluxDB".into();
        }
        for variable in items_mut(dashboard, "/templating/list") {
            if variable["type"] == "datasource" && takes_promql(text(variable, "query")) {
                variable["query"] = INFLUXDB.into();
                // These name data sources of the old kind.
                variable["current"] = json!({});
                variable["options"] = json!([]);
                variable["regex"] = "".into();
            }
        }
        if !self.replaced.is_empty() {
            let chooser = json!({
                "type": "datasource",
                "name": self.fallback,
                "label": "Data source",
                "query": INFLUXDB,
                "refresh": 1,
                "current": {},
                "options": [],
            });
            let others = items(dashboard, "/templating/list").cloned();
            let list: Value = [chooser].into_iter().chain(others).collect();
            super::object_mut(dashboard, "templating")["list"] = list;
        }
    }
}
