//! Folds neighbouring steps into one, so that no table is built for a window or a group, and no sort is finished
//! for rows that a limit drops.

use super::Shared;
use crate::frame::{START, STOP};
use crate::plan::{Aggregate, Limit, Op, Plan};

pub fn fuse_windows(node: &Plan, shared: &Shared) -> Option<Plan> {
    let input = node.inputs.first().filter(|input| !shared.contains(input))?;
    let (fused, blamed) = match (&node.op, &input.op) {
        (Op::Aggregate(aggregate @ Aggregate { window: None, .. }), Op::Window(window))
            if ![&window.start_column, &window.stop_column].contains(&&aggregate.column)
                && !reads_bounds(aggregate) =>
        {
            (Aggregate { window: Some(window.clone()), ..aggregate.clone() }, node)
        }
        (Op::Unwindow(unwindow), Op::Aggregate(aggregate @ Aggregate { window: Some(window), unwindow: None, .. }))
            if [&*window.start_column, &*window.stop_column] == [START, STOP]
                && [START, STOP].contains(&&*unwindow.time_source)
                && ![START, STOP].contains(&&*unwindow.time_target)
                && unwindow.bounds == window.bounds =>
        {
            (Aggregate { unwindow: Some(unwindow.clone()), ..aggregate.clone() }, input)
        }
        _ => return None,
    };
    Some(blamed.replace(Op::Aggregate(fused), input.inputs.clone()))
}

/// A reducer that reads its table's bounds needs real window tables.
fn reads_bounds(aggregate: &Aggregate) -> bool {
    let crate::plan::Reducer::Custom(custom) = &aggregate.reducer else { return false };
    custom.reads.iter().any(|name| [START, STOP].contains(&&**name))
}

pub fn fuse_groups(node: &Plan, shared: &Shared) -> Option<Plan> {
    let input = node.inputs.first().filter(|input| !shared.contains(input))?;
    let (Op::Aggregate(aggregate @ Aggregate { group: None, .. }), Op::Group(group)) = (&node.op, &input.op) else {
        return None;
    };
    let time = aggregate.window.iter().map(|window| &window.time_column);
    let separate = time.chain([&aggregate.column]).all(|name| !group.key.contains(name));
    let fused = Aggregate { group: Some(group.clone()), ..aggregate.clone() };
    (separate && aggregate.is_mergeable()).then(|| node.replace(Op::Aggregate(fused), input.inputs.clone()))
}

pub fn fuse_top_k(node: &Plan, shared: &Shared) -> Option<Plan> {
    let input = node.inputs.first().filter(|input| !shared.contains(input))?;
    let (Op::Limit(limit @ Limit { from_end: false, .. }), Op::Sort(sort)) = (&node.op, &input.op) else { return None };
    let top = |below: &Plan, merged_by| {
        let count = limit.count.saturating_add(limit.offset);
        input.replace(Op::TopK { sort: sort.clone(), count, merged_by }, vec![below.clone()])
    };
    let below = Some(&input.inputs[0]).filter(|_| !sort.satisfied)?;
    // The best rows of a merged table are among the best of its parts.
    let below = match &below.op {
        Op::Group(group) if !shared.contains(below) => {
            &below.replace(below.op.clone(), vec![top(&below.inputs[0], Some(group.key.clone()))])
        }
        _ => below,
    };
    Some(if limit.offset == 0 { top(below, None) } else { node.replace(node.op.clone(), vec![top(below, None)]) })
}
