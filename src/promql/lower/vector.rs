//! A pipeline under construction, and what is known about its labels.

use std::collections::BTreeSet;

use crate::diagnostic::{Result, Span, bail};
use crate::flux::{is_identifier, quote_name, quote_string};
use crate::promql::ast::{Grouping, METRIC_NAME};
use crate::promql::functions::unsupported;

pub(crate) const FIELD: &str = "_field";

/// The columns that hold samples or that helpers compute in, and so cannot be labels.
const RESERVED: &str = "_time _value _start _stop _field _lv _rv _gap _step _n _sum _lost _scaled _mean _at _squares \
    _q _isNumber _rank _first _last _from _to _x _y _xx _xy _before _slope _isNaN _order _partners _isOwn _keep _le \
    _total _top _valid _below _lower _found _low _high _sample";

/// An instant vector as a Flux pipeline.
#[derive(Clone)]
pub(crate) struct Vector {
    /// The source, and then each call that it is piped through, with the PromQL that it comes from.
    steps: Vec<(String, Span)>,
    /// The PromQL that further steps come from.
    pub source: Span,
    /// The start of a name for it.
    pub stem: String,
    pub naming: Naming,
    /// Labels that every series has a column for, which may be empty. Other labels are never empty.
    pub filled: BTreeSet<String>,
    /// Tables were merged, so any label may be null.
    pub padded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    Unnamed,
    /// All series have the same metric name.
    Single,
    /// Series may differ in their names alone.
    Mixed,
}

/// The column that holds a label.
pub(crate) fn column(label: &str) -> Result<String> {
    match label {
        METRIC_NAME => Ok(FIELD.into()),
        "" => bail!("a label name cannot be empty"),
        "__type__" | "__unit__" => Err(unsupported("type and unit labels are")),
        _ if RESERVED.split(' ').any(|name| name == label) => {
            bail!("`{label}` cannot be a label, because the translation uses that column")
        }
        _ => Ok(label.into()),
    }
}

pub(crate) fn columns(labels: &[String]) -> Result<Vec<String>> {
    let mut seen = BTreeSet::new();
    labels.iter().filter(|label| seen.insert(*label)).map(|label| column(label)).collect()
}

/// A column of the row called `row`.
pub(crate) fn member(row: &str, column: &str) -> String {
    if is_identifier(column) { format!("{row}.{column}") } else { format!("{row}[{}]", quote_string(column)) }
}

/// A label's value in the row `r`, with a missing label as "".
pub(crate) fn label_value(column: &str) -> String {
    let member = member("r", column);
    format!("if exists {member} then {member} else \"\"")
}

/// A Flux array of string literals.
pub(crate) fn string_array<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    format!("[{}]", items.into_iter().map(|item| quote_string(item.as_ref())).collect::<Vec<_>>().join(", "))
}

/// A [`Grouping`] in terms of columns.
pub(crate) struct GroupingColumns {
    pub columns: Vec<String>,
    /// The names of Flux arrays with further columns, which a dashboard's variables choose.
    pub variable_columns: Vec<String>,
    pub except: bool,
}

impl GroupingColumns {
    pub(crate) fn new(grouping: &Grouping) -> Result<GroupingColumns> {
        Ok(GroupingColumns::of(columns(&grouping.labels)?, grouping.except))
    }

    pub(crate) fn of(columns: Vec<String>, except: bool) -> GroupingColumns {
        GroupingColumns { columns, variable_columns: Vec::new(), except }
    }

    /// Whether it names no column.
    pub(crate) fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.variable_columns.is_empty()
    }

    /// A Flux array of its columns and `others`.
    pub(crate) fn array(&self, others: &[&str]) -> String {
        let fixed: Vec<&str> = self.columns.iter().map(|it| &**it).chain(others.iter().copied()).collect();
        let fixed = (!fixed.is_empty()).then(|| string_array(fixed));
        let arrays = self.variable_columns.iter().cloned().chain(fixed);
        arrays.reduce(|all, more| format!("array.concat(arr: {all}, v: {more})")).unwrap_or("[]".into())
    }

    /// Whether series that differ in this column are kept apart.
    pub(crate) fn holds(&self, column: &str) -> bool {
        self.columns.iter().any(|named| named == column) != self.except && !(self.except && column == FIELD)
    }

    /// As arguments of a helper.
    pub(crate) fn arguments(&self) -> String {
        format!("labels: {}{}", self.array(&[]), if self.except { ", mode: \"except\"" } else { "" })
    }
}

impl Vector {
    pub(crate) fn new(head: String, source: Span) -> Vector {
        let (naming, filled) = (Naming::Unnamed, BTreeSet::new());
        Vector { steps: vec![(head, source)], source, stem: "series".into(), naming, filled, padded: false }
    }

    /// A pipeline that starts anew, with the same labels.
    pub(crate) fn restart(self, head: String, source: Span) -> Vector {
        Vector { steps: vec![(head, source)], source, ..self }
    }

    pub(crate) fn at(self, source: Span) -> Vector {
        Vector { source, ..self }
    }

    pub(crate) fn named(self, naming: Naming) -> Vector {
        Vector { naming, ..self }
    }

    /// Adds `|> call`.
    pub(crate) fn pipe(mut self, call: impl Into<String>) -> Vector {
        self.steps.push((call.into(), self.source));
        self
    }

    pub(crate) fn filter(self, predicate: &str) -> Vector {
        self.pipe(format!("filter(fn: (r) => {predicate})"))
    }

    pub(crate) fn assign(self, column: &str, value: &str) -> Vector {
        self.pipe(format!("map(fn: (r) => ({{r with {}: {value}}}))", quote_name(column)))
    }

    /// Computes each sample anew, which drops the metric name.
    pub(crate) fn with_value(self, value: &str) -> Vector {
        self.assign("_value", value).unnamed()
    }

    /// Writes a label. It stays outside the group key until the series are regrouped.
    pub(crate) fn with_label(mut self, column: &str, value: &str) -> Vector {
        if column == FIELD {
            self.naming = Naming::Mixed;
        }
        self.filled.insert(column.into());
        self.assign(column, value)
    }

    pub(crate) fn unnamed(mut self) -> Vector {
        self.filled.remove(FIELD);
        match self.naming {
            Naming::Unnamed => self,
            Naming::Single => self.pipe("drop(columns: [\"_field\"])"),
            Naming::Mixed => self.pipe("bySeries(without: [\"_field\"])"),
        }
        .named(Naming::Unnamed)
    }

    /// After a helper that drops the name itself.
    pub(crate) fn name_dropped(mut self) -> Vector {
        self.filled.remove(FIELD);
        self.named(Naming::Unnamed)
    }

    /// Gives every series these columns, so that Flux groups a missing label with an empty one.
    pub(crate) fn fill<'a>(self, columns: impl IntoIterator<Item = &'a String>) -> Vector {
        columns.into_iter().fold(self, |mut vector, column| match vector.filled.insert(column.clone()) {
            true => vector.pipe(format!("fill(column: {}, value: \"\")", quote_string(column))),
            false => vector,
        })
    }

    /// Fills the columns of `key` that may be null here, or empty in `other`.
    pub(crate) fn fill_for(self, key: &GroupingColumns, other: Option<&Vector>) -> Vector {
        let padded = self.padded || other.is_some_and(|other| other.padded);
        let named = key.columns.iter().filter(|_| padded);
        let may_hold = |column: &&String| key.holds(column) || !key.variable_columns.is_empty();
        self.fill(named.chain(other.iter().flat_map(|other| &other.filled)).filter(may_hold))
    }

    /// After a step that keeps only the labels of `key`.
    pub(crate) fn reduced_to(mut self, key: &GroupingColumns) -> Vector {
        self.filled.retain(|column| key.holds(column));
        self.padded &= key.except;
        if key.holds(FIELD) { self } else { self.named(Naming::Unnamed) }
    }

    pub(crate) fn as_name(&self) -> Option<&str> {
        if let [(head, _)] = &self.steps[..] { Some(&**head).filter(|head| !head.contains('(')) } else { None }
    }

    /// The text, and the origin of each step.
    pub(crate) fn into_parts(self) -> (String, Vec<Span>) {
        let (steps, origins): (Vec<_>, Vec<_>) = self.steps.into_iter().unzip();
        (steps.join("\n|> "), origins)
    }
}
