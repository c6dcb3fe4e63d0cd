//! Tells a scan which aggregate or limit its rows go to, so that its provider can answer from summaries and skip blocks.
//! A sub-plan that a provider runs is told in the same way.

use super::SharedNodes;
use super::steps::demand_steps;
use crate::frame::{Names, START, STOP, TIME, TableOrder, VALUE};
use crate::plan::provider::{AggregateUse, Demand, Edge, Merge, Remote, WEIGHT};
use crate::plan::{Aggregate, Group, Op, Plan, Projection, Reducer, Scan, Window};

/// Gives a [`Demand`] to the source below an aggregate, limit or top-k, if only a [`PathToSource`] lies between them.
pub(crate) fn use_summaries(node: &Plan, shared: &SharedNodes) -> Option<Plan> {
    let path = match &node.op {
        Op::Aggregate(_) | Op::Limit(_) | Op::TopK { .. } => PathToSource::below(node, shared)?,
        Op::OverTime(_) | Op::AcrossSeries(_) => return demand_steps(node, shared),
        _ => return None,
    };
    let demand = path.demand()?;
    let has_weights = demand.has_weights();
    if has_weights && path.groups.iter().any(|group| group.key.contains(WEIGHT)) {
        return None;
    }
    // A source is cheap to repeat, so a shared one is copied.
    let source = match &path.source.op {
        Op::Scan(scan) => Op::Scan(Scan { demand, ..scan.clone() }),
        Op::Remote(remote) => Op::Remote(Remote { demand, ..remote.clone() }),
        _ => return None,
    };
    Some(path.steps.iter().rev().fold(path.source.replace(source, Vec::new()), |input, step| {
        step.replace(if has_weights { carrying_weights(&step.op) } else { step.op.clone() }, vec![input])
    }))
}

/// A step, and the groups and windows below it, down to a scan or a remote query. Just above that, columns may be dropped.
struct PathToSource<'a> {
    /// From the top.
    steps: Vec<&'a Plan>,
    source: &'a Plan,
    groups: Vec<&'a Group>,
    windows: Vec<&'a Window>,
    /// The columns that are not dropped, if any step drops some.
    kept: Option<Names>,
    /// For each step that may merge tables, the order of those that it reads.
    merge_orders: Vec<TableOrder>,
}

impl<'a> PathToSource<'a> {
    fn below(node: &'a Plan, shared: &SharedNodes) -> Option<PathToSource<'a>> {
        let (groups, windows, merge_orders) = Default::default();
        let mut path = PathToSource { steps: Vec::new(), source: node, groups, windows, kept: None, merge_orders };
        loop {
            let (step, is_top) = (path.source, path.steps.is_empty());
            let merged_before = path.groups.len();
            match &step.op {
                Op::Scan(_) | Op::Remote(_) => return Some(path),
                Op::Aggregate(aggregate) if is_top => {
                    path.groups.extend(&aggregate.group);
                    path.windows.extend(&aggregate.window);
                }
                _ if is_top => {}
                _ if shared.contains(step) => return None,
                Op::Project(Projection::Keep(names)) => {
                    path.kept = Some(path.kept.map_or(names.clone(), |kept| kept.intersect(names)));
                    path.merge_orders.push(step.inputs[0].layout.tables);
                }
                _ if path.kept.is_some() => return None,
                Op::Group(group) => path.groups.push(group),
                Op::Window(window) => path.windows.push(window),
                _ => return None,
            }
            path.merge_orders.extend((path.groups.len() > merged_before).then(|| step.inputs[0].layout.tables));
            path.steps.push(step);
            path.source = &step.inputs[0];
        }
    }

    fn demand(&self) -> Option<Demand> {
        let (is_remote, reduces_across, bounds) = match &self.source.op {
            Op::Scan(scan) if scan.provider.keeps_summaries() => {
                (false, scan.provider.reduces_across_series(), scan.range)
            }
            Op::Remote(_) => (true, true, self.source.bounds),
            _ => return None,
        };
        let keeps_series_whole = |group: &&Group| ![TIME, VALUE].iter().any(|name| group.key.contains(name));
        let is_simple = if reduces_across { self.groups.len() <= 1 } else { self.kept.is_none() };
        if !is_simple || !self.groups.iter().all(keeps_series_whole) {
            return None;
        }
        let windows = match self.windows[..] {
            [] => None,
            [window] if divides_times(window) && bounds == Some(window.bounds) => Some(window.windows),
            _ => return None,
        };
        match &self.steps[0].op {
            // A remote query may have further columns, by which a group would cut its tables apart.
            Op::Limit(limit) if windows.is_none() && (!is_remote || self.groups.is_empty()) => {
                // Whether any row follows the skipped ones decides whether the table stays.
                let rows = limit.count.max(1).saturating_add(limit.offset);
                Some(Demand::Edge(Edge { rows, from_end: limit.from_end, skips_nulls: false }))
            }
            Op::TopK { sort, count: count @ 1.., merged_by } if reduces_across && self.steps.len() == 1 => {
                let order = Some(self.source.layout.tables);
                let merge = merged_by.clone().map(|key| Merge { key, regroups: true, order });
                let is_by_value = matches!(&sort.columns[..], [only] if &**only == VALUE);
                is_by_value.then_some(Demand::Top { count: *count, descending: sort.descending, merge })
            }
            Op::Aggregate(Aggregate { reducer, column, unwindow, .. }) if is_remote || &**column == VALUE => {
                match reducer {
                    Reducer::Custom(_) => None,
                    Reducer::First | Reducer::Last if windows.is_none() && !is_remote => Some(Demand::Edge(Edge {
                        rows: 1,
                        from_end: matches!(reducer, Reducer::Last),
                        skips_nulls: true,
                    })),
                    _ => {
                        let shows_times = unwindow.as_ref().is_none_or(|unwindow| &*unwindow.time_target != TIME);
                        let usage = AggregateUse {
                            column: column.clone(),
                            shows_times,
                            merge: self.merge().filter(|_| reduces_across),
                        };
                        Some(Demand::Aggregate { reducer: reducer.clone(), windows, usage })
                    }
                }
            }
            _ => None,
        }
    }

    /// How tables merge on the way, which has at most one group.
    fn merge(&self) -> Option<Merge> {
        let keys = self.groups.iter().map(|group| &group.key).chain(&self.kept);
        let key = keys.cloned().reduce(|a, b| a.intersect(&b))?;
        let order = if let [only] = self.merge_orders[..] { Some(only) } else { None };
        Some(Merge { key, regroups: !self.groups.is_empty(), order })
    }
}

/// Whether `window` cuts its bounds into consecutive intervals of `_time`.
fn divides_times(window: &Window) -> bool {
    window.windows.are_tiles() && &*window.time_column == TIME && window.written() == [START, STOP]
}

/// The same step, keeping the weights of rows.
fn carrying_weights(op: &Op) -> Op {
    let carrying = |group: &Group| Group { carried: group.carried.with([WEIGHT]), ..group.clone() };
    match op {
        Op::Group(group) => Op::Group(carrying(group)),
        Op::Aggregate(fused) => Op::Aggregate(Aggregate { group: fused.group.as_ref().map(carrying), ..fused.clone() }),
        Op::Project(Projection::Keep(names)) => Op::Project(Projection::Keep(names.with([WEIGHT]))),
        _ => op.clone(),
    }
}
