//! Translates row functions into SQL.
//!
//! Invariant: an expression is translated only if ClickHouse gives the same value for every row, and no row can fail.

use std::sync::Arc;

use super::super::relation::Relation;
use super::super::sql::quote;
use crate::expr::{Expr, Primitive, RowOp};
use crate::flux::ast::{BinaryOp, UnaryOp};
use crate::frame::{TIME, Type};
use crate::value::Value;

/// The conditions that hold for all rows, and for none.
pub(super) const ALWAYS: &str = "1";
pub(super) const NEVER: &str = "0";

/// ClickHouse limits the length and the depth of a statement.
const MOST_BYTES: usize = 16 << 10;
const MOST_BRACKETS: usize = 64;

/// A value for each row, in SQL. A boolean is a `UInt8`, and a time an `Int64`.
#[derive(Clone, Debug)]
pub(super) struct Term {
    /// A column that a table lacks is null, and has no type.
    pub ty: Option<Type>,
    /// It means nothing where the term is null.
    pub value: String,
    /// A condition.
    pub is_null: String,
}

impl Term {
    /// One that is never null.
    pub(super) fn new(ty: Type, value: impl Into<String>) -> Term {
        Term { ty: Some(ty), value: value.into(), is_null: NEVER.into() }
    }

    /// One that is always null.
    pub(super) fn null(ty: Option<Type>) -> Term {
        Term { ty, value: zero(ty).into(), is_null: ALWAYS.into() }
    }

    /// The values of a relation.
    pub(super) fn of(relation: &Relation) -> Term {
        let Relation { ty, value, is_null, .. } = relation;
        let value = if *ty == Type::Bool { format!("({value} != 0)") } else { value.clone() };
        Term { ty: Some(*ty), value, is_null: is_null.clone().unwrap_or(NEVER.into()) }
    }

    /// The same numbers as floats.
    pub(super) fn to_float(&self) -> Term {
        let value =
            if self.ty == Some(Type::Float) { self.value.clone() } else { format!("toFloat64({})", self.value) };
        Term { ty: Some(Type::Float), value, is_null: self.is_null.clone() }
    }

    fn constant(value: &Value) -> Option<Term> {
        let text = match value {
            Value::Null(ty) => return Some(Term::null(*ty)),
            Value::Bool(value) => u8::from(*value).to_string(),
            Value::Int(value) | Value::Time(value) => format!("toInt64({value})"),
            Value::UInt(value) => format!("toUInt64({value})"),
            Value::Float(value) if value.is_nan() => "nan".into(),
            // ClickHouse 18 does not read these back.
            Value::Float(value) if value.is_subnormal() || value.to_bits() == (-0f64).to_bits() => return None,
            Value::Float(value) => format!("toFloat64({value:e})"),
            Value::Str(text) => quote(&**text),
            _ => return None,
        };
        Some(Term::new(value.column_type()?, text))
    }
}

/// A constant of a type.
pub(super) fn zero(ty: Option<Type>) -> &'static str {
    match ty {
        Some(Type::Float) => "toFloat64(0)",
        Some(Type::Int | Type::Time) => "toInt64(0)",
        Some(Type::UInt) => "toUInt64(0)",
        Some(Type::Str) => "''",
        Some(Type::Bool) | None => "toUInt8(0)",
    }
}

/// The condition that both hold.
pub(super) fn and(a: &str, b: &str) -> String {
    match (a, b) {
        (NEVER, _) | (_, NEVER) => NEVER.into(),
        (ALWAYS, other) | (other, ALWAYS) => other.into(),
        _ => format!("({a} AND {b})"),
    }
}

/// The condition that either holds.
pub(super) fn or(a: &str, b: &str) -> String {
    match (a, b) {
        (ALWAYS, _) | (_, ALWAYS) => ALWAYS.into(),
        (NEVER, other) | (other, NEVER) => other.into(),
        _ if a == b => a.into(),
        _ => format!("({a} OR {b})"),
    }
}

/// The opposite condition.
pub(super) fn not(a: &str) -> String {
    match a {
        ALWAYS => NEVER.into(),
        NEVER => ALWAYS.into(),
        _ => format!("(NOT {a})"),
    }
}

/// What the columns of a formula stand for: `_time`, and the `_value` of each input.
pub(super) struct Bindings<'a> {
    pub time: &'a str,
    pub values: &'a [Term],
}

/// The conditions for a boolean being true, and being false.
struct Truth {
    yes: String,
    no: String,
}

impl Bindings<'_> {
    /// The value of a formula.
    pub(super) fn term(&self, formula: &Expr) -> Option<Term> {
        self.translate(formula).filter(|term| is_modest(&term.value) && is_modest(&term.is_null))
    }

    /// The condition that all the predicates are true.
    pub(super) fn all_hold(&self, predicates: &[Arc<Expr>]) -> Option<String> {
        let all = predicates.iter().try_fold(ALWAYS.to_string(), |all, it| Some(and(&all, &self.truth(it)?.yes)));
        all.filter(|all| is_modest(all))
    }

    fn truth(&self, condition: &Expr) -> Option<Truth> {
        let truth = match &condition.kind {
            RowOp::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let (left, is_or) = (self.truth(left)?, *op == BinaryOp::Or);
                // No row reaches the right side then, so it may be of any type.
                if (if is_or { &left.yes } else { &left.no }) == ALWAYS {
                    return Some(left);
                }
                let right = self.truth(right)?;
                if is_or {
                    Truth { yes: or(&left.yes, &right.yes), no: and(&left.no, &right.no) }
                } else {
                    Truth { yes: and(&left.yes, &right.yes), no: or(&left.no, &right.no) }
                }
            }
            _ => {
                let term = self.translate(condition).filter(|term| term.ty.is_none_or(|ty| ty == Type::Bool))?;
                let is_known = not(&term.is_null);
                Truth { yes: and(&term.value, &is_known), no: and(&not(&term.value), &is_known) }
            }
        };
        (truth.yes.len() + truth.no.len() <= 2 * MOST_BYTES).then_some(truth)
    }

    fn translate(&self, formula: &Expr) -> Option<Term> {
        let term = match &formula.kind {
            RowOp::Const(value) => Term::constant(value)?,
            RowOp::Column(_, name) if &**name == TIME => Term::new(Type::Time, self.time),
            RowOp::Column(input, _) => self.values.get(*input)?.clone(),
            RowOp::Unary(op, operand) => unary(*op, self.translate(operand)?)?,
            RowOp::Binary(BinaryOp::And | BinaryOp::Or, ..) => {
                let Truth { yes, no } = self.truth(formula)?;
                Term { ty: Some(Type::Bool), is_null: not(&or(&yes, &no)), value: yes }
            }
            RowOp::Binary(op, left, right) => {
                let divides = matches!(right.kind, RowOp::Const(Value::Int(1..) | Value::UInt(1..)));
                binary(*op, &self.translate(left)?, &self.translate(right)?, divides)?
            }
            RowOp::If(test, then, otherwise) => {
                choose(&self.truth(test)?.yes, self.translate(then)?, self.translate(otherwise)?)?
            }
            RowOp::Call { function, arguments, .. } => {
                let [argument] = &arguments[..] else { return None };
                call(function.primitive?, self.translate(argument)?)?
            }
            RowOp::Record { .. } | RowOp::Fail(_) => return None,
        };
        let term = if term.is_null == ALWAYS { Term::null(term.ty) } else { term };
        (term.value.len() + term.is_null.len() <= 2 * MOST_BYTES).then_some(term)
    }
}

/// Whether ClickHouse takes an expression. A literal holds no brackets, since [`quote`] escapes them.
fn is_modest(sql: &str) -> bool {
    let mut depth = 0;
    sql.len() <= MOST_BYTES
        && sql.bytes().all(|byte| {
            depth = (depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
            depth <= MOST_BRACKETS
        })
}

/// Arithmetic that gives `ty`. The conversion makes unsigned integers wrap around, and keeps recent versions of
/// ClickHouse from moving a factor out of an aggregate, which would change where a result overflows.
fn typed(ty: Type, arithmetic: String) -> Option<String> {
    match ty {
        Type::Float => Some(format!("toFloat64({arithmetic})")),
        Type::Int => Some(format!("toInt64({arithmetic})")),
        Type::UInt => Some(format!("toUInt64({arithmetic})")),
        _ => None,
    }
}

fn unary(op: UnaryOp, operand: Term) -> Option<Term> {
    Some(match (op, operand.ty) {
        (UnaryOp::Exists, _) => Term::new(Type::Bool, not(&operand.is_null)),
        (UnaryOp::Not, None | Some(Type::Bool)) => Term { ty: Some(Type::Bool), value: not(&operand.value), ..operand },
        (UnaryOp::Negate | UnaryOp::Plus, None) => operand,
        (UnaryOp::Negate, Some(ty)) => Term { value: typed(ty, format!("negate({})", operand.value))?, ..operand },
        (UnaryOp::Plus, Some(ty)) if ty.is_numeric() => operand,
        _ => return None,
    })
}

/// `divides` says that `right` is an integer above zero, by which no division fails.
fn binary(op: BinaryOp, left: &Term, right: &Term, divides: bool) -> Option<Term> {
    use BinaryOp::*;
    let is_comparison = matches!(op, Eq | Ne | Lt | Le | Gt | Ge);
    let (Some(left_type), Some(right_type)) = (left.ty, right.ty) else {
        let is_known = is_comparison || matches!(op, Add | Sub | Mul | Div | Mod);
        return is_known.then(|| Term::null(if is_comparison { Some(Type::Bool) } else { left.ty.or(right.ty) }));
    };
    let (a, b, is_null) = (&left.value, &right.value, or(&left.is_null, &right.is_null));
    let symbol = if op == Eq { "=" } else { op.symbol() };
    if is_comparison {
        let are_numbers = left_type.is_numeric() && right_type.is_numeric();
        // ClickHouse would compare an integer with a float exactly.
        let value = if are_numbers && [left_type, right_type].contains(&Type::Float) {
            format!("({} {symbol} {})", left.to_float().value, right.to_float().value)
        } else if are_numbers || left_type == right_type && (left_type != Type::Bool || matches!(op, Eq | Ne)) {
            format!("({a} {symbol} {b})")
        } else {
            return None;
        };
        return Some(Term { ty: Some(Type::Bool), value, is_null });
    }
    let arithmetic = match (op, left_type) {
        _ if left_type != right_type => return None,
        (Add | Sub | Mul, _) | (Div, Type::Float) => format!("{a} {symbol} {b}"),
        (Div, _) if divides => format!("intDiv({a}, {b})"),
        (Mod, _) if divides => format!("{a} - intDiv({a}, {b}) * {b}"),
        _ => return None,
    };
    Some(Term { ty: left.ty, value: typed(left_type, arithmetic)?, is_null })
}

fn choose(test: &str, then: Term, otherwise: Term) -> Option<Term> {
    let ty = then.ty.or(otherwise.ty);
    let [then, otherwise] = [then, otherwise].map(|term| if term.ty.is_none() { Term::null(ty) } else { term });
    Some(match test {
        _ if then.ty != otherwise.ty => return None,
        ALWAYS => then,
        NEVER => otherwise,
        _ if then.is_null == ALWAYS && otherwise.is_null == ALWAYS => then,
        _ => Term {
            ty,
            value: format!("if({test}, {}, {})", then.value, otherwise.value),
            is_null: or(&and(test, &then.is_null), &and(&not(test), &otherwise.is_null)),
        },
    })
}

fn call(function: Primitive, argument: Term) -> Option<Term> {
    let Some(ty) = argument.ty else { return Some(Term::null(Some(Type::Float))) };
    Some(match (function, ty) {
        (Primitive::ToFloat, _) if ty.is_numeric() || ty == Type::Bool => argument.to_float(),
        (Primitive::Abs, Type::Float) => Term { value: format!("abs({})", argument.value), ..argument },
        (Primitive::Sqrt, Type::Float) => Term { value: format!("sqrt({})", argument.value), ..argument },
        _ => return None,
    })
}
