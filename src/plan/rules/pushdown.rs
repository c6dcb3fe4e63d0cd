//! Moves time ranges and predicates on key columns into the scan below them.

use std::sync::Arc;

use super::Shared;
use crate::expr::{Expr, Kind};
use crate::flux::ast::BinaryOp;
use crate::frame::{Names, START, STOP, TIME, VALUE};
use crate::plan::{Op, Plan, Scan};

pub fn push_down(node: &Plan, shared: &Shared) -> Option<Plan> {
    match &node.op {
        Op::Range { range, keep_empty: false } => into_scan(&node.inputs[0], &Names::only([START, STOP]), &|scan| {
            Scan { range: Some(scan.range.map_or(*range, |earlier| earlier.intersect(*range))), ..scan.clone() }
        }),
        Op::Filter { predicate, keep_empty: false } => {
            let (on_keys, on_rows): (Vec<_>, Vec<_>) = split(predicate);
            let Some(below) = Expr::all(on_keys.clone()).and_then(|all| with_predicate(&node.inputs[0], &all)) else {
                let terms = on_keys.iter().filter(|term| !may_fail(term));
                let narrow = |below: Plan, term| narrowed(&below, term, shared).unwrap_or(below);
                return Some(node.replace(node.op.clone(), vec![terms.fold(node.inputs[0].clone(), narrow)]));
            };
            Some(match Expr::all(on_rows) {
                Some(predicate) => node.replace(Op::Filter { predicate, keep_empty: false }, vec![below]),
                None => below,
            })
        }
        _ => None,
    }
}

fn with_predicate(plan: &Plan, predicate: &Arc<Expr>) -> Option<Plan> {
    into_scan(plan, &Names::NONE, &|scan| Scan {
        predicate: Expr::all(scan.predicate.iter().chain([predicate]).cloned()),
        ..scan.clone()
    })
}

/// A copy of `plan` whose scan skips the series that fail `term`, if the columns that it reads stay in the key all
/// the way up. Such series then meet no others, and a filter at the top would drop whatever came of them.
fn narrowed(plan: &Plan, term: &Arc<Expr>, shared: &Shared) -> Option<Plan> {
    let [input] = &plan.inputs[..] else { return with_predicate(plan, term) };
    let kept = match &plan.op {
        Op::Yield(_) => return None,
        op if op.has_effect() || op.may_have_row_effects() => return None,
        Op::Project(_) | Op::Filter { .. } => Names::ALL,
        // The copy would do the work of a shared step again.
        _ if shared.contains(plan) => return None,
        Op::Custom(custom) => custom.passes.clone(),
        Op::Aggregate(aggregate) => Names::except([&aggregate.column]),
        _ => Names::ALL,
    };
    let reads = term.reads(0);
    (reads.intersect(&kept).intersect(&plan.op.key_change().stable) == reads).then_some(())?;
    Some(plan.replace(plan.op.clone(), vec![narrowed(input, term, shared)?]))
}

/// The terms that a scan can answer from its keys, and the rest. A term that can fail stays behind the terms on
/// rows that come before it, since they may be its guard.
fn split(predicate: &Arc<Expr>) -> (Vec<Arc<Expr>>, Vec<Arc<Expr>>) {
    let mut guarded = false;
    predicate.terms(BinaryOp::And).into_iter().partition(|term| {
        let on_keys = reads_only_series_keys(term) && !(guarded && may_fail(term));
        guarded |= !on_keys;
        on_keys
    })
}

fn reads_only_series_keys(term: &Expr) -> bool {
    let reads = term.reads(0);
    ![TIME, VALUE, START, STOP].iter().any(|name| reads.contains(name))
}

fn may_fail(term: &Expr) -> bool {
    let mut found = false;
    term.walk(&mut |expr| match &expr.kind {
        Kind::Call { function, .. } => found |= !function.is_membership,
        Kind::Fail(_) | Kind::Binary(BinaryOp::Div | BinaryOp::Mod, ..) => found = true,
        _ => {}
    });
    found
}

/// A copy of `plan` with its scan changed, if only filters lie between them and none reads what is `affected`.
/// A scan is cheap to repeat, so a shared one is copied too.
fn into_scan(plan: &Plan, affected: &Names, change: &dyn Fn(&Scan) -> Scan) -> Option<Plan> {
    match &plan.op {
        Op::Scan(scan) => Some(plan.replace(Op::Scan(change(scan)), Vec::new())),
        Op::Filter { predicate, keep_empty: false }
            if predicate.reads(0).intersect(affected) == Names::NONE && predicate.reads(0) != Names::ALL =>
        {
            Some(plan.replace(plan.op.clone(), vec![into_scan(&plan.inputs[0], affected, change)?]))
        }
        _ => None,
    }
}
