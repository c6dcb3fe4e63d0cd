//! Puts a sort before each input of a merge join, and later marks the sorts whose order is already proven.

use std::sync::Arc;

use hashbrown::HashMap;

use super::rebuild;
use crate::expr::Expr;

use crate::frame::{Name, Names, START, STOP, TIME, VALUE};
use crate::plan::{Aggregate, NodeId, Op, Plan, Projection, Sort, id};

/// Sorts each input of a merge join by the columns that it is joined on.
pub(crate) fn insert(node: &Plan) -> Option<Plan> {
    let Op::MergeJoin(join) = &node.op else { return None };
    let sorted = |(input, on): (&Plan, &Vec<Name>)| {
        node.replace(Op::Sort(Sort { columns: on.clone(), descending: false, satisfied: false }), vec![input.clone()])
    };
    Some(node.replace(node.op.clone(), node.inputs.iter().zip(&join.on).map(sorted).collect()))
}

/// Marks the sorts whose input is proven to be in order.
pub(crate) fn satisfy(roots: &[Plan]) -> Vec<Plan> {
    let mut known: HashMap<NodeId, KnownOrder> = HashMap::new();
    rebuild(roots, |original, node| {
        let inputs: Vec<&KnownOrder> = original.inputs.iter().map(|input| &known[&id(input)]).collect();
        let node = match &node.op {
            Op::Sort(sort) if !sort.descending && inputs[0].order.starts_with(&sort.columns) => {
                node.replace(Op::Sort(Sort { satisfied: true, ..sort.clone() }), node.inputs.clone())
            }
            _ => node,
        };
        let facts = KnownOrder::after(&node.op, &inputs);
        known.insert(id(original), facts);
        node
    })
}

/// What is proven about a stream.
struct KnownOrder {
    /// Every table ascends by these columns.
    order: Vec<Name>,
    /// The columns that may be in a key.
    keys: Names,
    /// The key columns in which two tables may differ. Changing any other merges no tables.
    varying: Names,
}

impl KnownOrder {
    fn after(op: &Op, inputs: &[&KnownOrder]) -> KnownOrder {
        let change = op.key_change();
        let united =
            |pick: fn(&KnownOrder) -> &Names| inputs.iter().fold(Names::NONE, |names, it| names.union(pick(it)));
        let (was_key, was_varying) = (united(|facts| &facts.keys), united(|facts| &facts.varying));
        let merges = was_varying.intersect(&change.stable.complement()) != Names::NONE;
        let kept = was_varying.intersect(&change.stable);
        let fresh = match op {
            Op::Project(Projection::Rename(pairs)) => {
                Names::only(pairs.iter().filter(|(from, _)| was_key.contains(from)).map(|(_, to)| to))
            }
            _ => was_key.intersect(&change.rewritten).union(&change.added),
        };
        let keys = was_key.intersect(&change.stable).union(&fresh);
        let mut facts = KnownOrder { order: Vec::new(), keys, varying: kept.union(&fresh) };
        match op {
            Op::Scan(scan) => {
                facts.order = vec![TIME.into()];
                facts.keys = Names::except([TIME, VALUE]);
                facts.varying =
                    facts.keys.without([START, STOP]).without(scan.predicate.iter().flat_map(fixed_columns));
            }
            Op::Sort(sort) if !sort.satisfied && !sort.descending => facts.order = sort.columns.clone(),
            Op::Aggregate(Aggregate { unwindow: Some(unwindow), .. }) if !was_key.contains(&unwindow.time_target) => {
                facts.order = vec![unwindow.time_target.clone()];
                facts.varying = kept;
            }
            Op::MergeJoin(join) => {
                let sorted = inputs.iter().zip(&join.on).all(|(input, on)| input.order.starts_with(on));
                if let Some(side) = (0..2).find(|&side| sorted && join.keeps_order_of(side)) {
                    facts.order = join.on[side].clone();
                }
            }
            Op::OverTime(_) | Op::AcrossSeries(_) => facts.order = vec![TIME.into()],
            Op::Union => facts.varying = was_key,
            _ if inputs.len() != 1 => facts.varying = facts.keys.clone(),
            _ => {
                let passed = op.passes_in_order().filter(|_| !merges).unwrap_or(Names::NONE);
                facts.order = inputs[0].order.iter().take_while(|name| passed.contains(name)).cloned().collect();
            }
        }
        facts
    }
}

/// The columns that a predicate pins to one value.
fn fixed_columns(predicate: &Arc<Expr>) -> Vec<Name> {
    predicate.allowed_values().into_iter().filter(|(_, values)| values.len() == 1).map(|(name, _)| name).collect()
}
