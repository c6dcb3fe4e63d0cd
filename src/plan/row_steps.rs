//! What projections and filters mean for one frame. Operators and the providers that take them over share this.

use std::sync::Arc;

use super::{Filter, Projection};
use crate::diagnostic::{Result, bail, invalid};
use crate::expr::{Expr, RowOp};
use crate::flux::ast::BinaryOp;
use crate::frame::{Array, Cell, Column, Frame, Role, Type, VALUE};
use crate::value::Value;

impl Projection {
    /// Changes the columns of one frame. Tables that come to share a key are left for the caller to merge.
    pub(crate) fn applied_to(&self, frame: &Frame) -> Result<Frame> {
        let source = |action: &str, name: &str| {
            frame
                .column(name)
                .ok_or_else(|| frame.hint(invalid!("{action} error: column \"{name}\" doesn't exist"), name))
        };
        Ok(match self {
            Projection::Keep(names) => frame.clone().retain_columns(|column| names.contains(&column.name)),
            Projection::Rename(pairs) => {
                pairs.iter().try_for_each(|(from, _)| source("rename", from).map(drop))?;
                if let Some((at, (_, to))) =
                    pairs.iter().enumerate().find(|(at, (_, to))| pairs[..*at].iter().any(|it| it.1 == *to))
                {
                    bail!("column \"{}\" and another would both be named \"{to}\"", pairs[at].0);
                }
                let rename = |column: &Column| match pairs.iter().find(|(from, _)| *from == column.name) {
                    Some((_, to)) => Some(column.renamed(to.clone())),
                    None => pairs.iter().all(|(_, to)| *to != column.name).then(|| column.clone()),
                };
                frame.with_columns(frame.columns().iter().filter_map(rename))
            }
            Projection::Duplicate { column, to } => {
                let copy = source("duplicate", column)?.renamed(to.clone());
                frame.clone().with_column(if frame.key(to).is_some() { copy } else { copy.unkeyed() })
            }
            Projection::Set { column, value } => {
                let role = if frame.key(column).is_some() { Role::Key } else { Role::Constant };
                let array = Array::constant(Type::Str, Cell::Str(value), frame.tables());
                frame.clone().with_column(Column { name: column.clone(), role, array })
            }
        })
    }
}

impl Filter {
    /// Its predicate for a table whose `_value` has the type `ty`.
    pub(crate) fn for_values_of(&self, ty: Type) -> Arc<Expr> {
        if self.skips_other_types { without_mismatches(ty, &self.predicate) } else { self.predicate.clone() }
    }
}

/// The predicate with `false` in place of each comparison of `_value` with a constant that does not suit `ty`.
fn without_mismatches(ty: Type, predicate: &Arc<Expr>) -> Arc<Expr> {
    let RowOp::Binary(op, left, right) = &predicate.kind else { return predicate.clone() };
    let suits = |constant: &Value| match constant {
        Value::Regex(_) => ty == Type::Str,
        _ => constant.column_type().is_none_or(|own| own == ty || own.is_numeric() && ty.is_numeric()),
    };
    let is_mismatch = |column: &Expr, other: &Expr| {
        column.is_column(0, VALUE) && matches!(&other.kind, RowOp::Const(it) if !suits(it))
    };
    if matches!(op, BinaryOp::And | BinaryOp::Or) {
        Expr::new(RowOp::Binary(*op, without_mismatches(ty, left), without_mismatches(ty, right)), predicate.span)
    } else if is_mismatch(left, right) || is_mismatch(right, left) {
        Expr::of(&Value::Bool(false))
    } else {
        predicate.clone()
    }
}
