//! The `millrace/asof` package.

use super::{SIDES, merge_join};
use crate::diagnostic::{Result, bail, invalid};
use crate::eval::{Builtin, Call, Package};
use crate::frame::{KeyEquality, TIME};
use crate::plan::{AsOf, Direction, Join};
use crate::time::Duration;
use crate::value::Value;

pub(super) static PACKAGE: Package =
    Package::new("millrace/asof", "Joins of streams whose clocks do not coincide.", builtins, "");

fn builtins() -> Vec<Builtin> {
    vec![Builtin::new(
        "join",
        "(<-left: stream[L], right: stream[R], as: (l: L, r: R) => A, ?direction: string, ?method: string, \
         ?tolerance: duration) => stream[A] where A: Record, L: Record, R: Record",
        "Joins each left row with the right row of the same group key that is closest in `_time`, and at most \
         `tolerance` away. `direction` is \"backward\" (the default), \"forward\" or \"nearest\", and `method` is \
         \"inner\" (the default) or \"left\".",
        join,
    )]
}

fn join(call: &Call) -> Result<Value> {
    let keeps_left = match call.or::<&str>("method", "inner")? {
        "inner" => false,
        "left" => true,
        given => bail!("`method` must be \"inner\" or \"left\", not {given:?}"),
    };
    let join = Join {
        on: [vec![TIME.into()], vec![TIME.into()]],
        asof: Some(AsOf { direction: direction(call)?, tolerance: tolerance(call)? }),
        outer: [keeps_left, false],
        combine: call.row_function("as", SIDES)?,
        key_equality: KeyEquality::Strict,
    };
    merge_join(call, join)
}

fn direction(call: &Call) -> Result<Direction> {
    let given: &str = call.or("direction", Direction::Backward.name())?;
    let known = Direction::ALL.into_iter().find(|direction| direction.name() == given);
    known.ok_or_else(|| invalid!("`direction` must be \"backward\", \"forward\" or \"nearest\", not {given:?}"))
}

fn tolerance(call: &Call) -> Result<Option<i64>> {
    match call.optional::<Duration>("tolerance")? {
        Some(given) if given.is_negative() => {
            Err(invalid!("`tolerance` must not be negative, but is {given}").help("`direction` says which way to look"))
        }
        Some(given) if given.months != 0 => {
            Err(invalid!("`tolerance` must have a fixed length, which {given} has not").help("use days, such as `30d`"))
        }
        given => Ok(given.filter(|given| *given != Duration::INFINITE).map(|given| given.nanos)),
    }
}
