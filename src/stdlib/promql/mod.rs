//! The packages `internal/promql` and `millrace/promql`, and the kernels for the helpers of a translation.

mod extra;
mod internal;
mod kernels;
mod reductions;

use crate::diagnostic::Result;
use crate::eval::{Builtin, Call, Package};
use crate::frame::{KeyEquality, TIME};
use crate::plan::{Join, Op};
use crate::promql::helpers;
use crate::value::Value;
pub(crate) use kernels::kernel;

pub(crate) static PACKAGES: &[&Package] = &[&INTERNAL, &EXTRA];

static INTERNAL: Package = Package::new(
    "internal/promql",
    "Steps that PromQL queries are built from.",
    internal::builtins,
    include_str!("internal.flux"),
);

static EXTRA: Package = Package::new(
    helpers::PACKAGE_PATH,
    "The steps that translations of PromQL are made of.",
    extra::builtins,
    helpers::SOURCE,
)
.shared();

pub(crate) const TIME_JOIN: &str = "(left: stream[A], right: stream[B], fn: (left: A, right: B) => C) => stream[C] \
                             where A: Record, B: Record, C: Record";

/// `join`, which both packages have.
fn join() -> Builtin {
    Builtin::new(
        "join",
        TIME_JOIN,
        "Joins rows with equal group keys and times. A missing, a null and an empty key column count as equal.",
        |call| time_join(call, KeyEquality::IgnoreEmpty),
    )
}

pub(crate) fn time_join(call: &Call, key_equality: KeyEquality) -> Result<Value> {
    let combine = call.row_function("fn", &["left", "right"])?;
    let join =
        Join { on: [vec![TIME.into()], vec![TIME.into()]], asof: None, outer: [false; 2], combine, key_equality };
    call.node(Op::MergeJoin(join), vec![call.get("left")?, call.get("right")?])
}
