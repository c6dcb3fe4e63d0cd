//! Adding, removing and renaming columns.

use std::sync::Arc;

use crate::diagnostic::{Error, Result, bail};
use crate::eval::{Builtin, Call};
use crate::frame::{Name, Names, TIME};
use crate::plan::{Op, Projection, Transform};
use crate::value::{Record, Value};

const CHOOSE: &str =
    "(<-tables: stream[A], ?columns: [string], ?fn: (column: string) => bool) => stream[B] where A: Record, B: Record";

pub(crate) fn builtins() -> Vec<Builtin> {
    vec![
        Builtin::new("keep", CHOOSE, "Keeps only the columns that are listed, or that `fn` accepts.", |call| {
            choose(call, true)
        }),
        Builtin::new("drop", CHOOSE, "Removes the columns that are listed, or that `fn` accepts.", |call| {
            choose(call, false)
        }),
        Builtin::new(
            "rename",
            "(<-tables: stream[A], ?fn: (column: string) => string, ?columns: B) => stream[C] where A: Record, B: Record, C: Record",
            "Renames columns, by a record of old and new names or by `fn`.",
            rename,
        ),
        Builtin::new(
            "duplicate",
            "(<-tables: stream[A], column: string, as: string) => stream[B] where A: Record, B: Record",
            "Copies a column under another name.",
            |call| call.then(Op::Project(Projection::Duplicate { column: call.get("column")?, to: call.get("as")? })),
        ),
        Builtin::new(
            "set",
            "(<-tables: stream[A], key: string, value: string) => stream[A] where A: Record",
            "Puts one string in every row of a column.",
            |call| call.then(Op::Project(Projection::Set { column: call.get("key")?, value: call.get("value")? })),
        ),
    ]
}

fn choose(call: &Call, keep: bool) -> Result<Value> {
    let keeping = move |names: Names| Projection::Keep(if keep { names } else { names.complement() });
    match call.optional::<Vec<Name>>("columns")? {
        Some(names) if call.optional::<&Value>("fn")?.is_none() => call.then(Op::Project(keeping(Names::only(names)))),
        _ => by_function(call, move |answers| {
            let chosen = answers.iter().filter(|(_, answer)| matches!(answer, Value::Bool(true)));
            Ok(keeping(Names::only(chosen.map(|(name, _)| name))))
        }),
    }
}

fn rename(call: &Call) -> Result<Value> {
    let renaming = |pairs: &Record| {
        Ok(Projection::Rename(pairs.iter().map(|(from, to)| Ok((from.clone(), to.read()?))).collect::<Result<_>>()?))
    };
    match call.optional::<&Record>("columns")? {
        Some(pairs) if call.optional::<&Value>("fn")?.is_none() => call.then(Op::Project(renaming(pairs)?)),
        _ => by_function(call, renaming),
    }
}

/// A projection that `decide` makes from what `fn` answers for each column's name.
fn by_function(call: &Call, decide: impl Fn(&Record) -> Result<Projection> + Send + Sync + 'static) -> Result<Value> {
    let (Some(function), None) = (call.optional::<&Value>("fn")?.cloned(), call.optional::<&Value>("columns")?) else {
        bail!("give either `columns` or `fn`");
    };
    let evaluator = Arc::downgrade(call.evaluator);
    // A function with effects is not called on trial.
    let on_trial =
        (!call.defer(&function)?.are_observable()).then(|| call.invoke(&function, &[("column", TIME.into())]));
    let for_time = on_trial.and_then(|answer| decide(&Record::from_iter([(TIME, answer.ok()?)])).ok());
    let passes_time = match for_time {
        Some(Projection::Keep(names)) => names.contains(TIME),
        Some(Projection::Rename(pairs)) => pairs.iter().all(|(from, to)| from == to),
        _ => false,
    };
    let run = Transform::new(move |inputs, context| {
        let evaluator = evaluator.upgrade().ok_or_else(|| Error::internal("a plan outlived its evaluator"))?;
        let projection = |frame: &crate::frame::Frame| {
            let answer =
                |name: &Name| Ok((name.clone(), evaluator.invoke(&function, &[("column", Value::Str(name.clone()))])?));
            decide(&frame.columns().iter().map(|column| answer(&column.name)).collect::<Result<_>>()?)
        };
        crate::frame::regroup(inputs.concat(), context, |frame| {
            Ok((projection(frame)?.applied_to(frame)?, Names::NONE))
        })
    });
    call.then(Transform { passes: Names::only(passes_time.then_some(TIME)), keeps_order: true, ..run.row_wise() })
}
