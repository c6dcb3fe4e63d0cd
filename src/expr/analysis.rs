//! What the planner asks of an expression: the columns it reads and keeps, and its conjuncts.

use std::sync::Arc;

use super::{Expr, RowOp};
use crate::flux::ast::BinaryOp;
use crate::frame::{Name, Names};
use crate::value::{Effects, Value};

impl Expr {
    /// Calls `visit` on this expression and everything inside it.
    pub(crate) fn walk(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        self.children().into_iter().for_each(|child| child.walk(visit));
    }

    /// The columns of the row `input` that the expression reads.
    pub(crate) fn reads(&self, input: usize) -> Names {
        let (mut names, mut whole_row) = (Vec::new(), false);
        self.walk(&mut |expr| match &expr.kind {
            RowOp::Column(from, name) if *from == input => names.push(name.clone()),
            RowOp::Record { base, .. } => whole_row |= *base == Some(input),
            _ => {}
        });
        if whole_row { Names::ALL } else { Names::only(names) }
    }

    /// The columns of the row `input` that a record expression reads, when only `needed` fields are used.
    pub(crate) fn reads_for(&self, input: usize, needed: &Names) -> Names {
        let RowOp::Record { base, fields } = &self.kind else { return self.reads(input) };
        let passed =
            if *base == Some(input) { needed.without(fields.iter().map(|(name, _)| name)) } else { Names::NONE };
        fields.iter().fold(passed, |names, (_, value)| names.union(&value.reads(input)))
    }

    /// The fields of a record expression that are the same-named columns of the row `input`, unchanged.
    pub(crate) fn passes(&self, input: usize) -> Names {
        let RowOp::Record { base, fields } = &self.kind else { return Names::NONE };
        let (same, changed): (Vec<_>, Vec<_>) = fields.iter().partition(|(name, value)| value.is_column(input, name));
        if *base == Some(input) {
            Names::except(changed.iter().map(|(name, _)| name))
        } else {
            Names::only(same.iter().map(|(name, _)| name))
        }
    }

    /// As in InfluxDB, a record of plain arithmetic has its columns as they are written. Others are sorted by name.
    pub(crate) fn keeps_column_order(&self) -> bool {
        let mut keeps = true;
        self.walk(&mut |part| {
            if let RowOp::Call { function, .. } = &part.kind {
                keeps &= function.keeps_column_order;
            }
        });
        keeps
    }

    /// How many nodes it has, counting a shared one each time that it is used.
    pub(crate) fn size(&self) -> u32 {
        self.size
    }

    /// What evaluating it may do. Only a function that runs row by row has effects.
    pub(crate) fn effects(&self) -> Effects {
        let mut effects = Effects::empty();
        self.walk(&mut |expr| {
            if let RowOp::Call { function, .. } = &expr.kind {
                effects |= function.effects;
            }
        });
        effects
    }

    /// No column holds durations, so one can only come from a constant or from a call.
    pub(crate) fn may_be_duration(&self) -> bool {
        match &self.kind {
            RowOp::Const(value) => matches!(value, Value::Duration(_)),
            RowOp::Unary(_, operand) => operand.may_be_duration(),
            RowOp::If(_, then, otherwise) => then.may_be_duration() || otherwise.may_be_duration(),
            RowOp::Call { function, .. } => function.returns.is_none(),
            _ => false,
        }
    }

    /// Whether this is just the column `name` of the row parameter `input`.
    pub(crate) fn is_column(&self, input: usize, name: &str) -> bool {
        matches!(&self.kind, RowOp::Column(from, known) if *from == input && &**known == name)
    }

    /// The operands of a chain of `op`, or else the expression itself.
    pub(crate) fn terms(self: &Arc<Expr>, op: BinaryOp) -> Vec<Arc<Expr>> {
        let (mut terms, mut pending) = (Vec::new(), vec![self]);
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                RowOp::Binary(found, left, right) if *found == op => pending.extend([right, left]),
                _ => terms.push(expr.clone()),
            }
        }
        terms
    }

    /// The `and` of all `terms`.
    pub(crate) fn all(terms: impl IntoIterator<Item = Arc<Expr>>) -> Option<Arc<Expr>> {
        Expr::chain(BinaryOp::And, terms)
    }

    /// Undoes [`Expr::terms`].
    pub(crate) fn chain(op: BinaryOp, terms: impl IntoIterator<Item = Arc<Expr>>) -> Option<Arc<Expr>> {
        terms.into_iter().reduce(|left, right| {
            let span = right.span;
            Expr::new(RowOp::Binary(op, left, right), span)
        })
    }

    /// Columns, each with the only strings that it can hold in rows for which this predicate is true.
    pub(crate) fn allowed_values(self: &Arc<Expr>) -> Vec<(Name, Vec<Name>)> {
        let of_terms = |op| self.terms(op).into_iter().map(|term| term.allowed_values());
        let in_both = |mut all: Vec<(Name, Vec<Name>)>, next: Vec<(Name, Vec<Name>)>| {
            all.retain_mut(|(name, values)| {
                next.iter().find(|other| other.0 == *name).map(|other| values.extend_from_slice(&other.1)).is_some()
            });
            all
        };
        match &self.kind {
            RowOp::Binary(BinaryOp::And, ..) => of_terms(BinaryOp::And).flatten().collect(),
            RowOp::Binary(BinaryOp::Or, ..) => of_terms(BinaryOp::Or).reduce(in_both).unwrap_or_default(),
            RowOp::Binary(BinaryOp::Eq, ..) => self.compared_strings().into_iter().collect(),
            RowOp::Call { function, .. } if function.is_membership => self.compared_strings().into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The operands, if they are a column and one or more constant strings.
    fn compared_strings(&self) -> Option<(Name, Vec<Name>)> {
        let [a, b] = self.children()[..] else { return None };
        let ((RowOp::Column(_, name), RowOp::Const(value)) | (RowOp::Const(value), RowOp::Column(_, name))) =
            (&a.kind, &b.kind)
        else {
            return None;
        };
        Some((name.clone(), value.read().map(|one| vec![one]).or_else(|_| value.read::<Vec<Name>>()).ok()?))
    }
}
