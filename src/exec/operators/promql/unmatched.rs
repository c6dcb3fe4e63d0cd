//! Explains, in PromQL's words, a match of two vectors that found nothing.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::series::narrowed;
use crate::codec::prometheus::label_columns;
use crate::context::{Context, Language};
use crate::diagnostic::{Error, Span, invalid};
use crate::frame::{Frame, Names};

/// The values that each label has on one side.
type LabelValues<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Follows a match that is made batch by batch, until it finds a pair.
pub(crate) struct MatchWatch {
    key: Names,
    span: Span,
    /// The matching labels of the left and the right series so far, or nothing once two have been equal.
    unmatched: Mutex<Option<[Vec<Frame>; 2]>>,
}

impl MatchWatch {
    /// Only a query in PromQL is watched.
    pub(crate) fn new(key: Names, span: Span, context: &Context) -> MatchWatch {
        let unmatched = (context.language() == Language::Promql).then(Default::default);
        MatchWatch { key, span, unmatched: Mutex::new(unmatched) }
    }

    /// Notes the series of a batch, and whether any two of them are partners.
    pub(crate) fn saw(&self, sides: [&[Frame]; 2], has_pair: bool) {
        let mut unmatched = self.unmatched.lock();
        unmatched.take_if(|_| has_pair);
        for (seen, side) in unmatched.iter_mut().flatten().zip(sides) {
            seen.extend(narrowed(side, &self.key).iter().map(|frame| frame.with_single_rows([]).detached()));
        }
    }

    /// The warning, if both sides had series and none a partner.
    pub(crate) fn warning(&self) -> Option<Error> {
        let [left, right] = self.unmatched.lock().take()?;
        explain_unmatched(&left, &right).map(|warning| warning.at(self.span).label("no series finds a partner"))
    }
}

/// Why no series on the left has the labels of one on the right. There is no reason if a side has no series.
pub(crate) fn explain_unmatched(left: &[Frame], right: &[Frame]) -> Option<Error> {
    if [left, right].iter().any(|side| side.iter().all(|frame| frame.tables() == 0)) {
        return None;
    }
    let (left, right) = (label_values(left), label_values(right));
    let (mut causes, mut differing, mut shared) = (Vec::new(), Vec::new(), Vec::new());
    for name in left.keys().chain(right.keys()).copied().collect::<BTreeSet<_>>() {
        let cause = match (left.get(name), right.get(name)) {
            (Some(ours), Some(theirs)) if !ours.is_disjoint(theirs) => {
                shared.push(name);
                continue;
            }
            (Some(ours), Some(theirs)) => {
                format!("`{name}` differs ({:?} on the left, {:?} on the right)", ours.first()?, theirs.first()?)
            }
            (Some(_), None) => format!("only the left has `{name}`"),
            (None, _) => format!("only the right has `{name}`"),
        };
        causes.push(cause);
        differing.push(name);
    }
    let (differing, shared) = (differing.join(", "), shared.join(", "));
    let warning = if causes.is_empty() {
        invalid!("the match found nothing: no two series agree in all of {shared}")
            .help("match on fewer labels, with `on (...)` or `ignoring (...)`")
    } else {
        invalid!("the match found nothing: {}", causes.join("; "))
            .help(format!("write `ignoring ({differing})` or `on ({shared})` after the operator"))
    };
    Some(warning)
}

fn label_values(side: &[Frame]) -> LabelValues<'_> {
    let mut all = LabelValues::new();
    for (name, column) in side.iter().flat_map(label_columns).filter(|(_, column)| column.is_key()) {
        for value in column.array.cells().filter_map(|cell| cell.as_str()).filter(|value| !value.is_empty()) {
            all.entry(name).or_default().insert(value);
        }
    }
    all
}
