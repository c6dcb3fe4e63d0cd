//! Tables whose keys Millrace knows and whose rows are formulas, and the steps that go row by row on them.
//!
//! Invariant: a step gives the keys and columns that its operator would. It gives `None` wherever the operator might
//! fail or merge tables, and the plan then runs in Millrace.

use std::sync::Arc;

use super::super::ids::SeriesId;
use super::term::{Bindings, NEVER, Term};
use crate::context::Context;
use crate::expr::{Expr, Operand, RowOp, Rows};
use crate::frame::{Array, Column, Frame, Name, Ranks, Role, START, STOP, TIME, Type, VALUE};
use crate::plan::{Filter, Projection};
use crate::points::KeyGroup;
use crate::time::Interval;

/// Each class needs statements of its own, so a step whose function differs in more ways is not pushed down.
const MOST_VARIANTS: usize = 32;
/// The most nodes in a formula.
const MOST_NODES: u32 = 1000;

/// Tables with the same columns, whose rows are all computed alike.
#[derive(Clone)]
pub(super) struct TableClass {
    /// One row for each table. A column that varies by row holds the position of its formula.
    pub frame: Frame,
    /// Expressions on `_time` and on the `_value` of each input. They have been checked with [`TableClass::samples`].
    pub formulas: Vec<Arc<Expr>>,
    /// Formulas that are true for every row.
    pub filters: Vec<Arc<Expr>>,
    pub inputs: Vec<Input>,
    pub combination: Combination,
}

/// One of the series that each table of a class is computed from. All of a table's have the same tags.
#[derive(Clone)]
pub(super) struct Input {
    /// The number of the scan that has listed them.
    pub scan: usize,
    pub ty: Type,
    /// For each table.
    pub ids: Vec<SeriesId>,
    /// Formulas on this input alone, as input 0, that are true for its rows before they meet those of others.
    pub filters: Vec<Arc<Expr>>,
}

/// How the rows of inputs meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Combination {
    /// There is one input.
    None,
    /// A row for each pair of rows with the same time.
    Join,
    /// A row for each time that any input has, with the last value of each: first the times of the first input, then
    /// the further ones of the second, and so on.
    Pivot,
}

/// A column of `tables` tables that is computed by the formula at `position`.
pub(super) fn computed_column(name: impl Into<Name>, position: usize, tables: usize) -> Column {
    Column::row(name, vec![position as i64; tables])
}

impl TableClass {
    /// The series of `group` as a scan gives them. `ids` has those of the whole listing.
    pub(super) fn of_series(group: &KeyGroup, ids: &[SeriesId], scan: usize, bounds: Option<Interval>) -> TableClass {
        let tables = group.series.len();
        let bounds = bounds.into_iter().flat_map(|bounds| [(START, bounds.start), (STOP, bounds.stop)]);
        let bounds = bounds.map(|(name, time)| Column::key(name, Array::from_times(vec![time; tables])));
        let columns = bounds.chain([computed_column(TIME, 0, tables), computed_column(VALUE, 1, tables)]);
        let ids = group.series.iter().map(|&series| ids[series as usize]).collect();
        TableClass {
            frame: Frame::single_rows(columns.chain(group.keys.keys().cloned()).collect(), tables),
            formulas: [TIME, VALUE].map(|name| Expr::column(0, &name.into())).into(),
            filters: Vec::new(),
            inputs: vec![Input { scan, ty: group.ty, ids, filters: Vec::new() }],
            combination: Combination::None,
        }
    }

    /// The same without `_value`, unless it `is_read`.
    pub(super) fn with_values_if(self, is_read: bool) -> TableClass {
        TableClass { frame: self.frame.retain_columns(|column| is_read || &*column.name != VALUE), ..self }
    }

    /// The formula of a column that varies by row.
    pub(super) fn formula(&self, name: &str) -> Option<&Arc<Expr>> {
        let column = self.frame.column(name).filter(|column| column.role == Role::Row)?;
        self.formulas.get(*column.array.words()?.first()? as usize)
    }

    /// Whether `_time` is still the time of the points.
    pub(super) fn has_own_times(&self) -> bool {
        self.formula(TIME).is_some_and(|formula| formula.is_column(0, TIME))
    }

    /// Stand-ins for the inputs' values, with which formulas can be typed and compared.
    pub(super) fn samples(&self) -> Vec<Term> {
        let sample =
            |(at, input): (usize, &Input)| Term { is_null: format!("n{at}"), ..Term::new(input.ty, format!("v{at}")) };
        self.inputs.iter().enumerate().map(sample).collect()
    }

    /// The type of a formula, if it can be translated and has one.
    pub(super) fn type_of(&self, formula: &Expr) -> Option<Type> {
        Bindings { time: "t", values: &self.samples() }.term(formula)?.ty
    }

    /// Some of its tables, of which there must be at least one.
    pub(super) fn take(&self, tables: &[u32]) -> TableClass {
        let input = |input: &Input| Input {
            ids: tables.iter().map(|&table| input.ids[table as usize]).collect(),
            filters: input.filters.clone(),
            ..*input
        };
        TableClass {
            frame: self.frame.take_tables(tables),
            formulas: self.formulas.clone(),
            filters: self.filters.clone(),
            inputs: self.inputs.iter().map(input).collect(),
            combination: self.combination,
        }
    }

    /// `keep`, `drop`, `rename`, `duplicate` or `set`.
    pub(super) fn project(self, projection: &Projection) -> Option<Vec<TableClass>> {
        let frame = projection.applied_to(&self.frame).ok()?;
        let overwrites_key = match projection {
            Projection::Duplicate { column, to } => self.frame.key(to).is_some() && self.formula(column).is_some(),
            _ => false,
        };
        (!overwrites_key).then(|| vec![TableClass { frame, ..self }])
    }

    /// `filter`. Tables in which no row can pass are left out.
    pub(super) fn filter(self, filter: &Filter, context: &Context) -> Option<Vec<TableClass>> {
        let predicate = match self.formula(VALUE) {
            Some(values) => filter.for_values_of(self.type_of(values)?),
            None if filter.skips_other_types => return None,
            None => filter.predicate.clone(),
        };
        let mut classes = Vec::new();
        for mut class in self.split(&[&predicate], context)? {
            class.filters.push(class.bind(&predicate, context)?);
            if (Bindings { time: "t", values: &class.samples() }).all_hold(&class.filters)? != NEVER {
                classes.push(class);
            }
        }
        Some(classes)
    }

    /// `map`.
    pub(super) fn map(self, record: &Expr, context: &Context) -> Option<Vec<TableClass>> {
        let mut fields = fields_of(record, &[&self.frame])?;
        if !record.keeps_column_order() {
            fields.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let mut classes = Vec::new();
        for (class, mut columns) in self.compute(&fields, context)? {
            for column in columns.iter_mut().filter(|column| class.frame.key(&column.name).is_some()) {
                (column.role != Role::Row).then_some(())?;
                column.role = Role::Key;
            }
            classes.push(TableClass { frame: class.frame.with_columns(columns), ..class });
        }
        Some(classes)
    }

    /// The columns that `fields` make, outside the key, for each of the classes that this one falls into.
    pub(super) fn compute(
        self,
        fields: &[(Name, Arc<Expr>)],
        context: &Context,
    ) -> Option<Vec<(TableClass, Vec<Column>)>> {
        let by_row: Vec<_> = fields.iter().map(|(_, value)| value).filter(|value| self.varies_by_row(value)).collect();
        let mut computed = Vec::new();
        for mut class in self.split(&by_row, context)? {
            let (tables, mut columns) = (class.frame.tables(), Vec::new());
            for (name, value) in fields {
                if class.varies_by_row(value) {
                    let formula = class.bind(value, context).filter(|formula| class.type_of(formula).is_some())?;
                    columns.push(computed_column(name.clone(), class.formulas.len(), tables));
                    class.formulas.push(formula);
                } else {
                    columns.extend(class.evaluate(value, context)?.into_column(name, tables).ok()?);
                }
            }
            computed.push((class, columns));
        }
        Some(computed)
    }

    fn varies_by_row(&self, expr: &Expr) -> bool {
        let reads = expr.reads(0);
        self.frame.columns().iter().any(|column| column.role == Role::Row && reads.contains(&column.name))
    }

    /// The value of an expression that does not vary by row.
    fn evaluate(&self, expr: &Arc<Expr>, context: &Context) -> Option<Operand> {
        Rows::new(&[&self.frame], context).evaluate(expr).ok()
    }

    /// Cuts it into classes within which each part of `exprs` either varies by row or is constant.
    fn split(&self, exprs: &[&Arc<Expr>], context: &Context) -> Option<Vec<TableClass>> {
        let (mut ranks, mut pending) = (Ranks::equal(self.frame.tables()), exprs.to_vec());
        while let Some(expr) = pending.pop() {
            if expr.size() > MOST_NODES {
                return None;
            } else if self.varies_by_row(expr) {
                pending.extend(expr.children());
                continue;
            }
            match self.evaluate(expr, context)? {
                Operand::Scalar(_) => {}
                Operand::Array(_, array) => ranks = ranks.then(Ranks::of_array(&array)),
                Operand::Boxed(..) => return None,
            }
        }
        let buckets = ranks.buckets();
        let variants: Vec<&[u32]> = buckets.iter().filter(|tables| !tables.is_empty()).collect();
        (variants.len() <= MOST_VARIANTS).then(|| variants.into_iter().map(|tables| self.take(tables)).collect())
    }

    /// The formula for an expression on its columns, by which it has been split.
    fn bind(&self, expr: &Arc<Expr>, context: &Context) -> Option<Arc<Expr>> {
        let bound = match &expr.kind {
            _ if !self.varies_by_row(expr) => Expr::new(RowOp::Const(self.evaluate(expr, context)?.get(0)), expr.span),
            RowOp::Column(_, name) => self.formula(name)?.clone(),
            _ => with_operands(expr, &|operand| self.bind(operand, context))?,
        };
        (bound.size() <= MOST_NODES).then_some(bound)
    }
}

/// The fields of a record on rows of `inputs`, with those that it inherits spelt out and first.
pub(super) fn fields_of(record: &Expr, inputs: &[&Frame]) -> Option<Vec<(Name, Arc<Expr>)>> {
    let RowOp::Record { base, fields } = &record.kind else { return None };
    let inherited = base.map_or(&[][..], |input| inputs[input].columns());
    let is_new = |name: &&Name| inherited.iter().all(|column| column.name != **name);
    let names = inherited.iter().map(|column| &column.name).chain(fields.iter().map(|(name, _)| name).filter(is_new));
    names.map(|name| Some((name.clone(), record.field(name).filter(|it| it.size() <= MOST_NODES)?))).collect()
}

/// The same operation on other operands. A record has none.
pub(super) fn with_operands(expr: &Arc<Expr>, change: &dyn Fn(&Arc<Expr>) -> Option<Arc<Expr>>) -> Option<Arc<Expr>> {
    let kind = match &expr.kind {
        RowOp::Const(_) | RowOp::Column(..) | RowOp::Fail(_) => return Some(expr.clone()),
        RowOp::Record { .. } => return None,
        RowOp::Unary(op, operand) => RowOp::Unary(*op, change(operand)?),
        RowOp::Binary(op, left, right) => RowOp::Binary(*op, change(left)?, change(right)?),
        RowOp::If(test, then, otherwise) => RowOp::If(change(test)?, change(then)?, change(otherwise)?),
        RowOp::Call { function, names, arguments, now } => {
            let arguments = arguments.iter().map(change).collect::<Option<_>>()?;
            RowOp::Call { function: function.clone(), names: names.clone(), arguments, now: *now }
        }
    };
    Some(Expr::new(kind, expr.span))
}
