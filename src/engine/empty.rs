//! Says why a result has no rows, when the buckets that it read can tell.

use std::collections::BTreeSet;

use super::Program;
use crate::context::{Context, Language};
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{FIELD, Frame, MEASUREMENT};
use crate::plan::{Op, Plan, Scan, topological};
use crate::promql::METRIC_NAME;
use crate::provider::{Demand, Edge, ScanRequest};
use crate::time::{self, Interval};

const MOST_LISTED: usize = 8;

impl Program {
    /// Adds a warning for each scan that left a result without rows. `has_rows` tells of each result in turn.
    pub(crate) fn explain_empty_results(&self, has_rows: &[bool]) {
        let context = self.context();
        let results = self.roots().iter().zip(self.plans()).filter(|(root, _)| root.name.is_some());
        let empty: Vec<_> =
            results.zip(has_rows).filter(|(_, has_rows)| !**has_rows).map(|((_, it), _)| it.clone()).collect();
        let replaced =
            |node: &Plan| if let Op::Remote(remote) = &node.op { Some(remote.replaces.clone()) } else { None };
        let replaced: Vec<Plan> = topological(&empty).into_iter().filter_map(replaced).collect();
        for node in topological(&[empty, replaced].concat()) {
            // The query has succeeded, so a failure to explain it is not worth reporting.
            if let Op::Scan(scan) = &node.op
                && !scan.provider.downloads_rows()
                && let Ok(Some(reason)) = reason(scan, &context)
            {
                context.warn(reason.context("no rows"));
            }
            if let Op::Custom(source) = &node.op
                && source.is_lookup
            {
                let note =
                    invalid!("no rows: {} has only the columns of its file, and no `_time` or `_field`", source.detail);
                context.warn(note.option_help("if it should be series, name its time with --time-column"));
            }
        }
    }
}

/// The distinct strings in a key column.
pub(crate) fn key_values<'a>(keys: &'a [Frame], column: &str) -> BTreeSet<&'a str> {
    let columns = keys.iter().filter_map(|frame| frame.key(column));
    columns.flat_map(|key| key.array.cells()).filter_map(|cell| cell.as_str()).collect()
}

fn listing(names: &BTreeSet<&str>) -> String {
    let listed: Vec<_> = names.iter().take(MOST_LISTED).copied().collect();
    let more = (names.len() > MOST_LISTED).then(|| format!(" and {} more", names.len() - MOST_LISTED));
    format!("{}{}", listed.join(", "), more.unwrap_or_default())
}

fn reason(scan: &Scan, context: &Context) -> Result<Option<Error>> {
    let everything = ScanRequest { needs_value: false, ..ScanRequest::everything(context) };
    let request = ScanRequest { predicate: scan.predicate.clone(), ..everything.clone() };
    // A provider that can is asked only for each series' first and last rows, which spares a server sending them all.
    let ends = [false, true].map(|from_end| Demand::Edge(Edge { rows: 1, from_end, skips_nulls: false }));
    let mut extents = Vec::new();
    for demand in if scan.provider.keeps_summaries() { ends.into() } else { vec![Demand::All] } {
        let series = scan.provider.clone().scan(&ScanRequest { demand, ..request.clone() })?;
        let sizes = (0..series.keys().iter().map(Frame::tables).sum::<usize>() as u32).map(|id| series.size(id));
        extents.extend(sizes.filter(|(rows, _)| *rows > 0).map(|(_, extent)| extent).reduce(Interval::hull));
    }
    let Some(extent) = extents.into_iter().reduce(Interval::hull) else {
        return Ok(Some(unmatched(&scan.bucket, &request, scan.provider.clone().scan(&everything)?.keys())));
    };
    let Some(range) = scan.range.filter(|range| range.intersect(extent).is_empty()) else { return Ok(None) };
    let [first, last, start, stop] = [extent.start, extent.stop - 1, range.start, range.stop].map(time::format);
    let whose = if scan.predicate.is_some() { "the matching data in" } else { "the data in" };
    let bucket = &scan.bucket;
    let error = invalid!("{whose} \"{bucket}\" runs from {first} to {last}, outside the range {start} to {stop}");
    Ok(Some(error.option_help(format!(
        "widen the range, or move the present with --now {}",
        time::format(extent.stop.saturating_add(time::SECOND - 1))
    ))))
}

/// Why no series was selected: there are none, or the filter asks for a tag or a value that none has.
fn unmatched(bucket: &str, request: &ScanRequest, keys: &[Frame]) -> Error {
    if keys.iter().all(|frame| frame.tables() == 0) {
        return invalid!("the bucket \"{bucket}\" is empty");
    }
    let is_promql = request.context.language() == Language::Promql;
    let shown = |column| if is_promql && column == FIELD { METRIC_NAME } else { column };
    let columns: BTreeSet<&str> = keys.iter().flat_map(Frame::keys).map(|key| &*key.name).collect();
    let names = columns.iter().filter(|name| !is_promql || **name != MEASUREMENT).map(|name| shown(*name)).collect();
    let (tag, known, passes) = match is_promql {
        true => ("label", format!("the labels are: {}", listing(&names)), "matches the selector"),
        false => ("tag", format!("the keys are: {}", listing(&names)), "passes the filter"),
    };
    for (column, wanted) in request.lookups() {
        let values = key_values(keys, &column);
        if !columns.contains(&*column) {
            let error = invalid!("no series in \"{bucket}\" has the {tag} \"{column}\"");
            return error.help(known).suggest(&column, columns);
        }
        if let Some(first) = wanted.first().filter(|_| !wanted.iter().any(|value| values.contains(&**value))) {
            let column = if is_promql && &*column == FIELD { METRIC_NAME } else { &column };
            let error = invalid!("no series in \"{bucket}\" has {column} = \"{}\"", wanted.join("\" or \""));
            return error.help(format!("the values are: {}", listing(&values))).suggest(first, values);
        }
    }
    invalid!("no series in \"{bucket}\" {passes}").help(known)
}
