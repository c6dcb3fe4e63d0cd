//! The `join` package. Only tables with equal group keys meet, in the executor's merge join.

mod asof;
mod lookup;

use crate::diagnostic::{Result, bail, invalid};
use crate::eval::{Builtin, Call, Package};
use crate::expr::RowOp;
use crate::flux::ast::BinaryOp;
use crate::frame::{KeyEquality, Name, TIME};
use crate::plan::{Join, Node, Op, Plan, lookup_rows};
use crate::value::Value;

pub(crate) static PACKAGES: &[&Package] = &[&PACKAGE, &asof::PACKAGE];

static PACKAGE: Package = Package::new("join", "Inner and outer joins of tables with equal group keys.", builtins, "");

const SIDES: &[&str] = &["l", "r"];

/// Each method, whether it keeps the unmatched rows of the left and of the right, and its help.
const METHODS: [(&str, [bool; 2], &str); 4] = [
    ("inner", [false, false], "The record that `as` makes of each pair of rows that `on` matches."),
    ("left", [true, false], "As `inner`, and left rows without a partner meet a row of nulls."),
    ("right", [false, true], "As `inner`, and right rows without a partner meet a row of nulls."),
    ("full", [true, true], "As `inner`, and all rows without a partner meet a row of nulls."),
];

fn builtins() -> Vec<Builtin> {
    let by_method = METHODS.map(|(name, outer, help)| {
        let signature = "(<-left: stream[L], right: stream[R], on: (l: L, r: R) => bool, as: (l: L, r: R) => A) \
                         => stream[A] where A: Record, L: Record, R: Record";
        Builtin::new(name, signature, help, move |call| join(call, matched_columns(call)?, outer))
    });
    let general = [
        Builtin::new(
            "tables",
            "(<-left: stream[L], right: stream[R], on: (l: L, r: R) => bool, as: (l: L, r: R) => A, method: string) \
             => stream[A] where A: Record, L: Record, R: Record",
            "Joins by `method`, which is \"inner\", \"left\", \"right\" or \"full\".",
            |call| join(call, matched_columns(call)?, method(call)?),
        ),
        Builtin::new(
            "time",
            "(<-left: stream[L], right: stream[R], as: (l: L, r: R) => A, ?method: string) => stream[A] \
             where A: Record, L: Record, R: Record",
            "Joins rows with equal `_time`.",
            |call| join(call, [vec![TIME.into()], vec![TIME.into()]], method(call)?),
        ),
    ];
    by_method.into_iter().chain(general).collect()
}

fn method(call: &Call) -> Result<[bool; 2]> {
    let given: &str = call.or("method", "inner")?;
    match METHODS.iter().find(|(name, ..)| *name == given) {
        Some((_, outer, _)) => Ok(*outer),
        None => bail!("`method` must be \"inner\", \"left\", \"right\" or \"full\", not {given:?}"),
    }
}

fn matched_columns(call: &Call) -> Result<[Vec<Name>; 2]> {
    let mut on = [Vec::new(), Vec::new()];
    for term in call.row_function("on", SIDES)?.terms(BinaryOp::And) {
        let RowOp::Binary(BinaryOp::Eq, a, b) = &term.kind else { return Err(unusable().at(term.span)) };
        match (&a.kind, &b.kind) {
            (RowOp::Column(0, left), RowOp::Column(1, right)) | (RowOp::Column(1, right), RowOp::Column(0, left)) => {
                on[0].push(left.clone());
                on[1].push(right.clone());
            }
            _ => return Err(unusable().at(term.span)),
        }
    }
    Ok(on)
}

fn unusable() -> crate::Error {
    invalid!("`on` must be terms such as `l.a == r.b`, joined by `and`")
        .help("compute columns with `map` before the join, and test other conditions with `filter` after it")
}

fn join(call: &Call, on: [Vec<Name>; 2], outer: [bool; 2]) -> Result<Value> {
    let combine = call.row_function("as", SIDES)?;
    merge_join(call, Join { on, asof: None, outer, combine, key_equality: KeyEquality::Strict })
}

/// Joins the arguments `left` and `right`.
fn merge_join(call: &Call, join: Join) -> Result<Value> {
    let mut sides: Vec<Plan> = vec![call.input()?, call.get("right")?];
    let keyed = match [&sides[0], &sides[1]].map(|side| lookup_rows(side).is_some()) {
        [false, true] => 0,
        [true, false] => 1,
        _ => return call.node(Op::MergeJoin(join), sides),
    };
    // A lookup table meets every table of the other side, so that side is joined as one and then gets its key back.
    let original = sides[keyed].clone();
    sides[keyed] = Node::new(lookup::ungroup().into(), vec![original.clone()], call.site)?;
    let joined = Node::new(Op::MergeJoin(join), sides, call.site)?;
    call.node(lookup::restore_key(), vec![joined, original])
}
