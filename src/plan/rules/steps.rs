//! Tells a scan which of PromQL's functions its rows go to, so that its provider can compute them.

use super::SharedNodes;
use crate::frame::TIME;
use crate::plan::provider::{Demand, StepDemand};
use crate::plan::{AcrossSeries, Op, OverTime, Plan, Scan};

/// Gives a [`StepDemand`] to the scan straight below a range function, or below an aggregation of one.
pub(super) fn demand_steps(node: &Plan, shared: &SharedNodes) -> Option<Plan> {
    let Op::AcrossSeries(across) = &node.op else { return with_demand(node, None) };
    let unshared = |plan: &Plan| Some(plan.inputs[0].clone()).filter(|input| !shared.contains(input));
    let input = unshared(node)?;
    let demanding = match &input.op {
        // This is how `offset` is undone.
        Op::Custom(custom) if custom.only_shifts_times => {
            input.replace(input.op.clone(), vec![with_demand(&unshared(&input)?, Some(across))?])
        }
        _ => with_demand(&input, Some(across))?,
    };
    Some(node.replace(node.op.clone(), vec![demanding]))
}

/// A range function on copies of its sort and its scan, which are cheap to repeat.
fn with_demand(node: &Plan, across: Option<&AcrossSeries>) -> Option<Plan> {
    let Op::OverTime(spec) = &node.op else { return None };
    let sort = &node.inputs[0];
    let Op::Sort(order) = &sort.op else { return None };
    let Op::Scan(scan) = &sort.inputs[0].op else { return None };
    let is_by_time = !order.descending && matches!(&order.columns[..], [column] if &**column == TIME);
    let demand = StepDemand { over_time: spec.clone(), across: across.cloned() };
    if !is_by_time || scan.range != Some(spec.covered_times()?) || !scan.provider.computes_steps(&demand) {
        return None;
    }
    let scan = sort.inputs[0].replace(Op::Scan(Scan { demand: Demand::Steps(demand), ..scan.clone() }), Vec::new());
    let spec = OverTime { keeps_weights: across.is_some(), ..spec.clone() };
    Some(node.replace(Op::OverTime(spec), vec![sort.replace(sort.op.clone(), vec![scan])]))
}
