//! Lists the tags of a stream. On a bucket this works from series keys, and reads only enough series to prove that
//! each name has a point in the range.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::Context;
use crate::diagnostic::Result;
use crate::eval::{Builtin, Call};
use crate::frame::{Array, Column, FIELD, Frame, MEASUREMENT, Name, START, STOP, VALUE};
use crate::plan::{Limit, Node, Op, Scan, Transform, USE_SUMMARIES, optimize};
use crate::provider::{Demand, ScanRequest};
use crate::value::{Effects, Value};

/// The builtins of `influxdata/influxdb/schema`.
pub(crate) fn builtins() -> Vec<Builtin> {
    vec![
        Builtin::new(
            "_list",
            "(<-tables: stream[A], ?tag: string) => stream[{_value: string}] where A: Record",
            "The values of the key column `tag`, or else the names of all key columns.",
            list,
        )
        .effects(Effects::READS),
    ]
}

fn list(call: &Call) -> Result<Value> {
    let (tag, input): (Option<Name>, _) = (call.optional("tag")?, call.input()?);
    let tests_field = matches!(&input.op, Op::Filter(filter) if filter.predicate.reads(0).contains(FIELD));
    let listing = TagListing { tag, tests_field };
    if let Op::Scan(scan) =
        &optimize(std::slice::from_ref(&input), &call.evaluator.rules, &call.evaluator.context())[0].op
        && scan.range.is_some()
    {
        let detail = format!("from the series keys of {}", scan.bucket);
        let uses_summaries = call.evaluator.rules.is_on(USE_SUMMARIES) && scan.provider.keeps_summaries();
        let scan = Scan { demand: if uses_summaries { Demand::Any } else { Demand::All }, ..scan.clone() };
        let source = Transform::source(move |context| listing.table(|tag| from_keys(&scan, tag, context)));
        return call.node(source.detail(detail), Vec::new());
    }
    let first_rows = Op::Limit(Limit { count: 1, offset: 0, from_end: false });
    let input = Node::new(first_rows, vec![input], call.site)?;
    // A second input that is never empty, so that no series at all still gives a table.
    let anchor = Node::new(Transform::one_empty_table().into(), Vec::new(), call.site)?;
    let run = Transform::new(move |inputs, _| listing.table(|tag| Ok(present(&inputs[0], tag))));
    call.node(run.reading([VALUE; 0]), vec![input, anchor])
}

struct TagListing {
    /// The column whose values are listed. Without one, the names of the key columns are.
    tag: Option<Name>,
    /// Whether the predicate reads `_field`.
    tests_field: bool,
}

impl TagListing {
    /// The result, from what `find` lists for a tag.
    fn table(&self, find: impl Fn(Option<&str>) -> Result<BTreeSet<Name>>) -> Result<Vec<Frame>> {
        let mut names = find(self.tag.as_deref())?;
        if self.tag.is_none() {
            names.extend([START, STOP, FIELD, MEASUREMENT].map(Name::from));
        }
        // InfluxDB answers a predicate on fields with `distinct`, which gives "" for a column that no table has.
        if names.is_empty() && self.tests_field && !find(Some(MEASUREMENT))?.is_empty() {
            names.insert("".into());
        }
        let mut names: Vec<&str> = names.iter().map(|name| &**name).collect();
        names.sort_by_key(|name| ![START, STOP].contains(name));
        Ok(vec![Frame::new(vec![Column::row(VALUE, Array::from_strs(names.iter().copied()))], [0, names.len()])])
    }
}

/// What one table adds to the list.
fn entries<'a>(frame: &'a Frame, table: usize, tag: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    frame.keys().filter(move |key| key.array.is_valid(table)).filter_map(move |key| match tag {
        Some(tag) => key.array.cell(table).as_str().filter(|_| &*key.name == tag),
        None => Some(&*key.name),
    })
}

fn present(frames: &[Frame], tag: Option<&str>) -> BTreeSet<Name> {
    let mut found = BTreeSet::new();
    for frame in frames {
        let filled = (0..frame.tables()).filter(|&table| !frame.range(table).is_empty());
        found.extend(filled.flat_map(|table| entries(frame, table, tag)));
    }
    found.into_iter().map(Name::from).collect()
}

fn from_keys(scan: &Scan, tag: Option<&str>, context: &Context) -> Result<BTreeSet<Name>> {
    let request = ScanRequest { hint: None, needs_time: false, needs_value: false, ..scan.request(context) };
    let set = scan.provider.clone().scan(&request)?;
    let mut candidates: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    let tables = set.keys().iter().flat_map(|frame| (0..frame.tables()).map(move |table| (frame, table)));
    for (series, (frame, table)) in (0..).zip(tables) {
        entries(frame, table, tag).for_each(|entry| candidates.entry(entry).or_default().push(series));
    }
    let known = candidates.extract_if(.., |_, series| series.iter().any(|&it| set.is_known_to_have_rows(it)));
    let mut found: BTreeSet<Name> = known.map(|(entry, _)| entry.into()).collect();
    let mut attempts = 1;
    while !candidates.is_empty() {
        let next = candidates.values_mut().flat_map(|series| series.drain(series.len().saturating_sub(attempts)..));
        let witnesses = Vec::from_iter(next.collect::<BTreeSet<u32>>());
        let read = |series| Ok(present(&set.read(series, request.range)?, tag));
        found.extend(context.parallel(witnesses.chunks(256).collect(), read)?.into_iter().flatten());
        candidates.retain(|entry, series| !series.is_empty() && !found.contains(*entry));
        attempts *= 4;
    }
    Ok(found)
}
