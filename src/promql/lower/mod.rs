//! Lowers checked PromQL to the text of Flux statements.
//!
//! Invariant: a vector is one table for each series, keyed by its labels, with just `_time` and a float `_value`,
//! in time order on the steps of a grid. The metric name is `_field`.

mod aggregate;
mod binary;
mod call;
mod panel;
mod range;
mod scalar;
mod selector;
mod variables;
mod vector;

use hashbrown::HashMap;

use super::ast::{PromExpr, PromExprKind};
use super::translation::{FluxStatement, comment};
use super::{Query, ResultType, Shape, Timing, VariableOptions, check};
use crate::diagnostic::{Result, Span, bail};
use crate::time;
use range::StepGrid;
pub(crate) use selector::series_script;
use vector::Vector;

struct Lowering<'a> {
    query: &'a Query,
    statements: Vec<FluxStatement>,
    /// The name that each expression was given, so that one that recurs is computed once.
    names: HashMap<String, String>,
    /// The Flux for a panel's step, which `$__interval` stands for.
    panel_step: String,
    /// The Flux for the shortest step that a panel's query allows, if it says.
    min_step: Option<String>,
}

pub(super) fn lower(query: &Query, expr: &PromExpr) -> Result<(Vec<FluxStatement>, ResultType)> {
    let mut lowering = Lowering::new(query);
    let result = match &query.panel.shape {
        Shape::Options(options) if *options != VariableOptions::Samples => lowering.listing(expr, options)?,
        _ => {
            let grid = lowering.outer_grid()?;
            let result = lowering.result(expr, &grid)?;
            lowering.shaped(result, expr.ty)?
        }
    };
    let (text, origins) = result.into_parts();
    lowering.statements.push(FluxStatement { text, origins });
    Ok((lowering.statements, if query.is_instant() { expr.ty } else { ResultType::Matrix }))
}

/// A function that gives the series of `expr` at the one step of `grid`, which the script around it must define.
pub(super) fn lower_to_function(query: &Query, expr: &PromExpr) -> Result<String> {
    let mut lowering = Lowering::new(query);
    let grid = StepGrid { name: "grid".into(), furthest: time::wall_clock() }.reaching(query.lookback)?;
    let result = match expr.ty {
        ResultType::Scalar => lowering.scalar_series(expr, &grid)?,
        _ => lowering.vector(expr, &grid)?,
    };
    let (result, _) = result.into_parts();
    let named: String = lowering.statements.iter().map(|statement| format!("{}\n\n", statement.text)).collect();
    Ok(if named.is_empty() { format!("() => {result}") } else { format!("() => {{\n{named}return {result}\n}}") })
}

impl<'a> Lowering<'a> {
    fn new(query: &'a Query) -> Lowering<'a> {
        let panel_step = "v.windowPeriod".into();
        Lowering { query, statements: Vec::new(), names: HashMap::new(), panel_step, min_step: None }
    }

    fn outer_grid(&mut self) -> Result<StepGrid> {
        if self.query.lookback <= 0 {
            bail!("the lookback must be longer than zero");
        }
        let grid = |furthest| StepGrid { name: "grid".into(), furthest };
        let (value, furthest) = match self.query.timing {
            Timing::Range { step: ..=0, .. } => bail!("the step must be longer than zero"),
            Timing::Range { start, end, .. } if end < start => bail!("the end must not be before the start"),
            Timing::Range { start, end, step } => {
                (record(&time::format(start), &time::format(end), step), end.max(start.saturating_neg()))
            }
            Timing::Instant(at) => (record(&time::format(at), &time::format(at), 0), at.saturating_abs()),
            Timing::Now => (record("now()", "now()", 0), time::wall_clock()),
            Timing::Dashboard => (self.panel_grid(&grid(0))?, time::wall_clock()),
        };
        self.statements.push(FluxStatement { text: format!("grid = {value}"), origins: Vec::new() });
        grid(furthest).reaching(self.query.lookback)
    }

    fn result(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<Vector> {
        if !self.query.is_instant() {
            check::expect(expr, &[ResultType::Scalar, ResultType::Vector], "a range query")?;
        }
        // An order needs one table, which a panel that draws series cannot take.
        let keeps_order = matches!(self.query.panel.shape, Shape::Plain | Shape::Table { .. } | Shape::Options(_));
        match &expr.kind {
            PromExprKind::Str(text) => Ok(Vector::new(
                format!("array.from(rows: [{{_time: grid.start, _value: {}}}])", self.text(text)?),
                expr.span,
            )),
            PromExprKind::Range(range) => self.raw_samples(range, grid, expr.span),
            _ if expr.ty == ResultType::Scalar => self.scalar_series(expr, grid),
            _ if self.query.is_instant() && keeps_order => self.ordered(expr, grid),
            _ => self.vector(expr, grid),
        }
    }

    fn vector(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<Vector> {
        let span = expr.span;
        let vector = match &expr.kind {
            PromExprKind::Selector(matchers, modifiers) => self.instant(matchers, modifiers, "latest", grid, span),
            PromExprKind::Sign { negate: false, operand } => self.vector(operand, grid),
            PromExprKind::Sign { negate: true, operand } => {
                Ok(self.vector(operand, grid)?.at(span).with_value("-r._value"))
            }
            PromExprKind::Binary(binary) => self.binary(binary, grid, span),
            PromExprKind::Call(function, arguments) => self.call(function, arguments, grid, span),
            PromExprKind::Aggregate(aggregation, grouping, arguments) => {
                self.aggregate(aggregation, grouping, arguments, grid, span)
            }
            PromExprKind::Number(_) | PromExprKind::Str(_) | PromExprKind::Variable(..) | PromExprKind::Range(_) => {
                bail!("expected an instant vector")
            }
        };
        vector.map_err(|error| error.at(span))
    }

    /// Gives an expression a name. No builtin or helper ends in `_` and a number, so it hides none.
    fn define(&mut self, stem: &str, note: &str, (value, origins): (String, Vec<Span>)) -> String {
        let count = self.names.len();
        let statements = &mut self.statements;
        let name = self.names.entry(value).or_insert_with_key(|value| {
            let name = format!("{stem}_{}", count + 1);
            statements.push(FluxStatement { text: format!("{}{name} = {value}", comment(note)), origins });
            name
        });
        name.clone()
    }

    /// Makes a vector a named step, under a comment with the PromQL that it comes from.
    fn name(&mut self, vector: &Vector) -> String {
        const LONGEST_NOTE: usize = 110;
        if let Some(name) = vector.as_name() {
            return name.into();
        }
        // Variables go first, so that the cut cannot make the name of another.
        let source = &self.query.panel.variables.defused(&self.query.text[vector.source.range()]);
        let shown = &source[..source.floor_char_boundary(LONGEST_NOTE)];
        let note = shown.split_whitespace().collect::<Vec<_>>().join(" ") + if shown == source { "" } else { " ..." };
        self.define(&vector.stem, &note, vector.clone().into_parts())
    }
}

/// A grid as a Flux record. A step of zero means a single instant.
fn record(start: &str, end: &str, step: i64) -> String {
    format!("{{start: {start}, end: {end}, step: {}}}", scalar::duration(step))
}
