//! Finds the columns that anything reads, so that scans skip the others and no operator moves them.

use hashbrown::{HashMap, HashSet};

use super::rebuild;
use crate::expr::{Expr, RowOp};
use crate::frame::{Names, TIME, Type, VALUE};
use crate::plan::{Group, NodeId, Op, Plan, Projection, Scan, id, topological};

/// Tells each scan and each group which of its columns are read, and a scan whether the type of its values shows.
pub(crate) fn prune(roots: &[Plan]) -> Vec<Plan> {
    let mut needed: HashMap<NodeId, Names> = roots.iter().map(|root| (id(root), Names::ALL)).collect();
    let mut ordered: HashSet<NodeId> = roots.iter().map(id).collect();
    let mut typed = ordered.clone();
    for node in topological(roots).into_iter().rev() {
        if shows_value_type(&node.op, typed.contains(&id(node))) {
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

/// Whether the type of an operator's input `_value` can show, given whether that of its output can.
fn shows_value_type(op: &Op, output_is_typed: bool) -> bool {
    match op {
        Op::Map(row) => !only_makes_floats(row),
        Op::OverTime(_) => false,
        Op::Range { .. } | Op::Filter(_) | Op::Project(Projection::Keep(_)) | Op::Group(_) => output_is_typed,
        Op::Sort(_) | Op::TopK { .. } | Op::Limit(_) | Op::Window(_) | Op::Union => output_is_typed,
        _ => true,
    }
}

/// Whether a row function turns `_value` straight into a float, and uses it for nothing else.
fn only_makes_floats(row: &Expr) -> bool {
    let RowOp::Record { fields, .. } = &row.kind else { return false };
    let converts = |value: &Expr| match &value.kind {
        RowOp::Call { function, arguments, .. } => {
            function.returns == Some(Type::Float) && matches!(&arguments[..], [only] if only.is_column(0, VALUE))
        }
        _ => false,
    };
    fields.iter().any(|(name, _)| &**name == VALUE)
        && fields.iter().all(|(name, it)| if &**name == VALUE { converts(it) } else { !it.reads(0).contains(VALUE) })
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
