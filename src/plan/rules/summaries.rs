//! Tells a scan which aggregate or limit its rows go to, so that its provider can answer from summaries and skip blocks.

use super::SharedNodes;
use super::steps::demand_steps;
use crate::frame::{START, STOP, TIME, VALUE};
use crate::plan::provider::{Demand, Edge, WEIGHT};
use crate::plan::{Aggregate, Group, Op, Plan, Reducer, Scan, Window};

/// Gives a [`Demand`] to the scan below an aggregate or limit, if only groups and one window lie between them.
pub(crate) fn use_summaries(node: &Plan, shared: &SharedNodes) -> Option<Plan> {
    let (mut groups, mut windows): (Vec<&Group>, Vec<&Window>) = match &node.op {
        Op::Aggregate(aggregate) => (aggregate.group.iter().collect(), aggregate.window.iter().collect()),
        Op::Limit(_) => (Vec::new(), Vec::new()),
        Op::OverTime(_) | Op::AcrossSeries(_) => return demand_steps(node, shared),
        _ => return None,
    };
    let mut steps = vec![node];
    let mut below = &node.inputs[0];
    let scan = loop {
        match &below.op {
            // A scan is cheap to repeat, so a shared one is copied.
            Op::Scan(scan) => break scan,
            _ if shared.contains(below) => return None,
            Op::Group(group) => groups.push(group),
            Op::Window(window) => windows.push(window),
            _ => return None,
        }
        steps.push(below);
        below = &below.inputs[0];
    };
    let keeps_series_whole = |group: &&Group| ![TIME, VALUE].iter().any(|name| group.key.contains(name));
    if !scan.provider.keeps_summaries() || !groups.iter().all(keeps_series_whole) {
        return None;
    }
    let demand = match windows[..] {
        [] => demand_of(&node.op, None)?,
        [window] if divides_scan(window, scan) => demand_of(&node.op, Some(window))?,
        _ => return None,
    };
    let has_weights = demand.has_weights();
    if has_weights && groups.iter().any(|group| group.key.contains(WEIGHT)) {
        return None;
    }
    let scan = below.replace(Op::Scan(Scan { demand, ..scan.clone() }), Vec::new());
    Some(steps.iter().rev().fold(scan, |input, step| {
        step.replace(if has_weights { carrying_weights(&step.op) } else { step.op.clone() }, vec![input])
    }))
}

/// Whether `window` cuts the range of `scan` into consecutive intervals of `_time`.
fn divides_scan(window: &Window, scan: &Scan) -> bool {
    window.windows.are_tiles()
        && &*window.time_column == TIME
        && window.written() == [START, STOP]
        && scan.range == Some(window.bounds)
}

fn demand_of(op: &Op, window: Option<&Window>) -> Option<Demand> {
    match op {
        Op::Limit(limit) if window.is_none() => {
            // Whether any row follows the skipped ones decides whether the table stays.
            let rows = limit.count.max(1).saturating_add(limit.offset);
            Some(Demand::Edge(Edge { rows, from_end: limit.from_end, skips_nulls: false }))
        }
        Op::Aggregate(Aggregate { reducer, column, .. }) if &**column == VALUE => match (reducer, window) {
            (Reducer::Custom(_), _) => None,
            (Reducer::First | Reducer::Last, None) => {
                Some(Demand::Edge(Edge { rows: 1, from_end: matches!(reducer, Reducer::Last), skips_nulls: true }))
            }
            _ => Some(Demand::Aggregate { reducer: reducer.clone(), windows: window.map(|it| it.windows) }),
        },
        _ => None,
    }
}

/// The same step, with any group in it keeping the weights of rows.
fn carrying_weights(op: &Op) -> Op {
    let carrying = |group: &Group| Group { carried: group.carried.with([WEIGHT]), ..group.clone() };
    match op {
        Op::Group(group) => Op::Group(carrying(group)),
        Op::Aggregate(fused) => Op::Aggregate(Aggregate { group: fused.group.as_ref().map(carrying), ..fused.clone() }),
        _ => op.clone(),
    }
}
