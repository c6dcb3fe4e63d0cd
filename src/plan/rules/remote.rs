//! Offers each provider the largest sub-plans that read only from it. It comes late, so that providers see ranges and
//! predicates in their scans, and windows and groups fused into their aggregates.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::rebuild;
use crate::context::Context;
use crate::plan::provider::{Demand, Provider, Remote};
use crate::plan::{NodeId, Op, Plan, Scan, id, topological};

/// Goes from the roots down, and replaces each sub-plan that is accepted. The inputs of any other are offered next.
pub(crate) fn offer_to_providers(roots: &[Plan], context: &Context) -> Vec<Plan> {
    let nodes = topological(roots);
    let candidates = candidates(&nodes);
    let mut needed: HashSet<NodeId> = roots.iter().map(id).collect();
    let mut accepted: HashMap<NodeId, Remote> = HashMap::new();
    for node in nodes.into_iter().rev() {
        if !needed.contains(&id(node)) {
            continue;
        }
        if let Some(scan) = candidates.get(&id(node))
            && let Some(query) = scan.provider.accept(node, context)
        {
            let remote = Remote { bucket: scan.bucket.clone(), query, demand: Demand::All, replaces: node.clone() };
            accepted.insert(id(node), remote);
        } else {
            needed.extend(node.inputs.iter().map(id));
        }
    }
    rebuild(roots, |original, node| match accepted.remove(&id(original)) {
        Some(remote) => node.replace(Op::Remote(remote), Vec::new()),
        None => node,
    })
}

/// Gives a sub-plan back if its provider has nothing to gain, now that it is known which rows are read.
pub(crate) fn withdraw(node: &Plan) -> Option<Plan> {
    let Op::Remote(remote) = &node.op else { return None };
    (!remote.query.is_worthwhile(&remote.demand)).then(|| remote.replaces.clone())
}

/// The nodes whose whole sub-plan may be offered, each with its first scan. `nodes` has each after its inputs.
fn candidates<'a>(nodes: &[&'a Plan]) -> HashMap<NodeId, &'a Scan> {
    let mut candidates: HashMap<NodeId, &Scan> = HashMap::new();
    for node in nodes.iter().filter(|node| !must_run_here(&node.op)) {
        if let Op::Scan(scan) = &node.op {
            candidates.insert(id(node), scan);
            continue;
        }
        let scans: Option<Vec<&Scan>> = node.inputs.iter().map(|input| candidates.get(&id(input)).copied()).collect();
        if let Some([first, others @ ..]) = scans.as_deref()
            && others.iter().all(|other| share_backend(&first.provider, &other.provider))
        {
            candidates.insert(id(node), first);
        }
    }
    candidates
}

/// Whether it names a result, or does anything besides computing rows.
fn must_run_here(op: &Op) -> bool {
    matches!(op, Op::Yield(_)) || op.has_effect() || !op.row_effects().is_empty()
}

fn share_backend(first: &Arc<dyn Provider>, other: &Arc<dyn Provider>) -> bool {
    Arc::ptr_eq(first, other) || first.backend().is_some_and(|backend| other.backend() == Some(backend))
}
