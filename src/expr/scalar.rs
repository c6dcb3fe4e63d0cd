//! A function of plain values, declared once and used on scalars and columns alike.

use std::sync::Arc;

use super::{Expr, Operand, RowOp};
use crate::context::Pacer;
use crate::diagnostic::{Result, Span};
use crate::frame::{Array, Name, Type};
use crate::value::{Arguments, Effects, FromValue, Value};

type ScalarBody = dyn Fn(&Arguments) -> Result<Value> + Send + Sync;
type ScalarKernel = dyn Fn(&Operands) -> Option<Array> + Send + Sync;

/// A function of plain values.
///
/// On columns it runs once per table or per distinct string where that is enough. So it must have no effects, unless
/// it takes whole rows: it then runs once for each.
pub(crate) struct Scalar {
    pub name: &'static str,
    /// The type of the result, where that is fixed and a column can hold it.
    pub returns: Option<Type>,
    /// Unless this is set, a null argument gives a null result without a call.
    pub sees_nulls: bool,
    /// Whether it tests if one argument is in the other, which lets a source look the values up.
    pub is_membership: bool,
    /// For a function of a time and a duration, whose result is at most that duration from the time.
    pub moves_time: Option<TimeMove>,
    /// Whether a `map` that calls it still leaves columns where they are, as one that uses only operators does.
    pub keeps_column_order: bool,
    /// What it computes, if a database can be trusted to compute exactly the same.
    pub primitive: Option<Primitive>,
    pub effects: Effects,
    pub run: Box<ScalarBody>,
    /// A loop over whole columns that agrees with `run`. It may decline by returning `None`, and cannot fail.
    pub kernel: Option<Box<ScalarKernel>>,
}

/// A function of one number whose result IEEE 754 fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Primitive {
    ToFloat,
    Abs,
    Sqrt,
}

/// How a function moves the time that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeMove {
    Add,
    Subtract,
    Truncate,
}

impl Scalar {
    /// A function with no kernel and no special properties.
    pub(crate) fn new(name: &'static str, run: impl Fn(&Arguments) -> Result<Value> + Send + Sync + 'static) -> Scalar {
        Scalar {
            name,
            returns: None,
            sees_nulls: false,
            is_membership: false,
            moves_time: None,
            keeps_column_order: false,
            primitive: None,
            effects: Effects::empty(),
            run: Box::new(run),
            kernel: None,
        }
    }

    /// Runs the function on single values.
    #[inline]
    pub(crate) fn call(&self, arguments: &Arguments) -> Result<Value> {
        if !self.sees_nulls && arguments.values.iter().any(Value::is_null) {
            return Ok(Value::Null(self.returns));
        }
        // Callers check only now and then, which is too seldom when each call has a long string or array to go through.
        Pacer::new(arguments.context).step(arguments.values.iter().map(Value::breadth).sum())?;
        (self.run)(arguments)
    }

    /// Calls the function, or puts the call off if an argument depends on the row.
    pub(crate) fn apply(self: &Arc<Scalar>, arguments: &Arguments, span: Span) -> Result<Value> {
        if !arguments.values.iter().any(Value::is_traced) {
            return self.call(arguments);
        }
        let (names, now) = (arguments.names.to_vec(), arguments.now);
        let arguments = arguments.values.iter().map(Expr::argument).collect();
        Expr::new(RowOp::Call { function: self.clone(), names, arguments, now }, span).into_value()
    }
}

/// The arguments of a kernel. Those that are not scalars all have `len` values.
pub(crate) struct Operands<'a> {
    pub names: &'a [Name],
    pub operands: &'a [Operand],
    pub len: usize,
}

impl<'a> Operands<'a> {
    pub(crate) fn get(&self, name: &str) -> Option<&'a Operand> {
        Some(&self.operands[self.names.iter().position(|known| &**known == name)?])
    }

    pub(crate) fn array(&self, name: &str) -> Option<&'a Array> {
        if let Operand::Array(_, array) = self.get(name)? { Some(array) } else { None }
    }

    pub(crate) fn scalar<T: FromValue<'a>>(&self, name: &str) -> Option<T> {
        if let Operand::Scalar(value) = self.get(name)? { value.read().ok() } else { None }
    }
}
