//! Finds the columns that anything reads, so that scans skip the others and no operator moves them.

use hashbrown::{HashMap, HashSet};

use super::rebuild;
use crate::expr::{Expr, RowOp};
use crate::frame::{Names, TIME, Type, VALUE};
use crate::plan::{Group, NodeId, Op, Plan, Scan, id, topological};

/// Tells each scan and each group which of its columns are read, and a scan whether the type of its values shows.
pub(crate) fn prune(roots: &[Plan]) -> Vec<Plan> {
    let mut needed: HashMap<NodeId, Names> = roots.iter().map(|root| (id(root), Names::ALL)).collect();
    let mut ordered: HashSet<NodeId> = roots.iter().map(id).collect();
    let mut typed = ordered.clone();
    for node in topological(roots).into_iter().rev() {
        if typed.contains(&id(node)) && !makes_floats(&node.op) {
            typed.extend(node.inputs.iter().map(id));
        }
        if depends_on_order(&node.op, ordered.contains(&id(node))) {
            ordered.extend(node.inputs.iter().map(id));
        }
        let wanted = needed[&id(node)].clone();
        for (position, input) in node.inputs.iter().enumerate() {
            let names = needed.entry(id(input)).or_insert(Names::NONE);
            *names = names.union(&node.op.reads(position, &wanted));
        }
    }
    rebuild(roots, |original, node| match (&node.op, &needed[&id(original)]) {
        (Op::Scan(scan), columns) => {
            // A provider needs the times to put rows in order.
            let columns = columns.with(ordered.contains(&id(original)).then_some(TIME));
            let widens_numbers = !typed.contains(&id(original));
            node.replace(Op::Scan(Scan { columns, widens_numbers, ..scan.clone() }), Vec::new())
        }
        // Columns that leave the key would otherwise be spread over every row of a merged table.
        (Op::Group(group), columns) => {
            node.replace(Op::Group(Group { carried: columns.clone(), ..group.clone() }), node.inputs.clone())
        }
        _ => node,
    })
}

/// Whether an operator turns `_value` into floats, so that the type which it had no longer shows.
fn makes_floats(op: &Op) -> bool {
    let is_float =
        |it: &Expr| matches!(&it.kind, RowOp::Call { function, .. } if function.returns == Some(Type::Float));
    match op {
        Op::Map(row) if let RowOp::Record { fields, .. } = &row.kind => {
            fields.iter().any(|(name, value)| &**name == VALUE && is_float(value))
        }
        Op::OverTime(_) => true,
        _ => false,
    }
}

/// Whether the order of an operator's input rows can show, given whether that of its output rows can.
fn depends_on_order(op: &Op, output_is_ordered: bool) -> bool {
    match op {
        Op::Filter(_) | Op::Project(_) | Op::Map(_) | Op::Group(_) | Op::Union => output_is_ordered,
        // Even `min` and `max` do: a tie goes to the earliest row.
        Op::Aggregate(aggregate) => !aggregate.reducer.adds_up(),
        _ => true,
    }
}
