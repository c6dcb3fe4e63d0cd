//! The operator DAG. Nodes are immutable, and a sub-plan that is used twice is one shared node.

mod asof;
mod explain;
mod layout;
mod lookup;
mod meaning;
mod op;
mod promql;
mod properties;
pub(crate) mod provider;
mod reach;
mod row_steps;
mod rules;
mod transform;
mod write;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashbrown::{HashMap, HashSet};

use crate::diagnostic::{Error, ErrorKind, Result, Span};
use crate::time::Interval;
use crate::value::Opaque;
pub(crate) use asof::{AsOf, Direction};
pub(crate) use explain::{Measurement, Measurements, explain_dot, explain_text};
pub(crate) use layout::Layout;
pub(crate) use lookup::{LookupRows, lookup_rows};
pub(crate) use op::*;
pub(crate) use promql::{AcrossSeries, GroupFunction, OverTime, RangeFunction, StepParameter, StepTimes, seconds};
pub(crate) use properties::KeyChange;
pub(crate) use reach::TimeReach;
pub(crate) use rules::{HELPER_KERNELS, Rules, USE_SUMMARIES, optimize, rebuild};
pub(crate) use transform::{LargeData, Transform};
pub(crate) use write::{BucketWrite, OpenWriter, PointColumns};

/// How many operators may follow one another.
pub(crate) const MAX_DEPTH: u32 = 5_000;

pub(crate) type Plan = Arc<Node>;

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<Plan>,
    pub site: Site,
    pub step: StepId,
    /// The times that the pipeline is about, as set by `range`. Windows are clipped to them.
    pub bounds: Option<Interval>,
    /// Set by [`optimize`].
    pub layout: Layout,
    depth: u32,
}

/// The step of a script that a node comes from. Unlike a [`NodeId`], it stays the same when the plan is rewritten.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StepId(u64);

/// The call that made a node, which is blamed if it fails.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub function: &'static str,
    pub span: Span,
}

impl Site {
    pub(crate) fn blame(self, error: Error) -> Error {
        if error.kind == ErrorKind::Invalid { error.context(self.function) } else { error }.at(self.span)
    }
}

impl Node {
    pub(crate) fn new(op: Op, inputs: Vec<Plan>, site: Site) -> Result<Plan> {
        let depth = inputs.iter().map(|input| input.depth).max().unwrap_or(0) + 1;
        if depth > MAX_DEPTH {
            return Err(Error::limit(format!("this pipeline has more than the limit of {MAX_DEPTH} steps")));
        }
        let bounds = op.bounds(inputs.iter().filter_map(|input| input.bounds).reduce(Interval::hull));
        static STEPS: AtomicU64 = AtomicU64::new(0);
        let step = StepId(STEPS.fetch_add(1, Relaxed));
        Ok(Arc::new(Node { op, inputs, site, step, bounds, layout: Layout::default(), depth }))
    }

    /// A node that stands in for this one.
    pub(crate) fn replace(&self, op: Op, inputs: Vec<Plan>) -> Plan {
        Arc::new(Node { op, inputs, layout: self.layout.clone(), ..*self })
    }
}

impl Opaque for Node {
    fn describe(&self) -> String {
        "<stream>".into()
    }
}

/// Tells nodes apart, for as long as they live.
pub(crate) type NodeId = usize;

pub(crate) fn id(plan: &Plan) -> NodeId {
    Arc::as_ptr(plan) as usize
}

/// Every node once, each after its inputs.
pub(crate) fn topological(roots: &[Plan]) -> Vec<&Plan> {
    fn visit<'a>(plan: &'a Plan, seen: &mut HashSet<NodeId>, order: &mut Vec<&'a Plan>) {
        if seen.insert(id(plan)) {
            plan.inputs.iter().for_each(|input| visit(input, seen, order));
            order.push(plan);
        }
    }
    let (mut seen, mut order) = (HashSet::new(), Vec::new());
    roots.iter().for_each(|root| visit(root, &mut seen, &mut order));
    order
}

/// How many times each node's output is used. Being a root is one use.
pub(crate) fn consumers(roots: &[Plan]) -> HashMap<NodeId, usize> {
    let mut counts = HashMap::new();
    for used in topological(roots).into_iter().flat_map(|node| &node.inputs).chain(roots) {
        *counts.entry(id(used)).or_default() += 1;
    }
    counts
}
