//! Row functions as trees of column kernels.
//!
//! The evaluator builds an [`Expr`] by calling a closure once on a stand-in row, so captured values are already
//! constants and user functions are already inlined. The tree is typed by the frame that it runs on.

mod analysis;
mod evaluate;
mod kernels;
mod operand;
pub(crate) mod operators;
mod scalar;
mod show;
mod stepwise;
pub(crate) mod structure;

use std::sync::Arc;

use crate::diagnostic::{Error, ErrorKind, Result, Span};
use crate::flux::ast::{BinaryOp, UnaryOp};
use crate::frame::Name;
use crate::value::{Handle, Opaque, Value};
pub(crate) use evaluate::Rows;
pub(crate) use kernels::{Side, zip};
pub(crate) use operand::{Fields, Level, Operand};
pub(crate) use scalar::{Operands, Primitive, Scalar, TimeMove};
pub(crate) use stepwise::Stepwise;

/// Beyond these a function is called row by row, since inlining can grow a tree exponentially.
const MAX_SIZE: u32 = 200_000;
const MAX_HEIGHT: u32 = 4_000;
/// Fields are found by searching, so a wider record would take quadratic time.
const MAX_FIELDS: usize = 10_000;

/// One node of a traced row function. Nodes are shared, and have no types until they meet a frame.
pub(crate) struct Expr {
    pub kind: RowOp,
    pub span: Span,
    size: u32,
    height: u32,
}

/// What an [`Expr`] computes.
pub(crate) enum RowOp {
    Const(Value),
    /// A column of one of the function's row parameters, which are numbered from 0.
    Column(usize, Name),
    /// The columns of the row `base`, if any, with `fields` laid over them.
    Record {
        base: Option<usize>,
        fields: Vec<(Name, Arc<Expr>)>,
    },
    Unary(UnaryOp, Arc<Expr>),
    Binary(BinaryOp, Arc<Expr>, Arc<Expr>),
    If(Arc<Expr>, Arc<Expr>, Arc<Expr>),
    Call {
        function: Arc<Scalar>,
        names: Vec<Name>,
        arguments: Vec<Arc<Expr>>,
        now: i64,
    },
    /// An error for any row that reaches it.
    Fail(Error),
}

/// The error that sends a row function down the row-by-row path.
pub(crate) fn untraceable() -> Error {
    Error::new(ErrorKind::Untraceable, "this cannot run on columns")
}

impl Expr {
    /// A node, with its size and height worked out from its children.
    pub(crate) fn new(kind: RowOp, span: Span) -> Arc<Expr> {
        let mut expr = Expr { kind, span, size: 1, height: 1 };
        let children = expr.children();
        let size = children.iter().fold(1u32, |size, child| size.saturating_add(child.size));
        expr.height = children.iter().map(|child| child.height).max().unwrap_or(0) + 1;
        expr.size = size;
        Arc::new(expr)
    }

    /// The column `name` of the row parameter `input`.
    pub(crate) fn column(input: usize, name: &Name) -> Arc<Expr> {
        Expr::new(RowOp::Column(input, name.clone()), Span::default())
    }

    /// The whole row parameter `input`.
    pub(crate) fn row(input: usize) -> Arc<Expr> {
        Expr::new(RowOp::Record { base: Some(input), fields: Vec::new() }, Span::default())
    }

    /// The expression that a value stands for.
    pub(crate) fn of(value: &Value) -> Arc<Expr> {
        Expr::of_parts(value, &mut { MAX_SIZE })
    }

    /// A value's parts may be shared, so only `budget` more are expanded. The rest make the tree too large to trace.
    fn of_parts(value: &Value, budget: &mut u32) -> Arc<Expr> {
        let Some(left) = budget.checked_sub(1) else {
            return Arc::new(Expr {
                kind: RowOp::Const(value.clone()),
                span: Span::default(),
                size: u32::MAX,
                height: 1,
            });
        };
        *budget = left;
        let kind = match value {
            Value::Traced(handle) if let Some(expr) = handle.shared() => return expr,
            Value::Record(record) => RowOp::Record {
                base: None,
                fields: record.iter().map(|(name, it)| (name.clone(), Expr::of_parts(it, budget))).collect(),
            },
            Value::Array(items) if value.is_traced() => {
                let arguments = items.iter().map(|item| Expr::of_parts(item, budget)).collect();
                RowOp::Call { function: structure::ARRAY.clone(), names: Vec::new(), arguments, now: 0 }
            }
            constant => RowOp::Const(constant.clone()),
        };
        Expr::new(kind, Span::default())
    }

    /// As [`Expr::of`], but a record without traced parts stays one constant.
    pub(crate) fn argument(value: &Value) -> Arc<Expr> {
        if value.is_traced() { Expr::of(value) } else { Expr::new(RowOp::Const(value.clone()), Span::default()) }
    }

    /// The value that stands for this expression.
    pub(crate) fn into_value(self: Arc<Expr>) -> Result<Value> {
        match &self.kind {
            RowOp::Const(value) => Ok(value.clone()),
            _ => Ok(Value::Traced(Handle::new(self.traceable()?))),
        }
    }

    /// The same expression, unless it is too large to run on columns.
    pub(crate) fn traceable(self: Arc<Expr>) -> Result<Arc<Expr>> {
        let is_wide = matches!(&self.kind, RowOp::Record { fields, .. } if fields.len() > MAX_FIELDS);
        if is_wide || self.size > MAX_SIZE || self.height > MAX_HEIGHT { Err(untraceable()) } else { Ok(self) }
    }

    /// `if test then a else b`. A choice between records becomes a record of choices, which stays on columns.
    pub(crate) fn choose(test: &Arc<Expr>, a: Arc<Expr>, b: Arc<Expr>, span: Span) -> Arc<Expr> {
        let kind = match (&a.kind, &b.kind) {
            (RowOp::Record { base, fields }, RowOp::Record { base: other_base, fields: others })
                if base == other_base && fields.len() + others.len() > 0 =>
            {
                let extra = others.iter().filter(|(name, _)| fields.iter().all(|(known, _)| known != name));
                let choice = |(name, _): &(Name, _)| {
                    let side = |record: &Expr| record.field(name).unwrap_or_else(|| Expr::of(&Value::NULL));
                    (name.clone(), Expr::choose(test, side(&a), side(&b), span))
                };
                RowOp::Record { base: *base, fields: fields.iter().chain(extra).map(choice).collect() }
            }
            _ => RowOp::If(test.clone(), a, b),
        };
        Expr::new(kind, span)
    }

    /// A field of a record expression.
    pub(crate) fn field(&self, name: &Name) -> Option<Arc<Expr>> {
        let RowOp::Record { base, fields } = &self.kind else { return None };
        let own = fields.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        own.or_else(|| base.map(|input| Expr::column(input, name)))
    }

    /// The nodes that this one reads.
    pub(crate) fn children(&self) -> Vec<&Arc<Expr>> {
        match &self.kind {
            RowOp::Const(_) | RowOp::Column(..) | RowOp::Fail(_) => Vec::new(),
            RowOp::Record { fields, .. } => fields.iter().map(|(_, value)| value).collect(),
            RowOp::Unary(_, operand) => vec![operand],
            RowOp::Binary(_, left, right) => vec![left, right],
            RowOp::If(test, then, otherwise) => vec![test, then, otherwise],
            RowOp::Call { arguments, .. } => arguments.iter().collect(),
        }
    }
}

impl Opaque for Expr {
    fn describe(&self) -> String {
        self.show(&["r"])
    }
}
