//! Aggregations across series, and the order of an instant result.

use super::vector::{column, columns, string_array};
use super::{Lowering, StepGrid, Vector};
use crate::diagnostic::{Result, Span};
use crate::promql::ast::{Grouping, PromExpr, PromExprKind};
use crate::promql::functions::{Aggregation, AggregationForm, FunctionForm};

impl Lowering<'_> {
    pub(super) fn aggregate(
        &mut self,
        aggregation: &Aggregation,
        grouping: &Grouping,
        arguments: &[PromExpr],
        grid: &StepGrid,
        span: Span,
    ) -> Result<Vector> {
        let (mut key, helper) = (self.grouping(grouping)?, aggregation.helper);
        let mut vector = self.vector(&arguments[arguments.len() - 1], grid)?.at(span);
        let mut number =
            |message| self.scalar(&arguments[0], grid)?.require(|it| !it.is_nan(), "not math.isNaN(f: $0)", message);
        let parameter = match aggregation.form {
            AggregationForm::Plain => None,
            AggregationForm::Select { .. } => Some(number("Parameter value is NaN")?.argument("k")),
            AggregationForm::Ratio => {
                return Ok(vector.pipe(format!("{helper}({})", number("Ratio value is NaN")?.argument("ratio"))));
            }
            AggregationForm::Quantile => Some(self.scalar(&arguments[0], grid)?.argument("q")),
            AggregationForm::CountValues => {
                let label = column(arguments[0].text())?;
                vector = vector.with_label(&label, "string(v: r._value)");
                if !key.except && !key.holds(&label) {
                    key.columns.push(label);
                }
                None
            }
        };
        let labels = (key.except || !key.is_empty()).then(|| key.arguments());
        let arguments = parameter.into_iter().chain(labels).collect::<Vec<_>>().join(", ");
        let mut vector = vector.fill_for(&key, None).pipe(format!("{helper}({arguments})"));
        if let AggregationForm::Select { .. } = aggregation.form {
            vector.padded = true;
            return Ok(vector);
        }
        Ok(vector.reduced_to(&key))
    }

    /// The whole of an instant query. If it asks for an order, it ends in one table, whose rows have that order.
    pub(super) fn ordered(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<Vector> {
        let vector = self.vector(expr, grid)?.at(expr.span);
        let by_value = |vector: Vector, descending| {
            vector.pipe("group()").pipe(format!("byValue(sign: {})", if descending { "-1.0" } else { "1.0" }))
        };
        Ok(match &expr.kind {
            PromExprKind::Call(function, _) if let FunctionForm::Sort { descending } = function.form => {
                by_value(vector, descending)
            }
            PromExprKind::Call(function, arguments) if let FunctionForm::SortByLabel { descending } = function.form => {
                let labels: Vec<String> = arguments[1..].iter().map(|label| label.text().into()).collect();
                let labels = string_array(columns(&labels)?);
                vector.pipe("group()").pipe(format!("extra.sortByLabel(labels: {labels}, desc: {descending})"))
            }
            PromExprKind::Aggregate(aggregation, grouping, _)
                if let AggregationForm::Select { descending: Some(descending) } = aggregation.form =>
            {
                match self.grouping(grouping)? {
                    key if !key.except && !key.is_empty() => {
                        let groups = format!("group(columns: {})", key.array(&[]));
                        let sign = if descending { "-1.0" } else { "1.0" };
                        vector.pipe(groups).pipe(format!("byValue(sign: {sign})")).pipe("group()")
                    }
                    _ => by_value(vector, descending),
                }
            }
            _ => vector,
        })
    }
}
